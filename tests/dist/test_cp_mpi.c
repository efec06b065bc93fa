#include "cli/factor_files.h"
#include "dist/mpirun.h"

#include <criterion/criterion.h>
#include <string.h>

MPIRUN_SUITE(cp_mpi);

static void expect_plain_factors(int ranks, const char *file, const coo *t, int rank)
{
    const plain_model wanted = factor_files_prepare(t, rank, 3);
    json_t *answer = shell_json(arena_format(
        &shell_arena,
        "rm -rf got; mpirun -n %d hbltile cp %s --mpi --rank %d --sweeps 3 --tol 0 --init start --out got --json",
        ranks, file, rank));
    factor_files_expect("got", t, &wanted);
    cr_expect_float_eq(json_real_value(json_at(answer, "fit")), support_plain_fit(&shell_arena, t, &wanted), 1e-7);
    cr_expect_eq(json_array_size(json_at(answer, "ranks")), (size_t)ranks);
    cr_expect_eq(json_integer_at(answer, "ranks.0.sent_bytes") > 0, ranks > 1);
}

static void expect_any_count_to_work(const char *file)
{
    for (int ranks = 1; ranks <= 6; ranks++) {
        const int64_t shape[] = {13, 6 + 3 * ranks, 11, 4};
        const coo t = support_random_tensor(&shell_arena, &(uint64_t){(uint64_t)ranks}, 2 + ranks % 3, shape, 200);
        expect_plain_factors(ranks, file, &t, 1 + ranks % 5);
    }
    const coo fewer_than_ranks = support_random_tensor(&shell_arena, &(uint64_t){0}, 2, (const int64_t[]){2, 2}, 3);
    expect_plain_factors(5, file, &fewer_than_ranks, 1);
}

Test(cp_mpi, sparse_tensors_give_the_plain_factors)
{
    expect_any_count_to_work("x.tns");
}

Test(cp_mpi, dense_tensors_give_the_plain_factors)
{
    expect_any_count_to_work("x.npy");
}

Test(cp_mpi, ranks_agree_on_the_base_the_duplicates_and_the_seeded_start)
{
    shell_write_file("x.tns", "1 1 2 1\n2 3 1 2\n3 2 2 -3\n3 3 3 4\n2 1 1 5\n1 2 3 6\n1 1 2 7\n0 2 1 8\n");
    json_t *alone = shell_json("hbltile cp x.tns --rank 2 --sweeps 3 --json");
    json_t *shared = shell_json("mpirun -n 3 hbltile cp x.tns --rank 2 --sweeps 3 --json --mpi");
    cr_expect(json_integer_at(shared, "entries") == 7 && json_integer_at(shared, "shape.1") == 4);
    cr_expect_float_eq(json_real_value(json_at(shared, "fit")), json_real_value(json_at(alone, "fit")), 1e-9);
}

Test(cp_mpi, a_bad_line_on_one_rank_stops_all_with_one_message)
{
    shell_write_file("x.tns", "1 1 1\n2 2 2\n3 3 3\n4 4 4\n5 5 5\n6 x 6\n");
    const shell_result result = shell_run("mpirun -n 3 hbltile cp x.tns --rank 2 --mpi --out got");
    const char *message = strstr(result.err, "x.tns:6:");
    cr_expect(result.status && !*result.out && message && !strstr(message + 1, "x.tns:6:"), "%s", result.err);
    shell_output("test ! -e got");
}

static void expect_ranks_to_agree(const char *arguments, int ranks)
{
    const char *words = arena_format(&shell_arena, "hbltile %s --sweeps 3 --tol 0 --json", arguments);
    json_t *alone = shell_json(arena_format(&shell_arena, "%s --page alone.html", words));
    json_t *shared =
        shell_json(arena_format(&shell_arena, "mpirun -n %d %s --mpi --out got --page got.html", ranks, words));
    cr_expect_eq(json_integer_at(shared, "entries"), json_integer_at(alone, "entries"), "%s", arguments);
    cr_expect_float_eq(json_real_value(json_at(shared, "fit")), json_real_value(json_at(alone, "fit")), 1e-7, "%s",
                       arguments);
    cr_expect_eq(json_integer_at(shared, "columns.1.0.largest.0.row"),
                 json_integer_at(alone, "columns.1.0.largest.0.row"));
    shell_output("grep -q 'Mode 3' got.html; rm -r got got.html");
}

Test(cp_mpi, masks_losses_and_tucker_give_what_one_process_does)
{
    const int64_t shape[] = {9, 2, 11};
    const coo t = support_random_tensor(&shell_arena, &(uint64_t){1}, 3, shape, 150);
    factor_files_prepare(&t, 2, 1);
    shell_output("awk 'NF == 4 && $1 + 0 > 0 {print $1, $2, $3, 1}' x.tns | sort -u > ones.tns");
    expect_ranks_to_agree("cp x.npy --rank 2 --mask ones.tns", 3);
    expect_ranks_to_agree("cp x.tns --rank 2 --nonnegative", 2);
    expect_ranks_to_agree("cp ones.tns --rank 2 --loss poisson", 3);
    expect_ranks_to_agree("cp ones.tns --rank 1 --loss bernoulli --ridge 0.1", 2);
    expect_ranks_to_agree("tucker x.npy --ranks 3,2,4", 4);
    expect_ranks_to_agree("tucker x.tns --ranks 3,2,4", 3);
}
