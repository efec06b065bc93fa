/* Generated kernels against the reference. HBLTILE_TEST_SEEDS asks for more seeds. */
#include "base/random.h"
#include "base/text.h"
#include "opt/layout/filter_layout.h"
#include "support/evaluate.h"
#include "support/guarded.h"
#include "support/listing.h"
#include "support/passes.h"
#include "support/random_program.h"
#include "support/scratch.h"
#include "support/varied_plan.h"
#include "tiler/kernel/kernel_plan.h"

#include <criterion/criterion.h>

TestSuite(random_kernels, .init = support_scratch_enter, .fini = support_scratch_leave, .timeout = 3600);

enum { POINTS = 1 << 21 };

/* With these, small nests need several blocks at every level. */
static void shrink_caches(machine *m)
{
    m->cache_count = 3;
    m->caches[0] = (cache_level){2 << 10, 64, 4, 1};
    m->caches[1] = (cache_level){8 << 10, 64, 8, 1};
    m->caches[2] = (cache_level){32 << 10, 64, 8, 2};
}

/* Each machine has nests of its own, so that few compilations cover many. */
static void check_tuned(machine real, uint64_t offset, random_case (*make)(arena *, uint64_t, int64_t), int usual)
{
    static const int thread_counts[] = {2, 1, 3, 8};
    machine tiny = real;
    shrink_caches(&tiny);
    seed_range seeds = support_seeds(usual);
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        arena a = {0};
        random_case c = make(&a, seed + offset, POINTS);
        plan_options options = {.threads = thread_counts[seed / 2 % 4], .compile = COMPILE_ALWAYS};
        options.choose = seed / 5 % 2 ? support_varied_plans(seed) : NULL;
        support_check_executor(c.program, seed % 3 ? &tiny : &real, &options,
                               arena_format(&a, "%s, %s caches, --threads %d, %s", real.vector.name,
                                            seed % 3 ? "tiny" : "real", options.threads, c.description));
        arena_free(&a);
    }
}

Test(random_kernels, avx512)
{
    check_tuned(support_machine("avx512"), 0, support_random_nest, 10);
}

Test(random_kernels, avx2)
{
    check_tuned(support_machine("avx2"), 2000002, support_random_nest, 10);
}

Test(random_kernels, baseline)
{
    check_tuned(support_machine("baseline"), 3000003, support_random_nest, 10);
}

Test(random_kernels, domains_and_semirings)
{
    check_tuned(support_machine(NULL), 0, support_random_domain, 10);
}

Test(random_kernels, domains_and_semirings_on_narrow_vectors)
{
    check_tuned(support_machine("baseline"), 1000001, support_random_domain, 3);
    check_tuned(support_machine("avx2"), 2000002, support_random_domain, 3);
}

/* Most have an even sum of short integers, and so multiply pairs. */
static random_case random_integer_product(arena *a, uint64_t seed, int64_t points)
{
    (void)points;
    static const char *const types[] = {"i8", "i16", "i8", "i16", "i8", "bool", "i32"};
    static const char *const forms[][3] = {{"i,k", "k,j", "C[i,j] = A[i,k] * B[k,j]"},
                                           {"i,k", "j,k", "C[i,j] += 3 * A[i,k] * B[j,k]"},
                                           {"k,i", "j,k", "C[i,j] -= A[k,i] * B[j,k] where j <= i"},
                                           {"i,k", "r,k,j", "C[i,j] = A[i+r-1,k] * B[r,k,j]"},
                                           {"k,i", "j,k,r", "C[i,j] = A[k,i+r-1] * B[j,k,r]"},
                                           {"i,k", "i,k,j", "C[i,j] = A[i,k] * B[i,k,j] where k <= 2 * j"},
                                           {"i,k", "j,k", "C[i,j] = sum(k: A[i,k]^2) + sum(k: (A[i,k] - 1) * B[j,k])"}};
    const char *const *form = forms[seed % (sizeof forms / sizeof *forms)];
    const int rows = random_unit(&seed) < 0.25 ? 1 : (int)random_between(&seed, 2, 40);
    const int columns = (int)random_between(&seed, 1, 70);
    const int terms = 2 * (int)random_between(&seed, 1, 90) + (random_unit(&seed) < 0.1);
    const char *first = types[random_between(&seed, 0, 6)], *second = types[random_between(&seed, 0, 6)];
    const char *source = arena_format(a,
                                      "size i = %d; size j = %d; size k = %d; size r = 3; array A[%s] %s pad 0; "
                                      "array B[%s] %s; array C[i,j] i32; %s",
                                      rows, columns, terms, form[0], first, form[1], second, form[2]);
    return (random_case){support_parse(a, source, DTYPE_F64), source};
}

Test(random_kernels, integer_products)
{
    check_tuned(support_machine(NULL), 0, random_integer_product, 7);
    check_tuned(support_machine("baseline"), 1000002, random_integer_product, 2);
    check_tuned(support_wide_machine(), 2000005, random_integer_product, 1);
}

/* The numbers range from below the least half to beyond the greatest i32, and some are infinite or NaN. */
static random_case random_narrowing(arena *a, uint64_t seed, int64_t points)
{
    (void)points;
    static const char *const types[] = {"f16", "i32", "i8", "bf16", "i16"};
    const dtype computed = seed % 2 ? DTYPE_F64 : DTYPE_F32;
    const char *stored = types[seed % 5];
    const char *source = arena_format(a,
                                      "size i = 300; size j = %d; array Y[i,j] %s; "
                                      "Y[i,j] = X[i,j] * 2^round(35 * E[i,j]) * (E[i,j] < 0.98) / (X[i,j] < 0.9)",
                                      (int)random_between(&seed, 60, 99), stored);
    return (random_case){support_parse(a, source, computed), source};
}

Test(random_kernels, narrow_results_are_stored_as_vectors)
{
    check_tuned(support_machine(NULL), 0, random_narrowing, 2);
    check_tuned(support_wide_machine(), 10, random_narrowing, 1);
}

/* Any list of loops is a schedule: indices may repeat or be missing, and steps need not divide or shrink. */
static const schedule *random_schedule(arena *a, const nest *n, uint64_t seed)
{
    schedule *s = ARENA_NEW(a, schedule, 1);
    for (int64_t left = random_between(&seed, 0, 2 * (int64_t)n->loop_count); left > 0; left--) {
        affine along = affine_of_loop((int)random_between(&seed, 0, n->loop_count - 1));
        *ARENA_PUSH(a, s->loops, s->loop_count) =
            (schedule_loop){.along = along, .step = random_between(&seed, 1, 3 * left)};
    }
    s->leaf_depth = s->loop_count;
    return s;
}

/* Few loops with long steps, so that the leaves have several register tiles, and short boxes at the ends. */
static const schedule *random_tiles(arena *a, const nest *n, uint64_t seed)
{
    schedule *s = ARENA_NEW(a, schedule, 1);
    for (int left = 4; left > 0 && n->loop_count; left--) {
        const int l = (int)random_between(&seed, 0, n->loop_count - 1);
        *ARENA_PUSH(a, s->loops, s->loop_count) =
            (schedule_loop){.along = affine_of_loop(l), .step = random_between(&seed, 1, n->loops[l].extent + 1)};
    }
    s->leaf_depth = s->loop_count;
    return s;
}

static void check_scheduled(random_case (*make)(arena *, uint64_t, int64_t), int usual)
{
    static const char *const targets[] = {NULL, "avx2", NULL, NULL, "baseline"};
    seed_range seeds = support_seeds(usual);
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        arena a = {0};
        machine m = support_machine(targets[seed % 5]);
        if (seed / 2 % 2)
            shrink_caches(&m);
        random_case c = make(&a, seed, POINTS / 4);
        const schedule **schedules = ARENA_NEW(&a, const schedule *, c.program->body.count);
        for (int s = 0; s < c.program->body.count; s++)
            schedules[s] = (seed % 4 ? random_tiles : random_schedule)(&a, c.program->body.statements[s].nest, seed);
        plan_options options = {.threads = 1 + (int)(seed % 3), .schedules = schedules};
        options.choose = seed % 2 ? support_varied_plans(seed) : NULL;
        support_check_executor(c.program, &m, &options, c.description);
        arena_free(&a);
    }
}

Test(random_kernels, leaves_of_any_schedule)
{
    check_scheduled(support_random_nest, 10);
}

Test(random_kernels, leaves_of_domains_and_semirings)
{
    check_scheduled(support_random_domain, 5);
}

/* The gradient of a strided convolution by its input, in either layout. Some add to a base, or have an epilogue. */
static const char *random_scatter(arena *a, uint64_t seed)
{
    text source = {.arena = a};
    const char *subscripts[2];
    int64_t sides[2];
    for (int axis = 0; axis < 2; axis++) {
        const int64_t stride = random_between(&seed, 2 + axis, 6), dilation = random_between(&seed, 1, 2);
        const int64_t taps = random_between(&seed, 2, 2 * stride + 1), outputs = random_between(&seed, 3, 20);
        const int64_t pad = random_between(&seed, 0, 3);
        text_add(&source, "size %c = %d; size %c = %d; ", "pq"[axis], (int)outputs, "rs"[axis], (int)taps);
        subscripts[axis] =
            arena_format(a, "%d*%c+%d*%c-%d", (int)stride, "pq"[axis], (int)dilation, "rs"[axis], (int)pad);
        sides[axis] = stride * (outputs - 1) + dilation * (taps - 1) + 1 - pad - random_between(&seed, -1, 2);
        sides[axis] = sides[axis] > 0 ? sides[axis] : 1;
    }
    text_add(&source, "size c = %d; size k = %d; size h = %d; size w = %d; ", (int)random_between(&seed, 1, 24),
             (int)random_between(&seed, 1, 20), (int)sides[0], (int)sides[1]);

    const char *assigns = random_between(&seed, 0, 3) ? "=" : "+=";
    if (random_between(&seed, 0, 1))
        text_add(&source, "array X[c,h,w] pad 0; X[c,%s,%s] %s Y[k,p,q] * W[k,c,r,s]", subscripts[0], subscripts[1],
                 assigns);
    else
        text_add(&source,
                 "array X[h,w,c] pad 0; X[%s,%s,c] %s Y[p,q,k] * W[r,s,c,k]; Z[h,w,c] = abs(X[h,w,c]); output Z",
                 subscripts[0], subscripts[1], assigns);
    return text_string(&source);
}

Test(random_kernels, residues_that_share_a_kernel)
{
    const machine m = support_machine(NULL);
    seed_range seeds = support_seeds(3);
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        arena a = {0};
        const char *source = random_scatter(&a, seed);
        plan_options options = {.threads = 1 + (int)(seed % 3), .compile = COMPILE_ALWAYS};
        options.choose = seed % 2 ? support_varied_plans(seed) : NULL;
        support_check_executor(support_parse(&a, source, seed / 2 % 2 ? DTYPE_F32 : DTYPE_F64), &m, &options, source);
        arena_free(&a);
    }
}

/* The odd elements have one tap, so their kernel is a map. */
Test(random_kernels, a_residue_without_a_sum_gets_the_epilogue)
{
    const char *source = "size p = 300; size r = 3; size c = 64; size h = 601; array X[h,c]\n"
                         "X[2*p+r,c] = Y[p,c] * W[r,c]; Z[h,c] = max(X[h,c], 0) + 1; output Z";
    const machine m = support_machine(NULL);
    const plan_options options = {.threads = 2, .compile = COMPILE_ALWAYS};
    support_check_executor(support_parse(&support_arena, source, DTYPE_F32), &m, &options, source);
}

/* One border changes with each step of the sum, and the other skips the whole run of them. */
Test(random_kernels, runs_that_are_skipped_whole_end)
{
    const char *source = "size p = 5; size q = 3; size r = 4; size s = 129; array X[p,128] pad 0\n"
                         "Y[p,q] = X[p+r-2,q+s-1] * W[r,s]";
    machine m = support_machine(NULL);
    for (int pass = 0; pass < 4; pass++) {
        plan_options options = {
            .threads = 1, .compile = COMPILE_ALWAYS, .choose = pass ? support_varied_plans((uint64_t)pass) : NULL};
        support_check_executor(support_parse(&support_arena, source, DTYPE_F64), &m, &options, source);
    }
}

/* Rows end in the first half of a vector of floats, in its second, and with it. */
Test(random_kernels, maps_of_floats_that_compute_in_double)
{
    static const char *const targets[] = {NULL, "avx2", "baseline"};
    static const char *const maps[] = {
        "B[i,j] = 0.2 * f64(f32(f32(A[i,j+1] + A[i+1,j]) - f32(A[i,j] / 3)))",
        "B[i,j] += -f64(A[i+1,j]) / 7 * abs(A[i,0]) - A[i,j]",
        "B[i,j] = f32(A[i,j] + f32(0.1 * f64(A[i,2*j])))",
    };
    seed_range seeds = support_seeds(6);
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        arena a = {0};
        uint64_t state = seed;
        const int side = (int)random_between(&state, 30, 100);
        const char *source =
            arena_format(&a, "size i, j = %d; array A[%d,%d]; %s", side, side + 1, 2 * side + 1, maps[seed % 3]);
        const machine m = support_machine(targets[seed / 2 % 3]);
        plan_options options = {.threads = 1 + (int)(seed % 2), .compile = COMPILE_ALWAYS};
        options.choose = seed / 6 % 2 ? support_varied_plans(seed) : NULL;
        support_check_executor(support_parse(&a, source, DTYPE_F32), &m, &options, source);
        arena_free(&a);
    }
}

static const char *random_grouped_convolution(arena *a, uint64_t *state)
{
    static const char *const outputs[] = {"Z", "dX", "dW"};
    const int width = 2 << random_between(state, 0, 1), stride = (int)random_between(state, 1, 4) / 4 + 1;
    const int groups = (int)random_between(state, 3, 19), side = (int)random_between(state, 9, 30);
    return arena_format(a,
                        "size n = 3; size g = %d; size c, k = %d; size p = %d; size r = 3; array X[n,%d,g,c] pad 0\n"
                        "Y[n,p,g,k] = X[n,%d*p+r-1,g,c] * W[r,c,g,k]; Z[n,p,g,k] = max(Y[n,p,g,k] + b[g,k], 0)\n"
                        "dX = vjp(Y, X, G); dW = vjp(Y, W, G); output %s",
                        groups, width, side, stride * side, stride, outputs[random_between(state, 0, 2)]);
}

Test(random_kernels, vectors_span_small_groups)
{
    const seed_range seeds = support_seeds(6);
    uint64_t spread = 0;
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        arena a = {0};
        uint64_t state = seed;
        machine m = support_machine(seed % 2 ? "avx2" : NULL);
        if (seed % 3)
            shrink_caches(&m);
        const char *source = random_grouped_convolution(&a, &state);
        const program *p = filter_layout_apply(&a, support_expand(&a, source, seed % 5 ? DTYPE_F32 : DTYPE_F64));
        const plan_options options = {.threads = 3, .compile = COMPILE_ALWAYS, .choose = support_varied_plans(seed)};

        program_plan plan;
        cr_assert(program_plan_make(&a, support_verified(p, "filter layout"), &m, &options, &plan, NULL));
        for (const plan_step *step = plan.steps; step < plan.steps + plan.step_count; step++)
            spread += step->kernel && step->kernel->shape->spread.width;
        support_check_executor(p, &m, &options, source);
        arena_free(&a);
    }
    cr_expect(seeds.end - seeds.first < 6 || 2 * spread >= seeds.end - seeds.first);
}
