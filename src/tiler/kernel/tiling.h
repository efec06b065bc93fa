/* The loops of a schedule that lie around its leaf, and the boxes of points on which they call it. */
#ifndef TILER_KERNEL_TILING_H
#define TILER_KERNEL_TILING_H

#include "tiler/kernel/gather.h"
#include "tiler/kernel/open_sizes.h"

/* The extents that the boxes have along one index, each once, the greatest first. */
typedef struct {
    int count;
    int64_t *values;
    bool is_open; /* any extent from 1 up may come, and only the greatest is listed */
} extent_list;

static inline bool extent_is_fixed(const extent_list *extents)
{
    return extents->count == 1 && !extents->is_open;
}

typedef struct {
    schedule outer; /* each loop cuts one index further. Without any, the one box is the whole nest */
    loop_set cut;   /* the indices along which some box is less than the nest */
    extent_list extents[NEST_MAX_LOOPS];
    int64_t last_origin[NEST_MAX_LOOPS]; /* no box starts later */
    bool collides;                       /* boxes that differ in a loop of the left side may write one element */
    int64_t boxes_per_element;           /* at most */
    const open_sizes *generic;           /* NULL, unless the nest is only a model, which limits no box */

    /* A gather form's list of boxes takes the place of the loops. Threads then share each box. */
    int box_count;
    const point_box *boxes;
    const nest *first_residue;

    /* Else they share out the slabs of the threaded loops, each the outermost along its index. */
    bool splits_sum;      /* then each share but the first goes to a private copy of the result */
    bool has_wide_result; /* the caller gives an array of f64 for the totals of an f32 sum */

    /* Of a group's leaf. */
    const int64_t *slab_offsets; /* NULL, or for each reference 0 or how far on the elements lie that it prefetches */
    bool leaves_result;          /* the result is a whole array, and the group does not read it again */
} tiling;

tiling *tiling_whole(arena *a, const nest *n);
/* Lets the boxes start anywhere along this index of the nest, and have any extent from 1 to `greatest`. */
void tiling_open(arena *a, tiling *t, const nest *n, int index, int64_t greatest);
/* That of a size-generic kernel: one box, which the caller gives and the threads share. */
const tiling *tiling_generic(arena *a, const nest *model, const open_sizes *sizes);
/* The tiling of the form's piece p by the loops that `order` has outside its leaf, which are along single
 * indices, and inside those by the form's serial loops. If none of them can occupy the threads, one more goes outside.
 */
const tiling *tiling_make(arena *a, const gather_form *form, int p, const schedule *order, int threads);
/* The tiling of a group's leaf, inside so many loops that each add one of its indices, in order. */
tiling *tiling_of_leaf(arena *a, const schedule *leaf, const schedule_loop *around);
/* Whether the loops outside the leaf cut the nest at all. */
bool tiling_cuts(const nest *n, const schedule *order);
/* The values that a form of the piece takes in the boxes, and those that their origins add to it. */
interval tiling_range(const tiling *t, const nest *piece, const affine *f);
interval tiling_origin_range(const tiling *t, const affine *f);

/* Whether threads share the outer loops, and each leaf runs on one. */
static inline bool tiling_has_threads(const tiling *t)
{
    return t->cut && !t->box_count && !t->generic;
}

#endif
