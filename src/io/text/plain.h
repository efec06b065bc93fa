/* The usual line of a .tns file, read without a branch on each digit: this is most of the time that reading takes.
 * Whatever these functions decline goes to those of line.h. They may look TNS_PLAIN_MARGIN bytes past a line's end.
 */
#ifndef IO_TEXT_PLAIN_H
#define IO_TEXT_PLAIN_H

#include <endian.h>
#include <float.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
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

/* Moves past an exponent such as e-05, if there is one, and gives it. */
static inline int tns_plain_exponent(const char **at)
{
    if ((**at | ('a' - 'A')) != 'e')
        return 0;
    const bool negative = (*at)[1] == '-';
    const char *digits = *at + 1 + (negative || (*at)[1] == '+');
    uint64_t exponent;
    const int count = tns_plain_digits(digits, &exponent);
    *at = count ? digits + count : *at;
    return negative ? -(int)exponent : (int)exponent;
}

/* Such as -12.5 or 1.25e+01. The digits and their power of ten are exact in a long double, so one operation rounds
 * correctly (Clinger, 1990). Rounding that again to a double can go wrong only from exactly half way between two. */
static inline bool tns_plain_decimal(const char **at, char point, double *value)
{
    static const long double powers[] = {1e0L,  1e1L,  1e2L,  1e3L,  1e4L,  1e5L,  1e6L,  1e7L,  1e8L,  1e9L,
                                         1e10L, 1e11L, 1e12L, 1e13L, 1e14L, 1e15L, 1e16L, 1e17L, 1e18L, 1e19L,
                                         1e20L, 1e21L, 1e22L, 1e23L, 1e24L, 1e25L, 1e26L, 1e27L};
    const bool negative = **at == '-';
    *at += negative;
    uint64_t digits = 0;
    int length = tns_plain_run(at, &digits), places = 0;
    if (**at == point) {
        ++*at;
        length += places = tns_plain_run(at, &digits);
    }
    places -= tns_plain_exponent(at);
    if (!length || length > TNS_PLAIN_DIGITS || abs(places) >= (int)(sizeof powers / sizeof *powers))
        return false;
    if (length <= DBL_DIG && places >= 0 && places <= DBL_DIG) {
        *value = (negative ? -1.0 : 1.0) * ((double)(int64_t)digits / (double)(int64_t)tns_power_of_ten(places));
        return true;
    }

    const long double scaled =
        places < 0 ? (long double)digits * powers[-places] : (long double)digits / powers[places];
    const double rounded = (double)scaled;
    const long double mirrored = scaled + (scaled - rounded);
    *value = negative ? -rounded : rounded;
    return LDBL_MANT_DIG >= 64 && (scaled == rounded || mirrored != (double)mirrored);
}

/* The lines that start before this place end within so many bytes of the text's start. */
static inline const char *tns_plain_end(const char *text, int64_t safe_bytes)
{
    const char *last = safe_bytes > 0 ? memrchr(text, '\n', (size_t)safe_bytes) : NULL;
    return last ? last : text;
}

#endif
