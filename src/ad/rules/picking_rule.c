#include "ad/rules/picking_rule.h"

#include "ad/algebra.h"
#include "loopnest/draft.h"

static const value *whole_of(const call *c)
{
    return c->arguments[0].value;
}

static const value *part_of(const call *c)
{
    return picking_part(c)->value;
}

/* The operand, with the sweep's extra axes on the call's last loops. */
static call_operand widened(const sweep *s, const call *model, const call_operand *operand, const value *v)
{
    const int rank = operand->value->array->rank, extra = v->array->rank - rank;
    int *loops = ARENA_NEW(s->expansion->arena, int, rank + extra);
    for (int axis = 0; axis < rank; axis++)
        loops[(s->forward ? 0 : extra) + axis] = operand->loops[axis];
    for (int axis = 0; axis < extra; axis++)
        loops[(s->forward ? rank : 0) + axis] = model->loop_count + axis;
    return (call_operand){v, loops};
}

/* Adds a call at the model's positions: given a part a scatter, else a gather. Gives its result, or NULL. */
static const value *emit(const sweep *s, const call *model, picking how, const value *result, const value *whole,
                         const value *part)
{
    arena *a = s->expansion->arena;
    const int extra = whole->array->rank - whole_of(model)->array->rank;
    if (model->loop_count + extra > NEST_MAX_LOOPS) {
        diag_set(s->expansion->diag, HBLTILE_UNSUPPORTED, s->expansion->at,
                 "this derivative needs more indices than the limit of %d", NEST_MAX_LOOPS);
        return NULL;
    }

    call c = *model;
    c.kind = part ? CALL_SCATTER : CALL_GATHER;
    c.name = result->array->name;
    c.picking = ARENA_COPY(a, &how, 1);
    c.arguments = c.results = NULL;
    c.argument_count = c.result_count = 0;
    for (int axis = 0; axis < extra; axis++)
        c.loops[c.loop_count++] = (loop){arena_format(a, "p%d", axis + 1), s->extra->shape[axis]};

    *ARENA_PUSH(a, c.results, c.result_count) =
        widened(s, model, part ? &model->arguments[0] : picking_part(model), result);
    *ARENA_PUSH(a, c.arguments, c.argument_count) = widened(s, model, &model->arguments[0], whole);
    if (part)
        *ARENA_PUSH(a, c.arguments, c.argument_count) = widened(s, model, picking_part(model), part);
    for (int k = 0; k < picking_position_count(model); k++)
        *ARENA_PUSH(a, c.arguments, c.argument_count) = picking_positions(model)[k];
    expansion_add_call(s->expansion, ARENA_COPY(a, &c, 1));
    return result;
}

static const value *gather(const sweep *s, const call *c, const sensitivity *d)
{
    picking how = *c->picking;
    how.pad = 0;
    const value *whole = sensitivity_in_array(s, d, whole_of(c), "whole");
    const value *part = whole ? sensitivity_new_value(s, part_of(c)->array, "part") : NULL;
    return part ? emit(s, c, how, part, whole, NULL) : NULL;
}

static const value *scatter(const sweep *s, const call *c, const sensitivity *outside, const sensitivity *inside,
                            bool accumulates, const value *result)
{
    picking how = *c->picking;
    how.reduce = REDUCE_SUM;
    how.accumulates = accumulates;
    const value *whole = sensitivity_in_array(s, outside, whole_of(c), "whole");
    const value *part = whole ? sensitivity_in_array(s, inside, part_of(c), "part") : NULL;
    const array *holder = part && !result ? sensitivity_holder(s, whole, whole_of(c)) : NULL;
    result = holder ? expansion_new_value(s->expansion, holder) : result;
    return part && result ? emit(s, c, how, result, whole, part) : NULL;
}

/* Stores `x kind d`, or for a division `d / x`, at each element of x, which has no extra axes. It gives no sensitivity
 * on failure. */
static sensitivity beside(const sweep *s, expr_kind kind, const value *x, sensitivity d)
{
    arena *a = s->expansion->arena;
    const value *made = x ? sensitivity_new_value(s, x->array, "share") : NULL;
    nest *draft = made ? sensitivity_draft_over(s, x) : NULL;
    if (!draft)
        return (sensitivity){0};

    const reference each = draft->references[0];
    const expr *own = draft_read(a, draft, x, each.subscripts), *other = sensitivity_read(s, &d, draft, each);
    const expr *body = kind == EXPR_DIVIDE ? algebra_divide(a, other, expr_binary(a, EXPR_MAX, own, expr_number(a, 1)))
                                           : expr_binary(a, kind, own, other ? other : expr_number(a, 0));
    const bool added = expansion_emit(s->expansion, draft, sensitivity_reference(s, draft, made, each),
                                      body ? body : expr_number(a, 0), 0, NULL);
    return (sensitivity){.stored = added ? made : NULL};
}

/* Of a scatter that takes extremes: which terms and which earlier elements reach them, and how many tie at each. */
typedef struct {
    const value *terms, *earlier, *count;
} winners;

static bool find_winners(const sweep *s, const call *c, winners *found)
{
    if (c->picking->reduce == REDUCE_PRODUCT)
        return DIAG_FAIL(
            s->expansion->diag, HBLTILE_UNSUPPORTED, c->at,
            "`*=` at subscripts that are known only at run time has no derivative; add logarithms instead");
    sweep plain = *s;
    plain.extra = NULL;
    plain.pass = 0;
    const sensitivity result = {.stored = c->results[0].value}, reached = {.stored = gather(&plain, c, &result)};
    const sensitivity terms = beside(&plain, EXPR_EQUAL, part_of(c), reached),
                      earlier = beside(&plain, EXPR_EQUAL, whole_of(c), result);
    *found = (winners){terms.stored, earlier.stored, scatter(&plain, c, &earlier, &terms, true, NULL)};
    return reached.stored && found->terms && found->earlier && found->count;
}

static bool add(const sweep *s, increments *sum, const value *stored, const value *v)
{
    return stored && increments_add_whole(s, sum, &(sensitivity){.stored = stored}, v);
}

bool picking_tangent(const sweep *s, const call *c, sensitivity *const *sources, increments *sum)
{
    const value *result = c->results[0].value;
    if (c->kind == CALL_GATHER)
        return add(s, sum, gather(s, c, sources[0]), result);
    if (c->picking->reduce == REDUCE_SUM)
        return add(s, sum, scatter(s, c, sources[0], sources[1], c->picking->accumulates, NULL), result);

    winners w;
    if (!find_winners(s, c, &w))
        return false;
    const sensitivity earlier = beside(s, EXPR_WHEN, w.earlier, *sources[0]),
                      terms = beside(s, EXPR_WHEN, w.terms, *sources[1]);
    const sensitivity total = {.stored =
                                   earlier.stored && terms.stored ? scatter(s, c, &earlier, &terms, true, NULL) : NULL};
    return total.stored && add(s, sum, beside(s, EXPR_DIVIDE, w.count, total).stored, result);
}

static bool adjoint_of_extreme(const sweep *s, const call *c, const sensitivity *of_result, const value *v,
                               increments *sum)
{
    winners w;
    if (!find_winners(s, c, &w))
        return false;
    const sensitivity share = beside(s, EXPR_DIVIDE, w.count, *of_result);
    if (!share.stored || (v == whole_of(c) && !add(s, sum, beside(s, EXPR_WHEN, w.earlier, share).stored, v)))
        return false;
    if (v != part_of(c))
        return true;
    const sensitivity at_terms = {.stored = gather(s, c, &share)};
    return at_terms.stored && add(s, sum, beside(s, EXPR_WHEN, w.terms, at_terms).stored, v);
}

bool picking_adjoint(const sweep *s, const call *c, sensitivity *of_result, const value *v, increments *sum)
{
    if (c->kind == CALL_GATHER) {
        if (v == whole_of(c))
            *ARENA_PUSH(s->expansion->arena, sum->parts, sum->part_count) = (window_increment){c, *of_result};
        return true;
    }
    if (c->picking->reduce != REDUCE_SUM)
        return adjoint_of_extreme(s, c, of_result, v, sum);

    if (v == part_of(c) && !add(s, sum, gather(s, c, of_result), v))
        return false;
    if (v != whole_of(c))
        return true;
    return c->picking->accumulates ? increments_add_whole(s, sum, of_result, v)
                                   : add(s, sum, scatter(s, c, of_result, &(sensitivity){0}, false, NULL), v);
}

bool picking_add_part(const sweep *s, const window_increment *part, const value *result, sensitivity *total)
{
    *total = (sensitivity){.stored = scatter(s, part->read, total, &part->adjoint, true, result)};
    return total->stored;
}
