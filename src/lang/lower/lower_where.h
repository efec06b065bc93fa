/* From a `where` to nests, whose domains are convex and do not know the index of a `for`. A `!=` cuts a nest in two. A
 * condition with the index of a `for` becomes a test in the body. */
#ifndef LANG_LOWER_LOWER_WHERE_H
#define LANG_LOWER_LOWER_WHERE_H

#include "lang/lower/window.h"

typedef struct {
    const windows *windows;
    where_list fixed;  /* what the nests' domains say */
    where_list tested; /* what their bodies test */
} limits;

/* For a nest with this reduction, from those of the statement's conditions that have no loops but these. */
limits limits_of(const windows *w, reduction reduce, loop_set loops);
/* Adds the nests that reduce the body into an element of `target`, and returns their result, or NULL. `model` gives
 * the name, the reduction, the base and whether the first nest accumulates. */
const value *limits_add_nests(const limits *l, const nest *model, const array *target, affine *subscripts,
                              const expr *body, loop_set loops);
/* Whether a nest's own `=` would replace the wrong elements, given the loops of the left side. */
bool limits_need_clearing(const limits *l, loop_set left);
/* `base` with 0 in the elements that the statement replaces, or NULL on failure. */
const value *limits_clear(const windows *w, const nest *model, affine *subscripts, loop_set left);
/* Adds the `stored` conditions to the statement's list. An input that one names is sparse, unless it is given dense. */
bool limits_read_stored(windows *w, const clause *c, resolved *statement);

#endif
