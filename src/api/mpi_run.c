/* `run --mpi`. */
#include "api/mpi_run.h"

#include "api/call.h"
#include "api/options.h"
#include "api/program.h"
#include "api/sparse.h"
#include "base/integer.h"
#include "dist/runner_files.h"
#include "exec/buffer.h"
#include "exec/sparse/filling.h"
#include "report/c_file.h"
#include "report/mpi_report.h"
#include "tune/calibration.h"
#include "tune/record.h"

#include <math.h>

enum { RANDOM_SEED = 1 }; /* as in a run without ranks */

typedef struct {
    const hbltile_program *program;
    const hbltile_options *options;
    const char *const *input_paths, *const *output_paths;
    ranks_runner runner;
    const char *filled; /* NULL, or the notice that a sparse array is made dense */
    int whole_count;
    hbltile_sparse **wholes; /* the check's copies of sparse arrays */
} mpi_job;

typedef struct {
    double error;
    bool as_optimized;
} verdict;

static void *room_for_whole(arena *a, mpi_job *job, const array *of)
{
    if (!of->sparse_axes)
        return ARENA_NEW(a, char, buffer_bytes(of));
    arena *kept = &job->runner.arena;
    return *ARENA_PUSH(kept, job->wholes, job->whole_count) = ARENA_COPY(kept, &(hbltile_sparse){.array = *of}, 1);
}

/* Whole copies of the inputs are made here, so that the check covers the reading of parts too. */
static bool check_on_first_rank(arena *a, const hbltile_program *p, mpi_job *job, void *const *outputs, verdict *v,
                                hbltile_diag *diag)
{
    const program *ran = job->runner.mapping.program;
    const void **inputs = ARENA_NEW(a, const void *, ran->input_count);
    for (int i = 0; i < ran->input_count; i++) {
        const array *of = ran->inputs[i].value->array;
        span whole[ARRAY_MAX_RANK];
        void *data = room_for_whole(a, job, of);
        layout_box(&(division){0}, of, 0, whole);
        if (!input_load_box(&job->runner, &ran->inputs[i], job->input_paths[i], RANDOM_SEED, whole, data, diag))
            return false;
        inputs[i] = data;
    }
    hbltile_options o = *job->options;
    o.settings.memory_bytes = 0; /* it is the limit of one rank */
    const hbltile_status status = hbltile_check(&v->error, p, inputs, outputs, &o, diag);
    v->as_optimized = o.settings.optimized =
        (status == HBLTILE_NO_MEMORY || status == HBLTILE_UNSUPPORTED) && !o.settings.no_optimize;
    return (v->as_optimized ? hbltile_check(&v->error, p, inputs, outputs, &o, diag) : status) == HBLTILE_OK;
}

static bool check(arena *a, const hbltile_program *p, mpi_job *job, json_t *root, hbltile_diag *diag)
{
    ranks_runner *r = &job->runner;
    const program *ran = r->mapping.program;
    const bool first = r->comm->rank == 0;
    machine node = r->machine;
    node.memory_bytes = saturating_mul(node.memory_bytes, r->comm->node_size);
    hbltile_diag trouble;
    const bool fits =
        !first || executor_check_memory(a, ran, &node, 0, &trouble) ||
        DIAG_FAIL(diag, HBLTILE_NO_MEMORY, NOWHERE, "--check runs on one rank, where %s", trouble.message);
    if (!comm_agree(r->comm, fits, diag))
        return false;
    void **outputs = ARENA_NEW(a, void *, ran->output_count);
    for (int o = 0; o < ran->output_count; o++) {
        outputs[o] = first ? room_for_whole(a, job, ran->outputs[o]->array) : NULL;
        runner_move(r, ran->outputs[o], r->outputs[o], &(division){.ranks = 1}, outputs[o]);
    }
    verdict v = {0};
    if (!comm_agree(r->comm, !first || check_on_first_rank(a, p, job, outputs, &v, diag), diag))
        return false;
    comm_broadcast(r->comm, &v, sizeof v, 0);
    report_add(root, "error", isfinite(v.error) ? json_real(v.error) : json_null());
    if (v.as_optimized)
        report_add(root, "checked_as_optimized", json_true());
    return true;
}

const program *mpi_program_to_run(arena *a, comm *c, const hbltile_program *p, const hbltile_options *o, machine *m,
                                  runner_options *options, hbltile_diag *diag)
{
    const bool plain =
        !settings_give_schedule(&o->settings) ||
        DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, NOWHERE, "--tile and --order do not go with --mpi; --grid does");
    if (!comm_agree(c, plain && c_program_refuse(&p->forms, diag) && calibration_machine(a, m, diag), diag))
        return NULL;
    *options = (runner_options){.plan = {.threads = o->settings.threads,
                                         .choose = record_choose,
                                         .compile = o->settings.compile,
                                         .snapshots = o->settings.snapshots,
                                         .memory_bytes = o->settings.memory_bytes},
                                .grid = o->settings.grid};
    settings shared = o->settings;
    shared.ranks = c->size;
    /* The runner tries the passes after this one against the ranks' memory. */
    return forms_after(a, &p->forms, &shared, TARGET_RANKS, PASS_STORAGE);
}

void mpi_add_notices(text *notice, const ranks_runner *r, const char *filled)
{
    const char *const notices[] = {executor_notice(r->executor), filled, r->notice};
    for (size_t k = 0; k < sizeof notices / sizeof *notices; k++)
        if (notices[k])
            text_add(notice, "%s%s", notice->length ? "\n" : "", notices[k]);
}

static bool prepare(arena *a, comm *c, const hbltile_program *p, mpi_job *job, hbltile_diag *diag)
{
    machine m;
    runner_options options;
    const program *runs = mpi_program_to_run(a, c, p, job->options, &m, &options, diag);
    return runs && filling_check(a, runs, &job->filled, diag) &&
           runner_prepare(&job->runner, c, runs, &m, &options, diag);
}

static bool run_on_ranks(arena *a, comm *c, const hbltile_program *p, mpi_job *job, json_t *root, hbltile_diag *diag)
{
    ranks_runner *r = &job->runner;
    if (!prepare(a, c, p, job, diag))
        return false;
    r->index_base = job->options->index_base;
    if (!runner_load(r, job->input_paths, RANDOM_SEED, diag))
        return false;
    double best = INFINITY, seconds;
    for (int k = 0; k < max64(job->options->settings.repeat, 1); k++) {
        if (!runner_run(r, &seconds, diag))
            return false;
        best = fmin(best, seconds);
    }
    report_add(root, "seconds", json_real(best));
    /* A block may have ended early, which a rank without work in it cannot tell. */
    const double share = 0x1p-50 * (double)comm_least(c, llround(0x1p50 * executor_share_of_flops(r->executor)));
    report_add(root, "gflops", json_real(best > 0 ? 1e-9 * share * r->mapping.flops / best : 0));
    text notice = {.arena = a};
    mpi_add_notices(&notice, r, job->filled);
    if (notice.length)
        report_add_text(root, "notice", text_string(&notice));
    for (int k = 0; k < 2; k++)
        if (executor_rounds(r->executor, k))
            report_add(root, k ? "derivative_rounds" : "rounds", json_integer(executor_rounds(r->executor, k)));
    if (p->forms.expanded->pruning_count || r->mapping.store_count)
        report_add(root, "forward_steps", json_integer(-comm_least(c, -executor_forward_steps(r->executor))));
    mpi_report_run(a, r, job->options->settings.memory_bytes, root);
    runner_finish(r);
    return (!job->options->check || check(a, p, job, root, diag)) && runner_save(r, job->output_paths, diag);
}

static bool write_run(arena *a, void *context, json_t *root, hbltile_diag *diag)
{
    mpi_job *job = context;
    comm *c = comm_world(diag);
    if (!c || !comm_enter(c, diag))
        return false;
    return comm_leave(c, run_on_ranks(a, c, job->program, job, root, diag), diag);
}

hbltile_status hbltile_mpi_run(char **json, const hbltile_program *program, const char *const *input_paths,
                               const char *const *output_paths, const hbltile_options *options, hbltile_diag *diag)
{
    mpi_job job = {.program = program,
                   .options = options_or_defaults(options),
                   .input_paths = input_paths,
                   .output_paths = output_paths};
    const hbltile_status status = api_call_for_json(json, write_run, &job, diag);
    while (job.whole_count)
        sparse_clear(&job.wholes[--job.whole_count]->data);
    runner_free(&job.runner);
    return status;
}
