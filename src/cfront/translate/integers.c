#include "cfront/translate/integers.h"

#include "cfront/scop/guess.h"
#include "cfront/scop/index.h"

#include <float.h>
#include <math.h>
#include <string.h>

c_range c_range_of_type(const c_type *type)
{
    const double count = strcmp(type->element, "_Bool") == 0 ? 2 : ldexp(1, 8 * type->bytes);
    return type->is_unsigned ? (c_range){0, count - 1} : (c_range){-count / 2, (count / 2) - 1};
}

bool c_range_is_within(c_range part, c_range whole)
{
    return part.low >= whole.low && part.high <= whole.high;
}

static double magnitude(c_range range)
{
    return fmax(-range.low, range.high);
}

bool c_range_fits_double(c_range range)
{
    return magnitude(range) < ldexp(1, DBL_MANT_DIG - 1);
}

static c_range range_of_name(const scop *s, const c_statement *st, const c_node *n)
{
    isl_pw_aff *function =
        s->symbols ? NULL : c_index((c_place){s, st->depth ? st->loops[st->depth - 1] : NULL, NULL}, n);
    affine form;
    interval range;
    if (function && c_affine_of(function, &form) && set_range(st->domain, &form, &range))
        return (c_range){(double)range.low, (double)range.high};
    return c_range_of_type(&n->type);
}

static c_range product_of(c_range x, c_range y)
{
    const double corners[] = {x.low * y.low, x.low * y.high, x.high * y.low, x.high * y.high};
    return (c_range){fmin(fmin(corners[0], corners[1]), fmin(corners[2], corners[3])),
                     fmax(fmax(corners[0], corners[1]), fmax(corners[2], corners[3]))};
}

static c_range range_of_operation(const c_node *n, c_range x, c_range y)
{
    const char sign = n->text[0];
    const bool is_natural = x.low >= 0 && y.low >= 0;
    if (sign == '+' || sign == '-')
        return sign == '+' ? (c_range){x.low + y.low, x.high + y.high} : (c_range){x.low - y.high, x.high - y.low};
    if (sign == '*' || (sign == '<' && y.low >= 0 && y.high < 64))
        return product_of(x, sign == '*' ? y : (c_range){exp2(y.low), exp2(y.high)});
    if (sign == '>' && y.low >= 0 && y.high < 64)
        return (c_range){floor(fmin(x.low, 0) / exp2(y.low)), floor(fmax(x.high, 0) / exp2(y.low))};
    if (sign == '/' || sign == '%') {
        const double most = sign == '/' ? floor(magnitude(x) / fmax(y.low, 1)) : fmin(magnitude(x), magnitude(y));
        return (c_range){is_natural ? 0 : -most, most};
    }
    return sign == '&' && y.low >= 0 ? (c_range){0, y.high} : c_range_of_type(&n->type);
}

c_range c_unwrapped_range(const scop *s, const c_statement *st, const c_node *n)
{
    if (n->kind == C_NUMBER)
        return (c_range){n->real, n->real};
    if (n->kind == C_NAME)
        return range_of_name(s, st, n);
    if (c_node_compares(n) || c_is(n, C_UNARY, "!") || c_is(n, C_BINARY, "&&") || c_is(n, C_BINARY, "||"))
        return (c_range){0, 1};

    const bool is_sign = c_is(n, C_UNARY, "-") || c_is(n, C_UNARY, "+");
    bool is_known = n->kind == C_BINARY || n->kind == C_CONDITIONAL || n->kind == C_CAST || is_sign;
    for (int k = n->kind == C_CONDITIONAL; k < n->count; k++)
        is_known = is_known && n->children[k]->type.kind == C_TYPE_INTEGER && !n->children[k]->type.rank;
    if (!is_known)
        return c_range_of_type(&n->type);

    const c_range last = c_range_of(s, st, n->children[n->count - 1]);
    if (n->count == 1)
        return c_is(n, C_UNARY, "-") ? (c_range){-last.high, -last.low} : last;
    const c_range first = c_range_of(s, st, n->children[n->count - 2]);
    return n->kind == C_BINARY ? range_of_operation(n, first, last)
                               : (c_range){fmin(first.low, last.low), fmax(first.high, last.high)};
}

/* Signed arithmetic may not overflow. */
c_range c_range_of(const scop *s, const c_statement *st, const c_node *n)
{
    const c_range own = c_unwrapped_range(s, st, n), all = c_range_of_type(&n->type);
    if (!n->type.is_unsigned && n->kind == C_BINARY)
        return (c_range){fmax(own.low, all.low), fmin(own.high, all.high)};
    return c_range_is_within(own, all) ? own : all;
}

static bool is_zero(const expr *e)
{
    return e->kind == EXPR_NUMBER && e->number == 0;
}

const expr *c_choice(arena *a, const expr *test, const expr *then, const expr *otherwise)
{
    const expr *first = expr_binary(a, EXPR_WHEN, test, then);
    const expr *second = expr_binary(a, EXPR_WHEN, expr_binary(a, EXPR_EQUAL, test, expr_number(a, 0)), otherwise);
    return is_zero(otherwise) ? first : is_zero(then) ? second : expr_binary(a, EXPR_ADD, first, second);
}

static const expr *with_number(arena *a, expr_kind kind, const expr *e, double number)
{
    return expr_binary(a, kind, e, expr_number(a, number));
}

/* floor(max(e, 0)) - floor(max(-e, 0)) */
const expr *c_truncated(arena *a, const expr *e)
{
    const expr *above = with_number(a, EXPR_MAX, e, 0),
               *below = with_number(a, EXPR_MAX, expr_unary(a, EXPR_NEGATE, e), 0);
    return expr_binary(a, EXPR_SUBTRACT, expr_unary(a, EXPR_FLOOR, above), expr_unary(a, EXPR_FLOOR, below));
}

const expr *c_wrapped(arena *a, const expr *e, c_range values, c_range to)
{
    const double length = to.high - to.low + 1;
    if (c_range_is_within(values, to))
        return e;
    if (!c_range_fits_double(values) || !c_range_fits_double(to))
        return NULL;

    /* One comparison keeps the nest in integers. */
    const expr *turns =
        expr_unary(a, EXPR_FLOOR, with_number(a, EXPR_MULTIPLY, with_number(a, EXPR_SUBTRACT, e, to.low), 1 / length));
    if (c_range_is_within(values, (c_range){to.low - length, to.high}))
        turns = expr_unary(a, EXPR_NEGATE, with_number(a, EXPR_LESS, e, to.low));
    else if (c_range_is_within(values, (c_range){to.low, to.high + length}))
        turns = with_number(a, EXPR_GREATER, e, to.high);
    return expr_binary(a, EXPR_SUBTRACT, e, with_number(a, EXPR_MULTIPLY, turns, length));
}

const expr *c_real_as_int(arena *a, const expr *e)
{
    const expr *fits = with_number(a, EXPR_LESS, expr_unary(a, EXPR_ABS, e), -(double)INT32_MIN);
    return c_choice(a, fits, c_truncated(a, e), expr_number(a, INT32_MIN));
}

/* A quotient of integers below 2^53 never rounds up to the next whole number. */
const expr *c_integer_operation(arena *a, const char *sign, const expr *left, c_range values, const expr *right,
                                c_range divisors)
{
    if (*sign == '/' || *sign == '%') {
        const expr *ratio = expr_binary(a, EXPR_DIVIDE, left, right);
        const expr *quotient =
            values.low >= 0 && divisors.low >= 0 ? expr_unary(a, EXPR_FLOOR, ratio) : c_truncated(a, ratio);
        return *sign == '/' ? quotient
                            : expr_binary(a, EXPR_SUBTRACT, left, expr_binary(a, EXPR_MULTIPLY, quotient, right));
    }
    if (right->kind != EXPR_NUMBER || right->number < 0)
        return NULL;
    if (*sign == '&')
        return frexp(right->number + 1, &(int){0}) == 0.5 ? c_wrapped(a, left, values, (c_range){0, right->number})
                                                          : NULL;
    if (!strchr("<>", *sign) || right->number >= DBL_MANT_DIG)
        return NULL;
    const expr *scaled = with_number(a, EXPR_MULTIPLY, left, exp2(*sign == '<' ? right->number : -right->number));
    return *sign == '<' ? scaled : expr_unary(a, EXPR_FLOOR, scaled);
}

static bool calls_function(const c_node *n)
{
    for (int k = 0; k < n->count; k++)
        if (calls_function(n->children[k]))
            return true;
    return n->kind == C_CALL && n->type.kind == C_TYPE_REAL;
}

/* Outside its subscripts, and other than among sizes. */
static bool divides_integers(const scop *s, const c_node *n)
{
    if (n->kind == C_SUBSCRIPT || c_is(n, C_UNARY, "*") || c_value_of_sizes(s, n, &(int64_t){0}))
        return false;
    for (int k = 0; k < n->count; k++)
        if (divides_integers(s, n->children[k]))
            return true;
    return n->type.kind == C_TYPE_INTEGER &&
           (c_is(n, C_BINARY, "/") || c_is(n, C_BINARY, "%") || c_is(n, C_BINARY, ">>") || c_is(n, C_BINARY, "&"));
}

static bool is_byte(const c_node *n)
{
    return n->kind == C_CAST ? is_byte(n->children[0]) : n->type.bytes == 1;
}

bool c_integers_slow_kernels(const scop *s, const c_statement *st)
{
    if (!st->value || calls_function(st->value))
        return false;
    if (st->target->type.kind == C_TYPE_REAL)
        return divides_integers(s, st->value);

    /* A dot product of bytes runs in floats, 2 to 4 times as fast. */
    const c_node *term = st->term;
    if (term && st->depth && c_is(term, C_BINARY, "*") && is_byte(term->children[0]) && is_byte(term->children[1]))
        return c_node_mentions(st->target, st->loops[st->depth - 1]->iterator->symbol);
    return st->value->kind != C_NUMBER &&
           !(st->value->kind == C_SUBSCRIPT && st->value->type.bytes == st->target->type.bytes);
}
