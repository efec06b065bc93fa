/* The algorithms in `examples` reach known answers, through the public API. */
#include "cli/shell.h"
#include "hbltile.h"
#include "support/evaluate.h"

#include <criterion/criterion.h>
#include <math.h>
#include <string.h>

SHELL_SUITE(examples);

enum { I = 7, J = 6, K = 5, RANK = 3, MAX_ARRAYS = 4 };

typedef struct {
    const char *name, *value;
} size;

/* Sizes end with a zeroed one. The inputs are in byte order of their names. Returns the outputs. */
static double **run(const char *name, const size *sizes, const void *const *inputs)
{
    const char *source = shell_read_file(arena_format(&shell_arena, "examples/%s.hbl", name));
    hbltile_diag diag;
    hbltile_options *options;
    hbltile_program *program;
    hbltile_kernel *kernel;
    cr_assert(!hbltile_options_new(&options, &diag) && !hbltile_options_set(options, "threads", "1", &diag));
    for (; sizes->name; sizes++)
        cr_assert(!hbltile_options_set_size(options, sizes->name, sizes->value, &diag), "%s", diag.message);
    cr_assert(!hbltile_program_parse(&program, source, strlen(source), options, &diag), "%s", diag.message);
    cr_assert(!hbltile_kernel_compile(&kernel, program, options, &diag), "%s", diag.message);
    double **results = ARENA_NEW(&shell_arena, double *, MAX_ARRAYS);
    void *outputs[MAX_ARRAYS];
    for (int o = 0; hbltile_program_output(program, o); o++)
        outputs[o] = results[o] = arena_alloc(&shell_arena, (size_t)hbltile_program_output(program, o)->bytes, 1);
    cr_assert(!hbltile_kernel_run(kernel, inputs, outputs, &diag), "%s", diag.message);
    hbltile_kernel_free(kernel);
    hbltile_program_free(program);
    hbltile_options_free(options);
    return results;
}

static double *random_numbers(const char *name, int count)
{
    const int64_t extent = count;
    return support_random_array(&shell_arena, &(array){.name = name, .rank = 1, .shape = &extent, .type = DTYPE_F64},
                                1);
}

static double *moved(const double *from, const char *name, int count)
{
    double *to = random_numbers(name, count);
    for (int at = 0; at < count; at++)
        to[at] = from[at] + 0.3 * to[at];
    return to;
}

/* A Tucker model; without a core, a CP model. */
static double *model(const double *core, const double *a, const double *b, const double *c)
{
    double *x = ARENA_NEW(&shell_arena, double, I *J *K);
    for (int at = 0; at < I * J * K; at++)
        for (int term = 0; term < RANK * RANK * RANK; term++) {
            int i = at / (J * K), j = at / K % J, k = at % K;
            int p = term / (RANK * RANK), q = term / RANK % RANK, r = term % RANK;
            x[at] += (core ? core[term] : p == q && q == r) * a[i * RANK + p] * b[j * RANK + q] * c[k * RANK + r];
        }
    return x;
}

static void expect_close(const double *got, const double *wanted, double tolerance)
{
    for (int at = 0; at < I * J * K; at++)
        cr_assert(fabs(got[at] - wanted[at]) <= tolerance, "element %d is %g, not %g", at, got[at], wanted[at]);
}

static void expect_cp_recovery(const char *name, size effort)
{
    const double *a = random_numbers("A", I * RANK), *b = random_numbers("B", J * RANK);
    const double *c = random_numbers("C", K * RANK), *x = model(NULL, a, b, c);
    double **found =
        run(name, (size[]){{"i", "7"}, {"j", "6"}, {"k", "5"}, {"r", "3"}, effort, {0}},
            (const void *[]){moved(a, "dA", I * RANK), moved(b, "dB", J * RANK), moved(c, "dC", K * RANK), x});
    expect_close(model(NULL, found[0], found[1], found[2]), x, 1e-8);
}

Test(examples, alternating_least_squares_recovers_a_cp_model)
{
    expect_cp_recovery("cp-als", (size){"sweeps", "200"});
}

Test(examples, gauss_newton_recovers_it_in_few_steps)
{
    expect_cp_recovery("cp-gauss-newton", (size){"steps", "10"});
}

Test(examples, orthogonal_iteration_recovers_a_tucker_model)
{
    const double *x = model(random_numbers("core", RANK * RANK * RANK), random_numbers("A", I * RANK),
                            random_numbers("B", J * RANK), random_numbers("C", K * RANK));
    double **found =
        run("tucker-hooi", (size[]){{"i", "7"}, {"j", "6"}, {"k", "5"}, {"p", "3"}, {"q", "3"}, {"r", "3"}, {0}},
            (const void *[]){random_numbers("V", J * RANK), random_numbers("W", K * RANK), x});
    expect_close(model(found[0], found[1], found[2], found[3]), x, 1e-12);
}

Test(examples, dmrg_finds_the_ground_state_of_the_heisenberg_chain)
{
    cr_expect_float_eq(run("dmrg", (size[]){{"bond", "16"}, {0}}, NULL)[0][0], -4.258035207283, 1e-8);
}

Test(examples, dmrg_finds_the_ground_state_of_the_critical_ising_chain)
{
    const size ising[] = {{"sites", "16"}, {"xy", "0"}, {"zz", "-4"}, {"field", "-2"}, {"bond", "12"}, {0}};
    cr_expect_float_eq(run("dmrg", ising, NULL)[0][0], -20.016387900485, 1e-8);
}

Test(examples, descent_through_a_steady_state_finds_the_heating)
{
    const double *costs = run("steady-state", (size[]){{"side", "12"}, {0}}, NULL)[0];
    cr_expect_float_eq(costs[59], 14.37632, 1e-3); /* the least that SciPy's least_squares finds */
}

Test(examples, inversion_finds_the_wave_speed)
{
    double **found = run("wave-inversion", (size[]){{"side", "16"}, {"step", "30"}, {"rate", "0.004"}, {0}}, NULL);
    cr_expect_lt(found[0][29], found[0][0] / 20);
    cr_expect_lt(*found[1], 0.7);
}

/* The source is at the middle of the line of receivers, and a step reaches 4 cells. */
Test(examples, the_wave_spreads_evenly_from_its_source)
{
    enum { SIDE = 40, STEPS = 44, MIDDLE = SIDE / 2 };
    const double *heard = run("wave-3d", (size[]){{"side", "40"}, {"t", "44"}, {0}}, NULL)[0];
    const double *last = heard + (ptrdiff_t)(STEPS - 1) * SIDE;
    cr_expect_gt(fabs(last[MIDDLE]), 1e-3);
    for (int distance = 1; distance < 6; distance++)
        cr_expect_float_eq(last[MIDDLE - distance], last[MIDDLE + distance], 1e-6);
    cr_expect_eq(heard[MIDDLE], 0);
    cr_expect_eq(heard[SIDE + MIDDLE + 1], 0);
    cr_expect_neq(heard[SIDE + MIDDLE], 0);
}

Test(examples, the_network_learns)
{
    const double *losses =
        run("cnn", (size[]){{"n", "4"}, {"h", "8"}, {"w", "8"}, {"p", "4"}, {"q", "4"}, {"k", "3"}, {0}}, NULL)[0];
    cr_expect_float_eq(losses[0], log(2), 1e-12);
    cr_expect_lt(losses[39], losses[0] / 4);
}

Test(examples, squaring_finds_the_distances_of_floyd_and_warshall)
{
    enum { N = 40 };
    double *edges = random_numbers("W", N * N), *wanted = ARENA_NEW(&shell_arena, double, N *N);
    for (int at = 0; at < N * N; at++) {
        edges[at] = edges[at] > 0.9 ? floor(100 * edges[at]) - 89 : INFINITY;
        wanted[at] = at / N == at % N ? 0 : edges[at];
    }
    for (int k = 0; k < N; k++)
        for (int at = 0; at < N * N; at++)
            wanted[at] = fmin(wanted[at], wanted[at / N * N + k] + wanted[k * N + at % N]);
    const double *got = run("shortest-paths", (size[]){{"n", "40"}, {0}}, (const void *[]){edges})[0];
    for (int at = 0; at < N * N; at++)
        cr_assert(got[at] == wanted[at], "distance %d is %g, not %g", at, got[at], wanted[at]);
}
