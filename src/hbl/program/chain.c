/* Two contractions, of which the second reads the sums H of the first.
 *
 * A sum of H and its images are now one class, so a segment that makes it and reads it counts it once. But the two
 * statements share the fast memory: fused they compete for it, and unfused both pay for H. If a segment does w1 and w2
 * of their iterations and touches h classes of H, each statement's other two arrays have x y >= (w / spread)^2 / h.
 * So the segment touches at least
 *
 *     cost(w1, w2) = least over h >= max(w1 / uses1, w2 / uses2) of  bytes_H h + (c1 w1 + c2 w2) / sqrt(h)
 *
 * bytes, with c = 2 sqrt(bytes_x bytes_y) / spread. Give the first statement's iterations a share b of the whole and
 * the second's the rest, and cut any execution into n equal shares. The segments' mixes of the two have the mean b.
 * Their mean cost is therefore at least the convex envelope of the cost over all mixes, taken at b. Any n and b are
 * sound. */
#include "hbl/program/product.h"

#include "base/integer.h"
#include "base/text.h"

#include <math.h>

enum { ROUGH_CELLS = 16, PROVED_CELLS = 8192, REFINEMENTS = 6 };

static const double shares_tried[] = {1. / 16, 1. / 8, 1. / 4, 1. / 2, 3. / 4, 7. / 8, 15. / 16};
static const double margin = 1e-9; /* far above the rounding of any step here */

typedef struct {
    const product *products[2];
    double iterations[2], uses[2], pressure[2]; /* the last is c */
    double shared_bytes, capacity;
    long double class_bytes;
} chain;

typedef struct {
    double share, segments;
    double cost;      /* the bytes that a segment touches on average */
    long double gain; /* the reloads */
} cut;

static double least_shared(const chain *c, double first, double second)
{
    return fmax(first / c->uses[0], second / c->uses[1]);
}

static double pressure_of(const chain *c, double first, double second)
{
    return (c->pressure[0] * first) + (c->pressure[1] * second);
}

/* Whether a segment would touch fewer classes of H if it could. */
static bool uses_bind(const chain *c, double first, double second)
{
    const double shared = least_shared(c, first, second);
    return 2 * c->shared_bytes * shared * sqrt(shared) >= pressure_of(c, first, second);
}

/* It rises with both counts. */
static double cost_of(const chain *c, double first, double second)
{
    const double pressure = pressure_of(c, first, second);
    if (pressure <= 0)
        return 0;
    if (!uses_bind(c, first, second))
        return 3 * cbrt(c->shared_bytes * pressure * pressure / 4);
    const double shared = least_shared(c, first, second);
    return (c->shared_bytes * shared) + (pressure / sqrt(shared));
}

/* The lower convex hull of the points (k, values[k]), at a place between the first and the last. */
static double envelope_at(const double *values, int count, double place)
{
    int hull[PROVED_CELLS + 1] = {0};
    int size = 0;
    for (int k = 0; k < count; k++) {
        while (size > 1 && (values[hull[size - 1]] - values[hull[size - 2]]) * (k - hull[size - 2]) >=
                               (values[k] - values[hull[size - 2]]) * (hull[size - 1] - hull[size - 2]))
            size--;
        hull[size++] = k;
    }
    int right = 1;
    while (right < size - 1 && hull[right] < place)
        right++;
    const int low = hull[right - 1], high = hull[right];
    return values[low] + ((values[high] - values[low]) * (place - low) / (high - low));
}

static cut with_cost(const chain *c, cut x, double cost)
{
    x.cost = cost * (1 - margin);
    x.gain = ((long double)x.segments * x.cost) - ((x.segments - 1) * (long double)c->capacity) - c->class_bytes;
    return x;
}

/* An estimate from a few mixes, for the search. */
static cut estimate(const chain *c, double share, double segments)
{
    const double first = c->iterations[0] / (share * segments), second = c->iterations[1] / ((1 - share) * segments);
    double values[ROUGH_CELLS + 1];
    for (int k = 0; k <= ROUGH_CELLS; k++)
        values[k] = cost_of(c, first * k / ROUGH_CELLS, second * (ROUGH_CELLS - k) / ROUGH_CELLS);
    return with_cost(c, (cut){share, segments, 0, 0}, envelope_at(values, ROUGH_CELLS + 1, share * ROUGH_CELLS));
}

/* The mixes are covered by cells, and each cell has the cost of its fewest iterations. A segment may miss its share by
 * one iteration either way. */
static cut prove(const chain *c, cut x)
{
    x.segments = fmax(round(x.segments), 1);
    const double first = c->iterations[0] / (x.share * x.segments);
    const double second = c->iterations[1] / ((1 - x.share) * x.segments);
    const double slack = fmax(1 / first, 1 / second), width = (1 + slack) / PROVED_CELLS;

    double values[PROVED_CELLS + 1];
    values[0] = INFINITY;
    for (int k = 0; k < PROVED_CELLS; k++) {
        values[k + 1] = cost_of(c, first * k * width, second * fmax(1 - slack - ((k + 1) * width), 0));
        values[k] = fmin(values[k], values[k + 1]);
    }
    return with_cost(c, x, envelope_at(values, PROVED_CELLS + 1, x.share / width));
}

static cut better(cut x, cut y)
{
    return y.gain > x.gain ? y : x;
}

/* Past the n at which a segment costs less than the capacity, nothing is gained. */
static cut best_cut(const chain *c)
{
    cut best = {.gain = -INFINITY};
    for (size_t k = 0; k < sizeof shares_tried / sizeof *shares_tried; k++) {
        cut own = estimate(c, shares_tried[k], 1);
        for (cut x = own; x.cost > c->capacity && x.segments < c->iterations[0] + c->iterations[1];) {
            x = estimate(c, x.share, x.segments * 2);
            own = better(own, x);
        }
        double step = 2;
        for (int round = 0; round < REFINEMENTS; round++) {
            step = sqrt(step);
            own = better(better(own, estimate(c, own.share, own.segments * step)),
                         estimate(c, own.share, fmax(own.segments / step, 1)));
        }
        best = better(best, own);
    }
    return best;
}

/* `read` is the second product's operand that H is. */
static chain chain_of(const product *maker, const product *reader, int read, double capacity)
{
    const operand *made = maker->analysis.factors.operands, *taken = reader->analysis.factors.operands;
    chain c = {.products = {maker, reader},
               .iterations = {(double)maker->analysis.factors.points.at_least,
                              (double)reader->analysis.factors.points.at_least},
               .uses = {maker->uses[0], reader->uses[read]},
               .pressure = {2 * sqrt(made[1].bytes * made[2].bytes) / maker->spread,
                            2 * sqrt(taken[0].bytes * taken[3 - read].bytes) / reader->spread},
               .shared_bytes = (double)min64(made[0].bytes, taken[read].bytes),
               .capacity = capacity};
    c.class_bytes = c.shared_bytes * made[0].footprint.at_least;
    for (int j = 1; j < 3; j++) {
        const operand *other = &taken[j == 1 ? 0 : 3 - read];
        c.class_bytes += (made[j].bytes * made[j].footprint.at_least) + (other->bytes * other->footprint.at_least);
    }
    return c;
}

static bool have_distinct_classes(const product *maker, const product *reader, int read)
{
    const claim *claims[] = {maker->claims[0],  maker->claims[1],     maker->claims[2],
                             reader->claims[0], reader->claims[read], reader->claims[3 - read]};
    for (size_t k = 0; k < sizeof claims / sizeof *claims; k++)
        for (size_t earlier = 0; earlier < k; earlier++)
            if (claims_meet(claims[earlier], claims[k]))
                return false;
    return true;
}

/* Where H is as small as it can be, the best n gives (c1 W1 + c2 W2)^2 / (4 |H| M). Else the two products add up. */
static void describe(const chain *c, cut x, const argument_list *list, argument *made)
{
    const double first = c->iterations[0], second = c->iterations[1];
    const nest *maker = c->products[0]->analysis.nest, *reader = c->products[1]->analysis.nest;
    if (!uses_bind(c, first / x.segments, second / x.segments)) {
        const double scale = sqrt(c->shared_bytes / c->capacity);
        const double bytes[] = {c->pressure[0] * first * scale, c->pressure[1] * second * scale};
        made->formula_bytes = bytes[0] + bytes[1];
        made->formula = arena_format(
            list->arena, "%s + %s",
            describe_scaling(list->arena, bytes[0], maker->loops, maker->loop_count, 0.5, c->capacity, list->unit),
            describe_scaling(list->arena, bytes[1], reader->loops, reader->loop_count, 0.5, c->capacity, list->unit));
        return;
    }

    loop loops[2 * NEST_MAX_LOOPS];
    int count = 0;
    for (int l = 0; l < reader->loop_count; l++)
        loops[count++] = reader->loops[l];
    for (int l = 0; l < maker->loop_count; l++)
        if (!(c->products[0]->analysis.factors.operands[0].loops & LOOP_BIT(l)))
            loops[count++] = maker->loops[l];
    made->formula_bytes = pow(pressure_of(c, first, second), 2) / (4 * least_shared(c, first, second) * c->capacity);
    made->formula = describe_scaling(list->arena, made->formula_bytes, loops, count, 1, c->capacity, list->unit);
}

static const char *proof_of(arena *a, const chain *c, cut x)
{
    const char *maker = c->products[0]->name, *reader = c->products[1]->name;
    text out = {.arena = a};
    text_line(&out, "%s reads the sums of %s. A sum and what elementwise steps make of it are one class, and a", reader,
              maker);
    text_line(&out, "segment counts it once, but the two statements share the memory. In a segment, each has");
    for (int k = 0; k < 2; k++)
        text_line(&out, "  %s: at most %.4g·√(x·y·h) iterations, and %.4g·h, of %s in all", c->products[k]->name,
                  c->products[k]->spread, c->uses[k], explain_number(a, c->iterations[k]));
    text_line(&out, "where h counts the shared classes, and x and y those of its other two arrays. Let %s have %s of",
              maker, describe_weight(a, x.share));
    text_line(&out, "the weight, and cut any execution into n = %s segments of equal weight. However they mix the two,",
              explain_number(a, x.segments));
    text_line(&out, "they touch K = %.7g bytes on average. So n·K − (n−1)·M = %.7Lg bytes come in.", x.cost,
              x.gain + c->class_bytes);
    text_line(&out, "All but the first stay of each class is a reload, and the classes have %s bytes.",
              explain_number(a, c->class_bytes));
    return text_string(&out);
}

/* The cuts found so far. Layers that are alike share one. */
typedef struct {
    int count;
    struct known_cut {
        const product *maker, *reader;
        int read;
        cut best;
    } * items;
} cut_list;

static const product *original(const product *p)
{
    return p->twin ? p->twin : p;
}

/* Its gain is 0 if the two statements prove as much apart. */
static cut cut_of(arena *a, const chain *c, int read, cut_list *known)
{
    const product *maker = original(c->products[0]), *reader = original(c->products[1]);
    for (const struct known_cut *k = known->items; k != known->items + known->count; k++)
        if (k->maker == maker && k->reader == reader && k->read == read)
            return k->best;

    cut best = best_cut(c);
    best = best.gain > maker->segments.gain + reader->segments.gain ? prove(c, best) : (cut){0};
    *ARENA_PUSH(a, known->items, known->count) = (struct known_cut){maker, reader, read, best};
    return best;
}

static void argue(const product *maker, const product *reader, int read, cut_list *known, argument_list *list)
{
    const chain c = chain_of(maker, reader, read, (double)list->capacity_bytes);
    const cut best = cut_of(list->arena, &c, read, known);
    if (best.gain <= 0)
        return;

    argument made = {.bytes = best.gain, .name = arena_format(list->arena, "%s, then %s", maker->name, reader->name)};
    for (int j = 0; j < 3; j++) {
        claims_add(list->arena, &made.claims, maker->claims[j]);
        claims_add(list->arena, &made.claims, reader->claims[j]);
    }
    describe(&c, best, list, &made);
    made.proof = list->explains ? proof_of(list->arena, &c, best) : NULL;
    arguments_add(list, made);
}

void chains_argue(const product_list *all, argument_list *list)
{
    cut_list known = {0};
    for (int k = 0; k < all->count; k++) {
        const product *reader = all->items[k];
        for (int other = 0; reader->is_contraction && other < all->count; other++)
            for (int read = 1; read < 3; read++) {
                const product *maker = all->items[other];
                if (maker->is_contraction && maker->node == reader->maker[read] &&
                    have_distinct_classes(maker, reader, read))
                    argue(maker, reader, read, &known, list);
            }
    }
}
