/* A draft is a nest under construction: a pool of loops and reads, from which finished nests take what they use. */
#ifndef LOOPNEST_DRAFT_H
#define LOOPNEST_DRAFT_H

#include "loopnest/nest.h"

/* Of a body written out in full, with shared parts repeated. */
enum { DRAFT_MAX_OPERATIONS = 1 << 16 };

/* A draft with the nest's loops, constraints and references, so that its body means the same there. */
nest *draft_of_nest(arena *a, const nest *n);
/* Likewise, with only the constraints on the left side's loops, which say what elements the nest replaces. */
nest *draft_of_left_side(arena *a, const nest *n);
/* A draft with one loop for each axis. Its first reference names every element of `v` in turn. */
nest *draft_over_array(arena *a, const value *v);
/* The subscripts are not copied. */
const expr *draft_read(arena *a, nest *draft, const value *v, affine *subscripts);
/* Each of the loops alone, in order. */
affine *draft_lone_subscripts(arena *a, loop_set loops);
/* An array with one axis for each of the loops. */
array *draft_array_over(arena *a, const nest *draft, loop_set loops, const char *name, dtype type);

/* The nest `left = body` over the given loops and any others that it uses, with the draft's name, position and
 * constraints. Returns NULL if it is past a limit. */
nest *draft_finish(arena *a, const nest *draft, reference left, const expr *body, loop_set loops, hbltile_diag *diag);

/* The finished nest that copies a value to one of the same shape. */
nest *draft_whole_copy(arena *a, const value *to, const value *from, position at);

/* Whether the reference names each element of its array exactly once, by lone loops. */
bool reference_covers_array(const reference *r, const nest *n);
/* Likewise, but an axis of length 1 may have the subscript 0. */
bool reference_fills_array(const reference *r, const nest *n);
/* The first axis on which the reference, over the box of its own loops, leaves the shape; or -1. */
int reference_leaving_axis(const reference *r, const nest *n);
/* Whether one of these loops has no points. */
bool loops_are_empty(loop_set loops, const nest *n);
loop_set all_loops(const nest *n);
/* The loops along which points may land on one element: all but those that have a subscript to themselves. */
loop_set nest_meeting_loops(const nest *n);

#endif
