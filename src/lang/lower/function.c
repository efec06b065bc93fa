#include "lang/lower/function.h"

#include "lang/lower/constant.h"

static bool settle(scope *s, const user_function *f, node *n)
{
    if (n->kind == NODE_OPERATION || n->kind == NODE_APPLICATION) {
        for (int k = 0; k < n->count; k++)
            if (!settle(s, f, n->children[k]))
                return false;
        return true;
    }
    if (n->kind == NODE_PARAMETER || n->kind == NODE_NUMBER)
        return true;
    if (f->parameter_count && n->kind != NODE_LEN &&
        (n->kind != NODE_NAME || scope_index(s, n->name)->kind != DEFINED_CONST))
        return SCOPE_FAIL(s, n->at, "a function sees only its arguments and consts; pass '%s' to %s as an argument",
                          scope_quote(s, n), f->name->text);
    if (!constant_number(s, n, &n->number))
        return false;
    n->kind = NODE_NUMBER;
    return true;
}

bool function_define(scope *s, const user_function *f)
{
    return settle(s, f, f->body);
}

const expr *function_operation(arena *a, const node *n, const expr *x, const expr *y, bool rounds_down)
{
    if (n->operation == EXPR_NEGATE && x->kind == EXPR_NUMBER)
        return expr_number(a, -x->number);
    const expr *e = n->count > 1 ? expr_binary(a, n->operation, x, y) : expr_unary(a, n->operation, x);
    if (n->operation != EXPR_DIVIDE || !(rounds_down || n->is_remainder))
        return e;
    const expr *quotient = expr_unary(a, EXPR_FLOOR, e);
    return n->is_remainder ? expr_binary(a, EXPR_SUBTRACT, x, expr_binary(a, EXPR_MULTIPLY, quotient, y)) : quotient;
}

static lowered_part evaluate(arena *a, const node *n, const lowered_part *arguments)
{
    if (n->kind == NODE_NUMBER)
        return (lowered_part){.expr = expr_number(a, n->number.real)};
    if (n->kind == NODE_PARAMETER)
        return arguments[n->parameter];
    lowered_part *own = ARENA_NEW(a, lowered_part, n->count + 1);
    for (int k = 0; k < n->count; k++)
        own[k] = evaluate(a, n->children[k], arguments);
    if (n->kind == NODE_APPLICATION)
        return function_apply(a, n->name->function, own);
    const expr *e = function_operation(a, n, own[0].expr, own[1].expr, false);
    return (lowered_part){.expr = e, .indices = notation_occurrences(e, own[0].indices, own[1].indices)};
}

/* Whatever the body does with an argument, a sum that could go inside that argument must be spelt out. */
lowered_part function_apply(arena *a, const user_function *f, const lowered_part *arguments)
{
    lowered_part result = evaluate(a, f->body, arguments);
    loop_set once = 0, twice = 0, paired = 0;
    for (int k = 0; k < f->parameter_count; k++) {
        twice |= once & arguments[k].indices.used;
        once |= arguments[k].indices.used;
        paired |= arguments[k].indices.paired;
        result.reads_reals |= arguments[k].reads_reals;
        result.reads_integers |= arguments[k].reads_integers;
    }
    result.indices = (occurrences){once, result.indices.paired | paired, paired & ~twice};
    return result;
}
