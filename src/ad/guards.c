#include "ad/guards.h"

#include "ad/guarder.h"
#include "ad/rules/solve_rule.h"
#include "loopnest/draft.h"
#include "loopnest/flow.h"

static nest *with_accurate_forms(const guarder *g, nest *n)
{
    arena *a = g->scratch;
    body_zeros b = {.tape = tape_of_nest(a, n)};
    b.nodes = chain_rule_expressions(a, &b.tape);
    const expr **nodes = ARENA_NEW(a, const expr *, b.tape.count);
    bool changed = false;
    for (int k = 0; k < b.tape.count; k++) {
        nodes[k] = guard_with_operands(a, &b, k, nodes);
        const expr *better = chain_rule_accurate_form(a, nodes[k]);
        changed |= better != NULL;
        nodes[k] = better ? better : nodes[k];
    }
    return changed ? guard_rewritten(g, n, nodes[b.tape.count - 1], all_loops(n)) : n;
}

static nest *guarded(const guarder *g, nest *n)
{
    if (!n->derived || n->reduce != REDUCE_SUM || !nest_box_points(n))
        return n;
    body_zeros b = zeros_of_body(g->scratch, g->known, n, false, NULL);
    const bool hides_structure = nest_box_points(n) >= GUARD_FEW_POINTS && nest_has_operation(n, EXPR_WHEN);
    const bool takes_diagonal =
        b.diagonal.kind && (guard_is_needed(&b) || hides_structure) && (n->accumulates || !n->base);
    if (takes_diagonal) {
        n = guard_on_diagonal(g, n, &b);
        if (!n)
            return NULL;
        b = zeros_of_body(g->scratch, g->known, n, true, NULL);
    }

    const value *free_weight = guard_free_weight(g, n, &b);
    if (free_weight)
        b = zeros_of_body(g->scratch, g->known, n, takes_diagonal, free_weight);
    if (guard_is_needed(&b))
        n = guard_is_contraction(n, &b) ? guard_contraction(g, n, &b) : guard_each_point(g, n, &b);

    n = n && free_weight ? guard_move_outside(g, n, free_weight) : n;
    n = n ? guard_copy_diagonals(g, n, free_weight) : NULL;
    n = n ? with_accurate_forms(g, n) : NULL;
    return n ? guard_store_tests(g, n) : NULL;
}

/* A matrix that is not finite gives NaN even for a right side of 0. A lone one is masked only with all that it gives,
 * as in one pass of a block, and in a Jacobian the optimizer must see its solve as it is. */
static bool solve_needs_guard(const guarder *g, const call *c)
{
    const value *result = c->results[0].value;
    if (c->kind != CALL_SOLVE || !g->expansion->facts[result->id]->is_sensitivity)
        return false;
    const zeros_kind kind = g->known[result->id].kind;
    return c->batch ? kind >= ZEROS_SELECTED
                    : kind == ZEROS_MASKED && !g->known[c->arguments[1].value->id].has_identity;
}

/* The call then writes another value, and a nest makes the result of that, with 0 where the right side is all 0. */
static bool add_guarded_call(const guarder *g, call *c)
{
    expansion *x = g->expansion;
    arena *a = x->arena;
    const value *result = c->results[0].value;
    const bool needs_guard = solve_needs_guard(g, c);
    if (needs_guard) {
        c = ARENA_COPY(a, c, 1);
        c->results = ARENA_COPY(a, c->results, 1);
        c->results[0].value = expansion_new_value(x, expansion_new_array(x, result->array, result->array->name));
    }
    block_append(a, x->open, statement_of_call(c));
    if (!needs_guard)
        return true;

    x->at = c->at;
    const nest loops = solve_as_nest(a, c);
    nest *draft = draft_of_nest(a, &loops);
    const reference solved = draft->references[0], right = solve_reference(a, &c->arguments[1]);
    const loop_set systems = c->batch | c->extra;
    affine *system = draft_lone_subscripts(a, systems);
    const value *live =
        guard_add_nest(g, draft, draft_array_over(a, draft, systems, result->array->name, result->array->type), "live",
                       system, expr_unary(a, EXPR_ABS, draft_read(a, draft, right.value, right.subscripts)));
    if (!live)
        return false;
    const expr *test = draft_read(a, draft, live, system);
    const expr *body = expr_binary(a, EXPR_WHEN, test, draft_read(a, draft, solved.value, solved.subscripts));
    nest *n = expansion_finish(x, draft, (reference){result, solved.subscripts}, body, 0);
    if (n)
        block_append(a, x->open, statement_of_nest(n));
    return n;
}

typedef enum { STORE_FACTORS, ADD_GUARDS } stage;

static bool guard_block(const guarder *g, block *b, stage now)
{
    expansion *x = g->expansion;
    const block old = *b;
    *b = (block){0};
    for (int k = 0; k < old.count; k++) {
        statement s = old.statements[k];
        if (s.kind == STATEMENT_REPETITION && !guard_block(g, &s.repetition->body, now))
            return false;
        x->open = b;
        if (s.kind == STATEMENT_CALL && now == ADD_GUARDS) {
            if (!add_guarded_call(g, s.call))
                return false;
            continue;
        }
        if (s.kind == STATEMENT_NEST) {
            x->at = s.nest->at;
            s.nest = now == ADD_GUARDS ? guarded(g, s.nest) : guard_store_factors(g, s.nest);
            arena_free(g->scratch);
            if (!s.nest)
                return false;
        }
        block_append(x->arena, b, s);
    }
    return true;
}

static bool guard_program(expansion *x, stage now)
{
    const zeros *known = zeros_of_values(x);
    bool *is_data = ARENA_NEW(x->arena, bool, x->program->value_count);
    for (int id = 0; id < x->program->value_count; id++)
        is_data[id] = !x->facts[id]->is_varied && !known[id].is_derived;
    for (int k = 0; k < x->passage_count; k++)
        if (x->passages[k].derivative->seed)
            is_data[x->passages[k].derivative->seed->id] = false;

    arena scratch = {0};
    const guarder g = {x, known, x->program->value_count, is_data, &scratch};
    return guard_block(&g, &x->program->body, now);
}

bool guards_add(expansion *x)
{
    if (!x->passage_count)
        return true;
    if (!guard_program(x, STORE_FACTORS) || !guard_program(x, ADD_GUARDS))
        return false;
    x->program->body = program_live_body(x->arena, x->program); /* a product that was opened may have no reader left */
    return true;
}
