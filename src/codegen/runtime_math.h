/* The language's functions on vectors. Each reduces its argument to a short range, where a polynomial is exact to
 * well under a unit in the last place; the results are within a few such units, for all arguments.
 *
 * The interpreter compiles this text and kernels copy it, so a function has one value wherever it runs. To that end
 * each multiply-add is spelt out, no inexact product meets a sum in any other way, and no lane looks at another.
 *
 * It is included once for each vector type, with four macros that it undefines: HBL_PREFIX starts the names, HBL_BITS
 * is the width of an element, HBL_LANES their number, and HBL_FUSES says whether a multiply-add rounds once. */
#include <stdint.h>

#ifndef HBL_F
#define HBL_JOINED(prefix, name) prefix##_##name
#define HBL_NAMED(prefix, name) HBL_JOINED(prefix, name)
#define HBL_F(name) HBL_NAMED(HBL_PREFIX, name)
#define HBL_T HBL_F(scalar)
#define HBL_V HBL_F(vector)
#define HBL_U HBL_F(bits)
#define HBL_M HBL_F(test)
#define HBL_ALL(number) ((HBL_T)(number) - (HBL_V){0})
#define HBL_MATH static inline __attribute__((always_inline, unused))
#endif

#if HBL_BITS == 32
typedef float HBL_T;
typedef uint32_t HBL_U __attribute__((vector_size(HBL_LANES * 4)));
#define HBL_BY_TYPE(narrow, wide) narrow
#else
typedef double HBL_T;
typedef uint64_t HBL_U __attribute__((vector_size(HBL_LANES * 8)));
#define HBL_BY_TYPE(narrow, wide) wide
#endif
typedef HBL_T HBL_V __attribute__((vector_size(sizeof(HBL_U))));
typedef __typeof__((HBL_V){0} < 0) HBL_M; /* GCC keeps it in a mask register only as long as it has this type */

#define HBL_FRACTION_BITS HBL_BY_TYPE(23, 52)
#define HBL_BIAS HBL_BY_TYPE(127, 1023)
/* Adding this rounds a small number to an integer, and leaves that integer in the low bits. */
#define HBL_ROUNDER HBL_ALL(HBL_BY_TYPE(0x1.8p23, 0x1.8p52))
#define HBL_EXP_ROUNDER (HBL_ROUNDER + 2 * HBL_BIAS) /* the low bits are then the sum of two biased exponents */
/* In two parts, of which the first times any exponent is exact. */
#define HBL_LN2_HIGH HBL_ALL(HBL_BY_TYPE(0x0.B172p0, 0x0.B17217F7p0))
#define HBL_LN2_LOW HBL_ALL(HBL_BY_TYPE(0x0.17F7D1CF79ABp-16, 0x0.D1CF79ABC9E3B398p-32))

#ifdef __has_builtin
#if __has_builtin(__builtin_elementwise_fma)
#define HBL_HAS_ELEMENTWISE_FMA
#endif
#endif

/* x * y + z */
HBL_MATH HBL_V HBL_F(fma)(HBL_V x, HBL_V y, HBL_V z)
{
#if !HBL_FUSES
    const HBL_V product = x * y;
    return product + z;
#elif defined HBL_HAS_ELEMENTWISE_FMA
    return __builtin_elementwise_fma(x, y, z);
#elif defined __AVX512F__ && HBL_BITS * HBL_LANES == 512
    return HBL_BY_TYPE(__builtin_ia32_vfmaddps512_mask, __builtin_ia32_vfmaddpd512_mask)(x, y, z, -1, 4);
#elif defined __FMA__ && HBL_BITS * HBL_LANES == 256
    return HBL_BY_TYPE(__builtin_ia32_vfmaddps256, __builtin_ia32_vfmaddpd256)(x, y, z);
#elif defined __FMA__ && HBL_BITS * HBL_LANES == 128
    return HBL_BY_TYPE(__builtin_ia32_vfmaddps, __builtin_ia32_vfmaddpd)(x, y, z);
#elif defined __aarch64__ && HBL_BITS * HBL_LANES == 128
    __asm__(HBL_BY_TYPE("fmla %0.4s, %1.4s, %2.4s", "fmla %0.2d, %1.2d, %2.2d") : "+w"(z) : "w"(x), "w"(y));
    return z;
#else
#pragma GCC unroll 16
    for (int lane = 0; lane < HBL_LANES; lane++)
        z[lane] = HBL_BY_TYPE(__builtin_fmaf, __builtin_fma)(x[lane], y[lane], z[lane]);
    return z;
#endif
}

HBL_MATH HBL_V HBL_F(choose)(HBL_M test, HBL_V yes, HBL_V no)
{
    return (HBL_V)((test & (HBL_M)yes) | (~test & (HBL_M)no));
}

/* A NaN in x passes, as it does in the second operand of the x86 instruction. */
HBL_MATH HBL_V HBL_F(at_most)(HBL_V x, HBL_V limit)
{
#if defined __AVX512F__ && HBL_BITS * HBL_LANES == 512
    __asm__(HBL_BY_TYPE("vminps", "vminpd") " %1, %2, %0" : "=v"(x) : "v"(x), "v"(limit));
    return x;
#elif defined __AVX__ && HBL_BITS * HBL_LANES == 256
    return HBL_BY_TYPE(__builtin_ia32_minps256, __builtin_ia32_minpd256)(limit, x);
#else
    return HBL_F(choose)(x > limit, limit, x);
#endif
}

HBL_MATH HBL_V HBL_F(size)(HBL_V x)
{
    return (HBL_V)((HBL_U)x & ~(HBL_U)HBL_ALL(-0.0));
}

HBL_MATH HBL_V HBL_F(with_sign)(HBL_V size, HBL_V x)
{
    return (HBL_V)((HBL_U)size | ((HBL_U)x & (HBL_U)HBL_ALL(-0.0)));
}

/* The sum of coefficients[n] * x^n for n below `terms`, by Horner's rule. */
HBL_MATH HBL_V HBL_F(series)(HBL_V x, const double *coefficients, int terms)
{
    HBL_V sum = HBL_ALL(coefficients[terms - 1]);
#pragma GCC unroll 32
    for (int n = terms - 2; n >= 0; n--)
        sum = HBL_F(fma)(x, sum, HBL_ALL(coefficients[n]));
    return sum;
}

/* The whole number that is nearest to x * factor. */
HBL_MATH HBL_V HBL_F(nearest)(HBL_V x, double factor)
{
    return HBL_F(fma)(x, HBL_ALL(factor), HBL_ROUNDER) - HBL_ROUNDER;
}

HBL_MATH HBL_V HBL_F(two_to)(HBL_V n)
{
    return (HBL_V)(((HBL_U)(n + HBL_ROUNDER) + HBL_BIAS) << HBL_FRACTION_BITS);
}

/* exp(x) = 2^n * (1 + the result), where `shifted` is n + HBL_EXP_ROUNDER. For floats, the coefficients are those with
 * the least greatest relative error in the result, 1.7e-8, which saves a term. */
HBL_MATH HBL_V HBL_F(exp_shifted)(HBL_V x, HBL_V *shifted)
{
    static const double fitted[] = {0x1.fffffep-2, 0x1.5554bp-3, 0x1.555674p-5, 0x1.12279cp-7, 0x1.6becp-10};
    static const double inverse_factorials[] = {1. / 2,       1. / 6,        1. / 24,        1. / 120,
                                                1. / 720,     1. / 5040,     1. / 40320,     1. / 362880,
                                                1. / 3628800, 1. / 39916800, 1. / 479001600, 1. / 6227020800};
    *shifted = HBL_F(fma)(x, HBL_ALL(1.4426950408889634), HBL_EXP_ROUNDER);
    const HBL_V n = *shifted - HBL_EXP_ROUNDER;
    const HBL_V r = HBL_F(fma)(n, -HBL_LN2_LOW, HBL_F(fma)(n, -HBL_LN2_HIGH, x));
    return HBL_F(fma)(r * r, HBL_F(series)(r, HBL_BITS == 32 ? fitted : inverse_factorials, HBL_BY_TYPE(5, 12)), r);
}

/* The same, with n itself. */
HBL_MATH HBL_V HBL_F(exp_core)(HBL_V x, HBL_V *n)
{
    const HBL_V core = HBL_F(exp_shifted)(x, n);
    *n -= HBL_EXP_ROUNDER;
    return core;
}

/* x * 2^n, rounded once, or 0 where it `vanishes`. Without the instruction for it, the power of two is applied in
 * halves, which reach the subnormal and infinite results. */
HBL_MATH HBL_V HBL_F(scaled)(HBL_V x, HBL_V n, HBL_M vanishes)
{
#if defined __AVX512F__ && HBL_BITS * HBL_LANES == 512
    const HBL_V whole = HBL_BY_TYPE(__builtin_ia32_scalefps512_mask, __builtin_ia32_scalefpd512_mask)(x, n, x, -1, 4);
#else
    const HBL_U biased = (HBL_U)(n + HBL_EXP_ROUNDER), half = biased >> 1;
    const HBL_V whole = x * (HBL_V)(half << HBL_FRACTION_BITS) * (HBL_V)((biased - half) << HBL_FRACTION_BITS);
#endif
    return (HBL_V)((HBL_M)whole & ~vanishes);
}

HBL_MATH HBL_V HBL_F(exp)(HBL_V x)
{
    const HBL_V low = HBL_ALL(HBL_BY_TYPE(-104, -746)), high = HBL_ALL(HBL_BY_TYPE(89, 710));
    const HBL_M vanishes = x < low; /* kept from underflowing, which is slow */
    HBL_V shifted;
    const HBL_V core = HBL_F(exp_shifted)((HBL_V)((HBL_M)HBL_F(at_most)(x, high) & ~vanishes), &shifted);
#if defined __AVX512F__ && HBL_BITS * HBL_LANES == 512
    return HBL_F(scaled)(1 + core, shifted - HBL_EXP_ROUNDER, vanishes);
#else
    /* The same bits, by a shorter chain of operations. */
    const HBL_U half = (HBL_U)shifted >> 1;
    const HBL_V first = (HBL_V)(half << HBL_FRACTION_BITS);
    const HBL_V second = (HBL_V)((HBL_M)(((HBL_U)shifted - half) << HBL_FRACTION_BITS) & ~vanishes);
    return HBL_F(fma)(core, first, first) * second;
#endif
}

/* exp(x) - 1 without cancellation, for an x of at most 80 in size. */
HBL_MATH HBL_V HBL_F(near_expm1)(HBL_V x)
{
    HBL_V n;
    const HBL_V core = HBL_F(exp_core)(x, &n);
    return HBL_F(fma)(core, HBL_F(two_to)(n), HBL_F(two_to)(n) - 1);
}

/* (exp(x) - 1) * 2^shift, for an x from -80 to just past where that overflows. */
HBL_MATH HBL_V HBL_F(far_expm1)(HBL_V x, double shift)
{
    HBL_V n;
    const HBL_V core = HBL_F(exp_core)(HBL_F(at_most)(x, HBL_ALL(HBL_BY_TYPE(90, 711))), &n);
    const HBL_V rest = 1 - HBL_F(two_to)(-HBL_F(at_most)(n, HBL_ALL(100)));
    return HBL_F(scaled)(core + rest, n + HBL_ALL(shift), HBL_ALL(0) != 0);
}

HBL_MATH HBL_V HBL_F(expm1)(HBL_V x)
{
    return HBL_F(with_sign)(HBL_F(far_expm1)(-HBL_F(at_most)(-x, HBL_ALL(80)), 0), x);
}

/* tanh x = t / (t + 2) with t = exp(2x) - 1. Past 20 it is 1 in either type. */
HBL_MATH HBL_V HBL_F(tanh)(HBL_V x)
{
    const HBL_V t = HBL_F(near_expm1)(2 * HBL_F(at_most)(HBL_F(size)(x), HBL_ALL(20)));
    return HBL_F(with_sign)(t / (t + 2), x);
}

/* sinh x = h + h / (2h + 1) with h = (exp(x) - 1) / 2. To halve a subnormal number would round it. */
HBL_MATH HBL_V HBL_F(sinh)(HBL_V x)
{
    const HBL_V size = HBL_F(size)(x), h = HBL_F(far_expm1)(size, -1), finite = HBL_F(at_most)(h, HBL_ALL(1e30));
    return HBL_F(with_sign)(HBL_F(choose)(size < HBL_ALL(0x1p-30), size, h + finite / (2 * finite + 1)), x);
}

HBL_MATH HBL_V HBL_F(cosh)(HBL_V x)
{
    const HBL_V half = HBL_F(far_expm1)(HBL_F(size)(x), -1) + HBL_ALL(0.5);
    return half + HBL_ALL(0.25) / half;
}

/* c / (c + c exp(-x)), with a power of two c so small that nothing overflows before the result vanishes. */
HBL_MATH HBL_V HBL_F(sigmoid)(HBL_V x)
{
    const HBL_V c = HBL_ALL(HBL_BY_TYPE(0x1p-30, 0x1p-60)), far = HBL_ALL(HBL_BY_TYPE(104, 746));
    HBL_V shifted;
    const HBL_V core = HBL_F(exp_shifted)(HBL_F(at_most)(-HBL_F(at_most)(x, HBL_ALL(50)), far), &shifted);
    const HBL_V power = (HBL_V)(((HBL_U)shifted - (HBL_BIAS + HBL_BY_TYPE(30, 60))) << HBL_FRACTION_BITS);
    return (HBL_V)((HBL_M)c & ~(x < -far)) / HBL_F(fma)(core, power, power + c);
}

/* erf x = -expm1(log erfc x), and -log(erfc x) / x - 1 is smooth. Its polynomial is a minimax fit, weighted by the
 * relative error that it leaves in erf, up to where that rounds to 1. */
HBL_MATH HBL_V HBL_F(erf)(HBL_V x)
{
#if HBL_BITS == 32
    static const double fit[] = {0.128379172,   0.636619385,     0.102777793,    -0.0191529047, -0.00016072054,
                                 0.00166737818, -0.000633041927, 0.000117702261, -9.26346664e-6};
#else
    static const double fit[] = {
        0.12837916709551255,     0.63661977236759107,     0.10277260330131102,     -0.019128446992984888,
        -0.00020919485535708838, 0.0016962076811090148,   -0.00059013248802976086, 2.5904707351999626e-5,
        6.4419931560459369e-5,   -2.9574615509396034e-5,  3.1681066770322241e-6,   3.1347696216966014e-6,
        -2.0388267842904935e-6,  5.7180638543364364e-7,   -1.23755985514428e-8,    -6.5432427496852022e-8,
        3.4477392311834339e-8,   -1.0743256154277043e-8,  2.3539903668330696e-9,   -3.7500000078162323e-10,
        4.2889314037170185e-11,  -3.3537266724947977e-12, 1.6094733599092363e-13,  -3.5794982267500342e-15};
#endif
    const HBL_V size = HBL_F(at_most)(HBL_F(size)(x), HBL_ALL(HBL_BY_TYPE(4, 6)));
    const HBL_V logarithm = HBL_F(fma)(-size, HBL_F(series)(size, fit, sizeof fit / sizeof *fit), -size);
    return HBL_F(with_sign)(HBL_F(size)(HBL_F(near_expm1)(logarithm)), x);
}

/* x = 2^n * m with m within a factor of sqrt(2) of 1, and log m = 2 atanh((m - 1) / (m + 1)). */
HBL_MATH HBL_V HBL_F(log)(HBL_V x)
{
    static const double inverse_odds[] = {1. / 3,  1. / 5,  1. / 7,  1. / 9,  1. / 11,
                                          1. / 13, 1. / 15, 1. / 17, 1. / 19, 1. / 21};
    const HBL_M tiny = x < HBL_ALL(0x1p-100);
    const HBL_U one = (HBL_U)HBL_ALL(1), root = (HBL_U)HBL_ALL(0.70710678118654752);
    const HBL_U bits = (HBL_U)(x * HBL_F(choose)(tiny, HBL_ALL(0x1p60), HBL_ALL(1)));
    const HBL_U biased = (bits + (one - root)) >> HBL_FRACTION_BITS;
    const HBL_V m = (HBL_V)(bits - (biased << HBL_FRACTION_BITS) + one), s = (m - 1) / (m + 1), z = s * s;
    const HBL_V n = (HBL_V)(biased | (HBL_U)HBL_ROUNDER) - HBL_ROUNDER -
                    HBL_F(choose)(tiny, HBL_ALL(HBL_BIAS + 60), HBL_ALL(HBL_BIAS));

    const HBL_V tail = HBL_F(fma)(2 * s * z, HBL_F(series)(z, inverse_odds, HBL_BY_TYPE(4, 10)), n * HBL_LN2_LOW);
    const HBL_V y = HBL_F(fma)(n, HBL_LN2_HIGH, 2 * s + tail);

    const HBL_V infinity = HBL_ALL(__builtin_inff()), unknown = HBL_ALL(__builtin_nanf(""));
    const HBL_V special = HBL_F(choose)(x == 0, -infinity, HBL_F(choose)(x < 0, unknown, x));
    return HBL_F(choose)((x > 0) & (x < infinity), y, special);
}

/* The logarithm of the rounded 1 + x, and its slope there times what the rounding lost. */
HBL_MATH HBL_V HBL_F(log1p)(HBL_V x)
{
    const HBL_V sum = 1 + x, lost = (x - (sum - 1)) / sum;
    const HBL_V y = HBL_F(log)(sum) + HBL_F(choose)(HBL_F(size)(lost) < 1, lost, HBL_ALL(0));
    return HBL_F(choose)(x == 0, x, y);
}

HBL_MATH HBL_V HBL_F(softplus)(HBL_V x)
{
    return HBL_F(choose)(x < 0, HBL_ALL(0), x) + HBL_F(log1p)(HBL_F(exp)(-HBL_F(size)(x)));
}

/* Whether some lane of x is above the limit. Compilers would take the lanes of the comparison out one by one. */
HBL_MATH int HBL_F(any_above)(HBL_V x, HBL_V limit)
{
#if defined __AVX512F__ && HBL_BITS * HBL_LANES == 512
    enum { HBL_GREATER = 14, HBL_USUAL_ROUNDING = 4 };
    return HBL_BY_TYPE(__builtin_ia32_cmpps512_mask, __builtin_ia32_cmppd512_mask)(x, limit, HBL_GREATER, -1,
                                                                                   HBL_USUAL_ROUNDING) != 0;
#elif defined __AVX__ && HBL_BITS * HBL_LANES == 256
    return HBL_BY_TYPE(__builtin_ia32_movmskps256, __builtin_ia32_movmskpd256)((HBL_V)(x > limit)) != 0;
#else
    const HBL_M above = x > limit;
    __typeof__(above[0] + 0) any = 0;
    for (int lane = 0; lane < HBL_LANES; lane++)
        any |= above[lane];
    return any != 0;
#endif
}

#define HBL_MAX_ANGLE HBL_BY_TYPE(8192, 1e6)

/* The C library takes the larger angles. */
static __attribute__((noinline, unused)) void HBL_F(far_wave)(HBL_V *y, const HBL_V *x, int cosine)
{
    for (int lane = 0; lane < HBL_LANES; lane++)
        if (__builtin_fabs((*x)[lane]) > HBL_MAX_ANGLE)
            (*y)[lane] = (HBL_T)(cosine ? __builtin_cos((*x)[lane]) : __builtin_sin((*x)[lane]));
}

/* sin x = (-1)^n sin(x - n pi) and cos x = (-1)^n sin(x - (n - 1/2) pi). */
HBL_MATH HBL_V HBL_F(wave)(HBL_V x, int cosine)
{
    static const double coefficients[] = {-1. / 6,
                                          1. / 120,
                                          -1. / 5040,
                                          1. / 362880,
                                          -1. / 39916800,
                                          1. / 6227020800,
                                          -1. / 1307674368000,
                                          1. / 355687428096000,
                                          -1. / 121645100408832000.,
                                          1. / 51090942171709440000.};
    /* All parts but the last, times a multiple of 1/2 up to the largest angle, are exact. */
    static const double pi[] = {HBL_BY_TYPE(0x3.24p0, 0x3.243F6A8p0), HBL_BY_TYPE(0x0.3F6p-8, 0x0.885A308Dp-28),
                                HBL_BY_TYPE(0x0.A88p-20, 0x0.313198A2p-60),
                                HBL_BY_TYPE(0x0.85A308D313p-32, 0x0.E03707344A409382p-92)};
    const double inverse_pi = 0.31830988618379067;

    const HBL_V n =
        cosine ? HBL_F(nearest)(HBL_F(fma)(x, HBL_ALL(inverse_pi), HBL_ALL(0.5)), 1) : HBL_F(nearest)(x, inverse_pi);
    const HBL_V k = cosine ? n - HBL_ALL(0.5) : n;
    HBL_V r = x;
#pragma GCC unroll 4
    for (int part = 0; part < 4; part++)
        r = HBL_F(fma)(k, HBL_ALL(-pi[part]), r);
    const HBL_V z = r * r, ratio = HBL_F(fma)(z, HBL_F(series)(z, coefficients, HBL_BY_TYPE(6, 10)), HBL_ALL(1));
    const HBL_V y = (HBL_V)((HBL_U)(r * ratio) ^ (HBL_U)(n + HBL_ROUNDER) << (HBL_BITS - 1));

    if (__builtin_expect(!HBL_F(any_above)(HBL_F(size)(x), HBL_ALL(HBL_MAX_ANGLE)), 1))
        return y;
    HBL_V mended = y, angles = x; /* copies, so that only this branch needs them in memory */
    HBL_F(far_wave)(&mended, &angles, cosine);
    return mended;
}

HBL_MATH HBL_V HBL_F(sin)(HBL_V x)
{
    return HBL_F(wave)(x, 0);
}

HBL_MATH HBL_V HBL_F(cos)(HBL_V x)
{
    return HBL_F(wave)(x, 1);
}

HBL_MATH HBL_V HBL_F(tan)(HBL_V x)
{
    return HBL_F(sin)(x) / HBL_F(cos)(x);
}

/* The angle is reflected into the first octant, and if it is past the middle of that, measured from its end. The
 * polynomial is a minimax fit of (atan(t) / t - 1) / t^2, in t^2. */
HBL_MATH HBL_V HBL_F(atan2)(HBL_V y, HBL_V x)
{
#if HBL_BITS == 32
    static const double fit[] = {-0.333329532, 0.199778498, -0.138790229, 0.0805759886};
#else
    static const double fit[] = {-0.33333333333333198,  0.19999999999953643,   -0.1428571428020408,
                                 0.11111110783892996,   -0.090908977710984495, 0.07692060459731757,
                                 -0.066631068298988425, 0.058479090698791898,  -0.050393902296119884,
                                 0.038066620348897987,  -0.017909324103855596};
#endif
    const HBL_V rise = HBL_F(size)(y), run = HBL_F(size)(x), pi = HBL_ALL(3.14159265358979324), zero = HBL_ALL(0);
    const HBL_M steep = rise > run;
    const HBL_V ratio = HBL_F(choose)(steep, run, rise) / HBL_F(choose)(steep, rise, run);
    const HBL_V slope = HBL_F(choose)(rise == run, HBL_F(choose)(rise == 0, zero, HBL_ALL(1)), ratio);

    const HBL_M from_end = slope > HBL_ALL(0.41421356);
    const HBL_V t = HBL_F(choose)(from_end, (slope - 1) / (slope + 1), slope), z = t * t;
    HBL_V angle = HBL_F(fma)(t * z, HBL_F(series)(z, fit, sizeof fit / sizeof *fit), t);
    angle += HBL_F(choose)(from_end, pi / 4, zero);
    angle = HBL_F(choose)(steep, pi / 2 - angle, angle);
    angle = HBL_F(choose)(HBL_F(with_sign)(HBL_ALL(1), x) < 0, pi - angle, angle);
    return HBL_F(with_sign)(angle, y);
}

HBL_MATH HBL_V HBL_F(atan)(HBL_V x)
{
    return HBL_F(atan2)(x, HBL_ALL(1));
}

/* From `whole` on, every number is a whole one. */
HBL_MATH HBL_V HBL_F(round)(HBL_V x)
{
    const HBL_V size = HBL_F(size)(x), whole = HBL_ALL(HBL_BY_TYPE(0x1p23, 0x1p52));
    return HBL_F(with_sign)(HBL_F(choose)(size < whole, size + whole - whole, size), x);
}

HBL_MATH HBL_V HBL_F(floor)(HBL_V x)
{
    const HBL_V nearest = HBL_F(round)(x);
    return nearest - HBL_F(choose)(nearest > x, HBL_ALL(1), HBL_ALL(0));
}

#undef HBL_BY_TYPE
#undef HBL_PREFIX
#undef HBL_BITS
#undef HBL_LANES
#undef HBL_FUSES
