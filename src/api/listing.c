#include "api/listing.h"

#include "ad/expand.h"
#include "api/program.h"
#include "tiler/own_schedule.h"
#include "tune/record.h"

listing listing_of_program(arena *a, const program *p)
{
    listing list = {.count = p->body.count, .nests = ARENA_NEW(a, const nest *, p->body.count)};
    for (int s = 0; s < list.count; s++)
        list.nests[s] = p->body.statements[s].nest;
    return list;
}

/* Expansion drops what no output needs, so it is done on a copy in which every statement's result is an output. */
static const program *expanded_whole(arena *a, const program *written, hbltile_diag *diag)
{
    program whole = *written;
    whole.output_count = written->body.count;
    whole.outputs = ARENA_NEW(a, const value *, whole.output_count);
    for (int s = 0; s < written->body.count; s++) {
        const statement *step = &written->body.statements[s];
        whole.outputs[s] = step->kind == STATEMENT_NEST ? step->nest->references[0].value : step->derivative->result;
    }
    return ad_expand(a, &whole, diag);
}

bool listing_of_statements(arena *a, const hbltile_program *p, const hbltile_options *o, listing *list,
                           hbltile_diag *diag)
{
    const program *nests = o->optimized ? p->expanded : expanded_whole(a, p->written, diag);
    if (!nests)
        return false;
    *list = listing_of_program(a, nests);
    return true;
}

bool listing_of_kernels(arena *a, const hbltile_program *p, const hbltile_options *o, const machine *m, listing *list,
                        hbltile_diag *diag)
{
    program_plan plan;
    if (!program_plan_make(a, p->expanded, m, &(plan_options){.threads = o->threads, .revise = record_recall}, &plan,
                           diag))
        return false;
    schedule *schedules = ARENA_NEW(a, schedule, plan.step_count);
    *list = (listing){.nests = ARENA_NEW(a, const nest *, plan.step_count), .schedules = schedules};
    for (int s = 0; s < plan.step_count; s++) {
        if (!plan_step_computes(&plan.steps[s]))
            continue;
        list->nests[list->count] = plan.steps[s].nest;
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
