/* A device's kernels against the reference. Each seed plans for a GPU of its own. */
#include "base/random.h"
#include "exec/device/device.h"
#include "support/evaluate.h"
#include "support/guarded.h"
#include "support/listing.h"
#include "support/passes.h"
#include "support/random_program.h"
#include "support/scratch.h"
#include "tiler/device/staged_tile.h"

#include <criterion/criterion.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

TestSuite(device_kernels, .init = support_scratch_enter, .fini = support_scratch_leave, .timeout = 3600);

static arena *const a = &support_arena;

/* With few cores, small nests get the large tiles; with many, their sums are split. A slow clock hides the launches. */
static gpu random_gpu(uint64_t seed)
{
    gpu g = gpu_default;
    g.cores = INT64_C(1) << 2 * random_between(&seed, 0, 3);
    g.block_threads = 1024 >> 2 * random_between(&seed, 0, 3);
    g.shared_bytes = 4 << 10 << 2 * random_between(&seed, 0, 3);
    g.hertz /= INT64_C(1) << 5 * random_between(&seed, 0, 2);
    g.async_copies = random_between(&seed, 0, 2) > 0;
    return g;
}

static machine machine_for(gpu asked)
{
    const gpu g = device_description(support_device(), &asked);
    return gpu_machine(a, &g);
}

static executor *make_on(const program *p, const machine *m, const char *what)
{
    hbltile_diag diag;
    cr_log_info("%s", what); /* --verbose shows it, which places a crash */
    executor *e = executor_make_on_device(a, p, m, &(plan_options){0}, support_device(), NULL, &diag);
    cr_assert(e, "%s, in: %s", diag.message, what);
    cr_assert(!executor_notice(e), "%s, in: %s", executor_notice(e), what);
    return e;
}

static void run(void *e, const void *const *inputs, void *const *outputs)
{
    hbltile_diag diag;
    cr_assert(executor_run(e, inputs, outputs, &diag), "%s", diag.message);
}

/* Gives the plan of the first kernel with a sum, or else of the last; or NULL. */
static const kernel_plan *check(const program *p, gpu g, const char *what)
{
    const machine m = machine_for(g);
    executor *e = make_on(p, &m, what);
    support_check_runner(p, run, e, what);
    const program_plan *plan = executor_plan(e);
    const kernel_plan *first = NULL;
    for (int s = plan->step_count - 1; s >= 0; s--)
        first = plan->steps[s].kernel && (!first || plan->steps[s].kernel->shape->sum_loops) ? plan->steps[s].kernel
                                                                                             : first;
    executor_free(e);
    return first;
}

static void check_random(random_case (*make)(arena *, uint64_t, int64_t), int usual)
{
    const seed_range seeds = support_seeds(usual);
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        const random_case c = make(a, seed, 1 << 19);
        check(c.program, random_gpu(seed), c.description);
    }
}

Test(device_kernels, random_nests)
{
    check_random(support_random_nest, 10);
}

Test(device_kernels, random_domains_and_semirings)
{
    check_random(support_random_domain, 8);
}

static int count_groups(const program *p, const machine *m)
{
    program_plan plan;
    cr_assert(program_plan_make(a, p, m, NULL, &plan, NULL));
    int count = 0;
    for (int s = 0; s < plan.step_count; s++)
        count += plan.steps[s].kind == STEP_GROUP;
    return count;
}

/* Its memory is so slow that it pays to fuse tiny programs. */
Test(device_kernels, random_groups)
{
    const seed_range seeds = support_seeds(6);
    uint64_t fused = 0;
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        uint64_t state = seed;
        const char *source = support_random_chain(a, &state);
        const program *p = support_expand(a, source, seed % 3 ? DTYPE_F32 : DTYPE_F64);
        p = seed % 2 ? support_optimize(a, p, (optimize_options){0}) : p;

        gpu g = random_gpu(seed);
        g.cores = 2;
        g.shared_bytes = g.l2_bytes = 4 << 10;
        g.bytes_per_second = g.hertz / 1000;
        const machine m = machine_for(g);
        if (count_groups(p, &m)) {
            check(p, g, source);
            fused++;
        }
    }
    cr_expect(seeds.end - seeds.first < 6 || 3 * fused >= seeds.end - seeds.first);
}

static gpu with_cores(int cores)
{
    gpu g = gpu_default;
    g.cores = cores;
    g.hertz /= 1000;
    return g;
}

static const kernel_plan *check_text(const char *source, int cores)
{
    return check(support_parse(a, source, DTYPE_F32), with_cores(cores), source);
}

Test(device_kernels, each_mechanism_is_reached)
{
    const kernel_plan *k = check_text("size i = 130; size j = 252; size k = 68; C[i,j] = A[i,k] * B[k,j]", 1);
    cr_expect(k->block.staged == 6 && block_stages(k, &k->block) > 1 && block_accumulators(&k->block) >= 16);
    cr_expect_eq(block_staged_tile(k, &k->block, 2).width, 4);

    k = check_text("size i, j = 182; size k = 2500; array A[i,k] pad 0; C[i,j] = A[i,k-1] * B[k,j]; D[i,j] = "
                   "abs(C[i,j]); output D",
                   132);
    cr_expect(k->block.splits > 1 && k->shape->nest->epilogue);

    k = check_text("size i = 3; size j = 9000; y[i] = A[i,j]^2", 4);
    cr_expect(k->block.threads[BUNDLE_SUM] > 1 && k->block.run[BUNDLE_SUM] == 4);

    k = check_text("size i = 200; size j = 333; T[j,i] = A[i,j] + B[j,i]", 1);
    cr_expect_eq(k->block.staged, 2);

    k = check_text("size p, q = 9; size r, s = 5; size c, k = 8; array X[30,30,c] pad 0; X[3*p+r-1,3*q+s-2,c] = "
                   "Y[p,q,k] * W[r,s,c,k]",
                   1);
    cr_expect_gt(k->shape->tiling->box_count, 1);
}

/* In each, two arrays are contiguous along different loops of one bundle. Some extents leave squares half empty. */
Test(device_kernels, woven_bundles)
{
    static const struct {
        const char *source;
        bundle_kind kind;
    } cases[] = {{"size i, j = 64; size e = 20; size f = 18; C[i,j] = A[f,i,e] * B[e,j,f]", BUNDLE_SUM},
                 {"size a = 36; size b = 44; size c, d = 16; C[c,b,a] = A[a,d,b] * B[c,d]", BUNDLE_COLUMN},
                 {"size a, b = 31; size c, d = 16; C[c,b,a] min= A[a,d,b] + B[c,d]", BUNDLE_COLUMN}};
    for (size_t c = 0; c < sizeof cases / sizeof *cases; c++)
        cr_expect(check_text(cases[c].source, 1)->block.weave[cases[c].kind], "%s", cases[c].source);
}

static const kernel_plan *check_widened(const char *source)
{
    const program *p = support_parse(a, source, DTYPE_F32);
    return check(support_passes(a, p, PASS_ACCUMULATORS, PASS_ACCUMULATORS, (pipeline_options){0}), with_cores(1),
                 source);
}

/* The sums are exact, so their order cannot change how they round. */
Test(device_kernels, a_sum_is_rounded_to_a_half_as_it_is_stored)
{
    const kernel_plan *k = check_widened("size i, j = 184; size k = 300; array A[i,k] f16; array C[i,j] bf16\n"
                                         "A[i,k] = round(9 * X[i,k]); C[i,j] = A[i,k] * A[j,k]; output C");
    cr_expect(k->shape->nest->epilogue && k->shape->operands[0].type == DTYPE_BF16);
}

Test(device_kernels, only_a_base_of_the_identity_is_dropped)
{
    cr_expect_not(check_text("size i, j = 40; m[i] = -inf; m[i] max= X[i,j]; output m", 1)->shape->nest->accumulates);
    cr_expect(check_text("size i, j = 40; m[i] = 0.9; m[i] max= X[i,j]; output m", 1)->shape->nest->accumulates);
    check_text("size i, j = 40; m[i] = inf; m[i] min= X[i,j] where j < i; output m", 1);
}

/* Not every tile can go straight to shared memory: one that is transposed on the way waits in registers. */
Test(device_kernels, pipelines_of_direct_copies)
{
    const char *source = "size i, j = 128; size k = 256; array A[k,i] pad 0; C[i,j] = A[k-5,i] * B[k,j]";
    gpu g = with_cores(64);
    g.memory_bytes = 1 << 20; /* too little to split the sum */
    const kernel_plan *k = check(support_parse(a, source, DTYPE_F32), g, source);
    cr_expect(block_staged_tile(k, &k->block, 1).is_direct && block_depth(k, &k->block) == 3);
    k = check_text("size i, j = 64; size k = 200; array A[i,k] pad 2; C[i,j] = A[i-1,k] * B[k,j]", 1);
    cr_expect(!block_staged_tile(k, &k->block, 1).is_direct && block_staged_tile(k, &k->block, 2).is_direct);
}

/* The last band of rows is short. */
Test(device_kernels, tiles_in_bands)
{
    const char *source = "size i = 150; size j = 300; size k = 8; C[i,j] = A[i,k] * B[k,j]";
    gpu g = with_cores(1);
    g.block_threads = 1;
    const kernel_plan *k = check(support_parse(a, source, DTYPE_F32), g, source);
    cr_expect(k->block.staged && block_tiles(k, &k->block, BUNDLE_COLUMN) > 16 &&
              block_tiles(k, &k->block, BUNDLE_ROW) > 16 && block_tiles(k, &k->block, BUNDLE_ROW) % 16);
}

Test(device_kernels, the_tables_of_the_most_residues_fit_in_constant_memory)
{
    const char *source = "size p, q = 3; size r, s = 70; size c = 2; array X[190,190,c] pad 0\n"
                         "X[64*p+r-3,64*q+s-2,c] = Y[p,q] * W[r,s,c]";
    const machine m = gpu_machine(a, &gpu_default);
    program_plan plan;
    cr_assert(program_plan_make(a, support_parse(a, source, DTYPE_F32), &m, NULL, &plan, NULL));
    int64_t boxes = 0, words = 0;
    for (const plan_step *step = plan.steps; step < plan.steps + plan.step_count; step++) {
        if (!step->kernel)
            continue;
        c_file file = {.helpers.arena = a, .functions.arena = a};
        plan_step_write_device(&file, step, "kernel");
        const char *table = strstr(text_string(&file.functions), "HBL_TABLE");
        boxes += step->kernel->shape->tiling->box_count;
        words += table ? strtol(strchr(table, '[') + 1, NULL, 10) : 0;
    }
    cr_expect(boxes == 4096 && words == boxes);
}

/* A staged 0 stands for the padding, and for the points that the `where` rules out. */
Test(device_kernels, an_infinity_beside_a_term_that_does_not_count_gives_no_nan)
{
    const char *source = "size i, j, k = 64; array A[i,k] pad 0; C[i,j] = A[i,k-2] * B[k,j] where k <= i";
    const program *p = support_parse(a, source, DTYPE_F32);
    void **inputs = support_random_inputs(a, p, 1), **outputs = support_blank_outputs(a, p);
    float *b = inputs[support_input(p, "B")];
    b[5] = b[40 * 64 + 9] = INFINITY;

    const gpu g = with_cores(1);
    const machine m = machine_for(g);
    executor *e = make_on(p, &m, source);
    cr_assert(executor_plan(e)->steps[0].kernel->block.staged);
    run(e, (const void *const *)inputs, outputs);
    support_assert_outputs(p, outputs, support_evaluate(a, p, inputs), source);
    executor_free(e);
}

/* In f32, adding ones stalls at 2^24. This GPU has one thread, and no room to split a sum. */
Test(device_kernels, long_f32_sums_do_not_stall)
{
    const char *source = "size i, j = 4500; array x[4500]; s = x[i] * x[j]";
    float x[4500], s;
    for (int i = 0; i < 4500; i++)
        x[i] = 1;
    gpu g = with_cores(1);
    g.block_threads = 1;
    g.memory_bytes = 1 << 20;
    const machine m = machine_for(g);
    executor *e = make_on(support_parse(a, source, DTYPE_F32), &m, source);
    run(e, (const void *[]){x}, (void *[]){&s});
    cr_expect(fabs(s / (4500.0 * 4500) - 1) < 1e-6, "%g", s);
    executor_free(e);
}

Test(device_kernels, functions_and_stored_types)
{
    check_text("size i = 70; array h[i] f16; array b[i] bf16; array n[i] i8; array t[i] bool; array w[i] f64\n"
               "h[i] = erf(x[i]) + sigmoid(x[i]) * softplus(x[i]) + atan2(x[i], 2) + abs(x[i])^x[i] + abs(x[i])^1.5\n"
               "b[i] = w[i] + floor(9 * x[i]) + round(7 * x[i]); n[i] = 300 * x[i]; t[i] = (x[i] > 0)\n"
               "y[i] = when(t[i], b[i]) + n[i] + tan(x[i]) + sinh(x[i]) * cosh(x[i]) + expm1(x[i]) + log1p(x[i]^2)\n"
               "array q[i] i32; q[i] = n[i] * n[i] - max(n[i], 3); output y, q, b, h",
               1);
}

Test(device_kernels, integer_sums_are_exact)
{
    check_text("size i, j = 40; size k = 70; array A[i,k] i8; array B[k,j] i16; array C[i,j] i32; array s[i] i64\n"
               "A[i,k] = 127 * X[i,k]; B[k,j] = 30000 * Y[k,j]; C[i,j] = A[i,k] * B[k,j]; s[i] = -C[i,j] * C[i,j]; "
               "output C, s",
               1);
}
