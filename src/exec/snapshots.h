/* Points a running block's state at the slots that the checkpoint schedule names. */
#ifndef EXEC_SNAPSHOTS_H
#define EXEC_SNAPSHOTS_H

#include "exec/stepper.h"

/* One run of a loop step. The functions do nothing for a block without a store. */
typedef struct {
    const stepper *stepper;
    const plan_step *loop;
    const plan_store *store;
    struct hbl_revolve *schedule;
    int64_t passes; /* the most */
} loop_run;

/* Gives the stepper the room that these need. */
void snapshots_prepare(arena *a, stepper *s);
loop_run snapshots_enter(const stepper *s, const plan_step *loop);
/* Before each pass, counted from 0. Says whether there is one, and gives the value of the block's index. */
bool snapshots_next_pass(const loop_run *l, int64_t pass, int64_t *index);
/* After a pass: whether all so far must be complete, since it is the last or slots are about to be overwritten. */
bool snapshots_end_tile(const loop_run *l, int64_t pass);
void snapshots_leave(const loop_run *l, int64_t passes);
/* The passes that the store's replay runs, on average, for each that is reversed. */
double snapshots_replayed_share(const plan_store *store);

#endif
