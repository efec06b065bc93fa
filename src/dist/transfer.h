/* Moves an array's elements from the ranks that have them to those that want them. */
#ifndef DIST_TRANSFER_H
#define DIST_TRANSFER_H

#include "dist/comm.h"
#include "dist/task.h"
#include "exec/team.h"

/* Elements that do not lie in a row travel through these buffers, a chunk at a time. */
typedef struct {
    comm *comm;
    int threads;
    int64_t chunk_bytes; /* the same on all ranks */
    char *outgoing, *incoming;
} post;

enum { POST_CHUNKS = 4 }; /* in each buffer */

/* A multiple of 8, with which the buffers keep to a small share of the limit. */
int64_t post_chunk_bytes(int64_t memory_bytes);
post *post_make(arena *a, comm *c, int threads, int64_t chunk_bytes);
/* Numbered through both buffers. */
void *post_chunk(const post *p, int number);
int64_t post_bytes(const post *p);

typedef struct {
    int64_t sent, received;
} byte_count;

/* As a CALL_EXCHANGE, its arguments are the base if it has one, the source if it has one, and the window's indices. */
typedef struct {
    exchange_step step;
    const post *post;
    spread from, to;
    bool combines; /* the source's boxes may then overlap */
    reduction reduce;
    const call *window; /* NULL, or the call whose corner shifts the one spread against the other */
    /* Of this rank. Its source is stored as its box of `from`, and its target as that of `to`. */
    bool has_source, has_target;
    const span *stored_source; /* NULL, or another box that it is stored as, which has all that is wanted of it */
    bool fills;                /* the target starts as `fill` */
    double fill;
    int distance_count;
    int *distances; /* d, if it may send to rank + d or receive from rank - d, round the ring */
    bool sends, receives;
    byte_count moved; /* in the last run */
} transfer;

/* Finds this rank's peers, given the fields up to `window`. Takes time in proportion to the ranks. */
transfer *transfer_make(arena *a, const transfer *wanted);
/* All ranks that send or receive run it. `shift` is NULL, or what to add to a place in the source to get that in the
 * target. Contributions are combined in a fixed order. */
void transfer_run(transfer *t, void *target, const void *source, const int64_t *shift);

#endif
