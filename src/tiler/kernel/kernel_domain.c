/* Limits are taken to be independent. */
#include "tiler/kernel/kernel_domain.h"

#include "tiler/kernel/kernel_cost.h"

#include <math.h>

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
        double touched = limit_share_touched(&s->limit_shares[c], spread);
        shares.touched *= touched;
        if (kernel_depends(k, BUNDLE_SUM, limit->form))
            *(kernel_decides_rows(k, limit) ? &shares.checked : &shares.masked) += crossed / touched;
    }
    shares.checked = fmin(shares.checked, 1) * shares.touched;
    shares.masked = fmin(shares.masked, 1) * shares.touched;
    return shares;
}
