/* The proof is by induction over the statements: a value that is marked symmetric has been proved or tested by the time
 * that another statement reads it. Statements that change are copied, since the program as written shares them. */
#include "opt/claims.h"

#include "loopnest/call.h"
#include "loopnest/draft.h"
#include "loopnest/flow.h"
#include "loopnest/invariance.h"
#include "opt/claim_tests.h"

typedef struct {
    const packing *known; /* its symmetry, declared or proved; or NULL */
    const value *passed;  /* if it is declared orthonormal, the result of that test */
} facts;

typedef struct {
    claim_writer writer;
    facts *of; /* by the id of a value of the given program */
    bool has_symmetry;
} guard;

static invariance invariance_in(const guard *g, const nest *n)
{
    const packing *known[NEST_MAX_REFERENCES] = {0};
    for (int r = 1; r < n->reference_count; r++)
        known[r] = g->of[n->references[r].value->id].known;
    return invariance_of(g->writer.builder.arena, n, known);
}

/* Whether the exchange takes each element that the nest writes to itself, as it does those of a diagonal. */
static bool writes_fixed_elements(const nest *n, const permutation *exchange)
{
    const reference *left = n->references;
    for (int axis = 0; axis < left->value->array->rank; axis++)
        if (!affine_equal(&left->subscripts[axis], &left->subscripts[exchange->to[axis]]))
            return false;
    return exchange->sign > 0;
}

static bool nest_keeps(const guard *g, const nest *n, const permutation *exchange)
{
    if (writes_fixed_elements(n, exchange) || (n->body->kind == EXPR_NUMBER && n->body->number == 0 &&
                                               !n->constraint_count && reference_fills_array(n->references, n)))
        return true;
    invariance v = invariance_in(g, n);
    return !n->stored_count && invariance_keeps(&v, exchange);
}

/* Whether the window has all the axes of the array's groups whole, and no padding that spoils them. */
static bool window_keeps(const call *c, const symmetry *s)
{
    return !(call_cut_axes(c) & symmetry_axes(s)) && c->arguments[0].value->array->pad == 0;
}

/* The nest that makes the value, or NULL. */
static const nest *nest_making(const guard *g, const value *v)
{
    const statement *maker = g->writer.makers[v->id];
    return maker && maker->kind == STATEMENT_NEST ? maker->nest : NULL;
}

/* Whether the value is proved to have the symmetry, whatever it is marked. It is a chain of nests on top of an earlier
 * value, or of nothing. */
static bool is_proved(const guard *g, const value *v, const symmetry *s)
{
    for (const value *own = v; own; own = nest_making(g, own)->base) {
        if (own != v && symmetry_of_value(own) == s)
            return true;
        const nest *n = nest_making(g, own);
        if (!n) {
            const statement *maker = g->writer.makers[own->id];
            const call *c = maker && maker->kind == STATEMENT_CALL ? maker->call : NULL;
            const symmetry *given = c ? symmetry_of_value(c->arguments[0].value) : NULL;
            if (given && c->kind == CALL_INVERSE) /* a matrix has one exchange */
                return own->array->rank == 2 && given->generators.members->sign == s->generators.members->sign;
            return given && given == s && c->kind == CALL_READ_WINDOW && window_keeps(c, s);
        }

        for (int k = 0; k < s->generators.count; k++)
            if (!nest_keeps(g, n, &s->generators.members[k]))
                return false;
    }
    return true;
}

/* Tests `unproved`, which holds what the statement gave for `v`, and defines `result` as its copy. */
static void add_tested_copy(guard *g, const value *result, const value *unproved, const value *v, const array *declared)
{
    claim_writer *w = &g->writer;
    const nest **terms = NULL;
    int count = 0;
    for (const value *own = v; own && nest_making(g, own) && (own == v || !own->symmetric);
         own = nest_making(g, own)->base)
        *ARENA_PUSH(w->builder.arena, terms, count) = nest_making(g, own);
    const value *passed = claim_test_symmetry(w, unproved, v, declared, terms, count);

    nest *draft = draft_over_array(w->builder.arena, result);
    const expr *read = draft_read(w->builder.arena, draft, unproved, draft->references[0].subscripts);
    const expr *one = draft_read(w->builder.arena, draft, passed, draft_lone_subscripts(w->builder.arena, 0));
    claim_add_nest(w, draft, draft->references[0], expr_binary(w->builder.arena, EXPR_MULTIPLY, one, read));
}

/* A statement that is not proved to keep the symmetry makes a new value in the place of this one. */
typedef struct {
    int count;
    const value **results, **unproved;
} diversions;

static void divert(guard *g, diversions *list, const value **result)
{
    arena *a = g->writer.builder.arena;
    int count = list->count;
    *ARENA_PUSH(a, list->results, count) = *result;
    *result = *ARENA_PUSH(a, list->unproved, list->count) = builder_new_value(&g->writer.builder, (*result)->array);
}

static bool needs_test(const guard *g, const value *v)
{
    return symmetry_of_value(v) && !is_proved(g, v, v->array->symmetry);
}

static const expr *each_term_times(arena *a, const expr *e, const expr *factor)
{
    if (e->kind != EXPR_ADD && e->kind != EXPR_SUBTRACT)
        return expr_binary(a, EXPR_MULTIPLY, e, factor);
    return expr_binary(a, e->kind, each_term_times(a, e->operand[0], factor),
                       each_term_times(a, e->operand[1], factor));
}

/* A sum that reads an orthonormal value is multiplied by the result of its test, which stays even if the reads cancel.
 */
static nest *with_tested_reads(const guard *g, nest *n)
{
    arena *a = g->writer.builder.arena;
    nest *draft = n;
    for (int r = 1; n->reduce == REDUCE_SUM && r < n->reference_count; r++) {
        const value *passed = g->of[n->references[r].value->id].passed;
        for (int added = n->reference_count; added < draft->reference_count; added++)
            if (draft->references[added].value == passed)
                passed = NULL;
        if (!passed || draft->reference_count == NEST_MAX_REFERENCES)
            continue;

        draft = draft_of_nest(a, draft);
        draft->body = each_term_times(a, draft->body, draft_read(a, draft, passed, draft_lone_subscripts(a, 0)));
    }
    return draft;
}

static nest *guard_nest(guard *g, nest *n, diversions *diverted)
{
    const value *result = n->references[0].value;
    if (g->has_symmetry && !symmetry_of_value(result) && result->array->rank > 1 && !n->stored_count) {
        invariance v = invariance_in(g, n);
        invariance_of_result(&v, n->base ? g->of[n->base->id].known : NULL, &g->of[result->id].known);
    }

    n = with_tested_reads(g, n);
    if (needs_test(g, result)) {
        n = nest_copy(g->writer.builder.arena, n);
        divert(g, diverted, &n->references[0].value);
    }
    return n;
}

static call *guard_call(guard *g, const call *c, diversions *diverted)
{
    arena *a = g->writer.builder.arena;
    call *copy = ARENA_COPY(a, c, 1);
    copy->results = ARENA_COPY(a, c->results, c->result_count);
    const symmetry *given = symmetry_of_value(c->arguments[0].value);
    const bool keeps = call_moves_window(c) && given && window_keeps(c, given);
    if (keeps && c->kind == CALL_READ_WINDOW)
        g->of[c->results[0].value->id].known = &given->packing;

    /* Of an array that is written a window at a time, each window is tested, and not the whole each time. */
    if (keeps && c->kind == CALL_WRITE_WINDOW) {
        const value *window = c->arguments[1].value;
        if (!is_proved(g, window, given)) {
            copy->arguments = ARENA_COPY(a, c->arguments, c->argument_count);
            copy->arguments[1].value = builder_new_value(&g->writer.builder, window->array);
            add_tested_copy(g, copy->arguments[1].value, window, window, c->results[0].value->array);
        }
        return copy;
    }

    for (int k = 0; k < c->result_count; k++)
        if (needs_test(g, c->results[k].value))
            divert(g, diverted, &copy->results[k].value);
    return copy;
}

static void test_if_orthonormal(void *context, const value *v)
{
    guard *g = context;
    const program *p = g->writer.builder.program;
    for (const orthonormal_value *claim = p->orthonormal; claim < p->orthonormal + p->orthonormal_count; claim++)
        if (claim->value == v)
            g->of[v->id].passed = claim_test_orthonormal(&g->writer, claim, g->of[v->id].passed);
}

static void guard_block(guard *g, const block *given);

static repetition *guard_repetition(guard *g, const repetition *r, diversions *diverted)
{
    arena *a = g->writer.builder.arena;
    repetition *copy = ARENA_COPY(a, r, 1);
    builder_enter(&g->writer.builder, copy);
    repetition_visit_starts(r, test_if_orthonormal, g);
    guard_block(g, &r->body);
    builder_leave(&g->writer.builder);

    copy->carried = ARENA_COPY(a, r->carried, r->carried_count);
    for (carried_value *c = copy->carried; c < copy->carried + r->carried_count; c++)
        if (symmetry_of_value(c->final) && symmetry_of_value(c->next) != c->final->array->symmetry)
            divert(g, diverted, &c->final);
    return copy;
}

typedef struct {
    guard *guard;
    const statement *maker;
} making;

static void note_maker(void *context, const value *v)
{
    const making *m = context;
    m->guard->writer.makers[v->id] = m->maker;
}

static void guard_block(guard *g, const block *given)
{
    for (const statement *s = given->statements; s < given->statements + given->count; s++) {
        statement_visit_results(s, note_maker, &(making){g, s});
        g->writer.at = statement_position(s);
        diversions diverted = {0};
        statement copy = *s;
        if (s->kind == STATEMENT_NEST)
            copy.nest = guard_nest(g, s->nest, &diverted);
        else if (s->kind == STATEMENT_CALL)
            copy.call = guard_call(g, s->call, &diverted);
        else if (s->kind == STATEMENT_REPETITION)
            copy.repetition = guard_repetition(g, s->repetition, &diverted);
        builder_add(&g->writer.builder, copy);

        g->writer.at = statement_position(s);
        for (int k = 0; k < diverted.count; k++)
            add_tested_copy(g, diverted.results[k], diverted.unproved[k], diverted.results[k],
                            diverted.results[k]->array);
        statement_visit_results(s, test_if_orthonormal, g);
    }
}

const program *claims_guard(arena *a, const program *p)
{
    guard g = {0};
    for (int id = 0; id < p->value_count; id++)
        g.has_symmetry |= symmetry_of_value(p->values[id]) != NULL;
    if (!g.has_symmetry && !p->orthonormal_count)
        return p;

    g.writer.builder = builder_start(a, p);
    g.writer.makers = ARENA_NEW(a, const statement *, p->value_count);
    g.of = ARENA_NEW(a, facts, p->value_count);
    for (int id = 0; id < p->value_count; id++)
        if (symmetry_of_value(p->values[id]))
            g.of[id].known = &p->values[id]->array->symmetry->packing;

    for (int i = 0; i < p->input_count; i++)
        test_if_orthonormal(&g, p->inputs[i].value);
    guard_block(&g, &p->body);
    return g.writer.builder.program;
}

uint32_t claims_orthonormal_axes(const program *p, const value *v)
{
    for (int k = 0; k < p->orthonormal_count; k++)
        if (p->orthonormal[k].value == v)
            return p->orthonormal[k].summed_axes;
    return 0;
}
