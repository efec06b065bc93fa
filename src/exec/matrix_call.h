/* inverse, solve and the factorizations, in the terms of runtime_matrix.h. */
#ifndef EXEC_MATRIX_CALL_H
#define EXEC_MATRIX_CALL_H

#include "loopnest/program.h"

struct hbl_call;

/* Refuses matrices that LAPACK's 32-bit sizes cannot describe. */
bool matrix_call_check(const call *c, hbltile_diag *diag);
/* The most that it allocates while it runs, to within a small factor. */
int64_t matrix_call_workspace_bytes(const call *c, int threads);
const struct hbl_call *matrix_call_layout(arena *a, const call *c);

/* Loads LAPACKE, once, if the call needs it. It is not linked, so that the programs which need none start without it.
 */
bool matrix_call_load(const call *c, hbltile_diag *diag);
/* `arrays` are those of the results and then the arguments. A failure names the statement. */
bool matrix_call_run(const call *c, const struct hbl_call *layout, void *const *arrays, int threads,
                     hbltile_diag *diag);
/* That failure, for an hbl_outcome and the number of the matrix in its batch. */
bool matrix_call_fail(const call *c, int outcome, int64_t failed, hbltile_diag *diag);

#endif
