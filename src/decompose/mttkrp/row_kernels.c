#define LANES 2
#define TILE_ROWS 4
#define TARGET
#define MULTIPLY_ADD(a, b, c) ((a) * (b) + (c))
#define SUM_OF_LANES(x) ((x)[0] + (x)[1])
#define KERNELS_NAME row_kernels_baseline
#include "decompose/mttkrp/row_kernels_body.h"

const row_kernels *row_kernels_for(const machine *m, int rank)
{
#ifdef __x86_64__
    if (m->vector.bytes >= 32)
        return m->vector.bytes >= 64 && rank > 4 ? &row_kernels_avx512 : &row_kernels_avx2;
#endif
    (void)m;
    (void)rank;
    return &row_kernels_baseline;
}

/* Whole vectors, and whole tiles of the Gram matrix. */
int64_t row_kernels_width(const row_kernels *kernels, int rank)
{
    return round_up(rank, max64(kernels->lanes, TILE_ROWS));
}
