/* Goes before a PolyBench file. Its results are then written whole, as doubles, to the file that the first argument
 * names, and not at all without one. */
#ifndef BENCH_POLYBENCH_SIDE_H
#define BENCH_POLYBENCH_SIDE_H

#include <polybench.h>
#include <stdio.h>

static FILE *results;

static void write_result(const double *after_zero, size_t bytes)
{
    fwrite(after_zero + 1, 1, bytes - sizeof *after_zero, results);
}

#undef POLYBENCH_DUMP_BEGIN
#undef POLYBENCH_DUMP_END
#undef polybench_prevent_dce
#define POLYBENCH_DUMP_BEGIN(name)
#define POLYBENCH_DUMP_END(name)
#define polybench_prevent_dce(print)                                                                                   \
    if (argc > 1 && (results = fopen(argv[1], "wb")))                                                                  \
    print
#define fprintf(stream, format, ...) write_result((double[]){0, __VA_ARGS__}, sizeof((double[]){0, __VA_ARGS__}))

void dgemm_(const char *, const char *, const int *, const int *, const int *, const double *, const double *,
            const int *, const double *, const int *, const double *, double *, const int *);

static inline void times_transpose(int n, const double *a, double *product)
{
    dgemm_("T", "N", &n, &n, &n, &(double){1}, a, &n, a, &n, &(double){0}, product, &n);
}

#endif
