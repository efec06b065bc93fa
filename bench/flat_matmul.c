/* Times examples/matmul.c, as `emit` rewrites it, and OpenBLAS in turns. Takes m, n, k and the elements that pad each
 * row. Prints both medians, in seconds. */
#include <cblas.h>
#include <math.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

enum { TURNS = 21, POINTS_IN_A_TURN = 1 << 22 /* at least, so that a turn is long beside the clock's tick */ };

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
    if (argc != 5)
        return 2;
    const int m = (int)strtol(argv[1], NULL, 10), n = (int)strtol(argv[2], NULL, 10),
              k = (int)strtol(argv[3], NULL, 10), pad = (int)strtol(argv[4], NULL, 10);
    const int lda = k + pad, ld = n + pad, calls = 1 + (int)(POINTS_IN_A_TURN / ((double)m * n * k));
    double *a = numbers(m, lda), *b = numbers(k, ld), *ours = numbers(m, ld), *theirs = numbers(m, ld),
           seconds[2][TURNS];
    for (int turn = 0; turn < TURNS; turn++) {
        const double start = omp_get_wtime();
        for (int call = 0; call < calls; call++)
            matmul(m, n, k, a, lda, b, ld, ours, ld);
        const double middle = omp_get_wtime();
        for (int call = 0; call < calls; call++)
            cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, m, n, k, 1, a, lda, b, ld, 1, theirs, ld);
        seconds[0][turn] = (middle - start) / calls;
        seconds[1][turn] = (omp_get_wtime() - middle) / calls;
    }
    int wrong = 0;
    for (size_t e = 0; e < (size_t)m * (size_t)ld; e++)
        wrong |= !(fabs(ours[e] - theirs[e]) <= 1e-11 * k * calls);
    for (int side = 0; side < 2; side++) {
        qsort(seconds[side], TURNS, sizeof(double), compare);
        printf("%g\n", seconds[side][TURNS / 2]);
    }
    if (wrong)
        fputs("the result is wrong\n", stderr);
    free(a), free(b), free(ours), free(theirs);
    return wrong;
}
