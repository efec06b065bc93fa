/* How often a nest runs, and what its passes add up to. In a `for` the passes may differ, as those over a triangle do,
 * and then no one of them can stand for the others. */
#ifndef REPORT_PASSES_H
#define REPORT_PASSES_H

#include "loopnest/timeline.h"

typedef struct {
    int64_t least, most; /* they differ in a block that may end early; INT64_MAX stands for "that or more" */
    bool differ;         /* the listed nest is then only the middle pass */
    /* The nest with each `for` index that it names as one more loop, and those loops; NULL if it names none. */
    const nest *looped;
    loop_set pass_loops;
} nest_passes;

static inline bool passes_are_one(const nest_passes *passes)
{
    return passes->least == 1 && passes->most == 1;
}

nest_passes passes_of_event(const timeline *t, const event *e);
/* For an event of a program's `analysed` form: gives its nest at the middle pass of each `for`, and notes whether the
 * other passes differ from that. */
const nest *passes_take_middle(arena *a, const timeline *t, const event *e, nest_passes *passes);

/* All the passes together are from `least` to `most` runs of `nest`, each from an empty memory. */
typedef struct {
    const nest *nest; /* NULL if it is not known */
    int64_t least, most;
} pass_sum;

/* Passes that differ become one nest, in which each has a copy of every array to itself. No pass can then reuse what
 * another has loaded. So the passes run one by one are an execution of that nest, and any schedule of it gives each
 * pass a schedule of no more traffic: its bound and its traffic hold for the sum of the passes' own. */
pass_sum passes_summed(arena *a, const nest_passes *passes, const nest *middle);

#endif
