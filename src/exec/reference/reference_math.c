/* Numbers are held as doubles. For + - * / and sqrt of f32 operands, rounding the f64 result gives the f32 one, since
 * 53 >= 2 * 24 + 2 (Figueroa, 1995). */
#include "exec/reference/reference_math.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define HBL_PREFIX fused_f32
#define HBL_BITS 32
#define HBL_LANES 4
#define HBL_FUSES 1
#include "codegen/runtime_math.h"

#define HBL_PREFIX fused_f64
#define HBL_BITS 64
#define HBL_LANES 2
#define HBL_FUSES 1
#include "codegen/runtime_math.h"

#define HBL_PREFIX unfused_f32
#define HBL_BITS 32
#define HBL_LANES 4
#define HBL_FUSES 0
#include "codegen/runtime_math.h"

#define HBL_PREFIX unfused_f64
#define HBL_BITS 64
#define HBL_LANES 2
#define HBL_FUSES 0
#include "codegen/runtime_math.h"

#ifdef __x86_64__
#define WITH_FMA __attribute__((target("fma")))
#else
#define WITH_FMA
#endif

#define SERIES_CASE(prefix, KIND, name)                                                                                \
    case EXPR_##KIND:                                                                                                  \
        return prefix##_##name(x);

/* The last vector repeats the last element. */
// NOLINTBEGIN(bugprone-macro-parentheses): attributes take none
#define SERIES_ROW(prefix, attributes)                                                                                 \
    attributes static inline prefix##_vector prefix##_apply(expr_kind kind, prefix##_vector x, prefix##_vector y)      \
    {                                                                                                                  \
        switch (kind) {                                                                                                \
            SERIES_CASE(prefix, EXP, exp)                                                                              \
            SERIES_CASE(prefix, LOG, log)                                                                              \
            SERIES_CASE(prefix, TANH, tanh)                                                                            \
            SERIES_CASE(prefix, SIN, sin)                                                                              \
            SERIES_CASE(prefix, COS, cos)                                                                              \
            SERIES_CASE(prefix, EXPM1, expm1)                                                                          \
            SERIES_CASE(prefix, LOG1P, log1p)                                                                          \
            SERIES_CASE(prefix, SIGMOID, sigmoid)                                                                      \
            SERIES_CASE(prefix, SOFTPLUS, softplus)                                                                    \
            SERIES_CASE(prefix, ERF, erf)                                                                              \
            SERIES_CASE(prefix, SINH, sinh)                                                                            \
            SERIES_CASE(prefix, COSH, cosh)                                                                            \
            SERIES_CASE(prefix, TAN, tan)                                                                              \
            SERIES_CASE(prefix, ATAN, atan)                                                                            \
            SERIES_CASE(prefix, FLOOR, floor)                                                                          \
            SERIES_CASE(prefix, ROUND, round)                                                                          \
        default:                                                                                                       \
            return prefix##_atan2(x, y);                                                                               \
        }                                                                                                              \
    }                                                                                                                  \
                                                                                                                       \
    attributes static void prefix##_row(expr_kind kind, int64_t count, const double *x, const double *y,               \
                                        double *results)                                                               \
    {                                                                                                                  \
        enum { LANES = sizeof(prefix##_vector) / sizeof(prefix##_scalar) };                                            \
        for (int64_t first = 0; first < count; first += LANES) {                                                       \
            prefix##_vector v = {0}, w = {0};                                                                          \
            _Pragma("GCC unroll 4") for (int lane = 0; lane < LANES; lane++)                                           \
            {                                                                                                          \
                const int64_t at = first + lane < count ? first + lane : count - 1;                                    \
                v[lane] = (prefix##_scalar)x[at];                                                                      \
                w[lane] = (prefix##_scalar)y[at];                                                                      \
            }                                                                                                          \
            v = prefix##_apply(kind, v, w);                                                                            \
            for (int lane = 0; lane < LANES && first + lane < count; lane++)                                           \
                results[first + lane] = v[lane];                                                                       \
        }                                                                                                              \
    }
// NOLINTEND(bugprone-macro-parentheses)

SERIES_ROW(fused_f32, WITH_FMA)
SERIES_ROW(fused_f64, WITH_FMA)
SERIES_ROW(unfused_f32, )
SERIES_ROW(unfused_f64, )

/* What HBL_HAS_FMA is in the kernels that this process compiles. */
static bool kernels_fuse(void)
{
#ifdef __x86_64__
    const char *target = getenv("HBLTILE_TARGET");
    return __builtin_cpu_supports("fma") && !(target && strcmp(target, "baseline") == 0);
#else
    return true;
#endif
}

reference_format reference_format_of(const nest *n)
{
    return (reference_format){.narrow = nest_compute_type(n) == DTYPE_F32, .fuses = kernels_fuse()};
}

static double rounded(bool narrow, double x)
{
    return narrow ? (float)x : x;
}

static double unrolled_power(bool narrow, double base, double exponent)
{
    if (exponent < 0)
        return rounded(narrow, 1 / unrolled_power(narrow, base, -exponent));
    if (exponent == 0.5)
        return rounded(narrow, sqrt(base));
    if (exponent == 1)
        return base;

    const double part = arithmetic_power_part(exponent), first = unrolled_power(narrow, base, part);
    return rounded(narrow, first * (2 * part == exponent ? first : unrolled_power(narrow, base, exponent - part)));
}

static double apply(bool narrow, expr_kind kind, double x, double y)
{
    /* clang-format off */
    switch (kind) {
    case EXPR_NEGATE: return -x;
    case EXPR_ABS: return fabs(x);
    case EXPR_SQRT: return sqrt(x);
    case EXPR_F32: return (float)x;
    case EXPR_F64: return x;
    case EXPR_ADD: return x + y;
    case EXPR_SUBTRACT: return x - y;
    case EXPR_MULTIPLY: return x * y;
    case EXPR_DIVIDE: return x / y;
    case EXPR_POWER: return narrow ? powf((float)x, (float)y) : pow(x, y);
    case EXPR_MAX: return x > y || isnan(x) ? x : y;
    case EXPR_MIN: return x < y || isnan(x) ? x : y;
    case EXPR_WHEN: return x != 0 ? y : 0;
    case EXPR_LESS: return x < y;
    case EXPR_LESS_EQUAL: return x <= y;
    case EXPR_EQUAL: return x == y;
    case EXPR_NOT_EQUAL: return x != y;
    case EXPR_GREATER_EQUAL: return x >= y;
    case EXPR_GREATER: return x > y;
    default: return NAN; /* it has no operands, or is a series */
    }
    /* clang-format on */
}

/* In unsigned arithmetic, which wraps round. */
int64_t reference_apply_integer(expr_kind kind, int64_t x, int64_t y)
{
    uint64_t power = 1;
    switch (kind) {
    case EXPR_NEGATE:
    case EXPR_ABS:
        return kind == EXPR_ABS && x >= 0 ? x : (int64_t)(0 - (uint64_t)x);
    case EXPR_ADD:
        return (int64_t)((uint64_t)x + (uint64_t)y);
    case EXPR_SUBTRACT:
        return (int64_t)((uint64_t)x - (uint64_t)y);
    case EXPR_MULTIPLY:
        return (int64_t)((uint64_t)x * (uint64_t)y);
    case EXPR_DIVIDE:
        if (y == 0 || y == -1)
            return y ? (int64_t)(0 - (uint64_t)x) : x > 0 ? INT64_MAX : INT64_MIN;
        return x / y - (x % y && (x < 0) != (y < 0));
    case EXPR_POWER:
        while (y--)
            power *= (uint64_t)x;
        return (int64_t)power;
    case EXPR_MAX:
    case EXPR_MIN:
        return (x > y) == (kind == EXPR_MAX) ? x : y;
    case EXPR_WHEN:
        return x ? y : 0;
    default:
        return expr_has(kind, OP_COMPARISON) ? (int64_t)apply(false, kind, (x > y) - (x < y), 0) : x;
    }
}

double reference_reduce(reduction reduce, double x, double y)
{
    return apply(false, reduction_operation(reduce), x, y);
}

void reference_operate(reference_format format, const tape *t, const operation *op, int64_t count, const double *x,
                       const double *y, double *results)
{
    format.narrow |= op->is_narrow;
    if (expr_has(op->kind, OP_SERIES)) {
        if (format.fuses)
            (format.narrow ? fused_f32_row : fused_f64_row)(op->kind, count, x, y, results);
        else
            (format.narrow ? unfused_f32_row : unfused_f64_row)(op->kind, count, x, y, results);
        return;
    }

    if (op->kind == EXPR_MULTIPLY || arithmetic_is_square(t, op)) {
        const double *factor = op->kind == EXPR_MULTIPLY ? y : x;
#pragma omp simd
        for (int64_t i = 0; i < count; i++)
            results[i] = x[i] * factor[i];
    } else if (arithmetic_unrolls_power(t, op)) {
        const double exponent = t->operations[op->operand[1]].number;
        for (int64_t i = 0; i < count; i++) {
            const bool changes_sign = exponent != floor(exponent) && (x[i] == 0 || isinf(x[i]));
            results[i] = unrolled_power(format.narrow, changes_sign ? fabs(x[i]) : x[i], exponent);
        }
    } else {
        for (int64_t i = 0; i < count; i++)
            results[i] = apply(format.narrow, op->kind, x[i], y[i]);
    }

    if (format.narrow) {
#pragma omp simd
        for (int64_t i = 0; i < count; i++)
            results[i] = (float)results[i];
    }
}
