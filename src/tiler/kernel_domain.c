/* A cell touches a limit's range if its centre is within half its spread of it. Limits are taken to be independent. */
#include "tiler/kernel_domain.h"

#include "loopnest/region.h"
#include "tiler/kernel_cost.h"

#include <math.h>

enum { WIDENING = 8 };

static double share_within(const kernel_shape *s, const condition *c, int64_t margin)
{
    affine sides[2] = {{.constant = margin - c->low}, {.constant = margin + c->high}};
    affine_add_multiple(&sides[0], 1, &s->forms[c->form]);
    affine_add_multiple(&sides[1], -1, &s->forms[c->form]);
    region r = {.loop_count = s->nest->loop_count, .constraint_count = 2, .constraints = sides};
    for (int l = 0; l < r.loop_count; l++)
        r.box[l] = (interval){0, s->nest->loops[l].extent - 1};
    amount points = region_count(&r, ~(loop_set)0);
    return (double)((points.low + points.high) / 2) / (double)nest_box_points(s->nest);
}

void kernel_measure_limits(arena *a, kernel_shape *s)
{
    s->limit_shares = ARENA_NEW(a, limit_share, s->limits.count);
    for (int c = 0; c < s->limits.count; c++) {
        double inside = share_within(s, &s->limits.items[c], 0);
        s->limit_shares[c] =
            (limit_share){inside, (share_within(s, &s->limits.items[c], WIDENING) - inside) / WIDENING};
    }
}

domain_shares kernel_domain_shares(const kernel_plan *k, const double points[BUNDLE_COUNT])
{
    const kernel_shape *s = k->shape;
    double extents[NEST_MAX_LOOPS] = {0};
    for (bundle_kind b = 0; b < BUNDLE_COUNT; b++)
        bundle_box(k, b, points[b], extents);
    domain_shares shares = {.touched = 1};
    for (int c = 0; c < s->limits.count; c++) {
        const condition *limit = &s->limits.items[c];
        double spread = 0;
        for (int l = 0; l < s->nest->loop_count; l++)
            spread += fabs((double)s->forms[limit->form].coefficient[l]) * fmax(extents[l] - 1, 0);
        double crossed = s->limit_shares[c].growth * spread;
        double touched = fmax(fmin(s->limit_shares[c].inside + crossed / 2, 1), 1e-12);
        shares.touched *= touched;
        if (kernel_depends(k, BUNDLE_SUM, limit->form))
            *(kernel_decides_rows(k, limit) ? &shares.checked : &shares.masked) += crossed / touched;
    }
    shares.checked = fmin(shares.checked, 1) * shares.touched;
    shares.masked = fmin(shares.masked, 1) * shares.touched;
    return shares;
}
