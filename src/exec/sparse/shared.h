/* Memory that several sparse arrays and plans hold. What is shared is never written, so two lists of coordinates at one
 * address are one pattern. */
#ifndef EXEC_SPARSE_SHARED_H
#define EXEC_SPARSE_SHARED_H

#include <stdbool.h>
#include <stdint.h>

enum { SHARED_SLACK_BYTES = 64 }; /* zeros after the end, for those who look ahead */

/* Aligned, not cleared, and held once. Failure is the arenas' jump. */
void *shared_new(int64_t bytes);
/* These two take NULL. */
void *shared_hold(const void *data);
void shared_release(const void *data);
/* Memory to overwrite: the same, if nobody else holds it and it has this size. */
void shared_renew(void **data, int64_t bytes);
/* Differs for all contents that there have been; 0 for NULL. */
uint64_t shared_serial(const void *data);

/* Holds memory until it is emptied. Zeroed, it is empty. */
typedef struct {
    int count, room;
    const void **held;
} shared_pool;

void *shared_pool_new(shared_pool *pool, int64_t count, int64_t size);
const void *shared_pool_hold(shared_pool *pool, const void *data);
void shared_pool_empty(shared_pool *pool);

#endif
