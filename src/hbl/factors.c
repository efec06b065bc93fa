#include "hbl/factors.h"

#include "base/integer.h"
#include "loopnest/counting/region.h"

#include <math.h>

enum { LATTICE_WORK = 100000000 };

/* What an element tells of the point that reaches it, beyond the linear algebra of its subscripts. */
typedef struct {
    loop_set known;                  /* it fixes these loops */
    int64_t modulus[NEST_MAX_LOOPS]; /* and the others modulo this, if it is not 0 */
    bool sharpened;                  /* some of that is owed to a stride */
} residues;

/* Loop l is coordinate l, or its quotient is; the remainders follow. */
typedef struct {
    int dimension;
    int remainder[NEST_MAX_LOOPS];
} coordinates;

/* The other loops of a subscript move it by multiples of their coefficients' gcd, so it fixes loop l modulo something.
 */
static void learn_from_subscript(const factor_set *f, const affine *subscript, residues *told)
{
    loop_set loops = affine_loops(subscript) & ~told->known;
    FOR_EACH_LOOP (l, loops) {
        int64_t others = 0, longest = 0;
        FOR_EACH_LOOP (k, loops & ~LOOP_BIT(l)) {
            others = gcd64(others, subscript->coefficient[k]);
            longest = max64(longest, f->splits[k].extent);
        }
        int64_t modulus = others / gcd64(others, subscript->coefficient[l]);
        told->sharpened = told->sharpened || modulus > 1;
        if (!others || modulus >= f->splits[l].extent)
            told->known |= LOOP_BIT(l);
        else if (modulus > 1 && f->splits[l].extent / modulus < longest) /* else the quotient is no short loop */
            told->modulus[l] = max64(told->modulus[l], modulus);
    }
}

static residues residues_of(const factor_set *f, const reference *r)
{
    residues told = {0};
    for (int l = 0; l < f->nest->loop_count; l++)
        told.known |= f->splits[l].extent == 1 ? LOOP_BIT(l) : 0;
    loop_set before;
    do {
        before = told.known;
        for (int axis = 0; axis < r->value->array->rank; axis++)
            learn_from_subscript(f, &r->subscripts[axis], &told);
    } while (before != told.known);
    return told;
}

static coordinates split_loops(factor_set *f, const residues *told)
{
    coordinates c = {.dimension = f->nest->loop_count};
    for (int l = 0; l < f->nest->loop_count && c.dimension < NEST_MAX_LOOPS; l++) {
        for (int r = 0; r < f->nest->reference_count; r++)
            if (!(told[r].known & LOOP_BIT(l)))
                f->splits[l].stride = max64(f->splits[l].stride, told[r].modulus[l]);
        if (f->splits[l].stride)
            c.remainder[l] = c.dimension++;
    }
    return c;
}

static void add_unit_row(matrix *map, int coordinate)
{
    matrix_row(*map, map->rows++)[coordinate] = 1;
}

static void add_loop_rows(matrix *map, const coordinates *c, int l)
{
    add_unit_row(map, l);
    if (c->remainder[l])
        add_unit_row(map, c->remainder[l]);
}

/* The subscripts, and what they tell. The added rows are functions of the element, so the image keeps its size. */
static matrix reference_map(arena *a, const factor_set *f, const coordinates *c, const reference *r,
                            const residues *told)
{
    int axes = r->value->array->rank;
    matrix map = matrix_zero(a, axes + c->dimension, c->dimension);
    map.rows = axes;
    for (int l = 0; l < f->nest->loop_count; l++) {
        int64_t stride = f->splits[l].stride;
        for (int axis = 0; axis < axes; axis++) {
            int64_t coefficient = r->subscripts[axis].coefficient[l];
            matrix_row(map, axis)[l] = coefficient * max64(stride, 1);
            if (stride)
                matrix_row(map, axis)[c->remainder[l]] = coefficient;
        }
        if (told->known & LOOP_BIT(l))
            add_loop_rows(&map, c, l);
        else if (stride && told->modulus[l] && told->modulus[l] % stride == 0)
            add_unit_row(&map, c->remainder[l]);
    }
    return map;
}

static int operand_of(const factor_set *f, const reference *r)
{
    int k = 0;
    while (k < f->operand_count && f->operands[k].array != r->value->array)
        k++;
    return k;
}

static void add_operands(arena *a, factor_set *f)
{
    const nest *n = f->nest;
    f->operands = ARENA_NEW(a, operand, n->reference_count);
    for (const reference *r = n->references; r < n->references + n->reference_count; r++) {
        const array *of = r->value->array;
        int k = operand_of(f, r);
        if (k == f->operand_count)
            f->operands[f->operand_count++] =
                (operand){of, dtype_bytes(of->type), count_array_footprint(n, of), 0, false, 1};
        f->operands[k].loops |= reference_loops(r);
    }
}

/* References that differ only in their offsets give one factor. */
static void add_factor(factor_set *f, matrix *maps, factor x, matrix map)
{
    for (int k = 0; k < f->factor_count; k++)
        if (f->factors[k].kind == x.kind && f->factors[k].of == x.of && matrix_equal(maps[k], map))
            return;
    maps[f->factor_count] = map;
    f->factors[f->factor_count++] = x;
}

static void add_loop_factors(arena *a, factor_set *f, const coordinates *c, matrix *maps, int l)
{
    loop_split split = f->splits[l];
    matrix map = matrix_zero(a, 2, c->dimension);
    map.rows = 0;
    add_loop_rows(&map, c, l);
    add_factor(f, maps, (factor){FACTOR_LOOP, l, split.extent}, map);
    if (!split.stride)
        return;
    add_factor(f, maps, (factor){FACTOR_QUOTIENT, l, ceil_div(split.extent, split.stride)},
               (matrix){1, c->dimension, matrix_row(map, 0)});
    add_factor(f, maps, (factor){FACTOR_REMAINDER, l, split.stride}, (matrix){1, c->dimension, matrix_row(map, 1)});
}

static void add_factors(arena *a, factor_set *f)
{
    const nest *n = f->nest;
    residues *told = ARENA_NEW(a, residues, n->reference_count);
    for (int r = 0; r < n->reference_count; r++) {
        told[r] = residues_of(f, &n->references[r]);
        f->operands[operand_of(f, &n->references[r])].strided |= told[r].sharpened;
    }
    coordinates c = split_loops(f, told);
    int most = n->reference_count + (3 * n->loop_count);
    matrix *maps = ARENA_NEW(a, matrix, most);
    f->factors = ARENA_NEW(a, factor, most);
    for (int r = 0; r < n->reference_count; r++)
        add_factor(f, maps, (factor){FACTOR_REFERENCE, operand_of(f, &n->references[r]), 0},
                   reference_map(a, f, &c, &n->references[r], &told[r]));
    for (int l = 0; l < n->loop_count; l++)
        add_loop_factors(a, f, &c, maps, l);
    f->system = system_of(a, c.dimension, maps, f->factor_count, LATTICE_WORK);

    /* A remainder that is a summand alone is told by factors whose weights add up to 1 or more. So the inequalities of
     * its slices, each with its own number of quotients, add up by Hölder's inequality. */
    for (int l = 0; l < n->loop_count; l++)
        for (int k = 0; k < f->system.summand_count && c.remainder[l]; k++)
            if (f->system.summands[k].coordinates == LOOP_BIT(c.remainder[l]))
                f->splits[l].weighs_remainders = f->splits[l].extent % f->splits[l].stride != 0;
}

factor_set factors_of(arena *a, const nest *n)
{
    factor_set f = {.nest = n, .points = count_points_in_range(n)};
    add_operands(a, &f);
    if (!f.points.low)
        return f;
    int *all = ARENA_NEW(a, int, n->reference_count);
    for (int r = 0; r < n->reference_count; r++)
        all[r] = r;
    region points = region_of(a, n, all, n->reference_count);
    region_tighten(&points);
    for (int l = 0; l < n->loop_count; l++)
        f.splits[l].extent = interval_length(points.box[l]);
    add_factors(a, &f);
    return f;
}

void factors_complete(arena *a, factor_set *f)
{
    const nest *n = f->nest;
    for (const reference *r = n->references; r < n->references + n->reference_count; r++)
        f->operands[operand_of(f, r)].loops |= reference_loops(r);
    for (int l = 0; l < n->loop_count; l++)
        f->splits[l].extent = n->loops[l].extent;
    add_factors(a, f);
}

/* Every known size starts with weight 1, which is feasible. The largest are lowered first, as far as stays proved. */
double factors_least_constant(arena *a, factor_set *f, const int *halves)
{
    weighting w = {ARENA_NEW(a, int64_t, f->factor_count), 2};
    bool *is_settled = ARENA_NEW(a, bool, f->factor_count);
    for (int k = 0; k < f->factor_count; k++) {
        is_settled[k] = f->factors[k].kind == FACTOR_REFERENCE;
        w.numerators[k] = is_settled[k] ? halves[f->factors[k].of] : w.denominator;
    }

    double constant = 1;
    for (;;) {
        int largest = -1;
        for (int k = 0; k < f->factor_count; k++)
            if (!is_settled[k] && (largest < 0 || f->factors[k].size > f->factors[largest].size))
                largest = k;
        if (largest < 0)
            return constant;

        int violated;
        int64_t *own = &w.numerators[largest];
        for (*own = 0; *own < w.denominator && system_check(&f->system, w, &violated) != VERDICT_PROVED;)
            ++*own;
        is_settled[largest] = true;
        constant *= pow((double)f->factors[largest].size, (double)*own / (double)w.denominator);
    }
}

/* What a value of the loop counts on average, and at most. */
static double mean_count(loop_split split, double weight, double *most)
{
    int64_t fewer = split.extent / split.stride, short_remainders = split.stride - (split.extent % split.stride);
    *most = pow((double)(fewer + 1) / (double)fewer, weight);
    return 1 + ((*most - 1) * (double)(short_remainders * fewer) / (double)split.extent);
}

long double factors_weighted_points(const factor_set *f, const double *weights, double *heaviest)
{
    long double box = 1, mean = 1, points = f->points.at_least;
    *heaviest = 1;
    for (int k = 0; k < f->factor_count; k++) {
        const factor *x = &f->factors[k];
        double most = 1;
        if (x->kind == FACTOR_LOOP)
            box *= (long double)x->size;
        else if (x->kind == FACTOR_QUOTIENT && f->splits[x->of].weighs_remainders)
            mean *= mean_count(f->splits[x->of], weights[k], &most);
        *heaviest *= most;
    }
    /* The points that the box has too many may all be of the heaviest kind. */
    long double weighted = (box * mean * (1 - 1e-12L)) - ((box - points) * *heaviest);
    if (weighted > points)
        return weighted;
    *heaviest = 1;
    return points;
}

double factors_typical_size(const factor_set *f, const factor *x)
{
    double most;
    if (x->kind == FACTOR_QUOTIENT && f->splits[x->of].weighs_remainders)
        return (double)x->size / pow(mean_count(f->splits[x->of], 0.5, &most), 2);
    return (double)x->size;
}
