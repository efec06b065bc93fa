/* A skewed tile is a box in other coordinates. Those are chosen among the vectors of the subgroups. */
#include "hbl/dual_tile.h"

#include "base/integer.h"
#include "hbl/exponent/system.h"

#include <math.h>
#include <stdlib.h>

enum { MAX_ENTRY = 1024, WORK = 20000000 };

typedef struct {
    matrix vector;
    int kept;       /* references that stay the same along it */
    int64_t length; /* the sum of its entries' magnitudes */
    int place;
} direction;

typedef struct {
    arena *arena;
    const nest *nest;
    int count;
    direction *directions; /* the best first */
} choice;

static int compare_directions(const void *left, const void *right)
{
    const direction *a = left, *b = right;
    if (a->kept != b->kept)
        return b->kept - a->kept;
    return a->length != b->length ? (int)(a->length - b->length) : a->place - b->place;
}

static void add_directions(choice *c, const hbl_system *s, matrix subgroup)
{
    for (int r = 0; r < subgroup.rows; r++) {
        direction d = {.vector = {1, subgroup.columns, matrix_row(subgroup, r)}, .place = c->count};
        for (int l = 0; l < subgroup.columns; l++)
            d.length = saturating_add(d.length, abs64(d.vector.entries[l]));
        bool wanted = d.length <= MAX_ENTRY;
        for (int k = 0; wanted && k < c->count; k++)
            wanted = !matrix_equal(c->directions[k].vector, d.vector);
        for (int j = 0; wanted && j < s->map_count; j++)
            d.kept += !matrix_image_rank(s->maps[j], d.vector);
        if (wanted)
            *ARENA_PUSH(c->arena, c->directions, c->count) = d;
    }
}

/* Adds the best directions within a subgroup until the edges span it. */
static matrix extend_edges(const choice *c, matrix edges, matrix subgroup)
{
    int goal = matrix_rank(matrix_stack(c->arena, edges, subgroup));
    for (int k = 0; k < c->count && edges.rows < goal; k++) {
        matrix vector = c->directions[k].vector, more = matrix_stack(c->arena, edges, vector);
        if (matrix_rank(more) == more.rows && matrix_rank(matrix_stack(c->arena, subgroup, vector)) == subgroup.rows)
            edges = more;
    }
    return edges;
}

/* False if the sum, or one of its terms, is beyond what a nest may hold. */
static bool checked_dot(const int64_t *x, const int64_t *y, int length, int64_t *sum)
{
    int64_t magnitude = 0;
    *sum = 0;
    for (int l = 0; l < length; l++) {
        magnitude = saturating_add(magnitude, saturating_mul(abs64(x[l]), abs64(y[l])));
        if (magnitude > NEST_MAX_MAGNITUDE)
            return false;
        *sum += x[l] * y[l];
    }
    return true;
}

/* Sets edge e and its form, and makes the edge loop e of `along`. One step along it passes *stride of the form's
 * values. */
static bool take_edge(const choice *c, matrix edges, int e, hbl_skewed_tile *tile, nest *along, int64_t *stride)
{
    const nest *n = c->nest;
    matrix others = matrix_stack(c->arena, (matrix){e, edges.columns, edges.entries},
                                 (matrix){edges.rows - e - 1, edges.columns, matrix_row(edges, e + 1)});
    matrix form;
    if (!matrix_kernel(c->arena, others, &form) ||
        !checked_dot(form.entries, matrix_row(edges, e), n->loop_count, stride))
        return false;
    int64_t span = 0, terms = 0;
    for (int l = 0; l < n->loop_count; l++) {
        tile->edges[e].at[l] = *stride < 0 ? -matrix_row(edges, e)[l] : matrix_row(edges, e)[l];
        tile->forms[e].at[l] = form.entries[l];
        span = saturating_add(span, saturating_mul(abs64(form.entries[l]), max64(n->loops[l].extent - 1, 0)));
        terms += tile->edges[e].at[l] != 0;
    }
    tile->skewed = tile->skewed || terms > 1;
    *stride = max64(abs64(*stride), 1); /* never 0, since the edges are independent */
    along->loops[e].extent = min64(span, NEST_MAX_MAGNITUDE) / *stride + 1;
    for (int r = 0; r < n->reference_count; r++)
        for (int axis = 0; axis < n->references[r].value->array->rank; axis++)
            if (!checked_dot(n->references[r].subscripts[axis].coefficient, tile->edges[e].at, n->loop_count,
                             &along->references[r].subscripts[axis].coefficient[e]))
                return false;
    return span <= NEST_MAX_MAGNITUDE;
}

/* Returns the logarithm of the tile's volume in steps along its edges, or -1 if the edges' numbers are too large. */
static double tile_with_edges(const choice *c, matrix edges, int64_t capacity_bytes, hbl_skewed_tile *tile)
{
    *tile = (hbl_skewed_tile){0};
    nest *along = nest_copy(c->arena, c->nest);
    int64_t strides[NEST_MAX_LOOPS] = {0};
    for (int e = 0; e < edges.rows; e++)
        if (!take_edge(c, edges, e, tile, along, &strides[e]))
            return -1;
    hbl_dual_tile(along, capacity_bytes, tile->steps);
    double volume = 0;
    for (int e = 0; e < edges.rows; e++) {
        volume += log((double)tile->steps[e]);
        tile->steps[e] *= strides[e];
    }
    return volume;
}

/* Edges for the subgroups of a dual solution, the smallest subgroups first. */
static matrix dual_edges(const choice *c, const hbl_system *s, const double *ones)
{
    matrix edges = matrix_zero(c->arena, 0, s->dimension);
    lp p = system_dual_program(c->arena, s, ones);
    lp_solution dual;
    bool solved = s->bounded && lp_solve(&p, false, &dual);
    for (int rank = 1; solved && rank < s->dimension; rank++)
        for (int h = 0; h < s->inequality_count; h++)
            if (dual.x[h] > 1e-9 && s->inequalities[h].subgroup.rows == rank)
                edges = extend_edges(c, edges, s->inequalities[h].subgroup);
    return edges;
}

void hbl_dual_skewed_tile(const nest *n, int64_t capacity_bytes, hbl_skewed_tile *tile)
{
    arena scratch = {0};
    hbl_system s = system_of_nest(&scratch, n, WORK);
    double *ones = ARENA_NEW(&scratch, double, s.map_count);
    for (int j = 0; j < s.map_count; j++)
        ones[j] = 1;
    weighting unused; /* what counts is the subgroups that it finds on the way */
    system_minimise(&s, ones, INFINITY, &unused);

    choice c = {.arena = &scratch, .nest = n};
    matrix whole = matrix_identity(&scratch, n->loop_count);
    add_directions(&c, &s, whole);
    for (int h = 0; h < s.inequality_count; h++)
        add_directions(&c, &s, s.inequalities[h].subgroup);
    if (c.count)
        qsort(c.directions, (size_t)c.count, sizeof *c.directions, compare_directions);

    /* The dual solution is seldom the only one, so the directions that keep the most references compete with it. */
    double volume =
        tile_with_edges(&c, extend_edges(&c, matrix_zero(&scratch, 0, n->loop_count), whole), capacity_bytes, tile);
    hbl_skewed_tile dual;
    if (tile_with_edges(&c, extend_edges(&c, dual_edges(&c, &s, ones), whole), capacity_bytes, &dual) > volume + 0.1)
        *tile = dual;
    else if (volume < 0)
        tile_with_edges(&c, whole, capacity_bytes, tile);
    arena_free(&scratch);
}
