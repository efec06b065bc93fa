/* Chooses one task's grid and panels by modelled time, given where its operands are and who will use its results. */
#ifndef DIST_PLACING_H
#define DIST_PLACING_H

#include "dist/network.h"
#include "dist/remote_repack.h"
#include "tiler/grid.h"

typedef struct {
    network network;
    int ranks, threads;
} cluster;

/* Where a value will be wanted, and how often for each run of the task. */
typedef struct {
    spread where;
    double weight;
} demand;

typedef struct {
    const division *home; /* NULL if the task is to choose the layout */
    double weight;        /* fetches for each run of the task: less than 1 if it is fetched outside a block */
    int demand_count;     /* of a value without a home */
    const demand *demands;
} operand_state;

typedef struct {
    const cluster *cluster;
    const task *task;
    const operand_state *operands; /* for each access */
    operand_state base;
    int64_t room_bytes; /* for copies of operands and partial results */
    grid_request request;
} placing;

typedef struct {
    double seconds;       /* of the slowest rank, in one run */
    double later_seconds; /* to meet the demands */
    double bytes;         /* of the room */
    double moved_bytes;   /* that come from other ranks as operands, or go to them as results */
} estimate;

/* Gives the layout of each access's value too. Looks at a few ranks only, so a million take no longer than eight. */
estimate placing_estimate(const placing *s, const placement *p, division *homes);
/* As if every row of the result came from another rank. */
estimate placing_estimate_repacking(const cluster *c, const array *result, const repack_share *share,
                                    int64_t chunk_bytes);
/* Of a call that goes through ScaLAPACK. */
estimate placing_estimate_spread_call(const cluster *c, const call *spread_call);
/* `earlier` is NULL, or a choice to improve on. If nothing fits the room, it is what comes nearest. */
placement placing_search(arena *a, const placing *s, const placement *earlier);

#endif
