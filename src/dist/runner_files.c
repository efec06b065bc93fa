#include "dist/runner_files.h"

#include "dist/array/part_files.h"
#include "dist/entries.h"
#include "dist/file_part.h"
#include "dist/runner_symmetry.h"
#include "exec/buffer.h"
#include "io/tns.h"
#include "opt/claims.h"

#include <string.h>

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

static void make_up_box(const ranks_runner *r, const program_input *input, uint64_t seed, const span *box, void *data)
{
    const array *of = input->value->array;
    const int64_t count = box_volume(of->rank, box);
    if (of->sparse_axes) {
        arena scratch = {0};
        const coo all = input->optional ? coo_new(&scratch, of->rank, of->shape, 0)
                                        : sparse_random_entries(&scratch, of, buffer_random_stream(of, seed));
        const coo own = entries_within(&scratch, &all, box);
        sparse_from_coo(data, entries_box_array(&scratch, of, box), &own);
        arena_free(&scratch);
    } else if (input->optional) {
        buffer_fill(&(array){.rank = 1, .shape = &count, .type = of->type}, data, input->initial, 1);
    } else {
        randomize_box(of, claims_orthonormal_axes(r->mapping.program, input->value), seed, box, data);
    }
}

bool input_load_box(ranks_runner *r, const program_input *input, const char *path, uint64_t seed, const span *box,
                    void *data, hbltile_diag *diag)
{
    const array *of = input->value->array;
    if (!path)
        make_up_box(r, input, seed, box, data);
    const bool loaded = !path || (array_file_open(&r->file, path, of->name, r->index_base, diag) &&
                                  part_read_box(r->comm, &r->file, of, box, data, diag));
    array_file_close(&r->file);
    return loaded;
}

static bool load_input(ranks_runner *r, int i, const char *path, uint64_t seed, hbltile_diag *diag)
{
    const program_input *input = &r->mapping.program->inputs[i];
    const array *of = input->value->array;
    const array_part part = runner_part(r, input->value, r->inputs[i]);
    span box[ARRAY_MAX_RANK];
    part_box(&part, box);
    if (!path) {
        make_up_box(r, input, seed, box, part.data);
        return true;
    }

    if (!file_part_open(r->comm, &r->file, path, of->name, r->index_base, diag))
        return false;
    if (!r->file.sparse)
        return comm_agree(r->comm, part_read_box(r->comm, &r->file, of, box, part.data, diag), diag);

    arena scratch = {0};
    coo t;
    int64_t count;
    bool read = buffer_check_parts(part.array, r->file.has_pairs, path, diag) &&
                file_part_read_entries(&scratch, r->comm, &r->file, r->post->threads, &t, &count, diag) &&
                tns_bases_add(&r->bases, path, r->file.list.base, diag);
    if (read && part.array->has_pairs && !r->file.has_pairs)
        t = coo_with_parts(&scratch, &t, NULL);
    read = read && part_take_shares(&part, &t, path, diag);
    arena_free(&scratch);
    return read;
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

bool runner_save(ranks_runner *r, const char *const *paths, hbltile_diag *diag)
{
    int count = 0;
    saved_part *parts = ARENA_NEW(&r->arena, saved_part, r->mapping.program->output_count);
    for (int o = 0; o < r->mapping.program->output_count; o++) {
        if (!paths[o])
            continue;
        const array_part part = runner_part(r, r->mapping.program->outputs[o], r->outputs[o]);
        const saving_request request = {paths[o], !r->index_base.from_zero, r->machine.memory_bytes};
        if (!part_to_save(&r->arena, &part, request, &parts[count++], diag))
            return false;
    }
    return npy_part_save(r->comm, count, parts, diag);
}
