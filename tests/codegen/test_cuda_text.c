/* The kernels' text as CUDA. ptxas must find no shared memory but the launch's, stay within the plan's registers, and
 * spill nothing. */
#include "base/integer.h"
#include "base/random.h"
#include "base/text.h"
#include "cli/shell.h"
#include "exec/plan/program_plan.h"
#include "machine/gpu.h"
#include "support/listing.h"
#include "support/passes.h"
#include "support/random_program.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

SHELL_SUITE(cuda_text);

/* Each architecture takes every second one. */
static const char *const full_size[] = {
    "size i, j, k = 4096; C[i,j] = A[i,k] * B[k,j]",
    "size a, b, c, d, e, f, g = 24; C[a,b,c,d,e,f] = A[a,g,e,d] * B[b,c,g,f]",
    "size i, j, k = 2000; C[i,j] min= A[i,k] + B[k,j]",
    ("size n = 32; size p, q = 28; size r, s = 3; size c, k = 128; array X[n,p,q,c] pad 0\n"
     "Y[n,p,q,k] = max(sum(r, s, c: X[n,p+r-1,q+s-1,c] * W[r,s,c,k]) + b[k], 0); dW = vjp(Y, W, G); output dW"),
    ("size h = 12; size q, k = 1024; size e, d = 64; S[h,q,k] = Q[h,q,e] * K[h,k,e] where k <= q\n"
     "m[h,q] max= S[h,q,k] where k <= q; E[h,q,k] = exp(S[h,q,k] - m[h,q]) where k <= q\n"
     "z[h,q] = E[h,q,k] where k <= q; O[h,q,d] = E[h,q,k] * V[h,k,d] / z[h,q] where k <= q"),
    ("size i = 65536; size j = 768; u[i] = X[i,j] / len(j); v[i] = (X[i,j] - u[i])^2 / len(j)\n"
     "Y[i,j] = (X[i,j] - u[i]) / sqrt(v[i] + 1e-5) * g[j]"),
    "size i = 70000; size j = 50000; T[j,i] = A[i,j]; s = A[i,j]; output T, s",
    "size i, j = 3000; size k = 100; array A[i,k] f64; C[i,j] = A[i,k] * A[j,k] where j <= i",
    "size i, j, k = 4096; array A[i,k] f16; array B[k,j] f16; C[i,j] = A[i,k] * B[k,j]",
    "size i, j, k = 4096; array A[k,i] bf16; array B[j,k] bf16; C[i,j] = A[k,i] * B[j,k]"};

typedef struct {
    device_launch launch;
    const char *source;
} expected_kernel;

typedef struct {
    c_file file;
    int count;
    expected_kernel *kernels;
} kernel_file;

static void add_program(kernel_file *k, const program *p, const gpu *g, const char *source)
{
    arena *a = &shell_arena;
    const machine m = gpu_machine(a, g);
    program_plan plan;
    hbltile_diag diag;
    cr_assert(program_plan_make(a, p, &m, NULL, &plan, &diag), "%s, in: %s", diag.message, source);
    for (const plan_step *step = plan.steps; step < plan.steps + plan.step_count; step++) {
        if (step->kind != STEP_TUNED && step->kind != STEP_GROUP)
            continue;
        const device_code code = plan_step_write_device(&k->file, step, arena_format(a, "kernel%d", k->count));
        for (const device_launch *l = code.launches; l < code.launches + code.launch_count; l++) {
            cr_expect(l->shared_bytes <= g->shared_bytes && l->threads <= g->block_threads, "%s", source);
            cr_expect(l->blocks >= 1 && l->blocks <= INT32_MAX && l->registers > 0 &&
                          INT64_C(4) * l->registers * l->threads <= g->register_bytes,
                      "%s", source);
            *ARENA_PUSH(a, k->kernels, k->count) = (expected_kernel){*l, source};
        }
    }
}

/* The number that stands right before these words, or 0 if the report lacks them. */
static long number_before(const char *report, const char *words)
{
    const char *at = strstr(report, words);
    while (at && at[-1] != ' ')
        at--;
    return at ? strtol(at, NULL, 10) : 0;
}

static void check_report(const char *all, const expected_kernel *k)
{
    const char *name = k->launch.name;
    const char *start = strstr(all, arena_format(&shell_arena, "entry function '_Z%zu%sP", strlen(name), name));
    cr_assert(start, "no %s in:\n%.2000s", name, all);
    const char *used = strstr(start, "Used ");
    const char *report = arena_format(&shell_arena, "%.*s", (int)(strchr(used, '\n') - start), start);

    cr_log_info("%ld of %d registers: %s", number_before(report, " registers"), k->launch.registers, k->source);
    cr_expect(number_before(report, " registers") <= k->launch.registers, "%s\nin: %s", report, k->source);
    cr_expect(!number_before(report, " bytes smem"), "%s\nin: %s", report, k->source);
    cr_expect(!number_before(report, " bytes spill stores"), "%s\nin: %s", report, k->source);
}

static void check_architecture(const char *architecture, const char *gpu_name, uint64_t offset)
{
    if (!*shell_output("command -v nvcc || true"))
        cr_skip_test("nvcc is not installed");
    arena *a = &shell_arena;
    const gpu *g = gpu_named(gpu_name);
    kernel_file k = {.file = {.helpers.arena = a, .functions.arena = a}};
    for (size_t n = offset; n < sizeof full_size / sizeof *full_size; n += 2)
        add_program(&k, support_optimize(a, support_expand(a, full_size[n], DTYPE_F32), (optimize_options){0}), g,
                    full_size[n]);
    const seed_range seeds = support_seeds(5);
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++)
        for (int kind = 0; kind < 2; kind++) {
            const random_case c =
                (kind ? support_random_domain : support_random_nest)(a, seed + 1001 * offset, 1 << 28);
            add_program(&k, c.program, g, c.description);
        }

    text file = {.arena = a};
    text_add(&file, "%s%svoid *kernels[] = {", text_string(&k.file.helpers), text_string(&k.file.functions));
    for (int n = 0; n < k.count; n++)
        text_add(&file, "(void *)%s, ", k.kernels[n].launch.name);
    text_add(&file, "};\n");
    shell_write_file("kernels.cu", text_string(&file));
    const char *report = shell_output(
        arena_format(a, "nvcc -arch=%s -Werror all-warnings -Xptxas -v -cubin kernels.cu 2>&1 || true", architecture));
    for (int n = 0; n < k.count; n++)
        check_report(report, &k.kernels[n]);
}

Test(cuda_text, sm_80, .timeout = 3600)
{
    check_architecture("sm_80", "a100", 0);
}

Test(cuda_text, sm_90, .timeout = 3600)
{
    check_architecture("sm_90", "h100", 1);
}

/* Each figure is the usual one, or at one end of its range. */
static gpu extreme_gpu(uint64_t *state)
{
    gpu g = gpu_default;
    for (const gpu_figure *figure = gpu_figures; figure->name; figure++) {
        int64_t *own = (int64_t *)((char *)&g + figure->offset);
        *own = (int64_t[]){*own, max64(figure->least, 1), figure->most}[random_between(state, 0, 2)];
    }
    g.block_threads = min64(g.block_threads, g.core_threads);
    g.shared_bytes = min64(g.shared_bytes, g.l1_bytes);
    return g;
}

Test(cuda_text, any_gpu_has_a_plan_within_its_limits)
{
    arena *a = &shell_arena;
    const seed_range seeds = support_seeds(20);
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        uint64_t state = seed;
        const gpu g = extreme_gpu(&state);
        kernel_file k = {.file = {.helpers.arena = a, .functions.arena = a}};
        const random_case c = (seed % 2 ? support_random_domain : support_random_nest)(a, seed, 1 << 24);
        add_program(&k, c.program, &g, c.description);
        const char *chain = support_random_chain(a, &state);
        add_program(&k, support_expand(a, chain, DTYPE_F32), &g, chain);
    }
}
