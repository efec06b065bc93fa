/* Times examples/matmul.c, as `emit` rewrites it, and OpenBLAS in turns. Prints both medians, in seconds. */
#include <cblas.h>
#include <math.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

enum { TURNS = 21 };

void matmul(int m, int n, int k, const double *a, int lda, const double *b, int ldb, double *c, int ldc);

static double *numbers(int rows, int columns)
{
    double *x = calloc((size_t)rows * (size_t)columns, sizeof *x);
    if (!x)
        exit(1);
    for (size_t e = 0; e < (size_t)rows * (size_t)columns; e++)
        x[e] = sin((double)e);
    return x;
}

static int compare(const void *left, const void *right)
{
    return (*(const double *)left > *(const double *)right) - (*(const double *)left < *(const double *)right);
}

int main(int argc, char **argv)
{
    if (argc != 4)
        return 2;
    const int m = (int)strtol(argv[1], NULL, 10), n = (int)strtol(argv[2], NULL, 10),
              k = (int)strtol(argv[3], NULL, 10);
    double *a = numbers(m, k), *b = numbers(k, n), *ours = numbers(m, n), *theirs = numbers(m, n), seconds[2][TURNS];
    for (int turn = 0; turn < TURNS; turn++) {
        const double start = omp_get_wtime();
        matmul(m, n, k, a, k, b, n, ours, n);
        const double middle = omp_get_wtime();
        cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, m, n, k, 1, a, k, b, n, 1, theirs, n);
        seconds[0][turn] = middle - start;
        seconds[1][turn] = omp_get_wtime() - middle;
    }
    int wrong = 0;
    for (size_t e = 0; e < (size_t)m * (size_t)n; e++)
        wrong |= !(fabs(ours[e] - theirs[e]) <= 1e-11 * k);
    for (int side = 0; side < 2; side++) {
        qsort(seconds[side], TURNS, sizeof(double), compare);
        printf("%g\n", seconds[side][TURNS / 2]);
    }
    if (wrong)
        fputs("the result is wrong\n", stderr);
    free(a), free(b), free(ours), free(theirs);
    return wrong;
}
