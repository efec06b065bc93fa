/* The bits of f16 and bf16 numbers. The library compiles this text and kernels copy it. Rounding is to the nearest,
 * with ties to even. */
#ifndef HBL_HALF_H
#define HBL_HALF_H

#include <stdint.h>

typedef union {
    uint32_t bits;
    float number;
} hbl_float_bits;

/* A float that rounds to the same half as the double does. An inexact one is made odd, so it lands on no tie. */
static inline __attribute__((unused)) float hbl_float_for_half(double number)
{
    const hbl_float_bits nearest = {.number = (float)number};
    const uint32_t is_beyond = __builtin_fabs(nearest.number) > __builtin_fabs(number);
    return (hbl_float_bits){(nearest.bits - is_beyond) | (nearest.number != number)}.number;
}

static inline __attribute__((unused)) float hbl_from_bf16(uint16_t half)
{
    return (hbl_float_bits){(uint32_t)half << 16}.number;
}

static inline __attribute__((unused)) uint16_t hbl_to_bf16(float number)
{
    const uint32_t bits = (hbl_float_bits){.number = number}.bits;
    return (uint16_t)((bits & 0x7fffffff) > 0x7f800000 ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

static inline __attribute__((unused)) float hbl_from_f16(uint16_t half)
{
    const uint32_t size = half & 0x7fffU, sign = (half & 0x8000U) << 16;
    const uint32_t subnormal = (hbl_float_bits){.number = (float)(int32_t)size * 0x1p-24F}.bits;
    const uint32_t rebiased = (size << 13) + (size >= 0x7c00 ? 0x70000000 : 0x38000000);
    return (hbl_float_bits){sign | (size < 0x400 ? subnormal : rebiased)}.number;
}

/* Adding a half to a subnormal number rounds it, and leaves it in the low bits. */
static inline __attribute__((unused)) uint16_t hbl_to_f16(float number)
{
    const uint32_t bits = (hbl_float_bits){.number = number}.bits, size = bits & 0x7fffffff;
    const uint32_t subnormal = (hbl_float_bits){.number = (hbl_float_bits){size}.number + 0.5F}.bits - 0x3f000000;
    const uint32_t normal = (size - 0x38000000 + 0xfff + (size >> 13 & 1)) >> 13;
    const uint32_t special = size > 0x7f800000 ? 0x7e00 : 0x7c00;
    return (uint16_t)((bits >> 16 & 0x8000) | (size < 0x38800000 ? subnormal : size < 0x477ff000 ? normal : special));
}

#endif
