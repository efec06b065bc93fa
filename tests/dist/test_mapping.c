/* The choices of the model, through `show --ranks`, which needs no MPI. */
#include "cli/shell.h"

#include <criterion/criterion.h>
#include <string.h>

SHELL_SUITE(mapping);

static json_t *mapping_of(const char *arguments)
{
    return json_at(shell_json(arena_format(&shell_arena, "hbltile show %s --json", arguments)), "parallel");
}

static double number_at(json_t *root, const char *path)
{
    return json_number_value(json_at(root, path));
}

Test(mapping, products_move_little_more_than_the_bound_on_any_count_of_ranks)
{
    static const char *const shapes[] = {"i,j,k=8192", "i,j=16384 k=256", "i=1048576 j,k=256", "i,j=256 k=1048576"};
    static const int counts[] = {4, 8, 12, 16, 512};
    for (size_t s = 0; s < sizeof shapes / sizeof *shapes; s++)
        for (size_t c = 0; c < sizeof counts / sizeof *counts; c++) {
            json_t *m = mapping_of(arena_format(&shell_arena, MATMUL " %s --ranks %d", shapes[s], counts[c]));
            const double ratio = number_at(m, "nests.0.moved_bytes") / number_at(m, "nests.0.lower_bound_bytes");
            cr_expect(ratio > 0.999 && ratio <= 1.25, "%s on %d ranks: %g", shapes[s], counts[c], ratio);
        }
}

Test(mapping, a_million_ranks_get_a_cube)
{
    json_t *m = mapping_of(MATMUL " i,j,k=1000000 --ranks 1000000");
    cr_expect_leq(number_at(m, "nests.0.moved_bytes"), 1.25 * number_at(m, "nests.0.lower_bound_bytes"));
    cr_expect_eq(json_integer_at(m, "nests.0.grid.i") * json_integer_at(m, "nests.0.grid.j") *
                     json_integer_at(m, "nests.0.grid.k"),
                 1000000);
}

Test(mapping, a_chain_leaves_its_arrays_where_they_are)
{
    json_t *m = mapping_of("'H[n,j] = X[n,i] * W[i,j]; Y[n,j] = tanh(H[n,j]); Z[n,j] = Y[n,j] * H[n,j]; output Y, Z' "
                           "n=100000 i,j=128 --ranks 6");
    cr_expect_eq(json_integer_at(m, "nests.0.grid.n"), 6);
    cr_expect_eq(json_integer_at(m, "nests.1.moved_bytes"), 0);
    cr_expect_eq(json_integer_at(m, "nests.2.moved_bytes"), 0);
}

Test(mapping, a_triangle_is_dealt_out_and_takes_half_the_time)
{
    json_t *half = mapping_of("'C[i,j] = A[i,k] * B[j,k] where j <= i' i,j=16384 k=2048 --ranks 16");
    json_t *whole = mapping_of("'C[i,j] = A[i,k] * B[j,k]' i,j=16384 k=2048 --ranks 16");
    cr_expect_gt(json_array_size(json_at(half, "nests.0.cyclic")), 0);
    cr_expect_null(json_object_get(json_at(whole, "nests.0"), "cyclic"));
    cr_expect_lt(number_at(half, "modelled_seconds"), 0.6 * number_at(whole, "modelled_seconds"));
}

Test(mapping, less_memory_costs_panels_and_then_is_refused)
{
    json_t *ample = mapping_of(MATMUL " i,j,k=32768 --ranks 512");
    json_t *tight = mapping_of(MATMUL " i,j,k=32768 --ranks 512 --memory 64MiB");
    cr_expect_null(json_object_get(json_at(ample, "nests.0"), "panels"));
    cr_expect_gt(json_object_size(json_at(tight, "nests.0.panels")), 0);
    cr_expect_gt(number_at(tight, "nests.0.moved_bytes"), number_at(ample, "nests.0.moved_bytes"));
    cr_expect_geq(number_at(tight, "nests.0.moved_bytes"), number_at(tight, "nests.0.lower_bound_bytes"));
    shell_expect_refusal("hbltile show " MATMUL " i,j,k=32768 --ranks 512 --memory 40MiB", 1, "a rank needs about 48");
}

Test(mapping, a_build_without_mpi_says_so_and_does_the_rest)
{
    shell_output("cp -P '" BUILD_FOLDER "/hbltile' '" BUILD_FOLDER "'/libhbltile.so '" BUILD_FOLDER
                 "'/libhbltile.so.*[0-9] .");
    shell_expect_refusal("./hbltile run " MATMUL " i,j,k=3 --mpi", 1, "this build has no MPI");
    shell_expect_words(shell_output("./hbltile run " MATMUL " i,j,k=3 --check"), "check passed");
    shell_expect_words(shell_output("./hbltile show " MATMUL " i,j,k=3000 --ranks 8"), "This is a model");
    cr_expect_null(strstr(shell_output("ldd ./hbltile"), "libmpi"));
}
