/* Moves the entries of sparse arrays. A rank's box of one is a sparse array in the box's own coordinates. */
#ifndef DIST_ENTRIES_H
#define DIST_ENTRIES_H

#include "dist/comm.h"
#include "dist/span.h"
#include "exec/sparse/data.h"

/* The entries that have come for one box so far. Start from an arena and the whole array. */
typedef struct {
    arena *arena;
    const array *array;
    int count;
    coo *parcels;
} entry_pile;

/* The array that stores a box of this one. */
array *entries_box_array(arena *a, const array *whole, const span *box);
/* From a box's coordinates to the whole's, in place. */
void entries_leave_box(coo *t, const span *box);
/* Those that lie in the box, in its coordinates. */
coo entries_within(arena *a, const coo *t, const span *box);
/* Replaces the elements of a dense or a sparse array by these canonical entries. */
void entries_store(const array *of, const coo *t, void *data);
/* Those of the first and then those of the second, in the first's shape. */
coo entries_joined(arena *a, const coo *t, const coo *u);

void entries_pile_add(entry_pile *p, coo t);
/* Sends the entries, unless they are NULL, to one rank, and piles up those of another, unless that is negative. */
void entries_trade(comm *c, entry_pile *p, const coo *sent, int to, int from);
/* Replaces the target's. Duplicates add up, in the order of their coming. */
void entries_pile_store(const entry_pile *p, const span *box, sparse_data *target, int threads);

#endif
