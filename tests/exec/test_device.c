/* The stepper on a device against the reference. */
#include "exec/device/device.h"
#include "support/evaluate.h"
#include "support/guarded.h"
#include "support/listing.h"
#include "support/passes.h"
#include "support/random_blocks.h"
#include "support/random_program.h"
#include "support/scratch.h"

#include <criterion/criterion.h>
#include <stdlib.h>

static void enter(void)
{
    support_scratch_enter();
    setenv("POCL_WORK_GROUP_SPECIALIZATION", "0", 0); /* else PoCL compiles each kernel twice */
}

TestSuite(device, .init = enter, .fini = support_scratch_leave, .timeout = 3600);

static arena *const a = &support_arena;

/* PoCL takes a fifth of a second for a kernel, and the programs of seed 0 have a hundred. */
enum { FIRST_SEED = 1 };

static void run(void *e, const void *const *inputs, void *const *outputs)
{
    hbltile_diag diag;
    cr_assert(executor_run(e, inputs, outputs, &diag), "%s", diag.message);
}

static void check(const program *p, int snapshots, const char *what)
{
    hbltile_diag diag;
    const device *d = support_device();
    const gpu description = device_description(d, NULL);
    const machine m = gpu_machine(a, &description);
    executor *e = executor_make_on_device(a, p, &m, &(plan_options){.snapshots = snapshots}, d, NULL, &diag);
    cr_assert(e, "%s, in: %s", diag.message, what);
    support_check_runner(p, run, e, what);
    executor_free(e);
}

Test(device, random_blocks)
{
    const seed_range seeds = support_seeds(2);
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        const random_blocks made = support_random_blocks(a, FIRST_SEED + seed);
        check(seed % 2 ? made.bypassed : made.looped, 0, made.source);
    }
}

Test(device, adjoints_of_random_blocks)
{
    const seed_range seeds = support_seeds(1);
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        const char *source =
            arena_format(a, "%s\nd = vjp(y, x, U); output d", support_random_function(a, FIRST_SEED + seed).looped);
        check(support_optimize(a, support_expand(a, source, DTYPE_F64), (optimize_options){0}), 1 + (int)(seed % 3),
              source);
    }
}

/* Kernels load 16 bytes at a time, which faults on a GPU if the address is not a multiple of that. */
Test(device, only_aligned_windows_are_views)
{
    const machine m = gpu_machine(a, &gpu_default);
    static const struct {
        int length, shift;
        bool is_view;
    } cases[] = {{32, 0, true}, {32, 4, true}, {32, 1, false}, {33, 0, false}, {7, 1, true}};
    for (size_t c = 0; c < sizeof cases / sizeof *cases; c++) {
        const char *source = arena_format(a, "size t = 3; size i = %d; for t { u[i] = sin(u[i] + x[%d*t+i+%d]) }",
                                          cases[c].length, cases[c].length, cases[c].shift);
        program_plan plan;
        cr_assert(program_plan_make(a, support_parse(a, source, DTYPE_F32), &m, NULL, &plan, NULL));
        bool has_view = false;
        for (const plan_step *step = plan.steps; step < plan.steps + plan.step_count; step++)
            has_view |= step->kind == STEP_VIEW;
        cr_expect_eq(has_view, cases[c].is_view, "%s", source);
    }
}

Test(device, a_description_stays_within_the_real_limits)
{
    device d = {.description = gpu_default};
    d.description.block_threads = 1024;
    d.description.shared_bytes = 1 << 20;
    gpu g = device_description(&d, NULL);
    cr_expect(g.block_threads == 1024 && g.shared_bytes == 1 << 20);
    g = gpu_through_opencl(g);
    cr_expect(g.block_threads == 256 && g.shared_bytes == 48 << 10 && !g.async_copies);

    d.description.block_threads = 100;
    d.description.shared_bytes = 32 << 10;
    d.description.memory_bytes = 1 << 30;
    d.description.f64_lanes = 0;
    g = device_description(&d, gpu_named("a100"));
    cr_expect(g.cores == 108 && g.block_threads == 64 && g.shared_bytes == 32 << 10);
    cr_expect(g.memory_bytes == 1 << 30 && g.f64_lanes == 0);
}
