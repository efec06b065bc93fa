#include "report/accumulator.h"

#include "base/integer.h"

dtype accumulator_usual(dtype result)
{
    if (result == DTYPE_I8 || result == DTYPE_I16)
        return DTYPE_I32;
    if (dtype_is_half(result))
        return DTYPE_F32;
    return result;
}

/* A running maximum or minimum is one of its terms, so it needs no more room than they do. */
static bool has_partial_sums(const nest *n, const statement_part *part)
{
    return (n->reduce == REDUCE_SUM || n->reduce == REDUCE_PRODUCT) &&
           (part->continues || part->is_continued ||
            count_iterations(n).at_least > (long double)count_footprint(n, 0).high);
}

bool accumulation_of(arena *a, const nest *n, const statement_part *part, dtype accumulator, accumulation *sums,
                     hbltile_diag *diag)
{
    const array *result = n->references[0].value->array;
    const int extra_bytes = dtype_bytes(accumulator) - dtype_bytes(result->type);
    *sums = (accumulation){.nest = n, .wide = n};
    if (extra_bytes == 0 || !has_partial_sums(n, part))
        return true;
    if (extra_bytes < 0)
        return DIAG_FAIL(diag, HBLTILE_INVALID, n->at,
                         "--accumulator %s is narrower than '%s', which is %s; give that array a narrower type, or "
                         "use --dtype",
                         dtype_name(accumulator), result->name, dtype_name(result->type));

    sums->extra_bytes = extra_bytes;
    sums->starts_wide = part->continues;
    sums->ends_wide = part->is_continued;
    sums->written = count_footprint(n, 0);
    for (int r = 1; r < n->reference_count; r++)
        sums->is_apart |= n->references[r].value->array == result;

    array *held = ARENA_COPY(a, result, 1);
    held->type = accumulator;
    if (sums->is_apart)
        held->name = arena_format(a, "%s (sums)", result->name);
    value *partial = ARENA_COPY(a, n->references[0].value, 1);
    partial->array = held;
    nest *wide = nest_copy(a, n);
    wide->references[0].value = partial;
    sums->wide = wide;
    return true;
}

const nest *accumulation_to_bound(arena *a, const accumulation *sums, int64_t *spared_bytes)
{
    /* If the array is read too, one load may serve both a read and the start of a sum, so the latter is not counted. */
    nest *wide = nest_copy(a, sums->wide);
    wide->accumulates &= !sums->is_apart;

    const int64_t narrow_moves = wide->accumulates ? 2 : 1;
    *spared_bytes = saturating_mul(sums->written.high, narrow_moves * sums->extra_bytes);
    return wide;
}

static int64_t less_by(int64_t bytes, int64_t spared)
{
    return bytes == INT64_MAX ? bytes : max64(bytes - spared, 0);
}

traffic accumulation_traffic(arena *a, const accumulation *sums, const traffic *wide)
{
    if (sums->extra_bytes == 0)
        return *wide;

    const int64_t spared = saturating_mul(sums->written.low, sums->extra_bytes);
    const bool starts_narrow = sums->nest->accumulates && !sums->starts_wide;
    array_traffic result = {.array = sums->nest->references[0].value->array,
                            .load_bytes = less_by(wide->arrays[0].load_bytes, starts_narrow ? spared : 0),
                            .store_bytes = less_by(wide->arrays[0].store_bytes, sums->ends_wide ? 0 : spared)};
    traffic moved = *wide;
    moved.arrays = ARENA_NEW(a, array_traffic, wide->array_count);
    moved.array_count = 1;
    for (int k = 1; k < wide->array_count; k++)
        if (wide->arrays[k].array == result.array)
            result.load_bytes = saturating_add(result.load_bytes, wide->arrays[k].load_bytes);
        else
            moved.arrays[moved.array_count++] = wide->arrays[k];
    moved.arrays[0] = result;

    moved.total_bytes = result.store_bytes;
    for (int k = 0; k < moved.array_count; k++)
        moved.total_bytes = saturating_add(moved.total_bytes, moved.arrays[k].load_bytes);
    return moved;
}
