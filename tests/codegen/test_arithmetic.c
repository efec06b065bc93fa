/* The rules of arithmetic in docs/language.md, on each way in which a nest can run. */
#include "base/random.h"
#include "base/text.h"
#include "exec/reference/plain_order.h"
#include "lang/parse.h"
#include "support/evaluate.h"
#include "support/guarded.h"
#include "support/random_program.h"
#include "support/scratch.h"
#include "support/varied_plan.h"

#include <criterion/criterion.h>
#include <math.h>
#include <string.h>

TestSuite(arithmetic, .init = support_scratch_enter, .fini = support_scratch_leave, .timeout = 3600);

static arena *const a = &support_arena;

enum { TILE = 13 };

typedef enum { INTERPRETED, TILED, TUNED, WAYS } way;

static void **run_with(const program *p, void **inputs, const char *target, const plan_options *options)
{
    void **outputs = support_blank_outputs(a, p);
    const machine m = support_machine(target);
    executor *e = executor_make(a, p, &m, options, NULL);
    cr_assert(e);
    cr_assert(!executor_notice(e), "%s", executor_notice(e));
    cr_assert(executor_run(e, (const void *const *)inputs, outputs, NULL));
    executor_free(e);
    return outputs;
}

static void **run(const program *p, void **inputs, const char *target, way how)
{
    const schedule **schedules = ARENA_NEW(a, const schedule *, p->body.count);
    for (int s = 0; how == TILED && s < p->body.count; s++) {
        schedule order = plain_order(a, p->body.statements[s].nest);
        for (; order.leaf_depth < order.loop_count; order.leaf_depth++)
            order.loops[order.leaf_depth].step = TILE;
        schedules[s] = ARENA_COPY(a, &order, 1);
    }
    return run_with(p, inputs, target,
                    &(plan_options){.threads = 2,
                                    .compile = how == INTERPRETED ? COMPILE_NEVER : COMPILE_ALWAYS,
                                    .schedules = how == TILED ? schedules : NULL});
}

static void fill(const program *p, void **inputs, int input, double number)
{
    buffer_fill(p->inputs[input].value->array, inputs[input], number, 1);
}

/* Replaces about one element in `rarity` of each input by one of these numbers. */
static void sprinkle(const program *p, void **inputs, uint64_t seed, int64_t rarity, const double *numbers, int count)
{
    for (int i = 0; i < p->input_count; i++) {
        const array *of = p->inputs[i].value->array;
        for (int64_t left = (array_elements(of) + rarity - 1) / rarity; left > 0; left--)
            buffer_set(of->type, inputs[i], random_between(&seed, 0, array_elements(of) - 1),
                       numbers[random_between(&seed, 0, count - 1)]);
    }
}

static void assert_same_bits(const program *p, void **got, void **wanted, const char *what)
{
    for (int o = 0; o < p->output_count; o++) {
        const array *of = p->outputs[o]->array;
        for (int64_t at = 0; at < array_elements(of); at++) {
            const double x = buffer_get(of->type, got[o], at), y = buffer_get(of->type, wanted[o], at);
            if (isnan(y) ? !isnan(x) : x != y || signbit(x) != signbit(y))
                cr_assert_fail("%s[%lld] is %a, not %a, %s", of->name, (long long)at, x, y, what);
        }
    }
}

static void check_one_value(dtype type, const char *target)
{
    static const char expression[] = "(X[i,j] + u[i]) * 0.3 - u[i] * X[i,j] * v[j] * u[i] + X[i,j]^2 - abs(v[j])^1.5 + "
                                     "exp(X[i,j]) / 3 - log(abs(X[i,j])) * tanh(v[j] * X[i,j]) + "
                                     "sin(9 * X[i,j]) * cos(9 * X[i,j]) + 2^X[i,j] / 7 + (1 + v[j]^2)^-3";
    static const double hostile[] = {0, -0.0, 1e-30, 1e7, -1e7, 80, -95, INFINITY};
    const program *p = support_parse(
        a, arena_format(a, "size i = 61; size j = 19; y[i,j] = -(%s); m[i] max= %s", expression, expression), type);
    void **inputs = support_random_inputs(a, p, 1);
    sprinkle(p, inputs, 1, 50, hostile, sizeof hostile / sizeof *hostile);

    void **wanted = run(p, inputs, target, INTERPRETED);
    assert_same_bits(p, run(p, inputs, target, TILED), wanted, "in tiles");
    assert_same_bits(p, run(p, inputs, target, TUNED), wanted, "in a tuned kernel");
}

Test(arithmetic, an_expression_has_one_value_in_f32)
{
    check_one_value(DTYPE_F32, NULL);
}

Test(arithmetic, an_expression_has_one_value_in_f64)
{
    check_one_value(DTYPE_F64, "avx2");
}

Test(arithmetic, an_expression_has_one_value_without_fused_multiply_adds)
{
    check_one_value(DTYPE_F32, "baseline");
}

Test(arithmetic, conversions_round_on_each_way)
{
    const program *p = support_parse(a, "size i = 99; y[i] = f32(f64(x[i]) / 3) - x[i] / 3", DTYPE_F32);
    void **inputs = support_random_inputs(a, p, 0), **wanted = run(p, inputs, "baseline", INTERPRETED);
    const double third = *(float *)inputs[0] / 3.0;
    cr_assert(*(float *)wanted[0] == (float)((float)third - third));
    assert_same_bits(p, run(p, inputs, "baseline", TILED), wanted, "in tiles");
    assert_same_bits(p, run(p, inputs, "baseline", TUNED), wanted, "in a tuned kernel");
}

Test(arithmetic, equal_products_cancel_even_in_a_sum)
{
    const program *p = support_parse(a, "size i = 99; s = x[i] * y[i] - y[i] * x[i]", DTYPE_F32);
    for (way how = 0; how < WAYS; how++)
        cr_assert(*(float *)run(p, support_random_inputs(a, p, 0), NULL, how)[0] == 0, "way %d", how);
}

Test(arithmetic, a_square_keeps_its_scaled_base)
{
    const program *p = support_parse(a, "size i = 64; s = (x[i] * 1e-20) * (x[i] * 1e-20)", DTYPE_F32);
    void **inputs = support_random_inputs(a, p, 0);
    fill(p, inputs, 0, 1e20);
    cr_assert(fabs(*(float *)run(p, inputs, NULL, TUNED)[0] - 64.0) < 1e-4);
}

/* Equal terms round the same way at each step, which is the worst case. The interpreter sums in double. */
static void check_long_sum(const char *source, double allowed)
{
    const program *p = support_parse(a, source, DTYPE_F32);
    void **inputs = support_random_inputs(a, p, 0);
    for (int i = 0; i < p->input_count; i++)
        fill(p, inputs, i, i ? 1 : 0.1);
    const float *wanted = run(p, inputs, NULL, INTERPRETED)[0];
    for (way how = TILED; how < WAYS; how++) {
        const float *got = run(p, inputs, NULL, how)[0];
        for (int64_t at = 0; at < array_elements(p->outputs[0]->array); at++)
            if (!(fabsf(got[at] - wanted[at]) <= allowed * wanted[at]))
                cr_assert_fail("way %d gives %.9g, not %.9g, for %s", how, got[at], wanted[at], source);
    }
}

Test(arithmetic, long_sums_keep_their_digits)
{
    check_long_sum("size i = 3000000; s = x[i]", 1e-6);
    check_long_sum("size i = 4000; size j = 333; s[j] = A[i,j] * x[i]", 1e-6);
    check_long_sum("size i = 9; size j = 60001; s[i] = A[i,j] * x[j]", 1e-6);
}

Test(arithmetic, long_contractions_keep_their_digits)
{
    check_long_sum("size i = 8; size j = 48; size k = 70000; C[i,j] = A[i,k] * B[k,j]", 4e-6);
}

Test(arithmetic, a_long_sum_into_part_of_an_array_keeps_the_rest)
{
    check_long_sum("size i = 70000; size j = 19; s[j] = b[j]; s[j] = A[i,j] where j >= 3", 1e-6);
}

Test(arithmetic, padding_absorbs_an_infinity)
{
    const program *p = support_parse(
        a, "size p = 40; size r = 3; array X[p] pad 0; y[p] = X[p+r-1] * W[r]; z[p] = X[p-1] * W[0] + 1", DTYPE_F64);
    void **inputs = support_random_inputs(a, p, 0);
    fill(p, inputs, support_input(p, "X"), 1);
    fill(p, inputs, support_input(p, "W"), 2);
    *(double *)inputs[support_input(p, "W")] = INFINITY;
    for (way how = 0; how < WAYS; how++) {
        void **outputs = run(p, inputs, NULL, how);
        const double *y = outputs[0], *z = outputs[1];
        cr_assert(y[0] == 4 && y[1] == INFINITY && z[0] == 1 && z[1] == INFINITY, "way %d", how);
    }
}

/* HBLTILE_TEST_SEEDS asks for more seeds. */
Test(arithmetic, padding_means_the_same_for_every_tile)
{
    static const char *const statements[] = {
        "array X[n,p,q,c] pad 0; Y[n,p,q,k] = X[n,p+r-1,q+s-1,c] * W[r,s,c,k]",
        "array X[n,c,p,q] pad 0; Y[n,k,p,q] = X[n,c,p+r-1,q+s-1] * W[k,c,r,s]",
        "array X[n,c,p,q] pad 0; dW[k,c,r,s] = X[n,c,p+r-1,q+s-1] * dY[n,k,p,q]",
        "array X[n,p,q,c] pad 0; dW[r,s,c,k] = X[n,p+r-1,q+s-1,c] * dY[n,p,q,k]",
        "array dX[n,c,p,q] pad 0; dX[n,c,p+r-1,q+s-1] = dY[n,k,p,q] * W[k,c,r,s]",
        "array X[n,c,p,q] pad 0; Y[n,k,p,q] = tanh(sum(r: X[n,0,p,q+r-1] * W[k,r] + b[r]))",
        "array X[n,c,p,q] pad 0; Y[n,k,p,q] max= X[n,c,p+r-1,q+s-1] * W[k,c,r,s]"};
    static const char *const targets[] = {NULL, "avx2", "baseline"};
    static const double hostile[] = {INFINITY, -INFINITY, NAN};
    const seed_range seeds = support_seeds(4);
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        uint64_t state = seed;
        text source = {.arena = a};
        text_add(&source, "size n = 2; size r, s = 3; ");
        for (const char *index = "pqck"; *index; index++)
            text_add(&source, "size %c = %d; ", *index, (int)random_between(&state, 2, 37));
        text_add(&source, "%s", statements[seed % (sizeof statements / sizeof *statements)]);
        const program *p = support_parse(a, text_string(&source), seed / 2 % 2 ? DTYPE_F32 : DTYPE_F64);

        void **inputs = support_random_inputs(a, p, seed);
        sprinkle(p, inputs, seed, 4000, hostile, 3);
        const plan_options options = {
            .threads = 1 + (int)(seed % 2), .compile = COMPILE_ALWAYS, .choose = support_varied_plans(seed)};
        support_assert_outputs(p, run_with(p, inputs, targets[seed % 3], &options), support_evaluate(a, p, inputs),
                               arena_format(a, "seed %d, %s", (int)seed, text_string(&source)));
    }
}

Test(arithmetic, indices_past_f32_stay_exact)
{
    const program *p = support_parse(a,
                                     "size i, j = 20; y[i,j] = value(i + 20000000) - value(j + 20000000) + (value(i + "
                                     "16777216) == value(j + 16777216))",
                                     DTYPE_F32);
    for (way how = 0; how < WAYS; how++) {
        const float *y = run(p, NULL, NULL, how)[0];
        for (int i = 0; i < 20; i++)
            for (int j = 0; j < 20; j++)
                cr_assert(y[20 * i + j] == (float)(i - j + (i == j)), "way %d", how);
    }
}

Test(arithmetic, an_f32_array_does_not_take_an_index_that_it_would_round)
{
    static const char source[] = "size i = 20000000; m max= x[i]; k max= when(x[i] == m, value(i))";
    hbltile_diag diag;
    cr_assert(!loopnest_parse(a, source, strlen(source), &(bindings){.default_type = DTYPE_F32}, &diag));
    cr_assert(strstr(diag.message, "value(i) goes past 2^24"), "%s", diag.message);
    support_parse(a, "size i = 20000000; array k f64; k max= when(x[i] > 0, value(i)); s = value(i)", DTYPE_F32);
}

Test(arithmetic, flat_indices_and_extreme_numbers_stay_exact)
{
    const program *p =
        support_parse(a,
                      "size i, j = 20; zero[i] = 0; hits[i,j] = (value(i) * 1000000 + value(j) == 19000001);"
                      "logs[i] = log(zero[i] + 1e-300); scaled[i] = zero[i] * 1e300; output hits, logs, scaled",
                      DTYPE_F32);
    for (way how = 0; how < WAYS; how++) {
        void **got = run(p, NULL, NULL, how);
        const float *hits = got[0], *logs = got[1], *scaled = got[2];
        for (int at = 0; at < 400; at++)
            cr_assert(hits[at] == (float)(at == 381), "way %d", how);
        cr_assert(fabs(logs[7] - log(1e-300)) < 1e-3 && scaled[7] == 0, "way %d", how);
    }

    static const char argmax[] = "size i, j = 5000; k max= when(x[i,j] > 0, value(i) * len(j) + value(j))";
    hbltile_diag diag;
    cr_assert(!loopnest_parse(a, argmax, strlen(argmax), &(bindings){.default_type = DTYPE_F32}, &diag));
    cr_assert(strstr(diag.message, "value(j) goes past 2^24"), "%s", diag.message);
}

Test(arithmetic, the_index_of_a_for_adds_exactly)
{
    const program *p = support_parse(
        a, "size t = 3; size i = 2; for t { y[t,i] = value(10000001 * t + i) - value(10000001 * t) }", DTYPE_F32);
    const float *y = run(p, NULL, NULL, INTERPRETED)[0];
    for (int at = 0; at < 6; at++)
        cr_assert(y[at] == (float)(at % 2));
}
