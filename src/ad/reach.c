#include "ad/reach.h"

#include "ad/algebra.h"
#include "ad/substitute.h"
#include "loopnest/draft.h"
#include "loopnest/operations.h"

/* For one guard, which must stay small beside the product that it guards. */
enum { MAX_NESTS = 12, MAX_OPERATIONS = 128, MAX_NEW_READS = 24 };

typedef struct {
    arena *arena;
    const zeros *known;
    nest *draft;
    int nests_left;
} tracer;

/* A part of the maker's body, at the point that writes this element. */
static const expr *moved(tracer *t, const nest *maker, const expr *e, const affine *element)
{
    affine images[NEST_MAX_LOOPS];
    substitute_images(maker, element, images);
    return substitute(t->arena, t->draft, maker, e, images);
}

static const expr *is_nonzero(arena *a, const expr *e)
{
    return expr_has(e->kind, OP_COMPARISON) ? e : expr_binary(a, EXPR_NOT_EQUAL, e, expr_number(a, 0));
}

static const expr *trace_element(tracer *t, const expr *read);

/* Each of these gives a number that is 0 where no way leads, and else positive. */
static const expr *trace_operation(tracer *t, const nest *maker, const body_zeros *b, int k, const affine *element)
{
    arena *a = t->arena;
    const operation *op = &b->tape.operations[k];
    if (!b->operations[k].kind)
        return expr_number(a, 1);
    if (op->kind == EXPR_READ)
        return trace_element(t, moved(t, maker, b->nodes[k], element));
    if (op->kind == EXPR_EQUAL)
        return moved(t, maker, b->nodes[k], element);

    const expr *first = op->kind == EXPR_WHEN ? is_nonzero(a, moved(t, maker, b->nodes[op->operand[0]], element))
                                              : trace_operation(t, maker, b, op->operand[0], element);
    if (op->kind == EXPR_DIVIDE || expr_operand_count(op->kind) == 1)
        return first;
    const expr *second = trace_operation(t, maker, b, op->operand[1], element);
    return op->kind == EXPR_ADD || op->kind == EXPR_SUBTRACT ? algebra_add(a, first, second)
                                                             : algebra_multiply(a, first, second);
}

static bool is_small(const expr *e, int *operations)
{
    bool fits = ++*operations <= MAX_OPERATIONS;
    for (int k = 0; fits && k < expr_operand_count(e->kind); k++)
        fits = is_small(e->operand[k], operations);
    return fits;
}

static bool can_follow(const tracer *t, const nest *maker, const reference *r)
{
    return maker && maker->derived && t->nests_left > 0 && reference_covers_array(&maker->references[0], maker) &&
           reference_loops(&maker->references[0]) == all_loops(maker) && (maker->accumulates || !maker->base) &&
           !maker->stored_count && reference_leaving_axis(r, t->draft) < 0 && is_small(maker->body, &(int){0});
}

static const expr *trace_element(tracer *t, const expr *read)
{
    arena *a = t->arena;
    const reference r = t->draft->references[read->reference];
    const nest *maker = t->known[r.value->id].sum;
    if (!can_follow(t, maker, &r))
        return is_nonzero(a, read);
    t->nests_left--;

    const body_zeros b = zeros_of_body(a, t->known, maker, false, NULL);
    const expr *reached = maker->body->kind == EXPR_NUMBER
                              ? expr_number(a, maker->body->number != 0)
                              : trace_operation(t, maker, &b, b.tape.count - 1, r.subscripts);
    for (int c = 0; c < maker->constraint_count; c++) {
        const expr *form = moved(t, maker, expr_index(a, &maker->constraints[c]), r.subscripts);
        reached = algebra_multiply(a, reached, expr_binary(a, EXPR_GREATER_EQUAL, form, expr_number(a, 0)));
    }
    return maker->base ? algebra_add(a, reached, trace_element(t, draft_read(a, t->draft, maker->base, r.subscripts)))
                       : reached;
}

const expr *reach_of_element(arena *a, const zeros *known, nest *draft, const expr *read)
{
    const reference r = draft->references[read->reference];
    tracer t = {a, known, draft, MAX_NESTS};
    if (!can_follow(&t, known[r.value->id].sum, &r))
        return read;
    const int before = draft->reference_count;
    const expr *reached = trace_element(&t, read);
    return draft->reference_count - before <= MAX_NEW_READS ? reached : read;
}
