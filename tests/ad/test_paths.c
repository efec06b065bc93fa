/* What a derivative passes through: detached values, updates, solvers and blocks. */
#include "ad/expand.h"
#include "lang/print_program.h"
#include "support/evaluate.h"
#include "support/listing.h"

#include <criterion/criterion.h>
#include <string.h>

static arena memory;

static void release(void)
{
    arena_free(&memory);
}

TestSuite(paths, .timeout = 120, .fini = release);

static void expect_results(const char *source, const char *wanted)
{
    const char *got = support_results(&memory, source, DTYPE_F64);
    cr_expect_str_eq(got, wanted, "%s\ngives %s", source, got);
}

static void expect_refusal(const char *source, const char *words)
{
    hbltile_diag diag;
    cr_assert_null(ad_expand(&memory, support_parse(&memory, source, DTYPE_F64), &diag), "accepted: %s", source);
    cr_expect(diag.status != HBLTILE_OK && strstr(diag.message, words), "%s\ngives %s", source, diag.message);
}

static int warnings_of(const char *source)
{
    return support_expand(&memory, source, DTYPE_F64)->warning_count;
}

Test(paths, a_detached_value_is_given_to_later_derivatives_only)
{
    expect_results("x = 3; h = x^2; f = h * x; early = grad(f, x); detach h; late = grad(f, x); u = 1; "
                   "pushed = jvp(f, x, u); own = grad(f, h); output early, late, pushed, own",
                   "early = 27; late = 9; pushed = 9; own = 3");
    expect_results("x = 3; f = x^2; u = 1; d = jvp(f, x, u); detach f; g = grad(f, x); e = jvp(f, x, u); output g, e",
                   "g = 0; e = 0");
}

Test(paths, detaching_one_derivative_leaves_the_others_whole)
{
    expect_results("x = 2; t = x^2; f = t^2; gt = grad(f, t); gx = grad(f, x); detach gt; h = grad(gx, x); output h",
                   "h = 48");
    expect_results("x = 0; h = exp(x); g = grad(h, x); detach h; second = grad(g, x); output second", "second = 1");
}

Test(paths, an_update_from_a_derivative_is_refused_until_the_program_says_what_it_means)
{
    const char *form = "a = 1; b = 2; f = (a * b)^2; g = grad(f, a); a -= g\n%s; f = a * b; h = grad(f, b); output h";
    expect_refusal(arena_format(&memory, form, "other = 1"), "'detach a' after it");
    expect_refusal(arena_format(&memory, form, "through b"), "'through a'");
    expect_results(arena_format(&memory, form, "detach a"), "h = -7");
    expect_results(arena_format(&memory, form, "through a"), "h = -23");
    expect_results(arena_format(&memory, form, "through a; detach a"), "h = -7");
    const char *printed =
        print_program(&memory, support_parse(&memory, arena_format(&memory, form, "through a"), DTYPE_F64));
    expect_results(printed, "h = -23");

    const char *late =
        "x = 8; v = 0; r = 0.25; %s; repeat 2 { x -= r * v; f = x^2; v = grad(f, x) }; h = grad(x, r); output h";
    expect_refusal(arena_format(&memory, late, "other = 1"), "'through x'");
    expect_results(arena_format(&memory, late, "through x"), "h = -16");
    expect_results("a = 1; b = 2; f = a^2; s = grad(f, a); repeat 2 { s += 1; b = b * 3 }; a = b * a; f = a; detach s; "
                   "h = grad(f, b); output h",
                   "h = 1");
    expect_results("w = 3; z = 0; fixpoint z tol 1e-12 { f = (z - w)^2; g = grad(f, z); z -= g / 2 }; h = grad(z, w); "
                   "output h",
                   "h = 1");

    cr_expect_eq(warnings_of("f = a^2; g = grad(f, a); a -= g; f = a^2; h = grad(f, a)"), 0);
    cr_expect_eq(warnings_of("f = a^2; g = grad(f, a); a = a * b; f = a^2; h = grad(f, b)"), 0);
    cr_expect_eq(warnings_of("f = (a * b)^2; g = grad(f, a); h = grad(f, b); a -= g; b -= h"), 0);
}

Test(paths, a_fixed_point_owes_nothing_to_the_last_pass_unless_it_keeps_some_of_that)
{
    const char *form =
        "size i = 2; w = 1; z[i] = 0; repeat 2 { fixpoint z tol 1e-9 { %s }; f = z[i]; g = grad(f, w) }; output g";
    expect_results(arena_format(&memory, form, "z[i] = z[i] / 2 + w"), "g = 4");
    cr_expect_eq(warnings_of(arena_format(&memory, form, "z[i] = z[i] / 2 + w")), 0);
    expect_results(arena_format(&memory, form, "z[1] = z[1] / 2 + w"), "g = 2");
    cr_expect_eq(warnings_of(arena_format(&memory, form, "z[1] = z[1] / 2 + w")), 1);
}

Test(paths, the_earlier_passes_of_an_open_block_are_run_again_with_a_warning)
{
    const char *powers = "w = 2; y = 1; size t = 4; for t { y = y * w; g = grad(y, w); G[t] = g }; output G, y";
    expect_results(powers, "G = 1 4 12 32; y = 16");
    cr_expect_eq(warnings_of(powers), 1);
    expect_results("w = 2; y = 1; repeat 1000000 until y > 5 { y = y * w; g = grad(y, w) }; output g", "g = 12");
    expect_results("w = 2; y = w; detach y; repeat 3 { f = y^2; g = grad(f, w); y = y * w }; output g", "g = 128");
    expect_results("w = 2; y = 1; z = 0; repeat 3 { g = grad(y, w); y = z; z = w }; output g", "g = 1");
    expect_results(
        "through x; r = 0.25; x = 8; repeat 3 { f = x^2; h = grad(f, r); g = grad(f, x); x -= r * g }; output h",
        "h = -64");
}

Test(paths, earlier_passes_that_cannot_be_run_again_are_refused_with_the_cause)
{
    expect_refusal("y = 1; repeat 3 { y = y * w; g = grad(y, w); y += g }; output y", "such a derivative themselves");
    expect_refusal("y = 1; fixpoint y tol 0 { y = y / 2 + w; g = grad(y, w) }; output g", "'fixpoint'");
    expect_refusal("y = 1; s = 0; up: repeat 3 { y = y * w; g = grad(y, w) }; reverse up restore y { s += y }; "
                   "output s, g",
                   "one reverses it");
}

Test(paths, a_detach_that_only_later_passes_would_see_is_refused)
{
    const char *form = "p = 2; q = p^2; s = 0; repeat %d { %s; f = q * p; g = grad(f, p); s += g; %s }; output s";
    expect_refusal(arena_format(&memory, form, 2, "s += 0", "detach q"), "'q' in the first pass only");
    expect_results(arena_format(&memory, form, 1, "s += 0", "detach q"), "s = 12");
    expect_results(arena_format(&memory, form, 2, "detach q", "s += 0"), "s = 8");
    expect_results(arena_format(&memory, form, 2, "q = p^2", "detach q"), "s = 24");
    expect_results("p = 2; q = p^2; g = grad(q, p); repeat 2 { h = grad(q, q); detach q }; output g, h",
                   "g = 4; h = 1");
}

Test(paths, a_way_that_the_end_of_a_pass_hides_is_named)
{
    const char *after = "x = 8; repeat 3 { %s }; f = y * x; %s; g = grad(f, x); output g";
    expect_refusal(arena_format(&memory, after, "x = x / 2; y = 3 * x", "f += 0"), "'detach y'");
    expect_refusal(arena_format(&memory, after, "repeat 2 { x = x / 2; y = 3 * x }", "f += 0"), "'detach y'");
    expect_results(arena_format(&memory, after, "x = x / 2; y = 3 * x", "detach y"), "g = 3");
    cr_expect_eq(warnings_of(arena_format(&memory, after, "x = x / 2; y = 3 * x", "detach y")), 0);
    cr_expect_eq(warnings_of(arena_format(&memory, after, "x = x / 2; y = 3 * x; detach y", "f += 0")), 0);
    cr_expect_eq(warnings_of(arena_format(&memory, after, "y = 3 * x; x = x / 2", "f += 0")), 0);

    const char *within = "x = 8; r = x - 1; repeat 3 { %s; g = grad(f, x); x -= g / 8; r = x - 1 }; output x";
    expect_refusal(arena_format(&memory, within, "f = r^2"), "compute 'r' again");
    expect_refusal(arena_format(&memory, within, "f = r^2 + x^2"), "'detach r'");
    cr_expect_eq(warnings_of(arena_format(&memory, within, "detach r; f = r^2 + x^2")), 0);
    cr_expect_eq(warnings_of(arena_format(&memory, within, "r = x - 1; f = r^2 + x^2")), 0);
}

Test(paths, a_way_that_the_start_of_a_block_hides_is_named)
{
    const char *form = "x = 8; r = x - 1; %s; repeat 2 { %s { f = r * x; g = grad(f, x); x -= g; %s } }; output x";
    expect_refusal(arena_format(&memory, form, "c = 0", "repeat 1", "c += 1"),
                   "'r', which was computed from 'x' before");
    expect_refusal(arena_format(&memory, form, "c = 0", "repeat 2", "r = 1"), "'detach r'");
    expect_refusal(arena_format(&memory, form, "detach r", "r = x; repeat 2", "c = 1"), "'detach r'");
    expect_results(arena_format(&memory, form, "detach r", "repeat 2", "c = 1"), "x = -20");
    expect_results(arena_format(&memory, form, "c = 0", "detach r; repeat 2", "c = 1"), "x = -20");
    expect_results(arena_format(&memory, form, "x = r", "repeat 1", "c = 1"), "x = -7");
}

Test(paths, a_derivative_inside_a_block_is_of_one_pass)
{
    expect_results("x = 8; repeat 2 { f = x^2; g = grad(f, x); x -= g / 4 }; output x", "x = 2");
    expect_results("w = 5; n = 0; s = 0; repeat 3 { n += 1; f = n * w; g = grad(f, w); s += g }; output s", "s = 6");
    expect_results("w = 2; y = 1; repeat 3 { f = y * w; g = grad(f, w); y = f; detach y }; output g", "g = 4");
    expect_results("x = 2; f = x^3; u = 1; repeat 2 { u = hvp(f, x, u) }; g = grad(f, x); output u, g",
                   "u = 144; g = 12");
    expect_results("size i = 2; x[i] = 1; m max= x[i]; u = 1; repeat 2 { g = vjp(m, x, u) }; h = grad(m, x)",
                   "g = 0.5 0.5; h = 0.5 0.5");
}

Test(paths, a_pass_is_differentiated_through_the_elements_that_its_index_picks)
{
    const char *form = "size t = 2; size i = 3; array x[3] pad 7; x[i] = value(i + 1); u[i] = 10 * value(i + 1); "
                       "for t { y[i] = x[i]; y[t] = x[t+1] * x[t+2]; f = y[i]^2; %s }; output d";
    expect_results(arena_format(&memory, form, "d = grad(f, x)"), "d = 2 0 300");
    expect_results(arena_format(&memory, form, "d = jvp(y, x, u)"), "d = 10 210 30");
    expect_results(arena_format(&memory, form, "d = jacobian(y, x)"), "d = 1 0 0 0 0 7 0 0 1");
    expect_results(arena_format(&memory, form, "size k = 2; z[k] = y[k]; d = jacobian(z, x)"), "d = 1 0 0 0 0 7");
}
