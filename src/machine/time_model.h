/* A kernel's time as a weighted sum of what its busiest thread does. */
#ifndef MACHINE_TIME_MODEL_H
#define MACHINE_TIME_MODEL_H

#include "machine/machine.h"

typedef enum {
    WORK_STEP,         /* cycles in the loops over the sum, on a core with two vector units and two load ports */
    WORK_TILE,         /* cycles around them: tests, tables, stores */
    WORK_PACK,         /* cycles of packing */
    WORK_LISTED_LINE,  /* lines put in the queue for prefetching */
    WORK_NEAR_LINE,    /* lines that miss the first cache */
    WORK_FAR_LINE,     /* lines that miss the second */
    WORK_MEMORY_LINE,  /* lines that miss them all */
    WORK_PACKED_LINE,  /* far lines read while packing, when no arithmetic hides them */
    WORK_AWAITED_LINE, /* prefetched far lines beyond those that the arithmetic hides */
    WORK_NEAR_STREAM,  /* jumps that no prefetcher foresees, to a line that misses the first cache */
    WORK_FAR_STREAM,   /* the same, to a line that misses the second */
    WORK_EARLY_LINE,   /* far lines so soon after such a jump that the prefetcher has not caught up */
    WORK_THREAD_START, /* parallel regions */
    WORK_KINDS
} work_kind;

typedef struct {
    double amount[WORK_KINDS];
} work;

typedef struct time_model {
    double seconds[WORK_KINDS]; /* for one of each */
} time_model;

extern const time_model time_model_default;
extern const char *const work_names[WORK_KINDS];

const time_model *time_model_of(const machine *m);
double time_model_seconds(const time_model *model, const work *done);

#endif
