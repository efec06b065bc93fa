/* Arrays that the function's own assignments may have made one, as `B = X + k` does. */
#ifndef CFRONT_ALIASES_H
#define CFRONT_ALIASES_H

#include "cfront/scop/scop.h"

/* A bound must not count one element under two names. It holds if the accesses under some names cost nothing: all the
 * names of an array that is written, and all but one of an array that is only read. */
typedef struct {
    const bool *is_free;            /* by the number of the symbol */
    const c_variable *first, *twin; /* two such names, or NULL */
} c_aliases;

c_aliases c_aliases_of(const scop *s);

static inline bool c_is_free(const c_aliases *aliases, const c_variable *v)
{
    return aliases->is_free[v->symbol->number];
}

#endif
