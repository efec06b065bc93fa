#include "report/forms.h"

#include "base/integer.h"
#include "exec/executor.h"
#include "loopnest/timeline.h"
#include "report/c_file.h"
#include "tune/calibration.h"
#include "tune/record.h"

#include <inttypes.h>

/* Snapshots take whatever memory is left, so they count at their fewest. */
static int64_t planned_temporary_bytes(arena *scratch, const program *p, const machine *m, int threads)
{
    const plan_options options = {.threads = threads, .choose = record_choose, .snapshots = 1};
    program_plan plan;
    hbltile_diag refusal;
    return program_plan_make(scratch, p, m, &options, &plan, &refusal) ? plan.temporary_bytes : -1;
}

static const memory_planner planner = {calibration_machine, plan_default_threads, executor_operand_bytes,
                                       planned_temporary_bytes};

static bool has_derivative(arena *a, const program *p)
{
    const timeline t = timeline_of(a, p);
    for (int time = 0; time < t.count; time++)
        if (t.events[time].statement.kind == STATEMENT_DERIVATIVE)
            return true;
    return false;
}

static machine described_gpu(arena *a, const settings *o)
{
    const gpu g = o->device == DEVICE_OPENCL ? gpu_through_opencl(*settings_gpu(o)) : *settings_gpu(o);
    return gpu_machine(a, &g);
}

pipeline_options forms_pipeline(arena *a, const program_forms *p, const settings *o, pipeline_target target)
{
    /* Ranks add up their memories. */
    const int64_t memory_bytes = target == TARGET_RANKS ? saturating_mul(o->memory_bytes, o->ranks) : o->memory_bytes;
    const machine device = settings_gpu(o) ? described_gpu(a, o) : (machine){0};
    return (pipeline_options){.target = target,
                              .no_optimize = o->no_optimize,
                              .winograd = o->winograd,
                              .keeps_loops = settings_give_schedule(o),
                              .optimize = {.memory_bytes = memory_bytes, .fast_math = o->fast_math},
                              .fitting = {&planner, o->threads, has_derivative(a, p->written),
                                          device.gpu ? ARENA_COPY(a, &device, 1) : NULL}};
}

bool forms_machine(arena *a, const settings *o, machine *m, hbltile_diag *diag)
{
    if (settings_gpu(o))
        *m = described_gpu(a, o);
    return settings_gpu(o) || calibration_machine(a, m, diag);
}

pass_id forms_first_pass(const program_forms *p)
{
    return (p->is_ordered ? PASS_ALGEBRA : PASS_LAST_ON_READING) + 1;
}

const program *forms_after(arena *a, const program_forms *p, const settings *o, pipeline_target target, pass_id last)
{
    /* These passes accepted the program when it was read, and the first of them changed `written` itself. */
    const pipeline_options options = forms_pipeline(a, p, o, target);
    if (last < PASS_LAST_ON_READING)
        return pipeline_run(a, p->written, PASS_IDLE_BASES + 1, last, &options, NULL);
    return pipeline_run(a, p->expanded, forms_first_pass(p), last, &options, NULL);
}

const program *forms_to_run(arena *a, const program_forms *p, const settings *o)
{
    return forms_after(a, p, o, TARGET_MACHINE, PASS_LAST);
}

const program *const *forms_all_to_run(arena *a, const program_forms *p, const settings *o, int *count,
                                       hbltile_diag *diag)
{
    *count = p->c ? p->c->routine_count : 1;
    if (p->c)
        return c_program_routines(a, p, o, diag);
    const program *runs = forms_to_run(a, p, o);
    return ARENA_COPY(a, &runs, 1);
}

const char *forms_memory_notice(arena *a, int64_t temporary_bytes, const settings *o)
{
    if (!o->memory_bytes || temporary_bytes <= o->memory_bytes)
        return NULL;
    return arena_format(a, "the temporary arrays take %" PRId64 " bytes; no way was found to keep them within %" PRId64,
                        temporary_bytes, o->memory_bytes);
}
