/* The reference's inner loops for sums of products, which are nearly all of the work in checking a network. */
#ifndef EXEC_REFERENCE_REFERENCE_PRODUCT_H
#define EXEC_REFERENCE_REFERENCE_PRODUCT_H

#include "base/dtype.h"

#include <stdint.h>

/* Point i of line l uses element start + i * step + l * line_step. */
typedef struct {
    int64_t start, step, line_step;
} product_walk;

typedef struct {
    dtype type; /* of both factors, and of their product */
    const void *data[2];
    product_walk factors[2], total;
    int64_t length, lines;
} product_block;

void reference_add_products(const product_block *block, double *totals);

#endif
