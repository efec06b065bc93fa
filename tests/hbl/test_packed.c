/* Bounds on symmetric arrays hold for packed words, and are near what packed nests attain. */
#include "base/random.h"
#include "hbl/bound.h"
#include "hbl/exhaustive.h"
#include "hbl/parallel.h"
#include "opt/storage/pack.h"
#include "support/evaluate.h"
#include "support/random_program.h"

#include <criterion/criterion.h>
#include <math.h>

TestSuite(packed_bounds, .timeout = 300);

static const nest *first_nest(const program *p)
{
    const statement *s = p->body.statements;
    while (s->kind != STATEMENT_NEST)
        s++;
    return s->nest;
}

static hbl_bound bound_of(arena *a, const nest *n, int64_t capacity)
{
    hbl_bound bound;
    hbltile_diag diag;
    cr_assert(hbl_bound_at(hbl_analyse(a, n), capacity, &bound, &diag), "%s", diag.message);
    return bound;
}

static hbl_bound bound_of_text(arena *a, const char *source, int64_t capacity)
{
    return bound_of(a, first_nest(support_parse(a, source, DTYPE_F64)), capacity);
}

Test(packed_bounds, no_execution_of_a_tiny_nest_beats_them)
{
    static const char *const groups[] = {"", "symmetric(1,2)", "antisymmetric(1,2)"}, *const signs[] = {"=", "+="};
    static const char *const subscripts[] = {"i,j", "j,i", "i,k", "j,k", "k,j", "i,i", "0,k", "2-i,j"};
    static const char *const domains[] = {"", "", "", "* x[j,k] where k < j", "* x[j,k] where k >= i", "where j <= i"};
    for (seed_range s = support_seeds(200); s.first < s.end; s.first++) {
        arena a = {0};
        uint64_t state = s.first;
        int64_t picks[9];
        for (int k = 0; k < 9; k++)
            picks[k] = random_between(&state, 0, 23);
        const char *source = arena_format(
            &a,
            "size i, j = 3; size k = 2; array Z[3,3] %s; array A[3,3] %s; array B[3,3] %s; Z[%s] %s A[%s] * %c[%s] %s",
            groups[picks[0] % 3], groups[picks[1] % 3], groups[picks[2] % 3], picks[3] % 4 ? "i,j" : "i,0",
            signs[picks[4] % 2], subscripts[picks[5] % 8], "AB"[picks[6] % 2], subscripts[picks[7] % 8],
            domains[picks[3] % 4 ? picks[8] % 6 : 0]);
        const nest *n = first_nest(support_parse(&a, source, DTYPE_F64));
        const int64_t capacity = hbl_least_capacity(n);
        cr_assert_not(exhaustive_beats(n, capacity, bound_of(&a, n, capacity).bytes), "%s", source);
        arena_free(&a);
    }
}

Test(packed_bounds, a_ladder_has_nearly_the_bound_of_its_packed_product)
{
    arena a = {0};
    const program *p = support_parse(&a,
                                     "size a, b, e, f = 200; size i, j = 60\n"
                                     "array Z[a,b,i,j] antisymmetric(a,b) antisymmetric(i,j)\n"
                                     "array V[a,b,e,f] antisymmetric(a,b) antisymmetric(e,f)\n"
                                     "array T[e,f,i,j] antisymmetric(e,f) antisymmetric(i,j)\n"
                                     "Z[a,b,i,j] = V[a,b,e,f] * T[e,f,i,j]",
                                     DTYPE_F64);
    const hbl_bound written = bound_of(&a, first_nest(p), 32768),
                    packed = bound_of(&a, first_nest(pack_symmetric(&a, p)), 32768);
    cr_expect_eq(written.compulsory_bytes, packed.compulsory_bytes);
    cr_expect(written.bytes <= packed.bytes && written.real_bytes > 0.99 * packed.real_bytes);
    arena_free(&a);
}

/* Beaumont, Eyraud-Dubois, Langou and Vérité (SPAA 2022) prove and attain n^3 / sqrt(2 M) for SYRK. */
Test(packed_bounds, symmetric_products_have_their_known_constants)
{
    arena a = {0};
#define SQUARE "size i, j, k = 20000; array S[i,j] symmetric(i,j)\n"
    const double attained = 8 * pow(20000, 3) / sqrt(2 * 4096);
    cr_expect_float_eq(bound_of_text(&a, SQUARE "S[i,j] = A[i,k] * A[j,k]", 32768).real_bytes / attained, 1, 0.01);
    cr_expect_float_eq(bound_of_text(&a, SQUARE "C[i,j] = S[i,k] * B[k,j]", 32768).real_bytes / attained, 2, 0.02);
    cr_expect_eq(bound_of_text(&a, SQUARE "y[i] = S[i,j] * x[j]", 1 << 20).bytes, INT64_C(8) * (10000 * 20001 + 40000));
    arena_free(&a);
}

/* The unique part has a third of the points, not half of them. */
Test(packed_bounds, the_cheapest_subscript_of_a_word_counts)
{
    static const char *const statements[] = {"S[i,j] = L[i,k] * U[k,j] where k <= j",
                                             "array U[k,j] pad 0; S[i,j] = L[i,k] * U[j-k,j]"};
    arena a = {0};
    const double attained = 8 * 2 * (pow(20000, 3) / 6) / sqrt(4096);
    for (int k = 0; k < 2; k++)
        cr_expect_float_eq(bound_of_text(&a, arena_format(&a, SQUARE "%s", statements[k]), 32768).real_bytes / attained,
                           sqrt(0.5), 0.01, "%s", statements[k]);
    const hbl_bound uneven = bound_of_text(&a, SQUARE "size p, r = 10000; S[p+r,j] = A[p,k] * B[r,j,k]", 32768);
    cr_expect(uneven.bytes == 0 && uneven.weakened);
    arena_free(&a);
}

Test(packed_bounds, only_needed_words_are_compulsory)
{
    arena a = {0};
#define FOUR "size a, b, i, j = 10; array B[a,b] antisymmetric(a,b); array A[a,i,b,j] "
    /* B is 0 wherever the 450 words with a = b are read. */
    const int64_t needed =
        bound_of_text(&a, FOUR "antisymmetric((a,i), (b,j)); y = A[a,i,b,j] * B[a,b]", 1 << 20).bytes / 8;
    cr_expect(needed > 4500 && needed <= 4500 + 45 + 1);
    /* The group has order 4, and by Burnside's lemma 2,575 orbits. */
    const int64_t words =
        bound_of_text(&a, FOUR "symmetric((a,i), (b,j)) symmetric((a,b), (i,j)); y = A[a,i,b,j]", 1 << 20).bytes / 8;
    cr_expect(words > 2500 && words <= 2575 + 1);
    arena_free(&a);
}

/* Al Daas et al. give a rank of a large SYRK 3/2 (n^3 / P)^(2/3) elements, which triangular blocks attain. */
Test(packed_bounds, ranks_share_packed_words)
{
    arena a = {0};
    const nest *n = first_nest(support_parse(&a, SQUARE "S[i,j] = A[i,k] * A[j,k]", DTYPE_F64));
    const double ranks = 4096, touched = 1.5 * pow(pow(20000, 3) / ranks, 2.0 / 3), own = 1.5 * 20000 * 20000 / ranks;
    cr_expect_float_eq(hbl_bound_on_ranks(hbl_analyse(&a, n), (int64_t)ranks, 0).real_bytes / (8 * (touched - own)), 1,
                       0.01);
    arena_free(&a);
}
