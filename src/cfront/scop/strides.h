/* The axes of a flat array whose sizes are symbols. isl cannot take `a[i*lda + k]`, which multiplies a counter by a
 * size, so it gets `a[i][k]`, with an axis for each stride. That is the same array as long as no two elements that the
 * loops reach have one address, which is tested when they run. */
#ifndef CFRONT_SCOP_STRIDES_H
#define CFRONT_SCOP_STRIDES_H

#include "cfront/scop/index.h"

/* Adds an offset into `v`, or subtracts it, to C_MAX_RANK subscripts. The first has a stride of 1, and the others the
 * variable's strides in the order that they are met. False if it is not affine even so. */
bool c_strides_add(c_place at, c_variable *v, const c_node *offset, bool subtracts, isl_pw_aff **subscripts);
/* In the place of scop_lay_out. It also narrows the valid sizes to those at which the same statements run and the same
 * accesses are made as at the given ones. False if the scop has no such form. */
bool scop_lay_out_symbolically(scop *s);

#endif
