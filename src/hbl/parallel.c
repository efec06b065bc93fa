/* Some rank runs at least 1/P of the points. Seen alone it is a machine with one fast memory, so the segment argument
 * limits what it must bring in; with ample memory that is one segment. Only its own part of the arrays comes free. */
#include "hbl/parallel.h"

#include "hbl/analysis.h"

#include <float.h>
#include <math.h>

/* Nothing is known of which points the rank has, so it has no footprints to rest on. */
static factor_set one_rank_of(const hbl_analysis *analysis, int64_t ranks)
{
    factor_set f = analysis->factors;
    f.points.at_least = ceill(f.points.at_least / (long double)ranks);
    f.operands = ARENA_COPY(analysis->arena, f.operands, f.operand_count);
    for (int j = 0; j < f.operand_count; j++)
        f.operands[j].footprint.at_least = 0;
    return f;
}

/* At least the arrays' bytes, where bounds otherwise take at most. */
static long double most_array_bytes(const factor_set *f)
{
    long double bytes = 0;
    for (const operand *o = f->operands; o < f->operands + f->operand_count; o++) {
        long double whole = 1;
        for (int axis = 0; o->footprint.high == INT64_MAX && axis < o->array->rank; axis++)
            whole *= (long double)o->array->shape[axis];
        bytes += o->bytes * (o->footprint.high < INT64_MAX ? (long double)o->footprint.high : whole);
    }
    return bytes;
}

hbl_parallel_bound hbl_bound_on_ranks(hbl_analysis *analysis, int64_t ranks, int64_t memory_bytes)
{
    hbl_parallel_bound bound = {.weakened = !analysis->counts_exact};
    if (!analysis->factors.points.low)
        return bound;
    factor_set f = one_rank_of(analysis, ranks);
    const long double all = most_array_bytes(&f);
    bool cut_short = false;
    long double brought = segments_search(analysis->arena, &f, (double)fminl(2 * all, DBL_MAX), &cut_short).gain;
    bound.weakened |= cut_short;
    if (memory_bytes && (long double)memory_bytes < brought) {
        const long double limited = segments_search(analysis->arena, &f, (double)memory_bytes, &cut_short).gain;
        bound.weakened |= cut_short;
        bound.memory_binds = limited > brought;
        brought = fmaxl(brought, limited);
    }
    analysis->factors.system = f.system;
    const long double whole_elements = ceill(brought / analysis->unit) * analysis->unit;
    const long double bytes = floorl(fmaxl(whole_elements - (all / (long double)ranks), 0));
    bound.bytes = (int64_t)fminl(bytes, (long double)INT64_MAX);
    bound.real_bytes = (double)fminl(bytes < 0x1p53L ? bytes : bytes * (1 - 0x1p-44L), DBL_MAX);
    return bound;
}
