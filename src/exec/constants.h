/* The values that a program derives from constant inputs alone. Each is computed once, and shared by all the holders in
 * the process that derive it in the same way from the same addresses. */
#ifndef EXEC_CONSTANTS_H
#define EXEC_CONSTANTS_H

#include "exec/plan/program_plan.h"
#include "opt/stages.h"

/* Start zeroed. It lives in an arena, but also needs constants_release. */
typedef struct {
    int count;
    struct derived_value **values; /* one for each value that the first stage hands over */
} constants;

/* Runs as much of the first stage as no other holder has run. `inputs` follows that stage's inputs, and their data must
 * not change while `held` is held. */
bool constants_derive(arena *a, arena *scratch, constants *held, const stages *split, const void *const *inputs,
                      const machine *m, const plan_options *options, hbltile_diag *diag);
const void *constants_data(const constants *held, int number);
void constants_release(constants *held);

#endif
