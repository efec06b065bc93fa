#include "ad/expansion.h"

#include "loopnest/draft.h"

#include <string.h>

static void add_value(expansion *x, value *v)
{
    int count = x->program->value_count;
    value_facts *facts = ARENA_NEW(x->arena, value_facts, 1);
    facts->maker = -1;
    *ARENA_PUSH(x->arena, x->facts, count) = facts;
    *ARENA_PUSH(x->arena, x->program->values, x->program->value_count) = v;
    void **uses = table_slot(&x->names, v->array->name, strlen(v->array->name));
    if (!*uses)
        *uses = ARENA_NEW(x->arena, int, 1);
}

expansion expansion_start(arena *a, const program *p, hbltile_diag *diag)
{
    expansion x = {.arena = a, .diag = diag, .program = ARENA_COPY(a, p, 1), .names.arena = a, .kept.arena = a};
    x.open = &x.program->body;
    x.program->body = (block){0};
    x.program->values = NULL;
    x.program->value_count = 0;
    for (int id = 0; id < p->value_count; id++)
        add_value(&x, p->values[id]);
    x.program->warnings = NULL;
    x.program->warning_count = 0;
    for (int w = 0; w < p->warning_count; w++)
        *ARENA_PUSH(a, x.program->warnings, x.program->warning_count) = p->warnings[w];
    return x;
}

/* Of the statement that is about to be added. */
static void add_source(expansion *x, const value *result, const value *v)
{
    if (!v)
        return;
    value_facts *facts = x->facts[v->id];
    x->facts[result->id]->from_derivative |= facts->from_derivative && !facts->detached;
    if (!facts->reader_count || facts->readers[facts->reader_count - 1] != x->made.count)
        *ARENA_PUSH(x->arena, facts->readers, facts->reader_count) = x->made.count;
}

static void add_statement(expansion *x, statement s)
{
    *ARENA_PUSH(x->arena, x->made.statements, x->made.count) = s;
    *ARENA_PUSH(x->arena, x->open->statements, x->open->count) = s;
}

void expansion_add(expansion *x, nest *n)
{
    const value *result = n->references[0].value;
    x->facts[result->id]->maker = x->made.count;
    for (int r = 0; r < n->reference_count; r++)
        add_source(x, result, r ? n->references[r].value : n->base);
    add_statement(x, (statement){.kind = STATEMENT_NEST, .nest = n});
}

void expansion_add_call(expansion *x, call *c)
{
    for (int r = 0; r < c->result_count; r++) {
        x->facts[c->results[r].value->id]->maker = x->made.count;
        for (int k = 0; k < c->argument_count; k++)
            add_source(x, c->results[r].value, c->arguments[k].value);
    }
    add_statement(x, (statement){.kind = STATEMENT_CALL, .call = c});
}

void expansion_forget(expansion *x)
{
    x->kept = (table){.arena = x->arena};
    x->era++;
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
    array *made = ARENA_COPY(x->arena, model, 1);
    made->pad = 0;
    made->symmetry = NULL;
    made->name = stem;
    int *uses = table_find(&x->names, stem, strlen(stem));
    while (table_find(&x->names, made->name, strlen(made->name)))
        made->name = arena_format(x->arena, "%s_%d", stem, ++*uses + 1);
    *table_slot(&x->names, made->name, strlen(made->name)) = ARENA_NEW(x->arena, int, 1);
    return made;
}

const value *expansion_new_value(expansion *x, const array *of)
{
    value *v = ARENA_NEW(x->arena, value, 1);
    *v = (value){.array = of, .id = x->program->value_count};
    add_value(x, v);
    return v;
}

nest *expansion_finish(expansion *x, const nest *draft, reference left, const expr *body, loop_set loops)
{
    nest unlabelled = *draft;
    unlabelled.name = NULL;
    unlabelled.at = x->at;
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
