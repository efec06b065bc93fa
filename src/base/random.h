/* Seeded random numbers that are the same on every platform (SplitMix64). Any state is a valid seed. */
#ifndef BASE_RANDOM_H
#define BASE_RANDOM_H

#include <stdint.h>

static inline void random_skip(uint64_t *state, uint64_t draws)
{
    *state += draws * 0x9e3779b97f4a7c15U;
}

static inline uint64_t random_bits(uint64_t *state)
{
    random_skip(state, 1);
    uint64_t z = *state;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9U;
    z = (z ^ (z >> 27)) * 0x94d049bb133111ebU;
    return z ^ (z >> 31);
}

/* The hash of a list, from that of the items before its last. */
static inline uint64_t random_hash(uint64_t hash, uint64_t item)
{
    hash ^= item;
    return random_bits(&hash);
}

/* From low to high, both included. */
static inline int64_t random_between(uint64_t *state, int64_t low, int64_t high)
{
    return low + (int64_t)(random_bits(state) % (uint64_t)(high - low + 1));
}

/* In [0, 1). */
static inline double random_unit(uint64_t *state)
{
    return (double)(random_bits(state) >> 11) * 0x1p-53;
}

#endif
