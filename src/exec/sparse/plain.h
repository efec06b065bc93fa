/* A sparse kernel in plain loops, which need no compiler. Each operation is rounded to the nest's type. */
#ifndef EXEC_SPARSE_PLAIN_H
#define EXEC_SPARSE_PLAIN_H

#include "exec/sparse/form.h"

/* `room` holds a number for each operation of the body. */
void sparse_plain_run(const sparse_form *f, void *const *arrays, const sparse_walk *w, double *room);
/* Gives each element that a point names this value. */
void sparse_plain_clear(const sparse_form *f, void *result, const sparse_walk *w, double number);
/* Reduces a spill into its group's place in the result. */
void sparse_plain_add_spill(const sparse_form *f, void *result, int64_t target, const void *spill);

#endif
