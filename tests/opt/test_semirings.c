/* Derivatives of products with factors that are 0, and reordered semiring products against those as written. */
#include "ad/expand.h"
#include "base/random.h"
#include "base/text.h"
#include "lang/print_program.h"
#include "loopnest/counting/flops.h"
#include "support/evaluate.h"
#include "support/listing.h"
#include "support/passes.h"
#include "support/random_program.h"

#include <criterion/criterion.h>
#include <string.h>

static arena memory;

static void release(void)
{
    arena_free(&memory);
}

TestSuite(semirings, .timeout = 300, .fini = release);

#define PICK(seed, list) (list)[random_between(seed, 0, sizeof(list) / sizeof *(list)-1)]

static void expect_derivatives(const char *elements, const char *wanted)
{
    const char *source = arena_format(&memory,
                                      "size i = 3; x[i] = %s; p = prod(i: x[i]); g = grad(p, x); H = hessian(p, x)\n"
                                      "u[i] = 1; d = jvp(p, x, u); output g, H, d",
                                      elements);
    const char *got = support_results(&memory, source, DTYPE_F64);
    cr_expect_str_eq(got, wanted, "%s\ngives %s", source, got);
}

Test(semirings, a_product_has_true_derivatives_where_factors_are_zero)
{
    expect_derivatives("value(i + 2)", "g = 12 8 6; H = 0 4 3 4 0 2 3 2 0; d = 26");
    expect_derivatives("value(2*i)", "g = 8 0 0; H = 0 4 2 4 0 0 2 0 0; d = 8");
    expect_derivatives("5 * (value(i) == 2)", "g = 0 0 0; H = 0 5 0 5 0 0 0 0 0; d = 0");
    expect_derivatives("0", "g = 0 0 0; H = 0 0 0 0 0 0 0 0 0; d = 0");
}

Test(semirings, a_third_derivative_of_a_product_is_refused)
{
    hbltile_diag diag;
    const char *source = "size i = 3; p = prod(i: x[i]); H = hessian(p, x); T = jacobian(H, x)";
    cr_assert_null(ad_expand(&memory, support_parse(&memory, source, DTYPE_F64), &diag));
    cr_expect(strstr(diag.message, "third derivatives"), "%s", diag.message);
}

static bool has_index(const char *body, char index)
{
    return strstr(body, (char[]){index, ',', 0}) || strstr(body, (char[]){index, ']', 0});
}

/* Each statement may read the result of the one before. */
static void add_statement(text *t, int number, const char *const *semiring, uint64_t *seed)
{
    static const char *const pairs[] = {"a,b", "b,c", "c,d", "d,e", "b,d", "c,a", "e,e", "11-d,b", "0,c"};
    static const char *const lefts[] = {"a,e", "a,c", "a,0", "e,a"};
    static const char *const wrappers[] = {"%s", "%s", "%s", "abs(%s)", "exp(%s)", "-%s"};
    static const char *const signs[] = {"<", ">", "<=", "!="};
    const char *left = arena_format(t->arena, "T%d[%s]", number, PICK(seed, lefts)), *body = NULL;
    text_add(t, "array T%d[a,a]\n", number);
    if (random_between(seed, 0, 1))
        text_add(t, "%s = %s\n", left, semiring[2]);
    for (int64_t f = random_between(seed, 2, 4); f > 0; f--) {
        bool chains = number && f == 1;
        const char *read =
            arena_format(t->arena, chains ? "T%d[%s]" : "M%d[%s]", chains ? number - 1 : (int)f, PICK(seed, pairs));
        bool signless = *semiring[0] == 'm' && strchr(semiring[1], '*') && random_between(seed, 0, 7);
        read = arena_format(t->arena, signless ? "abs(%s)" : chains ? "%s" : PICK(seed, wrappers), read);
        body = body ? arena_format(t->arena, semiring[1], body, read) : read;
    }
    text_add(t, "%s %s %s", left, semiring[0], body);
    for (int64_t c = random_between(seed, *semiring[0] == '=' ? 1 : -2, 2), count = 0; c > 0; c--) {
        const char x = PICK(seed, "abcd"), y = PICK(seed, "abcde");
        if (x && y && has_index(body, x) && has_index(body, y))
            text_add(t, " %s %c %s %c + 1", count++ ? "and" : "where", x, PICK(seed, signs), y);
    }
    text_add(t, "\n");
}

Test(semirings, reordered_programs_compute_the_same)
{
    static const char *const semirings[][3] = {{"min=", "%s + %s", "inf"},      {"max=", "%s + %s", "-inf"},
                                               {"max=", "min(%s, %s)", "-inf"}, {"max=", "%s * %s", "0"},
                                               {"min=", "%s * %s", "9"},        {"min=", "%s + %s", "0.5"},
                                               {"=", "%s * %s", "7"},           {"=", "%s * %s", "7"}};
    int cheaper = 0, all = 0;
    for (seed_range s = support_seeds(120); s.first < s.end; s.first++, all++) {
        uint64_t seed = s.first;
        text t = {.arena = &memory};
        text_add(&t, "size a, b, c, d, e = 12; array M1[a,a]; array M2[a,a]; array M3[a,a]; array M4[a,a]\n");
        const char *const *semiring = PICK(&seed, semirings);
        for (int number = 0; number <= (int)(s.first % 3); number++)
            add_statement(&t, number, semiring, &seed);
        const program *written = support_expand(&memory, text_string(&t), DTYPE_F64),
                      *p = support_optimize(&memory, written, (optimize_options){0});
        void **inputs = support_random_inputs(&memory, written, seed);
        support_assert_outputs(written, support_evaluate(&memory, p, inputs),
                               support_evaluate(&memory, written, inputs), text_string(&t));
        support_parse(&memory, print_program(&memory, p), DTYPE_F64);
        cheaper += flops_of_program(&memory, p) < flops_of_program(&memory, written) / 2;
        arena_free(&memory);
    }
    cr_expect_gt(3 * cheaper, all);
}
