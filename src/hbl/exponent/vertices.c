/* Vertices come from the double description method (Motzkin, Raiffa, Thompson and Thrall, 1953): start with the box,
 * and cut it by one halfspace at a time. cddlib cannot do this for us. Its exact and its floating-point builds export
 * the same names, so in a host that links the other one our calls would go there. */
#include "hbl/exponent/vertices.h"

#include "base/integer.h"
#include "hbl/lp.h"

#include <assert.h>

enum { MAX_VERTICES = 5000, MAX_VERTICES_MEANWHILE = 8 * MAX_VERTICES };
enum { SET_WORDS = (2 * VERTICES_MAX_DIMENSION + VERTICES_MAX_ROWS + 63) / 64 };

/* Coefficients are ranks, at most 32, so a row's value at a vertex then fits in 64 bits. */
#define MAX_DENOMINATOR (INT64_C(1) << 48)

__extension__ typedef __int128 wide;

/* Bits 2j and 2j + 1 stand for s_j >= 0 and s_j <= 1. The rows follow. */
typedef struct {
    uint64_t words[SET_WORDS];
} constraint_set;

typedef struct {
    weighting point;
    constraint_set tight;
    int64_t slack; /* in the row that is cutting, times the denominator */
} vertex;

typedef struct {
    int dimension, count;
    vertex *vertices;
} polytope;

static void add_constraint(constraint_set *set, int constraint)
{
    set->words[constraint / 64] |= UINT64_C(1) << constraint % 64;
}

static bool includes(const constraint_set *set, const constraint_set *part)
{
    uint64_t missing = 0;
    for (int w = 0; w < SET_WORDS; w++)
        missing |= part->words[w] & ~set->words[w];
    return !missing;
}

static polytope unit_box(arena *a, int dimension)
{
    polytope box = {dimension, 1 << dimension, ARENA_NEW(a, vertex, 1 << dimension)};
    for (int corner = 0; corner < box.count; corner++) {
        vertex *v = &box.vertices[corner];
        v->point = (weighting){ARENA_NEW(a, int64_t, dimension), 1};
        for (int j = 0; j < dimension; j++) {
            v->point.numerators[j] = corner >> j & 1;
            add_constraint(&v->tight, 2 * j + (corner >> j & 1));
        }
    }
    return box;
}

/* The constraints that are tight at both vertices define the least face that holds them. It is an edge if and only if
 * it holds no third vertex, and that takes at least dimension - 1 constraints (Fukuda and Prodon, 1996). */
static bool share_edge(const polytope *p, const vertex *u, const vertex *v, constraint_set *common)
{
    int count = 0;
    for (int w = 0; w < SET_WORDS; w++) {
        common->words[w] = u->tight.words[w] & v->tight.words[w];
        count += __builtin_popcountll(common->words[w]);
    }
    if (count < p->dimension - 1)
        return false;

    for (const vertex *third = p->vertices; third < p->vertices + p->count; third++)
        if (third != u && third != v && includes(&third->tight, common))
            return false;
    return true;
}

static wide gcd_wide(wide x, wide y)
{
    return y ? gcd_wide(y, x % y) : x;
}

/* The point of the edge at which the slack is 0, in lowest terms. False if its denominator is too large. */
static bool cross_edge(arena *a, int dimension, const vertex *inside, const vertex *outside, weighting *point)
{
    const wide of_inside = -outside->slack, of_outside = inside->slack;
    const wide denominator = of_inside * inside->point.denominator + of_outside * outside->point.denominator;
    wide numerators[VERTICES_MAX_DIMENSION], common = denominator;
    for (int j = 0; j < dimension; j++) {
        numerators[j] = of_inside * inside->point.numerators[j] + of_outside * outside->point.numerators[j];
        common = gcd_wide(common, numerators[j]);
    }
    if (denominator / common > MAX_DENOMINATOR)
        return false;

    *point = (weighting){ARENA_NEW(a, int64_t, dimension), (int64_t)(denominator / common)};
    for (int j = 0; j < dimension; j++)
        point->numerators[j] = (int64_t)(numerators[j] / common);
    return true;
}

/* What is left are the vertices in the halfspace, and the points where edges leave it. */
static bool cut(arena *a, polytope *p, const int64_t *row, int constraint)
{
    const vertex *end = p->vertices + p->count;
    polytope left = {.dimension = p->dimension};
    for (vertex *v = p->vertices; v < end; v++) {
        v->slack = -row[p->dimension] * v->point.denominator;
        for (int j = 0; j < p->dimension; j++)
            v->slack += row[j] * v->point.numerators[j];
        if (v->slack == 0)
            add_constraint(&v->tight, constraint);
        if (v->slack >= 0)
            *ARENA_PUSH(a, left.vertices, left.count) = *v;
    }

    for (const vertex *outside = p->vertices; outside < end; outside++)
        for (const vertex *inside = p->vertices; outside->slack < 0 && inside < end; inside++) {
            vertex made = {0};
            if (inside->slack <= 0 || !share_edge(p, inside, outside, &made.tight))
                continue;
            if (left.count == MAX_VERTICES_MEANWHILE || !cross_edge(a, p->dimension, inside, outside, &made.point))
                return false;
            add_constraint(&made.tight, constraint);
            *ARENA_PUSH(a, left.vertices, left.count) = made;
        }
    *p = left;
    return true;
}

bool vertices_of(arena *a, matrix halfspaces, weighting **vertices, int *count)
{
    const int dimension = halfspaces.columns - 1;
    assert(dimension <= VERTICES_MAX_DIMENSION && halfspaces.rows <= VERTICES_MAX_ROWS);
    arena scratch = {0};
    polytope p = unit_box(&scratch, dimension);
    bool fits = true;
    for (int r = 0; fits && r < halfspaces.rows; r++)
        fits = cut(&scratch, &p, matrix_row(halfspaces, r), 2 * dimension + r);

    fits = fits && p.count <= MAX_VERTICES;
    *count = fits ? p.count : 0;
    *vertices = ARENA_NEW(a, weighting, *count);
    for (int v = 0; v < *count; v++) {
        const weighting point = p.vertices[v].point;
        (*vertices)[v] = (weighting){ARENA_COPY(a, point.numerators, dimension), point.denominator};
    }
    arena_free(&scratch);
    return fits;
}

/* Whether some point s meets the other needed rows and the box, but not this row. With x = scale * s, maximise t over
 *     t <= b * scale - c . x  for this row,    b * scale - c . x <= 0  for the others,    x <= scale <= 1.
 * The origin is feasible and the data are integers, so the optimum is found exactly, and rounding keeps its sign. */
static bool can_violate(arena *a, matrix halfspaces, const bool *needed, int row, bool *violated)
{
    const int dimension = halfspaces.columns - 1, scale = dimension, t = dimension + 1;
    double objective[VERTICES_MAX_DIMENSION + 2] = {0};
    objective[t] = 1;
    lp problem = {.arena = a, .column_count = dimension + 2, .objective = objective};

    for (int r = 0; r < halfspaces.rows; r++) {
        const double sign = r == row ? 1 : -1;
        double coefficients[VERTICES_MAX_DIMENSION + 2] = {0};
        for (int j = 0; j < dimension; j++)
            coefficients[j] = sign * (double)matrix_row(halfspaces, r)[j];
        coefficients[scale] = -sign * (double)matrix_row(halfspaces, r)[dimension];
        coefficients[t] = r == row;
        if (needed[r])
            lp_add_row(&problem, coefficients, 0);
    }
    for (int j = 0; j <= scale; j++) {
        double coefficients[VERTICES_MAX_DIMENSION + 2] = {0};
        coefficients[scale] = -1;
        coefficients[j] = 1;
        lp_add_row(&problem, coefficients, j == scale);
    }

    lp_solution solution;
    const bool solved = lp_solve(&problem, true, &solution);
    *violated = solution.x[t] > 0;
    return solved;
}

bool vertices_needed_rows(matrix halfspaces, bool *needed)
{
    for (int r = 0; r < halfspaces.rows; r++)
        needed[r] = true;

    bool solved = true;
    for (int r = halfspaces.rows - 1; solved && r >= 0; r--) {
        arena scratch = {0};
        solved = can_violate(&scratch, halfspaces, needed, r, &needed[r]);
        arena_free(&scratch);
    }
    return solved;
}
