/* A program's statements in one row, with its blocks opened out, so that lifetimes are intervals. */
#ifndef LOOPNEST_TIMELINE_H
#define LOOPNEST_TIMELINE_H

#include "loopnest/flow.h"

/* A block is an ENTER, a TEST, its body and a LEAVE. All but the ENTER happen in every pass. */
typedef enum {
    EVENT_STATEMENT,
    EVENT_ENTER, /* reads the `initial` values */
    EVENT_TEST,  /* makes the index and the `inside` values, and runs `until` */
    EVENT_LEAVE  /* reads the `next` values, and after the last pass makes the `final` ones */
} event_kind;

typedef struct {
    event_kind kind;
    statement statement;
    int block;       /* the ENTER of the innermost block in whose passes it happens, or -1 */
    int leave;       /* of an ENTER */
    int64_t repeats; /* the most times that it happens, or INT64_MAX if that or more */
} event;

typedef struct {
    int count;
    event *events; /* without blocks, one for each statement */
    int *made_at;  /* by value id; -1 for an input */
} timeline;

/* See exec/plan/replay.h. It has its model's `passes`, as the range of its index, but counts as making one. */
static inline bool repetition_is_replay(const repetition *r)
{
    return r->replay && !r->record && !r->reverses;
}

timeline timeline_of(arena *a, const program *p);

/* The nest that the event runs, or NULL. */
nest *event_nest(const event *e);
void event_visit_reads(const event *e, value_visitor *visit, void *context);
void event_visit_results(const event *e, value_visitor *visit, void *context);

/* The number of blocks around the making of a value: 0 for an input, and for what the outermost blocks leave. */
int timeline_depth(const timeline *t, const value *v);
/* Until when a value that this event uses must be kept: to the end of each block that it is from before. */
int timeline_reach(const timeline *t, const value *v, int use);
/* For each value the latest reach of its uses: the count of events for an output, and -1 if there is none. */
int *timeline_last_uses(arena *a, const timeline *t, const program *p);

#endif
