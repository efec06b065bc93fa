/* C files through the command. python/tests has the seeded random ones, and the adjoints. */
#include "cli/shell.h"

#include <criterion/criterion.h>
#include <string.h>

SHELL_SUITE(cli_c_files);

#define ALWAYS "HBLTILE_COMPILE=always "
#define FORMAT(...) arena_format(&shell_arena, __VA_ARGS__)

/* Its echo has these words, and its tuned loops agree with the original. */
static void expect_program(const char *source, const char *sizes, const char *words)
{
    shell_write_file("f.c", source);
    shell_expect_words(shell_output(FORMAT("hbltile show f.c %s", sizes)), words);
    json_t *answer = shell_json(FORMAT(ALWAYS "hbltile run f.c %s --json", sizes));
    cr_expect(json_is_true(json_at(answer, "regions.0.replaced")), "nothing is replaced in: %s", source);
    cr_expect_lt(json_number_value(json_at(answer, "error")), 1e-5);
}

static void expect_refusal(const char *source, const char *words)
{
    shell_write_file("f.c", source);
    shell_expect_refusal("hbltile bound f.c n=50", 1, words);
}

/* Both files are built with these flags, and print the same. */
static void expect_same_output(const char *source, const char *options, const char *flags)
{
    shell_write_file("f.c", source);
    shell_output(FORMAT(ALWAYS "hbltile emit f.c %s -o g.c && grep -q 'Tuned by' g.c", options));
    const char *script = "cc -O1 -march=native -fopenmp -Wall -Wno-unknown-pragmas -Werror %s %s -lm && ./a.out";
    const char *wanted = shell_output(FORMAT(script, flags, "f.c"));
    cr_expect_str_neq(wanted, "");
    cr_expect_str_eq(shell_output(FORMAT(script, flags, "g.c")), wanted);
}

Test(cli_c_files, a_flat_product_sums_straight_into_its_result)
{
    const char *source = shell_read_file("examples/matmul.c");
    expect_program(source, "m=20 n=30 k=40 lda=40 ldb=30 ldc=30", "c[i,j] += a[i,p] * b[p,j]");
    shell_expect_words(shell_output("hbltile show f.c m=20 n=30 k=40 lda=48 ldb=30 ldc=30"), "a[48*i+p]");
    json_t *answer = shell_json("hbltile bound f.c m=1024 n=1024 k=1024 lda=1024 ldb=1024 ldc=1024 --cache 32K --json");
    cr_expect_str_eq(json_string_value(json_at(answer, "nests.1.exponent")), "3/2");
    const int64_t leading = 2 * (INT64_C(1) << 30) / 64 * 8,
                  bound = json_integer_at(answer, "regions.0.levels.0.lower_bound_bytes");
    cr_expect(bound > leading * 95 / 100 && bound < leading * 105 / 100);
}

Test(cli_c_files, a_convolution_has_macros_shorthands_and_continue)
{
    expect_program("#define AT(y, x, c) (((y) * w + (x)) * 4 + (c))\n"
                   "void f(int w, const float *in, const float *k, float *out) {\n"
                   "  for (int p = 0; p < w; p++) for (int q = 0; q < w; q++) {\n"
                   "    float sum = 0;\n"
                   "    for (int r = 0; r <= 2; r++) {\n"
                   "      int y = p + r - 1;\n"
                   "      if (y < 0 || y >= w) continue;\n"
                   "      for (int c = 3; c >= 0; c--) sum += in[AT(y, q, c)] * k[4 * r + c];\n"
                   "    }\n"
                   "    out[p * w + q] = sum > 1 ? sum : 0;\n"
                   "  }\n"
                   "}\n",
                   "w=12", "in[p+r-1,q,c] * k[r,c] where");
}

Test(cli_c_files, a_scratch_may_take_one_term_or_be_set_only_sometimes)
{
    expect_program("void f(int n, double *x, double *y) {\n"
                   "  double unread;\n"
                   "  for (int i = 0; i < n; i++) {\n"
                   "    double s = x[i];\n"
                   "    s += 2 * y[i];\n"
                   "    if (s > 1) unread = s;\n"
                   "    y[i] = s * s;\n"
                   "  }\n"
                   "}\n",
                   "n=100", "s_each1[i] += 2 * y[i]");
}

Test(cli_c_files, time_steps_stay_in_order)
{
    expect_program("void f(int n, int steps, double *u, double *v) {\n"
                   "  for (int t = 0; t < steps; t++) {\n"
                   "    for (int i = 1; i < n - 1; i++) v[i] = 0.25 * (u[i - 1] + 2 * u[i] + u[i + 1]);\n"
                   "    for (int i = 1; i < n - 1; i++) u[i] = v[i];\n"
                   "  }\n"
                   "}\n",
                   "n=701 steps=9", "repeat 9 {");
}

Test(cli_c_files, hand_made_tiles_are_seen_through)
{
    shell_write_file("f.c", "void f(int n, double *a, double *b, double *c) {\n"
                            "  for (int ii = 0; ii < n; ii += 32) for (int k = 0; k < n; k++)\n"
                            "    for (int i = ii; i < (ii + 32 < n ? ii + 32 : n); i++) for (int j = 0; j < n; j++)\n"
                            "      c[i * n + j] += a[i * n + k] * b[k * n + j];\n"
                            "}\n");
    json_t *answer = shell_json("hbltile tile f.c n=1000 --cache 32K --json");
    cr_expect_str_eq(json_string_value(json_at(answer, "nests.0.exponent")), "3/2");
    cr_expect_eq(json_integer_at(answer, "nests.0.iterations"), 1000000000);
}

Test(cli_c_files, a_recurrence_keeps_its_code_and_gets_a_bound)
{
    const char *source = "void f(int n, double a[n][n]) {\n"
                         "  for (int i = 1; i < n; i++)\n"
                         "    for (int j = 1; j < n; j++)\n"
                         "      a[i][j] = a[i - 1][j] + a[i][j - 1];\n"
                         "}\n";
    shell_write_file("f.c", source);
    const shell_result emitted = shell_run("hbltile emit f.c n=100");
    cr_expect_str_eq(emitted.out, source);
    shell_expect_words(emitted.err, "f.c:4:");
    shell_expect_words(emitted.err, "wrote in an earlier pass of the loop over 'i'");
    json_t *answer = shell_json("hbltile bound f.c n=100 --cache 1K --json");
    cr_expect(json_is_false(json_at(answer, "nests.0.tiled")));
    cr_expect_eq(json_integer_at(answer, "nests.0.levels.0.lower_bound_bytes"), INT64_C(8) * (2 * 99 + 99 * 99));
}

Test(cli_c_files, threads_share_independent_recurrences_but_no_reduction)
{
    shell_write_file("f.c",
                     "void f(int n, double a[n][n], double *total) {\n"
                     "  int i, j; double last;\n"
                     "  for (i = 0; i < n; i++) { last = 0; for (j = 0; j < n; j++) last = a[i][j] += 0.5 * last; }\n"
                     "  for (i = 0; i < n; i++) for (j = 1; j < n; j++) {\n"
                     "    double d = a[i][j - 1] / 2; a[i][j] -= d; *total += d;\n"
                     "  }\n"
                     "}\n");
    cr_expect_str_eq(shell_output("hbltile emit f.c n=300 | grep 'omp parallel for.*private' | uniq -c"),
                     "      2 #pragma omp parallel for private(j)\n"); /* for these sizes, and for any */
    shell_output("hbltile run f.c n=300 --threads 2");
}

Test(cli_c_files, a_value_that_a_neighbour_has_just_made_costs_nothing)
{
    shell_write_file("f.c", "void f(const double *x, double *y) {\n"
                            "  double t[1000];\n"
                            "  for (int i = 0; i < 1000; i++) t[i] = 2 * x[i];\n"
                            "  for (int i = 0; i < 1000; i++) y[i] = t[i] + 1;\n"
                            "}\n");
    json_t *answer = shell_json("hbltile bound f.c --cache 64 --json");
    cr_expect_eq(json_integer_at(answer, "nests.0.levels.0.lower_bound_bytes"), 8000);
    cr_expect_eq(json_integer_at(answer, "nests.1.levels.0.lower_bound_bytes"), 8000);
    cr_expect_eq(json_integer_at(answer, "regions.0.levels.0.lower_bound_bytes"), 16000);
}

Test(cli_c_files, row_pointers_are_copied_unless_they_overlap)
{
    expect_same_output("#include <stdio.h>\n"
                       "static void f(int n, double **a, double **c) {\n"
                       "#pragma scop\n"
                       "  for (int i = 0; i < n; i++) for (int j = 0; j < n; j++) for (int k = 0; k < n; k++)\n"
                       "    c[i][j] += a[i][k] * a[j][k] / 1024;\n"
                       "#pragma endscop\n"
                       "}\n"
                       "int main(void) {\n"
                       "  static double pool[40][23]; double *a[20], *c[20], sum = 0;\n"
                       "  for (int round = 0; round < 3; round++) {\n"
                       "    for (int e = 0; e < 40 * 23; e++) pool[e / 23][e % 23] = e % 7;\n"
                       "    for (int i = 0; i < 20; i++) a[i] = pool[2 * i], c[i] = pool[39 - 2 * i] + 1;\n"
                       "    c[7] = round == 1 ? a[9] + 2 : round == 2 ? c[3] : c[7];\n"
                       "    f(20, a, c);\n"
                       "    for (int e = 0; e < 40 * 23; e++) sum += pool[e / 23][e % 23] * e;\n"
                       "    printf(\"%.10g\\n\", sum);\n"
                       "  }\n"
                       "}\n",
                       "", "");
    shell_expect_words(shell_read_file("g.c"), "hbl_scatter(c, 20, 160");
}

Test(cli_c_files, the_file_stays_right_under_other_macros_and_keeps_its_own_names)
{
    static const char source[] = "\xef\xbb\xbf#include <stdio.h>\r\n"
                                 "#ifndef N\r\n#define N 30\r\n#endif\r\n"
                                 "#define out 3 /* caf\xe9 */\r\n"
                                 "#define unused __attribute__((unused))\r\n"
                                 "static REAL y1[N][N], count[N];\r\n"
                                 "int main(void) {\r\n"
                                 "  int i, j;\r\n"
                                 "  for (i = 0; i < N; i++) for (j = 0; j <= i; j++) y1[i][j] = i - 2 * j;\r\n"
                                 "  for (i = 0; i < N; i++) for (j = 0; j < N; j++) count[j] += out * y1[i][j];\r\n"
                                 "  printf(\"%g %g %d %d\\n\", count[0], count[N - 2], i, j);\r\n"
                                 "}";
    expect_same_output(source, "-DREAL=double", "-DREAL=double -fno-builtin");
    expect_same_output(source, "-DREAL=double", "-DREAL=float -fno-builtin");
    expect_same_output(source, "-DREAL=double", "-DREAL=double -DN=9 -fno-builtin");
    expect_same_output(source, "-DREAL=double", "-DREAL=double -Dstatus=1 -Dparts=2 -fno-builtin");
    shell_expect_refusal("hbltile emit f.c -DREAL=double --json", 1, "UTF-8");
}

Test(cli_c_files, a_tuned_file_can_have_another_function_tuned)
{
    shell_write_file("f.c", "#include <stdio.h>\n"
                            "enum { N = SIZE };\n"
                            "static void f(double *x) { for (int i = 0; i < N; i++) x[i] = 3 * i; }\n"
                            "static void g(double *x) { for (int i = 0; i < N; i++) x[i] += i; }\n"
                            "int main(void) { double x[40] = {0}; f(x); g(x); printf(\"%g %g\", x[9], x[39]); }\n");
    shell_output(ALWAYS "hbltile emit f.c -DSIZE=40 --function f -o g.c && " ALWAYS
                        "hbltile emit g.c -DSIZE=40 --function g -o h.c");
    cr_expect_str_eq(shell_output("cc -DSIZE=40 -march=native -Wall -Werror h.c -lm && ./a.out"), "36 156");
    cr_expect_str_eq(shell_output("cc -DSIZE=20 -march=native h.c -lm && ./a.out"), "36 0");
    shell_expect_refusal("hbltile emit h.c -DSIZE=40 --function g", 1, "'g' has been tuned already");
}

Test(cli_c_files, loops_that_a_pragma_may_govern_stay_as_written)
{
    static const char *const cases[][2] = {
        {"PARALLEL\nfor (int i = 0; i < n; i++) a[i] = 0;", "a macro stands before them"},
        {"#pragma acc parallel loop\nfor (int i = 0; i < n; i++) a[i] = 0;", "OpenACC"},
        {"#pragma omp parallel for\n"
         "for (int t = 0; t < 2; t++) { double *p = g(t); for (int i = 0; i < n; i++) p[2 * i] = a[i]; }",
         "inside a loop that threads may share"}};
    for (size_t k = 0; k < sizeof cases / sizeof *cases; k++) {
        const char *source = FORMAT("#define PARALLEL _Pragma(\"omp parallel for\")\n"
                                    "double *g(int);\nvoid f(int n, double *a) {\n%s\n}\n",
                                    cases[k][0]);
        shell_write_file("f.c", source);
        const shell_result emitted = shell_run("hbltile emit f.c n=5000000");
        cr_expect_str_eq(emitted.out, source);
        shell_expect_words(emitted.err, cases[k][1]);
    }
}

Test(cli_c_files, loops_that_kernels_would_slow_down_keep_their_code)
{
    shell_write_file("f.c", "void f(int n, double a[n][n]) {\n"
                            "  for (int i = 0; i < n; i++) for (int j = 0; j < i; j++) {\n"
                            "    double x = a[i][j]; a[i][j] = a[j][i]; a[j][i] = x;\n"
                            "  }\n"
                            "}\n");
    shell_expect_words(shell_run("hbltile emit f.c n=100").err, "storing their scalars for every pass");
    const shell_result emitted = shell_run("hbltile emit examples/matmul.c m=4 n=4 k=4 lda=4 ldb=4 ldc=4");
    cr_expect_str_eq(emitted.out, shell_read_file("examples/matmul.c"));
    shell_expect_words(emitted.err, "too small to gain");
}

Test(cli_c_files, an_index_that_is_compared_with_data_is_not_run_past)
{
    shell_write_file("f.c", "int g(void);\nvoid f(int n, double *a) {\n"
                            "  for (int used; (used = g());) { for (int i = 0; i < n; i++) if (i < used) a[i] = 0; }\n"
                            "}\n");
    shell_expect_words(shell_run("hbltile emit f.c n=100").err, "the data decide which elements of 'a' they write");
}

/* The optimizer's algebra over the reals is right only on the first range of numbers. */
Test(cli_c_files, run_compares_on_numbers_far_from_zero)
{
    shell_write_file(
        "f.c",
        "void f(double *t, double *s) {\n"
        "  double sum = 0;\n"
        "  for (int i = 0; i < 300; i++) for (int j = 0; j < 300; j++) { double d = t[i] - t[j]; sum += d * d; }\n"
        "  *s = sum;\n"
        "}\n");
    shell_expect_refusal("hbltile run f.c --fast-math", 1, "far from zero");
}

Test(cli_c_files, run_says_when_only_one_side_is_finite)
{
    shell_write_file("f.c",
                     "#include <math.h>\n"
                     "void f(double *a, double *c) {\n"
                     "  for (int i = 0; i < 300; i++) for (int j = 0; j < 300; j++) c[i] += a[j] + 0 * sqrt(a[i]);\n"
                     "}\n");
    shell_expect_refusal("hbltile run f.c --fast-math", 1, "'c' is finite in only one");
}

Test(cli_c_files, run_allows_for_loops_that_magnify_rounding)
{
    shell_write_file("f.c", "#include <math.h>\n"
                            "void f(float *a, float *b, float *c, float *s) {\n"
                            "  for (int i = 0; i < 9000; i++) b[i] = expf(a[i]) - cosf(a[i]) + logf(c[i]) * 0;\n"
                            "  for (int i = 0; i < 9000; i++) *s += a[i] - c[i];\n"
                            "}\n");
    shell_expect_words(shell_output("hbltile run f.c"), "the results agree");
}

Test(cli_c_files, a_stepped_pointer_and_a_countdown_are_a_product)
{
    expect_program("void f(int m, int n, const float *a, const float *x, float *y) {\n"
                   "  rows: while (m--) {\n"
                   "    float s = 0;\n"
                   "    for (const float *p = x; p != x + n;) s += *a++ * *p++;\n"
                   "    *y++ = s;\n"
                   "  }\n"
                   "}\n",
                   "m=20 n=30", "y[pass] = a[pass,pass_2] * x[pass_2]");
}

Test(cli_c_files, time_levels_become_arrays_and_a_periodic_neighbour_two_statements)
{
    expect_program("void f(int n, double u[2][n]) {\n"
                   "  for (int t = 0; t < 7; t++) for (int i = 0; i < n; i++)\n"
                   "    u[(t + 1) % 2][i] = 0.5 * (u[t % 2][i] + u[t % 2][(i + 1) % n]);\n"
                   "}\n",
                   "n=900", "u_1[899] = 0.5 * (u_0[899] + u_0[0])");
}

Test(cli_c_files, a_stencil_on_ints_is_a_kernel)
{
    expect_program("void f(int n, int *x, int *w, int *y, int *total) {\n"
                   "  for (int i = 0; i < n; i++) {\n"
                   "    int sum = 0;\n"
                   "    for (int k = 0; k < 3; k++) { int term = w[k] * x[i + k]; sum += term; }\n"
                   "    y[i] = sum;\n"
                   "    *total += x[i] > 2 ? x[i] : 2;\n"
                   "  }\n"
                   "}\n",
                   "n=100", "y[i] = w[k] * x[i+k]");
}

Test(cli_c_files, an_indirect_subscript_has_an_adjoint_once_its_array_has_a_length)
{
    shell_write_file("f.c", "void f(int n, const int *at, const double *x, double *y) {\n"
                            "  for (int i = 0; i < n; i++) y[at[i]] += x[at[i + 1]] * x[i];\n"
                            "}\n");
    shell_expect_refusal("hbltile show f.c n=9 y_length=5 --of y --wrt x", 1, "as in x_length=1000");
    shell_expect_words(shell_output("hbltile show f.c n=9 y_length=5 x_length=20 --of y --wrt x"), "output x_grad");
}

Test(cli_c_files, a_sweep_in_place_is_skewed_into_tiles)
{
    shell_write_file("f.c",
                     "void f(int n, double a[n][n]) {\n"
                     "  for (int t = 0; t < 50; t++) for (int i = 1; i < n - 1; i++) for (int j = 1; j < n - 1; j++)\n"
                     "    a[i][j] = (a[i - 1][j] + a[i][j - 1] + a[i][j + 1] + a[i + 1][j]) / 4;\n"
                     "}\n");
    shell_expect_words(shell_output("hbltile emit f.c n=300"), "#pragma omp parallel for schedule(dynamic)");
    json_t *answer = shell_json("hbltile run f.c n=300 --threads 2 --json");
    cr_expect_eq(json_number_value(json_at(answer, "error")), 0);
}

Test(cli_c_files, one_message_asks_for_all_sizes_and_a_survey_lists_all_loops)
{
    shell_output("mkdir -p build include && echo 'enum { WIDTH = 2 * HALF };' > include/w.h");
    shell_write_file(
        "build/compile_commands.json",
        "[{\"directory\": \".\", \"file\": \"../f.c\", \"command\": \"cc -I ../include '-DHALF=(1 + 9)' -c ../f.c\"}]");
    shell_write_file("f.c", "#include \"w.h\"\n"
                            "static int depth = 0; int g(void);\n"
                            "void f(int n, double *a) { int rows = n / 2; for (int i = 0; i < rows; i++) a[i] = 0;\n"
                            "  g(); for (int i = 0; i < depth; i++) a[i] = 1; }\n"
                            "void h(double *a) { for (int i = 0; i < WIDTH; i++) a[i] = 0; }\n"
                            "void k(double *a) { for (int i = 0; i < WIDTH; i++) a[i] = g(); }\n");
    shell_expect_refusal("hbltile bound f.c --function f", 1, "as in n=1000 depth=1000");
    const char *list = shell_output("hbltile survey f.c --cache 64");
    shell_expect_words(list, "these loops depend on 'n' and 'depth'");
    shell_expect_words(list, "f.c:5: h, to line 5: moves at least 160 B");
    shell_expect_words(list, "f.c:6: the loops around this stay as written");
}

Test(cli_c_files, what_is_outside_the_subset_is_named_with_its_line)
{
#define BODY(text) "double g(double);\nvoid f(int n, double *a, int *at) {\n" text "\n}\n"
    expect_refusal(BODY("for (int i = 0; i < n; i++) { *a = 0; a += i; }"),
                   "f.c:3:32: error: 'a' decides a subscript or a limit, but it does not gain the same");
    expect_refusal(BODY("for (int i = 0; i < n; i++) a[i] = g(a[i]);"), "the call of 'g'");
    expect_refusal(BODY("for (int i = 0; i < n; i++) if (i == n / 2) { *a = 0; break; }"), "`break`");
    expect_refusal(BODY("for (int i = 0; i < a[0]; i++) a[i] = n;"), "limits of this loop");
    expect_refusal(BODY("for (int i = 1; i < n; i *= 2) a[i] = 0;"), "add a constant");
    expect_refusal(BODY("for (unsigned i = n; i >= 0; i--) a[i] = 0;"), "wraps around");
    expect_refusal(BODY("for (int i = 0; i < n; i++) a[i] = 0"), "expected ';'");
    expect_refusal(BODY("#pragma scop\nfor (int i = 0; i < n; i++) a[i] = 0;"), "has no `#pragma endscop`");
    expect_refusal(BODY("double b = *a;\nfor (int i = 0; i < n; i++) if (b > 0) for (int j = 0; j < n; j++) a[j]++;"),
                   "as in b=1");
    shell_expect_refusal("hbltile bound examples/matmul.c m=5000000000", 1, "of type int, which cannot hold");
    expect_refusal("#include \"absent.h\"\n", "-I names a folder");
    shell_expect_refusal("hbltile bound examples/matmul.c", 1, "as in m=1000");
    shell_expect_refusal("hbltile bound examples/matmul.c --function g", 1, "these have loops: matmul");
    shell_expect_refusal("hbltile bound " MATMUL " -DN=3", 2, "-D is for a .c file");
}
