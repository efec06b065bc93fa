#include "opt/claim_tests.h"

#include "loopnest/draft.h"
#include "loopnest/requirement.h"
#include "loopnest/tape.h"

#include <float.h>
#include <math.h>

/* What rounding may do, in units of the type's epsilon. */
enum { ROUNDINGS_OF_RESULT = 1000, ROUNDINGS_OF_TERMS = 16, ROUNDINGS_OF_VECTORS = 100 };

/* An element must agree with its image to one part in so many of their own terms, which are traced through a few reads.
 */
enum { PARTS_OF_OWN_TERMS = 1024, MAX_TRACED_READS = 64 };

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

/* largest[...] max= when(abs(v[...]) < inf, abs(v[...])), which keeps some axes. */
static const value *largest_finite(claim_writer *w, const value *v, loop_set axes)
{
    arena *a = w->builder.arena;
    nest *draft = draft_over_array(a, v);
    const expr *size = expr_unary(a, EXPR_ABS, read_over(w, draft, v, all_loops(draft)));
    const expr *is_finite = expr_binary(a, EXPR_LESS, size, expr_number(a, INFINITY));
    return reduce_to(w, draft, axes, "largest", v->array->type, REDUCE_MAX, expr_binary(a, EXPR_WHEN, is_finite, size));
}

static bool is_sum_or_product(const tape *body, const operation *op)
{
    if (op->kind == EXPR_DIVIDE)
        return body->operations[op->operand[1]].kind == EXPR_NUMBER;
    return op->kind == EXPR_READ || op->kind == EXPR_NUMBER || op->kind == EXPR_NEGATE || op->kind == EXPR_ADD ||
           op->kind == EXPR_SUBTRACT || op->kind == EXPR_MULTIPLY;
}

/* The size of a nest's terms, by which it rounds even if they cancel: its body on the sizes of its reads, with each
 * sign a plus. An operation that is no sum or product counts as 0. */
static const expr *size_of_terms(arena *a, const nest *n, const tape *body, const expr *const *of_reads)
{
    const expr **sizes = ARENA_NEW(a, const expr *, body->count);
    for (int o = 0; o < body->count; o++) {
        const operation *op = &body->operations[o];
        const expr *left = sizes[op->operand[0]], *right = sizes[op->operand[1]];
        if (op->kind == EXPR_READ)
            sizes[o] = of_reads[op->reference];
        else if (op->kind == EXPR_NUMBER || !is_sum_or_product(body, op))
            sizes[o] = expr_number(a, op->kind == EXPR_NUMBER && isfinite(op->number) ? fabs(op->number) : 0);
        else if (op->kind == EXPR_NEGATE)
            sizes[o] = left;
        else
            sizes[o] = expr_binary(a, op->kind == EXPR_SUBTRACT ? EXPR_ADD : op->kind, left, right);
    }

    /* The errors of a sum's terms add up as a random walk does. */
    double summed = 1;
    for (int l = 0; n->reduce == REDUCE_SUM && l < n->loop_count; l++)
        if (!(reference_loops(n->references) & LOOP_BIT(l)))
            summed *= (double)n->loops[l].extent;
    return scaled(a, sqrt(summed), sizes[body->count - 1]);
}

static const value *largest_term(claim_writer *w, const nest *n)
{
    arena *a = w->builder.arena;
    nest *draft = ARENA_NEW(a, nest, 1);
    const tape body = tape_of_nest(a, n);
    const expr *of_reads[NEST_MAX_REFERENCES] = {0};
    for (const operation *op = body.operations; op < body.operations + body.count; op++)
        if (op->kind == EXPR_READ)
            of_reads[op->reference] = read_over(w, draft, largest_finite(w, n->references[op->reference].value, 0), 0);
    return reduce_to(w, draft, 0, "terms", DTYPE_F64, REDUCE_SUM, size_of_terms(a, n, &body, of_reads));
}

/* Finds the size of one element's terms. A small row may be all rounding, as in Q'SQ with a singular S, so the rows are
 * those of the arrays that the sums and products began with. */
typedef struct {
    claim_writer *writer;
    nest *draft;
    int reads_left;
} term_tracer;

static bool can_trace(const term_tracer *t, const statement *maker)
{
    if (!maker || maker->kind != STATEMENT_NEST || maker->nest->reduce != REDUCE_SUM ||
        maker->nest->reference_count > t->reads_left)
        return false;
    const tape body = tape_of_nest(t->writer->builder.arena, maker->nest);
    for (int o = 0; o < body.count; o++)
        if (!is_sum_or_product(&body, &body.operations[o]))
            return false;
    return true;
}

/* The loop that runs over the whole of this axis and nothing else, as a set; or the empty set. */
static loop_set loop_along(const nest *n, const reference *r, int axis)
{
    for (int l = 0; l < n->loop_count; l++) {
        const affine lone = affine_of_loop(l);
        if (affine_equal(&r->subscripts[axis], &lone) && n->loops[l].extent == r->value->array->shape[axis])
            return LOOP_BIT(l);
    }
    return 0;
}

/* `along` has for each axis the draft's loop that names the element, or none if it may be any. */
static const expr *largest_in_row(const term_tracer *t, const value *v, const loop_set *along)
{
    for (int axis = 0; axis < v->array->rank; axis++)
        if (along[axis])
            return read_over(t->writer, t->draft, largest_finite(t->writer, v, LOOP_BIT(axis)), along[axis]);
    return read_over(t->writer, t->draft, largest_finite(t->writer, v, 0), 0);
}

/* `held` has the elements of `v`. What cannot be traced counts with its largest element. */
static const expr *size_of_element(term_tracer *t, const value *v, const value *held, const loop_set *along)
{
    arena *a = t->writer->builder.arena;
    const statement *maker = t->writer->makers[v->id];
    if (!maker || maker->kind == STATEMENT_CALL)
        return largest_in_row(t, held, along);
    if (!can_trace(t, maker))
        return largest_in_row(t, held, (const loop_set[ARRAY_MAX_RANK]){0});
    const nest *n = maker->nest;
    t->reads_left -= n->reference_count;

    loop_set of_loops[NEST_MAX_LOOPS] = {0};
    for (int axis = 0; axis < v->array->rank; axis++) {
        const loop_set own = loop_along(n, n->references, axis);
        if (own)
            of_loops[__builtin_ctz(own)] = along[axis];
    }

    const tape body = tape_of_nest(a, n);
    const expr **of_reads = ARENA_NEW(a, const expr *, n->reference_count);
    for (const operation *op = body.operations; op < body.operations + body.count; op++) {
        if (op->kind != EXPR_READ)
            continue;
        const reference *read = &n->references[op->reference];
        loop_set of_axes[ARRAY_MAX_RANK] = {0};
        for (int axis = 0; axis < read->value->array->rank; axis++) {
            const loop_set own = loop_along(n, read, axis);
            of_axes[axis] = own ? of_loops[__builtin_ctz(own)] : 0;
        }
        of_reads[op->reference] = size_of_element(t, read->value, read->value, of_axes);
    }

    const expr *size = size_of_terms(a, n, &body, of_reads);
    return n->base ? expr_binary(a, EXPR_ADD, size, size_of_element(t, n->base, n->base, along)) : size;
}

/* The gap that an element and its image may have for their own size, whatever the array holds elsewhere. */
static const expr *own_tolerance(term_tracer t, const value *v, const value *written, const permutation *p)
{
    arena *a = t.writer->builder.arena;
    const expr *sizes[2];
    for (int side = 0; side < 2; side++) {
        loop_set along[ARRAY_MAX_RANK] = {0};
        for (int axis = 0; axis < v->array->rank; axis++)
            if (p->to[axis] != axis)
                along[axis] = LOOP_BIT(side ? p->to[axis] : axis);
        term_tracer fresh = t;
        sizes[side] = size_of_element(&fresh, written, v, along);
    }
    return scaled(a, 1.0 / PARTS_OF_OWN_TERMS, expr_binary(a, EXPR_MAX, sizes[0], sizes[1]));
}

/* Half the digits may differ after a solver, or many passes of a block. */
static const value *symmetry_tolerance(claim_writer *w, const value *v, const nest *const *terms, int term_count)
{
    const bool loosely = w->builder.depth || !term_count;
    arena *a = w->builder.arena;
    const double epsilon = epsilon_of(v->array->type);
    nest *draft = ARENA_NEW(a, nest, 1);
    const expr *sum = scaled(a, loosely ? sqrt(epsilon) : ROUNDINGS_OF_RESULT * epsilon,
                             read_over(w, draft, largest_finite(w, v, 0), 0));
    for (int k = 0; k < term_count && k + 2 < NEST_MAX_REFERENCES; k++) {
        const double rounding = ROUNDINGS_OF_TERMS * fmax(epsilon, epsilon_of(nest_compute_type(terms[k])));
        sum = expr_binary(a, EXPR_ADD, sum, scaled(a, rounding, read_over(w, draft, largest_term(w, terms[k]), 0)));
    }
    return reduce_to(w, draft, 0, "tolerance", v->array->type, REDUCE_SUM, sum);
}

/* failures = when(x, 0 == (x == y) + (abs(x - y) <= tolerance) + (x != x) * (y != y)), with y the image of x. Of two
 * elements that differ, one is not 0, so a sparse array is tested at its entries alone. */
const value *claim_test_symmetry(claim_writer *w, const value *v, const value *written, const array *declared,
                                 const nest *const *terms, int term_count)
{
    arena *a = w->builder.arena;
    const value *tolerance = symmetry_tolerance(w, v, terms, term_count);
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
        const expr *is_within = expr_binary(a, EXPR_LESS_EQUAL, gap, allowed);

        /* In a block, the rows that a pass starts with may be the rounding of an earlier one. */
        if (!w->builder.depth) {
            const term_tracer t = {w, draft, MAX_TRACED_READS / exchanges->count};
            const expr *is_far = expr_binary(a, EXPR_GREATER, gap, own_tolerance(t, v, written, p));
            is_within = expr_binary(a, EXPR_GREATER, is_within, is_far);
        }

        const expr *close = expr_binary(a, EXPR_ADD, expr_binary(a, EXPR_EQUAL, own, image), is_within);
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
