/* Sets of up to 64 members, as the bits of a word. */
#ifndef BASE_BITS_H
#define BASE_BITS_H

#include <stdint.h>

#define BIT(k) (UINT64_C(1) << (k))
/* Runs `member` through the bits of a set, from the lowest. */
#define FOR_EACH_BIT(member, set)                                                                                      \
    for (uint64_t member##_rest = (set), (member) = 0;                                                                 \
         member##_rest && ((member) = (uint64_t)__builtin_ctzll(member##_rest), 1);                                    \
         member##_rest &= member##_rest - 1)

static inline uint64_t first_bits(int count)
{
    return count < 64 ? BIT(count) - 1 : UINT64_MAX;
}

#endif
