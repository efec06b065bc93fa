/* Moves vectors at any alignment. A runner includes this once it has defined `scalar` and `vector`. */
#ifndef EXEC_BUILT_IN_UNALIGNED_H
#define EXEC_BUILT_IN_UNALIGNED_H

#include <string.h>

#define INLINED static inline __attribute__((always_inline))

INLINED vector load(const scalar *at)
{
    vector v;
    memcpy(&v, at, sizeof v);
    return v;
}

INLINED void store(scalar *at, vector v)
{
    memcpy(at, &v, sizeof v);
}

#endif
