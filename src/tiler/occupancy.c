/* A tile touches a range if its centre is within half its spread of it. */
#include "tiler/occupancy.h"

#include "base/integer.h"
#include "loopnest/counting/region.h"

#include <math.h>

enum { WIDENING = 8, ROUGH_PIECES = 256 };

static double share_within(const nest *n, const affine *form, interval range, int64_t margin)
{
    affine sides[2] = {{.constant = margin - range.low}, {.constant = margin + range.high}};
    affine_add_multiple(&sides[0], 1, form);
    affine_add_multiple(&sides[1], -1, form);
    region r = {.loop_count = n->loop_count, .constraint_count = 2, .constraints = sides};
    long double box = 1;
    for (int l = 0; l < r.loop_count; l++) {
        r.box[l] = (interval){0, n->loops[l].extent - 1};
        box *= (long double)n->loops[l].extent;
    }
    amount points = region_count_roughly(&r, ROUGH_PIECES);
    return (double)((points.low + points.high) / 2 / box);
}

limit_share limit_share_of(const nest *n, const affine *form, interval range)
{
    double inside = share_within(n, form, range, 0);
    return (limit_share){*form, inside, fmax(share_within(n, form, range, WIDENING) - inside, 0) / WIDENING};
}

/* 1 if the two differ only in their constants, -1 if they are opposite but for those, and else 0. */
static int direction(const affine *f, const affine *g)
{
    affine sum = *f, difference = *f;
    affine_add_multiple(&sum, 1, g);
    affine_add_multiple(&difference, -1, g);
    return !affine_loops(&difference) ? 1 : !affine_loops(&sum) ? -1 : 0;
}

limit_share *limit_shares_of_nest(arena *a, const nest *n, int *count)
{
    limit_share *shares = ARENA_NEW(a, limit_share, n->constraint_count);
    *count = 0;
    for (int c = 0; c < n->constraint_count; c++) {
        affine form = n->constraints[c];
        form.constant = 0;
        interval range = {-4 * NEST_MAX_MAGNITUDE, 4 * NEST_MAX_MAGNITUDE};
        bool is_first = true;
        for (int other = 0; other < n->constraint_count; other++) {
            int sign = direction(&form, &n->constraints[other]);
            is_first &= !sign || other >= c;
            range.low = sign > 0 ? max64(range.low, -n->constraints[other].constant) : range.low;
            range.high = sign < 0 ? min64(range.high, n->constraints[other].constant) : range.high;
        }
        if (is_first)
            shares[(*count)++] = limit_share_of(n, &form, range);
    }
    return shares;
}

double limit_share_touched(const limit_share *s, double spread)
{
    return fmax(fmin(s->inside + s->growth * spread / 2, 1), 1e-18);
}
