#include "loopnest/table.h"

#include "base/random.h"

#include <string.h>

typedef struct table_entry {
    struct table_entry *next;
    void *item;
    size_t length;
    unsigned char key[];
} entry;

/* A word at a time, since most keys are pointers and numbers. */
static entry **bucket_of(const table *t, const unsigned char *key, size_t length)
{
    uint64_t hash = length, word = 0;
    for (; length >= sizeof word; key += sizeof word, length -= sizeof word) {
        memcpy(&word, key, sizeof word);
        hash = random_hash(hash, word);
    }
    for (word = 0; length; length--)
        word = word << 8 | *key++;
    return &t->buckets[random_hash(hash, word) & (t->bucket_count - 1)];
}

static entry *find(const table *t, const void *key, size_t length)
{
    for (entry *e = t->count ? *bucket_of(t, key, length) : NULL; e; e = e->next)
        if (e->length == length && memcmp(e->key, key, length) == 0)
            return e;
    return NULL;
}

static void insert(table *t, entry *e)
{
    entry **bucket = bucket_of(t, e->key, e->length);
    e->next = *bucket;
    *bucket = e;
}

static void grow(table *t)
{
    table old = *t;
    t->bucket_count = old.bucket_count ? 2 * old.bucket_count : 8;
    t->buckets = ARENA_NEW(t->arena, entry *, t->bucket_count);
    for (size_t b = 0; b < old.bucket_count; b++)
        while (old.buckets[b]) {
            entry *e = old.buckets[b];
            old.buckets[b] = e->next;
            insert(t, e);
        }
}

void **table_slot(table *t, const void *key, size_t length)
{
    entry *e = find(t, key, length);
    if (e)
        return &e->item;
    if (t->count == t->bucket_count)
        grow(t);
    e = arena_alloc(t->arena, 1, sizeof *e + length);
    e->length = length;
    memcpy(e->key, key, length);
    insert(t, e);
    t->count++;
    return &e->item;
}

void *table_find(const table *t, const void *key, size_t length)
{
    const entry *e = find(t, key, length);
    return e ? e->item : NULL;
}
