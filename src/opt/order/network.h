/* The order of a tensor network of any size: a product of operands, summed over the indices that its result lacks. */
#ifndef OPT_ORDER_NETWORK_H
#define OPT_ORDER_NETWORK_H

#include "base/arena.h"

#include <stdbool.h>
#include <stdint.h>

/* No slices are sought for a contraction that would run for years in any case. */
#define NETWORK_MAX_FLOPS 1e19

/* Distinct indices, in ascending order. */
typedef struct {
    int count, room;
    int *items;
} index_list;

typedef struct {
    int operand_count, index_count;
    const index_list *operands;
    const bool *in_result;  /* by index */
    const int64_t *extents; /* by index; at least 1 */
} network;

/* Tensors are numbered from the operands on: step k makes tensor operand_count + k. Each is read by one step. */
typedef struct {
    int count;
    int *tensors;
    index_list indices; /* of all that it reads */
    index_list open;    /* of what it makes */
} network_step;

typedef struct {
    int step_count;
    network_step *steps;
    /* By index. The steps run once for each combination of ranges of these lengths, and the results add up. */
    const int64_t *slice_extents;
    double flops; /* of all slices */
    double peak;  /* the most elements that the steps hold at once, beside the operands and the whole result */
} network_path;

/* Finds steps of one or two tensors, and slices them if they would hold more than `max_elements`. The search is
 * repeatable, and its length follows the cost of the contraction. */
network_path network_order(arena *a, const network *n, double max_elements);

/* Completes and slices steps of which only the tensors are filled in. */
network_path network_follow(arena *a, const network *n, int step_count, network_step *steps, double max_elements);

/* Adds an index that is greater than those in the list. */
void index_list_append(arena *a, index_list *list, int index);
/* Adds an index in its place, unless the list has it. */
void index_list_insert(arena *a, index_list *list, int index);
double index_list_points(const index_list *list, const int64_t *extents);

/* A product takes a multiplication at each point, and an addition too if it sums. */
static inline double network_pair_flops(double points, bool sums)
{
    return sums ? 2 * points : points;
}

#endif
