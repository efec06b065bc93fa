#include "lang/lower/constant.h"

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

static bool apply(scope *s, const node *n, bool rounds_down, number x, number y, number *result)
{
    if (n->operation == EXPR_DIVIDE && y.real == 0)
        return SCOPE_FAIL(s, n->at, "'%s' divides by zero", scope_quote(s, n));
    *result = n->operation == EXPR_DIVIDE && rounds_down ? number_divide_down(x, y) : number_apply(n->operation, x, y);
    if (n->is_remainder)
        *result = number_apply(EXPR_SUBTRACT, x, number_apply(EXPR_MULTIPLY, number_divide_down(x, y), y));
    return !isnan(result->real) || SCOPE_FAIL(s, n->at, "'%s' is not a number", scope_quote(s, n));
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
    if (node_is_complex_constant(n))
        return SCOPE_FAIL(s, n->at, "'%s' is complex, but only real numbers can stand here", scope_quote(s, n));
    if (n->kind != NODE_OPERATION)
        return SCOPE_FAIL(s, n->at, "'%s' is not a constant: only numbers, consts and sizes can stand here",
                          scope_quote(s, n));
    number x, y = {0};
    if (!evaluate(s, n->children[0], rounds_down, &x) ||
        (n->count > 1 && !evaluate(s, n->children[1], rounds_down, &y)))
        return false;
    return apply(s, n, rounds_down, x, y, result);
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
    if (!evaluate(s, n, true, &result))
        return false;
    *extent = result.integer;
    const bool is_valid = result.integral && result.integer >= 0 && !is_too_large(result);
    return is_valid || constant_check_extent(s, n->at, scope_quote(s, n), result);
}

/* A part of a subscript: a number, which need not be whole yet, until it meets an index. */
typedef struct {
    const symbol *some_index;
    number number;
    affine form;
} subscript_part;

static bool refuse_large_subscript(scope *s, const node *n)
{
    return DIAG_FAIL(s->diag, HBLTILE_UNSUPPORTED, n->at, "the subscript '%s' goes past the limit of 2^56",
                     scope_quote(s, n));
}

static bool check_reach(scope *s, const node *n, const nest *draft, const affine *f)
{
    int64_t reach = abs64(f->constant);
    for (int l = 0; l < draft->loop_count; l++)
        reach = saturating_add(reach, saturating_mul(abs64(f->coefficient[l]), max64(draft->loops[l].extent - 1, 0)));
    return reach <= NEST_MAX_MAGNITUDE || refuse_large_subscript(s, n);
}

static bool make_affine(scope *s, const node *n, subscript_part *part)
{
    if (part->some_index)
        return true;
    if (is_too_large(part->number))
        return refuse_large_subscript(s, n);
    part->form = (affine){.constant = part->number.integer};
    return part->number.integral || SCOPE_FAIL(s, n->at, "a subscript needs whole numbers, but '%s' is %s",
                                               scope_quote(s, n), number_print(s->arena, part->number.real));
}

static bool combine_entry(int64_t *x, int64_t x_factor, int64_t y, int64_t y_factor)
{
    return checked_mul(*x, x_factor, x) && checked_mul(y, y_factor, &y) && checked_add(*x, y, x) &&
           *x >= -NEST_MAX_MAGNITUDE && *x <= NEST_MAX_MAGNITUDE;
}

/* f = f_factor * f + g_factor * g */
static bool combine(scope *s, const node *n, affine *f, int64_t f_factor, const affine *g, int64_t g_factor)
{
    bool fits = combine_entry(&f->constant, f_factor, g->constant, g_factor);
    for (int l = 0; fits && l < NEST_MAX_LOOPS; l++)
        fits = combine_entry(&f->coefficient[l], f_factor, g->coefficient[l], g_factor);
    return fits || refuse_large_subscript(s, n);
}

/* An operation with an index in one of its operands. The result replaces `x`. */
static bool apply_affine(scope *s, const node *n, subscript_part *x, subscript_part *y)
{
    expr_kind kind = n->operation;
    if (kind != EXPR_NEGATE && kind != EXPR_ADD && kind != EXPR_SUBTRACT && kind != EXPR_MULTIPLY)
        return SCOPE_FAIL(
            s, n->at, "the subscript '%s' is not affine: an index may only be added, or multiplied by a whole number",
            scope_quote(s, n));
    if (kind == EXPR_NEGATE)
        return combine(s, n, &x->form, -1, &y->form, 0);
    if (!make_affine(s, n->children[0], x) || !make_affine(s, n->children[1], y))
        return false;
    if (kind != EXPR_MULTIPLY)
        return combine(s, n, &x->form, 1, &y->form, kind == EXPR_ADD ? 1 : -1);
    if (x->some_index && y->some_index)
        return SCOPE_FAIL(s, n->at,
                          "the subscript '%s' is not affine: it multiplies the indices '%s' and '%s'. For a number, "
                          "declare a const or write len(...)",
                          scope_quote(s, n), x->some_index->text, y->some_index->text);
    return x->some_index ? combine(s, n, &x->form, y->form.constant, &y->form, 0)
                         : combine(s, n, &x->form, 0, &y->form, x->form.constant);
}

/* Splitting a loop by this factor gives its outer part a coefficient that the divisor divides. */
static void suggest_split(const nest *draft, const affine *rest, int64_t divisor, division_obstacle *obstacle)
{
    *obstacle = (division_obstacle){.is_met = true, .loop = -1};
    for (int l = 0; l < draft->loop_count; l++) {
        const int64_t factor = divisor / gcd64(divisor, abs64(rest->coefficient[l])), extent = draft->loops[l].extent;
        if (factor > 1 && extent > factor && extent % factor == 0)
            *obstacle = (division_obstacle){true, l, factor};
    }
}

/* The terms that the divisor divides go to the quotient. The division is affine if the others stay between two of its
 * multiples. */
static bool divide_affine(scope *s, const node *n, const nest *draft, subscript_part *x, subscript_part *y,
                          division_obstacle *obstacle)
{
    if (y->some_index || !y->number.integral || y->number.integer < 1 || y->number.integer > NEST_MAX_MAGNITUDE)
        return SCOPE_FAIL(s, n->at,
                          "the subscript '%s' is not affine: an index may only be divided by a positive whole number",
                          scope_quote(s, n));
    if (!check_reach(s, n, draft, &x->form))
        return false;

    const int64_t divisor = y->number.integer;
    affine quotient = {0}, rest = x->form;
    for (int l = 0; l < draft->loop_count; l++)
        if (rest.coefficient[l] % divisor == 0 || draft->loops[l].extent <= 1) {
            quotient.coefficient[l] = rest.coefficient[l] / divisor;
            rest.coefficient[l] = 0;
        }
    const interval range = affine_range(&rest, draft);
    quotient.constant = floor_div(range.low, divisor);
    if (floor_div(range.high, divisor) != quotient.constant) {
        suggest_split(draft, &rest, divisor, obstacle);
        return false;
    }
    rest.constant -= quotient.constant * divisor;
    x->form = n->is_remainder ? rest : quotient;
    return true;
}

/* `result` starts zeroed. */
static bool evaluate_subscript(scope *s, const node *n, const nest *draft, subscript_part *result,
                               division_obstacle *obstacle)
{
    if (n->kind == NODE_NAME && scope_index(s, n->name)->kind != DEFINED_CONST) {
        result->some_index = n->name;
        result->form = scope_index_form(s, n->name);
        return true;
    }
    if (n->kind != NODE_OPERATION)
        return constant_number(s, n, &result->number);
    subscript_part second = {0};
    if (!evaluate_subscript(s, n->children[0], draft, result, obstacle) ||
        (n->count > 1 && !evaluate_subscript(s, n->children[1], draft, &second, obstacle)))
        return false;
    if (!result->some_index && !second.some_index)
        return apply(s, n, false, result->number, second.number, &result->number);
    if (n->operation == EXPR_DIVIDE ? !divide_affine(s, n, draft, result, &second, obstacle)
                                    : !apply_affine(s, n, result, &second))
        return false;
    if (second.some_index)
        result->some_index = second.some_index;
    return true;
}

bool constant_subscript(scope *s, const node *n, const nest *draft, affine *result, division_obstacle *obstacle)
{
    subscript_part whole = {0};
    *obstacle = (division_obstacle){0};
    if (!evaluate_subscript(s, n, draft, &whole, obstacle) || !make_affine(s, n, &whole))
        return false;
    *result = whole.form;
    return check_reach(s, n, draft, result);
}
