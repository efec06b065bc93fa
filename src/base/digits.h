/* Integers as users write them. */
#ifndef BASE_DIGITS_H
#define BASE_DIGITS_H

#include <stdbool.h>

/* Whether the text, which strtod has read as `value`, is an integer without a point or an exponent, and was rounded. */
bool digits_were_rounded(const char *text, const char *end, double value);

#endif
