#include "exec/sparse/shared.h"

#include "base/integer.h"
#include "exec/buffer.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    atomic_int holders;
    uint64_t serial;
    int64_t bytes;
} header;

static _Atomic uint64_t last_serial;

static header *header_of(const void *data)
{
    return (header *)((char *)data - BUFFER_ALIGNMENT);
}

void *shared_new(int64_t bytes)
{
    char *block = buffer_alloc(saturating_add(bytes, BUFFER_ALIGNMENT + SHARED_SLACK_BYTES));
    if (!block)
        arena_exhausted();
    char *data = block + BUFFER_ALIGNMENT;
    atomic_init(&header_of(data)->holders, 1);
    header_of(data)->serial = ++last_serial;
    header_of(data)->bytes = bytes;
    memset(data + bytes, 0, SHARED_SLACK_BYTES);
    return data;
}

void *shared_hold(const void *data)
{
    if (data)
        header_of(data)->holders++;
    return (void *)data;
}

void shared_release(const void *data)
{
    if (data && --header_of(data)->holders == 0)
        free(header_of(data));
}

void shared_renew(void **data, int64_t bytes)
{
    if (*data && header_of(*data)->holders == 1 && header_of(*data)->bytes == bytes) {
        header_of(*data)->serial = ++last_serial;
        return;
    }
    void *fresh = shared_new(bytes);
    shared_release(*data);
    *data = fresh;
}

uint64_t shared_serial(const void *data)
{
    return data ? header_of(data)->serial : 0;
}

static void make_room(shared_pool *pool)
{
    if (pool->count < pool->room)
        return;
    const void **larger = (const void **)realloc((void *)pool->held, (size_t)(2 * pool->room + 16) * sizeof *larger);
    if (!larger)
        arena_exhausted();
    pool->held = larger;
    pool->room = 2 * pool->room + 16;
}

void *shared_pool_new(shared_pool *pool, int64_t count, int64_t size)
{
    make_room(pool);
    void *data = shared_new(saturating_mul(count, size));
    pool->held[pool->count++] = data;
    return data;
}

const void *shared_pool_hold(shared_pool *pool, const void *data)
{
    make_room(pool);
    return pool->held[pool->count++] = shared_hold(data);
}

void shared_pool_empty(shared_pool *pool)
{
    while (pool->count)
        shared_release(pool->held[--pool->count]);
    free((void *)pool->held);
    *pool = (shared_pool){0};
}
