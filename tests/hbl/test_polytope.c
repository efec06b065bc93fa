#include "hbl/polytope.h"

#include "base/random.h"
#include "base/text.h"
#include "hbl/exponent/system.h"
#include "support/affine_nest.h"
#include "support/random_program.h"

#include <criterion/criterion.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

TestSuite(polytope, .timeout = 240);

static hbl_membership membership(arena *a, const nest *n, const fraction *weights)
{
    hbl_membership answer;
    hbltile_diag diag;
    cr_assert(hbl_membership_of(a, n, weights, n->reference_count, &answer, &diag), "%s", diag.message);
    return answer;
}

static hbl_polytope polytope_of(arena *a, const nest *n)
{
    hbl_polytope p;
    hbltile_diag diag;
    cr_assert(hbl_polytope_of(a, n, &p, &diag), "%s", diag.message);
    return p;
}

static const char *vertices_text(arena *a, const nest *n, hbl_polytope p)
{
    text t = {.arena = a};
    for (int v = 0; v < p.vertex_count; v++)
        for (int j = 0; j < n->reference_count; j++)
            text_add(&t, "%s%s", fraction_text(a, p.vertices[v][j]), j + 1 < n->reference_count ? "," : ";");
    return text_string(&t);
}

Test(polytope, known_vertices_and_facets)
{
    static const struct {
        const char *source, *vertices;
        int facets;
    } cases[] = {
        {"C[i,j] = A[i,k] * B[k,j]", "0,1,1;1/2,1/2,1/2;1,0,1;1,1,0;1,1,1;", 3},
        {"z[i+j] += x[i] * y[j]", "0,1,1;1,0,1;1,1,0;1,1,1;", 1},
        {"z[2*i] += y[3*j]", "1,1;", 2},
        {"y[i+j] += x[i+j]", "", 0},
        {"s = t", "0,0;0,1;1,0;1,1;", 0},
    };
    for (size_t c = 0; c < sizeof cases / sizeof *cases; c++) {
        arena a = {0};
        const nest *n = support_nest(&a, cases[c].source);
        hbl_polytope p = polytope_of(&a, n);
        cr_expect_str_eq(vertices_text(&a, n, p), cases[c].vertices);
        cr_expect_eq(p.facet_count, cases[c].facets, "%s", cases[c].source);
        arena_free(&a);
    }
}

static void assert_witness(arena *a, const nest *n, const fraction *weights, const hbl_subgroup *h)
{
    matrix basis = matrix_zero(a, h->rank, n->loop_count);
    for (int k = 0; k < h->rank * n->loop_count; k++)
        basis.entries[k] = h->basis[k / n->loop_count].at[k % n->loop_count];
    double slack = -matrix_rank(basis);
    for (int r = 0; r < n->reference_count; r++)
        slack += fraction_value(weights[r]) * matrix_image_rank(map_of_reference(a, n, r), basis);
    cr_assert(slack < -1e-13);
}

/* A denominator too large for the rank proof is among those drawn. */
Test(polytope, facets_membership_and_exponent_agree)
{
    for (seed_range s = support_seeds(16); s.first < s.end; s.first++) {
        arena a = {0};
        const nest *n =
            support_affine_nest(&a, s.first, (affine_recipe){3 + (int)(s.first % 2), 5, 5, 2, 2, 0.5, false});
        hbl_polytope p = polytope_of(&a, n);
        hbl_exponent e = hbl_exponent_of(&a, n);
        double least = INFINITY;
        for (int v = 0; v < p.vertex_count; v++) {
            double sum = 0;
            for (int j = 0; j < 5; j++)
                sum += fraction_value(p.vertices[v][j]);
            least = fmin(least, sum);
            cr_assert(membership(&a, n, p.vertices[v]).member, "seed %" PRIu64, s.first);
        }
        cr_assert(e.bounded ? fabs(least - fraction_value(e.exponent)) < 1e-12 : !p.vertex_count, "seed %" PRIu64,
                  s.first);
        for (uint64_t draw = 0, state = s.first; draw < 6 && e.bounded; draw++) {
            int64_t q = draw ? (int64_t)draw + 1 : 1000003, numerators[5];
            fraction weights[5];
            for (int j = 0; j < 5; j++)
                weights[j] = fraction_of(numerators[j] = random_between(&state, q / 4, q), q);
            bool inside = true;
            for (const hbl_facet *f = p.facets; f < p.facets + p.facet_count; f++) {
                int64_t sum = 0;
                for (int j = 0; j < 5; j++)
                    sum += f->coefficients[j] * numerators[j];
                inside = inside && sum >= f->at_least * q;
            }
            hbl_membership answer = membership(&a, n, weights);
            cr_assert_eq(answer.member, inside, "seed %" PRIu64, s.first);
            if (!inside)
                assert_witness(&a, n, weights, &answer.violated);
        }
        arena_free(&a);
    }
}

/* Beckner's sharp form of Young's inequality, on the whole facet: at its edges no Gaussian attains the constant. */
Test(polytope, the_constant_of_convolution_is_beckners)
{
    arena a = {0};
    const nest *n = support_nest(&a, "z[i+j] += x[i] * y[j]");
    for (int64_t x = 0; x <= 12; x++) {
        for (int64_t y = 12 - x; y <= 12; y++) {
            fraction weights[] = {fraction_of(x, 12), fraction_of(y, 12), fraction_of(24 - x - y, 12)};
            double wanted = 1;
            for (int j = 0; j < 3; j++) {
                double s = fraction_value(weights[j]);
                wanted *= sqrt(pow(1 - s, 1 - s) / pow(s, s));
            }
            hbl_membership answer = membership(&a, n, weights);
            cr_assert(answer.has_constant && fabs(answer.constant - wanted) < 1e-9, "%" PRId64 ", %" PRId64 ": %.12f",
                      x, y, answer.constant);
        }
    }
    arena_free(&a);
}

Test(polytope, constants_follow_determinants_and_need_the_scaling_condition)
{
    arena a = {0};
    const fraction halves[] = {{1, 2}, {1, 2}, {1, 2}}, ones[] = {{1, 1}, {1, 1}, {1, 1}};
    const nest *matmul = support_nest(&a, "C[i,j] = A[i,k] * B[k,j]");
    cr_assert_float_eq(membership(&a, matmul, halves).constant, 1, 1e-12);
    cr_assert_float_eq(membership(&a, support_nest(&a, "C[i+k,9*j] = A[i+k,k] * B[k,j]"), halves).constant, 1.0 / 3,
                       1e-10);
    cr_assert_float_eq(membership(&a, support_nest(&a, "z[2*i] += y[3*j]"), ones).constant, 1.0 / 6, 1e-12);
    cr_assert(membership(&a, matmul, ones).member && !membership(&a, matmul, ones).has_constant);
    cr_assert_not(membership(&a, support_nest(&a, "z[i] += y[j,j]"), ones).has_constant, "a diagonal has measure 0");
    arena_free(&a);
}

Test(polytope, bad_weights_and_large_nests_are_refused)
{
    arena a = {0};
    const nest *n = support_nest(&a, "y[i] = x[i]");
    const fraction weights[] = {{1, 2}, {3, 2}};
    hbl_membership answer;
    hbl_polytope p;
    hbltile_diag diag;
    cr_assert(!hbl_membership_of(&a, n, weights, 1, &answer, &diag) && strstr(diag.message, "for 2 references"));
    cr_assert(!hbl_membership_of(&a, n, weights, 2, &answer, &diag) && strstr(diag.message, "weight 2 is 3/2"));
    n = support_affine_nest(&a, 0, (affine_recipe){3, 40, 5, 1, 2, 0.3, false});
    cr_assert(!hbl_polytope_of(&a, n, &p, &diag) && strstr(diag.message, "at most"));
    arena_free(&a);
}
