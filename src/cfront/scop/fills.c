#include "cfront/scop/fills.h"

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

static const c_node *name_of(arena *a, const c_node *at, const c_symbol *symbol)
{
    c_node *name = c_node_make(a, at, C_NAME, "", NULL, NULL, NULL);
    name->symbol = symbol;
    name->type = symbol->type;
    return name;
}

static const c_node *element_of(arena *a, const c_node *vector, const c_node *index)
{
    c_node *element = c_node_make(a, vector, C_SUBSCRIPT, "", vector, index, NULL);
    element->type = (c_type){vector->type.kind, vector->type.element, vector->type.bytes, .rank = 0};
    return element;
}

/* Over the first `bytes` of `to`. It copies `from`, or stores zeros if that is NULL. */
static const c_node *loop_over(const scop *s, const c_node *at, const c_node *to, const c_node *from,
                               const c_node *bytes)
{
    arena *a = s->arena;
    const c_node *index = name_of(a, at, s->function->spare), *zero = c_node_number(a, index, 0);
    const c_node *count = c_node_make(a, index, C_BINARY, "/", c_node_converted(a, bytes, &index->type),
                                      c_node_number(a, index, to->type.bytes), NULL);
    const c_node *target = element_of(a, to, index);
    const c_node *parts[] = {
        c_node_make(a, index, C_BINARY, "=", index, zero, NULL),
        c_node_make(a, index, C_BINARY, "<", index, count, NULL),
        c_node_make(a, index, C_UNARY, "++", index, NULL, NULL),
        c_node_make(a, target, C_BINARY, "=", target, from ? element_of(a, from, index) : zero, NULL)};
    c_node *made = c_node_make(a, at, C_FOR, "", NULL, NULL, NULL);
    made->is_loop = true;
    made->children = ARENA_COPY(a, parts, made->count = 4);
    return made;
}

static const c_node *declaration_as_loop(const scop *s, const c_node *n)
{
    const c_node *list = n->count ? n->children[0] : n;
    const c_type *type = &n->symbol->type;
    bool clears = c_is(list, C_OTHER, C_LIST_TEXT) && n->symbol->is_automatic && type->rank == 1 && type->extents[0] &&
                  type->kind != C_TYPE_OTHER;
    for (int k = 0; clears && k < list->count; k++)
        clears = is_zero(list->children[k]);
    if (!clears)
        return n;
    const c_node *index = name_of(s->arena, n, s->function->spare);
    return loop_over(s, n, name_of(s->arena, n, n->symbol), NULL,
                     c_node_number(s->arena, index, type->extents[0] * type->bytes));
}

const c_node *c_fill_as_loop(const scop *s, const c_node *n)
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
