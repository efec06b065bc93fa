#include "hbl/loops/wavefront.h"

#include "base/integer.h"
#include "hbl/analysis.h"
#include "hbl/loops/precedence.h"

#include <isl/space.h>
#include <limits.h>
#include <math.h>

enum {
    MAX_LAG = 3,
    MAX_PIVOTS = 4,
    MAX_CYCLE_STEPS = 256, /* of the search for one cycle */
    MAX_NAMES = 4,
    LEAST_WORK = 300000, /* isl's operations for one pivot and lag */
    WORK_PER_EDGE = 5000
};

static const double ENOUGH = 0.9; /* of all that could be live, past which no other pivot or lag is tried */

/* Words of one statement in successive passes, joined by paths that share no word. */
typedef struct {
    int place;
    isl_map *back; /* to the word one pass earlier */
} cycle;

typedef struct {
    ledger *ledger;
    dataflow *flow;
    loop_body body;
    int cycle_count;
    cycle *cycles;
    bool *is_on_cycle;   /* by place */
    int path_bytes;      /* the narrowest word on them */
    wavefront best[2];   /* by `is_stored` */
    long double most[2]; /* the live bytes that there could be */
} search;

/* Takes `back`, which leads from the words at `home` to those at `place`. Marks the statements on the way. */
static isl_map *way_home(search *s, int home, int place, isl_map *back, int *steps)
{
    isl_map *found = NULL;
    for (const body_edge *e = s->body.edges; !found && e != s->body.edges + s->body.edge_count; e++) {
        if (e->to != place || (e->from != home && s->is_on_cycle[e->from]) || ++*steps > MAX_CYCLE_STEPS ||
            isl_map_is_bijective(e->map) != isl_bool_true)
            continue;
        isl_map *longer = isl_map_apply_range(isl_map_copy(back), isl_map_reverse(isl_map_copy(e->map)));
        longer = passes_apart(longer, -1, e->from == home ? -1 : 0);
        isl_set *starts = isl_map_domain(isl_map_copy(longer));
        const bool is_common =
            2 * set_size(s->flow->arena, starts) > set_size(s->flow->arena, s->body.nodes[home]->words);
        isl_set_free(starts);
        if (!is_common) {
            isl_map_free(longer);
        } else if (e->from == home) {
            found = longer;
        } else {
            s->is_on_cycle[e->from] = true;
            found = way_home(s, home, e->from, longer, steps);
            s->is_on_cycle[e->from] = found;
        }
    }
    isl_map_free(back);
    return found;
}

static isl_set *complete_words(const search *s, int place)
{
    return classes_complete_words(s->body.classes, s->body.nodes[place]);
}

static void find_cycles(search *s)
{
    const word_classes *c = s->body.classes;
    s->is_on_cycle = ARENA_NEW(s->flow->arena, bool, s->body.count);
    for (int place = s->body.count - 1; place >= 0; place--) {
        if (s->is_on_cycle[place])
            continue;
        int steps = 0;
        s->is_on_cycle[place] = true;
        isl_map *back = way_home(s, place, place, isl_set_identity(complete_words(s, place)), &steps);
        s->is_on_cycle[place] = back;
        if (back)
            *ARENA_PUSH(s->flow->arena, s->cycles, s->cycle_count) = (cycle){place, back};
    }

    s->path_bytes = INT_MAX;
    for (int place = 0; place < s->body.count; place++)
        if (s->is_on_cycle[place])
            s->path_bytes = (int)min64(s->path_bytes, classes_least_bytes(c, s->body.nodes[place]));
    for (const cycle *y = s->cycles; y != s->cycles + s->cycle_count; y++)
        s->most[true] += s->path_bytes * set_count_at_least(s->flow->arena, isl_map_domain(isl_map_copy(y->back)));
}

/* From t to the words that are made by the moment of pass t + lag. */
static isl_map *before_next(const moments *m, int place, int lag)
{
    isl_map *later = isl_map_universe(isl_space_alloc(isl_map_get_ctx(m->before[place]), 0, 1, 1));
    return isl_map_apply_range(passes_apart(later, lag, lag), isl_map_copy(m->before[place]));
}

static long double count_pairs(arena *a, isl_map *map)
{
    return set_count_at_least(a, isl_set_flatten(isl_map_wrap(map)));
}

/* Takes the passes. Their intervals follow each other only if no pass between them is missing. */
static bool set_moments(const search *s, isl_set *passes, wavefront *w)
{
    const affine first = affine_of_loop(0);
    interval range;
    const bool is_whole = passes && isl_set_is_empty(passes) == isl_bool_false && set_range(passes, &first, &range);
    w->moments = passes ? set_count_at_least(s->flow->arena, passes) : 0;
    return is_whole && w->moments == (long double)(range.high - range.low + 1);
}

static isl_set *with_passes_of(isl_set *passes, isl_map *map)
{
    isl_set *own = isl_map_domain(isl_map_copy(map));
    return passes ? isl_set_coalesce(isl_set_union(passes, own)) : own;
}

static bool improves(const search *s, const wavefront *w)
{
    const wavefront *best = &s->best[w->is_stored];
    return !flow_failed(s->flow) && w->live_bytes > 0 &&
           (!best->lag || w->live_bytes / w->lag > best->live_bytes / best->lag);
}

static void add_name(text *names, int *count, const char *name)
{
    if (*count <= MAX_NAMES)
        text_add(names, "%s%s", *count ? ", " : "", *count < MAX_NAMES ? name : "…");
    ++*count;
}

/* From t to the ends of the paths that start before its moment and end between the two. All are in one pass, so that no
 * two are on one path. */
static isl_map *path_ends(const search *s, const moments *m, const cycle *y, int lag)
{
    isl_map *best = NULL, *back = isl_map_copy(y->back);
    long double most = 0;
    isl_map *between = isl_map_intersect(isl_map_copy(m->after[y->place]), before_next(m, y->place, lag));
    for (int later = 0; later <= lag; later++) {
        isl_map *ends = isl_map_apply_range(isl_map_copy(m->before[y->place]), isl_map_reverse(isl_map_copy(back)));
        ends = isl_map_coalesce(passes_apart(isl_map_intersect(ends, isl_map_copy(between)), later, later));
        const long double count = count_pairs(s->flow->arena, isl_map_copy(ends));
        isl_map_free(count > most ? best : ends);
        best = count > most ? ends : best;
        most = fmaxl(most, count);
        back = isl_map_apply_range(back, isl_map_copy(y->back));
    }
    isl_map_free(between);
    isl_map_free(back);
    return best;
}

static void try_paths(search *s, const moments *m, wavefront w)
{
    text names = {.arena = s->ledger->arena};
    int named = 0;
    isl_set *passes = NULL;
    for (const cycle *y = s->cycles; y != s->cycles + s->cycle_count; y++) {
        isl_map *ends = m->before[y->place] && m->after[y->place] ? path_ends(s, m, y, w.lag) : NULL;
        if (!ends)
            continue;
        passes = with_passes_of(passes, ends);
        w.live_bytes += s->path_bytes * count_pairs(s->flow->arena, ends);
        add_name(&names, &named, s->body.nodes[y->place]->said->name);
    }
    w.is_stored = true;
    if (!set_moments(s, passes, &w) || !improves(s, &w))
        return;

    w.name = text_string(&names);
    for (int place = 0; place < s->body.count; place++)
        if (s->is_on_cycle[place]) {
            w.counted_bytes += flow_kept_bytes(s->flow->arena, s->body.nodes[place]);
            claims_add(s->ledger->arena, &w.claims, ledger_claim_whole(s->ledger, s->body.nodes[place]));
        }
    if (!flow_failed(s->flow))
        s->best[true] = w;
}

/* From t to the statement's iterations that come between the two moments. NULL if there are none. The start of a sum is
 * no operand of its terms. */
static isl_union_map *iterations_between(const search *s, const moments *m, int place, int lag)
{
    const flow_node *n = s->body.nodes[place];
    if (!m->before[place])
        return NULL;
    isl_union_map *after = isl_union_map_empty_ctx(s->flow->isl);
    for (const body_edge *e = s->body.edges; e != s->body.edges + s->body.edge_count; e++)
        if (e->to == place && e->read >= flow_first_operand(n) && !e->is_late && m->after[e->from])
            after = isl_union_map_union(
                after, isl_union_map_apply_range(isl_union_map_from_map(isl_map_copy(m->after[e->from])),
                                                 isl_union_map_reverse(isl_union_map_copy(n->reads[e->read]))));
    isl_map *before = isl_map_apply_range(before_next(m, place, lag), isl_map_reverse(isl_map_copy(n->made)));
    return isl_union_map_coalesce(isl_union_map_intersect(after, isl_union_map_from_map(before)));
}

/* From t to root words that are from before the loop. `bytes` has for each node the narrowest word of their classes. */
static isl_union_map *add_invariants(const search *s, const flow_node *n, isl_union_map *iterations, isl_union_map *all,
                                     int *bytes)
{
    for (int read = flow_first_operand(n); read < n->said->read_count; read++) {
        int narrowest = INT_MAX;
        isl_union_map *roots = classes_roots(s->body.classes, isl_union_map_copy(n->reads[read]), &narrowest);
        const flow_pieces pieces = flow_pieces_of(s->flow->arena, roots);
        for (const flow_piece *p = pieces.items; p != pieces.items + pieces.count; p++) {
            if (flow_share_loop(p->node, n))
                continue;
            int *own = &bytes[p->node->number];
            *own = *own ? (int)min64(*own, narrowest) : narrowest;
            all = isl_union_map_union(all, isl_union_map_apply_range(isl_union_map_copy(iterations),
                                                                     isl_union_map_from_map(isl_map_copy(p->map))));
        }
        flow_pieces_release(pieces);
        isl_union_map_free(roots);
    }
    isl_union_map_free(iterations);
    return all;
}

/* Without moments, it counts all that each pass reads. */
static isl_union_map *invariants_of(const search *s, const moments *m, int lag, int *bytes)
{
    isl_union_map *all = isl_union_map_empty_ctx(s->flow->isl);
    for (int place = 0; place < s->body.count; place++) {
        const flow_node *n = s->body.nodes[place];
        isl_union_map *iterations = NULL;
        if (m)
            iterations = iterations_between(s, m, place, lag);
        else
            iterations = isl_union_map_from_map(isl_map_project_out(
                isl_set_identity(isl_set_copy(n->domain)), isl_dim_in, 1, isl_set_dim(n->domain, isl_dim_set) - 1));
        if (iterations)
            all = add_invariants(s, n, iterations, all, bytes);
    }
    return isl_union_map_coalesce(all);
}

/* Sets the live and the counted bytes, and gives the passes. */
static isl_set *count_invariants(const search *s, isl_union_map *all, const int *bytes, wavefront *w)
{
    text names = {.arena = s->ledger->arena};
    int named = 0;
    isl_set *passes = NULL;
    const flow_pieces pieces = flow_pieces_of(s->flow->arena, all);
    for (const flow_piece *p = pieces.items; p != pieces.items + pieces.count; p++) {
        passes = with_passes_of(passes, p->map);
        w->counted_bytes +=
            bytes[p->node->number] * set_count_at_most(s->flow->arena, isl_map_range(isl_map_copy(p->map)));
        w->live_bytes += bytes[p->node->number] * count_pairs(s->flow->arena, p->map);
        add_name(&names, &named, p->node->said->name);
    }
    w->name = text_string(&names);
    return passes;
}

static void try_invariants(search *s, const moments *m, wavefront w)
{
    int *bytes = ARENA_NEW(s->flow->arena, int, s->flow->count);
    isl_union_map *all = invariants_of(s, m, w.lag, bytes);
    if (set_moments(s, count_invariants(s, all, bytes, &w), &w) && improves(s, &w)) {
        claims_add(s->ledger->arena, &w.claims, ledger_claim_roots(s->ledger, all));
        if (!flow_failed(s->flow))
            s->best[false] = w;
    }
    isl_union_map_free(all);
}

static void find_most_invariants(search *s)
{
    int *bytes = ARENA_NEW(s->flow->arena, int, s->flow->count);
    isl_union_map *all = invariants_of(s, NULL, 0, bytes);
    wavefront w = {0};
    isl_set_free(count_invariants(s, all, bytes, &w));
    isl_union_map_free(all);
    s->most[false] = w.live_bytes > 2 * w.counted_bytes ? w.live_bytes : 0;
}

/* A kind that can give little beside the other is not worth a search either. */
static bool may_improve(const search *s, bool is_stored, int lag)
{
    const wavefront *best = &s->best[is_stored];
    const long double most = ENOUGH * s->most[is_stored] / lag;
    return most > (best->lag ? best->live_bytes / best->lag : 0) &&
           s->most[is_stored] > (1 - ENOUGH) * s->most[!is_stored];
}

/* Gives false if it runs out of work. */
static bool try_pivot(search *s, int pivot, isl_set *words, int lag)
{
    if (!may_improve(s, true, lag) && !may_improve(s, false, lag))
        return true;
    flow_allow_work(s->flow, LEAST_WORK + ((unsigned long)s->body.edge_count * WORK_PER_EDGE));
    const moments m = moments_of(&s->body, pivot, words, lag);
    const wavefront w = {.pivot = arena_format(s->ledger->arena, "%s", s->body.nodes[pivot]->said->name), .lag = lag};
    if (s->most[false] > 0 && !flow_failed(s->flow))
        try_invariants(s, &m, w);
    if (s->most[true] > 0 && !flow_failed(s->flow))
        try_paths(s, &m, w);
    moments_release(&s->body, m);
    return !flow_failed(s->flow);
}

/* The statements that depend on an earlier pass, and lead to a later one. */
static bool *carrying_places(const search *s)
{
    const loop_body *b = &s->body;
    bool *feeds = ARENA_NEW(s->flow->arena, bool, b->count), *is_fed = ARENA_NEW(s->flow->arena, bool, b->count);
    for (int round = 0; round < 2; round++)
        for (int k = 0; k < b->edge_count; k++) {
            const body_edge *early = &b->edges[k], *late = &b->edges[b->edge_count - 1 - k];
            is_fed[early->to] |= early->crosses || is_fed[early->from];
            feeds[late->from] |= late->crosses || feeds[late->to];
        }
    for (int place = 0; place < b->count; place++)
        feeds[place] &= is_fed[place];
    return feeds;
}

/* Those with the fewest words make the best pivots, such as a norm or an inner product; of equals, the last. */
static int choose_pivots(const search *s, isl_set **words, int *pivots)
{
    bool *is_open = carrying_places(s);
    double *sizes = ARENA_NEW(s->flow->arena, double, s->body.count);
    for (int place = 0; place < s->body.count; place++) {
        isl_set *own = is_open[place] ? complete_words(s, place) : NULL;
        sizes[place] = own ? set_size(s->flow->arena, own) : 0;
        isl_set_free(own);
    }

    int count = 0;
    for (; count < MAX_PIVOTS; count++) {
        int best = -1;
        for (int place = 0; place < s->body.count; place++)
            if (is_open[place] && sizes[place] > 0 && (best < 0 || sizes[place] <= sizes[best]))
                best = place;
        if (best < 0)
            break;
        is_open[best] = false;
        pivots[count] = best;
        words[count] = complete_words(s, best);
    }
    return count;
}

/* Takes the words, and keeps the first of each pass. That picks one member of a batch. */
static isl_set *first_of_each_pass(isl_set *words)
{
    const int others = isl_set_dim(words, isl_dim_set) - 1;
    return isl_map_range(isl_map_lexmin(isl_map_project_out(isl_set_identity(words), isl_dim_in, 1, others)));
}

static void search_pivots(search *s)
{
    isl_set *all[MAX_PIVOTS], *first[MAX_PIVOTS];
    int pivots[MAX_PIVOTS];
    const int count = choose_pivots(s, all, pivots);
    for (int k = 0; k < count; k++) {
        first[k] = first_of_each_pass(isl_set_copy(all[k]));
        if (isl_set_is_equal(first[k], all[k]) != isl_bool_false)
            first[k] = isl_set_free(first[k]);
    }

    bool goes_on = !flow_failed(s->flow);
    for (int lag = 1; lag <= MAX_LAG; lag++)
        for (int k = 0; k < count && goes_on; k++)
            goes_on = try_pivot(s, pivots[k], all[k], lag) && (!first[k] || try_pivot(s, pivots[k], first[k], lag));
    for (int k = 0; k < count; k++) {
        isl_set_free(all[k]);
        isl_set_free(first[k]);
    }
}

static void search_loop(ledger *l, int first, int end, wavefront_list *found)
{
    search s = {.ledger = l, .flow = l->classes->flow};
    flow_allow_work(s.flow, LEAST_WORK + ((unsigned long)(end - first) * 4 * WORK_PER_EDGE));
    s.body = body_of(l->classes, first);
    if (s.body.carries && s.body.spreads && !flow_failed(s.flow)) {
        find_cycles(&s);
        find_most_invariants(&s);
        if (s.most[false] + s.most[true] > 0 && !flow_failed(s.flow))
            search_pivots(&s);
    }

    for (int kind = 0; kind < 2; kind++)
        if (s.best[kind].lag)
            *ARENA_PUSH(l->arena, found->items, found->count) = s.best[kind];
    for (int k = 0; k < s.cycle_count; k++)
        isl_map_free(s.cycles[k].back);
    body_release(&s.body);
}

wavefront_list wavefronts_find(ledger *l)
{
    const dataflow *flow = l->classes->flow;
    wavefront_list found = {0};
    for (int first = 0, end = 0; first < flow->count && flow_has_work_left(flow); first = end) {
        for (end = first + 1; end < flow->count && flow_share_loop(&flow->nodes[first], &flow->nodes[end]);)
            end++;
        if (flow->nodes[first].said->depth > 0)
            search_loop(l, first, end, &found);
    }
    return found;
}

static const char *proof_of(arena *a, const wavefront *w)
{
    text out = {.arena = a};
    text_line(&out,
              "Take the moment at which a pass has made %s, in each of %s passes. The work that must come between",
              w->pivot, explain_number(a, w->moments));
    text_line(&out, "it and that moment %d pass%s later needs %.7Lg bytes on average from before it:", w->lag,
              w->lag == 1 ? "" : "es", w->live_bytes / w->moments);
    if (w->is_stored)
        text_line(&out, "one word on each of many paths of dependences. All but M bytes are stored and loaded again.");
    else
        text_line(&out, "arrays that the loop only reads. All but M bytes are loaded again.");
    text_line(&out, "%s bytes of these moves may be counted already.", explain_number(a, w->counted_bytes));
    return text_string(&out);
}

void wavefronts_argue(const wavefront_list *all, argument_list *list)
{
    arena *a = list->arena;
    for (const wavefront *w = all->items; w != all->items + all->count; w++) {
        const long double rounds = (w->is_stored ? 2 : 1) * w->moments / w->lag, live = w->live_bytes / w->moments;
        const long double moved = rounds * (live - (long double)list->capacity_bytes);
        arguments_add(list, (argument){.bytes = moved - w->counted_bytes,
                                       .claims = w->claims,
                                       .name = w->name,
                                       .formula = arena_format(a, "%s·(%s − M)", explain_number(a, rounds),
                                                               explain_number(a, live / list->unit)),
                                       .formula_bytes = moved,
                                       .proof = list->explains ? proof_of(a, w) : NULL});
    }
}
