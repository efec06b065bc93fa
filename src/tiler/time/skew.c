/* Each point of statement s gets a position x along the direction, and in pass t the two values
 *
 *     P = x + forward[s] + t * skew.forward        Q = x - backward[s] - t * skew.backward.
 *
 * Theorem (time skewing; Wonnacott, 2000). If no dependence leads to a smaller P or to a greater Q, then slabs of P may
 * run one after another, each through all the passes, and the points with P < b and Q >= a need no others.
 *
 * Two accesses to the same memory, one a write, are a dependence. If the first touches x + [low, high] and the second,
 * d passes later, x' + [low', high'], they can meet only where x - x' <= high' - low. So it is enough that
 *
 *     forward[second] + d * skew.forward - forward[first] >= high' - low,
 *
 * and likewise backward. These are difference constraints, which Bellman and Ford's method solves. They hold for any
 * choice of positions; a poor one only makes the skew large. */
#include "tiler/time/skew.h"

#include "base/integer.h"
#include "loopnest/counting/region.h"

enum {
    MIN_POSITIONS_PER_SKEW = 8, /* with fewer, a tile of two passes already spans much of the grid */
    NO_AXIS = -1,
    UNPLACED = -2
};

#define UNREACHED INT64_MIN

int time_loop_heaviest(const time_loop *l)
{
    int heaviest = 0;
    double most = 0;
    for (int s = 0; s < l->statement_count; s++) {
        const double reads = (double)nest_box_points(l->statements[s]) * l->statements[s]->reference_count;
        if (reads > most) {
            most = reads;
            heaviest = s;
        }
    }
    return heaviest;
}

/* All that one statement reads, or writes, of one array. */
typedef struct {
    int statement, array;
    bool writes;
    interval around; /* the positions that a point touches, less its own */
    int rank;
    interval elements[ARRAY_MAX_RANK];
} access;

typedef struct {
    int first, second;
    int64_t passes;
    int64_t reach[2]; /* the most that the second's position can be less than the first's, and greater */
} dependence;

typedef struct {
    arena *arena;
    const time_loop *loop;
    const loop_set *taken;
    schedule_lag *lags;
    int *axes;            /* for each array */
    bool *is_written;     /* its memory, in some pass */
    int *reference_count; /* to its memory, over all statements */
    int access_count, dependence_count;
    access *accesses;
    dependence *dependences;
} analysis;

static void survey_arrays(analysis *y)
{
    const time_loop *l = y->loop;
    for (int s = 0; s < l->statement_count; s++)
        for (int r = 0; r < l->statements[s]->reference_count; r++) {
            int array = l->arrays[s][r];
            do {
                y->is_written[array] |= r == 0;
                y->reference_count[array]++;
                array = l->takes_from[array];
            } while (array != l->arrays[s][r]);
        }
}

static void set_axis(const analysis *y, int array, int axis)
{
    for (; y->axes[array] == NO_AXIS; array = y->loop->takes_from[array])
        y->axes[array] = axis;
}

/* Only a loop of the left side may be cut, so that no two boxes share a sum. Of those, the subscript's longest. */
static void place_statement(const analysis *y, int s, const affine *subscript)
{
    const nest *n = y->loop->statements[s];
    schedule_lag *lag = &y->lags[s];
    *lag = (schedule_lag){.loop = -1};
    int64_t longest = 0;
    FOR_EACH_LOOP (l, reference_loops(&n->references[0]) & ~y->taken[s]) {
        const int64_t length = subscript->coefficient[l] * (n->loops[l].extent - 1);
        if (length > longest) {
            longest = length;
            *lag = (schedule_lag){.loop = l, .stride = subscript->coefficient[l]};
        }
    }

    for (int r = 0; lag->loop >= 0 && r < n->reference_count; r++)
        for (int axis = 0; axis < n->references[r].value->array->rank; axis++)
            if (y->is_written[y->loop->arrays[s][r]] && n->references[r].subscripts[axis].coefficient[lag->loop])
                set_axis(y, y->loop->arrays[s][r], axis);
}

static bool place_by_neighbours(const analysis *y, int s)
{
    const nest *n = y->loop->statements[s];
    for (int r = 0; r < n->reference_count; r++) {
        const int axis = y->axes[y->loop->arrays[s][r]];
        if (axis != NO_AXIS) {
            place_statement(y, s, &n->references[r].subscripts[axis]);
            return true;
        }
    }
    return false;
}

/* The direction passes from arrays to the statements that use them, and on to their other arrays. Statements that it
 * does not reach work on fields of their own, which take the same axis. */
static void place_statements(const analysis *y, int axis)
{
    const time_loop *l = y->loop;
    for (int s = 0; s < l->statement_count; s++)
        y->lags[s].loop = UNPLACED;

    for (int seed = time_loop_heaviest(l); seed >= 0;) {
        const reference *left = &l->statements[seed]->references[0];
        place_statement(y, seed, axis < left->value->array->rank ? &left->subscripts[axis] : &(affine){0});
        for (bool has_spread = true; has_spread;) {
            has_spread = false;
            for (int s = 0; s < l->statement_count; s++)
                has_spread |= y->lags[s].loop == UNPLACED && place_by_neighbours(y, s);
        }

        seed = -1;
        for (int s = 0; s < l->statement_count; s++)
            if (y->lags[s].loop == UNPLACED &&
                (seed < 0 || nest_box_points(l->statements[s]) > nest_box_points(l->statements[seed])))
                seed = s;
    }
}

static int64_t last_position(const analysis *y, int s)
{
    const schedule_lag *lag = &y->lags[s];
    return lag->loop < 0 ? 0 : lag->stride * (y->loop->statements[s]->loops[lag->loop].extent - 1);
}

static interval hull(interval one, interval other)
{
    return (interval){min64(one.low, other.low), max64(one.high, other.high)};
}

/* An array without an axis along the direction lies all at the position 0. */
static void add_access(analysis *y, int s, int r)
{
    const nest *n = y->loop->statements[s];
    const reference *used = &n->references[r];
    access added = {.statement = s, .array = y->loop->arrays[s][r], .writes = r == 0, .rank = used->value->array->rank};
    affine distance = y->axes[added.array] == NO_AXIS ? (affine){0} : used->subscripts[y->axes[added.array]];
    if (y->lags[s].loop >= 0)
        distance.coefficient[y->lags[s].loop] -= y->lags[s].stride;
    added.around = affine_range(&distance, n);
    for (int axis = 0; axis < added.rank; axis++)
        added.elements[axis] = affine_range(&used->subscripts[axis], n);

    for (access *known = y->accesses; known != y->accesses + y->access_count; known++)
        if (known->statement == s && known->array == added.array && known->writes == added.writes) {
            known->around = hull(known->around, added.around);
            for (int axis = 0; axis < added.rank; axis++)
                known->elements[axis] = hull(known->elements[axis], added.elements[axis]);
            return;
        }
    *ARENA_PUSH(y->arena, y->accesses, y->access_count) = added;
}

/* The fewest passes after which the second access meets the memory of the first, or -1. A skew is never negative, so
 * what holds for those holds for more. */
static int64_t passes_between(const analysis *y, const access *first, const access *second)
{
    const int *takes_from = y->loop->takes_from;
    int64_t passes = first->statement >= second->statement;
    const int start = passes ? takes_from[second->array] : second->array;
    for (int memory = start; memory != first->array; passes++) {
        memory = takes_from[memory];
        if (memory == start)
            return -1;
    }
    return passes;
}

static void add_dependence(analysis *y, const access *first, const access *second)
{
    const int64_t passes = first->writes || second->writes ? passes_between(y, first, second) : -1;
    if (passes < 0)
        return;
    for (int axis = 0; axis < first->rank; axis++)
        if (first->elements[axis].high < second->elements[axis].low ||
            second->elements[axis].high < first->elements[axis].low)
            return;

    *ARENA_PUSH(y->arena, y->dependences, y->dependence_count) =
        (dependence){first->statement,
                     second->statement,
                     passes,
                     {min64(second->around.high - first->around.low, last_position(y, first->statement)),
                      min64(first->around.high - second->around.low, last_position(y, second->statement))}};
}

/* An array with a single reference needs nothing: in gather form each element is written from one position. */
static void find_dependences(analysis *y)
{
    const time_loop *l = y->loop;
    for (int s = 0; s < l->statement_count; s++)
        for (int r = 0; r < l->statements[s]->reference_count; r++)
            if (y->is_written[l->arrays[s][r]] && y->reference_count[l->arrays[s][r]] > 1)
                add_access(y, s, r);

    for (int first = 0; first < y->access_count; first++)
        for (int second = 0; second < y->access_count; second++)
            add_dependence(y, &y->accesses[first], &y->accesses[second]);
}

static bool raise_lags(const analysis *y, int side, int64_t skew, int64_t *lags)
{
    bool has_risen = false;
    for (const dependence *d = y->dependences; d != y->dependences + y->dependence_count; d++) {
        if (lags[d->first] == UNREACHED)
            continue;
        const int64_t least = lags[d->first] + d->reach[side] - d->passes * skew;
        has_risen |= least > lags[d->second];
        lags[d->second] = max64(lags[d->second], least);
    }
    return has_risen;
}

/* The longest paths from the heaviest statement. False if a cycle is longer than 0. */
static bool find_lags(const analysis *y, int side, int64_t skew, int64_t *lags)
{
    const int count = y->loop->statement_count;
    for (int s = 0; s < count; s++)
        lags[s] = UNREACHED;

    for (int k = -1; k < count; k++) {
        const int root = k < 0 ? time_loop_heaviest(y->loop) : k;
        if (lags[root] != UNREACHED)
            continue;
        lags[root] = 0;
        for (int round = 0; raise_lags(y, side, skew, lags); round++)
            if (round == count)
                return false;
    }
    return true;
}

/* -1 if it is more than `most`. */
static int64_t least_skew(const analysis *y, int side, int64_t most, int64_t *lags)
{
    if (!find_lags(y, side, most, lags))
        return -1;
    int64_t fails = -1, holds = most;
    while (holds - fails > 1) {
        const int64_t middle = (fails + holds) / 2;
        *(find_lags(y, side, middle, lags) ? &holds : &fails) = middle;
    }
    find_lags(y, side, holds, lags);
    return holds;
}

/* Moves all the Q down until none is above its point's P, and finds the ends. */
static void measure(const analysis *y, const int64_t *forward, const int64_t *backward, skewed_direction *direction)
{
    const int count = y->loop->statement_count;
    int64_t narrowest = INT64_MAX;
    for (int s = 0; s < count; s++)
        narrowest = min64(narrowest, forward[s] + backward[s]);

    direction->skew.first = INT64_MAX;
    direction->skew.end = INT64_MIN;
    for (int s = 0; s < count; s++) {
        schedule_lag *lag = &y->lags[s];
        lag->forward = forward[s];
        lag->backward = backward[s] - narrowest;
        direction->skew.first = min64(direction->skew.first, lag->forward);
        direction->skew.end = max64(direction->skew.end, last_position(y, s) - lag->backward + 1);
        direction->skew.width = max64(direction->skew.width, lag->forward + lag->backward);
    }
}

bool skew_find(arena *a, const time_loop *l, int axis, const loop_set *taken, skewed_direction *direction)
{
    arena scratch = {0};
    *direction = (skewed_direction){.lags = ARENA_NEW(a, schedule_lag, l->statement_count)};
    analysis y = {.arena = &scratch,
                  .loop = l,
                  .taken = taken,
                  .lags = direction->lags,
                  .axes = ARENA_NEW(&scratch, int, l->array_count),
                  .is_written = ARENA_NEW(&scratch, bool, l->array_count),
                  .reference_count = ARENA_NEW(&scratch, int, l->array_count)};
    for (int array = 0; array < l->array_count; array++)
        y.axes[array] = NO_AXIS;
    survey_arrays(&y);
    place_statements(&y, axis);
    find_dependences(&y);

    const int heaviest = time_loop_heaviest(l);
    const int64_t most = (last_position(&y, heaviest) + 1) / MIN_POSITIONS_PER_SKEW;
    int64_t *forward = ARENA_NEW(&scratch, int64_t, l->statement_count);
    int64_t *backward = ARENA_NEW(&scratch, int64_t, l->statement_count);
    direction->skew.forward = least_skew(&y, 0, most, forward);
    direction->skew.backward = least_skew(&y, 1, most, backward);

    const bool is_found = y.lags[heaviest].loop >= 0 && direction->skew.forward >= 0 && direction->skew.backward >= 0;
    if (is_found)
        measure(&y, forward, backward, direction);
    arena_free(&scratch);
    return is_found && direction->skew.end > direction->skew.first;
}
