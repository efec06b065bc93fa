#include "dist/array/routing.h"

#include <string.h>

routing routing_make(arena *a, comm *c, int64_t count, const int *ranks)
{
    routing r = {.comm = c, .count = count};
    r.sent_starts = ARENA_NEW(a, int64_t, c->size + 1);
    r.received_starts = ARENA_NEW(a, int64_t, c->size + 1);
    int64_t *counts = ARENA_NEW(a, int64_t, c->size);
    for (int rank = 0; !ranks && rank < c->size; rank++)
        counts[rank] = count;
    for (int64_t k = 0; ranks && k < count; k++)
        counts[ranks[k]]++;

    comm_trade_counts(c, counts, r.received_starts + 1);
    for (int rank = 0; rank < c->size; rank++) {
        r.sent_starts[rank + 1] = r.sent_starts[rank] + counts[rank];
        r.received_starts[rank + 1] += r.received_starts[rank];
    }
    r.received_count = r.received_starts[c->size];
    if (!ranks)
        return r;

    int64_t *next = ARENA_COPY(a, r.sent_starts, c->size);
    r.places = ARENA_NEW(a, int64_t, count);
    for (int64_t k = 0; k < count; k++)
        r.places[k] = next[ranks[k]]++;
    return r;
}

void routing_send(const routing *r, const void *items, void *received, int64_t item_bytes)
{
    const size_t size = (size_t)item_bytes;
    if (!r->places) {
        if (r->count)
            memcpy((char *)received + r->received_starts[r->comm->rank] * item_bytes, items, (size_t)r->count * size);
        comm_all_gather(r->comm, received, r->received_starts, item_bytes);
        return;
    }

    arena scratch = {0};
    char *sorted = arena_alloc(&scratch, (size_t)r->count, size);
    for (int64_t k = 0; k < r->count; k++)
        memcpy(sorted + r->places[k] * item_bytes, (const char *)items + k * item_bytes, size);
    comm_all_to_all(r->comm, sorted, r->sent_starts, received, r->received_starts, item_bytes);
    arena_free(&scratch);
}

void routing_answer(const routing *r, const double *answers, double *answered)
{
    arena scratch = {0};
    double *sorted = ARENA_NEW(&scratch, double, r->count);
    comm_all_to_all(r->comm, answers, r->received_starts, sorted, r->sent_starts, sizeof *answers);
    for (int64_t k = 0; k < r->count; k++)
        answered[k] = sorted[r->places[k]];
    arena_free(&scratch);
}
