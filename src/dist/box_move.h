/* Copies or combines elements between stored boxes and messages. */
#ifndef DIST_BOX_MOVE_H
#define DIST_BOX_MOVE_H

#include "dist/span.h"
#include "loopnest/nest.h"

/* The elements of a piece, in row-major order, inside the box that stores them. */
typedef struct {
    char *start;
    int64_t strides[ARRAY_MAX_RANK]; /* in bytes */
    bool unbroken;
} box_view;

typedef struct {
    dtype type;
    int rank;
    const span *piece;
    bool combines; /* else it replaces */
    reduction reduce;
} box_move;

/* The piece lies in the box. */
box_view box_view_of(const box_move *m, const span *box, const void *data);
/* Each moves `count` of the piece's elements, from the `first`. A packed buffer holds just those. */
void box_move_between(const box_move *m, const box_view *to, const box_view *from, int64_t first, int64_t count);
void box_pack(const box_move *m, void *packed, const box_view *from, int64_t first, int64_t count);
void box_unpack(const box_move *m, const box_view *to, const void *packed, int64_t first, int64_t count);

#endif
