#include "hbl/loops/stencil.h"

#include "base/integer.h"
#include "hbl/analysis.h"
#include "hbl/loops/sweeps.h"

#include <inttypes.h>
#include <math.h>

enum { WORK_PER_STATEMENT = 2000000 }; /* isl's operations */

/* The words that cross a segment's ends, over 2 M. Without edges the best is 1 more than the sweeps' dimension. */
static const double crossings_tried[] = {1.25, 1.5, 2, 2.5, 3, 3.5, 4, 5};

/* A word that only a later update of its element reads need never be complete, so it is no point. */
static isl_set *points_of(const word_classes *c, const flow_node *n)
{
    return isl_set_reset_tuple_id(classes_complete_words(c, n));
}

/* The points that have the whole path. */
static isl_set *readers_of(const sweep_path *p, isl_set *points, isl_set *sources)
{
    isl_set *readers = isl_set_intersect(isl_set_copy(points), offset_moved(isl_set_copy(sources), -1, p->by));
    offset so_far = {0};
    for (int leg = 0; leg < p->leg_count; leg++) {
        readers = isl_set_intersect(readers, offset_moved(isl_set_copy(p->legs[leg]->readers), -1, so_far));
        so_far = offset_sum(so_far, 1, p->legs[leg]->by);
    }
    return isl_set_coalesce(readers);
}

static void count_points(const word_classes *c, const sweep *s, stencil *made)
{
    arena *a = c->flow->arena;
    isl_set *points = points_of(c, s->node), *sources = points_of(c, sweep_path_source(s->paths));
    isl_set *with_predecessors = isl_set_copy(points), *with_successors = isl_set_copy(sources);
    for (const sweep_path *p = s->paths; p != s->paths + s->path_count; p++) {
        isl_set *readers = readers_of(p, points, sources);
        with_predecessors = isl_set_coalesce(isl_set_intersect(with_predecessors, isl_set_copy(readers)));
        with_successors = isl_set_coalesce(isl_set_intersect(with_successors, offset_moved(readers, 1, p->by)));
    }
    made->points += set_count_at_least(a, isl_set_copy(points));
    made->let_off += set_count_at_most(a, isl_set_subtract(points, with_predecessors));
    made->let_off += set_count_at_most(a, isl_set_subtract(sources, with_successors));
}

static void add_statement(ledger *l, const flow_node *n, bool *is_added, stencil *made)
{
    if (is_added[n->number])
        return;
    is_added[n->number] = true;
    const word_classes *c = l->classes;
    made->bytes = (int)min64(made->bytes, classes_least_bytes(c, n));
    made->kept_bytes += flow_kept_bytes(c->flow->arena, n);
    claims_add(l->arena, &made->claims, ledger_claim_whole(l, n));
}

static void add_stencil(ledger *l, const sweep_cycle *cycle, stencil_list *found)
{
    const dataflow *flow = l->classes->flow;
    bool *is_added = ARENA_NEW(flow->arena, bool, flow->count);
    stencil made = {.shape = cycle->shape, .bytes = INT32_MAX};
    text names = {.arena = l->arena};
    for (const sweep *s = cycle->sweeps; s != cycle->sweeps + cycle->count; s++) {
        count_points(l->classes, s, &made);
        text_add(&names, "%s%s", names.length ? " and " : "", s->node->said->name);
        add_statement(l, s->node, is_added, &made);
        for (const sweep_path *p = s->paths; p != s->paths + s->path_count; p++)
            for (int leg = 0; leg < p->leg_count; leg++)
                add_statement(l, p->legs[leg]->source, is_added, &made);
    }
    made.name = text_string(&names);

    const flow_node *first = cycle->sweeps[0].node;
    made.loop_count = flow_loops_of(l->arena, first, first->domain, made.loops);
    if (made.loop_count && !flow_failed(flow))
        *ARENA_PUSH(l->arena, found->items, found->count) = made;
}

/* A cycle is found from its first statement. `dimensions` has for each node the most that a stencil through it has,
 * time included. */
static void add_stencils_from(ledger *l, const offset_reads *reads, const flow_node *n, int *dimensions,
                              stencil_list *found)
{
    arena scratch = {0};
    const int known = dimensions[n->number];
    sweep_cycle cycle;
    for (shape_kind kind = SHAPE_STAR; kind <= SHAPE_BOX; kind++) {
        if (!sweeps_find(&scratch, reads, n, kind, &cycle) || cycle.shape.dimension + 1 <= known ||
            cycle.shape.dimension + 1 < dimensions[n->number])
            continue;
        add_stencil(l, &cycle, found);
        for (const sweep *s = cycle.sweeps; s != cycle.sweeps + cycle.count; s++)
            dimensions[s->node->number] = (int)max64(dimensions[s->node->number], cycle.shape.dimension + 1);
    }
    if (sweeps_find_in_place(&scratch, reads, n, &cycle) &&
        cycle.shape.dimension + (cycle.shape.kind == SHAPE_CUBE) > dimensions[n->number])
        add_stencil(l, &cycle, found);
    arena_free(&scratch);
}

stencil_list stencils_find(ledger *l)
{
    dataflow *flow = l->classes->flow;
    offset_reads *reads = ARENA_NEW(flow->arena, offset_reads, flow->count);
    for (int k = 0; k < flow->count && flow_has_work_left(flow); k++) {
        flow_allow_work(flow, WORK_PER_STATEMENT);
        reads[k] = offsets_of(l->classes, &flow->nodes[k]);
        if (flow_failed(flow)) {
            offsets_release(reads[k]);
            reads[k].count = 0;
        }
    }

    stencil_list found = {0};
    int *dimensions = ARENA_NEW(flow->arena, int, flow->count);
    for (int k = 0; k < flow->count && flow_has_work_left(flow); k++) {
        flow_allow_work(flow, WORK_PER_STATEMENT);
        if (reads[k].count)
            add_stencils_from(l, reads, &flow->nodes[k], dimensions, &found);
    }
    for (int k = 0; k < flow->count; k++)
        offsets_release(reads[k]);
    return found;
}

typedef struct {
    long double segments, points, words;
    long double bytes; /* before the edges and the results are taken off */
} cut;

static const char *proof_of(arena *a, const stencil *s, const cut *best)
{
    static const char *const shapes[] = {
        [SHAPE_STAR] = "Each sweep reads the last at a point and its neighbours along %d ax%s, at least.\n",
        [SHAPE_BOX] = "Each sweep reads the last on a box with %d ax%s, at least.\n",
        [SHAPE_CUBE] = "Each point reads those at the corners of a skewed cube with %d ax%s, at least.\n",
        [SHAPE_SIMPLEX] = "Each point continues chains of dependences along %d independent ax%s.\n"};
    text out = {.arena = a};
    text_add(&out, shapes[s->shape.kind], s->shape.dimension, s->shape.dimension == 1 ? "is" : "es");
    text_line(&out, "Cut any execution of the %s points into n = %s segments that complete %s each.",
              explain_number(a, s->points), explain_number(a, best->segments), explain_number(a, best->points));
    text_line(&out,
              "By the least boundary that so many can have, K = %s values and partial sums, of %d bytes, enter or",
              explain_number(a, best->words), s->bytes);
    text_line(&out, "leave a segment. All but M bytes each way move: n·(%d·K − 2·M) = %s bytes.", s->bytes,
              explain_number(a, best->bytes));
    text_line(&out, "The grid's edges and the first and last sweeps are let off %s words, and the results %s bytes.",
              explain_number(a, s->let_off), explain_number(a, s->kept_bytes));
    return text_string(&out);
}

void stencils_argue(const stencil_list *all, argument_list *list)
{
    const long double capacity = (long double)list->capacity_bytes;
    for (const stencil *s = all->items; s != all->items + all->count; s++) {
        cut best = {0};
        for (size_t k = 0; k < sizeof crossings_tried / sizeof *crossings_tried && s->points * s->bytes > capacity;
             k++) {
            cut own = {.words = ceill(2 * crossings_tried[k] * capacity / s->bytes)};
            own.points = shape_segment_points(&s->shape, (double)own.words);
            own.segments = floorl(s->points / own.points);
            own.bytes = own.segments * ((own.words * s->bytes) - (2 * capacity));
            best = own.bytes > best.bytes ? own : best;
        }
        if (best.bytes <= 0)
            continue;

        const int sweep_axes = s->shape.dimension - (s->shape.kind == SHAPE_CUBE || s->shape.kind == SHAPE_SIMPLEX);
        arguments_add(list, (argument){.bytes = best.bytes - (s->let_off * s->bytes) - s->kept_bytes,
                                       .claims = s->claims,
                                       .name = s->name,
                                       .formula = describe_scaling(list->arena, best.bytes, s->loops, s->loop_count,
                                                                   1. / sweep_axes, (double)capacity, list->unit),
                                       .formula_bytes = best.bytes,
                                       .proof = list->explains ? proof_of(list->arena, s, &best) : NULL});
    }
}
