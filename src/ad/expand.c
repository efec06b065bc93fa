#include "ad/expand.h"

#include "ad/guards.h"
#include "ad/paths.h"
#include "ad/pruning.h"
#include "ad/rerun.h"
#include "ad/reuse.h"
#include "ad/sweep.h"
#include "loopnest/flow.h"

static const sensitivity *run(const sweep *s, const derivative *d)
{
    expansion *x = s->expansion;
    *ARENA_PUSH(x->arena, x->passages, x->passage_count) = (passage){d, s->of, s->by, x->detaches};
    return sweep_run(s);
}

/* Runs the sweep, and copies its end into the result unless it was built there. */
static bool deliver(sweep s, const derivative *d)
{
    s.result = d->result;
    s.name = d->name;
    const sensitivity *end = run(&s, d);
    if (!end || end->stored == d->result)
        return end;
    nest *draft = sensitivity_draft_over(&s, s.forward ? s.of : s.by);
    if (!draft)
        return false;
    reference whole = draft->references[0];
    const expr *body = sensitivity_read(&s, end, draft, whole);
    nest *copy = expansion_emit(s.expansion, draft, sensitivity_reference(&s, draft, d->result, whole), body, 0, NULL);
    if (copy)
        copy->name = d->name;
    return copy;
}

/* From the smaller end, whose axes every array on the way gets. */
static sweep jacobian_sweep(expansion *x, const value *of, const value *by)
{
    bool forward = of->array->rank > 0 && array_elements(by->array) <= array_elements(of->array);
    const array *extra = (forward ? by : of)->array;
    return (sweep){.expansion = x, .forward = forward, .of = of, .by = by, .extra = extra->rank ? extra : NULL};
}

/* The gradient that a second derivative differentiates. */
static const value *gradient(expansion *x, const derivative *d)
{
    sweep s = {.expansion = x, .of = d->of, .by = d->by};
    const sensitivity *found = run(&s, d);
    if (!found)
        return NULL;
    return found->stored ? found->stored : sensitivity_store(&s, found, d->by, "constant");
}

static bool expand_derivative(expansion *x, const derivative *d)
{
    x->at = d->at;
    x->facts[d->result->id]->from_derivative = true;
    const value *of = d->kind == DERIVATIVE_HVP || d->kind == DERIVATIVE_HESSIAN ? gradient(x, d) : d->of;
    if (!of)
        return false;
    if (d->kind == DERIVATIVE_JACOBIAN || d->kind == DERIVATIVE_HESSIAN)
        return deliver(jacobian_sweep(x, of, d->kind == DERIVATIVE_HESSIAN ? d->second_by : d->by), d);
    return deliver(
        (sweep){.expansion = x, .forward = d->kind != DERIVATIVE_VJP, .of = of, .by = d->by, .seed = d->seed}, d);
}

/* Where an open block of several passes began, among the statements and the passages. */
typedef struct block_start {
    int place, passage;
    const struct block_start *outer;
} block_start;

typedef struct {
    expansion expansion;
    table optimized; /* the addresses of the arrays that derivatives have been taken by */
    const block_start *innermost;
    table through;       /* those of the arrays that a `through` names */
    int own_value_count; /* the values after those are made by derivatives */
} expander;

static void detach(expander *e, const value *v)
{
    expansion *x = &e->expansion;
    value_facts *facts = x->facts[v->id];
    if (facts->detached)
        return;
    facts->detached = ++x->detaches;
    for (const block_start *b = e->innermost; b && facts->maker >= 0 && facts->maker < b->place; b = b->outer)
        facts->late_from = b->passage + 1;
    if (facts->is_swept)
        expansion_forget(x);
}

static void note_variable(expander *e, const value *v)
{
    if (v)
        *table_slot(&e->optimized, &v->array, sizeof v->array) = e;
}

static void note_result(expander *e, const value *v)
{
    value_facts *facts = e->expansion.facts[v->id];
    facts->is_update = facts->from_derivative && table_find(&e->optimized, &v->array, sizeof v->array) &&
                       !table_find(&e->through, &v->array, sizeof v->array);
}

static bool hands_on_derivative(const expansion *x, const value *v)
{
    return v && x->facts[v->id]->from_derivative && !x->facts[v->id]->detached;
}

/* Says whether that is news. */
static bool note_from_derivative(const expansion *x, const value *v, bool holds)
{
    const bool is_news = holds && !x->facts[v->id]->from_derivative;
    x->facts[v->id]->from_derivative |= holds;
    return is_news;
}

static bool note_carried(const expansion *x, const repetition *r)
{
    bool changed = false;
    for (const carried_value *c = r->carried; c < r->carried + r->carried_count; c++) {
        const bool at_start = hands_on_derivative(x, c->initial), at_end = hands_on_derivative(x, c->next);
        changed |= note_from_derivative(x, c->inside, at_start || (at_end && r->passes > 1));
        changed |= note_from_derivative(x, c->final, at_end || (at_start && (r->until || !r->passes)));
    }
    return changed;
}

/* Once a block is closed. From its second pass on, its first statements come after the derivatives that its last ones
 * take. Each result comes of a derivative only if its own array does, whatever else the block reads. */
static void note_later_passes(expander *e, const repetition *r, int first)
{
    expansion *x = &e->expansion;
    for (int k = 0; k < r->carried_count; k++)
        x->facts[r->carried[k].final->id]->from_derivative = false;

    for (bool changed = note_carried(x, r); changed;) {
        changed = false;
        for (int place = first; place < x->made.count; place++) {
            const statement_ends *ends = &x->ends[place];
            if (x->made.statements[place].kind == STATEMENT_REPETITION) {
                changed |= note_carried(x, x->made.statements[place].repetition);
                continue;
            }
            bool from_derivative = false;
            for (int k = 0; k < ends->sources.count; k++)
                from_derivative |= hands_on_derivative(x, ends->sources.values[k]);
            for (const value **v = ends->results.values; v < ends->results.values + ends->results.count; v++)
                if (note_from_derivative(x, *v, from_derivative) && (*v)->id < e->own_value_count)
                    note_result(e, *v);
        }
    }
}

static void note_fixed_point(expansion *x, const repetition *r, int first)
{
    for (int place = first; place < x->made.count; place++)
        for (int k = 0; k < x->ends[place].results.count; k++) {
            value_facts *facts = x->facts[x->ends[place].results.values[k]->id];
            if (!facts->fixed_point)
                facts->fixed_point = r->carried->final;
        }
}

static bool expand_block(expander *e, const block *b);

static bool expand_repetition(expander *e, const repetition *r)
{
    expansion *x = &e->expansion;
    repetition *copy = ARENA_COPY(x->arena, r, 1);
    copy->body = (block){0};
    copy->carried = NULL;
    copy->carried_count = 0;
    for (int k = 0; k < r->carried_count; k++) /* in a list that can grow */
        *ARENA_PUSH(x->arena, copy->carried, copy->carried_count) = r->carried[k];
    note_carried(x, copy);
    expansion_open(x, copy);
    const block_start start = {x->made.count, x->passage_count, e->innermost};
    e->innermost = r->passes > 1 ? &start : start.outer;
    const bool expanded = expand_block(e, &r->body);
    e->innermost = start.outer;
    if (!expanded)
        return false;
    expansion_carry_overflows(x, r, start.place);
    if (r->fixpoint)
        note_fixed_point(x, copy, start.place);
    reuse_carry_costly_sums(x, copy, start.place);
    reuse_add_tapes(x, copy);
    expansion_close(x);
    note_later_passes(e, copy, start.place);
    expansion_forget(x);
    return true;
}

static bool expand_statement(expander *e, const statement *s)
{
    expansion *x = &e->expansion;
    switch (s->kind) {
    case STATEMENT_NEST:
        expansion_add(x, s->nest);
        note_result(e, s->nest->references[0].value);
        return true;
    case STATEMENT_CALL:
        expansion_add_call(x, s->call);
        note_result(e, s->call->results[0].value);
        return true;
    case STATEMENT_DETACH:
        detach(e, s->detached);
        return true;
    case STATEMENT_REPETITION:
        return expand_repetition(e, s->repetition);
    case STATEMENT_DERIVATIVE:
        break;
    }
    if (!expand_derivative(x, s->derivative))
        return false;
    if (x->is_sweep_partial)
        expansion_forget(x);
    note_variable(e, s->derivative->by);
    note_variable(e, s->derivative->second_by);
    note_result(e, s->derivative->result);
    return true;
}

static bool expand_block(expander *e, const block *b)
{
    for (int k = 0; k < b->count; k++)
        if (!expand_statement(e, &b->statements[k]))
            return false;
    return true;
}

static void mark_variable(expansion *x, const value *v)
{
    x->facts[v->id]->is_variable = x->facts[v->id]->is_varied = true;
}

static void mark_variables(expansion *x, const block *b)
{
    for (int k = 0; k < b->count; k++) {
        const statement *s = &b->statements[k];
        if (s->kind == STATEMENT_REPETITION)
            mark_variables(x, &s->repetition->body);
        if (s->kind == STATEMENT_DETACH)
            x->facts[s->detached->id]->is_variable = true;
        if (s->kind == STATEMENT_DERIVATIVE)
            mark_variable(x, s->derivative->by);
        if (s->kind == STATEMENT_DERIVATIVE && s->derivative->second_by)
            mark_variable(x, s->derivative->second_by);
    }
}

static bool check_depth(const block *b, int depth, hbltile_diag *diag)
{
    for (const statement *s = b->statements; s < b->statements + b->count; s++) {
        if (s->kind == STATEMENT_REPETITION && depth == PROGRAM_MAX_DEPTH)
            return DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, s->repetition->at,
                             "the derivatives of this block are nested deeper than the limit of %d", PROGRAM_MAX_DEPTH);
        if (s->kind == STATEMENT_REPETITION && !check_depth(&s->repetition->body, depth + 1, diag))
            return false;
    }
    return true;
}

/* Starts afresh, but what earlier tries took counts toward the limits. */
static bool expand_program(expander *e, const program *p, crossing *found)
{
    const expansion tried = e->expansion;
    *e = (expander){expansion_start(tried.arena, p, tried.diag),
                    {.arena = tried.arena},
                    NULL,
                    {.arena = tried.arena},
                    p->value_count};
    for (int k = 0; k < p->through_count; k++)
        *table_slot(&e->through, &p->through[k], sizeof p->through[k]) = e;
    e->expansion.steps = tried.steps + tried.made.count;
    e->expansion.reference_count = tried.reference_count;
    e->expansion.is_higher_order = tried.is_higher_order;
    mark_variables(&e->expansion, &p->body);
    *found = (crossing){0};
    if (!expand_block(e, &p->body))
        return false;

    /* The first derivatives could not know that others would pass through them; see chain_rule. */
    if (e->expansion.flattens_norm && e->expansion.is_higher_order)
        return expand_program(e, p, found);
    return paths_check(&e->expansion, found);
}

/* A crossing in a value that is not the user's lies in a rerun, which would need a rerun of its own, without end. */
static bool check_crossing(const program *p, value_list rerun, const crossing *c, hbltile_diag *diag)
{
    bool is_new = c->inside->id < p->value_count;
    for (int k = 0; k < rerun.count; k++)
        is_new &= rerun.values[k] != c->inside;
    const char *why = c->inside->id >= p->value_count ? "they depend on such a derivative themselves"
                      : c->block->fixpoint            ? "it is a 'fixpoint'"
                                                      : "it is a 'reverse', or one reverses it";
    return is_new || DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, c->derivative->at,
                               "this derivative passes through earlier passes of the block on line %d, which is not "
                               "supported since %s; 'detach %s' would treat that array as given",
                               c->block->at.line, why, c->inside->array->name);
}

static void warn_of_rerun(expansion *x, const crossing *c)
{
    diag_set(ARENA_PUSH(x->arena, x->program->warnings, x->program->warning_count), HBLTILE_OK, c->derivative->at,
             "this derivative passes through earlier passes of the block on line %d, so each pass runs them again, and "
             "the time grows with the square of their number; 'detach %s' would treat that array as given",
             c->block->at.line, c->inside->array->name);
}

program *ad_expand(arena *a, const program *p, hbltile_diag *diag)
{
    expander e = {.expansion = {.arena = a, .diag = diag}};
    crossing first, found;
    if (!expand_program(&e, p, &first))
        return NULL;
    value_list rerun = {0};
    for (found = first; found.inside;) {
        if (!check_crossing(p, rerun, &found, diag))
            return NULL;
        value_list_add(a, &rerun, found.inside);
        if (!expand_program(&e, rerun_earlier_passes(a, p, rerun), &found))
            return NULL;
    }
    if (first.inside)
        warn_of_rerun(&e.expansion, &first);
    reuse_take_costly_ends(&e.expansion);
    e.expansion.program->body = program_live_body(a, e.expansion.program);
    reuse_take_ends(&e.expansion);
    pruning_finish(&e.expansion);
    if (!guards_add(&e.expansion))
        return NULL;
    return check_depth(&e.expansion.program->body, 0, diag) ? e.expansion.program : NULL;
}
