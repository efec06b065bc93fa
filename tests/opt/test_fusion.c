#include "base/random.h"
#include "base/text.h"
#include "loopnest/timeline.h"
#include "support/evaluate.h"
#include "support/guarded.h"
#include "support/random_program.h"
#include "support/scratch.h"
#include "tiler/own_schedule.h"

#include <criterion/criterion.h>

TestSuite(fusion, .init = support_scratch_enter, .fini = support_scratch_leave, .timeout = 3600);

static int count_kernels(const program *p, int64_t *temporary_bytes)
{
    machine m = support_machine(NULL);
    program_plan plan;
    cr_assert(program_plan_make(&support_arena, p, &m, &(plan_options){.threads = 2}, &plan, NULL));
    int count = 0;
    for (int s = 0; s < plan.step_count; s++)
        count += plan_step_computes(&plan.steps[s]);
    *temporary_bytes = plan.temporary_bytes;
    return count;
}

static const program *parsed(const char *source)
{
    const char *sizes = "size i = 203; size j = 171; size k = 37; size r = 3";
    return support_parse(&support_arena, arena_format(&support_arena, "%s; %s", sizes, source), DTYPE_F32);
}

static void expect_fused(const char *source, int kernels)
{
    int64_t temporary_bytes;
    machine m = support_machine(NULL);
    cr_assert_eq(count_kernels(parsed(source), &temporary_bytes), kernels, "%s", source);
    cr_assert_eq(temporary_bytes, 0, "%s", source);
    support_check_executor(parsed(source), &m, &(plan_options){.threads = 3}, source);
}

Test(fusion, a_dense_layer_is_one_kernel)
{
    expect_fused("C[i,j] = A[i,k] * B[k,j] + b[j]; D[i,j] = max(C[i,j], 0); E[i,j] = tanh(D[i,j]) + R[i,j]", 1);
}

Test(fusion, maps_join_their_reduction)
{
    expect_fused("T[j,i] = exp(X[i,j]) + value(j); U[i,j] = T[j,i] * T[j,i]; m[i] max= U[i,j]", 1);
}

Test(fusion, each_piece_of_a_scatter_has_the_epilogue)
{
    expect_fused("array X[407,j]; X[2*i+r,j] = A[i,k] * F[r,k,j]; size h = 407; Y[h,j] = X[h,j] * (M[j,h] > 0)", 2);
}

Test(fusion, an_epilogue_reads_padding_and_the_factors)
{
    expect_fused("array P[i,j] pad 2; C[i,j] = A[i,k] * B[j,k] * s[i]; D[i,j] = C[i,j] * s[i] + P[i-1,j+1]", 1);
}

static const schedule **tiled(const program *p, const char *tiles, const char *order)
{
    const timeline t = timeline_of(&support_arena, p);
    const schedule **schedules = ARENA_NEW(&support_arena, const schedule *, t.count);
    for (int time = 0; time < t.count; time++) {
        schedule *own = ARENA_NEW(&support_arena, schedule, 1);
        cr_assert(own_schedule_parse(&support_arena, event_nest(&t.events[time]), tiles, order, NULL, own, NULL));
        schedules[time] = own;
    }
    return schedules;
}

Test(fusion, the_epilogue_follows_the_last_of_the_users_tiles)
{
    const program *p = parsed("C[i,j] = A[i,k] * B[k,j]; D[i,j] = max(C[i,j] + b[j], 0)");
    const machine m = support_machine(NULL);
    const plan_options options = {.threads = 2, .schedules = tiled(p, "i=60,j=50,k=16", "k,j,i")};
    program_plan plan;
    cr_assert(program_plan_make(&support_arena, p, &m, &options, &plan, NULL));
    cr_assert_eq(plan.step_count, 1);

    const schedule runs = plan_step_schedule(&support_arena, &plan.steps[0]);
    cr_assert_eq(runs.leaf_depth, 3);
    cr_assert(runs.loops[0].step == 16 && runs.loops[1].step == 50 && runs.loops[2].step == 60);
    support_check_executor(p, &m, &options, "in tiles");
}

Test(fusion, what_would_be_wrong_or_expensive_stays_apart)
{
    static const char *const sources[] = {
        "T[i,k] = exp(A[i,k]); C[i,j] = T[i,k] * B[k,j]",
        "array T[i,j] pad 0; T[i,j] = A[i,j] + 1; U[i,j] = T[i,j+1]",
        "C[i,j] = A[i,k] * B[k,j]; D[i,j] = 2 * C[i,j]; output C, D",
        "C[i,j] = A[i,k] * B[k,j]; D[i,j] = C[i,j] - C[i,0]",
        "C[i,j] += A[i,k] * B[k,j]; D[i,j] = abs(C[i,j]); output D",
        "array C[406,j]; C[2*i,j] = A[i,k] * B[k,j]; size h = 406; D[h,j] = C[h,j] + 1",
    };
    for (size_t s = 0; s < sizeof sources / sizeof *sources; s++) {
        int64_t temporary_bytes;
        cr_assert_eq(count_kernels(parsed(sources[s]), &temporary_bytes), 2, "%s", sources[s]);
    }
}

/* Each statement reads the last result, and some an earlier one too. */
static const char *random_chain(uint64_t seed)
{
    static const char *const steps[] = {
        "T%d[i,j] = T%d[i,j] * T%d[i,j]",       "T%d[i,j] = max(T%d[i,j], 0) - T%d[i,j]",
        "T%d[i,j] = T%d[202-i,j] + b%d[j]",     "T%d[i,j] = sum(r: T%d[i,j] * w%d[r,j]) / 3",
        "T%d[i,j] = tanh(T%d[i,j]) * X%d[j,i]", "T%d[i,j] = T%d[i,j] + A%d[i,k] * B[k,j] / 8",
    };
    text chain = {.arena = &support_arena};
    text_add(&chain, "T0[i,j] = A[i,k] * B[k,j] / 8");
    int length = (int)random_between(&seed, 2, 5);
    for (int s = 1; s <= length; s++) {
        text_add(&chain, "; ");
        text_add(&chain, steps[random_between(&seed, 0, 5)], s, s - 1, (int)random_between(&seed, 0, s - 1));
    }
    text_add(&chain, "; output T%d", length);
    return text_string(&chain);
}

Test(fusion, random_chains_match_the_reference)
{
    machine m = support_machine(NULL);
    seed_range seeds = support_seeds(4);
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        const char *source = random_chain(seed);
        const program *p = parsed(source);
        const plan_options options = {.threads = 1 + (int)(seed % 2),
                                      .schedules = seed % 4 == 3 ? tiled(p, "i=90:40,k=20,r=2", NULL) : NULL};
        support_check_executor(p, &m, &options, source);
    }
}
