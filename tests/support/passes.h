/* The passes, with the verifier after each. */
#ifndef SUPPORT_PASSES_H
#define SUPPORT_PASSES_H

#include "opt/pipeline.h"

/* Gives the program back, or aborts with the rule that it breaks. `maker` is for that message. */
const program *support_verified(const program *p, const char *maker);
/* As pipeline_run, but a refusal aborts too. */
const program *support_passes(arena *a, const program *p, pass_id first, pass_id last, pipeline_options options);
/* Divisors, hoisting and algebra, for a program without derivatives. */
const program *support_optimize(arena *a, const program *p, optimize_options options);

#endif
