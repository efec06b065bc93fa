/* Floating-point operations, as `show` and `run` report them. A multiply-add counts as two. */
#ifndef LOOPNEST_COUNTING_FLOPS_H
#define LOOPNEST_COUNTING_FLOPS_H

#include "loopnest/program.h"

/* Each distinct operation of the body counts as one, except a change of sign; so does a step of a reduction. */
double flops_of_nest(arena *a, const nest *n);
/* Of the statements that are not blocks. */
double flops_outside_blocks(arena *a, const block *b);
/* Of every statement, needed or not. A fixpoint, or a block with `until`, counts at its most passes. */
double flops_of_program(arena *a, const program *p);

#endif
