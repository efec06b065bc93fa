#include "cfront/simplify/fills.h"

#include <string.h>

static const c_node *without_casts(const c_node *n)
{
    return n->kind == C_CAST && n->type.kind == C_TYPE_OTHER ? without_casts(n->children[0]) : n;
}

static bool is_zero(const c_node *n)
{
    return n->kind == C_NUMBER && n->real == 0;
}

static bool is_multiple(const c_node *n, int of)
{
    if (c_is(n, C_BINARY, "*"))
        return is_multiple(n->children[0], of) || is_multiple(n->children[1], of);
    return n->kind == C_NUMBER && n->integer % of == 0;
}

static const c_node *element_of(arena *a, const c_node *vector, const c_node *index)
{
    c_node *element = c_node_make(a, vector, C_SUBSCRIPT, "", vector, index, NULL);
    element->type = c_type_of_element(&vector->type);
    return element;
}

/* Over the first `bytes` of `to`. It copies `from`, or stores zeros if that is NULL. */
static const c_node *loop_over(scop *s, const c_node *at, const c_node *to, const c_node *from, const c_node *bytes)
{
    arena *a = s->arena;
    const c_node *index = scop_add_local(s, at, "element", &c_long_type, C_UNUSED);
    if (!index)
        return at;
    const c_node *count = c_node_long(a, "/", bytes, c_node_long_number(a, at, to->type.bytes));
    const c_node *value = from ? element_of(a, from, index) : c_node_number(a, index, 0);
    return c_node_counted_loop(a, index, c_node_test(a, "<", index, count),
                               c_node_assignment(a, element_of(a, to, index), value));
}

static const c_node *declaration_as_loop(scop *s, const c_node *n)
{
    const c_node *list = n->count ? n->children[0] : n;
    const c_type *type = &n->symbol->type;
    bool clears = c_is(list, C_OTHER, C_LIST_TEXT) && n->symbol->is_automatic && type->rank == 1 && type->extents[0] &&
                  type->kind != C_TYPE_OTHER;
    for (int k = 0; clears && k < list->count; k++)
        clears = is_zero(list->children[k]);
    if (!clears)
        return n;
    return loop_over(s, n, c_node_name(s->arena, n, n->symbol), NULL,
                     c_node_long_number(s->arena, n, type->extents[0] * type->bytes));
}

const c_node *c_fill_as_loop(scop *s, const c_node *n)
{
    if (n->kind == C_VARIABLE)
        return declaration_as_loop(s, n);
    const bool copies = c_is(n, C_CALL, "memcpy");
    if ((!copies && !c_is(n, C_CALL, "memset")) || n->is_user_defined || n->count != 3)
        return n;
    const c_node *to = without_casts(n->children[0]), *from = without_casts(n->children[1]);
    const bool is_plain =
        to->type.rank == 1 && to->type.kind != C_TYPE_OTHER && is_multiple(n->children[2], to->type.bytes) &&
        (copies ? from->type.rank == 1 && strcmp(from->type.element, to->type.element) == 0 : is_zero(from));
    return is_plain ? loop_over(s, n, to, copies ? from : NULL, n->children[2]) : n;
}
