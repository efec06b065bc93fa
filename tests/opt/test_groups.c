/* Fused groups give the reference's results, and keep their large arrays out of memory. */
#include "base/random.h"
#include "base/text.h"
#include "exec/plan/program_plan.h"
#include "machine/time_model.h"
#include "support/evaluate.h"
#include "support/guarded.h"
#include "support/listing.h"
#include "support/passes.h"
#include "support/random_program.h"
#include "support/scratch.h"
#include "tiler/schedule_text.h"

#include <criterion/criterion.h>
#include <string.h>

TestSuite(groups, .init = support_scratch_enter, .fini = support_scratch_leave, .timeout = 3600);

/* Its caches are so small, and its memory so slow, that it pays to fuse tiny programs in tiny tiles. */
static machine eager_machine(arena *a, uint64_t *state)
{
    time_model *timing = ARENA_COPY(a, &time_model_default, 1);
    timing->seconds[WORK_MEMORY_LINE] = 1e-5;
    timing->seconds[WORK_FAR_LINE] = 1e-6;
    timing->seconds[WORK_THREAD_START] = 1e-9;

    machine m = support_machine(NULL);
    const int64_t first = 512 << random_between(state, 0, 2);
    m.timing = timing;
    m.cache_count = 3;
    for (int level = 0; level < m.cache_count; level++)
        m.caches[level] = (cache_level){.bytes = first << level, .line_bytes = 64, .ways = 8, .cores = 1};
    return m;
}

/* The groups of the program's plan, as text; empty if it has none. */
static const char *groups_of(arena *a, const program *p, const machine *m, const plan_options *options,
                             int64_t *temporary_bytes)
{
    program_plan plan;
    cr_assert(program_plan_make(a, p, m, options, &plan, NULL));
    text t = {.arena = a};
    for (const plan_step *step = plan.steps; step < plan.steps + plan.step_count; step++)
        if (step->kind == STEP_GROUP)
            schedule_group_text(&t, step->group);
    *temporary_bytes = plan.temporary_bytes;
    return text_string(&t);
}

Test(groups, random_chains_agree_with_the_reference)
{
    const seed_range seeds = support_seeds(12);
    uint64_t fused = 0;
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        arena a = {0};
        uint64_t state = seed;
        const char *source = support_random_chain(&a, &state);
        const program *p = support_expand(&a, source, seed % 3 ? DTYPE_F64 : DTYPE_F32);
        if (seed % 2)
            p = support_optimize(&a, p, (optimize_options){0});

        const machine m = eager_machine(&a, &state);
        const plan_options options = {.threads = (int)random_between(&state, 1, 5)};
        int64_t temporary_bytes;
        const char *groups = groups_of(&a, p, &m, &options, &temporary_bytes);
        if (*groups)
            support_check_executor(p, &m, &options, arena_format(&a, "seed %d\n%s%s", (int)seed, source, groups));
        fused += *groups != 0;
        arena_free(&a);
    }
    cr_expect(seeds.end - seeds.first < 10 || 2 * fused > seeds.end - seeds.first);
}

/* Plans are judged on a machine like this, whatever the one at hand has. */
static machine typical_machine(void)
{
    machine m = support_machine(NULL);
    m.cache_count = 3;
    m.caches[0] = (cache_level){.bytes = 32 << 10, .line_bytes = 64, .ways = 8, .cores = 1};
    m.caches[1] = (cache_level){.bytes = 1 << 20, .line_bytes = 64, .ways = 8, .cores = 1};
    m.caches[2] = (cache_level){.bytes = 32 << 20, .line_bytes = 64, .ways = 16, .cores = 8};
    return m;
}

static const char *planned_groups(const char *source, int threads, int64_t *temporary_bytes)
{
    arena *a = &support_arena;
    const machine m = typical_machine();
    const program *p = support_passes(a, support_expand(a, source, DTYPE_F32), PASS_DIVISORS, PASS_BLOCK_MAXIMA,
                                      (pipeline_options){0});
    return groups_of(a, p, &m, &(plan_options){.threads = threads, .choose = kernel_choose_first}, temporary_bytes);
}

static void add_attention(text *t, int layer, bool is_causal)
{
    static const char *const statements[] = {"S#[h,q,k] = Q#[h,q,e] * K#[h,k,e] / 8", "m#[h,q] max= S#[h,q,k]",
                                             "E#[h,q,k] = exp(S#[h,q,k] - m#[h,q])", "z#[h,q] = E#[h,q,k]",
                                             "O#[h,q,d] = E#[h,q,k] * V#[h,k,d] / z#[h,q]"};
    for (size_t s = 0; s < sizeof statements / sizeof *statements; s++)
        support_add_layer(t, arena_format(t->arena, "%s%s", statements[s], is_causal ? " where k <= q" : ""), layer, 0);
}

Test(groups, attention_needs_memory_in_proportion_to_its_tokens)
{
    static const char *const endings[] = {"output O1", "dQ = vjp(O1, Q1, G); dK = vjp(O1, K1, G); output O1, dQ, dK"};
    for (int variant = 0; variant < 8; variant++) {
        const int heads = variant & 1 ? 3 : 1;
        text t = {.arena = &support_arena};
        text_add(&t, "size h = %d; size q, k = 16384; size e, d = 64\n", heads);
        add_attention(&t, 1, variant & 2);
        text_add(&t, "%s", endings[variant / 4]);

        int64_t bytes;
        const char *groups = planned_groups(text_string(&t), 4, &bytes);
        cr_expect_leq(bytes, heads * (INT64_C(12) << 20), "%s", groups);
        cr_expect_null(strstr(groups, "_again"), "%s", groups);
    }
}

static const char *attention_layers(int count, const char *sizes, bool is_causal)
{
    text t = {.arena = &support_arena};
    text_add(&t, "%s\n", sizes);
    for (int layer = 1; layer <= count; layer++) {
        support_add_layer(&t, "Q#[h,q,e] = @[h,q,d] * U[d,e]; K#[h,q,e] = @[h,q,d] * W[d,e]; V#[h,q,d] = @[h,q,d]",
                          layer, 0);
        add_attention(&t, layer, is_causal);
        support_add_layer(&t, "h#[h,q,e] = O#[h,q,d] * Z[d,e]", layer, 0);
    }
    text_add(&t, "loss = h%d[h,q,e]^2; dU = grad(loss, U); dW = grad(loss, W); output loss, dU, dW", count);
    return text_string(&t);
}

Test(groups, the_gradient_of_several_layers_keeps_no_scores)
{
    for (int is_causal = 0; is_causal < 2; is_causal++) {
        int64_t bytes;
        const char *groups =
            planned_groups(attention_layers(3, "size h = 2; size q, k = 16384; size e, d = 32", is_causal), 2, &bytes);
        cr_expect_leq(bytes, INT64_C(160) << 20, "%s", groups); /* one array of scores has 2 GiB */
    }
}

Test(groups, scores_that_are_computed_again_give_the_same_gradient)
{
    arena *a = &support_arena;
    const program *p =
        support_expand(a, attention_layers(1, "size h = 1; size q, k = 1450; size e, d = 8", true), DTYPE_F64);
    const program *kept = support_optimize(a, p, (optimize_options){0});
    const program *again = support_passes(a, kept, PASS_EXPANSIONS, PASS_EXPANSIONS, (pipeline_options){0});
    cr_assert(strstr(support_listing(a, again), "E1_again"));

    void **inputs = support_random_inputs(a, p, 1);
    support_assert_outputs(p, support_evaluate(a, again, inputs), support_evaluate(a, kept, inputs), "recomputed");
}

Test(groups, a_window_between_statements_is_computed_again)
{
    int64_t bytes;
    const char *groups = planned_groups("size i, j = 6000; size r = 5; array B[i,j] pad 0\n"
                                        "B[i,j] = exp(A[i,j]) * A[i,j]; C[i,j] = B[i+r-2,j] * B[i,j+r-2]",
                                        2, &bytes);
    cr_expect(strstr(groups, "a halo of 4"), "%s", groups);
    cr_expect_eq(bytes, 0);
}

Test(groups, statements_that_share_an_input_read_it_once)
{
    int64_t bytes;
    const char *groups = planned_groups("size i, j = 8000; y[i] = A[i,j] * x[j]; w[j] = A[i,j] * v[i]", 2, &bytes);
    cr_expect(strstr(groups, "y[i] = ") && strstr(groups, "w[j] = "), "%s", groups);
}

Test(groups, a_part_that_statements_share_is_computed_once)
{
    int64_t bytes;
    const char *groups = planned_groups("size i, j = 3000; m[i] max= X[i,j]; z[i] = exp(X[i,j] - m[i])\n"
                                        "Y[i,j] = exp(X[i,j] - m[i]) / z[i]; output Y",
                                        2, &bytes);
    const char *first = strstr(groups, "exp(");
    cr_expect(first && !strstr(first + 1, "exp("), "%s", groups);
}

Test(groups, large_products_stay_apart)
{
    int64_t bytes;
    cr_expect_str_empty(planned_groups("size n = 512; size c, f = 2048\n"
                                       "H[n,f] = tanh(sum(c: X[n,c] * U[c,f])); Y[n,c] = H[n,f] * V[f,c]",
                                       2, &bytes));
}

Test(groups, long_float_sums_are_complete_before_their_readers_run)
{
    const char *source = "size i = 4; size j = 9001; z[i] = b[i]; E[i,j] = exp(X[i,j]); z[i] += E[i,j]\n"
                         "s[i] = E[i,j] * X[i,j]; P[i,j] = E[i,j] * s[i] / z[i]; output P";
    const program *p = support_expand(&support_arena, source, DTYPE_F32);
    const machine m = eager_machine(&support_arena, &(uint64_t){0});
    int64_t bytes;
    const char *groups = groups_of(&support_arena, p, &m, &(plan_options){.threads = 2}, &bytes);
    cr_assert(strstr(groups, "of f64"), "%s", groups);
    support_check_executor(p, &m, &(plan_options){.threads = 2}, groups);
}
