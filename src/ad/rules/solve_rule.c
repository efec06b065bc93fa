#include "ad/rules/solve_rule.h"

#include "ad/algebra.h"
#include "loopnest/draft.h"

reference solve_reference(arena *a, const call_operand *operand)
{
    reference r = {operand->value, ARENA_NEW(a, affine, operand->value->array->rank)};
    for (int axis = 0; axis < operand->value->array->rank; axis++)
        r.subscripts[axis] = affine_of_loop(operand->loops[axis]);
    return r;
}

nest solve_as_nest(arena *a, const call *c)
{
    nest n = {.loop_count = c->loop_count, .reference_count = 1};
    for (int l = 0; l < c->loop_count; l++)
        n.loops[l] = c->loops[l];
    const reference left = solve_reference(a, c->results);
    n.references = ARENA_COPY(a, &left, 1);
    return n;
}

/* The call's result, computed again if a later derivative would treat that value specially. */
static const value *solution(expansion *x, const call *c)
{
    const value *own = c->results[0].value;
    if (!x->facts[own->id]->is_variable)
        return own;
    call *again = ARENA_COPY(x->arena, c, 1);
    again->results = ARENA_COPY(x->arena, c->results, 1);
    again->results[0].value = expansion_new_value(x, expansion_new_array(x, own->array, own->array->name));
    expansion_add_call(x, again);
    return again->results[0].value;
}

/* The operand that holds a sensitivity of the model, in a call with the draft's loops. */
static call_operand widened(const sweep *s, const nest *draft, const value *holder, const call_operand *model)
{
    arena *a = s->expansion->arena;
    const reference r = sensitivity_reference(s, draft, holder, solve_reference(a, model));
    int *loops = ARENA_NEW(a, int, holder->array->rank);
    for (int axis = 0; axis < holder->array->rank; axis++)
        loops[axis] = __builtin_ctz(affine_loops(&r.subscripts[axis]));
    return (call_operand){holder, loops};
}

/* Solves for a tangent of the result, or in the transposed system for an adjoint of the right side. */
static const value *solve_for(const sweep *s, const call *c, const nest *draft, const sensitivity *d)
{
    arena *a = s->expansion->arena;
    const call_operand *known = s->forward ? &c->arguments[1] : c->results;
    const call_operand *unknown = s->forward ? c->results : &c->arguments[1];
    const value *right = d->stored ? d->stored : sensitivity_store(s, d, known->value, "whole");
    const value *result = right ? sensitivity_new_value(s, unknown->value->array, "solved") : NULL;
    if (!result)
        return NULL;
    call *made = ARENA_COPY(a, c, 1);
    for (; made->loop_count < draft->loop_count; made->loop_count++) {
        made->loops[made->loop_count] = draft->loops[made->loop_count];
        made->extra |= LOOP_BIT(made->loop_count);
    }
    made->name = result->array->name;
    made->rows = s->forward ? c->rows : c->columns;
    made->columns = s->forward ? c->columns : c->rows;
    made->results = ARENA_NEW(a, call_operand, 1);
    made->results[0] = widened(s, draft, result, unknown);
    made->arguments = ARENA_COPY(a, c->arguments, 2);
    made->arguments[1] = widened(s, draft, right, known);
    expansion_add_call(s->expansion, made);
    return result;
}

/* Adds `factor` * d to the sensitivity at `to`, where d is read at `from`. */
static bool add_product(const sweep *s, increments *sum, nest *draft, reference to, const expr *factor,
                        const sensitivity *d, reference from)
{
    const expr *body = algebra_multiply(s->expansion->arena, factor, sensitivity_read(s, d, draft, from));
    return increments_add(s, sum, draft, to, body);
}

static const expr *minus_solution(const sweep *s, const call *c, nest *draft)
{
    arena *a = s->expansion->arena;
    return algebra_negate(a, draft_read(a, draft, solution(s->expansion, c), draft->references[0].subscripts));
}

static sensitivity total_of(const sweep *s, const increments *sum, const value *v)
{
    sweep inner = *s;
    inner.result = NULL;
    return increments_total(&inner, sum, v);
}

/* Adds -V d V, which has the axes of V if d has those of the matrix, and else the other way round.
 * The product is taken one side at a time. */
static bool through_inverse(const sweep *s, const call *c, const sensitivity *d, increments *sum)
{
    arena *a = s->expansion->arena;
    const value *inverse = solution(s->expansion, c), *from = (s->forward ? c->arguments : c->results)->value;
    const int half = c->loop_count / 2;
    if (3 * half > NEST_MAX_LOOPS)
        return DIAG_FAIL(s->expansion->diag, HBLTILE_UNSUPPORTED, s->expansion->at,
                         "this derivative needs a nest with more indices than the limit of %d", NEST_MAX_LOOPS);
    sensitivity product = *d;
    for (int side = 0; side < 2; side++) {
        /* The axes of this side give way to those of the other, summed against V. */
        int64_t *shape = ARENA_COPY(a, from->array->shape, 2 * half);
        nest *whole = draft_over_array(a, from);
        reference read = whole->references[0], to = {NULL, ARENA_COPY(a, read.subscripts, 2 * half)};
        affine *of_inverse = ARENA_NEW(a, affine, 2 * half);
        const int summed_half = s->forward ? 1 - side : side;
        for (int k = 0; k < half; k++) {
            const int axis = side * half + k, fresh = whole->loop_count++;
            shape[axis] = inverse->array->shape[(1 - summed_half) * half + k];
            whole->loops[fresh] = (loop){arena_format(a, "j%d", k + 1), shape[axis]};
            of_inverse[summed_half * half + k] = read.subscripts[axis];
            of_inverse[(1 - summed_half) * half + k] = to.subscripts[axis] = affine_of_loop(fresh);
        }
        array *halfway = ARENA_COPY(a, inverse->array, 1);
        halfway->shape = shape;
        halfway->padded = false;
        to.value = side ? (s->forward ? c->results : c->arguments)->value
                        : ARENA_COPY(a, (&(value){.array = halfway, .id = -1}), 1);
        nest *draft = sensitivity_draft(s, whole);
        increments first = {0};
        const expr *factor = draft ? draft_read(a, draft, inverse, of_inverse) : NULL;
        if (!draft ||
            !add_product(s, side ? sum : &first, draft, to, side ? algebra_negate(a, factor) : factor, &product, read))
            return false;
        product = side ? product : total_of(s, &first, to.value);
        from = to.value;
    }
    return true;
}

bool solve_tangent(const sweep *s, const call *c, sensitivity *const *sources, increments *sum)
{
    arena *a = s->expansion->arena;
    if (c->kind == CALL_INVERSE)
        return through_inverse(s, c, sources[0], sum);
    const nest loops = solve_as_nest(a, c);
    nest *draft = sensitivity_draft(s, &loops);
    const value *b = c->arguments[1].value;
    increments residual = {0};
    if (!draft || (!sensitivity_is_zero(sources[1]) && !increments_add_whole(s, &residual, sources[1], b)))
        return false;
    if (!sensitivity_is_zero(sources[0]) &&
        !add_product(s, &residual, draft, solve_reference(a, &c->arguments[1]), minus_solution(s, c, draft), sources[0],
                     solve_reference(a, c->arguments)))
        return false;
    const sensitivity right = total_of(s, &residual, b), solved = {.stored = solve_for(s, c, draft, &right)};
    return solved.stored && increments_add_whole(s, sum, &solved, c->results[0].value);
}

bool solve_adjoint(const sweep *s, const call *c, sensitivity *of_result, const value *v, increments *sum)
{
    arena *a = s->expansion->arena;
    if (c->kind == CALL_INVERSE)
        return through_inverse(s, c, of_result, sum);
    const nest loops = solve_as_nest(a, c);
    nest *draft = sensitivity_draft(s, &loops);
    if (draft && !of_result->solved)
        of_result->solved = solve_for(s, c, draft, of_result);
    if (!draft || !of_result->solved)
        return false;
    const sensitivity share = {.stored = of_result->solved};
    if (v == c->arguments[1].value && !increments_add_whole(s, sum, &share, v))
        return false;
    return v != c->arguments[0].value ||
           add_product(s, sum, draft, solve_reference(a, c->arguments), minus_solution(s, c, draft), &share,
                       solve_reference(a, &c->arguments[1]));
}
