/* The table of operations, the builder, and who makes and reads a value. */
#include "loopnest/builder.h"
#include "loopnest/def_use.h"
#include "loopnest/number.h"
#include "loopnest/operations.h"
#include "support/evaluate.h"

#include <criterion/criterion.h>
#include <math.h>

static arena memory;

static void release(void)
{
    arena_free(&memory);
}

TestSuite(program, .fini = release, .timeout = 120);

static double apply(expr_kind kind, double x, double y)
{
    return number_apply(kind, (number){.real = x}, (number){.real = y}).real;
}

static bool same(double x, double y)
{
    return x == y || (isnan(x) && isnan(y));
}

static void check_properties(expr_kind kind, double x, double y)
{
    const double result = apply(kind, x, y);
    const struct {
        operation_property property;
        bool holds;
    } laws[] = {{OP_COMPARISON, result == 0 || result == 1},
                {OP_COMMUTATIVE, same(result, apply(kind, y, x))},
                {OP_BOUNDED, !isinf(result)},
                {OP_NONNEGATIVE, !(result < 0)},
                {OP_EVEN, same(result, apply(kind, -x, y))},
                {OP_ODD, same(-result, apply(kind, -x, y))},
                {OP_KEEPS_ZERO, apply(kind, 0, y) == 0}};
    for (size_t k = 0; k < sizeof laws / sizeof *laws; k++)
        cr_assert(laws[k].holds || !expr_has(kind, laws[k].property), "%s, law %zu, at %g and %g", expr_spelling(kind),
                  k, x, y);

    const bool stays_finite = isfinite(result) || !isfinite(x) || !isfinite(y);
    cr_assert(stays_finite || expr_has(kind, OP_CAN_BE_INFINITE), "%s at %g and %g", expr_spelling(kind), x, y);
}

Test(program, each_operation_has_the_properties_of_its_row)
{
    static const double points[] = {-INFINITY, -1000, -2, -0.3, 0, 0.5, 1, 3, 1000, INFINITY, NAN};
    enum { COUNT = sizeof points / sizeof *points };
    for (int kind = EXPR_NEGATE; kind < EXPR_KIND_COUNT; kind++) {
        cr_assert(expr_spelling(kind) && expr_operand_count(kind) > 0, "kind %d has no row", kind);
        for (int pair = 0; pair < COUNT * COUNT; pair++)
            check_properties(kind, points[pair / COUNT], points[pair % COUNT]);
    }
}

Test(program, new_arrays_have_unused_names_and_leave_the_model_alone)
{
    const program *p = support_parse(&memory, "size i = 3; y[i] = x[i] + x_2[i]", DTYPE_F64);
    const int values = p->value_count;
    builder b = builder_start(&memory, p);
    const array *like = p->outputs[0]->array;
    cr_assert_str_eq(builder_new_temporary(&b, like, "x")->array->name, "x_3");
    cr_assert_str_eq(builder_new_array(&b, like, "z")->name, "z");
    cr_assert_str_eq(builder_new_array(&b, like, "z")->name, "z_2");

    const value *again = builder_new_version(&b, p->outputs[0]);
    cr_assert(again->array == like && again->id == values + 1 && b.program->values[again->id] == again);
    cr_assert(p->value_count == values && p->body.count == 1 && b.program->body.count == 0);
}

Test(program, a_block_is_one_reader_among_statements_and_several_in_the_timeline)
{
    const program *p = support_parse(
        &memory, "size i = 3; a[i] = x[i] * x[i]; repeat 2 { t[i] = a[i] * s[i]; s[i] = t[i] + a[i] }; output s",
        DTYPE_F64);
    const timeline t = timeline_of(&memory, p);
    const def_use whole = def_use_of_program(&memory, p, &t), outer = def_use_of_block(&memory, p, NULL, p->body);
    const nest *first = p->body.statements[0].nest;
    const value *a = first->references[0].value, *x = first->references[1].value;
    cr_assert(value_use_is_single(def_use_find(&whole, x)) && def_use_find(&whole, x)->maker == -1);
    cr_assert(def_use_find(&whole, a)->nest == first && def_use_find(&whole, a)->reader_count == 2);
    cr_assert(value_use_is_single(def_use_find(&outer, a)));

    const repetition *r = p->body.statements[1].repetition;
    const value_use *output = def_use_find(&whole, p->outputs[0]);
    cr_assert(output->is_output && output->block == r && output->carried->final == p->outputs[0]);
    cr_assert(timeline_depth(&t, output->carried->inside) == 1 && timeline_depth(&t, p->outputs[0]) == 0);

    const def_use inner = def_use_of_block(&memory, p, r, r->body);
    const value_use *next = def_use_find(&inner, output->carried->next);
    cr_assert(next->escapes == 1 && !next->is_output && def_use_find(&inner, a)->maker == -1);
    cr_assert_eq(def_use_find(&inner, x)->reader_count, 0);
}
