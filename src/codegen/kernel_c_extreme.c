/* The max and min instructions of x86 drop a NaN, and passing it on takes three more. But they raise the flag for an
 * invalid operation when they meet one, even a quiet one. So a tile first runs on the bare instructions, and if the
 * flag is then up, a careful twin runs in its place. Other processors run the careful operations at once. */
#include "codegen/kernel_c_writer.h"

#include <string.h>

static const char flag_helpers[] =
    "#ifdef __SSE2__\n"
    "HBL_INLINE unsigned hbl_flags(void) { unsigned f; __asm__ volatile(\"stmxcsr %0\" : \"=m\"(f)); return f; }\n"
    "HBL_INLINE void hbl_set_flags(unsigned f) { __asm__ volatile(\"ldmxcsr %0\" : : \"m\"(f)); }\n"
    "#else\n"
    "HBL_INLINE unsigned hbl_flags(void) { return 0; }\n"
    "HBL_INLINE void hbl_set_flags(unsigned f) { (void)f; }\n"
    "#endif\n"
    "HBL_INLINE int hbl_met_invalid(void) { return hbl_flags() & 1; }\n"
    "HBL_INLINE void hbl_forget_invalid(void)\n"
    "{\n"
    "    if (hbl_met_invalid())\n"
    "        hbl_set_flags(hbl_flags() & ~1u);\n"
    "}\n\n";

const char *kernel_c_extreme_ignoring_nan(const kernel_writer *w, expr_kind kind)
{
    if (!strstr(text_string(w->helpers), "hbl_met_invalid("))
        text_add(w->helpers, "%s", flag_helpers);
    const char *name = kind == EXPR_MAX ? "max" : "min", *careful = kernel_c_function(w, kind);
    const char *instruction = FORMAT(w, "%sp%c", name, w->shape->type == DTYPE_F32 ? 's' : 'd');
    int bytes = w->plan->machine->vector.bytes;
    char place = bytes == 64 ? 'v' : 'x';
    const char *without_avx =
        bytes > 16
            ? ""
            : FORMAT(w, "#elif defined __SSE2__\n    __asm__ volatile(\"%s %%1, %%0\" : \"+x\"(x) : \"x\"(y));\n",
                     instruction);
    return kernel_c_helper(w, FORMAT(w, "%s_ignoring_nan", name), w->shape->type,
                           FORMAT(w,
                                  "HBL_INLINE $v $f($v x, $v y)\n{\n#ifdef %s\n"
                                  "    __asm__ volatile(\"v%s %%2, %%1, %%0\" : \"=%c\"(x) : \"%c\"(x), \"%c\"(y));\n"
                                  "%s#else\n    x = %s(x, y);\n#endif\n    return x;\n}\n"
                                  "HBL_INLINE void $f_into($v *x, $v y)\n{\n#ifdef %s\n"
                                  "    __asm__ volatile(\"v%s %%1, %%0, %%0\" : \"+%c\"(*x) : \"%c\"(y));\n"
                                  "#else\n    *x = $f(*x, y);\n#endif\n}\n",
                                  bytes == 64 ? "__AVX512F__" : "__AVX__", instruction, place, place, place,
                                  without_avx, careful, bytes == 64 ? "__AVX512F__" : "__AVX__", instruction, place,
                                  place));
}

/* AMD's recent cores add and compare on one pair of units and multiply on another, so x·1 + y, which has the same
 * bits as x + y, runs beside a max or min. Intel's with AVX-512 run all three on the same units either way. With every
 * unit busy, a broadcast costs a turn too, unless it is part of the instruction, which takes AVX-512. */
const char *kernel_c_sum_beside_extreme(const kernel_writer *w, sum_form form, bool by_address)
{
    static const struct {
        const char *instruction, *x_sign, *y_sign;
    } forms[] = {[X_PLUS_Y] = {"fmadd", "", "+"}, [X_MINUS_Y] = {"fmsub", "", "-"}, [Y_MINUS_X] = {"fnmadd", "-", "+"}};
    return kernel_c_helper(
        w, FORMAT(w, "%s_one%s", forms[form].instruction, by_address ? "_at" : ""), w->shape->type,
        FORMAT(w,
               "HBL_INLINE $v $f($v x, %sy)\n{\n#ifdef %s\n"
               "    __asm__(\"v%s213p%c %%2%s, %%1, %%0\" : \"+v\"(x) : \"v\"($v_splat(1)), %s);\n"
               "    return x;\n#else\n    return %sx %s %sy;\n#endif\n}\n",
               by_address ? "const $t *" : "$v ", w->plan->machine->vector.bytes == 64 ? "__AVX512F__" : "__FMA__",
               forms[form].instruction, w->shape->type == DTYPE_F32 ? 's' : 'd', by_address ? "%{1to$w%}" : "",
               by_address ? "\"m\"(*y)" : "\"v\"(y)", forms[form].x_sign, forms[form].y_sign, by_address ? "*" : ""));
}
