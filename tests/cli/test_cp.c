#include "cli/factor_files.h"
#include "cli/shell.h"

#include <criterion/criterion.h>

SHELL_SUITE(cli_cp);

#define FROM_START "--rank 3 --tol 0 --init start"

static coo tensor(void)
{
    return support_random_tensor(&shell_arena, &(uint64_t){0}, 4, (const int64_t[]){7, 30, 5, 11}, 150);
}

Test(cli_cp, both_kinds_of_file_give_the_plain_factors)
{
    const coo t = tensor();
    const plain_model wanted = factor_files_prepare(&t, 3, 4);
    json_t *answer = shell_json("hbltile cp x.tns " FROM_START " --sweeps 4 --out new/sparse --json");
    cr_expect_float_eq(json_real_value(json_at(answer, "fit")), support_plain_fit(&shell_arena, &t, &wanted), 1e-10);
    cr_expect(json_integer_at(answer, "sweeps") == 4 && json_integer_at(answer, "entries") == t.count);
    factor_files_expect("new/sparse", &t, &wanted);
    shell_expect_words(shell_output("hbltile cp x.npy " FROM_START " --sweeps 4 --out dense/"), "after 4 sweeps");
    factor_files_expect("dense", &t, &wanted);
    shell_output("cat x.tns | hbltile cp - " FROM_START " --sweeps 4 --out piped");
    factor_files_expect("piped", &t, &wanted);
}

Test(cli_cp, a_run_goes_on_from_its_own_results)
{
    const coo t = tensor();
    const plain_model wanted = factor_files_prepare(&t, 3, 4);
    shell_output("for half in 1 2; do hbltile cp x.tns " FROM_START " --sweeps 2 --out start || exit; done");
    factor_files_expect("start", &t, &wanted);
}

Test(cli_cp, a_factor_left_from_a_higher_order_gets_a_note)
{
    shell_expect_words(shell_output("echo 1 2 3 4.5 | hbltile cp - --rank 1 --out old > /dev/null && "
                                    "echo 1 2 4.5 | hbltile cp - --rank 1 --out old 2>&1"),
                       "also has mode3.npy");
}

Test(cli_cp, the_seeded_start_does_not_underflow_at_the_highest_order)
{
    json_t *answer = shell_json("for step in $(seq 16); do seq -s ' ' $step $((step + 1024)); done | "
                                "hbltile cp - --rank 1 --sweeps 3 --memory 0 --json");
    cr_expect_gt(json_real_value(json_at(answer, "fit")), 0.03); /* one of 16 entries of about one size */
}

Test(cli_cp, empty_slices_cost_nothing)
{
    shell_write_file("x.tns", "1 1 1 3\n2000000000 1 2000000000 4\n");
    json_t *answer = shell_json("hbltile cp x.tns --rank 2 --json");
    cr_expect(json_integer_at(answer, "shape.2") == 2000000000 && json_real_value(json_at(answer, "fit")) > 0.999);
}

Test(cli_cp, explain_times_the_candidates_within_the_limit)
{
    const coo t = tensor();
    factor_files_prepare(&t, 3, 0);
    size_t k, past = 0;
    json_t *plan;
    json_array_foreach (json_at(shell_json("hbltile cp x.tns --rank 3 --memory 0 --explain --json"), "candidates"), k,
                        plan) {
        const bool fits = json_integer_at(plan, "memory_bytes") == 0;
        cr_expect(json_is_true(json_at(plan, "fits")) == fits && !json_object_get(plan, "measured_seconds") == !fits);
        cr_expect_gt(json_real_value(json_at(plan, "predicted_seconds")), 0);
        past += !fits;
    }
    cr_expect(past > 0 && past < k);
    shell_expect_words(shell_output("hbltile cp x.tns --rank 3 --explain"), "2 groups");
    shell_expect_words(shell_output("hbltile cp x.npy --rank 3 --explain"), "Y[y,r] = X[");
}

Test(cli_cp, a_failure_names_its_cause_and_replaces_no_factor)
{
    const coo t = tensor();
    factor_files_prepare(&t, 3, 0);
    shell_expect_refusal("hbltile cp x.tns", 2, "--rank 16");
    shell_expect_refusal("hbltile cp x.tns " FROM_START " --seed 1", 2, "does not go with --init");
    shell_expect_refusal("hbltile cp x.tns --rank 4 --init start", 1, "start/mode1.npy is 7 x 3, but");
    shell_expect_refusal("hbltile cp x.tns --rank 3 --init absent", 1, "absent/mode1.npy");
    shell_expect_refusal("hbltile cp x.tns --rank 3 --out x.npy", 1, "x.npy");
    shell_expect_refusal("printf '1 1 1\\n2 2 nan\\n' >bad.tns; hbltile cp bad.tns --rank 1 --out unmade", 1,
                         "bad.tns:2:");
    shell_output("mkdir -p old/mode3.npy; echo kept >old/mode1.npy");
    shell_expect_refusal("hbltile cp x.tns --rank 3 --out old --json", 1, "old/mode3.npy");
    cr_expect_str_eq(shell_output("test ! -e unmade && ls -A old && cat old/mode1.npy"),
                     "mode1.npy\nmode3.npy\nkept\n");
}

Test(cli_cp, the_page_has_the_largest_rows_as_the_file_counts_them)
{
    shell_write_file("<b>.tns", "7 2 1 3\n7 3 1 4\n");
    shell_output(
        "hbltile cp '<b>.tns' --rank 1 --page cp.html && grep -q '>7 <small>' cp.html && ! grep -q '<b>.tns' cp.html");
    shell_output("hbltile tucker '<b>.tns' --ranks 1,1,1 --out got --page tucker.html && test -s got/core.npy");
    shell_output("grep -q '<td>5</td>' tucker.html");
    cr_expect(shell_run("hbltile cp '<b>.tns' --rank 1 --page '<b>.tns'").status);
    cr_expect(shell_run("hbltile cp x.npy --rank 1 --mask '<b>.tns' --page '<b>.tns'").status == 2);
}
