/* Tells when a fixpoint is reached. The library compiles this text, and `emit` copies it into its files. */
#include <float.h>
#include <math.h>
#include <stdint.h>

enum hbl_verdict { HBL_MOVING, HBL_SETTLED, HBL_LOST };
enum {
    HBL_NOISE = 1024,  /* roundings of the largest magnitude that an iteration may flicker by */
    HBL_PATIENCE = 16, /* rounds without a new least change, after which it is taken to flicker */
    HBL_MANY = 1 << 16 /* elements that are worth comparing on several threads */
};

/* Zeroed before the first round. */
struct hbl_rounds {
    double change, size, lost; /* of this round so far; `lost` is 1 after a NaN or a new infinity */
    double epsilon;
    double last, least; /* changes of earlier rounds */
    int64_t stale;      /* rounds since the least */
};

#ifdef _OPENMP
#define HBL_COMPARING                                                                                                  \
    _Pragma("omp parallel for simd reduction(max : change, size, lost) num_threads(count < HBL_MANY ? 1 : threads)")
#else
#define HBL_COMPARING (void)threads;
#endif

/* An element that stays infinite has not changed, and one that was NaN has changed by all that there is. */
#define HBL_COMPARE(type, largest, rounding)                                                                           \
    static inline void hbl_compare_##type(struct hbl_rounds *r, const void *old, const void *now, int64_t count,       \
                                          int threads)                                                                 \
    {                                                                                                                  \
        __typeof__(largest) change = 0, size = 0, lost = 0;                                                            \
        HBL_COMPARING                                                                                                  \
        for (int64_t e = 0; e < count; e++) {                                                                          \
            const __typeof__(largest) x = ((const type *)old)[e], y = ((const type *)now)[e], step = y - x;            \
            const __typeof__(largest) own = y < 0 ? -y : y, gap = step < 0 ? -step : step;                             \
            const __typeof__(largest) moved = x == y ? 0 : gap <= (largest) ? gap : (largest);                         \
            const __typeof__(largest) kept = own <= (largest) ? own : 0, gone = own <= (largest) ? 0 : moved;          \
            change = moved > change ? moved : change;                                                                  \
            size = kept > size ? kept : size;                                                                          \
            lost = gone > lost ? gone : lost;                                                                          \
        }                                                                                                              \
        r->change = fmax(r->change, (double)change);                                                                   \
        r->size = fmax(r->size, (double)size);                                                                         \
        r->lost = lost > 0 ? 1 : r->lost;                                                                              \
        r->epsilon = fmax(r->epsilon, (double)(rounding));                                                             \
    }

/* The same, from the change, size and loss that each of a device's blocks has seen. */
#define HBL_MERGE(type)                                                                                                \
    static inline void hbl_merge_##type(struct hbl_rounds *r, const void *seen, int64_t blocks, double epsilon)        \
    {                                                                                                                  \
        for (int64_t at = 0; at < 3 * blocks; at += 3) {                                                               \
            r->change = fmax(r->change, (double)((const type *)seen)[at]);                                             \
            r->size = fmax(r->size, (double)((const type *)seen)[at + 1]);                                             \
            r->lost = ((const type *)seen)[at + 2] > 0 ? 1 : r->lost;                                                  \
        }                                                                                                              \
        r->epsilon = epsilon;                                                                                          \
    }

HBL_COMPARE(double, DBL_MAX, DBL_EPSILON)
HBL_COMPARE(float, FLT_MAX, FLT_EPSILON)
HBL_MERGE(double)
HBL_MERGE(float)

/* Of a tolerance in f16 or bf16, which have 10 and 7 bits of fraction. */
static inline double hbl_half_value(int bits, int fraction_bits)
{
    const int one = 1 << fraction_bits, fraction = bits % one, power = (bits & 0x7fff) / one, top = 0x7fff / one;
    const double finite = ldexp(power ? one + fraction : 2 * fraction, power - top / 2 - fraction_bits);
    return (bits >> 15 ? -1 : 1) * (power < top ? finite : fraction ? (double)NAN : (double)INFINITY);
}

/* Ends a round, once all its arrays are compared. */
static inline enum hbl_verdict hbl_judge_round(struct hbl_rounds *r, double tolerance, int relative)
{
    const double change = r->last = r->change, size = r->size;
    r->change = r->size = 0;
    if (r->lost > 0)
        return HBL_LOST;
    r->stale = r->stale && change >= r->least ? r->stale + 1 : 1;
    r->least = r->stale > 1 ? r->least : change;
    const int flickers = r->stale > HBL_PATIENCE && change <= HBL_NOISE * r->epsilon * size;
    return (relative ? change <= tolerance * size || flickers : change <= tolerance) ? HBL_SETTLED : HBL_MOVING;
}
