/* Which values each kind of statement reads and makes. */
#ifndef LOOPNEST_FLOW_H
#define LOOPNEST_FLOW_H

#include "loopnest/program.h"

typedef void value_visitor(void *context, const value *v);

/* Visits what the statement reads, its base included, perhaps more than once. For a block that is all that anything in
 * it reads, whether made inside or before, and the `initial` and `next` of what it carries. */
void statement_visit_reads(const statement *s, value_visitor *visit, void *context);
/* Visits what the statements after it can see of its making. */
void statement_visit_results(const statement *s, value_visitor *visit, void *context);
/* Visits what a `fixpoint` reads after each pass, besides the `next` values. Nothing for another block. */
void fixpoint_visit_reads(const repetition *r, value_visitor *visit, void *context);
/* Visits the values that a pass starts with: the index, the result of `until`, and those carried and restored. */
void repetition_visit_starts(const repetition *r, value_visitor *visit, void *context);
/* Visits those and all that the body makes, in inner blocks too. */
void repetition_visit_made(const repetition *r, value_visitor *visit, void *context);
/* Whether a reference on the right side names the value. To be the base does not count. */
bool nest_reads(const nest *n, const value *v);
position statement_position(const statement *s);

/* A copy of the program's body without the statements and carried values that no output needs, in blocks too. A
 * `detach` stays if its value does. Nests and calls are shared with the original. */
block program_live_body(arena *a, const program *p);
/* A copy of a block of the program, without its `until`, and with only what it takes to compute the values that
 * `reverse` restores from it. What that copy carries, in the block's order, is a snapshot. It may read the block's
 * results; see history.h. */
repetition *repetition_replayed_part(arena *a, const repetition *r, const repetition *reverse);

#endif
