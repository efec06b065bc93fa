#include "loopnest/fold.h"

#include "base/integer.h"

permutation permutation_identity(void)
{
    permutation p = {.sign = 1};
    for (int k = 0; k < ARRAY_MAX_RANK; k++)
        p.to[k] = (uint8_t)k;
    return p;
}

permutation permutation_composed(const permutation *second, const permutation *first)
{
    permutation both = {.sign = first->sign * second->sign};
    for (int k = 0; k < ARRAY_MAX_RANK; k++)
        both.to[k] = second->to[first->to[k]];
    return both;
}

fold fold_lone(int variable, int64_t extent)
{
    return (fold){.sign = 1, .variable = variable, .extent = extent};
}

static int64_t binomial(int64_t n, int k)
{
    int64_t ways = n >= k;
    for (int step = 1; step <= k && ways && ways < INT64_MAX; step++) {
        const int64_t common = gcd64(ways, step);
        ways = saturating_mul(ways / common, (n - k + step) / (step / common));
    }
    return ways;
}

fold fold_group(arena *a, int items, int parts, int sign, const fold *children)
{
    int64_t choices = 1;
    for (int part = 0; part < parts; part++)
        choices = saturating_mul(choices, children[part].extent);
    return (fold){.items = items,
                  .parts = parts,
                  .sign = sign,
                  .extent = choices == INT64_MAX ? INT64_MAX
                                                 : binomial(saturating_add(choices, sign > 0 ? items - 1 : 0), items),
                  .children = ARENA_COPY(a, children, items * parts)};
}

uint32_t fold_variables(const fold *f)
{
    uint32_t variables = f->items ? 0 : UINT32_C(1) << f->variable;
    for (int k = 0; k < f->items * f->parts; k++)
        variables |= fold_variables(&f->children[k]);
    return variables;
}

int fold_first_variable(const fold *f)
{
    return f->items ? fold_first_variable(f->children) : f->variable;
}

bool fold_equal(const fold *f, const fold *g)
{
    bool equal = f->items == g->items && f->parts == g->parts && f->sign == g->sign && f->variable == g->variable &&
                 f->extent == g->extent;
    for (int k = 0; equal && k < f->items * f->parts; k++)
        equal = fold_equal(&f->children[k], &g->children[k]);
    return equal;
}

fold fold_renamed(arena *a, const fold *f, const uint8_t *as, const int64_t *extents)
{
    if (!f->items)
        return fold_lone(as[f->variable], extents[as[f->variable]]);
    fold children[ARRAY_MAX_RANK] = {0};
    for (int k = 0; k < f->items * f->parts; k++)
        children[k] = fold_renamed(a, &f->children[k], as, extents);
    return fold_group(a, f->items, f->parts, f->sign, children);
}

double fold_order(const fold *f)
{
    double order = 1;
    for (int item = 2; item <= f->items; item++)
        order *= item;
    for (int k = 0; k < f->items * f->parts; k++)
        order *= fold_order(&f->children[k]);
    return order;
}

bool fold_is_strict(const fold *f)
{
    bool strict = f->sign < 0;
    for (int k = 0; k < f->parts; k++)
        strict |= fold_is_strict(&f->children[k]);
    return strict;
}

static void exchange(const fold *f, const fold *g, permutation *p)
{
    for (int k = 0; k < f->items * f->parts; k++)
        exchange(&f->children[k], &g->children[k], p);
    if (!f->items) {
        p->to[f->variable] = (uint8_t)g->variable;
        p->to[g->variable] = (uint8_t)f->variable;
    }
}

permutation fold_exchange(const fold *f, int item)
{
    permutation p = permutation_identity();
    p.sign = f->sign;
    for (int k = item * f->parts; k < (item + 1) * f->parts; k++)
        exchange(&f->children[k], &f->children[k + f->parts], &p);
    return p;
}

packing packing_whole(arena *a, const array *of)
{
    return packing_of_groups(a, of, NULL, 0);
}

packing packing_of_groups(arena *a, const array *of, const fold *groups, int count)
{
    packing made = {0, ARENA_NEW(a, fold, of->rank)};
    uint32_t placed = 0;
    for (int axis = 0; axis < of->rank; axis++) {
        if (placed >> axis & 1)
            continue;
        fold *next = &made.axes[made.rank++];
        *next = fold_lone(axis, of->shape[axis]);
        for (int k = 0; k < count; k++)
            if (fold_variables(&groups[k]) >> axis & 1)
                *next = groups[k];
        placed |= fold_variables(next);
    }
    return made;
}

bool packing_equal(const packing *p, const packing *q)
{
    bool equal = p->rank == q->rank;
    for (int axis = 0; equal && axis < p->rank; axis++)
        equal = fold_equal(&p->axes[axis], &q->axes[axis]);
    return equal;
}

bool packing_is_whole(const packing *p)
{
    for (int axis = 0; axis < p->rank; axis++)
        if (p->axes[axis].items)
            return false;
    return true;
}
