/* Divisors leave sums only where that is safe, and the results stay those of the program as written. */
#include "base/random.h"
#include "base/text.h"
#include "support/evaluate.h"
#include "support/listing.h"
#include "support/passes.h"
#include "support/random_program.h"
#include "support/scratch.h"

#include <criterion/criterion.h>
#include <string.h>

static const char *after_divisors(const char *statements)
{
    arena *a = &support_arena;
    const char *source = arena_format(a, "size q, k = 40; size d = 16\n%s", statements);
    const program *p = support_expand(a, source, DTYPE_F32);
    return support_listing(a, support_passes(a, p, PASS_DIVISORS, PASS_DIVISORS, (pipeline_options){0}));
}

static const char weights[] = "m[q] max= S[q,k] where k <= q; E[q,k] = exp(S[q,k] - m[q]) where k <= q\n";

Test(divisors, a_bounded_operand_is_divided_after_the_sum)
{
    const char *got = after_divisors(
        arena_format(&support_arena, "%sO[q,d] = E[q,k] / z[q] * V[k,d] where k <= q; output O", weights));
    cr_expect(strstr(got, "O_sum[q,d] = E[q,k] * V[k,d] where k <= q; O[q,d] = O_sum[q,d] / z[q]"), "%s", got);
}

Test(divisors, any_other_operand_keeps_its_scale)
{
    static const char *const operands[] = {
        "E[q,k] = X[q,k] * 2", "m[q] max= S[q,k] where k < q - 3; E[q,k] = exp(S[q,k] - m[q]) where k <= q",
        "m[q] max= S[q,k]; E[q,k] = exp(S[k,q] - m[q])", "m[q] max= S[q,k]; E[q,k] = exp((S[q,k] - m[q]) * -2)"};
    for (size_t k = 0; k < sizeof operands / sizeof *operands; k++) {
        const char *got = after_divisors(
            arena_format(&support_arena, "%s; O[q,d] = E[q,k] / z[q] * V[k,d] where k <= q; output O", operands[k]));
        cr_expect(strstr(got, "E[q,k] / z[q] * V[k,d]"), "%s", got);
    }
}

static const char *random_attention(arena *a, uint64_t *state)
{
    static const char *const conditions[] = {"", " where k <= q", " where k < q - 2", " where k <= q and q - k < 9",
                                             " where 2*k >= q"};
    static const char *const endings[] = {"output O", "dQ = vjp(O, Q, G); dV = vjp(O, V, G); output O, dQ, dV",
                                          "loss = O[q,d]^2; dK = grad(loss, K); output dK"};
    const char *where = conditions[random_between(state, 0, sizeof conditions / sizeof *conditions - 1)];

    text t = {.arena = a};
    text_add(&t, "size q, k = %d; size e, d = %d\n", (int)random_between(state, 64, 80),
             (int)random_between(state, 8, 11));
    text_add(&t, "S[q,k] = Q[q,e] * K[k,e] / sqrt(len(e))%s; m[q] max= S[q,k]%s\n", where, where);
    text_add(&t, "E[q,k] = exp(S[q,k] - m[q])%s; z[q] = E[q,k]%s\n", where, where);
    if (random_between(state, 0, 1))
        text_add(&t, "P[q,k] = E[q,k] / z[q]%s; O[q,d] = P[q,k] * V[k,d]%s\n", where, where);
    else
        text_add(&t, "O[q,d] = E[q,k] * V[k,d] / z[q]%s\n", where);
    text_add(&t, "%s\n", endings[random_between(state, 0, sizeof endings / sizeof *endings - 1)]);
    return text_string(&t);
}

/* Some conditions leave rows empty. Their sums must stay 0, though their divisors are 0 too. */
Test(divisors, random_weighted_means_agree_with_the_program_as_written)
{
    const seed_range seeds = support_seeds(30);
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        arena a = {0};
        uint64_t state = seed;
        const char *source = random_attention(&a, &state);
        const program *written = support_expand(&a, source, seed % 2 ? DTYPE_F32 : DTYPE_F64);
        const program *optimized = support_optimize(&a, written, (optimize_options){0});
        void **inputs = support_random_inputs(&a, written, seed);
        support_assert_outputs(written, support_evaluate(&a, optimized, inputs), support_evaluate(&a, written, inputs),
                               source);
        arena_free(&a);
    }
}
