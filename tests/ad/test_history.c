/* Arrays that a block fills window by window. The tangent never reads a finished array, so it is the adjoint's twin. */
#include "base/random.h"
#include "base/text.h"
#include "lang/print_program.h"
#include "support/evaluate.h"
#include "support/guarded.h"
#include "support/listing.h"
#include "support/passes.h"
#include "support/random_program.h"
#include "support/scratch.h"

#include <criterion/criterion.h>
#include <math.h>

TestSuite(history, .init = support_scratch_enter, .fini = support_scratch_leave, .timeout = 900);

/* In these, @ is a row that moves with t, # a column that moves with s, and ? a small number. */
static const char *const outer_forms[] = {"A[@,j] = sin(A[@,j] + A[@,j+?] * y[j])",
                                          "A[@,j] = A[@,j] * A[@,j-1] / 2 + 0.3",
                                          "A[@,?] += cos(A[@,?])",
                                          "y[j] = tanh(y[j] + A[@,j])",
                                          "A[@+h,j] = sin(A[@+h,j] * y[j])",
                                          "A[@,j] = y[j]^2"};
static const char *const inner_forms[] = {"A[@,#] = sin(A[@,#] + A[@,#] * A[@,#])", "y[s] = cos(y[s] * A[@,#])",
                                          "A[@,#] = tanh(y[?] * A[@,#+h])"};

static void add_statement(text *out, const char *form, uint64_t *state, bool descends)
{
    for (bool is_left = true; *form; is_left &= *form != '=', form++) {
        const int shift = (int)random_between(state, 0, 2), behind = !is_left && random_between(state, 0, 3) ? 2 : 0;
        if (*form == '@')
            text_add(out, descends != !random_between(state, 0, 15) ? "5-t-%d+%d" : "t+%d-%d", shift, behind);
        else if (*form == '#')
            text_add(out, random_between(state, 0, 7) ? "s+%d-1" : "t-s+%d", shift);
        else
            text_add(out, "%c", *form == '?' ? '0' + shift : *form);
    }
    text_add(out, "\n");
}

static const char *random_source(arena *a, uint64_t state)
{
    text out = {.arena = a};
    const bool descends = state % 3 == 0;
    text_add(&out, "size i = 6; size j, s, t = 4; size h = 2; array A[i,j] pad 0.25\n"
                   "A[i,j] = x[i,j]; y[j] = x[0,j]\nfor t {\n");
    for (int64_t left = random_between(&state, 1, 3); left > 0; left--) {
        const int kind = (int)random_between(&state, 0, 5);
        text_add(&out, "%s", kind < 2 ? "for s {\n" : kind == 2 ? "repeat 2 {\n" : "");
        for (int64_t count = kind < 3 ? random_between(&state, 1, 2) : 1; count > 0; count--)
            add_statement(
                &out, kind < 2 ? inner_forms[random_between(&state, 0, 2)] : outer_forms[random_between(&state, 0, 5)],
                &state, descends);
        text_add(&out, "%s", kind < 3 ? "}\n" : "");
    }
    text_add(&out, "}\nf = sin(A[i,j] + y[j]); g = grad(f, x); a = g[i,j] * V[i,j]; b = jvp(f, x, V)\n");
    text_add(&out, "%s",
             state % 4 ? "output a, b" : "c = jvp(a, x, V); e = grad(a, x); d = e[i,j] * V[i,j]; output c, d");
    return text_string(&out);
}

Test(history, adjoints_are_the_transposes_of_tangents)
{
    const machine m = support_machine(NULL);
    const seed_range seeds = support_seeds(60);
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        arena a = {0};
        const char *source = random_source(&a, seed);
        const program *p = support_expand(&a, source, DTYPE_F64);
        p = seed % 2 ? support_optimize(&a, p, (optimize_options){0}) : p;
        p = seed % 5 ? p : support_expand(&a, print_program(&a, p), DTYPE_F64);
        double **results = (double **)support_evaluate(&a, p, support_random_inputs(&a, p, seed));
        cr_assert_float_eq(*results[0], *results[1], 1e-9 * (1 + fabs(*results[1])), "%s", source);
        support_check_executor(p, &m, &(plan_options){.compile = COMPILE_NEVER, .snapshots = (int)(seed % 3)}, source);
        arena_free(&a);
    }
}

Test(history, is_in_no_snapshot)
{
    static const struct {
        const char *block;
        int64_t bytes;
    } cases[] = {
        {"for t { A[t+1,j] = sin(A[t,j]) }", 0},
        {"for t { A[8-t,j] = sin(A[9-t,j]); y[j] = y[j] * A[8-t,j] }", 80},
        {"for t { for s { A[t+1,s+1] = sin(A[t,s+1] * A[t+1,s]) } }", 0},
        {"for t { A[t,j] = sin(A[t+1,j]) }", 0},
        {"for t { A[t,j] = sin(A[t,j]); y[j] = y[j] * A[t,j] }", 80},
        {"for t { A[i,j] = sin(A[t,j]) }", 800},
    };
    const machine m = support_machine(NULL);
    arena *a = &support_arena;
    for (size_t k = 0; k < sizeof cases / sizeof *cases; k++) {
        const char *source = arena_format(a,
                                          "size i, j = 10; size s, t = 9; A[i,j] = x[i,j]; y[j] = 1; %s\n"
                                          "f = A[i,j] * y[j]; g = grad(f, x)",
                                          cases[k].block);
        program_plan plan;
        hbltile_diag diag;
        cr_assert(program_plan_make(a, support_optimize(a, support_expand(a, source, DTYPE_F64), (optimize_options){0}),
                                    &m, &(plan_options){.compile = COMPILE_NEVER}, &plan, &diag));
        int64_t bytes = 0;
        for (int store = 0; store < plan.store_count; store++)
            bytes += plan.stores[store].slot_bytes;
        cr_expect(bytes >= cases[k].bytes && bytes < cases[k].bytes + BUFFER_ALIGNMENT, "%s", source);
    }
}
