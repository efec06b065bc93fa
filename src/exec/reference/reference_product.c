#include "exec/reference/reference_product.h"

#ifdef __x86_64__
#define ON_WIDE_VECTORS __attribute__((target_clones("avx2", "default")))
#else
#define ON_WIDE_VECTORS
#endif

/* These are inlined with constant types and steps, which lets the compiler vectorise each case. */
#define SPECIALISED static inline __attribute__((always_inline))

SPECIALISED double product_at(dtype type, const void *x, int64_t i, const void *y, int64_t j)
{
    return type == DTYPE_F32 ? ((const float *)x)[i] * ((const float *)y)[j]
                             : ((const double *)x)[i] * ((const double *)y)[j];
}

SPECIALISED void add_lines(product_block b, dtype type, double *totals, int64_t step, int64_t x_step, int64_t y_step)
{
    for (int64_t line = 0; line < b.lines; line++) {
        double *total = totals + (b.total.start + line * b.total.line_step), sum = 0;
        int64_t x = b.factors[0].start + line * b.factors[0].line_step;
        int64_t y = b.factors[1].start + line * b.factors[1].line_step;
        if (step == 0) {
#pragma omp simd reduction(+ : sum)
            for (int64_t i = 0; i < b.length; i++)
                sum += product_at(type, b.data[0], x + i * x_step, b.data[1], y + i * y_step);
            *total += sum;
        } else {
#pragma omp simd
            for (int64_t i = 0; i < b.length; i++)
                total[i * step] += product_at(type, b.data[0], x + i * x_step, b.data[1], y + i * y_step);
        }
    }
}

SPECIALISED void add_typed(const product_block *b, dtype type, double *totals)
{
    int64_t step = b->total.step, x_step = b->factors[0].step, y_step = b->factors[1].step;
    if (step == 1 && x_step == 0 && y_step == 1)
        add_lines(*b, type, totals, 1, 0, 1);
    else if (step == 1 && x_step == 1 && y_step == 0)
        add_lines(*b, type, totals, 1, 1, 0);
    else if (step == 0 && x_step == 1 && y_step == 1)
        add_lines(*b, type, totals, 0, 1, 1);
    else
        add_lines(*b, type, totals, step, x_step, y_step);
}

ON_WIDE_VECTORS static void add_any(const product_block *block, double *totals)
{
    if (block->type == DTYPE_F32)
        add_typed(block, DTYPE_F32, totals);
    else
        add_typed(block, DTYPE_F64, totals);
}

void reference_add_products(const product_block *block, double *totals)
{
    add_any(block, totals);
}
