/* Every pass between a program as it was read and the program that is planned, in the one order that they run in. */
#ifndef OPT_PIPELINE_H
#define OPT_PIPELINE_H

#include "opt/memory/fitting.h"

typedef enum {
    PASS_IDLE_BASES,
    PASS_COMPLEX,
    PASS_DERIVATIVES,
    PASS_CLAIMS,
    PASS_SPARSITY,
    PASS_INTEGERS,
    PASS_WARM_START,
    PASS_DIVISORS,
    PASS_HOIST,
    PASS_ALGEBRA,
    PASS_DEMAND,
    PASS_CHANNELS,
    PASS_WINOGRAD,
    PASS_TAPS,
    PASS_FILTER_LAYOUT,
    PASS_ACCUMULATORS,
    PASS_PANELS,
    PASS_EXPANSIONS,
    PASS_BLOCK_MAXIMA,
    PASS_MEMORY,
    PASS_STORAGE,
    PASS_RECOMPUTE,
    PASS_FACTORS,
    PASS_PACK,
    PASS_COUNT,

    /* The passes up to this one read no option and settle the outputs' storage, so they run once, as the program is
     * read. They alone can refuse a program. */
    PASS_LAST_ON_READING = PASS_SPARSITY,
    PASS_LAST_UNPACKED = PASS_PACK - 1, /* the reference takes the program up to here */
    PASS_LAST = PASS_COUNT - 1
} pass_id;

/* What the program is for, which decides the passes that it gets. */
typedef enum {
    TARGET_MACHINE,    /* to run on one machine, or to be emitted */
    TARGET_RANKS,      /* to be divided among MPI ranks */
    TARGET_RANK_SHARE, /* it is one rank's share of such a program */
    TARGET_C_FILE,     /* to replace loops of a C file */
    TARGET_REFERENCE,  /* to check a run against */
    TARGET_ANALYSIS    /* to be bounded and tiled as written */
} pipeline_target;

typedef struct {
    pipeline_target target;
    bool no_optimize, winograd;
    bool keeps_loops;            /* the user gave a schedule or a grid for them, so packing must not merge them */
    bool keeps_patterns;         /* see settle_options */
    const bool *constant_inputs; /* NULL, or for each input whether it is the same in all runs */
    optimize_options optimize;
    fitting_options fitting;
    double recompute_bytes; /* 0, or what the temporaries of all ranks together should fit in */
    void (*after_each)(pass_id pass, const program *p); /* NULL, or told of each pass that has run */
} pipeline_options;

/* Runs those of the passes from `first` to `last`, both included, that the options call for. NULL on failure. */
const program *pipeline_run(arena *a, const program *p, pass_id first, pass_id last, const pipeline_options *options,
                            hbltile_diag *diag);

const char *pipeline_pass_name(pass_id pass);
/* A failure lists the names. */
bool pipeline_pass_named(arena *scratch, const char *name, pass_id *pass, hbltile_diag *diag);

#endif
