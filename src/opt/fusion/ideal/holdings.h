/* What a group moves and the room that it takes, given its steps and the place at which it holds each array.
 *
 * An array is held inside some bands, and each tile there is loaded afresh. Or it streams through a leaf, whose loops
 * are ordered so that each element of the leaf's box comes once. Both are replacement policies, so the traffic is an
 * upper limit. It is exact for boxes whose subscripts are single indices or windows. */
#ifndef OPT_FUSION_IDEAL_HOLDINGS_H
#define OPT_FUSION_IDEAL_HOLDINGS_H

#include "opt/fusion/ideal/trees.h"

enum { TREE_MAX_OPERANDS = 48, OPERAND_MAX_CHOICES = GROUP_MAX_DEPTH + 2 };

typedef struct {
    double steps[TREE_MAX_BANDS];
    uint8_t choices[TREE_MAX_OPERANDS]; /* 0 takes the least room */
} tree_setting;

typedef struct {
    double room_bytes, traffic_bytes;
} tree_cost;

typedef struct tree_model tree_model;

/* NULL if it has too many operands. The times are those of its first and last statement. */
const tree_model *tree_model_make(arena *a, const lifetimes *l, const kept_set *kept, int first, int last,
                                  const draft_group *d);
/* Whether a step above 1 can save any traffic. */
bool tree_step_matters(const tree_model *m, int band);
tree_cost tree_cost_of(const tree_model *m, const tree_setting *s);

typedef void setting_visitor(void *context, const tree_setting *s, tree_cost cost);
/* With these steps, starts from the least room, and holds one array after another further out, the most rewarding
 * first. */
void tree_visit_choices(const tree_model *m, tree_setting s, setting_visitor *visit, void *context);

/* Fills in the part's statements, its schedule and its running values. */
void tree_write_part(arena *a, const tree_model *m, const tree_setting *s, ideal_part *part);

#endif
