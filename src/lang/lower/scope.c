#include "lang/lower/scope.h"

#include "base/text.h"
#include "lang/lower/weak_scalar.h"
#include "loopnest/flow.h"
#include "loopnest/support.h"

#include <inttypes.h>
#include <string.h>

index_meaning *scope_index(scope *s, const symbol *name)
{
    index_meaning *m = &s->indices[name->id];
    if (m->statement != s->statement) {
        m->statement = s->statement;
        m->loop = -1;
        m->sized_from = NULL;
        m->split = NULL;
        m->extent = m->fixed ? m->passes : m->kind == DEFINED_SIZE ? m->number.integer : -1;
    }
    return m;
}

affine scope_index_form(scope *s, const symbol *name)
{
    const index_meaning *m = scope_index(s, name);
    return m->split ? *m->split : affine_of_loop(m->loop);
}

array_meaning *scope_array(const scope *s, const symbol *name)
{
    return &s->arrays[name->id];
}

bool scope_shape_array(scope *s, const node *name, int rank, const int64_t *shape, shape_origin origin)
{
    if (s->array_count++ == SCOPE_MAX_ARRAYS)
        return DIAG_FAIL(s->diag, HBLTILE_UNSUPPORTED, name->at, "the program has more arrays than the limit of %d",
                         SCOPE_MAX_ARRAYS);
    array made = {.name = name->name->text,
                  .rank = rank,
                  .shape = ARENA_COPY(s->arena, shape, rank),
                  .type = s->given->default_type};
    array_meaning *m = scope_array(s, name->name);
    made.keeps_storage = origin == SHAPE_DECLARED || m->given;
    if (m->given && m->given->sparse)
        array_make_sparse(&made, (double)m->given->entries);
    const bool declares_type = origin == SHAPE_DECLARED && s->statement->typed;
    const shape_binding *given = declares_type ? NULL : m->given;
    const bool is_weak = given && given->weak && (given->largest == 0 || made.type == DTYPE_F32);
    if (m->is_integer) {
        made.type = given && dtype_is_integer(given->type) && !name->name->is_written ? given->type : DTYPE_I64;
    } else if (is_weak ? weak_scalar_is_possible(s, name->name) : given && given->typed && !given->weak) {
        made.type = dtype_real(given->type); /* see complex_types.h */
        m->weak = is_weak;
    }
    m->array = ARENA_COPY(s->arena, &made, 1);
    m->origin = origin;
    m->shaped_at = name->at;
    return true;
}

bool scope_adopt_given_shape(scope *s, const node *name)
{
    const array_meaning *m = scope_array(s, name->name);
    return m->array || !m->given || scope_shape_array(s, name, m->given->rank, m->given->shape, SHAPE_GIVEN);
}

bool scope_check_shape(scope *s, const node *name, int rank, const int64_t *shape, const char *whose)
{
    const array *own = scope_array(s, name->name)->array;
    if (own->rank == rank && (!rank || memcmp(own->shape, shape, (size_t)rank * sizeof *shape) == 0))
        return true;
    return SCOPE_FAIL(s, name->at, "'%s' has shape %s, but %s has shape %s", own->name,
                      scope_print_shape(s, own->rank, own->shape), whose, scope_print_shape(s, rank, shape));
}

bool scope_take_shape(scope *s, const node *name, int rank, const int64_t *shape, const char *whose)
{
    if (!scope_adopt_given_shape(s, name))
        return false;
    if (!scope_array(s, name->name)->array)
        return scope_shape_array(s, name, rank, shape, SHAPE_INFERRED);
    return scope_check_shape(s, name, rank, shape, whose);
}

value *scope_new_value(scope *s, const array *of)
{
    value *v = ARENA_NEW(s->arena, value, 1);
    *v = (value){.array = of, .id = s->program->value_count, .symmetric = of->symmetry != NULL};
    *ARENA_PUSH(s->arena, s->program->values, s->program->value_count) = v;
    (void)ARENA_PUSH(s->arena, s->makers, s->maker_count);
    return v;
}

/* Takes an array's first value into each open block that writes it, from the outermost. */
static const value *carry_in(scope *s, carrier *c, const array *of, const value *first)
{
    if (!c)
        return first;
    c->values.initial = carry_in(s, c->outer, of, first);
    c->values.inside = scope_new_value(s, of);
    return c->values.inside;
}

static const value *read_or_add_input(scope *s, const symbol *name, program_input input)
{
    array_meaning *m = scope_array(s, name);
    if (!m->current) {
        input.value = scope_new_value(s, m->array);
        m->current = carry_in(s, m->carrier, m->array, input.value);
        m->is_input = true;
        input.largest = m->given ? m->given->largest : 0;
        *ARENA_PUSH(s->arena, s->program->inputs, s->program->input_count) = input;
    }
    m->unread = false;
    return m->current;
}

const value *scope_read(scope *s, const symbol *name)
{
    return read_or_add_input(s, name, (program_input){0});
}

const value *scope_read_whole(scope *s, const node *name)
{
    if (!scope_adopt_given_shape(s, name))
        return NULL;
    if (scope_array(s, name->name)->array)
        return scope_read(s, name->name);
    bool is_const = scope_index(s, name->name)->kind == DEFINED_CONST;
    diag_set(s->diag, HBLTILE_INVALID, name->at,
             is_const ? "an array or a scalar input is needed here, not the const '%s'"
                      : "no statement before this one uses an array '%s', and it has no declaration or file",
             name->name->text);
    return NULL;
}

const value *scope_read_to_accumulate(scope *s, const symbol *name, reduction reduce)
{
    const bool is_truth = scope_array(s, name)->array->type == DTYPE_BOOL; /* in which -inf would be true */
    const double initial = is_truth && reduce == REDUCE_MAX ? 0 : reduction_identity(reduce);
    return read_or_add_input(s, name, (program_input){.optional = true, .initial = initial});
}

const value *scope_base(scope *s, const symbol *name)
{
    array_meaning *m = scope_array(s, name);
    if (!m->current)
        m->current = carry_in(s, m->carrier, m->array, NULL);
    return m->current;
}

void scope_write(scope *s, const symbol *name, const value *v)
{
    array_meaning *m = scope_array(s, name);
    m->overwritten = scope_base(s, name) != NULL;
    m->current = v;
    m->assigned = m->unread = true;
}

static void note_maker(void *context, const value *v)
{
    scope *s = context;
    s->makers[v->id] = s->body->statements[s->body->count - 1];
}

void scope_add_statement(scope *s, statement made)
{
    *ARENA_PUSH(s->arena, s->body->statements, s->body->count) = made;
    statement_visit_results(&made, note_maker, s);
}

/* Unique, since only the last tag and its number can have been added here. */
const char *scope_temporary_name(scope *s, const symbol *array, const char *tag)
{
    const char *name;
    do
        name = arena_format(s->arena, "%s_%s%d", array->text, tag, ++scope_array(s, array)->temporaries);
    while (syntax_find(s->syntax, name));
    return name;
}

const char *scope_quote(const scope *s, const node *n)
{
    return syntax_quote(s->arena, n->begin, n->end);
}

const char *scope_print_shape(const scope *s, int rank, const int64_t *shape)
{
    text printed = {.arena = s->arena};
    text_add(&printed, "[");
    for (int axis = 0; axis < rank; axis++)
        text_add(&printed, "%s%" PRId64, axis ? "," : "", shape[axis]);
    text_add(&printed, "]");
    return text_string(&printed);
}
