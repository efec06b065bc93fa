/* Tiles for recurrences whose work is a sum of products, or an extreme of sums, as in LU, Cholesky, triangular solves
 * and dynamic programs over intervals.
 *
 * Each run belongs to a square tile of the elements that the loops write, and threads take the tiles of a wavefront.
 * Most terms of a tile's reductions read only tiles that are finished. Those terms fill a box, which a kernel reduces
 * into a buffer. The tile's other runs then go in their old order, and the buffer's element stands in for the box's. */
#ifndef CFRONT_LOOPS_PRODUCTS_H
#define CFRONT_LOOPS_PRODUCTS_H

#include "cfront/file.h"
#include "cfront/loops/order.h"

enum { C_PRODUCT_ROW, C_PRODUCT_COLUMN, C_PRODUCT_SUM, C_PRODUCT_LOOPS };

/* An operand of the kernel. Those of its loops that are in `strided` have their strides passed at the call. */
typedef struct {
    const c_access *access;
    int strided_count, strided[C_PRODUCT_LOOPS];
} c_product_read;

/* Its C names the tile as `hbl_tile0` and `hbl_tile1`. */
typedef struct c_product {
    const c_statement *statement;
    int counters[C_PRODUCT_LOOPS];                                        /* the statement's, for each part */
    const char *has_box, *first[C_PRODUCT_LOOPS], *last[C_PRODUCT_LOOPS]; /* for each part */
    int read_count;
    c_product_read *reads;
    c_family family;
    int number;       /* among the tile's */
    int64_t side;     /* of its buffer */
    const char *name; /* of its routine, once the file has that */
} c_product;

typedef struct c_product_tiles {
    const char *first[2], *last[2], *has_runs; /* of the tiles */
    bool descends[2];
    const bool *is_private; /* for each variable */
    int count;
    c_product *products;
    const c_code *rest, *whole; /* of a tile: beside its boxes, and for when a kernel fails */
} c_product_tiles;

/* NULL unless the largest statement has such a box. */
c_product_tiles *c_product_tiles_of(const c_tile_request *request);

/* Sets the reads and the family. False if no kernel can reduce the statement's terms. */
bool c_product_kernel(const item_order *o, c_product *product);
/* Names the products' routines, and adds them to the file. Each gets the box's extents and the strides, and the buffer
 * and the operands' first elements. It returns 1 if only the loops themselves can give the result. */
void c_add_product_routines(arena *a, c_product_tiles *tiles, c_file_plan *plan);

#endif
