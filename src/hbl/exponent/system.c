#include "hbl/exponent/system.h"

#include "base/integer.h"
#include "loopnest/counting/region.h"

#include <math.h>
#include <string.h>

__extension__ typedef __int128 wide;

enum {
    LATTICE_PREFIX = 32, /* three kernels generate at most 28 subgroups; four may generate infinitely many */
    MAX_CUTS = 100,
    MAX_DENOMINATOR = 360,
    EXACT_STEP_COST = 40 /* of an operation in GMP, in multiplications */
};

hbl_subgroup subgroup_of(arena *a, matrix basis)
{
    loop_vector *vectors = ARENA_NEW(a, loop_vector, basis.rows);
    for (int r = 0; r < basis.rows; r++)
        memcpy(vectors[r].at, matrix_row(basis, r), (size_t)basis.columns * sizeof *basis.entries);
    return (hbl_subgroup){basis.rows, vectors, {0, 1}};
}

static loop_set row_support(matrix m, int r)
{
    loop_set support = 0;
    for (int c = 0; c < m.columns; c++)
        support |= matrix_row(m, r)[c] ? LOOP_BIT(c) : 0;
    return support;
}

static matrix restricted(arena *a, matrix map, loop_set coordinates)
{
    matrix part = matrix_zero(a, map.rows, __builtin_popcount(coordinates));
    part.rows = 0;
    for (int r = 0; r < map.rows; r++) {
        if (!(row_support(map, r) & coordinates))
            continue;
        int64_t *entry = matrix_row(part, part.rows++);
        FOR_EACH_LOOP (c, coordinates)
            *entry++ = matrix_row(map, r)[c];
    }
    return part;
}

/* The subgroup is given in the summand's coordinates. */
static void add_inequality(hbl_system *s, const summand *part, matrix h)
{
    int *ranks = ARENA_NEW(s->arena, int, s->map_count);
    for (int j = 0; j < s->map_count; j++) {
        int same = 0;
        while (!matrix_equal(part->maps[same], part->maps[j]))
            same++;
        ranks[j] = same < j ? ranks[same] : matrix_image_rank(part->maps[j], h);
        s->work -= same < j ? 0 : (int64_t)EXACT_STEP_COST * 2 * part->maps[j].rows * h.rows * h.columns;
    }
    matrix embedded = matrix_zero(s->arena, h.rows, s->dimension);
    const int64_t *entry = h.entries;
    for (int r = 0; r < h.rows; r++)
        FOR_EACH_LOOP (c, part->coordinates)
            matrix_row(embedded, r)[c] = *entry++;
    *ARENA_PUSH(s->arena, s->inequalities, s->inequality_count) = (inequality){embedded, ranks};
}

typedef struct {
    hbl_system *system;
    const summand *part;
    int64_t reserve; /* of the system's work, kept for proofs */
    int count;
    matrix members[LATTICE_PREFIX];
} lattice;

/* False if the prefix ends here. */
static bool lattice_add(lattice *l, matrix h)
{
    l->system->work -= (int64_t)EXACT_STEP_COST * h.columns * h.columns * h.columns;
    if (l->count && l->system->work < l->reserve)
        return false;
    for (int k = 0; k < l->count; k++)
        if (matrix_equal(l->members[k], h))
            return true;
    if (!h.rows || l->count == LATTICE_PREFIX)
        return !h.rows;
    l->members[l->count++] = h;
    add_inequality(l->system, l->part, h);
    return true;
}

/* True if the lattice closes. It then gives every inequality (Valdimarsson, 2010; Christ et al., 2013). */
static bool list_lattice(hbl_system *s, const summand *part)
{
    arena *a = s->arena;
    int dimension = __builtin_popcount(part->coordinates);
    lattice l = {.system = s, .part = part, .reserve = s->work - (s->work / 4)};
    lattice_add(&l, matrix_identity(a, dimension));
    matrix h;
    for (int j = 0; dimension > 1 && j < s->map_count; j++)
        if (part->maps[j].rows && !(matrix_kernel(a, part->maps[j], &h) && lattice_add(&l, h)))
            return false;
    for (int k = 2; dimension > 2 && k < l.count; k++)
        for (int other = 1; other < k; other++)
            if (!matrix_intersection(a, l.members[k], l.members[other], &h) || !lattice_add(&l, h) ||
                !matrix_row_space(a, matrix_stack(a, l.members[k], l.members[other]), &h) || !lattice_add(&l, h))
                return false;
    return true;
}

static void add_summand(hbl_system *s, loop_set coordinates)
{
    summand part = {coordinates, ARENA_NEW(s->arena, matrix, s->map_count), false};
    int dimension = __builtin_popcount(coordinates);
    matrix all = matrix_zero(s->arena, 0, dimension), common;
    for (int j = 0, rank = 0; j < s->map_count; j++) {
        part.maps[j] = restricted(s->arena, s->maps[j], coordinates);
        if (rank == dimension || !part.maps[j].rows)
            continue;
        matrix more = matrix_stack(s->arena, all, part.maps[j]);
        int more_rank = matrix_rank(more);
        all = more_rank > rank ? more : all;
        rank = more_rank;
    }
    if (matrix_rank(all) < dimension) {
        s->bounded = false;
        if (matrix_kernel(s->arena, all, &common))
            add_inequality(s, &part, common);
    }
    part.closed = list_lattice(s, &part);
    *ARENA_PUSH(s->arena, s->summands, s->summand_count) = part;
}

hbl_system system_of(arena *a, int dimension, const matrix *maps, int map_count, int64_t work)
{
    matrix *reduced = ARENA_NEW(a, matrix, map_count);
    loop_set tied[NEST_MAX_LOOPS] = {0};
    for (int c = 0; c < dimension; c++)
        tied[c] = LOOP_BIT(c);
    for (int j = 0; j < map_count; j++) {
        if (!matrix_row_space(a, maps[j], &reduced[j]))
            reduced[j] = maps[j];
        for (int r = 0; r < reduced[j].rows; r++) {
            loop_set support = row_support(reduced[j], r), joined = 0;
            FOR_EACH_LOOP (c, support)
                joined |= tied[c];
            FOR_EACH_LOOP (c, joined)
                tied[c] = joined;
        }
    }
    hbl_system s = {
        .arena = a, .dimension = dimension, .map_count = map_count, .maps = reduced, .bounded = true, .work = work};
    for (int c = 0; c < dimension; c++)
        if (__builtin_ctz(tied[c]) == c)
            add_summand(&s, tied[c]);
    return s;
}

matrix map_of_reference(arena *a, const nest *n, int r)
{
    const reference *ref = &n->references[r];
    matrix map = matrix_zero(a, ref->value->array->rank, n->loop_count);
    for (int axis = 0; axis < map.rows; axis++)
        memcpy(matrix_row(map, axis), ref->subscripts[axis].coefficient, (size_t)n->loop_count * sizeof(int64_t));
    return map;
}

hbl_system system_of_nest(arena *a, const nest *n, int64_t work)
{
    matrix *maps = ARENA_NEW(a, matrix, n->reference_count);
    for (int r = 0; r < n->reference_count; r++)
        maps[r] = map_of_reference(a, n, r);
    return system_of(a, n->loop_count, maps, n->reference_count, work);
}

/* The weights of the maps that matter to a summand, in lowest terms. */
static weighting weights_in(arena *a, const hbl_system *s, const summand *part, weighting w)
{
    weighting own = {ARENA_NEW(a, int64_t, s->map_count), w.denominator};
    int64_t common = w.denominator;
    for (int j = 0; j < s->map_count; j++) {
        own.numerators[j] = part->maps[j].rows ? w.numerators[j] : 0;
        common = gcd64(common, own.numerators[j]);
    }
    for (int j = 0; j < s->map_count; j++)
        own.numerators[j] /= common;
    own.denominator /= common;
    return own;
}

verdict system_check(hbl_system *s, weighting w, int *violated)
{
    for (*violated = 0; *violated < s->inequality_count; ++*violated) {
        const inequality *known = &s->inequalities[*violated];
        wide slack = -(wide)known->subgroup.rows * w.denominator;
        for (int j = 0; j < s->map_count; j++)
            slack += (wide)w.numerators[j] * known->image_ranks[j];
        if (slack < 0)
            return VERDICT_VIOLATED;
    }
    verdict all = VERDICT_PROVED;
    for (const summand *part = s->summands; part < s->summands + s->summand_count; part++) {
        if (part->closed)
            continue;
        matrix witness;
        verdict own =
            rank_proof(s->arena, part->maps, s->map_count, weights_in(s->arena, s, part, w), &s->work, &witness);
        if (own == VERDICT_VIOLATED) {
            add_inequality(s, part, witness);
            return own;
        }
        all = own == VERDICT_PROVED ? all : own;
    }
    return all;
}

lp system_dual_program(arena *a, const hbl_system *s, const double *costs)
{
    double *ranks = ARENA_NEW(a, double, s->inequality_count), *row = ARENA_NEW(a, double, s->inequality_count);
    for (int h = 0; h < s->inequality_count; h++)
        ranks[h] = s->inequalities[h].subgroup.rows;
    lp p = {.arena = a, .column_count = s->inequality_count, .objective = ranks};
    for (int j = 0; j < s->map_count; j++) {
        for (int h = 0; h < s->inequality_count; h++)
            row[h] = s->inequalities[h].image_ranks[j];
        lp_add_row(&p, row, costs[j]);
    }
    return p;
}

/* With the least denominator that loses nothing, or else with the greatest allowed. */
static void round_weights_up(const double *weights, int count, int64_t max_denominator, weighting *w)
{
    const double noise = 1e-6;
    bool lossless = false;
    for (int64_t q = 1; q <= max_denominator && !lossless; q++) {
        lossless = true;
        w->denominator = q;
        for (int j = 0; j < count; j++) {
            double scaled = fmax(weights[j], 0) * (double)q;
            w->numerators[j] = (int64_t)ceil(scaled - noise);
            lossless = lossless && (double)w->numerators[j] < scaled + noise;
        }
    }
}

minimum system_minimise(hbl_system *s, const double *costs, double ceiling, weighting *w)
{
    w->numerators = ARENA_NEW(s->arena, int64_t, s->map_count);
    int64_t max_denominator = MAX_DENOMINATOR;
    for (int cuts = 0; cuts < MAX_CUTS && max_denominator && s->work > 0; cuts++) {
        arena scratch = {0};
        lp p = system_dual_program(&scratch, s, costs);
        lp_solution solution;
        bool solved = lp_solve(&p, false, &solution);
        double cost = 0;
        for (int j = 0; j < s->map_count; j++)
            cost += costs[j] * solution.prices[j];
        round_weights_up(solution.prices, s->map_count, max_denominator, w);
        arena_free(&scratch);
        s->work -= (int64_t)EXACT_STEP_COST * s->map_count * s->inequality_count;
        if (!solved || cost >= ceiling)
            return solved ? MINIMUM_TOO_EXPENSIVE : MINIMUM_UNSETTLED;
        /* One proof may not use up the work, so that a coarser one can follow. */
        int64_t reserve = s->work - (s->work / 3);
        int violated, known = s->inequality_count;
        s->work -= reserve;
        verdict result = system_check(s, *w, &violated);
        s->work += reserve;
        if (result == VERDICT_PROVED)
            return MINIMUM_PROVED;
        if (s->inequality_count == known)
            max_denominator = w->denominator / 2;
    }
    return MINIMUM_UNSETTLED;
}
