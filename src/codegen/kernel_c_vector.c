/* The vector helpers that kernels call. They use the compiler's vector types, so that they are right on any target, and
 * its builtins only where plain C has no way to ask for an instruction. */
#include "codegen/kernel_c_writer.h"

#include <math.h>
#include <string.h>

const char *kernel_c_type(dtype type)
{
    return type == DTYPE_F32 ? "float" : "double";
}

const char *kernel_c_number(const kernel_writer *w, double number)
{
    if (isnan(number))
        return "__builtin_nanf(\"\")";
    if (isinf(number))
        return number > 0 ? "__builtin_inff()" : "-__builtin_inff()";
    if (number == 0 && !signbit(number))
        return "0";
    return FORMAT(w, "(%s)%a", w->scalar, number);
}

const char *kernel_c_holds(const kernel_writer *w, const char *at, const condition *c)
{
    if (c->low > c->high)
        return "0";
    if (c->low == -NO_LIMIT)
        return FORMAT(w, "(%s <= %" PRId64 ")", at, c->high);
    if (c->high == NO_LIMIT)
        return FORMAT(w, "(%s >= %" PRId64 ")", at, c->low);
    return FORMAT(w, "((uint64_t)(%s + %" PRId64 ") <= %" PRId64 ")", at, -c->low, c->high - c->low);
}

const char *kernel_c_clip(const kernel_writer *w, const char *span, const char *at, int64_t stride, const condition *c)
{
    if (!stride)
        return FORMAT(w, "hbl_only_if(%s, %s)", span, kernel_c_holds(w, at, c));
    if (c->low != -NO_LIMIT)
        span = FORMAT(w, "hbl_clip(%s, %s + %" PRId64 ", %" PRId64 ")", span, at, -c->low, stride);
    if (c->high != NO_LIMIT)
        span = FORMAT(w, "hbl_clip(%s, %" PRId64 " - (%s), %" PRId64 ")", span, c->high, at, -stride);
    return span;
}

const char *kernel_c_reduce_scalars(const kernel_writer *w, const char *left, const char *right)
{
    reduction reduce = w->shape->nest->reduce;
    if (reduce == REDUCE_SUM || reduce == REDUCE_PRODUCT)
        return FORMAT(w, "%s %c %s", left, reduce == REDUCE_SUM ? '+' : '*', right);
    return FORMAT(w, "(%s %c %s || __builtin_isnan(%s) ? %s : %s)", left, reduce == REDUCE_MAX ? '>' : '<', right, left,
                  left, right);
}

const char *kernel_c_helper(const kernel_writer *w, const char *suffix, dtype stored, const char *source)
{
    const char *name = FORMAT(w, "%s_%s", w->vector, suffix);
    if (strstr(text_string(w->helpers), FORMAT(w, " %s(", name)))
        return name;
    const char *keys = "vtwsf";
    const char *meanings[] = {w->vector, w->scalar, FORMAT(w, "%d", w->plan->lanes), kernel_c_type(stored), name};
    for (const char *mark; (mark = strchr(source, '$')); source = mark + 2)
        text_add(w->helpers, "%.*s%s", (int)(mark - source), source, meanings[strchr(keys, mark[1]) - keys]);
    text_add(w->helpers, "%s\n", source);
    return name;
}

/* `pattern` once for each lane, with the lane's number in the place of each `#`. */
static const char *each_lane(const kernel_writer *w, const char *pattern, const char *separator)
{
    text list = {.arena = w->arena};
    for (int lane = 0; lane < w->plan->lanes; lane++) {
        text_add(&list, "%s", lane ? separator : "");
        for (const char *c = pattern; *c; c++)
            text_add(&list, *c == '#' ? "%d" : "%c", *c == '#' ? lane : *c);
    }
    return text_string(&list);
}

static const char common_helpers[] =

    "#include <stdint.h>\n"
    "#define HBL_INLINE static inline __attribute__((always_inline, unused))\n"
    "#ifdef __clang__\n"
    "#define HBL_SHUFFLE(type, a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)\n"
    "#else\n"
    "#define HBL_SHUFFLE(type, a, b, ...) __builtin_shuffle(a, b, (type##_mask){__VA_ARGS__})\n"
    "#endif\n"
    "typedef void hbl_leaf(void *, int, int, int, void *const *, char *, const int *, int, const int64_t *);\n"
    "typedef struct { int64_t begin, end; } hbl_span;\n"
    "HBL_INLINE int64_t hbl_min(int64_t a, int64_t b) { return a < b ? a : b; }\n"
    "HBL_INLINE int64_t hbl_max(int64_t a, int64_t b) { return a > b ? a : b; }\n"
    "HBL_INLINE hbl_span hbl_first(int64_t count) { return (hbl_span){0, count}; }\n"
    "HBL_INLINE hbl_span hbl_only_if(hbl_span s, int holds) { return (hbl_span){s.begin, holds ? s.end : 0}; }\n"
    "/* The steps of a span at which at + stride * step is not negative. */\n"
    "HBL_INLINE hbl_span hbl_clip(hbl_span s, int64_t at, int64_t stride)\n"
    "{\n"
    "    if (stride > 0)\n"
    "        s.begin = hbl_max(s.begin, (stride - 1 - at) / stride);\n"
    "    else\n"
    "        s.end = hbl_min(s.end, (at - stride) / -stride);\n"
    "    return s;\n"
    "}\n\n";

const char *kernel_c_unit_macro(const kernel_writer *w)
{
    int bytes = w->plan->machine->vector.bytes;
    return bytes == 64 ? "__AVX512F__" : bytes == 32 ? "__AVX__" : "__SSE2__";
}

/* Built for narrower vectors, a function that GCC clones draws a -Wpsabi with no location, which no pragma silences. */
static void write_common_helpers(const kernel_writer *w)
{
    text_add(w->helpers,
             "#if defined __SSE2__ && !defined %s && !defined __clang__\n"
             "#define HBL_APART static __attribute__((noinline, noclone, unused))\n"
             "#else\n"
             "#define HBL_APART static __attribute__((noinline, unused))\n"
             "#endif\n%s",
             kernel_c_unit_macro(w), common_helpers);
}

/* Free to choose among the instruction's three forms, GCC lets accumulators wander among the registers, and copies or
 * spills them when nearly all are in use. */
static void write_add_product(const kernel_writer *w)
{
    const char *name = FORMAT(w, "%s_ADD_PRODUCT", w->vector);
    if (strstr(text_string(w->helpers), name))
        return;
    text_add(w->helpers,
             "#if defined %s && !defined __clang__\n"
             "#define %s(a, x, y) __asm__(\"vfmadd231p%c %%2, %%1, %%0\" : \"+v\"(a) : \"v\"(x), \"vm\"(y))\n"
             "#else\n#define %s(a, x, y) (a += (x) * (y))\n#endif\n",
             w->plan->machine->vector.bytes == 64 ? "__AVX512F__" : "__FMA__", name,
             w->shape->type == DTYPE_F32 ? 's' : 'd', name);
}

void kernel_c_vector_type(const kernel_writer *w)
{
    if (!strstr(text_string(w->helpers), "} hbl_span;"))
        write_common_helpers(w);
    const char *integer = w->shape->type == DTYPE_F32 ? "int32_t" : "int64_t";
    write_add_product(w);
    kernel_c_helper(
        w, "splat", w->shape->type,
        FORMAT(
            w,
            "typedef $t $v __attribute__((vector_size($w * sizeof($t))));\n"
            "typedef $t $v_unaligned __attribute__((vector_size($w * sizeof($t)), aligned(4), may_alias));\n"
            "typedef %s $v_mask __attribute__((vector_size($w * sizeof($t))));\n"
            "HBL_INLINE $v $f($t x) { return x - ($v){0}; }\n"
            "HBL_INLINE $v $v_count(void) { return ($v){%s}; }\n"
            "HBL_INLINE $v_mask $v_among(hbl_span s)\n"
            "{\n"
            "    const $v_mask lane = {%s};\n"
            "    return (lane >= (%s)hbl_min(s.begin, $w)) & (lane < (%s)hbl_max(hbl_min(s.end, $w), 0));\n"
            "}\n"
            "HBL_INLINE $v $v_select($v_mask m, $v a, $v b) { return ($v)((m & ($v_mask)a) | (~m & ($v_mask)b)); }\n",
            integer, each_lane(w, "#", ", "), each_lane(w, "#", ", "), integer, integer));
}

static int vector_bytes(const kernel_writer *w)
{
    return w->plan->lanes * dtype_bytes(w->shape->type);
}

static const char lane_bits[] = "s.begin < s.end ? (1u << s.end) - (1u << s.begin) : 0";

static const char *masked_load(const kernel_writer *w, dtype stored)
{
    char letter = stored == DTYPE_F32 ? 's' : 'd';
    if (stored != w->shape->type || vector_bytes(w) < 32)
        return "";
    if (vector_bytes(w) == 64)
        return FORMAT(w,
                      "#ifdef __AVX512F__\n    if (stride == 1)\n"
                      "        return __builtin_ia32_loadup%c512_mask(p, $v_splat(fill), %s);\n#endif\n",
                      letter, lane_bits);
    return FORMAT(
        w,
        "#ifdef __AVX2__\n    if (stride == 1) {\n"
        "        typedef %s mask __attribute__((vector_size(32)));\n"
        "        const $v v = __builtin_ia32_maskloadp%c256((const $v *)p, (mask)$v_among(s));\n"
        "        return fill == 0 && !__builtin_signbit(fill) ? v : $v_select($v_among(s), v, $v_splat(fill));\n"
        "    }\n#endif\n",
        stored == DTYPE_F32 ? "int" : "long long", letter);
}

/* Lane by lane, since GCC 12 converts the two halves of a vector apart if it is asked for the whole. */
const char *kernel_c_widened(const kernel_writer *w, const char *floats)
{
    return FORMAT(w, "(%s){%s}", w->vector, each_lane(w, FORMAT(w, "%s[#]", floats), ", "));
}

/* The compiler drops the conversions to double and back between one such sum and the next. */
const char *kernel_c_float_sum(const kernel_writer *w, expr_kind kind)
{
    return kernel_c_helper(w, kind == EXPR_ADD ? "add_floats" : "subtract_floats", w->shape->type,
                           FORMAT(w,
                                  "HBL_INLINE $v $f($v x, $v y)\n"
                                  "{\n"
                                  "    typedef float hbl_narrow __attribute__((vector_size($w * sizeof(float))));\n"
                                  "    const hbl_narrow sum = (hbl_narrow){%s} %c (hbl_narrow){%s};\n"
                                  "    return %s;\n"
                                  "}\n",
                                  each_lane(w, "(float)x[#]", ", "), kind == EXPR_ADD ? '+' : '-',
                                  each_lane(w, "(float)y[#]", ", "), kernel_c_widened(w, "sum")));
}

const char *kernel_c_load(const kernel_writer *w, dtype stored)
{
    return kernel_c_helper(
        w, FORMAT(w, "load_%s", dtype_name(stored)), stored,
        FORMAT(w,
               "typedef $s $f_type __attribute__((vector_size($w * sizeof($s)), aligned(4), may_alias));\n"
               "HBL_APART $v $f_lanes(const $s *p, int64_t stride, hbl_span s, $t fill)\n"
               "{\n"
               "    $v v = $v_splat(fill);\n"
               "    for (int64_t lane = s.begin; lane < s.end; lane++)\n"
               "        v[lane] = p[lane * stride];\n"
               "    return v;\n"
               "}\n"
               "HBL_INLINE $v $f_all(const $s *p) { const $f_type x = *(const $f_type *)p; return %s; }\n"
               "HBL_INLINE $v $f_strided(const $s *p, int64_t stride) { return ($v){%s}; }\n"
               "HBL_INLINE $v $f(const $s *p, int64_t stride, hbl_span s, $t fill)\n"
               "{\n"
               "    if (s.begin == 0 && s.end == $w)\n"
               "        return stride == 1 ? $f_all(p) : $f_strided(p, stride);\n"
               "%s"
               "    return $f_lanes(p, stride, s, fill);\n"
               "}\n",
               stored == w->shape->type ? "x" : kernel_c_widened(w, "x"), each_lane(w, "p[# * stride]", ", "),
               masked_load(w, stored)));
}

const char *kernel_c_has_nan(const kernel_writer *w)
{
    const char letter = w->shape->type == DTYPE_F32 ? 's' : 'd';
    const char *test =
        FORMAT(w, "__builtin_ia32_movmskp%c%s(($v)(v != v))", letter, vector_bytes(w) == 32 ? "256" : "");
    if (vector_bytes(w) == 64)
        test = FORMAT(w, "__builtin_ia32_cmpp%c512_mask(v, v, 3 /* unordered */, -1, 4)", letter);
    return kernel_c_helper(w, "has_nan", w->shape->type,
                           FORMAT(w,
                                  "HBL_INLINE int $f($v v)\n{\n"
                                  "#ifdef %s\n"
                                  "    return %s != 0;\n"
                                  "#else\n"
                                  "    const $v_mask is_nan = v != v;\n"
                                  "    return (%s) != 0;\n"
                                  "#endif\n}\n",
                                  kernel_c_unit_macro(w), test, each_lane(w, "is_nan[#]", " | ")));
}

/* Stores some adjacent lanes. Short of AVX-512, masked stores can be slower than a few plain ones. */
static const char *partial_store(const kernel_writer *w, const char *combined)
{
    const char *old = FORMAT(w,
                             "        if (!fresh) {\n"
                             "            const $v old = %s(p, 1, s, 0);\n"
                             "            v = %s;\n"
                             "        }\n",
                             kernel_c_load(w, w->target), combined);
    const char *masked = "";
    if (vector_bytes(w) == 64)
        masked = FORMAT(w,
                        "#ifdef __AVX512F__\n    if (stride == 1) {\n%s"
                        "        __builtin_ia32_storeup%c512_mask(p, v, %s);\n        return;\n    }\n#endif\n",
                        old, w->target == DTYPE_F32 ? 's' : 'd', lane_bits);
    return FORMAT(w,
                  "%s    if (stride == 1 && __builtin_constant_p(s.end) && s.begin == 0 && s.end > 0) {\n%s"
                  "        __builtin_memcpy(p, &v, s.end * sizeof *p);\n        return;\n    }\n",
                  masked, old);
}

const char *kernel_c_put(const kernel_writer *w)
{
    static const char *const names[] = {"sum", "max", "min", "product"};
    reduction reduce = w->shape->nest->reduce;
    const char *whole = "", *combined = reduce == REDUCE_SUM ? "old + v" : "old * v";
    if (reduce == REDUCE_MAX || reduce == REDUCE_MIN)
        combined = FORMAT(w, "%s(old, v)", kernel_c_function(w, reduction_operation(reduce)));
    if (w->target == w->shape->type)
        whole = FORMAT(w,
                       "    if (stride == 1 && s.begin == 0 && s.end == $w) {\n"
                       "        if (!fresh) {\n"
                       "            const $v old = *($v_unaligned *)p;\n"
                       "            v = %s;\n"
                       "        }\n"
                       "        *($v_unaligned *)p = v;\n"
                       "        return;\n"
                       "    }\n%s",
                       combined, partial_store(w, combined));
    else if (w->target == DTYPE_F32)
        whole = FORMAT(w,
                       "    typedef $s stored __attribute__((vector_size($w * sizeof($s)), aligned(4), may_alias));\n"
                       "    if (stride == 1 && s.begin == 0 && s.end == $w) {\n"
                       "        if (!fresh) {\n"
                       "            const $v old = %s_all(p);\n"
                       "            v = %s;\n"
                       "        }\n"
                       "        *(stored *)p = __builtin_convertvector(v, stored);\n"
                       "        return;\n"
                       "    }\n",
                       kernel_c_load(w, w->target), combined);
    else /* the private copy of a long sum */
        whole = "    typedef $s stored __attribute__((vector_size($w * sizeof($s)), aligned(8), may_alias));\n"
                "    if (stride == 1 && s.begin == 0 && s.end == $w) {\n"
                "        if (fresh)\n"
                "            *(stored *)p = __builtin_convertvector(v, stored);\n"
                "        else\n"
                "            *(stored *)p += __builtin_convertvector(v, stored);\n"
                "        return;\n"
                "    }\n";
    return kernel_c_helper(w, FORMAT(w, "%s_to_%s", names[reduce], dtype_name(w->target)), w->target,
                           FORMAT(w,
                                  "HBL_INLINE void $f_one($s *p, $t x, int fresh) { *p = fresh ? x : %s; }\n"
                                  "HBL_APART void $f_lanes($s *p, int64_t stride, hbl_span s, $v v, int fresh)\n"
                                  "{\n"
                                  "    if (fresh && s.begin == 0 && s.end == $w) {\n"
                                  "        %s;\n"
                                  "        return;\n"
                                  "    }\n"
                                  "    for (int64_t lane = s.begin; lane < s.end; lane++)\n"
                                  "        $f_one(p + lane * stride, v[lane], fresh);\n"
                                  "}\n"
                                  "HBL_INLINE void $f($s *p, int64_t stride, hbl_span s, $v v, int fresh)\n"
                                  "{\n"
                                  "%s"
                                  "    $f_lanes(p, stride, s, v, fresh);\n"
                                  "}\n",
                                  kernel_c_reduce_scalars(w, "*p", "x"), each_lane(w, "p[# * stride] = v[#]", ", "),
                                  whole));
}

/* One round swaps the off-diagonal blocks of this width in each 2 x 2 block matrix. */
static void write_transpose_round(const kernel_writer *w, text *source, int width)
{
    int lanes = w->plan->lanes;
    text picks[2] = {{.arena = w->arena}, {.arena = w->arena}};
    for (int lane = 0; lane < lanes; lane++)
        for (int half = 0; half < 2; half++)
            text_add(&picks[half], ", %d", (lane & width ? lanes + lane - width : lane) + half * width);
    for (int row = 0; row < lanes; row++)
        if (!(row & width))
            text_add(source,
                     "    a = m[%d], b = m[%d];\n"
                     "    m[%d] = HBL_SHUFFLE($v, a, b%s), m[%d] = HBL_SHUFFLE($v, a, b%s);\n",
                     row, row + width, row, text_string(&picks[0]), row + width, text_string(&picks[1]));
}

const char *kernel_c_transpose(const kernel_writer *w)
{
    text source = {.arena = w->arena};
    text_add(&source, "HBL_INLINE void $f($v *m)\n{\n    $v a, b;\n");
    for (int width = 1; width < w->plan->lanes; width *= 2)
        write_transpose_round(w, &source, width);
    text_add(&source, "}\n");
    return kernel_c_helper(w, "transpose", w->shape->type, text_string(&source));
}

const char *kernel_c_load_square(const kernel_writer *w)
{
    return kernel_c_helper(
        w, "load_square", w->shape->type,
        FORMAT(w,
               "HBL_INLINE void $f($v *m, const $t *p, int64_t stride, int64_t count, int length)\n"
               "{\n"
               "    #pragma GCC unroll $w\n"
               "    for (int run = 0; run < $w; run++)\n"
               "        m[run] = run < count ? %s(p + run * stride, 1, hbl_first(length), 0) : $v_splat(0);\n"
               "    %s(m);\n"
               "}\n",
               kernel_c_load(w, w->shape->type), kernel_c_transpose(w)));
}

const char *kernel_c_put_square(const kernel_writer *w)
{
    const char *put = kernel_c_put(w);
    return kernel_c_helper(
        w, FORMAT(w, "%s_square", put + strlen(w->vector) + 1), w->target,
        FORMAT(w,
               "HBL_INLINE void $f($v *m, $t *p, int64_t stride, int64_t count, int length, int fresh)\n"
               "{\n"
               "    %s(m);\n"
               "    #pragma GCC unroll $w\n"
               "    for (int run = 0; run < $w; run++)\n"
               "        if (run < count)\n"
               "            %s(p + run * stride, 1, hbl_first(length), m[run], fresh);\n"
               "}\n",
               kernel_c_transpose(w), put));
}
