/* What the benchmark cannot do fast enough in Python. It is built for the vector unit under test, and loaded into every
 * side's process. */
#include <math.h>
#include <stdint.h>
#include <string.h>

enum { VALUE_PERIOD = 1000003, ROW = 1021 }; /* primes, so that no axis of an array repeats them */

enum { MIN_ROWS = 16 };

/* Elements [from, to) of the seed's sequence, which is spread over (-scale, scale). */
void support_fill(void *data, int element_bytes, int64_t from, int64_t to, uint64_t seed, double scale);
/* Fills `sums` with a weighted sum of each ROW elements, or fewer, and returns their count; NULL only counts. One wrong
 * element moves its sum by some 3% of a usual sum, far more than rounding does. */
int64_t support_fingerprint(const void *data, int element_bytes, int64_t count, double *sums);

static double value_at(int64_t position, uint64_t seed)
{
    uint64_t bits = ((uint64_t)position + 1 + seed * VALUE_PERIOD) * UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ bits >> 31) * UINT64_C(0xd6e8feb86659fd93);
    return (double)(int64_t)(bits ^ bits >> 32) * 0x1p-63;
}

void support_fill(void *data, int element_bytes, int64_t from, int64_t to, uint64_t seed, double scale)
{
    float *singles = data;
    double *doubles = data;
    for (int64_t i = from; i < to; i++)
        if (element_bytes == sizeof(float))
            singles[i] = i < VALUE_PERIOD ? (float)(scale * value_at(i, seed)) : singles[i - VALUE_PERIOD];
        else
            doubles[i] = i < VALUE_PERIOD ? scale * value_at(i, seed) : doubles[i - VALUE_PERIOD];
}

int64_t support_fingerprint(const void *data, int element_bytes, int64_t count, double *sums)
{
    /* The sums set each other's scale, so there must be several: one alone may happen to be near 0. */
    const int64_t width = count < MIN_ROWS * (int64_t)ROW ? count / MIN_ROWS + 1 : ROW;
    const int64_t rows = (count + width - 1) / width;
    const float *singles = data;
    const double *doubles = data;
    double weights[ROW];
    for (int i = 0; i < ROW; i++)
        weights[i] = 1 + value_at(i, 0) / 2;
    for (int64_t row = 0; sums && row < rows; row++) {
        const int64_t start = row * width, length = count - start < width ? count - start : width;
        double sum = 0;
#pragma omp simd reduction(+ : sum)
        for (int64_t i = 0; i < length; i++)
            sum += weights[i] * (element_bytes == sizeof(float) ? singles[start + i] : doubles[start + i]);
        sums[row] = sum;
    }
    return rows;
}

/* A row-major C = A B behind one pointer: converting fourteen arguments in Python takes as long as a small product. */
typedef struct {
    void (*routine)(void);
    const void *a, *b;
    void *c;
    int m, n, k, transpose_a, transpose_b;
} product;

int support_cblas_sgemm(const product *p);
int support_cblas_dgemm(const product *p);
int support_dnnl_sgemm(const product *p);

enum { CBLAS_ROW_MAJOR = 101, CBLAS_NO_TRANSPOSE = 111 /* the next value transposes */ };
typedef void sgemm(int, int, int, int, int, int, float, const void *, int, const void *, int, float, void *, int);
typedef void dgemm(int, int, int, int, int, int, double, const void *, int, const void *, int, double, void *, int);
typedef int dnnl_sgemm(char, char, int64_t, int64_t, int64_t, float, const void *, int64_t, const void *, int64_t,
                       float, void *, int64_t);

#define PRODUCT_OPERANDS(p)                                                                                            \
    (p)->m, (p)->n, (p)->k, 1, (p)->a, (p)->transpose_a ? (p)->m : (p)->k, (p)->b, (p)->transpose_b ? (p)->k : (p)->n, \
        0, (p)->c, (p)->n

int support_cblas_sgemm(const product *p)
{
    ((sgemm *)p->routine)(CBLAS_ROW_MAJOR, CBLAS_NO_TRANSPOSE + p->transpose_a, CBLAS_NO_TRANSPOSE + p->transpose_b,
                          PRODUCT_OPERANDS(p));
    return 0;
}

int support_cblas_dgemm(const product *p)
{
    ((dgemm *)p->routine)(CBLAS_ROW_MAJOR, CBLAS_NO_TRANSPOSE + p->transpose_a, CBLAS_NO_TRANSPOSE + p->transpose_b,
                          PRODUCT_OPERANDS(p));
    return 0;
}

int support_dnnl_sgemm(const product *p)
{
    return ((dnnl_sgemm *)p->routine)("NT"[p->transpose_a], "NT"[p->transpose_b], PRODUCT_OPERANDS(p));
}

/* Of square matrices: the lower triangle of C = A A', and C = A B for a lower triangular A. */
enum { CBLAS_LOWER = 122, CBLAS_NOT_UNIT = 131, CBLAS_LEFT = 141 };
typedef void dsyrk(int, int, int, int, int, double, const double *, int, double, double *, int);
typedef void dtrmm(int, int, int, int, int, int, int, double, const double *, int, double *, int);
int support_dsyrk(dsyrk *routine, int n, double *c, const double *a);
int support_dtrmm(dtrmm *routine, int n, double *c, const double *a, const double *b);
int support_min_plus(double *restrict c, const double *restrict a, const double *restrict b, int64_t n, int threaded);

int support_dsyrk(dsyrk *routine, int n, double *c, const double *a)
{
    routine(CBLAS_ROW_MAJOR, CBLAS_LOWER, CBLAS_NO_TRANSPOSE, n, n, 1, a, n, 0, c, n);
    return 0;
}

int support_dtrmm(dtrmm *routine, int n, double *c, const double *a, const double *b)
{
    memcpy(c, b, (size_t)n * (size_t)n * sizeof *c);
    routine(CBLAS_ROW_MAJOR, CBLAS_LEFT, CBLAS_LOWER, CBLAS_NO_TRANSPOSE, CBLAS_NOT_UNIT, n, n, 1, a, n, c, n);
    return 0;
}

/* In the order, and with the comparison, that the compiler turns into vectors. */
int support_min_plus(double *restrict c, const double *restrict a, const double *restrict b, int64_t n, int threaded)
{
#pragma omp parallel for if (threaded)
    for (int64_t i = 0; i < n; i++) {
        for (int64_t j = 0; j < n; j++)
            c[i * n + j] = INFINITY;
        for (int64_t k = 0; k < n; k++)
            for (int64_t j = 0; j < n; j++) {
                const double through = a[i * n + k] + b[k * n + j];
                c[i * n + j] = through < c[i * n + j] ? through : c[i * n + j];
            }
    }
    return 0;
}

/* The two roofs. Each returns the work that it did, in f64 flops or in bytes. */
double support_multiply_add(int64_t steps, double factor);
double support_stream(double *to, const double *from, int64_t count);

#if defined __AVX512F__
#define VECTOR_BYTES 64
#elif defined __AVX__
#define VECTOR_BYTES 32
#else
#define VECTOR_BYTES 16
#endif
typedef double vector __attribute__((vector_size(VECTOR_BYTES)));
enum { LANES = VECTOR_BYTES / sizeof(double), CHAINS = 12 /* hides the latency, and fits 16 registers */ };

double support_multiply_add(int64_t steps, double factor)
{
    double flops = 0;
#pragma omp parallel reduction(+ : flops)
    {
        vector chains[CHAINS];
        for (int c = 0; c < CHAINS; c++)
            chains[c] = (vector){0} + (double)c;
        for (int64_t step = 0; step < steps; step++)
#pragma GCC unroll 12
            for (int c = 0; c < CHAINS; c++)
                chains[c] = chains[c] * factor + factor;
        vector total = {0};
        for (int c = 0; c < CHAINS; c++)
            total += chains[c];
        volatile vector used = total;
        (void)used;
        flops += 2.0 * LANES * CHAINS * (double)steps;
    }
    return flops;
}

/* An update in place, so that every byte that crosses the bus is counted: a plain store would load its line unseen. */
double support_stream(double *to, const double *from, int64_t count)
{
#pragma omp parallel for simd
    for (int64_t i = 0; i < count; i++)
        to[i] += from[i];
    return 3.0 * sizeof(double) * (double)count;
}
