#include "loopnest/counting/flops.h"

#include "loopnest/call.h"
#include "loopnest/counting/count.h"
#include "loopnest/draft.h"
#include "loopnest/support.h"
#include "loopnest/tape.h"

double flops_of_nest(arena *a, const nest *n)
{
    const tape body = tape_of_nest(a, n);
    const bool sparse = nest_is_sparse(n);
    const tally points = sparse ? (tally){0} : count_iterations(n);
    int operations = n->accumulates || (sparse ? reference_loops(&n->references[0]) != all_loops(n)
                                               : points.low > count_footprint(n, 0).high);
    for (int i = 0; i < body.count; i++)
        operations += expr_operand_count(body.operations[i].kind) > 0 && body.operations[i].kind != EXPR_NEGATE;

    /* As in LAPACK's counts, a complex multiply-add is four real ones, or two if a factor is real. */
    int width = 1;
    for (int r = 1; r < n->reference_count && width < 4; r++)
        width *= dtype_is_complex(n->references[r].value->array->type) ? 2 : 1;
    return (sparse ? nest_expected_points(a, n) : (double)points.at_least) * operations * width;
}

double flops_outside_blocks(arena *a, const block *b)
{
    double flops = 0;
    for (const statement *s = b->statements; s < b->statements + b->count; s++)
        if (s->kind == STATEMENT_NEST)
            flops += flops_of_nest(a, s->nest);
        else if (s->kind == STATEMENT_CALL)
            flops += call_flops(s->call);
    return flops;
}

static double flops_of_block(arena *a, const block *b)
{
    double flops = flops_outside_blocks(a, b);
    for (const statement *s = b->statements; s < b->statements + b->count; s++)
        if (s->kind == STATEMENT_REPETITION)
            flops += (double)s->repetition->passes * flops_of_block(a, &s->repetition->body);
    return flops;
}

double flops_of_program(arena *a, const program *p)
{
    return flops_of_block(a, &p->body);
}
