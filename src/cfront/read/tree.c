#include "cfront/read/tree.h"

#include <inttypes.h>
#include <string.h>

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

bool c_node_equal(const c_node *n, const c_node *m)
{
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
