/* What the user has asked of an analysis or a kernel. The options handle holds one. */
#ifndef REPORT_SETTINGS_H
#define REPORT_SETTINGS_H

#include "exec/device/kind.h"
#include "exec/plan/program_plan.h"
#include "hbl/fraction.h"
#include "machine/gpu.h"
#include "opt/pipeline.h"

enum { CAPACITY_MAX_ITEMS = 256 };

typedef struct {
    int64_t amount;
    bool words; /* else bytes */
} capacity;

/* From first to last, doubling. A single capacity is both. */
typedef struct {
    capacity first, last;
} capacity_range;

typedef struct {
    int count;
    capacity_range *ranges;
} capacity_list;

typedef struct {
    int count;
    fraction *weights;
} weight_list;

/* Zeroed, it holds the defaults. */
typedef struct {
    /* For analyses. */
    capacity_list cache;
    weight_list weights;
    bool optimized, describe, dot, explain, double_buffer, simulate;
    int line_bytes, ways, ranks;
    bool has_accumulator; /* else each nest's partial sums have their usual type */
    dtype accumulator;
    const char *multiple_of, *grid;
    bool stops_early; /* `show` gives the program as the pass `last_pass` leaves it */
    pass_id last_pass;
    capacity_list sweep;
    double peak, bandwidth; /* 0 to measure them */
    bool pictures;          /* only hbltile_report sets it */
    /* For kernels; some analyses read these too. */
    int threads;
    device_kind device;
    const gpu *gpu;    /* NULL, or the description to plan for */
    int device_number; /* among those of its kind */
    compile_policy compile;
    bool no_optimize, fast_math, winograd, trust_symmetry;
    int repeat;           /* how often the program will run, or 0 for "often" */
    int64_t memory_bytes; /* 0 for no limit */
    int snapshots;        /* 0 for as many as the memory holds */
    double tune_seconds;
    const char *tile, *order, *name;
} settings;

/* The GPU that analyses and emitted files are for, or NULL. */
static inline const gpu *settings_gpu(const settings *o)
{
    return o->gpu ? o->gpu : o->device ? &gpu_default : NULL;
}

static inline bool settings_give_schedule(const settings *o)
{
    return o->tile || o->order;
}

#endif
