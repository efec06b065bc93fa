/* What the planner and the executor ask of other processes, if the program is this rank's share of a larger one. */
#ifndef EXEC_TEAM_H
#define EXEC_TEAM_H

#include "exec/plan/program_plan.h"

/* How a CALL_EXCHANGE runs. `arrays` are those of its result and then its arguments. */
typedef struct exchange_step {
    bool (*run)(const struct exchange_step *step, void *const *arrays, hbltile_diag *diag);
    bool updates; /* the result starts as the first argument */
} exchange_step;

/* Before each pass of a block whose number is a multiple of the period, but for the first, these renew the halos of its
 * carried values. Each is given its value's buffer as both result and argument. */
typedef struct halo_exchanges {
    int64_t period;
    const exchange_step *const *steps; /* for each carried value; NULL if it has no halo */
} halo_exchanges;

/* All ranks call these together. */
typedef struct team {
    /* Each number becomes its maximum over the ranks. */
    void (*most)(const struct team *t, double *numbers, int count);
    /* Before anything is compiled or allocated. It refuses a plan that is too large, and may fill the kernel cache. */
    bool (*admit)(const struct team *t, const program_plan *plan, const plan_kernels *kernels, hbltile_diag *diag);
} team;

/* Without a team, the number itself. */
static inline double team_most(const team *t, double number)
{
    if (t)
        t->most(t, &number, 1);
    return number;
}

#endif
