#include "opt/algebra/term.h"

#include "opt/algebra/graph.h"
#include "opt/algebra/match.h"

#include <float.h>
#include <math.h>
#include <string.h>

bool term_coefficient_is_safe(double coefficient)
{
    return fabs(coefficient) <= 1e30 && fabs(coefficient) >= 1e-30;
}

index_set factor_indices(const factor *f)
{
    index_set indices = 0;
    for (int axis = 0; axis < f->tensor->rank; axis++)
        indices |= BIT(f->index[axis]);
    return indices;
}

index_set term_axis_indices(const term *t)
{
    index_set indices = 0;
    for (int axis = 0; axis < t->rank; axis++)
        indices |= BIT(t->axis[axis]);
    return indices;
}

index_set term_factor_indices(const term *t, factor_set factors)
{
    index_set indices = 0;
    FOR_EACH_BIT (f, factors & first_bits(t->factor_count))
        indices |= factor_indices(&t->factors[f]);
    return indices;
}

index_set term_open_indices(const term *t, factor_set factors)
{
    return term_factor_indices(t, factors) & (term_axis_indices(t) | term_factor_indices(t, ~factors));
}

index_set term_indices_on(const term *t, axis_set axes)
{
    index_set indices = 0;
    FOR_EACH_BIT (axis, axes)
        indices |= BIT(t->axis[axis]);
    return indices;
}

index_set factor_indices_on(const factor *f, axis_set axes)
{
    index_set indices = 0;
    FOR_EACH_BIT (axis, axes)
        indices |= BIT(f->index[axis]);
    return indices;
}

factor_set term_linked_factors(const term *t, index_set barrier, index_set *reached)
{
    factor_set linked = 0, before;
    do {
        before = linked;
        for (int f = 0; f < t->factor_count; f++)
            if (factor_indices(&t->factors[f]) & *reached & ~barrier) {
                linked |= BIT(f);
                *reached |= factor_indices(&t->factors[f]) & ~barrier;
            }
    } while (linked != before);
    return linked;
}

tensor *term_as_permutation(const term *t, uint8_t *place)
{
    const factor *f = t->factors;
    if (t->factor_count != 1 || t->index_count != t->rank || term_sums(t) || f->tensor->rank != t->rank ||
        factor_indices(f) != first_bits(t->rank))
        return NULL;
    for (int axis = 0; axis < t->rank; axis++)
        place[__builtin_ctz(term_axes_of(t, f->index[axis]))] = (uint8_t)axis;
    return f->tensor;
}

axis_set term_axes_of(const term *t, int index)
{
    axis_set axes = 0;
    for (int axis = 0; axis < t->rank; axis++)
        axes |= (axis_set)(t->axis[axis] == index) << axis;
    return axes;
}

double term_points(const term *t, index_set indices)
{
    double points = 1;
    FOR_EACH_BIT (i, indices)
        points *= (double)t->indices[i].extent;
    return points;
}

bool term_sums(const term *t)
{
    return term_axis_indices(t) != first_bits(t->index_count);
}

bool term_is_diagonal(const term *t)
{
    return __builtin_popcountll(term_axis_indices(t)) < t->rank;
}

bool term_is_derived(const term *t, factor_set factors)
{
    FOR_EACH_BIT (f, factors & first_bits(t->factor_count))
        if (t->factors[f].derived)
            return true;
    return false;
}

int term_draft_index(term_draft *d, loop index)
{
    d->indices[d->index_count] = index;
    d->same_as[d->index_count] = (uint8_t)d->index_count;
    d->dropped[d->index_count] = false;
    return d->index_count++;
}

void term_draft_start(term_draft *d, const term *t, factor_set kept)
{
    d->coefficient = t->coefficient;
    d->rank = t->rank;
    memcpy(d->axis, t->axis, sizeof d->axis);
    d->index_count = d->factor_count = 0;
    for (int i = 0; i < t->index_count; i++)
        term_draft_index(d, t->indices[i]);
    FOR_EACH_BIT (f, kept & first_bits(t->factor_count))
        d->factors[d->factor_count++] = t->factors[f];
}

void term_draft_start_like(term_draft *d, const term *t)
{
    term_draft_start(d, &(term){.coefficient = 1, .rank = t->rank}, 0);
    for (int axis = 0; axis < t->rank; axis++)
        d->axis[axis] = (uint8_t)term_draft_index(d, t->indices[t->axis[axis]]);
}

static uint8_t representative(const term_draft *d, int i)
{
    while (d->same_as[i] != i)
        i = d->same_as[i];
    return (uint8_t)i;
}

void term_draft_unify(term_draft *d, int i, int j)
{
    const uint8_t one = representative(d, i), other = representative(d, j);
    d->same_as[one > other ? one : other] = one > other ? other : one;
}

void term_draft_drop(term_draft *d, index_set indices)
{
    FOR_EACH_BIT (i, indices & first_bits(d->index_count))
        d->dropped[i] = true;
}

void term_draft_multiply(term_draft *d, const term *t, const uint8_t *at)
{
    const int first = d->index_count;
    d->coefficient *= t->coefficient;
    for (int i = 0; i < t->index_count; i++)
        term_draft_index(d, t->indices[i]);
    for (int axis = 0; axis < t->rank; axis++)
        term_draft_unify(d, at[axis], first + t->axis[axis]);
    for (int f = 0; f < t->factor_count; f++) {
        factor *added = &d->factors[d->factor_count++];
        *added = t->factors[f];
        for (int axis = 0; axis < added->tensor->rank; axis++)
            added->index[axis] = (uint8_t)(added->index[axis] + first);
    }
}

/* Puts each index's representative in its place, and counts the uses of each. */
static void resolve(term_draft *d, int *uses)
{
    memset(uses, 0, (size_t)d->index_count * sizeof *uses);
    for (int axis = 0; axis < d->rank; axis++)
        uses[d->axis[axis] = representative(d, d->axis[axis])]++;
    for (factor *f = d->factors; f < d->factors + d->factor_count; f++)
        for (int axis = 0; axis < f->tensor->rank; axis++)
            uses[f->index[axis] = representative(d, f->index[axis])]++;
}

static bool pair_is_identity(const factor *f, const factor *g, axis_set summed, const int *uses)
{
    FOR_EACH_BIT (axis, summed | f->tensor->orthonormal_batch)
        if (f->index[axis] != g->index[axis] || (summed & BIT(axis) && uses[f->index[axis]] != 2))
            return false;
    return summed != 0;
}

static void remove_factor(term_draft *d, int place)
{
    memmove(&d->factors[place], &d->factors[place + 1], (size_t)(--d->factor_count - place) * sizeof *d->factors);
}

static bool cancel_pair(term_draft *d, int first, int second, const int *uses)
{
    const factor *f = &d->factors[first], *g = &d->factors[second];
    if (!f->derived && !g->derived && !f->tensor->numerics.declared_orthonormal)
        return false;

    for (int side = 0; side < 2 && f->tensor == g->tensor; side++) {
        const axis_set summed = f->tensor->orthonormal[side];
        if (!pair_is_identity(f, g, summed, uses))
            continue;
        for (int axis = 0; axis < f->tensor->rank; axis++)
            if (summed & BIT(axis))
                d->dropped[f->index[axis]] = true;
            else
                term_draft_unify(d, f->index[axis], g->index[axis]);
        remove_factor(d, second);
        remove_factor(d, first);
        return true;
    }
    return false;
}

static bool cancel_orthonormal(term_draft *d, const int *uses)
{
    for (int first = 0; first < d->factor_count; first++)
        for (int second = first + 1; second < d->factor_count && d->factors[first].tensor->orthonormal[0]; second++)
            if (cancel_pair(d, first, second, uses))
                return true;
    return false;
}

static term renumbered(arena *a, const term_draft *d, const int *uses)
{
    uint8_t number[2 * TERM_MAX_INDICES] = {0};
    loop indices[2 * TERM_MAX_INDICES];
    term t = {.coefficient = d->coefficient, .rank = d->rank, .factor_count = d->factor_count};
    for (int i = 0; i < d->index_count; i++)
        if (uses[i]) {
            number[i] = (uint8_t)t.index_count;
            indices[t.index_count++] = d->indices[i];
        } else if (d->same_as[i] == i && !d->dropped[i]) {
            t.coefficient *= (double)d->indices[i].extent;
        }
    for (int axis = 0; axis < d->rank; axis++)
        t.axis[axis] = number[d->axis[axis]];
    factor *factors = ARENA_COPY(a, d->factors, d->factor_count);
    for (factor *f = factors; f < factors + d->factor_count; f++)
        for (int axis = 0; axis < f->tensor->rank; axis++)
            f->index[axis] = number[f->index[axis]];
    t.factors = factors;
    t.indices = ARENA_COPY(a, indices, t.index_count);
    return t;
}

bool term_draft_finish(arena *a, term_draft *d, term *made)
{
    int uses[2 * TERM_MAX_INDICES];
    do
        resolve(d, uses);
    while (cancel_orthonormal(d, uses));
    *made = renumbered(a, d, uses);
    return made->index_count <= TERM_MAX_INDICES && made->factor_count <= TERM_MAX_FACTORS &&
           term_coefficient_is_safe(made->coefficient);
}

term term_part(arena *a, const term *t, factor_set factors, int rank, const uint8_t *axis)
{
    term_draft d;
    int uses[2 * TERM_MAX_INDICES];
    term_draft_start(&d, t, factors);
    term_draft_drop(&d, UINT64_MAX);
    d.coefficient = 1;
    d.rank = rank;
    memcpy(d.axis, axis, (size_t)rank);
    resolve(&d, uses);
    return renumbered(a, &d, uses);
}

term term_of_tensor(arena *a, tensor *of)
{
    factor whole = {.tensor = of};
    term t = {.coefficient = 1, .rank = of->rank, .index_count = of->rank, .factor_count = 1, .indices = of->axes};
    for (int axis = 0; axis < of->rank; axis++)
        t.axis[axis] = whole.index[axis] = (uint8_t)axis;
    t.factors = ARENA_COPY(a, &whole, 1);
    return t;
}

bool term_substitute(arena *a, const term *t, int place, const term *inner, term *made)
{
    term_draft d;
    term_draft_start(&d, t, first_bits(place));
    term_draft_multiply(&d, inner, t->factors[place].index);
    for (int f = place; f < d.factor_count; f++)
        d.factors[f].derived |= t->factors[place].derived;
    for (int f = place + 1; f < t->factor_count; f++)
        d.factors[d.factor_count++] = t->factors[f];
    return term_draft_finish(a, &d, made);
}

polynomial polynomial_of_term(arena *a, term t)
{
    return (polynomial){1, ARENA_COPY(a, &t, 1)};
}

bool polynomial_add(arena *a, polynomial *p, const term *t)
{
    for (term *like = p->terms; p->count && like < p->terms + p->count; like++) {
        const int sign = match_terms_signed(like, t, NULL);
        if (!sign)
            continue;
        const bool cancels = (like->coefficient < 0) != (sign * t->coefficient < 0);
        if (cancels && t->factor_count && !term_is_derived(like, UINT64_MAX) && !term_is_derived(t, UINT64_MAX))
            return false;

        like->coefficient += sign * t->coefficient;
        if (fabs(like->coefficient) <= 2 * DBL_EPSILON * fabs(t->coefficient))
            memmove(like, like + 1, (size_t)(p->terms + --p->count - like) * sizeof *like);
        return true;
    }
    *ARENA_PUSH(a, p->terms, p->count) = *t;
    return p->count <= POLYNOMIAL_MAX_TERMS;
}

bool polynomial_add_draft(arena *a, polynomial *p, term_draft *d)
{
    term t;
    return term_draft_finish(a, d, &t) && polynomial_add(a, p, &t);
}

axis_set polynomial_varying_axes(const polynomial *p)
{
    axis_set axes = 0;
    for (const term *t = p->terms; t < p->terms + p->count; t++)
        for (int axis = 0; axis < t->rank; axis++)
            if (term_factor_indices(t, UINT64_MAX) & BIT(t->axis[axis]) || term_axes_of(t, t->axis[axis]) != BIT(axis))
                axes |= (axis_set)1 << axis;
    return axes;
}

axis_set polynomial_linked_axes(const polynomial *p, axis_set axes, axis_set barrier)
{
    for (axis_set before = 0; axes != before;) {
        before = axes;
        for (const term *t = p->terms; t < p->terms + p->count; t++) {
            index_set reached = term_indices_on(t, axes);
            term_linked_factors(t, term_indices_on(t, barrier), &reached);
            FOR_EACH_BIT (axis, first_bits(t->rank) & ~barrier)
                axes |= reached & BIT(t->axis[axis]) ? (axis_set)BIT(axis) : 0;
        }
    }
    return axes;
}

typedef struct {
    arena *arena;
    const tensor *of;
    const polynomial *inner;
    polynomial *sum;
    int products_left; /* like terms may keep a sum short while its products grow without bound */
} substitution;

static bool distribute(substitution *s, const term *t)
{
    int place = 0;
    while (place < t->factor_count && t->factors[place].tensor != s->of)
        place++;
    if (place == t->factor_count)
        return polynomial_add(s->arena, s->sum, t);
    for (int k = 0; k < s->inner->count; k++) {
        term product;
        if (--s->products_left < 0 || !term_substitute(s->arena, t, place, &s->inner->terms[k], &product) ||
            !distribute(s, &product))
            return false;
    }
    return true;
}

bool polynomial_substitute(arena *a, const polynomial *p, const tensor *of, const polynomial *inner, polynomial *made)
{
    polynomial sum = {0};
    substitution s = {a, of, inner, &sum, 4 * POLYNOMIAL_MAX_TERMS};
    for (int k = 0; k < p->count; k++)
        if (!distribute(&s, &p->terms[k]))
            return false;
    *made = sum;
    return true;
}

int polynomial_degree(const polynomial *p, const tensor *of)
{
    int most = 0;
    for (int k = 0; k < p->count; k++) {
        int uses = 0;
        for (int f = 0; f < p->terms[k].factor_count; f++)
            uses += p->terms[k].factors[f].tensor == of;
        most = uses > most ? uses : most;
    }
    return most;
}
