#include "codegen/device/dialect.h"

#include "loopnest/operations.h"

#include <math.h>

static void write_prelude(const printer *p, text *out, const template_use *use)
{
    static const char *const lines[] = {
#include "codegen/prelude_lines.h"
        NULL};
    (void)p;
    (void)use;
    c_put_lines(out, lines);
}

/* CUDA and OpenCL have the same names for these. */
static void write_vector(const printer *p, text *out, const template_use *use)
{
    static const char *const names[DTYPE_COUNT] = {
        [DTYPE_F64] = "double",  [DTYPE_F32] = "float", [DTYPE_F16] = "ushort",
        [DTYPE_BF16] = "ushort", [DTYPE_I64] = "long",  [DTYPE_I32] = "int",
        [DTYPE_I16] = "short",   [DTYPE_I8] = "char",   [DTYPE_BOOL] = "uchar"};
    (void)p;
    text_add(out, "typedef %s%d %s;\n", names[use->type], use->lanes, use->own_name);
}

// clang-format off
const helper device_helpers[] = {
    {"vector", "hbl_$yx$w", .write = write_vector},
    {"min", "HBL_MIN", .write = NULL},
    {"max", "HBL_MAX", .write = NULL},
    {"from_half", "hbl_from_$n", .write = NULL},
    {"halves", "hbl_float_for_half", .parts = {{0,
        "/* A float that rounds to the same half as the double does. An inexact one is made odd, so it lands on no tie. */\n"
        "HBL_INLINE float $f(double x)\n"
        "{\n"
        "    const float nearest = (float)x;\n"
        "    return HBL_FLOAT_OF((HBL_BITS_OF(nearest) - (fabs(nearest) > fabs(x))) | (nearest != x));\n"
        "}\n"}}},
    /* CUDA's own instruction would take the other of 0 and -0 than a processor does. */
    {"combine", "hbl_$y_$o", .parts = {{0, "HBL_INLINE $t $f($t x, $t y) { return x $O y"},
        {REALS, " || x != x"}, {0, " ? x : y; }\n"}}},
    {"warp_total", "hbl_$y_warp_$o", .parts = {
        {EXTREME, "#define $f_STEP(x, y) @combine(x, y)\n"},
        {ARITHMETIC | REALS, "#define $f_STEP(x, y) (x $O y)\n"},
        {ARITHMETIC | INTEGERS, "#define $f_STEP(x, y) @wrapped(x, $O, y)\n"},
        {0, "HBL_INLINE $t $f($t x, int count, int apart, HBL_LOCAL $t *place)\n"
        "{\n"
        "#ifdef __OPENCL_VERSION__\n"
        "    *place = x;\n"
        "    HBL_BARRIER();\n"
        "    for (int k = 1; k < count && HBL_THREAD / apart % count == 0; k++)\n"
        "        x = $f_STEP(x, place[k * apart]);\n"
        "    HBL_BARRIER();\n"
        "#else\n"
        "#pragma unroll\n"
        "    for (int k = count / 2; k > 0; k /= 2)\n"
        "        x = $f_STEP(x, __shfl_down_sync(~0U, x, k * apart));\n"
        "#endif\n"
        "    return x;\n"
        "}\n"}}},
    {"copies", "HBL_COPIES", .parts = {{0,
        "#if __CUDA_ARCH__ >= 800\n"
        "#define $f(command) asm volatile(\"cp.async.\" command \";\" ::: \"memory\")\n"
        "#else\n"
        "#define $f(command) (void)0\n"
        "#endif\n"}}},
    {"copy", "hbl_$y_copy", .parts = {{0,
        "HBL_INLINE void $f(HBL_LOCAL $t *to, HBL_GLOBAL const $t *from, int reads, int width)\n"
        "{\n"
        "#if __CUDA_ARCH__ >= 800\n"
        "    const uint32_t place = (uint32_t)__cvta_generic_to_shared(to), bytes = width * sizeof *to, read = reads ? bytes : 0;\n"
        "    if (bytes == 16)\n"
        "        asm volatile(\"cp.async.cg.shared.global [%0], [%1], 16, %2;\" :: \"r\"(place), \"l\"(from), \"r\"(read));\n"
        "    else if (bytes == 8)\n"
        "        asm volatile(\"cp.async.ca.shared.global [%0], [%1], 8, %2;\" :: \"r\"(place), \"l\"(from), \"r\"(read));\n"
        "    else\n"
        "        asm volatile(\"cp.async.ca.shared.global [%0], [%1], 4, %2;\" :: \"r\"(place), \"l\"(from), \"r\"(read));\n"
        "#else\n"
        "    for (int k = 0; k < width; k++)\n"
        "        to[k] = reads ? from[k] : 0;\n"
        "#endif\n"
        "}\n"}}},
    {"abs", "hbl_$y_abs", .parts = {{INTEGERS, "HBL_INLINE $t $f($t x) { return x < 0 ? ($t)(0 - (u$t)x) : x; }\n"},
        {REALS, "HBL_INLINE $t $f($t x) { return fabs(x); }\n"}}},
    {"root_base", "hbl_$y_root_base", .parts = {{0,
        "HBL_INLINE $t $f($t x) { return x == -($t)HBL_INFINITY ? -x : x + 0; }\n"}}},
    /* The exponentials are at most 1, so neither tail overflows or cancels. */
    {"sigmoid", "hbl_$y_sigmoid", .parts = {{0,
        "HBL_INLINE $t $f($t x) { const $t e = exp(-fabs(x)); return (x < 0 ? e : 1) / (1 + e); }\n"}}},
    {"softplus", "hbl_$y_softplus", .parts = {{0,
        "HBL_INLINE $t $f($t x) { return (x < 0 ? 0 : x) + log1p(exp(-fabs(x))); }\n"}}},
    {"prelude", "HBL_INLINE", .write = write_prelude},
    {NULL, NULL, .write = NULL}};
// clang-format on

/* The functions are the device's own, which both languages overload for floats and doubles. */
static const char *operation_template(const printer *p, expr_kind kind)
{
    static const char *const own[EXPR_KIND_COUNT] = {
        [EXPR_MULTIPLY] = "HBL_PRODUCT_$y($*0)", [EXPR_POWER] = "pow($*0)",         [EXPR_ATAN2] = "atan2($*0)",
        [EXPR_SIGMOID] = "@sigmoid($0)",         [EXPR_SOFTPLUS] = "@softplus($0)", [EXPR_ABS] = "@abs($0)"};
    if (own[kind] || !expr_info(kind)->libm_name)
        return own[kind];
    return arena_format(p->arena, "%s($0)", expr_info(kind)->libm_name);
}

/* A double goes to a half by way of a float. */
static const char *conversion_template(form_value value)
{
    const form_type to = value->type, from = value->operands[0]->type;
    if (!form_type_is(to, FORM_NUMBER) || !form_type_is(from, FORM_NUMBER) || !dtype_is_half(to.element))
        return NULL;
    return from.element == DTYPE_F32 ? "hbl_to_$y($0)" : "hbl_to_$y(@halves($0))";
}

const char *device_template(const printer *p, const template_use *use)
{
    static const char *const lanes[] = {"$^0.x", "$^0.y", "$^0.z", "$^0.w"};
    form_value value = use->value;
    switch (value->op) {
    case FORM_MULTIPLY: /* or CUDA would fuse a sum's scale with an epilogue's addition, unlike any other device */
        return form_type_is(value->type, FORM_NUMBER) ? operation_template(p, EXPR_MULTIPLY) : NULL;
    case FORM_OPERATION:
        return operation_template(p, use->operation);
    case FORM_CONVERT:
        return conversion_template(value);
    case FORM_CONSTANT:
        if (isfinite(value->number) || dtype_is_integer(value->type.element))
            return NULL;
        return isnan(value->number) ? "($t)HBL_NAN" : value->number > 0 ? "($t)HBL_INFINITY" : "($t)-HBL_INFINITY";
    case FORM_ITEM:
        return value->operands[0]->type.pointers ? NULL : lanes[value->operands[1]->integer];
    case FORM_THREAD:
        return "HBL_THREAD";
    case FORM_BLOCK:
        return "HBL_BLOCK";
    case FORM_BARRIER:
        return "HBL_BARRIER()";
    case FORM_MULTIPLY_ADD:
        return "fma($*0)";
    case FORM_WARP_TOTAL:
        return "@warp_total($*0)";
    case FORM_COPY_AHEAD:
        return arena_format(
            p->arena, "%s($*0)",
            c_require(p, "copy", &(template_use){.type = value->operands[0]->type.element, .lanes = 1}));
    case FORM_END_COPIES:
        return "@copies(\"commit_group\")";
    case FORM_AWAIT_COPIES:
        return "@copies(\"wait_group $0\")";
    default:
        return NULL;
    }
}

const char *device_space(form_type type)
{
    return type.space == SPACE_GLOBAL ? "HBL_GLOBAL " : type.space == SPACE_SHARED ? "HBL_LOCAL " : "";
}

const char *device_type(const form_module *m, form_type type)
{
    if (!m->has_narrow_indices)
        return NULL;
    return type.base == FORM_INDEX ? "int" : type.base == FORM_UNSIGNED ? "uint32_t" : NULL;
}
