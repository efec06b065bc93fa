#include "hbl/bound.h"

#include "hbl/exhaustive.h"
#include "loopnest/counting/count.h"
#include "support/affine_nest.h"
#include "support/random_program.h"

#include <criterion/criterion.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

TestSuite(bound, .timeout = 240);

#define MATMUL "C[i,j] = A[i,k] * B[k,j]"
#define CONV(stride) "size p, q, k, c = 2048; O[p,q,k] = I[" #stride "*p+r," #stride "*q+s,c] * W[r,s,c,k]"

static hbl_bound bound_of(arena *a, const nest *n, int64_t capacity_bytes)
{
    hbl_bound bound;
    hbltile_diag diag;
    cr_assert(hbl_bound_at(hbl_analyse(a, n), capacity_bytes, &bound, &diag), "%s", diag.message);
    return bound;
}

Test(bound, published_constants_and_their_formulas)
{
    const double m = 4096;
    const struct {
        const char *source;
        double words_per_iteration;
        const char *formula, *regime;
    } cases[] = {
        {"size i, j, k = 8192; " MATMUL, 2 / sqrt(m), "2·i·j·k/√M", "limited by capacity"},
        {"size i, j, k, r = 4096; T[i,r] = X[i,j,k] * B[j,r] * C[k,r]", 3 / pow(m, 2.0 / 3), "3·i·r·j·k/M^(2/3)",
         "limited by capacity"},
        {"size i, j = 10000000; F[i] += Q[j]", 1 / m, "i·j/M + i", "limited by capacity"},
        {"size r, s = 512; " CONV(1), 9 / (4 * m), "9·p·q·k·r·s·c/(4·M)", "limited by capacity"},
        {"size r, s = 3; " CONV(1), 2 / sqrt(9 * m), "2·p·q·k·c·√(r·s)/√M", "short loops r, s"},
        {"size r, s = 4; " CONV(2), 2 / sqrt(4 * m), "4·p·q·k·c·√(r·s)/√M", "short loops r, s"},
        {"size i, j, k = 8192; C[i,j] = A[i,k] * A[j,k]", 1 / sqrt(m), "i·j·k/√M", "limited by capacity"},
        {"size i, j = 100000; size k = 16; " MATMUL, (16 / m) + (1.0 / 16), "i·j·k^2/M + i·j", "short loop k"},
    };
    for (size_t c = 0; c < sizeof cases / sizeof *cases; c++) {
        arena a = {0};
        const nest *n = support_nest(&a, cases[c].source);
        hbl_bound b = bound_of(&a, n, 8 * (int64_t)m);
        double share = b.real_bytes / 8 / ((double)count_iterations(n).at_least * cases[c].words_per_iteration);
        cr_expect(share > 0.999 && share < 1.005 && !b.weakened, "%s: %.5f of the known bound", cases[c].source, share);
        cr_expect_str_eq(b.formula, cases[c].formula);
        cr_expect_str_eq(b.regime_text, cases[c].regime);
        arena_free(&a);
    }
}

/* The remainders of r and s have 2 or 1 quotients, and each pair of them is a convolution of its own. */
Test(bound, a_stride_that_does_not_divide_the_filter_weighs_its_remainders)
{
    arena a = {0};
    const nest *n = support_nest(&a, "size r, s = 3; " CONV(2));
    double per_iteration = bound_of(&a, n, 32768).real_bytes / 8 / (double)count_iterations(n).at_least;
    cr_assert_float_eq(per_iteration * 64 / 2, pow(1 + sqrt(2), 2) / 9, 1e-3);
    arena_free(&a);
}

Test(bound, each_array_has_its_own_element_size)
{
    arena a = {0};
    hbl_bound b = bound_of(
        &a, support_nest(&a, "size i, j, k = 16384; array A[i,k] i8; array B[k,j] i8; array C[i,j] i32; " MATMUL),
        65536);
    cr_assert(b.formula_in_bytes);
    cr_assert_str_eq(b.formula, "4·i·j·k/√M");
    cr_assert_float_eq(b.real_bytes / (4 * 0x1p42 / 256), 1, 1e-4);
    arena_free(&a);
}

Test(bound, compulsory_traffic_counts_exact_footprints)
{
    static const struct {
        const char *source;
        int64_t words;
        const char *formula;
    } cases[] = {
        {"size p = 5; size r = 2; y[p] = x[4*p+r] * w[r]", 5 + 10 + 2, "p + p·r + r"},
        {"size p = 5; size r = 3; array x[5] pad 0; y[p] += x[p+r-1] * w[r]", 10 + 5 + 3, "2·p + |x| + r"},
        {"size i = 9; y[i] = x[i] * x[i+1]", 9 + 10, "i + |x|"},
        {"size i = 9; y[i] = y[i] * x[i]", 18 + 9, "2·i + i"},
        {"size i = 0; y[i] = x[i]", 0, "0"},
        {"size i, j = 6; y[i+j] += x[i+j]", 22 + 11, "2·|y| + |x|"},
        {"s = t * u", 3, "1 + 1 + 1"},
    };
    for (size_t c = 0; c < sizeof cases / sizeof *cases; c++) {
        arena a = {0};
        hbl_bound b = bound_of(&a, support_nest(&a, cases[c].source), 1024);
        cr_expect(b.bytes == 8 * cases[c].words && b.compulsory_bytes == b.bytes && b.regime == REGIME_COMPULSORY,
                  "%s: %" PRId64, cases[c].source, b.bytes);
        cr_expect_str_eq(b.formula, cases[c].formula);
        arena_free(&a);
    }
}

Test(bound, the_exhaustive_search_finds_known_optima)
{
    arena a = {0};
    /* In two words, each point after the first brings in one element; three stay in for all three of their points. */
    const nest *n = support_nest(&a, "size i, j = 3; F[i] += Q[j]");
    cr_assert(exhaustive_beats(n, 16, (8 * 13) + 1));
    cr_assert_not(exhaustive_beats(n, 16, INT64_C(8) * 13));
    cr_assert(exhaustive_beats(n, 32, (8 * 9) + 1));
    cr_assert_not(exhaustive_beats(n, 32, INT64_C(8) * 9));
    arena_free(&a);
}

Test(bound, no_execution_of_a_tiny_nest_beats_it)
{
    static const affine_recipe recipes[] = {
        {2, 2, 5, 1, 1, 0.05, true}, {2, 2, 5, 3, 1, 0.3, true}, {2, 3, 4, 2, 1, 0.3, true},
        {3, 2, 3, 2, 1, 0.3, true},  {3, 3, 2, 2, 2, 0.3, true},
    };
    int above_compulsory = 0;
    for (seed_range s = support_seeds(1000); s.first < s.end; s.first++) {
        arena a = {0};
        const nest *n = support_affine_nest(&a, s.first, recipes[s.first % 5]);
        int64_t capacity = hbl_least_capacity(n) + (s.first % 4 ? 0 : 8);
        hbl_bound b = bound_of(&a, n, capacity);
        cr_assert_not(exhaustive_beats(n, capacity, b.bytes), "seed %" PRIu64 ": %" PRId64, s.first, b.bytes);
        above_compulsory += b.bytes > b.compulsory_bytes;
        arena_free(&a);
    }
    cr_assert(above_compulsory > 20, "only %d cases tested the segment argument", above_compulsory);
}

Test(bound, more_memory_never_raises_it)
{
    for (seed_range s = support_seeds(40); s.first < s.end; s.first++) {
        arena a = {0};
        const nest *n =
            support_affine_nest(&a, s.first, (affine_recipe){3 + (int)(s.first % 2), 3, 300, 3, 2, 0.2, true});
        hbl_analysis *analysis = hbl_analyse(&a, n);
        hbl_bound before = {.bytes = INT64_MAX}, b;
        hbltile_diag diag;
        for (int64_t capacity = 32; capacity < 1 << 22; capacity *= 3, before = b) {
            cr_assert(hbl_bound_at(analysis, capacity, &b, &diag));
            cr_assert(b.compulsory_bytes <= b.bytes && b.bytes <= before.bytes, "seed %" PRIu64 " at %" PRId64, s.first,
                      capacity);
        }
        arena_free(&a);
    }
}

Test(bound, a_constraint_takes_its_share_of_the_points)
{
    arena a = {0};
    nest *n = nest_copy(&a, support_nest(&a, "size i, j, k = 8192; " MATMUL));
    double whole = bound_of(&a, n, 32768).real_bytes;
    n->constraints = &(affine){.coefficient = {1, -1}};
    n->constraint_count = 1;
    cr_assert_float_eq(bound_of(&a, n, 32768).real_bytes / whole, 0.5, 1e-3);
    arena_free(&a);
}

Test(bound, traffic_past_64_bits_is_still_given)
{
    arena a = {0};
    hbl_bound b = bound_of(&a, support_nest(&a, "size i, j, k = 268435456; " MATMUL), 32768);
    cr_assert_eq(b.bytes, INT64_MAX);
    cr_assert_float_eq(b.real_bytes / (8 * 2 * 0x1p84 / 64), 1, 1e-6);
    arena_free(&a);
}

/* With one vector to a loop, the exponent is d and the constant (d - 1)^(d - 1). */
Test(bound, a_large_exponent_keeps_its_constant)
{
    enum { LOOPS = 24 };
    arena a = {0};
    const char *source = "s = 1", *sizes = "";
    for (int l = 0; l < LOOPS; l++) {
        source = arena_format(&a, "%s * x%d[i%d]", source, l, l);
        sizes = arena_format(&a, "%ssize i%d = 100000; ", sizes, l);
    }
    hbl_bound b = bound_of(&a, support_nest(&a, arena_format(&a, "%s%s", sizes, source)), INT64_C(8) * 4097);
    cr_assert_float_eq(b.real_bytes / (8 * pow(1e5, LOOPS) * pow((LOOPS - 1) / 4096.0, LOOPS - 1)), 1, 1e-3);
    arena_free(&a);
}

Test(bound, a_memory_too_small_for_one_iteration_is_refused)
{
    arena a = {0};
    const nest *n = support_nest(&a, "C[i,j] = A[i,k] * A[i,k] * A[j,k]");
    hbl_bound b;
    hbltile_diag diag;
    cr_assert_eq(hbl_least_capacity(n), 24);
    cr_assert_not(hbl_bound_at(hbl_analyse(&a, n), 23, &b, &diag));
    cr_assert(strstr(diag.message, "needs 24"), "%s", diag.message);
    arena_free(&a);
}

Test(bound, the_explanation_carries_the_numbers_of_the_argument)
{
    arena a = {0};
    hbl_analysis *analysis = hbl_analyse(&a, support_nest(&a, "size i, j, k = 1024; " MATMUL));
    hbl_bound b;
    hbltile_diag diag;
    cr_assert(hbl_bound_at(analysis, 32768, &b, &diag));
    const char *text = arena_format(&a, "%s%s", hbl_explain_exponent(analysis), hbl_explain_bound(analysis, &b));
    const char *const parts[] = {"s(A) = 1/2 for A[i,k]", "1/2 × span(i): 1 ≤ s(C) + s(A)",
                                 "the exponent is 3/2",   "n = 4096 segments with |S| ≥ 262144",
                                 "x(B) = 4096",           "at least 268468224 bytes"};
    for (size_t p = 0; p < sizeof parts / sizeof *parts; p++)
        cr_expect(strstr(text, parts[p]), "no '%s' in:\n%s", parts[p], text);
    arena_free(&a);
}
