#include "lang/lower/lower.h"

#include "lang/lower/lower_symmetry.h"
#include "lang/lower/resolve.h"
#include "loopnest/draft.h"
#include "loopnest/flow.h"
#include "loopnest/support.h"

/* A breadth-first search through what a value was computed from. The next derivative of that value resumes it. */
typedef struct ancestry {
    table seen; /* by the addresses of the values, their arrays and their makers */
    int count, visited;
    const value **values; /* the one searched from is first */
} ancestry;

static bool has_seen(const ancestry *found, const void *address)
{
    return table_find(&found->seen, &address, sizeof address);
}

static void add_ancestor(void *context, const value *v)
{
    scope *s = context;
    ancestry *found = s->ancestry;
    if (has_seen(found, v))
        return;
    *table_slot(&found->seen, &v, sizeof v) = found;
    *table_slot(&found->seen, &v->array, sizeof v->array) = found;
    *ARENA_PUSH(s->arena, found->values, found->count) = v;
    s->ancestor_count++;
}

/* Fails if the result was computed from an earlier value of the array, and not from its current one. */
static bool check_not_overwritten(scope *s, const derivative *d, const node *by)
{
    const value *current = scope_array(s, by->name)->current;
    if (!scope_array(s, by->name)->overwritten)
        return true;
    if (!s->ancestry || s->ancestry->values[0] != d->of) {
        s->ancestry = ARENA_COPY(s->arena, &(ancestry){.seen.arena = s->arena}, 1);
        add_ancestor(s, d->of);
    }
    ancestry *found = s->ancestry;
    while (!has_seen(found, current) && found->visited < found->count) {
        const statement *maker = &s->makers[found->values[found->visited++]->id];
        if (maker->nest && !has_seen(found, maker->nest)) { /* any member of the union serves as the address */
            *table_slot(&found->seen, &maker->nest, sizeof maker->nest) = found;
            statement_visit_reads(maker, add_ancestor, s);
        }
    }
    if (s->ancestor_count > PROGRAM_MAX_DERIVATIVE_STEPS)
        return DIAG_FAIL(s->diag, HBLTILE_UNSUPPORTED, d->at,
                         "the derivatives pass through more statements in all than the limit of %d",
                         PROGRAM_MAX_DERIVATIVE_STEPS);
    if (has_seen(found, current) || !has_seen(found, current->array))
        return true;
    if (s->makers[current->id].kind == STATEMENT_REPETITION)
        return SCOPE_FAIL(s, by->at,
                          "'%s' has been overwritten since '%s' read it, if only by the end of a block; compute '%s' "
                          "again after the block, or take the derivative by a copy from before it",
                          current->array->name, d->of->array->name, d->of->array->name);
    return SCOPE_FAIL(s, by->at,
                      "'%s' has been overwritten since '%s' read it; take the derivative before that, or write the new "
                      "value to another array",
                      current->array->name, d->of->array->name);
}

static bool take_shape(scope *s, const node *name, const array *model)
{
    return scope_take_shape(s, name, model->rank, model->shape, arena_format(s->arena, "'%s'", model->name));
}

static bool check_scalar(scope *s, const clause *c, const derivative *d)
{
    const array *of = d->of->array;
    bool is_grad = d->kind == DERIVATIVE_VJP && c->name_count == 2;
    if (of->rank == 0 || !(is_grad || d->kind == DERIVATIVE_HVP || d->kind == DERIVATIVE_HESSIAN))
        return true;
    const char *advice = is_grad ? arena_format(s->arena, "; write vjp(%s, %s, U)", of->name, d->by->array->name) : "";
    return SCOPE_FAIL(s, c->names[0]->at, "%s needs a scalar, but '%s' has shape %s%s", c->function->name, of->name,
                      scope_print_shape(s, of->rank, of->shape), advice);
}

static bool read_third_argument(scope *s, const clause *c, derivative *d)
{
    if (d->kind == DERIVATIVE_HESSIAN) {
        const node *second = c->names[c->name_count - 1];
        d->second_by = scope_read_whole(s, second);
        return d->second_by && check_not_overwritten(s, d, second);
    }
    if (c->name_count == 2)
        return true;
    const node *seed = c->names[2];
    const array *model = (d->kind == DERIVATIVE_VJP ? d->of : d->by)->array;
    if (model->rank == 0 && scope_index(s, seed->name)->kind == DEFINED_CONST)
        return SCOPE_FAIL(s, seed->at, "%s needs an array or a scalar, not the const '%s'", c->function->name,
                          seed->name->text);
    if (!take_shape(s, seed, model))
        return false;
    d->seed = scope_read(s, seed->name);
    return true;
}

static bool shape_result(scope *s, const clause *c, const derivative *d)
{
    const array *first = (d->kind == DERIVATIVE_JVP || d->kind == DERIVATIVE_JACOBIAN ? d->of : d->by)->array;
    const value *second = d->kind == DERIVATIVE_JACOBIAN ? d->by : d->second_by;
    int rank = first->rank + (second ? second->array->rank : 0);
    if (rank == 0 && !resolve_scalar_target(s, c->left))
        return false;
    if (!second)
        return take_shape(s, c->left, first);
    if (rank > ARRAY_MAX_RANK)
        return DIAG_FAIL(s->diag, HBLTILE_UNSUPPORTED, c->at, "'%s' would have %d axes; the limit is %d",
                         c->left->name->text, rank, ARRAY_MAX_RANK);
    int64_t shape[ARRAY_MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        shape[axis] = axis < first->rank ? first->shape[axis] : second->array->shape[axis - first->rank];
    return scope_take_shape(s, c->left, rank, shape, arena_format(s->arena, "this %s", c->function->name));
}

/* A symmetric array changes only in symmetric directions. So a direction is projected onto those, and so is the result,
 * along the axes that stand for such an array. */
static const value *add_derivative(scope *s, const symbol *name, derivative d, const array *result)
{
    const array *by = d.by->array, *second = d.second_by ? d.second_by->array : NULL;
    if (by->symmetry && d.seed && d.kind != DERIVATIVE_VJP) {
        d.seed = lower_projection(s, name, d.seed, by, 0, NULL);
        if (!d.seed)
            return NULL;
    }
    const bool projects = by->symmetry && d.kind != DERIVATIVE_JVP, projects_second = second && second->symmetry;
    const value *v = d.result =
        projects || projects_second ? lower_plain_twin(s, name, result) : scope_new_value(s, result);
    scope_add_statement(s, (statement){.kind = STATEMENT_DERIVATIVE, .derivative = ARENA_COPY(s->arena, &d, 1)});
    if (projects)
        v = lower_projection(s, name, v, by, d.kind == DERIVATIVE_JACOBIAN ? d.of->array->rank : 0,
                             projects_second ? NULL : result);
    return v && projects_second ? lower_projection(s, name, v, second, by->rank, result) : v;
}

static const array *dense_twin(scope *s, const symbol *name, const array *model)
{
    array *twin = ARENA_COPY(s->arena, model, 1);
    array_forget_storage(twin);
    twin->symmetry = NULL;
    twin->name = scope_temporary_name(s, name, "whole");
    return twin;
}

/* A copy of `v` on the entries of the sparse ones among two values, whose axes are those of `v` from `first` on. */
static const value *on_entries(scope *s, const value *v, const value *const patterns[2], int first, const array *into)
{
    nest *draft = draft_over_array(s->arena, scope_new_value(s, into));
    const reference whole = draft->references[0];
    draft->at = s->statement->at;
    for (int k = 0; k < 2 && patterns[k]; first += patterns[k++]->array->rank)
        if (patterns[k]->array->sparse_axes)
            draft_require_stored(s->arena, draft, (reference){patterns[k], whole.subscripts + first});
    nest *n = draft_finish(s->arena, draft, whole, draft_read(s->arena, draft, v, whole.subscripts), 0, s->diag);
    scope_add_statement(s, (statement){.kind = STATEMENT_NEST, .nest = n});
    return whole.value;
}

/* A sparse array changes only in the values of its entries. */
static const value *add_derivative_by_entries(scope *s, const symbol *name, derivative d, const array *result)
{
    const value *const patterns[2] = {d.by, d.second_by};
    if (d.by->array->sparse_axes && d.seed && d.kind != DERIVATIVE_VJP)
        d.seed = on_entries(s, d.seed, patterns, 0, dense_twin(s, name, d.seed->array));
    if (d.kind == DERIVATIVE_JVP || !(d.by->array->sparse_axes || (d.second_by && d.second_by->array->sparse_axes)))
        return add_derivative(s, name, d, result);
    const value *whole = add_derivative(s, name, d, dense_twin(s, name, result));
    return whole ? on_entries(s, whole, patterns, d.kind == DERIVATIVE_JACOBIAN ? d.of->array->rank : 0, result) : NULL;
}

bool lower_derivative(scope *s, const clause *c)
{
    derivative d = {
        .kind = (derivative_kind)c->function->kind, .name = (c->label ? c->label : c->left->name)->text, .at = c->at};
    d.of = scope_read_whole(s, c->names[0]);
    d.by = d.of ? scope_read_whole(s, c->names[1]) : NULL;
    if (!d.by || !check_scalar(s, c, &d) || !read_third_argument(s, c, &d) ||
        !check_not_overwritten(s, &d, c->names[1]) || !shape_result(s, c, &d))
        return false;
    array *result = scope_array(s, c->left->name)->array;
    if (d.kind == DERIVATIVE_VJP || d.kind == DERIVATIVE_HVP)
        result->padded |= d.by->array->padded; /* a read outside becomes a write outside, which is dropped */
    const value *made = add_derivative_by_entries(s, c->left->name, d, result);
    if (made)
        scope_write(s, c->left->name, made);
    return made;
}

bool lower_detach(scope *s, const clause *c)
{
    for (int k = 0; k < c->name_count; k++) {
        array_meaning *m = scope_array(s, c->names[k]->name);
        bool unread = m->unread;
        const value *v = scope_read_whole(s, c->names[k]);
        if (!v)
            return false;
        m->unread = unread; /* it stays a result */
        scope_add_statement(s, (statement){.kind = STATEMENT_DETACH, .detached = v});
    }
    return true;
}

bool lower_through(scope *s)
{
    for (int k = 0; k < s->syntax->clause_count; k++) {
        const clause *c = &s->syntax->clauses[k];
        for (int n = 0; c->kind == CLAUSE_THROUGH && n < c->name_count; n++) {
            const value *last = scope_array(s, c->names[n]->name)->current;
            if (!last)
                return SCOPE_FAIL(s, c->names[n]->at, "'through' needs an array, but no statement uses one named '%s'",
                                  c->names[n]->name->text);
            *ARENA_PUSH(s->arena, s->program->through, s->program->through_count) = last->array;
        }
    }
    return true;
}
