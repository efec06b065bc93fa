/* Files that inputs are read from. */
#include "api/call.h"
#include "api/options.h"
#include "api/program.h"
#include "api/sparse.h"
#include "dist/tns_part.h"
#include "exec/buffer.h"
#include "exec/mirror.h"
#include "io/npy.h"
#include "loopnest/support.h"
#include "machine/threads.h"

#include <stdlib.h>
#include <string.h>

struct hbltile_file {
    npy_file npy;
    arena arena; /* holds the entries of a .tns file, until they are read */
    coo entries;
    tns_base base;
    int threads;
    int64_t shape[ARRAY_MAX_RANK];
    array array;
    described_array description;
    bool read;
    comm *comm; /* NULL, or the ranks that have each scanned a part of it */
    char path[];
};

/* Leaves only the shape and the count, which serve until the scratch arena goes. */
static bool scan_in_parts(arena *scratch, hbltile_file *f, hbltile_diag *diag)
{
    int64_t lines = 0;
    if (!comm_enter(f->comm, diag))
        return false;
    const bool read = tns_part_read(scratch, f->comm, f->path, &f->base, 1, &f->entries, &lines, diag);
    f->entries.count = lines;
    f->read = true;
    return comm_leave(f->comm, read, diag);
}

static bool open_file(arena *scratch, void *context, hbltile_diag *diag)
{
    hbltile_file *f = context;
    if (!tns_is_named(f->path)) {
        if (!npy_open(&f->npy, f->path, diag))
            return false;
        f->array = (array){.name = f->path, .rank = f->npy.rank, .shape = f->npy.shape, .type = f->npy.type};
        return true;
    }
    if (!(f->comm ? scan_in_parts(scratch, f, diag)
                  : tns_read(&f->arena, &f->entries, f->path, &f->base, f->threads, diag)))
        return false;
    if (f->entries.order > ARRAY_MAX_RANK)
        return DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, NOWHERE, "%s has %d axes, but an array in a program has at most %d",
                         f->path, f->entries.order, ARRAY_MAX_RANK);
    memcpy(f->shape, f->entries.shape, (size_t)f->entries.order * sizeof *f->shape);
    f->array = (array){.name = f->path, .rank = f->entries.order, .shape = f->shape, .type = DTYPE_F64};
    array_make_sparse(&f->array, (double)f->entries.count);
    return true;
}

static hbltile_status open_on(comm *c, hbltile_file **file, const char *path, const hbltile_options *o,
                              hbltile_diag *diag)
{
    const size_t path_bytes = strlen(path) + 1;
    hbltile_file *f = calloc(1, sizeof *f + path_bytes);
    if (!f)
        return api_no_memory(diag);
    memcpy(f->path, path, path_bytes);
    f->comm = c;
    f->base = o->index_base;
    f->threads = threads_now(threads_rule(o->settings.threads, threads_available()));

    const hbltile_status status = api_call(open_file, f, diag);
    if (status) {
        arena_free(&f->arena);
        free(f);
        return status;
    }
    f->description = array_described(&f->array);
    f->description.public.index_base = !f->base.from_zero;
    *file = f;
    return HBLTILE_OK;
}

hbltile_status hbltile_file_open_with(hbltile_file **file, const char *path, const hbltile_options *options,
                                      hbltile_diag *diag)
{
    *file = NULL;
    options = options_or_defaults(options);
    hbltile_diag own;
    diag = diag ? diag : &own;
    comm *c = options->mpi ? comm_world(diag) : NULL;
    return options->mpi && !c ? diag->status : open_on(c, file, path, options, diag);
}

hbltile_status hbltile_file_open(hbltile_file **file, const char *path, hbltile_diag *diag)
{
    return hbltile_file_open_with(file, path, NULL, diag);
}

hbltile_status hbltile_mpi_file_open(hbltile_file **file, const char *path, hbltile_diag *diag)
{
    return hbltile_file_open_with(file, path, &(hbltile_options){.mpi = true}, diag);
}

const hbltile_array *hbltile_file_array(const hbltile_file *file)
{
    return &file->description.public;
}

static bool read_entries(arena *scratch, hbltile_file *f, const array *as, void *data, hbltile_diag *diag)
{
    if (!f->array.sparse_axes) {
        array dense = f->array;
        dense.type = as->type;
        void *whole = ARENA_NEW(scratch, char, buffer_bytes(&dense));
        if (!npy_read(&f->npy, dense.type, whole, diag))
            return false;
        f->entries = sparse_coo_of_dense(&f->arena, &dense, whole);
    }
    const bool stored =
        tns_check_range(&f->entries, as->type, f->path, diag) && sparse_store_entries(&f->entries, as, data, diag);
    arena_free(&f->arena);
    return stored;
}

typedef struct {
    hbltile_file *file;
    const array *array;
    void *data;
} reading;

static bool read_file(arena *scratch, void *context, hbltile_diag *diag)
{
    const reading *job = context;
    hbltile_file *f = job->file;
    const array *as = job->array;
    bool fits = as->rank == f->array.rank;
    for (int axis = 0; fits && axis < as->rank; axis++)
        fits = f->array.sparse_axes ? as->shape[axis] >= f->shape[axis] : as->shape[axis] == f->array.shape[axis];
    if (!fits)
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "%s does not have the shape of '%s'", f->path, as->name);
    if (f->read)
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "%s has been read already; open it again", f->path);
    if (!array_check_runnable(as, diag))
        return false;
    f->read = true;
    if (f->array.sparse_axes || as->sparse_axes)
        return read_entries(scratch, f, as, job->data, diag);
    return npy_read(&f->npy, as->type, job->data, diag) && mirror_test_input(as, job->data, 1, diag);
}

hbltile_status hbltile_file_read(hbltile_file *file, const hbltile_array *array, void *data, hbltile_diag *diag)
{
    return api_call(read_file, &(reading){.array = array_behind(array), .data = data, .file = file}, diag);
}

void hbltile_file_close(hbltile_file *file)
{
    if (!file)
        return;
    if (!file->array.sparse_axes)
        npy_close(&file->npy);
    arena_free(&file->arena);
    free(file);
}

typedef struct {
    hbltile_options *options;
    int count;
    const char *const *names;
    hbltile_file *const *files;
} describing;

/* The type is f32 if the floats are, and the integers, such as masks and labels, are exact in it. */
static bool choose_type(const describing *job, hbltile_diag *diag)
{
    bool narrow = false;
    for (int k = 0; k < job->count; k++) {
        const hbltile_file *f = job->files[k];
        narrow |= f->array.type == DTYPE_F32;
        if (f->array.type == DTYPE_F64 && (f->array.sparse_axes || f->npy.kind == 'f' || f->read))
            return true;
    }
    for (int k = 0; narrow && k < job->count; k++)
        if (!npy_fits_f32(&job->files[k]->npy, &narrow, diag))
            return false;
    return !narrow || !hbltile_options_set(job->options, "dtype", "f32", diag);
}

static bool describe_files(arena *scratch, void *context, hbltile_diag *diag)
{
    (void)scratch;
    const describing *job = context;
    tns_bases bases = {0};
    for (int k = 0; k < job->count; k++) {
        const hbltile_file *f = job->files[k];
        if (f->array.sparse_axes && !tns_bases_add(&bases, f->path, f->base, diag))
            return false;
    }
    if (!options_has(job->options, "dtype") && !choose_type(job, diag))
        return false;

    for (int k = 0; k < job->count; k++) {
        const hbltile_array *a = hbltile_file_array(job->files[k]);
        if (a->sparse
                ? hbltile_options_set_sparse_shape(job->options, job->names[k], a->rank, a->shape, a->entries, diag)
                : hbltile_options_set_shape(job->options, job->names[k], a->rank, a->shape, diag))
            return false;
    }
    return true;
}

hbltile_status hbltile_options_set_files(hbltile_options *options, int count, const char *const *names,
                                         hbltile_file *const *files, hbltile_diag *diag)
{
    return api_call(describe_files, &(describing){options, count, names, files}, diag);
}
