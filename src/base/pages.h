/* Large arrays in an arena. */
#ifndef BASE_PAGES_H
#define BASE_PAGES_H

#include "base/arena.h"
#include "base/integer.h"

#include <sys/mman.h>

/* As arena_alloc, but aligned to a cache line, and on huge pages if large: they cost fewer faults and TLB misses. */
static inline void *pages_alloc(arena *a, int64_t count, int64_t size)
{
    const int64_t line = 64, huge = 2 << 20, bytes = saturating_mul(count, size);
    const int64_t alignment = bytes >= 2 * huge ? huge : line;
    char *data = arena_alloc(a, (size_t)saturating_add(bytes, alignment), 1);
    data += -(uintptr_t)data & (uintptr_t)(alignment - 1);
    if (alignment == huge)
        madvise(data, (size_t)bytes, MADV_HUGEPAGE); /* only advice, so a refusal does not matter */
    return data;
}

#define PAGES_NEW(a, type, count) ((type *)pages_alloc((a), (count), sizeof(type)))

#endif
