/* The interpreter's operations, which give the very bits that compiled code does. */
#ifndef EXEC_REFERENCE_REFERENCE_MATH_H
#define EXEC_REFERENCE_REFERENCE_MATH_H

#include "loopnest/arithmetic.h"

typedef struct {
    bool narrow; /* each result is rounded to f32 */
    bool fuses;  /* the series use fused multiply-adds */
} reference_format;

/* That in which this nest would be compiled for this machine. */
reference_format reference_format_of(const nest *n);

/* Applies an operation that has operands to so many elements of them. */
void reference_operate(reference_format format, const tape *t, const operation *op, int64_t count, const double *x,
                       const double *y, double *results);
/* The combination of two values in a reduction, in double. */
double reference_reduce(reduction reduce, double x, double y);
/* An operation of a nest that computes in i64. */
int64_t reference_apply_integer(expr_kind kind, int64_t x, int64_t y);

#endif
