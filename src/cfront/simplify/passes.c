#include "cfront/simplify/passes.h"

#include "base/integer.h"
#include "cfront/scop/guess.h"
#include "cfront/scop/index.h"
#include "cfront/simplify/walk.h"

#include <string.h>

static bool is_number(const c_node *n, int64_t number)
{
    return n->kind == C_CAST ? is_number(n->children[0], number) : n->kind == C_NUMBER && n->real == (double)number;
}

static const c_node *plus(arena *a, const c_node *n, const char *sign, const c_node *m)
{
    if (is_number(m, 0) || (is_number(n, 0) && *sign == '+'))
        return c_node_converted(a, is_number(m, 0) ? n : m, &c_long_type);
    return c_node_long(a, sign, n, m);
}

/* Sums wrap around alike in any type of at least `bytes`. */
static c_sum sum_of(arena *a, const c_node *n, int bytes)
{
    const c_node *first = n->count ? n->children[0] : n;
    const bool is_wide = !n->type.rank && n->type.kind == C_TYPE_INTEGER && n->type.bytes >= bytes &&
                         strcmp(n->type.element, "_Bool") != 0;
    if (n->kind == C_CAST &&
        (is_wide ? first->type.kind == C_TYPE_INTEGER && !first->type.rank : c_cast_keeps_array(n)))
        return sum_of(a, first, bytes);

    const bool is_element = c_is(n, C_UNARY, "&") && first->kind == C_SUBSCRIPT;
    const bool adds = c_is(n, C_BINARY, "+") || c_is(n, C_BINARY, "-");
    if (!is_element && !(adds && (n->type.rank || (is_wide && !first->type.rank))))
        return (c_sum){n, c_node_long_number(a, n, 0)};
    const c_node *const *operands = is_element ? first->children : n->children;
    const int own = operands[1]->type.rank != 0;
    const c_sum inner = sum_of(a, operands[own], bytes);
    return (c_sum){inner.root, plus(a, inner.offset, is_element ? "+" : n->text, operands[!own])};
}

c_sum c_as_sum(arena *a, const c_node *n)
{
    return sum_of(a, n, n->type.bytes);
}

const c_node *c_moved_by(arena *a, const c_node *value, const c_node *offset)
{
    if (value->type.rank)
        return c_node_make(a, value, C_BINARY, "+", value, offset, NULL);
    return c_node_converted(a, plus(a, value, "+", offset), &value->type);
}

const c_node *c_passes_so_far(const scop *s, const c_node *loop)
{
    const c_node *index = loop->children[0]->children[0], *start = loop->children[0]->children[1];
    const int64_t step = c_step_of(s, loop->children[2], index->symbol);
    start = c_node_converted(s->arena, start, &index->type);
    if (!step || c_node_mentions(start, index->symbol))
        return NULL;
    const c_node *gone = step > 0 ? plus(s->arena, index, "-", start) : plus(s->arena, start, "-", index);
    return abs64(step) == 1 ? gone : c_node_long(s->arena, "/", gone, c_node_long_number(s->arena, loop, abs64(step)));
}

/* What the expression gains when the index gains 1. That no cast wraps around is proved with the loop's domain. */
static bool slope_of(const scop *s, const c_node *n, const c_symbol *index, int64_t *slope)
{
    *slope = n->symbol == index;
    if (*slope || !c_node_mentions(n, index))
        return true;
    if (n->type.kind != C_TYPE_INTEGER || n->type.rank)
        return false;
    if (n->kind == C_CAST)
        return slope_of(s, n->children[0], index, slope);

    int64_t other;
    if (c_is(n, C_BINARY, "+") || c_is(n, C_BINARY, "-"))
        return slope_of(s, n->children[0], index, slope) && slope_of(s, n->children[1], index, &other) &&
               checked_add(*slope, *n->text == '+' ? other : -other, slope);
    const int own = n->count == 2 && c_node_mentions(n->children[1], index);
    return c_is(n, C_BINARY, "*") && slope_of(s, n->children[own], index, slope) &&
           c_index_constant(s, n->children[!own], &other) && checked_mul(*slope, other, slope);
}

bool c_divides_by_variable(const c_node *n)
{
    for (int k = 0; k < n->count; k++)
        if (c_divides_by_variable(n->children[k]))
            return true;
    return (c_is(n, C_BINARY, "/") || c_is(n, C_BINARY, "%")) && n->children[1]->kind != C_NUMBER;
}

/* Without the choice it is a polynomial in the sizes, which size-generic kernels need. */
static const c_node *at_least(scop *s, const c_node *count, int64_t least)
{
    const c_node *floor = c_node_long_number(s->arena, count, least), *test = c_node_test(s->arena, ">=", count, floor);
    int64_t given;
    if (!c_value_of_sizes(s, count, &given) || given < least || c_divides_by_variable(count))
        return c_node_make(s->arena, floor, C_CONDITIONAL, "", test, count, floor);
    scop_assume(s, test, true);
    return count;
}

const c_node *c_pass_count(scop *s, const c_node *loop)
{
    arena *a = s->arena;
    const c_node *index = loop->children[0]->children[0], *test = loop->children[1];
    const c_node *start = c_node_converted(a, loop->children[0]->children[1], &index->type);
    if (!c_node_compares(test))
        test = c_node_test(a, "!=", test, c_node_long_number(a, test, 0));
    const c_node *low = test->children[0], *high = test->children[1];
    int64_t rise, fall, closing;
    if (*test->text == '=' || low->type.kind != C_TYPE_INTEGER || high->type.kind != C_TYPE_INTEGER || low->type.rank ||
        high->type.rank || !slope_of(s, low, index->symbol, &rise) || !slope_of(s, high, index->symbol, &fall) ||
        !checked_add(rise, -fall, &closing) ||
        !checked_mul(closing, c_step_of(s, loop->children[2], index->symbol), &closing))
        return NULL;

    /* Each pass takes `closing` off the gap between the two sides. */
    const bool is_reversed = *test->text == '>' || (*test->text == '!' && closing < 0);
    closing = is_reversed ? -closing : closing;
    if (closing <= 0)
        return NULL;
    const c_node *gap =
        c_node_replaced(a, is_reversed ? plus(a, low, "-", high) : plus(a, high, "-", low), index, start);
    const int64_t slack = closing - 1 + (*test->text != '!' && test->text[1] == '=');
    const c_node *count = plus(a, gap, "+", c_node_long_number(a, loop, slack));
    if (closing > 1)
        count = c_node_long(a, "/", count, c_node_long_number(a, loop, closing));
    return at_least(s, count, loop->is_postfix);
}
