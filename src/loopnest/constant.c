#include "loopnest/constant.h"

#include "base/integer.h"

#include <math.h>

bool constant_len(scope *s, const node *index, int64_t *extent)
{
    const char *name = index->name->text;
    const index_meaning *m = scope_index(s, index->name);
    if (m->kind == DEFINED_CONST)
        return SCOPE_FAIL(s, index->at, "'%s' is a const, not an index", name);
    if (m->extent < 0 && !s->given->default_extent)
        return SCOPE_FAIL(s, index->at, "'%s' has no extent: write `size %s = ...` before this, or pass %s=...", name,
                          name, name);
    *extent = m->extent < 0 ? s->given->default_extent : m->extent;
    return true;
}

static bool evaluate(scope *s, const node *n, bool rounds_down, number *result)
{
    if (n->kind == NODE_NUMBER) {
        *result = n->number;
        return true;
    }
    if (n->kind == NODE_NAME && scope_index(s, n->name)->kind == DEFINED_CONST) {
        *result = scope_index(s, n->name)->number;
        return true;
    }
    if (n->kind == NODE_NAME || n->kind == NODE_LEN) {
        int64_t extent;
        if (!constant_len(s, n->kind == NODE_LEN ? n->children[0] : n, &extent))
            return false;
        *result = number_of_integer(extent);
        return true;
    }
    if (n->kind != NODE_OPERATION)
        return SCOPE_FAIL(s, n->at, "'%s' is not a constant: only numbers, consts and sizes can stand here",
                          scope_quote(s, n));
    number x, y = {0};
    if (!evaluate(s, n->children[0], rounds_down, &x) ||
        (n->count > 1 && !evaluate(s, n->children[1], rounds_down, &y)))
        return false;
    if (n->operation == EXPR_DIVIDE && y.real == 0)
        return SCOPE_FAIL(s, n->at, "'%s' divides by zero", scope_quote(s, n));
    *result = n->operation == EXPR_DIVIDE && rounds_down ? number_divide_down(x, y) : number_apply(n->operation, x, y);
    return !isnan(result->real) || SCOPE_FAIL(s, n->at, "'%s' is not a number", scope_quote(s, n));
}

bool constant_number(scope *s, const node *n, number *result)
{
    return evaluate(s, n, false, result);
}

static bool is_too_large(number x)
{
    return x.integral ? abs64(x.integer) > NEST_MAX_MAGNITUDE : fabs(x.real) > 0x1p53;
}

bool constant_check_extent(scope *s, position at, const char *what, number extent)
{
    if (extent.real > 0 && is_too_large(extent))
        return DIAG_FAIL(s->diag, HBLTILE_UNSUPPORTED, at, "the extent '%s' is past the limit of 2^56", what);
    return (extent.integral && extent.integer >= 0) ||
           SCOPE_FAIL(s, at, "the extent '%s' is %s; it must be a whole number, 0 or more", what,
                      number_print(s->arena, extent.real));
}

bool constant_extent(scope *s, const node *n, int64_t *extent)
{
    number result;
    if (!evaluate(s, n, true, &result) || !constant_check_extent(s, n->at, scope_quote(s, n), result))
        return false;
    *extent = result.integer;
    return true;
}

/* An index in the subscript, or NULL. */
static const node *some_index(scope *s, const node *n)
{
    if (n->kind == NODE_NAME)
        return scope_index(s, n->name)->kind == DEFINED_CONST ? NULL : n;
    for (int k = 0; n->kind == NODE_OPERATION && k < n->count; k++) {
        const node *index = some_index(s, n->children[n->count - 1 - k]); /* chains are deep on their left */
        if (index)
            return index;
    }
    return NULL;
}

static bool refuse_large_subscript(scope *s, const node *n)
{
    return DIAG_FAIL(s->diag, HBLTILE_UNSUPPORTED, n->at, "the subscript '%s' goes past the limit of 2^56",
                     scope_quote(s, n));
}

/* Multiplies `factor` by a part of a subscript that has no index. */
static bool scale(scope *s, const node *n, int64_t *factor)
{
    number x;
    if (!constant_number(s, n, &x))
        return false;
    if (!x.integral && !is_too_large(x))
        return SCOPE_FAIL(s, n->at, "a subscript needs whole numbers, but '%s' is %s", scope_quote(s, n),
                          number_print(s->arena, x.real));
    return (!is_too_large(x) && checked_mul(*factor, x.integer, factor) && !is_too_large(number_of_integer(*factor))) ||
           refuse_large_subscript(s, n);
}

static bool add_within_limit(scope *s, const node *n, int64_t term, int64_t *sum)
{
    *sum += term;
    return abs64(*sum) <= NEST_MAX_MAGNITUDE || refuse_large_subscript(s, n);
}

static bool add_multiple(scope *s, const node *n, int64_t factor, affine *sum)
{
    if (!some_index(s, n))
        return scale(s, n, &factor) && add_within_limit(s, n, factor, &sum->constant);
    if (n->kind == NODE_NAME)
        return add_within_limit(s, n, factor, &sum->coefficient[scope_index(s, n->name)->loop]);
    const node *left = n->children[0], *right = n->children[n->count - 1];
    if (n->operation == EXPR_NEGATE)
        return add_multiple(s, left, -factor, sum);
    if (n->operation == EXPR_ADD || n->operation == EXPR_SUBTRACT)
        return add_multiple(s, left, factor, sum) &&
               add_multiple(s, right, n->operation == EXPR_ADD ? factor : -factor, sum);
    if (n->operation != EXPR_MULTIPLY)
        return SCOPE_FAIL(s, n->at,
                          "the subscript '%s' is not affine: an index may only be added, or multiplied by a "
                          "whole number",
                          scope_quote(s, n));
    if (!some_index(s, right))
        return scale(s, right, &factor) && add_multiple(s, left, factor, sum);
    if (!some_index(s, left))
        return scale(s, left, &factor) && add_multiple(s, right, factor, sum);
    return SCOPE_FAIL(s, n->at,
                      "the subscript '%s' is not affine: it multiplies the indices '%s' and '%s'. For a number, "
                      "declare a const or write len(...)",
                      scope_quote(s, n), some_index(s, left)->name->text, some_index(s, right)->name->text);
}

bool constant_subscript(scope *s, const node *n, const nest *draft, affine *result)
{
    *result = (affine){0};
    if (!add_multiple(s, n, 1, result))
        return false;
    int64_t reach = abs64(result->constant);
    for (int l = 0; l < draft->loop_count; l++)
        reach =
            saturating_add(reach, saturating_mul(abs64(result->coefficient[l]), max64(draft->loops[l].extent - 1, 0)));
    return reach <= NEST_MAX_MAGNITUDE || refuse_large_subscript(s, n);
}
