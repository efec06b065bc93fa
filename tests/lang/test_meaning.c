/* What programs compute, and the nests, shapes, inputs and outputs that they get. */
#include "base/text.h"
#include "lang/parse.h"
#include "loopnest/tape.h"
#include "support/evaluate.h"
#include "support/listing.h"

#include <criterion/criterion.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

static arena memory;

static void release(void)
{
    arena_free(&memory);
}

TestSuite(meaning, .timeout = 60, .fini = release);

/* A = [[1,2,3],[4,5,6]], x = [1,1,1], b = [10,20] */
#define DATA "size i = 2; size j = 3; A[i,j] = 3*value(i) + value(j) + 1; x[j] = 1; b[i] = 10*value(i+1)\n"

static void expect_results(const char *source, const char *wanted)
{
    const char *got = support_results(&memory, source, DTYPE_F64);
    cr_expect_str_eq(got, wanted, "%s\ngives %s, not %s", source, got, wanted);
}

static void expect_y(const char *statements, const char *wanted)
{
    expect_results(arena_format(&memory, DATA "%s; output y", statements), arena_format(&memory, "y = %s", wanted));
}

Test(meaning, each_term_is_summed_over_its_own_indices)
{
    expect_y("y[i] = A[i,j]*x[j] + b[i] + 1", "17 36");
    expect_y("y[i] = b[i] - A[i,j]*x[j] - x[j]", "1 2");
    expect_y("y[i] = (A[i,j] + b[i])", "36 75");
    expect_y("y = (A[i,j] - x[j])^2", "55");
    expect_y("y = value(j)", "3");
    expect_y("y[i+j] = b[i] * x[j]", "10 30 30 20");
    expect_y("y[i+j] = b[i] * x[j] + 1", "11 32 32 21");
    expect_y("size e = 0; none[e] = 1; y[i] = b[i] * none[e]", "0 0");
}

Test(meaning, products_reduce_like_sums)
{
    expect_y("y[i] = prod(j: A[i,j]) + b[i]", "16 140");
    expect_y("y[i] *= A[i,j] + 1", "24 210");
    expect_y("y[i] = b[i]; y[i] *= 2", "20 40");
    expect_y("size e = 0; y = prod(e: 5) + sum(i: prod(j: A[i,j]))", "127");
}

Test(meaning, functions_are_applied_to_each_element)
{
    expect_y("function half(a) = a / 2; function mean(x, b) = half(x + b); y[i] = mean(b[i], A[i,0])", "5.5 12");
    expect_y("const c = 2; function f(a) = c * a + len(j); const c = 5; y[i] = f(b[i]) + c", "28 48");
    expect_y("function one(a) = 1; y[i] = one(A[i,j])", "3 3");
    expect_y("function gap(a, b) = (a - b)^2; y[i] = gap(A[i,j], x[j])", "5 50");
    expect_y("function = 2; function f(f) = when(f > 10, f); y[i] = f(b[i]) * function", "0 40");
}

Test(meaning, explicit_sums_stay_where_they_are_written)
{
    expect_y("y[i] = sum(j: A[i,j]*x[j] + b[i] + 1)", "39 78");
    expect_y("y[i] = sqrt(sum(j: A[i,j]*x[j]) + b[i] + 0)", "4 5.91608");
    expect_y("y[i] = b[i] - -sum(j: -sum(j: x[j]))", "1 11");
    expect_y("y = -sum(i: -sum(j: A[i,j]))", "21");
    expect_y("y = sum(i: sum(j: A[i,j])^2)", "261");
    expect_y("y = sum(j: A[i,j])^2", "261");
    expect_y("y[i] = b[i] / sum(i: b[i])", "0.333333 0.666667");
    expect_y("y[i] = sum(i: b[i])", "30 30");
    expect_y("y = sum(i, j: 2)", "12");
    expect_y("y = sum(j: A[1,j] > 4)", "2");
    expect_y("y_sum1 = 7; y = y_sum1 * sum(j: x[j])", "21");
    expect_y("y[i] += sum(j: A[i,j]) + b[i]", "16 35");
}

Test(meaning, updates_start_from_what_is_there_or_from_the_identity)
{
    expect_y("y[i] = b[i]; y[i] += A[i,j] + x[j]", "19 38");
    expect_y("y[i] -= A[i,j] - x[j]", "-3 -12");
    expect_y("y[i] max= -A[i,j] - b[i]", "-11 -24");
    expect_y("y[i] = 2; y[i] min= A[i,j]", "1 2");
    expect_y("y[2*i] max= b[i]", "10 -inf 20");
    expect_y("y max= sum(j: A[i,j])", "15");
}

Test(meaning, a_statement_replaces_only_what_it_names_and_reads_old_values)
{
    expect_y("y[2*i] = b[i]", "10 0 20");
    expect_y("y[j] = value(j) + 1; y[i+1] = y[i]", "1 1 2");
    expect_y("y[j] = 5; y[1] = b[i]", "5 30 5");
    expect_y("y[i] = b[i]; y[i] = A[i,j] + y[1-i]", "26 25");
    expect_y("y[i,i] = b[i]", "10 0 0 20");
    expect_y("y[j] = A[0][len(j) - 1 - j]", "3 2 1");
}

Test(meaning, padding_is_per_axis_and_drops_writes)
{
    expect_y("array P[i,j] pad -1; P[i,j] = A[i,j]; y[i,j] = P[i,j+1]", "2 3 -1 5 6 -1");
    expect_y("array y[2] pad 0; y[j-1] = A[1,j]", "5 6");
}

Test(meaning, operators_bind_as_in_mathematics)
{
    expect_results("a = -2^2; b = 2^3^2; c = 2^-1; d = 8/4/2; e = 1 - 2 - 3; f = (1 < 2) + (2 <= 1) + (1 != 2)",
                   "a = -4; b = 512; c = 0.5; d = 1; e = -4; f = 2");
    expect_results("a = max(inf - inf, 1); b = min(1, -inf); c = .5e1 + 2. + 1E-1", "a = nan; b = -inf; c = 7.1");
}

Test(meaning, constants_and_sizes_hold_from_their_definition_on)
{
    expect_results("size i = 2; a = len(i); size i = (i + 5) / 2; b = len(i)", "a = 2; b = 3");
    expect_results("const n = 7; const h = n / 2; size i = n / 2; y = h * len(i)", "y = 10.5");
    expect_results("const s = 2; size i = 2; y[s*(i+1) - s/2] = sqrt(s*s)", "y = 0 2 0 2");
    expect_results("size i = 1e1 * 0.5; y = len(i)", "y = 5");
}

Test(meaning, keywords_are_names_wherever_they_cannot_be_keywords)
{
    expect_results("size for, sum = 2; size[for] = 1; const = size[sum]; array max= const; output = array; "
                   "where[for] = output; max = where[for]; grad = max; inf[for] = grad; pad: repeat = inf[for]; "
                   "output repeat, max",
                   "repeat = 8; max = 4");
    expect_results("size i = 2; i[i] = 3; n = i[i]; size n = 4; y[n] = n", "y = 6 6 6 6");
}

Test(meaning, text_as_people_save_it_reads_the_same)
{
    static const char *const saved[] = {
        "size i = 2\ny[i] = 1e-1 - value(i)\n",
        "\xef\xbb\xbfsize i = 2\r\n\r\n\ty[i] = 1e-1 - value(i)   # caf\xe9\r\n",
        "size i = 2 # two\ry[i] = 1e-1 - value(i)",
        "size\u00a0i\u202f=\u20092;;\ny[i] = 1e\u22121 \u2212 value(i)\u200b",
        "size i =\n 2\nlabel:\ny[\ni] = 1e-1 \u2013 # goes on\n\n value(\ni\n)",
    };
    for (size_t k = 0; k < sizeof saved / sizeof *saved; k++)
        expect_results(saved[k], "y = 0.1 -0.9");
}

static const program *parse_with(const char *source, bindings given)
{
    hbltile_diag diag;
    const program *p = loopnest_parse(&memory, source, strlen(source), &given, &diag);
    cr_assert(p, "%s, in: %s", diag.message, source);
    return p;
}

static void add_array(text *t, const array *a)
{
    text_add(t, " %s", a->name);
    for (int axis = 0; axis < a->rank; axis++)
        text_add(t, "%c%lld", axis ? 'x' : ':', (long long)a->shape[axis]);
}

/* "A:2x3 y:2? -> y:2", with "?" after an optional input */
static void expect_signature(const program *p, const char *wanted)
{
    text t = {.arena = &memory};
    for (int i = 0; i < p->input_count; i++) {
        add_array(&t, p->inputs[i].value->array);
        text_add(&t, "%s", p->inputs[i].optional ? "?" : "");
    }
    text_add(&t, " ->");
    for (int o = 0; o < p->output_count; o++)
        add_array(&t, p->outputs[o]->array);
    cr_expect_str_eq(text_string(&t) + 1, wanted, "%s, not %s", text_string(&t), wanted);
}

#define SHAPES(...)                                                                                                    \
    .shapes = (shape_binding[]){__VA_ARGS__},                                                                          \
    .shape_count = sizeof(shape_binding[]){__VA_ARGS__} / sizeof(shape_binding)
#define SIZES(...)                                                                                                     \
    .sizes = (size_binding[]){__VA_ARGS__}, .size_count = sizeof(size_binding[]){__VA_ARGS__} / sizeof(size_binding)
static const int64_t five_by_seven[] = {5, 7};

Test(meaning, shapes_come_from_declarations_then_the_caller_then_the_first_use)
{
    bindings matrix = {SHAPES({"A", 2, .shape = five_by_seven})};
    expect_signature(parse_with("y[i] = A[i,j] * x[j]; z[j] = y[j]", matrix), "A:5x7 x:7 -> z:5");
    expect_signature(parse_with("size j = 6; y[i,j] = A[i,j] + A[i,j+1]", matrix), "A:5x7 -> y:5x6");
    expect_signature(parse_with("size j = 2; array A[5,7]; y[i,j] = A[i,j]", matrix), "A:5x7 -> y:5x2");
    expect_signature(
        parse_with("ij,kj->ki", (bindings){SHAPES({"A", 2, .shape = five_by_seven}), SIZES({"k", 3, true, 3})}),
        "A:5x7 B:3x7 -> Out:3x5");
    expect_signature(parse_with("size p, r = 3; y[p] = x[2*p+r] + x[9]", (bindings){0}), "x:10 -> y:3");
    expect_signature(parse_with("size i = 2^56; y = x[i]", (bindings){0}), "x:72057594037927936 -> y");
    expect_signature(parse_with("y[i] = x[i-j-1]", (bindings){.default_extent = 2}), "x:1 -> y:2");
}

Test(meaning, the_caller_sets_and_overrides_sizes_and_constants)
{
    const program *p = parse_with("const n = 4; size i = 2*n; size j, k = 3; y[i,j,k,l] = alpha * beta",
                                  (bindings){SIZES({"n", 5, true, 5}, {"k", 1, true, 1}, {"l", 2, true, 2},
                                                   {"alpha", 0.5, false, 0}, {"beta", 3, true, 3})});
    expect_signature(p, "-> y:10x3x1x2");
    cr_expect_str_eq(support_listing(&memory, p), "y[i,j,k,l] = 0.5 * 3");
}

Test(meaning, outputs_are_listed_or_else_unread)
{
    const char *steps = "size i = 2; t[i] = x[i]; z += t[i]; B[i] = B[i] * 2; f = x[i]; g = grad(f, x)";
    expect_signature(parse_with(steps, (bindings){0}), "B:2 x:2 z? -> B:2 g:2 z");
    expect_signature(parse_with(steps, (bindings){.wanted_count = 2, .wanted = (const char *[]){"t", "z"}}),
                     "B:2 x:2 z? -> B:2 g:2 t:2 z");
    expect_signature(parse_with("output b; a = 1; b = a; c = 2; output a", (bindings){0}), "-> b a");
    cr_expect_eq(parse_with("m min= x", (bindings){0})->inputs[0].initial, HUGE_VAL);
}

Test(meaning, a_nest_keeps_its_label_types_order_and_repeated_reads)
{
    const program *p = parse_with("size i, j, k = 2\narray A[i,k] pad 0 i8\n  gram: C[j,i] = A[k,i] * A[k,i] * B[j]\n"
                                  "C[j,i] = 1; C[0,i] = 2",
                                  (bindings){.default_type = DTYPE_F32});
    const nest *n = p->body.statements[0].nest;
    cr_expect(strcmp(n->name, "gram") == 0 && n->at.line == 3);
    cr_expect_str_eq(arena_format(&memory, "%s%s%s", n->loops[0].name, n->loops[1].name, n->loops[2].name), "jik");
    cr_assert_eq(n->reference_count, 4);
    cr_expect_eq(tape_of_nest(&memory, n).count, 4);
    cr_expect(n->references[0].value->array->type == DTYPE_F32 && n->references[1].value->array->type == DTYPE_I8);
    cr_expect_null(p->body.statements[1].nest->base, "a whole overwrite needs no earlier value");
    cr_expect_eq(p->body.statements[2].nest->base, p->body.statements[1].nest->references[0].value);
}

Test(meaning, an_einsum_string_is_one_product)
{
    const char *specs[][2] = {{"ik,kj->ij", "Out[i,j] = A[i,k] * B[k,j]"},
                              {" aab , bc -> c\n", "Out[c] = A[a,a,b] * B[b,c]"},
                              {"i,,A->", "Out = A[i] * B * C[A]"}};
    for (size_t k = 0; k < sizeof specs / sizeof *specs; k++)
        cr_expect_str_eq(support_listing(&memory, parse_with(specs[k][0], (bindings){.default_extent = 2})),
                         specs[k][1]);
}

Test(meaning, the_programs_in_the_manual_are_valid)
{
    static char page[1 << 16];
    FILE *file = fopen(SOURCE_FOLDER "/docs/language.md", "r");
    cr_assert(file && fread(page, 1, sizeof page - 1, file) && feof(file));
    fclose(file);
    int programs = 0;
    for (const char *fence = page; (fence = strstr(fence, "```hbl\n")); programs++) {
        fence += strlen("```hbl\n");
        support_expand(&memory, arena_format(&memory, "%.*s", (int)strcspn(fence, "`"), fence), DTYPE_F64);
    }
    cr_expect_gt(programs, 0);
}
