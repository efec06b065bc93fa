/* Times ScaLAPACK's pdgemm on square matrices that are spread already, checks it, and prints the best of two runs.
 * usage: mpirun pdgemm ORDER GRID_ROWS BLOCK */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

/* ScaLAPACK has no header. */
void Cblacs_pinfo(int *rank, int *ranks);
void Cblacs_get(int context, int what, int *answer);
void Cblacs_gridinit(int *context, const char *order, int rows, int columns);
void Cblacs_gridinfo(int context, int *rows, int *columns, int *row, int *column);
void Cblacs_barrier(int context, const char *scope);
void Cblacs_exit(int goes_on);
int numroc_(const int *extent, const int *block, const int *part, const int *first_part, const int *parts);
void pdgemm_(const char *transpose_a, const char *transpose_b, const int *m, const int *n, const int *k,
             const double *alpha, const double *a, const int *a_row, const int *a_column, const int *a_layout,
             const double *b, const int *b_row, const int *b_column, const int *b_layout, const double *beta, double *c,
             const int *c_row, const int *c_column, const int *c_layout);

enum { RUNS = 2, CHECKED_ELEMENTS = 64 };

typedef struct {
    int block, parts, part, count;
} axis;

static int global_place(const axis *x, long local)
{
    return ((int)local / x->block * x->parts + x->part) * x->block + (int)local % x->block;
}

/* As in bench/benchmark/mpi.py. */
static double left(int i, int k)
{
    return sin(3.0 * i + k);
}

static double right(int k, int j)
{
    return cos(k - 2.0 * j);
}

static double now(void)
{
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return (double)t.tv_sec + 1e-9 * (double)t.tv_nsec;
}

static int is_right(const double *c, int order, const axis *rows, const axis *columns)
{
    const long elements = (long)rows->count * columns->count;
    for (long at = elements - 1; at >= 0; at -= elements / CHECKED_ELEMENTS + 1) {
        const int i = global_place(rows, at % rows->count), j = global_place(columns, at / rows->count);
        double wanted = 0;
        for (int k = 0; k < order; k++)
            wanted += left(i, k) * right(k, j);
        if (!(fabs(c[at] - wanted) <= 1e-12 * order))
            return 0;
    }
    return 1;
}

int main(int count, char **arguments)
{
    if (count != 4)
        return EXIT_FAILURE;
    const int order = (int)strtol(arguments[1], NULL, 10), block = (int)strtol(arguments[3], NULL, 10);
    const int zero = 0, one = 1;
    int rank, ranks, context;
    axis rows = {.block = block, .parts = (int)strtol(arguments[2], NULL, 10)}, columns = {.block = block};
    Cblacs_pinfo(&rank, &ranks);
    Cblacs_get(-1, 0, &context);
    Cblacs_gridinit(&context, "Row", rows.parts, ranks / rows.parts);
    Cblacs_gridinfo(context, &rows.parts, &columns.parts, &rows.part, &columns.part);
    rows.count = numroc_(&order, &block, &rows.part, &zero, &rows.parts);
    columns.count = numroc_(&order, &block, &columns.part, &zero, &columns.parts);
    const int layout[] = {1, context, order, order, block, block, 0, 0, rows.count};
    const long elements = (long)rows.count * columns.count;
    double *a = malloc(3 * (size_t)elements * sizeof *a);
    if (!a)
        return EXIT_FAILURE;
    double *b = a + elements, *c = b + elements, best = INFINITY;
    for (long at = 0; at < elements; at++) {
        const int i = global_place(&rows, at % rows.count), j = global_place(&columns, at / rows.count);
        a[at] = left(i, j);
        b[at] = c[at] = right(i, j);
    }
    for (int run = 0; run < RUNS; run++) {
        Cblacs_barrier(context, "All");
        const double start = now(), alpha = 1, beta = 0;
        pdgemm_("N", "N", &order, &order, &order, &alpha, a, &one, &one, layout, b, &one, &one, layout, &beta, c, &one,
                &one, layout);
        Cblacs_barrier(context, "All");
        best = fmin(best, now() - start);
    }
    const int correct = is_right(c, order, &rows, &columns);
    free(a);
    if (!correct)
        fputs("pdgemm's result is wrong\n", stderr);
    else if (rank == 0)
        printf("%g\n", best);
    Cblacs_exit(0);
    return correct ? EXIT_SUCCESS : EXIT_FAILURE;
}
