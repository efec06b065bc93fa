/* Arrays' data: buffers, and files to read and to save. */
#include "api/call.h"
#include "api/program.h"
#include "exec/buffer.h"
#include "exec/mirror.h"
#include "io/npy.h"
#include "io/output.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

struct hbltile_file {
    npy_file npy;
    array array;
    described_array description;
    bool read;
    char path[];
};

/* The steps of this file use no arena, so they need no api_call. */
static hbltile_status outcome(bool done, const hbltile_diag *failure, hbltile_diag *diag)
{
    if (!done && diag)
        *diag = *failure;
    return done ? HBLTILE_OK : failure->status;
}

hbltile_status hbltile_buffer_new(void **data, const hbltile_array *array, hbltile_diag *diag)
{
    *data = array->bytes < INT64_MAX ? buffer_alloc(array->bytes) : NULL;
    if (*data)
        return HBLTILE_OK;
    diag_set(diag, HBLTILE_NO_MEMORY, NOWHERE, "no memory for the %" PRId64 " bytes of '%s'", array->bytes,
             array->name);
    return HBLTILE_NO_MEMORY;
}

hbltile_status hbltile_buffer_randomize(void *data, const hbltile_array *array, uint64_t seed, hbltile_diag *diag)
{
    const dtype type = array_behind(array)->type;
    if (!array_check_runnable(array_behind(array), diag))
        return HBLTILE_UNSUPPORTED;
    const uint64_t stream = buffer_random_stream(array_behind(array), seed);
    const int64_t elements = array_elements(array_behind(array));
    for (int64_t at = 0; at < elements; at++)
        buffer_set(type, data, at, buffer_random(stream, at));
    return mirror_average(array_behind(array), data) ? HBLTILE_OK : api_no_memory(diag);
}

hbltile_status hbltile_file_open(hbltile_file **file, const char *path, hbltile_diag *diag)
{
    *file = NULL;
    const size_t path_bytes = strlen(path) + 1;
    hbltile_file *f = calloc(1, sizeof *f + path_bytes);
    if (!f)
        return api_no_memory(diag);
    memcpy(f->path, path, path_bytes);
    hbltile_diag failure;
    if (!npy_open(&f->npy, f->path, &failure)) {
        free(f);
        return outcome(false, &failure, diag);
    }
    f->array = (array){.name = f->path, .rank = f->npy.rank, .shape = f->npy.shape, .type = f->npy.type};
    f->description = array_described(&f->array);
    *file = f;
    return HBLTILE_OK;
}

const hbltile_array *hbltile_file_array(const hbltile_file *file)
{
    return &file->description.public;
}

static bool read_file(hbltile_file *f, const array *as, void *data, hbltile_diag *diag)
{
    bool same_shape = as->rank == f->array.rank;
    for (int axis = 0; same_shape && axis < as->rank; axis++)
        same_shape = as->shape[axis] == f->array.shape[axis];
    if (!same_shape)
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "%s does not have the shape of '%s'", f->path, as->name);
    if (f->read)
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "%s has been read already; open it again", f->path);
    if (!array_check_runnable(as, diag))
        return false;
    f->read = true;
    return npy_read(&f->npy, as->type, data, diag) && mirror_test_input(as, data, 1, diag);
}

hbltile_status hbltile_file_read(hbltile_file *file, const hbltile_array *array, void *data, hbltile_diag *diag)
{
    hbltile_diag failure;
    return outcome(read_file(file, array_behind(array), data, &failure), &failure, diag);
}

void hbltile_file_close(hbltile_file *file)
{
    if (file)
        npy_close(&file->npy);
    free(file);
}

hbltile_status hbltile_save_probe(const char *path, hbltile_diag *diag)
{
    hbltile_diag failure;
    return outcome(output_check(path, &failure), &failure, diag);
}

static bool stage_array(output_file *file, const char *path, const array *a, const void *data, hbltile_diag *diag)
{
    if (!array_check_runnable(a, diag) || !output_open(file, path, diag))
        return false;
    npy_write(file->stream, a->type, a->rank, a->shape, data);
    return output_finish(file, diag);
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
        done = stage_array(&files[f], paths[f], array_behind(arrays[f]), data[f], &failure);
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
