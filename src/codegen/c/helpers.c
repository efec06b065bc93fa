/* The helpers that printed kernels call, as templates; see printer.h. They use the compiler's vector types, and its
 * builtins or assembly only where plain C has no way to ask for an instruction. */
#include "codegen/c/printer.h"

/* Built for narrower vectors, a function that GCC clones draws a -Wpsabi with no location, which no pragma silences. */
static void write_apart(const printer *p, text *out, const template_use *use)
{
    (void)use;
    text_add(out,
             "#if defined __SSE2__ && !defined %s && !defined __clang__\n"
             "#define HBL_APART static __attribute__((noinline, noclone, unused))\n"
             "#else\n"
             "#define HBL_APART static __attribute__((noinline, unused))\n"
             "#endif\n",
             c_unit_macro(p->module->vector_bytes));
}

static void write_series(const printer *p, text *out, const template_use *use)
{
    static const char *const lines[] = {
#include "codegen/runtime_math_lines.h"
        NULL};
    c_expand(p, out, "\n#define HBL_PREFIX hbl_$yx$w\n#define HBL_LANES $w\n#define HBL_FUSES @has_fma\n", use);
    text_add(out, "#define HBL_BITS %d\n", 8 * dtype_bytes(use->type));
    c_put_lines(out, lines);
}

static void write_halves(const printer *p, text *out, const template_use *use)
{
    static const char *const lines[] = {
#include "codegen/half_lines.h"
        NULL};
    (void)p;
    (void)use;
    c_put_lines(out, lines);
}

/* Each round swaps the off-diagonal blocks of its width in each 2 x 2 block matrix. */
static void write_transpose(const printer *p, text *out, const template_use *use)
{
    const char *vector = c_require(p, "vector", use), *shuffle = c_require(p, "shuffle", use);
    const char *mask = c_require(p, "mask", use);
    for (int width = 1; width < use->lanes; width *= 2) {
        text picks[2] = {{.arena = p->arena}, {.arena = p->arena}};
        for (int lane = 0; lane < use->lanes; lane++)
            for (int half = 0; half < 2; half++)
                text_add(&picks[half], ", %d", (lane & width ? use->lanes + lane - width : lane) + half * width);

        for (int row = 0; row < use->lanes; row++)
            if (!(row & width))
                text_add(
                    out,
                    "    { const %s a = m[%d], b = m[%d];\n      m[%d] = %s(%s, a, b%s), m[%d] = %s(%s, a, b%s); }\n",
                    vector, row, row + width, row, shuffle, mask, text_string(&picks[0]), row + width, shuffle, mask,
                    text_string(&picks[1]));
    }
    c_put(out, "}\n");
}

#define LANE_BITS "s.begin < s.end ? (1u << s.end) - (1u << s.begin) : 0"
#define REDUCE_OLD(load) "        if (!fresh)\n            v = @combine(" load ", v);\n"
#define IF_WHOLE "    if (stride == 1 && s.begin == 0 && s.end == $w) {\n"

// clang-format off
const helper c_helpers[] = {
    /* Types. */
    {"vector", "hbl_$yx$w", .parts = {{0, "typedef $t $f __attribute__((vector_size($w * sizeof($t))));\n"}}},
    {"mask", "hbl_$yx$w_mask", .parts = {{0, "typedef $i $f __attribute__((vector_size($w * sizeof($t))));\n"}}},
    {"stored", "hbl_$nx$w_unaligned", .parts = {{0,
        "typedef $s $f __attribute__((vector_size($w * sizeof($s)), aligned(4), may_alias));\n"}}},
    {"span", "hbl_span", .parts = {{0, "typedef struct { int64_t begin, end; } hbl_span;\n"}}},
    {"function", "hbl_function", .parts = {{0, "typedef void $f(void);\n"}}},

    /* Integers and spans. */
    {"min", "hbl_min", .parts = {{0, "HBL_INLINE int64_t $f(int64_t a, int64_t b) { return a < b ? a : b; }\n"}}},
    {"max", "hbl_max", .parts = {{0, "HBL_INLINE int64_t $f(int64_t a, int64_t b) { return a > b ? a : b; }\n"}}},
    {"only_if", "hbl_only_if", .parts = {{0,
        "HBL_INLINE @span $f(@span s, int holds) { return (@span){s.begin, holds ? s.end : 0}; }\n"}}},
    {"clip", "hbl_clip", .parts = {{0,
        "/* The steps of a span at which at + stride * step is not negative. */\n"
        "HBL_INLINE @span $f(@span s, int64_t at, int64_t stride)\n"
        "{\n"
        "    if (stride > 0)\n"
        "        s.begin = @max(s.begin, (stride - 1 - at) / stride);\n"
        "    else\n"
        "        s.end = @min(s.end, (at - stride) / -stride);\n"
        "    return s;\n"
        "}\n"}}},

    /* Lanes. */
    {"splat", "hbl_$yx$w_splat", .parts = {{0, "HBL_INLINE $v $f($t x) { return x - ($v){0}; }\n"}}},
    {"among", "hbl_$yx$w_among", .parts = {{0,
        "HBL_INLINE $m $f(@span s)\n"
        "{\n"
        "    const $m lane = {$[#|, ]};\n"
        "    return (lane >= ($i)@min(s.begin, $w)) & (lane < ($i)@max(@min(s.end, $w), 0));\n"
        "}\n"}}},
    {"select", "hbl_$yx$w_select", .parts = {{0,
        "HBL_INLINE $v $f($m m, $v a, $v b) { return ($v)((m & ($m)a) | (~m & ($m)b)); }\n"}}},
    {"shuffle", "HBL_SHUFFLE", .parts = {{0,
        "#ifdef __clang__\n"
        "#define $f(mask, a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)\n"
        "#else\n"
        "#define $f(mask, a, b, ...) __builtin_shuffle(a, b, (mask){__VA_ARGS__})\n"
        "#endif\n"}}},
    {"spread", "hbl_$yx$w_spread", .parts = {{0,
        "HBL_INLINE $v $f($v x, $i width, $i within)\n"
        "{\n"
        "    const $m picks = (($m){$[#|, ]} & -width) + within;\n"
        "#ifdef __clang__\n"
        "    return ($v){$[x[picks[#]]|, ]};\n"
        "#else\n"
        "    return __builtin_shuffle(x, picks);\n"
        "#endif\n"
        "}\n"}}},
    {"transpose", "hbl_$yx$w_transpose", {{0, "HBL_INLINE void $f($v *m)\n{\n"}}, write_transpose},
    /* Lane by lane, since GCC 12 converts the two halves of a vector apart if it is asked for the whole. */
    {"widen", "hbl_$yx$w_from_$n", .parts = {{0, "HBL_INLINE $v $f(@stored x) { return ($v){$[x[#]|, ]}; }\n"}}},

    /* Stored types that nothing computes in. */
    {"from_half", "hbl_from_$n", .parts = {{0, "/* $f is in @halves. */\n"}}},
    {"to_half", "hbl_to_$n", .parts = {{0, "/* $f is in @halves. */\n"}}},
    {"halves", "HBL_HALF_H", .write = write_halves},
    {"decode", "hbl_$y_from_$n", .parts = {{0, "HBL_INLINE $t $f($s x) { return "},
        {STORES_HALF, "@from_half"}, {0, "(x); }\n"}}},
    {"encode", "hbl_$y_to_$n", .parts = {{0,
        "HBL_INLINE $s $f($t x)\n"
        "{\n"}, {STORES_HALF,
        "    return @to_half(sizeof x == sizeof(float) ? (float)x : hbl_float_for_half(x));\n"}, {STORES_TRUTH,
        "    return x != 0;\n"}, {STORES_INTEGER | INTEGERS,
        "    return ($s)x;\n"}, {STORES_INTEGER | REALS,
        "    const $s most = INT64_MAX >> (64 - 8 * sizeof most), least = -most - 1;\n"
        "    return x >= ($t)most ? most : x > ($t)least ? ($s)x : least;\n"}, {0,
        "}\n"}}},

    /* Loads. */
    {"load_strided", "hbl_$yx$w_load_$n_strided", .parts = {{0,
        "HBL_INLINE $v $f(const $s *p, int64_t stride)\n"
        "{\n"}, {SAME_TYPE | REGISTER,
        "    enum { lanes = $w };\n"
        "    if (__builtin_constant_p(stride) && stride == 2) /* the second load ends at the last element wanted */\n"
        "        return @shuffle($m, ($v)*(const @stored *)p, ($v)*(const @stored *)(p + lanes - 1),\n"
        "            $[2 * # + 2 * # / lanes|, ]);\n"}, {UNCODED,
        "    return ($v){$[p[# * stride]|, ]};\n"
        "}\n"}, {EXTENDS,
        "#if defined __AVX512F__ || (defined __AVX2__ && defined __F16C__ && $w <= 8)\n"
        "    if (stride == 1) {\n"
        "        $l x __attribute__((vector_size($w * 4)));\n"
        "        __asm__(\"$L %1, %0\" : \"=x\"(x) : \"m\"(*(const struct { $s items[$w]; } *)p));\n"}, {EXTENDS | STORES_UPPER_HALF,
        "        __asm__(\"vpslld %1, %0, %0\" : \"+x\"(x) : \"i\"(16));\n"}, {EXTENDS,
        "        return ($v){$[x[#]|, ]};\n"
        "    }\n"
        "#endif\n"}, {CODED,
        "    $v v = {0};\n"
        "    for (int lane = 0; lane < $w; lane++)\n"
        "        v[lane] = @decode(p[lane * stride]);\n"
        "    return v;\n"
        "}\n"}}},
    {"load_lanes", "hbl_$yx$w_load_$n_lanes", .parts = {{0,
        "HBL_APART $v $f(const $s *p, int64_t stride, @span s, $t fill)\n"
        "{\n"
        "    $v v = @splat(fill);\n"
        "    for (int64_t lane = s.begin; lane < s.end; lane++)\n"}, {UNCODED,
        "        v[lane] = p[lane * stride];\n"}, {CODED,
        "        v[lane] = @decode(p[lane * stride]);\n"}, {0,
        "    return v;\n"
        "}\n"}}},
    {"load", "hbl_$yx$w_load_$n", .parts = {{0,
        "HBL_INLINE $v $f(const $s *p, int64_t stride, @span s, $t fill)\n"
        "{\n"
        "    if (s.begin == 0 && s.end == $w)\n"}, {SAME_TYPE,
        "        return stride == 1 ? ($v)*(const @stored *)p : @load_strided(p, stride);\n"}, {NARROWER,
        "        return stride == 1 ? @widen(*(const @stored *)p) : @load_strided(p, stride);\n"}, {WIDER,
        "        return @load_strided(p, stride);\n"}, {CODED,
        "        return @load_strided(p, stride);\n"}, {SAME_TYPE | BYTES_64,
        "#ifdef __AVX512F__\n"
        "    if (stride == 1)\n"
        "        return __builtin_ia32_loadup$p512_mask(p, @splat(fill), " LANE_BITS ");\n"
        "#endif\n"}, {SAME_TYPE | BYTES_32,
        "#ifdef __AVX2__\n"
        "    if (stride == 1) {\n"
        "        const $v v = __builtin_ia32_maskloadp$p256((const $v *)p, @among(s));\n"
        "        return fill == 0 && !__builtin_signbit(fill) ? v : @select(@among(s), v, @splat(fill));\n"
        "    }\n"
        "#endif\n"}, {0,
        "    return @load_lanes(p, stride, s, fill);\n"
        "}\n"}}},
    /* Each lane's lower half, as its upper one. A signed shift or product would overflow. */
    {"raised", "hbl_$yx$w_raised", .parts = {{0,
        "HBL_INLINE $v $f($v x)\n"
        "{\n"
        "    typedef uint32_t bits __attribute__((vector_size(sizeof x)));\n"
        "    return ($v)((bits)x << 16);\n"
        "}\n"}}},
    {"pair", "hbl_$yx$w_pair", .parts = {{SCALAR,
        "HBL_INLINE $v $f($v lower, $v upper) { return ($v)((uint16_t)lower | (uint32_t)upper << 16); }\n"}, {VECTOR,
        "HBL_INLINE $v $f($v lower, $v upper)\n"
        "{\n"
        "#if defined __AVX2__ && $w <= 8\n"
        "    __asm__(\"vpblendw %3, %2, %1, %0\" : \"=x\"(lower) : \"x\"(lower), \"x\"(@raised(upper)), \"i\"(0xaa));\n"
        "    return lower;\n"
        "#else\n"
        "    return (lower & 0xffff) | @raised(upper);\n"
        "#endif\n"
        "}\n"}}},
    {"load_pairs", "hbl_$yx$w_load_$n_pairs", .parts = {{0,
        "HBL_INLINE $v $f(const $s *p, @span s)\n"
        "{\n"
        "#if defined $W && defined __AVX2__\n"
        "    if (s.begin == 0 && s.end == $w) {\n"
        "        $v v;\n"
        "        if (sizeof *p == 1)\n"
        "            __asm__(\"vpmovsxbw %1, %0\" : \"=$c\"(v) : \"m\"(*(const struct { $s items[2 * $w]; } *)p));\n"
        "        else\n"
        "            __builtin_memcpy(&v, p, sizeof v);\n"
        "        return v;\n"
        "    }\n"
        "#endif\n"
        "    return @pair(@load(p, 2, s, 0), @load(p + 1, 2, s, 0));\n"
        "}\n"}}},
    {"load_square", "hbl_$yx$w_load_$n_square", .parts = {{0,
        "HBL_INLINE void $f($v *m, const $s *p, int64_t stride, int64_t count, int length)\n"
        "{\n"
        "    #pragma GCC unroll $w\n"
        "    for (int run = 0; run < $w; run++)\n"
        "        m[run] = run < count ? @load(p + run * stride, 1, (@span){0, length}, 0) : @splat(0);\n"
        "    @transpose(m);\n"
        "}\n"}}},

    /* Stores. Short of AVX-512, masked ones can be slower than a few plain ones. */
    {"put_one", "hbl_$y_$o_to_$n", .parts = {{UNCODED | ARITHMETIC | INTEGERS,
        "HBL_INLINE void $f($s *p, $t x, int fresh) { *p = fresh ? x : ($t)((u$t)*p $O (u$t)x); }\n"}, {UNCODED | ARITHMETIC | REALS,
        "HBL_INLINE void $f($s *p, $t x, int fresh) { *p = fresh ? x : *p $O x; }\n"}, {UNCODED | EXTREME | REALS,
        "HBL_INLINE void $f($s *p, $t x, int fresh) { *p = !fresh && (*p $O x || __builtin_isnan(*p)) ? *p : x; }\n"}, {UNCODED | EXTREME | INTEGERS,
        "HBL_INLINE void $f($s *p, $t x, int fresh) { *p = !fresh && *p $O x ? *p : x; }\n"}, {CODED | ARITHMETIC | INTEGERS,
        "HBL_INLINE void $f($s *p, $t x, int fresh) { *p = @encode(fresh ? x : ($t)((u$t)@decode(*p) $O (u$t)x)); }\n"}, {CODED | ARITHMETIC | REALS,
        "HBL_INLINE void $f($s *p, $t x, int fresh) { *p = @encode(fresh ? x : @decode(*p) $O x); }\n"}, {CODED | EXTREME,
        "HBL_INLINE void $f($s *p, $t x, int fresh)\n"
        "{\n"
        "    const $t old = fresh ? x : @decode(*p);\n"}, {CODED | EXTREME | REALS,
        "    *p = @encode(old $O x || __builtin_isnan(old) ? old : x);\n"}, {CODED | EXTREME | INTEGERS,
        "    *p = @encode(old $O x ? old : x);\n"}, {CODED | EXTREME,
        "}\n"}}},
    {"put_lanes", "hbl_$yx$w_$o_to_$n_lanes", .parts = {{0,
        "HBL_APART void $f($s *p, int64_t stride, @span s, $v v, int fresh)\n"
        "{\n"}, {UNCODED,
        "    if (fresh && s.begin == 0 && s.end == $w) {\n"
        "        $[p[# * stride] = v[#]|, ];\n"
        "        return;\n"
        "    }\n"}, {0,
        "    for (int64_t lane = s.begin; lane < s.end; lane++)\n"
        "        @put_one(p + lane * stride, v[lane], fresh);\n"
        "}\n"}}},
    /* Compilers leave the loop at the end scalar if its elements saturate or round. */
    {"store_coded", "hbl_$yx$w_store_$n", .parts = {{0,
        "HBL_INLINE void $f($s *p, $v v)\n"
        "{\n"}, {STORES_F16 | EXTENDS | REALS,
        "#if defined __AVX512F__ || (defined __F16C__ && $w <= 8)\n"
        "    if (sizeof($t) == sizeof(float)) {\n"
        "        const float x __attribute__((vector_size($w * 4))) = {$[v[#]|, ]};\n"
        "        __asm__(\"vcvtps2ph %2, %1, %0\" : \"=m\"(*(struct { $s items[$w]; } *)p) : \"x\"(x), \"i\"(0));\n"
        "        return;\n"
        "    }\n"
        "#endif\n"}, {STORES_INTEGER | EXTENDS | REALS,
        "    typedef int32_t wholes __attribute__((vector_size($w * 4)));\n"
        "    const $s most = INT64_MAX >> (64 - 8 * sizeof most), least = -most - 1;\n"
        "    const $m is_high = v >= ($t)most, is_inside = (v > ($t)least) & ~is_high;\n"
        "    const wholes inside = __builtin_convertvector(@select(is_inside, v, @splat(least)), wholes);\n"
        "    const union { wholes whole; int32_t lanes[$w]; } y = {inside ^ __builtin_convertvector(is_high, wholes)};\n"
        "    for (int lane = 0; lane < $w; lane++)\n"
        "        p[lane] = ($s)y.lanes[lane];\n"
        "    return;\n"}, {0,
        "    const union { $v whole; $t lanes[$w]; } x = {v};\n"
        "    for (int lane = 0; lane < $w; lane++)\n"
        "        p[lane] = @encode(x.lanes[lane]);\n"
        "}\n"}}},
    {"put", "hbl_$yx$w_$o_to_$n", .parts = {{0,
        "HBL_INLINE void $f($s *p, int64_t stride, @span s, $v v, int fresh)\n"
        "{\n"}, {SAME_TYPE,
        IF_WHOLE
        REDUCE_OLD("*(@stored *)p")
        "        *(@stored *)p = v;\n"
        "        return;\n"
        "    }\n"}, {SAME_TYPE | BYTES_64,
        "#ifdef __AVX512F__\n"
        "    if (stride == 1) {\n"
        REDUCE_OLD("@load(p, 1, s, 0)")
        "        __builtin_ia32_storeup$p512_mask(p, v, " LANE_BITS ");\n"
        "        return;\n"
        "    }\n"
        "#endif\n"}, {SAME_TYPE,
        "    if (stride == 1 && __builtin_constant_p(s.end) && s.begin == 0 && s.end > 0) {\n"
        REDUCE_OLD("@load(p, 1, s, 0)")
        "        __builtin_memcpy(p, &v, s.end * sizeof *p);\n"
        "        return;\n"
        "    }\n"}, {NARROWER,
        IF_WHOLE
        REDUCE_OLD("@widen(*(@stored *)p)")
        "        *(@stored *)p = __builtin_convertvector(v, @stored);\n"
        "        return;\n"
        "    }\n"}, {WIDER | ARITHMETIC,
        IF_WHOLE
        "        if (fresh)\n"
        "            *(@stored *)p = __builtin_convertvector(v, @stored);\n"
        "        else\n"
        "            *(@stored *)p $O= __builtin_convertvector(v, @stored);\n"
        "        return;\n"
        "    }\n"}, {CODED,
        "    if (fresh && stride == 1 && s.begin == 0 && s.end == $w) {\n"
        "        @store_coded(p, v);\n"
        "        return;\n"
        "    }\n"}, {0,
        "    @put_lanes(p, stride, s, v, fresh);\n"
        "}\n"}}},
    {"put_square", "hbl_$yx$w_$o_to_$n_square", .parts = {{0,
        "HBL_INLINE void $f($v *m, $s *p, int64_t stride, int64_t count, int length, int fresh)\n"
        "{\n"
        "    @transpose(m);\n"
        "    #pragma GCC unroll $w\n"
        "    for (int run = 0; run < $w; run++)\n"
        "        if (run < count)\n"
        "            @put(p + run * stride, 1, (@span){0, length}, m[run], fresh);\n"
        "}\n"}}},
    /* Four at a time. */
    {"list", "hbl_list", .parts = {{0,
        "HBL_INLINE uint64_t *$f(uint64_t *next, const uint64_t *end, uint64_t first, int64_t reach)\n"
        "{\n"
        "    typedef uint64_t four __attribute__((vector_size(32), aligned(8), may_alias));\n"
        "    const int64_t count = @min((first % 64 + reach) / 64 + 1, end - next);\n"
        "    four lines = first + (four){0, 64, 128, 192};\n"
        "    int64_t listed = 0;\n"
        "    do\n"
        "        *(four *)(next + listed) = lines, lines += 256;\n"
        "    while ((listed += 4) < count);\n"
        "    return next + count;\n"
        "}\n"}}},

    /* Arithmetic. */
    {"combine", "hbl_$yx$w_$o", .parts = {{ARITHMETIC | INTEGERS,
        "HBL_INLINE $v $f($v x, $v y) { return @wrapped(x, $O, y); }\n"}, {ARITHMETIC | REALS,
        "HBL_INLINE $v $f($v x, $v y) { return x $O y; }\n"}, {EXTREME | SCALAR | INTEGERS,
        "HBL_INLINE $v $f($v x, $v y) { return x $O y ? x : y; }\n"}, {EXTREME | SCALAR | REALS,
        "HBL_INLINE $v $f($v x, $v y) { return x $O y || __builtin_isnan(x) ? x : y; }\n"}, {EXTREME | VECTOR,
        "HBL_INLINE $v $f($v x, $v y)\n"
        "{\n"}, {EXTREME | BYTES_64,
        "#ifdef $U\n"
        "    __asm__(\"v$op$p %2, %0, %0%{%1%}\" : \"+v\"(x)\n"
        "            : \"Yk\"(__builtin_ia32_cmpp$p512_mask(x, x, 7 /* ordered */, -1, 4)), \"vm\"(y));\n"
        "    return x;\n"
        "#endif\n"}, {EXTREME | BYTES_32,
        "#ifdef $U\n"
        "    return __builtin_ia32_blendvp$p256(__builtin_ia32_$op$p256(x, y), x, ($v)(x != x));\n"
        "#endif\n"}, {EXTREME | VECTOR | REALS,
        "    return @select((x $O y) | (x != x), x, y);\n"}, {EXTREME | VECTOR | INTEGERS,
        "    return @select(x $O y, x, y);\n"}, {EXTREME | VECTOR,
        "}\n"}}},
    /* Free to choose among the instruction's three forms, GCC lets accumulators wander among the registers, and copies
     * or spills them when nearly all are in use. It would also regroup the sums of several steps of integers, and
     * spill their products, if it could see through the accumulator. */
    {"add_product", "hbl_$yx$w_ADD_PRODUCT", .parts = {{REGISTER,
        "#if defined $F && !defined __clang__\n"
        "#define $f(a, x, y) __asm__(\"vfmadd231p$p %2, %1, %0\" : \"+v\"(a) : \"v\"(x), \"vm\"(y))\n"
        "#else\n"}, {INTEGERS,
        "#define $f(a, x, y) do { a = @wrapped(a, +, @wrapped(x, *, y)); @settle(a); } while (0)\n"}, {REALS,
        "#define $f(a, x, y) (a += (x) * (y))\n"}, {REGISTER,
        "#endif\n"}}},
    {"settle", "hbl_$yx$w_SETTLE", .parts = {{0,
        "#if defined $U && !defined __clang__\n"
        "#define $f(a) __asm__(\"\" : \"+$c\"(a))\n"
        "#else\n"
        "#define $f(a) (void)0\n"
        "#endif\n"}}},
    /* Only two products of -32768 with itself pass 2^31, and the instruction wraps their sum round as the rest does. */
    {"add_pair_products", "hbl_$yx$w_ADD_PAIR_PRODUCTS", .parts = {{0,
        "#if defined $W && defined __AVX2__\n"
        "#define $f(a, x, y) do { $v both; \\\n"
        "    __asm__(\"vpmaddwd %3, %2, %1; vpaddd %1, %0, %0\" : \"+$c\"(a), \"=$c\"(both) : \"$c\"(x), \"$cm\"(y)); } while (0)\n"
        "#elif defined $W\n"
        "#define $f(a, x, y) do { $v both = (x); \\\n"
        "    __asm__(\"pmaddwd %2, %1; paddd %1, %0\" : \"+x\"(a), \"+x\"(both) : \"x\"(y)); } while (0)\n"
        "#else\n"
        "#define $f(a, x, y) \\\n"
        "    (a = @wrapped(@wrapped(a, +, (@raised(x) >> 16) * (@raised(y) >> 16)), +, ((x) >> 16) * ((y) >> 16)))\n"
        "#endif\n"}}},
    {"has_fma", "HBL_HAS_FMA", .parts = {{0,
        "#if defined __SSE2__ && !defined __FMA__ && !defined __FMA4__ && !defined __AVX512F__\n"
        "#define $f 0\n"
        "#else\n"
        "#define $f 1\n"
        "#endif\n"}}},
    /* No flag or pragma keeps every compiler from fusing x * y + z, but it cannot fuse one product twice. */
    {"product", "HBL_PRODUCT", .parts = {{0,
        "#if @has_fma\n"
        "/* Fused or not, x * y + -0 is the rounded product. The compiler must not know that it adds -0. */\n"
        "static float hbl_minus_zero_f32 __attribute__((used)) = -0.0f;\n"
        "static double hbl_minus_zero_f64 __attribute__((used)) = -0.0;\n"
        "#define $f(type, x, y) ((x) * (y) + hbl_minus_zero_##type)\n"
        "#else\n"
        "#define $f(type, x, y) ((x) * (y))\n"
        "#endif\n"}}},
    /* Without a sign, since a compiler may assume that signed integers never overflow. A scalar may meet a vector. */
    {"wrapped", "hbl_$yx$w_WRAPPED", .parts = {{SCALAR,
        "#define $f(x, op, y) (($t)((0u + (u$t)(x)) op (u$t)(y)))\n"}, {VECTOR,
        "typedef u$t $f_bits __attribute__((vector_size(sizeof($v))));\n"
        "#define $f(x, op, y) (($v)(($f_bits)(($v){0} | (x)) op ($f_bits)(($v){0} | (y))))\n"}}},
    {"abs", "hbl_$yx$w_abs", .parts = {{INTEGERS,
        "HBL_INLINE $v $f($v x) { return @wrapped(x ^ x >> 63, -, x >> 63); }\n"}, {SCALAR | REALS,
        "HBL_INLINE $v $f($v x) { return __builtin_fabs$x(x); }\n"}, {VECTOR | REALS,
        "HBL_INLINE $v $f($v x) { return ($v)(($m)x & ~($m)@splat(-0.0)); }\n"}}},
    /* Of integers. It rounds down, and a divisor of 0 gives what the real quotient would be stored as. */
    {"floor_divide", "hbl_floor_divide", .parts = {{0,
        "HBL_INLINE int64_t $f(int64_t x, int64_t y)\n"
        "{\n"
        "    if (y == 0 || y == -1)\n"
        "        return y ? (int64_t)(0 - (uint64_t)x) : x > 0 ? INT64_MAX : INT64_MIN;\n"
        "    return x / y - ((x % y != 0) & ((x ^ y) < 0));\n"
        "}\n"}}},
    {"quotient", "hbl_$yx$w_quotient", .parts = {{SCALAR,
        "HBL_INLINE $v $f($v x, $v y) { return @floor_divide(x, y); }\n"}, {VECTOR,
        "HBL_INLINE $v $f($v x, $v y)\n"
        "{\n"
        "    return ($v){$[hbl_floor_divide(x[#], y[#])|, ]}; /* @floor_divide multiplies if y is a constant */\n"
        "}\n"}}},
    {"when", "hbl_$yx$w_when", .parts = {{SCALAR,
        "HBL_INLINE $v $f($v test, $v x) { return test != 0 ? x : 0; }\n"}, {VECTOR,
        "HBL_INLINE $v $f($v test, $v x) { return ($v)((test != 0) & ($m)x); }\n"}}},
    {"root_base", "hbl_$yx$w_root_base", .parts = {{SCALAR,
        "HBL_INLINE $v $f($v x) { return x == -($t)__builtin_inff() ? -x : x + 0; }\n"}, {VECTOR,
        "HBL_INLINE $v $f($v x) { return @select(x == -($t)__builtin_inff(), -x, x + 0); }\n"}}},
    /* The compiler will not vectorise sqrt unless it is told to forget errno, which an emitted file cannot ask. */
    {"sqrt", "hbl_$yx$w_sqrt", .parts = {{0,
        "HBL_INLINE $v $f($v x)\n"
        "{\n"}, {REGISTER,
        "#ifdef $A\n"
        "    __asm__(\"vsqrtp$p %0, %0\" : \"+v\"(x));\n"}, {BYTES_16,
        "#elif defined __SSE2__\n"
        "    __asm__(\"sqrtp$p %0, %0\" : \"+x\"(x));\n"}, {REGISTER,
        "#else\n"}, {VECTOR,
        "    for (int lane = 0; lane < $w; lane++)\n"
        "        x[lane] = __builtin_sqrt$x(x[lane]);\n"}, {SCALAR,
        "    x = __builtin_sqrt$x(x);\n"}, {REGISTER,
        "#endif\n"}, {0,
        "    return x;\n"
        "}\n"}}},
    /* The operands are volatile, or the compiler would turn some powers into other functions. */
    {"pow", "hbl_$yx$w_pow", .parts = {{SCALAR,
        "HBL_INLINE $v $f($v x, $v y) { return __builtin_pow$x((volatile $t){x}, (volatile $t){y}); }\n"}, {VECTOR,
        "HBL_APART $v $f($v x, $v y)\n"
        "{\n"
        "    for (int lane = 0; lane < $w; lane++)\n"
        "        x[lane] = __builtin_pow$x((volatile $t){x[lane]}, (volatile $t){y[lane]});\n"
        "    return x;\n"
        "}\n"}}},
    /* Its name starts those of its functions. */
    {"series", "hbl_$yx$w_", .write = write_series},
    {"series_apart", "hbl_$yx$w_$o_apart", .parts = {{0, "HBL_APART $v $f($v x) { return @series$o(x); }\n"}}},
    {"stream", "hbl_$yx$w_stream", .parts = {{0,
        "HBL_INLINE void $f($t *p, $v v)\n"
        "{\n"
        "#ifdef $A\n"
        "    __asm__(\"vmovntp$p %1, %0\" : \"=m\"(*(@stored *)p) : \"$c\"(v));\n"
        "#else\n"
        "    *(@stored *)p = v;\n"
        "#endif\n"
        "}\n"}}},
    {"end_streams", "hbl_end_streams", .parts = {{0,
        "HBL_INLINE void $f(void)\n"
        "{\n"
        "#ifdef __AVX__\n"
        "    __asm__ volatile(\"sfence\" ::: \"memory\");\n"
        "#endif\n"
        "}\n"}}},
    {"nonzero_lanes", "hbl_$yx$w_nonzero_lanes", .parts = {{0,
        "HBL_INLINE uint64_t $f($v v)\n"
        "{\n"}, {BYTES_64,
        "#ifdef $U\n"
        "    return __builtin_ia32_cmpp$p512_mask(v, ($v){0}, 4 /* not equal */, -1, 4);\n"}, {BYTES_32,
        "#ifdef $U\n"
        "    return (unsigned)__builtin_ia32_movmskp$p256(($v)(v != 0));\n"}, {BYTES_16,
        "#ifdef $U\n"
        "    return (unsigned)__builtin_ia32_movmskp$p(($v)(v != 0));\n"}, {REGISTER,
        "#else\n"}, {0,
        "    return $[(uint64_t)(v[#] != 0) << #| | ];\n"}, {REGISTER,
        "#endif\n"}, {0,
        "}\n"}}},
    {"has_nan", "hbl_$yx$w_has_nan", .parts = {{0,
        "HBL_INLINE int $f($v v)\n"
        "{\n"}, {BYTES_64,
        "#ifdef $U\n"
        "    return __builtin_ia32_cmpp$p512_mask(v, v, 3 /* unordered */, -1, 4) != 0;\n"}, {BYTES_32,
        "#ifdef $U\n"
        "    return __builtin_ia32_movmskp$p256(($v)(v != v)) != 0;\n"}, {BYTES_16,
        "#ifdef $U\n"
        "    return __builtin_ia32_movmskp$p(($v)(v != v)) != 0;\n"}, {REGISTER,
        "#else\n"}, {0,
        "    const $m is_nan = v != v;\n"
        "    return ($[is_nan[#]| | ]) != 0;\n"}, {REGISTER,
        "#endif\n"}, {0,
        "}\n"}}},

    /* The max and min instructions of x86 drop a NaN, and passing it on takes three more. But they raise the flag for
     * an invalid operation when they meet one, even a quiet one. Other processors pass it on, and have no flag here. */
    {"flags", "hbl_flags", .parts = {{0,
        "#ifdef __SSE2__\n"
        "HBL_INLINE unsigned hbl_flags(void) { unsigned f; __asm__ volatile(\"stmxcsr %0\" : \"=m\"(f)); return f; }\n"
        "HBL_INLINE void hbl_flags_set(unsigned f) { __asm__ volatile(\"ldmxcsr %0\" : : \"m\"(f)); }\n"
        "#else\n"
        "HBL_INLINE unsigned hbl_flags(void) { return 0; }\n"
        "HBL_INLINE void hbl_flags_set(unsigned f) { (void)f; }\n"
        "#endif\n"}}},
    {"met_invalid", "hbl_met_invalid", .parts = {{0, "HBL_INLINE int $f(void) { return @flags() & 1; }\n"}}},
    {"raise_invalid", "hbl_raise_invalid", .parts = {{0,
        "HBL_INLINE void $f(unsigned flag) { hbl_flags_set(@flags() | flag); }\n"}}},
    {"clear_invalid", "hbl_clear_invalid", .parts = {{0,
        "HBL_INLINE void $f(void)\n"
        "{\n"
        "    if (@met_invalid())\n"
        "        hbl_flags_set(@flags() & ~1u);\n"
        "}\n"}}},
    {"ignoring_nan", "hbl_$yx$w_$o_ignoring_nan", .parts = {{0,
        "HBL_INLINE $v $f($v x, $v y)\n"
        "{\n"
        "#ifdef $A\n"
        "    __asm__ volatile(\"v$op$p %2, %1, %0\" : \"=$c\"(x) : \"$c\"(x), \"$c\"(y));\n"}, {BYTES_16,
        "#elif defined __SSE2__\n"
        "    __asm__ volatile(\"$op$p %1, %0\" : \"+x\"(x) : \"x\"(y));\n"}, {0,
        "#else\n"
        "    x = @combine(x, y);\n"
        "#endif\n"
        "    return x;\n"
        "}\n"}}},
    {"extreme_into", "hbl_$yx$w_$o_into", .parts = {{0,
        "HBL_INLINE void $f($v *x, $v y)\n"
        "{\n"
        "#ifdef $A\n"
        "    __asm__ volatile(\"v$op$p %1, %0, %0\" : \"+$c\"(*x) : \"$c\"(y));\n"
        "#else\n"
        "    *x = @ignoring_nan(*x, y);\n"
        "#endif\n"
        "}\n"}}},
    /* AMD's recent cores add and compare on one pair of units and multiply on another, so x·1 + y, which has the same
     * bits as x + y, runs beside a max or min. Intel's with AVX-512 run all three on the same units either way. With
     * every unit busy, a broadcast costs a turn too, unless it is part of the instruction, which takes AVX-512. */
    {"beside", "hbl_$yx$w_$o_by_fma", .parts = {{0,
        "HBL_INLINE $v $f($v x, $v y)\n"
        "{\n"
        "#ifdef $F\n"
        "    __asm__(\"v$I213p$p %2, %1, %0\" : \"+v\"(x) : \"v\"(@splat(1)), \"v\"(y));\n"
        "    return x;\n"
        "#else\n"}, {FORWARD,
        "    return x $O y;\n"}, {REVERSED,
        "    return y - x;\n"}, {0,
        "#endif\n"
        "}\n"}}},
    {"beside_at", "hbl_$yx$w_$o_by_fma_at", .parts = {{0,
        "HBL_INLINE $v $f($v x, const $t *y)\n"
        "{\n"
        "#ifdef $F\n"
        "    __asm__(\"v$I213p$p %2%{1to$w%}, %1, %0\" : \"+v\"(x) : \"v\"(@splat(1)), \"m\"(*y));\n"
        "    return x;\n"
        "#else\n"}, {FORWARD,
        "    return x $O *y;\n"}, {REVERSED,
        "    return *y - x;\n"}, {0,
        "#endif\n"
        "}\n"}}},

    {"prelude", "HBL_INLINE", {{0,
        "#include <stdint.h>\n"
        "#define $f static inline __attribute__((always_inline, unused))\n"}}, write_apart}};
// clang-format on
