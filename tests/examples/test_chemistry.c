/* The chemistry examples give water's known energies, and symmetric arrays behave as their page says. */
#include "cli/shell.h"

#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

SHELL_SUITE(chemistry);

static const char *run_on_water(const char *program, const char *inputs, const char *options)
{
    return shell_output(arena_format(
        &shell_arena, "hbltile run %s %s $(for x in %s; do echo --in $x=examples/water/$x.npy; done) --threads 1",
        program, options, inputs));
}

static double scalar_in(const char *report, const char *name)
{
    const char *line = strstr(report, arena_format(&shell_arena, "out  %s ", name));
    cr_assert(line, "%s", report);
    return strtod(strstr(line, "it is ") + strlen("it is "), NULL);
}

Test(chemistry, water_has_its_perturbation_energies)
{
    cr_expect_float_eq(scalar_in(run_on_water("examples/mp2.hbl", "Eo Ev Vvvoo", "--check"), "E2"), -0.04914964, 1e-7);
    const char *report = run_on_water("examples/mp3.hbl", "Eo Ev Voooo Vvoov Vvvoo Vvvvv", "--check");
    cr_expect_float_eq(scalar_in(report, "E2"), -0.04914964, 1e-7);
    cr_expect_float_eq(scalar_in(report, "E3"), -0.01418782, 1e-7);
}

Test(chemistry, sparse_integrals_give_the_same_energies)
{
    run_on_water("'V[a,b,i,j] = Vvvoo[a,b,i,j] * (abs(Vvvoo[a,b,i,j]) > 1e-10)'", "Vvvoo", "--out V=v.tns");
    const char *report = run_on_water("examples/mp3-sparse.hbl", "Eo Ev Voooo Vvoov Vvvvv", "--in Vvvoo=v.tns --check");
    shell_expect_words(report, "160 entries");
    cr_expect_float_eq(scalar_in(report, "E2"), -0.04914964, 1e-7);
    cr_expect_float_eq(scalar_in(report, "E3"), -0.01418782, 1e-7);
}

Test(chemistry, water_has_its_coupled_cluster_energy)
{
    const char *report = run_on_water("examples/ccsd.hbl", "Eo Ev Voooo Vooov Vvoov Vvovv Vvvoo Vvvvv", "--check");
    cr_expect_float_eq(scalar_in(report, "energy"), -0.07068009, 1e-7);
}

/* Spin orbitals 2p and 2p + 1 are orbital p, and the first five are occupied. */
Test(chemistry, the_transformed_integrals_give_the_same_energy)
{
    run_on_water("examples/four-index.hbl", "AO C", "--check --out MO=mo.npy");
    const char *report =
        run_on_water("'size i, j = 5; size a, b = 2; array MO[7,7,7,7]; E2 = MO[i,a+5,j,b+5] * (2 * MO[i,a+5,j,b+5] - "
                     "MO[i,b+5,j,a+5]) / (Eo[2*i] + Eo[2*j] - Ev[2*a] - Ev[2*b])'",
                     "Eo Ev", "--in MO=mo.npy");
    cr_expect_float_eq(scalar_in(report, "E2"), -0.04914964, 1e-7);
}

Test(chemistry, broken_promises_are_errors)
{
#define SQUARE "'size i, j = 7; array C[i,j] "
    shell_expect_refusal("hbltile run " SQUARE "symmetric(i,j); y[i] = C[i,j]' --in C=examples/water/C.npy", 1,
                         "the input 'C' is declared symmetric, but its element [");
    shell_expect_refusal("hbltile run " SQUARE "antisymmetric(i,j); C[i,j] = x[i] * x[j]; y[i] = C[i,j]' --check", 1,
                         "does not keep 'C' antisymmetric");
    static const char *const refused[][2] = {{"symmetric(i)", "two or more"},
                                             {"symmetric(i,k)", "'k' is not an axis"},
                                             {"symmetric(1,3)", "'3' is not an axis"},
                                             {"symmetric(i,1)", "twice"},
                                             {"symmetric((i,j), i)", "as many axes"},
                                             {"symmetric(i,j) antisymmetric(j,i)", "contradict"},
                                             {"; array D[i,3] symmetric(1,2)", "extents are 7 and 3"},
                                             {"; array D[i,i] symmetric(i,i)", "give their numbers"}};
    for (size_t k = 0; k < sizeof refused / sizeof *refused; k++)
        shell_expect_refusal(arena_format(&shell_arena, "hbltile show " SQUARE "%s; y = C[i,j]'", refused[k][0]), 1,
                             refused[k][1]);
}

Test(chemistry, emitted_code_packs_and_tests_its_arrays)
{
    shell_write_file("main.c", "int kernel(double *s, const double *a);\n"
                               "int main(void) {\n"
                               "    double s[9] = {1, 0, 0, 0, 1, 0, 0, 0, 1}, a[9] = {0, 1, 2, -1, 0, 3, -2, -3, 0};\n"
                               "    if (kernel(s, a) || s[0] != 1 || s[2] != 4 || s[6] != 4 || s[5] != 9)\n"
                               "        return 1;\n"
                               "    a[1] = 5;\n"
                               "    return kernel(s, a) != 4;\n"
                               "}\n");
    shell_output("hbltile emit 'size i, j = 3; array S[i,j] symmetric(i,j); array A[i,j] antisymmetric(i,j)\n"
                 "S[i,j] += A[i,j]^2' -o kernel.c && cc -Wall -Wextra -Werror -fopenmp main.c kernel.c -lm && ./a.out");
}
