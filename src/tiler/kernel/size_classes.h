/* A few size-generic kernels that together suit every size of a nest.
 *
 * No one plan does: packing repays itself only in a large product, and a tall register tile only with few columns. So
 * the open loops are put in groups, the loops of each used by the same arrays, and the points in a group fall into one
 * of a few levels. A class of sizes has one level for each group. */
#ifndef TILER_KERNEL_SIZE_CLASSES_H
#define TILER_KERNEL_SIZE_CLASSES_H

#include "tiler/kernel/nest_plan.h"

enum { FAMILY_MAX_GROUPS = 3, FAMILY_LEVELS = 5 };

typedef struct {
    int kernel;
    /* For a point, as modelled: in all, and for the arithmetic alone. A group at the first level counts as having all
     * that level's points. */
    double cycles, core_cycles;
} size_class;

typedef struct {
    int kernel_count;
    const kernel_plan **kernels;
    int group_count;
    loop_set groups[FAMILY_MAX_GROUPS];
    int level_bits; /* level n has up to 2^(level_bits * (n + 1)) points, and the last any more */
    int class_count;
    size_class *classes; /* the last group's level changes fastest */
} kernel_family;

/* Of the model's shapes, only the extents that give fixed strides count. A minor statement, which takes little of a
 * program's time, gets one kernel. */
kernel_family kernel_family_plan(arena *a, const nest *model, const open_sizes *sizes, const machine *m, bool is_minor);

#endif
