/* inverse(c * A (x) B) = inverse(A) (x) inverse(B) / c. A factor may be a sum, as long as the other factors are the
 * same in all its terms: I (x) G + s * I (x) I is I (x) (G + s * I). Identities that all terms have become a batch. */
#include "opt/algebra/inverse.h"

#include "opt/algebra/accuracy.h"
#include "opt/algebra/match.h"
#include "opt/algebra/plan.h"
#include "opt/algebra/spectral.h"

#include <math.h>

enum { MAX_EXPANSIONS = 32, MAX_TERMS = 24 };

typedef struct {
    polynomial matrix;
    axis_set rows, columns, batch;   /* a block diagonal's columns are in none of them */
    uint8_t twin[ARRAY_MAX_RANK];    /* of such a column, its row; else the axis itself */
    int group_count;                 /* the last also has the coefficients, and the factors that touch no group */
    axis_set groups[ARRAY_MAX_RANK]; /* of rows and columns, each a square matrix */
    double cubes;                    /* the cost of factorizing them all */
} structure;

static double size_of(const term *t, axis_set axes)
{
    double size = 1;
    FOR_EACH_BIT (axis, axes)
        size *= (double)t->indices[t->axis[axis]].extent;
    return size;
}

static void find_blocks(structure *s)
{
    const term *terms = s->matrix.terms;
    for (int axis = 0; axis < terms->rank; axis++)
        s->twin[axis] = (uint8_t)axis;
    FOR_EACH_BIT (row, s->rows) {
        axis_set twins = s->columns;
        for (int k = 0; k < s->matrix.count; k++)
            twins &= term_axes_of(&terms[k], terms[k].axis[row]);
        if (!twins)
            continue;
        s->twin[__builtin_ctz(twins)] = (uint8_t)row;
        s->columns &= ~(twins & -twins);
        s->rows &= ~(axis_set)BIT(row);
        s->batch |= (axis_set)BIT(row);
    }
}

static factor_set linked_factors(const structure *s, const term *t, axis_set axes)
{
    index_set reached = term_indices_on(t, axes);
    return term_linked_factors(t, term_indices_on(t, s->batch), &reached);
}

/* Its axes are the batch, the rows and the columns, in that order. Gives their number. */
static int list_axes(const structure *s, axis_set axes, uint8_t *listed)
{
    const axis_set kinds[] = {s->batch, s->rows, s->columns};
    int rank = 0;
    for (int k = 0; k < 3; k++)
        FOR_EACH_BIT (axis, axes & kinds[k])
            listed[rank++] = (uint8_t)axis;
    return rank;
}

static term part_on(arena *a, const structure *s, const term *t, factor_set factors, axis_set axes)
{
    uint8_t indices[ARRAY_MAX_RANK];
    const int rank = list_axes(s, axes, indices);
    for (int axis = 0; axis < rank; axis++)
        indices[axis] = t->axis[indices[axis]];
    return term_part(a, t, factors, rank, indices);
}

static bool is_kronecker_factor(arena *a, const structure *s, axis_set axes)
{
    const term *terms = s->matrix.terms;
    term first = {0};
    for (int k = 0; k < s->matrix.count; k++) {
        const term part = part_on(a, s, &terms[k], linked_factors(s, &terms[k], axes), axes | s->batch);
        first = k ? first : part;
        if (k && !match_terms(&first, &part, NULL))
            return false;
    }
    return axes & s->rows && axes & s->columns && size_of(terms, axes & s->rows) == size_of(terms, axes & s->columns);
}

/* The factors of a term that belong to a group. */
static factor_set factors_of_group(const structure *s, const term *t, int group)
{
    if (group < s->group_count - 1)
        return linked_factors(s, t, s->groups[group]);
    return ~linked_factors(s, t, (s->rows | s->columns) & ~s->groups[group]);
}

/* The group's own axes, and those of the batch along which it changes. */
static axis_set axes_of_group(const structure *s, int group)
{
    axis_set axes = s->groups[group];
    for (const term *t = s->matrix.terms; t < s->matrix.terms + s->matrix.count; t++) {
        const index_set used = term_factor_indices(t, factors_of_group(s, t, group));
        FOR_EACH_BIT (axis, s->batch) {
            axis_set others = 0; /* on a diagonal with it, apart from its twin */
            FOR_EACH_BIT (other, term_axes_of(t, t->axis[axis]) & ~BIT(axis))
                others |= s->twin[other] == other ? (axis_set)BIT(other) : 0;
            axes |= used & BIT(t->axis[axis]) || others ? (axis_set)BIT(axis) : 0;
        }
    }
    return axes;
}

static bool matrix_of_group(arena *a, const structure *s, int group, axis_set axes, polynomial *p)
{
    const bool has_sum = group == s->group_count - 1 && s->matrix.count > 1;
    for (int k = 0; k < (has_sum ? s->matrix.count : 1); k++) {
        const term *t = &s->matrix.terms[k];
        term part = part_on(a, s, t, factors_of_group(s, t, group), axes);
        part.coefficient = has_sum ? t->coefficient : 1;
        if (!polynomial_add(a, p, &part))
            return false;
    }
    return p->count > 0;
}

/* Whether a group is a sum that eigenvectors take apart, for less than it costs whole. */
static bool has_spectrum(arena *a, const structure *s, int group, spectrum *found)
{
    const axis_set axes = s->groups[group], rows = axes & s->rows;
    polynomial p = {0};
    return group == s->group_count - 1 && s->matrix.count > 1 && axes_of_group(s, group) == axes &&
           matrix_of_group(a, s, group, axes, &p) &&
           spectral_find(a, p, (axis_set)first_bits(__builtin_popcount(rows)), found) &&
           found->cubes < pow(size_of(s->matrix.terms, rows), 3);
}

static structure structure_of(arena *a, polynomial matrix, const inversion *asked)
{
    const term *first = matrix.terms;
    structure s = {.matrix = matrix, .rows = asked->sides[0], .columns = asked->sides[1]};
    s.batch = (axis_set)first_bits(first->rank) & ~s.rows & ~s.columns;
    find_blocks(&s);
    axis_set rest = 0;
    for (axis_set left = s.rows | s.columns; left;) {
        const axis_set axes =
            polynomial_linked_axes(&matrix, left & -left, ~(s.rows | s.columns) & (axis_set)first_bits(first->rank));
        if (is_kronecker_factor(a, &s, axes))
            s.groups[s.group_count++] = axes;
        else
            rest |= axes;
        left &= ~axes;
    }
    if (rest && s.group_count && !(rest & s.rows && rest & s.columns))
        s.groups[s.group_count - 1] |= rest; /* axes of extent 1 */
    else if (rest || !s.group_count)
        s.groups[s.group_count++] = rest;
    for (int k = 0; k < s.group_count; k++) {
        spectrum found;
        const double cubes = pow(size_of(first, s.groups[k] & s.rows), 3);
        s.cubes +=
            size_of(first, s.batch & axes_of_group(&s, k)) * (has_spectrum(a, &s, k, &found) ? found.cubes : cubes);
    }
    return s;
}

/* The largest factor that has a definition. A square of a sum stays, unless it is as large as the matrix. */
static tensor *next_to_expand(const graph *g, const polynomial *p, const tensor *matrix)
{
    tensor *best = NULL;
    for (const term *t = p->terms; t < p->terms + p->count; t++)
        for (int f = 0; f < t->factor_count; f++) {
            tensor *c = t->factors[f].tensor;
            if (c->definition && (!best || c->size > best->size) && accuracy_may_expand_matrix(g, c) &&
                (c->definition->count == 1 || c->size >= matrix->size || polynomial_degree(p, c) == 1))
                best = c;
        }
    return best;
}

/* The inverse of a lone inverse is its matrix. */
static bool is_inverse(const polynomial *p, axis_set rows, axis_set columns)
{
    const term *t = p->terms;
    uint8_t place[ARRAY_MAX_RANK];
    const tensor *read = p->count == 1 ? term_as_permutation(t, place) : NULL;
    if (!read || read->kind != TENSOR_INVERSE)
        return false;
    const index_set sides[] = {factor_indices_on(t->factors, read->inverse.sides[0]),
                               factor_indices_on(t->factors, read->inverse.sides[1])};
    const index_set asked[] = {term_indices_on(t, rows), term_indices_on(t, columns)};
    return (sides[0] == asked[0] && sides[1] == asked[1]) || (sides[0] == asked[1] && sides[1] == asked[0]);
}

/* Expands the matrix step by step, and keeps the first form that shows the most structure. */
static polynomial most_structured(graph *g, tensor *matrix, const inversion *asked)
{
    polynomial p = polynomial_of_term(g->arena, term_of_tensor(g->arena, matrix));
    structure best = structure_of(g->arena, p, asked);
    for (int k = 0; k < MAX_EXPANSIONS; k++) {
        const tensor *next = next_to_expand(g, &p, matrix);
        if (!next || !polynomial_substitute(g->arena, &p, next, next->definition, &p) || p.count > MAX_TERMS ||
            p.count == 0)
            break;
        if (is_inverse(&p, asked->sides[0], asked->sides[1]))
            return p;
        const structure s = structure_of(g->arena, p, asked);
        if (s.cubes < best.cubes)
            best = s;
    }
    return best.matrix;
}

static tensor *inverse_of(graph *g, tensor *matrix, const axis_set sides[2], const inversion *asked)
{
    level *at = level_deeper(matrix->level, asked->floor);
    const uint64_t key[] = {(uint64_t)matrix->id, sides[0], sides[1], (uintptr_t)at, asked->may_form};
    tensor **known = (tensor **)table_slot(&g->inverses, key, sizeof key);
    if (*known)
        return *known;
    tensor *t = graph_tensor(g, TENSOR_INVERSE, matrix->rank, matrix->axes, matrix->type, at);
    t->recipe = graph_recipe_needing(g, matrix, 0);
    t->name = asked->name;
    t->at = asked->owner->at;
    t->inverse.matrix = matrix;
    t->inverse.sides[0] = sides[0];
    t->inverse.sides[1] = sides[1];
    t->inverse.may_form = asked->may_form;
    t->inverse.is_spectrum = asked->is_spectrum;
    return *known = t;
}

/* The array that a group's polynomial reads whole, or else a new one; and where each of its axes is in that. */
static tensor *as_array(graph *g, const polynomial *p, const inversion *asked, uint8_t *place)
{
    tensor *read = p->count == 1 && p->terms->coefficient == 1 ? term_as_permutation(p->terms, place) : NULL;
    return read && read->kind != TENSOR_FORMULA ? read : plan_named_sum(g, asked->owner, p, place);
}

/* Gives a diagonal matrix one row and one column, so that a 0 on it is still reported. They are summed in `inverse`. */
static bool add_unit_sides(arena *a, polynomial *p, term_draft *inverse, uint8_t *indices)
{
    const int rank = p->terms[0].rank;
    const loop unit[] = {{"row", 1}, {"column", 1}};
    if (rank + 2 > ARRAY_MAX_RANK)
        return false;
    for (int side = 0; side < 2; side++)
        indices[rank + side] = (uint8_t)term_draft_index(inverse, unit[side]);
    for (int k = 0; k < p->count; k++) {
        term_draft d;
        term_draft_start(&d, &p->terms[k], UINT64_MAX);
        for (int side = 0; side < 2; side++)
            d.axis[d.rank++] = (uint8_t)term_draft_index(&d, unit[side]);
        if (!term_draft_finish(a, &d, &p->terms[k]))
            return false;
    }
    return true;
}

/* The draft's index a is the matrix's axis a. */
static bool multiply_by_inverse(graph *g, const structure *s, int group, const inversion *asked, term_draft *inverse)
{
    const axis_set axes = axes_of_group(s, group);
    const bool is_diagonal = !s->groups[group];
    uint8_t indices[ARRAY_MAX_RANK], place[ARRAY_MAX_RANK];
    const int rank = list_axes(s, axes, indices);
    polynomial p = {0};
    if (!matrix_of_group(g->arena, s, group, axes, &p))
        return false;
    if (rank == 0 && p.count == 1 && p.terms[0].factor_count == 0) {
        inverse->coefficient /= p.terms[0].coefficient;
        return true;
    }
    spectrum found;
    if (has_spectrum(g->arena, s, group, &found)) {
        term own;
        if (!spectral_inverse(g, &found, asked, &own))
            return false;
        term_draft_multiply(inverse, &own, indices);
        return true;
    }
    if (is_diagonal && !add_unit_sides(g->arena, &p, inverse, indices))
        return false;
    axis_set sides[2] = {0}, placed[2] = {0};
    for (int axis = 0; axis < p.terms[0].rank; axis++) {
        sides[0] |= (axis < rank ? s->rows & BIT(indices[axis]) : axis == rank) ? (axis_set)BIT(axis) : 0;
        sides[1] |= (axis < rank ? s->columns & BIT(indices[axis]) : axis > rank) ? (axis_set)BIT(axis) : 0;
    }
    tensor *matrix = as_array(g, &p, asked, place);
    if (!matrix || (matrix->kind == TENSOR_INVERSE && !is_inverse(&p, sides[0], sides[1])))
        return false;
    factor *f = &inverse->factors[inverse->factor_count++];
    *f = (factor){0};
    for (int axis = 0; axis < matrix->rank; axis++) {
        f->index[place[axis]] = indices[axis];
        for (int side = 0; side < 2; side++)
            placed[side] |= (sides[side] >> axis & 1) << place[axis];
    }
    inversion own = *asked;
    own.may_form |= is_diagonal;
    f->tensor = matrix->kind == TENSOR_INVERSE ? matrix->inverse.matrix : inverse_of(g, matrix, placed, &own);
    return true;
}

bool inverse_of_polynomial(graph *g, polynomial matrix, const inversion *asked, term *inverse)
{
    const structure s = structure_of(g->arena, matrix, asked);
    term_draft d;
    term_draft_start_like(&d, matrix.terms);
    d.coefficient = s.matrix.count == 1 ? 1 / s.matrix.terms[0].coefficient : 1;
    for (int axis = 0; axis < d.rank; axis++)
        term_draft_unify(&d, axis, s.twin[axis]);
    for (int group = 0; group < s.group_count; group++)
        if (!multiply_by_inverse(g, &s, group, asked, &d))
            return false;
    return term_draft_finish(g->arena, &d, inverse);
}

bool inverse_split(graph *g, tensor *matrix, const inversion *asked, term *inverse)
{
    return inverse_of_polynomial(g, most_structured(g, matrix, asked), asked, inverse);
}
