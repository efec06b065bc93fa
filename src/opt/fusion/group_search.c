/* From the outside in. Each axis of the largest array that statements share gives a band. With a first guess of its
 * step, the search goes on inside it, and once the tree is known it changes one step at a time. */
#include "opt/fusion/group_search.h"

#include "base/integer.h"

#include <math.h>
#include <string.h>

enum {
    MAX_STEPS = 64,
    MAX_INNER_SEEDS = 4,
    REUSING_STEP = 64, /* rows of a product that repay reading its other operand again */
    VECTOR_STEP = 16,  /* longer steps are multiples of this, so that any vector unit fills its lanes */
    FRINGE_RATIO = 16  /* of the seed's tile to one that is not worth fusing */
};

static const double MIN_GAIN = 0.06;       /* of the modelled time, below which the model cannot be trusted */
static const double MIN_INNER_GAIN = 0.01; /* an inner band only adds calls, so it needs less */
static const double NEAR_TIE = 0.02;
/* Where nothing is read again, short slabs overlap memory with arithmetic better than the model knows. On rows of 768
 * to 1,000 floats, 8 or 16 of them ran 5 to 30% faster than the model's 48 or 64. */
static const double STREAMING_SLACK = 0.03;
/* Savings on different statements compare only roughly. Within this share, the group that leaves fewer arrays wins. */
static const double LARGER_GROUP_MARGIN = 0.12;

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
        if (most >= VECTOR_STEP && (extent % step || step > 2 * VECTOR_STEP))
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
    for (int worse = 0; tried < count && worse < 4; tried++) {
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

/* Numbers the band that the members have just got, and chooses all that lies inside it. Returns the draft's time. */
static double complete_band(const searcher *s, draft_group *d, member_range inside, int depth, loop index)
{
    const int b = d->band_count++;
    d->bands[b].index = index;
    for (int place = inside.first; place < inside.end; place++)
        d->members[place].bands[depth] = b;
    choose_step(s, d, b, NEAR_TIE);

    if (depth + 1 < GROUP_MAX_DEPTH) {
        if (d->bands[b].step < REUSING_STEP && REUSING_STEP < index.extent && reuses_across(d, inside, depth))
            d->bands[b].step = REUSING_STEP;
        add_inner_bands(s, d, inside, depth + 1);
    }

    double seconds = choose_step(s, d, b, reuses_across(d, inside, depth) ? 0 : STREAMING_SLACK);
    for (int inner = b + 1; inner < d->band_count; inner++)
        seconds = choose_step(s, d, inner, 0);
    return seconds;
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

static void add_variants(const searcher *s, const draft_group *d, band_request request, band_list *list)
{
    const double heavy = (double)private_cache(s->machine)->bytes / 2;
    const struct {
        double heavy_bytes;
        bool allows_halos;
    } variants[] = {{INFINITY, false}, {heavy, false}, {heavy, true}};

    for (size_t v = 0; v < sizeof variants / sizeof *variants; v++) {
        request.heavy_bytes = variants[v].heavy_bytes;
        request.allows_halos = variants[v].allows_halos;
        found_band found;
        bool is_new = band_find(s->arena, d, &request, &found);
        for (int known = 0; is_new && known < list->count; known++)
            is_new = !same_band(&list->items[known], &found, request.depth);
        if (is_new && found.index.extent > 1)
            *ARENA_PUSH(s->arena, list->items, list->count) = found;
    }
}

/* They grow from the first statement that makes or reads the seed, and is in no band yet at this depth. */
static band_list bands_of_seed(const searcher *s, const draft_group *d, member_range among, int depth, const value *seed)
{
    band_list list = {0};
    for (int place = among.first; place < among.end; place++) {
        const member *m = &d->members[place];
        const nest *n = m->of->nest;
        for (int r = 0; m->depth == depth && m->of->can_be_leaf && r < n->reference_count; r++) {
            if (n->references[r].value != seed)
                continue;
            band_request request = {.among = among, .depth = depth, .place = place};
            request.large_bytes = member_tile_bytes(d, m, r, depth) / FRINGE_RATIO;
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
        const draft_group from = *d;
        double least = (1 - MIN_INNER_GAIN) * seconds_of(s, d);
        for (const found_band *found = list.items; found != list.items + list.count; found++) {
            draft_group next = from;
            next.members = ARENA_COPY(s->arena, from.members, from.count);
            memcpy(&next.members[among.first], found->members, (size_t)(among.end - among.first) * sizeof(member));
            const member_range inside = {among.first + found->inside.first, among.first + found->inside.end};
            const double seconds = complete_band(s, &next, inside, depth, found->index);
            if (seconds < least) {
                least = seconds;
                *d = next;
            }
        }
    }
}

static chosen_group complete_group(const searcher *s, const draft_group *all, const found_band *found)
{
    const int count = found->inside.end - found->inside.first;
    chosen_group made = {.outermost = *found, .draft = {.fusion = all->fusion, .count = count}};
    draft_group *d = &made.draft;
    d->members = ARENA_COPY(s->arena, &found->members[found->inside.first], count);
    for (int place = 0; place < count; place++)
        d->members[place].depth = 0;
    made.unfused_seconds = seconds_of(s, d);

    for (int place = 0; place < count; place++)
        d->members[place].depth = 1;
    complete_band(s, d, (member_range){0, count}, 0, found->index);
    made.cost = group_cost_of(d, s->machine, s->threads);
    return made;
}

/* Whether a buffer stands for an array that no cache could hold. Any gain in time is then enough. */
static bool spares_memory(const searcher *s, const draft_group *d)
{
    storage of_member[GROUP_MAX_STATEMENTS];
    draft_storage(d, of_member);
    const double last_cache = (double)s->machine->caches[s->machine->cache_count - 1].bytes;
    for (int place = 0; place < d->count; place++) {
        const bool is_finished = d->members[of_member[place].last].of->finishes == member_result(&d->members[place]);
        if (of_member[place].depth && !is_finished && member_tile_bytes(d, &d->members[place], 0, 0) > last_cache)
            return true;
    }
    return false;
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

bool group_search(arena *a, const draft_group *all, member_range among, const value *seed, const machine *m, int threads,
                  table *tried, chosen_group *chosen)
{
    const searcher s = {a, m, threads};
    const band_list list = bands_of_seed(&s, all, among, 0, seed);
    double most_saved = 0;
    for (const found_band *found = list.items; found != list.items + list.count; found++) {
        if (!is_first_trial(tried, found))
            continue;
        const chosen_group own = complete_group(&s, all, found);
        const double saved = own.unfused_seconds - own.cost.seconds;
        const bool pays = saved > MIN_GAIN * own.unfused_seconds || spares_memory(&s, &own.draft);
        const int more = most_saved > 0 ? own.draft.count - chosen->draft.count : 0;
        const double margin = more > 0 ? 1 - LARGER_GROUP_MARGIN : more < 0 ? 1 + LARGER_GROUP_MARGIN : 1;
        if (pays && saved > margin * most_saved) {
            most_saved = saved;
            *chosen = own;
        }
    }
    return most_saved > 0;
}
