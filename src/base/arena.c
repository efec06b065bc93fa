#include "base/arena.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Blocks double, since most arenas are small and brief. */
enum { FIRST_BLOCK_BYTES = 2048, BLOCK_BYTES = 32768 };

/* AddressSanitizer sees overruns, because only the items of a block are open to use and a gap follows each. The gaps
 * are at least as wide as those of its own allocator, which is several times slower for items as small as ours. */
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#define GAP_AFTER(bytes) ((bytes) > BLOCK_BYTES ? 0 : 32 + (bytes) / 32 * 16) /* a larger one has a block to itself */
#else
#define ASAN_POISON_MEMORY_REGION(start, bytes) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(start, bytes) ((void)0)
#define GAP_AFTER(bytes) 0
#endif

struct arena_block {
    struct arena_block *next;
    size_t used, capacity;
    max_align_t data[];
};

static _Thread_local jmp_buf *exhaustion_place;

jmp_buf *arena_on_exhaustion(jmp_buf *place)
{
    jmp_buf *previous = exhaustion_place;
    exhaustion_place = place;
    return previous;
}

_Noreturn void arena_exhausted(void)
{
    if (exhaustion_place)
        longjmp(*exhaustion_place, 1);
    abort();
}

/* A large item gets a block of its own, behind the current one, whose room is then not lost. */
static struct arena_block *add_block(arena *a, size_t bytes)
{
    size_t usual = a->blocks ? 2 * a->blocks->capacity : FIRST_BLOCK_BYTES;
    if (usual > BLOCK_BYTES)
        usual = BLOCK_BYTES;
    const bool is_large = bytes > BLOCK_BYTES / 4;
    const size_t capacity = is_large || bytes > usual ? bytes : usual;

    struct arena_block *block = calloc(1, sizeof *block + capacity);
    if (!block)
        arena_exhausted();
    block->capacity = capacity;
    ASAN_POISON_MEMORY_REGION(block->data, capacity);

    struct arena_block **link = is_large && a->blocks ? &a->blocks->next : &a->blocks;
    block->next = *link;
    *link = block;
    return block;
}

void *arena_alloc(arena *a, size_t count, size_t size)
{
    const size_t alignment = _Alignof(max_align_t);
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 4)
        arena_exhausted();
    bytes = (bytes + alignment - 1) / alignment * alignment;
    const size_t taken = bytes + GAP_AFTER(bytes);

    struct arena_block *block = a->blocks;
    if (!block || block->capacity - block->used < taken)
        block = add_block(a, taken);
    char *items = (char *)block->data + block->used;
    block->used += taken;
    ASAN_UNPOISON_MEMORY_REGION(items, bytes);
    return items;
}

void *arena_copy(arena *a, const void *items, size_t count, size_t size)
{
    void *copy = arena_alloc(a, count, size);
    return count ? memcpy(copy, items, count * size) : copy;
}

void *arena_extend(arena *a, void *items, size_t count, size_t size)
{
    if (count & (count - 1)) /* capacities are powers of two */
        return items;
    void *longer = arena_alloc(a, count ? 2 * count : 1, size);
    return count ? memcpy(longer, items, count * size) : longer;
}

char *arena_format(arena *a, const char *format, ...)
{
    char brief[128];
    va_list arguments;
    va_start(arguments, format);
    size_t bytes = (size_t)vsnprintf(brief, sizeof brief, format, arguments) + 1;
    va_end(arguments);
    if (bytes <= sizeof brief)
        return arena_copy(a, brief, bytes, 1);

    char *formatted = arena_alloc(a, bytes, 1);
    va_start(arguments, format);
    vsnprintf(formatted, bytes, format, arguments);
    va_end(arguments);
    return formatted;
}

void arena_free(arena *a)
{
    while (a->blocks) {
        struct arena_block *next = a->blocks->next;
        free(a->blocks);
        a->blocks = next;
    }
}

size_t arena_bytes(const arena *a)
{
    size_t bytes = 0;
    for (const struct arena_block *block = a->blocks; block; block = block->next)
        bytes += block->capacity;
    return bytes;
}
