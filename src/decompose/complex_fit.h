/* CP and Tucker decompositions of a complex tensor, by least squares on one process. A sweep is a program of the
 * language, so it has no kernels of its own. */
#ifndef DECOMPOSE_COMPLEX_FIT_H
#define DECOMPOSE_COMPLEX_FIT_H

#include "decompose/decomposition.h"

typedef struct complex_fit complex_fit;

/* Refuses the settings that only a real tensor takes. */
bool complex_fit_check_settings(const cp *d, hbltile_diag *diag);
/* A dense tensor is row-major, and its data must outlive the decomposition. */
bool complex_fit_make(cp *d, cp_tensor *tensor, hbltile_diag *diag);
/* Freeing NULL does nothing. */
void complex_fit_free(complex_fit *fit);

#endif
