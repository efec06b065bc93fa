/* Statements and contractions on the kernels that are built with the library; see kinds.h. A plan takes microseconds.
 */
#ifndef EXEC_BUILT_IN_BUILT_IN_H
#define EXEC_BUILT_IN_BUILT_IN_H

#include "exec/built_in/product.h"
#include "exec/built_in/strips.h"
#include "exec/built_in/team.h"

typedef struct built_in_plan {
    vector_unit unit;
    team_runner *run_team;
    int call_count;
    product_call *calls;
    const strip_plan *strips; /* NULL, or there are no calls */
    double cycles;            /* on one thread, as modelled */
    int64_t temporary_bytes;
    bool has_copies; /* it lays out an operand or a result anew, which a compiled kernel would not */
} built_in_plan;

/* Calls that compute one product. */
typedef struct {
    int count;
    product_call calls[5]; /* an expansion, the product, and a copy of each of its arrays */
    double cycles;
    int64_t temporary_end; /* in real numbers */
} call_list;

/* The plan's own memory is free from this offset on. */
call_list built_in_calls(arena *a, const strided_product *given, const vector_unit *unit, int64_t temporary_start);
void built_in_append(arena *a, built_in_plan *plan, const call_list *list);

/* NULL if the nest, which has points, needs the reference. The run's arrays are those of its references. */
const built_in_plan *built_in_plan_of_nest(arena *a, const nest *n, const machine *m, output_start *start);

int64_t built_in_workspace_bytes(const built_in_plan *plan, int threads);
/* Whether so many threads give the bits that one does, as they do unless they split a sum. */
bool built_in_rounds_as_one_thread(const built_in_plan *plan, int threads);
void built_in_run_call(const built_in_plan *plan, int number, void *const *arrays, char *workspace, int threads);
/* The whole plan, as a kernel_function. */
void built_in_run(const built_in_plan *plan, void *const *arrays, char *workspace, int threads);

#endif
