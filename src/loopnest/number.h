/* Numbers in a program's text. Whole numbers stay exact past 2^53, since extents may be that large. */
#ifndef LOOPNEST_NUMBER_H
#define LOOPNEST_NUMBER_H

#include "loopnest/nest.h"

typedef struct {
    double real;
    bool integral; /* then `integer` holds it exactly */
    int64_t integer;
} number;

number number_of_integer(int64_t integer);
number number_of_real(double real);
/* From a well-formed literal without a sign, whatever the caller's locale. */
number number_read(const char *literal);
/* Few digits, which read back as the same number, whatever the caller's locale. */
const char *number_print(arena *a, double real);
/* An operation of one operand ignores `y`. */
number number_apply(expr_kind kind, number x, number y);
/* The floor of x / y. */
number number_divide_down(number x, number y);

#endif
