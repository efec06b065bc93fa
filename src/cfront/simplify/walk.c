#include "cfront/simplify/walk.h"

#include "cfront/scop/index.h"

#include <string.h>

int c_mention_count(const c_node *n, const c_symbol *symbol)
{
    int count = n->symbol == symbol || (n->symbol && n->symbol->owner && c_mention_count(n->symbol->owner, symbol));
    for (int k = 0; k < n->count; k++)
        count += c_mention_count(n->children[k], symbol);
    return count;
}

bool c_scop_sets_any(const scop *s, const c_node *n)
{
    for (int k = 0; k < n->count; k++)
        if (c_scop_sets_any(s, n->children[k]))
            return true;
    for (int k = 0; n->symbol && k < s->item_count; k++)
        if (c_node_sets(s->items[k].written, n->symbol) || c_node_declares(s->items[k].written, n->symbol))
            return true;
    return n->symbol && n->symbol->owner && c_scop_sets_any(s, n->symbol->owner);
}

const c_node *c_array_of(const c_node *n)
{
    if (n->kind == C_NAME)
        return n;
    if (n->kind == C_BINARY && n->type.rank)
        return c_array_of(n->children[!n->children[0]->type.rank]);
    return n->kind == C_SUBSCRIPT || n->kind == C_UNARY || n->kind == C_CAST ? c_array_of(n->children[0]) : NULL;
}

bool c_stores_to(const c_node *n, const c_symbol *array)
{
    for (int k = 0; k < n->count; k++)
        if (c_stores_to(n->children[k], array))
            return true;
    const c_node *target = c_node_assigns(n) ? c_array_of(n->children[0]) : NULL;
    return target && target->symbol == array;
}

bool c_is_index_in(const c_node *n, const c_symbol *symbol)
{
    for (int k = 0; k < n->count; k++)
        if (c_is_index_in(n->children[k], symbol))
            return true;
    return c_node_iterator(n) == symbol;
}

bool c_cast_keeps_array(const c_node *cast)
{
    const c_type *to = &cast->type, *from = &cast->children[0]->type;
    bool keeps = to->rank && to->rank == from->rank && to->has_row_pointers == from->has_row_pointers &&
                 strcmp(to->element, from->element) == 0;
    for (int axis = 1; keeps && !to->has_row_pointers && axis < to->rank; axis++)
        keeps = to->extents[axis] && to->extents[axis] == from->extents[axis];
    return keeps;
}

static bool names(const c_node *n, const c_symbol *symbol)
{
    return n->kind == C_NAME && n->symbol == symbol;
}

int64_t c_step_of(const scop *s, const c_node *step, const c_symbol *index)
{
    const c_node *n = step;
    int64_t added;
    if (!c_node_assigns(n) || !names(n->children[0], index))
        return 0;
    if (n->kind == C_UNARY)
        return *n->text == '+' ? 1 : -1;
    const c_node *by = n->children[1];
    int sign = (unsigned char)n->text[0];
    if (sign == '=' && (c_is(by, C_BINARY, "+") || c_is(by, C_BINARY, "-"))) {
        const int own = names(by->children[0], index) ? 0 : 1;
        sign = names(by->children[own], index) && (own == 0 || *by->text == '+') ? (unsigned char)*by->text : '?';
        by = by->children[!own];
    }
    return strchr("+-", sign) && c_index_constant(s, by, &added) ? (sign == '+' ? added : -added) : 0;
}

static void add_statements(arena *a, c_node *block, const c_node *n)
{
    if (n->kind != C_BLOCK)
        c_node_append(a, block, c_without_spare_blocks(a, n));
    for (int k = 0; n->kind == C_BLOCK && k < n->count; k++)
        add_statements(a, block, n->children[k]);
}

const c_node *c_without_spare_blocks(arena *a, const c_node *n)
{
    if (n->kind == C_BLOCK) {
        c_node *block = c_node_block(a, n);
        add_statements(a, block, n);
        return block->count == 1 ? block->children[0] : block;
    }
    c_node *copy = c_node_copy(a, n);
    for (int k = 0; k < n->count; k++)
        copy->children[k] = c_without_spare_blocks(a, n->children[k]);
    return copy;
}
