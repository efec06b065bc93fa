#include "decompose/cp_files.h"

#include "base/pages.h"
#include "decompose/complex_fit.h"
#include "decompose/rank_grid.h"
#include "dist/file_part.h"
#include "dist/npy_part.h"
#include "io/unfinished.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

/* All of the open file if the process is alone. NULL on failure. */
static void *read_part(cp *d, arena *a, npy_file *file, const span *box, dtype type, hbltile_diag *diag)
{
    int64_t elements = 1;
    for (int axis = 0; axis < file->rank; axis++)
        elements *= d->comm ? box[axis].count : file->shape[axis];
    if (!cp_check_room(d, file->path, (double)elements * dtype_bytes(type), diag))
        return NULL;
    void *data = pages_alloc(a, elements, dtype_bytes(type));
    const bool read = d->comm ? npy_part_read(d->comm, file, box, type, data, diag) : npy_read(file, type, data, diag);
    return read ? data : NULL;
}

static bool read_dense(cp *d, npy_file *file, cp_tensor *tensor, hbltile_diag *diag)
{
    if (!cp_agree(d, cp_set_shape(d, file->rank - file->has_pairs, file->shape, diag), diag))
        return false;
    if (d->comm)
        rank_grid_choose(d, INT64_MAX);
    *tensor = (cp_tensor){.is_dense = true, .type = file->type, .box = d->comm ? rank_grid_box(d) : NULL};
    tensor->data = read_part(d, &d->tensor_arena, file, tensor->box, file->type, diag);
    return cp_agree(d, tensor->data, diag);
}

static bool read_sparse(cp *d, cp_files *files, cp_tensor *tensor, hbltile_diag *diag)
{
    array_file *file = &files->tensor;
    coo *t = &tensor->entries;
    tns_summary summary;
    arena *a = &d->tensor_arena;
    file->list.finite_only = true;
    if (!(d->comm ? file_part_read_entries(a, d->comm, file, d->settings.threads, t, &summary.count, diag)
                  : array_file_read_part(a, file, 0, 1, t, &summary, d->settings.threads, diag) &&
                        array_file_settle(file, &summary, t, diag)))
        return false;

    tensor->base = ARENA_COPY(&d->arena, &file->list.base, 1);
    return cp_agree(d,
                    tns_bases_add(&files->bases, d->name, *tensor->base, diag) &&
                        cp_set_shape(d, t->order - d->is_complex, t->shape, diag),
                    diag);
}

/* A complex mask is refused as a complex tensor with a mask is. */
static bool take_kind(cp *d, const array_file *file, hbltile_diag *diag)
{
    d->is_complex = file->has_pairs;
    return !d->is_complex || complex_fit_check_settings(d, diag);
}

bool cp_files_read_tensor(cp *d, cp_files *files, cp_tensor *tensor, hbltile_diag *diag)
{
    array_file *file = &files->tensor;
    const bool read = (d->comm ? file_part_open(d->comm, file, d->name, NULL, files->asked_base, diag)
                               : array_file_open(file, d->name, NULL, files->asked_base, diag)) &&
                      take_kind(d, file, diag) &&
                      (file->sparse ? read_sparse(d, files, tensor, diag) : read_dense(d, &file->dense, tensor, diag));
    array_file_close(file);
    return read;
}

/* A list of entries may stop short of the last slices, so its shape grows to the other's. */
bool cp_files_read_mask(cp *d, cp_files *files, const char *path, const cp_tensor *tensor, cp_tensor *mask,
                        hbltile_diag *diag)
{
    const int order = d->order;
    const char *name = d->name;
    int64_t *shape = ARENA_COPY(&d->arena, d->shape, order);
    d->name = path;
    const bool read = cp_files_read_tensor(d, files, mask, diag);
    d->name = name;
    if (!read)
        return false;

    if (d->order != order)
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "the mask %s has %d modes, but %s has %d", path, d->order,
                         name, order);
    for (int mode = 0; mode < order; mode++) {
        if (d->shape[mode] > shape[mode] ? !tensor->base : d->shape[mode] < shape[mode] && !mask->base)
            return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "mode %d has extent %lld in the mask %s, but %lld in %s",
                             mode + 1, (long long)d->shape[mode], path, (long long)shape[mode], name);
        shape[mode] = max64(shape[mode], d->shape[mode]);
    }
    return cp_set_shape(d, order, shape, diag);
}

static const char *path_of(arena *a, const cp *d, const char *folder, int number)
{
    return arena_format(a, "%s%s%s.npy", folder, folder[strlen(folder) - 1] == '/' ? "" : "/",
                        cp_array(a, d, number)->name);
}

static span *block_of(arena *a, const cp *d, int mode)
{
    const cp_factor *f = &d->factors[mode];
    const span block[] = {
        {f->block_first, 1, f->block_end - f->block_first}, span_whole(cp_rank_of(d, mode)), span_whole(2)};
    return ARENA_COPY(a, block, 2 + d->is_complex);
}

static bool check_factor_shape(const cp *d, const npy_file *file, int mode, hbltile_diag *diag)
{
    const int rank = file->rank - file->has_pairs;
    if (file->has_pairs && !d->is_complex)
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "%s holds complex numbers, but %s is real", file->path,
                         d->name);
    if (rank != 2)
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "%s has %d ax%ss, but a factor has 2", file->path, rank,
                         rank == 1 ? "i" : "e");
    return (file->shape[0] == d->shape[mode] && file->shape[1] == cp_rank_of(d, mode)) ||
           DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE,
                     "%s is %lld x %lld, but mode %d of %s at rank %d calls for %lld x %d", file->path,
                     (long long)file->shape[0], (long long)file->shape[1], mode + 1, d->name, cp_rank_of(d, mode),
                     (long long)d->shape[mode], cp_rank_of(d, mode));
}

double *cp_files_read_block(cp *d, cp_files *files, const char *folder, int mode, hbltile_diag *diag)
{
    double *block = NULL;
    if (npy_open(&files->npy, path_of(&d->scratch, d, folder, mode), diag) &&
        check_factor_shape(d, &files->npy, mode, diag))
        block = read_part(d, &d->scratch, &files->npy, block_of(&d->scratch, d, mode), DTYPE_F64, diag);
    if (block && d->is_complex && !files->npy.has_pairs) {
        const double *reals = block;
        block = ARENA_NEW(&d->scratch, double, 2 * files->npy.elements);
        for (int64_t at = 0; at < files->npy.elements; at++)
            block[2 * at] = reals[at];
    }
    npy_close(&files->npy);
    return cp_agree(d, block, diag) ? block : NULL;
}

/* The shortest leading part of the path, from this length on, that does not exist; else NULL. */
static char *first_missing(arena *a, const char *folder, size_t length)
{
    struct stat status;
    while (folder[length]) {
        length += strspn(folder + length, "/");
        length += strcspn(folder + length, "/");
        char *part = arena_format(a, "%.*s", (int)length, folder);
        if (stat(part, &status) != 0)
            return part;
    }
    return NULL;
}

bool cp_files_probe(arena *a, const char *folder, hbltile_diag *diag)
{
    const char *missing = first_missing(a, folder, 0);
    return output_check(missing ? missing : arena_format(a, "%s/mode1.npy", folder), diag);
}

bool cp_files_has_stray_factor(arena *a, const cp *d, const char *folder)
{
    struct stat status;
    return stat(arena_format(a, "%s/mode%d.npy", folder, d->order + 1), &status) == 0;
}

bool cp_files_check_room(const cp *d, hbltile_diag *diag)
{
    for (const cp_factor *f = d->factors; f < d->factors + d->order; f++)
        if (!cp_check_room(d, "a factor with its empty rows",
                           (double)(f->block_end - f->block_first) * d->settings.rank * sizeof(double), diag))
            return false;
    return true;
}

static bool make_folder(arena *a, cp_files *files, const char *folder, hbltile_diag *diag)
{
    for (const char *part = ""; (part = first_missing(a, folder, strlen(part)));) {
        const char *kept = arena_format(&files->names, "%s", part);
        *ARENA_PUSH(&files->names, files->made, files->made_count) = kept;
        unfinished_making making = unfinished_begin(UNFINISHED_FOLDER, part);
        const bool made = mkdir(part, 0777) == 0;
        unfinished_end(&making, made, 0);
        files->made_count -= !made;
        if (!made && errno != EEXIST)
            return DIAG_FAIL(diag, HBLTILE_SYSTEM, NOWHERE, "cannot make the folder %s: %s", part, strerror(errno));
    }
    return true;
}

/* A factor's block, or after the last the weights or the core, which the first rank writes. */
static saved_part part_to_save(arena *a, cp *d, const char *folder, int number)
{
    const array *whole = cp_array(a, d, number);
    span *part = number < d->order ? block_of(a, d, number) : ARENA_NEW(a, span, whole->rank);
    for (int axis = 0; number == d->order && axis < whole->rank; axis++)
        part[axis] = span_whole(whole->shape[axis]);
    double *data = ARENA_NEW(&d->scratch, double, box_volume(whole->rank, part));
    d->method->copy_result(d, number, data);
    return (saved_part){.path = path_of(a, d, folder, number),
                        .array = whole,
                        .part = number == d->order && d->comm && d->comm->rank ? NULL : part,
                        .data = data};
}

static bool save_alone(arena *a, cp *d, cp_files *files, const char *folder, hbltile_diag *diag)
{
    for (int number = 0; number <= d->order; number++) {
        const saved_part p = part_to_save(a, d, folder, number);
        output_file *file = &files->outputs[files->output_count++];
        if (!output_open(file, p.path, diag))
            return false;
        npy_write(file->stream, array_given_type(p.array), p.array->rank - p.array->has_pairs, p.array->shape, p.data);
        arena_free(&d->scratch);
        if (!output_finish(file, diag))
            return false;
    }
    return output_commit(files->outputs, files->output_count, diag);
}

bool cp_files_save(arena *a, cp *d, cp_files *files, const char *folder, hbltile_diag *diag)
{
    if (!cp_agree(d, (d->comm && d->comm->rank) || make_folder(a, files, folder, diag), diag))
        return false;
    if (!d->comm)
        return save_alone(a, d, files, folder, diag);
    saved_part *parts = ARENA_NEW(a, saved_part, d->order + 1);
    for (int number = 0; number <= d->order; number++)
        parts[number] = part_to_save(a, d, folder, number);
    return npy_part_save(d->comm, d->order + 1, parts, diag);
}

void cp_files_release(cp_files *files)
{
    npy_close(&files->npy);
    array_file_close(&files->tensor);
    for (int number = 0; number < files->output_count; number++)
        output_release(&files->outputs[number]);
    files->output_count = 0;
    while (files->made_count > 0) /* those that have got their files stay */
        unfinished_remove(UNFINISHED_FOLDER, files->made[--files->made_count]);
    arena_free(&files->names);
    files->made = NULL;
}
