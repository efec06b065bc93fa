/* A tile of the arrays that a block updates stays in fast memory through all the passes, as in a left-looking
 * factorization. The tiles run in rising order. That is legal if each other element that a point reads of those arrays
 * is at no higher a position on any axis, and is never written again. */
#include "opt/fusion/ideal/time_tiles.h"

#include "base/integer.h"
#include "loopnest/counting/region.h"
#include "loopnest/draft.h"

#include <isl/constraint.h>
#include <isl/options.h>
#include <isl/set.h>
#include <isl/space.h>
#include <isl/val.h>
#include <math.h>
#include <string.h>

enum { COUNTED_PIECES = 256, MAX_ISL_OPERATIONS = 100000, NO_LOOP = -1 };

static int pass_loop_of(const tiled_block *b, const ideal_nest *s)
{
    FOR_EACH_LOOP (l, b->repetition->index ? s->pass_loops : 0)
        if (strcmp(s->looped->loops[l].name, b->repetition->index->array->name) == 0)
            return l;
    return NO_LOOP;
}

/* The nest's domain, with room for so many more constraints. */
static region domain_of(arena *a, const nest *n, int more)
{
    region r = {n->loop_count, n->constraint_count, .constraints = ARENA_NEW(a, affine, n->constraint_count + more)};
    for (int l = 0; l < n->loop_count; l++)
        r.box[l].high = n->loops[l].extent - 1;
    for (int c = 0; c < n->constraint_count; c++)
        r.constraints[c] = n->constraints[c];
    return r;
}

/* Adds that `greater` is at least `lesser` and the margin. */
static void add_order(region *r, const affine *greater, const affine *lesser, int64_t margin)
{
    affine *c = &r->constraints[r->constraint_count++];
    *c = *greater;
    affine_add_multiple(c, -1, lesser);
    c->constant -= margin;
}

static isl_basic_set *with_constraint(isl_basic_set *points, const affine *f, int loop_count)
{
    isl_ctx *isl = isl_basic_set_get_ctx(points);
    isl_constraint *c = isl_constraint_alloc_inequality(isl_basic_set_get_local_space(points));
    for (int l = 0; l < loop_count; l++)
        c = isl_constraint_set_coefficient_val(c, isl_dim_set, l, isl_val_int_from_si(isl, f->coefficient[l]));
    return isl_basic_set_add_constraint(points,
                                        isl_constraint_set_constant_val(c, isl_val_int_from_si(isl, f->constant)));
}

/* False too if isl cannot tell. */
static bool is_empty(const region *r)
{
    isl_ctx *isl = isl_ctx_alloc();
    if (!isl)
        arena_exhausted();
    isl_options_set_on_error(isl, ISL_ON_ERROR_CONTINUE);
    isl_ctx_set_max_operations(isl, MAX_ISL_OPERATIONS);

    isl_basic_set *points = isl_basic_set_nat_universe(isl_space_set_alloc(isl, 0, (unsigned)r->loop_count));
    for (int l = 0; points && l < r->loop_count; l++) {
        affine below_end = {.constant = r->box[l].high};
        below_end.coefficient[l] = -1;
        points = with_constraint(points, &below_end, r->loop_count);
    }
    for (int c = 0; points && c < r->constraint_count; c++)
        points = with_constraint(points, &r->constraints[c], r->loop_count);

    const bool empty = isl_basic_set_is_empty(points) == isl_bool_true;
    isl_basic_set_free(points);
    isl_ctx_free(isl);
    return empty;
}

/* Whether the writer, in the reader's pass or a later one, surely leaves alone the elements that the reference reads.
 * The writer's pass is one more loop. Its constraints on loops that it sums over are left out. */
static bool is_final(arena *a, const tiled_block *b, int reader, const reference *read, int writer)
{
    const nest *n = b->nests[reader].looped, *w = b->nests[writer].looped;
    const int own = pass_loop_of(b, &b->nests[reader]), other = pass_loop_of(b, &b->nests[writer]);
    region r = domain_of(a, n, w->constraint_count + (2 * b->rank) + 1);
    const affine later = affine_of_loop(r.loop_count), now = own == NO_LOOP ? (affine){0} : affine_of_loop(own);
    r.box[r.loop_count++].high = b->repetition->passes - 1;
    add_order(&r, &later, &now, writer < reader);

    const affine *meanings[NEST_MAX_LOOPS] = {0};
    if (other != NO_LOOP)
        meanings[other] = &later;
    for (int axis = 0; axis < b->rank; axis++) {
        const int l = affine_lone_loop(&w->references[0].subscripts[axis]);
        if (l >= 0 && meanings[l]) {
            add_order(&r, meanings[l], &read->subscripts[axis], 0);
            add_order(&r, &read->subscripts[axis], meanings[l], 0);
        } else if (l >= 0) {
            meanings[l] = &read->subscripts[axis];
        }
    }

    for (const affine *c = w->constraints; c != w->constraints + w->constraint_count; c++) {
        affine moved = {.constant = c->constant};
        bool is_known = true;
        FOR_EACH_LOOP (l, affine_loops(c)) {
            is_known &= meanings[l] != NULL;
            if (meanings[l])
                affine_add_multiple(&moved, c->coefficient[l], meanings[l]);
        }
        if (is_known)
            r.constraints[r.constraint_count++] = moved;
    }
    return is_empty(&r);
}

static const array *result_of(const tiled_block *b, int s)
{
    return b->nests[s].nest->references[0].value->array;
}

/* What the array holds as the statement starts, or NULL if the block does not write it. */
static const value *contents_of(const tiled_block *b, const array *of, int s)
{
    for (int earlier = s - 1; earlier >= 0; earlier--)
        if (result_of(b, earlier) == of)
            return b->nests[earlier].nest->references[0].value;
    for (int k = 0; k < b->repetition->carried_count; k++)
        if (b->repetition->carried[k].inside->array == of)
            return b->repetition->carried[k].inside;
    return NULL;
}

static bool is_in_tile(const tiled_block *b, int s, const reference *r)
{
    return contents_of(b, r->value->array, s) &&
           reference_equal(r, &(reference){r->value, b->nests[s].looped->references[0].subscripts});
}

static bool read_is_legal(arena *a, const tiled_block *b, int s, const reference *read)
{
    const nest *n = b->nests[s].looped;
    const value *contents = contents_of(b, read->value->array, s);
    if (!contents || read->value != contents || is_in_tile(b, s, read))
        return !contents || read->value == contents;

    for (int axis = 0; axis < b->rank; axis++) {
        region ahead = domain_of(a, n, 1);
        add_order(&ahead, &read->subscripts[axis], &n->references[0].subscripts[axis], 1);
        if (!is_empty(&ahead))
            return false;
    }
    for (int writer = 0; writer < b->count; writer++)
        if (result_of(b, writer) == contents->array && !is_final(a, b, s, read, writer))
            return false;
    return true;
}

/* Each statement updates a carried array in place, at subscripts that are single indices. */
static bool is_legal(arena *a, const tiled_block *b)
{
    for (const carried_value *c = b->repetition->carried; c != b->repetition->carried + b->repetition->carried_count;
         c++)
        if (c->next == c->inside || c->next != contents_of(b, c->inside->array, b->count))
            return false;

    for (int s = 0; s < b->count; s++) {
        const nest *n = b->nests[s].looped;
        const int pass = pass_loop_of(b, &b->nests[s]);
        if (b->anchors[s] || !n->base || n->base != contents_of(b, result_of(b, s), s) ||
            !contents_of(b, result_of(b, s), 0) || n->loop_count == NEST_MAX_LOOPS ||
            b->nests[s].pass_loops != (pass == NO_LOOP ? 0 : LOOP_BIT(pass)))
            return false;
        for (int axis = 0; axis < b->rank; axis++)
            if (affine_lone_loop(&n->references[0].subscripts[axis]) < 0)
                return false;
        for (int r = 1; r < n->reference_count; r++)
            if (!read_is_legal(a, b, s, &n->references[r]))
                return false;
    }
    return true;
}

/* At least the cells that hold a point, if these loops are cut into slabs and the others into single values. */
static double occupied_cells(const nest *n, loop_set cut, int64_t side)
{
    arena scratch = {0};
    region cells = domain_of(&scratch, n, 0);
    FOR_EACH_LOOP (l, cut) {
        const int64_t step = min64(side, n->loops[l].extent);
        cells.box[l].high /= step;
        for (affine *c = cells.constraints; c != cells.constraints + cells.constraint_count; c++) {
            c->constant += max64(c->coefficient[l], 0) * (step - 1);
            c->coefficient[l] *= step;
        }
    }
    const double count = (double)region_count_roughly(&cells, COUNTED_PIECES).high;
    arena_free(&scratch);
    return count;
}

/* In each pass, and for each term of its sum, a statement loads what its part of the tile reads. */
static tree_cost cost_of_statement(const tiled_block *b, int s, int64_t side)
{
    const nest *n = b->nests[s].looped;
    const loop_set across = reference_loops(&n->references[0]) & ~b->nests[s].pass_loops;
    const double runs = b->nests[s].pass_loops ? 1 : (double)b->repetition->passes;
    tree_cost cost = {0};
    for (const reference *r = n->references + 1; r != n->references + n->reference_count; r++) {
        if (is_in_tile(b, s, r))
            continue;
        const loop_set reused = across & ~reference_loops(r);
        const int bytes = b->lifetimes->values[r->value->id].bytes;
        cost.traffic_bytes += runs * occupied_cells(n, reused, side) * bytes;

        /* Its buffer is inside the loops that come before the first along which it is read again. */
        double held = bytes;
        FOR_EACH_LOOP (l, reused ? across & reference_loops(r) & ~((reused & -reused) - 1) : 0)
            held *= (double)min64(side, n->loops[l].extent);
        cost.room_bytes += held;
    }
    return cost;
}

static tree_cost cost_of(const tiled_block *b, int64_t side)
{
    tree_cost cost = {0};
    int widest = 0;
    for (int s = 0; s < b->count; s++) {
        const tree_cost own = cost_of_statement(b, s, side);
        cost = (tree_cost){fmax(cost.room_bytes, own.room_bytes), cost.traffic_bytes + own.traffic_bytes};
        widest = (int)max64(widest, b->nests[s].sum_bytes);
    }
    for (const carried_value *c = b->repetition->carried; c != b->repetition->carried + b->repetition->carried_count;
         c++) {
        double tile = widest;
        for (int axis = 0; axis < b->rank; axis++)
            tile *= (double)min64(side, c->inside->array->shape[axis]);
        cost.room_bytes += tile;
        cost.traffic_bytes += (1 + (c->initial != NULL)) * lifetime_bytes(&b->lifetimes->values[c->inside->id]);
    }
    return cost;
}

void resident_tiles_list(arena *a, const tiled_block *b, block_tile_list *list)
{
    arena scratch = {0};
    const bool legal = is_legal(&scratch, b);
    arena_free(&scratch);
    if (!legal)
        return;

    affine *forms = ARENA_NEW(a, affine, b->rank);
    const int64_t *skews = ARENA_NEW(a, int64_t, b->rank);
    double longest = 1;
    for (int axis = 0; axis < b->rank; axis++) {
        forms[axis] = affine_of_loop(axis);
        longest = fmax(longest, b->extents[axis]);
    }
    for (int64_t side = 1, last = 0; (double)last < longest; last = side, side = block_tile_next_side(side)) {
        block_tile tile = {cost_of(b, side), forms, skews, .sums_outermost = true};
        for (int axis = 0; axis < b->rank; axis++)
            tile.steps[axis] = (double)side < b->extents[axis] ? side : 0;
        *ARENA_PUSH(a, list->items, list->count) = tile;
    }
}
