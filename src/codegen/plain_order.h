/* What the reference and the plain-loop kernels need to know about a nest, without the tiler. */
#ifndef CODEGEN_PLAIN_ORDER_H
#define CODEGEN_PLAIN_ORDER_H

#include "tiler/schedule.h"

enum { PLAIN_MIN_ALIGNED = 256 }; /* a loop this long first steps to where its stores are aligned */

/* Each loop once, untiled, with those that make the longest strides outermost. */
schedule plain_order(arena *a, const nest *n);

/* Loops such that two points which differ in one of them never write the same element. Threads may split them. */
loop_set plain_separating_loops(const nest *n);
/* At least as many as the points that meet in any one element. */
int64_t plain_most_terms(const nest *n);
/* Whether a point's value replaces its element. To add it to the 0 there would lose the sign of -0. */
bool plain_replaces(const nest *n);
/* Whether `=` gives each element that it names the value of one point, so that nothing need be cleared first. */
bool plain_assigns(const nest *n);
/* Whether it is one loop of simple arithmetic along arrays so short that they stay in the first cache. A tuned kernel's
 * tables would cost more than its tiles gain. */
bool plain_is_short_stream(const nest *n);
/* Whether it is a contiguous map of floats that computes in double. The compiler gives each of its operations the
 * vectors of its own type, where a register tile has only as many lanes as there are doubles in one. */
bool plain_is_mixed_map(const nest *n);
/* True only if the left side names every element of the result. */
bool plain_names_all(const nest *n);
/* Whether the subscript on this axis leaves the shape somewhere in the nest's box, which is not empty. */
bool plain_may_leave(const nest *n, const reference *r, int axis);

/* The nest that names, at least once each, the elements that `=` replaces. Its body is the identity. */
nest *plain_clearing_nest(arena *a, const nest *n);

#endif
