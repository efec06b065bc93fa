#include "cli/shell.h"

#include <criterion/criterion.h>
#include <string.h>

SHELL_SUITE(sparse_command);

/* As a dense array, it would take 8 TB. */
#define HUGE_X "printf '1 1 2\\n1 1000000 3\\n1000000 2 -4\\n' > x.tns; "

Test(sparse_command, reads_and_writes_tns_files)
{
    cr_expect_str_eq(shell_output(HUGE_X "hbltile run 'C[i,j] = X[i,k] * X[k,j]' --in X=x.tns --out C=c.tns --check "
                                         "> /dev/null; grep -v '#' c.tns"),
                     "1 1 4\n1 2 -12\n1 1000000 6\n");
}

Test(sparse_command, elementwise_updates_keep_it_sparse)
{
    cr_expect_str_eq(shell_output(HUGE_X "hbltile run 'X[i,j] *= 2; X[i,j] min= 5' --in X=x.tns --out X=c.tns "
                                         "> /dev/null; grep -v '#' c.tns"),
                     "1 1 4\n1 1000000 5\n1000000 2 -8\n");
}

Test(sparse_command, derivatives_and_samples_cost_only_the_entries)
{
    json_t *shown =
        shell_json(HUGE_X "hbltile show 'M[i,j] = A[i,r] * B[j,r]; f = M[i,j] - X[i,j] * log(M[i,j]); "
                          "G = grad(f, A); H = grad(f, X); output f, G, H' i,j=1000000 r=2 --in X=x.tns --json");
    cr_expect_lt(json_integer_at(shown, "flops"), 100000000);
    cr_expect_lt(json_integer_at(shown, "peak_bytes"), 200000000);
}

Test(sparse_command, each_term_samples_on_its_own_pattern)
{
    json_t *shown = shell_json(HUGE_X "hbltile show 'M[i,j] = A[i,r] * B[j,r]; C[i,j] = X[i,j] / M[i,j] + X[j,i] * "
                                      "log(M[i,j]); Q[i,j] = X[i,j] / M[i,j]; f = Q[i,j]^2; H = hvp(f, A, V); "
                                      "output C, H' i,j=1000000 r=2 --in X=x.tns --json");
    cr_expect_lt(json_integer_at(shown, "flops"), 100000000);
}

Test(sparse_command, never_fills_an_array_in_silence)
{
    shell_expect_refusal(HUGE_X "hbltile run 'Y[i,j] = exp(X[i,j])' --in X=x.tns", 1, "sparse array 'X' dense");
    shell_expect_refusal(HUGE_X "hbltile run 'm[i] max= X[i,j]' --in X=x.tns", 1, "sparse array 'X' dense");
    shell_expect_refusal(HUGE_X "hbltile run 'Y = inverse(X)' --in X=x.tns", 1, "sparse array 'X' dense");
    shell_expect_refusal(HUGE_X "hbltile run 'Y[i,j] = X[i,j]' --in X=x.tns --out Y=y.npy", 1, "use a .tns file");
    shell_expect_words(shell_run("hbltile run 'array X[9,9] sparse; Y[i,j] = X[i,j] + 1'").err, "'X' dense");
    cr_expect_str_empty(shell_run("hbltile run 'array X[9,9] sparse; array Y[9,9]; Y[i,j] = X[i,j] + 1'").err);
}

Test(sparse_command, refuses_by_name_what_it_cannot_do)
{
#define PRODUCT " 'array X[9,9] sparse; y[i] = X[i,j] * v[j]'"
    shell_expect_refusal("hbltile emit" PRODUCT, 1, "'X' is sparse");
    shell_expect_refusal("hbltile sweep" PRODUCT, 1, "'X' is sparse");
    shell_expect_refusal("hbltile run 'array X[9,9] sparse pad 1; y[i] = X[i,j]'", 1, "'X' is sparse");
    shell_expect_refusal("hbltile run 'array X[9,9] sparse symmetric(1,2); y[i] = X[i,j]'", 1, "X");
    shell_expect_refusal("hbltile run 'size i = 3; T[i] = v[i]; n = v[i] where stored(T[i])'", 1, "'T' is dense");
    shell_expect_refusal("hbltile run 'array C[9,9] sparse; C[i,j] min= W[i,j]'", 1, "'C' would start at inf");
    shell_expect_refusal(HUGE_X "hbltile run 'y[i] = X[i,j]' j=1000001 --in X=x.tns", 1, "ends in empty slices");
}

Test(sparse_command, gives_only_the_compulsory_bound)
{
    json_t *answer = shell_json("hbltile tile 'array X[900,900] sparse(50); T[i,j] = 2 * X[i,j]; y[i] = T[i,j] * v[j]; "
                                "z[i] = X[i,j] where j < i' --cache 1KiB --ranks 4 --json");
    cr_expect_eq(json_integer_at(answer, "nests.0.levels.0.lower_bound_bytes"), 400);
    for (size_t k = 0; k < 3; k++) {
        json_t *nest = json_array_get(json_at(answer, "nests"), k);
        cr_expect(json_is_null(json_at(nest, "exponent")) && json_is_null(json_at(nest, "iterations")));
        cr_expect(!json_object_get(nest, "loops") && !json_object_get(nest, "parallel"));
        cr_expect(!k || !json_integer_at(nest, "levels.0.lower_bound_bytes"));
    }
    answer = shell_json("hbltile bound 'array X[900,900] sparse; y[i] = X[i,j] * v[j]' --cache 1KiB --json");
    cr_expect_eq(json_integer_at(answer, "nests.0.levels.0.lower_bound_bytes"), 0, "the count is only a guess");
}

/* At this size the optimizer would rather divide after the sum. */
Test(sparse_command, an_empty_row_stays_zero_when_it_is_normalized)
{
    shell_output("awk 'BEGIN { for (j = 1; j <= 3000; j++) for (i = 1; i < 10; i += 2) print i, j, 2 }' > x.tns");
    shell_expect_words(
        shell_output(
            "hbltile run 'd[i] = X[i,j]; P[i,j] = X[i,j] / d[i]; v[j,r] = 1; "
            "y[i,r] = P[i,j] * v[j,r]; t = (y[i,r] > 0.5) + (y[i,r] != y[i,r]); output y, t' j=3000 r=2 --in X=x.tns"),
        "it is 10");
}

Test(sparse_command, updates_and_reversed_blocks_stay_sparse)
{
    shell_expect_words(shell_output(HUGE_X "hbltile run 'C[i,j] = X[i,j]; C[i,j] *= v[i]; C[i,j] max= 0' --in X=x.tns"),
                       "out  C");
    shell_output(HUGE_X
                 "hbltile run 'C[i,r] = A[i,r]; repeat 3 { M[i,j] = C[i,r] * B[j,r]; E[i,j] = X[i,j] - M[i,j] where "
                 "stored(X[i,j]); C[i,r] += E[i,j] * B[j,r] }; f = C[i,r]^2; G = grad(f, B); output G' i,j=1000000 r=1 "
                 "--in X=x.tns");
    shell_expect_refusal(HUGE_X "hbltile run 'D[i,i] = v[i]; C[i,j] = D[i,k] * X[k,j]' i=1000000 --in X=x.tns", 1,
                         "dense 'C'");
}
