/* Memory that is freed all at once. */
#ifndef BASE_ARENA_H
#define BASE_ARENA_H

#include <setjmp.h>
#include <stddef.h>

/* A zeroed arena is empty and valid. */
typedef struct {
    struct arena_block *blocks;
} arena;

/* Zeroed room for count items. Never NULL: see arena_on_exhaustion. */
void *arena_alloc(arena *a, size_t count, size_t size) __attribute__((returns_nonnull, malloc));
void *arena_copy(arena *a, const void *items, size_t count, size_t size) __attribute__((returns_nonnull));
char *arena_format(arena *a, const char *format, ...)
    __attribute__((returns_nonnull, nonnull(2), format(printf, 2, 3)));
void arena_free(arena *a);
/* What it holds. */
size_t arena_bytes(const arena *a);

/* Room for one more item after the first count, in a list that only this function has allocated. */
void *arena_extend(arena *a, void *items, size_t count, size_t size) __attribute__((returns_nonnull));

/* Where this thread jumps when an arena gets no memory; returns the previous place. Each API call sets one, so the
 * code below it has no allocation failures to pass up. With none set, exhaustion aborts. */
jmp_buf *arena_on_exhaustion(jmp_buf *place);
/* Makes that jump, for memory that another allocator refused. */
_Noreturn void arena_exhausted(void);

#define ARENA_NEW(a, type, count) ((type *)arena_alloc((a), (size_t)(count), sizeof(type)))
#define ARENA_COPY(a, items, count) arena_copy((a), (items), (size_t)(count), sizeof *(items))
/* Appends a zeroed item to a list (NULL when empty) and gives its address. Earlier items may move. */
#define ARENA_PUSH(a, items, count)                                                                                    \
    ((items) = arena_extend((a), (items), (size_t)(count), sizeof *(items)), &(items)[(count)++])

#endif
