#include "ad/expansion.h"

#include "loopnest/draft.h"
#include "loopnest/flow.h"

static void start_facts_of_new_values(expansion *x)
{
    while (x->fact_count < x->program->value_count) {
        const value_facts facts = {
            .maker = -1,
            .detached = x->has_reals && dtype_is_integer(x->program->values[x->fact_count]->array->type) ? -1 : 0};
        *ARENA_PUSH(x->arena, x->facts, x->fact_count) = ARENA_COPY(x->arena, &facts, 1);
    }
}

/* Such a program can be analysed, but not run. */
static bool differentiates_integers(const block *b)
{
    bool found = false;
    for (const statement *s = b->statements; !found && s < b->statements + b->count; s++)
        if (s->kind == STATEMENT_REPETITION)
            found = differentiates_integers(&s->repetition->body);
        else if (s->kind == STATEMENT_DERIVATIVE)
            found =
                dtype_is_integer(s->derivative->of->array->type) || dtype_is_integer(s->derivative->by->array->type);
    return found;
}

expansion expansion_start(arena *a, const program *p, hbltile_diag *diag)
{
    expansion x = {.arena = a, .diag = diag, .builder = builder_start(a, p), .kept.arena = a, .holders.arena = a};
    x.program = x.builder.program;
    x.open = &x.program->body;
    x.has_reals = !differentiates_integers(&p->body);
    start_facts_of_new_values(&x);

    x.program->through_count = 0;
    x.program->warnings = NULL;
    x.program->warning_count = 0;
    for (int w = 0; w < p->warning_count; w++)
        *ARENA_PUSH(a, x.program->warnings, x.program->warning_count) = p->warnings[w];
    return x;
}

void value_list_add(arena *a, value_list *list, const value *v)
{
    *ARENA_PUSH(a, list->values, list->count) = v;
}

/* Lists values once each, but for those that it was told to pass over. */
typedef struct {
    const expansion *expansion;
    table seen;
    value_list list;
} collector;

static void pass_over(void *context, const value *v)
{
    *table_slot(&((collector *)context)->seen, &v, sizeof v) = context;
}

static void collect(void *context, const value *v)
{
    collector *c = context;
    if (!v || table_find(&c->seen, &v, sizeof v))
        return;
    pass_over(c, v);
    value_list_add(c->expansion->arena, &c->list, v);
    const value_list further = c->expansion->facts[v->id]->recorded_sources;
    for (int k = 0; k < further.count; k++)
        collect(c, further.values[k]);
}

static value_list sources_of(const expansion *x, const repetition *r, bool with_entry)
{
    collector c = {x, {.arena = x->arena}, {0}};
    repetition_visit_made(r, pass_over, &c);
    for (int k = 0; k < r->body.count; k++)
        statement_visit_reads(&r->body.statements[k], collect, &c);
    for (int k = 0; k < r->carried_count; k++) {
        collect(&c, r->carried[k].next);
        collect(&c, with_entry ? r->carried[k].initial : NULL);
    }
    collect(&c, with_entry ? r->reverses : NULL);
    return c.list;
}

value_list expansion_pass_sources(const expansion *x, const repetition *r)
{
    return sources_of(x, r, false);
}

value_list expansion_block_sources(const expansion *x, const repetition *r)
{
    return sources_of(x, r, true);
}

static statement_ends ends_of(const expansion *x, const statement *s)
{
    statement_ends ends = {0};
    if (s->kind == STATEMENT_NEST) {
        value_list_add(x->arena, &ends.results, s->nest->references[0].value);
        for (int r = 0; r < s->nest->reference_count; r++)
            value_list_add(x->arena, &ends.sources, r ? s->nest->references[r].value : s->nest->base);
    } else if (s->kind == STATEMENT_CALL) {
        for (int k = 0; k < s->call->result_count; k++)
            value_list_add(x->arena, &ends.results, s->call->results[k].value);
        for (int k = 0; k < s->call->argument_count; k++)
            value_list_add(x->arena, &ends.sources, s->call->arguments[k].value);
    } else {
        ends.sources = expansion_block_sources(x, s->repetition);
        for (int k = 0; k < s->repetition->carried_count; k++)
            value_list_add(x->arena, &ends.results, s->repetition->carried[k].final);
    }
    return ends;
}

static void note_record(expansion *x, repetition *r, int place)
{
    value_facts *facts = x->facts[r->record->id];
    facts->maker = place;
    facts->recorded = r;
    facts->recorded_sources = x->ends[place].sources;
    for (int k = 0; k < facts->recorded_sources.count; k++)
        facts->is_varied |= x->facts[facts->recorded_sources.values[k]->id]->is_varied;
}

const range_facts *expansion_ranges(const expansion *x, const nest *n)
{
    range_facts *ranges = ARENA_NEW(x->arena, range_facts, n->reference_count + 1);
    if (n->base)
        ranges[0] = x->facts[n->base->id]->range;
    for (int r = 1; r < n->reference_count; r++)
        ranges[r] = x->facts[n->references[r].value->id]->range;
    return ranges;
}

/* A derivative by a sum of squares or of exponentials does not go on to its terms. */
static range_facts range_of_nest(const expansion *x, const nest *n)
{
    if (n->derived)
        return (range_facts){0};
    range_facts range = ranges_of_result(n, expansion_ranges(x, n));
    if (x->facts[n->references[0].value->id]->is_variable)
        range.is_squares = range.is_exponentials = false;
    return range;
}

/* A window overflows as its array does, and a block's result as what the last pass made. */
static range_facts range_of_result(const expansion *x, const statement *s, const value *result)
{
    if (s->kind == STATEMENT_NEST)
        return range_of_nest(x, s->nest);

    bool overflows = false;
    for (int k = 0; s->kind == STATEMENT_CALL && call_only_moves(s->call) && k < s->call->argument_count; k++)
        overflows |= x->facts[s->call->arguments[k].value->id]->range.overflows;
    for (int k = 0; s->kind == STATEMENT_REPETITION && k < s->repetition->carried_count; k++) {
        const carried_value *c = &s->repetition->carried[k];
        overflows |= c->final == result && x->facts[c->next->id]->range.overflows;
    }
    return (range_facts){.overflows = overflows};
}

/* Says whether that is news for any. */
static bool note_carried_overflows(expansion *x, const repetition *r)
{
    bool changed = false;
    for (const carried_value *c = r->carried; c < r->carried + r->carried_count; c++) {
        range_facts *inside = &x->facts[c->inside->id]->range;
        const bool overflows =
            x->facts[c->next->id]->range.overflows || (c->initial && x->facts[c->initial->id]->range.overflows);
        changed |= overflows && !inside->overflows;
        inside->overflows |= overflows;
    }
    return changed;
}

void expansion_carry_overflows(expansion *x, const repetition *r, int first)
{
    for (bool changed = note_carried_overflows(x, r); changed;) {
        changed = false;
        for (int place = first; place < x->made.count; place++) {
            const statement *s = &x->made.statements[place];
            const value_list *results = &x->ends[place].results;
            for (int k = 0; k < results->count; k++)
                x->facts[results->values[k]->id]->range = range_of_result(x, s, results->values[k]);
            changed |= s->kind == STATEMENT_REPETITION && note_carried_overflows(x, s->repetition);
        }
        changed |= note_carried_overflows(x, r);
    }
}

void expansion_add_statement(expansion *x, statement s)
{
    start_facts_of_new_values(x);
    const statement_ends ends = ends_of(x, &s);
    const int place = x->made.count;
    bool from_derivative = false, is_varied = false;
    for (int k = 0; k < ends.sources.count; k++) {
        if (!ends.sources.values[k])
            continue;
        value_facts *facts = x->facts[ends.sources.values[k]->id];
        from_derivative |= facts->from_derivative && !facts->detached;
        is_varied |= facts->is_varied;
        if (!facts->reader_count || facts->readers[facts->reader_count - 1] != place)
            *ARENA_PUSH(x->arena, facts->readers, facts->reader_count) = place;
    }
    for (int k = 0; k < ends.results.count; k++) {
        value_facts *facts = x->facts[ends.results.values[k]->id];
        facts->maker = place;
        facts->from_derivative |= from_derivative;
        facts->is_varied |= is_varied;
        facts->range = range_of_result(x, &s, ends.results.values[k]);
    }
    x->has_exponential = x->has_exponential || (s.kind == STATEMENT_NEST && nest_has_operation(s.nest, EXPR_EXP));
    int count = place;
    *ARENA_PUSH(x->arena, x->ends, count) = ends;
    block_append(x->arena, &x->made, s);
    block_append(x->arena, x->open, s);
    if (s.kind == STATEMENT_REPETITION && s.repetition->record)
        note_record(x, s.repetition, place);
}

void expansion_add(expansion *x, nest *n)
{
    expansion_add_statement(x, statement_of_nest(n));
}

void expansion_add_call(expansion *x, call *c)
{
    expansion_add_statement(x, statement_of_call(c));
}

/* What was open before. */
typedef struct opening {
    block *open;
    repetition *innermost;
    struct opening *outer;
} opening;

void expansion_open(expansion *x, repetition *r)
{
    x->openings = ARENA_COPY(x->arena, (&(opening){x->open, x->innermost, x->openings}), 1);
    x->innermost = r;
    x->open = &r->body;
}

void expansion_close(expansion *x)
{
    repetition *r = x->innermost;
    x->open = x->openings->open;
    x->innermost = x->openings->innermost;
    x->openings = x->openings->outer;
    expansion_add_statement(x, statement_of_repetition(r));
}

const value *expansion_record(expansion *x, repetition *r)
{
    if (!r->record) {
        const array model = {.shape = ARENA_NEW(x->arena, int64_t, 0), .type = r->carried->inside->array->type};
        r->record = expansion_new_value(x, expansion_new_array(x, &model, "steps"));
        note_record(x, r, x->facts[r->carried->final->id]->maker);
    }
    return r->record;
}

void expansion_forget(expansion *x)
{
    x->kept = (table){.arena = x->arena};
    x->era++;
    x->is_sweep_partial = false;
}

bool expansion_step(expansion *x)
{
    return ++x->steps <= PROGRAM_MAX_DERIVATIVE_STEPS ||
           DIAG_FAIL(x->diag, HBLTILE_UNSUPPORTED, x->at,
                     "the derivatives pass through more statements in all than the limit of %d",
                     PROGRAM_MAX_DERIVATIVE_STEPS);
}

const tape *expansion_tape(expansion *x, const nest *n)
{
    value_facts *facts = x->facts[n->references[0].value->id];
    if (!facts->tape.count)
        facts->tape = tape_of_nest(x->arena, n);
    return &facts->tape;
}

const array *expansion_new_array(expansion *x, const array *model, const char *stem)
{
    return builder_new_array(&x->builder, model, stem);
}

const value *expansion_new_value(expansion *x, const array *of)
{
    const value *v = builder_new_value(&x->builder, of);
    start_facts_of_new_values(x);
    return v;
}

nest *expansion_finish(expansion *x, const nest *draft, reference left, const expr *body, loop_set loops)
{
    nest unlabelled = *draft;
    unlabelled.name = NULL;
    unlabelled.at = x->at;
    unlabelled.derived = true;
    nest *n = draft_finish(x->arena, &unlabelled, left, body, loops, x->diag);
    x->reference_count += n ? n->reference_count : 0;
    if (x->reference_count <= EXPANSION_MAX_REFERENCES)
        return n;
    diag_set(x->diag, HBLTILE_UNSUPPORTED, x->at,
             "the derivatives need more array references in all than the limit of %d", EXPANSION_MAX_REFERENCES);
    return NULL;
}

nest *expansion_emit(expansion *x, const nest *draft, reference left, const expr *body, loop_set loops,
                     const value *base)
{
    nest *n = expansion_finish(x, draft, left, body, loops);
    if (!n)
        return NULL;
    n->base = base;
    n->accumulates = base != NULL;
    expansion_add(x, n);
    return n;
}

const value *expansion_copy(expansion *x, const value *from, const array *to)
{
    nest *draft = draft_over_array(x->arena, expansion_new_value(x, to));
    reference left = draft->references[0];
    return expansion_emit(x, draft, left, draft_read(x->arena, draft, from, left.subscripts), 0, NULL) ? left.value
                                                                                                       : NULL;
}
