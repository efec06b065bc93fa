/* Turns colliding writes into gathers, by a change of variables. */
#ifndef TILER_KERNEL_GATHER_H
#define TILER_KERNEL_GATHER_H

#include "tiler/kernel/nest_plan.h"
#include "tiler/kernel/residues.h"

/* In each piece, points that differ in a loop of the left side write different elements. A piece that accumulates
 * combines with what the buffer holds; the others overwrite every element that their left side names, but
 * those of a base that a constraint on the left side's loops rules out. */
typedef struct {
    output_start start;
    int piece_count;
    const nest **pieces;
    loop_set serial;    /* a leaf must take these one value at a time */
    loop_set colliding; /* the exception: leaves that differ in these loops of the left side may write one element */

    /* If many residues share each piece, they are its serial loops, and this is a list for each piece. Else NULL. */
    const residue_list *residues;
} gather_form;

/* False if that takes too many pieces, or boxes far larger than the nest. */
bool gather_form_make(arena *a, const nest *n, gather_form *form);
/* One piece in the nest's own variables, whose collisions are left to serial loops. False if its offsets are too large.
 */
bool gather_form_unchanged(arena *a, const nest *n, gather_form *form);
/* How many elements a piece writes, or 0 if it may drop some writes. */
int64_t gather_elements_written(const nest *piece);

#endif
