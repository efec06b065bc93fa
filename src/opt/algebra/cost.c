#include "opt/algebra/cost.h"

#include "loopnest/call.h"
#include "loopnest/draft.h"
#include "loopnest/operations.h"
#include "loopnest/support.h"

#include <math.h>

/* A core does some 32 flops while an element comes from memory. The price falls with the array's size, to next to
 * nothing for one that stays in the inner caches, so that small programs get the fewest flops. */
static const double MEMORY_PRICE = 32, CACHE_PRICE = 1.0 / 64, BYTES_FOR_ONE_FLOP = 512 << 10;
static const double OVER_LIMIT_PRICE = 1e9;

/* Sparse kernels load an operand for each flop, and each entry has its coordinates to be sorted and read. */
static const double SPARSE_FLOP_PRICE = 4, ENTRY_PRICE = 32;

double cost_of_sparse_flops(double flops, double entries)
{
    return SPARSE_FLOP_PRICE * flops + ENTRY_PRICE * entries;
}

double cost_of_traffic(double elements, dtype type)
{
    const double ratio = elements * dtype_bytes(type) / BYTES_FOR_ONE_FLOP;
    const double price = ratio < 1 ? ratio * ratio : ratio;
    return elements * (price < CACHE_PRICE ? CACHE_PRICE : price > MEMORY_PRICE ? MEMORY_PRICE : price);
}

void work_add_factor(work *w, const tensor *t, double points)
{
    const bool computed = t->kind == TENSOR_FORMULA;
    w->flops += computed ? points * t->formula.operations : 0;
    work_add_operand(w, computed ? t->formula.traffic : cost_of_traffic(fmin(t->size * t->density, points), t->type));
}

double cost_of_keeping(const graph *g, double elements, dtype type)
{
    return g->memory_bytes && elements * dtype_bytes(type) > (double)g->memory_bytes ? OVER_LIMIT_PRICE * elements : 0;
}

double cost_of_operations(arena *a, const nest *n)
{
    const tape body = tape_of_nest(a, n);
    double flops = 0;
    for (int k = 0; k < body.count; k++)
        flops += operation_cost(&body, &body.operations[k]);
    return flops;
}

static double points_of(const nest *n, loop_set loops)
{
    double points = 1;
    FOR_EACH_BIT (l, loops)
        points *= (double)n->loops[l].extent;
    return points;
}

static double elements_of(const array *of)
{
    double elements = array_density(of);
    for (int axis = 0; axis < of->rank; axis++)
        elements *= (double)of->shape[axis];
    return elements;
}

static double reach_of(const nest *n, const reference *r)
{
    return fmin(elements_of(r->value->array), points_of(n, reference_loops(r)));
}

work work_of_reads(const nest *n)
{
    work w = {0};
    for (int r = 1; r < n->reference_count; r++) {
        const reference *read = &n->references[r], *first = &n->references[1];
        while (first->value != read->value)
            first++;
        if (first == read)
            work_add_operand(&w, cost_of_traffic(reach_of(n, read), read->value->array->type));
    }
    return w;
}

static double cost_of_writing(const nest *n, work w)
{
    const array *result = n->references[0].value->array;
    const double traffic = cost_of_traffic(elements_of(result), result->type);
    if (n->base) {
        w.flops += reach_of(n, &n->references[0]);
        work_add_operand(&w, traffic);
    }
    return cost_of_work(&w, traffic);
}

double cost_of_nest(arena *a, const nest *n)
{
    const double points = points_of(n, all_loops(n));
    work w = work_of_reads(n);
    w.reduces = reference_loops(&n->references[0]) != all_loops(n) || points > reach_of(n, &n->references[0]);
    w.flops = points * (cost_of_operations(a, n) + w.reduces);
    const support *domain = nest_is_sparse(n) ? support_of_nest(a, n).domain : NULL;
    if (domain) {
        w.flops = cost_of_sparse_flops(w.flops * domain->share, points_of(n, domain->loops) * domain->share);
        w.traffic = fmin(w.traffic, MEMORY_PRICE * n->reference_count * points * domain->share);
        w.reduces = true; /* it is never fused */
    }
    return cost_of_writing(n, w);
}

double cost_of_placing(const nest *n, const tensor *read)
{
    work w = {.flops = read->size, .reduces = read->size > reach_of(n, &n->references[0])};
    work_add_factor(&w, read, read->size);
    return cost_of_writing(n, w);
}

double cost_of_call(const call *c)
{
    work w = {.flops = call_flops(c), .reduces = true};
    for (int k = 0; k < c->argument_count && !call_moves_window(c); k++) {
        const array *of = c->arguments[k].value->array;
        work_add_operand(&w, cost_of_traffic(elements_of(of), of->type));
    }
    return cost_of_work(&w, cost_of_traffic(elements_of(c->results[0].value->array), call_compute_type(c)));
}
