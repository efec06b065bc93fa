/* `run --mpi` and `calibrate --mpi` as users start them. */
#include "dist/mpirun.h"

#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

MPIRUN_SUITE(run_mpi);

#define WATER(names) " $(for x in " names "; do echo --in $x=examples/water/$x.npy; done)"

static json_t *run_on(int ranks, const char *arguments)
{
    return shell_json(arena_format(&shell_arena, "mpirun -n %d hbltile run %s --mpi --json", ranks, arguments));
}

static double number_at(json_t *root, const char *path)
{
    return json_number_value(json_at(root, path));
}

static void expect_one_error(const char *script, const char *words)
{
    const shell_result result = shell_run(script);
    const char *first = strstr(result.err, "error: ");
    cr_expect(result.status == 1 && !*result.out && first && !strstr(first + 1, "error: ") && strstr(first, words),
              "%s\nshould say \"%s\" once, but ended with %d:\n%s%s", script, words, result.status, result.out,
              result.err);
}

Test(run_mpi, water_has_its_energies_on_4_ranks)
{
    cr_expect_float_eq(number_at(run_on(4, "examples/mp2.hbl" WATER("Eo Ev Vvvoo")), "scalars.E2"), -0.04914964, 1e-7);
    json_t *mp3 = run_on(4, "examples/mp3.hbl" WATER("Eo Ev Voooo Vvoov Vvvoo Vvvvv"));
    cr_expect_float_eq(number_at(mp3, "scalars.E3"), -0.01418782, 1e-7);
    json_t *ccsd = run_on(4, "examples/ccsd.hbl" WATER("Eo Ev Voooo Vooov Vvoov Vvovv Vvvoo Vvvvv"));
    cr_expect_float_eq(number_at(ccsd, "scalars.energy"), -0.07068009, 1e-7);
}

Test(run_mpi, a_derivative_of_a_fixed_point_starts_warm_as_it_does_without_ranks)
{
    shell_write_file("solve.hbl",
                     "size i, j = 5; size t = 8; z[i] = 0; total[i] = 0\n"
                     "for t { detach z\n"
                     "fixpoint z tol 1e-11 { z[i] = tanh(0.1 * sum(j: W[i,j] * z[j]) + 0.7 * z[i] + 0.1 * x[i]) }\n"
                     "f = z[i]^2; g = grad(f, x); total[i] += g[i] }\n"
                     "output total\n");
    const double cold = number_at(shell_json("hbltile run solve.hbl --no-optimize --json"), "derivative_rounds");
    cr_expect_lt(3 * number_at(run_on(2, "solve.hbl --check"), "derivative_rounds"), cold);
}

Test(run_mpi, shortest_paths_are_the_same_file_as_without_ranks)
{
    shell_output("hbltile run 'size i, j = 150; W[i,j] = 1.01 + sin(value(i) * value(j + 1))' --out W=w.npy\n"
                 "hbltile run examples/shortest-paths.hbl n=150 --in W=w.npy --out D=alone.npy");
    json_t *report = run_on(4, "examples/shortest-paths.hbl n=150 --in W=w.npy --out D=spread.npy");
    cr_expect_gt(json_integer_at(report, "ranks.3.received_bytes"), 0);
    shell_output("cmp alone.npy spread.npy");
}

/* The caches are so small that each rank also tiles the passes between two exchanges. */
Test(run_mpi, stencils_with_deep_halos_give_the_same_files_as_without_ranks)
{
    shell_output("echo 'size i = 901; size j = 37; size t = 45; array u[i,j] pad 0; u[i,j] = sin(value(i + 3*j));"
                 "s[t] = cos(value(t)); for t { u[i,j] = 0.3 * (u[i-2,j] + u[i+1,j] + u[i,j-1]); u[299,5] += s[t];"
                 "R[t,j] = u[602,j] }' > loop.hbl; hbltile run loop.hbl --out u=u.npy --out R=r.npy\n"
                 "export HWLOC_SYNTHETIC='l3:1(size=65536) l2:1(size=8192) l1d:1(size=4096) core:1 pu:1'\n"
                 "mpirun -n 3 hbltile run loop.hbl --mpi --out u=u3.npy --out R=r3.npy\n"
                 "cmp u.npy u3.npy && cmp r.npy r3.npy");
}

Test(run_mpi, a_product_moves_just_the_bound_on_a_grid_that_attains_it)
{
    json_t *report = run_on(4, MATMUL " i,j=256 k=64 --grid i=2,j=2 --check");
    const int64_t bytes = INT64_C(2) * 64 * 64 * 8;
    cr_expect_eq(json_integer_at(report, "nests.0.moved_bytes"), bytes);
    cr_expect_eq(json_integer_at(report, "nests.0.lower_bound_bytes"), bytes);
    for (int rank = 0; rank < 4; rank++) {
        cr_expect_eq(json_integer_at(report, arena_format(&shell_arena, "ranks.%d.sent_bytes", rank)), bytes);
        cr_expect_eq(json_integer_at(report, arena_format(&shell_arena, "ranks.%d.received_bytes", rank)), bytes);
    }
    cr_expect_lt(number_at(report, "error"), 1e-13);
}

Test(run_mpi, memory_is_kept_to_by_panels_and_by_fewer_snapshots)
{
    json_t *product = run_on(4, MATMUL " i,j,k=256 --memory 500KiB --check");
    cr_expect_leq(json_integer_at(product, "held_bytes"), 500 << 10);
    cr_expect_gt(json_object_size(json_at(product, "nests.0.panels")), 0);
#define WAVE                                                                                                           \
    "'size i = 30000; array u[i] pad 0; u[i] = x[i]; repeat 30 { u[i] = sin(u[i-1]) - u[i+1] / 2 }; loss = u[i]^2; "   \
    "g = grad(loss, x)' --check"
    json_t *ample = run_on(3, WAVE), *tight = run_on(3, WAVE " --memory 1200KiB");
    cr_expect_gt(json_integer_at(tight, "ranks.1.sent_bytes"), 0);
    cr_expect_leq(json_integer_at(tight, "held_bytes"), 1200 << 10);
    cr_expect_gt(json_integer_at(tight, "forward_steps"), json_integer_at(ample, "forward_steps"));
}

Test(run_mpi, a_gradient_that_does_not_fit_recomputes)
{
    const char *program = "size n = 1000; size i, j = 16; h0[n,i] = x[n,i] - 0.5";
    for (int layer = 0; layer < 8; layer++)
        program =
            arena_format(&shell_arena, "%s; h%d[n,i] = sin(sum(j: h%d[n,j] * W[j,i]) / 4)", program, layer + 1, layer);
    json_t *report = run_on(
        2, arena_format(&shell_arena, "'%s; loss = h8[n,i]^2; g = grad(loss, W)' --memory 700KiB --check", program));
    cr_expect_leq(json_integer_at(report, "held_bytes"), 700 << 10); /* the sines and their arguments take 1,000 KiB */
    cr_expect_lt(number_at(report, "error"), 1e-12);
}

Test(run_mpi, symmetric_arrays_are_packed_and_random_ones_are_as_without_ranks)
{
#define LADDER                                                                                                         \
    "'size a, b, e, f = 21; size i, j = 9; array V[a,b,e,f] antisymmetric(a,b) antisymmetric(e,f)\n"                   \
    "array T[e,f,i,j] antisymmetric(e,f) antisymmetric(i,j); Z[a,b,i,j] = V[a,b,e,f] * T[e,f,i,j]\n"                   \
    "E = Z[a,b,i,j]^2; output Z, E'"
    json_t *report = run_on(3, LADDER " --check");
    json_at(report, "nests.0.grid.a~b");
    const char *alone = shell_output("hbltile run " LADDER);
    cr_expect_float_eq(number_at(report, "scalars.E") / strtod(strstr(alone, "it is ") + strlen("it is "), NULL), 1,
                       1e-12);
}

Test(run_mpi, an_error_on_any_rank_is_said_once_and_leaves_the_outputs_alone)
{
    shell_output("hbltile run 'size i, j = 300; S[i,j] = value(i + j); S[299,298] = 0' --out S=s.npy\n"
                 "hbltile run 'size n = 3000; size i, j = 4; G[n,i,j] = (value(i) == value(j)) * value(n - 2999)' "
                 "--out G=g.npy\n"
                 "hbltile run 'array S[300,300]; H[i,j] = S[i,j]; H[0,0] = 1e30' --in S=s.npy --out H=h.npy\n"
                 "head -c 500000 s.npy >short.npy; echo old >y.npy; ls >before");
    static const char *const cases[][2] = {
        {"'y[i] = S[i,j]' --in S=missing.npy", "missing.npy"},
        {"'y[i] = S[i,j]' --in S=short.npy", "short.npy"},
        {"'y[i] = S[i,j' --in S=s.npy", "]"},
        {"'array S[300,300] symmetric(1,2); y[i] = S[i,j]' --in S=s.npy", "declared symmetric, but its element [29"},
        {"'array S[300,300] symmetric(1,2); y[i] = S[i,j]' --in S=h.npy", "declared symmetric, but its element [29"},
        {"'b[n,i] = G[n,i,j] + 1; y[n,j] = solve(G[n,i,j], b[n,i])' --in G=g.npy",
         "matrix 2999 (from 0) of the batch is singular"},
        {"'y[i] = S[i,j]; fixpoint y tol 1e-9 { y[i] = y[i]^2 - y[i] }' --in S=s.npy", "does not converge"},
        {"'y[i] = S[i,j]' --in S=s.npy --memory 100KiB", "a rank needs"},
        {"'y[i] = S[i,j]; z = y[i]' --in S=s.npy --out z=/dev/null", "not a regular file"}};
    for (size_t k = 0; k < sizeof cases / sizeof *cases; k++)
        expect_one_error(arena_format(&shell_arena, "mpirun -n 3 hbltile run %s --out y=y.npy --mpi", cases[k][0]),
                         cases[k][1]);
    expect_one_error("mpirun -n 2 hbltile run 'y[i] = S[i,j]' --in S=s.npy --out y=y.npy --mpi : "
                     "-n 1 hbltile run 'y[i] = S[i,j]' --in S=missing.npy --out y=y.npy --mpi",
                     "on rank 2");
    expect_one_error("mpirun -n 1 hbltile run " MATMUL " i,j,k=9 --mpi : -n 1 hbltile run " MATMUL " i,j,k=8 --mpi",
                     "the ranks differ");
    cr_expect_str_eq(shell_read_file("y.npy"), "old\n");
    cr_expect_str_eq(shell_output("ls -A | grep -vxFf before | grep -vx -e cache -e .out -e .err; true"), "");
}

Test(run_mpi, calibrate_fits_the_network_in_a_file_of_its_own)
{
    const char *model = "hbltile show " MATMUL " i,j,k=4096 --ranks 64 --json";
    const double usual = number_at(shell_json(model), "parallel.modelled_seconds");
    json_t *fit = shell_json("mpirun -n 2 hbltile calibrate --mpi --tune 0.1 --json");
    cr_expect_gt(number_at(fit, "seconds.message"), 0);
    cr_expect_gt(number_at(fit, "seconds.network_byte"), 0);
    json_t *saved = shell_json("cat cache/tuning/*");
    cr_expect_float_eq(number_at(saved, "seconds.message") / number_at(fit, "seconds.message"), 1, 1e-3);
    cr_expect_eq(json_integer_at(saved, "version"), 1);
    cr_expect_neq(number_at(shell_json(model), "parallel.modelled_seconds"), usual);
    shell_output("sed -i 's/\"message\": *[^,]*/\"message\": -1/' cache/tuning/*");
    cr_expect_eq(number_at(shell_json(model), "parallel.modelled_seconds"), usual);
    shell_write_file("first.json", "{\"format\": \"network\", \"version\": 1, \"seconds\": {\"message\": 1e-6, "
                                   "\"network_byte\": 1e-3, \"memory_byte\": 1e-10}}");
    shell_output("cp first.json cache/tuning/*");
    cr_expect_gt(number_at(shell_json(model), "parallel.modelled_seconds"), 100 * usual);
    shell_expect_refusal("hbltile calibrate --mpi", 1, "two ranks or more");
}

/* MPICH's mpiexec sets this, and Open MPI does not look at it. */
Test(run_mpi, the_launcher_of_another_mpi_is_refused)
{
    shell_expect_refusal("PMI_SIZE=2 hbltile run " MATMUL " i,j,k=4 --mpi", 1, "started 2 processes (PMI_SIZE)");
}
