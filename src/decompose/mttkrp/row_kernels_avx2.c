#include <immintrin.h>

#define LANES 4
#define TILE_ROWS 4
#define TARGET __attribute__((target("avx2,fma")))
#define MULTIPLY_ADD _mm256_fmadd_pd
#define SUM_OF_LANES(x) (((x)[0] + (x)[2]) + ((x)[1] + (x)[3]))
#define KERNELS_NAME row_kernels_avx2
#include "decompose/mttkrp/row_kernels_body.h"
