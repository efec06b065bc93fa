/* Finds where a program makes a sparse array dense, so that this never happens in silence. */
#ifndef EXEC_SPARSE_FILLING_H
#define EXEC_SPARSE_FILLING_H

#include "loopnest/program.h"

/* Refuses a large case, and gives a notice of a small one; else the notice is NULL. An array is no case if it is no
 * larger than a dense input, or than an array that is declared dense. */
bool filling_check(arena *a, const program *p, const char **notice, hbltile_diag *diag);

#endif
