/* Arrays' data: buffers, and files to read and to save. */
#include "api/call.h"
#include "api/program.h"
#include "api/sparse.h"
#include "dist/tns_part.h"
#include "exec/buffer.h"
#include "exec/mirror.h"
#include "io/npy.h"
#include "io/output.h"
#include "io/tns.h"
#include "loopnest/support.h"

#include <inttypes.h>
#include <omp.h>
#include <stdlib.h>
#include <string.h>

struct hbltile_file {
    npy_file npy;
    arena arena; /* holds the entries of a .tns file, until they are read */
    coo entries;
    int64_t shape[ARRAY_MAX_RANK];
    array array;
    described_array description;
    bool read;
    comm *comm; /* NULL, or the ranks that have each scanned a part of it */
    char path[];
};

/* For the steps that use no arena, and so need no api_call. */
static hbltile_status outcome(bool done, const hbltile_diag *failure, hbltile_diag *diag)
{
    if (!done && diag)
        *diag = *failure;
    return done ? HBLTILE_OK : failure->status;
}

hbltile_status hbltile_buffer_new(void **data, const hbltile_array *array, hbltile_diag *diag)
{
    *data = NULL;
    if (array->sparse) {
        diag_set(diag, HBLTILE_INVALID, NOWHERE, "'%s' is sparse, so its data is a hbltile_sparse", array->name);
        return HBLTILE_INVALID;
    }
    *data = array->bytes < INT64_MAX ? buffer_alloc(array->bytes) : NULL;
    if (*data)
        return HBLTILE_OK;
    diag_set(diag, HBLTILE_NO_MEMORY, NOWHERE, "no memory for the %" PRId64 " bytes of '%s'", array->bytes,
             array->name);
    return HBLTILE_NO_MEMORY;
}

/* One array's data, with where it comes from or goes. */
typedef struct {
    const array *array;
    void *data;
    uint64_t seed;
    hbltile_file *file;
    const char *path;
    output_file *output;
} moving;

static bool randomize_sparse(arena *scratch, void *context, hbltile_diag *diag)
{
    const moving *job = context;
    const coo t = sparse_random_entries(scratch, job->array, job->seed);
    return sparse_store_entries(&t, job->array, job->data, diag);
}

hbltile_status hbltile_buffer_randomize(void *data, const hbltile_array *array, uint64_t seed, hbltile_diag *diag)
{
    const dtype type = array_behind(array)->type;
    if (!array_check_runnable(array_behind(array), diag))
        return HBLTILE_UNSUPPORTED;
    const uint64_t stream = buffer_random_stream(array_behind(array), seed);
    if (array->sparse)
        return api_call(randomize_sparse, &(moving){.array = array_behind(array), .data = data, .seed = stream}, diag);
    const int64_t elements = array_elements(array_behind(array));
    for (int64_t at = 0; at < elements; at++)
        buffer_set(type, data, at, buffer_random(stream, at));
    return mirror_average(array_behind(array), data) ? HBLTILE_OK : api_no_memory(diag);
}

/* Leaves only the shape and the count, which serve until the scratch arena goes. */
static bool scan_in_parts(arena *scratch, hbltile_file *f, hbltile_diag *diag)
{
    int64_t lines = 0;
    if (!comm_enter(f->comm, diag))
        return false;
    const bool read = tns_part_read(scratch, f->comm, f->path, 1, &f->entries, &lines, diag);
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
                  : tns_read(&f->arena, &f->entries, f->path, omp_get_max_threads(), diag)))
        return false;
    if (f->entries.order > ARRAY_MAX_RANK)
        return DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, NOWHERE, "%s has %d axes, but an array in a program has at most %d",
                         f->path, f->entries.order, ARRAY_MAX_RANK);
    memcpy(f->shape, f->entries.shape, (size_t)f->entries.order * sizeof *f->shape);
    f->array = (array){.name = f->path, .rank = f->entries.order, .shape = f->shape, .type = DTYPE_F64};
    array_make_sparse(&f->array, (double)f->entries.count);
    return true;
}

static hbltile_status open_on(comm *c, hbltile_file **file, const char *path, hbltile_diag *diag)
{
    *file = NULL;
    const size_t path_bytes = strlen(path) + 1;
    hbltile_file *f = calloc(1, sizeof *f + path_bytes);
    if (!f)
        return api_no_memory(diag);
    memcpy(f->path, path, path_bytes);
    f->comm = c;
    const hbltile_status status = api_call(open_file, f, diag);
    if (status) {
        arena_free(&f->arena);
        free(f);
        return status;
    }
    f->description = array_described(&f->array);
    *file = f;
    return HBLTILE_OK;
}

hbltile_status hbltile_file_open(hbltile_file **file, const char *path, hbltile_diag *diag)
{
    return open_on(NULL, file, path, diag);
}

hbltile_status hbltile_mpi_file_open(hbltile_file **file, const char *path, hbltile_diag *diag)
{
    *file = NULL;
    hbltile_diag failure;
    comm *c = comm_world(&failure);
    return c ? open_on(c, file, path, diag) : outcome(false, &failure, diag);
}

const hbltile_array *hbltile_file_array(const hbltile_file *file)
{
    return &file->description.public;
}

static bool read_entries(arena *scratch, hbltile_file *f, const array *as, void *data, hbltile_diag *diag)
{
    if (!f->array.sparse_axes) {
        void *whole = ARENA_NEW(scratch, char, buffer_bytes(&f->array));
        if (!npy_read(&f->npy, f->array.type, whole, diag))
            return false;
        f->entries = sparse_coo_of_dense(&f->arena, &f->array, whole);
    }
    const bool stored = sparse_store_entries(&f->entries, as, data, diag);
    arena_free(&f->arena);
    return stored;
}

static bool read_file(arena *scratch, void *context, hbltile_diag *diag)
{
    const moving *job = context;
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
    return api_call(read_file, &(moving){.array = array_behind(array), .data = data, .file = file}, diag);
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

hbltile_status hbltile_save_probe(const char *path, hbltile_diag *diag)
{
    hbltile_diag failure;
    return outcome(output_check(path, &failure), &failure, diag);
}

static bool stage_array(arena *scratch, void *context, hbltile_diag *diag)
{
    const moving *job = context;
    return array_check_runnable(job->array, diag) && output_open(job->output, job->path, diag) &&
           sparse_write_either(scratch, job->output->stream, job->path, job->array, job->data, diag) &&
           output_finish(job->output, diag);
}

hbltile_status hbltile_save_arrays(int count, const char *const *paths, const hbltile_array *const *arrays,
                                   void *const *data, hbltile_diag *diag)
{
    if (count <= 0)
        return HBLTILE_OK;
    output_file *files = calloc((size_t)count, sizeof *files);
    if (!files)
        return api_no_memory(diag);
    hbltile_diag failure;
    bool done = true;
    for (int f = 0; done && f < count; f++)
        done = !api_call(
            stage_array,
            &(moving){.array = array_behind(arrays[f]), .data = data[f], .path = paths[f], .output = &files[f]},
            &failure);
    done = done && output_commit(files, count, &failure);
    for (int f = 0; f < count; f++)
        output_release(&files[f]);
    free(files);
    return outcome(done, &failure, diag);
}

hbltile_status hbltile_save_text(const char *path, const char *content, hbltile_diag *diag)
{
    hbltile_diag failure;
    return outcome(output_save(path, content, strlen(content), &failure), &failure, diag);
}
