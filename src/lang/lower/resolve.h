/* The indices, extents, subscripts and shapes of one assignment. */
#ifndef LANG_LOWER_RESOLVE_H
#define LANG_LOWER_RESOLVE_H

#include "lang/lower/where.h"

/* A NODE_ELEMENT, or the NODE_NAME of a scalar. */
typedef struct {
    const node *node;
    affine *subscripts;
    uint32_t computed_axes; /* those whose subscripts are not affine, and stand as 0 here */
} mention;

typedef struct {
    nest *draft;    /* with a loop for each index of the statement */
    loop_set fixed; /* the indices of enclosing `for` blocks, which no finished nest has */
    index_meaning *indices[NEST_MAX_LOOPS];
    int mention_count;
    mention *mentions; /* in the order of the text, so the left side is first */
    table places;      /* of the mentions, by node */
    where_list where;
} resolved;

/* On success every array of the statement has a shape, and the subscripts suit it. */
bool resolve_assignment(scope *s, const clause *c, resolved *result);
/* Likewise for an expression alone. */
bool resolve_expression(scope *s, const node *e, resolved *result);
/* Fails if a scalar of this name could be taken for a number. */
bool resolve_scalar_target(scope *s, const node *name);
/* The place of the node among the mentions, or -1. */
int resolve_mention(const resolved *statement, const node *n);
/* Whether this node of a subscript or a condition is an index. */
bool resolve_is_index(scope *s, const node *n);
/* Whether a subscript or a condition reads an array, or applies a function to an index. */
bool resolve_is_computed(scope *s, const node *n);
/* The loops that an element or a NODE_VALUE names, even with a coefficient of 0, other than the fixed ones. */
loop_set resolve_named_loops(scope *s, const node *n);

#endif
