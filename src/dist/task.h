/* A nest or a matrix call, as work that ranks share. */
#ifndef DIST_TASK_H
#define DIST_TASK_H

#include "dist/division.h"
#include "loopnest/program.h"

/* References to one value that differ only by small offsets, as a stencil's do. One box of the value serves them all.
 */
typedef struct {
    const reference *first;
    const value *value;
    loop_set loops;
    interval *offsets; /* for each axis: the least and the greatest constant */
    int64_t *spacing;  /* for each axis: the greatest common divisor of the constants' differences */
} task_access;

/* A loop's value i counts as the place factor * i + offset among `length`, which is what the grid cuts. So a loop that
 * runs over most of an axis of the result is cut where that axis is. */
typedef struct {
    int64_t factor, offset, length;
} frame;

typedef struct {
    const nest *nest; /* of a call: its loops, with a reference for each result and then each argument */
    const call *call;
    int result_count, access_count;
    task_access *accesses; /* the results first */
    int *access_of;        /* each reference */
    loop_set cuttable;
    bool is_sparse;
    loop_set listed; /* those of its patterns, which are dealt out in turn, since entries tend to cluster */
    frame frames[NEST_MAX_LOOPS];
    double flops; /* of one point of a nest */
} task;

/* Each rank runs its part of the loops in panels, the last loop's innermost, and holds one panel's operands at once. */
typedef struct {
    division grid;
    int panels[NEST_MAX_LOOPS];
} placement;

enum { ALL_PANELS = -1, MAX_PANELS = 4096 };

/* A base that cannot show through is left out. */
task *task_of_nest(arena *a, const nest *n, int ranks);
task *task_of_call(arena *a, const call *c);

placement placement_of_grid(const division *grid);
int placement_panel_count(const placement *p);
/* For how many panels in a row the access keeps its box. */
int placement_panels_kept(const placement *p, const task_access *x);
/* Whether each panel's box is a copy even if the rank has it. In place, each panel would compile a kernel of its own.
 */
bool placement_copies_panels(const placement *p, const task_access *x);

/* The rank's values of each loop. False if it has no points. */
bool task_loops(const task *t, const placement *p, int rank, int panel, span *loops);
/* The least box that holds the elements that those points reach. Its steps are those of the subscripts, even where
 * the array's edge leaves one place or none. False if it is empty. */
bool access_box(const task_access *x, const span *loops, span *box);
/* The loop that moves furthest along the axis, or -1. */
int access_leading_loop(const task *t, const task_access *x, int axis);
/* The layout in which the ranks that need a box share it evenly. */
division access_layout(const task *t, const placement *p, const task_access *x, int ranks);

/* A box of an array for each rank: its part in a layout, or without one what an access reaches in a panel. */
typedef struct {
    const array *array;
    const division *layout;
    const task *task;
    const placement *placement;
    const task_access *access;
    int panel;
    int slab_axis, slab_count; /* unless the count is 0, a part in a layout is cut again, and the panel is a slab */
    const int64_t *halo;       /* NULL, or for each axis how far a part in a layout of blocks is widened */
} spread;

spread spread_of_access(const task *t, const placement *p, int access, int panel);
/* False if the box is empty. */
bool spread_box(const spread *r, int rank, span *box);

#endif
