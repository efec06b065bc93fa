/* Finds the stencils of a loop: cycles of statements in which each reads the one before at the offsets of a shape.
 *
 * The reads may go through other statements, as those of a staggered grid do. A word of such a statement that crosses
 * the end of a segment must then do no more than one value or one partial sum of the sweeps could. That is so if it has
 * one reader, or one source, or if each of its readers reads all its sources but one directly, and conversely. */
#ifndef HBL_LOOPS_SWEEPS_H
#define HBL_LOOPS_SWEEPS_H

#include "hbl/loops/isoperimetry.h"
#include "hbl/loops/offsets.h"

enum { SWEEP_MAX_LEGS = 3, SWEEP_MAX_STATEMENTS = 8 };

/* A way from a word back to one that it depends on. */
typedef struct {
    int leg_count;
    const offset_read *legs[SWEEP_MAX_LEGS];
    offset by;
} sweep_path;

/* One statement, and a path for each offset of the shape. They end at the next sweep of the cycle. */
typedef struct {
    const flow_node *node;
    int path_count;
    sweep_path *paths;
} sweep;

typedef struct {
    stencil_shape shape;
    int count;
    sweep sweeps[SWEEP_MAX_STATEMENTS];
} sweep_cycle;

/* `reads` has an entry for each node. Each gives false if there is no such cycle through the node. */
bool sweeps_find(arena *a, const offset_reads *reads, const flow_node *n, shape_kind star_or_box, sweep_cycle *cycle);
/* A statement that reads its own words, perhaps of the same sweep as Gauss and Seidel's does: a cube or a simplex. */
bool sweeps_find_in_place(arena *a, const offset_reads *reads, const flow_node *n, sweep_cycle *cycle);

static inline const flow_node *sweep_path_source(const sweep_path *p)
{
    return p->legs[p->leg_count - 1]->source;
}

#endif
