#include "lang/notation.h"

#include "loopnest/operations.h"

#include <math.h>

static bool is_repeated_product(const expr *e)
{
    if (e->kind != EXPR_POWER || e->operand[1]->kind != EXPR_NUMBER)
        return false;
    double exponent = e->operand[1]->number;
    return exponent >= 2 && exponent == floor(exponent);
}

occurrences notation_occurrences(const expr *operation, occurrences left, occurrences right)
{
    expr_kind kind = operation->kind;
    occurrences whole = {.used = left.used | right.used, .paired = left.paired | right.paired};
    if (kind == EXPR_ADD || kind == EXPR_SUBTRACT) {
        whole.ambiguous = whole.paired;
        return whole;
    }
    /* A sum moves freely past a sign, conj, real and imag, and a factor or a divisor that lacks its index; out of
     * anything else it does not. */
    bool linear_in_left =
        kind == EXPR_NEGATE || expr_has(kind, OP_COMPLEX) || kind == EXPR_MULTIPLY || kind == EXPR_DIVIDE;
    whole.ambiguous = ((linear_in_left ? left.ambiguous : left.paired) & ~right.used) |
                      ((kind == EXPR_MULTIPLY ? right.ambiguous : right.paired) & ~left.used);
    if (kind == EXPR_MULTIPLY)
        whole.paired |= left.used & right.used;
    if (is_repeated_product(operation))
        whole.paired |= left.used;
    return whole;
}
