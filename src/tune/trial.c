#include "tune/trial.h"

#include "exec/buffer.h"
#include "exec/compiler/kernel_cache.h"
#include "exec/plan/program_plan.h"

#include <math.h>
#include <omp.h>
#include <stdlib.h>

enum { TURNS = 4 };
#define TURN_SECONDS 0.01
#define HOPELESS 1.5 /* times the best so far */

bool trial_open(trial *t, const nest *n, int threads, hbltile_diag *diag)
{
    *t = (trial){0};
    for (; t->count < n->reference_count; t->count++) {
        const value *v = n->references[t->count].value;
        int first = 0;
        while (n->references[first].value != v)
            first++;
        if (first == t->count) {
            t->owned[first] = buffer_alloc(buffer_bytes(v->array));
            if (!t->owned[first])
                return DIAG_FAIL(diag, HBLTILE_NO_MEMORY, n->at, "not enough memory to time '%s'", n->name);
            buffer_fill(v->array, t->owned[first], 0.7, threads); /* in every function's domain, with a full fraction */
        }
        t->arrays[t->count] = t->owned[first];
    }
    return true;
}

static double time_turn(const trial *t, kernel_function *function, void *workspace, const thread_grid *grid)
{
    double best = INFINITY, start = omp_get_wtime(), now = start;
    do {
        double before = now;
        function(t->arrays, workspace, grid->parts);
        now = omp_get_wtime();
        best = fmin(best, now - before);
    } while (now - start < TURN_SECONDS);
    return best;
}

bool trial_time(const trial *t, int count, const kernel_plan *plans, double *seconds, hbltile_diag *diag)
{
    arena scratch = {0};
    cached_kernel *kernels = ARENA_NEW(&scratch, cached_kernel, count);
    int64_t workspace_bytes = 0;
    for (int i = 0; i < count; i++) {
        const plan_step step = {.kind = STEP_TUNED, .kernel = &plans[i]};
        kernels[i].source = plan_step_source(&scratch, &step);
        workspace_bytes = max64(workspace_bytes, plan_step_workspace_bytes(&step, plans[i].grid));
        seconds[i] = INFINITY;
    }
    const char *notice;
    bool loaded = kernel_cache_load(&scratch, plans->machine, count, kernels, PLAN_KERNEL_NAME, &notice, diag);
    void *workspace = loaded ? buffer_alloc(workspace_bytes) : NULL;
    double best = INFINITY;
    for (int turn = 0; turn < TURNS && workspace; turn++)
        for (int i = 0; i < count; i++)
            if (turn < 2 || seconds[i] < HOPELESS * best) {
                seconds[i] = fmin(seconds[i], time_turn(t, kernels[i].function, workspace, &plans[i].grid));
                best = fmin(best, seconds[i]);
            }
    bool timed = workspace != NULL;
    free(workspace);
    kernel_cache_unload(count, kernels);
    arena_free(&scratch);
    return loaded &&
           (timed || DIAG_FAIL(diag, HBLTILE_NO_MEMORY, NOWHERE, "not enough memory for a kernel's workspace"));
}

void trial_close(trial *t)
{
    for (int r = 0; r < t->count; r++)
        free(t->owned[r]);
    t->count = 0;
}
