/* How a block keeps its operands' tiles in shared memory, and how its threads fetch them. */
#ifndef TILER_DEVICE_STAGED_TILE_H
#define TILER_DEVICE_STAGED_TILE_H

#include "tiler/device/block_plan.h"

/* It has `major` rows, and threads read runs along each. */
typedef struct {
    bundle_kind major, minor;
    int stride, elements; /* of a row, with its padding against bank conflicts; and of all rows */
    int64_t offset;       /* in bytes. From there on there are block_depth such tiles, which take turns */

    bundle_kind along, across; /* those two again: neighbouring threads fetch along the first */
    bool is_crosswise;         /* and along the outer of its woven loops */
    int width;                 /* of a fetch */
    int lanes;                 /* the threads that fetch side by side */
    int fetches;               /* of each thread */
    bool is_direct;            /* it is copied in the background, and passes through no register */
} staged_tile;

staged_tile block_staged_tile(const kernel_plan *k, const block_plan *b, int operand);
int64_t block_staged_bytes(const kernel_plan *k, const block_plan *b);

#endif
