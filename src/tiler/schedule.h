/* An order of the points of one statement, or of a group of statements.
 *
 * A schedule is a tree. Each node is a band of loops. Inside them it holds some buffers and runs its children in turn,
 * or, if it is a leaf, runs one statement on the box of points that the loops above it leave. The schedule of a single
 * statement is a leaf alone, whose indices are the statement's own loops. */
#ifndef TILER_SCHEDULE_H
#define TILER_SCHEDULE_H

#include "loopnest/nest.h"

typedef enum { ROLE_SERIAL, ROLE_THREADED, ROLE_UNROLLED, ROLE_VECTOR, ROLE_BLOCKS } loop_role;

/* Cuts its points into slabs of `step` consecutive values of a linear form, and visits them in increasing order. Slabs
 * start where the enclosing slab of the same form starts, else at the form's least value over the nest. */
typedef struct {
    affine along;   /* its constant is 0 */
    int64_t modulo; /* if not 0, the form is taken modulo this */
    int64_t step;
    loop_role role;
} schedule_loop;

typedef struct {
    int reference;
    int depth; /* its tile is copied to a panel inside this many loops */
} schedule_pack;

/* What a slab of one of a group's indices means for a statement's loop, or for a buffer's axis: its values `first` to
 * `last` stand for `scale * first - before` to `scale * last + after`. So a window may have a halo. */
typedef struct {
    int loop; /* or axis */
    int64_t scale, before, after;
} schedule_window;

/* An array that exists one tile at a time, in memory of the thread that makes it. */
typedef struct {
    int number;                     /* among the group's arrays */
    const array *array;             /* its shape is the whole array's, but its strides are the tile's */
    const schedule_window *windows; /* for each index of the node that holds it; NULL in an ideal memory */
    int64_t offset, bytes;          /* in the thread's room for buffers */
} schedule_buffer;

/* An index of a time tile. In pass t a point at the position x has the values
 *
 *     P = x + lag.forward + t * skew.forward        Q = x - lag.backward - t * skew.backward,
 *
 * and no dependence lowers P or raises Q; see time/skew.c. A loop along the index cuts P into slabs. Threads split it
 * at even bounds: each first runs the points with P and Q between two bounds, then those with a bound between them. */
typedef struct {
    int64_t forward, backward;
    int64_t first, end; /* no P is below the first, and no Q reaches the end */
    int64_t width;      /* the greatest P - Q in the first pass */
} schedule_skew;

typedef struct {
    int loop; /* the statement's loop along the index; without one, -1, and all its points are at the position 0 */
    int64_t stride; /* positions from one value of that loop to the next */
    int64_t forward, backward;
} schedule_lag;

/* How threads share out the slabs of the threaded loops, numbered in the order that one thread would run them. */
typedef enum {
    SHARING_RUNS,   /* each takes a run of consecutive slabs */
    SHARING_CYCLIC, /* they take them in turns, which evens out a triangle */
    SHARING_QUEUE   /* whichever is free takes the next; only where no sum depends on who runs what */
} slab_sharing;

typedef struct schedule {
    int loop_count, pack_count;
    schedule_loop *loops; /* the outermost first; points still tied run in the order of the nest's loops */
    schedule_pack *packs;
    /* Generated code follows this many of the loops, which are along single indices: all of them in a node with
     * children. In a leaf, the points inside them are a box, which its kernel runs as register tiles. */
    int leaf_depth;

    /* The indices that this node's loops, and those above it, run along. A child has its parent's, and may add some. */
    int index_count;
    const loop *indices;

    /* Of the root. Its threaded loops are consecutive. Every thread runs the loops around them, on its own slabs. */
    slab_sharing sharing;
    int max_parts;   /* the most threads that pay */
    int array_count; /* of the arrays that the caller gives, which are numbered first */

    /* Of a time tile, which is a root whose children are leaves. It has one loop along each index, and inside those one
     * over at most so many passes of a block, which each have arrays of their own. 0 for other schedules. */
    int64_t passes;
    const schedule_skew *skews; /* for each index */

    int buffer_count, child_count;
    schedule_buffer *buffers;
    struct schedule *children;

    /* Of a leaf. */
    const nest *statement;
    const struct kernel_plan *kernel;
    const schedule_window *windows; /* for each index; NULL if the indices are the statement's loops */
    const schedule_lag *lags;       /* in a time tile, in their place */
    const int *arrays;              /* the number of each reference's array; NULL if that is the reference's own */
} schedule;

/* The index of a loop that is along a single one, else -1. */
static inline int schedule_loop_index(const schedule_loop *l)
{
    const loop_set loops = affine_loops(&l->along);
    if (l->modulo || __builtin_popcount(loops) != 1)
        return -1;
    const int index = __builtin_ctz(loops);
    return l->along.coefficient[index] == 1 ? index : -1;
}

static inline schedule_window schedule_leaf_window(const schedule *leaf, int index)
{
    return leaf->windows ? leaf->windows[index] : (schedule_window){.loop = index, .scale = 1};
}

/* The values that a slab stands for, before they are cut to the loop's or the axis's extent. */
static inline interval schedule_window_of(const schedule_window *w, interval slab)
{
    return (interval){w->scale * slab.low - w->before, w->scale * slab.high + w->after};
}

typedef struct {
    int count;
    const schedule **items;
} leaf_list;

/* In the order that they first run. */
leaf_list schedule_leaves(arena *a, const schedule *root);
/* The room that one thread needs for all the buffers. */
int64_t schedule_buffer_bytes(const schedule *root);

#endif
