#include "decompose/intake.h"

#include "decompose/als.h"
#include "decompose/complex_fit.h"
#include "decompose/dense_tree.h"
#include "decompose/entrywise/entrywise.h"
#include "decompose/heavy_fibres.h"
#include "decompose/sparse_plan.h"
#include "decompose/sparse_tensor.h"
#include "decompose/tucker/tucker.h"

static bool make_als(cp *d, const coo *entries, hbltile_diag *diag)
{
    d->method = &als_method;
    d->als = als_new(&d->arena, d);
    if (d->dense)
        return dense_tree_make_steps(d, diag);
    heavy_fibres_find(d, entries);
    return !entries->count || sparse_plan_make(d, entries, diag);
}

bool intake_tensor(cp *d, cp_tensor *tensor, const cp_tensor *mask, hbltile_diag *diag)
{
    const cp_settings *s = &d->settings;
    if (d->is_complex)
        return complex_fit_check_settings(d, diag) && (!s->ranks || tucker_check_ranks(d, diag)) &&
               complex_fit_make(d, tensor, diag);
    if (s->mask != MASK_NONE || s->loss != LOSS_SQUARES)
        return entrywise_make(d, tensor, mask, diag);

    if (s->ranks && !tucker_check_ranks(d, diag))
        return false;
    if (!(tensor->is_dense ? dense_tree_take(d, tensor, diag) : sparse_tensor_take(d, &tensor->entries, diag)))
        return false;
    return s->ranks ? tucker_make(d, &tensor->entries, diag) : make_als(d, &tensor->entries, diag);
}
