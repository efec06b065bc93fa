/* A decomposition's sweeps, from its start to its results. */
#include "api/call.h"
#include "api/cp_handle.h"
#include "api/spread/session.h"
#include "base/stop.h"
#include "report/cp/cp_columns.h"
#include "report/cp/cp_report.h"
#include "report/json.h"

#include <math.h>
#include <string.h>

typedef struct {
    hbltile_cp *handle;
    const double *const *start;
    double *const *results;
    hbltile_cp_progress *progress;
    void *context;
    json_t *root;
    char *json;
} running;

static bool check_start(const cp *d, int mode, const double *block, hbltile_diag *diag)
{
    const cp_factor *f = &d->factors[mode];
    for (int64_t at = 0; block && at < (f->block_end - f->block_first) * cp_rank_of(d, mode) * (1 + d->is_complex);
         at++) {
        if (!isfinite(block[at]))
            return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "the start of mode %d holds NaN or an infinity", mode + 1);
        if (d->settings.nonnegative && block[at] < 0)
            return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE,
                             "the start of mode %d holds %g, but these factors cannot be negative", mode + 1,
                             block[at]);
    }
    return true;
}

static bool start_factors(const running *job, hbltile_diag *diag)
{
    hbltile_cp *handle = job->handle;
    cp *d = &handle->decomposition;
    bool seeded = !handle->init;
    for (int mode = 0; job->start && mode < d->order; mode++)
        seeded &= !job->start[mode];
    if (!cp_any_rank(d, !seeded))
        return d->method->start_from_seed(d, diag);

    for (int mode = 0; mode < d->order; mode++) {
        const double *block = job->start ? job->start[mode] : NULL;
        const bool given = cp_any_rank(d, block);
        if (!cp_agree(
                d,
                block || !given ||
                    DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "only some ranks have a start for mode %d", mode + 1),
                diag))
            return false;
        if (block)
            block += d->factors[mode].block_first * cp_rank_of(d, mode);
        if (!block && handle->init && !(block = cp_files_read_block(d, &handle->files, handle->init, mode, diag)))
            return false;
        if (!cp_agree(d, check_start(d, mode, block, diag), diag))
            return false;
        d->method->start(d, mode, block);
        arena_free(&d->scratch);
    }
    return true;
}

/* A fit from inner products is right to about the root of a rounding, so it cannot decide on a smaller change. */
static const double ROUGH_FIT_ERROR = 1e-7;

static bool sweep(const running *job, cp_outcome *outcome, hbltile_diag *diag)
{
    cp *d = &job->handle->decomposition;
    for (bool stop = false; !stop && outcome->sweeps < d->settings.sweeps;) {
        const double before = outcome->fit, start = cp_clock();
        if (!cp_agree(d, stop_check(diag), diag) || !d->method->sweep(d, &outcome->fit, diag))
            return false;
        const double seconds = cp_clock() - start;
        outcome->seconds += seconds;

        const double tolerance = d->settings.tolerance;
        const bool needs_digits = tolerance > 0 && tolerance < ROUGH_FIT_ERROR;
        if (needs_digits && d->method->refine_fit)
            d->method->refine_fit(d, &outcome->fit);
        outcome->converged = outcome->sweeps++ && fabs(outcome->fit - before) < tolerance;
        if (!needs_digits && d->method->refine_fit &&
            cp_any_rank(d, outcome->converged || outcome->sweeps == d->settings.sweeps))
            d->method->refine_fit(d, &outcome->fit);

        const bool asked = job->progress && job->progress(job->context, outcome->sweeps, outcome->fit, seconds);
        stop = cp_any_rank(d, asked || outcome->converged);
    }
    return !d->method->finish || d->method->finish(d, diag);
}

static double *gather_bytes_moved(arena *a, const cp *d)
{
    double *moved = ARENA_NEW(a, double, 2 * d->comm->size), *own = moved + 2 * (int64_t)d->comm->rank;
    own[0] = (double)d->comm->sent_bytes;
    own[1] = (double)d->comm->received_bytes;
    cp_reduce(d, moved, 2 * (int64_t)d->comm->size, REDUCE_SUM);
    return moved;
}

/* Over ranks, each adds its block of a factor to zeros, since the blocks do not follow in the ranks' order. */
static void give_result(cp *d, int number, double *result)
{
    if (!d->comm || number == d->order) {
        if (result)
            d->method->copy_result(d, number, result);
    } else if (cp_any_rank(d, result)) {
        const int64_t columns = cp_rank_of(d, number), count = d->shape[number] * columns;
        double *whole =
            result ? memset(result, 0, (size_t)count * sizeof *result) : ARENA_NEW(&d->scratch, double, count);
        d->method->copy_result(d, number, whole + d->factors[number].block_first * columns);
        cp_reduce(d, whole, count, REDUCE_SUM);
        arena_free(&d->scratch);
    }
}

static bool decompose(arena *scratch, running *job, hbltile_diag *diag)
{
    hbltile_cp *handle = job->handle;
    cp *d = &handle->decomposition;
    const double start = cp_clock();
    if (!start_factors(job, diag))
        return false;
    cp_outcome outcome = {.setup_seconds = handle->setup_seconds + cp_clock() - start};
    if (d->comm)
        d->comm->sent_bytes = d->comm->received_bytes = 0;
    if (!sweep(job, &outcome, diag))
        return false;
    outcome.moved = d->comm ? gather_bytes_moved(scratch, d) : NULL;
    outcome.stray_factor = handle->out && cp_files_has_stray_factor(scratch, d, handle->out);
    outcome.index_base = handle->index_base;
    job->root = json_object();
    cp_report_write(d, &outcome, job->root);
    if (handle->describes)
        cp_columns_write(d, job->root);
    report_print(&job->json, job->root);
    for (int number = 0; number <= d->order; number++)
        give_result(d, number, job->results ? job->results[number] : NULL);
    return !handle->out || cp_files_save(scratch, d, &handle->files, handle->out, diag);
}

static bool run(arena *scratch, void *context, hbltile_diag *diag)
{
    running *job = context;
    comm *c = job->handle->decomposition.comm;
    return c ? comm_enter(c, diag) && comm_leave(c, decompose(scratch, job, diag), diag)
             : decompose(scratch, job, diag);
}

static bool run_spread(spread_job *job, void *context)
{
    return spread_begin(job, "sweep") && decompose(job->arena, context, job->diag);
}

hbltile_status hbltile_cp_run(char **json, hbltile_cp *cp, const double *const *start, double *const *results,
                              hbltile_cp_progress *progress, void *context, hbltile_diag *diag)
{
    running job = {.handle = cp, .start = start, .results = results, .progress = progress, .context = context};
    const hbltile_status status =
        cp->session ? spread_call(cp->session, run_spread, &job, diag) : api_call(run, &job, diag);
    cp_files_release(&cp->files);
    arena_free(&cp->decomposition.scratch);
    json_decref(job.root);
    if (status != HBLTILE_OK)
        hbltile_free(job.json);
    *json = status == HBLTILE_OK ? job.json : NULL;
    return status;
}
