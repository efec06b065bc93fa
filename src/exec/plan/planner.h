/* A plan in the making, shared by its stages. Times are places in the program's timeline. */
#ifndef EXEC_PLAN_PLANNER_H
#define EXEC_PLAN_PLANNER_H

#include "exec/plan/program_plan.h"
#include "exec/plan/replay.h"
#include "loopnest/table.h"
#include "opt/fusion/groups.h"

/* How an event runs. */
typedef struct {
    bool needed;
    bool views; /* a window that is read where it lies, or the end of a replay, whose values lie in the snapshots */
    bool is_made_in_place; /* a window that is written, by the nests that make it */
    /* The rest is for nests. */
    step_kind kind;
    nest_plan plan; /* its start holds for every kind */
    schedule order;
    const struct built_in_plan *built_in;
    bool compiles;                 /* of a sparse step */
    const value *base;             /* NULL if it does not show through; of a window that is written, the array */
    const value *overwritten;      /* NULL, or a value that it reads, but whose buffer the result may take */
    const struct run_limit *limit; /* NULL, or its plan is for one chunk */
    const fused_group *group;      /* NULL unless it is in one */
    const group_leaf *leaf;        /* NULL unless it is a leaf there */
} method;

/* Uses are times, with the timeline's length for an output, or -1 if there is none. */
typedef struct {
    int last_use, last_read; /* to be a base or an initial value is a use, but not a read */
    int buffer;              /* -1 until it has one */
    int spare;               /* of an `inside` value: the buffer that it trades places with after each pass, or -1 */
} usage;

typedef struct tuning {
    const nest *nest;
    nest_plan plan;
    struct tuning *next; /* of the same likeness */
} tuning;

typedef struct {
    arena *arena;
    const program *program;
    const machine *machine;
    plan_options options;
    program_plan *plan;
    timeline timeline; /* with the fused nests */
    method *methods;
    usage *values;
    fusion fusion;
    group_list groups;
    table untiled; /* the blocks that looked fit for a time tile, but were not */
    table tunings; /* by nest_likeness */
} planner;

/* Whether the block needs the carried value's initial contents. */
bool planner_starts(const planner *p, const repetition *r, const carried_value *c);
int planner_add_buffer(planner *p, buffer_kind kind, const array *of, int place);
plan_step *planner_add_step(planner *p, step_kind kind, int time, int buffer_count, int target);
/* Nothing, if the two are one buffer. */
void planner_add_copy(planner *p, int time, int to, int from);
/* A step that runs a nest in gather form, which only the planner knows, on the buffers and at the time of `like`. */
plan_step planner_kernel_step(const planner *p, const nest *n, const plan_step *like);
/* Keeps a temporary's memory for it all through a loop. */
void planner_hold(const planner *p, plan_step *loop, int buffer);
/* For the loop whose body ends the steps so far: gives it its rotations, and takes out the copies that they save. */
void planner_rotate(planner *p, int loop);

/* Whether a block looks as if a time tile would serve it; and whether a nest of an event would then be a leaf. */
bool planner_may_tile_time(const planner *p, const repetition *r);
bool planner_may_be_time_leaf(const planner *p, const event *e, const nest *n);
/* For the loop whose body ends the steps so far, once it has its rotations. */
void planner_tile_time(planner *p, int loop);

/* Whether the call's window can be a view. */
bool planner_reads_in_place(const planner *p, int time, const call *c);
bool planner_writes_in_place(const planner *p, int time, const call *c);
/* At the start of a pass of the block, points the windows that are made in place into their arrays. */
void planner_add_write_views(planner *p, int enter);

/* An earlier value of the result's array, if the method reads each of its elements only to make that same element. */
const value *planner_overwritten(const planner *p, const nest *n, const method *m);
/* Whether the nest at this time, which has no base, and those right after it replace all of their array. */
bool planner_is_completed(const planner *p, int time);
/* Gives every needed value its buffer, and adds the steps that move inputs out of harm's way. */
void planner_place_values(planner *p);
void planner_add_steps(planner *p);
void planner_add_store(planner *p, const repetition *forward);
/* Chooses the number of snapshots, and lays out the temporaries. Fails if one snapshot is past the given memory. */
bool planner_lay_out(planner *p, hbltile_diag *diag);
/* Gives the temporaries their offsets, so that those never alive together share memory. */
void plan_lay_out_temporaries(arena *a, program_plan *plan);

#endif
