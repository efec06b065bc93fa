#include "opt/fusion/ideal/time_tiles.h"

#include "lang/print.h"
#include "loopnest/counting/region.h"
#include "loopnest/draft.h"

#include <math.h>

static bool is_read(const tiled_block *b, const array *of)
{
    for (const ideal_nest *s = b->nests; s != b->nests + b->count; s++)
        for (int r = 1; r < s->nest->reference_count; r++)
            if (s->nest->references[r].value->array == of)
                return true;
    return false;
}

static bool is_written(const tiled_block *b, const array *of)
{
    for (const ideal_nest *s = b->nests; s != b->nests + b->count; s++)
        if (s->nest->references[0].value->array == of)
            return true;
    return false;
}

static int anchor_of(const tiled_block *b, const ideal_nest *s)
{
    const nest *n = s->looped;
    const loop_set left = reference_loops(&n->references[0]);
    if (n->accumulates || left != all_loops(n) || !(left & s->pass_loops) || is_read(b, n->references[0].value->array))
        return 0;
    for (int r = 1; r < n->reference_count; r++)
        if (is_written(b, n->references[r].value->array))
            return r;
    return 0;
}

/* A block that is reversed must leave the state of each pass, and one that may stop early must finish each. */
static bool describe_block(const lifetimes *l, int enter, tiled_block *b)
{
    const event *e = &l->timeline->events[enter];
    const repetition *r = e->statement.repetition;
    *b = (tiled_block){l, r, enter, e->leave - enter - 2, .nests = &l->nests[enter + 2]};
    if (r->until || r->fixpoint || r->record || r->reverses || r->passes < 2 || b->count < 1 ||
        b->count > IDEAL_TILE_MAX_STATEMENTS)
        return false;

    for (const ideal_nest *s = b->nests; s != b->nests + b->count; s++)
        if (!s->nest || nest_box_points(s->looped) == 0)
            return false;

    for (int s = 0; s < b->count; s++) {
        b->anchors[s] = anchor_of(b, &b->nests[s]);
        const array *result = b->nests[s].nest->references[b->anchors[s]].value->array;
        b->rank = s ? b->rank : result->rank;
        if (result->rank != b->rank || b->rank < 1 || b->rank > IDEAL_TILE_MAX_RANK)
            return false;
        for (int axis = 0; axis < b->rank; axis++)
            b->extents[axis] = fmax(b->extents[axis], (double)result->shape[axis]);
    }
    return true;
}

block_tile_list block_tiles_of(arena *a, const lifetimes *l, int enter)
{
    block_tile_list list = {0};
    tiled_block b;
    if (describe_block(l, enter, &b)) {
        prisms_list(a, &b, &list);
        resident_tiles_list(a, &b, &list);
    }
    return list;
}

/* A form of the grid's axes, in the nest's loops. */
static affine in_loops(const affine *form, const reference *position)
{
    affine sum = {0};
    for (int axis = 0; axis < position->value->array->rank; axis++)
        affine_add_multiple(&sum, form->coefficient[axis], &position->subscripts[axis]);
    sum.constant = 0;
    return sum;
}

static schedule leaf_of(arena *a, const tiled_block *b, const block_tile *tile, int s, const schedule *root)
{
    const nest *n = b->nests[s].nest;
    schedule_lag *lags = ARENA_NEW(a, schedule_lag, b->rank);
    for (int k = 0; k < b->rank; k++)
        lags[k] = (schedule_lag){.loop = -1, .forward = tile->lags ? tile->lags[(s * b->rank) + k] : 0};
    schedule leaf = {.index_count = b->rank, .indices = root->indices, .statement = b->nests[s].looped, .lags = lags};

    if (!tile->sums_outermost)
        *ARENA_PUSH(a, leaf.loops, leaf.loop_count) =
            (schedule_loop){.along = in_loops(tile->forms, &n->references[b->anchors[s]]), .step = 1};
    FOR_EACH_LOOP (l, tile->sums_outermost ? all_loops(n) & ~reference_loops(&n->references[0]) : 0)
        *ARENA_PUSH(a, leaf.loops, leaf.loop_count) = (schedule_loop){.along = affine_of_loop(l), .step = 1};
    return leaf;
}

void block_tile_write_part(arena *a, const lifetimes *l, int enter, const block_tile *tile, ideal_part *part)
{
    tiled_block b;
    describe_block(l, enter, &b);
    int heaviest = 0;
    for (int s = 1; s < b.count; s++)
        heaviest = nest_box_points(b.nests[s].nest) > nest_box_points(b.nests[heaviest].nest) ? s : heaviest;
    const nest *largest = b.nests[heaviest].looped;

    loop *indices = ARENA_NEW(a, loop, b.rank);
    schedule_skew *skews = ARENA_NEW(a, schedule_skew, b.rank);
    schedule *root = &part->root;
    *root = (schedule){.index_count = b.rank, .indices = indices, .passes = b.repetition->passes, .skews = skews};
    for (int k = 0; k < b.rank; k++) {
        const affine named = in_loops(&tile->forms[k], &largest->references[b.anchors[heaviest]]);
        int64_t length = 1;
        for (int axis = 0; axis < b.rank; axis++)
            length += tile->forms[k].coefficient[axis] ? (int64_t)b.extents[axis] - 1 : 0;
        indices[k] = (loop){print_affine(a, &named, largest), length};
        skews[k] = (schedule_skew){.forward = tile->steps[k] ? tile->skews[k] : 0, .end = length};
        *ARENA_PUSH(a, root->loops, root->loop_count) =
            (schedule_loop){.along = affine_of_loop(k), .step = tile->steps[k] ? tile->steps[k] : INT64_MAX};
    }
    root->leaf_depth = root->loop_count;

    part->forms = tile->forms;
    part->anchors = ARENA_COPY(a, b.anchors, b.count);
    part->count = root->child_count = b.count;
    part->times = ARENA_NEW(a, int, b.count);
    root->children = ARENA_NEW(a, schedule, b.count);
    for (int s = 0; s < b.count; s++) {
        part->times[s] = enter + 2 + s;
        root->children[s] = leaf_of(a, &b, tile, s, root);
    }
}
