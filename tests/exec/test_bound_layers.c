/* Programs with constant weights, as `bind` runs them, against the reference on the program as written. */
#include "base/random.h"
#include "base/text.h"
#include "exec/constants.h"
#include "support/evaluate.h"
#include "support/guarded.h"
#include "support/passes.h"
#include "support/random_program.h"
#include "support/scratch.h"
#include "tiler/kernel/kernel_choice.h"

#include <criterion/criterion.h>

TestSuite(bound_layers, .init = support_scratch_enter, .fini = support_scratch_leave, .timeout = 3600);

static machine planned;

static bool find_planned(arena *a, machine *m, hbltile_diag *diag)
{
    (void)a;
    (void)diag;
    *m = planned;
    return true;
}

/* A plan near the usual one, as tuning might record it. */
static void choose_nearby(kernel_plan *k)
{
    kernel_choose_first(k);
    uint64_t seed = (uint64_t)nest_box_points(k->shape->nest);
    for (int change = 0; change < 3; change++) {
        kernel_plan varied = *k;
        if (kernel_plan_vary(&varied, &seed))
            *k = varied;
    }
}

typedef struct {
    const program *program; /* as written; its inputs are constant but for X */
    plan_options options;
    bool skips, finishes;
} binding;

static void run_bound(void *context, const void *const *inputs, void *const *outputs)
{
    static const memory_planner planner = {.find_machine = find_planned};
    binding *b = context;
    const program *p = b->program;
    arena a = {0};
    bool *is_constant = ARENA_NEW(&a, bool, p->input_count);
    const void **given = NULL, **all = NULL;
    int given_count = 0, count = 0;
    for (int i = 0; i < p->input_count; i++) {
        *ARENA_PUSH(&a, all, count) = inputs[i];
        is_constant[i] = i != support_input(p, "X");
        if (is_constant[i])
            *ARENA_PUSH(&a, given, given_count) = inputs[i];
    }

    const pipeline_options passes = {.constant_inputs = is_constant,
                                     .fitting = {.planner = &planner, .threads = b->options.threads}};
    const stages split = stages_split(&a, support_passes(&a, p, 0, PASS_PANELS, passes), is_constant, STAGES_BIND);
    const machine real = support_machine(NULL);
    constants held;
    hbltile_diag diag;
    cr_assert(constants_derive(&a, &a, &held, &split, given, &real, &(plan_options){.compile = COMPILE_NEVER}, &diag));
    for (int k = 0; k < held.count; k++)
        *ARENA_PUSH(&a, all, count) = constants_data(&held, k);

    executor *e = executor_make(&a, split.second, &planned, &b->options, &diag);
    cr_assert(e && !executor_notice(e), "%s", e ? executor_notice(e) : diag.message);
    cr_assert(executor_run(e, all, outputs, &diag), "%s", diag.message);

    const program_plan *plan = executor_plan(e);
    for (const plan_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        b->skips |= step->kernel && kernel_skips_zeros(step->kernel);
        b->finishes |= step->kernel && kernel_finishes_in_registers(step->kernel);
    }
    executor_free(e);
    constants_release(&held);
    arena_free(&a);
}

/* A few activations are NaN or infinite, and if it is hostile a few weights. `lanes` are those of the machine. */
static const char *random_layer(arena *a, uint64_t seed, int lanes, bool is_rectified, bool is_hostile)
{
    static const char *const windows[] = {"p+r-1,c", "p,c", "2*p+r-2,c", "p,c+r-1"};
    static const char *const endings[] = {"min(max(Y[p,k] + b[k], 0), 6)", "max(0, b[k] - Y[p,k]) + A[p,0]", "Y[p,k]",
                                          "sigmoid(Y[p,k]) * b[k]", "max(Y[p,k], 0) * U[k,j]"};
    const int window = (int)((seed + seed / 4) % 4), ending = (int)(seed % 5);
    const int channels = seed % 8 == 1 ? KERNEL_MARKED_STEPS : (int)random_between(&seed, 48, 140);
    const int panels = (int)random_between(&seed, 1, 2);
    const int64_t rows = is_rectified ? random_between(&seed, 193, 215) / panels : random_between(&seed, 3, 150);
    const int64_t columns =
        is_rectified ? random_between(&seed, 8, 9) * panels * lanes : random_between(&seed, 20, 200);

    text t = {.arena = a};
    text_add(&t, "size p = %d; size h = %d; size k = %d; size c = %d; size r = 3; size j = 40; array A[h,c] pad 0\n",
             (int)rows, (int)(window == 2 ? 2 * rows - 1 : rows), (int)columns, channels);
    text_add(&t, "A[h,c] = max(X[h,c] / (X[h,c] < 0.9996) + 0 * sqrt(X[h,c] + 0.9996), %s)\n",
             is_rectified ? "0" : "-0.5");
    const char *weight = window == 1 ? "[k,c]" : "[k,c,r]";
    text_add(&t, "V%s = W%s / (W%s > %s)\n", weight, weight, weight, is_hostile ? "-0.999" : "-2");
    text_add(&t, "Y[p,k] = A[%s] * V%s; Z[p,%s] = %s; output Z", windows[window], weight, ending == 4 ? "j" : "k",
             endings[ending]);
    return text_string(&t);
}

/* Of the usual seeds, the first two skip zeros, the second in one block that ends in its epilogue. The third must not,
 * and the last has no rectifier. */
Test(bound_layers, agree_with_the_reference)
{
    const seed_range seeds = support_seeds(4);
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        arena a = {0};
        planned = seed % 3 == 1 ? support_wide_machine() : support_machine(seed % 7 == 6 ? "baseline" : NULL);
        planned.caches[0].bytes = 48 << 10; /* which holds a block of the widest panels */
        const dtype type = seed % 7 % 2 ? DTYPE_F64 : DTYPE_F32;
        const int lanes = planned.vector.bytes / dtype_bytes(type);
        const char *source = random_layer(&a, seed, lanes, seed % 4 != 3, seed % 8 == 2);

        binding b = {.program = support_parse(&a, source, type),
                     .options = {.threads = 1 + (int)((seed + seed / 3 + 1) % 3), .compile = COMPILE_ALWAYS}};
        b.options.choose = seed / 8 % 2 ? choose_nearby : NULL;
        const char *what = arena_format(&a, "seed %d: %s", (int)seed, source);
        support_check_runner(b.program, run_bound, &b, what);
        if (seed < 4)
            cr_expect(b.skips == (seed < 2) && (b.finishes || seed != 1), "%s", what);
        arena_free(&a);
    }
}
