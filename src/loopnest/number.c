#include "loopnest/number.h"

#include "base/integer.h"
#include "loopnest/operations.h"

#include <errno.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

number number_of_integer(int64_t integer)
{
    return (number){.real = (double)integer, .integral = integer != INT64_MIN, .integer = integer};
}

number number_of_real(double real)
{
    bool whole = fabs(real) <= 0x1p53 && real == floor(real);
    return (number){.real = real, .integral = whole, .integer = whole ? (int64_t)real : 0};
}

/* A host program may have chosen a locale with a decimal comma. Returns the locale to go back to. */
static locale_t enter_c_locale(void)
{
    return uselocale(newlocale(LC_ALL_MASK, "C", (locale_t)0));
}

static void leave_c_locale(locale_t previous)
{
    locale_t ours = uselocale(previous);
    if (ours != previous)
        freelocale(ours);
}

number number_read(const char *literal)
{
    char *end;
    errno = 0;
    long long integer = strtoll(literal, &end, 10);
    if (!*end && !errno)
        return number_of_integer(integer);
    locale_t previous = enter_c_locale();
    double real = strtod(literal, NULL);
    leave_c_locale(previous);
    return number_of_real(real);
}

const char *number_print(arena *a, double real)
{
    char digits[32];
    locale_t previous = enter_c_locale();
    for (int precision = 15; precision <= 17; precision++) {
        snprintf(digits, sizeof digits, "%.*g", precision, real);
        if (strtod(digits, NULL) == real)
            break;
    }
    leave_c_locale(previous);
    return arena_format(a, "%s", digits);
}

static double apply_real(expr_kind kind, double x, double y)
{
    switch (kind) {
    case EXPR_NEGATE:
        return -x;
    case EXPR_F32:
        return (float)x;
    case EXPR_F64:
    case EXPR_CONJ:
    case EXPR_REAL:
    case EXPR_IMAGINARY: /* only analyses ask, whether it is 0 */
        return x;
    case EXPR_IMAG:
        return 0;
    case EXPR_ADD:
        return x + y;
    case EXPR_SUBTRACT:
        return x - y;
    case EXPR_MULTIPLY:
        return x * y;
    case EXPR_DIVIDE:
        return x / y;
    case EXPR_POWER:
        return pow(x, y);
    case EXPR_ATAN2:
        return atan2(x, y);
    case EXPR_MAX:
        return x > y || isnan(x) ? x : y;
    case EXPR_MIN:
        return x < y || isnan(x) ? x : y;
    case EXPR_WHEN:
        return x != 0 ? y : 0;
    case EXPR_LESS:
        return x < y;
    case EXPR_LESS_EQUAL:
        return x <= y;
    case EXPR_EQUAL:
        return x == y;
    case EXPR_NOT_EQUAL:
        return x != y;
    case EXPR_GREATER_EQUAL:
        return x >= y;
    case EXPR_GREATER:
        return x > y;
    default:
        return expr_info(kind)->libm(x);
    }
}

static bool integer_power(int64_t base, int64_t exponent, int64_t *power)
{
    *power = 1;
    if (exponent < 0 || exponent > 62)
        return false;
    while (exponent--)
        if (!checked_mul(*power, base, power))
            return false;
    return true;
}

static bool apply_integer(expr_kind kind, int64_t x, int64_t y, int64_t *result)
{
    switch (kind) {
    case EXPR_NEGATE:
        return checked_mul(x, -1, result);
    case EXPR_ADD:
        return checked_add(x, y, result);
    case EXPR_SUBTRACT:
        return checked_add(x, -y, result);
    case EXPR_MULTIPLY:
        return checked_mul(x, y, result);
    case EXPR_DIVIDE:
        *result = y ? x / y : 0;
        return y && x % y == 0;
    case EXPR_POWER:
        return integer_power(x, y, result);
    default:
        return false;
    }
}

number number_apply(expr_kind kind, number x, number y)
{
    int64_t exact;
    if (x.integral && (y.integral || expr_operand_count(kind) == 1) &&
        apply_integer(kind, x.integer, y.integer, &exact))
        return number_of_integer(exact);
    return number_of_real(apply_real(kind, x.real, y.real));
}

number number_divide_down(number x, number y)
{
    if (x.integral && y.integral && y.integer > 0)
        return number_of_integer(floor_div(x.integer, y.integer));
    return number_of_real(floor(x.real / y.real));
}
