/* A hash table from byte strings to pointers, in an arena. */
#ifndef LOOPNEST_TABLE_H
#define LOOPNEST_TABLE_H

#include "base/arena.h"

/* Start from (table){.arena = a}. */
typedef struct {
    arena *arena;
    size_t count, bucket_count;
    struct table_entry **buckets;
} table;

/* Where the key's item is kept, which is NULL at first. The key is copied, and the place never moves. */
void **table_slot(table *t, const void *key, size_t length);
/* The key's item, or NULL. */
void *table_find(const table *t, const void *key, size_t length);

#endif
