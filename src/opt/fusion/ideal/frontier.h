/* The settings of a group that no other beats in both room and traffic. They are found without regard to any capacity,
 * so one search serves them all. */
#ifndef OPT_FUSION_IDEAL_FRONTIER_H
#define OPT_FUSION_IDEAL_FRONTIER_H

#include "opt/fusion/ideal/holdings.h"

typedef struct {
    tree_cost cost;
    int tree; /* its place in the list of trees_list */
    tree_setting setting;
} frontier_point;

typedef struct {
    int count;
    frontier_point *points; /* by rising room and falling traffic */
} frontier;

/* Of the needed nests from one time to another. It is empty if they share no loop. */
frontier frontier_find(arena *a, const lifetimes *l, const kept_set *kept, int first, int last);
/* NULL if none fits. */
const frontier_point *frontier_best(const frontier *f, double room_bytes);

#endif
