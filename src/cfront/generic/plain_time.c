/* A C compiler runs the innermost loop in vectors if all its arrays are contiguous along it, unless it is a reduction,
 * whose order must be kept, or calls a function. */
#include "cfront/generic/plain_time.h"

#include "base/integer.h"
#include "loopnest/counting/region.h"

#include <assert.h>

/* Cycles with gcc -O3 on a core with AVX-512, which is where plain loops are fastest. */
static const double VECTOR_ACCESS = 0.05, SCALAR_POINT = 0.8, FUNCTION_POINT = 10, LOOP_START = 1.5;

static bool is_contiguous(const reference *r, int l)
{
    const int rank = r->value->array->rank;
    for (int axis = 0; axis < rank; axis++)
        if (abs64(r->subscripts[axis].coefficient[l]) > (axis == rank - 1))
            return false;
    return true;
}

static double cycles_for_a_point(const nest *n, int innermost)
{
    if (c_calls_function(n->body))
        return FUNCTION_POINT;
    bool has_vectors = reference_loops(&n->references[0]) & LOOP_BIT(innermost);
    for (int r = 0; r < n->reference_count; r++)
        has_vectors = has_vectors && is_contiguous(&n->references[r], innermost);
    return has_vectors ? VECTOR_ACCESS * (n->reference_count + n->accumulates) : SCALAR_POINT;
}

const char *c_points_text(arena *a, const c_generic_statement *st, loop_set loops)
{
    const char *product = "1.0";
    for (int l = 0; l < st->model->loop_count; l++)
        if ((loops & LOOP_BIT(l)) && st->model->loops[l].extent > 1)
            product = arena_format(a, "%s * (double)%s", product, st->extents[l]);
    return product;
}

const char *c_plain_cycles(arena *a, const c_generic_statement *st)
{
    const nest *n = st->model;
    int innermost = n->loop_count - 1;
    while (innermost > 0 && n->loops[innermost].extent == 1)
        innermost--;
    assert(innermost >= 0 && innermost < NEST_MAX_LOOPS);

    const double share = n->constraint_count ? 0.5 : 1; /* of the box, in a triangle */
    return arena_format(a, "%s * (%g * (double)%s + %g)", c_points_text(a, st, ~LOOP_BIT(innermost)),
                        share * cycles_for_a_point(n, innermost), st->extents[innermost], share * LOOP_START);
}
