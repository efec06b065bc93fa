/* Traffic is far from convex in the choice of holdings, so a coarse grid of steps is tried in full. Then the best
 * points try their neighbours, at ever shorter distances. */
#include "opt/fusion/ideal/frontier.h"

#include <math.h>

enum {
    BUCKETS_PER_OCTAVE = 16, /* of room. Each keeps one point, which gives away at most 4% of the room */
    OCTAVES = 63,
    BUCKETS = BUCKETS_PER_OCTAVE * OCTAVES,
    GRID_POINTS = 96, /* for each tree */
    ROUNDS = 6
};

typedef struct {
    tree_list trees;
    const tree_model *models[TREES_MAX];
    bool matters[TREES_MAX][TREE_MAX_BANDS];
    int tree; /* that is being tried */
    frontier_point buckets[BUCKETS];
    bool is_filled[BUCKETS];
} search;

/* A power of two is the top of its bucket, since capacities mostly are such. */
static void enter(void *context, const tree_setting *setting, tree_cost cost)
{
    search *s = context;
    const double place = ceil(log2(fmax(cost.room_bytes, 1)) * BUCKETS_PER_OCTAVE);
    if (!(place < BUCKETS) || !isfinite(cost.traffic_bytes))
        return;
    const int b = (int)place;
    const tree_cost known = s->buckets[b].cost;
    if (s->is_filled[b] && (known.traffic_bytes < cost.traffic_bytes ||
                            (known.traffic_bytes == cost.traffic_bytes && known.room_bytes <= cost.room_bytes)))
        return;
    s->buckets[b] = (frontier_point){cost, s->tree, *setting};
    s->is_filled[b] = true;
}

/* The shortest step that makes as few slabs. */
static double even_step(double extent, double step)
{
    return ceil(extent / ceil(extent / fmin(fmax(step, 1), extent)));
}

static double extent_of(const search *s, int band)
{
    return (double)s->trees.items[s->tree].bands[band].index.extent;
}

static void try_grid(search *s, tree_setting setting, int band, double ratio)
{
    if (band == s->trees.items[s->tree].band_count) {
        tree_visit_choices(s->models[s->tree], setting, enter, s);
        return;
    }
    const double extent = extent_of(s, band);
    const int notches = s->matters[s->tree][band] ? (int)fmax(round(log(extent) / log(ratio)), 1) : 0;
    for (int k = 0; k <= notches; k++) {
        setting.steps[band] = k ? even_step(extent, round(pow(extent, (double)k / notches))) : 1;
        try_grid(s, setting, band + 1, ratio);
    }
}

/* The least ratio between neighbouring steps at which the grid is small enough. */
static double grid_ratio(const search *s)
{
    for (int bits = 1;; bits++) {
        double points = 1;
        for (int band = 0; band < s->trees.items[s->tree].band_count; band++)
            points *= s->matters[s->tree][band] ? 1 + fmax(round(log2(extent_of(s, band)) / bits), 1) : 1;
        if (points <= GRID_POINTS || bits == OCTAVES)
            return exp2(bits);
    }
}

static double moved_step(double extent, double step, double ratio)
{
    if (ratio < 1)
        return even_step(extent, fmin(round(step * ratio), step - 1));
    const double slabs = ceil(extent / step);
    return fmax(even_step(extent, round(step * ratio)), slabs > 1 ? ceil(extent / (slabs - 1)) : extent);
}

static void try_neighbours(search *s, frontier_point from, double ratio, bool chooses)
{
    s->tree = from.tree;
    for (int band = 0; band < s->trees.items[s->tree].band_count; band++)
        for (int side = 0; side < 2 && s->matters[s->tree][band]; side++) {
            tree_setting next = from.setting;
            next.steps[band] = moved_step(extent_of(s, band), next.steps[band], side ? ratio : 1 / ratio);
            if (next.steps[band] == from.setting.steps[band])
                continue;
            if (chooses)
                tree_visit_choices(s->models[s->tree], next, enter, s);
            else
                enter(s, &next, tree_cost_of(s->models[s->tree], &next));
        }
}

/* Going up, so that a good point can climb through many buckets in one round. Of so many buckets, the best tries. */
static void refine(search *s, double ratio, int width, bool chooses)
{
    double least = INFINITY;
    for (int top = 0; top < BUCKETS; top += width) {
        const frontier_point *best = NULL;
        for (int b = top < width ? 0 : top - width + 1; b <= top; b++)
            if (s->is_filled[b] && s->buckets[b].cost.traffic_bytes < least) {
                best = &s->buckets[b];
                least = best->cost.traffic_bytes;
            }
        if (best)
            try_neighbours(s, *best, ratio, chooses);
    }
}

frontier frontier_find(arena *a, const lifetimes *l, const kept_set *kept, int first, int last)
{
    arena scratch = {0};
    search *s = ARENA_NEW(&scratch, search, 1);
    trees_list(&scratch, l, first, last, &s->trees);
    for (s->tree = 0; s->tree < s->trees.count; s->tree++) {
        const draft_group *d = &s->trees.items[s->tree];
        s->models[s->tree] = tree_model_make(&scratch, l, kept, first, last, d);
        for (int band = 0; s->models[s->tree] && band < d->band_count; band++)
            s->matters[s->tree][band] = tree_step_matters(s->models[s->tree], band);
        if (s->models[s->tree])
            try_grid(s, (tree_setting){0}, 0, grid_ratio(s));
    }

    static const struct {
        double octaves;
        int width;
    } rounds[ROUNDS] = {{1, 16}, {1, 8}, {0.5, 8}, {0.25, 4}, {0.125, 2}, {0.0625, 1}};
    for (int r = 0; r < ROUNDS; r++)
        refine(s, exp2(rounds[r].octaves), rounds[r].width, r < ROUNDS / 2);

    frontier f = {0, s->buckets};
    for (int b = 0; b < BUCKETS; b++)
        if (s->is_filled[b] &&
            (!f.count || s->buckets[b].cost.traffic_bytes < f.points[f.count - 1].cost.traffic_bytes))
            f.points[f.count++] = s->buckets[b];
    f.points = ARENA_COPY(a, f.points, f.count);
    arena_free(&scratch);
    return f;
}

const frontier_point *frontier_best(const frontier *f, double room_bytes)
{
    int fit = 0, beyond = f->count;
    while (fit < beyond) {
        const int middle = (fit + beyond) / 2;
        if (f->points[middle].cost.room_bytes <= room_bytes)
            fit = middle + 1;
        else
            beyond = middle;
    }
    return fit ? &f->points[fit - 1] : NULL;
}
