#include "api/listing.h"

#include "ad/expand.h"
#include "api/program.h"
#include "loopnest/timeline.h"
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
    return ad_expand(a, &whole, diag);
}

bool listing_of_statements(arena *a, const hbltile_program *p, const hbltile_options *o, listing *list,
                           hbltile_diag *diag)
{
    const program *nests =
        o->optimized ? program_packed(a, program_to_run(a, p, o), o) : expanded_whole(a, p->analysed, diag);
    if (!nests)
        return false;
    *list = listing_of_program(a, nests);
    return true;
}

bool listing_of_kernels(arena *a, const hbltile_program *p, const hbltile_options *o, const machine *m, listing *list,
                        hbltile_diag *diag)
{
    program_plan plan;
    if (!program_plan_make(a, program_packed(a, program_to_run(a, p, o), o), m,
                           &(plan_options){.threads = o->threads, .choose = record_choose}, &plan, diag))
        return false;
    schedule *schedules = ARENA_NEW(a, schedule, plan.step_count);
    *list = listing_with_room(a, plan.step_count);
    list->schedules = schedules;
    for (int s = 0; s < plan.step_count; s++) {
        if (!plan_step_computes(&plan.steps[s]))
            continue;
        list->nests[list->count] = plan.steps[s].nest;
        list->repeats[list->count] = plan.steps[s].repeats;
        schedules[list->count++] = plan_step_schedule(a, &plan.steps[s]);
    }
    return true;
}

bool listing_check_names(const listing *list, const hbltile_options *o, hbltile_diag *diag)
{
    return own_names_check("--tile", o->tile, list->count, list->nests, diag) &&
           own_names_check("--order", o->order, list->count, list->nests, diag) &&
           own_names_check("--multiple-of", o->multiple_of, list->count, list->nests, diag);
}

bool listing_rules(const nest *n, const hbltile_options *o, tile_rules *rules, hbltile_diag *diag)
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
