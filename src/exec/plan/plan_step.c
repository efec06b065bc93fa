/* What each kind of step needs in order to run. */
#include "exec/plan/program_plan.h"

#include "base/integer.h"
#include "exec/built_in/built_in.h"
#include "exec/matrix_call.h"
#include "exec/plan/nest_match.h"
#include "exec/reference/reference.h"
#include "exec/sparse/code.h"
#include "loopnest/run_limit.h"
#include "loopnest/support.h"
#include "loopnest/table.h"
#include "tiler/device/block_plan.h"
#include "tiler/time/time_tile.h"

#include <math.h>
#include <string.h>

int plan_step_after(const program_plan *plan, int step)
{
    return plan->steps[step].end ? plan->steps[step].end : step + 1;
}

bool plan_step_computes(const plan_step *step)
{
    return step->kind == STEP_REFERENCE || step->built_in || step->kind == STEP_TUNED || step->kind == STEP_LEAF;
}

schedule plan_step_schedule(arena *a, const plan_step *step)
{
    return step->kernel ? kernel_plan_schedule(a, step->kernel) : step->order;
}

static bool has_root(const plan_step *step)
{
    return step->kind == STEP_TUNED || step->kind == STEP_GROUP;
}

static schedule root_of(const plan_step *step)
{
    return step->group ? *step->group : kernel_plan_root(step->kernel);
}

/* The leaves of a group follow its step. */
static bool is_on_device(const plan_step *step)
{
    return has_root(step) && step[step->kind == STEP_GROUP].kernel->machine->gpu;
}

thread_grid plan_step_grid(const plan_step *step, int threads)
{
    if (step->time_tile)
        return time_tile_grid(step->time_tile, threads);
    if (has_root(step) && !is_on_device(step)) {
        const schedule root = root_of(step);
        thread_grid grid = schedule_grid(&root, threads);
        if (step->limit && step->limit->advances[0]) /* the copies of a split sum are added to the whole result */
            grid.parts[BUNDLE_SUM] = 1;
        return grid;
    }
    return (thread_grid){{step->built_in ? threads : 1, 1, 1, 1}};
}

int64_t plan_step_workspace_bytes(const plan_step *step, thread_grid grid)
{
    if (is_on_device(step))
        return step->kernel ? block_workspace_bytes(step->kernel, &step->kernel->block) : 0;
    if (step->time_tile)
        return schedule_workspace_bytes(step->time_tile, grid);
    if (has_root(step)) {
        const schedule root = root_of(step);
        return schedule_workspace_bytes(&root, grid);
    }
    if (step->built_in)
        return built_in_workspace_bytes(step->built_in, grid.parts[0]);
    return step->kind == STEP_REFERENCE ? reference_workspace_bytes(step->nest) : 0;
}

int64_t program_plan_workspace_bytes(const program_plan *plan)
{
    int64_t of_kernels = 0, of_calls = 0;
    for (const plan_step *step = plan->steps; step < plan->steps + plan->step_count; step++)
        if (step->kind == STEP_CALL)
            of_calls = max64(of_calls, matrix_call_workspace_bytes(step->call, plan->threads));
        else
            of_kernels = max64(of_kernels, plan_step_workspace_bytes(step, plan_step_grid(step, plan->threads)));
    return saturating_add(of_kernels, of_calls);
}

/* Whoever compiles then spends at most twice the time that hindsight would have, as in the problem of renting skis. */
double plan_runs_to_repay(int kernels, double cycles_gained)
{
    static const double cycles_to_compile = 1.5e9;
    return cycles_gained > 0 ? kernels * cycles_to_compile / cycles_gained : INFINITY;
}

/* In one run of the step. */
static double cycles_lost(const plan_step *step)
{
    /* The interpreter takes these for its start, and for each reference at a point; sparse loops take far longer. */
    static const double start_cycles = 300, dense_cycles = 6, sparse_cycles = 200;
    static const double share_gained_on_strips = 0.6; /* a kernel keeps values in registers, and may be fused */
    if (step->built_in)
        return (step->built_in->strips ? share_gained_on_strips : PLAN_SHARE_GAINED) * step->built_in->cycles +
               start_cycles;
    const bool is_sparse = step->kind == STEP_SPARSE && !step->vector_bytes;
    if (step->kind != STEP_REFERENCE && !is_sparse)
        return 0;

    arena scratch = {0};
    const double points = is_sparse ? nest_expected_points(&scratch, step->nest) : (double)nest_box_points(step->nest);
    arena_free(&scratch);
    return start_cycles + (is_sparse ? sparse_cycles : dense_cycles) * points * step->nest->reference_count;
}

double program_plan_cycles_lost(const program_plan *plan)
{
    double lost = 0;
    for (const plan_step *step = plan->steps; step < plan->steps + plan->step_count; step++)
        lost += cycles_lost(step) * (double)step->repeats;
    return lost;
}

/* Nests that are alike, as in the layers of a network, share a kernel. */
double program_plan_runs_to_repay(const program_plan *plan)
{
    arena scratch = {0};
    table kernels = {.arena = &scratch};
    double lost = 0;
    for (const plan_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        const double own = cycles_lost(step) * (double)step->repeats;
        if (own == 0)
            continue;
        const uint64_t likeness = nest_likeness(step->nest);
        *table_slot(&kernels, &likeness, sizeof likeness) = &kernels;
        lost += own;
    }
    const double runs = plan_runs_to_repay((int)kernels.count, lost);
    arena_free(&scratch);
    return runs;
}

static const form_module *lower_step(arena *a, const plan_step *step, const char *name)
{
    if (step->kind == STEP_LEAF)
        return lower_leaf(a, step->kernel, name);
    if (step->kind == STEP_SPARSE)
        return sparse_code_lower(a, step->sparse, step->vector_bytes, name);
    const schedule root = root_of(step);
    return lower_schedule(a, &root, name);
}

void plan_step_write(c_file *file, const plan_step *step, const char *name)
{
    arena scratch = {0};
    c_print(file, lower_step(&scratch, step, name));
    arena_free(&scratch);
}

device_code plan_step_write_device(c_file *file, const plan_step *step, const char *name)
{
    arena scratch = {0}, *a = file->functions.arena;
    const schedule root = root_of(step);
    device_code code = lower_for_device(&scratch, &root, name);
    c_print(file, code.module);

    code.module = NULL;
    code.arrays = ARENA_COPY(a, code.arrays, code.array_count);
    for (int l = 0; l < code.launch_count; l++)
        code.launches[l].name = arena_format(a, "%s", code.launches[l].name);
    arena_free(&scratch);
    return code;
}

const char *plan_step_source(arena *a, const plan_step *step)
{
    arena scratch = {0};
    c_file file = {.helpers.arena = &scratch, .functions.arena = &scratch};
    plan_step_write(&file, step, PLAN_KERNEL_NAME);
    const char *source = arena_format(a, "%s\n%s", text_string(&file.helpers), text_string(&file.functions));
    arena_free(&scratch);
    return source;
}

/* Both tables give the place in `of_step` of the first step that had the key. */
typedef struct {
    arena *arena;
    plan_kernels kernels;
    table by_plan, by_source;
} kernel_search;

static void find_kernel(kernel_search *search, const plan_step *step, int s)
{
    plan_kernels *kernels = &search->kernels;
    void **of_plan = table_slot(&search->by_plan, &step->kernel, sizeof step->kernel);
    if (step->kernel && *of_plan) {
        kernels->of_step[s] = *(int *)*of_plan;
        return;
    }
    *of_plan = &kernels->of_step[s];

    arena scratch = {0};
    const char *source = plan_step_source(&scratch, step);
    void **of_source = table_slot(&search->by_source, source, strlen(source));
    if (!*of_source) {
        *of_source = &kernels->of_step[s];
        kernels->sources[kernels->count] = ARENA_COPY(search->arena, source, strlen(source) + 1);
        kernels->first_step[kernels->count] = s;
        kernels->of_step[s] = kernels->count++;
    }
    kernels->of_step[s] = *(int *)*of_source;
    arena_free(&scratch);
}

plan_kernels program_plan_kernels(arena *a, const program_plan *plan)
{
    const int steps = plan->step_count;
    arena scratch = {0};
    kernel_search search = {
        .arena = a,
        .kernels = {0, ARENA_NEW(a, const char *, steps), ARENA_NEW(a, int, steps), ARENA_NEW(a, int, steps)},
        .by_plan.arena = &scratch,
        .by_source.arena = &scratch};

    for (int s = 0; s < steps; s++) {
        const plan_step *step = &plan->steps[s];
        search.kernels.of_step[s] = -1;
        if (step->kernel || step->group || step->vector_bytes)
            find_kernel(&search, step, s);
    }
    arena_free(&scratch);
    return search.kernels;
}
