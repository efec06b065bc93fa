/* The verbs and their options. A verb's file defines both, and verb.c lists the verbs. */
#ifndef CLI_VERB_H
#define CLI_VERB_H

#include <stdbool.h>

enum { EXIT_USAGE = 2 };

typedef struct command command;

typedef struct flag {
    const char *name;  /* as typed: "--cache", "-o" */
    const char *value; /* what the help calls its argument; NULL if it takes none */
    const char *help;  /* lines of up to 56 columns */
    bool for_library;  /* it goes to hbltile_options_set; the others are read with command_value */
    bool repeatable;
    const char
        *list; /* if it may come any number of times, with its value joined to it or not: the library's name for it */
} flag;

typedef struct {
    const char *name, *summary;
    const char *examples;     /* lines that each end in a newline */
    const flag *const *flags; /* ending with NULL */
    bool takes_program, takes_file;
    int (*run)(command *c); /* gives the exit status */
} verb;

extern const verb bound_verb, tile_verb, sweep_verb, report_verb, polytope_verb, show_verb, run_verb, emit_verb,
    survey_verb, cp_verb, tucker_verb, calibrate_verb;
/* In the order of the help, ending with NULL. */
extern const verb *const verbs[];

/* The options that several verbs take. */
extern const flag accumulator_flag, device_flag, gpu_flag, index_base_flag, snapshots_flag;
extern const flag grid_flag, ranks_flag, rank_memory_flag;
extern const flag cache_flag, double_buffer_flag, dtype_flag, explain_flag, json_flag, memory_flag, no_optimize_flag,
    fast_math_flag, optimized_fast_math_flag, winograd_flag, optimized_winograd_flag, optimized_memory_flag,
    multiple_of_flag, optimized_flag, optimized_threads_flag, order_flag, shapes_flag, threads_flag, tile_flag;

/* NULL if there is none. */
const verb *verb_named(const char *name);
const flag *verb_flag(const verb *v, const char *name);

#endif
