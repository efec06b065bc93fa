/* Sends each item of a list to a rank of its own, and answers back. All three functions are collective. */
#ifndef DIST_ARRAY_ROUTING_H
#define DIST_ARRAY_ROUTING_H

#include "dist/comm.h"

enum { ROUTING_THREADED_ITEMS = 1 << 14 }; /* from which threads are worth starting to find the ranks */

typedef struct {
    comm *comm;
    int64_t count, received_count;
    int64_t *places; /* of each item, once they are sorted by rank; NULL if each goes to all */
    int64_t *sent_starts, *received_starts;
} routing;

/* `ranks` is NULL, on every rank, to send each item to all. */
routing routing_make(arena *a, comm *c, int64_t count, const int *ranks);
/* The items come from the ranks in turn, and from each in their order. */
void routing_send(const routing *r, const void *items, void *received, int64_t item_bytes);
/* Each received item has an answer, which goes to the item's place. Not for items that went to all. */
void routing_answer(const routing *r, const double *answers, double *answered);

#endif
