/* Elementwise functions that a program defines. They are written out where they are used, so no nest knows of them. */
#ifndef LANG_LOWER_FUNCTION_H
#define LANG_LOWER_FUNCTION_H

#include "lang/lower/scope.h"
#include "lang/notation.h"

/* A part of an expression. */
typedef struct {
    const expr *expr;
    occurrences indices;
    bool reads_reals, reads_integers; /* arrays of them */
    struct {
        double reach; /* bounds its magnitude, if it is made of indices and whole numbers by + - *; else 0 */
        int degree;   /* as a polynomial in the indices */
    } whole;
} lowered_part;

/* The operation of a node. A remainder has the sign of its divisor. */
const expr *function_operation(arena *a, const node *n, const expr *x, const expr *y, bool rounds_down);
/* Replaces the consts and lengths in the body by the values that they have here. */
bool function_define(scope *s, const user_function *f);
/* The body of a defined function, with these arguments. */
lowered_part function_apply(arena *a, const user_function *f, const lowered_part *arguments);

#endif
