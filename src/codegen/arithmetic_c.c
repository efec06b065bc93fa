#include "codegen/arithmetic_c.h"

#include <string.h>

static const char *const math_lines[] = {
#include "codegen/runtime_math_lines.h"
    NULL};

/* No flag or pragma keeps every compiler from fusing x * y + z, but it cannot fuse one product twice. */
static const char rounding_helpers[] =
    "#if defined __SSE2__ && !defined __FMA__ && !defined __FMA4__ && !defined __AVX512F__\n"
    "#define HBL_HAS_FMA 0\n"
    "#define HBL_PRODUCT(type, x, y) ((x) * (y))\n"
    "#else\n"
    "#define HBL_HAS_FMA 1\n"
    "/* Fused or not, x * y + -0 is the rounded product. The compiler must not know that it adds -0. */\n"
    "static float hbl_minus_zero_f32 __attribute__((used)) = -0.0f;\n"
    "static double hbl_minus_zero_f64 __attribute__((used)) = -0.0;\n"
    "#define HBL_PRODUCT(type, x, y) ((x) * (y) + hbl_minus_zero_##type)\n"
    "#endif\n";

static void add_rounding(text *helpers)
{
    if (!strstr(text_string(helpers), "#define HBL_PRODUCT("))
        text_add(helpers, "%s", rounding_helpers);
}

const char *arithmetic_c_product(arena *a, text *helpers, dtype type, const char *x, const char *y)
{
    add_rounding(helpers);
    return arena_format(a, "HBL_PRODUCT(%s, %s, %s)", dtype_name(type), x, y);
}

/* The compiler shares the repeated parts. Those inside meet no sum, so they need no guard. */
static const char *power_text(arena *a, const char *base, double exponent, const char *root)
{
    if (exponent < 0)
        return arena_format(a, "1 / (%s)", power_text(a, base, -exponent, root));
    if (exponent == 0.5)
        return arena_format(a, "%s(%s)", root, base);
    if (exponent == 1)
        return base;
    const double part = arithmetic_power_part(exponent);
    return arena_format(a, "(%s * %s)", power_text(a, base, part, root), power_text(a, base, exponent - part, root));
}

const char *arithmetic_c_power(arena *a, text *helpers, dtype type, const char *base, double exponent, const char *root)
{
    if (exponent <= 1)
        return power_text(a, base, exponent, root);
    const double part = arithmetic_power_part(exponent);
    return arithmetic_c_product(a, helpers, type, power_text(a, base, part, root),
                                power_text(a, base, exponent - part, root));
}

const char *arithmetic_c_series(arena *a, text *helpers, dtype type, int lanes, expr_kind kind)
{
    const char *prefix = arena_format(a, "hbl_%sx%d", dtype_name(type), lanes);
    const char *opening = arena_format(a, "#define HBL_PREFIX %s\n", prefix);
    if (!strstr(text_string(helpers), opening)) {
        add_rounding(helpers);
        text_add(helpers, "\n%s#define HBL_BITS %d\n#define HBL_LANES %d\n#define HBL_FUSES HBL_HAS_FMA\n", opening,
                 8 * dtype_bytes(type), lanes);
        for (const char *const *line = math_lines; *line; line++)
            text_add(helpers, "%s\n", *line);
    }
    return arena_format(a, "%s_%s", prefix, expr_spelling(kind));
}
