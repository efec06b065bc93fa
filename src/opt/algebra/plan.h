/* The cheapest recipe found for a definition: common factors are taken out, and each term gets an order. */
#ifndef OPT_ALGEBRA_PLAN_H
#define OPT_ALGEBRA_PLAN_H

#include "opt/algebra/graph.h"

/* Gives each live tensor its new definition and a recipe for it. What only the old recipes needed is not free to the
 * new ones. On failure, the caller rolls back. */
bool plan_redefine(graph *g, int count, tensor *const *tensors, const polynomial *const *definitions);

/* A listed array that equals the polynomial, which has a term, and with axis a of that at place[a]. Equal sums give one
 * array. It takes its type, name and position from the owner. NULL if it cannot be planned. */
tensor *plan_named_sum(graph *g, const tensor *owner, const polynomial *p, uint8_t *place);

#endif
