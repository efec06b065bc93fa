#include "ad/sensitivity.h"

#include "ad/algebra.h"
#include "ad/rules/chain_rule.h"
#include "loopnest/draft.h"
#include "loopnest/support.h"

#include <string.h>

bool sensitivity_is_zero(const sensitivity *d)
{
    return !d->stored && !d->is_identity && d->uniform == 0;
}

void shares_add(arena *a, shares *all, const value *v, sensitivity d)
{
    if (!sensitivity_is_zero(&d))
        *ARENA_PUSH(a, all->items, all->count) = (struct share){v, d};
}

static int extra_rank(const sweep *s)
{
    return s->extra ? s->extra->rank : 0;
}

static bool has_room(const sweep *s, int count)
{
    _Static_assert((int)ARRAY_MAX_RANK == (int)NEST_MAX_LOOPS, "one limit serves axes and loops");
    return count + extra_rank(s) <= NEST_MAX_LOOPS ||
           DIAG_FAIL(s->expansion->diag, HBLTILE_UNSUPPORTED, s->expansion->at,
                     "this derivative needs a nest with more indices than the limit of %d", NEST_MAX_LOOPS);
}

const array *sensitivity_shape(const sweep *s, const array *of)
{
    if (!has_room(s, of->rank))
        return NULL;
    int extra = extra_rank(s);
    array *wide = ARENA_COPY(s->expansion->arena, of, 1);
    int64_t *shape = ARENA_NEW(s->expansion->arena, int64_t, of->rank + extra);
    for (int axis = 0; axis < of->rank; axis++)
        shape[(s->forward ? 0 : extra) + axis] = of->shape[axis];
    for (int axis = 0; axis < extra; axis++)
        shape[(s->forward ? of->rank : 0) + axis] = s->extra->shape[axis];
    wide->rank += extra;
    wide->shape = shape;
    return wide;
}

const value *sensitivity_new_value(const sweep *s, const array *of, const char *role)
{
    expansion *x = s->expansion;
    const array *model = sensitivity_shape(s, of);
    const char *stem = arena_format(x->arena, "d%s_%s", of->name, role);
    if (!model)
        return NULL;
    const value *v = expansion_new_value(x, expansion_new_array(x, model, stem));
    x->facts[v->id]->is_sensitivity = true;
    return v;
}

const array *sensitivity_new_holder(const sweep *s, const value *v)
{
    expansion *x = s->expansion;
    const array *model = sensitivity_shape(s, v->array);
    const array *holder = model ? expansion_new_array(x, model, arena_format(x->arena, "d%s", v->array->name)) : NULL;
    *table_slot(&x->holders, &holder, sizeof holder) = (void *)v->array;
    return holder;
}

const array *sensitivity_holder(const sweep *s, const value *earlier, const value *v)
{
    const bool suits =
        s->pass && earlier && table_find(&s->expansion->holders, &earlier->array, sizeof earlier->array) == v->array;
    return suits ? earlier->array : sensitivity_new_holder(s, v);
}

static bool has_loop(const nest *draft, const char *name)
{
    for (int l = 0; l < draft->loop_count; l++)
        if (strcmp(draft->loops[l].name, name) == 0)
            return true;
    return false;
}

static nest *add_extra_loops(const sweep *s, nest *draft)
{
    if (!has_room(s, draft->loop_count))
        return NULL;
    for (int axis = 0, number = 0; axis < extra_rank(s); axis++) {
        const char *name;
        do
            name = arena_format(s->expansion->arena, "p%d", ++number);
        while (has_loop(draft, name));
        draft->loops[draft->loop_count++] = (loop){name, s->extra->shape[axis]};
    }
    return draft;
}

nest *sensitivity_draft(const sweep *s, const nest *n)
{
    return add_extra_loops(s, draft_of_nest(s->expansion->arena, n));
}

nest *sensitivity_draft_over(const sweep *s, const value *v)
{
    return add_extra_loops(s, draft_over_array(s->expansion->arena, v));
}

reference sensitivity_reference(const sweep *s, const nest *draft, const value *holder, reference r)
{
    int rank = r.value->array->rank, extra = extra_rank(s);
    affine *subscripts = ARENA_NEW(s->expansion->arena, affine, rank + extra);
    for (int axis = 0; axis < rank; axis++)
        subscripts[(s->forward ? 0 : extra) + axis] = r.subscripts[axis];
    for (int axis = 0; axis < extra; axis++)
        subscripts[(s->forward ? rank : 0) + axis] = affine_of_loop(draft->loop_count - extra + axis);
    return (reference){holder, subscripts};
}

const expr *sensitivity_read(const sweep *s, const sensitivity *d, nest *draft, reference r)
{
    arena *a = s->expansion->arena;
    if (d->stored)
        return draft_read(a, draft, d->stored, sensitivity_reference(s, draft, d->stored, r).subscripts);
    const expr *element = expr_number(a, d->is_identity ? 1 : d->uniform);
    for (int axis = 0; d->is_identity && axis < extra_rank(s); axis++) {
        affine extra = affine_of_loop(draft->loop_count - extra_rank(s) + axis);
        element = algebra_multiply(
            a, element, expr_binary(a, EXPR_EQUAL, expr_index(a, &r.subscripts[axis]), expr_index(a, &extra)));
    }
    return element;
}

const value *sensitivity_store(const sweep *s, const sensitivity *d, const value *v, const char *role)
{
    const value *stored = sensitivity_new_value(s, v->array, role);
    nest *draft = sensitivity_draft_over(s, v);
    if (!stored || !draft)
        return NULL;
    reference whole = draft->references[0];
    const expr *body = sensitivity_read(s, d, draft, whole);
    return expansion_emit(s->expansion, draft, sensitivity_reference(s, draft, stored, whole), body, 0, NULL) ? stored
                                                                                                              : NULL;
}

const value *sensitivity_in_array(const sweep *s, const sensitivity *d, const value *v, const char *role)
{
    const array *holder = d->stored ? d->stored->array : NULL;
    const bool suits = holder && holder->type == v->array->type && !holder->symmetry &&
                       (!v->array->padded || (holder->padded && holder->pad == 0));
    return suits ? d->stored : sensitivity_store(s, d, v, role);
}

const expr *sensitivity_read_padded(const sweep *s, sensitivity *d, nest *draft, reference r)
{
    const array *holder = d->stored ? d->stored->array : NULL;
    if (d->is_identity || (holder && holder->padded && holder->pad == 0) || reference_leaving_axis(&r, draft) < 0)
        return sensitivity_read(s, d, draft, r);
    if (!d->per_point)
        d->per_point = sensitivity_store(s, d, r.value, "padded");
    return d->per_point ? sensitivity_read(s, &(sensitivity){.stored = d->per_point}, draft, r) : NULL;
}

const value *sensitivity_outside(const sweep *s, const sensitivity *d, const nest *n)
{
    expansion *x = s->expansion;
    const value *v = n->references[0].value;
    const value *whole = (s->pass ? sensitivity_in_array : sensitivity_store)(s, d, v, "kept");
    const array *holder = !whole ? NULL : s->pass ? sensitivity_holder(s, whole, v) : whole->array;
    nest *draft = sensitivity_draft(s, draft_of_left_side(x->arena, n));
    if (!holder || !draft)
        return NULL;
    reference left = sensitivity_reference(s, draft, expansion_new_value(x, holder), n->references[0]);
    nest *clearing = expansion_emit(x, draft, left, expr_number(x->arena, 0), 0, whole);
    if (!clearing)
        return NULL;
    clearing->accumulates = false;
    return left.value;
}

static bool is_exact_number(const expr *e)
{
    return e->kind == EXPR_NUMBER && (double)(float)e->number == e->number;
}

/* A clipped value is past its bound just where its argument is, so the argument need not be kept. The value of a
 * tanh does not serve, since it rounds to 1 while the slope still has all its digits. */
static bool slope_follows_from_value(const expr *e)
{
    if (e->kind == EXPR_MAX || e->kind == EXPR_MIN)
        return is_exact_number(e->operand[0]) || is_exact_number(e->operand[1]);
    return e->kind == EXPR_EXP || e->kind == EXPR_SQRT;
}

/* An elementwise nest has stored its body's value, at all the points that its derivatives have. */
static bool can_reuse_result(const expansion *x, const nest *n)
{
    const reference *left = &n->references[0];
    return slope_follows_from_value(n->body) && !n->accumulates && reference_covers_array(left, n) &&
           reference_loops(left) == all_loops(n) && left->value->array->type == nest_compute_type(n) &&
           !x->facts[left->value->id]->is_variable;
}

const expr **sensitivity_operations(const sweep *s, const nest *n, nest *draft)
{
    expansion *x = s->expansion;
    const tape *t = expansion_tape(x, n);
    const expr **computed = chain_rule_expressions(x->arena, t);
    if (can_reuse_result(x, n))
        computed[t->count - 1] = draft_read(x->arena, draft, n->references[0].value, n->references[0].subscripts);
    return computed;
}

/* Whether the nest is an elementwise slope such as w / x, where exponentials can give x any size. */
static bool divides_by_exponentials(const nest *n, const tape *t, int read, const range_facts *ranges)
{
    const operation *op = &t->operations[read];
    const range_facts x = ranges[op->reference];
    return n->derived && op->kind == EXPR_READ && (x.overflows || (x.is_exponentials && !x.is_positive)) &&
           reference_loops(&n->references[0]) == all_loops(n) && op->loops == all_loops(n) &&
           nest_has_operation(n, EXPR_DIVIDE);
}

/* In a Jacobian the weight stays a factor of the whole, outside any sum or quotient, so that it can be contracted. But
 * 1 / x^2 alone would leave the range long before its product with the weight does. */
const expr *sensitivity_chain(const sweep *s, const nest *n, const tape *t, const expr *const *computed, int read,
                              const expr *weight)
{
    arena *a = s->expansion->arena;
    const range_facts *ranges = expansion_ranges(s->expansion, n);
    s->expansion->is_higher_order |= n->derived;
    bool *flattens_norm = s->expansion->is_higher_order ? NULL : &s->expansion->flattens_norm;
    if (!s->extra || divides_by_exponentials(n, t, read, ranges))
        return chain_rule(a, t, computed, ranges, read, weight, flattens_norm);
    return algebra_multiply(a, chain_rule(a, t, computed, ranges, read, expr_number(a, 1), flattens_norm), weight);
}

static double box_points(const nest *n)
{
    double points = 1;
    for (int l = 0; l < n->loop_count; l++)
        points *= (double)n->loops[l].extent;
    return points;
}

bool increments_add(const sweep *s, increments *sum, const nest *draft, reference r, const expr *body)
{
    arena *a = s->expansion->arena;
    if (!sum->stand_in) {
        value stand_in = {.array = sensitivity_shape(s, r.value->array), .id = -1};
        if (!stand_in.array)
            return false;
        sum->stand_in = ARENA_COPY(a, &stand_in, 1);
    }
    if (!s->forward && r.value == s->by && r.value->array->sparse_axes) { /* only its entries can change */
        nest *limited = draft_of_nest(a, draft);
        draft_require_stored(a, limited, r);
        draft = limited;
    }
    nest *n = expansion_finish(s->expansion, draft, sensitivity_reference(s, draft, sum->stand_in, r), body, 0);
    if (!n)
        return false;
    if (n->loop_count < draft->loop_count && box_points(n) > 0) /* a loop that it does not use becomes a factor */
        n->body = algebra_multiply(a, expr_number(a, box_points(draft) / box_points(n)), n->body);
    *ARENA_PUSH(a, sum->nests, sum->count) = n;
    return true;
}

bool increments_start_at(increments *sum, const sensitivity *d, const value *v)
{
    if (sum->start || !d->stored || d->stored->array->type != v->array->type || d->stored->array->symmetry)
        return false;
    sum->start = d->stored;
    return true;
}

bool increments_add_whole(const sweep *s, increments *sum, const sensitivity *d, const value *v)
{
    if (s->pass && increments_start_at(sum, d, v))
        return true;
    nest *draft = sensitivity_draft_over(s, v);
    if (!draft)
        return false;
    reference whole = draft->references[0];
    return increments_add(s, sum, draft, whole, sensitivity_read(s, d, draft, whole));
}

/* Whether the increments add up to a number, or copy another array. */
static bool is_trivial(const increments *sum, sensitivity *total)
{
    *total = (sensitivity){.stored = sum->start};
    if (sum->start)
        return !sum->count;
    for (int k = 0; k < sum->count; k++) {
        const nest *n = sum->nests[k];
        const reference *left = &n->references[0];
        if (n->constraint_count || n->stored_count || !reference_covers_array(left, n) ||
            reference_loops(left) != all_loops(n))
            return false;
        if (n->body->kind == EXPR_NUMBER) {
            total->uniform += n->body->number;
            continue;
        }
        if (sum->count > 1 || n->body->kind != EXPR_READ)
            return false;
        const reference *read = &n->references[n->body->reference];
        if (read->value->array->rank != left->value->array->rank || !reference_covers_array(read, n) ||
            !reference_equal(&(reference){left->value, read->subscripts}, left))
            return false;
        total->stored = read->value;
    }
    return true;
}

/* Whether the sensitivity of `v` can be built in the derivative's own result, and still serve later derivatives. */
bool sensitivity_goes_to_result(const sweep *s, const value *v)
{
    if (!s->result || v != (s->forward ? s->of : s->by))
        return false;
    const array *result = s->result->array;
    return result->type == v->array->type && (result->padded || !v->array->padded) &&
           !s->expansion->facts[s->result->id]->is_variable;
}

sensitivity increments_total(const sweep *s, const increments *sum, const value *v)
{
    expansion *x = s->expansion;
    sensitivity trivial;
    if (is_trivial(sum, &trivial))
        return trivial;
    bool direct = sensitivity_goes_to_result(s, v);
    const array *holder = direct ? s->result->array : sensitivity_holder(s, sum->start, v);
    const value *total = sum->start;
    for (int k = 0; k < sum->count; k++) {
        nest *n = sum->nests[k];
        n->name = direct ? s->name : holder->name;
        n->base = total;
        n->accumulates = total != NULL;
        total = n->references[0].value = direct && k == sum->count - 1 ? s->result : expansion_new_value(x, holder);
        expansion_add(x, n);
    }
    return (sensitivity){.stored = total};
}
