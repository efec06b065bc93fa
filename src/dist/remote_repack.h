/* Repacks a symmetric array that is spread over the ranks. An element's source follows from a sort of its subscripts,
 * so the pieces are not boxes: each rank works out what its part of the result needs, and asks the owners. */
#ifndef DIST_REMOTE_REPACK_H
#define DIST_REMOTE_REPACK_H

#include "dist/transfer.h"

/* The unit of a request is a row: the result's last axes, which one table fills from axes that no rank cuts. */
typedef struct {
    const struct hbl_repack *map;
    int64_t row_elements;
    division source, result; /* in blocks */
} repack_share;

/* `home` is NULL, or where the argument lies. No row is longer than a chunk. */
repack_share repack_share_of(arena *a, const call *c, const division *home, int ranks, int64_t chunk_bytes);

/* As a CALL_EXCHANGE, it takes this rank's box of the source layout and gives that of the result's. */
const exchange_step *remote_repack_make(arena *a, const call *c, const repack_share *share, const post *p);

#endif
