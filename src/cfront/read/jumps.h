/* Statements that skip the rest of their block, as nested `if`s. */
#ifndef CFRONT_READ_JUMPS_H
#define CFRONT_READ_JUMPS_H

#include "cfront/read/tree.h"

/* `{ if (test) continue; rest }` as `{ if (!test) { rest } }`. Inner loops keep their own. NULL if that needs too many
 * copies of the rest. */
const c_node *c_without_continue(arena *a, const c_node *body);

/* Whether the statement has a `break` for the loop around it. */
bool c_may_break(const c_node *n);
/* Makes a `switch` a chain of `if`s, unless it has loops, declarations of its own, or labels inside other statements.
 */
void c_switch_to_ifs(arena *a, c_node *n);

#endif
