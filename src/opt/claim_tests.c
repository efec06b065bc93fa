#include "opt/claim_tests.h"

#include "loopnest/draft.h"
#include "loopnest/requirement.h"
#include "loopnest/tape.h"

#include <float.h>
#include <math.h>

/* What rounding may do, in units of the type's epsilon. */
enum { ROUNDINGS_OF_RESULT = 1000, ROUNDINGS_OF_TERMS = 16, ROUNDINGS_OF_VECTORS = 100 };

nest *claim_add_nest(claim_writer *w, nest *draft, reference left, const expr *body)
{
    draft->at = w->at;
    nest *n = draft_finish(w->builder.arena, draft, left, body, 0, NULL);
    builder_add(&w->builder, statement_of_nest(n));
    return n;
}

/* A new array over some loops of the draft, into which the body is reduced over the others. */
static const value *reduce_to(claim_writer *w, nest *draft, loop_set loops, const char *name, dtype type,
                              reduction reduce, const expr *body)
{
    const value *made =
        builder_new_temporary(&w->builder, draft_array_over(w->builder.arena, draft, loops, name, type), name);
    nest *n = claim_add_nest(w, draft, (reference){made, draft_lone_subscripts(w->builder.arena, loops)}, body);
    n->reduce = reduce;
    n->accumulates = reduce != REDUCE_SUM;
    return made;
}

static const expr *read_over(const claim_writer *w, nest *draft, const value *v, loop_set loops)
{
    return draft_read(w->builder.arena, draft, v, draft_lone_subscripts(w->builder.arena, loops));
}

static const expr *scaled(arena *a, double factor, const expr *e)
{
    return expr_binary(a, EXPR_MULTIPLY, expr_number(a, factor), e);
}

static double epsilon_of(dtype type)
{
    return type == DTYPE_F64 ? DBL_EPSILON : FLT_EPSILON;
}

static const value *require(claim_writer *w, requirement_kind kind, const array *subject, const value *failures)
{
    builder *b = &w->builder;
    return requirement_add(b, b->open[b->depth], &(requirement){kind, subject->name, w->at, failures});
}

/* largest max= when(abs(v[...]) < inf, abs(v[...])) */
static const value *largest_finite(claim_writer *w, const value *v)
{
    arena *a = w->builder.arena;
    nest *draft = draft_over_array(a, v);
    const expr *size = expr_unary(a, EXPR_ABS, read_over(w, draft, v, all_loops(draft)));
    const expr *is_finite = expr_binary(a, EXPR_LESS, size, expr_number(a, INFINITY));
    return reduce_to(w, draft, 0, "largest", v->array->type, REDUCE_MAX, expr_binary(a, EXPR_WHEN, is_finite, size));
}

/* The size of a nest's terms, by which it rounds even if they cancel: its body on the largest magnitudes of its reads,
 * with each sign a plus. An operation that is no sum or product counts as 0. */
static const value *size_of_terms(claim_writer *w, const nest *n)
{
    arena *a = w->builder.arena;
    nest *draft = ARENA_NEW(a, nest, 1);
    const tape body = tape_of_nest(a, n);
    const expr **sizes = ARENA_NEW(a, const expr *, body.count);
    for (int o = 0; o < body.count; o++) {
        const operation *op = &body.operations[o];
        const expr *left = sizes[op->operand[0]], *right = sizes[op->operand[1]];
        const bool divides_by_number = op->kind == EXPR_DIVIDE && body.operations[op->operand[1]].kind == EXPR_NUMBER;
        if (op->kind == EXPR_READ)
            sizes[o] = read_over(w, draft, largest_finite(w, n->references[op->reference].value), 0);
        else if (op->kind == EXPR_ADD || op->kind == EXPR_SUBTRACT)
            sizes[o] = expr_binary(a, EXPR_ADD, left, right);
        else if (op->kind == EXPR_MULTIPLY || divides_by_number)
            sizes[o] = expr_binary(a, op->kind, left, right);
        else if (op->kind == EXPR_NEGATE)
            sizes[o] = left;
        else
            sizes[o] = expr_number(a, op->kind == EXPR_NUMBER && isfinite(op->number) ? fabs(op->number) : 0);
    }

    /* The errors of a sum's terms add up as a random walk does. */
    double summed = 1;
    for (int l = 0; n->reduce == REDUCE_SUM && l < n->loop_count; l++)
        if (!(reference_loops(n->references) & LOOP_BIT(l)))
            summed *= (double)n->loops[l].extent;
    return reduce_to(w, draft, 0, "terms", DTYPE_F64, REDUCE_SUM, scaled(a, sqrt(summed), sizes[body.count - 1]));
}

static const value *symmetry_tolerance(claim_writer *w, const value *v, const nest *const *terms, int term_count,
                                       bool loosely)
{
    arena *a = w->builder.arena;
    const double epsilon = epsilon_of(v->array->type);
    nest *draft = ARENA_NEW(a, nest, 1);
    const expr *sum = scaled(a, loosely ? sqrt(epsilon) : ROUNDINGS_OF_RESULT * epsilon,
                             read_over(w, draft, largest_finite(w, v), 0));
    for (int k = 0; k < term_count && k + 2 < NEST_MAX_REFERENCES; k++) {
        const double rounding = ROUNDINGS_OF_TERMS * fmax(epsilon, epsilon_of(nest_compute_type(terms[k])));
        sum = expr_binary(a, EXPR_ADD, sum, scaled(a, rounding, read_over(w, draft, size_of_terms(w, terms[k]), 0)));
    }
    return reduce_to(w, draft, 0, "tolerance", v->array->type, REDUCE_SUM, sum);
}

/* failures = when(x, 0 == (x == y) + (abs(x - y) <= tolerance) + (x != x) * (y != y)), with y the image of x. Of two
 * elements that differ, one is not 0, so a sparse array is tested at its entries alone. */
const value *claim_test_symmetry(claim_writer *w, const value *v, const array *declared, const nest *const *terms,
                                 int term_count, bool loosely)
{
    arena *a = w->builder.arena;
    const value *tolerance = symmetry_tolerance(w, v, terms, term_count, loosely);
    nest *draft = draft_over_array(a, v);
    const expr *own = read_over(w, draft, v, all_loops(draft)), *allowed = read_over(w, draft, tolerance, 0);
    const expr *all_agree = expr_number(a, 1);

    requirement_kind kind = REQUIRE_SYMMETRY;
    const permutation_list *exchanges = &declared->symmetry->generators;
    for (const permutation *p = exchanges->members; p < exchanges->members + exchanges->count; p++) {
        if (p->sign < 0)
            kind = REQUIRE_ANTISYMMETRY;
        affine *subscripts = ARENA_NEW(a, affine, declared->rank);
        for (int axis = 0; axis < declared->rank; axis++)
            subscripts[axis] = affine_of_loop(p->to[axis]);
        const expr *image = scaled(a, p->sign, draft_read(a, draft, v, subscripts));
        const expr *gap = expr_unary(a, EXPR_ABS, expr_binary(a, EXPR_SUBTRACT, own, image));
        const expr *close = expr_binary(a, EXPR_ADD, expr_binary(a, EXPR_EQUAL, own, image),
                                        expr_binary(a, EXPR_LESS_EQUAL, gap, allowed));
        const expr *both_nan = expr_binary(a, EXPR_MULTIPLY, expr_binary(a, EXPR_NOT_EQUAL, own, own),
                                           expr_binary(a, EXPR_NOT_EQUAL, image, image));
        all_agree = expr_binary(a, EXPR_MULTIPLY, all_agree, expr_binary(a, EXPR_ADD, close, both_nan));
    }

    const expr *fails = expr_binary(a, EXPR_WHEN, own, expr_binary(a, EXPR_EQUAL, all_agree, expr_number(a, 0)));
    return require(w, kind, declared, reduce_to(w, draft, 0, "failures", v->array->type, REDUCE_SUM, fails));
}

/* Freivalds's test: if U'U is not the identity, then U'(U z) differs from z for all z outside a subspace. */
const value *claim_test_orthonormal(claim_writer *w, const orthonormal_value *claim, const value *earlier)
{
    arena *a = w->builder.arena;
    nest *draft = draft_over_array(a, claim->value);
    const loop_set summed = claim->summed_axes, kept = all_loops(draft) & ~summed;
    const expr *u = read_over(w, draft, claim->value, all_loops(draft));

    /* z = sin(1000 * sin(the vector's number + 1)), which has no pattern that an array is likely to share. */
    affine number = {.constant = 1};
    int64_t vectors = 1;
    for (int l = 0; l < draft->loop_count; l++)
        if (kept & LOOP_BIT(l)) {
            number.coefficient[l] = vectors;
            vectors *= draft->loops[l].extent;
        }
    const expr *noise = expr_unary(a, EXPR_SIN, scaled(a, 1000, expr_unary(a, EXPR_SIN, expr_index(a, &number))));
    const expr *z = read_over(w, draft, reduce_to(w, draft, kept, "probe", DTYPE_F64, REDUCE_SUM, noise), kept);

    /* The max keeps the optimizer from cancelling U against U here too. */
    const value *image =
        reduce_to(w, draft, summed, "image", DTYPE_F64, REDUCE_SUM, expr_binary(a, EXPR_MULTIPLY, u, z));
    const expr *opaque = expr_binary(a, EXPR_MAX, read_over(w, draft, image, summed), expr_number(a, -DBL_MAX));
    const value *back =
        reduce_to(w, draft, kept, "back", DTYPE_F64, REDUCE_SUM, expr_binary(a, EXPR_MULTIPLY, u, opaque));

    const dtype type = claim->value->array->type;
    const double allowed = ROUNDINGS_OF_VECTORS * epsilon_of(type) * (10 + sqrt((double)vectors));
    const expr *gap = expr_unary(a, EXPR_ABS, expr_binary(a, EXPR_SUBTRACT, read_over(w, draft, back, kept), z));
    const expr *fails =
        expr_binary(a, EXPR_EQUAL, expr_binary(a, EXPR_LESS_EQUAL, gap, expr_number(a, allowed)), expr_number(a, 0));
    if (earlier)
        fails = expr_binary(a, EXPR_MULTIPLY, fails, read_over(w, draft, earlier, 0));
    return require(w, REQUIRE_ORTHONORMAL, claim->value->array,
                   reduce_to(w, draft, 0, "failures", type, REDUCE_SUM, fails));
}
