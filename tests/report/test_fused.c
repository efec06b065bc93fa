/* The fused schedules of whole programs, beside their bounds and their simulation. */
#include "base/text.h"
#include "support/random_blocks.h"
#include "support/random_matrices.h"
#include "support/random_program.h"

#include <criterion/criterion.h>
#include <hbltile.h>
#include <inttypes.h>
#include <jansson.h>
#include <math.h>
#include <string.h>

TestSuite(fused, .timeout = 240);

#define ATTENTION                                                                                                      \
    "S[i,j] = Q[i,e] * K[j,e]; m[i] = -inf; m[i] max= S[i,j]; E[i,j] = exp(S[i,j] - m[i]); z[i] = E[i,j];"             \
    "P[i,j] = E[i,j] / z[i]; O[i,d] = P[i,j] * V[j,d];"
#define MLP "H[n,f] = max(sum(g: X[n,g] * U[g,f]), 0); Z[n,e] = H[n,f] * V[f,e]"
#define LU                                                                                                             \
    "array A[i,k]; for t { A[i,t] = A[i,t] / A[t,t] where i > t; A[i,k] -= A[i,t] * A[t,k] where i > t and k > t }; "  \
    "output A"
#define CHOLESKY                                                                                                       \
    "array A[i,k]; for t { A[t,t] = sqrt(A[t,t]); A[i,t] = A[i,t] / A[t,t] where i > t;"                               \
    "A[i,k] -= A[i,t] * A[k,t] where k > t and i >= k }; output A"
#define SHORTEST_PATHS "array A[i,k]; for t { A[i,k] min= A[i,t] + A[t,k] }; output A"
#define JACOBI                                                                                                         \
    "array u[i,j] pad 0; repeat t { u[i,j] = 0.2 * (u[i,j] + u[i-1,j] + u[i+1,j] + u[i,j-1] + u[i,j+1]) }; output u"
#define HEAT                                                                                                           \
    "array u[i,j,k] pad 0; repeat t { u[i,j,k] = 0.1 * (u[i,j,k] + u[i-1,j,k] + u[i+1,j,k] + u[i,j-1,k] + "            \
    "u[i,j+1,k] + u[i,j,k-1] + u[i,j,k+1]) }; output u"

/* The answer of `tile`. Options come in pairs, and end with NULL. */
static json_t *tiled(const char *source, const char *const *settings)
{
    hbltile_options *options;
    hbltile_program *program;
    hbltile_diag diag;
    char *json;
    cr_assert(!hbltile_options_new(&options, NULL));
    for (; *settings; settings += 2)
        cr_assert(!hbltile_options_set(options, settings[0], settings[1], &diag), "%s", diag.message);
    cr_assert(!hbltile_program_parse(&program, source, strlen(source), options, &diag) &&
                  !hbltile_tile(&json, program, options, &diag),
              "%s\n%s", source, diag.message);

    json_t *answer = json_loads(json, 0, NULL);
    hbltile_free(json);
    hbltile_program_free(program);
    hbltile_options_free(options);
    return answer;
}

static double number(const json_t *object, const char *key)
{
    return json_is_number(json_object_get(object, key)) ? json_number_value(json_object_get(object, key)) : NAN;
}

static json_t *program_levels(const json_t *answer)
{
    return json_object_get(json_object_get(answer, "program"), "levels");
}

typedef struct {
    int fused, time_tiles, kept, running;
} census;

static void check_level(const char *source, const json_t *level, census *seen)
{
    arena a = {0};
    text groups = {.arena = &a};
    double sum = number(level, "kept_traffic_bytes");
    size_t g;
    json_t *group;
    json_array_foreach (json_object_get(level, "groups"), g, group) {
        sum += number(group, "traffic_bytes");
        if (!json_object_get(group, "schedule"))
            continue;
        cr_assert_leq(number(group, "buffer_bytes"), number(level, "capacity_bytes"), "%s", source);
        text_add(&groups, "%s\n", json_string_value(json_object_get(group, "schedule")));
        seen->fused += json_array_size(json_object_get(group, "statements")) > 1;
        seen->time_tiles += json_object_get(group, "passes") != NULL;
        seen->running += json_object_get(group, "running") != NULL;
    }
    seen->kept += json_array_size(json_object_get(level, "kept")) > 0;

    /* The simulated cache does not weigh stores, so it may move a little more than the model's policy. */
    const double bound = number(level, "lower_bound_bytes"), traffic = number(level, "traffic_bytes");
    const double simulated = number(json_object_get(level, "simulated"), "ideal_bytes");
    cr_expect(bound <= simulated && bound <= traffic && simulated <= 1.1 * traffic && sum == traffic,
              "%s\nin %.0f bytes: bound %.0f, simulated %.0f, traffic %.0f, parts %.0f\n%s", source,
              number(level, "capacity_bytes"), bound, simulated, traffic, sum, text_string(&groups));
    arena_free(&a);
}

/* A schedule that breaks a dependence has no simulated figure. */
static void check_simulated(const char *source, const char *capacities, const char *type, census *seen)
{
    json_t *answer = tiled(
        source, (const char *[]){"cache", capacities, "simulate", "true", "line-bytes", "8", "dtype", type, NULL});
    double least = INFINITY;
    size_t l;
    json_t *level;
    json_array_foreach (program_levels(answer), l, level) {
        check_level(source, level, seen);
        cr_expect_leq(number(level, "traffic_bytes"), least, "%s", source);
        least = number(level, "traffic_bytes");
    }
    json_decref(answer);
}

Test(fused, known_schedules_are_found)
{
    const double n = 4096, grid = 8192.0 * 8192;
    const struct {
        const char *source, *capacity;
        double words;
    } cases[] = {
        {"size i, j = 4096; size e, d = 64;" ATTENTION "output O", "16384words", 2 * n * 64 * 35},
        {"size i, j = 4096; size e, d = 64; S[i,j] = Q[i,e] * K[j,e]; m[i] = max(j: S[i,j]); "
         "E[i,j] = exp(S[i,j] - m[i]); z[i] = E[i,j]; O[i,d] = E[i,j] * V[j,d] / z[i]",
         "16384words", 2 * n * 64 * 35},
        {"size n = 4096; size g, e = 768; size f = 3072;" MLP, "16384words", 329e6},
        {"size i, k, t = 4096;" LU, "16384words", 415e6},
        {"size i, k, t = 4096;" CHOLESKY, "16384words", 235e6},
        {"size i, j = 8192; const t = 1000;" JACOBI, "4096words", 6.25 * 1000 * grid / 64},
        {"size i, j = 100; const t = 1000;" JACOBI, "16384words", 2e4},
        {"size i, j = 4096; size r = 8; Y[i,j] = B[i,r] * A[r,j] + W[i,j]", "65536words", (2 * n * n) + (16 * n)},
        {"size i, j = 50; array x[i]; repeat 99 { y[i] = A[i,j] * x[j]; s = y[i]^2; x[i] = y[i] / sqrt(s) }; output x",
         "4096words", 2600},
    };
    for (size_t k = 0; k < sizeof cases / sizeof *cases; k++) {
        json_t *answer = tiled(cases[k].source, (const char *[]){"cache", cases[k].capacity, NULL});
        const json_t *level = json_array_get(program_levels(answer), 0);
        const double words = number(level, "traffic_bytes") / 8;
        cr_expect(number(level, "lower_bound_bytes") / 8 <= words && words <= cases[k].words,
                  "%s: %.0f words, not %.0f", cases[k].source, words, cases[k].words);
        json_decref(answer);
    }
}

Test(fused, no_schedule_is_under_the_bound)
{
    static const char *const sources[] = {
        /* A running maximum is as narrow as its terms. */
        "size i, j, k = 128; array A[i,k] i8; array B[k,j] i8; array C[i,j] i8; C[i,j] = max(k: A[i,k] + B[k,j])",
        /* With a running z, a pass reads its W once. */
        "size i, j = 64; size t = 20; array W[t,i,j]; array y[i];"
        "for t { z = W[t,i,j] * y[j]; y[i] = W[t,i,j] * A[i,j] * B[i,j] * y[j] / z }; output y",
        /* Small products in a loop must not be searched as stencils for long. */
        "size i, j = 64; size t = 20; array W[t,i,j]; for t { z[i] = W[t,i,j] * x[j]; m = W[t,i,j] * x[j];"
        "P[i,j] = W[t,i,j] * A[i,j] / m; y[i] = P[i,j] * x[j]; x[j] = y[j] + z[j] }; output x"};
    for (size_t k = 0; k < sizeof sources / sizeof *sources; k++) {
        json_t *answer = tiled(sources[k], (const char *[]){"cache", "2048", NULL});
        const json_t *level = json_array_get(program_levels(answer), 0);
        cr_expect_leq(number(level, "lower_bound_bytes"), number(level, "traffic_bytes"), "%s", sources[k]);
        json_decref(answer);
    }
}

Test(fused, the_bound_serves_the_luckiest_integers_and_the_schedule_any)
{
    const double matrix = 128 * 128 * 8;
    const struct {
        const char *source;
        double luckiest, least_for_any;
    } cases[] = {{"array W[5000,d]; Y[n,o] = W[ids[n],d] * V[d,o]", 2.1 * matrix, 3 * matrix},
                 {"array count[n] i64; Y[n,o] = W[n,d] * V[d,o] where d < count[n]", 1.1 * matrix, 3 * matrix},
                 {"array at i64; y[n] = W[n,d] * q[d] where n <= at", 0.1 * matrix, matrix},
                 {"array H[5000,d]; H[ids[n],d] += x[n,d]", 1.1 * matrix, 3 * matrix}};
    for (size_t k = 0; k < sizeof cases / sizeof *cases; k++) {
        arena a = {0};
        json_t *answer =
            tiled(arena_format(&a, "size n, d, o = 128; %s", cases[k].source), (const char *[]){"cache", "8192", NULL});
        const json_t *level = json_array_get(program_levels(answer), 0);
        cr_expect_leq(number(level, "lower_bound_bytes"), cases[k].luckiest, "%s", cases[k].source);
        cr_expect_geq(number(level, "traffic_bytes"), cases[k].least_for_any, "%s", cases[k].source);
        json_decref(answer);
        arena_free(&a);
    }
}

Test(fused, named_programs_move_what_the_model_says)
{
    census seen = {0};
    check_simulated("size i, j = 40; size e, d = 3;" ATTENTION "output O", "400,2000", "f64", &seen);
    cr_expect_gt(seen.running, 0);

    /* Nothing can rescale an array that has left. */
    seen = (census){0};
    check_simulated("size i, j = 40; size e, d = 3;" ATTENTION "output O, E, P", "400", "f64", &seen);
    cr_expect_eq(seen.running, 0);

    check_simulated("size i, k, t = 24;" SHORTEST_PATHS, "400", "f64", &seen);
    cr_expect_eq(seen.time_tiles, 0);
    check_simulated("size i, k, t = 30;" LU, "400", "f64", &seen);
    check_simulated("size i, k, t = 30;" CHOLESKY, "400", "f64", &seen);
    check_simulated("size i, j = 40; const t = 12;" JACOBI, "800", "f64", &seen);
    check_simulated("size i, j, k = 20; const t = 6;" HEAT, "8000", "f64", &seen);
    cr_expect_eq(seen.time_tiles, 4);
    check_simulated("size n, g, e, f = 24;" MLP, "200,800", "i8", &seen);
}

Test(fused, seeded_matrix_programs_move_what_the_model_says)
{
    census seen = {0};
    const seed_range seeds = support_seeds(16);
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        arena a = {0};
        const char *source = support_random_matrices(&a, seed, 9, 3);
        if (!strstr(source, "for t") || !strstr(source, "grad"))
            check_simulated(source, "160,512,2048", "f64", &seen);
        arena_free(&a);
    }
    cr_expect(seen.fused && seen.kept);
}

static const char *random_layers(arena *a, uint64_t seed)
{
    text out = {.arena = a};
    text_line(&out, "size n = %d; size e, f = %d; size r = 3; array X0[n,e]; array P[n,e] pad 0",
              (int)random_between(&seed, 5, 30), (int)random_between(&seed, 4, 12));
    const int count = (int)random_between(&seed, 2, 4);
    const bool repeats = random_bits(&seed) % 4 == 0;
    text_add(&out, "P[n,e] = 0\n%s", repeats ? "repeat 3 {\n" : "");
    for (int k = 0; k < count; k++) {
        const char *layer =
            PICK(&seed, "@[n,e] = $[n,f] * W#[f,e] + b#[e]", "@[n,e] = tanh($[n,e]) + X0[n,e]",
                 "@[n,e] = $[n,f] * W#[e,f] where f <= e", "s#[n] = $[n,e]^2; @[n,e] = $[n,e] / s#[n]",
                 "s#[n] = $[n,e]^2; @[n,e] = $[n,f] * W#[f,e] / sqrt(s#[n])", "s#[e] = $[n,e]; @[n,e] = $[n,e] - s#[e]",
                 "m#[n] = max(e: $[n,e]); @[n,e] = exp($[n,f] - m#[n]) * W#[f,e]",
                 "P[n,e] = exp($[n,e]); @[n,e] = P[n+r-1,e] * w#[r]",
                 "m#[n] = -inf; m#[n] max= $[n,e]; @[n,e] = exp($[n,f] - m#[n]) * W#[f,e]");
        for (const char *c = layer; *c; c++)
            if (strchr("@$#", *c))
                text_add(&out, "%s%d", *c == '#' ? "" : "X", k + (*c == '@'));
            else
                text_add(&out, "%c", *c);
        text_add(&out, "\n");
    }
    if (repeats)
        text_line(&out, "X0[n,e] = tanh(X%d[n,e])\n}\noutput X0", count);
    else if (random_bits(&seed) % 4)
        text_line(&out, "output X%d%s", count, random_bits(&seed) % 4 ? "" : ", X1");
    else
        text_line(&out, "loss = X%d[n,e]^2; G = grad(loss, X0); output G", count);
    return text_string(&out);
}

Test(fused, seeded_layers_move_what_the_model_says)
{
    census seen = {0};
    const seed_range seeds = support_seeds(12);
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        arena a = {0};
        check_simulated(random_layers(&a, seed), "96,400,2000", seed % 3 ? "f64" : "f16", &seen);
        arena_free(&a);
    }
    cr_expect(seen.fused && seen.kept);
}

static const char *random_stencils(arena *a, uint64_t seed)
{
    text out = {.arena = a};
    text_line(&out, "size i = %d; size j = %d; size t = %d", (int)random_between(&seed, 20, 36),
              (int)random_between(&seed, 20, 36), (int)random_between(&seed, 4, 8));
    text_line(&out, "array u[i,j] pad 0; array v[i,j] pad 0; array c[i,j] pad 0\nfor t {");
    for (int64_t s = random_between(&seed, 1, 3); s > 0; s--) {
        text_add(&out, "%s[i,j] %s 0.1 * (", s == 1 ? "u" : PICK(&seed, "u", "v"), PICK(&seed, "=", "=", "+="));
        for (int64_t term = random_between(&seed, 1, 4); term > 0; term--)
            text_add(&out, "%s[%s]%s", PICK(&seed, "u", "u", "v", "c"),
                     PICK(&seed, "i,j", "i-1,j", "i+1,j", "i,j-1", "i,j+1", "i+1,j+1", "i,j-2"),
                     term > 1 ? " + " : ")");
        text_line(&out, "%s", PICK(&seed, "", "", " * w[j]", " * f[t]", " where i > 0 and j > 1", "; u[0,j] = u[1,j]"));
    }
    text_line(&out, "%s",
              PICK(&seed, "}\noutput u", "R[t,j] = u[3,j] }\noutput R", "R[t] = u[2,5] * u[4,5] }\noutput R, u"));
    return text_string(&out);
}

Test(fused, seeded_stencils_move_what_the_model_says)
{
    census seen = {0};
    const seed_range seeds = support_seeds(12);
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        arena a = {0};
        check_simulated(random_stencils(&a, seed), "1600,4000", "f64", &seen);
        arena_free(&a);
    }
    cr_expect_gt(seen.time_tiles, 0);
}

/* Inner blocks, early ends, derivatives and windows have no simulation, but their bounds hold all the same. */
Test(fused, seeded_blocks_move_no_less_than_their_bound)
{
    const seed_range seeds = support_seeds(4);
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        arena a = {0};
        const char *source = arena_format(&a, "%s\n%s", support_random_function(&a, seed).looped,
                                          seed % 2 ? "loss = y[i]^2; g = grad(loss, x); output g" : "output y");
        json_t *answer =
            tiled(source, (const char *[]){"cache", "256,4096", "optimized", seed % 4 < 2 ? "false" : "true", NULL});
        size_t l;
        json_t *level;
        json_array_foreach (program_levels(answer), l, level) {
            const double bound =
                fmax(number(level, "lower_bound_bytes"), number(level, "all_passes_lower_bound_bytes"));
            cr_expect_leq(bound, number(level, "traffic_bytes"), "%s\nmoves %.0f of %.0f bytes", source,
                          number(level, "traffic_bytes"), bound);
        }
        json_decref(answer);
        arena_free(&a);
    }
}

Test(fused, rules_for_a_scratchpad_hold_for_groups)
{
    const char *source = "size n = 512; size g, e, f = 256;" MLP;
    json_t *half = tiled(source, (const char *[]){"cache", "32KiB", NULL});
    json_t *doubled = tiled(source, (const char *[]){"cache", "64KiB", "double-buffer", "true", NULL});
    json_t *multiples = tiled(source, (const char *[]){"cache", "64KiB", "multiple-of", "n=16", NULL});
    const json_t *group = json_array_get(json_object_get(json_object_get(doubled, "program"), "groups"), 0);
    const json_t *plain = json_array_get(json_object_get(json_object_get(half, "program"), "groups"), 0);
    cr_expect_eq(number(group, "buffer_bytes"), 2 * number(plain, "buffer_bytes"));
    cr_expect_eq(json_array_size(json_object_get(json_object_get(multiples, "program"), "groups")), 3);
    json_decref(half);
    json_decref(doubled);
    json_decref(multiples);
}

Test(fused, without_a_cache_the_groups_are_those_that_run)
{
    json_t *answer = tiled("size i, j = 4096; size e, d = 64;" ATTENTION "output O", (const char *[]){NULL});
    const json_t *group = json_array_get(json_object_get(json_object_get(answer, "program"), "groups"), 0);
    cr_expect(json_is_true(json_object_get(group, "runs")));

    size_t n, leaves = 0;
    json_t *nest;
    json_array_foreach (json_object_get(answer, "nests"), n, nest) {
        leaves += number(nest, "group") == 0;
        cr_expect_neq(!json_object_get(nest, "group"), !json_object_get(nest, "loops"));
    }
    cr_expect_eq(leaves, json_array_size(json_object_get(group, "statements")));
    json_decref(answer);
}
