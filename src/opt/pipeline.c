#include "opt/pipeline.h"

#include "ad/expand.h"
#include "base/text.h"
#include "opt/algebra/divisors.h"
#include "opt/claims.h"
#include "opt/complex/split.h"
#include "opt/demand.h"
#include "opt/factor_sharing.h"
#include "opt/fusion/block_maxima.h"
#include "opt/hoist.h"
#include "opt/layout/channels.h"
#include "opt/layout/filter_layout.h"
#include "opt/layout/long_runs.h"
#include "opt/layout/panels.h"
#include "opt/memory/expansions.h"
#include "opt/memory/recompute.h"
#include "opt/storage/accumulators.h"
#include "opt/storage/idle_bases.h"
#include "opt/storage/pack.h"
#include "opt/storage/storage.h"
#include "opt/taps.h"
#include "opt/warm_start.h"
#include "opt/winograd/winograd.h"

#include <string.h>

typedef struct {
    arena *arena;
    const pipeline_options *options;
    hbltile_diag *diag;
    const program *before_algebra, *before_memory; /* NULL until that pass has begun */
} pipeline;

static const program *run_idle_bases(pipeline *line, const program *p)
{
    idle_bases_drop(line->arena, p);
    return p;
}

static const program *run_complex(pipeline *line, const program *p)
{
    return complex_split(line->arena, p, line->diag);
}

static const program *run_derivatives(pipeline *line, const program *p)
{
    return ad_expand(line->arena, p, line->diag);
}

static const program *run_claims(pipeline *line, const program *p)
{
    return claims_guard(line->arena, p);
}

static const program *run_sparsity(pipeline *line, const program *p)
{
    return storage_choose(line->arena, p, line->diag);
}

static const program *run_integers(pipeline *line, const program *p)
{
    return accumulators_keep_integers(line->arena, p);
}

static const program *run_warm_start(pipeline *line, const program *p)
{
    return warm_start(line->arena, p);
}

static const program *run_divisors(pipeline *line, const program *p)
{
    return divisors_leave_sums(line->arena, p);
}

static const program *run_hoist(pipeline *line, const program *p)
{
    return hoist_invariants(line->arena, p);
}

static const program *run_algebra(pipeline *line, const program *p)
{
    line->before_algebra = p;
    return optimize_algebra(line->arena, p, line->options->optimize);
}

/* The threads that the program is planned for. 0 if there is no machine, which whoever plans it reports. */
static int find_machine(const pipeline *line, machine *m)
{
    const fitting_options *fitting = &line->options->fitting;
    if (!fitting_machine(line->arena, fitting, m))
        return 0;
    return fitting->threads > 0 ? fitting->threads : fitting->planner->default_threads(m);
}

static const program *run_demand(pipeline *line, const program *p)
{
    return line->options->constant_inputs && !line->options->keeps_loops ? demand_apply(line->arena, p) : p;
}

static const program *run_channels(pipeline *line, const program *p)
{
    const bool *constant = line->options->constant_inputs;
    const program *moved = line->options->keeps_loops ? p : channels_apply(line->arena, p, constant);
    machine m;
    const int threads = moved == p ? 0 : find_machine(line, &m);
    return threads && channels_seconds(line->arena, moved, constant, &m, threads) <
                          channels_seconds(line->arena, p, constant, &m, threads)
               ? moved
               : p;
}

static const program *run_winograd(pipeline *line, const program *p)
{
    machine m;
    const int threads = line->options->winograd ? find_machine(line, &m) : 0;
    return threads ? winograd_apply(line->arena, p, line->options->constant_inputs, &m, threads) : p;
}

static const program *run_panels(pipeline *line, const program *p)
{
    const bool *constant = line->options->constant_inputs;
    machine m;
    return constant && !line->options->keeps_loops && find_machine(line, &m)
               ? panels_apply(line->arena, long_runs_apply(line->arena, p, constant), constant, &m)
               : p;
}

static const program *run_taps(pipeline *line, const program *p)
{
    return taps_write_out(line->arena, p);
}

static const program *run_filter_layout(pipeline *line, const program *p)
{
    return filter_layout_apply(line->arena, p);
}

static const program *run_expansions(pipeline *line, const program *p)
{
    return expansions_recompute(line->arena, p);
}

static const program *run_block_maxima(pipeline *line, const program *p)
{
    return block_maxima_apply(line->arena, p, BLOCK_MAXIMA_DEFAULT);
}

static const program *optimize_again(void *context, int64_t memory_bytes)
{
    const pipeline *line = context;
    if (!line->before_algebra)
        return line->before_memory;

    pipeline_options options = *line->options;
    options.optimize.memory_bytes = memory_bytes;
    options.after_each = NULL;
    return pipeline_run(line->arena, line->before_algebra, PASS_ALGEBRA, PASS_MEMORY - 1, &options, line->diag);
}

static const program *run_memory(pipeline *line, const program *p)
{
    line->before_memory = p;
    return fitting_apply(line->arena, p, line->options->optimize.memory_bytes, (reoptimizer){optimize_again, line},
                         &line->options->fitting);
}

static const program *run_storage(pipeline *line, const program *p)
{
    /* Only a kernel on one machine looks at its inputs, and so can ask for the patterns when it needs them. */
    const pipeline_target target = line->options->target;
    const settle_options options = {.keeps_patterns = line->options->keeps_patterns || target != TARGET_MACHINE,
                                    .only_adds = target == TARGET_RANKS};
    return storage_settle(line->arena, p, options);
}

static const program *run_recompute(pipeline *line, const program *p)
{
    const double bytes = line->options->recompute_bytes;
    if (bytes == 0 || program_is_sparse(p))
        return p;

    const program *leaner = recompute_within(line->arena, p, bytes);
    return leaner ? leaner : p;
}

static const program *run_factors(pipeline *line, const program *p)
{
    return factor_sharing(line->arena, p);
}

static const program *run_accumulators(pipeline *line, const program *p)
{
    return accumulators_widen(line->arena, p);
}

static const program *run_pack(pipeline *line, const program *p)
{
    return line->options->keeps_loops ? p : pack_symmetric(line->arena, p);
}

enum {
    MACHINE = 1 << TARGET_MACHINE,
    RANKS = 1 << TARGET_RANKS,
    RANK_SHARE = 1 << TARGET_RANK_SHARE,
    C_FILE = 1 << TARGET_C_FILE,
    REFERENCE = 1 << TARGET_REFERENCE,
    ANALYSIS = 1 << TARGET_ANALYSIS
};

static const struct {
    const char *name;
    const program *(*run)(pipeline *line, const program *p);
    int targets;
    bool optimizes;         /* `no_optimize` skips it */
    bool is_for_processors; /* and not for a GPU */
} passes[PASS_COUNT] = {
    [PASS_IDLE_BASES] = {"idle-bases", run_idle_bases, .targets = MACHINE | RANKS | REFERENCE},
    /* Bounds are of the statements as written, with whole complex elements. */
    [PASS_COMPLEX] = {"complex", run_complex, .targets = MACHINE | RANKS | REFERENCE},
    [PASS_DERIVATIVES] = {"derivatives", run_derivatives, .targets = MACHINE | RANKS | REFERENCE | C_FILE | ANALYSIS},
    [PASS_CLAIMS] = {"claims", run_claims, .targets = MACHINE | RANKS | REFERENCE},
    [PASS_SPARSITY] = {"sparsity", run_sparsity, .targets = MACHINE | RANKS | REFERENCE | ANALYSIS},
    [PASS_INTEGERS] = {"integers", run_integers, .targets = MACHINE | REFERENCE | C_FILE},

    /* A warm start moves results by a tolerance, which is more than rounding explains. So the reference gets it too. */
    [PASS_WARM_START] = {"warm-start", run_warm_start, .targets = MACHINE | RANKS | REFERENCE, .optimizes = true},
    [PASS_DIVISORS] = {"divisors", run_divisors, .targets = MACHINE | RANKS, .optimizes = true},
    [PASS_HOIST] = {"hoist", run_hoist, .targets = MACHINE | RANKS | C_FILE, .optimizes = true},
    [PASS_ALGEBRA] = {"algebra", run_algebra, .targets = MACHINE | RANKS | C_FILE, .optimizes = true},
    [PASS_DEMAND] = {"demand", run_demand, .targets = MACHINE, .optimizes = true},
    [PASS_CHANNELS] = {"channels", run_channels, .targets = MACHINE, .optimizes = true, .is_for_processors = true},
    [PASS_WINOGRAD] = {"winograd", run_winograd, .targets = MACHINE | RANKS | C_FILE},
    [PASS_TAPS] = {"taps", run_taps, .targets = MACHINE | RANKS | C_FILE, .optimizes = true},
    [PASS_FILTER_LAYOUT] = {"filter-layout", run_filter_layout, .targets = MACHINE | C_FILE, .optimizes = true,
                            .is_for_processors = true},
    [PASS_ACCUMULATORS] = {"accumulators", run_accumulators, .targets = MACHINE | C_FILE},
    [PASS_PANELS] = {"panels", run_panels, .targets = MACHINE, .optimizes = true, .is_for_processors = true},
    [PASS_EXPANSIONS] = {"expansions", run_expansions, .targets = MACHINE, .optimizes = true},
    [PASS_BLOCK_MAXIMA] = {"block-maxima", run_block_maxima, .targets = MACHINE, .optimizes = true,
                           .is_for_processors = true},
    [PASS_MEMORY] = {"memory", run_memory, .targets = MACHINE, .optimizes = true},
    [PASS_STORAGE] = {"storage", run_storage, .targets = MACHINE | RANKS | REFERENCE},

    /* Only the mapping tells what a rank holds, so dist/runner.c asks for this one after a mapping has failed. */
    [PASS_RECOMPUTE] = {"recompute", run_recompute, .targets = RANKS},
    /* A rank shares factors among its own calls, after the program is divided. */
    [PASS_FACTORS] = {"factors", run_factors, .targets = MACHINE | RANK_SHARE},
    [PASS_PACK] = {"pack", run_pack, .targets = MACHINE | RANKS, .is_for_processors = true},
};

const program *pipeline_run(arena *a, const program *p, pass_id first, pass_id last, const pipeline_options *options,
                            hbltile_diag *diag)
{
    pipeline line = {.arena = a, .options = options, .diag = diag};
    for (pass_id pass = first; p && pass <= last; pass++) {
        if (!(passes[pass].targets & (1 << options->target)) || (passes[pass].optimizes && options->no_optimize) ||
            (passes[pass].is_for_processors && options->fitting.device))
            continue;

        p = passes[pass].run(&line, p);
        if (p && options->after_each)
            options->after_each(pass, p);
    }
    return p;
}

const char *pipeline_pass_name(pass_id pass)
{
    return passes[pass].name;
}

bool pipeline_pass_named(arena *scratch, const char *name, pass_id *pass, hbltile_diag *diag)
{
    text names = {.arena = scratch};
    for (pass_id known = 0; known < PASS_COUNT; known++) {
        if (strcmp(name, passes[known].name) == 0) {
            *pass = known;
            return true;
        }
        text_add(&names, "%s%s", known ? ", " : "", passes[known].name);
    }
    return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "there is no pass '%.60s'; the passes are, in order: %s", name,
                     text_string(&names));
}
