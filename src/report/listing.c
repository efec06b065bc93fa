#include "report/listing.h"

#include "loopnest/timeline.h"
#include "report/forms.h"
#include "report/json.h"
#include "tiler/own_schedule.h"
#include "tune/record.h"

#include <string.h>

static void add_nest(arena *a, listing *list, const nest *n, nest_passes passes)
{
    *ARENA_PUSH(a, list->repeats, (int){list->count}) = passes.most;
    *ARENA_PUSH(a, list->passes, (int){list->count}) = passes;
    *ARENA_PUSH(a, list->nests, list->count) = n;
}

static bool is_solver(const event *e)
{
    return e->statement.kind == STATEMENT_CALL && e->statement.call->kind <= CALL_QR;
}

static void add_program(arena *a, listing *list, const program *p, bool is_looped)
{
    const timeline t = timeline_of(a, p);
    for (const event *e = t.events; e != t.events + t.count; e++) {
        list->call_count += is_solver(e);
        if (e->statement.kind != STATEMENT_NEST)
            continue;

        nest_passes passes = passes_of_event(&t, e);
        const nest *n = is_looped ? passes_take_middle(a, &t, e, &passes) : e->statement.nest;
        add_nest(a, list, n, passes);
    }
}

listing listing_of_program(arena *a, const program *p)
{
    listing list = {0};
    add_program(a, &list, p, false);
    return list;
}

static void add_output(void *context, const value *v)
{
    program *p = context;
    p->outputs[p->output_count++] = v;
}

/* Expansion drops what no output needs, so it is done on a copy in which every statement's result is an output.
 * Afterwards the outputs are the program's own again. */
static const program *expanded_whole(arena *a, const program *written, hbltile_diag *diag)
{
    const timeline t = timeline_of(a, written);
    program whole = *written;
    whole.output_count = 0;
    whole.outputs = ARENA_NEW(a, const value *, written->value_count);
    for (int time = 0; time < t.count; time++)
        if (t.events[time].kind != EVENT_TEST)
            event_visit_results(&t.events[time], add_output, &whole);
    const program *expanded =
        pipeline_run(a, &whole, 0, PASS_LAST, &(pipeline_options){.target = TARGET_ANALYSIS}, diag);
    if (!expanded)
        return NULL;

    bool *is_output = ARENA_NEW(a, bool, written->value_count);
    for (int k = 0; k < written->output_count; k++)
        is_output[written->outputs[k]->id] = true;
    program *own = ARENA_COPY(a, expanded, 1);
    own->outputs = ARENA_NEW(a, const value *, written->output_count);
    own->output_count = 0;
    for (int k = 0; k < whole.output_count; k++)
        if (is_output[whole.outputs[k]->id])
            own->outputs[own->output_count++] = expanded->outputs[k];

    /* An input may be an output as it is. */
    for (int k = 0; k < written->input_count; k++)
        for (int same = 0; is_output[written->inputs[k].value->id] && same < expanded->input_count; same++)
            if (strcmp(expanded->inputs[same].value->array->name, written->inputs[k].value->array->name) == 0)
                own->outputs[own->output_count++] = expanded->inputs[same].value;
    return own;
}

/* The nests that a derivative wrote have its position. */
static const char *const *derivative_names(arena *a, const program *written, const listing *list)
{
    const char **names = ARENA_NEW(a, const char *, list->count);
    const timeline t = timeline_of(a, written);
    for (const event *e = t.events; e != t.events + t.count; e++) {
        if (e->statement.kind != STATEMENT_DERIVATIVE)
            continue;
        const derivative *d = e->statement.derivative;
        for (int i = 0; i < list->count; i++)
            if (list->nests[i]->at.line == d->at.line && list->nests[i]->at.column == d->at.column)
                names[i] = d->name;
    }
    return names;
}

static bool list_as_written(arena *a, const program_forms *p, listing *list, hbltile_diag *diag)
{
    if (p->c) {
        for (int k = 0; k < p->c->nest_count; k++)
            add_nest(a, list, p->c->nests[k].nest, (nest_passes){.least = 1, .most = 1});
        list->in_c = p->c->nest_count ? p->c->nests : ARENA_NEW(a, c_nest, 1);
        return true;
    }

    const program *whole = expanded_whole(a, p->analysed, diag);
    if (!whole)
        return false;
    add_program(a, list, whole, true);
    list->program = whole;
    list->parts = statement_parts_of(a, list->nests, list->count);
    list->derivatives = derivative_names(a, p->analysed, list);
    return true;
}

bool listing_of_statements(arena *a, const program_forms *p, const settings *o, listing *list, hbltile_diag *diag)
{
    *list = (listing){.is_c = p->c != NULL};
    if (!o->optimized)
        return list_as_written(a, p, list, diag);

    int count;
    const program *const *programs = forms_all_to_run(a, p, o, &count, diag);
    for (int k = 0; programs && k < count; k++)
        add_program(a, list, programs[k], false);
    list->program = programs && !p->c ? programs[0] : NULL;
    return programs;
}

static bool may_end_early(const listing *list)
{
    for (int i = 0; i < list->count; i++)
        if (list->passes[i].least < list->passes[i].most)
            return true;
    return false;
}

bool listing_of_kernels(arena *a, const program_forms *p, const settings *o, const machine *m, listing *list,
                        hbltile_diag *diag)
{
    int count;
    const program *const *programs = forms_all_to_run(a, p, o, &count, diag);
    schedule *schedules = NULL;
    *list = (listing){.is_c = p->c != NULL};
    for (int k = 0; programs && k < count; k++) {
        program_plan plan;
        if (!program_plan_make(a, programs[k], m, &(plan_options){.threads = o->threads, .choose = record_choose},
                               &plan, diag))
            return false;

        /* A step does not know its blocks, so if any block may end early, no step that repeats is sure to run. */
        const listing statements = listing_of_program(a, programs[k]);
        const bool is_open_ended = may_end_early(&statements);
        list->call_count += statements.call_count;
        for (const plan_step *step = plan.steps; step != plan.steps + plan.step_count; step++) {
            if (step->group || step->time_tile)
                *ARENA_PUSH(a, list->groups, list->group_count) = step->group ? step->group : step->time_tile;
            if (!step->sparse && !step->kernel && !plan_step_computes(step))
                continue;
            *ARENA_PUSH(a, schedules, (int){list->count}) = step->sparse ? (schedule){0} : plan_step_schedule(a, step);
            *ARENA_PUSH(a, list->kernels, (int){list->count}) = step->kernel;
            *ARENA_PUSH(a, list->group_of, (int){list->count}) = step->kind == STEP_LEAF ? list->group_count - 1 : -1;
            const bool is_sure = !is_open_ended || step->repeats == 1;
            add_nest(a, list, step->nest, (nest_passes){.least = is_sure ? step->repeats : 0, .most = step->repeats});
        }
    }
    list->schedules = schedules;
    return programs;
}

bool listing_check_names(const listing *list, const settings *o, hbltile_diag *diag)
{
    return own_names_check("--tile", o->tile, list->count, list->nests, diag) &&
           own_names_check("--order", o->order, list->count, list->nests, diag) &&
           own_names_check("--multiple-of", o->multiple_of, list->count, list->nests, diag);
}

bool listing_rules(const nest *n, const settings *o, tile_rules *rules, hbltile_diag *diag)
{
    *rules = (tile_rules){.double_buffer = o->double_buffer};
    return own_multiples_parse(n, o->multiple_of, rules, diag);
}

json_t *listing_add_entry(arena *a, const listing *list, int number, json_t *nests)
{
    const nest *n = list->nests[number];
    const nest_passes *passes = &list->passes[number];
    json_t *entry = report_add_nest(nests, n, passes->most);
    if (passes->least < passes->most)
        report_add(entry, "least_count", json_integer(passes->least));
    if (passes->differ)
        report_add(entry, "passes_differ", json_true());
    if (list->derivatives && list->derivatives[number])
        report_add(entry, "derivative", json_string(list->derivatives[number]));

    const statement_part *part = list->parts ? &list->parts[number] : NULL;
    if (part && part->count > 1) {
        json_t *place = report_add(entry, "part", json_pack("{si si}", "number", part->number, "of", part->count));
        report_add(place, "statement", json_string(list->nests[number + part->count - part->number]->name));
        report_add(place, "handed_bytes", report_at_most(statement_part_handed_bytes(part, n)));
        report_add(place, "handed", json_string(statement_part_handed_names(a, part, n)));
    }
    return entry;
}

void listing_add_omissions(const listing *list, json_t *root)
{
    if (list->call_count)
        report_add(root, "calls_left_out", json_integer(list->call_count));
}

bool listing_blame(const nest *n, hbltile_diag *diag)
{
    if (diag->line == 0) {
        diag->line = n->at.line;
        diag->column = n->at.column;
    }
    return false;
}
