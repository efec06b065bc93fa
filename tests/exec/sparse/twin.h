/* Runs a program with sparse arrays beside its twin, which has dense ones only and runs unoptimized in plain loops.
 * The twin's text is the same, but `sparse(n)` is left out and ` where stored(X[…])` becomes ` * PX[…]`, where PX is 1
 * at the entries of X. Data depends on the seed and the names alone. */
#ifndef EXEC_SPARSE_TWIN_H
#define EXEC_SPARSE_TWIN_H

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    const char *declarations, *statements;
    const char *twin; /* NULL, or statements of its own */
    uint64_t seed;
    double density;
    bool compiled, narrow;
    int threads;
} twin_case;

/* Fails the test unless they agree: with and without the optimizer, and again with new values and new patterns. */
void twin_compare(const twin_case *c);

#endif
