#include "support/evaluate.h"
#include "support/guarded.h"
#include "support/scratch.h"

#include <criterion/criterion.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

TestSuite(executor, .init = support_scratch_enter, .fini = support_scratch_leave, .timeout = 300);

static arena *const a = &support_arena;

static executor *make(const char *source, dtype type, plan_options options)
{
    machine m = support_machine(NULL);
    hbltile_diag diag;
    executor *e = executor_make(a, support_parse(a, source, type), &m, &options, &diag);
    cr_assert(e, "%s", diag.message);
    return e;
}

Test(executor, an_absent_optional_input_is_the_identity)
{
    executor *e = make("size i = 2; array m[3]; m[i] max= x[i]", DTYPE_F64, (plan_options){0});
    double x[] = {-4, 2}, m[3];
    cr_assert(executor_run(e, (const void *[]){NULL, x}, (void *[]){m}, NULL));
    cr_assert(m[0] == -4 && m[1] == 2 && m[2] == -INFINITY);
    hbltile_diag diag;
    cr_assert_not(executor_run(e, (const void *[]){NULL, NULL}, (void *[]){m}, &diag));
    cr_assert(strstr(diag.message, "'x'"), "%s", diag.message);
    cr_assert(support_count_files("cache") == 0, "a small nest needs no cache");
    executor_free(e);
}

Test(executor, an_output_may_overlap_an_input_partly)
{
    executor *e = make("size i = 3; y[i] = 2 * x[i]", DTYPE_F64, (plan_options){0});
    double both[] = {1, 2, 3, 0};
    cr_assert(executor_run(e, (const void *[]){both}, (void *[]){both + 1}, NULL));
    cr_assert(both[0] == 1 && both[1] == 2 && both[2] == 4 && both[3] == 6);
    executor_free(e);
}

Test(executor, the_first_array_of_a_group_may_overlap_an_output)
{
    const char *source = "size i, j = 512; T[i,j] = exp(A[j,i]); s[i] = T[i,j]; B[i,j] = T[i,j] / s[i]; output B";
    executor *e = make(source, DTYPE_F64, (plan_options){.threads = 1});
    const program_plan *plan = executor_plan(e);
    cr_assert(plan->steps[0].kind == STEP_GROUP && plan->buffers[plan->steps[0].buffers[0]].kind == BUFFER_INPUT);

    void **both = support_random_inputs(a, plan->program, 1), **apart = support_blank_outputs(a, plan->program);
    cr_assert(executor_run(e, (const void *const *)both, apart, NULL));
    cr_assert(executor_run(e, (const void *const *)both, both, NULL));
    cr_assert(memcmp(both[0], apart[0], (size_t)buffer_bytes(plan->program->outputs[0]->array)) == 0);
    cr_assert_not(executor_run(e, (const void *[]){NULL}, apart, NULL));
    executor_free(e);
}

Test(executor, refuses_what_memory_cannot_hold)
{
    machine m = support_machine(NULL);
    m.memory_bytes = 1 << 20;
    const char *const sources[] = {"size i, j = 1024; Big[i,j] = x[i] * x[j]",
                                   "size i, j, k = 1024; Big[i,j] = x[i] * x[j] * z[k]; y[i] = Big[i,j] * Big[j,i]"};
    for (int s = 0; s < 2; s++) {
        hbltile_diag diag;
        cr_assert_null(executor_make(a, support_parse(a, sources[s], DTYPE_F64), &m, NULL, &diag));
        cr_assert(diag.status == HBLTILE_NO_MEMORY && strstr(diag.message, "'Big', of 8 MiB"), "%s", diag.message);
    }
    cr_assert(support_count_files("cache") == 0, "nothing is compiled for it");
}

Test(executor, is_right_without_a_working_compiler)
{
    const char *const commands[][2] = {{"no-such-compiler", "found no C compiler 'no-such-compiler'"},
                                       {"false", "'false' failed"},
                                       {"true", "'true' failed"},
                                       {"cc --no-such-option", "--no-such-option"}};
    for (size_t c = 0; c < sizeof commands / sizeof *commands; c++) {
        setenv("CC", commands[c][0], 1);
        executor *e = make("size i, j = 2; y[i] = A[i,j]", DTYPE_F64, (plan_options){.compile = COMPILE_ALWAYS});
        cr_assert(executor_notice(e) && strstr(executor_notice(e), commands[c][1]), "%s", executor_notice(e));
        double y[2];
        cr_assert(executor_run(e, (const void *[]){(double[]){1, 2, 3, 4}}, (void *[]){y}, NULL));
        cr_assert(y[0] == 3 && y[1] == 7);
        executor_free(e);
    }
    cr_assert(support_count_files("cache/kernels-1") == 0);
}

/* In f32, adding ones stalls at 2^24. */
Test(executor, long_f32_sums_do_not_stall)
{
    const char *source = "size i, j = 4500; size k = 2; s[k] = x[i] * x[j] * x[k]";
    schedule_loop loops[] = {{.along = affine_of_loop(1), .step = 1}, {.along = affine_of_loop(2), .step = 100}};
    const schedule tiled = {.loop_count = 2, .loops = loops, .leaf_depth = 2};
    float x[4500], s[2];
    for (int i = 0; i < 4500; i++)
        x[i] = 1;
    for (int own = 0; own < 2; own++) {
        const schedule *schedules[] = {own ? &tiled : NULL};
        executor *e = make(arena_format(a, "array x[4500]; %s", source), DTYPE_F32,
                           (plan_options){.threads = 1, .schedules = schedules});
        cr_assert(!executor_notice(e) && executor_run(e, (const void *[]){x}, (void *[]){s}, NULL));
        cr_assert(fabs(s[1] / (4500.0 * 4500) - 1) < 1e-5, "%g", s[1]);
        executor_free(e);
    }
}
