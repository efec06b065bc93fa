#include "cfront/read/tree.h"

#include <inttypes.h>
#include <string.h>

const c_type c_int_type = {.kind = C_TYPE_INTEGER, .element = "int", .bytes = sizeof(int)};
const c_type c_long_type = {.kind = C_TYPE_INTEGER, .element = "long", .bytes = sizeof(long)};

bool c_node_assigns(const c_node *n)
{
    if (n->kind == C_UNARY)
        return c_is(n, C_UNARY, "++") || c_is(n, C_UNARY, "--");
    if (n->kind != C_BINARY)
        return false;
    const size_t length = strlen(n->text);
    return n->text[length - 1] == '=' && (length != 2 || !strchr("<>=!", n->text[0]));
}

bool c_node_compares(const c_node *n)
{
    return n->kind == C_BINARY && (strchr("<>", *n->text) ? !n->text[1] || (n->text[1] == '=' && !n->text[2])
                                                          : strchr("=!", *n->text) && n->text[1] == '=');
}

bool c_node_has_assignment(const c_node *n)
{
    for (int k = 0; k < n->count; k++)
        if (c_node_has_assignment(n->children[k]))
            return true;
    return c_node_assigns(n);
}

const char *c_pure_function(arena *a, const c_node *call)
{
    static const char names[] =
        " abs labs llabs acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf "
        "erfc exp exp2 expm1 fabs fdim floor fma fmax fmin fmod hypot log log10 log1p log2 pow "
        "rint round sin sinh sqrt tan tanh tgamma trunc inf huge_val isnan isinf_sign isfinite ";
    static const char builtin[] = "__builtin_";
    char *name =
        arena_format(a, "%s", call->text + (strncmp(call->text, builtin, strlen(builtin)) ? 0 : strlen(builtin)));
    for (int tries = 0; tries < 2 && !call->is_user_defined; tries++) {
        if (strstr(names, arena_format(a, " %s ", name)))
            return name;
        if (name[strlen(name) - 1] != 'f' || !name[1])
            break;
        name[strlen(name) - 1] = '\0';
    }
    return NULL;
}

bool c_node_has_only_integers(const c_node *n)
{
    bool only = n->type.kind == C_TYPE_INTEGER && !n->type.rank && n->kind != C_SUBSCRIPT && n->kind != C_CALL;
    for (int k = 0; k < n->count && only; k++)
        only = c_node_has_only_integers(n->children[k]);
    return only;
}

const c_symbol *c_node_assigned(const c_node *n)
{
    if (n->kind == C_VARIABLE)
        return n->count ? n->symbol : NULL;
    return c_node_assigns(n) && n->children[0]->kind == C_NAME ? n->children[0]->symbol : NULL;
}

const c_symbol *c_node_iterator(const c_node *n)
{
    if (n->kind != C_FOR)
        return NULL;
    const c_node *start = n->children[0];
    if (start->kind == C_DECLARATIONS && start->count == 1)
        return c_node_assigned(start->children[0]);
    return c_is(start, C_BINARY, "=") ? c_node_assigned(start) : NULL;
}

bool c_node_has_loop(const c_node *n)
{
    for (int k = 0; k < n->count && !n->is_loop; k++)
        if (c_node_has_loop(n->children[k]))
            return true;
    return n->is_loop;
}

bool c_node_mentions(const c_node *n, const c_symbol *symbol)
{
    for (int k = 0; k < n->count; k++)
        if (c_node_mentions(n->children[k], symbol))
            return true;
    return n->symbol == symbol;
}

bool c_node_sets(const c_node *n, const c_symbol *symbol)
{
    for (int k = 0; k < n->count; k++)
        if (c_node_sets(n->children[k], symbol))
            return true;
    return c_node_assigned(n) == symbol;
}

bool c_node_declares(const c_node *n, const c_symbol *symbol)
{
    for (int k = 0; k < n->count; k++)
        if (c_node_declares(n->children[k], symbol))
            return true;
    return n->kind == C_VARIABLE && n->symbol == symbol;
}

int c_node_size(const c_node *n)
{
    int size = 1;
    for (int k = 0; k < n->count && size <= C_MAX_NODES; k++)
        size += c_node_size(n->children[k]);
    return size;
}

bool c_node_equal(const c_node *n, const c_node *m)
{
    if (n->kind == C_CAST && strcmp(n->type.element, m->type.element) != 0)
        return false;
    if (n->kind != m->kind || n->count != m->count || n->symbol != m->symbol || strcmp(n->text, m->text) != 0)
        return false;
    for (int k = 0; k < n->count; k++)
        if (!c_node_equal(n->children[k], m->children[k]))
            return false;
    return true;
}

c_node *c_node_make(arena *a, const c_node *like, c_node_kind kind, const char *text, const c_node *first,
                    const c_node *second, const c_node *third)
{
    c_node *n = ARENA_NEW(a, c_node, 1);
    *n = (c_node){.kind = kind, .text = text, .at = like->at, .type = like->type};
    n->children = ARENA_COPY(a, ((const c_node *[]){first, second, third}), 3);
    n->count = (first != NULL) + (second != NULL) + (third != NULL);
    return n;
}

c_node *c_node_copy(arena *a, const c_node *n)
{
    c_node *copy = ARENA_COPY(a, n, 1);
    copy->children = ARENA_COPY(a, n->children, n->count);
    return copy;
}

c_node *c_node_replaced(arena *a, const c_node *n, const c_node *old, const c_node *by)
{
    if (old && c_node_equal(n, old)) {
        c_node *made = c_node_replaced(a, by, NULL, NULL);
        made->is_unsigned |= n->is_unsigned;
        return made;
    }
    c_node *copy = c_node_copy(a, n);
    for (int k = 0; k < n->count; k++)
        copy->children[k] = c_node_replaced(a, n->children[k], old, by);
    return copy;
}

c_node *c_node_name(arena *a, const c_node *at, const c_symbol *symbol)
{
    c_node *name = c_node_make(a, at, C_NAME, "", NULL, NULL, NULL);
    name->symbol = symbol;
    name->type = symbol->type;
    name->is_unsigned = symbol->type.is_unsigned && !symbol->type.rank && symbol->type.bytes >= 4;
    return name;
}

c_node *c_node_block(arena *a, const c_node *at)
{
    return ARENA_COPY(a, (&(c_node){.kind = C_BLOCK, .text = "", .at = at->at, .type.element = ""}), 1);
}

void c_node_append(arena *a, c_node *block, const c_node *statement)
{
    *ARENA_PUSH(a, block->children, block->count) = statement;
}

const c_node *c_node_assignment(arena *a, const c_node *target, const c_node *value)
{
    return c_node_make(a, target, C_BINARY, "=", target, value, NULL);
}

/* The type of arithmetic on two operands, after C's usual conversions. */
static c_type common_type(const c_node *n, const c_node *m, bool shifts)
{
    c_type type = n->type.rank || shifts ? n->type : c_node_wider(n, m)->type;
    if (type.kind != C_TYPE_INTEGER || type.rank)
        return type;
    if (!shifts && m->type.bytes == type.bytes && m->type.is_unsigned)
        type = m->type;
    return type.bytes < c_int_type.bytes ? c_int_type : type;
}

const c_node *c_node_stored(arena *a, const c_node *assignment)
{
    const c_node *n = assignment, *target = n->children[0];
    if (n->kind == C_VARIABLE || c_is(n, C_BINARY, "="))
        return n->children[n->count - 1];

    const char *sign = arena_format(a, "%.*s", n->count == 1 ? 1 : (int)strlen(n->text) - 1, n->text);
    const c_node *operand =
        n->count == 1 ? c_node_number(a, &(c_node){.at = n->at, .type = c_int_type}, 1) : n->children[1];
    c_node *value = c_node_make(a, target, C_BINARY, sign, target, operand, NULL);
    value->type = common_type(target, operand, sign[1]);
    value->is_unsigned = value->type.is_unsigned && !value->type.rank;
    return value;
}

const c_node *c_node_test(arena *a, const char *text, const c_node *first, const c_node *second)
{
    return c_node_make(a, &(c_node){.at = first->at, .type = c_int_type}, second ? C_BINARY : C_UNARY, text, first,
                       second, NULL);
}

const c_node *c_node_long(arena *a, const char *text, const c_node *first, const c_node *second)
{
    first = c_node_converted(a, first, &c_long_type);
    return c_node_make(a, first, C_BINARY, text, first, c_node_converted(a, second, &c_long_type), NULL);
}

const c_node *c_node_long_number(arena *a, const c_node *at, int64_t number)
{
    c_node *n = (c_node *)c_node_number(a, &(c_node){.at = at->at, .type = c_long_type}, number);
    n->text = arena_format(a, number < 0 ? "(%sL)" : "%sL", n->text);
    return n;
}

c_node *c_node_counted_loop(arena *a, const c_node *index, const c_node *condition, const c_node *body)
{
    c_node *made = c_node_block(a, index);
    made->kind = C_FOR;
    made->is_loop = true;
    c_node_append(a, made, c_node_assignment(a, index, c_node_number(a, index, 0)));
    c_node_append(a, made, condition);
    c_node_append(a, made, c_node_make(a, index, C_UNARY, "++", index, NULL, NULL));
    c_node_append(a, made, body);
    return made;
}

const c_node *c_node_number(arena *a, const c_node *like, int64_t number)
{
    c_node *n = c_node_make(a, like, C_NUMBER, arena_format(a, "%" PRId64, number), NULL, NULL, NULL);
    n->real = (double)number;
    n->integer = number;
    return n;
}

const c_node *c_node_wider(const c_node *n, const c_node *m)
{
    if (n->type.kind != m->type.kind)
        return m->type.kind == C_TYPE_REAL ? m : n;
    return m->type.bytes > n->type.bytes ? m : n;
}

const c_node *c_node_converted(arena *a, const c_node *n, const c_type *type)
{
    if (strcmp(n->type.element, type->element) == 0)
        return n;
    c_node *cast = c_node_make(a, n, C_CAST, "", n, NULL, NULL);
    cast->type = *type;
    cast->is_unsigned = type->is_unsigned && type->bytes >= 4;
    return cast;
}

c_type c_type_of_element(const c_type *array)
{
    c_type t = *array;
    memmove(t.extents, t.extents + 1, sizeof t.extents - sizeof *t.extents);
    t.extents[C_MAX_RANK - 1] = 0;
    t.rank--;
    t.is_restrict = false;
    t.is_pointer = array->has_row_pointers;
    t.has_row_pointers = array->has_row_pointers && t.rank > 1;
    return t;
}

const char *c_identifier_of(arena *a, const char *spelling)
{
    char *name = arena_format(a, "%.200s", spelling), *end = name;
    for (const char *c = name; *c; c++) {
        const bool is_plain = (*c >= 'a' && *c <= 'z') || (*c >= 'A' && *c <= 'Z') || (*c >= '0' && *c <= '9');
        if (!strchr("-]()*", *c))
            *end++ = (char)(is_plain ? *c : '_');
    }
    *end = '\0';
    return name;
}

c_symbol *c_function_member(const c_function *f, const c_symbol *owner, const char *name)
{
    for (int k = 0; k < f->symbol_count; k++) {
        c_symbol *own = f->symbols[k];
        if (own->field && own->owner->symbol == owner && strcmp(own->field->name, name) == 0)
            return own;
    }
    return NULL;
}

c_symbol c_member_like(arena *a, const c_node *owner, const c_field *field, const c_type *type)
{
    const char *spelling =
        arena_format(a, "%s%s%s", owner->symbol->spelling, owner->type.rank ? "->" : ".", field->name);
    return (c_symbol){spelling, .type = *type, .owner = owner, .field = field};
}

c_symbol *c_function_add_symbol(arena *a, c_function *f, const c_symbol *like)
{
    c_symbol *s = ARENA_COPY(a, like, 1);
    s->number = f->symbol_count;
    s->name = c_identifier_of(a, like->name ? like->name : like->spelling);
    return *ARENA_PUSH(a, f->symbols, f->symbol_count) = s;
}
