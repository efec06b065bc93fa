/* If-conversion: an `if` on data with several statements under it becomes one `if` for each, or a choice of values.
 *
 *   if (x > 0) { double e = exp(-x); y = 1 / e; } else y = x;        e = x > 0 ? exp(-x) : 0;  y = x > 0 ? 1 / e : x;
 *
 * Only one branch runs, so the statements of the two may be merged in any way that keeps each branch's order. */
#include "cfront/read/jumps.h"
#include "cfront/simplify/passes.h"
#include "cfront/simplify/walk.h"

#include <string.h>

enum { MAX_NODES_OF_BRANCH = 4000 };

static const c_type float_type = {.kind = C_TYPE_REAL, .element = "float", .bytes = sizeof(float)};

static bool reads_data(const scop *s, const c_node *n)
{
    for (int k = 0; k < n->count; k++)
        if (reads_data(s, n->children[k]))
            return true;
    return n->kind == C_NAME ? scop_variable(s, n)->role == C_DATA : n->type.kind == C_TYPE_REAL;
}

static bool may_vary(const scop *s, const c_node *n)
{
    for (int k = 0; k < n->count; k++)
        if (may_vary(s, n->children[k]))
            return true;
    return n->kind == C_SUBSCRIPT || c_is(n, C_UNARY, "*") ||
           (n->kind == C_NAME && scop_variable(s, n)->role == C_DATA && !n->type.rank &&
            scop_variable(s, n)->is_written);
}

static bool changes_test(const c_node *n, const c_node *test)
{
    for (int k = 0; k < n->count; k++)
        if (changes_test(n->children[k], test))
            return true;
    const c_node *target = c_node_assigns(n) ? c_array_of(n->children[0]) : NULL;
    return c_node_assigns(n) && (!target || c_node_mentions(test, target->symbol));
}

/* Its loops would run, though with nothing in them, where they did not. */
static bool leaves_index(const scop *s, const c_node *n)
{
    for (int k = 0; k < n->count; k++)
        if (leaves_index(s, n->children[k]))
            return true;
    const c_variable *index = n->kind == C_FOR ? &s->variables[c_node_iterator(n)->number] : NULL;
    return index && ((index->is_live && !index->is_inner) || index->role != C_ITERATOR);
}

static const c_node *as_list(arena *a, const c_node *n)
{
    c_node *list = c_node_block(a, n);
    if (n->kind != C_BLOCK)
        c_node_append(a, list, n);
    return n->kind == C_BLOCK ? n : list;
}

static bool is_plain_assignment(const c_node *n)
{
    return n->kind == C_BINARY && c_node_assigns(n) && !n->type.rank && !c_node_has_assignment(n->children[0]) &&
           !c_node_has_assignment(n->children[1]);
}

/* Whether the list's statement k sets a scalar that nothing outside the list reads, and whose first mention in it sets
 * it too. Any value will then do where the list does not run. */
static bool sets_local(const scop *s, const c_node *list, int k)
{
    const c_node *n = list->children[k];
    const c_symbol *symbol = c_is(n, C_BINARY, "=") && is_plain_assignment(n) ? c_node_assigned(n) : NULL;
    if (!symbol || (s->variables[symbol->number].is_live && !s->variables[symbol->number].is_inner))
        return false;

    int first = 0, outside = -c_mention_count(list, symbol);
    while (!c_node_mentions(list->children[first], symbol))
        first++;
    for (int item = 0; item < s->item_count; item++)
        outside += c_mention_count(s->items[item].node, symbol);
    n = list->children[first];
    return !outside && c_is(n, C_BINARY, "=") && c_node_assigned(n) == symbol && c_mention_count(n, symbol) == 1;
}

static bool have_same_header(const c_node *one, const c_node *other)
{
    bool have = one->kind == C_FOR && other->kind == C_FOR;
    for (int k = 0; have && k < 3; k++)
        have = c_node_equal(one->children[k], other->children[k]);
    return have;
}

/* `x -= y` as `x += -y`, if the other statement adds. */
static const c_node *as_sum_beside(arena *a, const c_node *n, const c_node *other)
{
    if (!c_is(n, C_BINARY, "-=") || !c_is(other, C_BINARY, "+=") || n->children[1]->type.kind != C_TYPE_REAL)
        return n;
    const c_node *opposite = c_node_make(a, n->children[1], C_UNARY, "-", n->children[1], NULL, NULL);
    return c_node_make(a, n, C_BINARY, "+=", n->children[0], opposite, NULL);
}

/* `target op= test ? one : other`, inside the loops that both have; or NULL if that would not be the same. */
static const c_node *merged(arena *a, const c_node *test, const c_node *one, const c_node *other)
{
    if (have_same_header(one, other)) {
        c_node *loop = c_node_copy(a, one);
        return (loop->children[3] = merged(a, test, one->children[3], other->children[3])) ? loop : NULL;
    }
    one = as_sum_beside(a, one, other);
    other = as_sum_beside(a, other, one);
    if (!is_plain_assignment(one) || !is_plain_assignment(other) || strcmp(one->text, other->text) != 0 ||
        !c_node_equal(one->children[0], other->children[0]))
        return NULL;
    const c_node *target = one->children[0], *then = one->children[1], *otherwise = other->children[1];
    if (c_is(one, C_BINARY, "=")) {
        then = c_node_converted(a, then, &target->type);
        otherwise = c_node_converted(a, otherwise, &target->type);
    }
    if (strcmp(then->type.element, otherwise->type.element) != 0)
        return NULL;
    const c_node *choice =
        c_node_make(a, then, C_CONDITIONAL, "", c_node_replaced(a, test, NULL, NULL), then, otherwise);
    return c_node_make(a, one, C_BINARY, one->text, target, choice, NULL);
}

static const c_node *guarded_list(const scop *s, const c_node *test, const c_node *n);

static const c_node *guarded(const scop *s, const c_node *test, const c_node *list, int k)
{
    arena *a = s->arena;
    const c_node *n = list->children[k];
    if (sets_local(s, list, k))
        return merged(a, test, n, c_node_assignment(a, n->children[0], c_node_long_number(a, n, 0)));
    if (n->kind != C_FOR && (n->kind != C_IF || reads_data(s, n->children[0]) || c_divides_by_variable(n->children[0])))
        return c_node_make(a, n, C_IF, "", c_node_replaced(a, test, NULL, NULL), n, NULL);
    c_node *copy = c_node_copy(a, n);
    for (int part = n->kind == C_FOR ? 3 : 1; part < n->count; part++)
        copy->children[part] = guarded_list(s, test, n->children[part]);
    return copy;
}

static const c_node *guarded_list(const scop *s, const c_node *test, const c_node *n)
{
    const c_node *list = as_list(s->arena, n);
    c_node *block = c_node_block(s->arena, n);
    for (int k = 0; k < list->count; k++)
        c_node_append(s->arena, block, guarded(s, test, list, k));
    return block;
}

static void add_branches(const scop *s, c_node *block, const c_node *test, const c_node *then, const c_node *otherwise)
{
    arena *a = s->arena;
    const c_node *opposite = c_node_test(a, "!", test, NULL);
    int done = 0;
    for (int k = 0; k < then->count; k++) {
        const c_node *both = NULL;
        int other = done;
        while (other < otherwise->count && !(both = merged(a, test, then->children[k], otherwise->children[other])))
            other++;
        for (; both && done < other; done++)
            c_node_append(a, block, guarded(s, opposite, otherwise, done));
        done += both != NULL;
        c_node_append(a, block, both ? both : guarded(s, test, then, k));
    }
    for (; done < otherwise->count; done++)
        c_node_append(a, block, guarded(s, opposite, otherwise, done));
}

static const c_node *split(scop *s, const c_node *n, bool is_in_loop)
{
    arena *a = s->arena;
    const c_node *test = n->children[0], *then = as_list(a, n->children[1]);
    const c_node *otherwise = n->count > 2 ? as_list(a, n->children[2]) : c_node_block(a, n);
    const bool has_loop = c_node_has_loop(n);
    if (!reads_data(s, test) || c_may_break(n) || c_node_has_assignment(test) ||
        (has_loop && (!is_in_loop || leaves_index(s, n))))
        return n;
    if (!has_loop && then->count == 1 && otherwise->count <= 1) {
        const c_node *one = then->children[0], *other = otherwise->count ? otherwise->children[0] : NULL;
        const c_node *both = other ? merged(a, test, one, other) : NULL;
        if (both)
            return both;
        if (!other ||
            (c_node_assigns(one) && c_node_assigns(other) && c_node_equal(one->children[0], other->children[0])))
            return n;
    }

    c_node *block = c_node_block(a, n);
    if (changes_test(n, test)) {
        const c_node *taken = scop_add_local(s, n, "taken", &float_type, C_DATA);
        if (!taken)
            return n;
        test = c_node_compares(test) ? test : c_node_test(a, "!=", test, c_node_long_number(a, n, 0));
        c_node_append(a, block, c_node_assignment(a, c_node_copy(a, taken), test));
        test = taken;
    }
    add_branches(s, block, test, then, otherwise);
    return block;
}

static void split_in(scop *s, c_item *item, const c_node **place, bool is_in_loop)
{
    const c_node *n = *place;
    if (n->kind != C_BLOCK && n->kind != C_FOR && n->kind != C_IF)
        return;
    for (int k = n->kind == C_FOR ? 3 : n->kind == C_IF; k < n->count; k++)
        split_in(s, item, &n->children[k], is_in_loop || n->kind == C_FOR);
    if (n->kind != C_IF || c_node_size(n) >= MAX_NODES_OF_BRANCH)
        return;
    *place = c_without_spare_blocks(s->arena, split(s, c_without_spare_blocks(s->arena, n), is_in_loop));
    item->has_sunk_test |= c_node_has_loop(n) && may_vary(s, n->children[0]);
}

void scop_split_branches(scop *s)
{
    for (int k = 0; k < s->item_count; k++)
        split_in(s, &s->items[k], &s->items[k].node, false);
}
