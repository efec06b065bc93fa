/* Along a linear form f of the grid's axes, a point of statement s in pass t is at f(x) + lag[s] + t * skew. A prism is
 * a slab of that for each form, through all the passes. That is legal if no value is read at a lower place than it was
 * made at. An ideal memory overwrites nothing, so unlike in tiler/time/skew.c only those dependences count.
 *
 * If a value is read at most d places further on, the d places below each face of a prism are stored, and loaded by the
 * next. All else stays in fast memory. Faces along x + y and x - y suit a star, and move 1/sqrt(2) of what squares do.
 */
#include "opt/fusion/ideal/time_tiles.h"

#include "base/integer.h"
#include "loopnest/counting/count.h"
#include "loopnest/flow.h"

#include <math.h>

enum { RANK = IDEAL_TILE_MAX_RANK, MAX_SKEW = 64, NO_SKEW = -1, FROM_OUTSIDE = -1 };

typedef struct {
    int rank;
    int forms[RANK][RANK];
    double cell; /* the determinant. Each cube of side 2 has the same number of the grid's points */
} basis;

static const basis diagonal_bases[] = {{2, {{1, 1}, {1, -1}}, 2}, {3, {{1, 1, 1}, {1, -1, 1}, {1, 1, -1}}, 4}};

/* A statement reads what another has made, so many passes before, or an array from outside the block. */
typedef struct {
    int maker, reader, passes;
    const value *value;
    const affine *subscripts;
    double rim;             /* if not negative, it is a base of which the statement leaves only so many elements */
    interval offsets[RANK]; /* of the element along each form, from the point's position */
} edge;

typedef struct {
    arena *arena;
    const tiled_block *block;
    int edge_count;
    edge *edges;
    double boundary_bytes; /* of the block's first and last state */

    const basis *basis;
    int64_t *skews, *lags;
    int64_t steps[RANK];
} analysis;

static const lifetime *result_of(const analysis *y, int s)
{
    return &y->block->lifetimes->values[y->block->nests[s].nest->references[0].value->id];
}

/* False for a state that only goes round, or that comes from outside after the first pass. */
static bool add_edge(analysis *y, edge e)
{
    const tiled_block *b = y->block;
    const int *made_at = b->lifetimes->timeline->made_at;
    for (const value *v = e.value; e.passes <= b->repetition->carried_count; e.passes++) {
        e.maker = made_at[v->id] > b->enter + 1 ? made_at[v->id] - b->enter - 2 : FROM_OUTSIDE;
        const carried_value *c = b->repetition->carried, *end = c + b->repetition->carried_count;
        while (c != end && c->inside != v)
            c++;
        if (c == end) {
            *ARENA_PUSH(y->arena, y->edges, y->edge_count) = e;
            return e.maker == FROM_OUTSIDE ? !e.passes : !b->anchors[e.maker];
        }
        v = c->next;
    }
    return false;
}

/* A statement with a base counts as writing its whole array, and as reading the base where it does not. */
static bool find_edges(analysis *y)
{
    const tiled_block *b = y->block;
    for (int s = 0; s < b->count; s++) {
        const nest *n = b->nests[s].looped;
        for (int r = 1; r < n->reference_count; r++)
            if (!add_edge(y, (edge){.reader = s, .value = n->references[r].value, n->references[r].subscripts, -1}))
                return false;

        /* A record's elements leave as they are made. */
        if (b->anchors[s]) {
            y->boundary_bytes += (double)nest_box_points(n) * result_of(y, s)->bytes;
            continue;
        }

        const double all = (double)array_elements(result_of(y, s)->value->array);
        const double rim = all - (double)count_footprint(b->nests[s].nest, 0).low;
        const bool is_thin = !n->accumulates && !b->nests[s].passes_differ && 2 * rim < all;
        if (n->base &&
            !add_edge(y, (edge){.reader = s, .value = n->base, n->references[0].subscripts, is_thin ? rim : -1}))
            return false;
    }

    for (const carried_value *c = b->repetition->carried; c != b->repetition->carried + b->repetition->carried_count;
         c++) {
        const lifetime *inside = &b->lifetimes->values[c->inside->id], *final = &b->lifetimes->values[c->final->id];
        const int maker = b->lifetimes->timeline->made_at[c->next->id] - b->enter - 2;
        const bool is_record = maker >= 0 && b->anchors[maker];
        y->boundary_bytes +=
            is_record ? 0 : ((c->initial && inside->users) + (final->users > 0)) * lifetime_bytes(inside);
    }
    return true;
}

static void measure_offsets(const analysis *y, edge *e)
{
    const nest *n = y->block->nests[e->reader].looped;
    const affine *position = n->references[y->block->anchors[e->reader]].subscripts;
    for (int k = 0; k < y->block->rank; k++) {
        affine offset = {0};
        for (int axis = 0; e->value->array->rank == y->block->rank && axis < y->block->rank; axis++) {
            affine_add_multiple(&offset, y->basis->forms[k][axis], &e->subscripts[axis]);
            affine_add_multiple(&offset, -y->basis->forms[k][axis], &position[axis]);
        }
        e->offsets[k] = affine_range(&offset, n);
    }
}

static int64_t *lag_of(const analysis *y, int s, int k)
{
    return &y->lags[(s * y->block->rank) + k];
}

/* The least lags for this skew, by Bellman and Ford's method. False if there are none. */
static bool find_lags(const analysis *y, int k, int64_t skew)
{
    for (int s = 0; s < y->block->count; s++)
        *lag_of(y, s, k) = 0;
    for (int round = 0; round <= y->block->count; round++) {
        bool has_risen = false;
        for (const edge *e = y->edges; e != y->edges + y->edge_count; e++) {
            const int64_t least = e->maker < 0 ? 0 : *lag_of(y, e->maker, k) + e->offsets[k].high - (e->passes * skew);
            has_risen |= least > *lag_of(y, e->reader, k);
            *lag_of(y, e->reader, k) = min64(max64(*lag_of(y, e->reader, k), least), NEST_MAX_MAGNITUDE);
        }
        if (!has_risen)
            return true;
    }
    return false;
}

/* What a prism needs of one value, or of one array from outside. */
typedef struct {
    double elements;
    int bytes;
    double depth[RANK]; /* of its halo along each form that is cut */
} halo;

/* For each form, how many times the halos of all prisms cover the grid at most: a line of n points along an axis has
 * no more than ceil(n / step) in each class modulo the step. */
static void halo_shares(const analysis *y, const halo *h, double *shares)
{
    for (int k = 0; k < y->block->rank; k++) {
        shares[k] = y->steps[k] ? INFINITY : 0;
        for (int axis = 0; y->steps[k] && axis < y->block->rank; axis++) {
            const double n = y->block->extents[axis];
            if (y->basis->forms[k][axis])
                shares[k] = fmin(shares[k], h->depth[k] * ceil(n / (double)y->steps[k]) / n);
        }
    }
}

/* Closer, for a form with a coefficient of 1 or -1 on two axes. The lines along one of them start in successive classes
 * as the other goes on, so only the rectangle that is left past whole steps can be uneven. */
static double diagonal_share(const analysis *y, int k)
{
    const double step = (double)y->steps[k], rows = y->block->extents[0], columns = y->block->extents[1];
    const double spare_rows = fmod(rows, step), spare_columns = fmod(columns, step);
    return (((rows * columns - spare_rows * spare_columns) / step) + fmin(spare_rows, spare_columns)) /
           (rows * columns);
}

/* The loads of one pass, and in `stores` its stores. Points in several halos are loaded by the prisms at the corner. */
static double halo_loads(const analysis *y, const halo *h, double *stores)
{
    const bool is_diagonal = y->basis->cell > 1;
    double shares[RANK], grid = 1, faces = 0, corners = 0, either = 0, padded = 1;
    halo_shares(y, h, shares);
    for (int k = 0; k < y->block->rank; k++) {
        const double n = y->block->extents[k], step = (double)y->steps[k];
        const double rounded = is_diagonal ? ceil(n / step) * step : n;
        const double share = is_diagonal ? h->depth[k] / step : shares[k];
        grid *= n;
        padded *= rounded;
        faces += is_diagonal ? fmin(shares[k], h->depth[k] * diagonal_share(y, k)) : shares[k];
        corners += (either + corners) * share;
        either += share;
    }
    *stores = fmin(grid * faces, h->elements);
    return (grid * faces) + (y->basis->cell * padded * corners);
}

/* Of a box with its halo, and with so many more planes across the first form. */
static double box_bytes(const analysis *y, const halo *h, double planes)
{
    double points = 1 / y->basis->cell;
    for (int k = 0; k < y->block->rank; k++) {
        const double side = (y->steps[k] ? (double)y->steps[k] + h->depth[k] : y->block->extents[k]) + (k ? 0 : planes);
        points *= y->basis->cell > 1 ? 2 * ceil(side / 2) : side;
    }
    return points * h->bytes;
}

typedef struct {
    halo halo;
    int life;      /* statements from its maker to its last reader */
    double planes; /* that the last reader's result needs besides, if it takes this one's place */
    int passes;    /* the most that it is read later */
} made_value;

static made_value describe_value(const analysis *y, int s)
{
    made_value v = {{(double)array_elements(result_of(y, s)->value->array), result_of(y, s)->bytes, {0}}, 0, 0, 1};
    for (const edge *e = y->edges; e != y->edges + y->edge_count; e++) {
        if (e->maker != s || e->rim >= 0)
            continue;
        for (int k = 0; k < y->block->rank; k++) {
            const int64_t further = *lag_of(y, e->reader, k) - *lag_of(y, s, k) + (e->passes * y->skews[k]);
            v.halo.depth[k] = fmax(v.halo.depth[k], y->steps[k] ? (double)(further - e->offsets[k].low) : 0);
        }
        const double reach = (double)max64(abs64(e->offsets[0].low), abs64(e->offsets[0].high));
        v.life = (int)max64(v.life, (e->passes * y->block->count) + e->reader - s);
        v.planes = fmax(v.planes, 1 + (y->steps[0] ? 0 : reach));
        v.passes = (int)max64(v.passes, e->passes);
    }
    return v;
}

/* While a statement runs plane by plane, its result takes the place of a value that it is the last to read. */
static double room_of_values(const analysis *y, const made_value *values)
{
    const int count = y->block->count;
    double most = 0;
    for (int now = 0; now < count; now++) {
        const double own = y->block->anchors[now] ? 0 : box_bytes(y, &values[now].halo, 0);
        double live = y->block->nests[now].sum_bytes, added = own;
        for (int s = 0; s < count; s++)
            for (int age = now > s ? now - s : now - s + count; age <= values[s].life; age += count) {
                const double bytes = box_bytes(y, &values[s].halo, 0);
                halo wider = values[s].halo;
                wider.bytes = (int)max64(wider.bytes, values[now].halo.bytes);
                live += bytes;
                if (age == values[s].life)
                    added = fmin(added, box_bytes(y, &wider, values[s].planes) - bytes);
            }
        most = fmax(most, live + added);
    }
    return most;
}

/* An array on the grid moves through a window, which slides by the skew in each pass. Any other is held whole. */
static void add_outside_array(const analysis *y, const edge *first, tree_cost *cost)
{
    const lifetime *v = &y->block->lifetimes->values[first->value->id];
    halo window = {(double)array_elements(v->value->array), v->bytes, {0}}, fresh = window;
    bool slides = v->value->array->rank == y->block->rank;
    for (int k = 0; slides && k < y->block->rank; k++) {
        interval reach = {INT64_MAX, INT64_MIN};
        for (const edge *e = first; e != y->edges + y->edge_count; e++)
            if (e->value == first->value)
                reach = (interval){min64(reach.low, e->offsets[k].low - *lag_of(y, e->reader, k)),
                                   max64(reach.high, e->offsets[k].high - *lag_of(y, e->reader, k))};
        window.depth[k] = y->steps[k] ? (double)(reach.high - reach.low) : 0;
        fresh.depth[k] = y->steps[k] ? (double)y->skews[k] : 0;
        slides = (double)v->value->array->shape[k] <= y->block->extents[k];
    }
    if (!slides || box_bytes(y, &window, 0) >= lifetime_bytes(v)) {
        *cost = (tree_cost){cost->room_bytes + lifetime_bytes(v), cost->traffic_bytes + lifetime_bytes(v)};
        return;
    }

    double shares[RANK], unused, overlap = 1;
    halo_shares(y, &window, shares);
    for (int k = 0; k < y->block->rank; k++)
        overlap *= 1 + (y->basis->cell * shares[k]);
    const double each_pass = overlap * halo_loads(y, &fresh, &unused);
    cost->room_bytes += box_bytes(y, &window, 0);
    cost->traffic_bytes += v->bytes * (window.elements + halo_loads(y, &window, &unused) +
                                       ((double)(y->block->repetition->passes - 1) * each_pass));
}

static tree_cost cost_of(const analysis *y, made_value *values)
{
    const double passes = (double)y->block->repetition->passes;
    tree_cost cost = {0, y->boundary_bytes};
    for (int s = 0; s < y->block->count; s++) {
        values[s] = describe_value(y, s);
        double stores;
        const double loads = halo_loads(y, &values[s].halo, &stores);
        cost.traffic_bytes += (passes - 1 + values[s].passes) * (loads + stores) * values[s].halo.bytes;
    }
    cost.room_bytes = room_of_values(y, values);

    for (const edge *e = y->edges; e != y->edges + y->edge_count; e++) {
        const edge *first = y->edges;
        while (first->value != e->value)
            first++;
        if (e->maker == FROM_OUTSIDE && first == e)
            add_outside_array(y, e, &cost);
        if (e->maker != FROM_OUTSIDE && e->rim > 0)
            cost.traffic_bytes += 2 * passes * e->rim * result_of(y, e->maker)->bytes;
    }
    cost.traffic_bytes = floor(cost.traffic_bytes * (1 + 0x1p-44));
    return cost;
}

/* A form along which nothing is read from elsewhere, as that of a batch, needs no more than one place. */
static bool is_idle(const analysis *y, int k)
{
    for (const edge *e = y->edges; e != y->edges + y->edge_count; e++)
        if (e->maker != FROM_OUTSIDE && (e->offsets[k].low || e->offsets[k].high))
            return false;
    return y->basis->cell == 1;
}

static void list_in_basis(analysis *y, const basis *in, block_tile_list *list)
{
    const tiled_block *b = y->block;
    y->basis = in;
    y->skews = ARENA_NEW(y->arena, int64_t, b->rank);
    y->lags = ARENA_NEW(y->arena, int64_t, b->rank * b->count);
    for (edge *e = y->edges; e != y->edges + y->edge_count; e++)
        measure_offsets(y, e);

    affine *forms = ARENA_NEW(y->arena, affine, b->rank);
    double longest = 1;
    for (int k = 0; k < b->rank; k++) {
        while (y->skews[k] != NO_SKEW && !find_lags(y, k, y->skews[k]))
            y->skews[k] = y->skews[k] < MAX_SKEW ? y->skews[k] + 1 : NO_SKEW;
        if (y->skews[k] == NO_SKEW && in->cell > 1)
            return;
        for (int axis = 0; axis < b->rank; axis++)
            forms[k].coefficient[axis] = in->forms[k][axis];
        longest = fmax(longest, b->extents[k]);
    }

    made_value *values = ARENA_NEW(y->arena, made_value, b->count);
    for (int64_t side = 1, last = 0; (double)last < longest; last = side, side = block_tile_next_side(side)) {
        block_tile tile = {.forms = forms, .skews = y->skews, .lags = y->lags};
        for (int k = 0; k < b->rank; k++) {
            const bool is_whole = y->skews[k] == NO_SKEW || (in->cell == 1 && (double)side >= b->extents[k]);
            y->steps[k] = tile.steps[k] = is_idle(y, k) ? 1 : is_whole ? 0 : side;
        }
        tile.cost = cost_of(y, values);
        *ARENA_PUSH(y->arena, list->items, list->count) = tile;
    }
}

void prisms_list(arena *a, const tiled_block *b, block_tile_list *list)
{
    analysis y = {.arena = a, .block = b};
    if (!find_edges(&y))
        return;

    basis axes = {.rank = b->rank, .cell = 1};
    for (int k = 0; k < b->rank; k++)
        axes.forms[k][k] = 1;
    list_in_basis(&y, &axes, list);
    for (size_t k = 0; k < sizeof diagonal_bases / sizeof *diagonal_bases; k++)
        if (diagonal_bases[k].rank == b->rank)
            list_in_basis(&y, &diagonal_bases[k], list);
}
