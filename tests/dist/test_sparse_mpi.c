#include "dist/mpirun.h"
#include "exec/sparse/programs.h"
#include "support/random_program.h"

#include <criterion/criterion.h>

MPIRUN_SUITE(sparse_mpi);

/* Each start of the ranks is slow, so by default only some of the programs run. A grid makes small statements spread.
 */
Test(sparse_mpi, programs_agree_with_one_process)
{
    const seed_range seeds = support_seeds(8);
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        const char *statements = sparse_examples[(4 + 13 * seed) % (uint64_t)sparse_example_count][0];
        const int ranks = 2 + (int)(seed / 2 % 3);
        shell_write_file("p.hbl", arena_format(&shell_arena, "%s\n%s",
                                               sparse_declarations(statements, 12, 2, seed % 2 ? 4 : 40), statements));
        const char *grid = arena_format(&shell_arena, "--grid %c=%d", seed % 4 < 2 ? 'i' : 'j', ranks);
        const shell_result ran = shell_run(arena_format(
            &shell_arena, "HBLTILE_COMPILE=auto mpirun -n %d hbltile run p.hbl --mpi --threads 1 --check --repeat 2 %s",
            ranks, grid));
        cr_expect_eq(ran.status, 0, "seed %d: %s\n%s", (int)seed, statements, ran.err);
    }
}

Test(sparse_mpi, files_are_read_and_written_in_parts)
{
    shell_output(
        "awk 'BEGIN { for (e = 0; e < 3000; e++) print e * e % 90001 + 1, e * 7 % 50 * 1800 + 1, e % 9 }' > x.tns;"
        "echo 'C[i,j] = X[i,k] * X[j,k]; y[i] = C[i,j]; output C, y' > p.hbl;"
        "hbltile run p.hbl --in X=x.tns --out C=c1.tns --out y=y1.tns");
    json_t *report =
        shell_json("mpirun -n 3 hbltile run p.hbl --mpi --in X=x.tns --out C=c3.tns --out y=y3.tns --json");
    cr_expect(json_is_null(json_at(report, "nests.0.lower_bound_bytes")));
    cr_expect_lt(json_integer_at(report, "held_bytes"), 1 << 24);
    shell_output("for x in c y; do grep -v '#' ${x}1.tns > one; grep -v '#' ${x}3.tns | cmp - one || exit 1; done");
    const shell_result bad =
        shell_run("echo '1 x 2' >> x.tns; mpirun -n 3 hbltile run p.hbl --mpi --in X=x.tns --out C=c.tns");
    cr_expect_neq(bad.status, 0);
    shell_expect_words(bad.err, "x.tns:3001");
    shell_output("test ! -e c.tns");
}

Test(sparse_mpi, files_have_the_index_base_that_is_asked_for)
{
    shell_write_file("zero.tns", "0 1 5\n1 1 2\n2 2 1\n");
    shell_write_file("open.tns", "1 1 10\n2 2 3\n");
    json_t *report = shell_json("mpirun -n 2 hbltile run 'C[i,j] = A[i,j] * B[i,j]' --mpi --in A=zero.tns "
                                "--in B=open.tns --out C=c.tns --index-base 0 --check --json");
    cr_expect_eq(json_integer_at(report, "index_base.B"), 0);
    cr_expect_str_eq(shell_read_file("c.tns"), "# hbltile 1 shape 3 3\n# coordinates start at 0\n1 1 20\n2 2 3\n");
}

Test(sparse_mpi, water_has_its_third_order_energy)
{
    json_t *report = shell_json(
        "mpirun -n 4 hbltile run examples/mp3-sparse.hbl --mpi --grid i=2,j=2 --json $(for x in Eo Ev Voooo Vvoov "
        "Vvvoo Vvvvv; do echo --in $x=examples/water/$x.npy; done)");
    cr_expect_float_eq(json_real_value(json_at(report, "scalars.E3")), -0.01418782, 1e-7);
}
