#include "base/digits.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

bool digits_were_rounded(const char *text, const char *end, double value)
{
    if (!(fabs(value) >= 0x1p53))
        return false;
    while (text < end && strchr(" +-0", *text))
        text++;
    for (const char *digit = text; digit < end; digit++)
        if (*digit < '0' || *digit > '9')
            return false;

    char held[DBL_MAX_10_EXP + 2];
    const int length = snprintf(held, sizeof held, "%.0f", fabs(value));
    return length != end - text || memcmp(held, text, (size_t)length) != 0;
}
