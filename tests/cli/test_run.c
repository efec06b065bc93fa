#include "cli/shell.h"
#include "io/npy.h"

#include <criterion/criterion.h>
#include <string.h>

SHELL_SUITE(cli_run);

#define PRODUCT "hbltile run " MATMUL " --in A=a.npy --in B=b.npy"

static void save(const char *path, dtype type, int64_t rows, int64_t columns, const void *data)
{
    FILE *stream = fopen(path, "wb");
    cr_assert_not_null(stream);
    npy_write(stream, type, 2, (const int64_t[]){rows, columns}, data);
    cr_assert_eq(fclose(stream), 0);
}

static void save_factors(void)
{
    save("a.npy", DTYPE_F32, 2, 3, (const float[]){1, 2, 3, 4, 5, 6});
    save("b.npy", DTYPE_F32, 3, 2, (const float[]){1, 0, 0, 1, 1, 1});
}

/* The file holds the factors' product, times this. */
static void expect_product(const char *path, dtype type, double times)
{
    static const double product[] = {4, 5, 10, 11};
    npy_file file;
    hbltile_diag diag;
    double got[4];
    cr_assert(npy_open(&file, path, &diag), "%s", diag.message);
    cr_assert(file.rank == 2 && file.shape[0] == 2 && file.shape[1] == 2 && npy_read(&file, DTYPE_F64, got, &diag));
    cr_expect_eq(file.type, type);
    for (int at = 0; at < 4; at++)
        cr_expect_eq(got[at], times * product[at]);
    npy_close(&file);
}

Test(cli_run, files_give_the_shapes_and_the_type)
{
    save_factors();
    shell_expect_words(shell_output(PRODUCT " --out C=c.npy"), "out  C  f32[2,2]  c.npy\n");
    expect_product("c.npy", DTYPE_F32, 1);
    shell_output(PRODUCT " --out C=c.npy --dtype f64");
    expect_product("c.npy", DTYPE_F64, 1);
    save("b.npy", DTYPE_F64, 3, 2, (const double[]){2, 0, 0, 2, 2, 2});
    shell_output(PRODUCT " --out C=c.npy");
    expect_product("c.npy", DTYPE_F64, 2);
    shell_expect_words(shell_output("hbltile bound " MATMUL " --in A=a.npy j=7"), "i=2 j=7 k=3");
}

Test(cli_run, any_array_can_be_saved_and_a_file_can_be_updated)
{
    save_factors();
    shell_expect_words(shell_output("hbltile run 'T[i,j] = A[i,k] * B[k,j]; s = T[i,j]' --in A=a.npy --in B=b.npy "
                                    "--out T=c.npy --out A=copy.npy && cmp a.npy copy.npy"),
                       "it is 30\n");
    shell_output("hbltile run 'C[i,j] += A[i,k] * B[k,j]' --in A=a.npy --in B=b.npy --in C=c.npy --out C=c.npy "
                 "--repeat 3");
    expect_product("c.npy", DTYPE_F32, 2);
}

Test(cli_run, arrays_pass_through_pipes)
{
    save_factors();
    shell_output("cat a.npy | hbltile run " MATMUL " --in A=- --in B=b.npy --out C=- | cat > c.npy");
    shell_output(PRODUCT " --out C=plain.npy && cmp c.npy plain.npy");
    shell_expect_refusal(PRODUCT " --out C=- --json", 2, "standard output");
}

Test(cli_run, a_refused_run_names_the_cause_and_changes_no_file)
{
    save_factors();
    shell_write_file("c.npy", "earlier");
    shell_write_file("p.hbl", "C[i,j] = A[i,k] * B[k,j]; D[i,j] = C[j,i]");
    const char *files = shell_output("ls");
    shell_expect_refusal("hbltile run p.hbl --in A=a.npy --out C=c.npy", 1, "the input 'B' has no file");
    shell_expect_refusal("hbltile run p.hbl --in A=a.npy j=2 --out C=c.npy", 1, "the input 'B' has no file");
    shell_expect_refusal("hbltile run p.hbl --in A=a.npy --in B=a.npy --out C=c.npy", 1, "p.hbl:1:");
    shell_expect_refusal("hbltile run p.hbl --in A=a.npy --in B=none.npy --out C=c.npy", 1, "none.npy");
    shell_expect_refusal(PRODUCT " --in Z=a.npy --out C=c.npy", 1, "Z");
    shell_expect_refusal(PRODUCT " --out Z=c.npy", 1, "Z");
    shell_expect_refusal(PRODUCT " --out C=c.npy --dtype bool", 1, "bool");
    shell_expect_refusal(PRODUCT " --out C=c.npy --out A=./c.npy", 2, "both be written");
    shell_expect_refusal(PRODUCT " --out C=new.npy --out A=./new.npy", 2, "both be written");
    shell_expect_refusal(PRODUCT " --out C=c.npy --out A=none/a.npy", 1, "none/a.npy");
    shell_expect_refusal(PRODUCT " --out C=c.npy --out A=/dev/full", 1, "/dev/full");
    shell_expect_refusal("hbltile run p.hbl --in A=a.npy --in B=b.npy --out C=p.hbl", 1, "holds the program");
    shell_expect_refusal("hbltile emit p.hbl i,j,k=2 -o p.hbl", 1, "holds the program");
    shell_expect_refusal("ulimit -f 1; hbltile run 'y[i] = value(i)' i=500 --out y=c.npy", 1, "c.npy");
    shell_expect_refusal("hbltile run p.hbl i,j,k=10000000", 1, "memory");
    cr_expect_str_eq(shell_read_file("c.npy"), "earlier");
    cr_expect_str_eq(shell_output("rm -rf cache; ls"), files);
}

Test(cli_run, random_inputs_are_timed_and_checked)
{
    json_t *report = shell_json("HBLTILE_COMPILE=always hbltile run " MATMUL " i,j,k=50 --repeat 3 --check --json");
    const double seconds = json_number_value(json_at(report, "seconds"));
    cr_expect_float_eq(seconds * json_number_value(json_at(report, "gflops")), 2e-9 * 50 * 50 * 50, 1e-10);
    cr_expect_lt(json_number_value(json_at(report, "error")), 1e-14);
    shell_expect_words(shell_output("hbltile run " MATMUL " i,j,k=50 --tile i=7,k=9 --order k,j,i --check"), "passed");
    shell_expect_words(
        shell_output("hbltile run 'a[i] = A[i,j] * x[j]; b[i] = x[j] * A[i,j] * 3; y[i] = 3 * a[i] - b[i]' "
                     "i,j=300 --dtype f32 --check"),
        "check inconclusive");
}

Test(cli_run, the_examples_run_and_pass_their_check)
{
    static const char *const examples[] = {"mttkrp.hbl i,j,k=9", "nbody.hbl n=70",
                                           "resnet50-layer.hbl n=1 p,q=5 c,k=6 --dtype f32"};
    for (size_t e = 0; e < sizeof examples / sizeof *examples; e++)
        shell_expect_words(shell_output(arena_format(&shell_arena, "hbltile run examples/%s --check", examples[e])),
                           "check passed");
}

Test(cli_run, without_a_compiler_the_answer_comes_with_a_note)
{
    save_factors();
    const shell_result result = shell_run("HBLTILE_COMPILE=always CC=./none " PRODUCT " --out C=c.npy");
    cr_expect_eq(result.status, 0);
    shell_expect_words(result.err, "hbltile: note: ");
    expect_product("c.npy", DTYPE_F32, 1);
}

Test(cli_run, one_brief_run_calls_no_compiler)
{
    const shell_result brief = shell_run("CC=./none hbltile run " MATMUL " i,j,k=100");
    cr_expect_eq(brief.status, 0);
    cr_expect_str_empty(brief.err);
    shell_expect_words(shell_run("CC=./none hbltile run " MATMUL " i,j,k=100 --repeat 2").err, "hbltile: note: ");
    shell_expect_words(shell_run("CC=./none hbltile run " MATMUL " i,j,k=100 --check").err, "hbltile: note: ");
}

Test(cli_run, emitted_code_builds_and_runs_alone)
{
    shell_write_file("main.c", "int product(double *, const double *, const double *);\n"
                               "int main(void) { double a[] = {1, 2}, b[] = {3, 4}, c; "
                               "return product(&c, a, b) || c != 11; }\n");
    const char *code = shell_output("hbltile emit " MATMUL " i,j=1 k=2 --name product");
    shell_output("hbltile emit " MATMUL " i,j=1 k=2 --name product -o k.c && cc -fopenmp main.c k.c -lm && ./a.out");
    cr_expect_str_eq(shell_read_file("k.c"), code);
    json_t *answer = shell_json("hbltile emit " MATMUL " i,j=1 k=2 --name product --json");
    cr_expect_str_eq(json_string_value(json_at(answer, "source")), code);
    shell_expect_refusal("hbltile emit " MATMUL " i,j,k=2 --name 'two words'", 1, "two words");
}

Test(cli_run, the_library_example_gives_the_product)
{
    shell_expect_words(shell_output("library-example"), "The last row of C is 3 4 7\n");
}

Test(cli_run, sums_and_differences_under_an_extreme_are_exact)
{
    const char *script =
        "HBLTILE_COMPILE=always hbltile run 'C[i,j] min= A[i,k] - B[k,j]; D[i,j] max= B[k,j] - A[k,i]\n"
        "E[i,j] max= abs(A[i,k]) + B[j,k]' i,j,k=48 --dtype %s --check --json";
    for (int single = 0; single < 2; single++)
        cr_expect_eq(
            json_number_value(json_at(shell_json(arena_format(&shell_arena, script, single ? "f32" : "f64")), "error")),
            0);
}
