#include "exec/sparse/data.h"

#include "base/integer.h"
#include "base/random.h"
#include "exec/buffer.h"
#include "loopnest/support.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static bool is_sparse_axis(const array *of, int axis)
{
    return of->sparse_axes >> axis & 1;
}

int64_t sparse_width(const array *of)
{
    int64_t width = 1;
    for (int axis = 0; axis < of->rank; axis++)
        width = is_sparse_axis(of, axis) ? width : saturating_mul(width, of->shape[axis]);
    return width;
}

bool sparse_check_array(const array *of, position at, hbltile_diag *diag)
{
    int64_t block = 1;
    for (int axis = 0; axis < of->rank; axis++) {
        if (of->shape[axis] > COO_MAX_EXTENT)
            return DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, at,
                             "axis %d of '%s' is longer than the limit of %d for sparse arrays and their results",
                             axis + 1, of->name, COO_MAX_EXTENT);
        block = is_sparse_axis(of, axis) ? block : saturating_mul(block, max64(of->shape[axis], 1));
    }
    return !of->sparse_axes || block <= INT32_MAX ||
           DIAG_FAIL(diag, HBLTILE_NO_MEMORY, at, "each entry of '%s' would be a dense block of %" PRId64 " elements",
                     of->name, block);
}

void sparse_clear(sparse_data *s)
{
    for (int axis = 0; axis < ARRAY_MAX_RANK; axis++)
        shared_release(s->index[axis]);
    shared_release(s->values);
    *s = (sparse_data){0};
}

void sparse_assign(sparse_data *to, const sparse_data *from)
{
    const sparse_data copy = *from;
    for (int axis = 0; axis < ARRAY_MAX_RANK; axis++)
        shared_hold(copy.index[axis]);
    shared_hold(copy.values);
    sparse_clear(to);
    *to = copy;
}

/* An entry is `width` neighbours of the list: one, or the two parts of a complex number. */
static bool has_pattern(const sparse_data *s, const coo *t, int modes, int width)
{
    bool same = s->count * width == t->count && s->count;
    for (int axis = 0; same && axis < modes; axis++) {
        same = s->index[axis];
        for (int64_t e = 0; s->index[axis] && e < s->count; e++)
            same &= s->index[axis][e] == (uint32_t)t->index[axis][e * width];
    }
    return same;
}

static void from_whole_entries(sparse_data *s, const array *of, const coo *t, int width)
{
    const int modes = __builtin_popcount(of->sparse_axes);
    const int64_t count = t->count / width;
    if (!has_pattern(s, t, modes, width)) {
        sparse_clear(s);
        for (int axis = 0; axis < modes && count; axis++) {
            uint32_t *index = shared_new(count * (int64_t)sizeof *index);
            for (int64_t e = 0; e < count; e++)
                index[e] = (uint32_t)t->index[axis][e * width];
            s->index[axis] = index;
        }
    }
    shared_renew(&s->values, t->count * dtype_bytes(of->type));
    for (int64_t e = 0; e < t->count; e++)
        buffer_set(of->type, s->values, e, t->values[e]);
    s->count = count;
}

/* 2 for a complex array, unless this is one rank's share of a single part. */
static int parts_of(const array *of)
{
    return of->has_pairs && of->shape[of->rank - 1] == 2 ? 2 : 1;
}

static void from_sorted_blocks(sparse_data *s, const array *of, const coo *t, shared_pool *scratch)
{
    int modes[ARRAY_MAX_RANK], mode_count = 0;
    for (int axis = 0; axis < of->rank; axis++)
        if (is_sparse_axis(of, axis))
            modes[mode_count++] = axis;
    int64_t *order = shared_pool_new(scratch, t->count, sizeof *order), count = 0, width = sparse_width(of);
    uint16_t *same = shared_pool_new(scratch, t->count, sizeof *same);
    coo_sort(t, modes, mode_count, order, same, 1);
    for (int64_t e = 0; e < t->count; e++)
        count += same[e] < mode_count;
    sparse_clear(s);
    for (int m = 0; m < mode_count; m++)
        s->index[modes[m]] = shared_new(count * (int64_t)sizeof **s->index);
    s->values = shared_new(count * width * dtype_bytes(of->type));
    memset(s->values, 0, (size_t)(count * width * dtype_bytes(of->type)));
    for (int64_t e = 0; e < t->count; e++) {
        int64_t within = 0;
        s->count += same[e] < mode_count;
        for (int axis = 0; axis < of->rank; axis++)
            if (is_sparse_axis(of, axis))
                ((uint32_t *)s->index[axis])[s->count - 1] = (uint32_t)t->index[axis][order[e]];
            else
                within = within * of->shape[axis] + t->index[axis][order[e]];
        buffer_set(of->type, s->values, (s->count - 1) * width + within, t->values[order[e]]);
    }
}

void sparse_from_coo(sparse_data *s, const array *of, const coo *t)
{
    if (of->sparse_axes == array_all_axes(of) >> (parts_of(of) - 1)) {
        from_whole_entries(s, of, t, parts_of(of));
        return;
    }
    shared_pool scratch = {0};
    from_sorted_blocks(s, of, t, &scratch);
    shared_pool_empty(&scratch);
}

coo sparse_to_coo(arena *a, const sparse_data *s, const array *of, int threads)
{
    const int64_t width = sparse_width(of);
    coo t = coo_new(a, of->rank, of->shape, s->count * width);
    for (int64_t at = 0, e = 0; e < s->count; e++)
        for (int64_t within = 0; within < width; within++, at++) {
            int64_t rest = within;
            for (int axis = of->rank - 1; axis >= 0; axis--)
                if (is_sparse_axis(of, axis)) {
                    t.index[axis][at] = (int32_t)s->index[axis][e];
                } else {
                    t.index[axis][at] = (int32_t)(rest % of->shape[axis]);
                    rest /= of->shape[axis];
                }
            t.values[at] = buffer_get(of->type, s->values, at);
        }
    coo_canonicalize(&t, threads);
    return t;
}

static bool is_listed(const array *of, const void *data, int64_t at)
{
    return buffer_get(of->type, data, at) != 0 || (parts_of(of) == 2 && buffer_get(of->type, data, at ^ 1) != 0);
}

coo sparse_coo_of_dense(arena *a, const array *of, const void *data)
{
    const int64_t elements = array_elements(of);
    int64_t count = 0;
    for (int64_t at = 0; at < elements; at++)
        count += is_listed(of, data, at);
    coo t = coo_new(a, of->rank, of->shape, count);
    for (int64_t at = 0, e = 0; at < elements; at++) {
        if (!is_listed(of, data, at))
            continue;
        int64_t rest = at;
        for (int axis = of->rank - 1; axis >= 0; axis--) {
            t.index[axis][e] = (int32_t)(rest % of->shape[axis]);
            rest /= of->shape[axis];
        }
        t.values[e++] = buffer_get(of->type, data, at);
    }
    return t;
}

void sparse_coo_to_dense(const coo *t, const array *of, void *data)
{
    memset(data, 0, (size_t)(array_elements(of) * dtype_bytes(of->type)));
    for (int64_t e = 0; e < t->count; e++) {
        int64_t at = 0;
        for (int axis = 0; axis < of->rank; axis++)
            at = at * of->shape[axis] + t->index[axis][e];
        buffer_set(of->type, data, at, t->values[e]);
    }
}

coo sparse_random_entries(arena *a, const array *of, uint64_t seed)
{
    coo t = coo_new(a, of->rank - of->has_pairs, of->shape, (int64_t)fmin(of->entries, (double)SPARSE_MAX_ENTRIES));
    for (int64_t e = 0; e < t.count; e++)
        for (int axis = 0; axis < t.order; axis++)
            t.index[axis][e] = (int32_t)random_between(&seed, 0, of->shape[axis] - 1);
    coo_canonicalize(&t, 1);
    if (of->has_pairs)
        t = coo_with_parts(a, &t, NULL);
    for (int64_t e = 0; e < t.count; e++)
        t.values[e] = 1 - random_unit(&seed);
    return t;
}

bool sparse_check_listing(const array *of, hbltile_diag *diag)
{
    return of->rank > of->has_pairs ? sparse_check_array(of, NOWHERE, diag)
                                    : DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE,
                                                "'%s' is a scalar, which a .tns file cannot hold; use .npy", of->name);
}

bool sparse_check_dense_copy(const array *of, const char *path, double memory_bytes, hbltile_diag *diag)
{
    const double bytes = array_extent_of(of, array_all_axes(of)) * dtype_bytes(of->type);
    return bytes <= memory_bytes / 2 ||
           DIAG_FAIL(diag, HBLTILE_NO_MEMORY, NOWHERE,
                     "'%s' is sparse, and as the dense file %s it would take %.3g GiB; use a .tns file", of->name, path,
                     bytes * 0x1p-30);
}
