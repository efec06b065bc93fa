#include "ad/rules/fixpoint_rule.h"

#include "ad/pass.h"
#include "ad/untouched.h"
#include "loopnest/draft.h"

static const double LOOSEST_TOLERANCE = 1e-3;

/* The round at the fixed point. It reads the block's `final` values for z. */
typedef struct {
    const sweep *sweep;
    const repetition *block;
    activity activity;
    pass pass;
    int last; /* the place of its last statement */
    const convergence *goal;
} linearization;

static sensitivity stored(const value *v)
{
    return (sensitivity){.stored = v};
}

static const value *new_scalar(expansion *x, const repetition *r, const char *role)
{
    const array model = {.shape = ARENA_NEW(x->arena, int64_t, 0), .type = r->carried->final->array->type};
    return expansion_new_value(
        x, expansion_new_array(x, &model, arena_format(x->arena, "%s_%s", r->fixpoint->name, role)));
}

/* The largest magnitude of what settles, but at least 1. */
static const value *add_size(expansion *x, const repetition *r)
{
    arena *a = x->arena;
    const value *size = new_scalar(x, r, "size");
    nest *start = draft_over_array(a, size);
    if (!expansion_emit(x, start, start->references[0], expr_number(a, 1), 0, NULL))
        return NULL;
    for (const carried_value *c = r->carried; c < r->carried + r->carried_count; c++) {
        if (!c->settles)
            continue;
        nest *draft = draft_over_array(a, c->final);
        const expr *own = expr_unary(a, EXPR_ABS, draft_read(a, draft, c->final, draft->references[0].subscripts));
        const reference left = {expansion_new_value(x, size->array), start->references[0].subscripts};
        nest *larger = expansion_emit(x, draft, left, own, 0, size);
        if (!larger)
            return NULL;
        larger->reduce = REDUCE_MAX;
        size = left.value;
    }
    return size;
}

/* A derivative has a scale of its own, so its tolerance is relative: as tight as the block's is beside z. */
static const convergence *add_goal(expansion *x, const repetition *r)
{
    arena *a = x->arena;
    convergence *goal = ARENA_COPY(a, r->fixpoint, 1);
    goal->of_derivative = goal->relative = true;
    if (r->fixpoint->relative)
        return goal;
    const value *size = add_size(x, r), *tolerance = new_scalar(x, r, "tolerance");
    if (!size)
        return NULL;
    nest *draft = draft_over_array(a, tolerance);
    affine *none = draft->references[0].subscripts;
    const expr *own = goal->given ? draft_read(a, draft, goal->given, none) : expr_number(a, goal->tolerance);
    const expr *share = expr_binary(a, EXPR_DIVIDE, own, draft_read(a, draft, size, none));
    goal->given = tolerance;
    return expansion_emit(x, draft, draft->references[0],
                          expr_binary(a, EXPR_MIN, share, expr_number(a, LOOSEST_TOLERANCE)), 0, NULL)
               ? goal
               : NULL;
}

/* Whether one round's derivative reaches the next through it. */
static bool recurs(const linearization *at, const carried_value *c)
{
    return activity_is_varied(&at->activity, c->inside) && activity_is_useful(&at->activity, c->inside);
}

/* Elements that no round writes, such as a boundary's, are no unknowns: they are those of the start. */
static const value *add_state(const linearization *at, const carried_value *c, const value *untouched)
{
    expansion *x = at->sweep->expansion;
    arena *a = x->arena;
    if (!untouched)
        return c->final;
    nest *draft = draft_over_array(a, expansion_new_value(x, c->final->array));
    affine *whole = draft->references[0].subscripts;
    const expr *stays = draft_read(a, draft, untouched, whole);
    const expr *moves = expr_binary(a, EXPR_SUBTRACT, expr_number(a, 1), stays);
    const expr *body = expr_binary(a, EXPR_WHEN, moves, draft_read(a, draft, c->final, whole));
    if (c->initial)
        body =
            expr_binary(a, EXPR_ADD, body, expr_binary(a, EXPR_WHEN, stays, draft_read(a, draft, c->initial, whole)));
    return expansion_emit(x, draft, draft->references[0], body, 0, NULL) ? draft->references[0].value : NULL;
}

static bool linearize(linearization *at)
{
    expansion *x = at->sweep->expansion;
    const repetition *r = at->block;
    const value **untouched = ARENA_NEW(x->arena, const value *, r->carried_count);
    for (int k = 0; k < r->carried_count; k++)
        if (recurs(at, &r->carried[k]) && !untouched_elements(x, r, &r->carried[k], &untouched[k]))
            return false;
    at->goal = add_goal(x, r);
    at->pass = pass_start(x);
    for (int k = 0; k < r->carried_count; k++) {
        const value *state = add_state(at, &r->carried[k], untouched[k]);
        if (!state)
            return false;
        copier_bind(&at->pass.copier, r->carried[k].inside, state);
    }
    if (!at->goal || !pass_copy(&at->pass, &r->body))
        return false;
    at->last = x->made.count - 1;
    return true;
}

static const value *next_of(const linearization *at, int k)
{
    return copier_image(&at->pass.copier, at->block->carried[k].next);
}

/* A sweep over the round starts at one of these two for each carried value, and ends at the other. */
static const value *source_of(const linearization *at, int k)
{
    return at->sweep->forward ? at->block->carried[k].final : next_of(at, k);
}

static const value *target_of(const linearization *at, int k)
{
    return at->sweep->forward ? next_of(at, k) : at->block->carried[k].final;
}

static sweep sweep_round(const linearization *at, const shares *seeds)
{
    sweep inner = sweep_of_pass(at->sweep, at->sweep->forward, at->pass.first);
    inner.last = at->last;
    for (int k = 0; k < seeds->count; k++)
        sweep_seed(&inner, seeds->items[k].value, seeds->items[k].sensitivity);
    return inner;
}

/* Makes b + J t the `next` of t. */
static bool hand_on(const linearization *at, const sweep *inner, carried_value *unknown, int k)
{
    const value *v = at->block->carried[k].final;
    const sensitivity *moved = sweep_find(inner, target_of(at, k), NULL);
    nest *draft = moved ? sensitivity_draft_over(inner, v) : NULL;
    if (!draft)
        return false;
    const reference whole = draft->references[0];
    const expr *body = sensitivity_read(inner, moved, draft, whole);
    if (unknown->initial)
        body = expr_binary(inner->expansion->arena, EXPR_ADD,
                           sensitivity_read(inner, &(sensitivity){.stored = unknown->initial}, draft, whole), body);
    unknown->next = expansion_new_value(inner->expansion, unknown->inside->array);
    return expansion_emit(inner->expansion, draft, sensitivity_reference(inner, draft, unknown->next, whole), body, 0,
                          NULL);
}

/* Solves for the carried values that are `wanted`. The right side is what the seeds give them; the solution is added to
 * the seeds. */
static bool add_solver(const linearization *at, const bool *wanted, shares *seeds)
{
    expansion *x = at->sweep->expansion;
    const repetition *r = at->block;
    repetition *solver =
        ARENA_COPY(x->arena, (&(repetition){.at = r->at, .passes = r->passes, .fixpoint = at->goal}), 1);
    const sweep before = sweep_round(at, seeds);
    shares unknowns = {0};
    for (int k = 0; k < r->carried_count; k++) {
        const sensitivity *right = wanted[k] ? sweep_find(&before, target_of(at, k), NULL) : NULL;
        if (wanted[k] && (!right || pass_carry(at->sweep, solver, r->carried[k].final, *right) < 0))
            return false;
        if (wanted[k])
            shares_add(x->arena, &unknowns, source_of(at, k),
                       stored(solver->carried[solver->carried_count - 1].inside));
    }
    if (!solver->carried_count)
        return true;
    expansion_open(x, solver);
    sweep inner = sweep_round(at, &unknowns);
    inner.outer = NULL; /* the tangents of blocks that the round reverses are in b already */
    carried_value *unknown = solver->carried;
    for (int k = 0; k < r->carried_count; k++) {
        if (!wanted[k])
            continue;
        if (!hand_on(at, &inner, unknown, k))
            return false;
        unknown->settles = true;
        shares_add(x->arena, seeds, source_of(at, k), stored(unknown++->final));
    }
    expansion_close(x);
    x->era++; /* the ties that were found inside cannot be seen outside */
    return true;
}

static value_list parameters_of(const linearization *at)
{
    return expansion_block_sources(at->sweep->expansion, at->block);
}

static bool adjoint(const linearization *at, block_derivative *made)
{
    const sweep *s = at->sweep;
    arena *a = s->expansion->arena;
    const repetition *r = at->block;
    bool *wanted = ARENA_NEW(a, bool, r->carried_count);
    shares seeds = {0};
    for (int k = 0; k < r->carried_count; k++) {
        wanted[k] = recurs(at, &r->carried[k]);
        shares_add(a, &seeds, wanted[k] ? target_of(at, k) : source_of(at, k), sweep_known(s, r->carried[k].final));
    }
    if (!add_solver(at, wanted, &seeds))
        return false;
    const sweep after = sweep_round(at, &seeds);
    const value_list parameters = parameters_of(at);
    for (const value **v = parameters.values; v < parameters.values + parameters.count; v++) {
        const sensitivity *d = activity_is_varied(&at->activity, *v) ? sweep_find(&after, *v, NULL) : &(sensitivity){0};
        if (!d)
            return false;
        shares_add(a, &made->shares, *v, *d);
    }
    return true;
}

/* What does not feed the arrays that settle need not converge. It gets a solver of its own, which runs only if its
 * tangent is used. */
static bool tangent(const linearization *at, block_derivative *made)
{
    const sweep *s = at->sweep;
    arena *a = s->expansion->arena;
    const repetition *r = at->block;
    activity feeding = activity_start(s->expansion, r);
    for (const carried_value *c = r->carried; c < r->carried + r->carried_count; c++)
        activity_mark_useful(&feeding, c->settles ? c->next : NULL);
    activity_spread(&feeding);
    shares seeds = {0};
    const value_list parameters = parameters_of(at);
    for (int k = 0; k < parameters.count; k++)
        shares_add(a, &seeds, parameters.values[k], sweep_known(s, parameters.values[k]));
    const int first_solved = seeds.count;
    bool *wanted = ARENA_NEW(a, bool, r->carried_count);
    for (int feeds = 1; feeds >= 0; feeds--) {
        for (int k = 0; k < r->carried_count; k++)
            wanted[k] = recurs(at, &r->carried[k]) && activity_is_useful(&feeding, r->carried[k].inside) == feeds;
        if (!add_solver(at, wanted, &seeds))
            return false;
    }
    for (int k = first_solved; k < seeds.count; k++)
        shares_add(a, &made->shares, seeds.items[k].value, seeds.items[k].sensitivity);
    const sweep after = sweep_round(at, &seeds);
    for (int k = 0; k < r->carried_count; k++) {
        const sensitivity *d =
            recurs(at, &r->carried[k]) ? &(sensitivity){0} : sweep_find(&after, next_of(at, k), NULL);
        if (!d)
            return false;
        shares_add(a, &made->shares, r->carried[k].final, *d);
    }
    return true;
}

bool fixpoint_differentiate(const sweep *s, const repetition *r, block_derivative *made)
{
    linearization at = {.sweep = s, .block = r, .activity = pass_activity(s, r)};
    return linearize(&at) && (s->forward ? tangent : adjoint)(&at, made);
}
