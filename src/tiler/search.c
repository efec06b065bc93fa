/* A local search alone may do worse with more memory. So with one level, capacities are visited in an order that does
 * not depend on which is wanted: the powers of two going up, each keeping the result before unless it finds a better;
 * then by bisection, where a midpoint takes only a result that lies between those of its ends. */
#include "tiler/search.h"

#include "base/integer.h"
#include "hbl/dual_tile.h"
#include "loopnest/counting/region.h"
#include "tiler/explore.h"

#include <assert.h>
#include <math.h>

enum {
    MAX_SPACES = 4,
    RUNGS = 64,
    SKEWING_CAPACITY = 4096,   /* fixed, because the spaces must not depend on the capacity that is wanted */
    FULL_BISECTIONS = 3,       /* further midpoints only refit the chains of their ends */
    ONE_LEVEL_WORK = 16000000, /* for each capacity that is visited; see chain_sizer_grant */
    WORK_PER_LEVEL = 24000000  /* when there are several */
};

/* Loops along other forms than the nest's own are harder to read, and must gain this factor. */
#define PLAIN_PREFERENCE 1.002L

typedef struct {
    model model;
    explorer *explorer;
} searched_space;

typedef struct {
    int space;
    chain chain;
    schedule schedule;
    int64_t capacity_bytes; /* at which it was scored; with several levels, the least */
    long double cost;       /* the product of the levels' traffic; infinite if there is no result */
} result;

typedef struct {
    arena *arena; /* for what dies with the search */
    const stream_list *streams;
    const tile_rules *rules;
    int level_count, space_count;
    searched_space spaces[MAX_SPACES]; /* the nest's own loops first */
    long double compulsory;            /* the least cost at any capacity */
    unsigned rung_count;
    result rungs[RUNGS]; /* at capacities 1, 2, 4, ... */
} searcher;

static bool same_dimensions(const space *x, const space *y)
{
    bool same = x->dim_count == y->dim_count;
    for (int d = 0; d < x->dim_count && same; d++)
        same = affine_equal(&x->dims[d].form, &y->dims[d].form);
    return same;
}

static void add_space(searcher *s, const schedule *forms)
{
    searched_space *added = &s->spaces[s->space_count];
    added->model = model_make(s->arena, s->streams, forms, s->rules);
    for (int k = 0; k < s->space_count; k++)
        if (same_dimensions(s->spaces[k].model.space, added->model.space))
            return;
    added->explorer = explorer_make(s->arena, &added->model, s->level_count);
    s->space_count++;
}

/* Whether no stream can tell the two dimensions from the digits of one. */
static bool are_interchangeable(const model *m, int x, int y)
{
    loop_set both = LOOP_BIT(x) | LOOP_BIT(y), constrained = 0;
    for (int c = 0; c < m->space->nest->constraint_count; c++)
        constrained |= affine_loops(&m->space->nest->constraints[c]);
    const dimension *dims = m->space->dims;
    bool alike = dims[x].multiple == 1 && dims[y].multiple == 1 && !((dims[x].loops | dims[y].loops) & constrained);
    for (int k = 0; k < m->streams->count && alike; k++)
        alike = !(m->footprints[k].used & both) || (m->footprints[k].together.determined & both) == both;
    return alike;
}

/* Interchangeable loops run as one, whose tiles may have any size and waste no edges. */
static void add_flat_space(searcher *s)
{
    const model *plain = &s->spaces[0].model;
    schedule forms = {0};
    int dim_count = plain->space->dim_count;
    assert(dim_count >= 0 && dim_count <= NEST_MAX_LOOPS);
    bool taken[NEST_MAX_LOOPS] = {false};
    for (int last = dim_count - 1; last >= 0; last--) {
        if (taken[last])
            continue;
        affine *form = &ARENA_PUSH(s->arena, forms.loops, forms.loop_count)->along;
        int64_t unit = 1;
        for (int d = last; d >= 0; d--) {
            const dimension *dim = &plain->space->dims[d];
            bool joins = !taken[d] && are_interchangeable(plain, d, last) &&
                         saturating_mul(unit, dim->size) <= NEST_MAX_MAGNITUDE;
            if (d < last && !joins)
                continue;
            affine_add_multiple(form, unit, &dim->form);
            unit *= dim->size;
            taken[d] = true;
        }
    }
    add_space(s, &forms);
}

static bool has_modest_range(const affine *form, const nest *n)
{
    int64_t range = 0;
    for (int l = 0; l < n->loop_count; l++)
        range = saturating_add(range, saturating_mul(abs64(form->coefficient[l]), n->loops[l].extent));
    return range <= NEST_MAX_MAGNITUDE;
}

static void add_skewed_space(searcher *s)
{
    const nest *n = s->streams->nest;
    hbl_skewed_tile tile;
    hbl_dual_skewed_tile(n, SKEWING_CAPACITY, &tile);
    schedule forms = {0};
    for (int e = 0; e < n->loop_count && tile.skewed; e++) {
        affine form = {0};
        for (int l = 0; l < n->loop_count; l++)
            form.coefficient[l] = tile.forms[e].at[l];
        if (has_modest_range(&form, n))
            ARENA_PUSH(s->arena, forms.loops, forms.loop_count)->along = form;
    }
    add_space(s, &forms);
}

/* False if the smallest capacity holds no tile at all. */
static bool searcher_start(searcher *s, int64_t least_capacity, hbltile_diag *diag)
{
    add_space(s, &(schedule){0});
    const model *plain = &s->spaces[0].model;
    schedule least_tiles = {0};
    for (int d = 0; d < plain->space->dim_count; d++)
        *ARENA_PUSH(s->arena, least_tiles.loops, least_tiles.loop_count) =
            (schedule_loop){.along = plain->space->dims[d].form, .step = plain->space->dims[d].multiple};
    const holding_choices *choices = model_choices(s->arena, plain, &least_tiles);
    if (!choices_fit(choices, least_capacity, diag))
        return false;
    s->compulsory = choices_least_cost(choices);
    add_flat_space(s);
    for (int d = 0; d < plain->space->dim_count; d++)
        if (plain->space->dims[d].multiple > 1)
            return true;
    add_skewed_space(s);
    return true;
}

static result scored(searcher *s, int space, chain c, const int64_t *capacity_bytes)
{
    const model *m = &s->spaces[space].model;
    result r = {space, c, chain_schedule(s->arena, m, &c, s->level_count * s->streams->count), capacity_bytes[0], 1};
    arena scratch = {0};
    const holding_choices *choices = model_choices(&scratch, m, &r.schedule);
    for (int level = 0; level < s->level_count; level++) {
        long double bytes = choices_cost(choices, capacity_bytes[level]);
        r.cost *= s->level_count == 1 || isinf(bytes) ? bytes : fminl(bytes + 1, 0x1p2000L);
    }
    arena_free(&scratch);
    return r;
}

/* The results that a capacity may take, and the best of them so far. */
typedef struct {
    long double least, most;
    result best;
} contest;

static void enter(contest *c, result r)
{
    long double handicap = (r.space ? PLAIN_PREFERENCE : 1) / (c->best.space ? PLAIN_PREFERENCE : 1);
    if (r.cost >= c->least && r.cost <= c->most && r.cost * handicap < c->best.cost)
        c->best = r;
}

static void enter_searches(searcher *s, contest *c, const int64_t *capacity_bytes)
{
    int64_t work = s->level_count == 1 ? ONE_LEVEL_WORK : (int64_t)WORK_PER_LEVEL * s->level_count;
    for (int k = 0; k < s->space_count; k++) {
        chain found = explorer_search(s->arena, s->spaces[k].explorer, capacity_bytes, work / s->space_count);
        enter(c, scored(s, k, found, capacity_bytes));
    }
}

static void enter_refit(searcher *s, contest *c, const result *r, int64_t capacity)
{
    if (isinf(r->cost))
        return;
    chain refitted = explorer_refit(s->arena, s->spaces[r->space].explorer, &r->chain, &capacity, ONE_LEVEL_WORK / 32);
    enter(c, scored(s, r->space, refitted, &capacity));
    enter(c, scored(s, r->space, r->chain, &capacity));
}

static int64_t rung_capacity(unsigned rung)
{
    return rung < RUNGS - 1 ? INT64_C(1) << rung : INT64_MAX;
}

static const result *rung_result(searcher *s, unsigned rung)
{
    for (; s->rung_count <= rung; s->rung_count++) {
        int64_t capacity = rung_capacity(s->rung_count);
        result below = s->rung_count ? s->rungs[s->rung_count - 1] : (result){.cost = HUGE_VALL};
        contest c = {0, below.cost, below};
        bool settled = below.cost <= s->compulsory && below.space == 0;
        if (capacity >= s->streams->point_bytes && !settled) {
            enter_searches(s, &c, &capacity);
            enter_refit(s, &c, &below, capacity);
        }
        s->rungs[s->rung_count] = c.best;
    }
    return &s->rungs[rung];
}

static result result_at(searcher *s, int64_t capacity)
{
    unsigned rung = 63U - (unsigned)__builtin_clzll((unsigned long long)capacity);
    interval known = {rung_capacity(rung), rung_capacity(rung + 1)};
    result low = *rung_result(s, rung), high = known.low < capacity ? *rung_result(s, rung + 1) : low;
    for (int depth = 0; known.low < capacity && known.low + 1 < known.high && low.cost > high.cost; depth++) {
        int64_t middle = known.low + (known.high - known.low) / 2;
        contest c = {high.cost, low.cost, low};
        if (depth < FULL_BISECTIONS || isinf(low.cost))
            enter_searches(s, &c, &middle);
        enter_refit(s, &c, &low, middle);
        enter_refit(s, &c, &high, middle);
        *(middle <= capacity ? &low : &high) = c.best;
        *(middle <= capacity ? &known.low : &known.high) = middle;
    }
    return low;
}

/* Copies a result out of the search. */
static bool deliver(arena *a, searcher *s, result r, const int64_t *capacity_bytes, schedule *best, traffic *levels,
                    hbltile_diag *diag)
{
    if (isinf(r.cost))
        return DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, s->streams->nest->at, "found no tiles of '%s' that fit",
                         s->streams->nest->name);
    *best = r.schedule;
    best->loops = ARENA_COPY(a, best->loops, best->loop_count);
    const holding_choices *choices = model_choices(s->arena, &s->spaces[r.space].model, best);
    for (int level = 0; level < s->level_count; level++) {
        levels[level] = choices_traffic(a, choices, level ? capacity_bytes[level] : r.capacity_bytes);
        levels[level].capacity_bytes = capacity_bytes[level];
    }
    return true;
}

/* Finds `count` schedules, each for `level_count` capacities. */
static bool search(arena *a, searcher *s, int count, const int64_t *capacity_bytes, schedule *best, traffic *levels,
                   hbltile_diag *diag)
{
    int64_t least = INT64_MAX;
    for (int k = 0; k < count * s->level_count; k++) {
        least = min64(least, capacity_bytes[k]);
        best[k / s->level_count] = (schedule){0};
        levels[k] = traffic_none(a, s->streams->nest, capacity_bytes[k]);
    }
    if (s->streams->points == 0)
        return true;
    if (!searcher_start(s, least, diag))
        return false;
    for (int k = 0; k < count; k++) {
        contest c = {0, HUGE_VALL, {.cost = HUGE_VALL}};
        if (s->level_count == 1)
            c.best = result_at(s, capacity_bytes[k]);
        else
            enter_searches(s, &c, capacity_bytes);
        if (!deliver(a, s, c.best, &capacity_bytes[k], &best[k], &levels[k], diag))
            return false;
    }
    return true;
}

static bool search_in_scratch(arena *a, const nest *n, const tile_rules *rules, int count, int level_count,
                              const int64_t *capacity_bytes, schedule *best, traffic *levels, hbltile_diag *diag)
{
    arena scratch = {0};
    searcher s = {.arena = &scratch, .streams = streams_of(&scratch, n), .rules = rules, .level_count = level_count};
    bool found = search(a, &s, count, capacity_bytes, best, levels, diag);
    arena_free(&scratch);
    return found;
}

bool search_schedule(arena *a, const nest *n, const tile_rules *rules, int level_count, const int64_t *capacity_bytes,
                     schedule *best, traffic *levels, hbltile_diag *diag)
{
    *best = (schedule){0};
    return level_count == 0 || search_in_scratch(a, n, rules, 1, level_count, capacity_bytes, best, levels, diag);
}

bool search_sweep(arena *a, const nest *n, const tile_rules *rules, int count, const int64_t *capacity_bytes,
                  schedule *best, traffic *levels, hbltile_diag *diag)
{
    return search_in_scratch(a, n, rules, count, 1, capacity_bytes, best, levels, diag);
}
