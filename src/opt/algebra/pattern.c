#include "opt/algebra/pattern.h"

#include "loopnest/support.h"

#include <math.h>

pattern pattern_of_factor(const factor *f)
{
    return f->tensor->sparse_axes ? (pattern){factor_indices_on(f, f->tensor->sparse_axes), f->tensor->density}
                                  : PATTERN_DENSE;
}

double pattern_entries(const term *t, pattern p)
{
    return p.listed ? p.share * term_points(t, p.listed) : 0;
}

/* A pattern within the indices of another mostly comes from it. Others are seldom so independent that they fail to
 * meet. */
pattern pattern_of_both(const term *t, pattern p, pattern q)
{
    const index_set listed = p.listed | q.listed;
    if (listed == p.listed || listed == q.listed)
        return (pattern){listed, fmin(p.share, q.share)};
    const double fewer = fmin(pattern_entries(t, p), pattern_entries(t, q));
    return (pattern){listed, fmax(p.share * q.share, fewer / term_points(t, listed))};
}

pattern pattern_of_factors(const term *t, factor_set factors)
{
    pattern all = PATTERN_DENSE;
    FOR_EACH_BIT (f, factors & first_bits(t->factor_count))
        if (t->factors[f].tensor->sparse_axes)
            all = pattern_of_both(t, all, pattern_of_factor(&t->factors[f]));
    return all;
}

bool pattern_is_of_two(const term *t, factor_set factors)
{
    int widest = 0;
    FOR_EACH_BIT (f, factors) {
        const index_set own = pattern_of_factor(&t->factors[f]).listed;
        bool within = !own;
        FOR_EACH_BIT (other, within ? 0 : factors & ~BIT(f)) {
            const index_set listed = pattern_of_factor(&t->factors[other]).listed;
            within |= !(own & ~listed) && (own != listed || other < f);
        }
        widest += !within;
    }
    return widest <= 2;
}

pattern pattern_summed(const term *t, pattern p, index_set open)
{
    if (!(p.listed & ~open))
        return p;
    const double cells = term_points(t, p.listed & open);
    const double share = support_cells_reached(pattern_entries(t, p), cells) / fmax(cells, 1);
    return __builtin_popcountll(p.listed & open) < 2 || share > SUPPORT_FULL_SHARE ? PATTERN_DENSE
                                                                                   : (pattern){p.listed & open, share};
}

index_set pattern_infinite_indices(const term *t, factor_set factors)
{
    index_set indices = 0;
    FOR_EACH_BIT (f, factors & first_bits(t->factor_count))
        indices |= t->factors[f].tensor->may_be_infinite ? factor_indices(&t->factors[f]) : 0;
    return indices;
}

void pattern_note(tensor *sum, const polynomial *p)
{
    for (const term *t = p->terms; t < p->terms + p->count; t++)
        sum->may_be_infinite |= pattern_infinite_indices(t, UINT64_MAX) != 0;
    axis_set axes = UINT32_MAX;
    double share = 0;
    for (const term *t = p->terms; axes && t < p->terms + p->count; t++) {
        const pattern own = pattern_summed(t, pattern_of_factors(t, UINT64_MAX), term_axis_indices(t));
        axis_set listed = 0;
        FOR_EACH_BIT (index, own.listed)
            listed |= term_axes_of(t, (int)index);
        axes &= listed;
        share += own.share;
    }
    sum->sparse_axes = p->count ? axes : 0;
    sum->density = sum->sparse_axes ? fmin(share, 1) : 1;
}
