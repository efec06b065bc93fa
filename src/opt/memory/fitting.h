/* The optimized program, with its batches in slices and arrays recomputed as its memory calls for. */
#ifndef OPT_MEMORY_FITTING_H
#define OPT_MEMORY_FITTING_H

#include "machine/machine.h"
#include "opt/optimize.h"

/* What only the executor's planner and the calibration know. */
typedef struct {
    bool (*find_machine)(arena *a, machine *m, hbltile_diag *diag);
    int (*default_threads)(const machine *m);
    int64_t (*operand_bytes)(const program *p);
    /* Those of the program's plan, or -1 if it has none. */
    int64_t (*temporary_bytes)(arena *scratch, const program *p, const machine *m, int threads);
} memory_planner;

typedef struct {
    const memory_planner *planner; /* NULL leaves the program as it is */
    int threads;                   /* 0 for the machine's default */
    bool slice_if_free;            /* see slicing_goal */
    const machine *device;         /* NULL, or the GPU that the program is for */
} fitting_options;

/* The machine that the program is for. If there is none, whoever plans the program reports that. */
bool fitting_machine(arena *a, const fitting_options *options, machine *m);

/* Makes the optimized program again, with another limit on each array's bytes, or 0 for none. */
typedef struct {
    const program *(*run)(void *context, int64_t memory_bytes);
    void *context;
} reoptimizer;

/* Keeps the temporaries together within the bytes asked for or, if that is 0, within the machine's memory, if there is
 * a way. */
const program *fitting_apply(arena *a, const program *optimized, int64_t asked, reoptimizer again,
                             const fitting_options *options);

#endif
