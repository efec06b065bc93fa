#include "ad/optimizer/pattern.h"

#include "loopnest/support.h"

#include <math.h>

pattern pattern_of_factor(const factor *f)
{
    return f->tensor->sparse_axes ? (pattern){factor_indices_on(f, f->tensor->sparse_axes), f->tensor->density}
                                  : PATTERN_DENSE;
}

/* A pattern within the indices of another mostly comes from it. */
pattern pattern_of_both(pattern p, pattern q)
{
    const index_set listed = p.listed | q.listed;
    return (pattern){listed, listed == p.listed || listed == q.listed ? fmin(p.share, q.share) : p.share * q.share};
}

pattern pattern_of_factors(const term *t, factor_set factors)
{
    pattern all = PATTERN_DENSE;
    FOR_EACH_BIT (f, factors & first_bits(t->factor_count)) {
        if (!t->factors[f].tensor->sparse_axes)
            continue;
        const pattern own = pattern_of_factor(&t->factors[f]);
        double share = own.share;
        FOR_EACH_BIT (earlier, factors & first_bits((int)f)) {
            const pattern other = pattern_of_factor(&t->factors[earlier]), both = pattern_of_both(own, other);
            share = other.listed ? fmax(share, both.share / other.share) : share;
        }
        all = (pattern){all.listed | own.listed, all.share * share};
    }
    return all;
}

pattern pattern_summed(const term *t, pattern p, index_set open)
{
    if (!(p.listed & ~open))
        return p;
    const double cells = term_points(t, p.listed & open);
    const double share = support_cells_reached(p.share * term_points(t, p.listed), cells) / fmax(cells, 1);
    return __builtin_popcountll(p.listed & open) < 2 || share > SUPPORT_FULL_SHARE ? PATTERN_DENSE
                                                                                   : (pattern){p.listed & open, share};
}

void pattern_note(tensor *sum, const polynomial *p)
{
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
