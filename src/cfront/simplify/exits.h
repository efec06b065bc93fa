/* Loops that the data may end early, as they end a search. A bound holds for every run only if it keeps to what comes
 * before the first way out. The same loops without those ways give the bound of a run that takes none. */
#ifndef CFRONT_SIMPLIFY_EXITS_H
#define CFRONT_SIMPLIFY_EXITS_H

#include "cfront/scop/scop.h"

/* A mark for a failed assertion. Such a run has no results, so the bounds leave it out. */
#define C_FAILURE_TEXT "an assertion fails at these sizes"

/* What the scop's kind of reading keeps of the loop. */
const c_node *c_for_bound(scop *s, const c_node *loop);
/* Whether it holds a `return`, a `goto` or an `exit`, after which the function's later statements need not run. */
bool c_may_leave_function(const c_node *n);

#endif
