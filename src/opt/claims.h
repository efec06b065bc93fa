/* What a program declares of the arrays that it computes with is proved, or else tested as it runs. */
#ifndef OPT_CLAIMS_H
#define OPT_CLAIMS_H

#include "loopnest/program.h"

/* The program, which has no derivatives, with a test after each statement that is not proved to keep its result's
 * declared symmetry, and a test of each value that is declared orthonormal. Whatever relies on a declaration needs the
 * result of its test, so later passes may take the declarations for granted. The symmetry of inputs is tested where
 * they are bound; see exec/mirror.h. A program without declarations comes back as it is. */
const program *claims_guard(arena *a, const program *p);

/* The axes over which the value is declared orthonormal, or 0. */
uint32_t claims_orthonormal_axes(const program *p, const value *v);

#endif
