/* What each kind of step needs in order to run. */
#include "exec/program_plan.h"

#include "exec/plain_c.h"
#include "exec/reference.h"

bool plan_step_computes(const plan_step *step)
{
    return step->kind == STEP_REFERENCE || step->kind == STEP_PLAIN || step->kind == STEP_TUNED;
}

schedule plan_step_schedule(arena *a, const plan_step *step)
{
    return step->kind == STEP_TUNED ? kernel_plan_schedule(a, step->kernel) : step->order;
}

thread_grid plan_step_grid(const plan_step *step, int threads)
{
    if (step->kind == STEP_TUNED)
        return kernel_plan_grid(step->kernel, threads);
    return step->kind == STEP_PLAIN ? plain_c_grid(step->nest, &step->order, threads) : (thread_grid){{1, 1, 1, 1}};
}

int64_t plan_step_workspace_bytes(const plan_step *step, thread_grid grid)
{
    if (step->kind == STEP_TUNED)
        return kernel_workspace_bytes(step->kernel, grid);
    return step->kind == STEP_PLAIN ? plain_c_workspace_bytes(step->nest, &step->order, grid)
                                    : reference_workspace_bytes(step->nest);
}

void plan_step_write(c_file *file, const plan_step *step, const char *name)
{
    if (step->kind == STEP_TUNED)
        kernel_c_write(file, step->kernel, name);
    else
        plain_c_write(file, step->nest, &step->order, name);
}

const char *plan_step_source(arena *a, const plan_step *step)
{
    c_file file = {.helpers.arena = a, .functions.arena = a};
    plan_step_write(&file, step, PLAN_KERNEL_NAME);
    return arena_format(a, "%s\n%s", text_string(&file.helpers), text_string(&file.functions));
}
