/* A line misses a cache unless it was touched recently enough, and "recently" is the bytes touched since. So each
 * access is split by when its lines were last touched: by an earlier statement in the same slab, in the slab before of
 * one of the bands around it, or before the group. */
#include "opt/fusion/group_cost.h"

#include "base/integer.h"
#include "machine/gpu.h"
#include "machine/time_model.h"

#include <math.h>

enum { LEVELS = 3, DEPTHS = GROUP_MAX_DEPTH + 1, MAX_ACCESSES = 8 * GROUP_MAX_STATEMENTS };

static const double CALL_CYCLES = 120;      /* for a leaf's tables and loops */
static const double FAR_LINE_CYCLES = 10;   /* of arithmetic, that hide a line from beyond the second cache */
static const double WRITE_WEIGHT = 1.5;     /* written lines also go back */
static const double FRESH_PAGE_WEIGHT = 2;  /* more for a large temporary, whose pages a first run must be given */
static const double BUFFER_PRICE = 0.02;    /* the share of time that buffers as large as the last cache must save */
static const double PACKED_FAR_SHARE = 0.5; /* of the far lines that a product reuses, which nothing hides */

typedef struct {
    int place;
    int array;     /* the place in this list of the first access to the same memory */
    int previous;  /* the last access to it by an earlier member, or -1 */
    int held;      /* the depth at which it is a buffer, or 0 */
    bool is_local; /* the group makes it, and nothing else needs it */
    bool writes, is_reused;
    double bytes[DEPTHS], pieces; /* in whole lines, inside so many bands; runs of adjacent lines in the leaf's box */
} access;

typedef struct {
    const draft_group *draft;
    const machine *machine;
    int threads;
    double line, capacity[LEVELS]; /* for one thread */
    storage storage[GROUP_MAX_STATEMENTS];
    double passes[GROUP_MAX_STATEMENTS][DEPTHS];  /* how often each depth is entered */
    double working[GROUP_MAX_STATEMENTS][DEPTHS]; /* the bytes that one such pass needs */
    int first_access[GROUP_MAX_STATEMENTS + 1], access_count;
    access accesses[MAX_ACCESSES];
    const void *memory[MAX_ACCESSES]; /* what tells arrays apart */
} model;

/* The share of a working set that a cache with LRU replacement and limited ways keeps. */
static double kept(double used, double capacity)
{
    const double share = (1.1 - used / capacity) / 0.6;
    return share < 0 ? 0 : share > 1 ? 1 : share;
}

static void measure(const model *m, const member *own, int r, access *made)
{
    const nest *n = own->of->nest;
    const array *of = n->references[r].value->array;
    for (int depth = 0; depth <= own->depth; depth++) {
        int64_t extents[NEST_MAX_LOOPS];
        member_extents(m->draft, own, depth, extents);
        double run = dtype_bytes(of->type), pieces = 1;
        bool is_adjacent = true;
        for (int axis = of->rank - 1; axis >= 0; axis--) {
            const int64_t span = reference_span(n, &n->references[r], axis, extents);
            *(is_adjacent ? &run : &pieces) *= (double)span;
            is_adjacent &= span == of->shape[axis] || made->held;
        }
        made->bytes[depth] = pieces * ceil(run / m->line) * m->line;
        made->pieces = pieces;
    }
}

static bool has_read(const model *m, int place, const void *memory)
{
    for (int a = m->first_access[place]; a < m->access_count; a++)
        if (m->memory[a] == memory)
            return true;
    return false;
}

/* Whether the member is the epilogue of the one that makes the value, which then stays in registers. */
static bool finishes(const model *m, int place, int maker)
{
    const member *map = &m->draft->members[place], *sum = &m->draft->members[maker];
    return map->of->finishes == member_result(sum) && sum->of->takes_epilogue && map->depth == sum->depth &&
           members_common_depth(map, sum) == map->depth;
}

static void add_access(model *m, int place, int r)
{
    const member *own = &m->draft->members[place];
    const nest *n = own->of->nest;
    const int maker = r ? draft_maker(m->draft, n->references[r].value) : place;
    const storage *s = maker >= 0 ? &m->storage[maker] : NULL;
    const void *memory = s ? (const void *)&m->storage[s->first] : n->references[r].value;
    if (has_read(m, place, memory) || m->access_count == MAX_ACCESSES || (s && finishes(m, s->last, maker)))
        return;

    const int at = m->access_count++;
    access *made = &m->accesses[at];
    *made = (access){.place = place, .array = at, .previous = -1, .held = s ? s->depth : 0, .writes = r == 0};
    made->is_local = s && s->last > s->first;
    m->memory[at] = memory;
    for (int a = at - 1; a >= 0 && made->previous < 0; a--)
        if (m->memory[a] == memory) {
            made->previous = a;
            made->array = m->accesses[a].array;
        }
    made->is_reused = r && (double)nest_box_points(n) > 4 * (double)array_elements(n->references[r].value->array);
    measure(m, own, r, made);
}

/* All that comes from outside, and the peak of what is made and dropped inside. */
static double working_bytes(const model *m, member_range range, int depth)
{
    const int first = m->first_access[range.first], end = m->first_access[range.end];
    double outside = 0, change[GROUP_MAX_STATEMENTS + 1] = {0};
    for (const access *a = &m->accesses[first]; a < &m->accesses[end]; a++) {
        if (a->previous >= first)
            continue;
        const double bytes = a->bytes[max64(a->held, depth)];
        if (a->is_local && a->held >= depth) {
            change[a->place] += bytes;
            change[m->storage[a->place].last + 1] -= bytes;
        } else {
            outside += bytes;
        }
    }

    double inside = 0, peak = 0;
    for (int place = range.first; place < range.end; place++) {
        inside += change[place];
        peak = fmax(peak, inside);
    }
    return (outside + peak) / (depth ? 1 : m->threads);
}

static void describe(model *m)
{
    const draft_group *d = m->draft;
    draft_storage(d, m->storage);
    for (int place = 0; place < d->count; place++) {
        m->first_access[place] = m->access_count;
        for (int r = 0; r < d->members[place].of->nest->reference_count; r++)
            add_access(m, place, r);
    }
    m->first_access[d->count] = m->access_count;

    for (int place = 0; place < d->count; place++) {
        const member *own = &d->members[place];
        const int shared = place ? members_common_depth(own, own - 1) : -1;
        m->passes[place][0] = 1;
        for (int depth = 0; depth <= own->depth; depth++) {
            if (depth) {
                const band *b = &d->bands[own->bands[depth - 1]];
                m->passes[place][depth] = m->passes[place][depth - 1] * (double)b->index.extent / (double)b->step;
            }
            m->working[place][depth] = depth <= shared ? m->working[place - 1][depth]
                                                       : working_bytes(m, draft_range_around(d, place, depth), depth);
        }
    }
}

/* The bytes that pass between the two accesses, which share so many bands. */
static double distance_between(const model *m, const access *earlier, const access *later, int depth)
{
    const member_range between = {earlier->place, later->place + 1};
    return fmin(working_bytes(m, between, depth), m->working[later->place][depth]);
}

static void count_misses(const model *m, const access *a, double misses[LEVELS])
{
    const member *own = &m->draft->members[a->place];
    const double *passes = m->passes[a->place], *working = m->working[a->place];

    /* A buffer's memory was last used in the slab before. */
    int met = a->held ? a->held : -1;
    double distance = working[a->held];
    if (a->previous >= 0) {
        met = members_common_depth(own, &m->draft->members[m->accesses[a->previous].place]);
        distance = distance_between(m, &m->accesses[a->previous], a, met);
    }

    for (int level = 0; level < LEVELS; level++) {
        const double capacity = m->capacity[level], unmet = met < 0 ? 1 : 1 - kept(distance, capacity);
        const double outermost = a->held ? working[a->held] : working[0];
        double bytes = unmet * (1 - kept(outermost, capacity)) * a->bytes[0];
        for (int depth = 0; depth < own->depth; depth++) {
            const double again = passes[depth + 1] * a->bytes[depth + 1] - passes[depth] * a->bytes[depth];
            bytes += (depth < met ? unmet : 1) * (1 - kept(working[depth + 1], capacity)) * fmax(again, 0);
        }
        misses[level] = bytes / m->line;
    }
}

static double member_seconds(const model *m, int place)
{
    const member *own = &m->draft->members[place];
    const nest *n = own->of->nest;
    const double calls = m->passes[place][own->depth];
    int64_t extents[NEST_MAX_LOOPS];
    member_extents(m->draft, own, own->depth, extents);
    double points = calls * own->of->share;
    for (int l = 0; l < n->loop_count; l++)
        points *= (double)extents[l];

    const double element = dtype_bytes(n->references[0].value->array->type);
    const double vectors_in_line = m->line / m->machine->vector.bytes;
    work total = {0};
    double *amount = total.amount, beside = 0;
    amount[WORK_STEP] = points * element / m->machine->vector.bytes * own->of->operations / 2;
    amount[WORK_TILE] = calls * CALL_CYCLES;
    for (const access *a = &m->accesses[m->first_access[place]]; a < &m->accesses[m->first_access[place + 1]]; a++) {
        double misses[LEVELS];
        count_misses(m, a, misses);
        const double weight = own->of->share * (a->writes ? WRITE_WEIGHT : 1);
        amount[WORK_TILE] += weight * calls * a->bytes[own->depth] / m->line * vectors_in_line / 2;
        amount[WORK_NEAR_LINE] += weight * misses[0];
        amount[WORK_FAR_LINE] += weight * misses[1];
        amount[WORK_MEMORY_LINE] += weight * misses[2];
        if (a->writes && a->is_local && !a->held)
            amount[WORK_MEMORY_LINE] += FRESH_PAGE_WEIGHT * misses[2];
        amount[WORK_PACKED_LINE] += a->is_reused ? weight * PACKED_FAR_SHARE * misses[1] : 0;
        amount[WORK_FAR_STREAM] += a->pieces > 1 ? weight * fmin(calls * a->pieces, misses[1]) : 0;
        beside += weight * misses[1];
    }
    amount[WORK_AWAITED_LINE] =
        hypot(beside, amount[WORK_STEP] / FAR_LINE_CYCLES) - amount[WORK_STEP] / FAR_LINE_CYCLES;
    return time_model_seconds(time_model_of(m->machine), &total);
}

/* A sum and its epilogue are one kernel, unless a group takes one without the other. Their array then passes through
 * memory once more. */
static double parting_seconds(const model *m, int place)
{
    const member *own = &m->draft->members[place];
    const bool lacks_map = own->of->is_finished && m->storage[place].last == place;
    const bool lacks_sum = own->of->finishes && draft_maker(m->draft, own->of->finishes) < 0;
    if (!own->depth || !(lacks_map || lacks_sum))
        return 0;

    const double bytes = member_tile_bytes(m->draft, own, 0, 0), *seconds = time_model_of(m->machine)->seconds;
    const double to_memory = 1 - kept(2 * bytes / m->threads, m->capacity[LEVELS - 1]);
    const double per_line = seconds[WORK_FAR_LINE] + seconds[WORK_AWAITED_LINE] + to_memory * seconds[WORK_MEMORY_LINE];
    return (1 + WRITE_WEIGHT) * bytes / m->line * per_line;
}

/* The time on threads that share out the bands at these depths, or infinity if they cannot. A sum must run across all
 * those bands or none. Across all, each thread has a private copy of the result, which a GPU's blocks do not. */
static double threaded_seconds(const model *m, member_range depths, double alone)
{
    const draft_group *d = m->draft;
    double whole_slabs = 1, slabs = 1, copied = 0;
    for (int depth = depths.first; depth < depths.end; depth++) {
        const band *b = &d->bands[d->members[0].bands[depth]];
        whole_slabs *= (double)ceil_div(b->index.extent, b->step);
        slabs *= (double)b->index.extent / (double)b->step;
    }

    for (const member *own = d->members; own < d->members + d->count; own++) {
        int across = 0;
        for (int depth = depths.first; depth < depths.end; depth++)
            across += member_sums_across(own, depth);
        if (across && (m->machine->gpu || across < depths.end - depths.first))
            return INFINITY;
        copied += across ? member_tile_bytes(d, own, 0, 0) : 0;
    }

    const double threads = fmin(m->threads, whole_slabs), *seconds = time_model_of(m->machine)->seconds;
    const double fullness = whole_slabs > 4 * threads && !d->fusion->has_layers ? slabs / whole_slabs : 1;
    const double largest_share = fmin(ceil(whole_slabs / threads) * fullness / slabs, 1);
    const double per_line =
        seconds[WORK_PACKED_LINE] + (copied > m->capacity[LEVELS - 1] ? seconds[WORK_MEMORY_LINE] : 0);
    return alone * largest_share + 3 * (threads - 1) / threads * copied / m->line * per_line;
}

/* A block's buffers must fit its shared memory. The time only rises steeply past that, to lead the search back. */
static double overflow_factor(const model *m)
{
    static const double steepness = 50, share_for_buffers = 0.7;
    double change[GROUP_MAX_STATEMENTS + 1] = {0}, held = 0, peak = 0;
    for (const access *a = m->accesses; a < m->accesses + m->access_count; a++)
        if (a->held && a->previous < 0) {
            change[draft_range_around(m->draft, a->place, a->held + 1).first] += a->bytes[a->held];
            change[draft_range_around(m->draft, m->storage[a->place].last, a->held + 1).end] -= a->bytes[a->held];
        }
    for (int place = 0; place < m->draft->count; place++)
        peak = fmax(peak, held += change[place]);
    return 1 + steepness * fmax(peak / (share_for_buffers * (double)m->machine->gpu->shared_bytes) - 1, 0);
}

group_cost group_cost_of(const draft_group *d, const machine *on, int threads)
{
    model m; /* too large to clear for each of hundreds of drafts */
    m.draft = d;
    m.machine = on;
    m.threads = threads;
    m.line = on->caches[0].line_bytes;
    m.access_count = 0;
    for (int level = 0; level < LEVELS; level++) {
        const cache_level *cache = &on->caches[level < 2 && level < on->cache_count ? level : on->cache_count - 1];
        m.capacity[level] = (double)cache->bytes / (double)min64(threads, max64(cache->cores, 1));
    }
    describe(&m);

    double alone = 0;
    for (int place = 0; place < d->count; place++)
        alone += member_seconds(&m, place) + parting_seconds(&m, place);

    double largest_buffer = 0;
    for (const access *a = m.accesses; a < m.accesses + m.access_count; a++)
        largest_buffer = fmax(largest_buffer, a->held ? a->bytes[a->held] : 0);
    alone *= on->gpu ? overflow_factor(&m) : 1 + BUFFER_PRICE * largest_buffer / m.capacity[LEVELS - 1];

    const double start = threads > 1 ? log2(threads) * time_model_of(on)->seconds[WORK_THREAD_START] : 0;
    const int shared = members_common_depth(&d->members[0], &d->members[d->count - 1]);
    group_cost best = {shared ? INFINITY : alone / threads + d->count * start, {0, 0}};
    for (int first = 0; first < shared; first++)
        for (int end = shared; end > first; end--) {
            const double seconds = threaded_seconds(&m, (member_range){first, end}, alone) + start;
            if (seconds < best.seconds)
                best = (group_cost){seconds, {first, end}};
        }
    return best;
}
