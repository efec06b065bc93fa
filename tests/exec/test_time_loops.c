/* Time loops give the same with rotated buffers and time tiles as with whole passes, and copy no more than they must.
 */
#include "exec/plan/step_effects.h"
#include "opt/taps.h"
#include "support/evaluate.h"
#include "support/guarded.h"
#include "support/listing.h"
#include "support/passes.h"
#include "support/random_program.h"
#include "support/random_time_loop.h"
#include "support/scratch.h"

#include <criterion/criterion.h>
#include <string.h>

TestSuite(time_loops, .init = support_scratch_enter, .fini = support_scratch_leave, .timeout = 600);

static arena *const a = &support_arena;

static const plan_step *first_tile(const program_plan *plan)
{
    for (int s = 0; s < plan->step_count; s++)
        if (plan->steps[s].kind == STEP_TIME_TILE)
            return &plan->steps[s];
    return NULL;
}

static void **results_of(const program *p, const machine *m, const plan_options *options, bool *is_tiled)
{
    hbltile_diag diag;
    executor *e = executor_make(a, p, m, options, &diag);
    cr_assert(e && !executor_notice(e), "%s", e ? executor_notice(e) : diag.message);
    void **outputs = support_blank_outputs(a, p);
    cr_assert(executor_run(e, (const void *const *)support_random_inputs(a, p, 1), outputs, &diag), "%s", diag.message);
    *is_tiled = first_tile(executor_plan(e));
    executor_free(e);
    return outputs;
}

/* Says whether the program was tiled. */
static bool check_loop(const char *source, uint64_t seed)
{
    const program *p = support_expand(a, source, seed % 4 == 3 ? DTYPE_F32 : DTYPE_F64);
    if (seed % 2)
        p = support_optimize(a, p, (optimize_options){0});
    const machine m = support_cramped_machine(a, support_machine(NULL), seed);
    plan_options options = {.threads = (int[]){3, 1, 2, 4, 6}[seed % 5], .snapshots = (int[]){3, 20, 1}[seed / 2 % 3]};
    const char *what = arena_format(a, "seed %d:\n%s", (int)seed, source);

    bool is_tiled, is_tiled_without_kernels;
    void **tiled = results_of(p, &m, &options, &is_tiled);
    support_assert_outputs(p, tiled, support_evaluate(a, p, support_random_inputs(a, p, 1)), what);
    options.compile = COMPILE_NEVER;
    void **whole = results_of(p, &m, &options, &is_tiled_without_kernels);
    for (int o = 0; o < p->output_count; o++) {
        const array *of = p->outputs[o]->array;
        if (strchr("uR", of->name[0]))
            cr_assert(support_first_difference(of, tiled[o], whole[o], 0) < 0, "%s differs in %s", of->name, what);
    }
    return is_tiled;
}

static void check_random_loops(int usual, time_loop_kind kind)
{
    const seed_range seeds = support_seeds(usual);
    uint64_t tiled = 0;
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++)
        tiled += check_loop(support_random_time_loop(a, seed, kind), seed);
    cr_assert(3 * tiled + 2 >= seeds.end - seeds.first, "only %d were tiled", (int)tiled);
}

Test(time_loops, random_ones_give_the_same_bits_tiled)
{
    check_random_loops(4, TIME_LOOP_FORWARD);
}

Test(time_loops, a_sum_over_weights_is_written_out_and_tiled)
{
    static const char *const steps[] = {
        "size r = 5; u[i,j] += 0.1 * c[r] * (u[i+r-2,j] + u[i,j+r-2])",
        "size r = 3; size s = 2; v[i,j] = w[r,s] * u[i+r-1,j-2*s+1] * (value(r) + 1); u[i,j] = 0.1 * v[i,j]"};
    for (int k = 0; k < 2; k++) {
        const char *source = arena_format(
            a, "size i = 330; size j = 13; array u[i,j] pad %d; u[i,j] = x[i,j]; repeat 7 { %s }; output u", k,
            steps[k]);
        const program *p = support_expand(a, source, DTYPE_F64), *written = taps_write_out(a, p);
        cr_assert_neq(written, p);

        const machine m = support_cramped_machine(a, support_machine(NULL), 0);
        bool is_tiled;
        void **tiled = results_of(written, &m, &(plan_options){.threads = 2}, &is_tiled);
        cr_expect(is_tiled, "%s", source);
        support_assert_outputs(p, tiled, support_evaluate(a, p, support_random_inputs(a, p, 1)), source);
    }
}

/* Each term is an f32, and the last sum is not. */
Test(time_loops, a_sum_over_weights_into_integers_is_not_rounded_to_f32)
{
    const char *source = "size i = 5000; size r = 3; array u[i] i32 pad 0; u[i] = 5592405\n"
                         "repeat 2 { u[i] = (1 + 0 * c[r]) * u[i+r-1] }; output u";
    const program *p =
        support_passes(a, support_expand(a, source, DTYPE_F32), PASS_INTEGERS, PASS_INTEGERS, (pipeline_options){0});
    p = support_passes(a, taps_write_out(a, p), PASS_ACCUMULATORS, PASS_ACCUMULATORS, (pipeline_options){0});

    const machine m = support_machine(NULL);
    bool is_tiled;
    const int32_t *u = results_of(p, &m, &(plan_options){.threads = 1}, &is_tiled)[0];
    cr_expect_eq(u[10], 9 * 5592405);
}

Test(time_loops, random_adjoints_agree_tiled)
{
    check_random_loops(1, TIME_LOOP_WITH_GRADIENT);
}

/* For a machine with 1 MiB of second cache a core and 32 MiB of third. */
static program_plan plan_of(const char *source, int threads)
{
    machine *m = ARENA_NEW(a, machine, 1);
    *m = support_machine(NULL);
    m->cache_count = 3;
    m->caches[1] = (cache_level){.bytes = 1 << 20, .line_bytes = 64, .ways = 16, .cores = 1};
    m->caches[2] = (cache_level){.bytes = 32 << 20, .line_bytes = 64, .ways = 16, .cores = 8};
    program_plan plan;
    const plan_options options = {.threads = threads, .choose = kernel_choose_first};
    cr_assert(program_plan_make(a, support_expand(a, source, DTYPE_F64), m, &options, &plan, NULL));
    return plan;
}

/* The points of all the kernels of the first loop, and the elements of its copies and fills. */
static int64_t work_of_a_pass(const program_plan *plan)
{
    const plan_step *loop = plan->steps;
    while (loop->kind != STEP_LOOP)
        loop++;
    int64_t work = 0;
    for (const plan_step *step = loop + 1; step < plan->steps + loop->end; step++)
        if (step->nest)
            work += nest_box_points(step->nest);
        else if (step->kind == STEP_COPY || step->kind == STEP_FILL)
            work += array_elements(plan->buffers[step->buffers[0]].array);
    return work;
}

Test(time_loops, write_each_element_once_a_pass)
{
    static const char *const bodies[] = {
        "u[a+1,b+1] = u[a,b+1] + u[a+2,b+1]",
        "new[i,j] = u[i-1,j] + u[i+1,j] - old[i,j]; old[i,j] = u[i,j]; u[i,j] = new[i,j]",
        "new[a+1,b+1] = u[a,b+1] + u[a+2,b+1] - old[a+1,b+1]; old[i,j] = u[i,j]; u[i,j] = new[i,j]",
        ("old[a+1,b+1] = u[a,b+1] + u[a+2,b+1] - old[a+1,b+1];"
         "new[i,j] = u[i,j]; u[i,j] = old[i,j]; old[i,j] = new[i,j]")};
    for (size_t k = 0; k < sizeof bodies / sizeof *bodies; k++) {
        const program_plan plan = plan_of(
            arena_format(a,
                         "size i, j = 200; size a, b = 198; array u[i,j] pad 0; array new[i,j]; u[i,j] = x[i,j];"
                         "old[i,j] = y[i,j]; repeat 7 { %s }; output u",
                         bodies[k]),
            1);
        cr_expect_leq(work_of_a_pass(&plan), INT64_C(200) * 200, "%s", bodies[k]);
    }
}

Test(time_loops, the_skew_is_the_reach_of_the_stencils)
{
    static const struct {
        const char *body;
        int64_t forward, backward; /* -1 if there is no tile */
    } cases[] = {{"u[i,j] = u[i-3,j] + u[i+3,j]; u[900,5] += s[t]; R[t,j] = u[7,j]; e += u[i,5]^2", 3, 3},
                 {"v[i,j] += u[i+1,j] - u[i,j]; u[i,j] += v[i,j] - v[i-1,j]", 1, 1},
                 {"v[i,j] += u[i,j]; u[i,j] -= v[i,j] * v[i,j-1]", 0, 0},
                 {"u[i,j] = u[i-1,j] + u[i+1,j]; u[0,j] = u[3998,j]", -1, -1},
                 {"u[i,j] = u[j,i] + 1", -1, -1},
                 {"e = u[i,j]^2; u[i,j] = (u[i-1,j] + u[i+1,j]) / e", -1, -1}};
    for (size_t k = 0; k < sizeof cases / sizeof *cases; k++) {
        const program_plan plan =
            plan_of(arena_format(a,
                                 "size i, j = 4000; size t = 40; array u[i,j] pad 0; array v[i,j] "
                                 "pad 0; u[i,j] = x[i,j]; e = 0; for t { %s }; f = e + u[i,j]",
                                 cases[k].body),
                    2);
        const plan_step *tile = first_tile(&plan);
        cr_expect_eq(tile ? tile->time_tile->skews[0].forward : -1, cases[k].forward, "%s", cases[k].body);
        cr_expect_eq(tile ? tile->time_tile->skews[0].backward : -1, cases[k].backward, "%s", cases[k].body);
    }
}

Test(time_loops, rotated_contents_come_home)
{
    enum { LONGEST = 6 };
    for (int count = 2; count <= LONGEST; count++)
        for (int kept = 0; kept < 1 << count; kept++) {
            rotation r = {.count = count, .buffers = (int[]){0, 1, 2, 3, 4, 5}};
            bool is_kept[LONGEST];
            for (int b = 0; b < count; b++)
                is_kept[b] = kept >> b & 1;
            rotation_plan_copies(a, &r, is_kept, rotation_needs_scratch(&r, is_kept) ? LONGEST : -1);

            for (int passes = 0; passes < count; passes++) {
                int contents[LONGEST + 1];
                for (int b = 0; b < count; b++)
                    contents[(b + passes) % count] = b;
                for (int k = 0; k < r.homeward[passes].count; k++) {
                    const buffer_copy_pair copy = r.homeward[passes].copies[k];
                    cr_assert(copy.to >= 0 && copy.from >= 0);
                    contents[copy.to] = contents[copy.from];
                }
                for (int b = 0; b < count; b++)
                    cr_assert(!is_kept[b] || contents[b] == b);
            }
        }
}

Test(time_loops, a_few_sparse_receivers_or_sources_leave_the_field_dense)
{
    static const char *const sources[] = {
        "u[i,j] = x[i,j]; e = 0; repeat 50 { u[i,j] = c[i,j] * (u[i-1,j] + u[i,j+1]); d = S[i,j] * u[i,j]; e += d^2 }\n"
        "g = grad(e, c)",
        "size b = 199; g[i,j] = S[i,j]; repeat 50 { g[i,b] += g[i,b+1] }"};
    for (size_t k = 0; k < sizeof sources / sizeof *sources; k++) {
        const char *source =
            arena_format(a, "size i, j = 200; array S[i,j] sparse(80); array u[i,j] pad 0; %s; output g", sources[k]);
        const program *p = support_passes(a, support_expand(a, source, DTYPE_F64), PASS_SPARSITY, PASS_SPARSITY,
                                          (pipeline_options){0});
        cr_expect_eq(p->outputs[0]->array->sparse_axes, 0, "%s", sources[k]);
    }
}
