/* A group in the making: a list of statements, each inside some bands, which are loops that they share. */
#ifndef OPT_FUSION_DRAFT_GROUP_H
#define OPT_FUSION_DRAFT_GROUP_H

#include "opt/fusion/fusion.h"
#include "tiler/kernel/nest_plan.h"

enum { GROUP_MAX_DEPTH = 4, GROUP_MAX_BANDS = 16, GROUP_MAX_STATEMENTS = 40, GROUP_MAX_ARRAYS = NEST_MAX_REFERENCES };

typedef struct {
    const nest *nest; /* in gather form, if it can be a leaf */
    int time;
    int users; /* statements and outputs that need its result */
    bool can_be_leaf;
    output_start start;
    bool is_limited;       /* its constraints are the user's `where`, and not those of its gather form */
    bool takes_epilogue;   /* it has the statement's own loops */
    const value *finishes; /* NULL, or a sum of which this map could be the epilogue */
    bool is_finished;      /* it is such a sum */
    double operations;     /* see operations_at_point */
    double share;          /* of its box that meets its constraints, roughly */
    bool is_wide;          /* it sums in f32, into a result of f64 that the next statement of the same time rounds */
} group_statement;

typedef struct {
    const group_statement *of;
    int depth;
    int bands[GROUP_MAX_DEPTH]; /* the outermost first. The members of a band are consecutive */
    schedule_window windows[GROUP_MAX_DEPTH];
} member;

typedef struct {
    loop index;
    int64_t step;
} band;

typedef struct {
    const fusion *fusion;
    int count, band_count;
    member *members;
    band bands[GROUP_MAX_BANDS];
} draft_group;

/* Places in the list of members, from `first` to before `end`. */
typedef struct {
    int first, end;
} member_range;

static inline const value *member_result(const member *m)
{
    return m->of->nest->references[0].value;
}

/* In the time of a vector addition. */
double operations_at_point(arena *a, const nest *n);
/* Whether the statement reads the value, or starts from it. */
bool member_uses(const member *m, const value *v);
/* How many bands the two share. */
int members_common_depth(const member *one, const member *other);
/* The members that share the first so many of this one's bands. */
member_range draft_range_around(const draft_group *d, int place, int depth);
/* The first axis whose subscript is this loop alone, or -1. */
int reference_lone_axis(const reference *r, int l);
/* The axis of the result that the member's band at this depth cuts, or -1 if that is not a loop alone on an axis. */
int member_result_axis(const member *m, int depth);
/* Whether the member's sum runs across the slabs of its band at this depth. */
bool member_sums_across(const member *m, int depth);

/* The greatest extents of the member's loops inside so many of its bands. */
void member_extents(const draft_group *d, const member *m, int depth, int64_t *extents);
/* Along one axis, the elements between the least and the greatest that a box of those extents touches. */
int64_t reference_span(const nest *n, const reference *r, int axis, const int64_t *extents);
/* The bytes of the smallest box that holds what the member's reference touches inside so many bands. */
double member_tile_bytes(const draft_group *d, const member *m, int reference, int depth);

/* A member and those that accumulate into its result, one after another, all write the same memory. */
typedef struct {
    int first, last; /* the places of the member that starts it, and of the last that uses it */
    int depth;       /* of the bands that all those share; 0 if it must be a whole array */
} storage;

/* For each member, the storage of its result. */
void draft_storage(const draft_group *d, storage *of_member);
/* The place of the member that makes the value, or -1. */
int draft_maker(const draft_group *d, const value *v);

#endif
