/* What differs between CUDA and OpenCL C. All that follows it is the same text for both. */
#ifdef __OPENCL_VERSION__
#pragma OPENCL FP_CONTRACT OFF
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
typedef char int8_t;
typedef uchar uint8_t;
typedef short int16_t;
typedef ushort uint16_t;
typedef int int32_t;
typedef uint uint32_t;
typedef long int64_t;
typedef ulong uint64_t;
#define HBL_KERNEL(threads, resident) __kernel __attribute__((reqd_work_group_size(threads, 1, 1))) void
#define HBL_INLINE static inline
#define HBL_GLOBAL __global
#define HBL_LOCAL __local
#define HBL_SHARED __local __attribute__((aligned(16)))
#define HBL_ROOM(name, bytes) HBL_SHARED char name[bytes]
#define HBL_TABLE __constant
#define HBL_RESTRICT restrict
/* A buffer is no address here, so an array comes as a buffer and the bytes from its start. */
#define HBL_OFFSET(array) , long array##_offset
#define HBL_START(array) array = (__global void *)((__global char *)array + array##_offset)
#define HBL_THREAD ((int)get_local_id(0))
#define HBL_BLOCK ((int)get_group_id(0))
#define HBL_BARRIER() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#define HBL_PRODUCT_f32(x, y) ((x) * (y))
#define HBL_PRODUCT_f64(x, y) ((x) * (y))
#define HBL_FLOAT_OF(bits) as_float((uint32_t)(bits))
#define HBL_BITS_OF(number) as_uint(number)
HBL_INLINE float hbl_from_f16(uint16_t bits)
{
    return vload_half(0, (const half *)&bits);
}
HBL_INLINE uint16_t hbl_to_f16(float number)
{
    uint16_t bits;
    vstore_half_rte(number, 0, (half *)&bits);
    return bits;
}
#else
#ifdef __CUDACC_RTC__
typedef signed char int8_t;
typedef unsigned char uint8_t;
typedef short int16_t;
typedef unsigned short uint16_t;
typedef int int32_t;
typedef unsigned uint32_t;
typedef long int64_t;
typedef unsigned long uint64_t;
#define HBL_KERNEL(threads, resident) extern "C" __global__ void __launch_bounds__(threads, resident)
#else
#include <stdint.h>
#define HBL_KERNEL(threads, resident) static __global__ void __launch_bounds__(threads, resident)
#endif
#define HBL_INLINE static __device__ __forceinline__
#define HBL_GLOBAL
#define HBL_LOCAL
#define HBL_SHARED __shared__ __align__(16)
/* A kernel can declare only 48 KiB itself, so the launch gives the bytes. */
#define HBL_ROOM(name, bytes) extern __shared__ __align__(1024) char name[]
#define HBL_TABLE static
#define HBL_RESTRICT __restrict__
#define HBL_OFFSET(array)
#define HBL_START(array)
#define HBL_THREAD ((int)threadIdx.x)
#define HBL_BLOCK ((int)blockIdx.x)
#define HBL_BARRIER() __syncthreads()
/* These are never fused with a sum. */
#define HBL_PRODUCT_f32(x, y) __fmul_rn(x, y)
#define HBL_PRODUCT_f64(x, y) __dmul_rn(x, y)
#define HBL_FLOAT_OF(bits) __uint_as_float(bits)
#define HBL_BITS_OF(number) __float_as_uint(number)
#pragma nv_diag_suppress declared_but_not_referenced, set_but_not_used
HBL_INLINE float hbl_from_f16(uint16_t bits)
{
    float number;
    asm("cvt.f32.f16 %0, %1;" : "=f"(number) : "h"(bits));
    return number;
}
HBL_INLINE uint16_t hbl_to_f16(float number)
{
    uint16_t bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(number));
    return bits;
}
#endif

#ifndef INT64_MAX
#define INT64_MAX 0x7fffffffffffffffL
#define INT64_MIN (-INT64_MAX - 1)
#endif
#define HBL_INFINITY HBL_FLOAT_OF(0x7f800000U)
#define HBL_NAN HBL_FLOAT_OF(0x7fc00000U)
#define HBL_MIN(x, y) ((x) < (y) ? (x) : (y))
#define HBL_MAX(x, y) ((x) > (y) ? (x) : (y))
HBL_INLINE float hbl_from_bf16(uint16_t bits)
{
    return HBL_FLOAT_OF((uint32_t)bits << 16);
}
HBL_INLINE uint16_t hbl_to_bf16(float number)
{
    const uint32_t bits = HBL_BITS_OF(number);
    return (uint16_t)(number != number ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}
