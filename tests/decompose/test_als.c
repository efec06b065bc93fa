#include "base/random.h"
#include "support/plain_cp.h"
#include "support/scratch.h"

#include <criterion/criterion.h>
#include <hbltile.h>
#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

TestSuite(als, .init = support_scratch_enter, .fini = support_scratch_leave, .timeout = 300);

enum { MAX_MODES = 85 };

#define SETTINGS(...) ((const char *const[]){__VA_ARGS__, NULL})

typedef struct {
    hbltile_diag diag;
    plain_model model;
    double fit;
    int sweeps;
    bool singular;
} result;

static hbltile_cp *open_tensor(const coo *t, bool dense, int rank, const char *const *settings, hbltile_diag *diag)
{
    hbltile_options *options;
    cr_assert(!hbltile_options_new(&options, NULL));
    cr_assert(!hbltile_options_set(options, "rank", arena_format(&support_arena, "%d", rank), NULL));
    for (; *settings; settings += 2)
        cr_assert(!hbltile_options_set(options, settings[0], settings[1], diag), "%s", diag->message);
    int64_t *coordinates = ARENA_NEW(&support_arena, int64_t, t->count * t->order);
    for (int64_t at = 0; at < t->count * t->order; at++)
        coordinates[at] = t->index[at % t->order][at / t->order];
    hbltile_cp *cp;
    if (dense)
        hbltile_cp_from_dense(&cp, t->order, t->shape, support_dense_tensor(&support_arena, t), NULL, options, diag);
    else
        hbltile_cp_from_sparse(&cp, t->order, t->shape, t->count, coordinates, t->values, options, diag);
    hbltile_options_free(options);
    return cp;
}

static result decompose(const coo *t, bool dense, int rank, double *const *start, const char *const *settings)
{
    result r = {.model = support_random_model(&support_arena, &(uint64_t){0}, t, rank, rank)};
    double *arrays[MAX_MODES + 1];
    memcpy(arrays, r.model.factors, (size_t)t->order * sizeof(double *));
    arrays[t->order] = r.model.weights;
    hbltile_cp *cp = open_tensor(t, dense, rank, settings, &r.diag);
    char *text = NULL;
    if (cp && !hbltile_cp_run(&text, cp, (const double *const *)start, arrays, NULL, NULL, &r.diag)) {
        json_t *answer = json_loads(text, 0, NULL);
        cr_assert(!json_unpack(answer, "{s:F, s:i}", "fit", &r.fit, "sweeps", &r.sweeps));
        r.singular = strstr(text, "singular");
        json_decref(answer);
    }
    hbltile_free(text);
    hbltile_cp_free(cp);
    return r;
}

static void expect_true_fit(const coo *t, const result *r)
{
    cr_assert_gt(r->sweeps, 0, "%s", r->diag.message);
    cr_expect_float_eq(r->fit, support_plain_fit(&support_arena, t, &r->model), 1e-6);
}

static void expect_plain_result(uint64_t seed, const coo *t, bool dense, int rank)
{
    const double ridge = seed % 3 ? 0 : 0.125;
    plain_model plain = support_random_model(&support_arena, &seed, t, rank, rank);
    const result r =
        decompose(t, dense, rank, plain.factors,
                  SETTINGS("sweeps", "3", "tol", "0", "ridge", ridge ? "0.125" : "0", "threads",
                           random_bits(&seed) % 2 ? "1" : "3", "memory", random_bits(&seed) % 3 ? "1G" : "0"));
    cr_assert_eq(r.sweeps, 3, "%s", r.diag.message);
    for (int sweep = 0; sweep < 3; sweep++)
        support_plain_sweep(&support_arena, t, &plain, ridge);
    double error = 0;
    for (int mode = 0; mode < t->order; mode++)
        for (int64_t at = 0; at < t->shape[mode] * rank; at++)
            error += fabs(r.model.factors[mode][at] - plain.factors[mode][at]) / (double)(t->shape[mode] * rank);
    for (int c = 0; c < rank; c++)
        error += fabs(r.model.weights[c] / plain.weights[c] - 1);
    cr_expect_lt(error, 1e-7, "order %d, rank %d, dense %d: %g", t->order, rank, dense, error);
    cr_expect_float_eq(r.fit, support_plain_fit(&support_arena, t, &plain), 1e-9);
}

static coo tensor_of(uint64_t seed, int order, int64_t shortest, int64_t longest, int64_t count)
{
    int64_t shape[MAX_MODES];
    for (int mode = 0; mode < order; mode++)
        shape[mode] = random_between(&seed, shortest, longest);
    return support_random_tensor(&support_arena, &seed, order, shape, count);
}

Test(als, sparse_tensors_give_the_plain_factors_on_each_vector_unit)
{
    static const int ranks[] = {1, 2, 5, 8, 11, 17, 33};
    for (uint64_t seed = 0; seed < 28; seed++) {
        if (seed == 14)
            setenv("HBLTILE_TARGET", "baseline", 1);
        const coo t = tensor_of(seed, 2 + (int)seed % 4, 50, seed % 5 ? 70 : 900, 900);
        expect_plain_result(seed, &t, false, ranks[seed % 7]);
    }
}

Test(als, dense_tensors_give_the_plain_factors)
{
    for (uint64_t seed = 0; seed < 15; seed++) {
        const coo t = tensor_of(seed, 2 + (int)seed % 5, 4, seed % 5 < 2 ? 13 : 5, 3000);
        expect_plain_result(seed, &t, true, 1 + (int)seed % 3);
    }
    const coo compiled = tensor_of(0, 3, 24, 27, 9000);
    expect_plain_result(1, &compiled, true, 5);
}

Test(als, long_products_of_norms_stay_in_range)
{
    coo t = tensor_of(0, MAX_MODES, 2, 2, 40);
    for (int64_t entry = 0; entry < t.count; entry++)
        t.values[entry] *= 1e90;
    plain_model start = support_random_model(&support_arena, &(uint64_t){1}, &t, 2, 2);
    const result wanted = decompose(&t, false, 2, start.factors, SETTINGS("sweeps", "4"));
    expect_true_fit(&t, &wanted);
    for (int mode = 0; mode < t.order; mode++)
        for (int at = 0; at < 4; at++)
            start.factors[mode][at] *= at % 2 ? 0x1p900 : 0x1p-900;
    cr_expect_float_eq(decompose(&t, false, 2, start.factors, SETTINGS("sweeps", "4")).fit, wanted.fit, 1e-9);
}

Test(als, a_rank_past_the_extents_fits_exactly_and_says_so)
{
    const coo t = tensor_of(0, 3, 3, 3, 200);
    for (int dense = 0; dense < 2; dense++) {
        const result r = decompose(&t, dense, 20, NULL, SETTINGS("sweeps", "5"));
        expect_true_fit(&t, &r);
        cr_expect(r.singular && r.fit > 1 - 1e-5, "fit %g", r.fit);
    }
}

Test(als, a_repeated_or_empty_component_changes_no_fit)
{
    const coo t = tensor_of(0, 3, 9, 12, 400);
    const plain_model two = support_random_model(&support_arena, &(uint64_t){1}, &t, 2, 2);
    const plain_model four = support_random_model(&support_arena, &(uint64_t){1}, &t, 4, 4);
    for (int mode = 0; mode < t.order; mode++)
        for (int64_t at = 0; at < 4 * t.shape[mode]; at++)
            four.factors[mode][at] = at % 4 == 3 ? 0 : two.factors[mode][at / 4 * 2 + at % 2];
    const result r = decompose(&t, false, 4, four.factors, SETTINGS("sweeps", "1"));
    expect_true_fit(&t, &r);
    cr_expect(r.singular && r.model.weights[3] == 0);
    cr_expect_geq(r.fit, decompose(&t, false, 2, two.factors, SETTINGS("sweeps", "1")).fit - 1e-6);
}

Test(als, the_seed_decides_the_result_and_the_plan_does_not)
{
    const coo t = tensor_of(0, 4, 6, 9, 900);
    const result first = decompose(&t, false, 3, NULL, SETTINGS("seed", "7", "sweeps", "4"));
    expect_true_fit(&t, &first);
    cr_expect_eq(decompose(&t, false, 3, NULL, SETTINGS("seed", "7", "sweeps", "4")).fit, first.fit);
    cr_expect_neq(decompose(&t, false, 3, NULL, SETTINGS("seed", "8", "sweeps", "4")).fit, first.fit);
    cr_expect_eq(decompose(&t, false, 3, NULL, SETTINGS("seed", "7", "sweeps", "4", "explain", "true")).fit, first.fit);
    cr_expect_float_eq(decompose(&t, false, 3, NULL, SETTINGS("seed", "7", "sweeps", "4", "memory", "0")).fit,
                       first.fit, 1e-10);
    cr_expect_lt(decompose(&t, false, 3, NULL, SETTINGS("sweeps", "500", "tol", "1e-3")).sweeps, 100);
}

static void expect_refusal(result r, const char *words)
{
    cr_expect(r.diag.status == HBLTILE_INVALID && strstr(r.diag.message, words), "%s: %s", words, r.diag.message);
}

Test(als, refuses_what_has_no_decomposition)
{
    const coo t = tensor_of(0, 2, 3, 3, 50), vector = tensor_of(0, 1, 3, 3, 5);
    const plain_model start = support_random_model(&support_arena, &(uint64_t){1}, &t, 1, 1);
    const char *const *once = SETTINGS("sweeps", "1");
    expect_refusal(decompose(&vector, false, 1, NULL, once), "has 1 mode");
    start.factors[1][0] = NAN;
    expect_refusal(decompose(&t, false, 1, start.factors, once), "the start of mode 2 holds NaN");
    memset(start.factors[1], 0, 3 * sizeof(double));
    expect_refusal(decompose(&t, false, 1, start.factors, once), "every component of the start is 0");
    for (int dense = 0; dense < 2; dense++) {
        memset(t.values, 0, (size_t)t.count * sizeof *t.values);
        expect_refusal(decompose(&t, dense, 1, NULL, once), "all zeros");
        t.values[0] = INFINITY;
        expect_refusal(decompose(&t, dense, 1, NULL, once), "holds an infinity");
        t.values[0] = NAN;
        expect_refusal(decompose(&t, dense, 1, NULL, once), "holds NaN");
    }
    t.index[1][0] = 3;
    expect_refusal(decompose(&t, false, 1, NULL, once), "has the coordinate 3 on axis 1");
}
