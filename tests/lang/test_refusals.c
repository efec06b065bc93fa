/* Bad programs get a message that names the cause and the place; none crashes the parser. */
#include "ad/expand.h"
#include "base/random.h"
#include "base/text.h"
#include "lang/parse.h"
#include "loopnest/draft.h"
#include "support/listing.h"
#include "support/random_program.h"

#include <criterion/criterion.h>
#include <string.h>

static arena memory;

static void release(void)
{
    arena_free(&memory);
}

TestSuite(refusals, .timeout = 120, .fini = release);

static hbltile_diag refusal(const char *source, size_t length, const bindings *given)
{
    hbltile_diag diag = {0};
    const program *p = loopnest_parse(&memory, source, length, given, &diag);
    cr_assert_null(p ? ad_expand(&memory, p, &diag) : NULL, "accepted: %.200s", source);
    return diag;
}

/* The "@" marks where the error is, and is not part of the program. */
static void expect_refusals(const char *const (*cases)[2], size_t count, hbltile_status status)
{
    for (size_t k = 0; k < count; k++) {
        int before = (int)strcspn(cases[k][0], "@");
        const char *source =
            arena_format(&memory, "size i, j, k = 3\n%.*s%s", before, cases[k][0], cases[k][0] + before + 1);
        hbltile_diag diag = refusal(source, strlen(source), NULL);
        cr_expect(diag.status == status && diag.line == 2 && diag.column == before + 1 &&
                      strstr(diag.message, cases[k][1]),
                  "%s\ngives %d:%d: %s", cases[k][0], diag.line, diag.column, diag.message);
    }
}

Test(refusals, of_programs_with_only_empty_blocks)
{
    static const char *const cases[] = {"size t = 3", "size t = 3; for t { }", "repeat 2 { repeat 2 { } }",
                                        "array A[3]; repeat 2 { }; output A"};
    for (size_t k = 0; k < sizeof cases / sizeof *cases; k++)
        cr_expect_not_null(strstr(refusal(cases[k], strlen(cases[k]), NULL).message, "no statement"), "%s", cases[k]);
}

Test(refusals, of_functions)
{
    static const char *const cases[][2] = {
        {"function f(a) = 1 + @f(a)", "recursion"},
        {"function f(a) = @g(a); function g(a) = f(a)", "unknown function"},
        {"function f(a) = a; function @f(b) = b", "already"},
        {"function @exp(a) = a", "already"},
        {"function f(a, @a) = a", "two arguments"},
        {"function f(a) = a * @w[i]", "as an argument"},
        {"function f(a) = a * @scale", "as an argument"},
        {"function f(a) = a; y = @f(1, 2)", "takes 1 argument"},
        {"function f(a) = a; y[i] = f(@A[i,j] * x[j])", "two places"},
        {"function f(a) = a * a; y = sqrt(@f(x[j]))", "two places"},
    };
    expect_refusals(cases, sizeof cases / sizeof *cases, HBLTILE_INVALID);
}

/* The first doubles the work of writing a function out, and the second the size of what is written. */
Test(refusals, of_functions_that_double_at_each_level)
{
    text twice = {.arena = &memory}, squared = {.arena = &memory};
    text_add(&twice, "function f0(a) = a + 1\n");
    text_add(&squared, "function f0(a) = a + 1\n");
    for (int level = 1; level <= 80; level++) {
        text_add(&twice, "function f%d(a) = f%d(f%d(a))\n", level, level - 1, level - 1);
        text_add(&squared, "function f%d(a) = f%d(a * a)\n", level, level - 1);
    }
    for (text *t = &twice; t; t = t == &twice ? &squared : NULL) {
        text_add(t, "y = f80(x)");
        cr_expect(strstr(refusal(text_string(t), t->length, NULL).message, "limit"));
    }
}

Test(refusals, of_syntax)
{
    static const char *const cases[][2] = {
        {"y[i] = @2x[i]", "2*x"},
        {"y[i] = x[i]@**2", "'^'"},
        {"y[i] = @(x[i] + 1", "never closed"},
        {"y[i] = x[i@)", "']' to close"},
        {"y[i] = x[i] @x[i]", "an operator"},
        {"y[i] = x[i] @> 0", "parentheses"},
        {"y[i] = (0 < x[i] @< 1)", "parentheses"},
        {"y[i] @/= 2", "both sides"},
        {"y = 1; @+ 2", "end of its line"},
        {"y[i] = @relu(x[i])", "unknown function 'relu'"},
        {"y = @max(x[i])", "max="},
        {"y = @exp(1, 2)", "one argument"},
        {"y = @sum(x[i])", "indices first"},
        {"y = sum(i, @i: x[i])", "twice"},
        {"y@[] = 1", "scalar"},
        {"y = @1e999", "too large"},
        {"y = 2 @\u00d7 3", "'\u00d7'"},
        {"y = @\xff", "0xff"},
        {"y = @\xed\xa0\x80", "0xed"},
        {"y = @$", "'$'"},
        {"y = @", "the end of the program"},
        {"size a = 1@, b = 2", "of its own"},
        {"array A[3] @f128", "storage type"},
        {"first: @size a = 1", "label"},
        {"a@, b = 1", "one array"},
    };
    expect_refusals(cases, sizeof cases / sizeof *cases, HBLTILE_INVALID);
}

Test(refusals, of_text_with_two_readings)
{
    static const char *const cases[][2] = {
        {"y[i] = tanh(@W[i,j]*x[j] + b[i])",
         "write tanh(sum(j: W[i,j]*x[j]) + b[i]) or sum(j: tanh(W[i,j]*x[j] + b[i]))"},
        {"y = sqrt(@r[i]^2)", "sqrt(sum(i: r[i]^2)) or sum(i: sqrt(r[i]^2))"},
        {"y = (@A[i,j]*x[j] - b[i])^2", "over 'j'"},
        {"y[i] = c[i] * (@A[i,j]*x[j] + b[i])", "over 'j'"},
        {"y[i] = b[i] / (@x[j]*x[j])", "over 'j'"},
        {"y[i] = (@W[i,j]*x[j] > 0)", "over 'j'"},
        {"y = exp(sum(j: @W[i,j]*x[i]))", "over 'i'"},
        {"y[i] += A[i,j]*x[j] + @b[i]", "sum(j: A[i,j]*x[j]) for the first, or sum(j: A[i,j]*x[j] + b[i])"},
        {"y[i] = @i * x[i]", "len(i)"},
        {"array x[4]; y = @n * x[n]", "value(n)"},
        {"const c = 1; @c = 2", "const"},
        {"c = 2; const c = 1; y = @c", "both"},
        {"@inf = 2", "number"},
    };
    expect_refusals(cases, sizeof cases / sizeof *cases, HBLTILE_INVALID);
}

Test(refusals, of_sizes_subscripts_and_shapes)
{
    static const char *const cases[][2] = {
        {"y[i] = A[i,@col]", "'col' has no extent"},
        {"size n = @2 - 3", "whole number"},
        {"size n = @2.5", "2.5"},
        {"size n = @1/0", "zero"},
        {"size n = @x[i]", "not a constant"},
        {"y[i] = x[@i*j]", "indices 'i' and 'j'"},
        {"y[i] = @x[i/2]", "does not tell how large"},
        {"y[i] = x[@0.5*i]", "whole numbers"},
        {"y[i] = @x[p[i]]", "does not tell how large"},
        {"y[i] = x[@i-1]", "down to -1"},
        {"array x[3]; y[i] = x[@i+1]", "up to 3"},
        {"y[i] = x[i]; z[i] = x[@2*i]", "first use on line 2"},
        {"array x[2]; array z[4]; y = x[n] * z[@n]", "extent 2 from axis 1 of 'x', but axis 1 of 'z' has 4"},
        {"y = A[i] * @A[i,j]", "2 subscripts"},
        {"y[i] = 1; z = @y", "0 subscripts"},
        {"y[i] = 1; array @y[3]", "already"},
        {"y = 1; output @z", "'z'"},
        {"const c = 1; y = sum(@c: 1)", "const"},
    };
    expect_refusals(cases, sizeof cases / sizeof *cases, HBLTILE_INVALID);
}

Test(refusals, of_derivatives)
{
    static const char *const cases[][2] = {
        {"y[i] = x[i]; g = grad(@y, x)", "vjp(y, x, U)"},
        {"f = x[i]; g = grad(f, @z)", "'z'"},
        {"const c = 2; f = c; g = grad(f, @c)", "const"},
        {"f = w[i]^2; w[i] = 2 * w[i]; g = grad(f, @w)", "overwritten"},
        {"t[i] = w[i]; w[0] = 1; f = t[i]; h = grad(f, t); g = grad(f, @w)", "overwritten"},
        {"array u[2]; y[i] = x[i]; g = vjp(y, x, @u)", "shape [2], but 'y' has shape [3]"},
        {"f = x[i]; @f = grad(f, x)", "shape"},
        {"f = x[i]; g[i] = @grad(f, x)", "without subscripts"},
        {"f = x[i]; g = @vjp(f, x)", "vjp(Y, A, U)"},
        {"f = x[i]; g = 2 * @grad(f, x)", "of its own"},
    };
    expect_refusals(cases, sizeof cases / sizeof *cases, HBLTILE_INVALID);
}

Test(refusals, of_blocks)
{
    static const char *const cases[][2] = {
        {"@repeat 3 { y = 1", "no closing '}'"},
        {"y = 1 @}", "closes no block"},
        {"repeat @{ y = 1 }", "most passes"},
        {"repeat @until y < 1 { y = 1 }", "most passes"},
        {"repeat @1.5 { y = 1 }", "whole number"},
        {"repeat 3 until @y { y = 1 }", "comparison"},
        {"repeat 3 until @x[i] < 1 { y = 1 }", "scalars"},
        {"for i { repeat 3 until @x[i] < 1 { y = 1 } }", "scalars"},
        {"for i @in 3 { y = 1 }", "its size"},
        {"for @t { y = 1 }", "no extent"},
        {"for i { for @i { y = 1 } }", "already"},
        {"for i { size @i = 2; y = 1 }", "enclosing for"},
        {"for i { y = sum(@i: x[i]) }", "cannot be summed"},
        {"for i { y = @i }", "value(i)"},
        {"for i { y[i] = y[@i-1] }", "pad"},
        {"f = w^2; repeat 2 { g = grad(f, @w); w -= g }", "overwritten"},
    };
    expect_refusals(cases, sizeof cases / sizeof *cases, HBLTILE_INVALID);
}

Test(refusals, of_calls)
{
    static const char *const cases[][2] = {
        {"B = inverse(@A)", "'A'"},
        {"array A[2]; B = inverse(@A)", "first half"},
        {"array A[2,3]; B = inverse(@A)", "2 rows and 3 columns"},
        {"B[j,i] = @inverse(A[i,j])", "without subscripts"},
        {"array A[2,2]; array b[3]; x = solve(A, @b)", "shape [3]"},
        {"x[j] = solve(A[i,j], b[i,@k])", "batch"},
        {"x[j] = solve(A[i,@j+1], b[i])", "whole arrays"},
        {"x[j] = solve(A[i,@i], b[i])", "different"},
        {"for k { x[j] = solve(A[@k,i,j], b[i]) }", "copy a part"},
        {"x[j] += @solve(A[i,j], b[i])", "of its own"},
        {"x[j] = 2 * @solve(A[i,j], b[i])", "of its own"},
        {"U[i,m], S[m] = @svd(A[i,j])", "V[m,j]"},
        {"size m = 4; @Q[i,m], R[m,j] = qr(A[i,j])", "only 3 vectors"},
        {"@Q[i], R[j] = qr(A[i,j])", "one new index"},
        {"Q[i,m], @Q[m,j] = qr(A[i,j])", "two results"},
        {"y[i] = x[i]; H = hessian(@y, x)", "scalar"},
        {"array v[2]; y[i] = x[i]; d = jvp(y, x, @v)", "shape [2]"},
        {"detach @A", "'A'"},
        {"orthonormal @U; U[i,j] = 1", "after it is assigned"},
        {"array U[2,3]; detach U; orthonormal @U", "3 vectors of length 2"},
        {"y = U[i,j]; orthonormal U[i,j] over @k", "one axis"},
    };
    expect_refusals(cases, sizeof cases / sizeof *cases, HBLTILE_INVALID);
}

Test(refusals, of_what_is_not_implemented)
{
    static const char *const cases[][2] = {
        {"size n = @2^56 + 1", "2^56"},        {"size n = @99999999999999999999", "2^56"},
        {"y = x[@2^56 * i]", "2^56"},          {"y = @x[2^56]", "an extent past the limit of 2^56"},
        {"y = x[@2^40 * (2^40 * i)]", "2^56"},
    };
    expect_refusals(cases, sizeof cases / sizeof *cases, HBLTILE_UNSUPPORTED);
}

static void expect_message(const char *source, bindings given, const char *part)
{
    hbltile_diag diag = refusal(source, strlen(source), &given);
    cr_expect(strstr(diag.message, part), "%.200s\ngives: %s", source, diag.message);
}

Test(refusals, of_what_the_caller_gives)
{
    bindings n = {.size_count = 1, .sizes = &(size_binding){"n", -2, true, -2}};
    expect_message("y = x", n, "no index, size or const named 'n'");
    expect_message("const s = 2; y[i] = x[s*i+j]", n, "named 'n'; it has s, i, j");
    expect_message("y = x[a,b,c,d,e,f,g,h,i,j,k,l,m,o]", n, "k, l, ...");
    expect_message("n[0] = x", n, "named 'n'");
    expect_message("const n = 1; const n = 2; y = n", n, "defined 2 times");
    expect_message("y = x[n]", n, "-2");
    bindings x = {.shape_count = 1, .shapes = &(shape_binding){.name = "x", .rank = 1, .shape = (int64_t[]){17}}};
    expect_message("y = z", x, "no input named 'x'");
    expect_message("i,i->i", x, "no input named 'x'; its arrays include A, B, Out");
    expect_message("x[i] = 1", x, "not an input");
    expect_message("size i = 4; y = x[i]", x, "size 4, but axis 1 of 'x' has 17");
    expect_message("array x[19]; y = x[i]", x, "[19], but the input given for it has shape [17]");
    expect_message("y = x", x, "[17]");
    expect_message("y = 1", (bindings){.wanted_count = 1, .wanted = (const char *[]){"z"}}, "'z'");
}

Test(refusals, of_einsum_strings_and_of_files_that_hold_no_program)
{
    static const char *const cases[][2] = {{"ij->ik", "'k' is in no operand"},
                                           {"ij->ii", "twice"},
                                           {"...i->i", "ellipsis"},
                                           {"i1->i", "letter"},
                                           {"i->i,i", "one result"},
                                           {"ik,kj", "'->'"},
                                           {"", "no statement"},
                                           {"size i = 1", "no statement"}};
    for (size_t k = 0; k < sizeof cases / sizeof *cases; k++)
        expect_message(cases[k][0], (bindings){.default_extent = 2}, cases[k][1]);
    cr_expect(strstr(refusal("\xff\xfey\0=\0001\0", 8, NULL).message, "UTF-16"));
}

/* start, then `count` copies of `piece` with "%d" as their number, then end */
static const char *repeated(const char *start, const char *piece, int count, const char *end)
{
    text t = {.arena = &memory};
    text_add(&t, "%s", start);
    for (int k = 0; k < count; k++)
        text_add(&t, piece, k);
    text_add(&t, "%s", end);
    return text_string(&t);
}

Test(refusals, past_the_limits)
{
    const char *const cases[][2] = {
        {repeated("y = ", "(", 200000, "1"), "deeper than the limit of 200"},
        {repeated("y = ", "-", 200000, "1"), "deeper than the limit of 200"},
        {repeated("y = 1", "+1", 200000, ""), "limit of 4096"},
        {repeated("y = 1", "*a%d", 256, ""), "references than the limit of 256"},
        {repeated("y = 1", "*a[i%d]", 33, ""), "indices than the limit of 32"},
        {repeated("y = a", "[%d]", 33, ""), "axes than the limit of 32"},
        {repeated("y = ", "a", 256, ""), "255"},
        {repeated("", "y=1;", 65537, ""), "statements than the limit of 65536"},
        {repeated("f = 1", "*sin(x)", 250, "; f = grad(f, x); f = grad(f, x)"), "operations than the limit of 65536"},
        {repeated("", "i,", 26, "i->"), "operands than the limit of 26"},
        {arena_format(&memory, "y = 1%*s", 4 << 20, ""), "4 MiB"},
    };
    for (size_t k = 0; k < sizeof cases / sizeof *cases; k++)
        expect_message(cases[k][0], (bindings){.default_extent = 2}, cases[k][1]);
}

Test(refusals, not_at_the_limits)
{
    const char *deep = repeated(repeated("y = ", "(", 199, "1"), ")", 199, "");
    cr_expect_str_eq(support_results(&memory, deep, DTYPE_F64), "y = 1");
    cr_expect_str_eq(support_results(&memory, repeated("y = 1", "+1", 2000, ""), DTYPE_F64), "y = 2001");
    cr_expect_str_eq(support_results(&memory, repeated("a = 1; y = 0", "+a", 255, ""), DTYPE_F64), "y = 255");
}

static const char *mutated(arena *a, const char *source, uint64_t *state)
{
    static const char *const pieces[] = {
        "(", ")",   "[",       "]",      ",",        ";",  "\n",       "-",     "+",     "*",      "/", "^",
        "=", "+=",  " max= ",  ":",      "0",        "1",  "2^55",     "1e308", "i",     "j",      "x", "y",
        "f", "inf", "sum(j: ", "len(i)", "value(j)", "->", "\xe2\x88", " pad ", "size ", "const ", "#", ""};
    int length = (int)strlen(source), at = (int)random_between(state, 0, length);
    int resume = at + (int)random_between(state, 0, length - at < 3 ? length - at : 3);
    return arena_format(a, "%.*s%s%s", at, source, pieces[random_between(state, 0, sizeof pieces / sizeof *pieces - 1)],
                        source + resume);
}

static bool stays_inside_its_arrays(const program *p)
{
    for (int k = 0; k < p->body.count; k++) {
        const nest *n = p->body.statements[k].nest;
        for (int r = 0; r < n->reference_count; r++)
            if (!n->references[r].value->array->padded && reference_leaving_axis(&n->references[r], n) >= 0)
                return false;
    }
    return true;
}

Test(refusals, mutated_programs_are_read_or_refused)
{
    static const char *const originals[] = {
        "const s = 2; size i, j = 3; array x[4] f32 pad 0\ny[i] = x[s*i+j-1] * w[j] + b[i]\ng = vjp(y, x, u)",
        "size i = 4; y[i] = x[i] / sum(i: exp(x[i])); f max= y[i]^2; g = grad(f, x); h = vjp(g, x, x); output h, f",
        "size j = 2; l: x[j+1] -= max(x[j], len(j)) * (value(j) > 0); f = x[i]; x = grad(f, x)", "ij,j->i"};
    seed_range seeds = support_seeds(20000);
    int accepted = 0;
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        arena a = {0};
        uint64_t state = seed;
        const char *source = originals[seed % 4];
        for (int64_t edits = random_between(&state, 1, 3); edits > 0; edits--)
            source = mutated(&a, source, &state);
        hbltile_diag diag = {0};
        const program *p =
            loopnest_parse(&a, source, strlen(source), &(bindings){.default_extent = seed % 4 == 3}, &diag);
        p = p ? ad_expand(&a, p, &diag) : NULL;
        bool sound = p ? stays_inside_its_arrays(p) && (*support_listing(&a, p) || !p->body.count)
                       : diag.status != HBLTILE_OK && *diag.message;
        if (!sound)
            cr_assert_fail("seed %llu: %s", (unsigned long long)seed, source);
        accepted += p != NULL;
        arena_free(&a);
    }
    cr_expect_gt(accepted, 0);
}
