/* A kernel's plan on a GPU. Its bundles are a processor's. The cache block becomes a block of threads' tile, which is
 * staged through shared memory, and each thread keeps a register tile of that. */
#ifndef TILER_DEVICE_BLOCK_PLAN_H
#define TILER_DEVICE_BLOCK_PLAN_H

#include "machine/gpu.h"
#include "tiler/kernel/kernel_plan.h"

/* Fills in a plan that has its shape and machine. If the shape's boxes are cut, one block runs each of them. */
void block_choose(kernel_plan *k);
/* Of the whole kernel; or if one block runs each box, that box's share of one core's time, without the memory's. */
double block_modelled_seconds(const kernel_plan *k);
/* Of a group, from the sum of such times over all its blocks. */
double block_group_seconds(const gpu *g, double core_seconds, double blocks, double memory_bytes);
/* The plan, on the same bundles, that adds up the parts of a split sum. */
block_plan block_plan_of_parts(const kernel_plan *k);

/* Of a block's tile; along the sum, of one stage. */
static inline int block_points(const block_plan *b, bundle_kind kind)
{
    return b->threads[kind] * b->points[kind];
}

static inline int64_t block_tiles(const kernel_plan *k, const block_plan *b, bundle_kind kind)
{
    return ceil_div(bundle_points(k, kind), block_points(b, kind));
}

static inline int64_t block_output_tiles(const kernel_plan *k, const block_plan *b)
{
    return block_tiles(k, b, BUNDLE_BATCH) * block_tiles(k, b, BUNDLE_ROW) * block_tiles(k, b, BUNDLE_COLUMN);
}

/* The stages that one block runs. */
static inline int64_t block_stages(const kernel_plan *k, const block_plan *b)
{
    return ceil_div(block_tiles(k, b, BUNDLE_SUM), b->splits);
}

static inline int block_thread_count(const block_plan *b)
{
    return b->threads[BUNDLE_BATCH] * b->threads[BUNDLE_ROW] * b->threads[BUNDLE_COLUMN] * b->threads[BUNDLE_SUM];
}

static inline int block_accumulators(const block_plan *b)
{
    return b->points[BUNDLE_ROW] * b->points[BUNDLE_COLUMN];
}

static inline bool block_stages_operand(const block_plan *b, int operand)
{
    return operand < BLOCK_MAX_STAGED && b->staged >> operand & 1;
}

/* The bundles in the order in which threads are numbered along them, the fastest first. */
const bundle_kind *block_thread_order(const block_plan *b);

/* Whether the operand is one of its group's buffers, which are in shared memory. */
bool block_is_buffer(const kernel_shape *s, int operand);
/* The most elements, a power of two up to `most`, that one aligned access can move of an operand along a bundle. */
int block_vector_width(const kernel_plan *k, int operand, bundle_kind kind, int most);

/* An operand's tile in shared memory. It has `major` rows, and threads read runs along each. */
typedef struct {
    bundle_kind major, minor;
    bundle_kind along;    /* the one of those on which neighbouring threads fetch it */
    int width;            /* of a fetch */
    int fetches;          /* of each thread */
    int stride, elements; /* of a row, with its padding against bank conflicts; and of all rows */
    int64_t offset;       /* in bytes. In a sum there are two tiles from there on: one is read while the other fills */
} staged_tile;

staged_tile block_staged_tile(const kernel_plan *k, const block_plan *b, int operand);
/* Those tiles, or the room in which threads that share a sum meet. */
int64_t block_shared_bytes(const kernel_plan *k, const block_plan *b);
/* An upper estimate, in words of 32 bits. */
int block_registers(const kernel_plan *k, const block_plan *b);
/* How many blocks that need so much one core holds at once. */
int block_residents(const gpu *g, int threads, int registers, int64_t shared_bytes);
/* The most registers that a thread can have while it does. */
int block_register_limit(const gpu *g, int threads, int registers, int64_t shared_bytes);

/* After how many stages the accumulators of a long f32 sum move on to totals; 0 if they never do. */
int block_chain_stages(const kernel_plan *k, const block_plan *b);
dtype block_total_type(const kernel_plan *k, const block_plan *b);
/* For the parts of a split sum. */
int64_t block_workspace_bytes(const kernel_plan *k);

#endif
