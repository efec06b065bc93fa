/* The language's functions on vectors. Each reduces its argument to a short range, where a Taylor series is exact to
 * well under a unit in the last place; the results are within a few such units, for all arguments. */
#include "exec/kernel_c_writer.h"

#include <string.h>

enum { MOST_INLINED_SERIES = 12 };

typedef struct {
    int fraction_bits, bias;
    int exp_terms, log_terms, sin_terms;
    double exp_low, exp_high; /* past these, exp is 0 or infinite */
    double ln2[2];            /* in parts; the first times any exponent is exact */
    double pi[4];             /* in parts; all but the last times a multiple of 1/2 below `angle_limit` are exact */
    double angle_limit;
} format;

static const format *format_of(const kernel_writer *w)
{
    static const format f32 = {23,
                               127,
                               7,
                               5,
                               7,
                               -104,
                               89,
                               {0x0.B172p0, 0x0.17F7D1CF79ABp-16},
                               {0x3.24p0, 0x0.3F6p-8, 0x0.A88p-20, 0x0.85A308D313p-32},
                               8192};
    static const format f64 = {52,
                               1023,
                               13,
                               11,
                               11,
                               -746,
                               710,
                               {0x0.B17217F7p0, 0x0.D1CF79ABC9E3B398p-32},
                               {0x3.243F6A8p0, 0x0.885A308Dp-28, 0x0.313198A2p-60, 0x0.E03707344A409382p-92},
                               1e6};
    return w->shape->type == DTYPE_F32 ? &f32 : &f64;
}

static const char *helper(const kernel_writer *w, const char *name, const char *source)
{
    return kernel_c_helper(w, name, w->shape->type, source);
}

/* The sum of coefficient(n) * x^n for n below `terms`, by Horner's rule. */
static const char *series(const kernel_writer *w, const char *x, int terms, double (*coefficient)(int))
{
    const char *sum = kernel_c_number(w, coefficient(terms - 1));
    for (int n = terms - 2; n >= 0; n--)
        sum = FORMAT(w, "(%s + %s * %s)", kernel_c_number(w, coefficient(n)), x, sum);
    return sum;
}

static double inverse_factorial(int n)
{
    double product = 1;
    while (n > 1)
        product *= n--;
    return 1 / product;
}

static double exp_coefficient(int n)
{
    return inverse_factorial(n + 2);
}

static double atanh_coefficient(int n)
{
    return 1.0 / (2 * n + 3);
}

static double sin_coefficient(int n)
{
    return (n % 2 ? 1 : -1) * inverse_factorial(2 * n + 3);
}

/* Adding 1.5 * 2^fraction_bits rounds a small number to an integer, and leaves that integer in the low bits. */
static void write_rounding(const kernel_writer *w)
{
    const format *f = format_of(w);
    helper(w, "round",
           FORMAT(w,
                  "typedef uint%d_t $v_bits __attribute__((vector_size($w * sizeof($t))));\n"
                  "#define $v_ROUNDER ($t)0x1.8p%d\n"
                  "HBL_INLINE $v $f($v x) { return (x + $v_ROUNDER) - $v_ROUNDER; }\n"
                  "HBL_INLINE $v $v_two_to($v n) { return ($v)((($v_bits)(n + $v_ROUNDER) + %d) << %d); }\n",
                  8 * dtype_bytes(w->shape->type), f->fraction_bits, f->bias, f->fraction_bits));
}

/* exp(x) = 2^n * (1 + the result). */
static void write_exp_core(const kernel_writer *w)
{
    const format *f = format_of(w);
    write_rounding(w);
    helper(w, "exp_core",
           FORMAT(w,
                  "HBL_INLINE $v $f($v x, $v *n)\n"
                  "{\n"
                  "    *n = $v_round(x * ($t)1.4426950408889634);\n"
                  "    const $v r = x - *n * ($t)%a - *n * ($t)%a;\n"
                  "    return r + r * r * %s;\n"
                  "}\n",
                  f->ln2[0], f->ln2[1], series(w, "r", f->exp_terms - 1, exp_coefficient)));
}

/* The power of two is applied in halves, which reach the subnormal and infinite results. */
static const char *write_exp(const kernel_writer *w)
{
    const format *f = format_of(w);
    write_exp_core(w);
    return helper(w, "exp",
                  FORMAT(w,
                         "HBL_INLINE $v $f($v x)\n"
                         "{\n"
                         "    const $v low = $v_splat(%g), high = $v_splat(%g);\n"
                         "    const $v_mask vanishes = x < low; /* kept from underflowing, which is slow */\n"
                         "    $v n, e = 1 + $v_exp_core($v_select(x > high, high, ($v)(($v_mask)x & ~vanishes)), &n);\n"
                         "    const $v half = $v_round(n * ($t)0.5);\n"
                         "    return ($v)(($v_mask)(e * $v_two_to(half) * $v_two_to(n - half)) & ~vanishes);\n"
                         "}\n",
                         f->exp_low, f->exp_high));
}

/* tanh x = t / (t + 2) with t = exp(2x) - 1, which is found without cancellation. Past 20 it is 1 in either type. */
static const char *write_tanh(const kernel_writer *w)
{
    write_exp_core(w);
    return helper(w, "tanh",
                  "HBL_INLINE $v $f($v x)\n"
                  "{\n"
                  "    const $v_mask sign = ($v_mask)x & ($v_mask)$v_splat(-0.0);\n"
                  "    const $v size = ($v)(($v_mask)x ^ sign), most = $v_splat(20);\n"
                  "    $v n, t = $v_exp_core(2 * $v_select(size > most, most, size), &n);\n"
                  "    t = t * $v_two_to(n) + ($v_two_to(n) - 1);\n"
                  "    return ($v)(($v_mask)(t / (t + 2)) | sign);\n"
                  "}\n");
}

/* x = 2^n * m with m within a factor of sqrt(2) of 1, and log m = 2 atanh((m - 1) / (m + 1)). */
static const char *write_log(const kernel_writer *w)
{
    const format *f = format_of(w);
    write_rounding(w);
    return helper(
        w, "log",
        FORMAT(w,
               "HBL_INLINE $v $f($v x)\n"
               "{\n"
               "    const $v_mask tiny = x < ($t)0x1p-100;\n"
               "    const $v_bits one = ($v_bits)$v_splat(1), root = ($v_bits)$v_splat(0.70710678118654752);\n"
               "    const $v_bits bits = ($v_bits)(x * $v_select(tiny, $v_splat(0x1p60), $v_splat(1)));\n"
               "    const $v_bits biased = (bits + (one - root)) >> %d;\n"
               "    const $v m = ($v)(bits - (biased << %d) + one), s = (m - 1) / (m + 1), z = s * s;\n"
               "    const $v n = ($v)(biased | ($v_bits)$v_splat($v_ROUNDER)) - $v_ROUNDER -\n"
               "        $v_select(tiny, $v_splat(%d + 60), $v_splat(%d));\n"
               "    const $v y = n * ($t)%a + (2 * s + (2 * s * z * %s + n * ($t)%a));\n"
               "    const $v special = $v_select(x == 0, $v_splat(-__builtin_inff()), $v_select(x < 0, "
               "$v_splat(__builtin_nanf(\"\")), x));\n"
               "    return $v_select((x > 0) & (x < ($t)__builtin_inff()), y, special);\n"
               "}\n",
               f->fraction_bits, f->fraction_bits, f->bias, f->bias, f->ln2[0],
               series(w, "z", f->log_terms - 1, atanh_coefficient), f->ln2[1]));
}

static const char *lane_by_lane(const kernel_writer *w, const char *function, bool binary)
{
    return helper(w, FORMAT(w, "%s_by_lane", function),
                  FORMAT(w,
                         "HBL_APART $v $f($v x%s)\n"
                         "{\n"
                         "    for (int lane = 0; lane < $w; lane++)\n"
                         "        x[lane] = __builtin_%s%s(x[lane]%s);\n"
                         "    return x;\n"
                         "}\n",
                         binary ? ", $v y" : "", function, w->shape->type == DTYPE_F32 ? "f" : "",
                         binary ? ", y[lane]" : ""));
}

/* sin x = (-1)^n sin(x - n pi) and cos x = (-1)^n sin(x - (n - 1/2) pi). The C library takes the large angles. */
static const char *write_wave(const kernel_writer *w, const char *function, bool cosine)
{
    const format *f = format_of(w);
    write_rounding(w);
    return helper(w, function,
                  FORMAT(w,
                         "HBL_INLINE $v $f($v x)\n"
                         "{\n"
                         "    const $v_mask large = %s(x) > ($t)%g;\n"
                         "    __typeof__(large[0] + 0) any = 0;\n"
                         "    for (int lane = 0; lane < $w; lane++)\n"
                         "        any |= large[lane];\n"
                         "    if (__builtin_expect(any != 0, 0))\n"
                         "        return %s(x);\n"
                         "    const $v n = $v_round(x * ($t)0.31830988618379067%s), k = n%s;\n"
                         "    const $v r = x - k * ($t)%a - k * ($t)%a - k * ($t)%a - k * ($t)%a, z = r * r;\n"
                         "    return ($v)(($v_bits)(r * (1 + z * %s)) ^ ($v_bits)(n + $v_ROUNDER) << %d);\n"
                         "}\n",
                         kernel_c_function(w, EXPR_ABS), f->angle_limit, lane_by_lane(w, function, false),
                         cosine ? " + ($t)0.5" : "", cosine ? " - ($t)0.5" : "", f->pi[0], f->pi[1], f->pi[2], f->pi[3],
                         series(w, "z", f->sin_terms - 1, sin_coefficient), 8 * dtype_bytes(w->shape->type) - 1));
}

/* The compiler will not vectorise sqrt itself unless it is told to forget errno, which an emitted file cannot ask. */
static const char *write_sqrt(const kernel_writer *w)
{
    int bytes = w->plan->machine->vector.bytes;
    char letter = w->shape->type == DTYPE_F32 ? 's' : 'd';
    const char *instruction = bytes == 16 ? FORMAT(w, "x = __builtin_ia32_sqrtp%c(x)", letter)
                                          : FORMAT(w, "__asm__(\"vsqrtp%c %%0, %%0\" : \"+v\"(x))", letter);
    return helper(
        w, "sqrt",
        FORMAT(w, "HBL_INLINE $v $f($v x)\n{\n#ifdef %s\n    %s;\n#else\n    x = %s(x);\n#endif\n    return x;\n}\n",
               kernel_c_unit_macro(w), instruction, lane_by_lane(w, "sqrt", false)));
}

const char *kernel_c_root_base(const kernel_writer *w)
{
    return helper(w, "root_base",
                  "HBL_INLINE $v $f($v x) { return $v_select(x == -($t)__builtin_inff(), -x, x + 0); }\n");
}

static const char *write_function(const kernel_writer *w, expr_kind kind)
{
    switch (kind) {
    case EXPR_ABS:
        return helper(w, "abs", "HBL_INLINE $v $f($v x) { return ($v)(($v_mask)x & ~($v_mask)$v_splat(-0.0)); }\n");
    case EXPR_MAX:
        return helper(w, "max", "HBL_INLINE $v $f($v x, $v y) { return $v_select((x > y) | (x != x), x, y); }\n");
    case EXPR_MIN:
        return helper(w, "min", "HBL_INLINE $v $f($v x, $v y) { return $v_select((x < y) | (x != x), x, y); }\n");
    case EXPR_WHEN:
        return helper(w, "when", "HBL_INLINE $v $f($v test, $v x) { return ($v)((test != 0) & ($v_mask)x); }\n");
    case EXPR_SQRT:
        return write_sqrt(w);
    case EXPR_EXP:
        return write_exp(w);
    case EXPR_LOG:
        return write_log(w);
    case EXPR_TANH:
        return write_tanh(w);
    case EXPR_SIN:
        return write_wave(w, "sin", false);
    case EXPR_COS:
        return write_wave(w, "cos", true);
    default:
        return lane_by_lane(w, "pow", true);
    }
}

static bool is_series(expr_kind kind)
{
    return kind >= EXPR_EXP && kind <= EXPR_COS;
}

/* The compiler's time grows faster than the number of series written into one function, so many are called instead. */
const char *kernel_c_function(const kernel_writer *w, expr_kind kind)
{
    const char *name = write_function(w, kind);
    int count = 0;
    for (int o = 0; o < w->shape->body.count && is_series(kind); o++)
        count += is_series(w->shape->body.operations[o].kind);
    if (count <= MOST_INLINED_SERIES)
        return name;
    return helper(w, FORMAT(w, "%s_apart", name + strlen(w->vector) + 1),
                  FORMAT(w, "HBL_APART $v $f($v x) { return %s(x); }\n", name));
}
