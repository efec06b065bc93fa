/* Let the sweep's ends stay the same when a row of E is scaled, and let z be the row's sum. If one element has nearly
 * all of z, its derivative is a tiny difference of large terms, and their rounding may be all that is left of it.
 *
 * The adjoint satisfies sum(dE * E) = 0, by Euler's theorem. What the rounded sum leaves is mostly that element's
 * error, so taking it, over z, from the adjoint of z gives the element its digits back. A tangent may lose any multiple
 * of E, and without E * dz / z it has no large terms. The way through a softmax's maximum, which shifts.h drops, has
 * the same effect, but must find and count the ties. */
#include "ad/rules/normalized.h"

#include "ad/algebra.h"
#include "ad/conditions.h"
#include "ad/rules/adjoint.h"
#include "ad/rules/tangent.h"
#include "ad/shifts.h"
#include "ad/substitute.h"
#include "loopnest/draft.h"
#include "loopnest/support.h"

#include <math.h>

typedef struct {
    const nest *maker, *summer; /* of E and of z */
    reference total;            /* z, in the loops of the maker */
} rows;

static bool names_each_point(const reference *r, const nest *n)
{
    return reference_covers_array(r, n) && reference_loops(r) == all_loops(n);
}

static const nest *plain_nest_at(const expansion *x, int place)
{
    const statement *made = &x->made.statements[place];
    const nest *n = made->kind == STATEMENT_NEST ? made->nest : NULL;
    return n && n->reduce == REDUCE_SUM && !n->base && !n->derived && !nest_is_sparse(n) &&
                   reference_covers_array(n->references, n)
               ? n
               : NULL;
}

/* The left side of a nest that names each point by `from`, in the loops of one that does so by `to`. */
static reference left_side_moved(arena *a, const nest *n, const reference *from, const affine *to)
{
    affine images[NEST_MAX_LOOPS] = {0};
    for (int axis = 0; axis < from->value->array->rank; axis++)
        images[affine_lone_loop(&from->subscripts[axis])] = to[axis];
    const reference *left = n->references;
    return (reference){left->value, substitute_forms(a, left->subscripts, left->value->array->rank, images)};
}

static bool find_rows(const sweep *s, const value *v, rows *found)
{
    const expansion *x = s->expansion;
    const value_facts *facts = x->facts[v->id];
    const nest *maker = facts->maker < 0 ? NULL : plain_nest_at(x, facts->maker);
    if (!maker || !names_each_point(maker->references, maker) || !nest_has_operation(maker, EXPR_EXP))
        return false;

    const affine *axes = draft_lone_subscripts(x->arena, all_loops(maker));
    for (int k = 0; k < facts->reader_count && facts->readers[k] <= s->last; k++) {
        const nest *n = plain_nest_at(x, facts->readers[k]);
        for (int r = 1; n && reference_loops(n->references) != all_loops(n) && r < n->reference_count; r++) {
            const reference *read = &n->references[r];
            if (read->value != v || !names_each_point(read, n) ||
                !scale_cancels(s, v, left_side_moved(x->arena, n, read, axes)))
                continue;
            *found = (rows){maker, n, left_side_moved(x->arena, n, read, maker->references->subscripts)};
            return true;
        }
    }
    return false;
}

/* sum(dE * E) over each row. The test passes over masked elements, whose dE may be anything. It also keeps the
 * optimizer from multiplying dE out: the sum must be of the very numbers that are corrected. */
static const value *adjoint_excess(const sweep *s, const rows *r, const sensitivity *d)
{
    arena *a = s->expansion->arena;
    const value *excess = sensitivity_new_value(s, r->total.value->array, "excess");
    nest *draft = draft_of_nest(a, r->maker);
    const reference each = r->maker->references[0];
    const expr *element = draft_read(a, draft, each.value, each.subscripts);
    const expr *body = expr_binary(a, EXPR_WHEN, expr_binary(a, EXPR_NOT_EQUAL, element, expr_number(a, 0)),
                                   algebra_multiply(a, sensitivity_read(s, d, draft, each), element));
    return expansion_emit(s->expansion, draft, (reference){excess, r->total.subscripts}, body, 0, NULL) ? excess : NULL;
}

/* What the tangent of E gives to that of z. */
static const value *tangent_excess(const sweep *s, const rows *r, sensitivity *d)
{
    const nest *n = r->summer;
    sensitivity zero = {0}, **sources = ARENA_NEW(s->expansion->arena, sensitivity *, n->reference_count);
    for (int k = 0; k < n->reference_count; k++)
        sources[k] = n->references[k].value == r->maker->references[0].value ? d : &zero;
    increments sum = {0};
    return tangent_of_nest(s, n, sources, &sum) ? increments_total(s, &sum, r->total.value).stored : NULL;
}

/* -excess / z where that is finite. The result is right with any amount, so later derivatives take it for a constant.
 */
static const value *correction_for(const sweep *s, const value *excess, const value *total)
{
    expansion *x = s->expansion;
    arena *a = x->arena;
    const value *correction = sensitivity_new_value(s, total->array, "correction");
    nest *draft = draft_over_array(a, total);
    affine *each = draft->references[0].subscripts;
    const expr *share = algebra_divide(a, draft_read(a, draft, excess, each), draft_read(a, draft, total, each));
    const expr *is_finite = expr_binary(a, EXPR_LESS, expr_unary(a, EXPR_ABS, share), expr_number(a, INFINITY));
    const expr *body = expr_binary(a, EXPR_WHEN, is_finite, algebra_negate(a, share));
    x->facts[correction->id]->detached = -1;
    return expansion_emit(x, draft, (reference){correction, each}, body, 0, NULL) ? correction : NULL;
}

static bool add_to_tangent(const sweep *s, const rows *r, const value *correction, increments *sum)
{
    arena *a = s->expansion->arena;
    nest *draft = draft_of_nest(a, r->maker);
    const reference each = r->maker->references[0];
    const expr *body = algebra_multiply(a, draft_read(a, draft, correction, r->total.subscripts),
                                        draft_read(a, draft, each.value, each.subscripts));
    s->expansion->is_sweep_partial = true; /* the tangents on the way are right for this result alone */
    return increments_add(s, sum, draft, each, body);
}

/* Under a `where`, an update would begin with a copy of the whole array. Only the maker's points are ever read, so
 * one increment at all of those can make a new array. */
static bool add_increments(const sweep *s, const rows *r, increments *sum, sensitivity *d)
{
    arena *a = s->expansion->arena;
    nest *n = sum->count == 1 ? sum->nests[0] : NULL;
    if (n && names_each_point(n->references, n) && conditions_hold_for(n, r->maker, r->maker->references)) {
        nest *draft = draft_of_nest(a, n);
        const expr *before = draft_read(a, draft, d->stored, n->references[0].subscripts);
        sum->nests[0] = expansion_finish(s->expansion, draft, n->references[0], algebra_add(a, before, n->body), 0);
        if (!sum->nests[0])
            return false;
    } else {
        sum->start = d->stored;
    }
    *d = increments_total(s, sum, r->maker->references[0].value);
    return true;
}

/* A Jacobian is left as it is, since the correction would hide its identity from the optimizer. */
bool normalized_refine(const sweep *s, const value *v, sensitivity *d)
{
    rows r;
    if (s->extra || !d->stored || d->stored->array->type != v->array->type || !find_rows(s, v, &r))
        return true;

    increments sum = {0};
    sweep inner = *s;
    inner.result = NULL;
    const value *excess = s->forward ? tangent_excess(&inner, &r, d) : adjoint_excess(&inner, &r, d);
    const value *correction = excess ? correction_for(&inner, excess, r.total.value) : NULL;
    if (!correction || !(s->forward ? add_to_tangent(&inner, &r, correction, &sum)
                                    : adjoint_of_nest(&inner, r.summer, &(sensitivity){.stored = correction}, v, &sum)))
        return false;
    return add_increments(&inner, &r, &sum, d);
}
