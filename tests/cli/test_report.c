/* `report`'s figures and its file. python/tests/test_report.py looks at the page in a browser. */
#include "cli/shell.h"

#include <criterion/criterion.h>
#include <string.h>

SHELL_SUITE(cli_report);

#define ROOFS " --peak 1e12 --bandwidth 1e10 "
#define REPORT "hbltile report" ROOFS
#define SMALL MATMUL " i,j,k=200 --cache 4KiB"

Test(cli_report, repeats_what_tile_and_sweep_say)
{
    json_t *report = shell_json(REPORT SMALL " --sweep 1K..8K --json");
    json_t *tiled = shell_json("hbltile tile " SMALL " --json");
    json_t *swept = shell_json("hbltile sweep " MATMUL " i,j,k=200 --cache 1K..8K --json");
    const char *const same[] = {"nests.0.loops", "nests.0.levels.0.lower_bound_bytes", "nests.0.levels.0.arrays"};
    for (size_t k = 0; k < sizeof same / sizeof *same; k++)
        cr_expect(json_equal(json_at(report, same[k]), json_at(tiled, same[k])), "%s", same[k]);
    cr_expect(json_equal(json_at(report, "nests.0.sweep"), json_at(swept, "nests.0.levels")));
    cr_expect_eq(json_real_value(json_at(report, "nests.0.flops")), 16e6);
    cr_expect_eq(json_real_value(json_at(report, "nests.0.peak")), 1e12);
    cr_expect_eq(json_real_value(json_at(report, "levels.0.bandwidth")), 1e10);
}

Test(cli_report, draws_a_whole_tile_with_its_halo)
{
    json_t *report = shell_json(REPORT "'array X[100,100] pad 0; Y[p,q] = X[p+r-1,q+s-1] * W[r,s]' p,q=100 r,s=3 "
                                       "--cache 2KiB --tile p=10,q=8 --order p,q,r,s,p,q --json");
    json_t *arrays = json_at(report, "nests.0.given.levels.0.picture.arrays");
    cr_expect_eq(json_integer_at(arrays, "W.axes.0.held.count"), 3);
    for (int axis = 0; axis < 2; axis++) {
        const int64_t rows = json_integer_at(arrays, arena_format(&shell_arena, "Y.axes.%d.tile.count", axis));
        const int64_t read = json_integer_at(arrays, arena_format(&shell_arena, "X.axes.%d.tile.count", axis));
        cr_expect(rows == 10 - 2 * axis && read == rows + 2, "%d and %d", (int)rows, (int)read);
    }
}

Test(cli_report, a_nest_in_a_group_has_no_traffic_of_its_own)
{
    json_t *report = shell_json(REPORT "examples/attention.hbl --optimized --sweep 64K --json"), *nest;
    int grouped = 0;
    size_t n;
    json_array_foreach (json_at(report, "nests"), n, nest) {
        const bool is_leaf = json_object_get(nest, "group");
        grouped += is_leaf;
        cr_expect_eq(json_object_get(json_at(nest, "levels.0"), "traffic_bytes") == NULL, is_leaf);
    }
    cr_expect_gt(grouped, 1);
}

Test(cli_report, a_curve_starts_where_the_least_tile_fits)
{
    json_t *report = shell_json(REPORT SMALL " --multiple-of i=16,j=16 --sweep 8..4K --json");
    cr_expect_eq(json_integer_at(report, "nests.0.sweep.0.capacity_bytes"), 4096);
    shell_expect_refusal(REPORT SMALL " --sweep 8", 1, "too small");
}

Test(cli_report, measures_every_roof_or_says_why_not)
{
    json_t *report = shell_json("hbltile report 'array B[9] f32; array C[9] f32; y[i] = A[i]; C[i] = B[i]' i=9 --json");
    cr_expect_gt(json_real_value(json_at(report, "nests.0.peak")), 0);
    cr_expect_eq(json_real_value(json_at(report, "nests.1.peak")),
                 2 * json_real_value(json_at(report, "nests.0.peak")));
    size_t l;
    json_t *level;
    json_array_foreach (json_at(report, "levels"), l, level)
        cr_expect_gt(json_real_value(json_at(level, "bandwidth")), 0);
    const shell_result without = shell_run("CC=false hbltile report " SMALL);
    cr_expect_eq(without.status, 0);
    shell_expect_words(without.err, "could not be measured");
    shell_expect_words(without.out, "could not be measured");
}

Test(cli_report, odd_programs_give_whole_pages_without_broken_numbers)
{
    static const char *const programs[] = {
        MATMUL " i=0 j,k=4",
        MATMUL " i,j,k=1",
        MATMUL " i,j,k=1e9",
        "'x = 1'",
        "'y[i] = x[i]; z = y[i] * y[i]' i=1e15",
        "'array H[3,3]; G = inverse(H)'",
        "'y[i] = A[i,j] where j > i + 9' i,j=4",
        "'repeat 0 { x[i] = 2 * x[i] }; y = x[i]' i=4",
        "'y[i] = A[i,j] * x[j] where j != i' i,j=900",
        "'C[i+j,k] += A[i+k,j] * B[j+k,i]' i,j,k=300 --cache 8K",
        "examples/resnet50-layer.hbl --optimized",
    };
    for (size_t k = 0; k < sizeof programs / sizeof *programs; k++) {
        const char *page = shell_output(arena_format(&shell_arena, REPORT "%s", programs[k]));
        shell_expect_words(page, "</html>");
        for (const char *const *bad = (const char *const[]){"nan", " inf", "'inf", ":inf", ">inf", NULL}; *bad; bad++)
            cr_expect_null(strstr(page, *bad), "%s has %s", programs[k], *bad);
    }
}

Test(cli_report, takes_a_c_file_with_statements_that_the_language_lacks)
{
    shell_write_file("f.c", "#include <math.h>\nvoid f(int n, double *x, double *y) {\n#pragma scop\n"
                            "for (int i = 0; i < n; i++) y[i] = 2 * x[i];\n"
                            "for (int i = 1; i < n; i++) x[i] = hypot(x[i - 1], y[i]);\n#pragma endscop\n}\n");
    json_t *report = shell_json(REPORT "f.c n=500 --cache 1KiB -o f.html --json");
    cr_expect_eq(json_real_value(json_at(report, "nests.0.flops")), 500);
    cr_expect_null(json_object_get(json_at(report, "nests.1"), "flops"));
    shell_expect_words(shell_read_file("f.html"), "as a whole");
}

Test(cli_report, a_failure_leaves_the_old_page)
{
    shell_write_file("page.html", "old");
    shell_expect_refusal(REPORT "'y[i] = x[i*i]' i=4 -o page.html", 1, "affine");
    shell_expect_refusal("ulimit -f 8; " REPORT SMALL " -o page.html", 1, "page.html");
    cr_expect_str_eq(shell_read_file("page.html"), "old");
    cr_expect_str_eq(shell_output("ls -A | grep html"), "page.html\n");
    shell_expect_refusal("cp examples/matmul.hbl p.hbl; " REPORT "p.hbl -o p.hbl", 1, "holds the program");
    cr_expect_str_eq(shell_output(REPORT SMALL " -o page.html"), "");
    cr_expect_str_eq(shell_read_file("page.html"), shell_output(REPORT SMALL));
}

Test(cli_report, refuses_options_that_make_no_sense)
{
    shell_expect_refusal("hbltile report " SMALL " --peak 1e12", 2, "both");
    shell_expect_refusal("hbltile report " SMALL " --peak 4T --bandwidth 1e9", 2, "such as");
    shell_expect_refusal(REPORT SMALL " -o - --json", 2, "standard output");
    shell_expect_refusal("printf '1 1 2\\n2 3 4\\n' > a.tns; " REPORT "'y[i] = A[i,j]' --in A=a.tns", 1,
                         "'A' is sparse");
    shell_expect_refusal(REPORT "examples/matmul.hbl --cache 1K..1M", 1, "--sweep");
}
