#include "opt/algebra/factoring.h"

#include "opt/algebra/graph.h"
#include "opt/algebra/match.h"

#include <assert.h>
#include <math.h>

/* Whether t has these factors of `first`, with the same axes on them. */
static bool has_factors(const term *first, factor_set common, const term *t, embedding *e)
{
    *e = (embedding){0};
    FOR_EACH_BIT (i, term_factor_indices(first, common) & term_axis_indices(first)) {
        const axis_set axes = term_axes_of(first, (int)i);
        const int image = t->axis[__builtin_ctz(axes)];
        if (term_axes_of(t, image) != axes || !embedding_bind(e, (int)i, image))
            return false;
    }
    const index_set outer = term_axis_indices(t);
    return embedding_extend(e, first, common, t, outer, ~outer);
}

static uint64_t group_of(const polynomial *p, int first, factor_set common, uint64_t among)
{
    uint64_t group = 0;
    embedding e;
    FOR_EACH_BIT (k, among & first_bits(p->count))
        group |= has_factors(&p->terms[first], common, &p->terms[k], &e) ? BIT(k) : 0;
    return group;
}

static bool has_tensor(const term *t, const tensor *of)
{
    for (int f = 0; f < t->factor_count; f++)
        if (t->factors[f].tensor == of)
            return true;
    return false;
}

/* How much taking the factor out promises: 0 unless this is its first term, and there are others. */
static double promise(const polynomial *p, common_factor c)
{
    const tensor *of = p->terms[c.term].factors[c.factor].tensor;
    uint64_t among = 0;
    for (int k = 0; k < p->count; k++)
        among |= k != c.term && has_tensor(&p->terms[k], of) ? BIT(k) : 0;
    const uint64_t others = group_of(p, c.term, BIT(c.factor), among);
    if (others & first_bits(c.term))
        return 0;
    const bool on_axes = factor_indices(&p->terms[c.term].factors[c.factor]) & term_axis_indices(&p->terms[c.term]);
    return of->size * __builtin_popcountll(others) * (on_axes ? 4 : 1); /* those tend to be in the last, large step */
}

int factoring_candidates(const polynomial *p, common_factor *candidates, int most)
{
    double promises[TERM_MAX_FACTORS] = {0};
    int count = 0;
    assert(most > 0 && most <= TERM_MAX_FACTORS);
    for (common_factor c = {0}; c.term + 1 < p->count; c.term++)
        for (c.factor = 0; c.factor < p->terms[c.term].factor_count; c.factor++) {
            const double promised = promise(p, c);
            if (promised == 0 || (count == most && promised <= promises[most - 1]))
                continue;
            int place = count < most ? count++ : most - 1;
            for (; place > 0 && promises[place - 1] < promised; place--) {
                promises[place] = promises[place - 1];
                candidates[place] = candidates[place - 1];
            }
            promises[place] = promised;
            candidates[place] = c;
        }
    return count;
}

/* The cofactor's axes: the indices of the common factors that it shares, and the other axes of the result along which
 * it changes. */
typedef struct {
    index_set shared; /* of the first term */
    axis_set own;
} cofactor_shape;

static cofactor_shape shape_of(const polynomial *p, const term *first, const factoring *f)
{
    const index_set common = term_factor_indices(first, f->common);
    cofactor_shape shape = {0};
    FOR_EACH_BIT (k, f->group) {
        const term *t = &p->terms[k];
        embedding e;
        has_factors(first, f->common, t, &e);
        const index_set rest = term_factor_indices(t, ~e.factors);
        FOR_EACH_BIT (i, common)
            shape.shared |= rest & BIT(e.image[i]) ? BIT(i) : 0;
        for (int axis = 0; axis < t->rank; axis++)
            if (!(common & BIT(first->axis[axis])) &&
                (rest & BIT(t->axis[axis]) || term_axes_of(t, t->axis[axis]) != BIT(axis)))
                shape.own |= (axis_set)1 << axis;
    }
    return shape;
}

/* In the order of the largest factor that is left in the first term, which is then added without a transposition. */
static int order_axes(const term *first, const factoring *f, cofactor_shape shape, uint8_t *indices)
{
    const factor *largest = NULL;
    FOR_EACH_BIT (place, first_bits(first->factor_count) & ~f->common)
        if (!largest || first->factors[place].tensor->size > largest->tensor->size)
            largest = &first->factors[place];
    if (largest && term_indices_on(first, shape.own) & ~factor_indices(largest) && !shape.shared)
        largest = NULL; /* it is spread over the result, whose order then counts */

    uint8_t order[ARRAY_MAX_RANK + TERM_MAX_INDICES];
    int listed = 0, rank = 0;
    const index_set in_largest = largest ? factor_indices(largest) : 0;
    FOR_EACH_BIT (i, first_bits(first->index_count) & ~in_largest)
        order[listed++] = (uint8_t)i;
    for (int axis = 0; largest && axis < largest->tensor->rank; axis++)
        order[listed++] = largest->index[axis];
    for (int k = 0; k < listed; k++) {
        const axis_set own = shape.own & term_axes_of(first, order[k]);
        FOR_EACH_BIT (axis, own)
            indices[rank++] = (uint8_t)(TERM_MAX_INDICES + axis);
        if (shape.shared & BIT(order[k]))
            indices[rank++] = order[k];
        shape.own &= ~own;
        shape.shared &= ~BIT(order[k]);
    }
    return rank;
}

/* `axes` holds indices of the first term, or TERM_MAX_INDICES plus an axis of the result. */
static bool add_cofactors(arena *a, const polynomial *p, const term *first, factoring *f, const uint8_t *axes, int rank)
{
    f->cofactor = (polynomial){0};
    FOR_EACH_BIT (k, f->group) {
        const term *t = &p->terms[k];
        embedding e;
        uint8_t own_axes[ARRAY_MAX_RANK];
        has_factors(first, f->common, t, &e);
        for (int axis = 0; axis < rank; axis++)
            own_axes[axis] =
                axes[axis] < TERM_MAX_INDICES ? e.image[axes[axis]] : t->axis[axes[axis] - TERM_MAX_INDICES];
        term rest = term_part(a, t, ~e.factors, rank, own_axes);
        rest.coefficient = t->coefficient / f->product.coefficient;
        if (!polynomial_add(a, &f->cofactor, &rest))
            return false;
    }
    return f->cofactor.count > 0;
}

static void draft_product(const term *first, factoring *f, const uint8_t *axes, int rank)
{
    term_draft *d = &f->product;
    const index_set common = term_factor_indices(first, f->common);
    term_draft_start(d, first, f->common);
    term_draft_drop(d, UINT64_MAX);
    for (int axis = 0; axis < first->rank; axis++)
        if (!(common & BIT(first->axis[axis])))
            d->axis[axis] = (uint8_t)term_draft_index(d, first->indices[first->axis[axis]]);
    factor *cofactor = &d->factors[d->factor_count++];
    *cofactor = (factor){0};
    for (int axis = 0; axis < rank; axis++)
        cofactor->index[axis] = axes[axis] < TERM_MAX_INDICES ? axes[axis] : d->axis[axes[axis] - TERM_MAX_INDICES];
}

bool factoring_make(arena *a, const polynomial *p, common_factor candidate, bool all, factoring *f)
{
    const term *first = &p->terms[candidate.term];
    f->common = BIT(candidate.factor);
    f->group = group_of(p, candidate.term, f->common, ~first_bits(candidate.term));
    FOR_EACH_BIT (more, all ? first_bits(first->factor_count) & ~f->common : 0)
        if (group_of(p, candidate.term, f->common | BIT(more), f->group) == f->group)
            f->common |= BIT(more);
    const cofactor_shape shape = shape_of(p, first, f);
    if (__builtin_popcountll(shape.shared) + __builtin_popcount(shape.own) > ARRAY_MAX_RANK)
        return false;
    uint8_t axes[ARRAY_MAX_RANK];
    const int rank = order_axes(first, f, shape, axes);
    draft_product(first, f, axes, rank);
    FOR_EACH_BIT (k, f->group) /* a coefficient comes out only if it is common too */
        if (fabs(p->terms[k].coefficient) != fabs(first->coefficient))
            f->product.coefficient = 1;
    return add_cofactors(a, p, first, f, axes, rank);
}

bool factoring_product(arena *a, const factoring *f, tensor *cofactor, term *product)
{
    term_draft d = f->product;
    d.factors[d.factor_count - 1].tensor = cofactor;
    return term_draft_finish(a, &d, product);
}
