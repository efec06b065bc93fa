#include "opt/fusion/group_schedule.h"

#include "base/integer.h"
#include "loopnest/draft.h"
#include "opt/fusion/look_ahead.h"
#include "opt/fusion/shared_parts.h"
#include "opt/fusion/tile_buffers.h"
#include "tiler/device/block_cost.h"
#include "tiler/kernel/kernel_choice.h"

#include <limits.h>
#include <string.h>

/* A slab that takes this long repays the atomic addition with which a thread takes it from a queue. */
static const double MIN_QUEUED_SECONDS = 2e-5;
static const double MIN_LAYOUT_GAIN = 0.01;

typedef struct {
    arena *arena;
    group_target target;
    draft_group draft; /* with the epilogues joined to their sums */
    member_range threaded;
    storage storage[GROUP_MAX_STATEMENTS];
    int buffer_count;
    tile_buffer buffers[GROUP_MAX_STATEMENTS];
    int buffer_of[GROUP_MAX_STATEMENTS]; /* of each member's result, or -1 */
    fused_group *made;
    int late; /* the first member whose kernel does not complete its elements in time */
    const kernel_plan *kernels[GROUP_MAX_STATEMENTS];
} builder;

static bool splits_sum(const builder *b, const member *m)
{
    return member_sums_across(m, b->threaded.first);
}

/* Joined, they would count as one of its two users. */
static bool share_operand(const draft_group *d, const member *sum, const member *map)
{
    for (const member *maker = d->members; maker < sum; maker++)
        if (member_uses(sum, member_result(maker)) && member_uses(map, member_result(maker)))
            return true;
    return false;
}

/* The joined statement takes the map's place, where all its operands are ready. */
static void join_epilogues(builder *b)
{
    draft_group *d = &b->draft;
    for (int place = 0; place < d->count; place++) {
        const member map = d->members[place];
        const int at = map.of->finishes ? draft_maker(d, map.of->finishes) : -1;
        if (at < 0 || !d->members[at].of->takes_epilogue || d->members[at].depth != map.depth ||
            members_common_depth(&d->members[at], &map) != map.depth || share_operand(d, &d->members[at], &map))
            continue;

        group_statement *joined = ARENA_COPY(b->arena, d->members[at].of, 1);
        joined->nest = fusion_with_epilogue(d->fusion, joined->nest, map.of->time);
        joined->time = map.of->time;
        joined->takes_epilogue = false;
        joined->users = map.of->users;
        d->members[place] = d->members[at];
        d->members[place].of = joined;
        for (int later = at + 1; later < d->count; later++)
            d->members[later - 1] = d->members[later];
        d->count--;
        place--;
    }
}

static void find_buffers(builder *b)
{
    draft_storage(&b->draft, b->storage);
    b->buffer_count = 0;
    for (int place = 0; place < b->draft.count; place++) {
        const storage *s = &b->storage[place];
        if (s->depth && s->first == place) {
            b->buffers[b->buffer_count] = tile_buffer_make(b->arena, &b->draft, *s);
            b->buffer_of[place] = b->buffer_count++;
        } else {
            b->buffer_of[place] = s->depth ? b->buffer_of[s->first] : -1;
        }
    }
}

/* The buffer that a member's reference touches, or -1. */
static int buffer_at(const builder *b, const nest *n, int r)
{
    const int maker = draft_maker(&b->draft, n->references[r].value);
    return maker < 0 ? -1 : b->buffer_of[maker];
}

static loop *indices_around(const builder *b, arena *a, const member *m, int depth)
{
    loop *indices = ARENA_NEW(a, loop, depth);
    for (int index = 0; index < depth; index++)
        indices[index] = b->draft.bands[m->bands[index]].index;
    return indices;
}

static schedule_loop loop_of(const builder *b, const member *m, int depth)
{
    const bool is_threaded = depth >= b->threaded.first && depth < b->threaded.end;
    return (schedule_loop){.along = affine_of_loop(depth),
                           .step = b->draft.bands[m->bands[depth]].step,
                           .role = is_threaded ? ROLE_THREADED : ROLE_SERIAL};
}

static schedule leaf_of(const builder *b, arena *a, int place)
{
    const member *m = &b->draft.members[place];
    return (schedule){.index_count = m->depth,
                      .indices = indices_around(b, a, m, m->depth),
                      .statement = m->of->nest,
                      .kernel = b->kernels[place],
                      .windows = ARENA_COPY(a, m->windows, m->depth)};
}

/* The member's nest on the buffers' strides. */
static nest *nest_on_buffers(const builder *b, arena *a, int place)
{
    const nest *whole = b->draft.members[place].of->nest;
    nest *n = nest_copy(a, whole);
    for (int r = 0; r < n->reference_count; r++) {
        const int buffer = buffer_at(b, whole, r);
        int first = 0;
        while (whole->references[first].value != whole->references[r].value)
            first++;
        if (buffer >= 0 && first == r) {
            value *tile = ARENA_COPY(a, whole->references[r].value, 1);
            tile->array = b->buffers[buffer].buffer.array;
            n->references[r].value = tile;
        }
        n->references[r].value = n->references[first].value;
    }

    if (b->draft.members[place].of->is_wide) {
        value *narrow = ARENA_COPY(a, n->references[0].value, 1);
        array *of = ARENA_COPY(a, narrow->array, 1);
        of->type = DTYPE_F32;
        narrow->array = of;
        n->references[0].value = narrow;
    }

    /* With a base, a kernel leaves alone the elements that its constraints rule out, where it would clear them. */
    const storage *s = &b->storage[place];
    if (s->depth && s->first == place)
        n->base = n->constraint_count && b->draft.members[place].of->is_limited &&
                          tile_buffer_is_only_read_inside(&b->draft, b->storage, *s)
                      ? n->references[0].value
                      : NULL;
    return n;
}

static kernel_plan *plan_leaf(const builder *b, arena *a, int place, kernel_chooser *choose)
{
    const member *m = &b->draft.members[place];
    schedule_loop around[GROUP_MAX_DEPTH];
    for (int depth = 0; depth < m->depth; depth++)
        around[depth] = loop_of(b, m, depth);
    schedule leaf = leaf_of(b, a, place);
    leaf.statement = nest_on_buffers(b, a, place);

    tiling *boxes = tiling_of_leaf(a, &leaf, around);
    boxes->has_wide_result = m->of->is_wide;
    boxes->leaves_result = b->storage[place].first == b->storage[place].last;
    const kernel_shape *shape = kernel_shape_of_leaf(a, leaf.statement, boxes, m->of->is_limited);
    kernel_plan *k = kernel_plan_make(a, shape, b->target.machine, 1, choose);

    const bool may_look_ahead = choose == b->target.choose && !shape->panels; /* listing a window costs more */
    boxes->slab_offsets = may_look_ahead ? look_ahead_offsets(a, &b->draft, place, k->machine) : NULL;
    k->looks_ahead |= boxes->slab_offsets != NULL;
    return k;
}

/* The private copy of a widened sum reaches its array only when the whole group has run. */
static bool completes_in_time(const builder *b, int place, const kernel_plan *k)
{
    const storage *s = &b->storage[place];
    const bool is_awaited = s->first != s->last || k->shape->whole->epilogue;
    return !is_awaited || !kernel_widens_sum(k) || b->draft.members[place].of->is_wide;
}

static double leaf_seconds(const builder *b, int place)
{
    const member *m = &b->draft.members[place];
    arena scratch = {0};
    const kernel_plan *k = plan_leaf(b, &scratch, place, kernel_choose_first);
    double seconds = k->machine->gpu ? block_modelled_seconds(k) : kernel_modelled_seconds(k);
    arena_free(&scratch);

    for (int depth = 0; depth < m->depth; depth++) {
        const band *around = &b->draft.bands[m->bands[depth]];
        seconds *= (double)around->index.extent / (double)around->step;
    }
    return seconds;
}

static bool is_alike(const tile_buffer *one, const tile_buffer *other)
{
    const array *x = one->buffer.array, *y = other->buffer.array;
    for (int axis = 0; x->rank == y->rank && axis < x->rank; axis++)
        if (x->shape[axis] != y->shape[axis])
            return false;
    return x->rank == y->rank;
}

/* Puts this axis innermost in all the buffers like the model, and keeps that if the leaves' first plans gain. */
static void try_layout(builder *b, int model, int axis, double *seconds)
{
    const builder before = *b;
    for (int other = model; other < b->buffer_count; other++)
        if (is_alike(&b->buffers[model], &b->buffers[other]))
            tile_buffer_lay_out(b->arena, &b->buffers[other], axis);

    double after[GROUP_MAX_STATEMENTS], old_total = 0, new_total = 0;
    for (int place = 0; place < b->draft.count; place++) {
        const nest *n = b->draft.members[place].of->nest;
        bool is_touched = false;
        for (int r = 0; r < n->reference_count; r++)
            is_touched |= buffer_at(b, n, r) >= model && is_alike(&b->buffers[model], &b->buffers[buffer_at(b, n, r)]);
        if (is_touched && !seconds[place])
            seconds[place] = leaf_seconds(&before, place);
        after[place] = is_touched ? leaf_seconds(b, place) : seconds[place];
        old_total += is_touched ? seconds[place] : 0;
        new_total += is_touched ? after[place] : 0;
    }

    if (new_total >= (1 - MIN_LAYOUT_GAIN) * old_total)
        *b = before;
    else
        for (int place = 0; place < b->draft.count; place++)
            seconds[place] = after[place];
}

/* A buffer's layout is free. With a band's axis innermost, vectors run across the rows of a tile, so that a sum along
 * each row needs no shuffles, and a product finds the buffer as it would have packed it. */
static void choose_layouts(builder *b)
{
    double seconds[GROUP_MAX_STATEMENTS] = {0};
    for (int model = 0; model < b->buffer_count; model++) {
        const tile_buffer own = b->buffers[model];
        bool is_first = true;
        for (int other = 0; other < model; other++)
            is_first &= !is_alike(&b->buffers[other], &own);

        const int lanes = b->target.machine->vector.bytes / dtype_bytes(own.buffer.array->type);
        for (int depth = 0; is_first && depth < own.storage.depth; depth++) {
            const int axis = own.buffer.windows[depth].loop;
            if (axis != own.innermost && own.extents[axis] >= lanes)
                try_layout(b, model, axis, seconds);
        }
    }
}

static bool plan_leaves(builder *b)
{
    for (b->late = 0; b->late < b->draft.count; b->late++) {
        b->kernels[b->late] = plan_leaf(b, b->arena, b->late, b->target.choose);
        if (!completes_in_time(b, b->late, b->kernels[b->late]))
            return false;
    }
    return true;
}

/* Whole arrays are numbered as they first appear, and the buffers after them. */
static bool number_arrays(builder *b)
{
    fused_group *g = b->made;
    for (int place = 0; place < b->draft.count; place++) {
        const nest *n = b->draft.members[place].of->nest;
        for (int r = 0; r < n->reference_count; r++) {
            int number = 0;
            while (number < g->root.array_count && g->arrays[number] != n->references[r].value)
                number++;
            if (number == g->root.array_count && buffer_at(b, n, r) < 0)
                *ARENA_PUSH(b->arena, g->arrays, g->root.array_count) = n->references[r].value;
        }
    }
    for (int buffer = 0; buffer < b->buffer_count; buffer++)
        b->buffers[buffer].buffer.number = g->root.array_count + buffer;
    enum { MAX_ON_A_DEVICE = 1024 / 16 }; /* the bytes of arguments that OpenCL promises, and those of an array */
    return g->root.array_count <= (b->target.machine->gpu ? MAX_ON_A_DEVICE : GROUP_MAX_ARRAYS);
}

static schedule numbered_leaf(const builder *b, int place)
{
    schedule leaf = leaf_of(b, b->arena, place);
    const nest *n = leaf.statement;
    int *arrays = ARENA_NEW(b->arena, int, n->reference_count);
    for (int r = 0; r < n->reference_count; r++) {
        const int buffer = buffer_at(b, n, r);
        arrays[r] = buffer >= 0 ? b->buffers[buffer].buffer.number : 0;
        while (buffer < 0 && b->made->arrays[arrays[r]] != n->references[r].value)
            arrays[r]++;
    }
    leaf.arrays = arrays;
    return leaf;
}

/* The node for the members that share a band at this depth. It has all the bands that they share from there on. */
static void build_node(const builder *b, member_range range, int depth, schedule *node)
{
    const draft_group *d = &b->draft;
    const member *first = &d->members[range.first];
    const int inside = members_common_depth(first, &d->members[range.end - 1]);
    for (int at = depth; at < inside; at++)
        *ARENA_PUSH(b->arena, node->loops, node->loop_count) = loop_of(b, first, at);
    node->leaf_depth = node->loop_count;
    node->index_count = inside;
    node->indices = indices_around(b, b->arena, first, inside);

    for (const tile_buffer *own = b->buffers; own < b->buffers + b->buffer_count; own++)
        if (own->storage.depth == inside && own->storage.first >= range.first && own->storage.first < range.end)
            *ARENA_PUSH(b->arena, node->buffers, node->buffer_count) = own->buffer;

    for (member_range child = {0, range.first}; child.end < range.end;) {
        child = draft_range_around(d, child.end, inside + 1);
        schedule *made = ARENA_PUSH(b->arena, node->children, node->child_count);
        if (d->members[child.first].depth == inside)
            *made = numbered_leaf(b, child.first);
        else
            build_node(b, child, inside, made);
    }
}

static void share_slabs(const builder *b, double seconds, schedule *root)
{
    int64_t slabs = 1;
    for (int depth = b->threaded.first; depth < b->threaded.end; depth++)
        slabs = saturating_mul(slabs, ceil_div(root->indices[depth].extent, root->loops[depth].step));
    root->max_parts = (int)min64(slabs, INT_MAX);

    bool has_split_sum = false, is_uneven = false, foresees_slab = false;
    for (const member *m = b->draft.members; m < b->draft.members + b->draft.count; m++) {
        has_split_sum |= splits_sum(b, m);
        foresees_slab |= m->depth == b->threaded.end && b->kernels[m - b->draft.members]->shape->tiling->slab_offsets;
        for (int c = 0; m->of->is_limited && c < m->of->nest->constraint_count; c++)
            for (int depth = b->threaded.first; depth < b->threaded.end; depth++)
                is_uneven |= m->of->nest->constraints[c].coefficient[m->windows[depth].loop] != 0;
    }

    const double slab_seconds = seconds * b->target.threads / (double)slabs;
    const bool wants_runs = foresees_slab || b->draft.fusion->has_layers;
    if (!has_split_sum && (is_uneven || !wants_runs) && b->threaded.first == 0 && slab_seconds >= MIN_QUEUED_SECONDS)
        root->sharing = SHARING_QUEUE;
    else
        root->sharing = is_uneven ? SHARING_CYCLIC : SHARING_RUNS;
}

/* A long f32 sum keeps its totals in a buffer of f64. Once they are complete, one more member rounds them. */
static bool widen_sum(const builder *b, draft_group *d, int place)
{
    const member sum = d->members[place];
    const nest *n = sum.of->nest;
    int depth = 0;
    while (depth < sum.depth && member_result_axis(&sum, depth) >= 0)
        depth++;
    const bool starts_simply = sum.of->start == START_ANYTHING || (n->accumulates && n->base);
    if (d->count == GROUP_MAX_STATEMENTS || depth < b->threaded.end || !starts_simply ||
        !reference_fills_array(&n->references[0], n))
        return false;

    value *totals = ARENA_COPY(b->arena, member_result(&sum), 1);
    array *wide = ARENA_COPY(b->arena, totals->array, 1);
    wide->type = DTYPE_F64;
    totals->array = wide;

    nest *summing = nest_copy(b->arena, n), *rounding = draft_whole_copy(b->arena, member_result(&sum), totals, n->at);
    summing->references[0].value = totals;
    summing->accumulates = false;
    summing->base = NULL;
    rounding->name = n->name;
    rounding->accumulates = n->accumulates;
    rounding->base = n->base;

    group_statement *first = ARENA_COPY(b->arena, sum.of, 1), *second = ARENA_COPY(b->arena, sum.of, 1);
    *first = (group_statement){summing, sum.of->time, 1, .is_limited = sum.of->is_limited, .is_wide = true};
    *second = (group_statement){rounding, sum.of->time, sum.of->users, .start = sum.of->start};

    member rounder = sum;
    rounder.of = second;
    rounder.depth = depth;
    for (int outer = 0; outer < depth; outer++) {
        const affine *subscript = &rounding->references[0].subscripts[member_result_axis(&sum, outer)];
        rounder.windows[outer].loop = affine_lone_loop(subscript);
    }

    const int after = draft_range_around(d, place, depth + 1).end;
    d->members[place].of = first;
    memmove(&d->members[after + 1], &d->members[after], (size_t)(d->count++ - after) * sizeof *d->members);
    d->members[after] = rounder;
    return true;
}

/* Of the last member that has this time. */
static int place_at_time(const draft_group *d, int time)
{
    int place = d->count - 1;
    while (d->members[place].of->time != time)
        place--;
    return place;
}

/* A sum that turns out to be widened first loses its epilogue, and then gets a wide buffer. */
static bool plan_group(builder *b, const draft_group *chosen)
{
    draft_group d = *chosen;
    d.members = ARENA_NEW(b->arena, member, GROUP_MAX_STATEMENTS);
    memcpy(d.members, chosen->members, (size_t)d.count * sizeof *d.members);
    shared_parts_store(b->arena, &d);
    for (;;) {
        b->draft = d;
        b->draft.members = ARENA_COPY(b->arena, d.members, d.count);
        join_epilogues(b);
        find_buffers(b);
        choose_layouts(b);
        if (plan_leaves(b))
            return true;

        const group_statement *late = b->draft.members[b->late].of;
        const int place = place_at_time(&d, late->time);
        if (late->nest->epilogue) {
            group_statement *map = ARENA_COPY(b->arena, d.members[place].of, 1);
            map->finishes = NULL;
            d.members[place].of = map;
        } else if (!widen_sum(b, &d, place)) {
            return false;
        }
    }
}

/* A leaf stands for the statement that was chosen, also if that now has several, or reads a shared part. */
static group_leaf statement_of_leaf(const builder *b, const draft_group *chosen, int place)
{
    const group_statement *own = b->draft.members[place].of;
    const group_statement *whole = chosen->members[place_at_time(chosen, own->time)].of;
    const bool is_buffer = b->buffer_of[place_at_time(&b->draft, own->time)] >= 0;
    if (!own->nest->epilogue)
        return (group_leaf){own->time, whole->nest, whole->start, is_buffer};
    const nest *sum = chosen->members[draft_maker(chosen, whole->finishes)].of->nest;
    return (group_leaf){own->time, fusion_with_epilogue(chosen->fusion, sum, own->time), own->start, is_buffer};
}

bool group_schedule(const chosen_group *chosen, group_target target, fused_group *made)
{
    arena *a = chosen->draft.fusion->arena;
    const member *members = chosen->draft.members;
    *made = (fused_group){.first_time = members[0].of->time, .last_time = members[chosen->draft.count - 1].of->time};
    builder b = {.arena = a, .target = target, .threaded = chosen->cost.threaded, .made = made};
    if (!plan_group(&b, &chosen->draft) || !number_arrays(&b) || b.draft.count < 2)
        return false;

    tile_buffers_place(&b.draft, b.buffers, b.buffer_count);
    build_node(&b, (member_range){0, b.draft.count}, 0, &made->root);
    share_slabs(&b, chosen->cost.seconds, &made->root);

    made->leaf_count = b.draft.count;
    made->leaves = ARENA_NEW(a, group_leaf, made->leaf_count);
    for (int place = 0; place < b.draft.count; place++)
        made->leaves[place] = statement_of_leaf(&b, &chosen->draft, place);
    return true;
}
