/* Inside the body, a polynomial has an axis for each of the nest's loops. A sum in a product is not distributed here:
 * it becomes an array, which the search may eliminate like any other. A part whose rounding a rewrite could spoil
 * becomes a formula, which is computed as it is written wherever it ends up. */
#include "opt/algebra/lift_nest.h"

#include "loopnest/draft.h"
#include "loopnest/support.h"
#include "opt/algebra/accuracy.h"
#include "opt/algebra/cost.h"
#include "opt/algebra/formula.h"
#include "opt/algebra/plan.h"

#include <math.h>

enum { MAX_OPERATIONS = 1024, MAX_FORMULA_READS = 12, HIGHEST_POWER = 4 };

typedef struct {
    graph *graph;
    tensor *const *tensors;
    const nest *nest;
    const tensor *result;
    bool sums; /* the nest has loops that its left side lacks */
    term one;
} lifting;

static bool lift(const lifting *l, const expr *e, polynomial *p);

static bool is_plain(const nest *n, const reference *r, uint8_t *loops)
{
    for (int axis = 0; axis < r->value->array->rank; axis++) {
        const int l = affine_lone_loop(&r->subscripts[axis]);
        if (l < 0 || n->loops[l].extent != r->value->array->shape[axis])
            return false;
        loops[axis] = (uint8_t)l;
    }
    return true;
}

static bool add_draft(const lifting *l, term_draft *d, polynomial *p)
{
    return polynomial_add_draft(l->graph->arena, p, d);
}

static bool lift_factor(const lifting *l, factor f, polynomial *p)
{
    term_draft d;
    term_draft_start(&d, &l->one, 0);
    f.derived = l->result->numerics.derived;
    d.factors[d.factor_count++] = f;
    return add_draft(l, &d, p);
}

static int count_reads(const expr *e)
{
    int reads = e->kind == EXPR_READ;
    for (int k = 0; k < expr_operand_count(e->kind); k++)
        reads += count_reads(e->operand[k]);
    return reads;
}

static bool lift_formula(const lifting *l, const expr *e, bool divides, polynomial *p)
{
    return count_reads(e) <= MAX_FORMULA_READS &&
           lift_factor(l, formula_factor(l->graph, l->tensors, l->nest, e, divides), p);
}

/* Replaces what the part was lifted to. */
static bool keep_whole(const lifting *l, const expr *e, polynomial *p)
{
    *p = (polynomial){0};
    return lift_formula(l, e, false, p);
}

static bool add_scaled(const lifting *l, const polynomial *added, double scale, polynomial *p)
{
    for (int k = 0; k < added->count && scale != 0; k++) {
        term t = added->terms[k];
        t.coefficient *= scale;
        if (!term_coefficient_is_safe(t.coefficient) || !polynomial_add(l->graph->arena, p, &t))
            return false;
    }
    return true;
}

static bool add_lifted(const lifting *l, const expr *e, double scale, polynomial *p)
{
    polynomial added = {0};
    return lift(l, e, &added) && add_scaled(l, &added, scale, p);
}

/* Makes the polynomial one term, which reads a new array. */
static bool name_sum(const lifting *l, polynomial *p)
{
    arena *a = l->graph->arena;
    const axis_set axes = polynomial_varying_axes(p);
    polynomial own = {p->count, ARENA_NEW(a, term, p->count)};
    for (int k = 0; k < p->count; k++) {
        uint8_t kept[ARRAY_MAX_RANK];
        int rank = 0;
        FOR_EACH_BIT (axis, axes)
            kept[rank++] = p->terms[k].axis[axis];
        own.terms[k] = term_part(a, &p->terms[k], UINT64_MAX, rank, kept);
        own.terms[k].coefficient = p->terms[k].coefficient;
    }
    uint8_t place[ARRAY_MAX_RANK];
    factor sum = {.tensor = plan_named_sum(l->graph, l->result, &own, place)};
    if (!sum.tensor)
        return false;
    int rank = 0;
    FOR_EACH_BIT (axis, axes)
        sum.index[place[rank++]] = (uint8_t)axis;
    *p = (polynomial){0};
    return lift_factor(l, sum, p);
}

static bool is_number(const polynomial *p)
{
    return p->count == 1 && p->terms[0].factor_count == 0 && p->terms[0].index_count == p->terms[0].rank;
}

static bool may_be_nan(const polynomial *p)
{
    FOR_EACH_TERM (t, p)
        FOR_EACH_FACTOR (f, t)
            if (!f->tensor->numerics.is_constant)
                return true;
    return false;
}

/* The zeros of a user's identity turn an infinity into NaN, so it stays an array. A derivative's are exact. */
static bool as_one_term(const lifting *l, polynomial *p, const polynomial *other)
{
    const bool spreads_nan = !l->result->numerics.derived && may_be_nan(other);
    return (p->count == 1 && !(spreads_nan && term_is_diagonal(p->terms))) || name_sum(l, p);
}

static bool add_product(const lifting *l, const term *left, const term *right, polynomial *p)
{
    term_draft d;
    term_draft_start(&d, left, UINT64_MAX);
    term_draft_multiply(&d, right, left->axis);
    return add_draft(l, &d, p);
}

static bool multiply(const lifting *l, polynomial left, polynomial right, polynomial *p)
{
    if (!left.count || !right.count)
        return l->graph->fast_math || !may_be_nan(left.count ? &left : &right);
    if (is_number(&left) && fabs(left.terms[0].coefficient) == 1)
        return add_scaled(l, &right, left.terms[0].coefficient, p);
    return as_one_term(l, &left, &right) && as_one_term(l, &right, &left) && add_product(l, left.terms, right.terms, p);
}

/* Whether a rewrite could gain by seeing into it: it has a contraction, an outer product, an identity, or a factor
 * that may cancel. */
static bool has_structure(const lifting *l, const polynomial *p)
{
    FOR_EACH_TERM (t, p) {
        if (accuracy_is_rounded(t) || accuracy_has_identity(t))
            return true;
        FOR_EACH_FACTOR (f, t)
            if (p->count == 1 && f->tensor->numerics.declared_orthonormal)
                return true;
    }
    return l->graph->fast_math || accuracy_sum_is_huge(l->graph, p);
}

/* An elementwise product that the user has set apart, as in (x * s)^2, may be a scaling. */
static bool keep_group(const lifting *l, const expr *e, polynomial *p)
{
    return p->count != 1 || p->terms->factor_count < 2 || has_structure(l, p) || keep_whole(l, e, p);
}

/* A number in a sum is a factor of its own, so that (a + 1e16) - 1e16 has like terms that may not cancel. */
static bool lift_addend(const lifting *l, const expr *e, polynomial *p)
{
    return lift(l, e, p) && (l->graph->fast_math || !is_number(p) || keep_whole(l, e, p));
}

static bool lift_sum(const lifting *l, const expr *e, polynomial *p)
{
    polynomial added = {0};
    if (!lift_addend(l, e->operand[0], p) || !lift_addend(l, e->operand[1], &added) ||
        !add_scaled(l, &added, e->kind == EXPR_ADD ? 1 : -1, p))
        return false;
    if (l->graph->fast_math || accuracy_sum_is_huge(l->graph, p))
        return true;

    /* The terms at the top of a body are summed apart, as the language has it. */
    const bool is_summed = e == l->nest->body && l->sums && p->count == 2 && p->terms->factor_count > 1;
    return (has_structure(l, p) && (is_summed || accuracy_may_split(p))) || keep_whole(l, e, p);
}

static bool is_constant(const expr *e)
{
    for (int k = 0; k < expr_operand_count(e->kind); k++)
        if (!is_constant(e->operand[k]))
            return false;
    return e->kind != EXPR_READ && e->kind != EXPR_INDEX;
}

static bool lift_product(const lifting *l, const expr *e, polynomial *p)
{
    const expr *second = e->operand[1];
    polynomial left = {0}, right = {0};
    if (!lift(l, e->operand[0], &left))
        return false;

    if (e->kind == EXPR_MULTIPLY) {
        if (!lift(l, second, &right))
            return false;
        const bool is_grouped = !l->result->numerics.derived && right.count == 1 && right.terms->factor_count > 1;
        if (is_grouped && !(keep_group(l, e->operand[0], &left) && keep_group(l, second, &right)))
            return false;
        return multiply(l, left, right, p);
    }

    if (is_constant(second) && lift(l, second, &right) && is_number(&right)) {
        right.terms->coefficient = 1 / right.terms->coefficient;
        return multiply(l, left, right, p);
    }
    right = (polynomial){0};
    return !(second->kind == EXPR_NUMBER && second->number == 0) && lift_formula(l, second, true, &right) &&
           multiply(l, left, right, p);
}

/* A scale that comes last in a contraction is a common factor of the sum. */
static bool keep_scaling(const lifting *l, const expr *e, polynomial *p)
{
    if (l->graph->fast_math || p->count != 1 || (e == l->nest->body && l->sums && p->terms->factor_count > 2))
        return true;
    return !accuracy_normalizes(p->terms, l->result->numerics.derived) || keep_whole(l, e, p);
}

static bool lift_power(const lifting *l, const expr *e, polynomial *p)
{
    const double exponent = e->operand[1]->kind == EXPR_NUMBER ? e->operand[1]->number : 0;
    if (exponent < 1 || exponent > HIGHEST_POWER || exponent != floor(exponent))
        return lift_formula(l, e, false, p);
    polynomial base = {0};
    if (!lift(l, e->operand[0], &base) || !keep_group(l, e->operand[0], &base))
        return false;
    *p = base;
    for (int k = 1; k < (int)exponent; k++) {
        const polynomial lower = *p;
        *p = (polynomial){0};
        if (!multiply(l, lower, base, p))
            return false;
    }
    return true;
}

static bool lift_comparison(const lifting *l, const expr *e, polynomial *p)
{
    int loops[2];
    for (int k = 0; k < 2; k++)
        loops[k] = e->operand[k]->kind == EXPR_INDEX ? affine_lone_loop(e->operand[k]->index) : -1;
    if (loops[0] < 0 || loops[1] < 0 || l->nest->loops[loops[0]].extent != l->nest->loops[loops[1]].extent)
        return lift_formula(l, e, false, p);
    term_draft d;
    term_draft_start(&d, &l->one, 0);
    term_draft_unify(&d, loops[0], loops[1]);
    return add_draft(l, &d, p);
}

static bool lift_read(const lifting *l, const expr *e, polynomial *p)
{
    const reference *read = &l->nest->references[e->reference];
    factor f = {.tensor = l->tensors[read->value->id]};
    return is_plain(l->nest, read, f.index) ? lift_factor(l, f, p) : lift_formula(l, e, false, p);
}

static bool is_factor_of(const nest *n, const expr *read, const expr *e)
{
    if (e->kind == EXPR_READ)
        return reference_equal(&n->references[e->reference], &n->references[read->reference]);
    if (e->kind == EXPR_MULTIPLY && is_factor_of(n, read, e->operand[1]))
        return true;
    return (e->kind == EXPR_MULTIPLY || e->kind == EXPR_DIVIDE || e->kind == EXPR_NEGATE) &&
           is_factor_of(n, read, e->operand[0]);
}

static bool is_identity_test(const expr *e)
{
    if (e->kind == EXPR_MULTIPLY)
        return is_identity_test(e->operand[0]) && is_identity_test(e->operand[1]);
    return e->kind == EXPR_EQUAL && e->operand[0]->kind == EXPR_INDEX && e->operand[1]->kind == EXPR_INDEX;
}

/* In when(w, w * slope), where w has no zeros but those of an identity, the test only keeps an infinite slope from
 * those zeros. Writing w into this nest does that too. */
static bool guards_identity(const lifting *l, const expr *e)
{
    const expr *test = e->operand[0];
    if (e != l->nest->body || !l->nest->derived || test->kind != EXPR_READ ||
        !is_factor_of(l->nest, test, e->operand[1]))
        return false;

    const tensor_numerics *n = &l->tensors[l->nest->references[test->reference].value->id]->numerics;
    return n->derived && n->has_identity && !n->has_mask;
}

/* Under a test that is an identity, the zeros are exact. */
static bool lift_when(const lifting *l, const expr *e, polynomial *p)
{
    if (guards_identity(l, e))
        return lift(l, e->operand[1], p);

    polynomial test = {0}, chosen = {0};
    if (!is_identity_test(e->operand[0]) || !lift(l, e->operand[0], &test) || test.count != 1 ||
        test.terms->factor_count)
        return lift_formula(l, e, false, p);
    if (!lift(l, e->operand[1], &chosen))
        return false;
    return !chosen.count ||
           ((chosen.count == 1 || name_sum(l, &chosen)) && add_product(l, test.terms, chosen.terms, p));
}

static bool lift_parts(const lifting *l, const expr *e, polynomial *p)
{
    switch (e->kind) {
    case EXPR_NUMBER:
        return add_scaled(l, &(polynomial){1, (term[]){l->one}}, e->number, p);
    case EXPR_READ:
        return lift_read(l, e, p);
    case EXPR_NEGATE:
        return add_lifted(l, e->operand[0], -1, p);
    case EXPR_ADD:
    case EXPR_SUBTRACT:
        return lift_sum(l, e, p);
    case EXPR_MULTIPLY:
    case EXPR_DIVIDE:
        return lift_product(l, e, p) && keep_scaling(l, e, p);
    case EXPR_POWER:
        return lift_power(l, e, p);
    case EXPR_WHEN:
        return lift_when(l, e, p);
    case EXPR_EQUAL:
        return lift_comparison(l, e, p);
    default:
        return lift_formula(l, e, false, p);
    }
}

/* Into an empty polynomial. */
static bool lift(const lifting *l, const expr *e, polynomial *p)
{
    return lift_parts(l, e, p) || keep_whole(l, e, p);
}

/* A named elementwise value is computed as it is written, even inside a user. */
static bool lift_body(const lifting *l, polynomial *p)
{
    const expr *body = l->nest->body;
    if (!lift(l, body, p))
        return false;

    const bool is_simple =
        p->count == 0 || (p->count == 1 && (p->terms->factor_count == 1 || l->result->numerics.derived));
    return l->sums || is_simple || has_structure(l, p) || keep_whole(l, body, p);
}

static bool is_small_and_finite(const expr *e, int *operations)
{
    if (++*operations > MAX_OPERATIONS || (e->kind == EXPR_NUMBER && !isfinite(e->number)))
        return false;
    for (int k = 0; k < expr_operand_count(e->kind); k++)
        if (!is_small_and_finite(e->operand[k], operations))
            return false;
    return true;
}

bool nest_makes_pattern(arena *a, const nest *n)
{
    const array *result = n->references[0].value->array;
    return result->fixed_pattern || (result->sparse_axes && !support_of_nest(a, n).domain);
}

static bool has_liftable_body(const nest *n)
{
    const dtype type = n->references[0].value->array->type;
    for (int r = 0; r < n->reference_count; r++) {
        const array *of = n->references[r].value->array;
        if (of->type != type || (of->padded && !isfinite(of->pad) && reference_leaving_axis(&n->references[r], n) >= 0))
            return false;
    }
    int operations = 0;
    return dtype_is_plain(type) && type == nest_compute_type(n) && n->reduce == REDUCE_SUM && !n->constraint_count &&
           !n->stored_count && nest_box_points(n) > 0 && is_small_and_finite(n->body, &operations);
}

/* Adds the body, with these loops as axes and the others summed. */
static bool add_body(graph *g, tensor *const *tensors, const nest *n, const tensor *result, int rank,
                     const uint8_t *loops, polynomial *sum)
{
    lifting l = {g, tensors, n, result, rank < n->loop_count, {1, n->loop_count, n->loop_count, .indices = n->loops}};
    for (int axis = 0; axis < n->loop_count; axis++)
        l.one.axis[axis] = (uint8_t)axis;
    polynomial body = {0};
    if (!has_liftable_body(n) || nest_makes_pattern(g->arena, n) || !lift_body(&l, &body))
        return false;
    for (int k = 0; k < body.count; k++) {
        term_draft d;
        term_draft_start(&d, &body.terms[k], UINT64_MAX);
        d.rank = rank;
        for (int axis = 0; axis < rank; axis++)
            d.axis[axis] = body.terms[k].axis[loops[axis]];
        if (!add_draft(&l, &d, sum))
            return false;
    }
    return true;
}

const polynomial *lift_nest(graph *g, tensor *const *tensors, const nest *n, const tensor *result)
{
    uint8_t left[ARRAY_MAX_RANK];
    polynomial whole = {0};
    if (!is_plain(n, &n->references[0], left) ||
        (n->base && !n->accumulates && !reference_covers_array(&n->references[0], n)))
        return NULL;
    if (n->accumulates && n->base) {
        term base = term_of_tensor(g->arena, tensors[n->base->id]);
        base.indices = result->axes;
        ((factor *)base.factors)->derived = result->numerics.derived;
        polynomial_add(g->arena, &whole, &base);
    }
    return add_body(g, tensors, n, result, result->rank, left, &whole) ? ARENA_COPY(g->arena, &whole, 1) : NULL;
}

const recipe *lift_partial_write(graph *g, tensor *const *tensors, const nest *n, const tensor *result)
{
    const loop_set left = reference_loops(&n->references[0]);
    uint8_t loops[NEST_MAX_LOOPS], place[ARRAY_MAX_RANK];
    int rank = 0;
    FOR_EACH_BIT (l, left)
        loops[rank++] = (uint8_t)l;
    polynomial p = {0};
    if (left == all_loops(n) || !add_body(g, tensors, n, result, rank, loops, &p) || !p.count)
        return NULL;
    factor read = {.tensor = plan_named_sum(g, result, &p, place)};
    if (!read.tensor)
        return NULL;
    for (int axis = 0; axis < rank; axis++)
        read.index[place[axis]] = loops[axis];
    const term step = {1, .factor_count = 1, .factors = ARENA_COPY(g->arena, &read, 1)};
    recipe *r =
        graph_recipe(g, polynomial_of_term(g->arena, step), cost_of_placing(n, read.tensor) * result->level->passes);
    if (n->base)
        *ARENA_PUSH(g->arena, r->needs, r->need_count) = tensors[n->base->id];
    r->placing = n;
    return r;
}
