/* What a host program can rely on: its limits on threads, its signals and its stack. */
#include "hbltile.h"
#include "machine/threads.h"
#include "support/scratch.h"

#include <criterion/criterion.h>
#include <omp.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

enum { SIDE = 256, SMALL_STACK_BYTES = 128 << 10 };

static hbltile_program *program;
static hbltile_kernel *kernel;
static hbltile_diag diag;

static void enter(void)
{
    support_scratch_enter();
    unsetenv("OMP_NUM_THREADS");
}

static void leave(void)
{
    hbltile_kernel_free(kernel);
    hbltile_program_free(program);
    support_scratch_leave();
}

TestSuite(guest, .init = enter, .fini = leave, .timeout = 120);

static bool compile(const char *source)
{
    return !hbltile_program_parse(&program, source, strlen(source), NULL, &diag) &&
           !hbltile_kernel_compile(&kernel, program, NULL, &diag);
}

static void compile_product(void)
{
    cr_assert(compile(arena_format(&support_arena, "size i, j, k = %d; C[i,j] = A[i,k] * A[k,j]", SIDE)), "%s",
              diag.message);
    cr_assert_null(hbltile_kernel_notice(kernel), "%s", hbltile_kernel_notice(kernel));
}

static void run_product(void)
{
    static double a[SIDE * SIDE], c[SIDE * SIDE];
    for (int e = 0; e < SIDE * SIDE; e++) {
        a[e] = 1;
        c[e] = 0;
    }
    cr_assert_not(hbltile_kernel_run(kernel, (const void *[]){a}, (void *[]){c}, &diag), "%s", diag.message);

    int wrong = 0;
    for (int e = 0; e < SIDE * SIDE; e++)
        wrong += c[e] != SIDE;
    cr_assert_eq(wrong, 0);
}

Test(guest, threads_follow_the_option_then_the_host_then_the_cores)
{
    const int processors = omp_get_num_procs();
    omp_set_num_threads(processors + 7);
    cr_expect_eq(threads_now(threads_rule(0, 2)), 2);
    setenv("OMP_NUM_THREADS", "1", 1);
    cr_expect_eq(threads_now(threads_rule(0, 2)), processors + 7, "a later call overrides the variable");
    cr_expect_eq(threads_now(threads_rule(3, 2)), 3);

    unsetenv("OMP_NUM_THREADS");
    omp_set_num_threads(1);
    cr_expect_eq(threads_now(threads_rule(0, processors)), 1);
    cr_expect_eq(threads_available(), 1);
}

Test(guest, a_call_in_a_parallel_region_gets_one_thread)
{
    int most = 0;
    omp_set_max_active_levels(1);
#pragma omp parallel num_threads(2) reduction(max : most)
    most = threads_now(threads_rule(4, 4)) * threads_now(threads_rule(0, 4));
    cr_expect_eq(most, 1);
}

Test(guest, a_kernel_follows_the_limit_at_each_run)
{
    const int before = support_count_files("/proc/self/task");
    hbltile_set_max_threads(2);
    compile_product();
    hbltile_set_max_threads(1);
    run_product();
    cr_expect_eq(support_count_files("/proc/self/task"), before);
    cr_expect_eq(hbltile_max_threads(), 1);

    hbltile_set_max_threads(2);
    run_product();
    cr_expect_eq(support_count_files("/proc/self/task"), before + threads_available() - 1);
}

/* The mask of ignored signals is in hexadecimal, and SIGCHLD is its bit 16. */
Test(guest, the_host_may_ignore_its_children)
{
    static const char script[] =
        "BEGIN { while (getline < \"/proc/self/status\") if (/^SigIgn.*[13579bdf]....$/) exit 1\n"
        "        for (k = 1; k < ARGC; k++) words = words \" \" ARGV[k]\n"
        "        exit system(\"cc\" words) }\n";
    support_write_file("careful.awk", script, strlen(script));
    setenv("CC", "awk -f careful.awk --", 1);
    signal(SIGCHLD, SIG_IGN);
    compile_product();
    run_product();
    cr_expect(signal(SIGCHLD, SIG_DFL) == SIG_IGN);
}

static void *use_deep_program(void *result)
{
    enum { DEPTH = 2000 };
    char *source = ARENA_NEW(&support_arena, char, 2 * DEPTH + 100), *end = stpcpy(source, "y = x");
    for (int k = 0; k < DEPTH; k++)
        end = stpcpy(end, "/1");
    stpcpy(end, "; g = grad(y, x); output g");

    char *json = NULL;
    const bool done = compile(source) && !hbltile_show(&json, program, NULL, &diag) &&
                      !hbltile_kernel_run(kernel, (const void *[]){&(double){3}}, &result, &diag);
    hbltile_free(json);
    return done ? result : NULL;
}

Test(guest, a_deep_program_needs_no_large_stack)
{
    pthread_attr_t attributes;
    pthread_t thread;
    double gradient = 0;
    void *done = NULL;
    cr_assert(!pthread_attr_init(&attributes) && !pthread_attr_setstacksize(&attributes, SMALL_STACK_BYTES));
    cr_assert(!pthread_create(&thread, &attributes, use_deep_program, &gradient) && !pthread_join(thread, &done));
    pthread_attr_destroy(&attributes);
    cr_assert(done && gradient == 1, "%s", diag.message);
}
