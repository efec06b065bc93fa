#include "cfront/translate/precision.h"

#include "loopnest/operations.h"

#include <float.h>
#include <math.h>

static const int64_t MAX_WHOLE_FLOAT = INT64_C(1) << FLT_MANT_DIG;

/* Whether one term of the sum is always 0 or NaN, as in the two that statement_nest.c builds:
 *   when(t, x) + when(t == 0, y)        x + when(y != y, y) */
static bool is_choice(const expr *e)
{
    if (e->kind != EXPR_ADD || e->operand[1]->kind != EXPR_WHEN)
        return false;

    const expr *first = e->operand[0], *test = e->operand[1]->operand[0];
    if (test->kind == EXPR_NOT_EQUAL)
        return test->operand[0] == test->operand[1];
    return test->kind == EXPR_EQUAL && first->kind == EXPR_WHEN && test->operand[0] == first->operand[0];
}

static bool never_rounds(const expr *e)
{
    return expr_has(e->kind, OP_EXACT) || is_choice(e);
}

/* Whether a float holds each of its values. */
static bool is_float(const nest *n, const expr *e)
{
    if (e->kind == EXPR_NUMBER)
        return (float)e->number == e->number || isnan(e->number);
    if (e->kind == EXPR_READ) {
        const dtype type = n->references[e->reference].value->array->type;
        return type == DTYPE_F32 || type == DTYPE_I8 || type == DTYPE_I16;
    }
    if (e->kind == EXPR_INDEX) {
        const interval range = affine_range(e->index, n);
        return range.low >= -MAX_WHOLE_FLOAT && range.high <= MAX_WHOLE_FLOAT;
    }
    if (e->kind == EXPR_F32 || expr_has(e->kind, OP_COMPARISON))
        return true;

    bool is = never_rounds(e);
    for (int k = e->kind == EXPR_WHEN; is && k < expr_operand_count(e->kind); k++)
        is = is_float(n, e->operand[k]);
    return is;
}

const expr *c_rounded(arena *a, const nest *n, const expr *e)
{
    if (e->kind == EXPR_NUMBER)
        return expr_number(a, (float)e->number);
    return is_float(n, e) ? e : expr_unary(a, EXPR_F32, e);
}

/* A sum, product, quotient or root of floats that is rounded to double and then to float is the float operation's own
 * result, since 53 >= 2 * 24 + 2 (Figueroa, 1995). Other functions are as near to it as libraries are to each other. */
static bool runs_in_f32(const nest *n, const expr *e)
{
    const bool is_rounded = e->kind == EXPR_F32;
    if (is_rounded)
        e = e->operand[0];
    if (!expr_operand_count(e->kind))
        return is_float(n, e);

    bool runs = is_rounded || never_rounds(e);
    for (int k = 0; runs && k < expr_operand_count(e->kind); k++)
        runs = runs_in_f32(n, e->operand[k]);
    return runs;
}

const expr *c_without_conversions(arena *a, const expr *e)
{
    if (e->kind == EXPR_F32)
        return c_without_conversions(a, e->operand[0]);

    expr *copy = ARENA_COPY(a, e, 1);
    for (int k = 0; k < expr_operand_count(e->kind); k++)
        copy->operand[k] = c_without_conversions(a, e->operand[k]);
    return copy;
}

/* Each f32 read is marked, and not only the whole, so that every derivative and part of it is in f64 too. */
static const expr *widened(arena *a, const nest *n, const expr *e)
{
    if (e->kind == EXPR_READ && is_float(n, e))
        return expr_unary(a, EXPR_F64, e);

    expr *copy = ARENA_COPY(a, e, 1);
    for (int k = 0; k < expr_operand_count(e->kind); k++)
        copy->operand[k] = widened(a, n, e->operand[k]);
    return copy;
}

const expr *c_body_in_one_type(arena *a, const nest *n, const expr *e)
{
    if (n->references[0].value->array->type == DTYPE_F64)
        return e;

    const bool stores_floats = n->references[0].value->array->type == DTYPE_F32 && !n->accumulates;
    const expr *stored = stores_floats ? c_rounded(a, n, e) : e;
    if (runs_in_f32(n, stored))
        return c_without_conversions(a, stored);

    nest wide = *n;
    wide.body = widened(a, n, e->kind == EXPR_F32 && stores_floats ? e->operand[0] : e);
    return nest_compute_type(&wide) == DTYPE_F64 ? wide.body : expr_unary(a, EXPR_F64, wide.body);
}
