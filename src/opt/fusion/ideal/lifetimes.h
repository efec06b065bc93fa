/* Who needs each value and for how long, and which values can stay whole in fast memory. */
#ifndef OPT_FUSION_IDEAL_LIFETIMES_H
#define OPT_FUSION_IDEAL_LIFETIMES_H

#include "opt/fusion/ideal/ideal.h"

typedef struct {
    const value *value;
    int first, last; /* the times at which it would be in fast memory; `last` is -1 if nothing needs it */
    int users;       /* events and outputs that need it */
    int bytes;       /* of an element */
    bool is_output;
    bool takes_over; /* it is made in the memory of its base */
    int family;    /* the first of the values that bases and blocks join to it. They are kept together or not at all */
    int next_born; /* another value with the same `first`, or -1 */
} lifetime;

typedef struct {
    int first, last;
    int events;                  /* that make or read a member; one in a block counts twice */
    double bytes, traffic_bytes; /* of its largest member; of its inputs and outputs */
    bool is_brief;               /* it only passes between statements that are fused as a rule */
    bool must_leave;             /* a call or a reversed block needs it in slow memory */
} value_family;

typedef struct {
    const program *program;
    const timeline *timeline;
    const ideal_nest *nests;
    bool *is_needed;        /* by time */
    int *first_born;        /* by time: a value's id, or -1 */
    lifetime *values;       /* by id */
    value_family *families; /* by the id of the first member */
} lifetimes;

lifetimes lifetimes_of(arena *a, const program *p, const timeline *t, const ideal_nest *nests);

static inline double lifetime_bytes(const lifetime *v)
{
    return (double)array_elements(v->value->array) * v->bytes;
}

typedef struct {
    int count;
    bool *has_family;
    double *carried_bytes; /* by time: of the kept values that are there as the event starts */
    double traffic_bytes;
} kept_set;

/* The least budget that is worth a try. */
double kept_least_budget(const lifetimes *l);
/* As many families as stay within the budget at all times, those with the shortest lives first, but brief ones last.
 * `is_all` tells whether none was left out. */
kept_set kept_choose(arena *a, const lifetimes *l, double budget_bytes, bool *is_all);
/* For events from `first` to `last` that run as one. A family that lives only in those is their own affair. */
bool kept_during(const lifetimes *l, const kept_set *k, const value *v, int first, int last);
double kept_bytes_during(const lifetimes *l, const kept_set *k, int first, int last);

#endif
