/* The form is x applied to the coefficients of the product of the polynomials y and w. Lagrange's formula gives that
 * product from its values at n - 1 points and its leading coefficient, which is its value "at infinity". */
#include "opt/winograd/toom_cook.h"

#include <assert.h>
#include <math.h>

/* Powers of two keep the transforms of the data exact. With 1/2 and -2 before 2, six points lose the fewest digits
 * (Barabasz et al., "Error analysis and improving the accuracy of Winograd convolution", 2020). */
static const double finite_points[TOOM_COOK_MAX_POINTS - 1] = {0, 1, -1, 0.5, -2, 2, -0.5};

/* The coefficients of the product of (x - p) over the first `count` points but one, which may be none of them. */
static void vanishing_polynomial(int count, int without, double *coefficients)
{
    coefficients[0] = 1;
    for (int p = 0, degree = 0; p < count; p++) {
        if (p == without)
            continue;
        for (int k = ++degree; k >= 0; k--)
            coefficients[k] = (k ? coefficients[k - 1] : 0) - finite_points[p] * coefficients[k];
    }
}

toom_cook_matrix toom_cook(sliding_role role, int tile, int taps)
{
    const int points = tile + taps - 1, infinity = points - 1;
    assert(points <= TOOM_COOK_MAX_POINTS);
    toom_cook_matrix m = {.points = points, .columns = role == ROLE_LONG ? tile : role == ROLE_SHORT ? taps : points};
    if (role == ROLE_SLIDING) {
        for (int p = 0; p < points; p++)
            vanishing_polynomial(infinity, p, m.entries[p]);
        return m;
    }

    /* The short operand takes Lagrange's denominators, which alone round. */
    for (int p = 0; p < infinity; p++) {
        double denominator = 1;
        for (int other = 0; role == ROLE_SHORT && other < infinity; other++)
            denominator *= other == p ? 1 : finite_points[p] - finite_points[other];
        for (int column = 0; column < m.columns; column++)
            m.entries[p][column] = pow(finite_points[p], column) / denominator;
    }
    m.entries[infinity][m.columns - 1] = 1;
    return m;
}
