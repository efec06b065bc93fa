#include "dist/sparse_files.h"

#include "dist/entries.h"
#include "dist/file_part.h"
#include "dist/runner_files.h"
#include "exec/buffer.h"
#include "loopnest/support.h"

#include <stdlib.h>

static bool check_fit(const coo *t, const array *of, const char *path, hbltile_diag *diag)
{
    bool fits = t->order == of->rank;
    for (int axis = 0; fits && axis < of->rank; axis++)
        fits = t->shape[axis] <= of->shape[axis];
    if (!fits)
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "%s does not have the shape of '%s'", path, of->name);
    return tns_check_range(t, of->type, path, diag);
}

static bool find_entries(arena *a, const ranks_runner *r, const program_input *input, array_file *file, uint64_t seed,
                         const span *box, coo *own, hbltile_diag *diag)
{
    const array *of = input->value->array;
    if (file && !file->sparse) {
        array *part = entries_box_array(a, of, box);
        part->sparse_axes = 0;
        void *data = ARENA_NEW(a, char, buffer_bytes(part));
        if (!input_read_dense_box(r->comm, of, &file->dense, box, data, diag))
            return false;
        *own = sparse_coo_of_dense(a, part, data);
        return true;
    }
    coo all = file || input->optional ? coo_new(a, of->rank, of->shape, 0)
                                      : sparse_random_entries(a, of, buffer_random_stream(of, seed));
    if (file && (!array_file_read_entries(a, file, &all, 1, diag) || !check_fit(&all, of, file->path, diag)))
        return false;
    *own = entries_within(a, &all, box);
    return true;
}

bool sparse_load_box(const ranks_runner *r, const program_input *input, array_file *file, uint64_t seed,
                     const span *box, void *data, hbltile_diag *diag)
{
    arena scratch = {0};
    coo own;
    const bool found = find_entries(&scratch, r, input, file, seed, box, &own, diag);
    const array *part = entries_box_array(&scratch, input->value->array, box);
    if (found && part->sparse_axes)
        sparse_from_coo(data, part, &own);
    else if (found)
        sparse_coo_to_dense(&own, part, data);
    arena_free(&scratch);
    return found;
}

static void send_to_owners(arena *a, ranks_runner *r, int input, const coo *t)
{
    comm *c = r->comm;
    const value *v = r->mapping.program->inputs[input].value;
    entry_pile pile = {a, v->array, 0, NULL};
    span box[ARRAY_MAX_RANK];
    for (int distance = c->size - 1; distance >= 0; distance--) {
        const int to = (c->rank + distance) % c->size;
        layout_box(runner_layout(r, v), v->array, to, box);
        const coo sent = entries_within(a, t, box);
        if (distance)
            entries_trade(c, &pile, &sent, to, (c->rank + c->size - distance) % c->size);
        else
            entries_pile_add(&pile, sent);
    }
    /* In the file's order, so that duplicates add up to the same bits on every rank that has them. */
    coo *parcels = ARENA_COPY(a, pile.parcels, pile.count);
    for (int k = 0; k < c->size; k++)
        pile.parcels[(c->rank + 1 + k) % c->size] = parcels[k];
    entries_pile_store(&pile, box, r->inputs[input], r->mapping.request.cluster.threads);
}

bool sparse_load_shares(ranks_runner *r, int input, hbltile_diag *diag)
{
    arena scratch = {0};
    coo t;
    int64_t lines;
    const char *path = arena_format(&r->arena, "%s", r->file.path);
    const bool read =
        file_part_read_entries(&scratch, r->comm, &r->file, r->mapping.request.cluster.threads, &t, &lines, diag) &&
        tns_bases_add(&r->bases, path, r->file.list.base, diag) &&
        comm_agree(r->comm, check_fit(&t, r->mapping.program->inputs[input].value->array, path, diag), diag);
    if (read)
        send_to_owners(&scratch, r, input, &t);
    arena_free(&scratch);
    return read;
}

/* The entries of this rank's slab along the first axis, so that the ranks' lines follow each other in order. */
static coo entries_of_slab(arena *a, ranks_runner *r, int output, span *box)
{
    const value *v = r->mapping.program->outputs[output];
    division slabs = division_start(r->comm->size);
    for (int k = 0; k < slabs.cut_count; k++)
        slabs.cuts[k].along = 0;
    layout_box(&slabs, v->array, r->comm->rank, box);
    const array *part = entries_box_array(a, v->array, box);
    sparse_data entries = {0};
    void *data = part->sparse_axes ? &entries : (void *)ARENA_NEW(a, char, buffer_bytes(part));
    runner_move(r, v, r->outputs[output], &slabs, data);
    const coo t = part->sparse_axes ? sparse_to_coo(a, &entries, part, r->mapping.request.cluster.threads)
                                    : sparse_coo_of_dense(a, part, data);
    sparse_clear(&entries);
    return t;
}

static void write_lines(ranks_runner *r, const coo *t, saved_part *part)
{
    comm *c = r->comm;
    char *lines = NULL;
    size_t length = 0;
    FILE *stream = open_memstream(&lines, &length);
    if (!stream)
        arena_exhausted();
    const int base = !r->index_base.from_zero;
    if (c->rank == 0)
        tns_write_header(stream, part->array->rank, part->array->shape, base);
    tns_write_entries(stream, t, base);
    const bool failed = ferror(stream) | fclose(stream);
    part->data = failed ? NULL : ARENA_COPY(&r->arena, lines, length);
    free(lines);
    if (failed)
        arena_exhausted();
    double *lengths = ARENA_NEW(&r->arena, double, c->size);
    lengths[c->rank] = (double)length;
    comm_all_reduce(c, lengths, c->size, REDUCE_SUM);
    part->is_text = true;
    part->text_bytes = (int64_t)length;
    for (int rank = 0; rank < c->rank; rank++)
        part->text_offset += (int64_t)lengths[rank];
}

static bool check_saving(const ranks_runner *r, const array *of, const char *path, hbltile_diag *diag)
{
    if (tns_suits(path, of->sparse_axes))
        return sparse_check_listing(of, diag);
    return sparse_check_dense_copy(of, path, (double)r->machine.memory_bytes * r->comm->size, diag);
}

bool sparse_part_to_save(ranks_runner *r, int output, const char *path, saved_part *part, hbltile_diag *diag)
{
    const array *of = r->mapping.program->outputs[output]->array;
    if (!check_saving(r, of, path, diag))
        return false;
    arena scratch = {0};
    span *box = ARENA_NEW(&r->arena, span, of->rank);
    coo t = entries_of_slab(&scratch, r, output, box);
    *part = (saved_part){.path = path, .array = of};
    if (tns_suits(path, of->sparse_axes)) {
        entries_leave_box(&t, box);
        write_lines(r, &t, part);
    } else if (box_volume(of->rank, box)) {
        void *whole = arena_alloc(&r->arena, (size_t)box_volume(of->rank, box), (size_t)dtype_bytes(of->type));
        sparse_coo_to_dense(&t, entries_box_array(&scratch, of, box), whole);
        part->part = box;
        part->data = whole;
    }
    arena_free(&scratch);
    return true;
}
