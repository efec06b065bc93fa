/* What holdings.c, tree_model.c and tree_schedule.c share. */
#ifndef OPT_FUSION_IDEAL_TREE_MODEL_H
#define OPT_FUSION_IDEAL_TREE_MODEL_H

#include "opt/fusion/ideal/holdings.h"

typedef struct {
    double spread, length; /* of the offsets, and of the array's axis */
    int term_count;
    struct axis_term {
        int loop;
        double stride;
    } * terms;
} axis_reach;

/* The elements of one array that a member reaches, through references that differ only in their offsets. */
typedef struct {
    int place, rank;
    axis_reach *axes;
    loop_set used;
    loop_set determined; /* an element has one value of each of these */
    bool repeats_loop;   /* on two axes */
    double elements;     /* at least all that it reaches */
    /* NULL, or a constraint that ties a determined loop, with a coefficient of 1 or -1, to one that is not used. */
    const affine *triangle;
} reach;

/* One place to hold an operand. */
typedef struct {
    int depth; /* STREAMED, or the bands around its buffer */
    reach tile;
    member_range live;
} holding_place;

enum { STREAMED = -1 };

/* A value that the group reads, or those that it makes in one memory. */
typedef struct {
    const value *value; /* the last */
    int reach_count, choice_count;
    reach *reaches;
    holding_place choices[OPERAND_MAX_CHOICES];
    bool is_written, is_running;
    int held_bytes;                 /* of an element in its buffer */
    double written, boundary_bytes; /* at most its elements; what its first loads and last stores move */
} operand;

struct tree_model {
    const draft_group *draft;
    const nest *nests[TREE_MAX_STATEMENTS]; /* by place, with all their reads */
    int operand_count;
    operand operands[TREE_MAX_OPERANDS];
    struct leaf_reaches {
        int count;
        struct leaf_reach {
            int operand;
            const reach *reach;
        } * items;
    } leaves[TREE_MAX_STATEMENTS];
};

/* The bytes of an operand's buffer at its chosen place, which is not STREAMED. */
double tree_buffer_bytes(const tree_model *m, const tree_setting *s, int operand);
/* The room for all that streams through a leaf. `order` is NULL, or gets the leaf's loops, the outermost first. */
double tree_leaf_bytes(const tree_model *m, const tree_setting *s, int place, int *order);

#endif
