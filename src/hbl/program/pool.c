/* Contractions that share operands, as a layer's three do in training. Their own bounds do not add up, since one load
 * can serve several.
 *
 * In a segment, contraction s does w_s <= spread_s sqrt(z_s x_s y_s) iterations, where z_s counts its sums. No two
 * share a sum, so by Cauchy and Schwarz  sum w_s / spread_s <= sqrt(Z * sum x_s y_s),  with Z all the sums. Take the
 * operands as the vertices of a graph, and the contractions as its edges. If k colours suffice for it and no edge is
 * there more than m times, then  sum x_s y_s <= m (1 - 1/k) X^2 / 2,  with X all the operands' classes. */
#include "hbl/program/product.h"

#include "base/integer.h"
#include "base/text.h"

#include <math.h>

enum { MAX_MEMBERS = 64, MAX_VERTICES = 2 * MAX_MEMBERS };

static const double margin = 1e-9; /* far above the rounding of any step here */

/* Vertex 2k + j - 1 is operand j of member k, or a part of its leader. */
typedef struct {
    int count;
    const product *members[MAX_MEMBERS];
    int leaders[MAX_VERTICES];
} pool;

static const claim *claim_of(const pool *p, int vertex)
{
    return p->members[vertex / 2]->claims[1 + (vertex % 2)];
}

static bool is_worth_pooling(const product *p)
{
    return p->is_contraction && p->segments.gain > 0;
}

static bool may_join(const pool *p, const product *other)
{
    bool shares = false;
    for (int k = 0; k < p->count; k++)
        if (claims_meet(p->members[k]->claims[0], other->claims[0]))
            return false;
    for (int vertex = 0; vertex < 2 * p->count; vertex++)
        shares = shares || claims_meet(claim_of(p, vertex), other->claims[1]) ||
                 claims_meet(claim_of(p, vertex), other->claims[2]);
    return shares;
}

static void find_vertices(pool *p)
{
    for (int vertex = 0; vertex < 2 * p->count; vertex++) {
        p->leaders[vertex] = vertex;
        for (int earlier = 0; earlier < vertex; earlier++) {
            if (!claims_meet(claim_of(p, earlier), claim_of(p, vertex)))
                continue;
            const int kept = p->leaders[earlier], dropped = p->leaders[vertex];
            for (int k = 0; k <= vertex; k++)
                p->leaders[k] = p->leaders[k] == dropped ? kept : p->leaders[k];
        }
    }
}

/* The other end of the edge is the vertex beside it. */
static int neighbour(const pool *p, int vertex)
{
    return p->leaders[vertex ^ 1];
}

static bool has_neighbour_of_colour(const pool *p, const int *colours, int leader, int colour)
{
    for (int vertex = 0; vertex < 2 * p->count; vertex++)
        if (p->leaders[vertex] == leader && colours[neighbour(p, vertex)] == colour)
            return true;
    return false;
}

/* The most that the sum of x_s y_s can be, over X^2. */
static double density_of(const pool *p)
{
    int colours[MAX_VERTICES] = {0};
    int64_t most_colours = 0, most_repeats = 0;
    bool has_loop = false;
    for (int vertex = 0; vertex < 2 * p->count; vertex++) {
        const int leader = p->leaders[vertex];
        int repeats = 0;
        for (int other = 0; other < 2 * p->count; other++)
            repeats += p->leaders[other] == leader && neighbour(p, other) == neighbour(p, vertex);
        most_repeats = max64(most_repeats, repeats);
        has_loop = has_loop || leader == neighbour(p, vertex);

        int colour = 1;
        while (!colours[leader] && has_neighbour_of_colour(p, colours, leader, colour))
            colour++;
        colours[leader] = colours[leader] ? colours[leader] : colour;
        most_colours = max64(most_colours, colours[leader]);
    }
    return (double)most_repeats * (has_loop ? 1 : (1 - (1 / (double)most_colours)) / 2);
}

typedef struct {
    long double iterations; /* each divided by its spread */
    long double class_bytes;
    double sum_bytes, operand_bytes, density;
} totals;

static long double operand_classes(arena *a, const pool *p, const ledger *l)
{
    bool *counted = ARENA_NEW(a, bool, l->account_count);
    long double classes = 0;
    for (int vertex = 0; vertex < 2 * p->count; vertex++) {
        const claim *c = claim_of(p, vertex);
        for (const int *account = c->accounts; account != c->accounts + c->account_count; account++) {
            classes += counted[*account] ? 0 : l->words[*account];
            counted[*account] = true;
        }
    }
    return classes;
}

static totals totals_of(const pool *p, const ledger *l)
{
    totals t = {.sum_bytes = INFINITY, .operand_bytes = INFINITY, .density = density_of(p)};
    long double sums = 0;
    for (int k = 0; k < p->count; k++) {
        const factor_set *f = &p->members[k]->analysis.factors;
        t.iterations += f->points.at_least / p->members[k]->spread;
        t.sum_bytes = fmin(t.sum_bytes, f->operands[0].bytes);
        t.operand_bytes = fmin(t.operand_bytes, fmin(f->operands[1].bytes, f->operands[2].bytes));
        sums += f->operands[0].footprint.at_least;
    }
    arena scratch = {0};
    t.class_bytes = (t.sum_bytes * sums) + (t.operand_bytes * operand_classes(&scratch, p, l));
    arena_free(&scratch);
    return t;
}

/* A segment of weight w touches at least 3 (w^2 / scale^2)^(1/3) bytes. */
static long double scale_of(const totals *t)
{
    return sqrtl(4 * t->density / t->sum_bytes) / t->operand_bytes;
}

/* A segment may fall short of its share by one iteration, which weighs at most 1. */
static long double bytes_touched(const totals *t, long double segments)
{
    const long double weight = fmaxl((t->iterations / segments) - 1, 0) / scale_of(t);
    return 3 * cbrtl(weight * weight) * (1 - margin);
}

static const char *proof_of(arena *a, const totals *t, long double segments, long double gain)
{
    text out = {.arena = a};
    text_line(&out,
              "These share operands, and no sums. In a segment that touches Z sums and X classes of operands, they");
    text_line(&out, "do at most X·√(%s·Z) iterations together, if those of a convolution count for less by the root of",
              describe_weight(a, t->density));
    text_line(&out, "its filter. They have %s such. Cut any execution into n = %s segments of equal weight. Each",
              explain_number(a, floorl(t->iterations)), explain_number(a, segments));
    text_line(&out, "touches K = %.7Lg bytes, so n·K − (n−1)·M = %.7Lg bytes come in.", bytes_touched(t, segments),
              gain + t->class_bytes);
    text_line(&out, "All but the first stay of each class is a reload, and the classes have %s bytes.",
              explain_number(a, t->class_bytes));
    return text_string(&out);
}

/* The best segments touch three times the capacity. */
static void argue(pool *p, const ledger *l, argument_list *list)
{
    find_vertices(p);
    const totals t = totals_of(p, l);
    const long double capacity = (long double)list->capacity_bytes;
    const long double segments = fmaxl(roundl(t.iterations / (scale_of(&t) * capacity * sqrtl(capacity))), 1);
    argument made = {.bytes = (segments * bytes_touched(&t, segments)) - ((segments - 1) * capacity) - t.class_bytes};

    text names = {.arena = list->arena}, formula = names;
    for (int k = 0; k < p->count; k++) {
        const product *member = p->members[k];
        const nest *n = member->analysis.nest;
        const long double bytes =
            2 * member->analysis.factors.points.at_least / (member->spread * scale_of(&t) * sqrtl(capacity));
        made.formula_bytes += bytes;
        text_add(&formula, "%s%s", k ? " + " : "",
                 describe_scaling(list->arena, bytes, n->loops, n->loop_count, 0.5, (double)capacity, list->unit));
        text_add(&names, "%s%s", k ? ", " : "", member->name);
        for (int j = 0; j < 3; j++)
            claims_add(list->arena, &made.claims, member->claims[j]);
    }
    made.name = text_string(&names);
    made.formula = text_string(&formula);
    made.proof = list->explains ? proof_of(list->arena, &t, segments, made.bytes) : NULL;
    arguments_add(list, made);
}

void pools_argue(const product_list *all, const ledger *l, argument_list *list)
{
    bool *is_pooled = ARENA_NEW(list->arena, bool, all->count);
    for (int first = 0; first < all->count; first++) {
        if (is_pooled[first] || !is_worth_pooling(all->items[first]))
            continue;
        pool p = {.count = 1, .members = {all->items[first]}};
        for (int before = 0; before < p.count;) {
            before = p.count;
            for (int k = first + 1; k < all->count && p.count < MAX_MEMBERS; k++)
                if (!is_pooled[k] && is_worth_pooling(all->items[k]) && may_join(&p, all->items[k])) {
                    is_pooled[k] = true;
                    p.members[p.count++] = all->items[k];
                }
        }
        if (p.count > 1)
            argue(&p, l, list);
    }
}
