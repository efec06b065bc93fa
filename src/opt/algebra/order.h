/* Contraction orders. A product that is live already is free, and one that other terms want is cheaper. */
#ifndef OPT_ALGEBRA_ORDER_H
#define OPT_ALGEBRA_ORDER_H

#include "opt/algebra/graph.h"

enum { ORDER_MAX_WANTED = 8 };

/* Gives the term as a step with one factor at most, and holds that factor. The term's own factors must be held. Fails
 * if every order needs a nest that is past a limit. */
bool order_term(graph *g, const tensor *owner, const term *t, term *step);

#endif
