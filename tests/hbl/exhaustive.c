/* Depth first, loading only what the next point needs and evicting only what it must, which loses nothing. A branch
 * ends when its cost and what it is sure to pay later reach the limit, or when it meets a state no cheaper than before.
 */
#include "hbl/exhaustive.h"

#include "base/random.h"
#include "exec/repack.h"
#include "loopnest/symmetry.h"
#include "support/affine_nest.h"

#include <criterion/criterion.h>

enum { MAX_ELEMENTS = EXHAUSTIVE_MAX_ELEMENTS, REMEMBERED = 1 << 15 };

typedef uint64_t element_set;

typedef struct {
    uint64_t done;
    element_set resident, dirty;
    int64_t cost; /* a result's store is paid for when it becomes dirty, and a temporary's when it is evicted */
} state;

typedef struct {
    int point_count, element_count;
    element_set needs[EXHAUSTIVE_MAX_POINTS], writes[EXHAUSTIVE_MAX_POINTS];
    uint64_t follows[EXHAUSTIVE_MAX_POINTS]; /* the points that must have run */
    element_set temporary;
    int bytes[MAX_ELEMENTS];
    element_set has_old_value; /* the others are not loaded for their first write */
    const array *arrays[MAX_ELEMENTS];
    int64_t places[MAX_ELEMENTS], capacity, limit;
    state *seen;
} game;

static element_set element_bit(game *g, const array *of, int64_t place)
{
    int e = 0;
    while (e < g->element_count && (g->arrays[e] != of || g->places[e] != place))
        e++;
    cr_assert(e < MAX_ELEMENTS);
    g->element_count += e == g->element_count;
    g->arrays[e] = of;
    g->places[e] = place;
    g->bytes[e] = dtype_bytes(of->type);
    return (element_set)1 << e;
}

static int64_t bytes_of(const game *g, element_set elements)
{
    int64_t bytes = 0;
    for (; elements; elements &= elements - 1)
        bytes += g->bytes[__builtin_ctzll(elements)];
    return bytes;
}

static bool play(const game *g, state s);

/* Tries each way to make room out of the candidates. */
static bool evict_and_play(const game *g, state s, element_set candidates)
{
    if (bytes_of(g, s.resident) <= g->capacity)
        return play(g, s);
    for (; candidates; candidates &= candidates - 1) {
        element_set victim = candidates & -candidates;
        const int64_t cost = s.cost + bytes_of(g, victim & s.dirty & g->temporary);
        if (evict_and_play(g, (state){s.done, s.resident & ~victim, s.dirty & ~victim, cost}, candidates & ~victim))
            return true;
    }
    return false;
}

static bool play(const game *g, state s)
{
    element_set to_need = 0, to_write = 0, loadable = g->has_old_value;
    for (int p = 0; p < g->point_count; p++) {
        bool done = s.done >> p & 1;
        to_need |= done ? 0 : g->needs[p];
        *(done ? &loadable : &to_write) |= g->writes[p];
    }
    s.resident &= to_need;
    s.dirty &= to_write | (to_need & g->temporary);
    to_write &= ~g->temporary;
    if (s.cost + bytes_of(g, to_need & loadable & ~s.resident) + bytes_of(g, to_write & ~s.dirty) >= g->limit)
        return false;
    uint64_t key = s.done + (s.resident * 0x9e3779b1U) + (s.dirty * 0x85ebca6bU);
    state *seen = &g->seen[random_bits(&key) % REMEMBERED];
    if (s.done && seen->done == s.done && seen->resident == s.resident && seen->dirty == s.dirty &&
        seen->cost <= s.cost)
        return false;
    *seen = s;
    for (int p = 0; p < g->point_count; p++) {
        if (s.done >> p & 1 || g->follows[p] & ~s.done)
            continue;
        int64_t cost = s.cost + bytes_of(g, g->needs[p] & loadable & ~s.resident) +
                       bytes_of(g, g->writes[p] & ~s.dirty & ~g->temporary);
        state next = {s.done | UINT64_C(1) << p, s.resident | g->needs[p], s.dirty | g->writes[p], cost};
        if (evict_and_play(g, next, s.resident & ~g->needs[p]))
            return true;
    }
    return __builtin_popcountll(s.done) == g->point_count;
}

/* Of a symmetric array, the place of the unique element that stands for this one, or -1 if it is a tie. */
static int64_t unique_place(arena *a, const array *of, int64_t place)
{
    const packing whole = packing_whole(a, of), packed = of->symmetry->packing;
    const repacking moves[] = {{whole, packed, 0}, {packed, whole, 0}};
    double sign = 1;
    for (int k = 0; k < 2 && sign != 0; k++) {
        const call c = {.results = &(call_operand){.value = &(value){.array = of}}, .repacking = &moves[k]};
        repack_sources(repack_layout_in_rows(a, &c, 0), place, 1, &place, &sign);
    }
    return sign != 0 ? place : -1;
}

/* It is left out if it reaches a tie, or writes outside the unique part. */
static void add_point(arena *a, game *g, const nest *n, const int64_t *point)
{
    int64_t places[NEST_MAX_REFERENCES];
    for (int r = 0; r < n->reference_count; r++) {
        const int64_t place = support_element(n, r, point);
        const array *of = n->references[r].value->array;
        places[r] = place >= 0 && of->symmetry ? unique_place(a, of, place) : place;
        if (places[r] != place && (r == 0 || places[r] < 0))
            return;
    }
    const int p = g->point_count++;
    cr_assert(p < EXHAUSTIVE_MAX_POINTS);
    for (int r = 0; r < n->reference_count; r++) {
        element_set element = places[r] < 0 ? 0 : element_bit(g, n->references[r].value->array, places[r]);
        g->needs[p] |= element;
        g->writes[p] |= r == 0 ? element : 0;
        g->has_old_value |= r > 0 || n->accumulates ? element : 0;
    }
}

bool exhaustive_beats(const nest *n, int64_t capacity_bytes, int64_t limit_bytes)
{
    arena a = {0};
    const int64_t **points;
    game g = {.capacity = capacity_bytes, .limit = limit_bytes, .seen = ARENA_NEW(&a, state, REMEMBERED)};
    for (int count = support_domain_points(&a, n, &points), p = 0; p < count; p++)
        add_point(&a, &g, n, points[p]);
    bool beaten = play(&g, (state){0});
    arena_free(&a);
    return beaten;
}

bool exhaustive_beats_program(const word_graph *graph, int64_t capacity_bytes, int64_t limit_bytes)
{
    cr_assert(graph->step_count <= EXHAUSTIVE_MAX_POINTS && graph->word_count <= MAX_ELEMENTS);
    arena a = {0};
    game g = {.point_count = graph->step_count,
              .capacity = capacity_bytes,
              .limit = limit_bytes,
              .seen = ARENA_NEW(&a, state, REMEMBERED)};
    for (int w = 0; w < graph->word_count; w++) {
        g.bytes[w] = graph->words[w].bytes;
        g.has_old_value |= (element_set)(graph->words[w].input != NULL) << w;
        g.temporary |= (element_set)!graph->words[w].is_output << w;
    }
    for (int p = 0; p < graph->step_count; p++) {
        const graph_step *s = &graph->steps[p];
        for (int k = 0; k < s->operand_count; k++)
            g.needs[p] |= (element_set)1 << s->operands[k];
        for (int earlier = 0; earlier < p; earlier++)
            g.follows[p] |= (uint64_t)((g.writes[earlier] & g.needs[p]) != 0) << earlier;
        g.writes[p] = (element_set)1 << s->target;
        g.needs[p] |= g.writes[p];
    }
    const bool beaten = play(&g, (state){.cost = graph->extra_bytes});
    arena_free(&a);
    return beaten;
}
