/* The language's functions on a kernel's vectors. */
#include "codegen/kernel_c_writer.h"

#include "codegen/arithmetic_c.h"

#include <string.h>

enum { MAX_INLINED_SERIES = 12 };

static const char *helper(const kernel_writer *w, const char *name, const char *source)
{
    return kernel_c_helper(w, name, w->shape->type, source);
}

/* The compiler will not vectorise sqrt itself unless it is told to forget errno, which an emitted file cannot ask. */
static const char *write_sqrt(const kernel_writer *w)
{
    const bool narrow = w->shape->type == DTYPE_F32;
    const int bytes = w->plan->machine->vector.bytes;
    const char *without_avx =
        bytes > 16
            ? ""
            : FORMAT(w, "#elif defined __SSE2__\n    __asm__(\"sqrtp%c %%0, %%0\" : \"+x\"(x));\n", narrow ? 's' : 'd');
    return helper(w, "sqrt",
                  FORMAT(w,
                         "HBL_INLINE $v $f($v x)\n{\n"
                         "#ifdef %s\n"
                         "    __asm__(\"vsqrtp%c %%0, %%0\" : \"+v\"(x));\n"
                         "%s#else\n"
                         "    for (int lane = 0; lane < $w; lane++)\n"
                         "        x[lane] = __builtin_sqrt%s(x[lane]);\n"
                         "#endif\n"
                         "    return x;\n}\n",
                         bytes == 64 ? "__AVX512F__" : "__AVX__", narrow ? 's' : 'd', without_avx, narrow ? "f" : ""));
}

/* The operands are volatile, or the compiler would turn some powers into other functions. */
static const char *write_pow(const kernel_writer *w)
{
    return helper(w, "pow",
                  FORMAT(w,
                         "HBL_APART $v $f($v x, $v y)\n"
                         "{\n"
                         "    for (int lane = 0; lane < $w; lane++)\n"
                         "        x[lane] = __builtin_pow%s((volatile $t){x[lane]}, (volatile $t){y[lane]});\n"
                         "    return x;\n"
                         "}\n",
                         w->shape->type == DTYPE_F32 ? "f" : ""));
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
    case EXPR_F32:
        return helper(w, "to_f32",
                      FORMAT(w,
                             "HBL_INLINE $v $f($v x)\n"
                             "{\n"
                             "    typedef float hbl_narrow __attribute__((vector_size($w * sizeof(float))));\n"
                             "    const hbl_narrow rounded = __builtin_convertvector(x, hbl_narrow);\n"
                             "    return %s;\n"
                             "}\n",
                             kernel_c_widened(w, "rounded")));
    case EXPR_F64:
        return helper(w, "to_f64", "HBL_INLINE $v $f($v x) { return x; }\n");
    case EXPR_MAX:
        return helper(w, "max", "HBL_INLINE $v $f($v x, $v y) { return $v_select((x > y) | (x != x), x, y); }\n");
    case EXPR_MIN:
        return helper(w, "min", "HBL_INLINE $v $f($v x, $v y) { return $v_select((x < y) | (x != x), x, y); }\n");
    case EXPR_WHEN:
        return helper(w, "when", "HBL_INLINE $v $f($v test, $v x) { return ($v)((test != 0) & ($v_mask)x); }\n");
    case EXPR_SQRT:
        return write_sqrt(w);
    case EXPR_POWER:
        return write_pow(w);
    default:
        return arithmetic_c_series(w->arena, w->helpers, w->shape->type, w->plan->lanes, kind);
    }
}

/* The compiler's time grows faster than the number of series written into one function, so many are called instead. */
const char *kernel_c_function(const kernel_writer *w, expr_kind kind)
{
    const char *name = write_function(w, kind);
    int count = 0;
    for (int o = 0; o < w->shape->body.count && expr_has(kind, OP_SERIES); o++)
        count += expr_has(w->shape->body.operations[o].kind, OP_SERIES);
    if (count <= MAX_INLINED_SERIES)
        return name;
    return helper(w, FORMAT(w, "%s_apart", name + strlen(w->vector) + 1),
                  FORMAT(w, "HBL_APART $v $f($v x) { return %s(x); }\n", name));
}
