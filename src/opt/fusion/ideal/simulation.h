/* A plan's traffic, counted by running the whole program's accesses through an ideal cache. It is the plain twin of the
 * model, and takes from a plan only the order of the points. */
#ifndef OPT_FUSION_IDEAL_SIMULATION_H
#define OPT_FUSION_IDEAL_SIMULATION_H

#include "opt/fusion/ideal/ideal.h"

enum { IDEAL_SIMULATION_MAX_POINTS = 1 << 22 }; /* of all boxes in all passes, with the elements of their arrays */

typedef struct {
    int64_t bytes;
    bool is_legal; /* no word is read before it is complete, but for a running value once it has a term */
} ideal_simulation;

/* False if the program is past the limit, or has a call or a reversed block. */
bool ideal_can_simulate(const timeline *t, const ideal_nest *nests, const ideal_plan *plan);
/* `alone` has, by time, the schedules of the nests that run alone. Blocks make their most passes. */
ideal_simulation ideal_simulate(const program *p, const timeline *t, const ideal_nest *nests, const ideal_plan *plan,
                                const schedule *alone, int64_t capacity_bytes);

#endif
