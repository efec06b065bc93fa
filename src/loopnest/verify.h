/* Checks the rules of program.h and nest.h, on which every pass relies. A program that breaks one is our own fault, so
 * only tests call this. */
#ifndef LOOPNEST_VERIFY_H
#define LOOPNEST_VERIFY_H

#include "loopnest/program.h"

/* Fails with the first broken rule, at its statement. It is for what the parser and the passes give, not for the nests
 * and blocks that the planner makes of them. */
bool program_verify(arena *scratch, const program *p, hbltile_diag *diag);

#endif
