/* The ranks of one job. Unless it says otherwise, every rank calls each function here, in the same order. Counts are 64
 * bits wide, and a rerun on as many ranks gives the same bits.
 *
 * A job on the ranks lies between comm_enter and comm_leave. Inside it, work that can fail on one rank alone (a file,
 * an allocation) is followed by comm_agree before any data moves. Once that has given false, it does so for ever
 * without waiting for anyone, so a failure is simply passed up. */
#ifndef DIST_COMM_H
#define DIST_COMM_H

#include "dist/transport.h"
#include "loopnest/nest.h"

typedef struct comm {
    int rank, size;
    int node_size;                      /* the ranks that share this one's memory */
    int64_t sent_bytes, received_bytes; /* of data, to and from other ranks; the caller may reset them */
    /* The rest is the communicator's. */
    const transport *transport;
    rank_group *group;
    int piece_bytes; /* the most in one call of MPI, whose counts are ints */
    bool in_job;
    hbltile_diag failure;
    struct comm *next; /* of those that comm_of has made */
} comm;

/* Loads MPI and joins the other ranks. A process that mpirun did not start is the only rank. */
bool comm_start(hbltile_diag *diag);
/* The ranks that comm_start joined; else NULL, with a message. Not collective. */
comm *comm_world(hbltile_diag *diag);
/* The ranks of the host's communicator with this Fortran handle, or for NULL all. It loads and starts MPI if need be,
 * and only those ranks call it. It lasts until comm_stop. NULL on failure. */
comm *comm_of(const int *handle, hbltile_diag *diag);
/* False if this rank left a job alone, as when its arena ran out. The others then wait until its process ends. */
bool comm_stop(void);

/* Whether all ranks are fine. If not, each gets the diagnostic of the first that is not. It is also a barrier. */
bool comm_agree(comm *c, bool fine, hbltile_diag *diag);
bool comm_enter(comm *c, hbltile_diag *diag);
bool comm_leave(comm *c, bool fine, hbltile_diag *diag);
/* After comm_leave, all ranks know of a failure. This lets them start another job all the same. */
void comm_forgive(comm *c);

/* Only the ranks named take part. Messages between two ranks match in order; none is to the rank itself. */
void comm_exchange(comm *c, int send_count, const message *sends, int receive_count, const message *receives);

/* Below, `starts` has size + 1 entries, and rank r's part goes from starts[r] to before starts[r + 1]. */

/* Where rank r's part starts, if so many items are spread evenly. */
int64_t comm_even_start(int64_t items, int parts, int r);
/* Each rank has filled in its own part of `data`, and gets the others. */
void comm_all_gather(comm *c, void *data, const int64_t *starts, int64_t item_bytes);
/* Part r of `sent` goes to rank r; what rank r sends here goes to part r of `received`. */
void comm_all_to_all(comm *c, const void *sent, const int64_t *sent_starts, void *received,
                     const int64_t *received_starts, int64_t item_bytes);
/* Each rank's own part of `data` becomes the reduction of that part over the ranks. */
void comm_reduce_scatter(comm *c, double *data, const int64_t *starts, reduction reduce);
/* Every rank gets the same bits. */
void comm_all_reduce(comm *c, double *data, int64_t count, reduction reduce);

/* These are for bookkeeping, and their bytes are not counted. */
void comm_broadcast(comm *c, void *data, int64_t bytes, int root);
/* Rank r gets sent[r], and gives received[r]. */
void comm_trade_counts(comm *c, const int64_t *sent, int64_t *received);
int64_t comm_least(comm *c, int64_t number);
/* Whether all ranks have this number, which is not INT64_MIN. */
bool comm_same(comm *c, int64_t number);

/* Max and min pass NaN on. Not collective. */
static inline double reduction_combine(reduction reduce, double x, double y)
{
    if (reduce == REDUCE_SUM || reduce == REDUCE_PRODUCT)
        return reduce == REDUCE_SUM ? x + y : x * y;
    return x != x || (reduce == REDUCE_MAX ? x > y : x < y) ? x : y;
}

#endif
