#include "opt/fusion/ideal/time_tiles.h"

#include "lang/print.h"
#include "loopnest/draft.h"
#include "loopnest/region.h"

#include <math.h>

enum { MAX_STATEMENTS = 64 };

/* A block that is reversed must leave the state of each pass, and one that may stop early must finish each. */
static bool describe_block(const lifetimes *l, int enter, tiled_block *b)
{
    const event *e = &l->timeline->events[enter];
    const repetition *r = e->statement.repetition;
    *b = (tiled_block){l, r, enter, e->leave - enter - 2, .nests = &l->nests[enter + 2]};
    if (r->until || r->fixpoint || r->record || r->reverses || r->passes < 2 || b->count < 1 ||
        b->count > MAX_STATEMENTS)
        return false;

    for (const ideal_nest *s = b->nests; s != b->nests + b->count; s++) {
        if (!s->nest || nest_box_points(s->looped) == 0)
            return false;
        const array *result = s->nest->references[0].value->array;
        b->rank = s == b->nests ? result->rank : b->rank;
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

/* A form of the result's axes, in the nest's loops. */
static affine in_loops(const affine *form, const nest *n)
{
    affine sum = {0};
    for (int axis = 0; axis < n->references[0].value->array->rank; axis++)
        affine_add_multiple(&sum, form->coefficient[axis], &n->references[0].subscripts[axis]);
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
        *ARENA_PUSH(a, leaf.loops, leaf.loop_count) = (schedule_loop){.along = in_loops(tile->forms, n), .step = 1};
    FOR_EACH_LOOP (l, tile->sums_outermost ? all_loops(n) & ~reference_loops(&n->references[0]) : 0)
        *ARENA_PUSH(a, leaf.loops, leaf.loop_count) = (schedule_loop){.along = affine_of_loop(l), .step = 1};
    return leaf;
}

void block_tile_write_part(arena *a, const lifetimes *l, int enter, const block_tile *tile, ideal_part *part)
{
    tiled_block b;
    describe_block(l, enter, &b);
    const nest *largest = b.nests[0].looped;
    for (int s = 1; s < b.count; s++)
        largest = nest_box_points(b.nests[s].looped) > nest_box_points(largest) ? b.nests[s].looped : largest;

    loop *indices = ARENA_NEW(a, loop, b.rank);
    schedule_skew *skews = ARENA_NEW(a, schedule_skew, b.rank);
    schedule *root = &part->root;
    *root = (schedule){.index_count = b.rank, .indices = indices, .passes = b.repetition->passes, .skews = skews};
    for (int k = 0; k < b.rank; k++) {
        const affine named = in_loops(&tile->forms[k], largest);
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
    part->count = root->child_count = b.count;
    part->times = ARENA_NEW(a, int, b.count);
    root->children = ARENA_NEW(a, schedule, b.count);
    for (int s = 0; s < b.count; s++) {
        part->times[s] = enter + 2 + s;
        root->children[s] = leaf_of(a, &b, tile, s, root);
    }
}
