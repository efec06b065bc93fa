#include "codegen/c/name.h"
#include "codegen/c/print.h"
#include "exec/emit/emit.h"
#include "loopnest/timeline.h"
#include "opt/claims.h"
#include "opt/factor_sharing.h"
#include "opt/memory/slicing.h"
#include "support/evaluate.h"
#include "support/guarded.h"
#include "support/listing.h"
#include "support/random_blocks.h"
#include "support/random_program.h"
#include "support/random_time_loop.h"
#include "support/scratch.h"

#include <criterion/criterion.h>
#include <dlfcn.h>
#include <float.h>
#include <math.h>
#include <omp.h>
#include <stdlib.h>
#include <string.h>

TestSuite(emit, .init = support_scratch_enter, .fini = support_scratch_leave, .timeout = 3600);

static arena *const a = &support_arena;

enum { MAX_PARAMETERS = 16 };

typedef struct {
    const program *program;
    int (*const *call)(void **);
} emitted;

/* Passes the arrays as the manual says: outputs, then the inputs that are not updated in place. */
static void run_emitted(void *context, const void *const *inputs, void *const *outputs)
{
    const emitted *e = context;
    const program *p = e->program;
    void *arguments[MAX_PARAMETERS];
    bool updated[MAX_PARAMETERS] = {0};
    int count = 0;
    for (int o = 0; o < p->output_count; o++) {
        int i = program_updated_input(p, o);
        arguments[count++] = outputs[o];
        if (i >= 0) {
            memcpy(outputs[o], inputs[i], (size_t)buffer_bytes(p->outputs[o]->array));
            updated[i] = true;
        }
    }
    for (int i = 0; i < p->input_count; i++)
        if (!updated[i])
            arguments[count++] = (void *)inputs[i];
    cr_assert((*e->call)(arguments) == 0);
}

/* Builds the file with one more flag, and runs it on several numbers of threads. Gives the source. */
static const char *check_emitted_for(machine m, const program *p, const plan_options *options, const char *flag,
                                     const char *what)
{
    static int builds;
    hbltile_diag diag;
    const char *source = emit_program(a, p, &m, options, "NAN", &diag); /* a macro of math.h, and still a name */
    cr_assert(source, "%s, in: %s", diag.message, what);
    int count = p->input_count;
    for (int o = 0; o < p->output_count; o++)
        count += program_updated_input(p, o) < 0;
    text file = {.arena = a};
    text_add(&file, "%sstatic int hbl_call(void **x) { return NAN(x[0]", source);
    for (int k = 1; k < count; k++)
        text_add(&file, ", x[%d]", k);
    text_add(&file, "); }\nint (*const call)(void **) = hbl_call;\n");
    support_write_file("emitted.c", file.bytes, file.length);
    const char *object = arena_format(a, "./%d.so", builds++);
    cr_assert(support_run((const char *[]){"cc", "-O2", "-Wall", "-Werror", "-Wno-psabi", flag, "-shared", "-fPIC",
                                           "-Wl,--no-undefined", "emitted.c", "-lm", "-o", object,
                                           strstr(source, "-llapacke") ? "-llapacke" : NULL, NULL}) == 0,
              "%s", what);
    void *library = dlopen(object, RTLD_NOW | RTLD_NODELETE);
    cr_assert(library, "%s", dlerror());
    emitted e = {p, dlsym(library, "call")};
    static const int thread_counts[] = {1, 3, 17};
    for (size_t t = 0; t < sizeof thread_counts / sizeof *thread_counts; t++) {
        omp_set_num_threads(thread_counts[t]);
        support_check_runner(p, run_emitted, &e, what);
    }
    dlclose(library);
    return source;
}

static const char *check_emitted(const program *p, const plan_options *options, const char *flag, const char *what)
{
    return check_emitted_for(support_machine(NULL), p, options, flag, what);
}

Test(emit, time_tiles_run_forward_and_back)
{
    const char *text = "size i = 61; size j = 17; size t = 11; array u[i,j] pad 0; u[i,j] = x[i,j]\n"
                       "for t { u[i,j] = sin(u[i-1,j] + u[i+1,j]); u[30,3] += s[t]; R[j,t] = u[9,j] }\n"
                       "f = R[j,t]^2; g = grad(f, x); output g, R";
    const char *source =
        check_emitted_for(support_cramped_machine(a, support_machine(NULL), 0), support_expand(a, text, DTYPE_F64),
                          &(plan_options){.threads = 2, .snapshots = 3}, "-fopenmp", text);
    cr_assert(strstr(source, "hbl_run_time_tile(&"));
}

Test(emit, fused_groups_run_forward_and_back)
{
    const char *text =
        "size h = 3; size q, k = 45; size e, d = 10; S[h,q,k] = Q[h,q,e] * K[h,k,e] where k <= q\n"
        "z[h,q] = exp(S[h,q,k]) where k <= q; O[h,q,d] = exp(S[h,q,k]) * V[h,k,d] / z[h,q] where k <= q\n"
        "f = O[h,q,d]^2; g = grad(f, K); output f, g";
    const machine m = support_cramped_machine(a, support_machine(NULL), 0);
    const program *p = support_expand(a, text, DTYPE_F64);
    const plan_options options = {.threads = 2};
    program_plan plan;
    cr_assert(program_plan_make(a, p, &m, &options, &plan, NULL));
    bool has_group = false;
    for (const plan_step *step = plan.steps; step < plan.steps + plan.step_count; step++)
        has_group |= step->kind == STEP_GROUP;
    cr_assert(has_group);
    check_emitted_for(m, p, &options, "-fopenmp", text);
}

Test(emit, fixed_points_shared_factors_and_slices_run)
{
    const char *source = "size i, j = 6; size n = 5; A[i,j] = W[i,j] + 8 * (value(i) == value(j)); z[i] = 0; "
                         "fixpoint z tol 1e-14 { y[i] = sin(z[i]) + x[i]; z = solve(A, y) }; "
                         "h[n,i] = X[n,i] * z[i]; f = sin(h[n,i]); dX = grad(f, X); dW = grad(f, W)";
    const program *p =
        slicing_apply(a, support_expand(a, source, DTYPE_F64), (slicing_goal){.threads = 1, .most_bytes = 1}).program;
    check_emitted(factor_sharing(a, p), NULL, "-fopenmp", source);
}

Test(emit, given_tolerances_of_any_type_are_found_beside_other_carried_arrays)
{
    const char *source = "size i = 6; array loose bf16; array tiny f16; loose = 0.003; tiny = 1e-6\n"
                         "z[i] = 0; w[i] = 0; v[i] = 0; y[i] = 0\n"
                         "fixpoint z tol loose { old[i] = w[i]; w[i] = 0.3 * w[5-i] + 0.1 * v[5-i] + x[i]\n"
                         "                       v[i] = old[i]; z[i] = w[i] + v[i] }\n"
                         "fixpoint y tol tiny { y[i] = 0.5 * y[i] + z[i] }; output y";
    check_emitted(support_parse(a, source, DTYPE_F64), NULL, "-std=c99", source);
}

Test(emit, kernels_survive_fast_math_and_test_declarations_without_lapack)
{
    const char *source = "size i, j, k = 20; array C[i,j] symmetric(i,j); T[k,j] = exp(9 * A[j,k]); "
                         "C[i,j] = T[k,i] * exp(9 * A[j,k])";
    const program *p = claims_guard(a, support_parse(a, source, DTYPE_F64));
    const char *file = check_emitted(p, NULL, "-ffast-math", source);
    cr_assert(strstr(file, "status = 4") && !strstr(file, "lapacke"));
}

Test(emit, random_nests_build_cleanly_and_run)
{
    seed_range seeds = support_seeds(2);
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        random_case c = support_random_nest(a, seed + 4000000, 1 << 20);
        check_emitted(c.program, NULL, seed % 3 == 1 ? "-std=c99" : "-fopenmp", c.description);
    }
}

static const schedule **first_loops_halved(const program *p)
{
    const timeline t = timeline_of(a, p);
    const schedule **schedules = ARENA_NEW(a, const schedule *, t.count);
    for (int time = 0; time < t.count; time++) {
        const nest *n = event_nest(&t.events[time]);
        if (!n || !n->loop_count)
            continue;
        const schedule_loop halves = {.along = affine_of_loop(0), .step = n->loops[0].extent / 2 + 1};
        const schedule order = {.loop_count = 1, .loops = ARENA_COPY(a, &halves, 1), .leaf_depth = 1};
        schedules[time] = ARENA_COPY(a, &order, 1);
    }
    return schedules;
}

Test(emit, random_statements_build_cleanly_and_run)
{
    seed_range seeds = support_seeds(4);
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        random_case c = support_random_statements(a, seed);
        check_emitted(c.program, &(plan_options){.schedules = seed % 8 == 7 ? NULL : first_loops_halved(c.program)},
                      seed % 2 ? "-std=c99" : "-fopenmp", c.description);
    }
}

Test(emit, random_blocks_build_cleanly_and_run)
{
    seed_range seeds = support_seeds(2);
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        random_blocks made = support_random_blocks(a, seed);
        check_emitted(made.bypassed,
                      &(plan_options){.schedules = seed % 8 == 7 ? NULL : first_loops_halved(made.bypassed)},
                      seed % 2 ? "-std=c99" : "-fopenmp", made.source);
    }
}

Test(emit, windows_and_calls_bring_their_routines)
{
    const char *text = "size t = 3; size i, j = 4; array P[t,i] pad 2; array x[i]; detach x\n"
                       "repeat 5 until x[0] > 1e9 { for t { y[i] = P[t-1,i] + X[t,i]; x[j] = solve(A[i,j], y[i]); "
                       "Z[i,t] = x[i] } }; U, S, V = svd(Z); output U, x";
    check_emitted(support_parse(a, text, DTYPE_F64), NULL, "-fopenmp", text);
}

Test(emit, names_stay_in_comments_and_equal_kernels_are_shared)
{
    const char *text = "size for = 5; int[for] += main[for]; int[for] += NULL[for]";
    const char *source = check_emitted(support_parse(a, text, DTYPE_F32), NULL, "-fopenmp", text);
    cr_assert(strstr(source, "int NAN(float *out0, const float *in0, const float *in2)"));
    cr_assert(strstr(source, "int[5], updated in place") && !strstr(strstr(source, "*/"), "main"));
    cr_assert(strstr(source, "hbl_kernel0") && !strstr(source, "hbl_kernel1"));
}

Test(emit, a_program_without_points_needs_no_kernel)
{
    const char *text = "size i = 3; size k = 0; y[i] = A[i,k]";
    cr_assert_null(strstr(check_emitted(support_parse(a, text, DTYPE_F64), NULL, "-fopenmp", text), "malloc"));
}

Test(emit, clang_finds_nothing_to_warn_of)
{
    if (support_run((const char *[]){"sh", "-c", "command -v clang >/dev/null", NULL}) != 0)
        cr_skip_test("there is no clang");
    machine m = support_machine(NULL);
    const char *source = "size i = 70; size j = 24; array x[3] pad 1; array A[40,15] pad 0; t[j] = x[j+7]\n"
                         "size r = 3; size k = 5; C[i,j] = A[i-1,r] * B[r,j]; D[i,j] = A[i+k-2,r] * F[k,r,j]";
    const char *code = emit_program(a, support_parse(a, source, DTYPE_F32), &m, NULL, "kernel", NULL);
    support_write_file("emitted.c", code, strlen(code));
    cr_assert(
        support_run((const char *[]){"clang", "-Wall", "-Wextra", "-Werror", "-fsyntax-only", "emitted.c", NULL}) == 0);
}

Test(emit, builds_without_warnings_for_narrower_vectors)
{
    machine m = support_machine(NULL);
    const program *p = support_parse(a, "size i = 53; size j = 59; size k = 3; C[i,j] = T[k,j,i] * S[j,i]", DTYPE_F32);
    const char *code = emit_program(a, p, &m, NULL, "kernel", NULL);
    support_write_file("emitted.c", code, strlen(code));
    cr_assert(support_run((const char *[]){"sh", "-c", "cc -O2 -Wall -Werror -c emitted.c 2>notes", NULL}) == 0);
}

Test(emit, refuses_names_that_c_cannot_take)
{
    const char *const bad[] = {"",     "2d",  "a b",  "f(){}",  "größe", "int",
                               "main", "exp", "free", "size_t", "_x",    "hbl_run"};
    const char *const good[] = {"kernel", "conv3x3", "matmul", "my_exp", "out0", "block"};
    for (size_t n = 0; n < sizeof bad / sizeof *bad; n++)
        cr_assert_not(c_name_check(bad[n], NULL), "%s", bad[n]);
    for (size_t n = 0; n < sizeof good / sizeof *good; n++)
        cr_assert(c_name_check(good[n], NULL), "%s", good[n]);
}

Test(emit, numbers_are_written_exactly)
{
    const double numbers[] = {0, -0.0, 3, -0.1, 1e300, 0x1p53, DBL_MAX, DBL_TRUE_MIN, -INFINITY};
    for (size_t n = 0; n < sizeof numbers / sizeof *numbers; n++) {
        double read = strtod(c_number(a, numbers[n]), NULL);
        cr_assert(read == numbers[n] && !signbit(read) == !signbit(numbers[n]), "%a", numbers[n]);
    }
}

Test(emit, reversed_blocks_keep_their_snapshots)
{
    const char *source = "size i = 17000; size t = 7; array u[i] pad 0; u[i] = x[i]; v[i] = 0; n = 0\n"
                         "for t { repeat 9 until n > 2 * value(t) { n += 1; v[3] += u[t] * c[t] }\n"
                         "        u[i] = tanh(u[i-1] + v[i]) }\n"
                         "f = u[i]^2; dx = grad(f, x); dc = grad(f, c); output f, dx, dc";
    check_emitted(support_expand(a, source, DTYPE_F64), &(plan_options){.snapshots = 2}, "-fopenmp", source);
}

Test(emit, adjoints_of_random_blocks_run)
{
    seed_range seeds = support_seeds(1);
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        const char *source =
            arena_format(a, "%sd = vjp(y, x, U); output d, y", support_random_function(a, seed).looped);
        check_emitted(support_expand(a, source, DTYPE_F64), &(plan_options){.snapshots = (int)(seed + 1) % 3}, "-O0",
                      source);
    }
}
