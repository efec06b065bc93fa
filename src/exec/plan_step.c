/* What each kind of step needs in order to run. */
#include "exec/program_plan.h"

#include "base/integer.h"
#include "exec/matrix_call.h"
#include "exec/plain_c.h"
#include "exec/reference.h"
#include "exec/sparse/code.h"

#include <string.h>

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

int64_t program_plan_workspace_bytes(const program_plan *plan)
{
    int64_t of_kernels = 0, of_calls = 0;
    for (const plan_step *step = plan->steps; step < plan->steps + plan->step_count; step++)
        if (step->kind == STEP_CALL)
            of_calls = max64(of_calls, matrix_call_workspace_bytes(step->call, plan->threads));
        else if (plan_step_computes(step))
            of_kernels = max64(of_kernels, plan_step_workspace_bytes(step, plan_step_grid(step, plan->threads)));
    return saturating_add(of_kernels, of_calls);
}

void plan_step_write(c_file *file, const plan_step *step, const char *name)
{
    if (step->kind == STEP_TUNED)
        kernel_c_write(file, step->kernel, name);
    else if (step->kind == STEP_SPARSE)
        sparse_code_write(file, step->sparse, step->vector_bytes, name);
    else
        plain_c_write(file, step->nest, &step->order, name);
}

const char *plan_step_source(arena *a, const plan_step *step)
{
    c_file file = {.helpers.arena = a, .functions.arena = a};
    plan_step_write(&file, step, PLAN_KERNEL_NAME);
    text_add(&file.helpers, "\n%s", text_string(&file.functions));
    return text_string(&file.helpers);
}

static int kernel_for(arena *a, const program_plan *plan, plan_kernels *kernels, int s)
{
    const plan_step *step = &plan->steps[s];
    for (int k = 0; step->kernel && k < kernels->count; k++)
        if (plan->steps[kernels->first_step[k]].kernel == step->kernel)
            return k;
    const char *source = plan_step_source(a, step);
    for (int k = 0; k < kernels->count; k++)
        if (strcmp(kernels->sources[k], source) == 0)
            return k;
    kernels->sources[kernels->count] = source;
    kernels->first_step[kernels->count] = s;
    return kernels->count++;
}

plan_kernels program_plan_kernels(arena *a, const program_plan *plan)
{
    int steps = plan->step_count;
    plan_kernels kernels = {0, ARENA_NEW(a, const char *, steps), ARENA_NEW(a, int, steps), ARENA_NEW(a, int, steps)};
    for (int s = 0; s < steps; s++) {
        bool compiled =
            plan->steps[s].kind == STEP_PLAIN || plan->steps[s].kind == STEP_TUNED || plan->steps[s].vector_bytes;
        kernels.of_step[s] = compiled ? kernel_for(a, plan, &kernels, s) : -1;
    }
    return kernels;
}
