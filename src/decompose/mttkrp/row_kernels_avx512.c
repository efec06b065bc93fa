#include <immintrin.h>

#define LANES 8
#define TILE_ROWS 8
#define TARGET __attribute__((target("avx512f,fma")))
#define MULTIPLY_ADD _mm512_fmadd_pd
#define SUM_OF_LANES _mm512_reduce_add_pd
#define KERNELS_NAME row_kernels_avx512
#include "decompose/mttkrp/row_kernels_body.h"
