#include "tiler/kernel/tiling.h"

#include "base/integer.h"
#include "loopnest/counting/region.h"

#include <limits.h>

enum {
    POINTS_PER_THREAD = 1 << 14,   /* fewer take less time than a thread does to start */
    POINTS_PER_COPIED_ELEMENT = 16 /* with fewer, private copies of the result cost more than threads gain */
};

static const double EVEN_ENOUGH = 0.8; /* a thread's average share over the largest */

static schedule_loop loop_along(int index, int64_t step)
{
    return (schedule_loop){.along = affine_of_loop(index), .step = step};
}

static int index_of(const schedule_loop *l)
{
    return __builtin_ctz(affine_loops(&l->along));
}

bool tiling_cuts(const nest *n, const schedule *order)
{
    for (const schedule_loop *l = order->loops; l != order->loops + order->leaf_depth; l++)
        if (l->step < n->loops[index_of(l)].extent)
            return true;
    return false;
}

static void add_extent(arena *a, extent_list *list, int64_t extent)
{
    for (int e = 0; e < list->count; e++)
        if (list->values[e] == extent)
            return;
    *ARENA_PUSH(a, list->values, list->count) = extent;
}

/* Puts a loop inside the others, unless it would cut nothing. */
static void add_loop(arena *a, tiling *t, schedule_loop added)
{
    const int index = index_of(&added);
    const extent_list around = t->extents[index];
    if (added.step >= around.values[0])
        return;
    *ARENA_PUSH(a, t->outer.loops, t->outer.loop_count) = added;
    t->outer.leaf_depth++;
    t->cut |= LOOP_BIT(index);
    t->last_origin[index] += (around.values[0] - 1) / added.step * added.step;

    t->extents[index] = (extent_list){0};
    add_extent(a, &t->extents[index], added.step);
    for (int e = 0; e < around.count; e++)
        if (around.values[e] % added.step)
            add_extent(a, &t->extents[index], around.values[e] % added.step);
}

/* The outermost loop along one of the indices that the threads can share evenly, else the one that comes nearest. After
 * the tiling's own loops, it tries new ones along the indices that those leave whole. Its step is 0 if there is none.
 */
static schedule_loop loop_to_share(const tiling *t, const nest *n, loop_set indices, int threads)
{
    const int sharers = (int)max64(threads, 2); /* a kernel may get more threads than it was planned for */
    schedule_loop best = {0};
    double best_evenness = 0;
    for (int d = 0; d < t->outer.loop_count + n->loop_count && best_evenness < EVEN_ENOUGH; d++) {
        const bool is_new = d >= t->outer.loop_count;
        const int index = is_new ? d - t->outer.loop_count : index_of(&t->outer.loops[d]);
        const int64_t extent = n->loops[index].extent;
        const int64_t step = is_new ? ceil_div(extent, threads) : t->outer.loops[d].step;
        if (!(indices & LOOP_BIT(index)) || step >= extent)
            continue;
        indices &= ~LOOP_BIT(index);

        const int64_t largest_share = ceil_div(ceil_div(extent, step), sharers) * step;
        const double evenness = (double)extent / sharers / (double)largest_share;
        if (evenness > best_evenness) {
            best = loop_along(index, step);
            best_evenness = evenness;
        }
    }
    return best;
}

tiling *tiling_whole(arena *a, const nest *n)
{
    tiling *t = ARENA_NEW(a, tiling, 1);
    t->outer.index_count = n->loop_count;
    t->outer.indices = n->loops;
    t->boxes_per_element = t->outer.max_parts = 1;
    for (int l = 0; l < n->loop_count; l++)
        add_extent(a, &t->extents[l], n->loops[l].extent);
    return t;
}

void tiling_open(arena *a, tiling *t, const nest *n, int index, int64_t greatest)
{
    t->cut |= LOOP_BIT(index);
    t->last_origin[index] = n->loops[index].extent - 1;
    t->extents[index] = (extent_list){.is_open = greatest > 1};
    add_extent(a, &t->extents[index], greatest);
}

const tiling *tiling_generic(arena *a, const nest *model, const open_sizes *sizes)
{
    tiling *t = tiling_whole(a, model);
    t->generic = sizes;
    FOR_EACH_LOOP (l, sizes->loops | sizes->parameters)
        tiling_open(a, t, model, l, model->loops[l].extent);
    return t;
}

static tiling *with_threads(arena *a, tiling *t, const nest *n, loop_set separating, int threads)
{
    const int64_t points = nest_box_points(n), elements = array_elements(n->references[0].value->array);
    if (points / POINTS_PER_THREAD < 2)
        return t;
    schedule_loop shared = loop_to_share(t, n, separating, threads);
    const bool splits_sum = !shared.step;
    if (splits_sum && !n->epilogue && points / POINTS_PER_COPIED_ELEMENT >= elements)
        shared = loop_to_share(t, n, ~separating, threads);
    if (!shared.step)
        return t;

    const int index = index_of(&shared);
    if (!(t->cut & LOOP_BIT(index))) {
        const schedule inside = t->outer;
        t = tiling_whole(a, n);
        add_loop(a, t, shared);
        for (int d = 0; d < inside.loop_count; d++)
            add_loop(a, t, inside.loops[d]);
    }
    schedule_loop *threaded = t->outer.loops;
    while (index_of(threaded) != index)
        threaded++;
    threaded->role = ROLE_THREADED;
    t->splits_sum = splits_sum;

    const int64_t slabs = min64(ceil_div(n->loops[index].extent, shared.step), INT_MAX);
    t->outer.max_parts = (int)min64(slabs, points / max64(POINTS_PER_THREAD, splits_sum ? elements : 0));
    return t;
}

static void take_boxes(arena *a, tiling *t, const residue_list *residues, const nest *piece)
{
    t->box_count = residues->count;
    t->boxes = residues->boxes;
    t->first_residue = residues->first;
    for (int l = 0; l < piece->loop_count; l++) {
        int64_t greatest = 0;
        for (const point_box *box = t->boxes; box < t->boxes + t->box_count; box++) {
            greatest = max64(greatest, box->extent[l]);
            if (box->extent[l] < piece->loops[l].extent)
                t->cut |= LOOP_BIT(l);
        }

        t->extents[l] = (extent_list){0};
        add_extent(a, &t->extents[l], greatest);
        for (const point_box *box = t->boxes; box < t->boxes + t->box_count; box++)
            add_extent(a, &t->extents[l], box->extent[l]);
    }
}

const tiling *tiling_make(arena *a, const gather_form *form, int p, const schedule *order, int threads)
{
    const nest *piece = form->pieces[p];
    tiling *t = tiling_whole(a, piece);
    for (int d = 0; d < order->leaf_depth; d++)
        add_loop(a, t, order->loops[d]);
    for (int l = 0; l < piece->loop_count; l++)
        if (form->serial & LOOP_BIT(l))
            add_loop(a, t, loop_along(l, 1));
    if (form->residues)
        take_boxes(a, t, &form->residues[p], piece);
    if (!tiling_has_threads(t))
        return t;

    const loop_set separating = reference_loops(&piece->references[0]) & ~form->colliding;
    t = with_threads(a, t, piece, separating, threads);
    t->collides = form->colliding;
    for (int l = 0; l < piece->loop_count; l++) {
        t->last_origin[l] = min64(t->last_origin[l], piece->loops[l].extent - 1);
        if (!(separating & LOOP_BIT(l)))
            t->boxes_per_element *= ceil_div(t->last_origin[l], t->extents[l].values[0]) + 1;
    }
    return t;
}

/* Only the slabs near the two ends can differ from the others, where a halo or the extent cuts them short. */
static void add_window_extents(arena *a, tiling *t, const schedule_window *w, int64_t extent, const loop *index,
                               int64_t step)
{
    const int64_t slabs = ceil_div(index->extent, step);
    const int64_t near = 2 + (w->before + abs64(w->after) + abs64(extent - w->scale * index->extent)) / step;
    extent_list *list = &t->extents[w->loop];
    *list = (extent_list){0};
    for (int64_t slab = 0; slab < slabs; slab = slab == near ? max64(slab + 1, slabs - near) : slab + 1) {
        const interval values =
            schedule_window_of(w, (interval){slab * step, min64((slab + 1) * step, index->extent) - 1});
        const int64_t first = max64(values.low, 0);
        add_extent(a, list, min64(values.high + 1, extent) - first);
        t->last_origin[w->loop] = first;
    }

    for (int e = 1; e < list->count; e++)
        if (list->values[e] > list->values[0]) {
            const int64_t greater = list->values[e];
            list->values[e] = list->values[0];
            list->values[0] = greater;
        }
}

tiling *tiling_of_leaf(arena *a, const schedule *leaf, const schedule_loop *around)
{
    const nest *n = leaf->statement;
    const loop_set named = reference_loops(&n->references[0]);
    tiling *t = tiling_whole(a, n);
    for (int index = 0; index < leaf->index_count; index++) {
        const schedule_window *w = &leaf->windows[index];
        const int64_t step = around[index].step;
        schedule_loop own = loop_along(w->loop, step * w->scale);
        own.role = around[index].role;
        *ARENA_PUSH(a, t->outer.loops, t->outer.loop_count) = own;
        t->outer.leaf_depth++;
        t->cut |= LOOP_BIT(w->loop);
        add_window_extents(a, t, w, n->loops[w->loop].extent, &leaf->indices[index], step);

        if (!(named & LOOP_BIT(w->loop))) {
            t->boxes_per_element *= ceil_div(leaf->indices[index].extent, step);
            t->splits_sum |= own.role == ROLE_THREADED;
        }
    }
    return t;
}

static interval hull(interval one, interval other)
{
    return (interval){min64(one.low, other.low), max64(one.high, other.high)};
}

static const interval ANY_VALUE = {-NEST_MAX_MAGNITUDE, NEST_MAX_MAGNITUDE};

static bool is_unbounded(const tiling *t, const affine *f)
{
    return t->generic && (affine_loops(f) & t->cut);
}

interval tiling_range(const tiling *t, const nest *piece, const affine *f)
{
    if (is_unbounded(t, f))
        return ANY_VALUE;

    interval range = t->box_count ? point_box_range(t->boxes, f) : affine_range(f, piece);
    for (int b = 1; b < t->box_count; b++)
        range = hull(range, point_box_range(&t->boxes[b], f));
    return range;
}

interval tiling_origin_range(const tiling *t, const affine *f)
{
    if (is_unbounded(t, f))
        return ANY_VALUE;

    interval range = {0, 0};
    for (int b = 0; b < t->box_count; b++) {
        int64_t at = 0;
        FOR_EACH_LOOP (l, t->cut)
            at += f->coefficient[l] * t->boxes[b].origin[l];
        range = b ? hull(range, (interval){at, at}) : (interval){at, at};
    }
    FOR_EACH_LOOP (l, t->box_count ? 0 : t->cut) {
        const int64_t farthest = f->coefficient[l] * t->last_origin[l];
        range = (interval){range.low + min64(farthest, 0), range.high + max64(farthest, 0)};
    }
    return range;
}
