#include "api/numpy/binding.h"

#include "exec/buffer.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_IDLE_BLOCKS = 32, MAX_IDLE_BYTES = 128 << 20 };

typedef struct {
    size_t capacity;
    _Alignas(BUFFER_ALIGNMENT) char data[];
} block;

/* Whoever finds the list busy does without it, as does for ever a child that was forked at such a time. */
static atomic_flag is_busy = ATOMIC_FLAG_INIT;
static block *idle[MAX_IDLE_BLOCKS]; /* the oldest first */
static int idle_count;
static size_t idle_bytes;

static block *block_of(void *data)
{
    return (block *)((char *)data - offsetof(block, data));
}

static block *unlist(int place)
{
    block *found = idle[place];
    memmove((void *)(idle + place), (void *)(idle + place + 1), (size_t)(--idle_count - place) * sizeof(block *));
    idle_bytes -= found->capacity;
    return found;
}

/* The latest that fits is the likeliest to be in a cache. */
static block *take_idle(size_t bytes)
{
    if (atomic_flag_test_and_set(&is_busy))
        return NULL;
    int place = idle_count - 1;
    while (place >= 0 && (idle[place]->capacity < bytes || idle[place]->capacity - bytes > bytes / 2))
        place--;
    block *found = place >= 0 ? unlist(place) : NULL;
    atomic_flag_clear(&is_busy);
    return found;
}

__attribute__((destructor)) void hbltile_numpy_release(void)
{
    if (atomic_flag_test_and_set(&is_busy))
        return;
    while (idle_count)
        free(unlist(idle_count - 1));
    atomic_flag_clear(&is_busy);
}

static block *new_block(size_t capacity)
{
    block *made = capacity < SIZE_MAX / 4 ? buffer_alloc((int64_t)(sizeof *made + capacity)) : NULL;
    if (made)
        made->capacity = capacity;
    return made;
}

static void *allocate(void *context, size_t bytes)
{
    (void)context;
    block *own = take_idle(bytes);
    if (!own) /* the next shape is often a little larger */
        own = new_block(bytes + (bytes < MAX_IDLE_BYTES / 2 ? bytes / 4 : 0));
    if (!own) {
        hbltile_numpy_release();
        own = new_block(bytes);
    }
    return own ? own->data : NULL;
}

static void *allocate_zeros(void *context, size_t count, size_t size)
{
    size_t bytes;
    void *data = __builtin_mul_overflow(count, size, &bytes) ? NULL : allocate(context, bytes);
    return data ? memset(data, 0, bytes) : NULL;
}

static void give_back(void *context, void *data, size_t bytes)
{
    (void)context;
    (void)bytes;
    block *own = data ? block_of(data) : NULL;
    if (!own || own->capacity > MAX_IDLE_BYTES || atomic_flag_test_and_set(&is_busy)) {
        free(own);
        return;
    }
    while (idle_count == MAX_IDLE_BLOCKS || idle_bytes + own->capacity > MAX_IDLE_BYTES)
        free(unlist(0));
    idle[idle_count++] = own;
    idle_bytes += own->capacity;
    atomic_flag_clear(&is_busy);
}

static void *reallocate(void *context, void *data, size_t bytes)
{
    void *moved = allocate(context, bytes);
    if (moved && data) {
        memcpy(moved, data, bytes < block_of(data)->capacity ? bytes : block_of(data)->capacity);
        give_back(context, data, 0);
    }
    return moved;
}

const void *hbltile_numpy_allocator(void)
{
    static const struct {
        char name[127];
        uint8_t version;
        void *context;
        void *(*malloc)(void *context, size_t bytes);
        void *(*calloc)(void *context, size_t count, size_t size);
        void *(*realloc)(void *context, void *data, size_t bytes);
        void (*free)(void *context, void *data, size_t bytes);
    } handler = {"hbltile", 1, NULL, allocate, allocate_zeros, reallocate, give_back};
    return &handler;
}
