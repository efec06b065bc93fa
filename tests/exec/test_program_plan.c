#include "support/evaluate.h"
#include "support/guarded.h"
#include "support/random_program.h"
#include "support/scratch.h"

#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

TestSuite(program_plan, .init = support_scratch_enter, .fini = support_scratch_leave, .timeout = 600);

static arena *const a = &support_arena;

static program_plan plan_of(const char *source, plan_options options)
{
    machine m = support_machine(NULL);
    program_plan plan;
    hbltile_diag diag;
    cr_assert(program_plan_make(a, support_parse(a, source, DTYPE_F64), &m, &options, &plan, &diag), "%s",
              diag.message);
    return plan;
}

/* A letter a step: Fill, Copy, Zero (clear), Reference, Built in, Tuned. */
static void assert_steps(const char *source, plan_options options, const char *wanted)
{
    program_plan plan = plan_of(source, options);
    char *letters = ARENA_NEW(a, char, plan.step_count + 1);
    for (int s = 0; s < plan.step_count; s++)
        letters[s] = "FCZRBT"[plan.steps[s].kind];
    cr_assert_str_eq(letters, wanted, "%s, not %s, in: %s", letters, wanted, source);
}

Test(program_plan, has_no_needless_step)
{
    plan_options apart = {.compile = COMPILE_ALWAYS}, in_place = {.compile = COMPILE_ALWAYS, .update_in_place = true};
    assert_steps("size i, j, k = 40; C[i,j] = A[i,k] * B[k,j]", apart, "T");
    assert_steps("size i, j, k = 40; C[i,j] += A[i,k] * B[k,j]", apart, "CT");
    assert_steps("size i, j, k = 40; C[i,j] += A[i,k] * B[k,j]", in_place, "T");
    assert_steps("size i = 40; y[i] = a[i]; y[i] += b[i]; y[i] += c[i]", apart, "T");
    assert_steps("size i, j = 40; y[i] = A[i,j]; y[i] += B[i,j]; y[i] += C[i,j]", apart, "TTT");
    assert_steps("size i = 40; y[i] = a[i]; unused[i] = b[i]; y[i] = c[i]; output y", apart, "T");
    assert_steps("size i, j, k = 40; A[i,j] = A[i,k] * A[k,j]", apart, "T");
    assert_steps("size i, j, k = 40; A[i,j] = A[i,k] * A[k,j]", in_place, "CT");
    assert_steps("size i = 4; size k = 0; y[i] = A[i,k]", apart, "F");
}

Test(program_plan, compiles_only_what_is_worth_it)
{
    const char *small = "size i, j = 8; y[i] = A[i,j]";
    assert_steps(small, (plan_options){0}, "FR");
    assert_steps("size i, j = 80; y[i] = A[i,j]", (plan_options){0}, "B");
    assert_steps("size i, j = 800; y[i] = A[i,j]", (plan_options){0}, "T");
    assert_steps("size i = 8; array Y[800,800] f32; Y[0,i] += x[i]", (plan_options){0}, "CT");
    setenv("HBLTILE_COMPILE", "always", 1);
    assert_steps(small, (plan_options){0}, "T");
    assert_steps(small, (plan_options){.compile = COMPILE_NEVER}, "FR");
}

Test(program_plan, only_nests_that_are_alike_share_a_kernel)
{
    const char *const seconds[] = {"z[i] = u[i] * v[i+1]",
                                   "z[i] = u[i] * u[i+1]",
                                   "z[i] = u[i+1] * v[i]",
                                   "z[i] = u[i] / v[i+1]",
                                   "z[i] += u[i] * v[i+1]",
                                   "size i = 41; z[i] = u[i] * v[i+1]",
                                   "array v[40] pad 1; z[i] = u[i] * v[i+1]",
                                   "array v[41] f32; z[i] = u[i] * v[i+1]"};
    for (size_t s = 0; s < sizeof seconds / sizeof *seconds; s++) {
        const char *source = arena_format(a, "size i = 40; y[i] = a[i] * b[i+1]; %s", seconds[s]);
        program_plan plan = plan_of(source, (plan_options){.compile = COMPILE_ALWAYS});
        const plan_step *last = &plan.steps[plan.step_count - 1];
        cr_assert((last->kernel == plan.steps[0].kernel) == (s == 0), "%s", source);
        cr_assert_str_eq(last->nest->references[0].value->array->name, "z");
    }
}

Test(program_plan, temporaries_share_memory)
{
    program_plan plan =
        plan_of("size i, j = 1024; b[i] = a[j]; c[i] = b[j]; d[i] = c[j]; e[i] = d[j]; f[i] = e[j]; g[i] = f[j]",
                (plan_options){0});
    cr_assert(plan.temporary_bytes == sizeof(double) * 2 * 1024);
}

Test(program_plan, threads_follow_the_option_then_openmp)
{
    setenv("OMP_NUM_THREADS", "5,2", 1);
    cr_assert(plan_of("y = x", (plan_options){0}).threads == 5);
    cr_assert(plan_of("y = x", (plan_options){.threads = 3}).threads == 3);
}

static void assert_refused(const char *source, plan_options options, const char *cause)
{
    machine m = support_machine(NULL);
    program_plan plan;
    hbltile_diag diag;
    cr_assert_not(program_plan_make(a, support_parse(a, source, DTYPE_F64), &m, &options, &plan, &diag), "%s", source);
    cr_assert(strstr(diag.message, cause), "%s", diag.message);
}

Test(program_plan, refuses_what_cannot_run)
{
    schedule skewed = {.loop_count = 1, .loops = &(schedule_loop){.along = {{1, 1}, 0}, .step = 1}};
    assert_refused("size i, j = 200000000; y[i] = A[i,j]", (plan_options){0}, "'A' is too large");
    assert_refused("size i, j = 4; y[i] = A[i,j]", (plan_options){.schedules = (const schedule *[]){&skewed}},
                   "one index");
    assert_refused("y = x", (plan_options){.threads = PLAN_MAX_THREADS + 1}, "threads");
    setenv("HBLTILE_COMPILE", "alway", 1);
    assert_refused("y = x", (plan_options){0}, "'alway'");
}

typedef struct {
    executor *executor;
    const program *program;
} updater;

/* Hands each updated array over in its output's buffer. */
static void run_in_place(void *context, const void *const *inputs, void *const *outputs)
{
    const updater *u = context;
    const void **moved = ARENA_COPY(a, inputs, u->program->input_count);
    for (int o = 0; o < u->program->output_count; o++) {
        int i = program_updated_input(u->program, o);
        if (i >= 0)
            moved[i] = memcpy(outputs[o], inputs[i], (size_t)buffer_bytes(u->program->outputs[o]->array));
    }
    cr_assert(executor_run(u->executor, moved, outputs, NULL));
}

Test(program_plan, shared_buffers_change_no_result)
{
    machine m = support_machine(NULL);
    seed_range seeds = support_seeds(400);
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        arena scratch = {0};
        random_case c = support_random_statements(&scratch, seed);
        plan_options options = {.compile = COMPILE_NEVER};
        support_check_executor(c.program, &m, &options, c.description);
        options.update_in_place = seed % 4; /* else the executor has to find the overlap itself */
        updater u = {executor_make(&scratch, c.program, &m, &options, NULL), c.program};
        cr_assert(u.executor);
        support_check_runner(c.program, run_in_place, &u, c.description);
        executor_free(u.executor);
        arena_free(&scratch);
    }
}
