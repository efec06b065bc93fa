#include "report/listing.h"

#include "loopnest/timeline.h"
#include "report/forms.h"
#include "tiler/own_schedule.h"
#include "tune/record.h"

static listing listing_with_room(arena *a, int room)
{
    return (listing){.nests = ARENA_NEW(a, const nest *, room), .repeats = ARENA_NEW(a, int64_t, room)};
}

listing listing_of_program(arena *a, const program *p)
{
    const timeline t = timeline_of(a, p);
    listing list = listing_with_room(a, t.count);
    for (const event *e = t.events; e != t.events + t.count; e++)
        if (e->statement.kind == STATEMENT_NEST) {
            list.nests[list.count] = e->statement.nest;
            list.repeats[list.count++] = e->repeats;
        }
    return list;
}

static void add_output(void *context, const value *v)
{
    program *p = context;
    p->outputs[p->output_count++] = v;
}

/* Expansion drops what no output needs, so it is done on a copy in which every statement's result is an output. */
static const program *expanded_whole(arena *a, const program *written, hbltile_diag *diag)
{
    const timeline t = timeline_of(a, written);
    program whole = *written;
    whole.output_count = 0;
    whole.outputs = ARENA_NEW(a, const value *, written->value_count);
    for (int time = 0; time < t.count; time++)
        if (t.events[time].kind != EVENT_TEST)
            event_visit_results(&t.events[time], add_output, &whole);
    return pipeline_run(a, &whole, 0, PASS_LAST, &(pipeline_options){.target = TARGET_ANALYSIS}, diag);
}

static void add_nest(arena *a, listing *list, const nest *n, int64_t repeats)
{
    *ARENA_PUSH(a, list->repeats, (int){list->count}) = repeats;
    *ARENA_PUSH(a, list->nests, list->count) = n;
}

bool listing_of_statements(arena *a, const program_forms *p, const settings *o, listing *list, hbltile_diag *diag)
{
    *list = (listing){0};
    if (p->c && !o->optimized) {
        for (int k = 0; k < p->c->nest_count; k++)
            add_nest(a, list, p->c->nests[k].nest, 1);
        list->in_c = p->c->nests;
        return true;
    }
    int count = 1;
    const program *whole = o->optimized ? NULL : expanded_whole(a, p->analysed, diag);
    const program *const *programs = o->optimized ? forms_all_to_run(a, p, o, &count, diag) : whole ? &whole : NULL;
    for (int k = 0; programs && k < count; k++) {
        const listing own = listing_of_program(a, programs[k]);
        for (int n = 0; n < own.count; n++)
            add_nest(a, list, own.nests[n], own.repeats[n]);
    }
    return programs;
}

bool listing_of_kernels(arena *a, const program_forms *p, const settings *o, const machine *m, listing *list,
                        hbltile_diag *diag)
{
    int count;
    const program *const *programs = forms_all_to_run(a, p, o, &count, diag);
    schedule *schedules = NULL;
    *list = (listing){0};
    for (int k = 0; programs && k < count; k++) {
        program_plan plan;
        if (!program_plan_make(a, programs[k], m, &(plan_options){.threads = o->threads, .choose = record_choose},
                               &plan, diag))
            return false;
        for (const plan_step *step = plan.steps; step != plan.steps + plan.step_count; step++) {
            if (!step->sparse && !plan_step_computes(step))
                continue;
            *ARENA_PUSH(a, schedules, (int){list->count}) = step->sparse ? (schedule){0} : plan_step_schedule(a, step);
            *ARENA_PUSH(a, list->kernels, (int){list->count}) = step->kind == STEP_TUNED ? step->kernel : NULL;
            add_nest(a, list, step->nest, step->repeats);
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

bool listing_blame(const nest *n, hbltile_diag *diag)
{
    if (diag->line == 0) {
        diag->line = n->at.line;
        diag->column = n->at.column;
    }
    return false;
}
