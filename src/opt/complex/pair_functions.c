/* The formulas are those of Kahan, Branch cuts for complex elementary functions (1987), and of Smith, Algorithm 116
 * (1962), for the quotient. Kernels have no branches, so both sides of each choice are computed. */
#include "opt/complex/pair.h"

#include <assert.h>
#include <math.h>

#define NUMBER(x) expr_number(s->arena, (x))
#define APPLY(kind, x) expr_unary(s->arena, EXPR_##kind, (x))
#define JOIN(x, kind, y) expr_binary(s->arena, EXPR_##kind, (x), (y))
#define ADD(x, y) JOIN(x, ADD, y)
#define SUBTRACT(x, y) JOIN(x, SUBTRACT, y)
#define MULTIPLY(x, y) JOIN(x, MULTIPLY, y)
#define DIVIDE(x, y) JOIN(x, DIVIDE, y)
#define SQUARE(x) JOIN(x, POWER, NUMBER(2))

typedef struct {
    double large, small;     /* between them, a sum of two squares is in range */
    double shrinks, grows;   /* powers of 4 that bring every other number between them */
    double huge;             /* the largest power of 2 that can be doubled */
    double largest_exponent; /* of which exp is finite, rounded down */
} range;

static const range *range_of(dtype type)
{
    static const range narrow = {0x1p60, 0x1p-50, 0x1p-70, 0x1p100, 0x1p126, 88};
    static const range wide = {0x1p500, 0x1p-500, 0x1p-600, 0x1p600, 0x1p1022, 709};
    return type == DTYPE_F32 ? &narrow : &wide;
}

static pair complex_of(const expr *re, const expr *im)
{
    return (pair){re, im, true, NULL};
}

/* A second derivative of a whole formula would be too long, so it is then computed in stages. */
static const expr *stage(splitter *s, const expr *x)
{
    return s->order > 1 ? splitter_shortened(s, pair_of_real(x)).re : x;
}

static const expr *choice(splitter *s, const expr *test, const expr *chosen, const expr *otherwise)
{
    return ADD(JOIN(test, WHEN, chosen), JOIN(JOIN(test, EQUAL, NUMBER(0)), WHEN, otherwise));
}

static const expr *clamped(splitter *s, const expr *x, double limit)
{
    return JOIN(JOIN(x, MIN, NUMBER(limit)), MAX, NUMBER(-limit));
}

static const expr *larger_part(splitter *s, pair z)
{
    return JOIN(APPLY(ABS, z.re), MAX, APPLY(ABS, z.im));
}

/* z times `scale`, which is exact, and the sum of the squares of that. */
typedef struct {
    pair z;
    const expr *scale, *squares;
    const expr *is_large, *is_small;
} scaled;

static scaled scaled_of(splitter *s, pair z)
{
    const range *r = range_of(s->type);
    const expr *size = larger_part(s, z);
    scaled made = {.is_large = JOIN(size, GREATER, NUMBER(r->large)), .is_small = JOIN(size, LESS, NUMBER(r->small))};
    made.scale = JOIN(JOIN(JOIN(made.is_large, EQUAL, NUMBER(0)), MAX, NUMBER(r->shrinks)), MAX,
                      JOIN(made.is_small, WHEN, NUMBER(r->grows)));
    made.scale = stage(s, made.scale);
    made.z = complex_of(MULTIPLY(z.re, made.scale), MULTIPLY(z.im, made.scale));
    made.squares = pair_squared_size(s->arena, made.z);
    return made;
}

const expr *pair_size(splitter *s, pair z)
{
    if (!z.re || !z.im)
        return APPLY(ABS, z.im ? z.im : pair_filled(s->arena, z).re);
    const scaled in_range = scaled_of(s, z);
    return DIVIDE(APPLY(SQRT, in_range.squares), in_range.scale);
}

pair pair_divide(splitter *s, pair z, pair w)
{
    if (!w.im)
        return pair_each(s->arena, EXPR_DIVIDE, (pair){z.re, z.im, z.is_complex || w.is_complex, z.both},
                         pair_filled(s->arena, w).re, false);
    if (!w.re)
        return pair_each(s->arena, EXPR_DIVIDE, pair_negate(s->arena, pair_times_i(s->arena, z)), w.im, false);

    /* Where the imaginary part of w is the larger, both numbers are mirrored in the diagonal, which conjugates. */
    z = pair_filled(s->arena, z);
    const expr *is_straight = JOIN(APPLY(ABS, w.re), GREATER_EQUAL, APPLY(ABS, w.im));
    const expr *p = choice(s, is_straight, w.re, w.im), *q = choice(s, is_straight, w.im, w.re);
    const expr *ratio = stage(s, DIVIDE(q, ADD(p, JOIN(p, EQUAL, NUMBER(0)))));

    /* Each of the sums is at most twice its larger term. */
    const expr *is_huge =
        JOIN(JOIN(larger_part(s, z), MAX, larger_part(s, w)), GREATER, NUMBER(range_of(s->type)->huge));
    const expr *scale = SUBTRACT(NUMBER(1), MULTIPLY(NUMBER(0.5), is_huge));
    const expr *u = stage(s, MULTIPLY(choice(s, is_straight, z.re, z.im), scale));
    const expr *v = stage(s, MULTIPLY(choice(s, is_straight, z.im, z.re), scale));
    const expr *divisor = stage(s, ADD(MULTIPLY(p, scale), MULTIPLY(MULTIPLY(q, scale), ratio)));
    const expr *sign = SUBTRACT(MULTIPLY(NUMBER(2), is_straight), NUMBER(1));
    return complex_of(DIVIDE(ADD(u, MULTIPLY(v, ratio)), divisor),
                      MULTIPLY(sign, DIVIDE(SUBTRACT(v, MULTIPLY(u, ratio)), divisor)));
}

static pair square_root(splitter *s, pair z)
{
    const scaled in_range = scaled_of(s, z);
    const expr *is_right = JOIN(z.re, GREATER_EQUAL, NUMBER(0));
    const expr *distance = MULTIPLY(SUBTRACT(MULTIPLY(NUMBER(2), is_right), NUMBER(1)), in_range.z.re);
    const expr *mean = MULTIPLY(NUMBER(0.5), ADD(distance, APPLY(SQRT, in_range.squares)));
    const expr *larger = stage(s, DIVIDE(APPLY(SQRT, mean), APPLY(SQRT, in_range.scale)));
    const expr *smaller =
        stage(s, DIVIDE(z.im, ADD(MULTIPLY(NUMBER(2), larger), JOIN(larger_part(s, z), EQUAL, NUMBER(0)))));

    const expr *is_below = JOIN(ADD(z.im, DIVIDE(NUMBER(1), z.im)), LESS, NUMBER(0)); /* -0 is, too */
    const expr *sign = SUBTRACT(NUMBER(1), MULTIPLY(NUMBER(2), is_below));
    return complex_of(choice(s, is_right, larger, MULTIPLY(sign, smaller)),
                      choice(s, is_right, smaller, MULTIPLY(sign, larger)));
}

/* e^x may overflow where its product with a sine does not, so it is applied in two halves. */
static pair exponential(splitter *s, pair z)
{
    if (!z.im)
        return complex_of(APPLY(EXP, pair_filled(s->arena, z).re), NULL);
    const pair turn = complex_of(APPLY(COS, z.im), APPLY(SIN, z.im));
    if (!z.re)
        return turn;

    const expr *half = APPLY(EXP, JOIN(MULTIPLY(NUMBER(0.5), z.re), MIN, NUMBER(range_of(s->type)->largest_exponent)));
    return complex_of(MULTIPLY(MULTIPLY(half, turn.re), half), MULTIPLY(MULTIPLY(half, turn.im), half));
}

static pair exponential_less_one(splitter *s, pair z)
{
    const pair whole = exponential(s, z);
    const expr *is_near = JOIN(z.re, LESS, NUMBER(1));
    const expr *versine = MULTIPLY(NUMBER(2), SQUARE(APPLY(SIN, MULTIPLY(NUMBER(0.5), z.im))));
    const expr *near = SUBTRACT(MULTIPLY(APPLY(EXPM1, z.re), APPLY(COS, z.im)), versine);
    return complex_of(choice(s, is_near, near, SUBTRACT(whole.re, NUMBER(1))), whole.im);
}

/* `excess` is the real part of z less 1, which the caller may know to more digits. */
static pair logarithm(splitter *s, pair z, const expr *excess)
{
    const range *r = range_of(s->type);
    const scaled in_range = scaled_of(s, z);
    const expr *shift =
        ADD(MULTIPLY(in_range.is_large, NUMBER(log(r->shrinks))), MULTIPLY(in_range.is_small, NUMBER(log(r->grows))));
    const expr *far = stage(s, SUBTRACT(MULTIPLY(NUMBER(0.5), APPLY(LOG, in_range.squares)), shift));

    const expr *beyond_circle = stage(s, ADD(MULTIPLY(excess, ADD(z.re, NUMBER(1))), SQUARE(z.im)));
    const expr *near = MULTIPLY(NUMBER(0.5), APPLY(LOG1P, beyond_circle));
    const expr *is_near = JOIN(APPLY(ABS, beyond_circle), LESS, NUMBER(0.5));
    return complex_of(choice(s, is_near, near, far), JOIN(z.im, ATAN2, z.re));
}

static pair logarithm_of_one_plus(splitter *s, pair z)
{
    return logarithm(s, complex_of(ADD(NUMBER(1), z.re), z.im), z.re);
}

/* sinh or cosh. With s and c the sinh and cosh of x/2, sinh x = 2 s c and cosh x = 1 + 2 s s. */
static pair hyperbolic(splitter *s, pair z, bool is_sine)
{
    const expr *half = clamped(s, MULTIPLY(NUMBER(0.5), z.re), range_of(s->type)->largest_exponent);
    const expr *sh = APPLY(SINH, half), *twice = MULTIPLY(NUMBER(2), sh);
    const expr *sine = APPLY(SIN, z.im), *cosine = APPLY(COS, z.im);
    const expr *odd = is_sine ? cosine : sine, *even = is_sine ? sine : cosine;
    const expr *by_sinh = MULTIPLY(MULTIPLY(odd, twice), APPLY(COSH, half));
    const expr *by_cosh = ADD(even, MULTIPLY(MULTIPLY(even, twice), sh));
    return is_sine ? complex_of(by_sinh, by_cosh) : complex_of(by_cosh, by_sinh);
}

static pair hyperbolic_tangent(splitter *s, pair z)
{
    const expr *x = clamped(s, z.re, range_of(s->type)->largest_exponent / 2);
    const expr *sh = APPLY(SINH, x), *cosine = APPLY(COS, z.im);
    const expr *divisor = ADD(SQUARE(sh), SQUARE(cosine));
    return complex_of(DIVIDE(MULTIPLY(sh, APPLY(COSH, x)), divisor),
                      DIVIDE(MULTIPLY(APPLY(SIN, z.im), cosine), divisor));
}

static pair over_i(splitter *s, pair z)
{
    return pair_negate(s->arena, pair_times_i(s->arena, z));
}

/* atan z = (log(1 + i z) - log(1 - i z)) / 2i */
static pair arc_tangent(splitter *s, pair turned)
{
    const pair difference = pair_subtract(s->arena, logarithm_of_one_plus(s, turned),
                                          logarithm_of_one_plus(s, pair_negate(s->arena, turned)));
    return pair_multiply(s->arena, pair_of_real(NUMBER(0.5)), over_i(s, difference));
}

pair pair_function(splitter *s, expr_kind kind, pair z)
{
    if (kind == EXPR_EXP)
        return exponential(s, z);

    z = pair_filled(s->arena, z);
    const pair turned = pair_times_i(s->arena, z);
    switch (kind) {
    case EXPR_SQRT:
        return square_root(s, z);
    case EXPR_EXPM1:
        return exponential_less_one(s, z);
    case EXPR_LOG:
        return logarithm(s, z, SUBTRACT(z.re, NUMBER(1)));
    case EXPR_LOG1P:
        return logarithm_of_one_plus(s, z);
    case EXPR_SINH:
    case EXPR_COSH:
        return hyperbolic(s, z, kind == EXPR_SINH);
    case EXPR_TANH:
        return hyperbolic_tangent(s, z);
    case EXPR_SIN:
        return over_i(s, hyperbolic(s, turned, true));
    case EXPR_COS:
        return hyperbolic(s, turned, false);
    case EXPR_TAN:
        return over_i(s, hyperbolic_tangent(s, turned));
    default:
        assert(kind == EXPR_ATAN);
        return arc_tangent(s, turned);
    }
}
