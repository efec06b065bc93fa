/* Along one dimension, a link that uses it wants a small span, to save room, and a link that does not wants a large
 * one, to be refilled less often. Spans shrink inward, so each run of links that want a small one, with the run that
 * follows and wants a large one, shares one variable. All other spans are whole or least. A halo wants both. */
#include "tiler/chain.h"

#include "base/integer.h"
#include "loopnest/counting/region.h"
#include "tiler/occupancy.h"

#include <limits.h>
#include <math.h>
#include <string.h>

enum { NO_SLOT = -1, SECANT_STEPS = 6, LINK_WORK = 24, DIMENSION_WORK = 2 };

#define STRIDE_PENALTY 0.003

/* The first slots are the dimensions' whole sizes, then their least spans, and the rest are variables. */
typedef struct {
    int dim;
    int outer;       /* the slot that it cuts; an inner variable of the same dimension is the next slot */
    unsigned levels; /* those with a link that has this span */
} slot;

struct chain_sizer {
    const model *model;
    int level_count, link_count, dim_count;
    const int64_t *capacity_bytes;
    int64_t work;
    const chain_link *links;
    int first_variable, slot_count;
    slot *slots;
    int *held, *filled; /* by link and dimension: the slot of its buffer's span, and of the span that it loads once */
    int *active, active_count;
    double *slabs, *mean; /* by slot */
    slab_class *classes;
    int strided[NEST_MAX_LOOPS];
    int limit_count;
    limit_share *limits;
    int64_t *now, *kicked, *trial, *best, *probe; /* values of all the slots */
};

/* The references that leave their row when the dimension takes a step. */
static int strided_references(const space *sp, int d)
{
    int l = lowest_digit(&sp->dims[d].form, sp->dims[d].loops), count = 0;
    for (int r = 0; r < sp->nest->reference_count; r++) {
        const reference *ref = &sp->nest->references[r];
        bool strided = false;
        for (int axis = 0; axis + 1 < ref->value->array->rank; axis++)
            strided |= ref->subscripts[axis].coefficient[l] != 0;
        count += strided;
    }
    return count;
}

chain_sizer *chain_sizer_make(arena *a, const model *m, int level_count, const int64_t *capacity_bytes)
{
    chain_sizer *z = ARENA_NEW(a, chain_sizer, 1);
    int links = level_count * m->streams->count, dims = m->space->dim_count, slots = (links + 2) * dims;
    *z = (chain_sizer){m, level_count, links, dims, capacity_bytes, .first_variable = 2 * dims};
    z->limits = limit_shares_of_nest(a, m->space->nest, &z->limit_count);
    z->slots = ARENA_NEW(a, slot, slots);
    z->held = ARENA_NEW(a, int, slots);
    z->filled = ARENA_NEW(a, int, slots);
    z->active = ARENA_NEW(a, int, slots);
    z->slabs = ARENA_NEW(a, double, slots);
    z->mean = ARENA_NEW(a, double, slots);
    z->classes = ARENA_NEW(a, slab_class, links + 2);
    int64_t **lists[] = {&z->now, &z->kicked, &z->trial, &z->best, &z->probe};
    for (size_t k = 0; k < sizeof lists / sizeof *lists; k++)
        *lists[k] = ARENA_NEW(a, int64_t, slots);
    for (int d = 0; d < dims; d++) {
        const dimension *dim = &m->space->dims[d];
        z->strided[d] = strided_references(m->space, d);
        for (int s = d; s < 2 * dims; s += dims) {
            z->now[s] = s == d ? dim->size : dim->multiple;
            z->slabs[s] = (double)ceil_div(dim->size, z->now[s]);
            z->mean[s] = (double)dim->size / z->slabs[s];
        }
    }
    return z;
}

void chain_sizer_grant(chain_sizer *z, int64_t work)
{
    z->work = work;
}

bool chain_sizer_spent(const chain_sizer *z)
{
    return z->work <= 0;
}

static void copy_values(const chain_sizer *z, int64_t *to, const int64_t *from)
{
    memcpy(to, from, (size_t)z->slot_count * sizeof *to);
}

static int64_t whole_span(const chain_sizer *z, int s)
{
    return z->model->space->dims[z->slots[s].dim].size;
}

static int64_t least_span(const chain_sizer *z, int s)
{
    return z->model->space->dims[z->slots[s].dim].multiple;
}

static int64_t allowed_below(const chain_sizer *z, int s, int64_t span)
{
    int64_t least = least_span(z, s);
    return span >= whole_span(z, s) ? whole_span(z, s)
           : span <= least          ? least
           : least == 1             ? span
                                    : span - span % least;
}

static int64_t allowed_above(const chain_sizer *z, int s, int64_t span)
{
    int64_t least = least_span(z, s);
    return min64(least == 1 ? span : round_up(span, least), whole_span(z, s));
}

static void assign_dimension(chain_sizer *z, const chain *c, int d)
{
    int dims = z->dim_count, current = d, waiting = 0; /* links from `waiting` on have no slot yet */
    for (int j = 0; j < z->link_count; j++) {
        const footprint *f = &z->model->footprints[c->links[j].stream];
        bool used = f->used & LOOP_BIT(d), slides = c->links[j].slide == d;
        if (used && !(f->halo & LOOP_BIT(d)))
            continue;
        if (waiting < j || (used && !slides)) {
            z->slots[z->slot_count] = (slot){d, current, 0};
            int64_t span = c->spans[(slides ? j - 1 : j) * dims + d];
            z->now[z->slot_count] = min64(allowed_below(z, z->slot_count, span), z->now[current]);
            current = z->slot_count++;
        }
        for (; waiting < j + !slides; waiting++) {
            z->held[waiting * dims + d] = current;
            z->slots[current].levels |= 1U << c->links[waiting].level;
        }
    }
    for (; waiting < z->link_count; waiting++)
        z->held[waiting * dims + d] = dims + d;
    for (int j = 0; j < z->link_count; j++)
        z->filled[j * dims + d] = c->links[j].slide != d ? z->held[j * dims + d] : j ? z->held[(j - 1) * dims + d] : d;
}

static void assign_slots(chain_sizer *z, const chain *c, int level)
{
    z->links = c->links;
    z->slot_count = z->first_variable;
    for (int d = 0; d < z->dim_count; d++)
        assign_dimension(z, c, d);
    z->active_count = 0;
    for (int s = z->first_variable; s < z->slot_count; s++)
        if (level == EVERY_LEVEL || z->slots[s].levels >> level & 1)
            z->active[z->active_count++] = s;
}

/* Keeps the spans nested: outer ones grow with it, and inner ones shrink with it. Returns the levels that change. */
static unsigned set_span(const chain_sizer *z, int64_t *values, int s, int64_t span)
{
    unsigned levels = z->slots[s].levels;
    values[s] = span;
    for (int outer = z->slots[s].outer; values[outer] < span; outer = z->slots[outer].outer) {
        values[outer] = span;
        levels |= z->slots[outer].levels;
    }
    for (int inner = s + 1; inner < z->slot_count && z->slots[inner].outer == inner - 1 && values[inner] > span;
         inner++)
        values[inner] = span;
    return levels;
}

/* The share of a level's capacity that its buffers take. */
static double fullness(chain_sizer *z, const int64_t *values, int level)
{
    double bytes = 0, spans[NEST_MAX_LOOPS];
    for (int j = 0; j < z->link_count; j++) {
        if (z->links[j].level != level)
            continue;
        const footprint *f = &z->model->footprints[z->links[j].stream];
        const int *held = &z->held[(ptrdiff_t)j * z->dim_count];
        bool replaced = false;
        for (loop_set dims = f->used; dims; dims &= dims - 1) {
            int d = __builtin_ctz(dims);
            spans[d] = (double)values[held[d]];
            replaced |= values[held[d]] < values[d];
        }
        bytes += footprint_size(f, spans, z->links[j].slide) * f->stream->element_bytes *
                 (z->model->double_buffer && replaced ? 2 : 1);
        z->work -= LINK_WORK + DIMENSION_WORK * z->dim_count;
    }
    return bytes / (double)z->capacity_bytes[level];
}

static int overfull_level(chain_sizer *z, const int64_t *values)
{
    for (int level = 0; level < z->level_count; level++)
        if (fullness(z, values, level) > 1)
            return level;
    return -1;
}

static void count_slabs(chain_sizer *z, const int64_t *values)
{
    for (int s = z->first_variable, class_count = 0; s < z->slot_count; s++) {
        if (z->slots[s].outer < z->first_variable) {
            z->classes[0] = (slab_class){whole_span(z, s), 1};
            class_count = 1;
        }
        if (values[s] < values[z->slots[s].outer])
            class_count = slabs_cut(z->classes, class_count, values[s]);
        z->slabs[s] = (double)slabs_total(z->classes, class_count);
        z->mean[s] = (double)whole_span(z, s) / z->slabs[s];
    }
}

/* About the share of the tiles with these spans that hold a point. Only dimensions that are one loop tell. */
static double occupied_share(const chain_sizer *z, const double *spans)
{
    double share = 1;
    for (const limit_share *limit = z->limits; limit < z->limits + z->limit_count; limit++) {
        double spread = 0;
        for (int d = 0; d < z->dim_count; d++) {
            loop_set loops = z->model->space->dims[d].loops;
            FOR_EACH_LOOP (l, loops)
                if (limit->form.coefficient[l])
                    spread += loops & (loops - 1) ? 1e30 : fabs((double)limit->form.coefficient[l]) * (spans[d] - 1);
        }
        share *= limit_share_touched(limit, spread);
    }
    return share;
}

/* The model's traffic, with an estimate for the tiles that a domain leaves empty. */
static double cost_of(chain_sizer *z, const int64_t *values)
{
    const stream_list *streams = z->model->streams;
    double bytes[sizeof(unsigned) * 8], mean[NEST_MAX_LOOPS], most[NEST_MAX_LOOPS], cost = 0;
    count_slabs(z, values);
    for (int level = 0; level < z->level_count; level++)
        bytes[level] = 1 - (double)streams->unloaded * streams->streams[0].element_bytes;
    for (int j = 0; j < z->link_count; j++) {
        const footprint *f = &z->model->footprints[z->links[j].stream];
        const int *filled = &z->filled[(ptrdiff_t)j * z->dim_count];
        double tiles = 1, tiles_per_element = 1;
        for (int d = 0; d < z->dim_count; d++) {
            mean[d] = z->mean[filled[d]];
            most[d] = (double)values[filled[d]];
            tiles *= z->slabs[filled[d]];
            tiles_per_element *= f->together.determined & LOOP_BIT(d) ? 1 : z->slabs[filled[d]];
        }
        double visits = tiles * footprint_mean(f, mean, most), most_visits = f->stream->elements * tiles_per_element;
        if (z->limit_count)
            visits = fmin(visits, tiles * occupied_share(z, mean) * footprint_size(f, most, NO_SLIDE));
        bytes[z->links[j].level] +=
            (visits < most_visits ? visits : most_visits) * f->stream->element_bytes * (z->links[j].stream ? 1 : 2);
    }
    z->work -= (int64_t)z->link_count * (LINK_WORK + 2 * DIMENSION_WORK * z->dim_count) +
               (int64_t)(z->slot_count - z->first_variable) * LINK_WORK;
    for (int level = 0; level < z->level_count; level++)
        cost += log(bytes[level] < 0x1p1000 ? bytes[level] : 0x1p1000);
    return cost;
}

static double fullness_with(chain_sizer *z, const int64_t *values, int s, int64_t span, int level)
{
    copy_values(z, z->probe, values);
    set_span(z, z->probe, s, span);
    return fullness(z, z->probe, level);
}

/* The largest span from low to high with which the level fits, or 0. Room is nearly affine in one span. */
static int64_t largest_fit(chain_sizer *z, const int64_t *values, int s, int level, int64_t low, int64_t high)
{
    double below = fullness_with(z, values, s, low, level);
    if (below > 1)
        return 0;
    double above = low == high ? below : fullness_with(z, values, s, high, level);
    if (above <= 1)
        return high;
    for (int step = 0; low + least_span(z, s) < high; step++) {
        double share = step < SECANT_STEPS && isfinite(above) ? (1 - below) / (above - below) : 0.5;
        int64_t span = allowed_below(z, s, min64(low + (int64_t)(share * (double)(high - low)), high - 1));
        span = max64(span, low + least_span(z, s));
        double full = fullness_with(z, values, s, span, level);
        *(full <= 1 ? &low : &high) = span;
        *(full <= 1 ? &below : &above) = full;
    }
    return low;
}

/* The span of the nearest slot around this one that exceeds `span`, or else the whole. */
static int64_t span_around(const chain_sizer *z, const int64_t *values, int s, int64_t span)
{
    do
        s = z->slots[s].outer;
    while (s >= z->first_variable && values[s] <= span);
    return values[s];
}

/* The least span that cuts the one around it into as many slabs. */
static int64_t evened(const chain_sizer *z, const int64_t *values, int s, int64_t span)
{
    if (span == values[z->slots[s].outer])
        return span;
    int64_t around = span_around(z, values, s, span);
    return allowed_above(z, s, ceil_div(around, ceil_div(around, span)));
}

/* Keeps in z->best the cheapest change of one span so far. */
static void offer(chain_sizer *z, const int64_t *values, int s, int64_t span, double *least)
{
    copy_values(z, z->trial, values);
    set_span(z, z->trial, s, span);
    double cost = cost_of(z, z->trial);
    if (cost < *least) {
        *least = cost;
        copy_values(z, z->best, z->trial);
    }
}

/* Gives the spare room to the one span, other than `fixed`, that gains most by it. Returns the new cost. */
static double grow_one(chain_sizer *z, int64_t *values, int fixed, double cost)
{
    double least = cost;
    for (int k = 0; k < z->active_count && z->work > 0; k++) {
        int s = z->active[k];
        int64_t span = whole_span(z, s);
        if (s == fixed || values[s] == span)
            continue;
        int64_t next = allowed_above(z, s, values[s] + 1);
        copy_values(z, z->trial, values);
        unsigned levels = set_span(z, z->trial, s, span);
        for (int level = 0; level < z->level_count && span; level++)
            if (levels >> level & 1)
                span = largest_fit(z, values, s, level, next, span);
        span = span ? evened(z, values, s, span) : 0;
        if (span > values[s])
            offer(z, values, s, span, &least);
    }
    if (least < cost)
        copy_values(z, values, z->best);
    return least;
}

/* Makes the level fit by shrinking the one span, other than `fixed`, that loses least; infinite if none can. */
static double shrink_one(chain_sizer *z, int64_t *values, int fixed, int level)
{
    double least = HUGE_VAL;
    for (int s = z->first_variable; s < z->slot_count && z->work > 0; s++) {
        if (s == fixed || !(z->slots[s].levels >> level & 1) || values[s] == least_span(z, s))
            continue;
        int64_t span = largest_fit(z, values, s, level, least_span(z, s), allowed_below(z, s, values[s] - 1));
        if (span)
            offer(z, values, s, evened(z, values, s, span), &least);
    }
    if (isfinite(least))
        copy_values(z, values, z->best);
    return least;
}

/* Halves the span that frees most room for what it costs; with no work left, all of them. False if none can shrink. */
static bool halve_one(chain_sizer *z, int64_t *values, int fixed, int level)
{
    double cost = cost_of(z, values), full = fullness(z, values, level), least = HUGE_VAL;
    int chosen = NO_SLOT;
    for (int s = z->first_variable; s < z->slot_count; s++) {
        if (s == fixed || !(z->slots[s].levels >> level & 1) || values[s] == least_span(z, s))
            continue;
        double price = 0;
        if (z->work > 0) {
            copy_values(z, z->trial, values);
            set_span(z, z->trial, s, allowed_below(z, s, ceil_div(values[s], 2)));
            price = (cost_of(z, z->trial) - cost + 1e-9) / fmax(log(full / fullness(z, z->trial, level)), 1e-12);
        } else {
            set_span(z, values, s, allowed_below(z, s, ceil_div(values[s], 2)));
        }
        if (chosen == NO_SLOT || price < least) {
            chosen = s;
            least = price;
        }
    }
    if (chosen != NO_SLOT)
        set_span(z, values, chosen, allowed_below(z, chosen, ceil_div(values[chosen], 2)));
    return chosen != NO_SLOT;
}

/* Changes the spans other than `fixed` to fit and fill the levels, halving at most so many. Returns the cost. */
static double settle(chain_sizer *z, int64_t *values, int fixed, int halvings, sizing_effort effort)
{
    double cost = NAN;
    for (int level; (level = overfull_level(z, values)) >= 0;) {
        cost = shrink_one(z, values, fixed, level);
        if (isinf(cost) && (halvings-- == 0 || !halve_one(z, values, fixed, level)))
            return HUGE_VAL;
    }
    if (isfinite(cost) && effort == EFFORT_ROUGH)
        return cost;
    return grow_one(z, values, fixed, isfinite(cost) ? cost : cost_of(z, values));
}

/* The even span that is about `factor` times this one, and differs from it if any does. */
static int64_t scaled_span(const chain_sizer *z, int s, double factor)
{
    int64_t span = z->now[s], around = factor > 1 ? span_around(z, z->now, s, span) : z->now[z->slots[s].outer];
    double trips = (double)ceil_div(around, span);
    trips = factor > 1 ? fmin(ceil(trips / factor), trips - 1) : fmax(floor(trips / factor), trips + 1);
    int64_t even = ceil_div(around, (int64_t)fmin(fmax(trips, 1), (double)around));
    if (factor > 1)
        return allowed_above(z, s, max64(even, span + 1));
    return evened(z, z->now, s, allowed_below(z, s, min64(even, span - 1)));
}

/* Moves one span, lets the others adapt, and keeps the result if it is cheaper. */
static bool kick(chain_sizer *z, int s, double factor, sizing_effort effort, double *cost)
{
    int64_t span = scaled_span(z, s, factor);
    if (span == z->now[s] || z->work <= 0)
        return false;
    copy_values(z, z->kicked, z->now);
    set_span(z, z->kicked, s, span);
    double kicked_cost = settle(z, z->kicked, s, effort == EFFORT_FINE ? 2 : 0, effort);
    if (!(kicked_cost < *cost - 1e-9))
        return false;
    copy_values(z, z->now, z->kicked);
    *cost = kicked_cost;
    return true;
}

static bool kick_each(chain_sizer *z, double factor, sizing_effort effort, double *cost)
{
    bool improved = false;
    for (int k = 0; k < z->active_count; k++) {
        bool grew = false;
        while (kick(z, z->active[k], factor, effort, cost))
            improved = grew = true;
        while (!grew && kick(z, z->active[k], 1 / factor, effort, cost))
            improved = true;
    }
    return improved;
}

/* An ideal memory has no lines, but a real one does: near ties go to an innermost loop that runs along rows. */
static double stride_penalty(const chain_sizer *z, const chain *c)
{
    int fewest = INT_MAX;
    for (int j = z->link_count - 1; j >= 0 && fewest == INT_MAX; j--)
        for (int d = 0; d < z->dim_count; d++)
            if (c->spans[j * z->dim_count + d] > 1)
                fewest = (int)min64(fewest, z->strided[d]);
    return fewest == INT_MAX ? 0 : STRIDE_PENALTY * fewest / z->model->space->nest->reference_count;
}

void chain_size(chain_sizer *z, chain *c, int level, sizing_effort effort)
{
    static const double fine_factors[] = {1.02, 1.1, 1.3, 2, 4};
    assign_slots(z, c, level);
    c->cost = settle(z, z->now, NO_SLOT, -1, effort);
    for (bool improved = isfinite(c->cost); improved;) {
        improved = false;
        if (effort == EFFORT_ROUGH)
            improved = kick_each(z, 1.6, effort, &c->cost);
        for (size_t k = 0; effort == EFFORT_FINE && k < sizeof fine_factors / sizeof *fine_factors; k++)
            improved |= kick_each(z, fine_factors[k], effort, &c->cost);
    }
    if (isfinite(c->cost))
        c->cost = grow_one(z, z->now, NO_SLOT, c->cost);
    for (int k = 0; k < z->link_count * z->dim_count; k++)
        c->spans[k] = z->now[z->held[k]];
    c->cost += stride_penalty(z, c);
}

static void add_cut(arena *a, schedule *s, const dimension *dim, int64_t *span, int64_t step)
{
    if (step >= *span)
        return;
    *span = step;
    *ARENA_PUSH(a, s->loops, s->loop_count) = (schedule_loop){.along = dim->form, .step = step};
}

schedule chain_schedule(arena *a, const model *m, const chain *c, int link_count)
{
    const space *sp = m->space;
    schedule s = {0};
    int64_t spans[NEST_MAX_LOOPS];
    for (int d = 0; d < sp->dim_count; d++)
        spans[d] = sp->dims[d].size;
    for (int j = 0; j < link_count; j++) {
        const int64_t *tile = &c->spans[(ptrdiff_t)j * sp->dim_count];
        int slide = c->links[j].slide;
        for (int d = 0; d < sp->dim_count; d++)
            if (d != slide)
                add_cut(a, &s, &sp->dims[d], &spans[d], tile[d]);
        if (slide != NO_SLIDE)
            add_cut(a, &s, &sp->dims[slide], &spans[slide], tile[slide]);
    }
    int strided[NEST_MAX_LOOPS];
    for (int d = 0; d < sp->dim_count; d++)
        strided[d] = strided_references(sp, d);
    for (int count = sp->nest->reference_count; count >= 0; count--)
        for (int d = 0; d < sp->dim_count; d++)
            if (strided[d] == count)
                add_cut(a, &s, &sp->dims[d], &spans[d], 1);
    return s;
}
