#include "opt/fusion/tile_buffers.h"

#include "base/integer.h"

enum {
    LINE = 64,
    MIN_ALIGNED_ROW = 4 * LINE, /* shorter rows stay adjacent, so that a kernel can run along several */
    CROWDING_STRIDE = 1024      /* rows that are a multiple of this apart fall into few sets of a cache */
};

tile_buffer tile_buffer_make(arena *a, const draft_group *d, storage s)
{
    const member *maker = &d->members[s.first];
    const array *whole = member_result(maker)->array;
    schedule_window *windows = ARENA_COPY(a, maker->windows, s.depth);
    tile_buffer b = {.storage = s, .buffer = {.array = whole, .windows = windows}};
    for (int axis = 0; axis < whole->rank; axis++)
        b.extents[axis] = whole->shape[axis];

    for (int depth = 0; depth < s.depth; depth++) {
        windows[depth].loop = member_result_axis(maker, depth);
        const interval slab = {0, d->bands[maker->bands[depth]].step - 1};
        const interval values = schedule_window_of(&windows[depth], slab);
        b.extents[windows[depth].loop] = values.high - values.low + 1;
    }
    tile_buffer_lay_out(a, &b, whole->rank - 1);
    return b;
}

void tile_buffer_lay_out(arena *a, tile_buffer *b, int innermost)
{
    array *tile = ARENA_COPY(a, b->buffer.array, 1);
    int64_t *strides = ARENA_NEW(a, int64_t, tile->rank);
    const int element = dtype_bytes(tile->type);
    int64_t bytes = b->extents[innermost] * element;
    if (bytes > MIN_ALIGNED_ROW)
        bytes = round_up(bytes, LINE);
    if (bytes % CROWDING_STRIDE == 0)
        bytes += LINE;

    strides[innermost] = 1;
    for (int axis = tile->rank - 1; axis >= 0; axis--)
        if (axis != innermost) {
            strides[axis] = bytes / element;
            bytes *= b->extents[axis];
        }
    tile->strides = strides;
    b->innermost = innermost;
    b->buffer.array = tile;
    b->buffer.bytes = round_up(bytes, LINE);
}

/* Whether the user's constraints say, of the element that it touches, what this constraint of the maker's says. */
static bool implies(const nest *user, const reference *used, const nest *maker, const affine *constraint)
{
    const reference *left = &maker->references[0];
    affine wanted = {.constant = constraint->constant};
    loop_set translated = 0;
    for (int axis = 0; axis < left->value->array->rank; axis++) {
        const int l = affine_lone_loop(&left->subscripts[axis]);
        if (l >= 0 && !(translated & LOOP_BIT(l))) {
            affine_add_multiple(&wanted, constraint->coefficient[l], &used->subscripts[axis]);
            translated |= LOOP_BIT(l);
        }
    }
    if (affine_loops(constraint) & ~translated)
        return false;

    for (int c = 0; c < user->constraint_count; c++) {
        affine slack = wanted;
        affine_add_multiple(&slack, -1, &user->constraints[c]);
        if (!affine_loops(&slack) && slack.constant >= 0)
            return true;
    }
    return false;
}

bool tile_buffer_is_only_read_inside(const draft_group *d, const storage *of_member, storage s)
{
    const nest *maker = d->members[s.first].of->nest;
    for (int place = s.first + 1; place <= s.last; place++) {
        const nest *user = d->members[place].of->nest;
        for (int r = 0; r < user->reference_count; r++) {
            const int made_at = r ? draft_maker(d, user->references[r].value) : place;
            for (int c = 0; made_at >= 0 && of_member[made_at].first == s.first && c < maker->constraint_count; c++)
                if (!implies(user, &user->references[r], maker, &maker->constraints[c]))
                    return false;
        }
    }
    return true;
}

/* A buffer that is held outside a band, and used inside it, lasts through all of that band's statements. */
static member_range lifetime_of(const draft_group *d, const tile_buffer *b)
{
    const storage *s = &b->storage;
    return (member_range){draft_range_around(d, s->first, s->depth + 1).first,
                          draft_range_around(d, s->last, s->depth + 1).end};
}

/* Whether the later buffer is made by a map that is the last to read the earlier, each element for the same one. */
static bool overwrites_in_step(const draft_group *d, const tile_buffer *earlier, const tile_buffer *later)
{
    const member *map = &d->members[later->storage.first];
    const nest *n = map->of->nest;
    const array *from = earlier->buffer.array, *to = later->buffer.array;
    if (earlier->storage.last != later->storage.first || earlier->storage.depth != later->storage.depth ||
        map->depth != later->storage.depth || n->epilogue || from->rank != to->rank || from->type != to->type ||
        nest_box_points(n) != array_elements(to) || __builtin_popcount(reference_loops(n->references)) != n->loop_count)
        return false;

    for (int axis = 0; axis < to->rank; axis++)
        if (from->strides[axis] != to->strides[axis] || earlier->extents[axis] != later->extents[axis])
            return false;
    for (int depth = 0; depth < map->depth; depth++)
        if (earlier->buffer.windows[depth].before != later->buffer.windows[depth].before)
            return false;
    for (int r = 1; r < n->reference_count; r++) {
        const int maker = draft_maker(d, n->references[r].value);
        const bool may_be_earlier = maker >= earlier->storage.first;
        if (may_be_earlier && n->references[r].value->array->rank == to->rank &&
            !reference_equal(&(reference){n->references[0].value, n->references[r].subscripts}, n->references))
            return false;
    }
    return true;
}

static bool is_free_at(const draft_group *d, const tile_buffer *buffers, int newcomer, int64_t offset)
{
    const tile_buffer *own = &buffers[newcomer];
    const member_range life = lifetime_of(d, own);
    for (const tile_buffer *other = buffers; other < own; other++) {
        const member_range other_life = lifetime_of(d, other);
        const bool meet = other_life.first < life.end && life.first < other_life.end &&
                          other->buffer.offset < offset + own->buffer.bytes &&
                          offset < other->buffer.offset + other->buffer.bytes;
        if (meet && !(other->buffer.offset == offset && overwrites_in_step(d, other, own)))
            return false;
    }
    return true;
}

void tile_buffers_place(const draft_group *d, tile_buffer *buffers, int count)
{
    for (int b = 0; b < count; b++) {
        int64_t best = is_free_at(d, buffers, b, 0) ? 0 : INT64_MAX;
        for (const tile_buffer *other = buffers; other < buffers + b; other++) {
            const int64_t begin = other->buffer.offset, end = begin + other->buffer.bytes;
            if (overwrites_in_step(d, other, &buffers[b]) && is_free_at(d, buffers, b, begin)) {
                best = begin;
                break;
            }
            if (end < best && is_free_at(d, buffers, b, end))
                best = end;
        }
        buffers[b].buffer.offset = best;
    }
}
