#include "decompose/sparse_plan.h"

#include "base/stop.h"
#include "decompose/als.h"

#include <math.h>

enum { ROUNDS_FOR_ALL = 2 /* the first touches new memory */, MIN_ROUNDS = 8 };

#define TRIAL_SECONDS 0.2
#define TURN_SECONDS 0.002
#define CLOSE 1.5 /* times the fastest candidate's sweep */

static mttkrp *build(cp *d, const coo *t, const mttkrp_model *model, int candidate)
{
    double **factors = ARENA_NEW(&d->plan_arena, double *, d->order);
    for (int mode = 0; mode < d->order; mode++)
        factors[mode] = d->factors[mode].rows;
    const mttkrp_plan *plan = &d->sparse.candidates.plans[candidate];
    mttkrp *run = mttkrp_build(&d->plan_arena, &d->scratch, t, model, plan, d->kernels, factors);
    d->sparse.measured_bytes[candidate] = mttkrp_bytes(run);
    return run;
}

static bool take_turn(cp *d, mttkrp *run, double *best, hbltile_diag *diag)
{
    d->sparse.run = run;
    const double turn = cp_clock();
    for (double start = turn, fit; start - turn < TURN_SECONDS; start = cp_clock()) { /* NOLINT: no counter */
        if (!stop_check(diag) || !als_sweep(d, &fit, diag))
            return false;
        *best = fmin(*best > 0 ? *best : INFINITY, cp_clock() - start);
    }
    return true;
}

static bool is_close(const cp_sparse_part *s, int candidate)
{
    for (int other = 0; other < s->candidates.count; other++)
        if (s->measured_seconds[other] > 0 && s->measured_seconds[candidate] > CLOSE * s->measured_seconds[other])
            return candidate == s->candidates.chosen;
    return true;
}

/* Each gets the best of its sweeps. They take turns, since a machine's speed drifts, and the slow ones drop out. */
static bool time_in_turns(cp *d, mttkrp *const *runs, int first, int end, hbltile_diag *diag)
{
    for (int mode = 0; mode < d->order; mode++)
        als_start(d, mode, NULL);
    const double began = cp_clock();
    for (int round = 0; round < MIN_ROUNDS || cp_clock() - began < TRIAL_SECONDS; round++)
        for (int candidate = first; candidate < end; candidate++)
            if (runs[candidate] && (round < ROUNDS_FOR_ALL || is_close(&d->sparse, candidate)) &&
                !take_turn(d, runs[candidate], &d->sparse.measured_seconds[candidate], diag))
                return false;
    return true;
}

/* As many at once as the limit on memory allows. */
static bool try_candidates(cp *d, const coo *t, const mttkrp_model *model, hbltile_diag *diag)
{
    const mttkrp_candidates *c = &d->sparse.candidates;
    mttkrp **runs = ARENA_NEW(&d->arena, mttkrp *, c->count);
    for (int first = 0, end = 0; first < c->count; first = end) {
        for (int64_t bytes = 0; end < c->count; end++) {
            if (c->plans[end].optional_bytes > d->settings.memory_bytes)
                continue;
            if (bytes && bytes + c->plans[end].bytes > d->settings.memory_bytes)
                break;
            bytes += c->plans[end].bytes;
            runs[end] = build(d, t, model, end);
        }
        if (!time_in_turns(d, runs, first, end, diag))
            return false;
        arena_free(&d->plan_arena);
    }
    return true;
}

bool sparse_plan_make(cp *d, const coo *t, hbltile_diag *diag)
{
    cp_sparse_part *s = &d->sparse;
    const mttkrp_model model = mttkrp_model_of(&d->arena, t, &d->machine, d->settings.rank, d->settings.threads);
    s->candidates = mttkrp_candidates_of(&d->arena, &model, d->settings.memory_bytes);
    s->measured_seconds = ARENA_NEW(&d->arena, double, s->candidates.count);
    s->measured_bytes = ARENA_NEW(&d->arena, int64_t, s->candidates.count);
    /* Ranks have different candidates, so they could not try them in step. */
    if (d->settings.explain && !d->comm && !try_candidates(d, t, &model, diag))
        return false;
    s->run = build(d, t, &model, s->candidates.chosen);
    if (!mttkrp_shares_tensor(&s->candidates.plans[s->candidates.chosen]))
        arena_free(&d->tensor_arena);
    return true;
}
