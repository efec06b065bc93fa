#include "dist/runner_files.h"

#include "dist/file_part.h"
#include "dist/npy_part.h"
#include "dist/runner_symmetry.h"
#include "dist/sparse_files.h"
#include "exec/buffer.h"
#include "io/tns.h"
#include "opt/claims.h"

#include <string.h>

enum { MIN_RUN_BYTES = 4096 }; /* worth a write of its own */

static void randomize_box(const array *of, uint32_t orthonormal_axes, uint64_t seed, const span *box, void *data)
{
    const uint64_t stream = buffer_random_stream(of, seed);
    int64_t index[ARRAY_MAX_RANK] = {0};
    const int64_t count = box_volume(of->rank, box);
    for (int64_t k = 0; k < count; k++) {
        int64_t subscripts[ARRAY_MAX_RANK], at = 0;
        for (int axis = 0; axis < of->rank; axis++) {
            subscripts[axis] = box[axis].first + index[axis] * box[axis].step;
            at = at * of->shape[axis] + subscripts[axis];
        }
        buffer_set(of->type, data, k,
                   orthonormal_axes ? buffer_random_orthonormal(of, orthonormal_axes, stream, at)
                                    : symmetric_random(of, stream, subscripts));
        for (int axis = of->rank - 1; axis >= 0 && ++index[axis] == box[axis].count; axis--)
            index[axis] = 0;
    }
}

bool input_read_dense_box(comm *c, const array *of, const npy_file *file, const span *box, void *data,
                          hbltile_diag *diag)
{
    const bool same = file->rank == of->rank &&
                      (of->rank == 0 || memcmp(file->shape, of->shape, (size_t)of->rank * sizeof *of->shape) == 0);
    return same ? npy_part_read(c, file, box, of->type, data, diag)
                : DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "%s does not have the shape of '%s'", file->path, of->name);
}

/* The file is NULL, or open. */
static bool load_box(const ranks_runner *r, const program_input *input, array_file *file, uint64_t seed,
                     const span *box, void *data, hbltile_diag *diag)
{
    const array *of = input->value->array;
    const int64_t count = box_volume(of->rank, box);
    if (of->sparse_axes || (file && file->sparse))
        return sparse_load_box(r, input, file, seed, box, data, diag);
    if (file)
        return input_read_dense_box(r->comm, of, &file->dense, box, data, diag);
    if (input->optional)
        buffer_fill(&(array){.rank = 1, .shape = &count, .type = of->type}, data, input->initial, 1);
    else
        randomize_box(of, claims_orthonormal_axes(r->mapping.program, input->value), seed, box, data);
    return true;
}

bool input_load_box(ranks_runner *r, const program_input *input, const char *path, uint64_t seed, const span *box,
                    void *data, hbltile_diag *diag)
{
    const bool loaded = (!path || array_file_open(&r->file, path, input->value->array->name, r->index_base, diag)) &&
                        load_box(r, input, path ? &r->file : NULL, seed, box, data, diag);
    array_file_close(&r->file);
    return loaded;
}

static bool load_input(ranks_runner *r, int i, const char *path, uint64_t seed, hbltile_diag *diag)
{
    const program_input *input = &r->mapping.program->inputs[i];
    const array *of = input->value->array;
    if (path && !file_part_open(r->comm, &r->file, path, of->name, r->index_base, diag))
        return false;
    if (path && r->file.sparse && of->sparse_axes)
        return sparse_load_shares(r, i, diag);

    span box[ARRAY_MAX_RANK];
    layout_box(runner_layout(r, input->value), of, r->comm->rank, box);
    return comm_agree(r->comm, load_box(r, input, path ? &r->file : NULL, seed, box, r->inputs[i], diag), diag);
}

bool runner_load(ranks_runner *r, const char *const *paths, uint64_t seed, hbltile_diag *diag)
{
    const program *p = r->mapping.program;
    bool fine = true;
    for (int i = 0; fine && i < p->input_count; i++) {
        fine = load_input(r, i, paths[i], seed, diag);
        array_file_close(&r->file);
    }
    for (int i = 0; fine && i < p->input_count; i++)
        fine = !paths[i] || runner_test_symmetry(r, i, diag);
    return fine;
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

static saved_part part_to_save(arena *scratch, ranks_runner *r, int o, const char *path)
{
    const value *v = r->mapping.program->outputs[o];
    const division *home = runner_layout(r, v);
    const division layout = has_long_runs(home, v->array) ? *home : layout_plain(v->array, r->comm->size);
    span *box = ARENA_NEW(scratch, span, v->array->rank);
    const bool has_part = layout_box(&layout, v->array, r->comm->rank, box) && (layout.ranks || r->comm->rank == 0);
    void *data = r->outputs[o];
    if (!division_equal(&layout, home)) {
        data = arena_alloc(scratch, (size_t)box_volume(v->array->rank, box), (size_t)dtype_bytes(v->array->type));
        runner_move(r, v, r->outputs[o], &layout, data);
    }
    return (saved_part){path, v->array, has_part ? box : NULL, .data = data};
}

bool runner_save(ranks_runner *r, const char *const *paths, hbltile_diag *diag)
{
    int count = 0;
    saved_part *parts = ARENA_NEW(&r->arena, saved_part, r->mapping.program->output_count);
    for (int o = 0; o < r->mapping.program->output_count; o++) {
        if (!paths[o])
            continue;
        if (!r->mapping.program->outputs[o]->array->sparse_axes && !tns_is_named(paths[o]))
            parts[count++] = part_to_save(&r->arena, r, o, paths[o]);
        else if (!sparse_part_to_save(r, o, paths[o], &parts[count++], diag))
            return false;
    }
    return npy_part_save(r->comm, count, parts, diag);
}
