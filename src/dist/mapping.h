/* Where every value of a program lies and how each statement is shared. All ranks find the same. */
#ifndef DIST_MAPPING_H
#define DIST_MAPPING_H

#include "dist/placing.h"
#include "loopnest/timeline.h"

typedef struct {
    cluster cluster;
    int64_t memory_bytes; /* of each rank, its parts of the arrays included */
    int64_t chunk_bytes;  /* of the post */
    bool keeps_copies;    /* what one statement has fetched serves later ones, and later passes of a block */
    bool has_scalapack;
    const division *const *input_homes; /* NULL, or for each input NULL or where it lies already */
    const char *grid;                   /* NULL, or the user's */
    /* NULL for placing_search. */
    placement (*choose)(arena *a, const placing *s, const placement *earlier);
} mapping_request;

typedef struct {
    const task *task; /* NULL unless the event is a nest, or a matrix call that the ranks share by its loops */
    placement placement;
    const repack_share *repacking; /* NULL unless it is that */
    bool spreads_matrix;           /* it is a call for ScaLAPACK */
    estimate estimate;             /* of one run */
} mapped_event;

typedef struct {
    const program *program; /* without what no output needs, and with its replays: each rank must have the same */
    mapping_request request;
    int store_count; /* of snapshots */
    double flops;    /* without the replays */
    timeline timeline;
    mapped_event *events;
    division *homes;    /* by value id */
    double seconds;     /* modelled */
    double least_bytes; /* modelled: a rank's share of the arrays and its panels, at their peak */
} mapping;

/* Fails only on a grid that does not suit. The program has no derivatives. */
bool mapping_make(arena *a, const program *p, const mapping_request *request, mapping *m, hbltile_diag *diag);
/* Differs, but for chance, if the ranks were given different programs. */
int64_t mapping_fingerprint(const mapping *m);

#endif
