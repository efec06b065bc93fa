/* Add c[e] to each element e of the value. Each later value then responds in one of three ways, or in one that is not
 * known: it stays, it gains rate * amount, or it is multiplied by exp(rate * amount). The amount is an element of c,
 * perhaps times or over elements of arrays that stay, such as a temperature. The responses follow from the rules of
 * sums, products, exp and log. If all ends stay, the chain rule's ways through the value add up to 0 exactly.
 *
 * Like the chain rule, this takes comparisons and the tests of `when` for constants. The derivative that is left is
 * right for any contents of the value, so the proof applies again to the derivatives of that. */
#include "ad/shifts.h"

#include "ad/algebra.h"
#include "ad/conditions.h"
#include "ad/substitute.h"
#include "ad/sweep.h"
#include "loopnest/draft.h"
#include "loopnest/operations.h"
#include "loopnest/support.h"

#include <limits.h>
#include <math.h>

enum { MAX_RESPONDING = 256, MAX_AMOUNT_FACTORS = 3 };

typedef enum { STAYS, ADDITIVE, MULTIPLICATIVE, UNKNOWN } response_kind;

typedef struct {
    response_kind kind;
    double rate;
    /* The amount's factors, c first. Their subscripts are in a nest's loops, or in the axes of a value. */
    int count;
    reference factors[MAX_AMOUNT_FACTORS];
    bool divides[MAX_AMOUNT_FACTORS];
    const nest *only_at; /* NULL, or the nest at whose points alone an additive response holds */
} response;

typedef struct {
    const value *value;
    response response;
    int readers_done;
} responding;

typedef struct {
    const sweep *sweep;
    arena *arena;
    int count;
    responding *values;
    bool meets_exponential;
} proof;

static const response unknown = {.kind = UNKNOWN};

static bool same_amount(const response *x, const response *y)
{
    bool same = x->kind == y->kind && x->count == y->count;
    for (int k = 0; same && k < x->count; k++)
        same = reference_equal(&x->factors[k], &y->factors[k]) && x->divides[k] == y->divides[k];
    return same;
}

/* Of an operation that both operands must respond to alike. */
static response common(response x, response y)
{
    return same_amount(&x, &y) && x.rate == y.rate ? x : unknown;
}

/* The response of the same kind with another rate, if it is of that kind. */
static response scaled(response x, response_kind kind, double factor)
{
    if (x.kind == STAYS)
        return x;
    x.rate *= factor;
    return x.kind == kind && isnormal(x.rate) ? x : unknown;
}

/* Of a sum of additive operands, or a product of multiplicative ones. */
static response rates_added(response x, response y, response_kind kind)
{
    if (x.kind == STAYS || y.kind == STAYS)
        return scaled(x.kind == STAYS ? y : x, kind, 1);
    if (x.kind != kind || !same_amount(&x, &y))
        return unknown;
    x.rate += y.rate;
    return x.rate == 0 ? (response){.kind = STAYS} : x;
}

static response converted(response x, response_kind from, response_kind to)
{
    if (x.kind != from)
        return unknown;
    x.kind = to;
    return x;
}

/* Of an additive operand times or over one that stays. */
static response times_scale(const nest *n, response x, const expr *scale, bool divides)
{
    double number;
    if (algebra_constant(scale, &number))
        return scaled(x, ADDITIVE, divides ? 1 / number : number);
    if (scale->kind != EXPR_READ || x.count == MAX_AMOUNT_FACTORS)
        return unknown;
    x.divides[x.count] = divides;
    x.factors[x.count++] = n->references[scale->reference];
    return x;
}

/* The operands are the same if there is one, and do not both stay. */
static response of_operation(const nest *n, const expr *e, response x, response y)
{
    const bool divides = e->kind == EXPR_DIVIDE;
    double exponent;
    switch (e->kind) {
    case EXPR_NEGATE:
        return x.kind == ADDITIVE ? scaled(x, ADDITIVE, -1) : x;
    case EXPR_ADD:
    case EXPR_SUBTRACT:
        if (x.kind == MULTIPLICATIVE)
            return common(x, y);
        return rates_added(x, scaled(y, ADDITIVE, e->kind == EXPR_ADD ? 1 : -1), ADDITIVE);
    case EXPR_MULTIPLY:
    case EXPR_DIVIDE:
        if (x.kind == ADDITIVE && y.kind == STAYS)
            return times_scale(n, x, e->operand[1], divides);
        if (x.kind == STAYS && y.kind == ADDITIVE && !divides)
            return times_scale(n, y, e->operand[0], false);
        return rates_added(x, scaled(y, MULTIPLICATIVE, divides ? -1 : 1), MULTIPLICATIVE);
    case EXPR_POWER:
        return algebra_constant(e->operand[1], &exponent) ? scaled(x, MULTIPLICATIVE, exponent) : unknown;
    case EXPR_SQRT:
        return scaled(x, MULTIPLICATIVE, 0.5);
    case EXPR_ABS:
        return scaled(x, MULTIPLICATIVE, 1);
    case EXPR_WHEN:
        return scaled(y, MULTIPLICATIVE, 1);
    case EXPR_EXP:
        return converted(x, ADDITIVE, MULTIPLICATIVE);
    case EXPR_LOG:
        return converted(x, MULTIPLICATIVE, ADDITIVE);
    case EXPR_MAX:
    case EXPR_MIN:
    case EXPR_F32:
    case EXPR_F64:
        return common(x, y);
    default:
        return expr_has(e->kind, OP_COMPARISON) ? (response){.kind = STAYS} : unknown;
    }
}

static response of_value(const proof *p, const value *v)
{
    for (int k = 0; k < p->count; k++)
        if (p->values[k].value == v)
            return p->values[k].response;
    return (response){.kind = STAYS};
}

static response with_images(arena *a, response x, const affine *images)
{
    for (reference *f = x.factors; f < x.factors + x.count; f++)
        f->subscripts = substitute_forms(a, f->subscripts, f->value->array->rank, images);
    return x;
}

/* Padding does not respond, which for a 0 is as good as being multiplied. */
static response of_read(const proof *p, const nest *n, const reference *read)
{
    response x = of_value(p, read->value);
    if (x.kind == STAYS)
        return x;
    if (reference_leaving_axis(read, n) >= 0 && (x.kind != MULTIPLICATIVE || read->value->array->pad != 0))
        return unknown;
    if (x.only_at && !conditions_hold_for(x.only_at, n, read))
        return unknown;
    x.only_at = NULL;
    return with_images(p->arena, x, read->subscripts);
}

static response of_body(proof *p, const nest *n)
{
    const tape *t = expansion_tape(p->sweep->expansion, n);
    const expr **nodes = chain_rule_expressions(p->arena, t);
    response *of = ARENA_NEW(p->arena, response, t->count);
    for (int k = 0; k < t->count; k++) {
        const operation *op = &t->operations[k];
        const int count = expr_operand_count(op->kind);
        if (op->kind == EXPR_READ)
            of[k] = of_read(p, n, &n->references[op->reference]);
        else if (count && (of[op->operand[0]].kind != STAYS || of[op->operand[count - 1]].kind != STAYS))
            of[k] = of_operation(n, nodes[k], of[op->operand[0]], of[op->operand[count - 1]]);
        p->meets_exponential |= of[k].kind == MULTIPLICATIVE;
    }
    return of[t->count - 1];
}

/* Of what the points reduce to, in the result's axes. All points of an element must have one amount. */
static response of_points(proof *p, const nest *n)
{
    response x = of_body(p, n);
    if (x.kind == STAYS)
        return x;

    const reference *left = &n->references[0];
    affine axis_of_loop[NEST_MAX_LOOPS] = {0};
    loop_set alone = 0;
    for (int axis = 0; axis < left->value->array->rank; axis++) {
        const int l = affine_lone_loop(&left->subscripts[axis]);
        if (l >= 0) {
            axis_of_loop[l] = affine_of_loop(axis);
            alone |= LOOP_BIT(l);
        }
    }
    for (int k = 0; k < x.count; k++)
        if (reference_loops(&x.factors[k]) & ~alone)
            return unknown;

    if (x.kind == ADDITIVE && n->reduce == REDUCE_SUM) {
        if (!reference_covers_array(left, n) || alone != all_loops(n) || nest_is_sparse(n))
            return unknown;
        x.only_at = n->constraint_count ? n : NULL;
    }
    return n->reduce == REDUCE_PRODUCT ? unknown : with_images(p->arena, x, axis_of_loop);
}

static bool have_same_points(const nest *n, const nest *other)
{
    if (!n || !other)
        return n == other;
    return conditions_hold_for(n, other, other->references) && conditions_hold_for(other, n, n->references);
}

static response of_nest(proof *p, const nest *n)
{
    const response points = of_points(p, n);
    const bool replaces_all =
        !n->accumulates && !n->constraint_count && !n->stored_count && reference_covers_array(n->references, n);
    if (!n->base || replaces_all)
        return points;

    const response base = of_value(p, n->base);
    if (points.kind != ADDITIVE && base.kind != ADDITIVE)
        return common(points, base);
    if (!n->accumulates || nest_is_sparse(n))
        return unknown;
    if (n->reduce != REDUCE_SUM)
        return base.only_at ? unknown : common(points, base);
    if (points.kind == base.kind && !have_same_points(points.only_at, base.only_at))
        return unknown;
    return rates_added(base, points, ADDITIVE);
}

/* The place of the next statement that reads a responding value, or INT_MAX. */
static int next_reader(const proof *p, int after)
{
    int next = INT_MAX;
    for (responding *r = p->values; r < p->values + p->count; r++) {
        const value_facts *facts = p->sweep->expansion->facts[r->value->id];
        while (r->readers_done < facts->reader_count && facts->readers[r->readers_done] <= after)
            r->readers_done++;
        if (r->readers_done < facts->reader_count && facts->readers[r->readers_done] < next)
            next = facts->readers[r->readers_done];
    }
    return next;
}

/* False if the proof fails there. */
static bool note(proof *p, const value *v, response r)
{
    if (r.kind == STAYS)
        return true;
    if (r.kind == UNKNOWN || p->count == MAX_RESPONDING || sweep_ends_at(p->sweep, v))
        return false;
    *ARENA_PUSH(p->arena, p->values, p->count) = (responding){v, r, 0};
    return true;
}

static bool can_reach_end(const sweep *s, const value *v)
{
    if (s->forward)
        return !s->expansion->facts[v->id]->detached;
    const sensitivity adjoint = sweep_known(s, v);
    return !sensitivity_is_zero(&adjoint);
}

static bool prove(proof *p, const value *v, response change)
{
    const sweep *s = p->sweep;
    const expansion *x = s->expansion;
    if (!note(p, v, change))
        return false;

    for (int place = next_reader(p, s->first - 1); place <= s->last; place = next_reader(p, place)) {
        const statement *reader = &x->made.statements[place];
        const value_list *results = &x->ends[place].results;
        for (int k = 0; k < results->count; k++)
            if (can_reach_end(s, results->values[k]) &&
                !note(p, results->values[k], reader->kind == STATEMENT_NEST ? of_nest(p, reader->nest) : unknown))
                return false;
    }
    return p->meets_exponential;
}

/* What cancels without an exponential, as in x - x, is left to round and to pass NaN on as it is written. A forward
 * sweep over a pass does not know its ends beforehand. */
static bool may_cancel(const sweep *s, const value *v)
{
    const value_facts *facts = s->expansion->facts[v->id];
    return s->expansion->has_exponential && !facts->is_variable && facts->maker >= s->first && !(s->forward && s->pass);
}

/* An array x - m has the tangent 0 at the maximum, exactly, which spares a saturated log-softmax a difference of large
 * terms. Where exp(x - m) is the array, rules/normalized.h does as much for less. */
static bool centers_tangent(const sweep *s, const value *v)
{
    const value_facts *facts = s->expansion->facts[v->id];
    if (!s->forward || s->extra || !facts->range.is_maximum || facts->reader_count != 1)
        return false;
    const statement *reader = &s->expansion->made.statements[facts->readers[0]];
    return reader->kind == STATEMENT_NEST && !nest_has_operation(reader->nest, EXPR_EXP);
}

bool shift_cancels(const sweep *s, const value *v)
{
    if (!may_cancel(s, v) || centers_tangent(s, v))
        return false;

    arena scratch = {0};
    const reference element = {v, draft_lone_subscripts(&scratch, (loop_set)((UINT64_C(1) << v->array->rank) - 1))};
    const response shift = {ADDITIVE, .rate = 1, .count = 1, .factors = {element}};
    const bool cancels = prove(&(proof){.sweep = s, .arena = &scratch}, v, shift);
    arena_free(&scratch);
    return cancels;
}

bool scale_cancels(const sweep *s, const value *v, reference total)
{
    if (!may_cancel(s, v))
        return false;

    arena scratch = {0};
    proof p = {.sweep = s, .arena = &scratch};
    const bool cancels = prove(&p, v, (response){MULTIPLICATIVE, .rate = 1, .count = 1, .factors = {total}});
    const response of_total = of_value(&p, total.value);
    arena_free(&scratch);
    return cancels && of_total.kind == MULTIPLICATIVE && of_total.rate == 1;
}
