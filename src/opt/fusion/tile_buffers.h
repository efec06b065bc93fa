/* The buffers of a group: their strides, and their places in a thread's memory. */
#ifndef OPT_FUSION_TILE_BUFFERS_H
#define OPT_FUSION_TILE_BUFFERS_H

#include "opt/fusion/draft_group.h"

typedef struct {
    storage storage;
    schedule_buffer buffer;
    int64_t extents[ARRAY_MAX_RANK]; /* of the tile */
    int innermost;                   /* the axis whose stride is 1 */
} tile_buffer;

/* For the storage, which is not a whole array. Its axes are in their own order. */
tile_buffer tile_buffer_make(arena *a, const draft_group *d, storage s);
/* Sets the strides and the bytes. The other axes keep their order. */
void tile_buffer_lay_out(arena *a, tile_buffer *b, int innermost);
/* Whether every statement that uses the buffer keeps to the elements that the constraints of its first one allow. */
bool tile_buffer_is_only_read_inside(const draft_group *d, const storage *of_member, storage s);
/* Gives the buffers offsets, so that those never in use together share memory. */
void tile_buffers_place(const draft_group *d, tile_buffer *buffers, int count);

#endif
