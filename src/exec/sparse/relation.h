/* Sets of points, each as a list for each of some loops, with the joins and unions of relational algebra. All take time
 * in proportion to the rows that they read and make. Lists are shared wherever they do not change. */
#ifndef EXEC_SPARSE_RELATION_H
#define EXEC_SPARSE_RELATION_H

#include "exec/sparse/data.h"

#define RELATION_ABSENT UINT32_MAX

typedef struct {
    int64_t count;
    loop_set loops;
    const uint32_t *column[NEST_MAX_LOOPS];
} relation;

/* What the operations work in. They jump, as arenas do, rather than make a list that cannot fit. */
typedef struct {
    shared_pool *pool; /* holds all that they make */
    const loop *loops;
    int threads;
    int64_t bytes_left;
} relations;

/* In a list of rows, NULL stands for 0, 1, 2, ... */
static inline int64_t row_at(const uint32_t *rows, int64_t k)
{
    return rows ? rows[k] : k;
}

uint32_t *relation_list(relations *w, int64_t count);
const uint32_t *relation_gather(relations *w, const uint32_t *list, const uint32_t *rows, int64_t count);
relation relation_rows(relations *w, const relation *r, const uint32_t *rows, int64_t count);
/* The value of the form, which has no other loops, at one row. */
int64_t relation_value(const relation *r, const affine *f, int64_t row);
/* The points at which the form is in the range. */
relation relation_filter(relations *w, const relation *r, const affine *f, interval range);
/* With every value of those of these loops that it lacks. */
relation relation_spread(relations *w, const relation *r, loop_set loops);

/* The rows in order of these loops, of which the lowest is the most significant. Ties keep their order. */
const uint32_t *relation_order(relations *w, const relation *r, loop_set loops);
/* For each row of `left`, the first of `right` that agrees with it on these loops, or RELATION_ABSENT. With `distinct`,
 * no two rows of `right` agree, and the list may be NULL. */
const uint32_t *relation_match(relations *w, const relation *left, const relation *right, loop_set loops,
                               bool distinct);
/* Where each run of rows that agree on these loops starts, and then the count. Gives the number of runs. */
int64_t relation_runs(relations *w, const relation *r, loop_set loops, const uint32_t **starts);
/* For each row of `left`, the rows of `sorted` that agree with it on the loops of both, by which that is sorted. */
void relation_partners(relations *w, const relation *left, const relation *sorted, const uint32_t **begin,
                       const uint32_t **end);

relation relation_join(relations *w, const relation *left, const relation *right);
/* The rows of `left`, and then the distinct others of `right`, which has the same loops. */
relation relation_union(relations *w, const relation *left, const relation *right);
/* The same in any order, where each has distinct rows. It is sorted if both are. */
relation relation_merge(relations *w, const relation *left, const relation *right);

/* The points at which the reference names an entry, over the loops of its sparse axes; and those entries. */
relation relation_of_entries(relations *w, const reference *r, const sparse_data *s, const uint32_t **entries);

#endif
