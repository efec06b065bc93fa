#include "hbl/polytope.h"

#include "base/integer.h"
#include "hbl/exponent/scaling.h"
#include "hbl/exponent/system.h"

#define PROOF_WORK INT64_C(4000000000)
#define MAX_DENOMINATOR (INT64_C(1) << 48) /* so that a sum of weighted ranks fits */

static bool common_denominator(arena *a, const fraction *weights, int count, weighting *w, hbltile_diag *diag)
{
    *w = (weighting){ARENA_NEW(a, int64_t, count), 1};
    for (int j = 0; j < count; j++) {
        if (weights[j].numerator < 0 || weights[j].numerator > weights[j].denominator)
            return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "weight %d is %s, but weights are from 0 to 1", j + 1,
                             fraction_text(a, weights[j]));
        w->denominator =
            saturating_mul(w->denominator / gcd64(w->denominator, weights[j].denominator), weights[j].denominator);
        if (w->denominator > MAX_DENOMINATOR)
            return DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, NOWHERE, "the weights' common denominator is above 2^48");
    }
    for (int j = 0; j < count; j++)
        w->numerators[j] = weights[j].numerator * (w->denominator / weights[j].denominator);
    return true;
}

/* For a denominator too large to prove with. Weights that are above feasible ones are feasible. */
static bool is_above_proved_point(hbl_system *s, weighting w)
{
    weighting lower = {ARENA_NEW(s->arena, int64_t, s->map_count), 1};
    for (; lower.denominator <= 60; lower.denominator++) {
        int violated;
        for (int j = 0; j < s->map_count; j++)
            lower.numerators[j] = w.numerators[j] * lower.denominator / w.denominator;
        if (system_check(s, lower, &violated) == VERDICT_PROVED)
            return true;
    }
    return false;
}

/* Tries the point, points below it, and last the whole polytope, whose facets decide any point. */
static bool decide(arena *a, const nest *n, weighting w, hbl_membership *answer, hbltile_diag *diag)
{
    hbl_system s = system_of_nest(a, n, PROOF_WORK);
    int violated;
    verdict result = system_check(&s, w, &violated);
    if (result == VERDICT_VIOLATED)
        answer->violated = subgroup_of(a, s.inequalities[violated].subgroup);
    answer->member = result == VERDICT_PROVED || (result == VERDICT_UNDECIDED && is_above_proved_point(&s, w));
    if (answer->member || result == VERDICT_VIOLATED)
        return true;
    hbl_polytope polytope;
    if (!s.bounded || !hbl_polytope_of(a, n, &polytope, diag))
        return DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, NOWHERE,
                         "these weights would take too long to decide; smaller denominators are quicker");
    answer->member = true;
    for (const hbl_facet *f = polytope.facets; answer->member && f < polytope.facets + polytope.facet_count; f++) {
        int64_t sum = 0;
        for (int j = 0; j < n->reference_count; j++)
            sum += f->coefficients[j] * w.numerators[j];
        answer->member = sum >= f->at_least * w.denominator;
        answer->violated = answer->member ? answer->violated : f->subgroup;
    }
    return true;
}

/* Over the reals feasible weights must also be tight on the whole space, or dilations break the inequality, and each
 * map with a weight must be onto (Bennett, Carbery, Christ and Tao, 2008). */
static bool find_constant(arena *a, const nest *n, weighting w, hbl_membership *answer, hbltile_diag *diag)
{
    matrix *maps = ARENA_NEW(a, matrix, n->reference_count);
    double *weights = ARENA_NEW(a, double, n->reference_count);
    int count = 0;
    int64_t dimensions = 0;
    for (int j = 0; j < n->reference_count; j++) {
        matrix map = map_of_reference(a, n, j);
        if (!w.numerators[j] || !map.rows)
            continue;
        if (matrix_rank(map) < map.rows)
            return true;
        dimensions += w.numerators[j] * map.rows;
        maps[count] = map;
        weights[count++] = (double)w.numerators[j] / (double)w.denominator;
    }
    answer->has_constant = dimensions == n->loop_count * w.denominator;
    if (answer->has_constant && !scaling_constant(maps, weights, count, &answer->constant))
        return DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, NOWHERE,
                         "these weights are feasible, but the scaling for their constant does not converge");
    return true;
}

bool hbl_membership_of(arena *a, const nest *n, const fraction *weights, int weight_count, hbl_membership *answer,
                       hbltile_diag *diag)
{
    *answer = (hbl_membership){0};
    if (weight_count != n->reference_count)
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE,
                         "%d weight%s given for %d references; give one for each as written, the left side first",
                         weight_count, weight_count == 1 ? " is" : "s are", n->reference_count);
    weighting w;
    return common_denominator(a, weights, weight_count, &w, diag) && decide(a, n, w, answer, diag) &&
           (!answer->member || find_constant(a, n, w, answer, diag));
}
