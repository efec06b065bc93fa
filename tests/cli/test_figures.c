/* Figures that a simpler account would get wrong: of statements in parts, of passes that differ, of wide sums. */
#include "base/random.h"
#include "cli/shell.h"

#include <criterion/criterion.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

SHELL_SUITE(cli_figures);

#define COMMAND(...) arena_format(&shell_arena, __VA_ARGS__)

static int64_t sum_over_nests(json_t *answer, const char *path)
{
    int64_t sum = 0;
    size_t n;
    json_t *nest;
    json_array_foreach (json_at(answer, "nests"), n, nest)
        sum += json_integer_at(nest, path);
    return sum;
}

Test(cli_figures, parts_of_a_statement_are_not_charged_for_what_they_hand_on)
{
    const char *inner = "hbltile tile 's[i] = sum(j: exp(sum(k: Q[i,k] * K[j,k])))' i,j=4096 k=64 --cache 8MiB";
    json_t *answer = shell_json(COMMAND("%s --json", inner));
    cr_expect_eq(sum_over_nests(answer, "levels.0.lower_bound_bytes"), 8L * 129 * 4096);
    cr_expect_eq(json_integer_at(answer, "nests.0.part.handed_bytes"), 8L * 4096 * 4096);
    shell_expect_words(shell_output(inner), "s, part 1 of 2");

    answer = shell_json("hbltile sweep 'Y[i,j] = B[i,r] * A[r,j] + W[i,j] + c[i,q]' i,j=64 r,q=8 --cache 1M --json");
    cr_expect_eq(json_integer_at(answer, "unfused_totals.0.lower_bound_bytes"), 8L * (2 * 64 * 64 + 3 * 64 * 8));

    answer = shell_json("hbltile bound 'T[i] = x[i]; y[i] = T[i]' i=100 --cache 1K --json");
    cr_expect_eq(sum_over_nests(answer, "levels.0.lower_bound_bytes"), 8L * 400);
}

/* Each pass is also written out as a statement of its own, with `t` a const. */
Test(cli_figures, totals_of_a_for_agree_with_its_passes_one_by_one)
{
    enum { PASSES = 8 };
    static const char *const statements[] = {
        "A[i,t] -= A[i,k] * A[t,k] where k < t and i >= t",
        "A[i,k] -= A[i,t] * A[t,k] where i > t and k > t",
        "y[i] += A[i,k] * x[k] where t <= 1",
        "y[i] += A[i,k] * x[k] where t == 4",
        "y[i] += x[i + 2*t - 6] * A[i,k]",
        "y[i] += A[i,k] * A[t,k] where i != t",
        "y[t] += A[t,k] * x[k] * value(t)",
    };
    const char *head = "size i, k = 8; array A[8,8]; array x[8] pad 0; array y[8]";
    for (size_t s = 0; s < sizeof statements / sizeof *statements; s++) {
        const char *written_out = "";
        for (int t = 0; t < PASSES; t++) {
            char *one = COMMAND("%s", statements[s]);
            for (char *c = one; *c; c++)
                if (*c == 't')
                    *c = (char)('0' + t);
            written_out = COMMAND("%s; %s", written_out, one);
        }

        json_t *passes = shell_json(COMMAND("hbltile tile '%s%s' --cache 128,4K --json", head, written_out));
        json_t *block = json_at(shell_json(COMMAND("hbltile tile '%s; size t = %d; for t { %s }' --cache 128,4K --json",
                                                   head, PASSES, statements[s])),
                                "nests.0");
        cr_expect_eq(json_integer_at(block, "total_iterations"), sum_over_nests(passes, "iterations"), "%s",
                     statements[s]);
        cr_expect_eq(json_integer_at(block, "iterations"), json_integer_at(passes, "nests.4.iterations"));
        cr_expect_leq(json_integer_at(block, "levels.0.total_lower_bound_bytes"),
                      sum_over_nests(passes, "levels.0.traffic_bytes"), "%s", statements[s]);
        cr_expect_geq(json_integer_at(block, "levels.0.total_traffic_bytes"),
                      sum_over_nests(passes, "levels.0.lower_bound_bytes"), "%s", statements[s]);
        cr_expect_geq(json_integer_at(block, "levels.1.total_traffic_bytes"),
                      sum_over_nests(passes, "levels.1.lower_bound_bytes"), "%s", statements[s]);

        /* Plain loops keep all three arrays in the larger memory, so each element is loaded and stored at most once. */
        cr_expect_leq(json_integer_at(block, "levels.1.total_lower_bound_bytes"), 8L * 2 * (64 + 8), "%s",
                      statements[s]);
    }
}

Test(cli_figures, a_pass_may_use_what_the_last_left_in_fast_memory)
{
    json_t *levels = json_at(
        shell_json("hbltile bound 'repeat 10 { u[i] = u[i] / 2 }' i=1000 --cache 1000,8000 --json"), "nests.0.levels");
    cr_expect_eq(json_integer_at(levels, "0.total_lower_bound_bytes"), 10L * 16000 - 9L * 2 * 1000);
    cr_expect_eq(json_integer_at(levels, "1.total_lower_bound_bytes"), 16000);

    /* Pass t loads and stores t + 1 elements. */
    json_t *answer = shell_json("hbltile tile 'for t { u[i] = u[i] / 2 where i <= t }' t,i=1000 --cache 80 --json");
    cr_expect_eq(json_integer_at(answer, "nests.0.levels.0.total_traffic_bytes"), 16L * 500500);
    cr_expect_eq(json_integer_at(answer, "nests.0.levels.0.total_lower_bound_bytes"), 16L * 500500 - 999L * 2 * 80);
}

Test(cli_figures, the_passes_of_a_derivative_and_of_nested_blocks_are_summed)
{
    json_t *answer = shell_json("hbltile report 'size t, j = 100; x[j] = b[j]; for t { x[t] -= L[t,j] * x[j] where j < "
                                "t }; l = x[j]; g = grad(l, L)' --cache 1K --peak 1e9 --bandwidth 1e9 --json");
    int triangles = 0;
    size_t n;
    json_t *nest;
    json_array_foreach (json_at(answer, "nests"), n, nest)
        if (json_object_get(nest, "passes_differ")) {
            cr_expect_eq(json_integer_at(nest, "total_iterations"), 4950);
            triangles++;
        }
    cr_expect_geq(triangles, 3);
    cr_expect_str_eq(json_string_value(json_at(answer, "nests.3.derivative")), "g");
    cr_expect_eq(json_number_value(json_at(answer, "nests.1.total_flops")), 2 * 4950);

    answer = shell_json("hbltile bound 'size t, q, i = 50; repeat 3 { for t { for q { y[t] += A[t,i] * A[q,i] where i "
                        "<= q and q <= t } } }' --cache 1K --json");
    cr_expect_eq(json_integer_at(answer, "nests.0.total_iterations"), 3 * 50 * 51 * 52 / 6);
}

Test(cli_figures, a_block_that_may_end_early_is_bounded_at_its_fewest_passes)
{
    json_t *answer = shell_json("hbltile sweep 'size i = 100; x[i] = b[i]; fixpoint x tol 1e-9 { x[i] = x[i] / 2 }' "
                                "--cache 1K --json");
    cr_expect_eq(json_integer_at(answer, "nests.1.least_count"), 1);
    cr_expect_eq(json_integer_at(answer, "unfused_totals.0.lower_bound_bytes"), 2L * 1600);
    cr_expect_eq(json_integer_at(answer, "unfused_totals.0.traffic_bytes"),
                 (1 + json_integer_at(answer, "nests.1.count")) * 1600);
}

Test(cli_figures, an_array_updated_in_place_is_loaded_once)
{
    static const char *const statements[] = {"u[i,j] = u[i,j] + u[i-1,j] + u[i+1,j] + u[i,j-1] + u[i,j+1]",
                                             "u[i,j] += u[i-1,j] + u[i+1,j] + u[i,j-1] + u[i,j+1]",
                                             "u[i,j] = u[i,j] + u[j,i]", "u[i,j] min= u[i,k] + u[k,j]"};
    for (size_t s = 0; s < sizeof statements / sizeof *statements; s++) {
        json_t *level =
            json_at(shell_json(COMMAND("hbltile tile 'size i, j, k = 24; array u[i,j] pad 0; %s' --cache %s "
                                       "--simulate --json",
                                       statements[s], s < 2 ? "1K" : "8K")),
                    "nests.0.levels.0");
        cr_expect_eq(json_integer_at(level, "traffic_bytes"), 2L * 8 * 24 * 24, "%s", statements[s]);
        cr_expect_leq(json_integer_at(level, "simulated.ideal_bytes"), json_integer_at(level, "traffic_bytes"));
    }
}

Test(cli_figures, a_c_statements_formula_gives_its_number)
{
    shell_write_file("chain.c", "void f(double A[500][500], double B[500][500], double C[500][500]) {\n"
                                "  for (int i = 0; i < 500; i++) for (int j = 0; j < 500; j++) {\n"
                                "    C[i][j] = 0;\n"
                                "    for (int k = 0; k < 500; k++) C[i][j] += A[i][k] * B[k][j]; } }\n");
    json_t *level = json_at(shell_json("hbltile bound chain.c --cache 32K --json"), "nests.1.levels.0");
    cr_expect_str_eq(json_string_value(json_at(level, "formula")), "2·i·j·k/√M + i·j − 250000");
    cr_expect_float_eq((double)json_integer_at(level, "lower_bound_bytes") / 8, 2 * pow(500, 3) / 64, 4096);
}

Test(cli_figures, a_c_file_has_its_own_words_and_runs_its_dead_statements)
{
    shell_write_file("dead.c", "void f(float A[64][64], float y[64]) {\n"
                               "  float T[64][64];\n"
                               "  for (int i = 0; i < 64; i++) for (int j = 0; j < 64; j++) T[i][j] = 2 * A[i][j];\n"
                               "  for (int i = 0; i < 64; i++) y[i] = 2 * y[i]; }\n");
    json_t *level = json_at(shell_json("hbltile tile dead.c --cache 256words --json"), "program.levels.0");
    cr_expect_eq(json_integer_at(level, "capacity_bytes"), 1024);
    cr_expect_leq(json_integer_at(level, "lower_bound_bytes"), json_integer_at(level, "traffic_bytes"));
}

Test(cli_figures, a_c_file_of_one_statement_moves_no_more_than_that_does)
{
    shell_write_file("paths.c", "void f(int p[99][99]) {\n"
                                "  for (int k = 0; k < 99; k++) for (int i = 0; i < 99; i++)\n"
                                "    for (int j = 0; j < 99; j++) p[i][j] = p[i][j] + p[i][k] * p[k][j]; }\n");
    json_t *answer = shell_json("hbltile tile paths.c --cache 2K --json");
    const int64_t moved = json_integer_at(answer, "program.levels.0.traffic_bytes");
    cr_expect_leq(moved, json_integer_at(answer, "nests.0.levels.0.traffic_bytes"));
    cr_expect_geq(moved, json_integer_at(answer, "program.levels.0.lower_bound_bytes"));
}

Test(cli_figures, a_picked_row_may_be_one_that_is_read_anyway)
{
    json_t *answer =
        shell_json("hbltile bound 'array W[9,d]; y[d] = W[ids[n],d] * W[5,d]' n=1 d=100 --cache 2K --json");
    cr_expect_eq(json_integer_at(answer, "nests.0.levels.0.lower_bound_bytes"), 1600);
}

Test(cli_figures, a_picked_row_may_be_one_that_other_loops_read_or_that_is_updated)
{
    /* The rows that move if ids[0] is 5. */
    const struct {
        const char *statement;
        int64_t rows;
    } cases[] = {{"y[d] = W[ids[n],d] * W[m+5,d]", 3},
                 {"W[ids[n],d] += W[m+5,d]", 3},
                 {"W[ids[n],d] += W[5,d]", 2},
                 {"W[m+5,d] += W[ids[n],d]", 4}};
    for (size_t k = 0; k < sizeof cases / sizeof *cases; k++) {
        json_t *answer = shell_json(
            COMMAND("hbltile bound 'size n = 1; size m = 2; size d = 100; array W[9,d]; %s' --cache 8K --json",
                    cases[k].statement));
        const int64_t bound = json_integer_at(answer, "nests.0.levels.0.lower_bound_bytes");
        cr_expect(bound >= 1600 && bound <= cases[k].rows * 800, "%s", cases[k].statement);
    }
}

Test(cli_figures, two_names_for_one_c_array_count_once)
{
    /* The bounds, in arrays of 1000 doubles. */
    const struct {
        const char *before, *statement;
        int64_t arrays;
    } cases[] = {{"", "y[i] = X[i] * B[i]", 3},
                 {"B = X;", "y[i] = X[i] * B[i]", 2},
                 {"double *t = &X[1]; if (*y > 0) B = t + 1;", "y[i] = X[i] * B[i]", 2},
                 {"struct { double *p; } s = {X}, t = s; B = t.p;", "y[i] = X[i] * B[i]", 2},
                 {"double *t = B; while (*y > 0) { B = t; t = X; }", "y[i] = X[i] * B[i]", 2},
                 {"B = X;", "B[i] = X[i] * y[i]", 1},
                 {"double *t = B; B = X; B = t;", "y[i] = X[i] * B[i]", 3},
                 {"while (*y > 0) { double *t = B; B = X; X = t; }", "y[i] = X[i] * B[i]", 3}};
    for (size_t k = 0; k < sizeof cases / sizeof *cases; k++) {
        shell_write_file("f.c", COMMAND("void f(double *X, double *B, double *y) {\n%s\n#pragma scop\n"
                                        "for (int i = 0; i < 1000; i++) %s;\n#pragma endscop\n}\n",
                                        cases[k].before, cases[k].statement));
        json_t *answer = shell_json("hbltile bound f.c --cache 2K --json 2>/dev/null");
        cr_expect_eq(json_integer_at(answer, "nests.0.levels.0.lower_bound_bytes"), cases[k].arrays * 8000, "%zu", k);
        cr_expect_eq(json_integer_at(answer, "program.levels.0.lower_bound_bytes"), cases[k].arrays * 8000, "%zu", k);
    }
}

Test(cli_figures, partial_sums_take_the_accumulators_width)
{
    const char *product = "hbltile tile " MATMUL " i,j,k=8192 --dtype i8 --cache 256K --json";
    json_t *wide = shell_json(product), *narrow = shell_json(COMMAND("%s --accumulator i8", product));
    cr_expect_str_eq(json_string_value(json_at(wide, "nests.0.accumulator")), "i32");
    cr_expect_eq(json_integer_at(wide, "nests.0.levels.0.arrays.C.store_bytes"), 8192L * 8192);
    cr_expect_gt(json_integer_at(wide, "nests.0.levels.0.lower_bound_bytes"),
                 1.7 * (double)json_integer_at(narrow, "nests.0.levels.0.traffic_bytes"));

    /* Each of the 4 sums is spilled once and loaded again in 4 bytes, and ends in 1. */
    json_t *spilled = shell_json("hbltile tile 'y[i] = A[k,i]' i=4 k=2 --dtype i8 --cache 5 --order k,i --json");
    cr_expect_eq(json_integer_at(spilled, "nests.0.given.levels.0.arrays.y.store_bytes"), 4L * (4 + 1));
    cr_expect_eq(json_integer_at(spilled, "nests.0.given.levels.0.arrays.y.load_bytes"), 4L * 4);

    /* One part of a statement leaves its sums wide for the next. */
    json_t *parts = shell_json("hbltile tile 'y[i] = A[i,k] + b[i]' i,k=10 --dtype i8 --cache 1K --json");
    cr_expect_eq(json_integer_at(parts, "nests.0.levels.0.arrays.y.store_bytes"), 40);
    cr_expect_eq(json_integer_at(parts, "nests.1.levels.0.traffic_bytes"), 40 + 10 + 10);
    cr_expect_eq(sum_over_nests(parts, "levels.0.lower_bound_bytes"), 100 + 10 + 10);

    for (const char *const *p = (const char *const[]){"y[i] max= A[i,k]", "y[i,k] += A[i,k]", NULL}; *p; p++)
        cr_expect_null(json_object_get(
            json_at(shell_json(COMMAND("hbltile bound '%s' i,k=9 --dtype i8 --cache 1K --json", *p)), "nests.0"),
            "accumulator"));
    shell_expect_refusal("hbltile bound " MATMUL " i,j,k=8 --accumulator f32 --cache 1K", 1, "narrower than 'C'");
    shell_expect_refusal("hbltile bound " MATMUL " i,j,k=8 --accumulator wide", 2, "takes a type");
}

Test(cli_figures, wide_sums_keep_bound_simulation_and_traffic_in_order)
{
    static const char *const statements[] = {"C[i,j] = A[i,k] * B[k,j]", "C[i,j] += A[i,k] * B[k,j] where k <= i",
                                             "array C[24,24]; C[i,j] += C[i,k] * C[k,j]", "y[i+j] = A[i,k] * x[j]"};
    static const char *const types[] = {"i8", "f16", "f32 --accumulator f64"};
    uint64_t seed = 17;
    for (int round = 0; round < 12; round++) {
        const int64_t i = random_between(&seed, 2, 24), j = random_between(&seed, 2, 24);
        const char *command =
            COMMAND("hbltile tile '%s' i=%" PRId64 " j,k=%" PRId64 " --dtype %s --cache 64,256,64K --simulate --json",
                    statements[round % 4], i, j, types[round % 3]);
        size_t l;
        json_t *level, *levels = json_at(shell_json(command), "nests.0.levels");
        json_array_foreach (levels, l, level) {
            const int64_t simulated = json_integer_at(level, "simulated.ideal_bytes");
            cr_expect_leq(json_integer_at(level, "lower_bound_bytes"), simulated, "%s", command);
            cr_expect_leq(simulated, json_integer_at(level, "traffic_bytes"), "%s", command);
        }
    }
}

Test(cli_figures, the_table_of_nests_adds_up_one_level_and_names_what_it_leaves_out)
{
    const char *text =
        shell_output("hbltile bound 'size t, i = 4; array A[4,4]; for t { y[i] += A[t,i] where i <= t }; "
                     "X = inverse(A)' --cache 1K");
    shell_expect_words(text, "in the middle one of 4 passes, which have 10 in all");
    shell_expect_words(text, "y, all 4 passes  112 B");
    shell_expect_words(text, "Solvers and factorizations");
}

Test(cli_figures, a_fused_consumers_loads_and_flops_count)
{
    json_t *nests =
        json_at(shell_json("HWLOC_SYNTHETIC='l2:1(size=4194304) l1d:1(size=32768) core:1 pu:1' hbltile report "
                           "'C[i,j] = A[i,k] * B[k,j]; D[i,j] = b[j] * C[i,j] + T[i,j]' i,j,k=200 "
                           "--optimized --threads 1 --peak 1e9 --bandwidth 1e9 --json"),
                "nests");
    cr_assert_eq(json_array_size(nests), 1);
    cr_expect_eq(json_number_value(json_at(nests, "0.flops")), 2 * pow(200, 3) + 2 * pow(200, 2));
    cr_expect_eq(json_integer_at(nests, "0.levels.2.lower_bound_bytes"), 8L * (4 * 200 * 200 + 200));
    cr_expect_eq(json_integer_at(nests, "0.levels.2.traffic_bytes"), 8L * (4 * 200 * 200 + 200));
}

Test(cli_figures, the_whole_program_is_shown_where_it_says_more_than_one_nest)
{
    const char *chain = "'y[i] = 2 * x[i]; z[i] = y[i] + 1' i=1024 --cache 1K";
    shell_expect_words(shell_output(COMMAND("hbltile bound %s", chain)), "The whole program");
    shell_expect_words(shell_output(COMMAND("hbltile sweep %s", chain)), "whole program,,,1024,16384,");
    shell_expect_words(shell_output(COMMAND("hbltile report %s --peak 1e9 --bandwidth 1e9", chain)),
                       "lower bound, under any fusion in 1 KiB: 16 KiB");
    cr_expect_null(strstr(shell_output("hbltile bound 'y[i] = x[i]' i=1024 --cache 1K"), "The whole program"));
}

Test(cli_figures, equal_nests_share_a_card_and_dots_have_labels)
{
    const char *page =
        shell_output("hbltile report 'first: B[i,j] = A[i,k] * U[k,j]; second: C[i,j] = B[i,k] * V[k,j]; "
                     "last: D[i,j] = exp(C[i,j])' i,j,k=64 --cache 4K --peak 1e9 --bandwidth 1e9");
    cr_expect(strstr(page, "id='nest-1'") && !strstr(page, "id='nest-2'") && strstr(page, "id='nest-3'"));
    shell_expect_words(page, "<a href='#nest-1'>second</a>");
    shell_expect_words(page, ">first +1</text>");
    shell_expect_words(page, ">last</text>");
}
