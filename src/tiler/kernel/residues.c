#include "tiler/kernel/residues.h"

#include "base/integer.h"
#include "loopnest/counting/region.h"

#include <string.h>

enum { MAX_BOXES = 4096 };

point_box point_box_of(const nest *n)
{
    point_box box = {0};
    for (int l = 0; l < n->loop_count; l++)
        box.extent[l] = n->loops[l].extent;
    return box;
}

interval point_box_range(const point_box *box, const affine *f)
{
    interval range = {f->constant, f->constant};
    FOR_EACH_LOOP (l, affine_loops(f)) {
        const int64_t first = f->coefficient[l] * box->origin[l], span = f->coefficient[l] * (box->extent[l] - 1);
        range = (interval){range.low + first + min64(span, 0), range.high + first + max64(span, 0)};
    }
    return range;
}

/* If the form has at most one loop beside the residues, narrows the box to where the form is not negative. False if no
 * point is left. */
static bool clip_box(point_box *box, loop_set residues, const affine *f)
{
    const loop_set loops = affine_loops(f) & ~residues;
    const interval range = point_box_range(box, f);
    if (__builtin_popcount(loops) > 1)
        return true;
    if (range.low >= 0 || range.high < 0)
        return range.high >= 0;

    const int l = __builtin_ctz(loops);
    const int64_t dropped = ceil_div(-range.low, abs64(f->coefficient[l]));
    box->origin[l] += f->coefficient[l] > 0 ? dropped : 0;
    box->extent[l] -= dropped;
    return true;
}

static bool clip_residue(const nest *piece, loop_set residues, point_box *box)
{
    const reference *output = &piece->references[0];
    for (int axis = 0; axis < output->value->array->rank; axis++) {
        affine room = {.constant = output->value->array->shape[axis] - 1};
        affine_add_multiple(&room, -1, &output->subscripts[axis]);
        if (!clip_box(box, residues, &output->subscripts[axis]) || !clip_box(box, residues, &room))
            return false;
    }
    for (int c = 0; c < piece->constraint_count; c++)
        if (!clip_box(box, residues, &piece->constraints[c]))
            return false;
    return true;
}

residue_list residues_list(arena *a, const nest *piece, loop_set residues)
{
    residue_list all = {0};
    int64_t count = 1;
    FOR_EACH_LOOP (l, residues)
        count = saturating_mul(count, piece->loops[l].extent);

    for (int64_t number = 0; number < count && count <= MAX_BOXES; number++) {
        point_box box = point_box_of(piece);
        int64_t within = count;
        FOR_EACH_LOOP (l, residues) {
            within /= box.extent[l];
            box.origin[l] = number / within % box.extent[l];
            box.extent[l] = 1;
        }
        if (clip_residue(piece, residues, &box))
            *ARENA_PUSH(a, all.boxes, all.count) = box;
    }
    return all;
}

/* Splits the groups of boxes by their origin, or their extent, along a loop, unless that makes too many. */
static void split_groups(arena *a, const residue_list *all, int l, bool by_extent, int *group_of)
{
    struct {
        int group;
        int64_t value;
    } keys[RESIDUES_MAX_KERNELS];
    int *finer = ARENA_NEW(a, int, all->count), count = 0;
    for (int b = 0; b < all->count; b++) {
        const int64_t value = by_extent ? all->boxes[b].extent[l] : all->boxes[b].origin[l];
        int key = 0;
        while (key < count && (keys[key].group != group_of[b] || keys[key].value != value))
            key++;
        if (key == RESIDUES_MAX_KERNELS)
            return;
        keys[key].group = group_of[b];
        keys[key].value = value;
        count += key == count;
        finer[b] = key;
    }
    memcpy(group_of, finer, (size_t)all->count * sizeof *finer);
}

/* What the boxes of a kernel have in common is a constant in it. Origins gain most, above all along the rows of the
 * output: they decide the masks at the borders, and with masks found at run time a step takes twice as long. */
int *residues_group(arena *a, const nest *piece, loop_set residues, const residue_list *all)
{
    const reference *output = &piece->references[0];
    int *group_of = ARENA_NEW(a, int, all->count);
    for (int axis = output->value->array->rank - 1; axis >= 0; axis--)
        FOR_EACH_LOOP (l, affine_loops(&output->subscripts[axis]) & ~residues)
            split_groups(a, all, l, false, group_of);
    for (int l = piece->loop_count - 1; l >= 0; l--)
        if (!(residues & LOOP_BIT(l)))
            split_groups(a, all, l, true, group_of);
    return group_of;
}
