/* The builders of the kernel form, and the text of its printer. */
#include "codegen/c/print.h"
#include "codegen/form/build.h"

#include <criterion/criterion.h>
#include <signal.h>
#include <string.h>

static arena memory;
static form_module module;

static form_function *start(form_type result)
{
    module = (form_module){.arena = &memory, .vector_bytes = 32};
    return form_add_function(&module, "f", FUNCTION_ORDINARY, result);
}

static c_file printed(void)
{
    c_file file = {.helpers.arena = &memory, .functions.arena = &memory};
    c_print(&file, &module);
    return file;
}

static void expect_functions(const char *wanted)
{
    const c_file file = printed();
    cr_expect_str_eq(text_string(&file.functions), wanted, "%s", text_string(&file.functions));
}

Test(form, folds_integers_but_not_past_an_overflow)
{
    form_function *f = start(FORM_TYPE(VOID));
    form_value i = form_parameter(f, "i", FORM_TYPE(INDEX)), seven = form_index(f, 7);
    cr_expect(form_is(MIN_OF(DIV(ADD(seven, 3), 4), REM(seven, 4)), 2));
    cr_expect(form_is(AND(LT(i, 3), GT(seven, 7)), false) && form_is(LE(seven, 7), true));
    cr_expect(ADD(MUL(i, 1), MUL(i, 0)) == i);
    cr_expect_eq(MUL(seven, INT64_MAX)->op, FORM_MULTIPLY);
    cr_expect_eq(DIV(seven, 0)->op, FORM_DIVIDE);

    /* -0 + 0 is not -0. */
    cr_expect_eq(ADD(form_parameter(f, "x", form_scalar(DTYPE_F32)), 0)->op, FORM_ADD);
}

Test(form, keeps_the_order_of_operations_and_computes_in_64_bits)
{
    form_function *f = start(FORM_TYPE(INDEX));
    form_value i = form_parameter(f, "i", FORM_TYPE(INDEX));
    form_value list = form_parameter(f, "list", form_read_only_pointer(FORM_TYPE(UINT32)));
    form_value product = MUL(AT(list, ADD(i, -1)), DIV(i, SUB(i, SUB(i, -2))));
    form_return(f, CHOOSE(AND(OR(LT(i, 0), GT(i, 9)), NE(list, 0)), product, -1));
    expect_functions("static int64_t f(int64_t i, const uint32_t *list)\n{\n"
                     "    return (((i < 0) || (i > 9)) && list != 0) ? "
                     "((int64_t)list[i - 1] * (i / (i - (i - -2)))) : (-1);\n}\n\n");
}

Test(form, tells_variables_apart_and_drops_those_that_nothing_reads)
{
    form_function *f = start(FORM_TYPE(VOID));
    form_value x = form_parameter(f, "x", form_pointer(form_scalar(DTYPE_F32)));
    form_value i = FOR(f, "i", 0, 64, 4), j = FOR(f, "i", i, 64, 4);
    form_let(f, "unread", MUL(form_let(f, "only_for_that", ADD(i, j)), 2));
    form_store(ADD(x, i), form_load(form_vector(DTYPE_F64, 4), ADD(x, j)));
    form_end_all(f, 2);
    expect_functions("static void f(float *x)\n{\n"
                     "    for (int64_t i = 0; i < 64; i += 4) {\n"
                     "        for (int64_t i_1 = i; i_1 < 64; i_1 += 4) {\n"
                     "            *(hbl_f32x4_unaligned *)(x + i) = __builtin_convertvector("
                     "hbl_f64x4_from_f32(*(const hbl_f32x4_unaligned *)(x + i_1)), hbl_f32x4);\n"
                     "        }\n    }\n}\n\n");
}

Test(form, writes_each_helper_once_and_only_if_it_is_used)
{
    form_function *f = start(form_vector(DTYPE_F32, 8));
    form_value x = form_parameter(f, "x", f->result);
    form_return(f, form_operation(EXPR_MAX, form_operation(EXPR_MAX, x, x), x));
    c_file file = printed();
    const size_t length = file.helpers.length;
    c_print(&file, &module);

    const char *helpers = text_string(&file.helpers), *max = strstr(helpers, "hbl_f32x8_max(");
    cr_assert(max && strstr(helpers, "hbl_f32x8_select(") < max);
    cr_expect(file.helpers.length == length && !strstr(max + 1, "hbl_f32x8_max(") && !strstr(helpers, "hbl_span"));
}

Test(form, refuses_to_mix_types_without_a_conversion, .signal = SIGABRT)
{
    form_function *f = start(FORM_TYPE(VOID));
    ADD(form_constant(f, form_vector(DTYPE_F32, 4), 1), form_constant(f, form_vector(DTYPE_F64, 4), 1));
}

Test(form, refuses_a_value_of_another_function, .signal = SIGABRT)
{
    form_value i = form_parameter(start(FORM_TYPE(VOID)), "i", FORM_TYPE(INDEX));
    form_return(form_add_function(&module, "g", FUNCTION_ORDINARY, FORM_TYPE(INDEX)), i);
}
