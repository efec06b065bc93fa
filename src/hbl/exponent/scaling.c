/* Operator scaling (Garg, Gurvits, Oliveira and Wigderson, 2018). A change of basis in the domain or in an image
 * multiplies the constant by a power of its determinant, and the constant is 1 once each map has orthonormal rows and
 * the projections P_j onto those rows satisfy sum s_j P_j = I. Scaling makes each condition true in turn.
 *
 * On the boundary of the polytope that converges like 1/t, so each round also takes a Newton step on the geodesically
 * convex function sum s_j log det(B_j X B_j') - log det X, whose infimum is -2 log(constant) by Lieb's theorem. */
#include "hbl/exponent/scaling.h"

#include <math.h>

enum { MAX_ROUNDS = 200, MAX_HALVINGS = 8 };

typedef struct {
    int rows, columns;
    long double *at;
} reals;

typedef struct {
    int count, dimension;
    const double *weights;
    reals *maps;
    long double log_factor; /* the first datum's constant over this one's */
} datum;

#define AT(m, r, c) ((m).at[((r) * (m).columns) + (c)])

static reals zeros(arena *a, int rows, int columns)
{
    return (reals){rows, columns, ARENA_NEW(a, long double, rows *columns)};
}

static reals identity_times(arena *a, int size, long double factor)
{
    reals m = zeros(a, size, size);
    for (int r = 0; r < size; r++)
        AT(m, r, r) = factor;
    return m;
}

static reals transposed(arena *a, reals m)
{
    reals t = zeros(a, m.columns, m.rows);
    for (int r = 0; r < m.rows; r++)
        for (int c = 0; c < m.columns; c++)
            AT(t, c, r) = AT(m, r, c);
    return t;
}

static reals product(arena *a, reals m, reals n)
{
    reals p = zeros(a, m.rows, n.columns);
    for (int r = 0; r < m.rows; r++)
        for (int k = 0; k < m.columns; k++)
            for (int c = 0; c < n.columns; c++)
                AT(p, r, c) += AT(m, r, k) * AT(n, k, c);
    return p;
}

static void add(reals sum, long double factor, reals m)
{
    for (int k = 0; k < m.rows * m.columns; k++)
        sum.at[k] += factor * m.at[k];
}

static long double dot(reals m, reals n)
{
    long double sum = 0;
    for (int k = 0; k < m.rows * m.columns; k++)
        sum += m.at[k] * n.at[k];
    return sum;
}

static reals row_of(reals m, int r)
{
    return (reals){1, m.columns, &AT(m, r, 0)};
}

/* Gram-Schmidt on the rows, each twice for accuracy. Returns the logarithm of the volume that they spanned. */
static long double orthonormalise(reals m)
{
    long double log_volume = 0;
    for (int r = 0; r < m.rows; r++) {
        for (int k = 0; k < 2 * r; k++)
            add(row_of(m, r), -dot(row_of(m, r), row_of(m, k % r)), row_of(m, k % r));
        long double length = sqrtl(dot(row_of(m, r), row_of(m, r)));
        for (int c = 0; c < m.columns; c++)
            AT(m, r, c) /= length;
        log_volume += logl(length);
    }
    return log_volume;
}

static void normalise_images(datum *d)
{
    for (int j = 0; j < d->count; j++)
        d->log_factor -= d->weights[j] * orthonormalise(d->maps[j]);
}

/* Makes sum s_j B_j' B_j the identity: that is to orthonormalise the columns of the stack of the sqrt(s_j) B_j. */
static void normalise_domain(arena *a, datum *d)
{
    int rows = 0;
    for (int j = 0; j < d->count; j++)
        rows += d->maps[j].rows;
    reals columns = zeros(a, d->dimension, rows);
    for (int j = 0, first = 0; j < d->count; first += d->maps[j++].rows)
        for (int k = 0; k < d->maps[j].rows * d->dimension; k++)
            AT(columns, k % d->dimension, first + (k / d->dimension)) = sqrtl(d->weights[j]) * d->maps[j].at[k];
    d->log_factor -= orthonormalise(columns);
    for (int j = 0, first = 0; j < d->count; first += d->maps[j++].rows)
        for (int k = 0; k < d->maps[j].rows * d->dimension; k++)
            d->maps[j].at[k] = AT(columns, k % d->dimension, first + (k / d->dimension)) / sqrtl(d->weights[j]);
}

/* At X = exp(H), the function's Hessian takes H to the symmetric part of sum s_j P_j H (I - P_j). */
static reals hessian_times(arena *a, const datum *d, reals h)
{
    reals half = zeros(a, d->dimension, d->dimension);
    for (int j = 0; j < d->count; j++) {
        arena scratch = {0};
        reals map = d->maps[j], back = transposed(&scratch, map), image = product(&scratch, map, h);
        add(image, -1, product(&scratch, product(&scratch, image, back), map));
        add(half, d->weights[j] / 2, product(&scratch, back, image));
        arena_free(&scratch);
    }
    add(half, 1, transposed(a, half));
    return half;
}

/* Conjugate gradients, damped, since the Hessian is singular. The residual, which starts as minus the gradient, is
 * overwritten. */
static reals newton_direction(arena *a, const datum *d, reals residual)
{
    reals step = zeros(a, d->dimension, d->dimension), along = zeros(a, d->dimension, d->dimension);
    long double first = dot(residual, residual), size = first;
    add(along, 1, residual);
    for (int k = 0; k < 20 + (4 * d->dimension) && size > 1e-6L * first; k++) {
        reals curved = hessian_times(a, d, along), next = zeros(a, d->dimension, d->dimension);
        add(curved, sqrtl(first) / 16, along);
        long double length = size / dot(along, curved);
        add(step, length, along);
        add(residual, -length, curved);
        add(next, 1, residual);
        add(next, dot(residual, residual) / size, along);
        size = dot(residual, residual);
        along = next;
    }
    return step;
}

/* Changes basis by I + H/2 + H^2/8, which is near exp(H/2) and always invertible, if that is a step forward. */
static bool try_step(arena *a, datum *d, reals h, long double length)
{
    reals change = identity_times(a, d->dimension, 1);
    add(change, length / 2, h);
    add(change, length * length / 8, product(a, h, h));
    datum moved = *d;
    moved.maps = ARENA_NEW(a, reals, d->count);
    for (int j = 0; j < d->count; j++)
        moved.maps[j] = product(a, d->maps[j], change);
    moved.log_factor += orthonormalise(change);
    normalise_images(&moved);
    if (!(moved.log_factor > d->log_factor))
        return false;
    d->log_factor = moved.log_factor;
    for (int j = 0; j < d->count; j++)
        for (int k = 0; k < d->maps[j].rows * d->dimension; k++)
            d->maps[j].at[k] = moved.maps[j].at[k];
    return true;
}

/* Returns how far the datum was from sum s_j P_j = I after the scaling, and before the Newton step. */
static long double improve(datum *d, long double near_enough)
{
    arena scratch = {0};
    normalise_domain(&scratch, d);
    normalise_images(d);
    reals missing = identity_times(&scratch, d->dimension, 1);
    for (int j = 0; j < d->count; j++)
        add(missing, -d->weights[j], product(&scratch, transposed(&scratch, d->maps[j]), d->maps[j]));
    long double distance = sqrtl(dot(missing, missing));
    if (distance > near_enough) {
        reals h = newton_direction(&scratch, d, missing);
        long double length = fminl(1, 4 / sqrtl(dot(h, h)));
        for (int k = 0; k < MAX_HALVINGS && !try_step(&scratch, d, h, length); k++)
            length /= 2;
    }
    arena_free(&scratch);
    return distance;
}

bool scaling_constant(const matrix *maps, const double *weights, int map_count, double *constant)
{
    const long double near_enough = 1e-11L;
    arena scratch = {0};
    datum d = {map_count, map_count ? maps->columns : 0, weights, ARENA_NEW(&scratch, reals, map_count), 0};
    for (int j = 0; j < map_count; j++) {
        d.maps[j] = zeros(&scratch, maps[j].rows, d.dimension);
        for (int k = 0; k < maps[j].rows * d.dimension; k++)
            d.maps[j].at[k] = (long double)maps[j].entries[k];
    }
    normalise_images(&d);
    long double distance = INFINITY;
    for (int round = 0; round < MAX_ROUNDS && distance > near_enough; round++)
        distance = improve(&d, near_enough);
    arena_free(&scratch);
    *constant = (double)expl(d.log_factor);
    return distance < 1e-8L;
}
