/* Fuses statements into groups, in which the arrays between them exist one tile at a time. */
#ifndef OPT_FUSION_GROUPS_H
#define OPT_FUSION_GROUPS_H

#include "opt/fusion/fusion.h"
#include "tiler/kernel/nest_plan.h"

/* The statement that a leaf runs, or is a part of. */
typedef struct {
    int time;
    const nest *nest;
    output_start start;
    bool is_buffer; /* its result is never a whole array */
} group_leaf;

/* Its statements are consecutive in the timeline, and all run at the time of the last. */
typedef struct {
    schedule root;
    const value **arrays; /* that the root takes */
    int leaf_count;
    group_leaf *leaves;        /* in the order of schedule_leaves */
    int first_time, last_time; /* a statement between them that is no leaf has become part of one */
} fused_group;

typedef struct {
    const machine *machine;
    int threads;
    kernel_chooser *choose;
    const bool *is_left_alone; /* NULL, or for each block, at the time of its ENTER */
} group_target;

typedef struct {
    int count;
    fused_group *groups;
    int *former_times; /* of each event */
} group_list;

/* Moves statements within their blocks to bring each group's together, and gives a leaf's event the leaf's nest. */
group_list fusion_groups(fusion *f, group_target target);

#endif
