/* The usual line of a .tns file, read without a branch on each digit: this is most of the time that reading takes.
 * Whatever these functions decline goes to those of tns_line.h. They may look TNS_PLAIN_MARGIN bytes past a line's end.
 */
#ifndef IO_TNS_PLAIN_H
#define IO_TNS_PLAIN_H

#include <endian.h>
#include <float.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum { TNS_PLAIN_MARGIN = 8, TNS_PLAIN_DIGITS = 19 };

/* Up to eight digits, as the bytes of one word. Gives how many. */
static inline int tns_plain_digits(const char *at, uint64_t *value)
{
    const uint64_t ones = 0x0101010101010101;
    uint64_t word;
    memcpy(&word, at, sizeof word);
    word = le64toh(word) ^ '0' * ones;
    const uint64_t others = ((word + 0x76 * ones) | word) & 0x80 * ones;
    const int count = others ? __builtin_ctzll(others) / 8 : 8;
    word = count ? word << (64 - 8 * count) : 0;
    word = (word * 10 + (word >> 8)) & 0x00ff00ff00ff00ff;
    word = (word * 100 + (word >> 16)) & 0x0000ffff0000ffff;
    *value = (word * 10000 + (word >> 32)) & 0xffffffff;
    return count;
}

static inline uint64_t tns_power_of_ten(int exponent)
{
    static const uint64_t powers[] = {1, 10, 100, 1000, 10000, 100000, 1000000, 10000000, 100000000};
    return exponent <= 8 ? powers[exponent] : powers[8] * tns_power_of_ten(exponent - 8);
}

/* Appends a run of digits to the number, which wraps if they are too many, and moves past it. Gives its length. */
static inline int tns_plain_run(const char **at, uint64_t *number)
{
    int length = 0;
    for (int count = 8; count == 8 && length <= TNS_PLAIN_DIGITS; length += count, *at += count) {
        uint64_t digits;
        count = tns_plain_digits(*at, &digits);
        *number = *number * tns_power_of_ten(count) + digits;
    }
    return length;
}

/* Such as -12.5. The digits and their power of ten are exact in a long double, so one division rounds correctly
 * (Clinger, 1990). Rounding that again to a double can go wrong only from exactly half way between two. */
static inline bool tns_plain_decimal(const char **at, double *value)
{
    const bool negative = **at == '-';
    *at += negative;
    uint64_t digits = 0;
    int length = tns_plain_run(at, &digits), places = 0;
    if (**at == '.') {
        ++*at;
        length += places = tns_plain_run(at, &digits);
    }
    if (!length || length > TNS_PLAIN_DIGITS)
        return false;
    const uint64_t scale = tns_power_of_ten(places);
    if (length <= DBL_DIG) {
        *value = (negative ? -1.0 : 1.0) * ((double)(int64_t)digits / (double)(int64_t)scale);
        return true;
    }
    const long double quotient = (long double)digits / (long double)scale;
    const double rounded = (double)quotient;
    const long double mirrored = quotient + (quotient - rounded);
    *value = negative ? -rounded : rounded;
    return LDBL_MANT_DIG >= 64 && (quotient == rounded || mirrored != (double)mirrored);
}

#endif
