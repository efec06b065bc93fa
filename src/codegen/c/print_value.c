/* Types and values as C. */
#include "codegen/c/printer.h"

#include "codegen/device/dialect.h"
#include "loopnest/operations.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

enum { SERIES_BYTES = 16 }; /* of the vector in whose first lane a scalar's series runs */

/* How tightly an expression binds. The loose ones get parentheses inside any other, as compilers advise. */
typedef enum { PRIMARY, UNARY, PRODUCT, SUM, COMPARISON, CONJUNCTION, LOOSE } precedence;

/* An operation has a template, or an operator between two operands, or a case in template_of. */
static const struct {
    const char *source, *infix;
    precedence binds;
} spellings[FORM_OP_COUNT] = {
    [FORM_ITEM] = {.source = "$^0[$1]"},
    [FORM_AGGREGATE] = {.source = "{$*0}"},
    [FORM_CONVERT] = {.binds = UNARY},
    [FORM_CONSTANT] = {.binds = UNARY},
    [FORM_CHOOSE] = {.binds = LOOSE},
    [FORM_EXPECT] = {.source = "__builtin_expect($0, $1)"},
    [FORM_ADD] = {.infix = " + ", SUM},
    [FORM_SUBTRACT] = {.infix = " - ", SUM},
    [FORM_MULTIPLY] = {.infix = " * ", PRODUCT},
    [FORM_DIVIDE] = {.infix = " / ", PRODUCT},
    [FORM_REMAINDER] = {.infix = " % ", PRODUCT},
    [FORM_MIN] = {.source = "@min($0, $1)"},
    [FORM_MAX] = {.source = "@max($0, $1)"},
    [FORM_SHIFT_LEFT] = {"$^0 << $^1", .binds = LOOSE},
    [FORM_SHIFT_RIGHT] = {"$^0 >> $^1", .binds = LOOSE},
    [FORM_BIT_AND] = {"$^0 & $^1", .binds = LOOSE},
    [FORM_BIT_OR] = {"$^0 | $^1", .binds = LOOSE},
    [FORM_LESS] = {.infix = " < ", COMPARISON},
    [FORM_LESS_EQUAL] = {.infix = " <= ", COMPARISON},
    [FORM_EQUAL] = {.infix = " == ", COMPARISON},
    [FORM_NOT_EQUAL] = {.infix = " != ", COMPARISON},
    [FORM_GREATER_EQUAL] = {.infix = " >= ", COMPARISON},
    [FORM_GREATER] = {.infix = " > ", COMPARISON},
    [FORM_AND] = {.infix = " && ", CONJUNCTION},
    [FORM_OR] = {"$^0 || $^1", .binds = LOOSE},
    [FORM_NOT] = {"!$^0", .binds = UNARY},
    [FORM_MAKE_SPAN] = {.source = "((@span){$0, $1})"},
    [FORM_SPAN_BEGIN] = {.source = "$^0.begin"},
    [FORM_SPAN_END] = {.source = "$^0.end"},
    [FORM_CLIP] = {.source = "@clip($*0)"},
    [FORM_ONLY_IF] = {.source = "@only_if($*0)"},
    [FORM_NEGATE] = {"-$^0", .binds = UNARY},
    [FORM_ROOT_BASE] = {.source = "@root_base($0)"},
    [FORM_EXTREME_IGNORING_NAN] = {.source = "@ignoring_nan($*0)"},
    [FORM_HAS_NAN] = {.source = "@has_nan($0)"},
    [FORM_NONZERO_LANES] = {.source = "@nonzero_lanes($0)"},
    [FORM_LOWEST_BIT] = {.source = "__builtin_ctzll($0)"},
    [FORM_IS_MINUS_ZERO] = {"$^0 == 0 && __builtin_signbit($0)", .binds = CONJUNCTION},
    [FORM_MET_INVALID] = {.source = "@met_invalid()"},
    [FORM_SPLAT] = {.source = "@splat($0)"},
    [FORM_LANE_NUMBERS] = {.source = "(($v){$[#|, ]})"},
    [FORM_HALF] = {.source = "((union { $T whole; $v half[2]; }){$0}).half[$1]"},
    [FORM_SHUFFLE] = {.source = "@shuffle($m, $*0)"},
    [FORM_SPREAD] = {.source = "@spread($*0)"},
    [FORM_SELECT] = {.source = "@select(@among($0), $1, $2)"},
    [FORM_KEEP] = {"($v)(($m)$^1 & @among($0))", .binds = UNARY},
    [FORM_LOAD] = {"*(const @stored *)$^0", .binds = UNARY},
    [FORM_LOAD_STRIDED] = {.source = "@load_strided($*0)"},
    [FORM_LOAD_MASKED] = {.source = "@load($*0)"},
    [FORM_PAIR] = {.source = "@pair($*0)"},
    [FORM_LOAD_PAIRS] = {.source = "@load_pairs($*0)"},
    [FORM_LIST_LINES] = {.source = "@list($*0)"},
    [FORM_TAKE_NUMBER] = {.source = "__atomic_fetch_add($0, 1, __ATOMIC_RELAXED)"},
    [FORM_ASSIGN] = {.source = "$0 = $1"},
    [FORM_ADD_PRODUCT] = {.source = "@add_product($*0)"},
    [FORM_ADD_PAIR_PRODUCTS] = {.source = "@add_pair_products($*0)"},
    [FORM_EXTREME_INTO] = {.source = "@extreme_into(&$0, $1)"},
    [FORM_STORE] = {.source = "*(@stored *)$^0 = $1"},
    [FORM_STREAM] = {.source = "@stream($*0)"},
    [FORM_END_STREAMS] = {.source = "@end_streams()"},
    [FORM_PUT] = {.source = "@put($*0)"},
    [FORM_PUT_ONE] = {.source = "@put_one($*0)"},
    [FORM_TRANSPOSE] = {.source = "@transpose($0)"},
    [FORM_LOAD_SQUARE] = {.source = "@load_square($*0)"},
    [FORM_PUT_SQUARE] = {.source = "@put_square($*0)"},
    [FORM_FORGET_MEMORY] = {.source = "__asm__(\"\" ::: \"memory\")"},
    [FORM_CLEAR_INVALID] = {.source = "@clear_invalid()"},
    [FORM_RAISE_INVALID] = {.source = "@raise_invalid($0)"},
};

const char *c_scalar_type(dtype type)
{
    static const char *const names[DTYPE_COUNT] = {
        [DTYPE_F64] = "double",    [DTYPE_F32] = "float",   [DTYPE_F16] = "uint16_t",
        [DTYPE_BF16] = "uint16_t", [DTYPE_I64] = "int64_t", [DTYPE_I32] = "int32_t",
        [DTYPE_I16] = "int16_t",   [DTYPE_I8] = "int8_t",   [DTYPE_BOOL] = "uint8_t"};
    return names[type];
}

const char *c_number(arena *a, double number)
{
    if (isnan(number))
        return "NAN";
    if (isinf(number))
        return number > 0 ? "INFINITY" : "-INFINITY";

    /* As an integer times a power of two, because %a would write the locale's decimal point. */
    const char *sign = signbit(number) ? "-" : "";
    double size = fabs(number);
    if (size < 0x1p53 && size == floor(size))
        return arena_format(a, "%s%" PRIu64 ".0", sign, (uint64_t)size);
    int exponent;
    uint64_t digits = (uint64_t)ldexp(frexp(size, &exponent), DBL_MANT_DIG);
    int zeros = __builtin_ctzll(digits);
    return arena_format(a, "%s0x%" PRIx64 "p%d", sign, digits >> zeros, exponent - DBL_MANT_DIG + zeros);
}

const char *c_element(arena *a, dtype type, double number)
{
    if (dtype_is_plain(type))
        return c_number(a, number);
    void *element = ARENA_NEW(a, int64_t, 1);
    dtype_set(type, element, 0, number);
    const int64_t bits = dtype_is_integer(type) ? dtype_get_integer(type, element, 0) : *(uint16_t *)element;
    return bits == INT64_MIN ? "INT64_MIN" : arena_format(a, "%" PRId64, bits);
}

void c_print_type(const printer *p, text *out, form_type type)
{
    static const char *const bases[] = {
        [FORM_VOID] = "void",       [FORM_BYTE] = "char",         [FORM_TRUTH] = "int",         [FORM_INT32] = "int",
        [FORM_UINT32] = "uint32_t", [FORM_INDEX] = "int64_t",     [FORM_UNSIGNED] = "uint64_t", [FORM_NUMBER] = "$v",
        [FORM_SPAN] = "@span",      [FORM_FUNCTION] = "@function"};
    const char *own = device_type(p->module, type);
    c_put(out, device_space(type));
    c_put(out, type.read_only ? "const " : "");
    if (type.base == FORM_RECORD)
        c_put(out, type.record->name);
    else
        c_expand(p, out, own ? own : bases[type.base], &(template_use){.type = type.element, .lanes = type.lanes});
    c_put(out, type.pointers == 2 ? " *const *" : type.pointers ? " *" : "");
}

/* Without <math.h>, which takes a compiler as long as a small kernel does. */
static void print_constant(const printer *p, text *out, form_value constant)
{
    const double number = constant->number;
    const dtype type = constant->type.element;
    if (dtype_is_integer(type)) {
        text_add(out, "(%s)%s", c_scalar_type(type), c_element(p->arena, type, number));
        return;
    }
    c_put(out, constant->type.element == DTYPE_F32 ? "(float)" : isfinite(number) ? "" : "(double)");
    if (isfinite(number))
        c_put(out, c_number(p->arena, number));
    else
        c_put(out, isnan(number) ? "__builtin_nanf(\"\")" : number > 0 ? "__builtin_inff()" : "-__builtin_inff()");
}

static void print_within(const printer *p, text *out, form_value value, precedence loosest)
{
    const bool is_negative = value->op == FORM_INTEGER && value->integer < 0;
    const bool encloses = (is_negative ? UNARY : spellings[value->op].binds) > loosest;
    c_append(out, "(", encloses);
    c_print_value(p, out, value);
    c_append(out, ")", encloses);
}

void c_print_primary(const printer *p, text *out, form_value value)
{
    print_within(p, out, value, PRIMARY);
}

static void print_infix(const printer *p, text *out, form_value value)
{
    const precedence own = spellings[value->op].binds;
    form_value right = value->operands[1];
    print_within(p, out, value->operands[0], own == COMPARISON ? SUM : own);
    if (value->op == FORM_ADD && right->op == FORM_INTEGER && right->integer < 0) {
        c_put(out, " - ");
        c_put_integer(out, -right->integer);
        return;
    }
    c_put(out, spellings[value->op].infix);
    print_within(p, out, right, own - 1);
}

static const char *operation_template(const printer *p, template_use *use)
{
    const expr_kind kind = use->operation;
    const bool is_unary = expr_operand_count(kind) == 1;
    if (expr_has(kind, OP_SERIES) && use->lanes == 1) {
        use->lanes = SERIES_BYTES / dtype_bytes(use->type);
        return is_unary ? "@series$o(($v){$0})[0]" : "@series$o(($v){$0}, ($v){$1})[0]";
    }
    if (expr_has(kind, OP_SERIES))
        return p->module->calls_series && is_unary ? "@series_apart($0)" : "@series$o($*0)";
    if (expr_has(kind, OP_COMPARISON))
        return use->lanes == 1 ? "(($t)($^0 $O $^1))" : "(($v)(($^0 $O $^1) & ($m)@splat(1)))";

    static const char *const others[EXPR_KIND_COUNT] = {[EXPR_MULTIPLY] = "@product($y, $0, $1)",
                                                        [EXPR_DIVIDE] = "@quotient($*0)",
                                                        [EXPR_ABS] = "@abs($0)",
                                                        [EXPR_SQRT] = "@sqrt($0)",
                                                        [EXPR_POWER] = "@pow($*0)",
                                                        [EXPR_MAX] = "@combine($*0)",
                                                        [EXPR_MIN] = "@combine($*0)",
                                                        [EXPR_WHEN] = "@when($*0)"};
    return others[kind];
}

static void print_conversion(const printer *p, text *out, form_value value)
{
    const form_type to = value->type, from = value->operands[0]->type;
    const template_use use = {to.element, from.element, to.lanes, .value = value};
    if (form_type_is(to, FORM_NUMBER) && form_type_is(from, FORM_NUMBER) &&
        form_converts_by_lanes(to.element, from.element)) {
        const bool loads =
            dtype_is_plain(to.element) || (dtype_is_integer(to.element) && dtype_is_integer(from.element) &&
                                           dtype_bytes(to.element) > dtype_bytes(from.element));
        const template_use store = {from.element, to.element, 1, .value = value};
        c_expand(p, out, loads ? "@decode($0)" : "@encode($0)", loads ? &use : &store);
        return;
    }
    if (form_type_is(to, FORM_NUMBER) && to.lanes > 1) {
        const bool widens = dtype_bytes(to.element) > dtype_bytes(from.element);
        const bool fits = to.lanes * dtype_bytes(to.element) <= p->module->vector_bytes;
        c_expand(p, out, widens && fits ? "@widen($0)" : "__builtin_convertvector($0, $v)", &use);
        return;
    }
    c_put(out, "(");
    c_print_type(p, out, to);
    c_put(out, !to.pointers != !from.pointers ? ")(uintptr_t)" : ")");
    print_within(p, out, value->operands[0], UNARY);
}

/* Its operands are the address, and the call as if it were direct. */
static void print_call_through(const printer *p, text *out, form_value value)
{
    form_value call = value->operands[1];
    c_put(out, "((");
    c_print_type(p, out, call->type);
    for (int k = 0; k < call->operand_count; k++) {
        c_put(out, k ? ", " : " (*)(");
        c_print_type(p, out, call->callee->parameters.items[k]->type);
    }
    c_expand(p, out, "))$^0)", &(template_use){.value = value});
    c_expand(p, out, "($*0)", &(template_use){.value = call});
}

static const char *template_of(const printer *p, template_use *use)
{
    static const char *const prefetches[] = {[PREFETCH_TO_READ] = "__builtin_prefetch($0)",
                                             [PREFETCH_TO_WRITE] = "__builtin_prefetch($0, 1)",
                                             [PREFETCH_TO_SECOND_CACHE] = "__builtin_prefetch($0, 0, 2)"};
    form_value value = use->value;
    switch (value->op) {
    case FORM_OPERATION:
        return operation_template(p, use);
    case FORM_CHOOSE: /* GCC 12 refuses a choice between an unaligned vector and an aligned one */
        return use->lanes > 1 && !value->type.pointers ? "$^0 ? ($v)$^1 : ($v)$^2" : "$^0 ? $^1 : $^2";
    case FORM_SUM_BESIDE_EXTREME:
        return value->operands[1]->type.pointers ? "@beside_at($*0)" : "@beside($*0)";
    case FORM_INCREASE:
        return value->operands[1]->op == FORM_INTEGER && value->operands[1]->integer == 1 ? "$^0++" : "$0 += $1";
    case FORM_PREFETCH:
        return prefetches[value->prefetch];
    case FORM_FORGET:
        return value->operands[0]->type.length ? "__asm__(\"\" : \"+m\"($0))" : "__asm__(\"\" : \"+r\"($0))";
    default:
        return spellings[value->op].source;
    }
}

/* The types are those of the value or else of its first operand that has numbers, and of the address that it has. */
static template_use use_of(form_value value)
{
    const form_type *computed = form_type_is(value->type, FORM_NUMBER) ? &value->type : NULL, *stored = NULL;
    for (int k = 0; k < value->operand_count; k++) {
        const form_type *type = &value->operands[k]->type;
        if (type->base == FORM_NUMBER && type->pointers && type->lanes == 1)
            stored = type;
        else if (type->base == FORM_NUMBER && !computed)
            computed = type;
    }
    if (!computed)
        return (template_use){.value = value};
    return (template_use){computed->element, (stored ? stored : computed)->element, computed->lanes, value->operation,
                          .value = value};
}

/* A program's integers wrap round. Indices never overflow, and keep C's own operators. */
static const char *wrapping_template(form_value value)
{
    static const char *const templates[FORM_OP_COUNT] = {[FORM_ADD] = "@wrapped($^0, +, $^1)",
                                                         [FORM_SUBTRACT] = "@wrapped($^0, -, $^1)",
                                                         [FORM_MULTIPLY] = "@wrapped($^0, *, $^1)",
                                                         [FORM_NEGATE] = "@wrapped(0, -, $^0)",
                                                         [FORM_INCREASE] = "$0 = @wrapped($^0, +, $^1)"};
    if (!templates[value->op])
        return NULL;
    const form_type type = value->op == FORM_INCREASE ? value->operands[0]->type : value->type;
    const bool wraps = form_type_is(type, FORM_NUMBER) && dtype_is_integer(type.element) && type.element != DTYPE_BOOL;
    return wraps ? templates[value->op] : NULL;
}

void c_print_value(const printer *p, text *out, form_value value)
{
    const char *own = wrapping_template(value);
    const template_use special = own || p->module->is_for_device ? use_of(value) : (template_use){0};
    if (!own && special.value)
        own = device_template(p, &special);
    if (own) {
        c_expand(p, out, own, &special);
    } else if (value->op == FORM_VARIABLE) {
        c_put(out, p->names[value->variable]);
    } else if (value->op == FORM_INTEGER) {
        c_put_integer(out, value->integer);
    } else if (value->op == FORM_CONSTANT) {
        print_constant(p, out, value);
    } else if (spellings[value->op].infix) {
        print_infix(p, out, value);
    } else if (value->op == FORM_CONVERT) {
        print_conversion(p, out, value);
    } else if (value->op == FORM_FIELD) {
        c_print_primary(p, out, value->operands[0]);
        c_put(out, ".");
        c_put(out, value->operands[0]->type.record->fields[value->field].name);
    } else if (value->op == FORM_CALL) {
        c_put(out, value->callee->name);
        c_expand(p, out, "($*0)", &(template_use){.value = value});
    } else if (value->op == FORM_CALL_THROUGH) {
        print_call_through(p, out, value);
    } else {
        template_use use = use_of(value);
        c_expand(p, out, template_of(p, &use), &use);
    }
}
