/* Symmetries in the optimizer: those that let terms match, and those that its products inherit. */
#ifndef OPT_ALGEBRA_MIRRORS_H
#define OPT_ALGEBRA_MIRRORS_H

#include "opt/algebra/graph.h"

/* Gives the tensor of a symmetric value its mirrors: the group's other members, or the first few dozen. */
void mirrors_note(arena *a, tensor *t);
/* The symmetry that a product has through those of its factors, for an array of its shape; or NULL. */
const symmetry *mirrors_of_product(arena *a, const term *product, const array *of);

#endif
