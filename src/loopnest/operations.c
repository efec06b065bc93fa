#include "loopnest/operations.h"

#include <math.h>

/* Measured as sums over operands in the first cache, on one core with AVX-512, in f32 and f64: a division takes 3 to 6
 * additions (more on older cores), a root 7 to 13, a series 25 to 44, and `pow`, one lane at a time, 500 to 600. */
enum { SELECTION_COST = 3, DIVISION_COST = 8, CONSTANT_POWER_COST = 12, SERIES_COST = 30, POWER_COST = 500 };

enum {
    SERIES = OP_FUNCTION | OP_EXPENSIVE | OP_SERIES,
    SPECIAL = SERIES | OP_REPLACEABLE,
    WHOLE_PART = OP_FUNCTION | OP_SERIES | OP_REPLACEABLE | OP_EXACT | OP_KEEPS_ZERO,
    ON_PARTS = OP_FUNCTION | OP_REPLACEABLE | OP_COMPLEX | OP_KEEPS_ZERO,
    EXTREME = OP_FUNCTION | OP_EXACT | OP_COMMUTATIVE,
    COMPARISON = OP_COMPARISON | OP_EXACT | OP_BOUNDED | OP_NONNEGATIVE
};

#define LIBM(function) .libm_name = #function, .libm = function

static double sigmoid(double x)
{
    return (x < 0 ? exp(x) : 1) / (1 + exp(-fabs(x)));
}

static double softplus(double x)
{
    return fmax(x, 0) + log1p(exp(-fabs(x)));
}

/* A negation is free, since it joins the addition or product beside it. */
static const operation_info OPERATIONS[EXPR_KIND_COUNT] = {
    [EXPR_NUMBER] = {NULL, 0, 0, .cost = 0},
    [EXPR_READ] = {NULL, 0, 0, .cost = 0},
    [EXPR_INDEX] = {NULL, 0, 0, .cost = 3},
    [EXPR_NEGATE] = {"-", 1, OP_EXACT | OP_ODD | OP_KEEPS_ZERO, .cost = 0},
    [EXPR_ABS] = {"abs", 1, OP_FUNCTION | OP_EXACT | OP_NONNEGATIVE | OP_EVEN | OP_KEEPS_ZERO, .cost = 1, LIBM(fabs)},
    [EXPR_SQRT] = {"sqrt", 1, OP_FUNCTION | OP_EXPENSIVE | OP_CAN_BE_INFINITE | OP_NONNEGATIVE | OP_KEEPS_ZERO,
                   .cost = DIVISION_COST, LIBM(sqrt)},
    [EXPR_EXP] = {"exp", 1, SERIES | OP_CAN_BE_INFINITE | OP_NONNEGATIVE, .cost = SERIES_COST, LIBM(exp)},
    [EXPR_LOG] = {"log", 1, SERIES | OP_CAN_BE_INFINITE, .cost = SERIES_COST, LIBM(log)},
    [EXPR_TANH] = {"tanh", 1, SERIES | OP_BOUNDED | OP_ODD | OP_KEEPS_ZERO, .cost = SERIES_COST, LIBM(tanh)},
    [EXPR_SIN] = {"sin", 1, SERIES | OP_BOUNDED | OP_ODD | OP_KEEPS_ZERO, .cost = SERIES_COST, LIBM(sin)},
    [EXPR_COS] = {"cos", 1, SERIES | OP_BOUNDED | OP_EVEN, .cost = SERIES_COST, LIBM(cos)},
    [EXPR_F32] = {"f32", 1, OP_FUNCTION | OP_REPLACEABLE | OP_KEEPS_ZERO, .cost = 1},
    [EXPR_F64] = {"f64", 1, OP_FUNCTION | OP_REPLACEABLE | OP_KEEPS_ZERO, .cost = 1},
    [EXPR_ADD] = {"+", 2, OP_COMMUTATIVE | OP_INTEGRAL, .cost = 1},
    [EXPR_SUBTRACT] = {"-", 2, OP_INTEGRAL, .cost = 1},
    [EXPR_MULTIPLY] = {"*", 2, OP_COMMUTATIVE | OP_INTEGRAL, .cost = 1},
    [EXPR_DIVIDE] = {"/", 2, OP_EXPENSIVE | OP_CAN_BE_INFINITE, .cost = DIVISION_COST},
    [EXPR_POWER] = {"^", 2, OP_EXPENSIVE | OP_CAN_BE_INFINITE, .cost = POWER_COST},
    [EXPR_MAX] = {"max", 2, EXTREME, .cost = SELECTION_COST},
    [EXPR_MIN] = {"min", 2, EXTREME, .cost = SELECTION_COST},
    [EXPR_WHEN] = {"when", 2, OP_FUNCTION | OP_EXACT, .cost = SELECTION_COST},
    [EXPR_LESS] = {"<", 2, COMPARISON, .cost = SELECTION_COST},
    [EXPR_LESS_EQUAL] = {"<=", 2, COMPARISON, .cost = SELECTION_COST},
    [EXPR_EQUAL] = {"==", 2, COMPARISON | OP_COMMUTATIVE, .cost = SELECTION_COST},
    [EXPR_NOT_EQUAL] = {"!=", 2, COMPARISON | OP_COMMUTATIVE, .cost = SELECTION_COST},
    [EXPR_GREATER_EQUAL] = {">=", 2, COMPARISON, .cost = SELECTION_COST},
    [EXPR_GREATER] = {">", 2, COMPARISON, .cost = SELECTION_COST},
    [EXPR_EXPM1] = {"expm1", 1, SPECIAL | OP_CAN_BE_INFINITE | OP_KEEPS_ZERO, .cost = SERIES_COST, LIBM(expm1)},
    [EXPR_LOG1P] = {"log1p", 1, SPECIAL | OP_CAN_BE_INFINITE | OP_KEEPS_ZERO, .cost = SERIES_COST, LIBM(log1p)},
    [EXPR_SIGMOID] = {"sigmoid", 1, SPECIAL | OP_BOUNDED | OP_NONNEGATIVE, .cost = SERIES_COST, .libm = sigmoid},
    [EXPR_SOFTPLUS] = {"softplus", 1, SPECIAL | OP_NONNEGATIVE, .cost = 2 * SERIES_COST, .libm = softplus},
    [EXPR_ERF] = {"erf", 1, SPECIAL | OP_BOUNDED | OP_ODD | OP_KEEPS_ZERO, .cost = SERIES_COST, LIBM(erf)},
    [EXPR_SINH] = {"sinh", 1, SPECIAL | OP_CAN_BE_INFINITE | OP_ODD | OP_KEEPS_ZERO, .cost = SERIES_COST, LIBM(sinh)},
    [EXPR_COSH] = {"cosh", 1, SPECIAL | OP_CAN_BE_INFINITE | OP_EVEN | OP_NONNEGATIVE, .cost = SERIES_COST, LIBM(cosh)},
    [EXPR_TAN] = {"tan", 1, SPECIAL | OP_ODD | OP_KEEPS_ZERO, .cost = 2 * SERIES_COST, LIBM(tan)},
    [EXPR_ATAN] = {"atan", 1, SPECIAL | OP_BOUNDED | OP_ODD | OP_KEEPS_ZERO, .cost = SERIES_COST, LIBM(atan)},
    [EXPR_FLOOR] = {"floor", 1, WHOLE_PART, .cost = SELECTION_COST, LIBM(floor)},
    [EXPR_ROUND] = {"round", 1, WHOLE_PART | OP_ODD, .cost = SELECTION_COST, LIBM(rint)},
    [EXPR_ATAN2] = {"atan2", 2, SPECIAL | OP_BOUNDED, .cost = SERIES_COST},
    [EXPR_CONJ] = {"conj", 1, ON_PARTS, .cost = 0},
    [EXPR_REAL] = {"real", 1, ON_PARTS, .cost = 0},
    [EXPR_IMAG] = {"imag", 1, ON_PARTS, .cost = 0},
    [EXPR_IMAGINARY] = {"j", 1, OP_COMPLEX, .cost = 0},
};

const operation_info *expr_info(expr_kind kind)
{
    return &OPERATIONS[kind];
}

const char *expr_spelling(expr_kind kind)
{
    return OPERATIONS[kind].spelling;
}

int expr_operand_count(expr_kind kind)
{
    return OPERATIONS[kind].operand_count;
}

bool expr_has(expr_kind kind, unsigned properties)
{
    return OPERATIONS[kind].properties & properties;
}

bool expr_takes_complex(expr_kind kind)
{
    static const expr_kind kinds[] = {EXPR_NEGATE, EXPR_ADD, EXPR_SUBTRACT, EXPR_MULTIPLY, EXPR_DIVIDE, EXPR_POWER,
                                      EXPR_WHEN,   EXPR_F32, EXPR_F64,      EXPR_ROUND,    EXPR_CONJ,   EXPR_IMAGINARY,
                                      EXPR_SQRT,   EXPR_EXP, EXPR_EXPM1,    EXPR_LOG,      EXPR_LOG1P,  EXPR_SIN,
                                      EXPR_COS,    EXPR_TAN, EXPR_ATAN,     EXPR_SINH,     EXPR_COSH,   EXPR_TANH};
    for (size_t k = 0; k < sizeof kinds / sizeof *kinds; k++)
        if (kinds[k] == kind)
            return true;
    return false;
}

double operation_cost(const tape *body, const operation *op)
{
    const operation *second = &body->operations[op->operand[1]];
    if (op->kind == EXPR_POWER && second->kind == EXPR_NUMBER)
        return second->number == 2 ? OPERATIONS[EXPR_MULTIPLY].cost : CONSTANT_POWER_COST;
    return OPERATIONS[op->kind].cost;
}

bool operation_can_be_infinite(const tape *body, const operation *op)
{
    const operation *second = &body->operations[op->operand[1]];
    if (op->kind == EXPR_NUMBER)
        return !isfinite(op->number);
    if (op->kind == EXPR_DIVIDE && second->kind == EXPR_NUMBER)
        return second->number == 0;
    if (op->kind == EXPR_POWER && second->kind == EXPR_NUMBER)
        return second->number < 0 || second->number != floor(second->number);
    return expr_has(op->kind, OP_CAN_BE_INFINITE);
}

bool operation_has_narrow_twin(expr_kind kind)
{
    return kind == EXPR_POWER || (expr_has(kind, OP_SERIES) && !expr_has(kind, OP_EXACT));
}

bool operation_is_integer_power(double exponent)
{
    return exponent >= 1 && exponent < 64 && exponent == floor(exponent);
}
