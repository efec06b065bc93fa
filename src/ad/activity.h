/* Hascoët and Pascual's activity analysis, on one block. A value is varied if it depends on what the derivative is
 * taken by, and useful if the result depends on it. Only one that is both has a derivative worth computing. */
#ifndef AD_ACTIVITY_H
#define AD_ACTIVITY_H

#include "ad/expansion.h"

typedef struct {
    const expansion *expansion;
    const repetition *block;
    table varied, useful;
    bool changed;
} activity;

/* Mark the values from before the block that are varied, and the final ones that are useful, and then spread them. */
activity activity_start(const expansion *x, const repetition *r);
void activity_mark_varied(activity *known, const value *v);
void activity_mark_useful(activity *known, const value *v);
void activity_spread(activity *known);

bool activity_is_varied(const activity *known, const value *v);
bool activity_is_useful(const activity *known, const value *v);
/* These two are about what one pass hands to the next, or to the statements after the block. */
bool activity_carries_variation(const activity *known, const carried_value *c);
bool activity_carries_use(const activity *known, const carried_value *c);

#endif
