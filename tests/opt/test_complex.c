/* Complex programs through the C library, against C's complex numbers. python/tests/test_complex.py has the rest. */
#include "base/random.h"
#include "cli/shell.h"
#include "hbltile.h"

#include <complex.h>
#include <criterion/criterion.h>
#include <string.h>

SHELL_SUITE(complex_numbers);

enum { ORDER = 20 }; /* as a real matrix, past the size at which LAPACK takes over */

typedef struct {
    hbltile_program *program;
    hbltile_kernel *kernel;
} compiled;

static compiled compile(const char *source, const char *policy)
{
    compiled made;
    hbltile_options *options;
    hbltile_diag diag;
    cr_assert(!hbltile_options_new(&options, &diag) && !hbltile_options_set(options, "dtype", "c128", &diag) &&
                  !hbltile_options_set(options, "compile", policy, &diag) &&
                  !hbltile_program_parse(&made.program, source, strlen(source), options, &diag) &&
                  !hbltile_kernel_compile(&made.kernel, made.program, options, &diag),
              "%s", diag.message);
    hbltile_options_free(options);
    return made;
}

static void release(compiled c)
{
    hbltile_kernel_free(c.kernel);
    hbltile_program_free(c.program);
}

static void fill(double complex *z, int count, uint64_t seed)
{
    for (int k = 0; k < count; k++) {
        z[k] = random_unit(&seed);
        z[k] += I * random_unit(&seed);
    }
}

Test(complex_numbers, strided_buffers_hold_whole_numbers)
{
    static double complex a[ORDER][ORDER], c[ORDER][ORDER];
    fill(*a, ORDER * ORDER, 1);
    const compiled product = compile("size i, j, k = 20; C[i,j] = A[i,k] * conj(A[k,j])", "always");
    const hbltile_array *input = hbltile_program_input(product.program, 0);
    cr_expect(strcmp(input->dtype, "c128") == 0 && input->rank == 2 && input->bytes == sizeof a);

    /* What the output held must not show, though it is not cleared first. */
    memset(c, 0xff, sizeof c);
    const int64_t *const transposed[] = {(const int64_t[]){sizeof **a, sizeof *a}};
    hbltile_diag diag;
    cr_assert(!hbltile_kernel_run_strided(product.kernel, (const void *[]){a}, transposed, (void *[]){c}, NULL, &diag),
              "%s", diag.message);
    for (int i = 0; i < ORDER; i++)
        for (int j = 0; j < ORDER; j++) {
            double complex wanted = 0;
            for (int k = 0; k < ORDER; k++)
                wanted += a[k][i] * conj(a[j][k]);
            cr_assert(cabs(c[i][j] - wanted) < 1e-12, "at %d, %d", i, j);
        }
    release(product);
}

Test(complex_numbers, factors_multiply_back_to_their_matrix)
{
    static double complex a[ORDER][ORDER + 3];
    fill(*a, ORDER * (ORDER + 3), 2);
    const compiled all = compile("array A[20,23]; U, S, V = svd(A); Q, R = qr(A); G[i,k] = A[i,j] * conj(A[k,j])\n"
                                 "w, E = eigh(G); X = solve(G, A); W = inverse(G)\n"
                                 "error = abs(sum(m: U[i,m] * S[m] * V[m,j]) - A[i,j])\n"
                                 "error += abs(sum(m: Q[i,m] * R[m,j]) - A[i,j])\n"
                                 "error += abs(sum(m: E[i,m] * w[m] * conj(E[k,m])) - G[i,k])\n"
                                 "error += abs(sum(k: W[i,k] * A[k,j]) - X[i,j]); output error",
                                 "never");
    double error = 1;
    hbltile_diag diag;
    cr_assert(!hbltile_kernel_run(all.kernel, (const void *[]){a}, (void *[]){&error}, &diag), "%s", diag.message);
    cr_expect(error < 1e-9, "%g", error);
    release(all);
}

Test(complex_numbers, a_sparse_arrays_values_are_pairs)
{
    const compiled turn = compile("array S[3,4] sparse; T[j,i] = 1j * S[i,j]", "never");
    hbltile_sparse *in, *out;
    hbltile_diag diag;
    const int64_t *const coordinates[] = {(const int64_t[]){2, 0, 2}, (const int64_t[]){1, 3, 1}};
    cr_assert(!hbltile_sparse_new(&in, hbltile_program_input(turn.program, 0), &diag) &&
                  !hbltile_sparse_new(&out, hbltile_program_output(turn.program, 0), &diag) &&
                  !hbltile_sparse_set(in, 3, coordinates, (const double[]){1, 2, 5, 0, 10, 20}, &diag) &&
                  !hbltile_kernel_run(turn.kernel, (const void *[]){in}, (void *[]){out}, &diag),
              "%s", diag.message);

    int64_t rows[2], columns[2];
    double complex values[2];
    cr_assert(hbltile_sparse_count(out) == 2);
    cr_assert(!hbltile_sparse_get(out, (int64_t *[]){rows, columns}, (double *)values, &diag));
    cr_expect(rows[0] == 1 && columns[0] == 2 && values[0] == -22 + 11 * I);
    cr_expect(rows[1] == 3 && columns[1] == 0 && values[1] == 5 * I);
    hbltile_sparse_free(in);
    hbltile_sparse_free(out);
    release(turn);
}
