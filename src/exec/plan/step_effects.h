/* What a step does to its buffers, for the stages that rearrange the steps of a loop. */
#ifndef EXEC_PLAN_STEP_EFFECTS_H
#define EXEC_PLAN_STEP_EFFECTS_H

#include "exec/plan/program_plan.h"

/* A box of an array's elements. It is empty if `elements` is 0. */
typedef struct {
    int64_t elements;
    interval axes[ARRAY_MAX_RANK];
} element_box;

element_box element_box_of_array(const array *of);
/* Whether both are dense and have one shape and type, so that they could trade memory. */
bool arrays_lie_alike(const array *one, const array *other);
/* Whether both name the same element of such arrays at every point. */
bool references_coincide(const reference *r, const reference *s);

bool step_mentions(const plan_step *step, int buffer);
/* Whether the step may change its b-th buffer. */
bool step_writes_place(const plan_step *step, int b);
bool step_writes(const plan_step *step, int buffer);
/* Whether it may depend on what the buffer holds. To leave an element alone is not to read it. */
bool step_reads(const plan_step *step, int buffer);
/* Elements of its first buffer that the step certainly sets, whatever they held. */
element_box step_overwritten(const program_plan *plan, const plan_step *step);
/* The buffer of which the step makes a whole and exact copy, or -1. */
int step_copied(const program_plan *plan, const plan_step *step);
/* A nest that does what a copy or a fill does, with one loop for each axis. */
nest *step_move_as_nest(arena *a, const program_plan *plan, const plan_step *move);

#endif
