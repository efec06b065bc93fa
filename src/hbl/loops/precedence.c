#include "hbl/loops/precedence.h"

#include "hbl/loops/offsets.h"

#include <isl/constraint.h>
#include <isl/local_space.h>

static isl_map *with_difference(isl_map *map, int sign, int limit)
{
    isl_constraint *c = isl_constraint_alloc_inequality(isl_local_space_from_space(isl_map_get_space(map)));
    c = isl_constraint_set_coefficient_si(c, isl_dim_out, 0, sign);
    c = isl_constraint_set_coefficient_si(c, isl_dim_in, 0, -sign);
    return isl_map_add_constraint(map, isl_constraint_set_constant_si(c, -sign * limit));
}

isl_map *passes_apart(isl_map *map, int least, int most)
{
    return with_difference(with_difference(map, 1, least), -1, most);
}

static int place_of(const loop_body *b, const flow_node *n)
{
    int low = 0, high = b->count;
    while (high - low > 1)
        *(b->nodes[(low + high) / 2]->number <= n->number ? &low : &high) = (low + high) / 2;
    return b->nodes[low] == n ? low : -1;
}

/* Takes both; the first may be NULL. */
static isl_map *joined(isl_map *all, isl_map *more)
{
    return all ? isl_map_coalesce(isl_map_union(all, more)) : more;
}

static bool crosses_passes(const loop_body *b, const body_edge *e)
{
    isl_union_map *later = isl_union_map_from_map(with_difference(isl_map_copy(e->map), 1, 1));
    const bool crosses =
        isl_union_map_is_subset(later, b->classes->of[b->nodes[e->from]->number].links) == isl_bool_false;
    isl_union_map_free(later);
    return crosses;
}

/* Whether the words are sums, of which some are read in their own pass. */
static bool may_be_running(const flow_node *source, isl_map *to_readers)
{
    isl_map *within = passes_apart(isl_map_copy(to_readers), 0, 0);
    const bool is_early = isl_map_is_empty(within) != isl_bool_true;
    isl_map_free(within);
    return is_early && isl_map_is_injective(source->made) != isl_bool_true;
}

static void add_edges(loop_body *b, int to)
{
    arena *a = b->classes->flow->arena;
    const flow_node *n = b->nodes[to];
    for (int read = 0; read < n->said->read_count; read++) {
        isl_union_map *sources = flow_sources(n, read);
        const flow_pieces pieces = flow_pieces_of(a, sources);
        for (const flow_piece *p = pieces.items; p != pieces.items + pieces.count; p++) {
            body_edge e = {.from = place_of(b, p->node), .to = to, .read = read, .map = isl_map_reverse(p->map)};
            const read_wait waits = n->said->reads[read].waits;
            e.is_late = e.from >= 0 && waits != WAITS_EACH_ITERATION && may_be_running(p->node, e.map);
            if (e.from < 0 || (e.is_late && waits == WAITS_NOTHING)) {
                isl_map_free(e.map);
                continue;
            }
            e.crosses = crosses_passes(b, &e);
            b->carries = b->carries || e.crosses;
            *ARENA_PUSH(a, b->edges, b->edge_count) = e;
        }
        isl_union_map_free(sources);
    }
}

/* isl's closure is an upper limit unless it says that it is exact, and it is quick only for a single chain. */
static void add_chain(loop_body *b, int place)
{
    isl_map *steps = NULL;
    for (const body_edge *e = b->edges; e != b->edges + b->edge_count; e++)
        if (e->from == place && e->to == place)
            steps = joined(steps, passes_apart(isl_map_copy(e->map), 0, 0));
    if (!steps || isl_map_is_empty(steps) != isl_bool_false || isl_map_is_injective(steps) != isl_bool_true) {
        isl_map_free(steps);
        return;
    }

    isl_bool exact = isl_bool_false;
    isl_map *closure = isl_map_transitive_closure(steps, &exact);
    b->chains[place] = exact == isl_bool_true ? closure : isl_map_free(closure);
    b->spreads = b->spreads || b->chains[place];
}

loop_body body_of(const word_classes *c, int first)
{
    const dataflow *flow = c->flow;
    loop_body b = {.classes = c};
    for (const flow_node *n = flow->nodes + first;
         n != flow->nodes + flow->count && flow_share_loop(n, flow->nodes + first); n++)
        if (flow_computes(n))
            *ARENA_PUSH(flow->arena, b.nodes, b.count) = n;

    b.chains = ARENA_NEW(flow->arena, isl_map *, b.count);
    for (int place = 0; place < b.count; place++)
        add_edges(&b, place);
    for (int place = 0; place < b.count && b.carries; place++)
        add_chain(&b, place);
    for (const body_edge *e = b.edges; e != b.edges + b.edge_count && b.carries && !b.spreads; e++)
        b.spreads = !offsets_are_few(flow->arena, e->map);
    return b;
}

void body_release(loop_body *b)
{
    for (int k = 0; k < b->edge_count; k++)
        isl_map_free(b->edges[k].map);
    for (int place = 0; place < b->count; place++)
        isl_map_free(b->chains[place]);
}

static isl_map *followed(isl_map *reached, isl_map *edge, bool backwards)
{
    return isl_map_apply_range(isl_map_copy(reached),
                               backwards ? isl_map_reverse(isl_map_copy(edge)) : isl_map_copy(edge));
}

/* Takes `more`, and adds what is within the lag, and what the statement's chain leads to from there. */
static void add_reached(const loop_body *b, isl_map **reached, int place, isl_map *more, int lag, bool backwards)
{
    more = passes_apart(more, -lag, lag);
    if (isl_map_is_empty(more) != isl_bool_false ||
        (reached[place] && isl_map_is_subset(more, reached[place]) != isl_bool_false)) {
        isl_map_free(more);
        return;
    }
    if (b->chains[place]) {
        isl_map *along = followed(more, b->chains[place], backwards);
        more = joined(more, along);
    }
    reached[place] = joined(reached[place], isl_map_coalesce(more));
}

/* Each round goes through the body once, and so gets one pass further. */
static void spread(const loop_body *b, isl_map **reached, int lag, bool backwards)
{
    for (int round = 0; round <= lag; round++)
        for (int k = 0; k < b->edge_count && !flow_failed(b->classes->flow); k++) {
            const body_edge *e = &b->edges[backwards ? b->edge_count - 1 - k : k];
            const int from = backwards ? e->to : e->from, to = backwards ? e->from : e->to;
            if (reached[from])
                add_reached(b, reached, to, followed(reached[from], e->map, backwards), lag, backwards);
        }
}

/* Takes a map from pivot words to words, and keeps for each pass the words that all its pivot words lead to. */
static isl_map *common_to_all(isl_map *pivots, isl_map *reached)
{
    isl_map *some = isl_map_coalesce(isl_map_apply_range(isl_map_copy(pivots), isl_map_copy(reached)));
    isl_map *missed =
        isl_map_subtract(isl_map_apply_range(isl_map_reverse(isl_map_copy(pivots)), isl_map_copy(some)), reached);
    return isl_map_coalesce(isl_map_subtract(some, isl_map_apply_range(isl_map_copy(pivots), missed)));
}

moments moments_of(const loop_body *b, int pivot, isl_set *words, int lag)
{
    arena *a = b->classes->flow->arena;
    const moments m = {ARENA_NEW(a, isl_map *, b->count), ARENA_NEW(a, isl_map *, b->count)};
    isl_map *own = isl_set_identity(isl_set_copy(words));
    isl_map *pivots = isl_map_project_out(isl_map_copy(own), isl_dim_in, 1, isl_set_dim(words, isl_dim_set) - 1);
    pivots = isl_map_reset_tuple_id(pivots, isl_dim_in);

    add_reached(b, m.before, pivot, isl_map_copy(pivots), lag, true);
    spread(b, m.before, lag, true);

    for (const body_edge *e = b->edges; e != b->edges + b->edge_count; e++)
        if (e->from == pivot)
            add_reached(b, m.after, e->to, followed(own, e->map, false), lag, false);
    spread(b, m.after, lag, false);
    for (int place = 0; place < b->count; place++)
        m.after[place] = m.after[place] ? common_to_all(pivots, m.after[place]) : NULL;

    isl_map_free(own);
    isl_map_free(pivots);
    return m;
}

void moments_release(const loop_body *b, moments m)
{
    for (int place = 0; place < b->count; place++) {
        isl_map_free(m.before[place]);
        isl_map_free(m.after[place]);
    }
}
