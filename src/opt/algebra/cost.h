/* Modelled time, in flops: arithmetic, plus the traffic of arrays that leave the caches. It does not depend on the
 * machine, so that a program is optimized alike everywhere. */
#ifndef OPT_ALGEBRA_COST_H
#define OPT_ALGEBRA_COST_H

#include "opt/algebra/graph.h"

/* Of one nest or call. */
typedef struct {
    double flops;
    double traffic, most_traffic; /* of its operands together, and of the largest */
    bool reduces;
} work;

/* The flops that take as long as so many on a pattern of so many entries. */
double cost_of_sparse_flops(double flops, double entries);
/* Of reading so many elements once. */
double cost_of_traffic(double elements, dtype type);
static inline void work_add_operand(work *w, double traffic)
{
    w->traffic += traffic;
    w->most_traffic = traffic > w->most_traffic ? traffic : w->most_traffic;
}
/* Adds a factor that is read at so many points; a formula is computed at each. */
void work_add_factor(work *w, const tensor *t, double points);
/* A map that is no larger than an operand is fused into its neighbour when the program is planned: it writes nothing,
 * and its user reads the operands in its stead. Any other result is loaded and then stored. */
static inline double cost_of_work(const work *w, double result_traffic)
{
    return w->flops + w->traffic + (!w->reduces && result_traffic <= w->most_traffic ? -1 : 2) * result_traffic;
}
/* Prohibitive if an array of that size is past the memory limit, else 0. */
double cost_of_keeping(const graph *g, double elements, dtype type);

/* Of the body at one point, and of all that it reads. */
double cost_of_operations(arena *a, const nest *n);
work work_of_reads(const nest *n);
double cost_of_nest(arena *a, const nest *n);
/* Of the nest if its right side were a read of this array. */
double cost_of_placing(const nest *n, const tensor *read);
double cost_of_call(const call *c);

#endif
