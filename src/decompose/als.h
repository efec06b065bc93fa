/* Alternating least squares on a whole tensor, by its MTTKRPs. Over ranks, all call each function but the first two. */
#ifndef DECOMPOSE_ALS_H
#define DECOMPOSE_ALS_H

#include "decompose/decomposition.h"

typedef struct als {
    double *grams;           /* of each mode's normalised columns */
    double *earlier, *later; /* their elementwise products: before this mode, and after each */
    double *norms;           /* of each mode's columns as they are stored */
    long double *weights;    /* 0 where not known */
    long double *scales, *divisors;
    double inner;                      /* of the tensor and the model */
    bool has_weights, is_given;        /* a mode has been updated; the start is the user's */
    double *previous, *descent_scales; /* NULL unless the factors are non-negative */
} als;

extern const cp_method als_method;

double als_workspace_rows(const cp *d);
als *als_new(arena *a, const cp *d);

/* As in cp_method. */
void als_start(cp *d, int mode, const double *block);
bool als_sweep(cp *d, double *fit, hbltile_diag *diag);

#endif
