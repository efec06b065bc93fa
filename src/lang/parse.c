/* Reads the declarations and statements in order, and settles the program's inputs and outputs. */
#include "lang/parse.h"

#include "base/text.h"
#include "lang/lower/complex_types.h"
#include "lang/lower/constant.h"
#include "lang/lower/function.h"
#include "lang/lower/integers.h"
#include "lang/lower/lower.h"
#include "lang/lower/lower_symmetry.h"
#include "loopnest/support.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static bool read_syntax(syntax *tree, const char *source, size_t length, hbltile_diag *diag)
{
    if (length > SYNTAX_MAX_BYTES)
        return DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, NOWHERE, "the program is longer than the limit of %d MiB",
                         SYNTAX_MAX_BYTES >> 20);
    if (length && memchr(source, 0, length))
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE,
                         "the program has zero bytes in it, as UTF-16 text and binary files do; save it as UTF-8");
    lexer start = lexer_start(length ? source : "", length, diag);
    return einsum_recognise(start) ? einsum_read(tree, start) : grammar_read(tree, start);
}

static bool define(scope *s, const symbol *name, position at, definition_kind kind, number meaning)
{
    index_meaning *m = &s->indices[name->id];
    if (m->override)
        meaning = m->override->integral ? number_of_integer(m->override->integer) : number_of_real(m->override->number);
    if (kind == DEFINED_SIZE && !constant_check_extent(s, m->override ? NOWHERE : at, name->text, meaning))
        return false;
    m->kind = kind;
    m->number = meaning;
    return true;
}

static bool names_size(const symbol *name)
{
    return name->definitions || name->in_subscript;
}

static bool names_array(const symbol *name)
{
    return name->first_element;
}

/* Ends a message about a name that the program lacks. */
static const char *names_it_has(const scope *s, bool (*fits)(const symbol *), const char *opening)
{
    enum { MAX_LISTED = 12 };
    text list = {.arena = s->arena};
    for (int id = 0, listed = 0; id < s->syntax->symbol_count && listed <= MAX_LISTED; id++)
        if (fits(s->syntax->symbols[id])) {
            text_add(&list, "%s%.40s", listed ? ", " : opening,
                     listed < MAX_LISTED ? s->syntax->symbols[id]->text : "...");
            listed++;
        }
    return text_string(&list);
}

static const char *arrays_it_has(const scope *s)
{
    return names_it_has(s, names_array, "; its arrays include ");
}

/* A name that the text does not define is a size if it occurs where an index can, and else a const. */
static bool bind_size(scope *s, const size_binding *binding)
{
    const symbol *name = syntax_find(s->syntax, binding->name);
    if (!name || !(names_size(name) || name->stands_alone))
        return SCOPE_FAIL(s, NOWHERE, "the program has no index, size or const named '%s'%s", binding->name,
                          names_it_has(s, names_size, "; it has "));
    if (name->definitions > 1)
        return SCOPE_FAIL(s, NOWHERE, "'%s' is defined %d times in the program, so it cannot be overridden", name->text,
                          name->definitions);
    if (!binding->integral && isnan(binding->number))
        return SCOPE_FAIL(s, NOWHERE, "the value given for '%s' is not a number", name->text);
    s->indices[name->id].override = binding;
    return name->definitions ||
           define(s, name, NOWHERE, name->in_subscript ? DEFINED_SIZE : DEFINED_CONST, (number){0});
}

static bool refuse_given_array(scope *s, const char *name, bool is_assigned)
{
    if (is_assigned)
        return SCOPE_FAIL(s, NOWHERE, "'%s' is not an input: the program assigns it before reading it", name);
    return SCOPE_FAIL(s, NOWHERE, "the program has no input named '%s'%s", name, arrays_it_has(s));
}

static bool bind_shape(scope *s, const shape_binding *binding)
{
    const symbol *name = syntax_find(s->syntax, binding->name);
    if (!name)
        return refuse_given_array(s, binding->name, false);
    if (binding->rank < 0 || binding->rank > ARRAY_MAX_RANK)
        return DIAG_FAIL(s->diag, HBLTILE_UNSUPPORTED, NOWHERE, "'%s' has %d axes; the limit is %d", name->text,
                         binding->rank, ARRAY_MAX_RANK);
    for (int axis = 0; axis < binding->rank; axis++)
        if (!constant_check_extent(s, NOWHERE, arena_format(s->arena, "axis %d of %s", axis + 1, name->text),
                                   number_of_integer(binding->shape[axis])))
            return false;
    scope_array(s, name)->given = binding;
    return true;
}

static bool read_definition(scope *s, const clause *c)
{
    definition_kind kind = c->kind == CLAUSE_SIZE ? DEFINED_SIZE : DEFINED_CONST;
    bool all_overridden = true;
    for (int k = 0; k < c->name_count; k++)
        all_overridden &= s->indices[c->names[k]->name->id].override != NULL;
    number meaning = {0};
    int64_t extent = 0;
    if (!all_overridden &&
        !(kind == DEFINED_SIZE ? constant_extent(s, c->right, &extent) : constant_number(s, c->right, &meaning)))
        return false;
    for (int k = 0; k < c->name_count; k++) {
        const node *name = c->names[k];
        if (kind == DEFINED_CONST && strcmp(name->name->text, "inf") == 0)
            return SCOPE_FAIL(s, name->at, "inf is a number, so it cannot name a const");
        if (s->indices[name->name->id].fixed)
            return SCOPE_FAIL(s, name->at, "'%s' is the index of an enclosing for, so it cannot be defined here",
                              name->name->text);
        if (!define(s, name->name, name->at, kind, kind == DEFINED_SIZE ? number_of_integer(extent) : meaning))
            return false;
    }
    return true;
}

static bool declare_sparse(scope *s, const clause *c, array *declared)
{
    int64_t entries = -1;
    if (c->entries && !constant_extent(s, c->entries, &entries))
        return false;
    if (!declared->rank)
        return SCOPE_FAIL(s, c->left->at, "'%s' is a scalar, so it cannot be sparse", declared->name);
    if (declared->sparse_axes)
        return true;
    array_make_sparse(declared, (double)entries);
    if (entries < 0 && scope_array(s, c->left->name)->given) /* what came as a dense array is not all that empty */
        declared->entries = ceil(array_extent_of(declared, declared->sparse_axes) / 10);
    return true;
}

/* A list of entries need not reach the ends of its axes. */
static bool holds_given_entries(const array *declared, const shape_binding *given)
{
    bool holds = given->sparse && given->rank == declared->rank;
    for (int axis = 0; holds && axis < given->rank; axis++)
        holds = given->shape[axis] <= declared->shape[axis];
    return holds;
}

static bool read_declaration(scope *s, const clause *c)
{
    const node *name = c->left;
    array_meaning *m = scope_array(s, name->name);
    if (m->array)
        return SCOPE_FAIL(s, name->at, "'%s' already has a shape, from line %d; declare an array once, before its use",
                          name->name->text, m->shaped_at.line);
    int64_t shape[ARRAY_MAX_RANK];
    for (int axis = 0; axis < name->count; axis++)
        if (!constant_extent(s, name->children[axis], &shape[axis]))
            return false;
    number pad = {0};
    if ((c->right && !constant_number(s, c->right, &pad)) ||
        !scope_shape_array(s, name, name->count, shape, SHAPE_DECLARED))
        return false;
    array *declared = scope_array(s, name->name)->array;
    declared->padded = m->may_leave = c->right != NULL;
    declared->pad = pad.real;
    if (c->typed)
        declared->type = dtype_real(c->type);
    if (!lower_symmetries(s, c))
        return false;
    if (c->sparse && !declare_sparse(s, c, declared))
        return false;
    return !m->given || holds_given_entries(declared, m->given) ||
           scope_check_shape(s, name, m->given->rank, m->given->shape, "the input given for it");
}

static bool read_clause(scope *s, const clause *c)
{
    s->statement = c;
    switch (c->kind) {
    case CLAUSE_SIZE:
    case CLAUSE_CONST:
        return read_definition(s, c);
    case CLAUSE_FUNCTION:
        return function_define(s, c->left->name->function);
    case CLAUSE_ARRAY:
        return read_declaration(s, c);
    case CLAUSE_ASSIGNMENT:
        return c->copies_whole ? lower_whole_copy(s, c) : lower_assignment(s, c);
    case CLAUSE_DERIVATIVE:
        return lower_derivative(s, c);
    case CLAUSE_CALL:
        return lower_call(s, c);
    case CLAUSE_DETACH:
        return lower_detach(s, c);
    case CLAUSE_ORTHONORMAL:
        return lower_orthonormal(s, c);
    case CLAUSE_REPEAT:
    case CLAUSE_FOR:
    case CLAUSE_REVERSE:
    case CLAUSE_FIXPOINT:
        return lower_block(s, c);
    case CLAUSE_THROUGH:
    case CLAUSE_OUTPUT: /* these are about the whole program, so they wait for its end */
        break;
    }
    return true;
}

bool lower_clauses(scope *s, const clause *first, int count)
{
    for (int k = 0; k < count; k += 1 + first[k].inner_count)
        if (!read_clause(s, &first[k]))
            return false;
    return true;
}

static bool add_output(scope *s, const char *text, position at)
{
    const symbol *name = syntax_find(s->syntax, text);
    array_meaning *m = name ? scope_array(s, name) : NULL;
    if (!m || !m->current)
        return SCOPE_FAIL(s, at, "'%s' cannot be an output: no statement uses an array of that name%s", text,
                          arrays_it_has(s));
    if (!m->is_output)
        *ARENA_PUSH(s->arena, s->program->outputs, s->program->output_count) = m->current;
    m->is_output = true;
    return true;
}

static int compare_outputs(const void *x, const void *y)
{
    return strcmp((*(const value *const *)x)->array->name, (*(const value *const *)y)->array->name);
}

static int compare_inputs(const void *x, const void *y)
{
    return compare_outputs(&((const program_input *)x)->value, &((const program_input *)y)->value);
}

static bool settle_outputs(scope *s)
{
    program *p = s->program;
    for (int k = 0; !s->given->only_wanted && k < s->syntax->clause_count; k++) {
        const clause *c = &s->syntax->clauses[k];
        for (int n = 0; c->kind == CLAUSE_OUTPUT && n < c->name_count; n++)
            if (!add_output(s, c->names[n]->name->text, c->names[n]->at))
                return false;
    }
    bool listed = p->output_count > 0 || s->given->only_wanted;
    for (int id = 0; !listed && id < s->syntax->symbol_count; id++)
        if (s->arrays[id].unread && !s->syntax->symbols[id]->own_name)
            add_output(s, s->syntax->symbols[id]->text, NOWHERE);
    for (int k = 0; k < s->given->wanted_count; k++)
        if (!add_output(s, s->given->wanted[k], NOWHERE))
            return false;
    if (!listed && p->outputs)
        qsort(p->outputs, (size_t)p->output_count, sizeof *p->outputs, compare_outputs);
    return true;
}

static bool settle_inputs(scope *s)
{
    for (int id = 0; id < s->syntax->symbol_count; id++) {
        const array_meaning *m = &s->arrays[id];
        const char *own_name = s->syntax->symbols[id]->own_name;
        if (own_name && m->is_input)
            return SCOPE_FAIL(s, m->shaped_at,
                              "a function sees only its arguments, and earlier sizes and consts; pass '%s' to it, or "
                              "give that a value first",
                              own_name);
        if (m->given && !m->is_input)
            return refuse_given_array(s, m->given->name, m->assigned);
    }
    if (s->program->inputs)
        qsort(s->program->inputs, (size_t)s->program->input_count, sizeof *s->program->inputs, compare_inputs);
    return true;
}

static bool has_statement(const block *b)
{
    for (const statement *s = b->statements; s < b->statements + b->count; s++)
        if (s->kind != STATEMENT_REPETITION || has_statement(&s->repetition->body))
            return true;
    return false;
}

static bool read_program(scope *s, bool has_integer_outputs)
{
    for (int k = 0; k < s->given->size_count; k++)
        if (!bind_size(s, &s->given->sizes[k]))
            return false;
    for (int k = 0; k < s->given->shape_count; k++)
        if (!bind_shape(s, &s->given->shapes[k]))
            return false;
    if (!integers_infer(s, has_integer_outputs))
        return false;

    s->body = &s->program->body;
    if (!lower_clauses(s, s->syntax->clauses, s->syntax->clause_count) || !lower_early_claims(s) || !lower_through(s))
        return false;
    if (!has_statement(&s->program->body))
        return SCOPE_FAIL(s, NOWHERE, "the program has no statement, such as C[i,j] = A[i,k] * B[k,j]");
    lower_unfinished_arrays(s);
    return settle_inputs(s) && settle_outputs(s);
}

bool loopnest_check_syntax(arena *a, const char *source, size_t length, hbltile_diag *diag)
{
    return read_syntax(&(syntax){.arena = a, .symbols_by_text.arena = a}, source, length, diag);
}

/* A result that could overflow as integers is computed in reals instead, which takes a second reading. */
program *loopnest_parse(arena *a, const char *source, size_t length, const bindings *given, hbltile_diag *diag)
{
    bindings of_parts = given ? *given : (bindings){0};
    const bool is_complex = dtype_is_complex(of_parts.default_type);
    of_parts.default_type = dtype_real(of_parts.default_type);
    for (bool has_integer_outputs = true;; has_integer_outputs = false) {
        syntax tree = {.arena = a, .symbols_by_text.arena = a};
        if (!read_syntax(&tree, source, length, diag))
            return NULL;
        scope s = {.arena = a,
                   .diag = diag,
                   .given = &of_parts,
                   .syntax = &tree,
                   .indices = ARENA_NEW(a, index_meaning, tree.symbol_count),
                   .arrays = ARENA_NEW(a, array_meaning, tree.symbol_count),
                   .program = ARENA_NEW(a, program, 1)};
        if (!read_program(&s, has_integer_outputs))
            return NULL;
        if (!has_integer_outputs || !integers_may_overflow(&s))
            return complex_types_settle(&s, is_complex) ? s.program : NULL;
    }
}
