/* The known inequalities enclose the polytope. Once every vertex of what they enclose is proved, they are all of it. */
#include "hbl/polytope.h"

#include "base/integer.h"
#include "hbl/exponent/system.h"
#include "hbl/exponent/vertices.h"

#include <stdlib.h>

enum { MAX_REFERENCES = VERTICES_MAX_DIMENSION, MAX_ROUNDS = 40, MAX_FACETS = VERTICES_MAX_ROWS };

#define PROOF_WORK INT64_C(4000000000)

typedef struct {
    arena *arena;
    hbl_system system;
    int facet_count, seen; /* of the system's inequalities, so many have been looked at */
    int *facets;           /* places among those */
    int proved_count;
    weighting *proved;
} builder;

static matrix halfspaces_of(const builder *b)
{
    int count = b->system.map_count;
    matrix m = matrix_zero(b->arena, b->facet_count, count + 1);
    for (int f = 0; f < b->facet_count; f++) {
        const inequality *h = &b->system.inequalities[b->facets[f]];
        int64_t common = h->subgroup.rows;
        for (int j = 0; j < count; j++)
            common = gcd64(common, h->image_ranks[j]);
        for (int j = 0; j < count; j++)
            matrix_row(m, f)[j] = h->image_ranks[j] / common;
        matrix_row(m, f)[count] = h->subgroup.rows / common;
    }
    return m;
}

/* Takes in the new inequalities, the smaller subgroups first, and drops all that others imply. */
static bool update_facets(builder *b)
{
    const hbl_system *s = &b->system;
    for (int rank = 1; rank <= s->dimension; rank++)
        for (int h = b->seen; h < s->inequality_count; h++)
            if (s->inequalities[h].subgroup.rows == rank)
                *ARENA_PUSH(b->arena, b->facets, b->facet_count) = h;
    b->seen = s->inequality_count;
    bool *needed = ARENA_NEW(b->arena, bool, b->facet_count);
    if (!vertices_needed_rows(halfspaces_of(b), needed))
        return false;
    int *all = b->facets, count = b->facet_count;
    b->facets = NULL;
    b->facet_count = 0;
    for (int f = 0; f < count; f++)
        if (needed[f])
            *ARENA_PUSH(b->arena, b->facets, b->facet_count) = all[f];
    return b->facet_count <= MAX_FACETS;
}

static int compare_weight(weighting x, weighting y, int j)
{
    __extension__ __int128 gap =
        ((__int128)x.numerators[j] * y.denominator) - ((__int128)y.numerators[j] * x.denominator);
    return (gap > 0) - (gap < 0);
}

static int compare_vertices(const void *left, const void *right, void *count)
{
    int order = 0;
    for (int j = 0; j < *(int *)count && !order; j++)
        order = compare_weight(*(const weighting *)left, *(const weighting *)right, j);
    return order;
}

static bool is_above_proved(const builder *b, weighting vertex)
{
    for (int p = 0; p < b->proved_count; p++) {
        int j = 0;
        while (j < b->system.map_count && compare_weight(vertex, b->proved[p], j) >= 0)
            j++;
        if (j == b->system.map_count)
            return true;
    }
    return false;
}

/* In lexicographic order a vertex comes after all that are below it, so only the lowest need a proof. Those of small
 * denominator are quick, and if they give a cut the others may never need one. */
static bool prove_vertices(builder *b, const weighting *vertices, int count)
{
    bool all = false;
    for (int64_t limit = 4; !all && b->seen == b->system.inequality_count && limit <= 4096; limit *= 4) {
        all = true;
        for (int v = 0; v < count; v++) {
            int violated;
            if (is_above_proved(b, vertices[v]))
                continue;
            if ((vertices[v].denominator <= limit || limit == 4096) &&
                system_check(&b->system, vertices[v], &violated) == VERDICT_PROVED)
                *ARENA_PUSH(b->arena, b->proved, b->proved_count) = vertices[v];
            else
                all = false;
        }
    }
    return all;
}

static hbl_polytope result_of(const builder *b, const weighting *vertices, int count)
{
    int dimension = b->system.map_count;
    matrix halfspaces = halfspaces_of(b);
    hbl_facet *facets = ARENA_NEW(b->arena, hbl_facet, b->facet_count);
    for (int f = 0; f < b->facet_count; f++)
        facets[f] = (hbl_facet){matrix_row(halfspaces, f), matrix_row(halfspaces, f)[dimension],
                                subgroup_of(b->arena, b->system.inequalities[b->facets[f]].subgroup)};
    const fraction **points = ARENA_NEW(b->arena, const fraction *, count);
    for (int v = 0; v < count; v++) {
        fraction *point = ARENA_NEW(b->arena, fraction, dimension);
        for (int j = 0; j < dimension; j++)
            point[j] = fraction_of(vertices[v].numerators[j], vertices[v].denominator);
        points[v] = point;
    }
    return (hbl_polytope){b->facet_count, facets, count, points};
}

bool hbl_polytope_of(arena *a, const nest *n, hbl_polytope *polytope, hbltile_diag *diag)
{
    *polytope = (hbl_polytope){0};
    if (n->reference_count > MAX_REFERENCES)
        return DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, NOWHERE,
                         "vertices are listed for at most %d references, and this nest has %d; single weights can "
                         "still be tested",
                         MAX_REFERENCES, n->reference_count);
    builder b = {.arena = a, .system = system_of_nest(a, n, PROOF_WORK)};
    if (!b.system.bounded)
        return true;
    for (int round = 0; round < MAX_ROUNDS; round++) {
        weighting *vertices;
        int count;
        if (!update_facets(&b) || !vertices_of(a, halfspaces_of(&b), &vertices, &count))
            break;
        qsort_r(vertices, (size_t)count, sizeof *vertices, compare_vertices, &b.system.map_count);
        if (prove_vertices(&b, vertices, count)) {
            *polytope = result_of(&b, vertices, count);
            return true;
        }
        if (b.seen == b.system.inequality_count)
            break;
    }
    return DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, NOWHERE,
                     "this polytope would take too long to list and prove; single weights can still be tested");
}
