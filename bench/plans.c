/* Times a program's kernels under the dual LP's first plan, under that plan with cubes of a constant side for its cache
 * blocks, and under the refined plan. Prints their total seconds, and the longest time to make a first plan, as JSON.
 * usage: bench-plans f32|f64 THREADS SIDE PROGRAM */
#include "exec/plan/program_plan.h"
#include "lang/parse.h"
#include "opt/pipeline.h"
#include "tiler/kernel/kernel_choice.h"
#include "tune/trial.h"

#include <math.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { REFINED, FIRST, CONSTANT, PLANS };

typedef struct {
    double seconds[PLANS], planning_seconds;
} totals;

/* The register tile, the packing and the order stay as the LP had them, which favours the constant. */
static kernel_plan with_cubes(const kernel_plan *first, double side)
{
    kernel_plan cubes = *first;
    for (bundle_kind b = BUNDLE_ROW; b < BUNDLE_COUNT; b++)
        kernel_set_block(&cubes, b, side);
    kernel_set_order(&cubes, first->order);
    kernel_drop_empty_parts(&cubes);
    return cubes;
}

static bool add_kernel(const kernel_plan *refined, double side, totals *sum, hbltile_diag *diag)
{
    kernel_plan plans[PLANS] = {[REFINED] = *refined, [FIRST] = *refined};
    const double start = omp_get_wtime();
    kernel_choose_first(&plans[FIRST]);
    sum->planning_seconds = fmax(sum->planning_seconds, omp_get_wtime() - start);
    plans[CONSTANT] = with_cubes(&plans[FIRST], side);

    trial t;
    double seconds[PLANS];
    const bool timed =
        trial_open(&t, refined->shape->nest, refined->threads, diag) && trial_time(&t, PLANS, plans, seconds, diag);
    trial_close(&t);
    for (int p = 0; timed && p < PLANS; p++)
        sum->seconds[p] += seconds[p];
    return timed;
}

static bool add_program(arena *a, char **words, totals *sum, hbltile_diag *diag)
{
    const bindings types = {.default_type = strcmp(words[1], "f32") == 0 ? DTYPE_F32 : DTYPE_F64};
    const plan_options options = {.threads = (int)strtol(words[2], NULL, 10), .compile = COMPILE_ALWAYS};
    const program *p = loopnest_parse(a, words[4], strlen(words[4]), &types, diag);
    if (p)
        p = pipeline_run(a, p, PASS_IDLE_BASES, PASS_ALGEBRA, &(pipeline_options){.target = TARGET_MACHINE}, diag);

    machine m;
    program_plan plan;
    if (!p || !machine_detect(&m, diag) || !program_plan_make(a, p, &m, &options, &plan, diag))
        return false;
    for (const plan_step *step = plan.steps; step < plan.steps + plan.step_count; step++)
        if (step->kind == STEP_TUNED && !add_kernel(step->kernel, strtod(words[3], NULL), sum, diag))
            return false;
    return true;
}

int main(int count, char **words)
{
    if (count != 5) {
        fputs("usage: bench-plans f32|f64 THREADS SIDE PROGRAM\n", stderr);
        return 2;
    }

    arena a = {0};
    totals sum = {0};
    hbltile_diag diag;
    const bool timed = add_program(&a, words, &sum, &diag);
    arena_free(&a);
    if (!timed) {
        fprintf(stderr, "%s\n", diag.message);
        return 1;
    }
    printf("{\"refined\": %g, \"first\": %g, \"constant\": %g, \"planning\": %g}\n", sum.seconds[REFINED],
           sum.seconds[FIRST], sum.seconds[CONSTANT], sum.planning_seconds);
    return 0;
}
