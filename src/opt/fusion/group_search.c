/* From the outside in. Each axis of the largest array that statements share gives a band. With a first guess of its
 * step, the search goes on inside it, and once the tree is known it changes one step at a time. */
#include "opt/fusion/group_search.h"

#include "base/integer.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_STEPS = 64,
    MAX_WORSE_STEPS = 3, /* in a row, after which longer ones are not tried */
    MAX_INNER_SEEDS = 4,
    MAX_OUTERMOST_TRIALS = 3, /* that are completed; then so many at the next depth, and one at each further */
    MAX_SECOND_TRIALS = 2,
    LONG_BAND = 16,      /* members */
    MAX_LONG_TRIALS = 6, /* in which one statement takes part */
    REUSING_STEP = 64,   /* rows of a product that repay reading its other operand again */
    VECTOR_STEP = 16     /* longer steps are multiples of this, so that any vector unit fills its lanes */
};

static const double MIN_GAIN = 0.06;       /* of the modelled time, below which the model cannot be trusted */
static const double MIN_INNER_GAIN = 0.01; /* an inner band only adds calls, so it needs less */
static const double NEAR_TIE = 0.02;
/* Where nothing is read again, short slabs overlap memory with arithmetic better than the model knows. On rows of 768
 * to 1,000 floats, 8 or 16 of them ran 5 to 30% faster than the model's 48 or 64. */
static const double STREAMING_SLACK = 0.03;
/* Savings on different statements compare only roughly. Within this share, the group that leaves fewer arrays wins. */
static const double LARGER_GROUP_MARGIN = 0.12;
static const double SPARING_MARGIN = 0.5; /* of the savings that suffice if one more array never reaches memory */

typedef struct {
    arena *arena;
    const machine *machine;
    int threads;
} searcher;

static const cache_level *private_cache(const machine *m)
{
    return &m->caches[m->cache_count > 1];
}

double group_min_seed_bytes(const machine *m)
{
    return (double)private_cache(m)->bytes / 2;
}

static double seconds_of(const searcher *s, const draft_group *d)
{
    return group_cost_of(d, s->machine, s->threads).seconds;
}

/* 1, 2, 3, 4, 6, 8, 12 and so on, each shortened to cut the extent as evenly as its number of slabs allows. */
static int list_steps(int64_t extent, int64_t *steps)
{
    int count = 0;
    for (int64_t most = 1; most < extent && count < MAX_STEPS;) {
        int64_t step = ceil_div(extent, ceil_div(extent, most));
        if (most >= VECTOR_STEP && (extent % step || step > INT64_C(2) * VECTOR_STEP))
            step = min64(round_up(step, VECTOR_STEP), most);
        if (!count || step > steps[count - 1])
            steps[count++] = step;
        most = most & (most - 1) ? most / 3 * 4 : max64(most / 2 * 3, most + 1);
    }
    return count;
}

/* Gives the band its best step. With `slack`, that is the least one whose time is within that share of the best. */
static double choose_step(const searcher *s, draft_group *d, int b, double slack)
{
    int64_t steps[MAX_STEPS];
    double seconds[MAX_STEPS], least = INFINITY;
    const int count = list_steps(d->bands[b].index.extent, steps);
    int tried = 0;
    for (int worse = 0; tried < count && worse < MAX_WORSE_STEPS; tried++) {
        d->bands[b].step = steps[tried];
        seconds[tried] = seconds_of(s, d);
        worse = seconds[tried] > least ? worse + 1 : 0;
        least = fmin(least, seconds[tried]);
    }

    while (tried--)
        if (seconds[tried] <= least * (1 + slack))
            d->bands[b].step = steps[tried];
    return seconds_of(s, d);
}

/* Whether some member of the band is a product that reads a whole operand again for each slab. */
static bool reuses_across(const draft_group *d, member_range inside, int depth)
{
    for (const member *m = &d->members[inside.first]; m < &d->members[inside.end]; m++) {
        const nest *n = m->of->nest;
        for (int r = 1; r < n->reference_count; r++)
            if (!(reference_loops(&n->references[r]) & LOOP_BIT(m->windows[depth].loop)) &&
                member_tile_bytes(d, m, r, depth) > REUSING_STEP * REUSING_STEP &&
                (reference_loops(&n->references[r]) & ~reference_loops(&n->references[0])))
                return true;
    }
    return false;
}

static void add_inner_bands(const searcher *s, draft_group *d, member_range among, int depth);

/* A band that has a first step, but nothing inside it yet. */
typedef struct {
    const found_band *found;
    draft_group draft;
    member_range inside; /* in the draft */
    int number;
    double seconds, unfused_seconds; /* with the band, and without it */
} trial;

static trial start_trial(const searcher *s, const found_band *found, draft_group d, member_range inside, int depth,
                         double unfused_seconds)
{
    trial t = {found, d, inside, d.band_count, 0, unfused_seconds};
    t.draft.bands[t.draft.band_count++].index = found->index;
    for (int place = inside.first; place < inside.end; place++)
        t.draft.members[place].bands[depth] = t.number;
    t.seconds = choose_step(s, &t.draft, t.number, NEAR_TIE);
    return t;
}

/* A band may gain nothing by itself, as that over the heads of attention does, and still hold the best bands inside it.
 * So those with more members rank first. */
static int compare_trials(const void *left, const void *right)
{
    const trial *x = left, *y = right;
    const int more = (y->inside.end - y->inside.first) - (x->inside.end - x->inside.first);
    const double gain = (y->unfused_seconds - y->seconds) - (x->unfused_seconds - x->seconds);
    return more ? more : gain != 0 ? (gain > 0) - (gain < 0) : (int)(x->found - y->found);
}

/* Sorts the trials, and gives how many are worth completing: the first few, and the one that gains most as it is. */
static int shortlist(trial *trials, int count, int most)
{
    if (count <= most)
        return count;
    qsort(trials, (size_t)count, sizeof *trials, compare_trials);
    trial *last = &trials[most - 1];
    const trial *best = trials;
    for (const trial *t = trials; t < trials + count; t++)
        if (t->unfused_seconds - t->seconds > best->unfused_seconds - best->seconds)
            best = t;
    if (best > last)
        *last = *best;
    return most;
}

/* Chooses all that lies inside the band, and then each step again. */
static void complete_trial(const searcher *s, trial *t, int depth)
{
    draft_group *d = &t->draft;
    band *own = &d->bands[t->number];
    const bool reuses = reuses_across(d, t->inside, depth);
    if (depth + 1 < GROUP_MAX_DEPTH) {
        if (reuses && own->step < REUSING_STEP && REUSING_STEP < own->index.extent)
            own->step = REUSING_STEP;
        add_inner_bands(s, d, t->inside, depth + 1);
    }

    t->seconds = choose_step(s, d, t->number, reuses ? 0 : STREAMING_SLACK);
    for (int inner = t->number + 1; inner < d->band_count; inner++)
        t->seconds = choose_step(s, d, inner, 0);
}

/* The distinct bands that cut an axis of the seed. */
typedef struct {
    int count;
    found_band *items;
} band_list;

static bool same_band(const found_band *one, const found_band *other, int depth)
{
    if (one->inside.first != other->inside.first || one->inside.end != other->inside.end)
        return false;
    for (int place = one->inside.first; place < one->inside.end; place++)
        if (one->members[place].of != other->members[place].of ||
            one->members[place].windows[depth].loop != other->members[place].windows[depth].loop)
            return false;
    return true;
}

static bool has_halo(const found_band *found)
{
    for (const member *m = &found->members[found->inside.first]; m < &found->members[found->inside.end]; m++)
        if (m->windows[0].before + m->windows[0].after >= m->windows[0].scale)
            return true;
    return false;
}

static void add_variants(const searcher *s, const draft_group *d, band_request request, band_list *list)
{
    const double heavy = (double)private_cache(s->machine)->bytes / 2;
    const struct {
        double heavy_bytes;
        bool allows_halos, is_short;
    } variants[] = {{INFINITY, false, false}, {heavy, false, false}, {heavy, true, false}, {heavy, true, true}};

    for (size_t v = 0; v < sizeof variants / sizeof *variants - (request.depth > 0); v++) {
        request.heavy_bytes = variants[v].heavy_bytes;
        request.allows_halos = variants[v].allows_halos;
        request.is_short = variants[v].is_short;
        found_band found;
        bool is_new = band_find(s->arena, d, &request, &found) && (!request.is_short || has_halo(&found));
        for (int known = 0; is_new && known < list->count; known++)
            is_new = !same_band(&list->items[known], &found, request.depth);
        if (is_new && found.index.extent > 1)
            *ARENA_PUSH(s->arena, list->items, list->count) = found;
    }
}

/* They grow from the first statement that makes or reads the seed, and is in no band yet at this depth. */
static band_list bands_of_seed(const searcher *s, const draft_group *d, member_range among, int depth,
                               const value *seed)
{
    band_list list = {0};
    for (int place = among.first; place < among.end; place++) {
        const member *m = &d->members[place];
        const nest *n = m->of->nest;
        for (int r = 0; m->depth == depth && m->of->can_be_leaf && r < n->reference_count; r++) {
            if (n->references[r].value != seed)
                continue;
            band_request request = {.among = among, .depth = depth, .place = place};
            request.is_over_blocks = s->machine->gpu && depth == 0;
            request.seed_bytes = member_tile_bytes(d, m, r, depth);
            for (int axis = 0; axis < seed->array->rank; axis++) {
                request.loop = affine_lone_loop(&n->references[r].subscripts[axis]);
                if (request.loop >= 0)
                    add_variants(s, d, request, &list);
            }
            return list;
        }
    }
    return list;
}

static bool is_listed(const value *const *list, int count, const value *v)
{
    for (int k = 0; k < count; k++)
        if (list[k] == v)
            return true;
    return false;
}

/* The value with the largest tile that two statements of this depth share, or NULL if that is small. */
static const value *inner_seed(const searcher *s, const draft_group *d, member_range among, int depth,
                               const value *const *tried, int tried_count)
{
    const value *seed = NULL;
    double largest = group_min_seed_bytes(s->machine) / 4;
    for (const member *m = &d->members[among.first]; m < &d->members[among.end]; m++)
        for (int r = 0; m->depth == depth && r < m->of->nest->reference_count; r++) {
            const value *v = m->of->nest->references[r].value;
            const double bytes = member_tile_bytes(d, m, r, depth);
            for (const member *later = m + 1; later < &d->members[among.end] && bytes > largest; later++)
                if (later->depth == depth && member_uses(later, v) && !is_listed(tried, tried_count, v)) {
                    seed = v;
                    largest = bytes;
                }
        }
    return seed;
}

static void add_inner_bands(const searcher *s, draft_group *d, member_range among, int depth)
{
    const value *tried[MAX_INNER_SEEDS];
    for (int seeds = 0; seeds < MAX_INNER_SEEDS && d->band_count < GROUP_MAX_BANDS; seeds++) {
        tried[seeds] = inner_seed(s, d, among, depth, tried, seeds);
        if (!tried[seeds])
            return;

        const band_list list = bands_of_seed(s, d, among, depth, tried[seeds]);
        const double unfused = seconds_of(s, d);
        trial *trials = ARENA_NEW(s->arena, trial, list.count);
        for (int k = 0; k < list.count; k++) {
            const found_band *found = &list.items[k];
            draft_group next = *d;
            next.members = ARENA_COPY(s->arena, d->members, d->count);
            memcpy(&next.members[among.first], found->members, (size_t)(among.end - among.first) * sizeof(member));
            const member_range inside = {among.first + found->inside.first, among.first + found->inside.end};
            trials[k] = start_trial(s, found, next, inside, depth, unfused);
        }

        double least = (1 - MIN_INNER_GAIN) * unfused;
        const int count = shortlist(trials, list.count, depth == 1 ? MAX_SECOND_TRIALS : 1);
        for (trial *t = trials; t < trials + count; t++) {
            complete_trial(s, t, depth);
            if (t->seconds < least) {
                least = t->seconds;
                *d = t->draft;
            }
        }
    }
}

/* Its draft has only the band's members. */
static trial start_outermost(const searcher *s, const draft_group *all, const found_band *found)
{
    draft_group d = {.fusion = all->fusion, .count = found->inside.end - found->inside.first};
    d.members = ARENA_COPY(s->arena, &found->members[found->inside.first], d.count);
    for (int place = 0; place < d.count; place++)
        d.members[place].depth = 0;
    const double unfused = seconds_of(s, &d);

    for (int place = 0; place < d.count; place++)
        d.members[place].depth = 1;
    return start_trial(s, found, d, (member_range){0, d.count}, 0, unfused);
}

/* The buffers that stand for arrays which no cache could hold. With one, any gain in time is enough. */
static int count_spared_arrays(const searcher *s, const draft_group *d)
{
    storage of_member[GROUP_MAX_STATEMENTS];
    draft_storage(d, of_member);
    const double last_cache = (double)s->machine->caches[s->machine->cache_count - 1].bytes;
    int count = 0;
    for (int place = 0; place < d->count; place++) {
        const bool is_finished = d->members[of_member[place].last].of->finishes == member_result(&d->members[place]);
        count += of_member[place].depth && !is_finished && member_tile_bytes(d, &d->members[place], 0, 0) > last_cache;
    }
    return count;
}

/* Many seeds lead to one band. If it comes up again, it did not pay. */
static bool is_first_trial(table *tried, const found_band *found)
{
    int key[2 * GROUP_MAX_STATEMENTS], length = 0;
    for (int place = found->inside.first; place < found->inside.end; place++) {
        key[length++] = found->members[place].of->time;
        key[length++] = found->members[place].windows[0].loop;
    }
    void **slot = table_slot(tried, key, (size_t)length * sizeof *key);
    const bool is_first = !*slot;
    *slot = tried;
    return is_first;
}

/* Along a chain of layers, each seed starts a long band that differs from the last one by a few members. Trying them
 * all would take the square of the chain's length. */
static bool is_well_trodden(table *tried, const found_band *found)
{
    const int count = found->inside.end - found->inside.first;
    int trodden = 0;
    for (int place = found->inside.first; count >= LONG_BAND && place < found->inside.end; place++) {
        const int *time = &found->members[place].of->time;
        void **slot = table_slot(tried, time, sizeof *time);
        int *trials = *slot = *slot ? *slot : ARENA_NEW(tried->arena, int, 1);
        trodden += ++*trials > MAX_LONG_TRIALS;
    }
    return 4 * trodden > 3 * count;
}

bool group_search(arena *a, const draft_group *all, member_range among, const value *seed, const machine *m,
                  int threads, table *tried, chosen_group *chosen)
{
    const searcher s = {a, m, threads};
    const band_list list = bands_of_seed(&s, all, among, 0, seed);
    trial *trials = ARENA_NEW(a, trial, list.count);
    int count = 0;
    for (const found_band *found = list.items; found != list.items + list.count; found++)
        if (is_first_trial(tried, found) && !is_well_trodden(tried, found))
            trials[count++] = start_outermost(&s, all, found);

    double most_saved = 0;
    int most_spared = 0;
    count = shortlist(trials, count, MAX_OUTERMOST_TRIALS);
    for (trial *t = trials; t < trials + count; t++) {
        complete_trial(&s, t, 0);
        const double saved = t->unfused_seconds - t->seconds;
        const int spared = count_spared_arrays(&s, &t->draft);
        const bool pays = saved > MIN_GAIN * t->unfused_seconds || spared;
        const int more = most_saved > 0 ? t->draft.count - chosen->draft.count : 0;
        double margin = 1 - LARGER_GROUP_MARGIN * ((more > 0) - (more < 0));
        if (spared != most_spared)
            margin = spared > most_spared ? SPARING_MARGIN : 1 / SPARING_MARGIN;
        if (pays && saved > margin * most_saved) {
            most_saved = saved;
            most_spared = spared;
            *chosen = (chosen_group){*t->found, t->draft, group_cost_of(&t->draft, m, threads)};
        }
    }
    return most_saved > 0;
}
