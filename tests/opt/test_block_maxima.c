/* Sums over blocks of a row give the results of the whole row, also where blocks or rows are empty or all -inf. */
#include "base/random.h"
#include "base/text.h"
#include "opt/fusion/block_maxima.h"
#include "support/evaluate.h"
#include "support/listing.h"
#include "support/passes.h"
#include "support/random_program.h"

#include <criterion/criterion.h>
#include <string.h>

#define ANY_OF(list, state) (list)[random_between(state, 0, sizeof(list) / sizeof *(list)-1)]

static const char *random_weighted_sums(arena *a, uint64_t *state)
{
    static const char *const conditions[] = {"", " where k <= 9*q", " where k < 9*q - 20",
                                             " where k >= 8*q and k < 9*q"};
    static const char *const biases[] = {"", " + when(value(k) < 40, -inf)", " + when(value(k) < 20 * value(q), -inf)",
                                         " * 300", " + B[k,q]"};
    static const char *const sums[] = {
        "E[h,q,k] = exp(S[h,q,k] - m[h,q])$; z[h,q] = E[h,q,k]$; O[h,q,d] = E[h,q,k] * V[h,k,d]$; output m, z, O",
        "z[h,q] = exp(S[h,q,k] - m[h,q])$; y = m[h,q] + log(z[h,q]); output z, y",
        "E[k,h,q] = exp(S[h,q,k] - m[h,q])$; F[h,k,q] = -E[k,h,q] / c[k]$; O[d,q,h] += F[h,k,q] * V[h,k,d]; output O"};

    text t = {.arena = a};
    text_add(&t, "size h = 2; size q = 11; size k = %d; size e, d = 2\n",
             (int)(random_between(state, 3, 5) * random_between(state, 17, 23)));
    const char *where = ANY_OF(conditions, state);
    text_add(&t, "S[h,q,k] = sum(e: Q[h,q,e] * K[h,k,e])%s%s\n", ANY_OF(biases, state), where);
    text_add(&t, "%sm[h,q] max= S[h,q,k]%s\n", random_between(state, 0, 1) ? "m[h,q] = -inf; " : "", where);
    for (const char *c = ANY_OF(sums, state); *c; c++)
        text_add(&t, "%s", *c == '$' ? where : (char[]){*c, 0});
    return text_string(&t);
}

Test(block_maxima, random_sums_agree_with_those_of_whole_rows)
{
    const seed_range seeds = support_seeds(60);
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        arena a = {0};
        uint64_t state = seed;
        const char *source = random_weighted_sums(&a, &state);
        const program *p = support_expand(&a, source, seed % 2 ? DTYPE_F32 : DTYPE_F64);
        const program *blocked = support_verified(block_maxima_apply(&a, p, (block_maxima_sizes){0, 20}), source);
        cr_assert_neq(blocked, p, "%s", source);
        void **inputs = support_random_inputs(&a, p, seed);
        support_assert_outputs(p, support_evaluate(&a, blocked, inputs), support_evaluate(&a, p, inputs), source);
        arena_free(&a);
    }
}

Test(block_maxima, other_uses_of_the_maximum_or_the_rows_keep_them_whole)
{
    static const char *const endings[] = {
        "z[q] = exp(S[q,k] - m[q])^2; output z",
        "z[q] = exp(S[q,k] - m[q]) * exp(S[q,k] - m[q]); output z",
        "z[q] = exp(S[q,k] - m[q]) * (S[q,k] - m[q]); output z",
        "z[q] = exp(2 * S[q,k] - m[q]); output z",
        "z = exp(S[q,k] - m[q]); output z",
        "E[q,k] = exp(S[q,k] - m[q]); z[q] = E[q,k]; output z, E",
        "E[q,k] = exp(S[q,k] - m[q]); z[q] = E[q,k]; y[q] = E[q,k] / (z[q] + c[k]); output y"};
    for (size_t k = 0; k < sizeof endings / sizeof *endings; k++) {
        arena a = {0};
        const char *source =
            arena_format(&a, "size q = 5; size k = 80; S[q,k] = x[q] * w[k]; m[q] max= S[q,k]; %s", endings[k]);
        const program *p = support_expand(&a, source, DTYPE_F64);
        cr_expect_eq(block_maxima_apply(&a, p, (block_maxima_sizes){0, 20}), p, "%s", source);
        arena_free(&a);
    }
}
