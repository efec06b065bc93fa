#include "hbl/fraction.h"

#include "base/integer.h"

#include <inttypes.h>

fraction fraction_of(int64_t numerator, int64_t denominator)
{
    int64_t common = gcd64(numerator, denominator);
    return (fraction){numerator / common, denominator / common};
}

double fraction_value(fraction f)
{
    return (double)f.numerator / (double)f.denominator;
}

const char *fraction_text(arena *a, fraction f)
{
    if (f.denominator == 1)
        return arena_format(a, "%" PRId64, f.numerator);
    return arena_format(a, "%" PRId64 "/%" PRId64, f.numerator, f.denominator);
}
