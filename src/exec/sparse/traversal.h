/* The lists that a sparse nest walks, and its result's pattern. They depend on the operands' patterns alone. */
#ifndef EXEC_SPARSE_TRAVERSAL_H
#define EXEC_SPARSE_TRAVERSAL_H

#include "exec/sparse/form.h"
#include "exec/sparse/relation.h"

/* Zeroed, it is empty. */
typedef struct {
    shared_pool pool;
    sparse_walk walk; /* over all the groups; `fresh` says whether they reach the whole result */
    const uint32_t *coordinates[NEST_MAX_LOOPS];
    const uint32_t *entries[NEST_MAX_REFERENCES];
    int64_t points[2];   /* of the outer and the inner list */
    int64_t columns;     /* that `slot` needs room for */
    const int64_t *work; /* with two lists: the products before each group, and then all */
    relation pattern;    /* of a sparse result, by axis. That of its base comes first. */
} traversal;

/* arrays[r] is the sparse_data of each sparse read, and `base` that of a sparse base. `w` has the nest's loops. */
void traversal_make(traversal *t, relations *w, const sparse_form *f, void *const *arrays, const sparse_data *base);

#endif
