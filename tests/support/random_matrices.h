/* Seeded programs of products and elementwise steps on square matrices. */
#ifndef SUPPORT_RANDOM_MATRICES_H
#define SUPPORT_RANDOM_MATRICES_H

#include "base/arena.h"
#include "base/random.h"

#define PICK(seed, ...)                                                                                                \
    ((const char *const[]){__VA_ARGS__}[random_bits(seed) % (sizeof(const char *[]){__VA_ARGS__} / sizeof(char *))])

/* Some are in a loop that carries A, and some of those are differentiated. It takes at most 4 statements. */
const char *support_random_matrices(arena *a, uint64_t seed, int side, int most_statements);

#endif
