/* Nests as text in the language, with the user's names. The strings live in the arena. */
#ifndef LANG_PRINT_H
#define LANG_PRINT_H

#include "loopnest/nest.h"

/* "2*p+r-3" */
const char *print_affine(arena *a, const affine *f, const nest *n);
/* "X[b,2*p+r-3]", or the bare name of a scalar. */
const char *print_reference(arena *a, const reference *r, const nest *n);
/* "A[i,k] * B[k,j]", with only the parentheses that it needs. The expression is the nest's body or a part of it. */
const char *print_expr(arena *a, const expr *e, const nest *n);
/* Likewise, but a comparison has none around it. */
const char *print_comparison(arena *a, const expr *e, const nest *n);
/* "=", "+=", "max=" or "min=" */
const char *print_assignment(const nest *n);
/* "C[i,j] = A[i,k] * B[k,j]": one line, without the label or a newline. */
const char *print_nest(arena *a, const nest *n);
/* The same inside the `for` blocks of some of its loops, which are then not summed. */
const char *print_nest_within(arena *a, const nest *n, loop_set fixed);

#endif
