/* The fused schedule of a whole program that moves least through one ideal fast memory. docs/whole-programs.md has the
 * model. */
#ifndef OPT_FUSION_IDEAL_IDEAL_H
#define OPT_FUSION_IDEAL_IDEAL_H

#include "loopnest/timeline.h"
#include "tiler/traffic.h"

/* A statement that is a nest. */
typedef struct {
    const nest *nest;   /* of one pass */
    const nest *looped; /* the same, with each `for` index that it names as one more loop */
    loop_set pass_loops;
    bool passes_differ;    /* `nest` is then only the middle pass */
    bool always_runs;      /* even if no output needs it */
    bool reads_final_sums; /* and no running ones */
    int sum_bytes;         /* of an element while it is being summed */
    int result_bytes;      /* of an element as the nest leaves it */
} ideal_nest;

typedef enum {
    PART_ALONE,    /* a nest on the schedule that the caller has for it */
    PART_CALL,     /* a solver, or a window's move */
    PART_GROUP,    /* statements in shared loops, or one beside arrays that are kept */
    PART_TIME_TILE /* a whole block */
} ideal_part_kind;

typedef struct {
    ideal_part_kind kind;
    int count;
    int *times; /* of its statements, in the order of the leaves */
    double traffic_bytes, room_bytes;
    /* Of the last two kinds. Its buffers are all that it holds, and a leaf's loops order the statement's own. */
    schedule root;
    /* Of a time tile: each index, as a form of the subscripts of one of each leaf's references, its anchor. */
    const affine *forms;
    const int *anchors;
    int running_count;
    const value **running; /* sums and maxima that are read before they are complete */
} ideal_part;

typedef struct {
    double traffic_bytes; /* infinite if no schedule is known to fit */
    int part_count, kept_count;
    ideal_part *parts;         /* in the order that they run */
    const value **kept;        /* these stay whole in fast memory from their first use to their last */
    double kept_traffic_bytes; /* the inputs and outputs among them */
} ideal_plan;

/* What does not depend on the capacity. It lives in its arena, where its plans go too. */
typedef struct ideal_program ideal_program;

/* `nests` has an item for each event of the timeline; both lose some reads of copies. The program is dense, and has no
 * derivatives left. The buffers of groups and time tiles take `room_factor` times their size; if that is infinite,
 * nothing is fused. */
ideal_program *ideal_analyse(arena *a, const program *p, const timeline *t, ideal_nest *nests, double room_factor);

/* The best of a set of plans that does not depend on the capacity, so that more memory never gives more traffic.
 * `alone_bytes` has, for each event that is a nest, what all its passes move by themselves in this capacity. */
ideal_plan ideal_plan_at(ideal_program *ip, int64_t capacity_bytes, const double *alone_bytes);

/* Whether some output needs the event. The others are in no plan. */
bool ideal_needs(const ideal_program *ip, int time);

#endif
