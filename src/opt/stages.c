#include "opt/stages.h"

#include "loopnest/builder.h"
#include "loopnest/call.h"
#include "loopnest/flow.h"
#include "loopnest/support.h"

enum {
    MAX_GROWTH = 4, /* of a kept value's elements over its operands'; beyond that it costs more to read than to make */
    MAX_SMALL = 1 << 14, /* elements that are kept whatever their growth */
    MIN_SAVED_DEPTH = 16 /* points for each element, below which a sum is repeated as quickly as it is read */
};

typedef struct {
    bool *marks; /* by value id */
    bool found;
} marking;

static void find_mark(void *context, const value *v)
{
    marking *m = context;
    m->found |= m->marks[v->id];
}

static void set_mark(void *context, const value *v)
{
    ((marking *)context)->marks[v->id] = true;
}

bool *stages_early_values(arena *a, const program *p, const bool *early_inputs)
{
    marking late = {ARENA_NEW(a, bool, p->value_count), false};
    if (!early_inputs)
        return late.marks;

    for (int i = 0; i < p->input_count; i++)
        late.marks[p->inputs[i].value->id] = !early_inputs[i];
    for (const statement *s = p->body.statements; s != p->body.statements + p->body.count; s++) {
        late.found = false;
        statement_visit_reads(s, find_mark, &late);
        if (late.found)
            statement_visit_results(s, set_mark, &late);
        if (s->kind == STATEMENT_REPETITION) /* these change from pass to pass */
            repetition_visit_made(s->repetition, set_mark, &late);
    }

    for (int id = 0; id < p->value_count; id++)
        late.marks[id] = !late.marks[id];
    return late.marks;
}

static bool is_plain(const value *v)
{
    return !v->array->sparse_axes && !v->array->symmetry;
}

static bool keeps_nest(const nest *n, stages_purpose purpose)
{
    const value *result = n->references[0].value;
    const double elements = (double)array_elements(result->array);
    double read = n->base ? elements : 0;
    for (int r = 1; r < n->reference_count; r++)
        read += (double)array_elements(n->references[r].value->array);

    const bool is_compact = elements <= MAX_GROWTH * read || elements <= MAX_SMALL;
    const double depth = (double)nest_box_points(n) / elements;
    return is_plain(result) && !nest_is_sparse(n) &&
           (purpose == STAGES_BIND ? is_compact || depth > 1 : is_compact && depth >= MIN_SAVED_DEPTH);
}

/* Whether the second stage takes the statement's results from the first. */
static bool keeps(const statement *s, const bool *early, stages_purpose purpose)
{
    if (s->kind == STATEMENT_NEST)
        return early[s->nest->references[0].value->id] && keeps_nest(s->nest, purpose);
    if (s->kind != STATEMENT_CALL || call_only_moves(s->call))
        return false;
    for (int k = 0; k < s->call->result_count; k++)
        if (!early[s->call->results[k].value->id] || !is_plain(s->call->results[k].value))
            return false;
    return true;
}

static void share_outputs(arena *a, const program *p, const bool *early, stages_purpose purpose, const stages *made)
{
    made->first->outputs = made->second->outputs = NULL;
    made->first->output_count = made->second->output_count = 0;
    for (int o = 0; o < p->output_count; o++) {
        program *owner = purpose == STAGES_SAVE && early[p->outputs[o]->id] ? made->first : made->second;
        *ARENA_PUSH(a, owner->outputs, owner->output_count) = p->outputs[o];
    }
}

static void share_inputs(arena *a, const program *p, const bool *early_inputs, const stages *made)
{
    made->first->inputs = made->second->inputs = NULL;
    made->first->input_count = made->second->input_count = 0;
    for (int i = 0; i < p->input_count; i++) {
        *ARENA_PUSH(a, made->second->inputs, made->second->input_count) = p->inputs[i];
        if (early_inputs[i])
            *ARENA_PUSH(a, made->first->inputs, made->first->input_count) = p->inputs[i];
    }
}

stages stages_split(arena *a, const program *p, const bool *early_inputs, stages_purpose purpose)
{
    const bool *early = stages_early_values(a, p, early_inputs);
    stages made = {.first = ARENA_COPY(a, p, 1), .second = ARENA_COPY(a, p, 1)};
    program *first = made.first, *second = made.second;
    share_inputs(a, p, early_inputs, &made);
    share_outputs(a, p, early, purpose, &made);

    marking kept = {ARENA_NEW(a, bool, p->value_count), false}, needed = {ARENA_NEW(a, bool, p->value_count), false};
    second->body = (block){0};
    for (const statement *s = p->body.statements; s != p->body.statements + p->body.count; s++)
        if (keeps(s, early, purpose))
            statement_visit_results(s, set_mark, &kept);
        else
            block_append(a, &second->body, *s);
    second->body = program_live_body(a, second);

    for (int place = 0; place < second->body.count; place++)
        statement_visit_reads(&second->body.statements[place], set_mark, &needed);
    for (int o = 0; o < second->output_count; o++)
        set_mark(&needed, second->outputs[o]);
    for (int id = 0; id < p->value_count; id++)
        if (kept.marks[id] && needed.marks[id]) {
            *ARENA_PUSH(a, made.handed, made.handed_count) = p->values[id];
            *ARENA_PUSH(a, first->outputs, first->output_count) = p->values[id];
            *ARENA_PUSH(a, second->inputs, second->input_count) = (program_input){.value = p->values[id]};
        }
    first->body = program_live_body(a, first);
    return made;
}
