/* A program as the planner needs it to reverse blocks. Each `reverse` block gets a forward block to itself, earlier in
 * the same body, whose passes take the first snapshots. Its own body starts with a replay: a copy of as much of that
 * block as the restored values need, whose final values they are. The checkpoint schedule says which passes it runs. */
#ifndef EXEC_PLAN_REPLAY_H
#define EXEC_PLAN_REPLAY_H

#include "loopnest/timeline.h"

/* A block's part in that. */
typedef struct replay {
    int store;       /* the number that the three blocks share, or -1 for a block that is only counted */
    int state_count; /* of the forward block or the replay: its first so many carried values are in the snapshots */
    bool is_counted; /* its passes are forward steps */
} replay;

typedef struct {
    const program *program;
    int store_count;
    const int *models; /* by value id: the value of the given program that it is a copy of, or itself */
} replayed_program;

/* The program itself, without `models`, if no block has a record or all have their parts already. */
replayed_program replay_blocks(arena *a, const program *p);

static inline int repetition_state_count(const repetition *r)
{
    return r->replay ? r->replay->state_count : 0;
}

#endif
