#include "opt/fusion/ideal/tree_model.h"

#include "loopnest/counting/region.h"
#include "loopnest/draft.h"

#include <math.h>

enum { MAX_ORDERED_STREAMS = 8 }; /* of a leaf; any others are held for its whole box */

static inline double least_of(double x, double y)
{
    return x < y ? x : y;
}

/* The box of a member's loops inside so many of its bands. */
static void box_of(const tree_model *m, const tree_setting *s, int place, int depth, double *extents)
{
    const member *own = &m->draft->members[place];
    for (int l = 0; l < m->nests[place]->loop_count; l++)
        extents[l] = (double)m->nests[place]->loops[l].extent;
    for (int b = 0; b < depth; b++)
        extents[own->windows[b].loop] = s->steps[own->bands[b]];
}

/* At least the elements that a box reaches, if its `fixed` loops have one value. */
static double footprint_of(const reach *x, const double *extents, loop_set fixed)
{
    double elements = 1;
    for (const axis_reach *axis = x->axes; axis != x->axes + x->rank; axis++) {
        double span = 1 + axis->spread, count = span;
        for (const struct axis_term *t = axis->terms; t != axis->terms + axis->term_count; t++)
            if (!(fixed & LOOP_BIT(t->loop))) {
                span += t->stride * (extents[t->loop] - 1);
                count *= extents[t->loop];
            }
        elements *= least_of(least_of(span, count), axis->length);
    }
    return elements;
}

/* The sum of max(first + k * rise, 0) for k below the count. */
static double positive_sum(double first, double rise, double count)
{
    const double most = rise > 0 ? first + (count - 1) * rise : first;
    const double terms = most > 0 ? fmin(count, ceil(most / fabs(rise))) : 0;
    return terms * (most - (fabs(rise) * (terms - 1) / 2));
}

/* The mean share of its determined loop that the triangle leaves to a slab of the other loop, l. */
static double triangle_share(const nest *n, const reach *x, int l, double step, double trips)
{
    const int own = __builtin_ctz(affine_loops(x->triangle) & x->determined);
    const double extent = (double)n->loops[own].extent, slope = (double)x->triangle->coefficient[l];
    const double first =
        (double)x->triangle->constant + (x->triangle->coefficient[own] > 0 ? extent : 1) + fmax(slope, 0) * (step - 1);
    return (positive_sum(first, slope * step, trips) - positive_sum(first - extent, slope * step, trips)) /
           (trips * extent);
}

/* How often an element enters a buffer inside so many bands, added up over the elements. A footprint is linear in each
 * loop's extent, or concave, so slabs of the mean length stand for all. */
static double visits_of(const tree_model *m, const tree_setting *s, const reach *x, int depth)
{
    const member *own = &m->draft->members[x->place];
    double extents[NEST_MAX_LOOPS], tiles = 1, repeats = 1, share = 1;
    box_of(m, s, x->place, 0, extents);
    for (int b = 0; b < depth; b++) {
        const int l = own->windows[b].loop;
        const double step = s->steps[own->bands[b]], trips = ceil(extents[l] / step);
        extents[l] = x->repeats_loop ? step : extents[l] / trips;
        tiles *= trips;
        repeats *= x->determined & LOOP_BIT(l) ? 1 : trips;
        if (x->triangle && x->triangle->coefficient[l] && !(x->used & LOOP_BIT(l)))
            share = triangle_share(m->nests[x->place], x, l, step, trips);
    }
    return floor(least_of(tiles * share * footprint_of(x, extents, 0), repeats * x->elements) * (1 + 0x1p-44));
}

/* Each visit of a written element but its first is a spill and a reload. */
static double traffic_of(const tree_model *m, const tree_setting *s, const operand *o, int choice)
{
    const holding_place *h = &o->choices[choice];
    if (o->is_written && o->reach_count > 1)
        return o->boundary_bytes;

    double visits = h->depth == STREAMED ? 0 : visits_of(m, s, &h->tile, h->depth);
    for (const reach *x = o->reaches; h->depth == STREAMED && x != o->reaches + o->reach_count; x++)
        visits += visits_of(m, s, x, m->draft->members[x->place].depth);
    return o->is_written ? o->boundary_bytes + (2 * fmax(visits - o->written, 0) * o->held_bytes)
                         : visits * o->held_bytes;
}

/* To rescale a sum takes the old running value as well as the new. */
static double buffer_bytes(const tree_model *m, const tree_setting *s, const operand *o, int choice)
{
    const holding_place *h = &o->choices[choice];
    if (h->depth == STREAMED)
        return 0;
    double extents[NEST_MAX_LOOPS];
    box_of(m, s, h->tile.place, h->depth, extents);
    return footprint_of(&h->tile, extents, 0) * o->held_bytes * (o->is_running ? 2 : 1);
}

double tree_buffer_bytes(const tree_model *m, const tree_setting *s, int operand)
{
    return buffer_bytes(m, s, &m->operands[operand], s->choices[operand]);
}

static int *append_loops(int *order, loop_set loops)
{
    FOR_EACH_LOOP (l, order ? loops : 0)
        *order++ = l;
    return order;
}

/* Outermost are the loops that cut all the streams into disjoint tiles. The stream with the smallest tile gets its
 * buffer there, and the others go on without it. */
double tree_leaf_bytes(const tree_model *m, const tree_setting *s, int place, int *order)
{
    double extents[NEST_MAX_LOOPS];
    box_of(m, s, place, m->draft->members[place].depth, extents);

    const struct leaf_reach *streams[MAX_ORDERED_STREAMS];
    int count = 0;
    double room = 0;
    const struct leaf_reaches *leaf = &m->leaves[place];
    for (const struct leaf_reach *r = leaf->items; r != leaf->items + leaf->count; r++) {
        const operand *o = &m->operands[r->operand];
        const holding_place *h = &o->choices[s->choices[r->operand]];
        if (h->depth != STREAMED)
            room += h->live.first > place ? o->held_bytes : 0; /* it replaces another, element by element */
        else if (count < MAX_ORDERED_STREAMS)
            streams[count++] = r;
        else
            room += footprint_of(r->reach, extents, 0) * o->held_bytes;
    }

    loop_set fixed = 0;
    for (; count > 0; count--) {
        loop_set common = ~(loop_set)0;
        for (int k = 0; k < count; k++)
            common &= streams[k]->reach->determined;
        order = append_loops(order, common & ~fixed);
        fixed = common;

        int smallest = 0;
        double least = INFINITY;
        for (int k = 0; k < count; k++) {
            const double bytes =
                footprint_of(streams[k]->reach, extents, fixed) * m->operands[streams[k]->operand].held_bytes;
            smallest = bytes < least ? k : smallest;
            least = least_of(least, bytes);
        }
        room += least;
        streams[smallest] = streams[count - 1];
    }
    append_loops(order, all_loops(m->nests[place]) & ~fixed);
    return room;
}

/* The parts of a cost, so that one choice can change without the others being counted again. */
typedef struct {
    double held[TREE_MAX_STATEMENTS], streamed[TREE_MAX_STATEMENTS]; /* while each member runs */
    double traffic_bytes;
} cost_parts;

static void hold(cost_parts *parts, const holding_place *h, double bytes)
{
    for (int place = h->live.first; place < h->live.end; place++)
        parts->held[place] += bytes;
}

static cost_parts parts_of(const tree_model *m, const tree_setting *s)
{
    cost_parts parts = {0};
    for (int k = 0; k < m->operand_count; k++) {
        const operand *o = &m->operands[k];
        parts.traffic_bytes += traffic_of(m, s, o, s->choices[k]);
        hold(&parts, &o->choices[s->choices[k]], buffer_bytes(m, s, o, s->choices[k]));
    }
    for (int place = 0; place < m->draft->count; place++)
        parts.streamed[place] = tree_leaf_bytes(m, s, place, NULL);
    return parts;
}

static tree_cost total_of(const tree_model *m, const cost_parts *parts)
{
    tree_cost cost = {0, parts->traffic_bytes};
    for (int place = 0; place < m->draft->count; place++)
        if (parts->held[place] + parts->streamed[place] > cost.room_bytes)
            cost.room_bytes = parts->held[place] + parts->streamed[place];
    return cost;
}

tree_cost tree_cost_of(const tree_model *m, const tree_setting *s)
{
    const cost_parts parts = parts_of(m, s);
    return total_of(m, &parts);
}

void tree_visit_choices(const tree_model *m, tree_setting s, setting_visitor *visit, void *context)
{
    tree_cost each[TREE_MAX_OPERANDS][OPERAND_MAX_CHOICES];
    for (int k = 0; k < m->operand_count; k++) {
        const operand *o = &m->operands[k];
        s.choices[k] = 0;
        for (int c = 0; o->choice_count > 1 && c < o->choice_count; c++)
            each[k][c] = (tree_cost){buffer_bytes(m, &s, o, c), traffic_of(m, &s, o, c)};
    }

    for (cost_parts parts = parts_of(m, &s);;) {
        visit(context, &s, total_of(m, &parts));
        int best = -1, best_choice = 0;
        double most = 0;
        for (int k = 0; k < m->operand_count; k++)
            for (int c = s.choices[k] + 1; c < m->operands[k].choice_count; c++) {
                const double reward =
                    (each[k][s.choices[k]].traffic_bytes - each[k][c].traffic_bytes) / each[k][c].room_bytes;
                if (reward > most) {
                    most = reward;
                    best = k;
                    best_choice = c;
                }
            }
        if (best < 0)
            return;

        const operand *o = &m->operands[best];
        const tree_cost before = each[best][s.choices[best]], after = each[best][best_choice];
        hold(&parts, &o->choices[s.choices[best]], -before.room_bytes);
        hold(&parts, &o->choices[best_choice], after.room_bytes);
        parts.traffic_bytes += after.traffic_bytes - before.traffic_bytes;
        s.choices[best] = (uint8_t)best_choice;
        for (const reach *x = o->reaches; x != o->reaches + o->reach_count; x++)
            parts.streamed[x->place] = tree_leaf_bytes(m, &s, x->place, NULL);
    }
}
