#include "cli/shell.h"

#include <criterion/criterion.h>

SHELL_SUITE(cli_adjoints);

#define SINES "'u[i] = x[i]; repeat n { u[i] = sin(u[i]) }; f = u[i]; g = grad(f, x)' "

static int64_t shown(const char *arguments, const char *path)
{
    return json_integer_at(shell_json(arena_format(&shell_arena, "hbltile show --json %s", arguments)), path);
}

/* r n - C(s + r, s + 1), and the last pass, which gives the result. */
Test(cli_adjoints, forward_steps_are_the_optimum)
{
    json_t *answer = shell_json("hbltile run " SINES "i=5 n=100 --snapshots 5 --check --json");
    cr_expect_eq(json_integer_at(answer, "forward_steps"), 4 * 100 - 84 + 1);
    cr_expect_eq(shown(SINES "i=5 n=100 --snapshots 5", "checkpoints.0.forward_steps"), 4 * 100 - 84 + 1);
    cr_expect_eq(json_integer_at(shell_json("hbltile run " SINES "i=5 n=100 --json"), "forward_steps"), 100);
    shell_expect_refusal("hbltile run " SINES "i=5 n=100 --snapshots 0", 2, "--snapshots");
}

Test(cli_adjoints, memory_picks_the_most_snapshots_that_fit)
{
    const int64_t limit = 10 << 20, count = shown(SINES "i=100000 n=1000 --memory 10MiB", "checkpoints.0.snapshots");
    for (int more = 0; more < 2; more++) {
        const char *arguments = arena_format(&shell_arena, SINES "i=100000 n=1000 --snapshots %d", (int)count + more);
        cr_expect_eq(shown(arguments, "temporary_bytes") > limit, more);
    }
    shell_expect_refusal("hbltile run " SINES "i=100000 n=1000 --memory 1MiB", 1, "with one snapshot");
}

Test(cli_adjoints, by_default_cheap_passes_run_twice_if_their_states_are_large)
{
    cr_expect_eq(shown(SINES "i=100000 n=5000", "checkpoints.0.snapshots"), 100);
    cr_expect_lt(shown(SINES "i=100000 n=5000", "checkpoints.0.forward_steps"), INT64_C(2) * 5000);
}

Test(cli_adjoints, show_says_what_each_analysis_removed)
{
    const char *report =
        shell_output("hbltile show 'size i = 8; u[i] = x[i]; clock = 0; energy = 0\n"
                     "repeat 9 { clock += 1; w[i] = u[i] + clock; u[i] = sin(w[i]); energy += u[i]^2 }\n"
                     "f = u[i]; g = grad(f, x); output g, energy'");
    shell_expect_words(report, "varied          removed 1 statement: clock\n");
    shell_expect_words(report, "useful          removed 1 statement: energy\n");
    shell_expect_words(report, "diff-live       removed 3 statements: clock, u, energy\n");
    shell_expect_words(report, "to-be-recorded  removed 2 arrays of 72 B: w, energy\n");
    shell_expect_words(report, "a snapshot      holds 2 arrays of 72 B: clock, u\n");
}

Test(cli_adjoints, a_linear_pass_stores_nothing)
{
    const char *linear = "'u[i] = x[i]; repeat 999 { u[i] = A[i,j] * u[j] }; f = u[i]^2; g = grad(f, x)' i,j=8";
    cr_expect_eq(shown(linear, "analyses.0.snapshot.arrays"), 0);
    cr_expect_lt(shown(linear, "temporary_bytes"), 1000);
}

Test(cli_adjoints, the_end_of_a_pass_is_not_computed_again)
{
    const char *recurrent = "'h[i] = x[i]; repeat 10 { z[i] = W[i,j] * h[j]; h[i] = tanh(z[i]) }; f = h[i]\n"
                            "g = grad(f, x)' i,j=100";
    cr_expect_lt(shown(recurrent, "flops"), INT64_C(10) * 5 * 100 * 100);
    const char *unnamed =
        "'h[i] = x[i]; repeat 10 { h[i] = tanh(sum(j: W[i,j] * h[j])) }; f = h[i]; g = grad(f, x)' i,j=100";
    cr_expect_lt(shown(unnamed, "flops"), INT64_C(10) * 5 * 100 * 100);
}

Test(cli_adjoints, a_reverse_block_names_what_it_lacks)
{
    shell_expect_refusal("hbltile show 'y = x; reverse up { y = 2 * y }'", 1, "has the label 'up'");
    shell_expect_refusal("hbltile show 'up: repeat 2 { y += x }; reverse up restore x { z = x }'", 1,
                         "does not write 'x'");
    shell_expect_refusal("hbltile show 'up: repeat 2 { y += x }; reverse up restore y, y { z = y }'", 1, "twice");
}
