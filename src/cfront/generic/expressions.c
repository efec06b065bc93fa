#include "cfront/generic/expressions.h"

#include "base/integer.h"
#include "cfront/guard.h"

#include <inttypes.h>
#include <isl/ast_build.h>
#include <isl/printer.h>
#include <stdlib.h>

/* Takes the expression. The functions are those of runtime_generic.h. */
static const char *text_of(const scop *s, isl_ast_expr *expression)
{
    isl_printer *printer = isl_printer_set_output_format(isl_printer_to_str(s->isl), ISL_FORMAT_C);
    printer = isl_ast_expr_op_type_set_print_name(printer, isl_ast_expr_op_min, "hbl_lesser");
    printer = isl_ast_expr_op_type_set_print_name(printer, isl_ast_expr_op_max, "hbl_greater");
    printer = isl_ast_expr_op_type_set_print_name(printer, isl_ast_expr_op_fdiv_q, "hbl_floor");
    printer = isl_printer_print_ast_expr(printer, expression);

    char *printed = isl_printer_get_str(printer);
    const char *code = arena_format(s->arena, "(%s)", printed ? printed : "0");
    free(printed);
    isl_printer_free(printer);
    isl_ast_expr_free(expression);
    return code;
}

const char *c_function_text(const scop *s, isl_set *context, isl_pw_aff *function)
{
    isl_ast_build *build =
        isl_ast_build_from_context(isl_set_align_params(isl_set_copy(context), isl_pw_aff_get_domain_space(function)));
    const char *code = text_of(s, isl_ast_build_expr_from_pw_aff(build, isl_pw_aff_coalesce(function)));
    isl_ast_build_free(build);
    return code;
}

const char *c_condition_text(const scop *s, isl_set *context, isl_set *holds)
{
    isl_ast_build *build =
        isl_ast_build_from_context(isl_set_align_params(isl_set_copy(context), isl_set_get_space(holds)));
    const char *code = text_of(s, isl_ast_build_expr_from_set(build, isl_set_gist(holds, isl_set_copy(context))));
    isl_ast_build_free(build);
    return code;
}

static const char *product_text(arena *a, int64_t factor, c_monomial monomial)
{
    const char *product = factor == 1 && monomial ? NULL : arena_format(a, "%" PRId64, factor);
    for (int symbol = 0; symbol < C_MAX_SYMBOLS; symbol++)
        for (int power = c_monomial_power(monomial, symbol); power > 0; power--)
            product = product ? arena_format(a, "hbl_times(%s, hbl_size%d)", product, symbol)
                              : arena_format(a, "hbl_size%d", symbol);
    return product;
}

/* The elements in a row of a declared array, or 0 if its type does not tell. */
static int64_t declared_stride(const c_variable *v, int axis)
{
    int64_t stride = 1;
    for (int inner = axis + 1; inner < v->rank; inner++)
        stride = saturating_mul(stride, v->extents[inner]);
    return stride;
}

static bool is_given(const c_variable *v, int axis)
{
    return v->symbol->type.rank > 1 && axis < v->rank && !declared_stride(v, axis);
}

c_stride c_stride_of(const scop *s, const c_variable *v, int axis)
{
    arena *a = s->arena;
    if (is_given(v, axis)) {
        int place = s->symbols->count;
        for (const c_variable *other = s->variables; other <= v; other++)
            for (int earlier = 0; earlier < (other < v ? C_MAX_RANK : axis); earlier++)
                place += is_given(other, earlier);
        return (c_stride){arena_format(a, "hbl_given[%d]", place), 0};
    }
    if (v->symbol->type.rank > 1 || axis == v->rank - 1)
        return (c_stride){arena_format(a, "%" PRId64, declared_stride(v, axis)), declared_stride(v, axis)};

    text sum = {.arena = a};
    for (const c_polynomial_term *term = v->strides[axis].terms; term < v->strides[axis].terms + v->strides[axis].count;
         term++)
        text_add(&sum, " %c %s", term->coefficient < 0 ? '-' : '+',
                 product_text(a, abs64(term->coefficient), term->monomial));
    return (c_stride){arena_format(a, "(0%s)", text_string(&sum)), 0};
}

const char *c_generic_call_text(const c_printer *p, const char *name, const char *arrays)
{
    const scop *s = p->scop;
    text list = {.arena = s->arena};
    for (int k = 0; k < s->symbols->count; k++)
        text_add(&list, "%s(long long)%s", k ? ", " : "",
                 s->symbols->variables[k] ? c_print_variable(p, s->symbols->variables[k]) : "0");

    for (const c_variable *v = s->variables; v < s->variables + s->function->symbol_count; v++) {
        const char *row = v->rank ? c_print_variable(p, v) : "";
        for (int axis = 0; is_given(v, axis); axis++) {
            row = arena_format(s->arena, "%s[0]", row);
            if (c_is_guarded(s, p->span, v))
                text_add(&list, ", (long long)(sizeof %s / sizeof(%s))", row, v->symbol->type.element);
            else /* it may not be declared yet */
                text_add(&list, ", 0");
        }
    }
    return arena_format(s->arena, "%s(__extension__(const long long[]){%s}, __extension__(void *const[]){%s0})", name,
                        text_string(&list), arrays);
}

void c_declare_symbols(const scop *s, text *out)
{
    for (int k = 0; k < s->symbols->count; k++)
        text_line(out, "const int64_t hbl_size%d __attribute__((__unused__)) = %s;", k,
                  s->symbols->variables[k] ? arena_format(s->arena, "hbl_given[%d]", k)
                                           : product_text(s->arena, 1, s->symbols->monomials[k]));
}
