/* The solver for t = b + J t would start at b. The outer block carries (t - b) / max|b| from its last pass, and the
 * solver starts at b plus that times the new max|b|. So a right side that shrinks, or becomes 0, starts no worse. */
#include "ad/warm_start.h"

#include "ad/algebra.h"
#include "ad/expansion.h"
#include "loopnest/draft.h"

#include <float.h>

typedef struct {
    expansion maker;
    bool changed;
} warmer;

static nest *add_nest(warmer *w, block *to, const nest *draft, reference left, const expr *body)
{
    nest *n = draft_finish(w->maker.arena, draft, left, body, 0, NULL);
    n->at = w->maker.at;
    *ARENA_PUSH(w->maker.arena, to->statements, to->count) = (statement){.kind = STATEMENT_NEST, .nest = n};
    return n;
}

static const array *new_array(warmer *w, const array *model, const char *name, const char *role)
{
    return expansion_new_array(&w->maker, model, arena_format(w->maker.arena, "%s_%s", name, role));
}

/* NULL stands for zeros. */
static const expr *read_whole(arena *a, nest *draft, const value *v)
{
    return v ? draft_read(a, draft, v, draft->references[0].subscripts) : NULL;
}

static const value *add_scale(warmer *w, const repetition *solver, block *to)
{
    arena *a = w->maker.arena;
    const array *first = solver->carried->inside->array;
    const array *holder = new_array(w, &(array){.shape = first->shape, .type = first->type}, first->name, "scale");
    nest *start = draft_over_array(a, expansion_new_value(&w->maker, holder));
    const value *scale = add_nest(w, to, start, start->references[0], expr_number(a, 0))->references[0].value;
    for (const carried_value *c = solver->carried; c < solver->carried + solver->carried_count; c++) {
        if (!c->initial)
            continue;
        nest *draft = draft_over_array(a, c->initial);
        const reference left = {expansion_new_value(&w->maker, holder), start->references[0].subscripts};
        nest *larger = add_nest(w, to, draft, left, expr_unary(a, EXPR_ABS, read_whole(a, draft, c->initial)));
        larger->reduce = REDUCE_MAX;
        larger->accumulates = true;
        larger->base = scale;
        scale = left.value;
    }
    return scale;
}

/* Its unknowns come first among what it carries. */
static void add_solver(warmer *w, repetition *outer, repetition *solver, int unknowns, block *to)
{
    arena *a = w->maker.arena;
    w->maker.at = solver->at;
    const value *scale = add_scale(w, solver, to);
    const carried_value *cold = solver->carried;
    const int first = outer->carried_count;
    solver->carried = ARENA_COPY(a, cold, solver->carried_count);
    for (int k = 0; k < unknowns; k++) {
        const array *of = cold[k].inside->array, *holder = new_array(w, of, of->name, "last");
        const carried_value last = {.inside = expansion_new_value(&w->maker, holder),
                                    .next = expansion_new_value(&w->maker, holder),
                                    .final = expansion_new_value(&w->maker, holder)};
        *ARENA_PUSH(a, outer->carried, outer->carried_count) = last;
        solver->carried[k].initial = expansion_new_value(&w->maker, of);
        nest *draft = draft_over_array(a, solver->carried[k].initial);
        const expr *guess = algebra_multiply(a, read_whole(a, draft, scale), read_whole(a, draft, last.inside));
        add_nest(w, to, draft, draft->references[0], algebra_add(a, read_whole(a, draft, cold[k].initial), guess));
    }
    *ARENA_PUSH(a, to->statements, to->count) = (statement){.kind = STATEMENT_REPETITION, .repetition = solver};
    for (int k = 0; k < unknowns; k++) {
        nest *draft = draft_over_array(a, outer->carried[first + k].next);
        const double least = scale->array->type == DTYPE_F32 ? FLT_MIN : DBL_MIN;
        const expr *divisor = expr_binary(a, EXPR_MAX, read_whole(a, draft, scale), expr_number(a, least));
        const expr *gained = algebra_add(a, read_whole(a, draft, cold[k].final),
                                         algebra_negate(a, read_whole(a, draft, cold[k].initial)));
        add_nest(w, to, draft, draft->references[0], algebra_divide(a, gained, divisor));
    }
    w->changed = true;
}

static block warm_block(warmer *w, repetition *outer, const block *b);

static repetition *warm_inside(warmer *w, const repetition *old)
{
    repetition *r = ARENA_COPY(w->maker.arena, old, 1);
    r->carried = NULL;
    r->carried_count = 0;
    for (int c = 0; c < old->carried_count; c++) /* in a list that can grow */
        *ARENA_PUSH(w->maker.arena, r->carried, r->carried_count) = old->carried[c];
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
            add_solver(w, outer, own.repetition, old->carried_count, &warmed);
        else
            *ARENA_PUSH(w->maker.arena, warmed.statements, warmed.count) = own;
    }
    return warmed;
}

const program *warm_start(arena *a, const program *p)
{
    warmer w = {.maker = expansion_start(a, p, NULL)};
    w.maker.program->body = warm_block(&w, NULL, &p->body);
    return w.changed ? w.maker.program : p;
}
