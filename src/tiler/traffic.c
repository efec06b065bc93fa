/* A stream held inside some loops gets a buffer for its tile there, and loads each tile afresh. That is a replacement
 * policy, so its cost is an upper limit. Choosing each stream's depth within a capacity is a knapsack problem. */
#include "tiler/traffic.h"

#include "base/integer.h"
#include "loopnest/counting/region.h"
#include "tiler/model.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum { FRONTIER_BUDGET = 2048, MIN_FRONTIER = 16 }; /* choices kept, over all streams and for each */

/* The grid of tiles inside some number of loops. */
typedef struct {
    int last_dim; /* that the innermost of those loops cuts, or -1 */
    bool allowed; /* by the rules */
    double span[NEST_MAX_LOOPS], slabs[NEST_MAX_LOOPS], mean[NEST_MAX_LOOPS];
    double repeats;  /* the trips of loops that run along no dimension */
    double tiles;    /* in the box, repeats included */
    double occupied; /* at least those that hold a point */
} grid;

/* One dimension, as the loops cut it. */
typedef struct {
    slab_class *classes;
    int class_count;
    int64_t span;
    int64_t even_step; /* the last step at which all slabs started at its multiples */
    double since_even; /* the most slabs in one of those */
} cutting;

static void cut_dimension(cutting *c, int64_t size, int64_t step)
{
    if (step >= c->span)
        return;
    c->class_count = slabs_cut(c->classes, c->class_count, step);
    if (step == 1 || (c->since_even == 1 && (c->span == size || c->span % step == 0))) {
        c->even_step = step;
        c->since_even = 1;
    } else {
        c->since_even *= (double)ceil_div(c->span, step);
    }
    c->span = step;
}

static grid grid_of(const space *sp, const cutting *cuts, int last_dim, double repeats)
{
    grid g = {.last_dim = last_dim, .allowed = true, .repeats = repeats, .tiles = repeats, .occupied = repeats};
    int64_t even_steps[NEST_MAX_LOOPS];
    for (int d = 0; d < sp->dim_count; d++) {
        const dimension *dim = &sp->dims[d];
        g.allowed &= cuts[d].span == dim->size || cuts[d].span % dim->multiple == 0;
        g.span[d] = (double)cuts[d].span;
        g.slabs[d] = (double)slabs_total(cuts[d].classes, cuts[d].class_count);
        g.mean[d] = (double)dim->size / g.slabs[d];
        g.tiles *= g.slabs[d];
        g.occupied *= cuts[d].since_even;
        even_steps[d] = cuts[d].even_step;
    }
    g.occupied *= space_occupied_cells(sp, even_steps);
    return g;
}

/* The trips of loop i, whose form is no dimension. */
static double stray_trips(const schedule *s, int i, const nest *n)
{
    const schedule_loop *cut = &s->loops[i];
    int64_t span = schedule_loop_range(cut, n);
    for (int k = 0; k < i; k++)
        if (s->loops[k].modulo == cut->modulo && affine_equal(&s->loops[k].along, &cut->along))
            span = min64(span, s->loops[k].step);
    return (double)ceil_div(span, cut->step);
}

static bool is_determined(const space *sp, const cutting *cuts, int l)
{
    for (int d = 0; d < sp->dim_count; d++)
        if (cuts[d].span > 1 && space_loop_follows(sp, l, d))
            return false;
    return true;
}

/* One grid for each depth, through the schedule's loops and then the nest's own. */
static grid *grids_of(arena *a, const space *sp, const schedule *s)
{
    const nest *n = sp->nest;
    grid *grids = ARENA_NEW(a, grid, s->loop_count + n->loop_count + 1);
    cutting cuts[NEST_MAX_LOOPS];
    for (int d = 0; d < sp->dim_count; d++) {
        int64_t size = sp->dims[d].size;
        cuts[d] = (cutting){ARENA_NEW(a, slab_class, s->loop_count + 2), 1, size, size, 1};
        cuts[d].classes[0] = (slab_class){size, 1};
    }
    double repeats = 1;
    grids[0] = grid_of(sp, cuts, -1, repeats);
    for (int i = 0; i < s->loop_count + n->loop_count; i++) {
        int own = i - s->loop_count;
        schedule_loop cut = own < 0 ? s->loops[i] : (schedule_loop){.along = affine_of_loop(own), .step = 1};
        int d = space_dimension(sp, &cut);
        if (d >= 0)
            cut_dimension(&cuts[d], sp->dims[d].size, cut.step);
        else if (own < 0)
            repeats *= stray_trips(s, i, n);
        else if (!is_determined(sp, cuts, own))
            repeats *= (double)n->loops[own].extent;
        grids[i + 1] = grid_of(sp, cuts, d, repeats);
    }
    return grids;
}

/* The greatest integer that a computed upper limit allows, whatever its rounding errors. */
static long double whole(double limit)
{
    return isnan(limit) ? HUGE_VAL : floor(limit * (1 + 0x1p-44));
}

/* A way to hold one stream, or all the reads of one array. */
typedef struct {
    int stream, depth;
    bool slides;
    long double bytes, visits; /* an element is visited once for each time that it enters the buffer */
    bool primed;               /* of the output: the old values come from a buffer that holds all of its array's */
} option;

static long double visits_in(const model *m, const footprint *f, const grid *g)
{
    double tiles_per_element = g->repeats;
    for (int d = 0; d < m->space->dim_count; d++)
        if (!(f->together.determined & LOOP_BIT(d)))
            tiles_per_element *= g->slabs[d];
    long double visits = whole(g->tiles * footprint_mean(f, g->mean, g->span));
    visits = fminl(visits, whole(g->occupied * footprint_size(f, g->span, NO_SLIDE)));
    visits =
        fminl(visits, tiles_per_element == 1 ? f->stream->elements : whole(f->stream->elements * tiles_per_element));
    return fminl(visits, whole(m->streams->points * f->stream->reference_count));
}

static long double buffer_bytes(const model *m, const footprint *f, const grid *g, int slide)
{
    bool replaced = false;
    FOR_EACH_LOOP (d, f->used)
        replaced |= g->slabs[d] > 1;
    return whole(footprint_size(f, g->span, slide)) * f->stream->element_bytes * (m->double_buffer && replaced ? 2 : 1);
}

/* Fills a list that has room for two options at each depth, and one more. */
static int list_options(const model *m, int s, const grid *grids, int deepest, option *options)
{
    const footprint *f = &m->footprints[s];
    int count = 0;
    long double outer_visits = 0;
    for (int depth = 0; depth <= deepest; depth++) {
        const grid *g = &grids[depth];
        long double visits = visits_in(m, f, g);
        if (g->allowed)
            options[count++] = (option){s, depth, false, buffer_bytes(m, f, g, NO_SLIDE), visits, false};
        if (g->allowed && g->last_dim >= 0 && (f->slidable & LOOP_BIT(g->last_dim)))
            options[count++] = (option){s, depth, true, buffer_bytes(m, f, g, g->last_dim), outer_visits, false};
        outer_visits = visits;
    }
    /* Inside all the loops is a single point, whatever the grid has been able to see of them. */
    bool any_tile = true;
    for (int d = 0; d < m->space->dim_count; d++)
        any_tile &= m->space->dims[d].multiple == 1;
    int references = f->stream->reference_count, buffers = m->double_buffer && f->used ? 2 : 1;
    if (any_tile)
        options[count++] = (option){s,
                                    deepest,
                                    false,
                                    references * buffers * f->stream->element_bytes,
                                    isfinite(m->streams->points) ? whole(m->streams->points * references)
                                                                 : whole(grids[deepest].tiles * references),
                                    false};
    return count;
}

/* An option for one stream, on top of a choice for the streams before it. */
typedef struct choice {
    long double bytes, cost;
    const struct choice *before;
    const option *option; /* NULL in the empty choice */
} choice;

struct holding_choices {
    const stream_list *streams;
    int count;
    const choice *choices; /* by increasing bytes and decreasing cost */
};

static long double loads_of(const stream_list *streams, const option *o)
{
    if (o->stream != 0)
        return o->visits;
    return fmaxl(o->visits - (long double)(o->primed ? streams->written : streams->unloaded), 0);
}

static long double stores_of(const option *o)
{
    return o->stream == 0 ? o->visits : 0;
}

/* Merges two lists of choices, the second with an option added; on a tie the first wins. Returns the new count. */
static int merge_choices(const holding_choices *kept, const holding_choices *before, const option *o, choice *merged)
{
    const stream_list *streams = kept->streams;
    long double cost = (loads_of(streams, o) + stores_of(o)) * streams->streams[o->stream].element_bytes;
    cost = fminl(cost, 0x1p4000L); /* infinity stands for not fitting */
    int count = 0;
    for (int i = 0, j = 0; i < kept->count || j < before->count;) {
        choice next = {0};
        if (j < before->count)
            next =
                (choice){before->choices[j].bytes + o->bytes, before->choices[j].cost + cost, &before->choices[j], o};
        const choice *old = i < kept->count ? &kept->choices[i] : NULL;
        if (old && (!next.option || old->bytes < next.bytes || (old->bytes == next.bytes && old->cost <= next.cost)))
            next = kept->choices[i++];
        else
            j++;
        if (count == 0 || next.cost < merged[count - 1].cost)
            merged[count++] = next;
    }
    return count;
}

/* `kept`, and each choice of `before` with each option. Too long a list is thinned without regard to any capacity, so
 * that a larger one still never gets more traffic. */
static holding_choices add_options(arena *a, holding_choices kept, const holding_choices *before, const option *options,
                                   int option_count)
{
    arena scratch = {0};
    int room = kept.count + before->count * option_count;
    choice *lists[2] = {ARENA_NEW(&scratch, choice, room), ARENA_NEW(&scratch, choice, room)};
    for (int k = 0; k < option_count; k++) {
        kept.count = merge_choices(&kept, before, &options[k], lists[k % 2]);
        kept.choices = lists[k % 2];
    }
    int count = (int)min64(kept.count, max64(FRONTIER_BUDGET / kept.streams->count, MIN_FRONTIER));
    choice *thinned = ARENA_NEW(a, choice, count);
    for (int k = 0; k < count; k++)
        thinned[k] = kept.choices[k ? (int64_t)k * (kept.count - 1) / (count - 1) : 0];
    arena_free(&scratch);
    return (holding_choices){kept.streams, count, thinned};
}

/* Drops the options that another matches in both room and visits; of equals, the first stays. */
static int drop_beaten(option *options, int count)
{
    int kept = 0;
    for (int k = 0; k < count; k++) {
        const option *o = &options[k];
        bool beaten = false;
        for (int other = 0; other < count && !beaten; other++) {
            const option *p = &options[other];
            beaten = (other < kept || other > k) && p->bytes <= o->bytes && p->visits <= o->visits &&
                     (other < kept || p->bytes < o->bytes || p->visits < o->visits);
        }
        if (!beaten)
            options[kept++] = *o;
    }
    return kept;
}

/* The choices for the written array in which one buffer holds all its old values, so that each is loaded once. */
static holding_choices add_primed_choices(arena *a, holding_choices kept, const holding_choices *start,
                                          const option *outputs, int count)
{
    const stream_list *streams = kept.streams;
    option *primed = ARENA_COPY(a, outputs, count);
    for (int k = 0; k < count; k++)
        primed[k].primed = true;
    const holding_choices written = add_options(a, (holding_choices){streams, 0, NULL}, start, primed, count);

    const option old = {.stream = 1,
                        .bytes = (long double)streams->old_elements * streams->streams[0].element_bytes,
                        .visits = streams->old_elements};
    return add_options(a, kept, &written, ARENA_COPY(a, &old, 1), 1);
}

const holding_choices *model_choices(arena *a, const model *m, const schedule *s)
{
    static const choice empty = {0};
    const stream_list *streams = m->streams;
    const grid *grids = grids_of(a, m->space, s);
    int deepest = s->loop_count + streams->nest->loop_count;
    const holding_choices none = {streams, 0, NULL};
    holding_choices all = {streams, 1, &empty}, before_array = all;
    option *listed = ARENA_NEW(a, option, 2 * deepest + 3);
    for (int k = 0, first = 0; k < streams->count; k++) {
        const stream *now = &streams->streams[k];
        if (k <= 1 || now->array != now[-1].array) {
            first = k;
            before_array = all;
        }
        int count = drop_beaten(listed, list_options(m, k, grids, deepest, listed));
        all = add_options(a, none, &all, ARENA_COPY(a, listed, count), count);
        const streamed_array *of = &streams->arrays[now->array];
        if (k > first && k - first + 1 == of->read_streams) {
            option shared = {first, 0, false, (long double)of->elements * now->element_bytes, of->elements, false};
            all = add_options(a, all, &before_array, ARENA_COPY(a, &shared, 1), 1);
        }
        if (streams->old_elements > 0 && k == streams->arrays[0].read_streams) {
            count = drop_beaten(listed, list_options(m, 0, grids, deepest, listed));
            all = add_primed_choices(a, all, &(holding_choices){streams, 1, &empty}, listed, count);
        }
    }
    return ARENA_COPY(a, &all, 1);
}

static int64_t saturated(long double bytes)
{
    return bytes < (long double)INT64_MAX ? (int64_t)bytes : INT64_MAX;
}

bool choices_fit(const holding_choices *choices, int64_t capacity_bytes, hbltile_diag *diag)
{
    const nest *n = choices->streams->nest;
    int64_t least = saturated(choices->choices[0].bytes);
    if (choices->choices[0].bytes <= (long double)capacity_bytes)
        return true;
    return DIAG_FAIL(diag, HBLTILE_INVALID, n->at,
                     "a fast memory of %" PRId64 " bytes cannot hold %s of '%s', which takes %" PRId64, capacity_bytes,
                     least > choices->streams->point_bytes ? "the least tile that the rules allow" : "one iteration",
                     n->name, least);
}

static const choice *best_choice(const holding_choices *choices, int64_t capacity_bytes)
{
    int count = choices->count;
    while (count > 0 && choices->choices[count - 1].bytes > (long double)capacity_bytes)
        count--;
    return count ? &choices->choices[count - 1] : NULL;
}

long double choices_cost(const holding_choices *choices, int64_t capacity_bytes)
{
    const choice *best = best_choice(choices, capacity_bytes);
    return best ? best->cost : HUGE_VALL;
}

long double choices_least_cost(const holding_choices *choices)
{
    return choices->choices[choices->count - 1].cost;
}

traffic traffic_none(arena *a, const nest *n, int64_t capacity_bytes)
{
    const array *arrays[NEST_MAX_REFERENCES];
    int place[NEST_MAX_REFERENCES];
    traffic t = {.capacity_bytes = capacity_bytes, .array_count = nest_arrays(n, arrays, place)};
    t.arrays = ARENA_NEW(a, array_traffic, t.array_count);
    for (int k = 0; k < t.array_count; k++)
        t.arrays[k].array = arrays[k];
    return t;
}

traffic choices_traffic(arena *a, const holding_choices *choices, int64_t capacity_bytes)
{
    const stream_list *streams = choices->streams;
    const choice *best = best_choice(choices, capacity_bytes);
    traffic t = traffic_none(a, streams->nest, capacity_bytes);
    for (const choice *c = best; c->option; c = c->before)
        t.holding_count++;
    t.holdings = ARENA_NEW(a, holding, t.holding_count);
    holding *next = t.holdings + t.holding_count;
    for (const choice *c = best; c->option; c = c->before) {
        const option *o = c->option;
        const stream *s = &streams->streams[o->stream];
        int64_t loads = saturated(loads_of(streams, o) * s->element_bytes);
        int64_t stores = saturated(stores_of(o) * s->element_bytes);
        array_traffic *of = &t.arrays[s->array];
        of->load_bytes = saturating_add(of->load_bytes, loads);
        of->store_bytes = saturating_add(of->store_bytes, stores);
        t.total_bytes = saturating_add(t.total_bytes, saturating_add(loads, stores));
        *--next = (holding){s->references[0], o->depth, o->slides, saturated(o->bytes)};
    }
    return t;
}

model model_make(arena *a, const stream_list *streams, const schedule *forms, const tile_rules *rules)
{
    const space *sp = space_make(a, streams->nest, forms, rules);
    return (model){streams, sp, footprints_make(a, sp, streams), rules && rules->double_buffer};
}

bool traffic_of_schedule(arena *a, const nest *n, const schedule *s, const tile_rules *rules, int level_count,
                         const int64_t *capacity_bytes, traffic *levels, hbltile_diag *diag)
{
    const stream_list *streams = streams_of(a, n);
    const holding_choices *choices = NULL;
    if (streams->points > 0) {
        model m = model_make(a, streams, s, rules);
        choices = model_choices(a, &m, s);
    }
    for (int level = 0; level < level_count; level++) {
        int64_t capacity = capacity_bytes[level];
        if (choices && !choices_fit(choices, capacity, diag))
            return false;
        levels[level] = choices ? choices_traffic(a, choices, capacity) : traffic_none(a, n, capacity);
    }
    return true;
}

int traffic_tile_depth(const traffic *level)
{
    holding largest = {0};
    for (int k = 0; k < level->holding_count; k++)
        if (level->holdings[k].bytes > largest.bytes)
            largest = level->holdings[k];
    return largest.depth;
}
