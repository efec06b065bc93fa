/* The tests that every rank of an mpirun runs. One that fails says why and ends its process. */
#ifndef TESTS_DIST_RANK_TESTS_H
#define TESTS_DIST_RANK_TESTS_H

#include "dist/comm.h"
#include "loopnest/program.h"

#include <stdio.h>
#include <stdlib.h>

#define RANK_ASSERT(condition, ...)                                                                                    \
    ((condition) ? (void)0 : (fprintf(stderr, __VA_ARGS__), fputc('\n', stderr), _Exit(EXIT_FAILURE)))

typedef struct {
    const program *program;
    const char *description;
    double tolerance;
} rank_case;

/* Consecutive seeds go through single nests, updates, blocks, algebra, symmetry, derivatives through blocks, time
 * loops and programs written by hand. */
rank_case rank_case_of(arena *a, uint64_t seed);

void rank_test_collectives(comm *c);
/* In the working folder. */
void rank_test_files(comm *c);
void rank_test_spread_arrays(void);

#endif
