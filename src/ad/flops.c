#include "ad/flops.h"

#include "loopnest/count.h"
#include "loopnest/tape.h"

#include <math.h>

double flops_of_nest(arena *a, const nest *n)
{
    const tape body = tape_of_nest(a, n);
    const tally points = count_iterations(n);
    int operations = n->accumulates || points.low > count_footprint(n, 0).high;
    for (int i = 0; i < body.count; i++)
        operations += expr_operand_count(body.operations[i].kind) > 0 && body.operations[i].kind != EXPR_NEGATE;
    return (double)points.at_least * operations;
}

static double points_of(const call *c, loop_set loops)
{
    double points = 1;
    for (; loops; loops &= loops - 1)
        points *= (double)c->loops[__builtin_ctz(loops)].extent;
    return points;
}

/* Golub and Van Loan's counts, with the vectors formed. */
double flops_of_call(const call *c)
{
    const double batch = points_of(c, c->batch), rows = points_of(c, c->rows), columns = points_of(c, c->columns);
    const double n = fmin(rows, columns), m = fmax(rows, columns);
    switch (c->kind) {
    case CALL_INVERSE:
        return batch * 2 * n * n * n;
    case CALL_SOLVE:
        return batch * round(2 * n * n * (n / 3 + points_of(c, c->extra)));
    case CALL_EIGH:
        return batch * 9 * n * n * n;
    case CALL_SVD:
        return batch * n * n * fmin(14 * m + 8 * n, 6 * m + 20 * n);
    case CALL_QR:
        return batch * round(4 * n * n * (m - n / 3));
    default:
        return 0;
    }
}

static double flops_of_block(arena *a, const block *b)
{
    double flops = 0;
    for (const statement *s = b->statements; s < b->statements + b->count; s++)
        if (s->kind == STATEMENT_NEST)
            flops += flops_of_nest(a, s->nest);
        else if (s->kind == STATEMENT_CALL)
            flops += flops_of_call(s->call);
        else if (s->kind == STATEMENT_REPETITION)
            flops += (double)s->repetition->passes * flops_of_block(a, &s->repetition->body);
    return flops;
}

double flops_of_program(arena *a, const program *p)
{
    return flops_of_block(a, &p->body);
}
