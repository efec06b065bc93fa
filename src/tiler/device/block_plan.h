/* A kernel's plan on a GPU. Its bundles are a processor's. The cache block becomes a block of threads' tile, which is
 * staged through shared memory, and each thread keeps a register tile of that. */
#ifndef TILER_DEVICE_BLOCK_PLAN_H
#define TILER_DEVICE_BLOCK_PLAN_H

#include "machine/gpu.h"
#include "tiler/kernel/kernel_plan.h"
#include "tiler/schedule.h"

#include <math.h>

/* Fills in a plan that has its shape and machine. If the shape's boxes are cut, one block runs each of them. */
void block_choose(kernel_plan *k);
/* The plan, on the same bundles, that adds up the parts of a split sum. */
block_plan block_plan_of_parts(const kernel_plan *k);

/* Of a block's tile; along the sum, of one stage. */
static inline int block_points(const block_plan *b, bundle_kind kind)
{
    return b->threads[kind] * b->points[kind];
}

/* The numbers that a bundle's points get. Woven loops are padded to whole squares. */
static inline int64_t block_range(const kernel_plan *k, const block_plan *b, bundle_kind kind)
{
    const bundle *own = &k->bundles[kind];
    if (!b->weave[kind])
        return bundle_points(k, kind);
    const int64_t second = k->shape->extent[own->loops[own->loop_count - 2]];
    return round_up(own->inner, b->weave[kind]) * round_up(second, b->weave[kind]) * (own->outer / second);
}

static inline int64_t block_tiles(const kernel_plan *k, const block_plan *b, bundle_kind kind)
{
    return ceil_div(block_range(k, b, kind), block_points(b, kind));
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

static inline int block_depth(const kernel_plan *k, const block_plan *b)
{
    return (int)min64(block_stages(k, b), b->depth);
}

/* The steps of each thread in a stage. One that is all of the sum leaves out those past its end. */
static inline int block_steps(const kernel_plan *k, const block_plan *b)
{
    const int64_t needed =
        ceil_div(block_range(k, b, BUNDLE_SUM), (int64_t)b->threads[BUNDLE_SUM] * b->run[BUNDLE_SUM]);
    return (int)min64(b->points[BUNDLE_SUM] / b->run[BUNDLE_SUM], needed);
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

/* Whether each tile lies within one run of the bundle's innermost loop. */
static inline bool block_lies_in_one_run(const kernel_plan *k, const block_plan *b, bundle_kind kind)
{
    return !b->weave[kind] && kernel_inner_is_multiple(k, kind, block_points(b, kind));
}

/* Whether what it has outside its array, if anything, is all zero bits. */
static inline bool block_pads_with_zeros(const kernel_operand *o)
{
    return !o->guards.count || (o->pad == 0 && !signbit(o->pad));
}

/* The extent of each of a bundle's loops among its first so many points. */
void block_box(const kernel_plan *k, const block_plan *b, bundle_kind kind, double points, double *extents);

enum { BLOCK_THREAD_DIGITS = 5 };

/* The digits of a thread's number, the lowest first. Each goes into its place along a bundle. */
typedef struct {
    bundle_kind kinds[BLOCK_THREAD_DIGITS];
    int radices[BLOCK_THREAD_DIGITS];
} thread_digits;

thread_digits block_thread_digits(const block_plan *b);
/* How far apart the threads are that share a sum, and how many of them are in one warp. */
int block_sharers_apart(const block_plan *b);
int block_sharers_in_warp(const block_plan *b);

/* Whether the operand is one of its group's buffers, which are in shared memory. */
bool block_is_buffer(const kernel_shape *s, int operand);
/* The most elements, a power of two up to `most`, that one aligned access can move of an operand along a bundle. */
int block_vector_width(const kernel_plan *k, int operand, bundle_kind kind, int most);

/* What a block takes from its core. */
typedef struct {
    int threads;
    int registers;        /* of a thread, in words of 32 bits; an upper estimate */
    int64_t shared_bytes; /* the staged tiles, or the room in which threads that share a sum meet; and any buffers */
} block_needs;

enum { BLOCK_GROUP_REGISTERS = 8 }; /* for the loops and buffers around the leaves */

block_needs block_needs_of(const kernel_plan *k, const block_plan *b);
block_needs block_needs_of_group(const schedule *root);
/* How many such blocks one core holds at once. */
int block_residents(const gpu *g, block_needs needs);
/* The most registers that a thread can have while it does. */
int block_register_limit(const gpu *g, block_needs needs);

/* After how many stages the accumulators of a long f32 sum move on to totals; 0 if they never do. */
int block_chain_stages(const kernel_plan *k, const block_plan *b);
dtype block_total_type(const kernel_plan *k, const block_plan *b);
/* For the parts of a split sum. */
int64_t block_workspace_bytes(const kernel_plan *k, const block_plan *b);

#endif
