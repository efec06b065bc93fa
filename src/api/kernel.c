/* Programs as code: compiled and run, or written as C. */
#include "api/call.h"
#include "api/listing.h"
#include "api/program.h"
#include "exec/emit.h"
#include "exec/executor.h"
#include "loopnest/count.h"
#include "loopnest/tape.h"
#include "tiler/own_schedule.h"
#include "tune/calibration.h"
#include "tune/record.h"

#include <stdlib.h>
#include <string.h>

struct hbltile_kernel {
    arena arena;
    const hbltile_program *program;
    machine machine;
    executor *executor;
    double flops;
};

typedef struct {
    const hbltile_program *program;
    const hbltile_options *options;
    hbltile_kernel *kernel;
    char *source;
} generating;

typedef struct {
    hbltile_kernel *kernel;
    const void *const *inputs;
    void *const *outputs;
} running;

static bool plan_options_of(arena *a, const program *p, const hbltile_options *o, plan_options *plan,
                            hbltile_diag *diag)
{
    *plan = (plan_options){.threads = o->threads, .revise = record_recall};
    if (!options_give_schedule(o))
        return true;
    const listing list = listing_of_program(a, p);
    if (!listing_check_names(&list, o, diag))
        return false;
    const schedule **schedules = ARENA_NEW(a, const schedule *, list.count);
    for (int i = 0; i < list.count; i++) {
        schedule *own = ARENA_NEW(a, schedule, 1);
        if (!own_schedule_parse(a, list.nests[i], o->tile, o->order, NULL, own, diag))
            return listing_blame(list.nests[i], diag);
        schedules[i] = own;
    }
    plan->schedules = schedules;
    return true;
}

/* Each distinct operation of the body counts as one, except a change of sign; so does a step of a reduction. */
static double nest_flops(arena *a, const nest *n)
{
    const tape body = tape_of_nest(a, n);
    const tally points = count_iterations(n);
    int operations = n->accumulates || points.low > count_footprint(n, 0).high;
    for (int i = 0; i < body.count; i++)
        operations += expr_operand_count(body.operations[i].kind) > 0 && body.operations[i].kind != EXPR_NEGATE;
    return (double)points.at_least * operations;
}

static bool compile(arena *scratch, void *context, hbltile_diag *diag)
{
    const generating *job = context;
    hbltile_kernel *k = job->kernel;
    const program *p = job->program->expanded;
    plan_options options;
    k->program = job->program;
    if (!calibration_machine(&k->arena, &k->machine, diag) ||
        !plan_options_of(&k->arena, p, job->options, &options, diag))
        return false;
    k->executor = executor_make(&k->arena, p, &k->machine, &options, diag);
    if (!k->executor)
        return false;
    for (int s = 0; s < p->body.count; s++)
        k->flops += nest_flops(scratch, p->body.statements[s].nest);
    return true;
}

hbltile_status hbltile_kernel_compile(hbltile_kernel **kernel, const hbltile_program *program,
                                      const hbltile_options *options, hbltile_diag *diag)
{
    *kernel = NULL;
    generating job = {.program = program, .options = options_or_defaults(options)};
    job.kernel = calloc(1, sizeof *job.kernel);
    if (!job.kernel)
        return api_no_memory(diag);
    hbltile_status status = api_call(compile, &job, diag);
    if (status == HBLTILE_OK)
        *kernel = job.kernel;
    else
        hbltile_kernel_free(job.kernel);
    return status;
}

static bool run(arena *scratch, void *context, hbltile_diag *diag)
{
    (void)scratch;
    const running *job = context;
    return program_check_buffers(job->kernel->program, job->inputs, job->outputs, diag) &&
           executor_run(job->kernel->executor, job->inputs, job->outputs, diag);
}

hbltile_status hbltile_kernel_run(hbltile_kernel *kernel, const void *const *inputs, void *const *outputs,
                                  hbltile_diag *diag)
{
    return api_call(run, &(running){kernel, inputs, outputs}, diag);
}

double hbltile_kernel_flops(const hbltile_kernel *kernel)
{
    return kernel->flops;
}

const char *hbltile_kernel_notice(const hbltile_kernel *kernel)
{
    return executor_notice(kernel->executor);
}

void hbltile_kernel_free(hbltile_kernel *kernel)
{
    if (!kernel)
        return;
    executor_free(kernel->executor);
    arena_free(&kernel->arena);
    free(kernel);
}

static bool emit(arena *scratch, void *context, hbltile_diag *diag)
{
    generating *job = context;
    const program *p = job->program->expanded;
    const char *name = job->options->name ? job->options->name : "kernel";
    machine m;
    plan_options options;
    if (!calibration_machine(scratch, &m, diag) || !plan_options_of(scratch, p, job->options, &options, diag))
        return false;
    const char *source = emit_program(scratch, p, &m, &options, name, diag);
    if (!source)
        return false;
    job->source = strdup(source);
    if (!job->source)
        arena_exhausted();
    return true;
}

hbltile_status hbltile_emit(char **source, const hbltile_program *program, const hbltile_options *options,
                            hbltile_diag *diag)
{
    generating job = {.program = program, .options = options_or_defaults(options)};
    hbltile_status status = api_call(emit, &job, diag);
    *source = job.source;
    return status;
}
