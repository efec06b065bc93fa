/* Alternating least squares. Over ranks, all call each function that has no note to the contrary. */
#ifndef DECOMPOSE_ALS_H
#define DECOMPOSE_ALS_H

#include "decompose/decomposition.h"

double als_workspace_rows(const cp *d);
struct als *als_new(cp *d);

/* A block is the rows of a factor that this rank answers for, with a column for each component and no more. */

/* Starts the factor from a finite block, or with NULL from the seed. A run starts every mode's. */
void als_start(cp *d, int mode, const double *block);
/* Updates each factor in turn, and gives the fit. */
bool als_sweep(cp *d, double *fit, hbltile_diag *diag);
/* That fit comes from inner products, which cancel near 1. If they have, this computes a dense tensor's fit again from
 * its elements, in the time of a few sweeps. */
void als_refine_fit(cp *d, double *fit);
/* After a sweep: makes each factor's columns orthonormal, if they are independent. The result is a start. */
void als_orthogonalise(cp *d);

/* After a sweep; not collective. A mode's block, with columns of length 1 or 0, or after the last mode the weights. */
void als_copy_result(const cp *d, int number, double *data);
bool als_met_singular_matrix(const cp *d);

#endif
