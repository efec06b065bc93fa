#include "loopnest/lower.h"

#include "loopnest/resolve.h"

/* The statement that made a value, or NULL for an input. Results are numbered in the order of their statements. */
static const statement *maker(const program *p, const value *v)
{
    int low = 0, high = p->body.count;
    while (low < high) {
        int middle = low + (high - low) / 2;
        const statement *s = &p->body.statements[middle];
        const value *result = s->kind == STATEMENT_NEST ? s->nest->references[0].value : s->derivative->result;
        if (result == v)
            return s;
        if (result->id < v->id)
            low = middle + 1;
        else
            high = middle;
    }
    return NULL;
}

/* A breadth-first search through what a value was computed from. The next derivative of that value resumes it. */
typedef struct ancestry {
    table seen; /* by the addresses of the values and of their arrays */
    int count, visited;
    const value **values; /* the one searched from is first */
} ancestry;

static bool has_seen(const ancestry *found, const void *address)
{
    return table_find(&found->seen, &address, sizeof address);
}

static void add_ancestor(scope *s, const value *v)
{
    ancestry *found = s->ancestry;
    if (!v || has_seen(found, v))
        return;
    *table_slot(&found->seen, &v, sizeof v) = found;
    *table_slot(&found->seen, &v->array, sizeof v->array) = found;
    *ARENA_PUSH(s->arena, found->values, found->count) = v;
    s->ancestor_count++;
}

static void add_sources(scope *s, const statement *made)
{
    if (made && made->kind == STATEMENT_NEST) {
        add_ancestor(s, made->nest->base);
        for (int r = 1; r < made->nest->reference_count; r++)
            add_ancestor(s, made->nest->references[r].value);
    } else if (made) {
        add_ancestor(s, made->derivative->of);
        add_ancestor(s, made->derivative->by);
        add_ancestor(s, made->derivative->seed);
    }
}

/* Fails if the result was computed from an earlier value of the array, and not from its current one. */
static bool check_not_overwritten(scope *s, const derivative *d, const node *by)
{
    if (!scope_array(s, by->name)->overwritten)
        return true;
    if (!s->ancestry || s->ancestry->values[0] != d->of) {
        s->ancestry = ARENA_COPY(s->arena, &(ancestry){.seen.arena = s->arena}, 1);
        add_ancestor(s, d->of);
    }
    ancestry *found = s->ancestry;
    while (!has_seen(found, d->by) && found->visited < found->count)
        add_sources(s, maker(s->program, found->values[found->visited++]));
    if (s->ancestor_count > PROGRAM_MAX_DERIVATIVE_STEPS)
        return DIAG_FAIL(s->diag, HBLTILE_UNSUPPORTED, d->at,
                         "the derivatives pass through more statements in all than the limit of %d",
                         PROGRAM_MAX_DERIVATIVE_STEPS);
    return has_seen(found, d->by) || !has_seen(found, d->by->array) ||
           SCOPE_FAIL(s, by->at,
                      "'%s' has been overwritten since '%s' read it; take the derivative before that, or write the new "
                      "value to another array",
                      d->by->array->name, d->of->array->name);
}

static const value *read_known(scope *s, const node *name)
{
    if (!scope_adopt_given_shape(s, name))
        return NULL;
    if (scope_array(s, name->name)->array)
        return scope_read(s, name->name);
    bool is_const = scope_index(s, name->name)->kind == DEFINED_CONST;
    diag_set(s->diag, HBLTILE_INVALID, name->at, "%s '%s'",
             is_const ? "a derivative needs an array or a scalar input, not the const"
                      : "no statement before this one uses an array",
             name->name->text);
    return NULL;
}

static bool take_shape(scope *s, const node *name, const array *model)
{
    if (!scope_adopt_given_shape(s, name))
        return false;
    if (!scope_array(s, name->name)->array)
        return scope_shape_array(s, name, model->rank, model->shape, SHAPE_INFERRED);
    return scope_check_shape(s, name, model->rank, model->shape, arena_format(s->arena, "'%s'", model->name));
}

static bool read_seed(scope *s, const clause *c, derivative *d)
{
    const array *of = d->of->array;
    if (c->name_count == 2)
        return of->rank == 0 ||
               SCOPE_FAIL(s, c->names[0]->at, "grad needs a scalar, but '%s' has shape %s; write vjp(%s, %s, U)",
                          of->name, scope_print_shape(s, of->rank, of->shape), of->name, d->by->array->name);
    const node *seed = c->names[2];
    if (of->rank == 0 && scope_index(s, seed->name)->kind == DEFINED_CONST)
        return SCOPE_FAIL(s, seed->at, "vjp needs an array or a scalar, not the const '%s'", seed->name->text);
    if (!take_shape(s, seed, of))
        return false;
    d->seed = scope_read(s, seed->name);
    return true;
}

bool lower_derivative(scope *s, const clause *c)
{
    derivative d = {.name = (c->label ? c->label : c->left->name)->text, .at = c->at};
    d.of = read_known(s, c->names[0]);
    d.by = d.of ? read_known(s, c->names[1]) : NULL;
    if (!d.by || !read_seed(s, c, &d))
        return false;
    const array *by = d.by->array;
    if (!check_not_overwritten(s, &d, c->names[1]))
        return false;
    if ((by->rank == 0 && !resolve_scalar_target(s, c->left)) || !take_shape(s, c->left, by))
        return false;
    array *result = scope_array(s, c->left->name)->array;
    result->padded |= by->padded; /* a read outside becomes a write outside, which is dropped */
    d.result = scope_new_value(s, result);
    scope_write(s, c->left->name, d.result);
    scope_add_statement(s, (statement){.kind = STATEMENT_DERIVATIVE, .derivative = ARENA_COPY(s->arena, &d, 1)});
    return true;
}
