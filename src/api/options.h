/* The options handle. */
#ifndef API_OPTIONS_H
#define API_OPTIONS_H

#include "api/cp_options.h"
#include "api/quantity.h"
#include "exec/plan/program_plan.h"
#include "io/tns_base.h"

/* For a C file. */
typedef struct {
    const char *path; /* NULL if the program is not one */
    const char *function, *of, *wrt;
    int argument_count;
    const char **arguments; /* for the preprocessor */
} c_options;

/* Zeroed, it holds the defaults. */
struct hbltile_options {
    arena arena;
    int given_count;
    const char **given; /* the names of those that are set, without the switches that are off */
    tns_base index_base;
    /* For parsing. */
    int size_count, shape_count, kept_count;
    size_binding *sizes;
    shape_binding *shapes;
    const char **kept;
    dtype type;
    bool only_kept, any_extents;
    /* For analyses. */
    capacity_list cache;
    weight_list weights;
    bool optimized, describe, dot, explain, double_buffer, simulate;
    int line_bytes, ways, ranks;
    const char *multiple_of, *grid;
    capacity_list sweep;
    double peak, bandwidth; /* 0 to measure them */
    bool pictures;          /* only hbltile_report sets it */
    /* For kernels; some analyses read these too. */
    int threads;
    compile_policy compile;
    bool no_optimize, fast_math, trust_symmetry;
    bool mpi, check;      /* `check` is for hbltile_mpi_run */
    int repeat;           /* how often the program will run, or 0 for "often" */
    int64_t memory_bytes; /* 0 for no limit */
    int snapshots;        /* 0 for as many as the memory holds */
    double tune_seconds;
    const char *tile, *order, *name;
    cp_options cp;
    c_options c;
};

const hbltile_options *options_or_defaults(const hbltile_options *options);
bool options_has(const hbltile_options *options, const char *name);
bool options_give_schedule(const hbltile_options *options);

#endif
