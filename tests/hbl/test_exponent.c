#include "hbl/exponent/certificate.h"

#include "base/random.h"
#include "support/affine_nest.h"
#include "support/random_program.h"

#include <criterion/criterion.h>
#include <inttypes.h>
#include <math.h>

TestSuite(exponent, .timeout = 240);

/* The sum of weight times image rank, less the rank. */
static double slack_of(arena *a, const nest *n, const hbl_exponent *e, matrix h)
{
    double slack = -matrix_rank(h);
    for (int r = 0; r < n->reference_count; r++)
        slack += fraction_value(e->weights[r]) * matrix_image_rank(map_of_reference(a, n, r), h);
    return slack;
}

/* The plain twin of the rank proof: a random walk through the lattice, far past the prefix, finds no violation. */
static void assert_no_violation(arena *a, const nest *n, const hbl_exponent *e, uint64_t seed)
{
    enum { STEPS = 120 };
    matrix *members = ARENA_NEW(a, matrix, n->reference_count + STEPS);
    int count = 0;
    for (int r = 0; r < n->reference_count; r++)
        count += matrix_kernel(a, map_of_reference(a, n, r), &members[count]);
    for (uint64_t step = 0, state = seed; step < STEPS && count; step++) {
        matrix x = members[random_between(&state, 0, count - 1)], y = members[random_between(&state, 0, count - 1)], h;
        if (!(step % 2 ? matrix_intersection(a, x, y, &h) : matrix_row_space(a, matrix_stack(a, x, y), &h)))
            continue;
        cr_assert(slack_of(a, n, e, h) > -1e-9, "seed %" PRIu64, seed);
        if (h.rows && h.rows < n->loop_count)
            members[count++] = h;
    }
}

static void assert_dual_feasible(arena *a, const nest *n, const hbl_exponent *e, uint64_t seed)
{
    double total = 0, *loads = ARENA_NEW(a, double, n->reference_count);
    for (const hbl_subgroup *h = e->subgroups; h < e->subgroups + e->subgroup_count; h++) {
        matrix basis = matrix_zero(a, h->rank, n->loop_count);
        for (int k = 0; k < h->rank * n->loop_count; k++)
            basis.entries[k] = h->basis[k / n->loop_count].at[k % n->loop_count];
        total += fraction_value(h->weight) * matrix_rank(basis);
        for (int r = 0; r < n->reference_count; r++) {
            loads[r] += fraction_value(h->weight) * matrix_image_rank(map_of_reference(a, n, r), basis);
            cr_assert(h->weight.numerator > 0 && loads[r] < 1 + 1e-9, "seed %" PRIu64, seed);
        }
    }
    cr_assert(fabs(total - fraction_value(e->at_least)) < 1e-9, "seed %" PRIu64, seed);
}

Test(exponent, known_results)
{
    static const char *const cases[][2] = {
        {"C[i,j] = A[i,k] * B[k,j]", "3/2"},
        {"y[i] = A[i,j] * x[j]", "1"},
        {"F[i] += (P[i] - Q[j])^2", "2"},
        {"M[i,r] = X[i,j,k] * B[j,r] * C[k,r]", "5/3"},
        {"A[j,k,l] += B[i,k,l] * C[i,j,l] * D[i,j,k]", "4/3"},
        {"z[i+j] += x[i] * y[j]", "2"},
        {"O[p,q,k] = I[2*p+r,2*q+s,c] * W[r,s,c,k]", "2"},
        {"C[i+k,j+k] += A[i+k,k] * B[k,j+k]", "3/2"},
        {"U[a,c,f] += V[a,b,d] * W[b,c,e] * X[c,d,f] * Y[b,f] * Z[a,d,e]", "15/7"},
        {"s = t * u", "0"},
    };
    for (size_t c = 0; c < sizeof cases / sizeof *cases; c++) {
        arena a = {0};
        const nest *n = support_nest(&a, cases[c][0]);
        hbl_exponent e = hbl_exponent_of(&a, n);
        cr_assert(e.bounded && e.exact, "%s", cases[c][0]);
        cr_assert_str_eq(fraction_text(&a, e.exponent), cases[c][1]);
        assert_dual_feasible(&a, n, &e, c);
        arena_free(&a);
    }
}

Test(exponent, a_direction_in_every_kernel_leaves_none)
{
    arena a = {0};
    cr_assert_not(hbl_exponent_of(&a, support_nest(&a, "y[i+j] += x[i+j]")).bounded);
    arena_free(&a);
}

Test(exponent, the_inequality_names_the_references)
{
    arena a = {0};
    cr_assert_str_eq(hbl_exponent_of(&a, support_nest(&a, "C[i,j] = A[i,k] * A[j,k]")).inequality,
                     "|S| ≤ |C|^(1/2) · |A#1|^(1/2) · |A#2|^(1/2)");
    arena_free(&a);
}

Test(exponent, infinite_lattices_are_settled_by_cuts)
{
    int cut = 0;
    for (seed_range s = support_seeds(60); s.first < s.end; s.first++) {
        arena a = {0};
        int loops = 3 + (int)(s.first % 5);
        affine_recipe recipe = {loops, 4 + (int)(s.first % 4), 6, loops > 4 ? 2 : 200, loops - 1, 0.5, false};
        const nest *n = support_affine_nest(&a, s.first, recipe);
        certificate c = certificate_of(&a, n);
        if (c.exponent.bounded) {
            cr_assert(c.exponent.exact, "seed %" PRIu64, s.first);
            assert_dual_feasible(&a, n, &c.exponent, s.first);
            assert_no_violation(&a, n, &c.exponent, s.first);
            cut += c.system.inequality_count > system_of_nest(&a, n, INT32_MAX).inequality_count;
        }
        arena_free(&a);
    }
    cr_assert(cut > 0, "no case needed a cut");
}

/* In echelon form, the subgroups that these need have entries past 64 bits. */
Test(exponent, tall_subgroups_are_written_in_a_short_basis)
{
    static const uint64_t seeds[] = {6, 46, 71};
    for (size_t k = 0; k < sizeof seeds / sizeof *seeds; k++) {
        arena a = {0};
        const nest *n = support_affine_nest(&a, seeds[k], (affine_recipe){9, 6, 1, 2, 8, 0.5, false});
        hbl_exponent e = hbl_exponent_of(&a, n);
        cr_assert(e.exact, "seed %" PRIu64, seeds[k]);
        assert_dual_feasible(&a, n, &e, seeds[k]);
        arena_free(&a);
    }
}

/* Takes the lattice away, so that the rank proof alone decides what the closed lattice decides. */
Test(exponent, the_rank_proof_agrees_with_closed_lattices)
{
    int verdicts[3] = {0};
    for (seed_range s = support_seeds(300); s.first < s.end; s.first++) {
        arena a = {0};
        const nest *n = support_affine_nest(&a, s.first, (affine_recipe){4, 3, 5, 3, 4, 0.5, false});
        hbl_system system = system_of_nest(&a, n, INT32_MAX);
        uint64_t state = s.first;
        int64_t numerators[3], q = random_between(&state, 1, 4);
        for (int j = 0; j < 3; j++)
            numerators[j] = random_between(&state, 0, q + 1);
        int violated;
        matrix witness;
        verdict wanted = system_check(&system, (weighting){numerators, q}, &violated);
        cr_assert_eq(rank_proof(&a, system.maps, 3, (weighting){numerators, q}, &system.work, &witness), wanted,
                     "seed %" PRIu64, s.first);
        verdicts[wanted]++;
        arena_free(&a);
    }
    cr_assert(verdicts[VERDICT_PROVED] && verdicts[VERDICT_VIOLATED] && !verdicts[VERDICT_UNDECIDED]);
}

Test(exponent, a_proof_stops_when_its_work_runs_out)
{
    arena a = {0};
    hbl_system system = system_of_nest(&a, support_nest(&a, "C[i,j] = A[i,k] * B[k,j]"), INT32_MAX);
    int64_t halves[] = {1, 1, 1}, work = 10;
    matrix witness;
    cr_assert_eq(rank_proof(&a, system.maps, 3, (weighting){halves, 2}, &work, &witness), VERDICT_UNDECIDED);
    arena_free(&a);
}

Test(exponent, subgroups_too_large_to_write_leave_a_proved_upper_limit)
{
    arena a = {0};
    int inexact = 0;
    for (uint64_t seed = 0; seed < 6; seed++) {
        const nest *n = support_affine_nest(&a, seed, (affine_recipe){6, 5, 2, INT64_C(1) << 40, 5, 0.9, false});
        hbl_exponent e = hbl_exponent_of(&a, n);
        cr_assert(e.bounded && fraction_value(e.at_least) <= fraction_value(e.exponent));
        assert_dual_feasible(&a, n, &e, seed);
        assert_no_violation(&a, n, &e, seed);
        inexact += !e.exact;
    }
    cr_assert(inexact > 0);
    arena_free(&a);
}
