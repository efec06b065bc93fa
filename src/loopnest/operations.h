/* What is known about each kind of operation, in one table. A new function needs a kind at the end of expr_kind (stored
 * tuning records number them), a row, a slope in ad/rules/chain_rule.c, and its arithmetic. */
#ifndef LOOPNEST_OPERATIONS_H
#define LOOPNEST_OPERATIONS_H

#include "loopnest/tape.h"

enum { EXPR_KIND_COUNT = EXPR_IMAGINARY + 1 };

typedef enum {
    OP_FUNCTION = 1 << 0,        /* it is written as name(operands) */
    OP_COMPARISON = 1 << 1,      /* it gives 0 or 1 */
    OP_COMMUTATIVE = 1 << 2,     /* its operands may be exchanged */
    OP_EXPENSIVE = 1 << 3,       /* it takes many cycles, and kernels may round it differently */
    OP_SERIES = 1 << 4,          /* codegen/runtime_math.h computes it */
    OP_CAN_BE_INFINITE = 1 << 5, /* or NaN, from finite operands; the overflow of a sum or product does not count */
    OP_BOUNDED = 1 << 6,         /* it is never infinite, whatever its operands are */
    OP_NONNEGATIVE = 1 << 7,     /* it is never below 0 */
    OP_EXACT = 1 << 8,           /* it never rounds */
    OP_EVEN = 1 << 9,            /* f(-x) = f(x) */
    OP_ODD = 1 << 10,            /* f(-x) = -f(x) */
    OP_KEEPS_ZERO = 1 << 11,     /* f(0) = 0 */
    OP_REPLACEABLE = 1 << 12,    /* a program's own function may take its name */
    OP_INTEGRAL = 1 << 13,       /* it rounds reals, but takes integers to integers */
    OP_COMPLEX = 1 << 14         /* no kernel computes it; see opt/complex/split.h */
} operation_property;

typedef struct {
    const char *spelling; /* in programs: "+", "<=", "tanh"; NULL without operands */
    int operand_count;
    unsigned properties;
    double cost;           /* in the time of one vector addition */
    const char *libm_name; /* of the C function of one operand that computes it, or NULL */
    double (*libm)(double);
} operation_info;

const operation_info *expr_info(expr_kind kind);
const char *expr_spelling(expr_kind kind);
/* Whether the kind has any of the properties. */
bool expr_has(expr_kind kind, unsigned properties);
/* Whether its result is complex if an operand is. */
bool expr_takes_complex(expr_kind kind);

/* These know that a constant exponent or divisor makes a difference: a square is a product, and x / 2 is finite. */
double operation_cost(const tape *body, const operation *op);
bool operation_can_be_infinite(const tape *body, const operation *op);
/* Whether its result in f32 is not simply that in f64, rounded. */
bool operation_has_narrow_twin(expr_kind kind);
/* Whether an integer to this power is computed as a product of integers. */
bool operation_is_integer_power(double exponent);

#endif
