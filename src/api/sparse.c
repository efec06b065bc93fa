#include "api/sparse.h"

#include "api/call.h"
#include "api/program.h"
#include "io/npy.h"
#include "io/tns.h"
#include "machine/machine.h"
#include "machine/threads.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static bool check_new(const array *of, hbltile_diag *diag)
{
    if (!of->sparse_axes)
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "'%s' is dense, so its data is a buffer", of->name);
    return array_check_runnable(of, diag) && sparse_check_array(of, NOWHERE, diag);
}

hbltile_status hbltile_sparse_new(hbltile_sparse **sparse, const hbltile_array *array, hbltile_diag *diag)
{
    *sparse = NULL;
    hbltile_diag own;
    diag = diag ? diag : &own;
    if (!check_new(array_behind(array), diag))
        return diag->status;
    hbltile_sparse *s = calloc(1, sizeof *s);
    if (!s)
        return api_no_memory(diag);
    s->array.rank = array_behind(array)->rank;
    s->array.has_pairs = array_behind(array)->has_pairs;
    memcpy(s->shape, array_behind(array)->shape, (size_t)s->array.rank * sizeof *s->shape);
    s->array.shape = s->shape;
    s->array.type = array_behind(array)->type;
    s->array.sparse_axes = array_behind(array)->sparse_axes;
    *sparse = s;
    return HBLTILE_OK;
}

void hbltile_sparse_free(hbltile_sparse *sparse)
{
    if (sparse)
        sparse_clear(&sparse->data);
    free(sparse);
}

int64_t hbltile_sparse_count(const hbltile_sparse *sparse)
{
    return sparse->data.count * sparse_width(&sparse->array) / (1 + sparse->array.has_pairs);
}

typedef struct {
    hbltile_sparse *sparse;
    int64_t count;
    int64_t *const *coordinates;
    double *values;
} transfer;

static bool check_count(int64_t count, hbltile_diag *diag)
{
    return (count >= 0 && count <= SPARSE_MAX_ENTRIES) ||
           DIAG_FAIL(diag, count < 0 ? HBLTILE_INVALID : HBLTILE_UNSUPPORTED, NOWHERE,
                     "a sparse array has 0 to %" PRId64 " entries, not %" PRId64, SPARSE_MAX_ENTRIES, count);
}

static bool set_entries(arena *scratch, void *context, hbltile_diag *diag)
{
    const transfer *job = context;
    const array *of = &job->sparse->array;
    if (!check_count(job->count, diag))
        return false;
    coo t = coo_new(scratch, of->rank - of->has_pairs, of->shape, job->count);
    for (int axis = 0; axis < t.order; axis++)
        for (int64_t e = 0; e < t.count; e++) {
            const int64_t at = job->coordinates[axis][e];
            if (at < 0 || at >= of->shape[axis])
                return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE,
                                 "entry %" PRId64 " has the coordinate %" PRId64 " on an axis of length %" PRId64, e,
                                 at, of->shape[axis]);
            t.index[axis][e] = (int32_t)at;
        }
    if (of->has_pairs)
        t = coo_with_parts(scratch, &t, NULL);
    for (int64_t e = 0; e < t.count; e++)
        t.values[e] = job->values[e];
    coo_canonicalize(&t, threads_available());
    sparse_from_coo(&job->sparse->data, of, &t);
    return true;
}

hbltile_status hbltile_sparse_set(hbltile_sparse *sparse, int64_t count, const int64_t *const *coordinates,
                                  const double *values, hbltile_diag *diag)
{
    return api_call(set_entries, &(transfer){sparse, count, (int64_t *const *)coordinates, (double *)values}, diag);
}

static bool get_entries(arena *scratch, void *context, hbltile_diag *diag)
{
    (void)diag;
    const transfer *job = context;
    const coo t = sparse_to_coo(scratch, &job->sparse->data, &job->sparse->array, threads_available());
    const int has_pairs = job->sparse->array.has_pairs;
    for (int64_t e = 0; e < t.count; e++) {
        for (int axis = 0; axis < t.order - has_pairs; axis++)
            job->coordinates[axis][e >> has_pairs] = t.index[axis][e];
        job->values[e] = t.values[e];
    }
    return true;
}

hbltile_status hbltile_sparse_get(const hbltile_sparse *sparse, int64_t *const *coordinates, double *values,
                                  hbltile_diag *diag)
{
    return api_call(get_entries, &(transfer){(hbltile_sparse *)sparse, 0, coordinates, values}, diag);
}

bool sparse_handle_check(const hbltile_sparse *handle, const array *of, hbltile_diag *diag)
{
    const array *own = handle ? &handle->array : NULL;
    return (own && own->rank == of->rank && own->type == of->type && own->sparse_axes == of->sparse_axes &&
            memcmp(own->shape, of->shape, (size_t)of->rank * sizeof *of->shape) == 0) ||
           DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "'%s' is sparse, and needs a hbltile_sparse that was made for it",
                     of->name);
}

bool sparse_store_entries(const coo *t, const array *of, void *data, hbltile_diag *diag)
{
    if (!of->sparse_axes) {
        sparse_coo_to_dense(t, of, data);
        return true;
    }
    if (!sparse_handle_check(data, of, diag) || !check_count(t->count, diag))
        return false;
    sparse_from_coo(data, of, t);
    return true;
}

bool sparse_write_either(arena *a, FILE *stream, const char *path, int index_base, const array *of, const void *data,
                         hbltile_diag *diag)
{
    if (of->sparse_axes && !sparse_handle_check(data, of, diag))
        return false;
    if (tns_suits(path, of->sparse_axes)) {
        if (!sparse_check_listing(of, diag))
            return false;
        const coo t =
            of->sparse_axes ? sparse_to_coo(a, data, of, threads_available()) : sparse_coo_of_dense(a, of, data);
        tns_write(stream, &t, index_base, of->has_pairs);
        return true;
    }
    if (of->sparse_axes) {
        machine m;
        if (!machine_detect(&m, diag) || !sparse_check_dense_copy(of, path, (double)m.memory_bytes, diag))
            return false;
        const coo t = sparse_to_coo(a, data, of, threads_available());
        void *whole = ARENA_NEW(a, char, array_elements(of) * dtype_bytes(of->type));
        sparse_coo_to_dense(&t, of, whole);
        data = whole;
    }
    npy_write(stream, array_given_type(of), of->rank - of->has_pairs, of->shape, data);
    return true;
}
