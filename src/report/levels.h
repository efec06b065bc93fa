/* The fast memories that an analysis is about, the smallest first. */
#ifndef REPORT_LEVELS_H
#define REPORT_LEVELS_H

#include "machine/machine.h"
#include "report/settings.h"

typedef struct {
    int count;
    int64_t *bytes;
    const char **names; /* "32 KiB" or "L1" */
    const char **parts; /* of a machine's level, what its size is made of; else NULL */
} level_list;

/* A word is an element of this type. Refuses capacities that do not ascend. */
bool levels_given(arena *a, const capacity_list *given, dtype word, level_list *levels, hbltile_diag *diag);
/* The registers, then each cache. Data may sit in any inner level without being in the cache too, so a bound holds only
 * if the level's capacity includes the registers and the inner caches of every core that shares it. */
level_list levels_of_machine(arena *a, const machine *m);
/* Without the levels that are smaller than this, but never without the last. */
level_list levels_from(level_list levels, int64_t least_bytes);

#endif
