/* Two steps, on a sum whose term is a product. First the divisors that may do so move to the end of the term. Then each
 * product that is divided, and has summed loops of its own, is added up by itself:
 *
 *   P[q,k] = E[q,k] / z[q] where k < q                  O_sum[q,d] = E[q,k] * V[k,d] where k < q
 *   O[q,d] = P[q,k] * V[k,d] where k < q     becomes    O[q,d] = O_sum[q,d] / z[q] where q >= 1
 *
 * What is left keeps the shadow of the conditions, so an empty sum stays 0 whatever its divisor is. */
#include "opt/algebra/divisors.h"

#include "ad/algebra.h"
#include "ad/conditions.h"
#include "ad/substitute.h"
#include "loopnest/builder.h"
#include "loopnest/counting/shadow.h"
#include "loopnest/draft.h"
#include "loopnest/flow.h"
#include "loopnest/parts.h"
#include "loopnest/support.h"
#include "loopnest/tape.h"
#include "opt/algebra/accuracy.h"
#include "opt/algebra/bounded.h"

enum {
    MIN_POINTS = 1 << 12, /* in a smaller nest, starting another one costs more than it saves */
    MIN_TERMS = 8,        /* of a sum that gets a nest of its own */
    MAX_OPERATIONS = 64   /* of a body written out in full */
};

typedef struct {
    builder builder;
    timeline timeline; /* of the program as it came */
    def_use uses;
    bool changed;
} rewriter;

/* One nest as it is being rewritten. */
typedef struct {
    rewriter *all;
    arena *arena;
    nest *draft;
    loop_set summed; /* that are left */
    double constant; /* this and the divisor have left the term, and come at its end */
    const expr *divisor;
} rewrite;

static bool is_eligible(const nest *n)
{
    if (n->reduce != REDUCE_SUM || nest_is_sparse(n) || nest_box_points(n) < MIN_POINTS ||
        !expr_is_small(n->body, MAX_OPERATIONS) || nest_has_operation(n, EXPR_INDEX))
        return false;

    /* Padding has a meaning of its own in a product, and a temporary must not round to another type. */
    for (const reference *r = n->references; r < n->references + n->reference_count; r++)
        if (reference_leaving_axis(r, n) >= 0 || r->value->array->type != nest_compute_type(n))
            return false;
    return !n->base || n->accumulates || !n->constraint_count;
}

static loop_set summed_loops(const nest *n)
{
    return all_loops(n) & ~reference_loops(n->references);
}

/* Whether each operand is read many times. */
static bool is_contraction(const nest *n)
{
    for (int r = 1; r < n->reference_count; r++)
        if (reference_loops(&n->references[r]) == all_loops(n))
            return false;
    return summed_loops(n);
}

/* The number of operands that an operation is a multiple of. They come first. */
static int factor_operands(const expr *e)
{
    if (e->kind == EXPR_MULTIPLY)
        return 2;
    if (e->kind == EXPR_DIVIDE || e->kind == EXPR_NEGATE)
        return 1;
    return 0;
}

static bool is_constant(const expr *e)
{
    double number;
    return algebra_constant(e, &number);
}

/* Its divisors count, and its constants do not. */
static int count_factors(const expr *e)
{
    if (!factor_operands(e))
        return !is_constant(e);
    return count_factors(e->operand[0]) + (e->kind == EXPR_NEGATE ? 0 : count_factors(e->operand[1]));
}

static const expr *with_operands(arena *a, const expr *e, const expr *const *operands)
{
    if (operands[0] == e->operand[0] && operands[1] == e->operand[1])
        return e;
    return ARENA_COPY(a, (&(expr){e->kind, .operand = {operands[0], operands[1]}}), 1);
}

/* Whether the read is the term, or a factor of it, and nothing else in the nest reads that value. */
static bool is_lone_factor(const nest *n, const expr *e, int read)
{
    if (e->kind == EXPR_READ && e->reference == read) {
        int reads = n->base == n->references[read].value;
        for (int r = 1; r < n->reference_count; r++)
            reads += n->references[r].value == n->references[read].value;
        return reads == 1;
    }
    for (int side = 0; side < factor_operands(e); side++)
        if (is_lone_factor(n, e->operand[side], read))
            return true;
    return false;
}

/* Whether the reader is a contraction that the quotient's divisor could leave. */
static bool takes_quotient(arena *a, const nest *reader, const nest *quotient)
{
    if (!reader || !is_eligible(reader) || !is_contraction(reader))
        return false;

    for (int r = 1; r < reader->reference_count; r++) {
        const reference *read = &reader->references[r];
        if (read->value != quotient->references[0].value)
            continue;
        nest *draft = draft_of_nest(a, reader);
        affine images[NEST_MAX_LOOPS];
        substitute_images(quotient, read->subscripts, images);
        const expr *divisor = substitute(a, draft, quotient, quotient->body->operand[1], images);
        return is_lone_factor(reader, reader->body, r) && !(expr_loops(draft, divisor) & summed_loops(reader)) &&
               conditions_hold_for(quotient, reader, read);
    }
    return false;
}

/* The nest that makes the value by dividing a bounded operand, if all that read it can do without it; else NULL. */
static const nest *needless_quotient(const rewriter *all, const value *v)
{
    const value_use *u = def_use_find(&all->uses, v);
    const nest *n = bounded_map_of(&all->uses, v);
    if (!n || u->escapes || n->body->kind != EXPR_DIVIDE || !is_eligible(n) ||
        !bounded_by_one(&all->uses, n, n->body->operand[0]))
        return NULL;

    for (int k = 0; k < u->reader_count; k++) {
        const event *reader = &all->timeline.events[u->readers[k]];
        if (reader->block != all->timeline.events[u->maker].block ||
            !takes_quotient(all->builder.arena, event_nest(reader), n))
            return NULL;
    }
    return n;
}

/* A division that normalises a value stays, unless that is bounded. A derivative's may also move from a large operand
 * to a smaller result. */
static bool may_divide_later(const rewrite *w, const expr *quotient)
{
    const nest *n = w->draft;
    if (w->divisor || expr_loops(n, quotient->operand[1]) & w->summed)
        return false;
    const double operand = loops_extent(expr_loops(n, quotient->operand[0]), n);
    if (n->derived && n->constraint_count && operand > loops_extent(all_loops(n) & ~w->summed, n))
        return true;
    return bounded_by_one(&w->all->uses, n, quotient->operand[0]);
}

/* Without conditions, optimize_algebra finds a plain number wherever it stands. */
static bool take_constant(rewrite *w, const expr *e, bool divides)
{
    double number;
    const bool is_plain = e->kind == EXPR_NUMBER && !divides && !w->draft->constraint_count;
    if (is_plain || !algebra_constant(e, &number) || accuracy_is_extreme(number))
        return false;
    const double product = divides ? w->constant / number : w->constant * number;
    if (accuracy_is_extreme(product))
        return false;
    w->constant = product;
    return true;
}

/* A contraction's term, less the constants and the divisor that go to its end. */
static const expr *without_scales(rewrite *w, const expr *e)
{
    const reference *read = e->kind == EXPR_READ ? &w->draft->references[e->reference] : NULL;
    const nest *quotient = read && !w->divisor ? needless_quotient(w->all, read->value) : NULL;
    if (quotient) {
        affine images[NEST_MAX_LOOPS];
        substitute_images(quotient, read->subscripts, images);
        w->divisor = substitute(w->arena, w->draft, quotient, quotient->body->operand[1], images);
        return substitute(w->arena, w->draft, quotient, quotient->body->operand[0], images);
    }

    if (e->kind == EXPR_MULTIPLY && take_constant(w, e->operand[0], false))
        return without_scales(w, e->operand[1]);
    if ((e->kind == EXPR_MULTIPLY || e->kind == EXPR_DIVIDE) && take_constant(w, e->operand[1], e->kind == EXPR_DIVIDE))
        return without_scales(w, e->operand[0]);
    if (e->kind == EXPR_DIVIDE && count_factors(e->operand[0]) == 1 && may_divide_later(w, e)) {
        w->divisor = e->operand[1];
        return without_scales(w, e->operand[0]);
    }

    const expr *operands[] = {e->operand[0], e->operand[1]};
    for (int side = 0; side < factor_operands(e); side++)
        operands[side] = without_scales(w, e->operand[side]);
    return with_operands(w->arena, e, operands);
}

static const expr *with_scales_last(rewrite *w, const expr *term)
{
    term = without_scales(w, term);
    if (w->constant != 1)
        term = expr_binary(w->arena, EXPR_MULTIPLY, term, expr_number(w->arena, w->constant));
    return w->divisor ? expr_binary(w->arena, EXPR_DIVIDE, term, w->divisor) : term;
}

/* Whether the part's sum over these loops needs no other loops, and is no larger than an array that the nest has. */
static bool can_sum_apart(const nest *n, loop_set loops, loop_set own)
{
    for (int c = 0; c < n->constraint_count; c++)
        if (affine_loops(&n->constraints[c]) & own && affine_loops(&n->constraints[c]) & ~loops)
            return false;

    bool is_small = false;
    for (int r = 0; r < n->reference_count; r++)
        is_small |= loops_extent(loops & ~own, n) <= loops_extent(reference_loops(&n->references[r]), n);
    return is_small && loops_extent(own, n) >= MIN_TERMS;
}

/* Appends the loops that the part has, of those `left`, in the order of its subscripts. So nests that sum the same part
 * lay it out alike, and only one of them is needed. */
static void add_axes(const nest *n, const expr *e, loop_set *left, array *model, int64_t *shape, affine *subscripts)
{
    const reference *read = &n->references[e->reference];
    for (int axis = 0; e->kind == EXPR_READ && axis < read->value->array->rank; axis++)
        for (loop_set fresh = affine_loops(&read->subscripts[axis]) & *left; fresh; fresh &= fresh - 1) {
            const int l = __builtin_ctz(fresh);
            subscripts[model->rank] = affine_of_loop(l);
            shape[model->rank++] = n->loops[l].extent;
            *left &= ~LOOP_BIT(l);
        }
    for (int side = 0; side < expr_operand_count(e->kind); side++)
        add_axes(n, e->operand[side], left, model, shape, subscripts);
}

/* Adds a nest that sums the part over its `own` loops, and gives the read of that; or gives the part itself. */
static const expr *summed_apart(rewrite *w, const expr *e, loop_set own)
{
    nest *draft = w->draft;
    const loop_set loops = expr_loops(draft, e), kept = loops & ~own;
    if (!can_sum_apart(draft, loops, own))
        return e;

    bool exact;
    const region domain = region_of(w->arena, draft, NULL, 0), rest = shadow_of(w->arena, &domain, ~own, &exact);
    if (!exact)
        return e;

    int64_t *shape = ARENA_NEW(w->arena, int64_t, __builtin_popcount(kept));
    affine *subscripts = ARENA_NEW(w->arena, affine, __builtin_popcount(kept));
    array model = {.shape = shape, .type = nest_compute_type(draft)};
    add_axes(draft, e, &(loop_set){kept}, &model, shape, subscripts);
    const char *stem = arena_format(w->arena, "%s_sum", draft->references[0].value->array->name);
    const reference left = {builder_new_temporary(&w->all->builder, &model, stem), subscripts};
    nest *sum = draft_finish(w->arena, draft_within(w->arena, draft, loops), left, e, 0, NULL);
    sum->name = left.value->array->name;
    builder_add(&w->all->builder, statement_of_nest(sum));

    draft->constraints = rest.constraints;
    draft->constraint_count = rest.constraint_count;
    w->summed &= ~own;
    return draft_read(w->arena, draft, left.value, left.subscripts);
}

/* `outside` has the loops of the rest of the term. A lone operand keeps its divisor, which may be there to bring it
 * into range. */
static const expr *with_sums_apart(rewrite *w, const expr *e, loop_set outside, bool is_divided)
{
    const bool divides = e->kind == EXPR_DIVIDE && !is_constant(e->operand[1]);
    const expr *operands[] = {e->operand[0], e->operand[1]};
    for (int side = 0; side < factor_operands(e); side++) {
        const loop_set other = e->kind == EXPR_NEGATE ? 0 : expr_loops(w->draft, operands[!side]);
        operands[side] = with_sums_apart(w, e->operand[side], outside | other, is_divided || divides);
    }
    e = with_operands(w->arena, e, operands);

    const loop_set own = expr_loops(w->draft, e) & w->summed & ~outside;
    return is_divided && own && count_factors(e) > 1 ? summed_apart(w, e, own) : e;
}

static nest *rewrite_nest(builder *b, nest *n, void *context)
{
    rewriter *all = context;
    if (!summed_loops(n) || !is_eligible(n))
        return n;

    arena *a = b->arena;
    rewrite w = {all, a, draft_of_nest(a, n), summed_loops(n), .constant = 1};
    const expr *term = is_contraction(n) ? with_scales_last(&w, n->body) : n->body;

    /* The other contractions are left whole, for the search of their orders. */
    if (n->constraint_count || (n->derived && !is_contraction(n)))
        term = with_sums_apart(&w, term, 0, false);
    if (term == n->body)
        return n;

    nest *rest = draft_finish(a, w.draft, n->references[0], term, w.summed, NULL);
    rest->accumulates = n->accumulates;
    rest->base = n->base;
    all->changed = true;
    return rest;
}

const program *divisors_leave_sums(arena *a, const program *p)
{
    rewriter all = {.builder = builder_start(a, p), .timeline = timeline_of(a, p)};
    all.uses = def_use_of_program(a, p, &all.timeline);
    builder_add_rewritten(&all.builder, p->body, rewrite_nest, &all);
    if (!all.changed)
        return p;

    all.builder.program->body = program_live_body(a, all.builder.program);
    return all.builder.program;
}
