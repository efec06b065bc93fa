/* What it takes to run a nest as plain loops, without the tiler. */
#ifndef EXEC_REFERENCE_PLAIN_ORDER_H
#define EXEC_REFERENCE_PLAIN_ORDER_H

#include "tiler/schedule.h"

/* Each loop once, untiled, with those that make the longest strides outermost. */
schedule plain_order(arena *a, const nest *n);

/* Loops such that two points which differ in one of them never write the same element. Threads may split them. */
loop_set plain_separating_loops(const nest *n);
/* At least as many as the points that meet in any one element. */
int64_t plain_most_terms(const nest *n);
/* Whether a point's value replaces its element. To add it to the 0 there would lose the sign of -0. */
bool plain_replaces(const nest *n);
/* True only if the left side names every element of the result. */
bool plain_names_all(const nest *n);
/* Whether the subscript on this axis leaves the shape somewhere in the nest's box, which is not empty. */
bool plain_may_leave(const nest *n, const reference *r, int axis);

/* The nest that names, at least once each, the elements that `=` replaces. Its body is the identity. */
nest *plain_clearing_nest(arena *a, const nest *n);

#endif
