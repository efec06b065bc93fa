/* What every method does to a factor. Each rank works on the rows that it owns; the functions that say so are
 * collective. */
#ifndef DECOMPOSE_FACTOR_H
#define DECOMPOSE_FACTOR_H

#include "decompose/decomposition.h"
#include "decompose/normal_equations.h"

typedef struct factor_work {
    normal_equations equations;
    double *sums, *scratch; /* of each thread, as the kernels' `update` has them */
    double *largest;
} factor_work;

factor_work *factor_work_new(arena *a, const cp *d);

/* An update that leaves the rows as they are. */
row_update factor_rows(const cp *d, int mode);
/* Leaves this rank's sums in the first thread's. */
void factor_update(const cp *d, int mode, const row_update *update);
/* Leaves the Gram matrix there. Collective. */
void factor_find_gram(const cp *d, int mode);
/* From all ranks' sums: the columns' norms, and the Gram matrix of the normalised columns. That has 1 all along its
 * diagonal, so a column of zeros is a component that stays out of all equations. */
void factor_normalise_gram(const cp *d, int mode, double *norms, double *gram);
/* From a Gram matrix for each mode: for each mode, the elementwise product of the later ones. */
void factor_later_products(const cp *d, const double *grams, double *later);

/* Finds the largest magnitude in each column, or 1 for a column of zeros. Collective. */
void factor_find_largest(const cp *d, int mode, const double *rows, int64_t count, int64_t stride);
void factor_divide_by_largest(const cp *d, int mode, double *to, const double *row);

/* Fills the rows from a block, divided by its largest elements, or with NULL from the seed. Collective. */
void factor_load(const cp *d, int mode, const double *block, bool with_signs);
/* Each `draw` gives other numbers; factor_load takes draw 0. */
void factor_seed_column(const cp *d, int mode, int column, int draw, bool with_signs);
/* With each column divided by its norm, or 0 if that is. NULL norms are ones. */
void factor_copy_block(const cp *d, int mode, const double *norms, double *block);

#endif
