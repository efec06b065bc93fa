/* The ways for some consecutive statements to share loops, before any step is chosen. */
#ifndef OPT_FUSION_IDEAL_TREES_H
#define OPT_FUSION_IDEAL_TREES_H

#include "opt/fusion/draft_group.h"
#include "opt/fusion/ideal/lifetimes.h"

enum { TREE_MAX_STATEMENTS = 24, TREE_MAX_BANDS = 8, TREES_MAX = 8 };

typedef struct {
    int count;
    draft_group items[TREES_MAX];
} tree_list;

/* For the needed nests from one time to another. No point runs twice, as the bounds assume. A statement alone gets
 * bands of its own. A member's nest may lack its running reads. */
void trees_list(arena *a, const lifetimes *l, int first, int last, tree_list *list);

#endif
