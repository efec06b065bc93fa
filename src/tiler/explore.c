#include "tiler/explore.h"

#include "base/integer.h"
#include "base/random.h"
#include "hbl/dual_tile.h"
#include "loopnest/counting/region.h"
#include "tiler/search.h"

#include <math.h>
#include <string.h>

enum { PERMUTED_STREAMS = 4, FINALISTS = 4 };

/* A rough sizing that is this much worse than the best, as a logarithm, is not worth a fine one. */
#define FINALIST_MARGIN 0.12
/* The walk goes on from a chain that is at most this much worse than the best. */
#define WANDER_MARGIN 0.05

struct explorer {
    const model *model;
    int level_count, stream_count, link_count, dim_count;
    int64_t capacity_bytes[SEARCH_MAX_LEVELS];
    int64_t seeds[SEARCH_MAX_LEVELS][NEST_MAX_LOOPS]; /* the dual LP's tiles */
    chain_sizer *sizer;
    int pattern_count;
    chain_link *patterns; /* each is one level's links */
    chain trial, finalists[FINALISTS];
};

static chain chain_make(arena *a, const explorer *e)
{
    return (chain){ARENA_NEW(a, chain_link, e->link_count), ARENA_NEW(a, int64_t, e->link_count * e->dim_count),
                   HUGE_VAL};
}

static void chain_copy(const explorer *e, chain *to, const chain *from)
{
    memcpy(to->links, from->links, (size_t)e->link_count * sizeof *to->links);
    memcpy(to->spans, from->spans, (size_t)e->link_count * (size_t)e->dim_count * sizeof *to->spans);
    to->cost = from->cost;
}

static void add_pattern(arena *a, explorer *e, const int *order, int slide)
{
    int link_count = e->pattern_count++ * e->stream_count;
    for (int k = 0; k < e->stream_count; k++) {
        bool slides = slide != NO_SLIDE && (e->model->footprints[order[k]].slidable & LOOP_BIT(slide));
        *ARENA_PUSH(a, e->patterns, link_count) = (chain_link){0, order[k], slides ? slide : NO_SLIDE};
    }
}

static void add_permutations(arena *a, explorer *e, int *order, int from, int slide)
{
    int end = (int)min64(e->stream_count, PERMUTED_STREAMS);
    if (from == end)
        add_pattern(a, e, order, slide);
    for (int k = from; k < end; k++) {
        int first = order[from];
        order[from] = order[k];
        order[k] = first;
        add_permutations(a, e, order, from + 1, slide);
        order[k] = order[from];
        order[from] = first;
    }
}

/* Every order of the largest streams, with the others inside them, for each dimension to slide along. */
static void list_patterns(arena *a, explorer *e)
{
    const stream *streams = e->model->streams->streams;
    int order[NEST_MAX_REFERENCES] = {0};
    loop_set slidable = 0;
    for (int s = 0; s < e->stream_count; s++) {
        int k = s;
        for (; k > 0 && streams[order[k - 1]].elements < streams[s].elements; k--)
            order[k] = order[k - 1];
        order[k] = s;
        slidable |= e->model->footprints[s].slidable;
    }
    FOR_EACH_LOOP (d, slidable)
        add_permutations(a, e, order, 0, d);
    add_permutations(a, e, order, 0, NO_SLIDE);
}

explorer *explorer_make(arena *a, const model *m, int level_count)
{
    explorer *e = ARENA_NEW(a, explorer, 1);
    *e = (explorer){m, level_count, m->streams->count, level_count * m->streams->count,
                    .dim_count = m->space->dim_count};
    e->sizer = chain_sizer_make(a, m, level_count, e->capacity_bytes);
    e->trial = chain_make(a, e);
    for (int k = 0; k < FINALISTS; k++)
        e->finalists[k] = chain_make(a, e);
    list_patterns(a, e);
    return e;
}

/* The dual LP's tile in the space's dimensions. */
static void seed_level(explorer *e, int level)
{
    const space *sp = e->model->space;
    int64_t tile[NEST_MAX_LOOPS], *seed = e->seeds[level];
    hbl_dual_tile(sp->nest, e->capacity_bytes[level], tile);
    for (int d = 0; d < sp->dim_count; d++) {
        const dimension *dim = &sp->dims[d];
        seed[d] = 1;
        FOR_EACH_LOOP (l, dim->loops)
            seed[d] = dim->flat ? seed[d] * tile[l] : seed[d] + abs64(dim->form.coefficient[l]) * (tile[l] - 1);
    }
}

/* Gives the level the pattern's links and its seed tile. The levels' links are side by side, the largest first. */
static void place_pattern(const explorer *e, chain *c, int level, int pattern)
{
    for (int k = 0; k < e->stream_count; k++) {
        int j = (e->level_count - 1 - level) * e->stream_count + k;
        c->links[j] = e->patterns[pattern * e->stream_count + k];
        c->links[j].level = level;
        memcpy(&c->spans[(ptrdiff_t)j * e->dim_count], e->seeds[level], (size_t)e->dim_count * sizeof *c->spans);
    }
}

/* Keeps the finalists in order of cost, with no two that tie. */
static void enter_trial(explorer *e)
{
    for (int k = 0; k < FINALISTS; k++)
        if (fabs(e->trial.cost - e->finalists[k].cost) < 1e-12)
            return;
    for (int k = 0; k < FINALISTS; k++)
        if (e->trial.cost < e->finalists[k].cost) {
            chain displaced = e->finalists[k];
            e->finalists[k] = e->trial;
            e->trial = displaced;
        }
}

/* Tries each pattern in one level of the chain. */
static void choose_pattern(explorer *e, chain *best, int level, int64_t work)
{
    for (int k = 0; k < FINALISTS; k++)
        e->finalists[k].cost = HUGE_VAL;
    chain_sizer_grant(e->sizer, work - work / 3);
    for (int pattern = 0; pattern < e->pattern_count && !chain_sizer_spent(e->sizer); pattern++) {
        chain_copy(e, &e->trial, best);
        place_pattern(e, &e->trial, level, pattern);
        chain_size(e->sizer, &e->trial, level, EFFORT_ROUGH);
        enter_trial(e);
    }
    chain_sizer_grant(e->sizer, work / 3);
    double limit = e->finalists[0].cost + FINALIST_MARGIN;
    for (int k = 0; k < FINALISTS && e->finalists[k].cost < limit; k++) {
        chain_size(e->sizer, &e->finalists[k], level, EFFORT_FINE);
        if (e->finalists[k].cost < best->cost)
            chain_copy(e, best, &e->finalists[k]);
    }
}

/* Gives one level a random pattern in the places of its links. */
static void redraw_level(const explorer *e, chain *c, uint64_t *seed)
{
    int level = (int)random_between(seed, 0, e->level_count - 1);
    const chain_link *next = &e->patterns[random_between(seed, 0, e->pattern_count - 1) * e->stream_count];
    for (int j = 0; j < e->link_count; j++)
        if (c->links[j].level == level) {
            c->links[j] = (chain_link){level, next->stream, next->slide};
            next++;
            memcpy(&c->spans[(ptrdiff_t)j * e->dim_count], e->seeds[level], (size_t)e->dim_count * sizeof *c->spans);
        }
}

static void change_at_random(const explorer *e, chain *c, uint64_t *seed)
{
    int64_t kind = random_between(seed, 0, 3), j = random_between(seed, 0, e->link_count - 1);
    int d = (int)random_between(seed, 0, e->dim_count - 1);
    chain_link link = c->links[j];
    if (kind >= 2 && e->level_count > 1) {
        redraw_level(e, c, seed);
    } else if (kind == 1 && (e->model->footprints[link.stream].slidable & LOOP_BIT(d))) {
        c->links[j].slide = link.slide == d ? NO_SLIDE : d;
    } else {
        int64_t to = random_between(seed, max64(j - e->stream_count + 1, 0), j);
        memmove(&c->links[to + 1], &c->links[to], (size_t)(j - to) * sizeof link);
        c->links[to] = link;
    }
}

/* A seeded walk among the chains near the best. It reaches those that no choice of one pattern does: levels that
 * change together or interleave, streams that slide in different directions, and small streams held outermost. */
static void wander(explorer *e, chain *best)
{
    uint64_t seed = 0;
    chain *here = &e->finalists[0];
    chain_copy(e, here, best);
    int64_t steps = e->dim_count ? (int64_t)e->level_count * e->level_count * e->link_count * e->stream_count * 2 : 0;
    for (; steps > 0 && !chain_sizer_spent(e->sizer); steps--) {
        chain_copy(e, &e->trial, here);
        do
            change_at_random(e, &e->trial, &seed);
        while (random_between(&seed, 0, 1));
        if (memcmp(e->trial.links, here->links, (size_t)e->link_count * sizeof *here->links) == 0)
            continue;
        chain_size(e->sizer, &e->trial, EVERY_LEVEL, EFFORT_ROUGH);
        if (e->trial.cost < best->cost + WANDER_MARGIN)
            chain_copy(e, here, &e->trial);
        if (e->trial.cost < best->cost)
            chain_copy(e, best, &e->trial);
    }
}

chain explorer_search(arena *a, explorer *e, const int64_t *capacity_bytes, int64_t work)
{
    chain best = chain_make(a, e);
    for (int level = 0; level < e->level_count; level++) {
        e->capacity_bytes[level] = capacity_bytes[level];
        seed_level(e, level);
        place_pattern(e, &best, level, 0);
    }
    int64_t choosing = e->level_count == 1 ? work * 5 / 8 : work * 3 / 8, polishing = work / 8;
    for (int level = 0; level < e->level_count; level++)
        choose_pattern(e, &best, level, choosing / e->level_count);
    chain_sizer_grant(e->sizer, work - choosing - polishing);
    wander(e, &best);
    chain_sizer_grant(e->sizer, polishing);
    chain_size(e->sizer, &best, EVERY_LEVEL, EFFORT_FINE);
    return best;
}

chain explorer_refit(arena *a, explorer *e, const chain *start, const int64_t *capacity_bytes, int64_t work)
{
    chain c = chain_make(a, e);
    chain_copy(e, &c, start);
    memcpy(e->capacity_bytes, capacity_bytes, (size_t)e->level_count * sizeof *capacity_bytes);
    chain_sizer_grant(e->sizer, work);
    chain_size(e->sizer, &c, EVERY_LEVEL, EFFORT_FINE);
    return c;
}
