/* An operation distributes over max and min if it never decreases in either operand: +, max and min always, and * among
 * factors that are not negative. A nest is then a "sum" of "products", whose factors may be taken two at a time in any
 * order. A factor that only this nest reads, and that a nest of the same kind made, may be multiplied out first.
 * Ordinary sums come here too if they have constraints, each of which is then a factor without a value. */
#include "opt/order/semiring.h"

#include "ad/substitute.h"
#include "loopnest/builder.h"
#include "loopnest/counting/count.h"
#include "loopnest/counting/shadow.h"
#include "loopnest/def_use.h"
#include "loopnest/draft.h"
#include "loopnest/signs.h"
#include "loopnest/support.h"
#include "opt/order/contraction.h"

#include <math.h>
#include <string.h>

enum { MAX_FACTORS = CONTRACTION_MAX_FACTORS, MAX_EXACT = 10, MAX_TERMS = 16, MAX_OPERATIONS = 256 };

/* Costs are in points of a nest. */
static const double COST_OF_AN_ELEMENT = 4, COST_OF_A_NEST = 200, MIN_GAIN = 0.25;

typedef struct {
    const expr *expr; /* NULL for the constraints that have just these loops */
    loop_set loops;
    double share; /* of the points, that those leave */
} factor;

typedef struct {
    int count;
    factor factors[MAX_FACTORS];
} term;

typedef struct {
    nest *draft;
    expr_kind times;
    bool fast_math;
    int count;
    term terms[MAX_TERMS];
    double cost;
} polynomial;

/* A set of a term's factors, with the best way to reduce their product over the loops that nothing else has. */
typedef struct cell {
    factor_set factors;
    loop_set loops, kept; /* of the nest that reduces it, and of its result */
    const struct cell *parts[2];
    double storing, cost;
} cell;

typedef struct {
    builder builder;
    optimize_options options;
    timeline timeline; /* of the program as it came */
    def_use uses;
    bool *signless; /* by value id: no element is negative */
    cell *cells;
    bool changed, failed; /* the latter: a nest of the current statement was past a limit */
} orderer;

static loop_set loops_of(const nest *draft, const expr *e)
{
    loop_set loops = e->kind == EXPR_READ    ? reference_loops(&draft->references[e->reference])
                     : e->kind == EXPR_INDEX ? affine_loops(e->index)
                                             : 0;
    for (int k = 0; k < expr_operand_count(e->kind); k++)
        loops |= loops_of(draft, e->operand[k]);
    return loops;
}

static bool is_small(const expr *e, int *operations)
{
    bool small = ++*operations <= MAX_OPERATIONS;
    for (int k = 0; small && k < expr_operand_count(e->kind); k++)
        small = is_small(e->operand[k], operations);
    return small;
}

/* Every element gets a point. */
static bool is_whole(const nest *n)
{
    return !n->constraint_count && !nest_is_sparse(n) && reference_covers_array(&n->references[0], n) &&
           nest_box_points(n) > 0;
}

/* In x[i] - x[j] + c the difference is exact where it is small, so it stays one factor. In a + b - c, the first sum has
 * rounded already. A difference that is the whole body loses nothing either, since rounding is monotone. */
static bool may_split(const polynomial *p, const expr *difference)
{
    const expr *first = difference->operand[0];
    return p->fast_math || difference == p->draft->body || first->kind == EXPR_ADD ||
           (first->kind == EXPR_SUBTRACT && may_split(p, first));
}

/* False if there are too many. */
static bool add_factors(arena *a, const polynomial *p, term *t, const expr *e)
{
    if (e->kind == p->times)
        return add_factors(a, p, t, e->operand[0]) && add_factors(a, p, t, e->operand[1]);
    if (e->kind == EXPR_SUBTRACT && p->times == EXPR_ADD && may_split(p, e))
        return add_factors(a, p, t, e->operand[0]) && add_factors(a, p, t, expr_unary(a, EXPR_NEGATE, e->operand[1]));
    if (e->kind == EXPR_NEGATE && p->draft->reduce == REDUCE_SUM)
        return add_factors(a, p, t, expr_number(a, -1)) && add_factors(a, p, t, e->operand[0]);
    if (t->count == MAX_FACTORS)
        return false;
    t->factors[t->count++] = (factor){e, loops_of(p->draft, e), 1};
    return true;
}

static bool add_constraints(arena *a, const nest *n, term *t)
{
    for (int c = 0; c < n->constraint_count; c++) {
        const loop_set loops = affine_loops(&n->constraints[c]);
        nest alike = {.loop_count = n->loop_count};
        bool is_first = true;
        for (int l = 0; l < n->loop_count; l++)
            alike.loops[l].extent = loops & LOOP_BIT(l) ? n->loops[l].extent : 1;
        for (int other = 0; other < n->constraint_count; other++)
            if (affine_loops(&n->constraints[other]) == loops) {
                *ARENA_PUSH(a, alike.constraints, alike.constraint_count) = n->constraints[other];
                is_first &= other >= c;
            }
        if (is_first && t->count == MAX_FACTORS)
            return false;
        if (is_first)
            t->factors[t->count++] =
                (factor){NULL, loops, (double)count_iterations(&alike).high / (double)nest_box_points(&alike)};
    }
    return true;
}

static expr_kind times_of(const nest *n)
{
    return n->reduce == REDUCE_SUM ? EXPR_MULTIPLY : n->body->kind == EXPR_SUBTRACT ? EXPR_ADD : n->body->kind;
}

static bool is_candidate(const orderer *o, const nest *n)
{
    const expr_kind times = times_of(n);
    int operations = 0;
    if (n->reduce == REDUCE_PRODUCT || (n->reduce == REDUCE_SUM && !n->constraint_count) || nest_box_points(n) == 0 ||
        (times != EXPR_ADD && times != EXPR_MULTIPLY && times != EXPR_MAX && times != EXPR_MIN) ||
        !is_small(n->body, &operations) || nest_is_sparse(n))
        return false;
    for (int r = 0; r < n->reference_count; r++)
        if (n->references[r].value->array->type != nest_compute_type(n) || nest_compute_type(n) == DTYPE_I64)
            return false;
    if (n->reduce == REDUCE_SUM) /* a loop that the body lacks would count its points */
        return !(all_loops(n) & ~loops_of(n, n->body) & ~reference_loops(&n->references[0]));
    return times != EXPR_MULTIPLY || (!n->constraint_count && signs_body_is_signless(n, o->signless));
}

static double points_of(const nest *draft, loop_set loops)
{
    double points = 1;
    FOR_EACH_LOOP (l, loops)
        points *= (double)draft->loops[l].extent;
    return points;
}

static double points_within(const nest *draft, const term *t, loop_set loops)
{
    double points = points_of(draft, loops);
    for (int f = 0; f < t->count; f++)
        points *= t->factors[f].loops & ~loops ? 1 : t->factors[f].share;
    return points;
}

static double cost_of_storing(const orderer *o, const nest *draft, loop_set loops)
{
    const double elements = points_of(draft, loops);
    const double most = o->options.memory_bytes ? (double)o->options.memory_bytes : (double)NEST_MAX_MAGNITUDE;
    return elements * dtype_bytes(nest_compute_type(draft)) > most ? HUGE_VAL
                                                                   : COST_OF_A_NEST + COST_OF_AN_ELEMENT * elements;
}

typedef struct {
    const orderer *orderer;
    const nest *draft;
    const term *term;
} ordering;

/* A set that reduces over nothing is not stored, but is a part of its user's body. */
static bool start_cell(void *context, int place, factor_set factors)
{
    const ordering *o = context;
    const bool is_whole_term = factors == first_bits(o->term->count), is_lone = !(factors & (factors - 1));
    loop_set inside = 0, outside = reference_loops(&o->draft->references[0]);
    for (int f = 0; f < o->term->count; f++)
        *(factors & BIT(f) ? &inside : &outside) |= o->term->factors[f].loops;

    cell *c = &o->orderer->cells[place];
    *c = (cell){.factors = factors, .loops = inside, .kept = inside & outside, .cost = HUGE_VAL};
    c->storing = is_whole_term ? 0 : cost_of_storing(o->orderer, o->draft, c->kept);
    if (is_lone)
        c->cost = c->kept == inside && !is_whole_term ? 0 : points_within(o->draft, o->term, inside) + c->storing;
    return !is_lone;
}

static void offer_parts(void *context, int place, int left, int right)
{
    const ordering *o = context;
    cell *cells = o->orderer->cells, *c = &cells[place];
    const loop_set loops = cells[left].kept | cells[right].kept;
    const loop_set all =
        c->factors == first_bits(o->term->count) ? loops | reference_loops(&o->draft->references[0]) : loops;
    const double cost = cells[left].cost + cells[right].cost + points_within(o->draft, o->term, all) +
                        (loops == c->kept ? 0 : c->storing);
    if (cost < c->cost || !c->parts[0])
        *c = (cell){c->factors, loops, c->kept, {&cells[left], &cells[right]}, c->storing, cost};
}

static double cost_of_cell(void *context, int place)
{
    const ordering *o = context;
    return o->orderer->cells[place].cost;
}

/* The cells last until the next term is ordered. */
static const cell *order_term(const orderer *o, const nest *draft, const term *t)
{
    int64_t effort = 0;
    contraction c = {.factor_count = t->count,
                     .result = reference_loops(&draft->references[0]),
                     .extents = draft->loops,
                     .max_exact = MAX_EXACT,
                     .effort = &effort,
                     .context = &(ordering){o, draft, t},
                     .start = start_cell,
                     .offer = offer_parts,
                     .finish = cost_of_cell};
    for (int f = 0; f < t->count; f++)
        c.indices[f] = t->factors[f].loops;
    return &o->cells[contraction_search(&c)];
}

static void price(const orderer *o, polynomial *p)
{
    p->cost = 0;
    for (const term *t = p->terms; t < p->terms + p->count; t++)
        p->cost += order_term(o, p->draft, t)->cost + COST_OF_A_NEST;
}

/* False unless the nest is a product in a semiring. */
static bool polynomial_of(const orderer *o, const nest *n, polynomial *p)
{
    if (!is_candidate(o, n))
        return false;
    *p = (polynomial){draft_of_nest(o->builder.arena, n), times_of(n), o->options.fast_math, .count = 1};
    if (!add_factors(o->builder.arena, p, p->terms, n->body) || !add_constraints(o->builder.arena, n, p->terms))
        return false;
    price(o, p);
    return true;
}

/* The maker's body at the element that is read, with new loops for those that it reduces; NULL past the limit. */
static const expr *body_at(arena *a, nest *draft, const nest *maker, const affine *element)
{
    const reference *left = &maker->references[0];
    affine origin[NEST_MAX_LOOPS];
    substitute_images(maker, element, origin);
    FOR_EACH_LOOP (l, all_loops(maker) & ~reference_loops(left)) {
        if (draft->loop_count == NEST_MAX_LOOPS)
            return NULL;
        loop fresh = maker->loops[l];
        for (int other = 0; other < draft->loop_count; other++)
            if (strcmp(draft->loops[other].name, fresh.name) == 0) {
                fresh.name = arena_format(a, "%s_%d", fresh.name, draft->loop_count);
                other = -1;
            }
        origin[l] = affine_of_loop(draft->loop_count);
        draft->loops[draft->loop_count++] = fresh;
    }
    return substitute(a, draft, maker, maker->body, origin);
}

/* Whether a nest's base counts, which it does not if it was filled with the identity. */
static bool keeps_base(const orderer *o, const nest *n)
{
    const nest *filler = n->base ? def_use_find(&o->uses, n->base)->nest : NULL;
    const bool is_blank = filler && is_whole(filler) && filler->loop_count == n->base->array->rank &&
                          !filler->accumulates && filler->body->kind == EXPR_NUMBER &&
                          filler->body->number == reduction_identity(n->reduce);
    return n->base && n->accumulates && !is_blank;
}

static int count_reads(const nest *draft, const expr *e, const value *v)
{
    int count = e->kind == EXPR_READ && draft->references[e->reference].value == v;
    for (int k = 0; k < expr_operand_count(e->kind); k++)
        count += count_reads(draft, e->operand[k], v);
    return count;
}

/* Multiplies out one term's read of the maker's result, if it has one. False if that cannot be done. */
static bool expand_term(const orderer *o, polynomial *p, int place, const nest *maker)
{
    arena *a = o->builder.arena;
    const value *v = maker->references[0].value;
    term *t = &p->terms[place];
    int reads = 0, at = 0;
    for (int f = 0; f < t->count; f++) {
        const int own = t->factors[f].expr ? count_reads(p->draft, t->factors[f].expr, v) : 0;
        reads += own;
        at = own ? f : at;
    }
    if (reads != 1 || t->factors[at].expr->kind != EXPR_READ)
        return reads == 0;
    const reference read = p->draft->references[t->factors[at].expr->reference];
    if (reference_leaving_axis(&read, p->draft) >= 0 || (keeps_base(o, maker) && p->count == MAX_TERMS))
        return false;
    if (keeps_base(o, maker)) {
        p->terms[p->count] = *t;
        p->terms[p->count++].factors[at].expr = draft_read(a, p->draft, maker->base, read.subscripts);
    }
    t->factors[at] = t->factors[--t->count];
    const expr *body = body_at(a, p->draft, maker, read.subscripts);
    return body && add_factors(a, p, t, body);
}

/* Under `*` nothing is multiplied out: a base of -inf times 0 would be NaN. */
static bool expand_one(const orderer *o, polynomial *p, double *saved)
{
    const event *events = o->timeline.events;
    for (int r = 1; r < p->draft->reference_count && p->times != EXPR_MULTIPLY; r++) {
        const value *v = p->draft->references[r].value;
        const value_use *u = def_use_find(&o->uses, v);
        polynomial made, tried = *p;
        if (!u->nest || !value_use_is_single(u) || events[u->maker].block != events[u->readers[0]].block ||
            v == p->draft->base || u->nest->reduce != p->draft->reduce || times_of(u->nest) != p->times ||
            !is_whole(u->nest) || !polynomial_of(o, u->nest, &made))
            continue;
        tried.draft = draft_of_nest(o->builder.arena, p->draft);
        bool expanded = true;
        for (int t = 0; expanded && t < p->count; t++)
            expanded = expand_term(o, &tried, t, u->nest);
        if (!expanded || tried.draft->reference_count == p->draft->reference_count)
            continue;
        price(o, &tried);
        if (tried.cost < (1 - MIN_GAIN) * (p->cost + made.cost)) {
            *p = tried;
            *saved += made.cost;
            return true;
        }
    }
    return false;
}

/* With the constraints on these loops alone. What the others imply spares it the points outside the domain, unless that
 * would keep it from replacing elements. */
static nest limited_to(arena *a, const nest *draft, loop_set loops, bool replaces)
{
    nest limited = *draft;
    const region whole = region_of(a, draft, NULL, 0), shadow = shadow_of(a, &whole, loops, NULL);
    limited.constraints = NULL;
    limited.constraint_count = 0;
    for (int c = 0; c < draft->constraint_count; c++)
        if (!(affine_loops(&draft->constraints[c]) & ~loops))
            *ARENA_PUSH(a, limited.constraints, limited.constraint_count) = draft->constraints[c];
    for (int c = 0, own = limited.constraint_count; c < shadow.constraint_count; c++) {
        bool adds = !replaces || affine_loops(&shadow.constraints[c]) & ~reference_loops(&draft->references[0]);
        for (int k = 0; k < own; k++)
            adds &= !affine_equal(&limited.constraints[k], &shadow.constraints[c]);
        if (adds)
            *ARENA_PUSH(a, limited.constraints, limited.constraint_count) = shadow.constraints[c];
    }
    return limited;
}

static nest *add_nest(orderer *o, const polynomial *p, reference left, const expr *body, loop_set loops, block *to)
{
    const bool replaces =
        left.value->array == p->draft->references[0].value->array && p->draft->base && !p->draft->accumulates;
    const nest draft = limited_to(o->builder.arena, p->draft, loops | reference_loops(&left), replaces);
    nest *n = draft_finish(o->builder.arena, &draft, left, body, 0, NULL);
    o->failed |= !n;
    if (n) {
        n->reduce = p->draft->reduce;
        block_append(o->builder.arena, to, statement_of_nest(n));
    }
    return n;
}

/* The product of a set of factors, stored and read if it reduces over something. NULL if it has only constraints. */
static const expr *write_set(orderer *o, const polynomial *p, const term *t, const cell *own, block *to)
{
    arena *a = o->builder.arena;
    const expr *body = t->factors[__builtin_ctzll(own->factors)].expr;
    if (own->parts[0]) {
        const expr *first = write_set(o, p, t, own->parts[0], to), *second = write_set(o, p, t, own->parts[1], to);
        body = first && second ? expr_binary(a, p->times, first, second) : first ? first : second;
    }
    if (own->factors == first_bits(t->count) || own->loops == own->kept)
        return body;
    o->failed |= !body;
    if (!body)
        return NULL;
    const array *model = draft_array_over(a, p->draft, own->kept, NULL, nest_compute_type(p->draft));
    const char *stem = arena_format(a, "%s_part", p->draft->references[0].value->array->name);
    const reference left = {builder_new_temporary(&o->builder, model, stem), draft_lone_subscripts(a, own->kept)};
    nest *n = add_nest(o, p, left, body, own->loops, to);
    if (n)
        n->name = left.value->array->name;
    return n ? draft_read(a, p->draft, left.value, left.subscripts) : NULL;
}

static bool write_polynomial(orderer *o, const polynomial *p, const nest *written, block *to)
{
    const value *base = written->base;
    for (int k = 0; k < p->count; k++) {
        const term *t = &p->terms[k];
        const cell *whole = order_term(o, p->draft, t);
        const expr *body = write_set(o, p, t, whole, to);
        reference left = written->references[0];
        left.value = k == p->count - 1 ? left.value : builder_new_value(&o->builder, left.value->array);
        nest *n = body ? add_nest(o, p, left, body, whole->loops, to) : NULL;
        if (!n || o->failed)
            return false;
        n->base = base;
        n->accumulates = written->accumulates || k > 0;
        base = left.value;
    }
    return true;
}

/* A best path is found by comparing each term with the extreme, which must then round as the terms do. */
static bool is_compared_with_terms(const orderer *o, const nest *n)
{
    const value_use *u = def_use_find(&o->uses, n->references[0].value);
    for (int k = 0; k < u->reader_count && n->reduce != REDUCE_SUM && !o->options.fast_math; k++) {
        const nest *reader = event_nest(&o->timeline.events[u->readers[k]]);
        if (!reader || reader->loop_count <= n->references[0].value->array->rank)
            continue;
        for (expr_kind kind = EXPR_LESS; kind <= EXPR_GREATER; kind++)
            if (nest_has_operation(reader, kind))
                return true;
    }
    return false;
}

static bool reorder(orderer *o, const nest *n, block *to)
{
    polynomial p;
    if (is_compared_with_terms(o, n) || !polynomial_of(o, n, &p))
        return false;
    double as_written = points_within(n, p.terms, all_loops(n)) + COST_OF_A_NEST;
    while (expand_one(o, &p, &as_written))
        continue;
    const int before = to->count;
    o->failed = false;
    if (p.cost < (1 - MIN_GAIN) * as_written && write_polynomial(o, &p, n, to))
        return o->changed = true;
    to->count = before;
    return false;
}

static block reorder_block(orderer *o, const block *b)
{
    arena *a = o->builder.arena;
    block result = {0};
    for (int k = 0; k < b->count; k++) {
        statement own = b->statements[k];
        if (own.kind == STATEMENT_REPETITION) {
            own.repetition = ARENA_COPY(a, own.repetition, 1);
            own.repetition->body = reorder_block(o, &b->statements[k].repetition->body);
        }
        if (own.kind != STATEMENT_NEST || !reorder(o, own.nest, &result))
            block_append(a, &result, own);
    }
    return result;
}

/* Finds the values without negative elements, and tells whether there is anything to try. */
static bool find_candidates(orderer *o)
{
    bool any = false;
    for (const event *e = o->timeline.events; e < o->timeline.events + o->timeline.count; e++) {
        if (e->statement.kind != STATEMENT_NEST)
            continue;
        const nest *n = e->statement.nest;
        o->signless[n->references[0].value->id] = signs_result_is_signless(n, o->signless);
        any |= is_candidate(o, n);
    }
    return any;
}

const program *semiring_order(arena *a, const program *p, optimize_options options)
{
    orderer o = {.options = options, .timeline = timeline_of(a, p)};
    o.signless = ARENA_NEW(a, bool, p->value_count);
    if (!find_candidates(&o))
        return p;
    o.cells = ARENA_NEW(a, cell, CONTRACTION_CELLS);
    o.uses = def_use_of_program(a, p, &o.timeline);
    o.builder = builder_start(a, p);
    o.builder.program->body = reorder_block(&o, &p->body);
    if (!o.changed)
        return p;
    o.builder.program->body = program_live_body(a, o.builder.program);
    return o.builder.program;
}
