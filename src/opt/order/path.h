/* The steps of a network: what each makes, what they cost and hold, and how they are sliced to hold less. */
#ifndef OPT_ORDER_PATH_H
#define OPT_ORDER_PATH_H

#include "opt/order/network.h"

/* Fills in the indices of each step, from its tensors. */
void path_find_indices(arena *a, const network *n, network_path *path);

/* Sets the flops and the peak, for the path's slices. */
void path_price(const network *n, network_path *path);

/* Halves the slices along the index that saves the most memory for the work that it adds. False if none saves any. */
bool path_halve_slices(const network *n, network_path *path, int64_t *slice_extents);

/* Doubles the slices again wherever the peak allows it, since later halvings can make earlier ones needless. */
void path_widen_slices(const network *n, network_path *path, int64_t *slice_extents, double max_elements);

#endif
