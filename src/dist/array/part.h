/* One rank's part of an array that is spread over all. Unless it says otherwise, each function here is collective. */
#ifndef DIST_ARRAY_PART_H
#define DIST_ARRAY_PART_H

#include "dist/transfer.h"
#include "io/coo.h"

typedef struct {
    const post *post;
    const array *array; /* the whole, as it is stored */
    const division *layout;
    void *data; /* this rank's box of it: a buffer, or a sparse_data */
} array_part;

/* These four are not collective. Entries are canonical and in the box's coordinates; a dense part's are not 0. */
bool part_box(const array_part *p, span *box);
array *part_array(arena *a, const array_part *p);
coo part_entries(arena *a, const array_part *p);
void part_store_entries(const array_part *p, const coo *t);

/* Fills `target` with this rank's box in another layout. */
void part_move(const array_part *p, const division *layout, void *target);
/* Gives every rank the whole. */
void part_gather(const array_part *p, void *whole);
/* Each rank has some entries, in the whole's coordinates. It gets those of its box, in the box's coordinates: the
 * ranks' in turn, and each one's in their order. */
coo part_route_entries(arena *a, const array_part *p, const coo *t);

/* Each rank names any elements, with all the subscripts of one after those of another. Values are written in the order
 * of part_route_entries. */
void part_read(const array_part *p, int64_t count, const int64_t *subscripts, double *values);
void part_write(const array_part *p, int64_t count, const int64_t *subscripts, const double *values, bool adds);

/* Below, both arrays have one type, and both are dense or both are sparse on all their axes. */

/* `subscripts` has one for each axis of the whole, as in hbltile_spread_select. They stay within it. */
void part_select(const array_part *selection, const array_part *whole, const hbltile_subscript *subscripts);
void part_assign(const array_part *selection, const array_part *whole, const hbltile_subscript *subscripts);
/* The same for a selection that is all one number, in a dense whole. Not collective. */
void part_fill_selection(const array *selection, const array_part *whole, const hbltile_subscript *subscripts,
                         double number);
/* The whole's layout, if that spreads the selection evenly and so moves nothing; else a plain one. Not collective. */
division part_selection_layout(const array *selection, const array_part *whole, const hbltile_subscript *subscripts);

/* They have as many elements, fewer than 2^63, and at least one axis. A dense target's layout is in blocks. */
void part_reshape(const array_part *target, const array_part *source);

#endif
