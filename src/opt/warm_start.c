/* The solver for t = b + J t would start at b. The outer block carries b' and t' - b' from its last pass, both over
 * max|b'| so that no square overflows. The solver starts at b + w (t' - b'), where w b' is the multiple of b' that is
 * nearest to b. If J is the same, it then has only b - w b' left to solve for, which is no longer than b. */
#include "opt/warm_start.h"

#include "ad/algebra.h"
#include "loopnest/builder.h"
#include "loopnest/draft.h"

#include <float.h>

typedef struct {
    builder builder;
    position at; /* of the solver */
    bool changed;
} warmer;

static nest *add_nest(warmer *w, block *to, const nest *draft, reference left, const expr *body)
{
    nest *n = draft_finish(w->builder.arena, draft, left, body, 0, NULL);
    n->at = w->at;
    block_append(w->builder.arena, to, statement_of_nest(n));
    return n;
}

static const array *new_array(warmer *w, const array *model, const char *name, const char *role)
{
    return builder_new_array(&w->builder, model, arena_format(w->builder.arena, "%s_%s", name, role));
}

/* NULL stands for zeros. */
static const expr *read_whole(arena *a, nest *draft, const value *v)
{
    return v ? draft_read(a, draft, v, draft->references[0].subscripts) : NULL;
}

static const expr *read_scalar(arena *a, nest *draft, const value *v)
{
    return draft_read(a, draft, v, ARENA_NEW(a, affine, 0));
}

/* A scalar that starts at 0. */
static const value *start_total(warmer *w, block *to, const array *like, const char *role)
{
    arena *a = w->builder.arena;
    const array *holder = new_array(w, &(array){.shape = like->shape, .type = like->type}, like->name, role);
    nest *draft = draft_over_array(a, builder_new_value(&w->builder, holder));
    return add_nest(w, to, draft, draft->references[0], expr_number(a, 0))->references[0].value;
}

static void add_to_total(warmer *w, block *to, const value **total, reduction reduce, nest *draft, const expr *body)
{
    const reference left = {builder_new_value(&w->builder, (*total)->array), ARENA_NEW(w->builder.arena, affine, 0)};
    nest *n = add_nest(w, to, draft, left, body);
    n->reduce = reduce;
    n->accumulates = true;
    n->base = *total;
    *total = left.value;
}

/* An array that starts as zeros. */
static carried_value carry(warmer *w, repetition *outer, const array *like, const char *role)
{
    const array *holder = new_array(w, like, like->name, role);
    const carried_value c = {.inside = builder_new_value(&w->builder, holder),
                             .next = builder_new_value(&w->builder, holder),
                             .final = builder_new_value(&w->builder, holder)};
    return *ARENA_PUSH(w->builder.arena, outer->carried, outer->carried_count) = c;
}

/* next = (minuend - subtrahend) / scale. */
static void hand_on(warmer *w, block *to, const value *next, const value *minuend, const value *subtrahend,
                    const value *scale)
{
    arena *a = w->builder.arena;
    nest *draft = draft_over_array(a, next);
    const double least = scale->array->type == DTYPE_F32 ? FLT_MIN : DBL_MIN;
    const expr *divisor = expr_binary(a, EXPR_MAX, read_scalar(a, draft, scale), expr_number(a, least));
    const expr *difference =
        algebra_add(a, read_whole(a, draft, minuend), algebra_negate(a, read_whole(a, draft, subtrahend)));
    add_nest(w, to, draft, draft->references[0], algebra_divide(a, difference, divisor));
}

/* Gives w, and hands b on. The scale is max|b|. */
static const value *add_weight(warmer *w, block *to, repetition *outer, const repetition *cold, const value **scale)
{
    arena *a = w->builder.arena;
    const array *first = cold->carried->inside->array;
    const value *overlap = start_total(w, to, first, "overlap"), *length = start_total(w, to, first, "length");
    *scale = start_total(w, to, first, "scale");
    for (const carried_value *c = cold->carried; c < cold->carried + cold->carried_count; c++) {
        nest *draft = c->initial ? draft_over_array(a, c->initial) : NULL;
        if (draft)
            add_to_total(w, to, scale, REDUCE_MAX, draft, expr_unary(a, EXPR_ABS, read_whole(a, draft, c->initial)));
    }
    for (const carried_value *c = cold->carried; c < cold->carried + cold->carried_count; c++) {
        if (!c->initial)
            continue;
        const carried_value side = carry(w, outer, c->inside->array, "last_side");
        nest *draft = draft_over_array(a, c->initial);
        const expr *last = read_whole(a, draft, side.inside), *own = read_whole(a, draft, c->initial);
        add_to_total(w, to, &overlap, REDUCE_SUM, draft, algebra_multiply(a, last, own));
        add_to_total(w, to, &length, REDUCE_SUM, draft, algebra_multiply(a, last, last));
        hand_on(w, to, side.next, c->initial, NULL, *scale);
    }
    nest *draft = draft_over_array(a, builder_new_value(&w->builder, overlap->array));
    const expr *divisor = expr_binary(a, EXPR_MAX, read_scalar(a, draft, length), expr_number(a, 1)); /* b' may be 0 */
    const expr *weight = algebra_divide(a, read_scalar(a, draft, overlap), divisor);
    return add_nest(w, to, draft, draft->references[0], weight)->references[0].value;
}

/* The solver is a copy of `cold`, and carries the same values first. */
static void add_solver(warmer *w, repetition *outer, repetition *solver, const repetition *cold, block *to)
{
    arena *a = w->builder.arena;
    w->at = solver->at;
    const value *scale, *weight = add_weight(w, to, outer, cold, &scale);
    carried_value *gains = ARENA_NEW(a, carried_value, cold->carried_count);
    for (int k = 0; k < cold->carried_count; k++) {
        const carried_value *c = &cold->carried[k];
        gains[k] = carry(w, outer, c->inside->array, "last_gain");
        solver->carried[k].initial = builder_new_value(&w->builder, c->inside->array);
        nest *draft = draft_over_array(a, solver->carried[k].initial);
        const expr *guess = algebra_multiply(a, read_scalar(a, draft, weight), read_whole(a, draft, gains[k].inside));
        add_nest(w, to, draft, draft->references[0], algebra_add(a, read_whole(a, draft, c->initial), guess));
    }
    block_append(a, to, statement_of_repetition(solver));
    for (int k = 0; k < cold->carried_count; k++)
        hand_on(w, to, gains[k].next, cold->carried[k].final, cold->carried[k].initial, scale);
    w->changed = true;
}

static block warm_block(warmer *w, repetition *outer, const block *b);

static repetition *warm_inside(warmer *w, const repetition *old)
{
    repetition *r = ARENA_COPY(w->builder.arena, old, 1);
    r->carried = NULL;
    r->carried_count = 0;
    for (int c = 0; c < old->carried_count; c++) /* in a list that can grow */
        *ARENA_PUSH(w->builder.arena, r->carried, r->carried_count) = old->carried[c];
    r->body = warm_block(w, r, &old->body);
    return r;
}

static block warm_block(warmer *w, repetition *outer, const block *b)
{
    /* A block that is reversed would have to keep the guesses in its snapshots. */
    const bool can_carry = outer && !outer->record && outer->passes > 1;
    block warmed = {0};
    for (int k = 0; k < b->count; k++) {
        statement own = b->statements[k];
        const repetition *old = own.kind == STATEMENT_REPETITION ? own.repetition : NULL;
        if (old)
            own.repetition = warm_inside(w, old);
        if (can_carry && old && old->fixpoint && old->fixpoint->of_derivative)
            add_solver(w, outer, own.repetition, old, &warmed);
        else
            block_append(w->builder.arena, &warmed, own);
    }
    return warmed;
}

const program *warm_start(arena *a, const program *p)
{
    warmer w = {.builder = builder_start(a, p)};
    w.builder.program->body = warm_block(&w, NULL, &p->body);
    return w.changed ? w.builder.program : p;
}
