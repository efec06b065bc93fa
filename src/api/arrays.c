/* Arrays' data: buffers, and files to save. */
#include "api/call.h"
#include "api/program.h"
#include "api/sparse.h"
#include "exec/buffer.h"
#include "exec/mirror.h"
#include "io/output.h"
#include "io/tns.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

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

typedef struct {
    const array *array;
    void *data;
    uint64_t seed;
    uint32_t orthonormal_axes;
} randomizing;

static bool randomize(arena *scratch, void *context, hbltile_diag *diag)
{
    const randomizing *job = context;
    const array *of = job->array;
    if ((of->sparse_axes || of->symmetry) && !array_check_runnable(of, diag))
        return false;
    const uint64_t stream = buffer_random_stream(of, job->seed);
    if (of->sparse_axes) {
        const coo t = sparse_random_entries(scratch, of, stream);
        return sparse_store_entries(&t, of, job->data, diag);
    }

    const int64_t elements = array_elements(of);
    for (int64_t at = 0; at < elements; at++)
        buffer_set(of->type, job->data, at,
                   job->orthonormal_axes        ? buffer_random_orthonormal(of, job->orthonormal_axes, stream, at)
                   : dtype_is_integer(of->type) ? buffer_random(stream, at) > 0.5
                                                : buffer_random(stream, at));
    return mirror_average(of, job->data) || !api_no_memory(diag);
}

hbltile_status hbltile_buffer_randomize(void *data, const hbltile_array *array, uint64_t seed, hbltile_diag *diag)
{
    const described_array *described = (const described_array *)array;
    return api_call(randomize, &(randomizing){described->array, data, seed, described->orthonormal_axes}, diag);
}

static bool probe(arena *scratch, void *context, hbltile_diag *diag)
{
    (void)scratch;
    return output_check(context, diag);
}

hbltile_status hbltile_save_probe(const char *path, hbltile_diag *diag)
{
    return api_call(probe, (void *)path, diag);
}

typedef struct {
    int count;
    const char *const *paths;
    const hbltile_array *const *arrays;
    void *const *data;
    output_file *files;
} saving;

static bool save_arrays(arena *scratch, void *context, hbltile_diag *diag)
{
    const saving *job = context;
    for (int k = 0; k < job->count; k++)
        if (!tns_check_saved_name(job->paths[k], diag))
            return false;
    if (!job->arrays)
        return true;

    for (int k = 0; k < job->count; k++) {
        const array *of = array_behind(job->arrays[k]);
        output_file *file = &job->files[k];
        if (!output_open(file, job->paths[k], diag) ||
            !sparse_write_either(scratch, file->stream, job->paths[k], job->arrays[k]->index_base, of, job->data[k],
                                 diag) ||
            !output_finish(file, diag))
            return false;
        arena_free(scratch);
    }
    return output_commit(job->files, job->count, diag);
}

hbltile_status hbltile_save_arrays(int count, const char *const *paths, const hbltile_array *const *arrays,
                                   void *const *data, hbltile_diag *diag)
{
    if (count <= 0)
        return HBLTILE_OK;
    output_file *files = calloc((size_t)count, sizeof *files);
    if (!files)
        return api_no_memory(diag);

    const hbltile_status status = api_call(save_arrays, &(saving){count, paths, arrays, data, files}, diag);
    for (int k = 0; k < count; k++)
        output_release(&files[k]);
    free(files);
    return status;
}

typedef struct {
    const char *path, *content;
} text_saving;

static bool save_text(arena *scratch, void *context, hbltile_diag *diag)
{
    (void)scratch;
    const text_saving *job = context;
    return output_save(job->path, job->content, strlen(job->content), diag);
}

hbltile_status hbltile_save_text(const char *path, const char *content, hbltile_diag *diag)
{
    return api_call(save_text, &(text_saving){path, content}, diag);
}
