/* Blocks mean what their passes do when written out, however they are run or printed. */
#include "exec/buffer.h"
#include "lang/print_program.h"
#include "support/evaluate.h"
#include "support/guarded.h"
#include "support/listing.h"
#include "support/passes.h"
#include "support/random_blocks.h"
#include "support/random_program.h"
#include "support/scratch.h"

#include <criterion/criterion.h>
#include <string.h>

TestSuite(blocks, .init = support_scratch_enter, .fini = support_scratch_leave, .timeout = 600);

static void expect_same(arena *a, const program *p, const program *model, const char *what)
{
    cr_assert(p->input_count == model->input_count && p->output_count == model->output_count, "%s", what);
    void **inputs = support_random_inputs(a, model, 1);
    support_assert_outputs(model, support_evaluate(a, p, inputs), support_evaluate(a, model, inputs), what);
}

/* As emitted code is called: an array that is an input and an output arrives in the output's buffer. */
static void run_in_place(void *context, const void *const *inputs, void *const *outputs)
{
    const program *p = executor_plan(context)->program;
    for (int o = 0; o < p->output_count; o++)
        if (program_updated_input(p, o) >= 0)
            memcpy(outputs[o], inputs[program_updated_input(p, o)], (size_t)buffer_bytes(p->outputs[o]->array));
    cr_assert(executor_run(context, inputs, outputs, NULL));
}

static void check_plans(arena *a, const program *p, const machine *m, const char *what)
{
    support_check_executor(p, m, &(plan_options){.compile = COMPILE_NEVER}, what);
    executor *e = executor_make(a, p, m, &(plan_options){.compile = COMPILE_NEVER, .update_in_place = true}, NULL);
    cr_assert(e);
    support_check_runner(p, run_in_place, e, what);
    executor_free(e);
}

Test(blocks, random_ones_run_as_their_unrolled_twins)
{
    const machine m = support_machine(NULL);
    seed_range seeds = support_seeds(150);
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        arena a = {0};
        random_blocks made = support_random_blocks(&a, seed);
        expect_same(&a, made.looped, made.unrolled, made.source);
        expect_same(&a, made.bypassed, made.unrolled, made.source);
        check_plans(&a, made.looped, &m, made.source);
        check_plans(&a, made.bypassed, &m, made.source);
        arena_free(&a);
    }
}

Test(blocks, random_ones_read_back_from_their_printed_text)
{
    seed_range seeds = support_seeds(200);
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        arena a = {0};
        random_blocks made = support_random_blocks(&a, seed);
        for (int k = 0; k < 2; k++) {
            const char *printed = print_program(&a, k ? made.bypassed : made.looped);
            expect_same(&a, support_parse(&a, printed, DTYPE_F64), made.unrolled,
                        arena_format(&a, "%s\nprinted as\n%s", made.source, printed));
        }
        arena_free(&a);
    }
}

Test(blocks, random_ones_keep_their_results_when_optimized)
{
    const machine m = support_machine(NULL);
    seed_range seeds = support_seeds(100);
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        arena a = {0};
        random_blocks made = support_random_blocks(&a, seed);
        const program *optimized = support_optimize(
            &a, support_expand(&a, made.source, made.looped->values[0]->array->type), (optimize_options){0});
        const char *printed = print_program(&a, optimized),
                   *what = arena_format(&a, "%s\nbecame\n%s", made.source, printed);
        expect_same(&a, optimized, made.unrolled, what);
        expect_same(&a, support_parse(&a, printed, DTYPE_F64), made.unrolled, what);
        check_plans(&a, optimized, &m, what);
        arena_free(&a);
    }
}

Test(blocks, give_known_results)
{
    static const char *const cases[][2] = {
        {"a = 0; b = 1; repeat 10 { c = a + b; a = b; b = c }; output a, c", "a = 55; c = 89"},
        {"x = 1; repeat 100 until x > 50 { x = 2 * x }", "x = 64"},
        {"x = 1; repeat 3 until x > 50 { x = 2 * x }", "x = 8"},
        {"x = 99; repeat 3 until x > 50 { x = 2 * x; y = 1 }", "x = 99; y = 0"},
        {"size t = 4; s = 0; for t { s += value(t); y[t] = s }; output y", "y = 0 1 3 6"},
        {"size t, i = 3; for t { m[i] max= -value(t) - value(i) }", "m = 0 -1 -2"},
        {"size t = 0; x = 1; for t { x = 2 }", "x = 1"},
        {"array y[3]; for t\n{\n y[t] = len(t) }", "y = 3 3 3"},
        {"size t = 3; for t { y[t] = 1 }; s = y[t]", "s = 3"},
        {"size for = 2; for for { repeat[for] = 2 }; until = repeat[for]", "until = 4"},
    };
    for (size_t k = 0; k < sizeof cases / sizeof *cases; k++) {
        const char *got = support_results(&support_arena, cases[k][0], DTYPE_F64);
        cr_expect_str_eq(got, cases[k][1], "%s gives %s", cases[k][0], got);
    }
}

static program_plan plan_of(const char *source)
{
    const machine m = support_machine(NULL);
    program_plan plan;
    cr_assert(program_plan_make(&support_arena, support_expand(&support_arena, source, DTYPE_F64), &m,
                                &(plan_options){.compile = COMPILE_NEVER}, &plan, NULL));
    return plan;
}

static int repeated_steps(const program_plan *plan, step_kind kind)
{
    int count = 0;
    for (int s = 0; s < plan->step_count; s++)
        count += plan->steps[s].kind == kind && plan->steps[s].repeats > 1;
    return count;
}

Test(blocks, copy_nothing_from_pass_to_pass)
{
    program_plan swapped = plan_of("size i = 800; array u[i] pad 0; repeat 9 { u[i] = u[i-1] + u[i+1] }");
    cr_expect(repeated_steps(&swapped, STEP_COPY) == 0 && swapped.temporary_bytes == 6400);
    program_plan updated = plan_of("size i = 800; repeat 9 { repeat 9 { u[i] += v[i] } }");
    cr_expect(repeated_steps(&updated, STEP_COPY) == 0 && updated.temporary_bytes == 0);
    program_plan rows = plan_of("size t = 99; size i = 800; for t { h[t+1,i] = tanh(h[t,i] + x[t,i]) }");
    cr_expect(repeated_steps(&rows, STEP_COPY) == 0 && repeated_steps(&rows, STEP_VIEW) == 2);
    cr_expect_leq(rows.temporary_bytes, 6400 + BUFFER_ALIGNMENT);
}
