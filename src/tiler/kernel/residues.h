/* The residues of a strided write as boxes of one nest, in which each has a value of the residue loops. */
#ifndef TILER_KERNEL_RESIDUES_H
#define TILER_KERNEL_RESIDUES_H

#include "loopnest/nest.h"

enum { RESIDUES_MAX_KERNELS = 4 }; /* each takes the compiler about a fifth of a second */

typedef struct {
    int64_t origin[NEST_MAX_LOOPS], extent[NEST_MAX_LOOPS];
} point_box;

point_box point_box_of(const nest *n);
interval point_box_range(const point_box *box, const affine *f);

/* Residues that share a kernel. Their boxes hold all its points that count. */
typedef struct {
    int count;
    point_box *boxes;
    const nest *first; /* NULL, or the first of them as a piece of its own */
} residue_list;

/* Each box leaves out the writes that are dropped and the taps that its residue lacks, so that no tile tests those. The
 * list is empty if there are too many. */
residue_list residues_list(arena *a, const nest *piece, loop_set residues);
/* For each box, the number of the kernel that runs it. Those are numbered as they first appear. */
int *residues_group(arena *a, const nest *piece, loop_set residues, const residue_list *all);

#endif
