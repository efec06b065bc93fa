/* Where every value of a program lies and how each statement is shared. All ranks find the same. */
#ifndef DIST_MAPPING_H
#define DIST_MAPPING_H

#include "dist/placing.h"
#include "loopnest/timeline.h"

typedef struct {
    cluster cluster;
    int64_t memory_bytes; /* of each rank, its parts of the arrays included */
    bool keeps_copies;    /* what one statement has fetched serves later ones, and later passes of a block */
    const char *grid;     /* NULL, or the user's */
    /* NULL for placing_search. */
    placement (*choose)(arena *a, const placing *s, const placement *earlier);
} mapping_request;

typedef struct {
    const task *task; /* NULL if the event is not a nest or a matrix call */
    placement placement;
    double seconds; /* modelled, for one run */
} mapped_event;

typedef struct {
    const program *program; /* without what no output needs */
    mapping_request request;
    timeline timeline;
    mapped_event *events;
    division *homes; /* by value id */
    double seconds;  /* modelled */
} mapping;

/* Fails only on a grid that does not suit. The program has no derivatives. */
bool mapping_make(arena *a, const program *p, const mapping_request *request, mapping *m, hbltile_diag *diag);
/* Differs, but for chance, if the ranks were given different programs. */
int64_t mapping_fingerprint(const mapping *m);

#endif
