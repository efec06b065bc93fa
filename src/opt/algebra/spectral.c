#include "opt/algebra/spectral.h"

#include "base/integer.h"
#include "opt/algebra/match.h"
#include "opt/algebra/plan.h"

#include <math.h>

static const double EIGH_FLOPS = 9, SOLVE_FLOPS = 2.0 / 3; /* for each n^3 */

static factor_set factors_on(const term *t, axis_set axes)
{
    index_set reached = term_indices_on(t, axes);
    return term_linked_factors(t, 0, &reached);
}

/* From a term that is the identity on the group. */
static bool find_twins(spectrum *s, axis_set group, const term *t)
{
    if (factors_on(t, group) || 2 * __builtin_popcount(group & s->rows) != __builtin_popcount(group))
        return false;
    FOR_EACH_BIT (row, group & s->rows) {
        const axis_set others = term_axes_of(t, t->axis[row]) & ~(axis_set)BIT(row);
        if (__builtin_popcount(others) != 1 || others & s->rows)
            return false;
        s->twin[row] = (uint8_t)__builtin_ctz(others);
        s->twin[s->twin[row]] = (uint8_t)row;
    }
    return true;
}

static term part_on(arena *a, const spectrum *s, const term *t, axis_set group)
{
    uint8_t indices[ARRAY_MAX_RANK];
    const int half = __builtin_popcount(group) / 2;
    int axis = 0;
    FOR_EACH_BIT (row, group & s->rows) {
        indices[axis] = t->axis[row];
        indices[half + axis++] = t->axis[s->twin[row]];
    }
    return term_part(a, t, factors_on(t, group), 2 * half, indices);
}

static bool is_symmetric(const term *t)
{
    uint8_t turned[ARRAY_MAX_RANK];
    for (int axis = 0; axis < t->rank; axis++)
        turned[axis] = (uint8_t)((axis + t->rank / 2) % t->rank);
    return match_terms(t, t, turned);
}

static bool add_group(arena *a, spectrum *s, axis_set group)
{
    const term *terms = s->matrix.terms, *end = terms + s->matrix.count, *identity = terms;
    while (identity < end && !find_twins(s, group, identity))
        identity++;
    if (identity == end || s->count == SPECTRAL_MAX_FACTORS)
        return false;
    const term one = part_on(a, s, identity, group);
    term *symmetric = &s->symmetric[s->count];
    for (const term *t = terms; t < end; t++) {
        const term part = part_on(a, s, t, group);
        if (!symmetric->factor_count && part.factor_count)
            *symmetric = part;
        if (!match_terms(&part, part.factor_count ? symmetric : &one, NULL))
            return false;
    }
    s->groups[s->count++] = group;
    s->cubes += EIGH_FLOPS / SOLVE_FLOPS * pow(term_points(&one, term_axis_indices(&one)), 3);
    return symmetric->factor_count && is_symmetric(symmetric);
}

bool spectral_find(arena *a, polynomial matrix, axis_set rows, spectrum *s)
{
    *s = (spectrum){.matrix = matrix, .rows = rows};
    for (axis_set left = (axis_set)first_bits(matrix.terms->rank); left;) {
        const axis_set group = polynomial_linked_axes(&matrix, left & -left, 0);
        if (!add_group(a, s, group))
            return false;
        left &= ~group;
    }
    return s->count > 1;
}

static tensor *add_result(graph *g, tensor *maker, int rank, const loop *axes, const char *name)
{
    tensor *t = graph_tensor(g, TENSOR_ARRAY, rank, axes, maker->type, maker->level);
    t->recipe = graph_recipe_needing(g, maker, 0);
    t->name = name;
    return t;
}

static tensor *add_eigh(graph *g, const term *symmetric, const inversion *asked)
{
    factor matrix = {0};
    uint8_t place[ARRAY_MAX_RANK];
    const polynomial p = polynomial_of_term(g->arena, *symmetric);
    matrix.tensor = plan_named_sum(g, asked->owner, &p, place);
    if (!matrix.tensor)
        return NULL;
    loop axes[ARRAY_MAX_RANK];
    const int half = symmetric->rank / 2;
    axes[half] = (loop){"m", 1};
    const int turn = place[0] < place[half] ? 0 : half; /* so that a system and its transpose find the same call */
    for (int axis = 0; axis < symmetric->rank; axis++)
        matrix.index[place[axis]] = (uint8_t)((axis + turn) % symmetric->rank);
    for (int axis = 0; axis < half; axis++) {
        axes[axis] = symmetric->indices[symmetric->axis[axis]];
        axes[half].extent = saturating_mul(axes[half].extent, axes[axis].extent);
    }
    level *at = level_deeper(matrix.tensor->level, asked->floor);
    uintptr_t key[2 + ARRAY_MAX_RANK] = {(uintptr_t)matrix.tensor, (uintptr_t)at};
    for (int axis = 0; axis < symmetric->rank; axis++)
        key[2 + axis] = matrix.index[axis];
    tensor **known = (tensor **)table_slot(&g->inverses, key, sizeof key);
    if (*known)
        return *known;
    tensor *maker = *known = graph_tensor(g, TENSOR_EIGH, 0, NULL, matrix.tensor->type, at);
    maker->recipe = graph_recipe_needing(g, matrix.tensor, EIGH_FLOPS * pow((double)axes[half].extent, 3) * at->passes);
    maker->name = asked->name;
    maker->at = asked->owner->at;
    maker->eigh.matrix = matrix;
    maker->eigh.values = add_result(g, maker, 1, &axes[half], "w");
    maker->eigh.vectors = add_result(g, maker, half + 1, axes, "U");
    maker->eigh.vectors->numerics.declared_orthonormal = true;
    maker->eigh.vectors->orthonormal[0] = (axis_set)first_bits(half);
    maker->eigh.vectors->orthonormal[1] = (axis_set)BIT(half);
    return maker;
}

/* The matrix in the basis of the eigenvectors: a row for each group, and then as many columns. */
static bool diagonal_matrix(arena *a, const spectrum *s, tensor *const *makers, polynomial *p)
{
    for (const term *t = s->matrix.terms; t < s->matrix.terms + s->matrix.count; t++) {
        const term scalars = term_part(a, t, ~factors_on(t, (axis_set)first_bits(t->rank)), 0, t->axis);
        term_draft d;
        term_draft_start(&d, &scalars, UINT64_MAX);
        d.coefficient = t->coefficient;
        d.rank = 2 * s->count;
        for (int k = 0; k < s->count; k++) {
            tensor *values = makers[k]->eigh.values;
            d.axis[k] = d.axis[s->count + k] = (uint8_t)term_draft_index(&d, values->axes[0]);
            if (factors_on(t, s->groups[k]))
                d.factors[d.factor_count++] = (factor){.tensor = values, .index = {d.axis[k]}};
        }
        if (!polynomial_add_draft(a, p, &d))
            return false;
    }
    return p->count > 0;
}

bool spectral_inverse(graph *g, const spectrum *s, const inversion *asked, term *inverse)
{
    tensor *makers[SPECTRAL_MAX_FACTORS];
    for (int k = 0; k < s->count; k++) {
        makers[k] = add_eigh(g, &s->symmetric[k], asked);
        if (!makers[k])
            return false;
    }
    polynomial diagonal = {0};
    inversion own = *asked;
    own.is_spectrum = true;
    own.sides[0] = (axis_set)first_bits(s->count);
    own.sides[1] = own.sides[0] << s->count;
    term reciprocals;
    if (!diagonal_matrix(g->arena, s, makers, &diagonal) || !inverse_of_polynomial(g, diagonal, &own, &reciprocals))
        return false;
    term_draft d;
    term_draft_start_like(&d, s->matrix.terms);
    uint8_t numbers[2 * SPECTRAL_MAX_FACTORS];
    for (int k = 0; k < s->count; k++) {
        numbers[k] = numbers[s->count + k] = (uint8_t)term_draft_index(&d, makers[k]->eigh.values->axes[0]);
        for (int side = 0; side < 2; side++) {
            factor *vectors = &d.factors[d.factor_count++];
            int axis = 0;
            *vectors = (factor){.tensor = makers[k]->eigh.vectors};
            FOR_EACH_BIT (row, s->groups[k] & s->rows)
                vectors->index[axis++] = side ? s->twin[row] : (uint8_t)row;
            vectors->index[axis] = numbers[k];
        }
    }
    term_draft_multiply(&d, &reciprocals, numbers);
    return term_draft_finish(g->arena, &d, inverse);
}
