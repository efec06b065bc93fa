/* Minimises the sum of the weights by cutting planes: solve over the known inequalities, then prove the answer or find
 * an inequality that it violates. A prefix of the lattice alone would give an exponent that is too small. */
#include "hbl/exponent/certificate.h"

#include "base/integer.h"
#include "base/text.h"

#include <math.h>

enum { MAX_CUTS = 200 };

#define EXACT_WORK INT64_C(1500000000) /* a few seconds */
#define FALLBACK_WORK INT64_C(500000000)

/* Solves a square system, whose last column is the right side, and scatters the solution to `places`. */
static bool solve_exactly(arena *a, matrix equations, const int *places, weighting *x)
{
    matrix kernel;
    if (!matrix_kernel(a, equations, &kernel) || kernel.rows != 1 || !kernel.entries[equations.rows])
        return false;
    int64_t last = kernel.entries[equations.rows];
    x->denominator = abs64(last);
    for (int k = 0; k < equations.rows; k++) {
        x->numerators[places[k]] = last < 0 ? kernel.entries[k] : -kernel.entries[k];
        if (x->numerators[places[k]] < 0 || x->numerators[places[k]] > INT64_C(1) << 44) /* so that sums fit */
            return false;
    }
    return x->denominator <= INT64_C(1) << 44;
}

/* GLPK's values are rounded, so they are found again from its basis. */
static bool solve_basis(const hbl_system *s, const lp_solution *basis, weighting *weights, weighting *dual)
{
    arena *a = s->arena;
    int *maps = ARENA_NEW(a, int, s->map_count), *subgroups = ARENA_NEW(a, int, s->inequality_count);
    int size = 0, subgroup_count = 0;
    for (int j = 0; j < s->map_count; j++)
        if (!basis->row_is_basic[j])
            maps[size++] = j;
    for (int h = 0; h < s->inequality_count; h++)
        if (basis->column_is_basic[h])
            subgroups[subgroup_count++] = h;
    matrix by_subgroup = matrix_zero(a, size, size + 1), by_map = matrix_zero(a, size, size + 1);
    for (int h = 0; h < size; h++) {
        const inequality *tight = &s->inequalities[subgroups[h]];
        for (int j = 0; j < size; j++)
            matrix_row(by_subgroup, h)[j] = matrix_row(by_map, j)[h] = tight->image_ranks[maps[j]];
        matrix_row(by_subgroup, h)[size] = tight->subgroup.rows;
        matrix_row(by_map, h)[size] = 1;
    }
    weights->numerators = ARENA_NEW(a, int64_t, s->map_count);
    dual->numerators = ARENA_NEW(a, int64_t, s->inequality_count);
    return solve_exactly(a, by_subgroup, maps, weights) && solve_exactly(a, by_map, subgroups, dual);
}

/* Records a dual solution if it is feasible. Its value is then at most the exponent. */
static bool take_dual(certificate *c, weighting dual)
{
    const hbl_system *s = &c->system;
    for (int j = 0; j < s->map_count; j++) {
        int64_t load = 0;
        for (int h = 0; h < s->inequality_count; h++)
            load += dual.numerators[h] * s->inequalities[h].image_ranks[j];
        if (load > dual.denominator)
            return false;
    }
    hbl_subgroup *subgroups = ARENA_NEW(s->arena, hbl_subgroup, s->map_count);
    inequality *sources = ARENA_NEW(s->arena, inequality, s->map_count);
    int count = 0;
    int64_t total = 0;
    for (int h = 0; h < s->inequality_count; h++) {
        if (!dual.numerators[h])
            continue;
        sources[count] = s->inequalities[h];
        subgroups[count] = subgroup_of(s->arena, sources[count].subgroup);
        subgroups[count].weight = fraction_of(dual.numerators[h], dual.denominator);
        total += dual.numerators[h] * subgroups[count++].rank;
    }
    c->dual = sources;
    c->exponent.subgroups = subgroups;
    c->exponent.subgroup_count = count;
    c->exponent.at_least = fraction_of(total, dual.denominator);
    return true;
}

static bool cut_until_proved(certificate *c, const double *ones)
{
    hbl_system *s = &c->system;
    for (int cuts = 0; cuts < MAX_CUTS && s->work > 0; cuts++) {
        arena scratch = {0};
        lp p = system_dual_program(&scratch, s, ones);
        lp_solution basis;
        weighting dual;
        bool solved = lp_solve(&p, true, &basis) && solve_basis(s, &basis, &c->weights, &dual) && take_dual(c, dual);
        arena_free(&scratch);
        int violated, known = s->inequality_count;
        s->work -= (int64_t)1000 * s->map_count * known;
        if (solved && system_check(s, c->weights, &violated) == VERDICT_PROVED)
            return true;
        if (s->inequality_count == known)
            break;
    }
    return false;
}

/* Weights of 1 need no more proof than that no direction is in every kernel. */
static weighting weaker_weights(hbl_system *s, const double *ones)
{
    weighting w;
    s->work = FALLBACK_WORK;
    if (system_minimise(s, ones, INFINITY, &w) == MINIMUM_PROVED)
        return w;
    matrix chosen = matrix_zero(s->arena, 0, s->dimension);
    for (int j = 0, rank = 0; j < s->map_count; j++) {
        matrix more = matrix_stack(s->arena, chosen, s->maps[j]);
        int more_rank = rank < s->dimension ? matrix_rank(more) : rank;
        w.numerators[j] = more_rank > rank;
        chosen = more_rank > rank ? more : chosen;
        rank = more_rank;
    }
    w.denominator = 1;
    return w;
}

const char *certificate_reference_name(arena *a, const nest *n, int r)
{
    const array *of = n->references[r].value->array;
    int place = 0, uses = 0;
    for (int k = 0; k < n->reference_count; k++) {
        uses += n->references[k].value->array == of;
        place = k == r ? uses : place;
    }
    return uses == 1 ? of->name : arena_format(a, "%s#%d", of->name, place);
}

static const char *inequality_text(arena *a, const nest *n, const fraction *weights)
{
    text factors = {.arena = a};
    for (int r = 0; r < n->reference_count; r++) {
        if (!weights[r].numerator)
            continue;
        text_add(&factors, "%s|%s|", factors.length ? " · " : "", certificate_reference_name(a, n, r));
        if (weights[r].numerator != weights[r].denominator)
            text_add(&factors, "^(%s)", fraction_text(a, weights[r]));
    }
    return arena_format(a, "|S| ≤ %s", factors.length ? text_string(&factors) : "1");
}

certificate certificate_of(arena *a, const nest *n)
{
    certificate c = {.system = system_of_nest(a, n, EXACT_WORK), .exponent = {.exponent = {0, 1}, .at_least = {0, 1}}};
    hbl_exponent *e = &c.exponent;
    e->bounded = c.system.bounded;
    if (!e->bounded) {
        e->inequality = "no inequality: some direction changes no subscript";
        return c;
    }
    double *ones = ARENA_NEW(a, double, n->reference_count);
    for (int r = 0; r < n->reference_count; r++)
        ones[r] = 1;
    if (!cut_until_proved(&c, ones))
        c.weights = weaker_weights(&c.system, ones);
    fraction *weights = ARENA_NEW(a, fraction, n->reference_count);
    int64_t total = 0;
    for (int r = 0; r < n->reference_count; r++) {
        weights[r] = fraction_of(c.weights.numerators[r], c.weights.denominator);
        total += c.weights.numerators[r];
    }
    e->weights = weights;
    e->exponent = fraction_of(total, c.weights.denominator);
    e->exact = e->exponent.numerator == e->at_least.numerator && e->exponent.denominator == e->at_least.denominator;
    e->inequality = inequality_text(a, n, weights);
    return c;
}

hbl_exponent hbl_exponent_of(arena *a, const nest *n)
{
    return certificate_of(a, n).exponent;
}
