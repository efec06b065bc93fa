#include "loopnest/arithmetic.h"

#include "loopnest/draft.h"

#include <math.h>

enum { MAX_UNROLLED_POWER = 64 };

bool arithmetic_unrolls_power(const tape *t, const operation *op)
{
    const operation *exponent = &t->operations[op->operand[1]];
    return op->kind == EXPR_POWER && exponent->kind == EXPR_NUMBER && exponent->number != 0 &&
           fabs(exponent->number) <= MAX_UNROLLED_POWER && 2 * exponent->number == floor(2 * exponent->number);
}

double arithmetic_power_part(double exponent)
{
    return exponent < 2 ? 1 : floor(exponent / 2);
}

bool arithmetic_is_square(const tape *t, const operation *op)
{
    if (op->kind == EXPR_MULTIPLY)
        return op->operand[0] == op->operand[1];
    return arithmetic_unrolls_power(t, op) && t->operations[op->operand[1]].number == 2;
}

static bool holds_floats(const nest *n, const tape *t, int o)
{
    const operation *op = &t->operations[o];
    if (op->kind == EXPR_F64)
        return holds_floats(n, t, op->operand[0]);
    return op->kind == EXPR_F32 ||
           (op->kind == EXPR_READ && n->references[op->reference].value->array->type == DTYPE_F32);
}

bool arithmetic_is_float_sum(const nest *n, const tape *t, int o)
{
    const operation *sum = &t->operations[t->operations[o].operand[0]];
    return t->operations[o].kind == EXPR_F32 && (sum->kind == EXPR_ADD || sum->kind == EXPR_SUBTRACT) &&
           holds_floats(n, t, sum->operand[0]) && holds_floats(n, t, sum->operand[1]);
}

double arithmetic_pad(const array *of)
{
    return of->padded ? dtype_stored(of->type, of->pad) : 0;
}

static void add_factors(arena *a, padded_factors *to, const padded_factors *from)
{
    for (const int *read = from->reads; read < from->reads + from->count; read++) {
        bool is_new = true;
        for (int k = 0; k < to->count; k++)
            is_new &= to->reads[k] != *read;
        if (is_new)
            *ARENA_PUSH(a, to->reads, to->count) = *read;
    }
}

const padded_factors *arithmetic_padded_factors(arena *a, const nest *n, const tape *t)
{
    padded_factors *all = ARENA_NEW(a, padded_factors, t->count);
    for (int o = 0; o < t->count; o++) {
        const operation *op = &t->operations[o];
        const reference *read = &n->references[op->reference];
        if (op->kind == EXPR_READ && read->value->array->padded && read->value->array->pad == 0 &&
            reference_leaving_axis(read, n) >= 0)
            *ARENA_PUSH(a, all[o].reads, all[o].count) = o;
        if (!arithmetic_passes_padding(op->kind))
            continue;

        bool only_scales = op->kind != EXPR_MULTIPLY || arithmetic_is_square(t, op);
        for (int k = 0; k < expr_operand_count(op->kind); k++) {
            const operation *operand = &t->operations[op->operand[k]];
            only_scales |= operand->kind == EXPR_NUMBER && isfinite((float)operand->number);
            add_factors(a, &all[o], &all[op->operand[k]]);
        }
        all[o].masks = all[o].count && !only_scales;
    }
    return all;
}
