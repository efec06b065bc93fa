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

typedef struct {
    arena *arena;
    table seen;
    int count;
    const value **values;
} ancestry;

static void add_ancestor(ancestry *found, const value *v)
{
    void **slot = v ? table_slot(&found->seen, &v->id, sizeof v->id) : NULL;
    if (slot && !*slot) {
        *slot = found;
        *ARENA_PUSH(found->arena, found->values, found->count) = v;
    }
}

/* Whether `of` was computed from an earlier value of the array, and not from `by`, its current one. */
static bool reads_only_earlier_values(const scope *s, const value *of, const value *by)
{
    ancestry found = {.arena = s->arena, .seen.arena = s->arena};
    bool reads_earlier = false;
    add_ancestor(&found, of);
    for (int k = 0; k < found.count; k++) {
        const value *v = found.values[k];
        if (v == by)
            return false;
        reads_earlier |= v->array == by->array;
        const statement *made = maker(s->program, v);
        if (made && made->kind == STATEMENT_NEST) {
            add_ancestor(&found, made->nest->base);
            for (int r = 1; r < made->nest->reference_count; r++)
                add_ancestor(&found, made->nest->references[r].value);
        } else if (made) {
            add_ancestor(&found, made->derivative->of);
            add_ancestor(&found, made->derivative->by);
            add_ancestor(&found, made->derivative->seed);
        }
    }
    return reads_earlier;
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
    if (scope_array(s, c->names[1]->name)->assigned && reads_only_earlier_values(s, d.of, d.by))
        return SCOPE_FAIL(s, c->names[1]->at,
                          "'%s' has been overwritten since '%s' read it; take the derivative before that, or write the "
                          "new value to another array",
                          by->name, d.of->array->name);
    if ((by->rank == 0 && !resolve_scalar_target(s, c->left)) || !take_shape(s, c->left, by))
        return false;
    array *result = scope_array(s, c->left->name)->array;
    result->padded |= by->padded; /* a read outside becomes a write outside, which is dropped */
    d.result = scope_new_value(s, result);
    scope_write(s, c->left->name, d.result);
    scope_add_statement(s, (statement){.kind = STATEMENT_DERIVATIVE, .derivative = ARENA_COPY(s->arena, &d, 1)});
    return true;
}
