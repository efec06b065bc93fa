/* The parts of a body that the optimizer carries along unchanged: functions, comparisons, shifted and padded reads. */
#ifndef OPT_ALGEBRA_FORMULA_H
#define OPT_ALGEBRA_FORMULA_H

#include "opt/algebra/graph.h"

/* Bytes that two nests have in common only if they give equal arrays. */
typedef struct {
    int count;
    int64_t *words;
} nest_key;

nest_key formula_key(arena *a, const nest *n);
/* Copies a part of a nest's body into a draft, with loop l as the draft's loop place[l]. */
const expr *formula_copy(arena *a, nest *draft, const nest *from, const expr *e, const uint8_t *place);
/* The part as a factor whose indices are the nest's loops. Equal parts are one tensor. `tensors` is by value. */
factor formula_factor(graph *g, tensor *const *tensors, const nest *n, const expr *e, bool divides);

#endif
