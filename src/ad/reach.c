#include "ad/reach.h"

#include "ad/algebra.h"
#include "ad/substitute.h"
#include "loopnest/draft.h"
#include "loopnest/operations.h"

/* For one guard, which must stay small beside the product that it guards. */
enum { MAX_NESTS = 12, MAX_OPERATIONS = 128, MAX_NEW_READS = 24 };

typedef struct {
    const guarder *guarder;
    arena *arena;
    const zeros *known;
    nest *draft;
    int nests_left;
} tracer;

/* A part of the maker's body, at the point that writes this element. */
static const expr *moved(tracer *t, const nest *maker, const expr *e, const affine *element)
{
    affine images[NEST_MAX_LOOPS];
    for (int l = 0; l < maker->loop_count; l++) /* a maker that sums is traced in a draft with its own loops */
        images[l] = affine_of_loop(l);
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

static bool sums(const nest *n)
{
    return reference_loops(&n->references[0]) != all_loops(n);
}

/* A sum costs a pass over its weights. That is spent on the user's masks, but not on each ReLU or on a Jacobian. */
static bool can_follow(const tracer *t, const nest *maker, const reference *r)
{
    return maker && maker->derived && t->nests_left > 0 && reference_covers_array(&maker->references[0], maker) &&
           (!sums(maker) || (t->known[r->value->id].kind == ZEROS_MASKED && !t->known[r->value->id].has_identity)) &&
           (maker->accumulates || !maker->base) && !maker->stored_count && reference_leaving_axis(r, t->draft) < 0 &&
           is_small(maker->body, &(int){0});
}

static const expr *trace_body(tracer *t, const nest *maker, const affine *element)
{
    if (maker->body->kind == EXPR_NUMBER)
        return expr_number(t->arena, maker->body->number != 0);
    const body_zeros b = zeros_of_body(t->arena, t->known, maker, false, NULL);
    return trace_operation(t, maker, &b, b.tape.count - 1, element);
}

static const expr *trace_point(tracer *t, const nest *maker, const affine *element)
{
    arena *a = t->arena;
    const expr *reached = trace_body(t, maker, element);
    for (int c = 0; c < maker->constraint_count; c++) {
        const expr *form = moved(t, maker, expr_index(a, &maker->constraints[c]), element);
        reached = algebra_multiply(a, reached, expr_binary(a, EXPR_GREATER_EQUAL, form, expr_number(a, 0)));
    }
    return reached;
}

/* Counts the ways in an array of its own, with only the axes that they depend on. Returns NULL past a limit. */
static const expr *trace_sum(tracer *t, const nest *maker, const affine *element)
{
    arena *a = t->guarder->expansion->arena;
    nest *outer = t->draft, *draft = draft_of_nest(t->arena, maker);
    t->draft = draft;
    draft->body = trace_body(t, maker, maker->references[0].subscripts);
    t->draft = outer;

    const tape body = tape_of_nest(t->arena, draft);
    loop_set loops = body.operations[body.count - 1].loops;
    for (int c = 0; c < maker->constraint_count; c++)
        loops |= affine_loops(&maker->constraints[c]);
    loops &= reference_loops(&maker->references[0]);
    const array *of = maker->references[0].value->array;
    const value *ways = guard_add_nest(t->guarder, draft, draft_array_over(a, draft, loops, of->name, of->type), "ways",
                                       draft_lone_subscripts(a, loops), draft->body);
    if (!ways)
        return NULL;

    affine images[NEST_MAX_LOOPS], *subscripts = ARENA_NEW(a, affine, ways->array->rank);
    substitute_images(maker, element, images);
    for (int axis = 0; loops; loops &= loops - 1)
        subscripts[axis++] = images[__builtin_ctz(loops)];
    return is_nonzero(t->arena, draft_read(t->arena, outer, ways, subscripts));
}

static const expr *trace_element(tracer *t, const expr *read)
{
    arena *a = t->arena;
    const reference r = t->draft->references[read->reference];
    const nest *maker = t->known[r.value->id].sum;
    if (!can_follow(t, maker, &r))
        return is_nonzero(a, read);
    t->nests_left--;

    const expr *reached = sums(maker) ? trace_sum(t, maker, r.subscripts) : trace_point(t, maker, r.subscripts);
    if (!reached)
        return is_nonzero(a, read);
    return maker->base ? algebra_add(a, reached, trace_element(t, draft_read(a, t->draft, maker->base, r.subscripts)))
                       : reached;
}

const expr *reach_of_element(const guarder *g, nest *draft, const expr *read)
{
    const reference r = draft->references[read->reference];
    tracer t = {g, g->scratch, g->known, draft, MAX_NESTS};
    if (!can_follow(&t, g->known[r.value->id].sum, &r))
        return read;
    const int before = draft->reference_count;
    const expr *reached = trace_element(&t, read);
    return draft->reference_count - before <= MAX_NEW_READS ? reached : read;
}
