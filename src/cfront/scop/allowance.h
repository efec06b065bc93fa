/* A limit on what isl may do for one question. Past it, isl's calls fail with isl_error_quota.
 *
 * The limit is a number of steps, so that results are the same on every machine. But a step takes as long as its
 * numbers are, and in an integer program those can grow without bound, which isl neither limits nor reports. So the
 * steps also end once this thread has had many times the processor time that they usually take. */
#ifndef CFRONT_SCOP_ALLOWANCE_H
#define CFRONT_SCOP_ALLOWANCE_H

#include <isl/ctx.h>

enum { C_STEPS_FOR_A_REGION = 60000000, C_STEPS_FOR_SYMBOLS = 20000000, C_STEPS_FOR_TILES = 3000000 };

typedef struct c_allowance c_allowance;

c_allowance *c_allowance_start(isl_ctx *isl, unsigned long steps);
/* Frees it, and gives isl back the limit from before. */
void c_allowance_end(c_allowance *allowance);

#endif
