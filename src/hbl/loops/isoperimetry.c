/* The least boundaries are known theorems.
 *
 * - A box or a cube: Brunn and Minkowski's inequality, for the unit cubes at the points.
 * - A star: Wang and Wang (1977). A ball of the 1-norm with a part of the next sphere is best. The spheres are the
 *   levels of a product of normal log-concave posets, so by Harper's product theorem a share of one sphere has at least
 *   that share of the next as neighbours. Sizes between two radii may therefore be interpolated.
 * - A simplex: Macaulay's theorem on the shadows of sets of monomials. */
#include "hbl/loops/isoperimetry.h"

#include <math.h>

enum { CELLS = 4096, BISECTIONS = 60 };

static const double margin = 1e-9; /* far above the rounding of any step here */

static double binomial(double n, int k)
{
    double count = 1;
    for (int i = 0; i < k; i++)
        count *= fmax(n - i, 0) / (i + 1);
    return count;
}

/* A point with k coordinates that are not 0 has their places, their signs and their partial sums. */
static double ball(int dimension, double radius)
{
    double points = 0;
    for (int k = 0; k <= dimension && radius >= 0; k++)
        points += ldexp(binomial(dimension, k) * binomial(radius, k), k);
    return points;
}

double shape_size(const stencil_shape *s, double radius)
{
    const double whole = floor(radius);
    if (s->kind == SHAPE_STAR)
        return ball(s->dimension, whole) +
               ((radius - whole) * (ball(s->dimension, whole + 1) - ball(s->dimension, whole)));
    if (s->kind == SHAPE_SIMPLEX)
        return binomial(whole + s->dimension, s->dimension);
    return (s->kind == SHAPE_BOX ? s->volume : 1) * pow(radius + 1, s->dimension);
}

static double boundary_at(const stencil_shape *s, double radius)
{
    return shape_size(s, radius + 1) - shape_size(s, radius);
}

/* A radius at which a rising function has just reached the value. */
static double radius_for(const stencil_shape *s, double (*rising)(const stencil_shape *, double), double value)
{
    double low = 0, high = 1;
    while (rising(s, high) < value)
        high *= 2;
    for (int step = 0; step < BISECTIONS; step++) {
        const double middle = (low + high) / 2;
        *(rising(s, middle) < value ? &low : &high) = middle;
    }
    return high;
}

/* Let psi(a) be the most points whose neighbours all lie among a points, and d(a) = a - psi(a). If a segment completes
 * a_t points of sweep t, two sweeps with a <= b account for at least
 *
 *     (b - psi(a)) + max(a - psi(b), 0)  =  d(a) + d(b) + max(psi(b) - a, 0)
 *
 * words. With the peak p and mu = 2 d(p) / p, the words less mu times the points are a sum of terms 2 d(a) - mu a >= 0
 * and of such jumps. On either side of the peak each height below psi(p) is jumped, at a cost of 1, or lies between
 * psi(a) and a for some sweep, at a cost of 2 - mu a / d(a). That is the climb. The words are also at least 2 p.
 * The peaks are covered by cells, each with the worse of its two ends. */
static double points_in_sweeps(const stencil_shape *s, double words)
{
    double heights[CELLS + 1], moments[CELLS + 1], ratios[CELLS + 1];
    const double step = radius_for(s, shape_size, words / 2) / CELLS;
    double most = words; /* for peaks with no inner point */
    heights[0] = moments[0] = 0;
    for (int cell = 1, jumped = 0; cell <= CELLS; cell++) {
        const double size = shape_size(s, cell * step);
        heights[cell] = shape_size(s, (cell * step) - 1);
        ratios[cell] = size / (size - heights[cell]);
        moments[cell] = moments[cell - 1] + ((heights[cell] - heights[cell - 1]) * ratios[cell]);

        const double mu = 2 / ratios[cell];
        while (jumped + 1 < cell && mu * ratios[jumped + 1] <= 1)
            jumped++;
        const double climb = heights[jumped] + (2 * (heights[cell - 1] - heights[jumped])) -
                             (mu * (moments[cell - 1] - moments[jumped]));
        most = fmax(most, (words - (2 * climb)) / mu);
    }
    return most;
}

/* Without sweeps: if fewer words enter than the boundary at some radius, more points are left than that set has. */
double shape_segment_points(const stencil_shape *s, double words)
{
    const double points = s->kind == SHAPE_STAR || s->kind == SHAPE_BOX
                              ? points_in_sweeps(s, words)
                              : shape_size(s, radius_for(s, boundary_at, words / 2) + 1);
    return ceil(points * (1 + margin));
}
