/* Compressed sparse fibre trees (Smith and Karypis, 2015), with their levels merged into two tiers. A tree's levels are
 * its tensor's modes from `lead` on, and round to the first. The upper `cut` levels have a coordinate for each fibre,
 * the others one for each entry. A loop over every level would mispredict a branch for each short fibre, which costs
 * more than reading a cached row again. */
#ifndef DECOMPOSE_MTTKRP_CSF_TREE_H
#define DECOMPOSE_MTTKRP_CSF_TREE_H

#include "io/coo.h"

typedef struct {
    int order, lead, cut;
    int64_t fibre_count, entry_count;
    int64_t *starts;  /* of each fibre's entries, and their end */
    int32_t **index;  /* for each level */
    double *values;   /* of each entry, or NULL if the tensor has none, as when it is semi-sparse */
    int32_t *origins; /* then: each entry's number in the tensor */
    int64_t bytes;    /* that were allocated for it */
} csf_tree;

/* Of a canonical tensor. If `lead` is 0, the tree shares its values and lower levels. `scratch` is left empty. */
csf_tree csf_tree_build(arena *a, arena *scratch, const coo *t, int lead, int cut, int threads);
int64_t csf_tree_bytes(int order, bool has_values, int lead, int cut, int64_t fibre_count, int64_t entry_count);

#endif
