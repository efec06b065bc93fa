/* The contents of a cache that evicts the element needed farthest ahead (Belady's rule). */
#ifndef TILER_IDEAL_CACHE_H
#define TILER_IDEAL_CACHE_H

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    int32_t next_use, element;
    int bytes;
    bool dirty;
} resident;

/* A heap from index 1, with the element needed farthest ahead on top. */
typedef struct {
    resident *heap;
    int32_t count;
    int32_t *place; /* by element; 0 if it is absent */
} ideal_cache;

static inline void heap_put(ideal_cache *c, int32_t at, resident r)
{
    c->heap[at] = r;
    c->place[r.element] = at;
}

static inline void heap_settle(ideal_cache *c, int32_t at, resident r)
{
    for (; at > 1 && c->heap[at / 2].next_use < r.next_use; at /= 2)
        heap_put(c, at, c->heap[at / 2]);
    for (int32_t child = 2 * at; child <= c->count; at = child, child *= 2) {
        child += child < c->count && c->heap[child + 1].next_use > c->heap[child].next_use;
        if (c->heap[child].next_use <= r.next_use)
            break;
        heap_put(c, at, c->heap[child]);
    }
    heap_put(c, at, r);
}

static inline resident evict_farthest(ideal_cache *c)
{
    resident victim = c->heap[1], last = c->heap[c->count--];
    if (c->count)
        heap_settle(c, 1, last);
    c->place[victim.element] = 0;
    return victim;
}

#endif
