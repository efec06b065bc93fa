/* The tile's outer loops cut the grid into columns. Its innermost loop moves a wavefront down each column: a box for
 * each pass, one behind the other. The model counts the lines that miss each cache, and the search tries all depths and
 * steps that are powers of two. */
#include "tiler/time/time_tile.h"

#include "loopnest/draft.h"
#include "machine/time_model.h"
#include "tiler/kernel/kernel_choice.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* Fitted to diffusion and waves of order 2 to 8, in 1 to 3 dimensions, on a Zen 5. */
#define SAFE_SHARE 0.15            /* of a cache, past which lines that are still wanted start to leave it */
#define READS_PER_CYCLE 2.0        /* of vectors, with the arithmetic beside them */
#define CYCLES_OF_A_CALL 100       /* of a leaf, with its tables */
#define MISSES_OF_A_START 7        /* before the prefetchers follow a stream */
#define SHARE_WITH_NEIGHBOURS 0.35 /* of the arrays, which are read with a halo */
#define SEAM_LOSS 0.06             /* of the time of a seam's width, in its thin boxes */
#define LEAST_GAIN 1.05
enum {
    MAX_DEPTH = 64,
    RUNS_IN_A_CACHE = 128, /* the second; shorter pieces of a row keep the prefetchers starting again */
    RUNS_IN_A_LONG_ROW = 8
};

static int64_t length_of(const schedule_skew *s)
{
    return s->end - s->first;
}

/* The greatest P - Q in a tile. */
static int64_t spread_of(const schedule_skew *s, int64_t passes)
{
    return s->width + (passes - 1) * (s->forward + s->backward);
}

/* How many threads' work a split does, after uneven shares and the thin boxes of its seams. */
static double worth_of_split(const schedule *tile, int index, int parts)
{
    const int64_t length = length_of(&tile->skews[index]), spread = spread_of(&tile->skews[index], tile->passes);
    if (parts == 1)
        return 1;
    if (length / parts < max64(spread, 1))
        return 0;
    return (double)length / ((double)ceil_div(length, parts) + SEAM_LOSS * (double)spread);
}

static double choose_split(const schedule *tile, int index, int threads, thread_grid *grid)
{
    if (index == tile->index_count)
        return 1;
    const thread_grid before = *grid;
    double best = 0;
    for (int parts = threads; parts >= 1; parts--) {
        thread_grid tried = before;
        tried.parts[index] = parts;
        const double own = worth_of_split(tile, index, parts);
        const double worth = own > 0 ? own * choose_split(tile, index + 1, threads / parts, &tried) : 0;
        if (worth > best) {
            best = worth;
            *grid = tried;
        }
    }
    return best;
}

thread_grid time_tile_grid(const schedule *tile, int threads)
{
    thread_grid grid = {{1, 1, 1, 1}};
    choose_split(tile, 0, threads, &grid);
    return grid;
}

typedef struct {
    const time_tile_request *request;
    double bytes;       /* of all the arrays */
    double swept_bytes; /* of each statement's arrays, added up */
    double cycles;      /* of one pass, in the cache */
    int statement_count;
    double grid_bytes; /* of the heaviest statement's result */
    int64_t least_step[TIME_TILE_MAX_INDICES];
    double outside[TIME_TILE_MAX_INDICES]; /* the product of the grid's extents before each index's axis */

    schedule tried, best;
    thread_grid grid; /* of the one that is tried */
    double busy_threads, least_seconds;
} search;

static void weigh_loop(search *s, const time_loop *l)
{
    arena scratch = {0};
    double *touched = ARENA_NEW(&scratch, double, l->array_count);
    for (int k = 0; k < l->statement_count; k++) {
        const nest *n = l->statements[k];
        const double points = (double)nest_box_points(n);
        s->cycles += points * n->reference_count * dtype_bytes(nest_compute_type(n)) /
                     (READS_PER_CYCLE * s->request->machine->vector.bytes);

        bool *is_counted = ARENA_NEW(&scratch, bool, l->array_count);
        for (int r = 0; r < n->reference_count; r++) {
            const array *of = n->references[r].value->array;
            const double bytes = fmin(points, (double)array_elements(of)) * dtype_bytes(of->type);
            const int number = l->arrays[k][r];
            s->swept_bytes += is_counted[number] ? 0 : bytes;
            is_counted[number] = true;
            touched[number] = fmax(touched[number], bytes);
        }
    }
    for (int number = 0; number < l->array_count; number++)
        s->bytes += touched[number];
    arena_free(&scratch);
}

/* One thread's share of a cache. */
static double capacity(const search *s, int level)
{
    const cache_level *cache = &s->request->machine->caches[level];
    return (double)cache->bytes / (double)max64(min64(cache->cores, s->request->threads), 1);
}

/* A cache loses its contents by degrees, between its safe share and its size. */
static double if_kept(double bytes, double capacity, double when_kept, double otherwise)
{
    const double lost = fmin(fmax(bytes / capacity - SAFE_SHARE, 0) / (1 - SAFE_SHARE), 1);
    return fmin(when_kept + lost * (otherwise - when_kept), otherwise);
}

/* The bytes that one pass brings into a cache. That keeps the whole wavefront, or one box until the next pass, or only
 * the planes that one statement reads again. */
static double missed_bytes(const search *s, double capacity)
{
    const schedule *t = &s->tried;
    const double passes = (double)t->passes;
    double box = s->bytes, planes = s->bytes * SHARE_WITH_NEIGHBOURS; /* with their halos */
    double overlap = 1; /* the share of a box that the next pass has too */
    double with_halo = 1, reloaded = 1, plane_count = 1;
    for (int index = 0; index < t->index_count; index++) {
        const schedule_skew *skew = &t->skews[index];
        const double length = (double)length_of(skew), share = ceil(length / s->grid.parts[index]);
        const double step = fmin((double)t->loops[index].step, share), halo = (double)(skew->forward + skew->backward);
        const bool moves = index == t->index_count - 1;

        box *= fmin(step + halo, share) / length;
        planes *= fmin((moves ? 1 : step) + halo, share) / length;
        if (moves)
            plane_count += halo;
        if (step < share) {
            with_halo *= 1 + halo / step;
            overlap *= 1 - (double)skew->forward / (step + halo);
            reloaded *= moves ? 1 : 1 + (halo + (passes - 1) * (double)skew->forward) / step;
        }
        if (s->grid.parts[index] > 1)
            reloaded *= 1 + (double)spread_of(skew, t->passes) / share;
    }

    const double boxes = 1 + (passes - 1) * (1 - overlap); /* in the wavefront */
    double missed = s->swept_bytes * if_kept(planes, capacity, 1 + SHARE_WITH_NEIGHBOURS * (with_halo - 1),
                                             1 + SHARE_WITH_NEIGHBOURS * (with_halo * plane_count - 1));
    missed = if_kept(box, capacity, s->bytes * with_halo * boxes / passes, missed);
    return if_kept(box * boxes, capacity, s->bytes * reloaded / passes, missed);
}

/* Of one pass, on all threads together. Lines come from the second cache as fast as the arithmetic takes them. */
static double work_seconds(const search *s)
{
    const machine *m = s->request->machine;
    const double *seconds = time_model_of(m)->seconds;
    const double memory_line = seconds[WORK_MEMORY_LINE] * sqrt(s->request->threads); /* they share its bandwidth */
    double total = s->cycles * seconds[WORK_STEP];
    for (int level = (int)min64(1, m->cache_count - 1); level < m->cache_count; level++) {
        const double streamed = missed_bytes(s, capacity(s, level));
        const double missed = if_kept(s->bytes / s->request->threads, capacity(s, level), 0, streamed);
        total += missed / KERNEL_LINE * (level == m->cache_count - 1 ? memory_line : seconds[WORK_FAR_LINE]);
    }
    return total;
}

static void try_steps(search *s, int index)
{
    schedule *t = &s->tried;
    if (index < t->index_count) {
        const int64_t whole = length_of(&t->skews[index]) + spread_of(&t->skews[index], t->passes);
        for (int64_t step = s->least_step[index]; step < 2 * whole || step == s->least_step[index]; step *= 2) {
            t->loops[index].step = step;
            try_steps(s, index + 1);
        }
        return;
    }

    /* Each run of consecutive rows starts a stream for each array, and one for each plane of the halo. */
    const schedule_skew *moving = &t->skews[t->index_count - 1];
    double calls = s->statement_count, runs = 0;
    for (int d = 0; d < t->index_count; d++) {
        const double slabs = ceil((double)length_of(&t->skews[d]) / (double)t->loops[d].step);
        calls *= slabs;
        runs = fmax(runs, slabs > 1 ? slabs * s->outside[d] : 0);
    }
    const double streams = runs * (s->swept_bytes / s->grid_bytes + (double)(moving->forward + moving->backward));

    const double *costs = time_model_of(s->request->machine)->seconds;
    const double overhead =
        calls * CYCLES_OF_A_CALL * costs[WORK_TILE] + streams * MISSES_OF_A_START * costs[WORK_FAR_STREAM];
    const double seconds = (work_seconds(s) + overhead) / s->busy_threads;
    if (seconds < s->least_seconds) {
        s->least_seconds = seconds;
        s->best.passes = t->passes;
        for (int d = 0; d < t->index_count; d++)
            s->best.loops[d] = t->loops[d];
    }
}

/* A depth of 1 stands for whole passes, whose kernels choose their own blocks and share them evenly. */
static void try_depths(search *s)
{
    const time_tile_request *r = s->request;
    s->tried.passes = 1;
    s->grid = (thread_grid){{1, 1, 1, 1}};
    s->busy_threads = r->threads;
    s->least_seconds = INFINITY;
    try_steps(s, 0);
    s->least_seconds /= LEAST_GAIN;

    for (int64_t depth = 2; depth <= min64(r->max_passes, MAX_DEPTH) && depth < 2 * r->passes; depth *= 2) {
        s->tried.passes = even_share(r->passes, depth);
        s->grid = (thread_grid){{1, 1, 1, 1}};
        s->busy_threads = choose_split(&s->tried, 0, r->threads, &s->grid);
        try_steps(s, 0);
    }
}

/* The axes that can be skewed, in the order of the tile's loops: those without dependences, which need no wavefront,
 * and then the others from the inside out. The rows are cut only if they are long. */
static int find_directions(arena *a, const time_loop *l, search *s, skewed_direction *directions)
{
    const array *grid = l->statements[time_loop_heaviest(l)]->references[0].value->array;
    const machine *m = s->request->machine;
    const int64_t least_run =
        round_up(m->caches[m->cache_count > 1].bytes / RUNS_IN_A_CACHE, KERNEL_LINE) / dtype_bytes(grid->type);
    loop_set *taken = ARENA_NEW(a, loop_set, l->statement_count);
    s->grid_bytes = (double)array_elements(grid) * dtype_bytes(grid->type);
    double outside = 1;
    int count = 0, unskewed = 0;
    for (int axis = 0; axis < grid->rank && count < TIME_TILE_MAX_INDICES; outside *= (double)grid->shape[axis++]) {
        const bool cuts_rows = axis == grid->rank - 1;
        skewed_direction found;
        if ((cuts_rows && axis && grid->shape[axis] < RUNS_IN_A_LONG_ROW * least_run) ||
            !skew_find(a, l, axis, taken, &found))
            continue;
        for (int k = 0; k < l->statement_count; k++)
            taken[k] |= found.lags[k].loop < 0 ? 0 : LOOP_BIT(found.lags[k].loop);

        /* A box then starts on a line in every pass. */
        if (cuts_rows)
            found.skew.forward = round_up(found.skew.forward, KERNEL_LINE / dtype_bytes(grid->type));
        for (int later = count++; later > unskewed; later--) {
            directions[later] = directions[later - 1];
            s->least_step[later] = s->least_step[later - 1];
            s->outside[later] = s->outside[later - 1];
        }
        directions[unskewed] = found;
        s->outside[unskewed] = outside;
        s->least_step[unskewed] = cuts_rows ? least_run : 1;
        unskewed += !found.skew.forward && !found.skew.backward;
    }
    return count;
}

static bool plan_leaf(arena *a, const schedule *tile, const time_tile_request *r, schedule *leaf)
{
    const nest *n = leaf->statement;
    tiling *boxes = tiling_whole(a, n);
    for (int index = 0; index < tile->index_count; index++) {
        const schedule_lag *lag = &leaf->lags[index];
        if (lag->loop >= 0)
            tiling_open(a, boxes, n, lag->loop,
                        min64(ceil_div(tile->loops[index].step, lag->stride), n->loops[lag->loop].extent));
    }

    kernel_plan *k = ARENA_NEW(a, kernel_plan, 1);
    *k = (kernel_plan){.shape = kernel_shape_of_leaf(a, n, boxes, n->constraint_count > 0),
                       .machine = ARENA_COPY(a, r->machine, 1),
                       .threads = 1};
    k->lanes = kernel_lanes(k->shape, r->machine);
    r->choose(k);
    leaf->kernel = k;
    return !kernel_widens_sum(k);
}

const schedule *time_tile_choose(arena *a, const time_loop *l, const time_tile_request *request)
{
    search s = {.request = request, .statement_count = l->statement_count};
    skewed_direction directions[TIME_TILE_MAX_INDICES];
    const int count = find_directions(a, l, &s, directions);
    if (!count)
        return NULL;

    schedule_skew *skews = ARENA_NEW(a, schedule_skew, count);
    loop *indices = ARENA_NEW(a, loop, count);
    s.tried = (schedule){.loop_count = count,
                         .loops = ARENA_NEW(a, schedule_loop, count),
                         .leaf_depth = count,
                         .index_count = count,
                         .indices = indices,
                         .array_count = l->array_count,
                         .skews = skews};
    const int heaviest = time_loop_heaviest(l);
    for (int index = 0; index < count; index++) {
        skews[index] = directions[index].skew;
        indices[index] = l->statements[heaviest]->loops[directions[index].lags[heaviest].loop];
        s.tried.loops[index].along = affine_of_loop(index);
    }
    s.best = s.tried;
    s.best.loops = ARENA_COPY(a, s.tried.loops, count);
    weigh_loop(&s, l);
    try_depths(&s);
    if (s.best.passes < 2)
        return NULL;

    schedule *tile = ARENA_COPY(a, &s.best, 1);
    tile->child_count = l->statement_count;
    tile->children = ARENA_NEW(a, schedule, l->statement_count);
    for (int k = 0; k < l->statement_count; k++) {
        schedule_lag *lags = ARENA_NEW(a, schedule_lag, count);
        for (int index = 0; index < count; index++)
            lags[index] = directions[index].lags[k];
        tile->children[k] = (schedule){.index_count = count,
                                       .indices = indices,
                                       .statement = l->statements[k],
                                       .lags = lags,
                                       .arrays = l->arrays[k]};
        if (!plan_leaf(a, tile, request, &tile->children[k]))
            return NULL;
    }
    return tile;
}
