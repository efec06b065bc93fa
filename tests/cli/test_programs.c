/* The verbs on programs with blocks and calls. */
#include "cli/shell.h"

#include <criterion/criterion.h>
#include <string.h>

SHELL_SUITE(cli_programs);

#define POWERS "'size t = 5; size i, j = 40; repeat 7 { for t { y[i] = A[t,i,j] * x[j] }; x = solve(B, y) }; s = x[i]' "
#define SQUARE "'size i, j = 40; array B[i,j]; array x[i]; '"

Test(cli_programs, analyses_count_the_passes_of_enclosing_blocks)
{
    json_t *answer = shell_json("hbltile tile " SQUARE POWERS "--cache 1KiB --json");
    cr_expect_eq(json_array_size(json_at(answer, "nests")), 2);
    cr_expect(json_integer_at(answer, "nests.0.count") == 35 && json_integer_at(answer, "nests.1.count") == 1);
    cr_expect_eq(json_integer_at(answer, "nests.0.iterations"), 1600);
    json_t *swept = shell_json("hbltile sweep " SQUARE POWERS "--cache 1MiB --json");
    cr_expect_eq(json_integer_at(swept, "unfused_totals.0.traffic_bytes"), INT64_C(8) * (35 * 1680 + 41));
    cr_expect_eq(json_integer_at(swept, "unfused_totals.0.lower_bound_bytes"), INT64_C(8) * (5 * 1600 + 80 + 41));
    shell_expect_words(shell_output("hbltile bound " SQUARE POWERS "--optimized"), " passes\n");
}

/* A row that is read twice is loaded once, and a window of its own would hide that. */
Test(cli_programs, a_bound_in_a_for_counts_shared_elements_once)
{
    json_t *answer = shell_json("hbltile bound 'for t { y[i] = A[t,k] * A[i,k] }' t,i,k=10 --cache 1MiB --json");
    cr_expect_eq(json_integer_at(answer, "nests.0.levels.0.lower_bound_bytes"), INT64_C(8) * 110);
}

Test(cli_programs, what_show_prints_runs_to_the_same_results)
{
    shell_write_file("p.hbl",
                     "size i, j = 6; size t = 3\northonormal Q\nc max= -Q[i,j]^2 - 1; unused = z[i]\n"
                     "for t { f = tanh(sum(i: x[i] * Y[t,i])); g = grad(f, x); x[i] -= g[i]; detach x }\n"
                     "H[i,j] = x[i] * x[j] + (value(i) == value(j)); w, U = eigh(H); top = w[0]; output top, c");
    shell_output("hbltile show p.hbl > shown.hbl");
    cr_expect_null(strstr(shell_read_file("shown.hbl"), "grad"));
    cr_expect_str_eq(shell_output("hbltile run shown.hbl --check | grep -E '^(in|out) '"),
                     shell_output("hbltile run p.hbl | grep -E '^(in|out) '"));
}

static json_t *shown_after(const char *program, const char *pass)
{
    return shell_json(arena_format(&shell_arena, "hbltile show %s --after %s --json", program, pass));
}

static const char *text_after(const char *program, const char *pass)
{
    return json_string_value(json_at(shown_after(program, pass), "program"));
}

Test(cli_programs, show_gives_the_program_after_any_pass)
{
    const char *gradient = "'f = x[i]^2; g = grad(f, x)' i=4";
    shell_expect_words(text_after(gradient, "idle-bases"), "g = grad(f, x)");
    cr_expect(json_is_null(json_at(shown_after(gradient, "idle-bases"), "flops")));
    cr_expect_null(strstr(text_after(gradient, "derivatives"), "grad"));

    const char *chain = "'y[i] = A[i,j] * B[j,k] * x[k]' i,j,k=100";
    cr_expect_eq(json_integer_at(shown_after(chain, "hoist"), "flops"), 3000000);
    cr_expect_eq(json_integer_at(shown_after(chain, "algebra"), "flops"), 40000);
    cr_expect_eq(json_integer_at(shown_after(chain, "algebra --ranks 4"), "flops"), 40000);
    cr_expect_eq(json_integer_at(shown_after(chain, "algebra --no-optimize"), "flops"), 3000000);

    const char *symmetric = "'array S[i,j] symmetric(i,j); f = exp(S[i,j])' i,j=100";
    cr_expect_null(strstr(text_after(symmetric, "factors"), "repack("));
    shell_expect_words(text_after(symmetric, "pack"), "repack(S)");

    cr_expect_eq(json_integer_at(shown_after("examples/matmul.c m,n,k,lda,ldb,ldc=100", "algebra"), "flops"), 2000000);
    shell_expect_refusal("hbltile show 'y = x' --after fusion", 2,
                         "the passes are, in order: idle-bases, complex, derivatives");
}

Test(cli_programs, show_gives_flops_memory_and_a_graph)
{
    json_t *answer = shell_json("hbltile show 'repeat 10 { x[i] = A[i,j] * x[j] }' i,j=8 --no-optimize --json");
    cr_expect(json_integer_at(answer, "flops") == 1280 && json_integer_at(answer, "temporary_bytes") == 64);
    cr_expect_eq(json_integer_at(answer, "peak_bytes"), INT64_C(8) * (64 + 3 * 8));
    const char *graph = shell_output("hbltile show " SQUARE POWERS "--dot");
    cr_expect(strncmp(graph, "digraph", strlen("digraph")) == 0 && strstr(graph, "label=\"7 passes\""));
    shell_expect_words(graph, "= solve(B, y");
    answer = shell_json("hbltile show 'y[i] = A[i,j]' i,j=200000000 --json");
    cr_expect(json_is_null(json_at(answer, "peak_bytes")));
    shell_expect_refusal("hbltile show 'y = x' --memory 4words", 2, "in bytes");
}

Test(cli_programs, a_singular_system_fails_at_its_line_and_writes_nothing)
{
    shell_expect_refusal("hbltile run 'size i, j = 2; A[i,j] = 1\nB = inverse(A)' --out B=b.npy", 1,
                         "<program>:2:1: error: in the inverse that gives 'B', the matrix is singular");
    shell_output("test ! -e b.npy");
}

Test(cli_programs, a_warning_has_a_place_and_stops_nothing)
{
    shell_result result = shell_run("hbltile run 'y = 1\nrepeat 3 { y = y * w; g = grad(y, w) }' --json");
    cr_expect(result.status == 0 && result.out[0] == '{');
    shell_expect_words(result.err, "<program>:2:23: warning: ");
}

Test(cli_programs, kernels_in_blocks_are_tuned)
{
    json_t *answer = shell_json("hbltile run 'repeat 3 { x[i] = A[i,j] * x[j] }' i,j=200 --tune 0.01 --check --json");
    cr_expect_eq(json_integer_at(answer, "tuning.kernels.0.count"), 3);
}

/* As written, this holds 8 TB. */
Test(cli_programs, a_check_says_when_it_cannot_take_the_unoptimized_program)
{
    shell_result result =
        shell_run("hbltile run 'T[i,j,k] = a[i] * b[j] * c[k]; s = T[i,j,k]' i,j,k=10000 --check --json");
    cr_expect_eq(result.status, 0, "%s", result.err);
    shell_expect_words(result.err, "not the optimizer");
    shell_expect_words(result.out, "\"checked_as_optimized\": true");
}

Test(cli_programs, random_inputs_are_orthonormal_where_declared)
{
    shell_output(
        "hbltile run 'orthonormal U[i,m,j] over i, j; y[m] = U[i,m,j] * U[i,p,j] * x[p]' i,j=9 m,p=40 --check");
    shell_expect_refusal("hbltile run 'U[i,m] = A[i,m]; orthonormal U; y[m] = U[i,m] * U[i,p] * x[p]' i=9 m,p=4", 1,
                         "'U' is declared orthonormal");
    shell_output("hbltile run 'U[i,m], R[m,p] = qr(A[i,p]); y[m] = U[i,m] * U[i,p] * x[p]' i=9 m,p=4 --check");
}

Test(cli_programs, a_large_tensor_is_not_copied_in_slices_unasked)
{
    const char *shown = shell_output("hbltile show examples/cp-als.hbl i,j,k=400 r=100 --threads 2");
    shell_expect_words(shown, "solve(");
    cr_expect_null(strstr(shown, "for slice"));
}
