#include "decompose/normal_equations.h"

#include "base/pages.h"

#include <math.h>
#include <string.h>

/* Limits on the trace of the inverse, which is the condition number to within a factor of the rank. */
#define WELL_CONDITIONED 1e5
#define SINGULAR 1e14
#define FIRST_SHIFT 1e-12

normal_equations normal_equations_new(arena *a, const row_kernels *kernels, int rank)
{
    const int64_t width = row_kernels_width(kernels, rank), size = width * width;
    return (normal_equations){.kernels = kernels,
                              .rank = rank,
                              .width = width,
                              .gram = PAGES_NEW(a, double, size),
                              .matrices = PAGES_NEW(a, double, 2 * size),
                              .spoilt = PAGES_NEW(a, double, size),
                              .root = PAGES_NEW(a, double, size),
                              .inverse = PAGES_NEW(a, double, size + width),
                              .scratch = PAGES_NEW(a, double, 3 * width * ROW_BLOCK)};
}

double normal_equations_invert(normal_equations *e, double shift)
{
    const int64_t width = e->width;
    memcpy(e->spoilt, e->gram, (size_t)(width * width) * sizeof *e->gram);
    for (int r = 0; r < e->rank; r++)
        e->spoilt[r * width + r] += shift;
    if (!e->kernels->invert_factor(e->spoilt, e->root, e->rank, width, 1 / SINGULAR))
        return INFINITY;
    memset(e->inverse, 0, (size_t)(width * width) * sizeof *e->inverse);
    e->kernels->update(&(row_update){.rank = e->rank, .width = width, .rows = e->root}, 0, e->rank, e->inverse,
                       e->scratch);
    double trace = 0;
    for (int r = 0; r < e->rank; r++)
        trace += e->inverse[r * width + r];
    return trace;
}

int normal_equations_solve(normal_equations *e, double ridge, const long double *before, const long double *after)
{
    double trace = normal_equations_invert(e, ridge), shift = FIRST_SHIFT;
    while (!(trace < SINGULAR)) {
        if (shift > 1)
            return 0;
        trace = normal_equations_invert(e, ridge + shift);
        shift *= 10;
        e->was_singular = true;
    }
    /* The scales may lie beyond the range of a double, but their ratios do not. */
    long double largest = 0;
    for (int r = 0; r < e->rank; r++)
        largest = after[r] > largest ? after[r] : largest;
    double *left = e->scratch, *right = e->scratch + e->width, *second = e->matrices + e->width * e->width;
    for (int r = 0; r < e->rank; r++) {
        left[r] = (double)(before[r] / largest);
        right[r] = (double)(largest / after[r]);
    }
    /* A product with the inverse spreads its large rounding errors over all directions. With the roots, one after the
     * other, they stay in those that hardly change the model. */
    const bool at_once = trace < WELL_CONDITIONED;
    for (int64_t i = 0; i < e->rank; i++)
        for (int64_t j = 0, at = i * e->width; j < e->rank; j++, at++)
            if (at_once) {
                e->matrices[at] = left[i] * e->inverse[i <= j ? at : j * e->width + i] * right[j];
            } else {
                e->matrices[at] = left[i] * e->root[j * e->width + i];
                second[at] = e->root[at] * right[j];
            }
    return at_once ? 1 : 2;
}

double normal_equations_orthogonalise(normal_equations *e, const double *norms, double shift)
{
    const double trace = normal_equations_invert(e, shift);
    if (!(trace < SINGULAR))
        return INFINITY;

    memset(e->matrices, 0, (size_t)(e->width * e->width) * sizeof *e->matrices);
    for (int64_t i = 0; i < e->rank; i++)
        for (int64_t j = 0; j < e->rank; j++)
            e->matrices[i * e->width + j] = norms[i] > 0 ? e->root[j * e->width + i] / norms[i] : 0;
    return trace;
}
