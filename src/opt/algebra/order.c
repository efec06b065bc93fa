/* Prices the cells of a term's contraction search, and builds the products of the order that it finds. */
#include "opt/algebra/order.h"

#include "opt/algebra/cost.h"
#include "opt/algebra/layout.h"
#include "opt/algebra/match.h"
#include "opt/algebra/pattern.h"

#include <math.h>
#include <string.h>

enum { MAX_IN_ONE_NEST = 16, PRODUCT_EFFORT = 150 };

/* An inverse is less accurate than the solve that the user asked for, so it is formed only as a last resort. */
static const double UNWANTED_INVERSE = 100;
/* Of two orders that tie, the one with fewer nests wins. */
static const double TIE = 1e-9;

typedef struct order_cell {
    factor_set factors;
    index_set open;
    double size, traffic, keeping;
    pattern pattern;
    level *level;
    double share;     /* of its own cost that this term pays */
    double own, cost; /* of its last step; of all its steps */
    /* Without parts, all the factors are read in one nest. A part that is `direct` is a lone factor, read as it is. */
    const struct order_cell *parts[2];
    bool direct[2];
} cell;

typedef struct {
    graph *graph;
    const tensor *owner;
    const term *term;
    index_set axis_indices, indices[TERM_MAX_FACTORS];
    factor_set inverses, formulas, sparse;
    double bound; /* the cost of an order that is known; a cell that is larger than that is of no use */
} ordering;

static const factor *first_factor(const ordering *o, const cell *c)
{
    return &o->term->factors[__builtin_ctzll(c->factors)];
}

static bool is_lone(const cell *c)
{
    return !(c->factors & (c->factors - 1));
}

static double step_cost(const cell *c, const work *w)
{
    return (cost_of_work(w, c->traffic) + c->keeping) * c->level->passes;
}

/* Of factorizing an inverse's matrix, for each flop of the leading term n^3. */
static double cubes_of(const factor *inverse)
{
    double rows = 1;
    FOR_EACH_BIT (axis, inverse->tensor->inverse.sides[0])
        rows *= (double)inverse->tensor->axes[axis].extent;
    return inverse->tensor->size * rows;
}

static bool has_distinct_indices(const factor *f)
{
    return __builtin_popcountll(factor_indices(f)) == f->tensor->rank;
}

static double cost_of_forming(const ordering *o, const cell *c, const factor *inverse)
{
    const work w = {2 * cubes_of(inverse), cost_of_traffic(inverse->tensor->size, o->owner->type), .reduces = true};
    return step_cost(c, &w) * (inverse->tensor->inverse.may_form ? 1 : UNWANTED_INVERSE);
}

/* Sparse nests are never fused. */
static void price_on_pattern(const ordering *o, work *w, pattern on)
{
    if (!on.listed)
        return;
    w->flops = cost_of_sparse_flops(w->flops, pattern_entries(o->term, on));
    w->reduces = true;
}

static double cost_in_one_nest(const ordering *o, const cell *c, index_set inside)
{
    const int count = __builtin_popcountll(c->factors);
    if (c->factors & o->inverses)
        return count == 1 ? cost_of_forming(o, c, first_factor(o, c)) : HUGE_VAL;
    if (count > MAX_IN_ONE_NEST || __builtin_popcountll(inside) > NEST_MAX_LOOPS ||
        !pattern_is_of_two(o->term, c->factors & o->sparse))
        return HUGE_VAL;
    const pattern on = c->factors & o->sparse ? pattern_of_factors(o->term, c->factors) : PATTERN_DENSE;
    const double points = on.share * term_points(o->term, inside);
    work w = {.reduces = inside != c->open};
    w.flops = points * (count - 1 + w.reduces);
    FOR_EACH_BIT (f, c->factors) {
        bool read_before = false;
        FOR_EACH_BIT (earlier, c->factors & first_bits((int)f))
            read_before |=
                o->term->factors[earlier].tensor == o->term->factors[f].tensor && o->indices[earlier] == o->indices[f];
        if (!read_before)
            work_add_factor(&w, o->term->factors[f].tensor, points);
    }
    price_on_pattern(o, &w, on);
    return step_cost(c, &w);
}

/* False if the cell needs no parts: it is live, or too large. */
static bool start_cell(const ordering *o, cell *c, factor_set factors)
{
    graph *g = o->graph;
    index_set inside = 0, outside = o->axis_indices;
    *c = (cell){.factors = factors, .level = &g->top, .share = 1};
    for (int f = 0; f < o->term->factor_count; f++)
        if (factors & BIT(f)) {
            inside |= o->indices[f];
            c->level = level_deeper(c->level, o->term->factors[f].tensor->level);
        } else {
            outside |= o->indices[f];
        }
    c->open = inside & outside;
    c->size = term_points(o->term, c->open);
    c->pattern =
        factors & o->sparse ? pattern_summed(o->term, pattern_of_factors(o->term, factors), c->open) : PATTERN_DENSE;
    const double stored = c->size * c->pattern.share;
    g->effort += 4 + o->term->factor_count / 4;
    if (stored > o->bound && !is_lone(c) && factors != first_bits(o->term->factor_count)) {
        c->cost = HUGE_VAL;
        return false;
    }
    c->traffic = cost_of_traffic(stored, o->owner->type);
    c->keeping = stored > o->owner->size * o->owner->density ? cost_of_keeping(g, stored, o->owner->type) : 0;
    const product_record *record = graph_product_record(g, o->term, factors, c->open, false);
    if (record)
        c->share = record->product && record->product->holds ? 0 : 1 / fmin(1 + record->wanted, g->most_sharers);
    c->own = cost_in_one_nest(o, c, inside);
    c->cost = isinf(c->own) ? c->own : c->own * c->share;
    g->effort += 8;
    return c->cost > 0;
}

/* Whether a solve gives the cell: one side of the inverse is summed against the other part, and nothing else is. */
static bool is_solve(const cell *c, const factor *inverse, const cell *other)
{
    const axis_set *sides = inverse->tensor->inverse.sides;
    const index_set all = factor_indices(inverse), summed = all & ~c->open;
    for (int side = 0; side < 2; side++)
        if (summed == factor_indices_on(inverse, sides[side]) &&
            (all & other->open) == (all & ~factor_indices_on(inverse, sides[1 - side])))
            return has_distinct_indices(inverse);
    return false;
}

static void offer(cell *c, double own, double parts_cost, const cell *parts[2], const bool direct[2])
{
    const double cost = c->share == 0 ? 0 : own * c->share + parts_cost;
    if (isinf(parts_cost) || cost * (1 + TIE) >= c->cost)
        return;
    c->own = own;
    c->cost = cost;
    for (int k = 0; k < 2; k++) {
        c->parts[k] = parts[k];
        c->direct[k] = direct[k];
    }
}

static void offer_solve(const ordering *o, cell *c, const cell *left, const cell *right, double points)
{
    const factor *inverse = first_factor(o, left), *lone = first_factor(o, right);
    if (!is_lone(left) || inverse->tensor->kind != TENSOR_INVERSE || !is_solve(c, inverse, right))
        return;
    const bool direct = is_lone(right) && lone->tensor->kind == TENSOR_ARRAY && has_distinct_indices(lone) &&
                        factor_indices(lone) == right->open;
    const work w = {2 * cubes_of(inverse) / 3 + 2 * points, left->traffic + right->traffic, .reduces = true};
    offer(c, step_cost(c, &w), direct ? 0 : right->cost, (const cell *[]){left, right}, (bool[]){true, direct});
}

/* A lone factor is read as it is, unless it has a sum of its own, or computing it once is cheaper. */
static bool is_direct(const ordering *o, const cell *c, const cell *part, double points)
{
    const factor *lone = first_factor(o, part);
    if (!is_lone(part) || part->factors & o->inverses || o->indices[lone - o->term->factors] != part->open)
        return false;
    const tensor *t = lone->tensor;
    return !(part->factors & o->formulas) || (points * t->formula.operations + t->formula.traffic) * c->level->passes <=
                                                 (part->cost + part->traffic * c->level->passes) * (1 + TIE);
}

/* The indices along which the part has dense zeros where it had no entries. */
static index_set filled_indices(const ordering *o, const cell *part)
{
    return pattern_of_factors(o->term, part->factors).listed & ~part->pattern.listed;
}

/* Whether the other may be infinite at just those, from finite inputs. The writer's guard would also hide the NaN of a
 * sum that is 0 by its value, which only a derivative's weight may do. */
static bool exposes_zeros(const ordering *o, const cell *part, const cell *other)
{
    if (!o->graph->fast_math && term_is_derived(o->term, part->factors))
        return false;
    return filled_indices(o, part) & pattern_infinite_indices(o->term, other->factors);
}

/* Padding of 0 makes a product 0 even beside an infinity, but a stored 0 would not. So a part with a padded read is
 * stored only once some of the taps are summed. */
static bool stores_padding(const ordering *o, const cell *part)
{
    FOR_EACH_BIT (place, part->factors & o->formulas) {
        const factor *f = &o->term->factors[place];
        for (int k = 0; k < f->tensor->formula.padded_count; k++)
            if (!(factor_indices_on(f, f->tensor->formula.padded[k]) & ~part->open))
                return !o->graph->fast_math;
    }
    return false;
}

static void offer_pair(const ordering *o, cell *c, const cell *left, const cell *right)
{
    const cell *parts[] = {left, right};
    const index_set indices = left->open | right->open;
    const double least = (is_lone(left) ? 0 : left->cost) + (is_lone(right) ? 0 : right->cost);
    o->graph->effort++;
    if (least >= c->cost || (o->term->index_count > NEST_MAX_LOOPS && __builtin_popcountll(indices) > NEST_MAX_LOOPS))
        return;
    if (c->factors & o->sparse && (exposes_zeros(o, left, right) || exposes_zeros(o, right, left)))
        return;
    const pattern on = c->factors & o->sparse ? pattern_of_both(o->term, left->pattern, right->pattern) : PATTERN_DENSE;
    const double points = on.share * c->size * term_points(o->term, indices & ~c->open);
    work w = {.reduces = indices != c->open};
    w.flops = points * (1 + w.reduces);
    bool direct[2];
    double parts_cost = 0;
    for (int k = 0; k < 2; k++) {
        direct[k] = is_direct(o, c, parts[k], points);
        if (!direct[k] && stores_padding(o, parts[k]))
            return;
        if (direct[k] && parts[k]->factors & o->formulas)
            work_add_factor(&w, first_factor(o, parts[k])->tensor, points);
        else
            work_add_operand(&w, parts[k]->traffic);
        parts_cost += direct[k] ? 0 : parts[k]->cost;
    }
    o->graph->effort += 3;
    price_on_pattern(o, &w, on);
    offer(c, step_cost(c, &w), parts_cost, parts, direct);
    if (c->factors & o->inverses) {
        offer_solve(o, c, left, right, points);
        offer_solve(o, c, right, left, points);
    }
}

static bool start(void *context, int place, factor_set factors)
{
    const ordering *o = context;
    return start_cell(o, &o->graph->cells[place], factors);
}

static void offer_cells(void *context, int place, int left, int right)
{
    const ordering *o = context;
    cell *cells = o->graph->cells;
    offer_pair(o, &cells[place], &cells[left], &cells[right]);
}

static double finish(void *context, int place)
{
    ordering *o = context;
    const double cost = o->graph->cells[place].cost;
    if (o->graph->most_sharers == 1) /* else a large product may cost this term little */
        o->bound = fmin(o->bound, cost);
    return cost;
}

static bool is_live(void *context, factor_set factors, index_set open)
{
    const ordering *o = context;
    const product_record *record = graph_product_record(o->graph, o->term, factors, open, false);
    return record && record->product && record->product->holds;
}

static const cell *best_order(ordering *o)
{
    graph *g = o->graph;
    contraction c = {.factor_count = o->term->factor_count,
                     .result = o->axis_indices,
                     .extents = o->term->indices,
                     .max_exact = g->exact_operands,
                     .effort = &g->effort,
                     .context = o,
                     .start = start,
                     .offer = offer_cells,
                     .finish = finish,
                     .is_free = is_live};
    memcpy(c.indices, o->indices, sizeof c.indices);
    return &g->cells[contraction_search(&c)];
}

static bool find_live(const ordering *o, factor_set factors, index_set open, factor *found)
{
    const product_record *record = graph_product_record(o->graph, o->term, factors, open, false);
    if (!record || !record->product || !record->product->holds)
        return false;
    const term *known = record->product->definition->terms;
    embedding e = {.factors = ~factors};
    if (known->factor_count != __builtin_popcountll(factors) ||
        !embedding_extend(&e, known, UINT64_MAX, o->term, open, ~open))
        return false;
    *found = (factor){.tensor = record->product};
    for (int axis = 0; axis < known->rank; axis++)
        found->index[axis] = e.image[known->axis[axis]];
    graph_hold(o->graph, found->tensor);
    return true;
}

static void note_filled(const ordering *o, const cell *c, const term *operands, recipe *r)
{
    for (int k = 0; k < 2; k++) {
        const factor *f = &operands->factors[k];
        const index_set shared = filled_indices(o, c->parts[k]) & c->parts[1 - k]->open;
        for (int axis = 0; axis < f->tensor->rank; axis++)
            r->filled[k] |= (axis_set)(shared >> f->index[axis] & 1) << axis;
    }
}

/* The product of these factors of `whole`, made by a step that reads the operands. It is held in their stead. */
static factor add_product(const ordering *o, const term *whole, const cell *c, const term *operands)
{
    graph *g = o->graph;
    factor made = {0};
    const int rank = layout_of_product(o->term, operands, c->open, made.index);
    const polynomial definition =
        polynomial_of_term(g->arena, term_part(g->arena, whole, c->factors, rank, made.index));
    const term step = term_part(g->arena, operands, UINT64_MAX, rank, made.index);
    made.tensor = graph_tensor_like(g, TENSOR_PRODUCT, &step, o->owner->type, c->level);
    made.tensor->name = o->owner->name;
    made.tensor->at = o->owner->at;
    pattern_note(made.tensor, &(polynomial){1, (term[]){step}});
    made.tensor->definition = ARENA_COPY(g->arena, &definition, 1);
    recipe *r = graph_recipe(g, polynomial_of_term(g->arena, step), c->own);
    made.tensor->recipe = r;
    if (c->factors & o->sparse && c->parts[0] && !(c->factors & o->inverses) && !g->fast_math)
        note_filled(o, c, operands, r);
    made.tensor->product_hash = hash_product(whole, c->factors, c->open);
    graph_product_record(g, whole, c->factors, c->open, true);
    graph_hold(g, made.tensor);
    graph_release_factors(g, &made.tensor->recipe->steps);
    g->effort += PRODUCT_EFFORT;
    return made;
}

/* An inverse is formed whole. A diagonal or a sum of it takes one more step. */
static factor build_inverse(const ordering *o, const cell *c, const factor *inverse)
{
    ordering alone = *o;
    const term whole = term_of_tensor(o->graph->arena, inverse->tensor);
    alone.term = &whole;
    cell formed = {.factors = 1, .open = first_bits(whole.rank), .level = c->level, .own = c->own};
    factor made;
    if (!find_live(&alone, formed.factors, formed.open, &made)) {
        graph_hold(o->graph, inverse->tensor);
        made = add_product(&alone, &whole, &formed, &whole);
    }
    for (int axis = 0; axis < whole.rank; axis++)
        made.index[axis] = inverse->index[made.index[axis]];
    if (factor_indices(inverse) == c->open)
        return made;
    term operands = *o->term;
    operands.factor_count = 1;
    operands.factors = &made;
    cell reduced = *c;
    reduced.own = made.tensor->size * c->level->passes;
    return add_product(o, o->term, &reduced, &operands);
}

static factor held(const ordering *o, const factor *f)
{
    graph_hold(o->graph, f->tensor);
    return *f;
}

static factor build(const ordering *o, const cell *c)
{
    factor factors[MAX_IN_ONE_NEST];
    if (find_live(o, c->factors, c->open, &factors[0]))
        return factors[0];
    if (!c->parts[0] && c->factors & o->inverses)
        return build_inverse(o, c, first_factor(o, c));
    term operands = *o->term;
    operands.factors = factors;
    operands.factor_count = 0;
    for (int k = 0; k < 2 && c->parts[0]; k++)
        factors[operands.factor_count++] = c->direct[k] ? held(o, first_factor(o, c->parts[k])) : build(o, c->parts[k]);
    FOR_EACH_BIT (f, c->parts[0] ? 0 : c->factors)
        factors[operands.factor_count++] = held(o, &o->term->factors[f]);
    return add_product(o, o->term, c, &operands);
}

bool order_term(graph *g, const tensor *owner, const term *t, term *step)
{
    ordering o = {.graph = g, .owner = owner, .term = t, .axis_indices = term_axis_indices(t), .bound = HUGE_VAL};
    for (int f = 0; f < t->factor_count; f++) {
        o.indices[f] = factor_indices(&t->factors[f]);
        o.inverses |= t->factors[f].tensor->kind == TENSOR_INVERSE ? BIT(f) : 0;
        o.formulas |= t->factors[f].tensor->kind == TENSOR_FORMULA ? BIT(f) : 0;
        o.sparse |= t->factors[f].tensor->sparse_axes ? BIT(f) : 0;
    }
    *step = *t;
    if (t->factor_count <= 1 && !o.inverses && !term_sums(t)) {
        graph_hold_factors(g, &(polynomial){1, step});
        return true;
    }
    if (!g->cells)
        g->cells = ARENA_NEW(g->arena, cell, CONTRACTION_CELLS);
    const cell *whole = best_order(&o);
    if (!isfinite(whole->cost))
        return false;
    const factor product = build(&o, whole);
    step->factor_count = 1;
    step->factors = &product;
    *step = term_part(g->arena, step, 1, t->rank, t->axis);
    step->coefficient = t->coefficient;
    return true;
}
