/* Printed nests read back as themselves. */
#include "base/random.h"
#include "base/text.h"
#include "lang/print.h"
#include "lang/print_program.h"
#include "support/evaluate.h"
#include "support/listing.h"
#include "support/random_program.h"

#include <criterion/criterion.h>
#include <string.h>

TestSuite(print, .timeout = 60);

#define DECLARATIONS "size i, j, k = 3; array x[3] pad 0; array A[3,3] pad 1; "

static program *parse(arena *a, const char *statements)
{
    return support_parse(a, arena_format(a, DECLARATIONS "%s", statements), DTYPE_F64);
}

Test(print, uses_only_the_parentheses_and_sums_that_it_needs)
{
    static const char *const cases[][2] = {
        {"y[i]=((x[-i+2*j-3])*A[0][j+0])", "y[i] = x[-i+2*j-3] * A[0,j]"},
        {"y = a - (b - c) - (d * e) / (f / g)", "y = a - (b - c) - d * e / (f / g)"},
        {"y = (-a)^(-b) + (a^b)^c + a^(b^c) - (-2)^2", "y = (-a)^-b + (a^b)^c + a^b^c - (-2)^2"},
        {"y min= max(a < b, 0.1) * 1e100 * -inf", "y min= max((a < b), 0.1) * 1e+100 * -inf"},
        {"y[i] -= (x[i] - x[j])^2 + x[j]", "y[i] -= (x[i] - x[j])^2 + x[j]"},
        {"y[i] = sum(j: A[i,j] * x[j])", "y[i] = A[i,j] * x[j]"},
        {"y[i] = sum(j: A[i,j] + x[i])", "y[i] = sum(j: A[i,j] + x[i])"},
        {"y = sum(i, j: tanh(x[i]^2))", "y = sum(i, j: tanh(x[i]^2))"},
        {"y[i] = x[j] - x[i] + A[j,i]", "y[i] = x[j] + A[j,i]; y[i] -= x[i]"},
        {"y[i] = x[i] / sum(j: x[j])", "y_sum1 = x[j]; y[i] = x[i] / y_sum1"},
        {"y = 0.30000000000000004 * value(2*i + 1)", "y = 0.30000000000000004 * value(2*i+1)"},
    };
    arena a = {0};
    for (size_t k = 0; k < sizeof cases / sizeof *cases; k++) {
        const char *got = support_listing(&a, parse(&a, cases[k][0]));
        cr_expect_str_eq(got, cases[k][1], "%s, not %s", got, cases[k][1]);
    }
    arena_free(&a);
}

static const char *random_expression(arena *a, uint64_t *state, int depth)
{
    static const char *const leaves[] = {"x[i]", "x[j-1]", "A[i,j]", "A[k,2-j]", "s", "2", "-0.5", "value(k)"};
    static const char *const forms[] = {"(%s + %s)", "(%s - %s)",   "(%s * %s)",    "(%s / %s)",     "(%s)^(%s)",
                                        "(%s < %s)", "max(%s, %s)", "(-(%s * %s))", "tanh(%s + %s)", "sum(k: %s * %s)"};
    if (depth == 0 || random_between(state, 0, 4) == 0)
        return leaves[random_between(state, 0, sizeof leaves / sizeof *leaves - 1)];
    const char *form = forms[random_between(state, 0, sizeof forms / sizeof *forms - 1)];
    const char *left = random_expression(a, state, depth - 1);
    return arena_format(a, form, left, random_expression(a, state, depth - 1));
}

Test(print, random_statements_read_back_with_the_same_text_and_results)
{
    seed_range seeds = support_seeds(400);
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        arena a = {0};
        uint64_t state = seed;
        const char *source =
            arena_format(&a, "y[i] %s sum(j, k: %s)", seed % 2 ? "=" : "-=", random_expression(&a, &state, 4));
        const program *written = parse(&a, source);
        const char *printed = support_listing(&a, written);
        const program *reread = parse(&a, printed);
        cr_assert_str_eq(support_listing(&a, reread), printed, "%s\nprints as %s\nand then as %s", source, printed,
                         support_listing(&a, reread));
        support_assert_outputs(written, support_evaluate(&a, reread, support_random_inputs(&a, reread, seed)),
                               support_evaluate(&a, written, support_random_inputs(&a, written, seed)), source);
        arena_free(&a);
    }
}

static const char *chain(arena *a, const char *link, int count, const char *middle, const char *closing)
{
    text t = {.arena = a};
    for (int k = 0; k < count; k++)
        text_add(&t, link, k);
    text_add(&t, "%s", middle);
    for (int k = 0; k < count; k++)
        text_add(&t, "%s", closing);
    return text_string(&t);
}

Test(print, derivatives_past_the_limits_of_a_statement_read_back)
{
    arena a = {0};
    const char *const bodies[] = {
        chain(&a, "sin(x[i] + %d) * ", 24, "A[i,j]", ""),
        chain(&a, "(value(j) - value(2*i + %d) + 1) / 9 * sin(", 30, "x[i]", ")"),
        chain(&a, "sin(%d + ", 150, "x[i]", ")"),
    };
    for (size_t k = 0; k < sizeof bodies / sizeof *bodies; k++) {
        const char *source = arena_format(&a, DECLARATIONS "y = sum(i, j: %s); g = grad(y, x); output g", bodies[k]);
        const program *written = support_expand(&a, source, DTYPE_F64);
        const char *printed = print_program(&a, written);
        cr_expect_not_null(strstr(printed, "_part"), "%s", source);
        const program *reread = support_parse(&a, printed, DTYPE_F64);
        support_assert_outputs(written, support_evaluate(&a, reread, support_random_inputs(&a, reread, k)),
                               support_evaluate(&a, written, support_random_inputs(&a, written, k)), source);
    }
    arena_free(&a);
}

Test(print, names_made_from_the_longest_ones_read_back)
{
    arena a = {0};
    const char *name = chain(&a, "", 255, "", "v");
    const char *source = arena_format(
        &a, DECLARATIONS "size %s = 3; %s[i] = x[i] / sum(%s: x[%s]^2); y = %s[i]^3; H = hessian(y, x); output H", name,
        name, name, name, name);
    const program *written = support_expand(&a, source, DTYPE_F64);
    const program *reread = support_parse(&a, print_program(&a, written), DTYPE_F64);
    support_assert_outputs(written, support_evaluate(&a, reread, support_random_inputs(&a, reread, 1)),
                           support_evaluate(&a, written, support_random_inputs(&a, written, 1)), source);
    arena_free(&a);
}
