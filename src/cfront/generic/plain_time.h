/* How long a statement's own loops take, as C, so that kernels run only at the sizes where they gain. */
#ifndef CFRONT_GENERIC_PLAIN_TIME_H
#define CFRONT_GENERIC_PLAIN_TIME_H

#include "cfront/generic/statement.h"

/* The product of the box's extents along these loops, as a double. */
const char *c_points_text(arena *a, const c_generic_statement *st, loop_set loops);
/* A low estimate of the cycles of its arithmetic. */
const char *c_plain_cycles(arena *a, const c_generic_statement *st);

/* A compiler does as well as a kernel on a *stream*: a cheap map along rows. Only threads and time tiles
 * gain there, and only on so many accesses, since the elements must first leave the caller's cache. Measured on scaling
 * and adding vectors, where two threads took twice as long as one on 30,000 doubles, and still lost on 300,000. */
enum { C_STREAMED_ONCE = 1 << 22, C_STREAMED_IN_A_PASS = 1 << 18 };
enum { C_STREAM_STEP = 4 }; /* the most elements from one of its points to the next */

/* The accesses of the steps in one pass of their blocks, if all are streams; else infinity. */
double c_streamed(const c_step *step);
/* How many of those it takes to gain. */
double c_fewest_streamed(const c_step *root);

/* Kernels take one statement at a time. Where a body has many that compilers also run in vectors, and that reuse
 * nothing, those sweeps cost more than the one of the loops as written: 3 to 8 times as much in line solvers and
 * lattice Boltzmann. Two are too many if they do little but move strided elements in a cache, as those of complex
 * numbers. Even one is if it has strides there, and rows too short for vectors. */
typedef struct {
    int nests;
    double points, most_points, gaining_points, repeated_points;
    bool computes, has_strides, has_long_rows;
} c_sweeps;

void c_add_sweeps(const c_step *step, c_sweeps *sum);
bool c_are_too_many(c_sweeps sum);

#endif
