#include "dist/array/part_files.h"

#include "dist/entries.h"
#include "exec/buffer.h"

#include <stdlib.h>
#include <string.h>

enum { MIN_RUN_BYTES = 4096 }; /* worth a write of its own */

static bool check_fit(const coo *t, const array *of, const char *path, hbltile_diag *diag)
{
    bool fits = t->order == of->rank;
    for (int axis = 0; fits && axis < of->rank; axis++)
        fits = t->shape[axis] <= of->shape[axis];
    if (!fits)
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "%s does not have the shape of '%s'", path, of->name);
    return tns_check_range(t, of->type, path, diag);
}

static bool read_dense_box(comm *c, const array *of, const npy_file *file, const span *box, void *data,
                           hbltile_diag *diag)
{
    const bool widens = of->has_pairs && !file->has_pairs;
    if (file->rank != of->rank - widens ||
        (file->rank && memcmp(file->shape, of->shape, (size_t)file->rank * sizeof *of->shape) != 0))
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "%s does not have the shape of '%s'", file->path, of->name);

    const int64_t count = box_volume(of->rank, box);
    if (widens && (count == 0 || box[file->rank].first == 1)) { /* this rank has no real parts */
        buffer_fill(&(array){.rank = 1, .shape = &count, .type = of->type}, data, 0, 1);
        return true;
    }
    if (!npy_part_read(c, file, box, of->type, data, diag))
        return false;
    if (widens && box[file->rank].count == 2)
        buffer_add_parts(of->type, data, count / 2);
    return true;
}

static bool read_entries_of_box(arena *a, comm *c, array_file *file, const array *of, const span *box, coo *own,
                                hbltile_diag *diag)
{
    if (file->sparse) {
        coo all;
        if (!array_file_read_entries(a, file, &all, 1, diag))
            return false;
        if (of->has_pairs && !file->has_pairs)
            all = coo_with_parts(a, &all, NULL);
        if (!check_fit(&all, of, file->path, diag))
            return false;
        *own = entries_within(a, &all, box);
        return true;
    }

    array *dense = entries_box_array(a, of, box);
    dense->sparse_axes = 0;
    void *data = ARENA_NEW(a, char, buffer_bytes(dense));
    if (!read_dense_box(c, of, &file->dense, box, data, diag))
        return false;
    *own = sparse_coo_of_dense(a, dense, data);
    return true;
}

bool part_read_box(comm *c, array_file *file, const array *of, const span *box, void *data, hbltile_diag *diag)
{
    if (!buffer_check_parts(of, file->has_pairs, file->path, diag))
        return false;
    if (!file->sparse && !of->sparse_axes)
        return read_dense_box(c, of, &file->dense, box, data, diag);

    arena scratch = {0};
    coo own;
    const bool read = read_entries_of_box(&scratch, c, file, of, box, &own, diag);
    if (read)
        entries_store(entries_box_array(&scratch, of, box), &own, data);
    arena_free(&scratch);
    return read;
}

bool part_take_shares(const array_part *p, const coo *share, const char *path, hbltile_diag *diag)
{
    if (!comm_agree(p->post->comm, check_fit(share, p->array, path, diag), diag))
        return false;
    arena scratch = {0};
    coo own = part_route_entries(&scratch, p, share);
    coo_canonicalize(&own, p->post->threads);
    part_store_entries(p, &own);
    arena_free(&scratch);
    return true;
}

static bool has_long_runs(const division *layout, const array *of)
{
    int64_t bytes = dtype_bytes(of->type);
    for (int axis = of->rank - 1; axis >= 0; axis--) {
        bytes *= of->shape[axis] / division_parts(layout, axis);
        if (division_parts(layout, axis) > 1)
            return !layout->cyclic && bytes >= MIN_RUN_BYTES;
    }
    return true;
}

static saved_part dense_to_save(arena *a, const array_part *p, const char *path)
{
    const comm *c = p->post->comm;
    const array *of = p->array;
    const division layout = has_long_runs(p->layout, of) ? *p->layout : layout_plain(of, c->size);
    span *box = ARENA_NEW(a, span, of->rank);
    const bool has_part = layout_box(&layout, of, c->rank, box) && (layout.ranks || c->rank == 0);
    void *data = p->data;
    if (!division_equal(&layout, p->layout)) {
        data = arena_alloc(a, (size_t)box_volume(of->rank, box), (size_t)dtype_bytes(of->type));
        part_move(p, &layout, data);
    }
    return (saved_part){path, of, has_part ? box : NULL, .data = data};
}

/* The entries of this rank's slab along the first axis, so that the ranks' lines follow each other in order. */
static coo entries_of_slab(arena *a, const array_part *p, span *box)
{
    const division slabs = layout_slabs(p->array, p->post->comm->size);
    layout_box(&slabs, p->array, p->post->comm->rank, box);
    sparse_data entries = {0};
    array_part slab = {p->post, p->array, &slabs, &entries};
    if (!p->array->sparse_axes)
        slab.data = ARENA_NEW(a, char, buffer_bytes(part_array(a, &slab)));
    part_move(p, &slabs, slab.data);
    const coo t = part_entries(a, &slab);
    sparse_clear(&entries);
    return t;
}

static void write_lines(arena *a, comm *c, const coo *t, int base, saved_part *part)
{
    char *lines = NULL;
    size_t length = 0;
    FILE *stream = open_memstream(&lines, &length);
    if (!stream)
        arena_exhausted();
    if (c->rank == 0)
        tns_write_header(stream, part->array->rank, part->array->shape, base, part->array->has_pairs);
    tns_write_entries(stream, t, base, part->array->has_pairs);
    const bool failed = ferror(stream) | fclose(stream);
    part->data = failed ? NULL : ARENA_COPY(a, lines, length);
    free(lines);
    if (failed)
        arena_exhausted();
    double *lengths = ARENA_NEW(a, double, c->size);
    lengths[c->rank] = (double)length;
    comm_all_reduce(c, lengths, c->size, REDUCE_SUM);
    part->is_text = true;
    part->text_bytes = (int64_t)length;
    for (int rank = 0; rank < c->rank; rank++)
        part->text_offset += (int64_t)lengths[rank];
}

bool part_to_save(arena *a, const array_part *p, saving_request request, saved_part *saved, hbltile_diag *diag)
{
    const array *of = p->array;
    comm *c = p->post->comm;
    if (!tns_check_saved_name(request.path, diag))
        return false;
    const bool as_list = tns_suits(request.path, of->sparse_axes);
    if (!as_list && !of->sparse_axes) {
        *saved = dense_to_save(a, p, request.path);
        return true;
    }
    if (!(as_list ? sparse_check_listing(of, diag)
                  : sparse_check_dense_copy(of, request.path, (double)request.memory_bytes * c->size, diag)))
        return false;

    arena scratch = {0};
    span *box = ARENA_NEW(a, span, of->rank);
    coo t = entries_of_slab(&scratch, p, box);
    *saved = (saved_part){.path = request.path, .array = of};
    if (as_list) {
        entries_leave_box(&t, box);
        write_lines(a, c, &t, request.index_base, saved);
    } else if (box_volume(of->rank, box)) {
        void *whole = arena_alloc(a, (size_t)box_volume(of->rank, box), (size_t)dtype_bytes(of->type));
        sparse_coo_to_dense(&t, entries_box_array(&scratch, of, box), whole);
        saved->part = box;
        saved->data = whole;
    }
    arena_free(&scratch);
    return true;
}
