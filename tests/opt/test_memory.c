/* Slices and recomputation keep a program's results, and cut its temporaries. */
#include "base/random.h"
#include "base/text.h"
#include "lang/print_program.h"
#include "loopnest/counting/flops.h"
#include "opt/memory/peak.h"
#include "opt/memory/recompute.h"
#include "opt/memory/slicing.h"
#include "support/evaluate.h"
#include "support/guarded.h"
#include "support/listing.h"
#include "support/passes.h"
#include "support/random_program.h"
#include "support/scratch.h"

#include <criterion/criterion.h>
#include <hbltile.h>
#include <jansson.h>
#include <string.h>

TestSuite(memory, .init = support_scratch_enter, .fini = support_scratch_leave, .timeout = 600);

static const char *random_network(arena *a, uint64_t state)
{
    static const char *const layers[] = {"y#[n,i] = @[n,j] * W[j,i] + b[i]; h#[n,i] = tanh(y#[n,i])",
                                         "y#[n,i] = @[n,i+r-1] * F[r]; h#[n,i] = max(y#[n,i], 0) + $[n,i]",
                                         "y#[n,i,j] = sin(@[n,j] * W[j,i]); h#[n,i] = -0.5; h#[n,i] max= y#[n,i,j]",
                                         "e#[n] = exp(@[n,j]); h#[n,i] = exp(@[n,i]) / e#[n]",
                                         "m#[i] = @[n,i] / len(n); h#[n,i] = sin(@[n,i] - m#[i])",
                                         "m#[i] = -inf; m#[i] max= @[n,i]; h#[n,i] = @[n,i] * m#[i]",
                                         "y#[i,n] = @[n,i] * b[i]; h#[n,i] = cos(y#[i,n]) * $[n,i]",
                                         "h#[n,i] = sin(@[n,i] + value(n))",
                                         "h#[n,i] = @[n,i]; h#[n,1] = $[n,0] * b[2]; h#[n,i] += 0.3 * $[n,j] * W[i,j]",
                                         "h#[n,i] = 0.1 * @[n,i] * $[m,i]",
                                         "h#[n,i] = 0.5 * @[n-1,i] + $[n,i]",
                                         "h#[n,i] = 0.3 * @[n,j] * W[i,j] where j <= i"};
    text t = {.arena = a};
    const int depth = (int)random_between(&state, 2, 7);
    const bool looped = random_between(&state, 0, 3) == 0;
    text_add(&t, "size n, m = %d; size i, j = 4; size r = 3; array W[4,4]; array F[3]; array b[4]\n",
             (int)random_between(&state, 2, 11));
    for (int layer = 0; layer <= depth; layer++)
        text_add(&t, "array h%d[n,i] pad 0\n", layer);
    text_add(&t, "%s", looped ? "repeat 2 {\n" : "");
    for (int layer = 1; layer <= depth; layer++) {
        const int64_t kinds = random_between(&state, 0, 1) ? 4 : sizeof layers / sizeof *layers;
        const char *form = layers[random_between(&state, 0, kinds - 1)];
        support_add_layer(&t, form, layer, (int)random_between(&state, 0, layer - 1));
    }
    text_add(&t, "loss = h%d[n,i]^2 + W[i,j]^2; dW = grad(loss, W); dF = grad(loss, F); db = grad(loss, b)\n", depth);
    text_add(&t, "dx = grad(loss, h0); %s\n", looped ? "W[i,j] -= 0.01 * dW[i,j]; detach W }" : "");
    text_add(&t, "output dW, dF, db%s\n", (const char *[]){"", ", loss, dx", ", h1, W"}[random_between(&state, 0, 2)]);
    return text_string(&t);
}

static double peak_of(arena *a, const program *p)
{
    return peak_of_block(a, p, NULL, p->body);
}

static void expect_twin(arena *a, const program *p, const program *model, const machine *m, const char *source)
{
    void **inputs = support_random_inputs(a, model, 1), **wanted = support_evaluate(a, model, inputs);
    const char *printed = print_program(a, p), *what = arena_format(a, "%s\nwhich became\n%s", source, printed);
    support_assert_outputs(model, support_evaluate(a, p, inputs), wanted, what);
    support_assert_outputs(model, support_evaluate(a, support_parse(a, printed, DTYPE_F64), inputs), wanted, what);
    support_check_executor(p, m, &(plan_options){.compile = COMPILE_NEVER}, what);
}

Test(memory, random_networks_keep_their_results)
{
    const machine m = support_machine(NULL);
    const seed_range seeds = support_seeds(120);
    uint64_t sliced_count = 0, recomputed_count = 0;
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        arena a = {0};
        const char *source = random_network(&a, seed);
        const program *model = support_expand(&a, source, DTYPE_F64),
                      *p = seed % 2 ? support_optimize(&a, model, (optimize_options){0}) : model;
        const double limit = peak_of(&a, p) / (double)(2 + seed % 5);
        const program *sliced = slicing_apply(&a, p, (slicing_goal){.threads = 1, .most_bytes = limit}).program;
        const program *recomputed = recompute_within(&a, seed % 3 ? p : sliced, 1.5 * limit);
        expect_twin(&a, sliced, model, &m, source);
        if (recomputed)
            expect_twin(&a, recomputed, model, &m, source);
        sliced_count += sliced != p;
        recomputed_count += recomputed && recomputed->value_count > p->value_count && seed % 3;
        arena_free(&a);
    }
    cr_expect(seeds.end - seeds.first < 50 || (4 * sliced_count > seeds.end - seeds.first && recomputed_count > 10));
}

static const char *convolutions(int batch, int depth)
{
    text t = {.arena = &support_arena};
    text_add(&t, "size n = %d; size p, q = 32; size k, c = 16; size r, s = 3; array h0[n,p,q,k] pad 0\n", batch);
    for (int layer = 1; layer <= depth; layer++)
        support_add_layer(&t,
                          "array h#[n,p,q,k] pad 0; y#[n,p,q,k] = @[n,p+r-1,q+s-1,c] * F#[r,s,c,k]; "
                          "h#[n,p,q,k] = max(y#[n,p,q,k], 0)",
                          layer, 0);
    text_add(&t, "loss = h%d[n,p,q,k]^2\n", depth);
    for (int layer = 1; layer <= depth; layer++)
        support_add_layer(&t, "g# = grad(loss, F#)", layer, 0);
    return text_string(&t);
}

static double shown(const char *source, const char *option, const char *setting, const char *key)
{
    hbltile_options *options;
    hbltile_program *parsed;
    char *json;
    cr_assert(!hbltile_options_new(&options, NULL) && !hbltile_options_set(options, "threads", "2", NULL) &&
              !hbltile_options_set(options, option, setting, NULL));
    cr_assert(!hbltile_program_parse(&parsed, source, strlen(source), options, NULL));
    cr_assert(!hbltile_show(&json, parsed, options, NULL));
    json_t *root = json_loads(json, 0, NULL), *found = json_object_get(root, key);
    const double figure = json_is_string(found) ? 1 : json_number_value(found);
    json_decref(root);
    hbltile_free(json);
    hbltile_program_free(parsed);
    hbltile_options_free(options);
    return figure;
}

Test(memory, the_gradient_of_a_batch_is_sliced_unasked)
{
    const char *source = convolutions(32, 3);
    cr_expect_leq(4 * shown(source, "no-optimize", "false", "temporary_bytes"),
                  shown(source, "no-optimize", "true", "temporary_bytes"));
}

Test(memory, a_limit_is_on_the_sum_and_costs_about_one_more_forward_sweep)
{
    const char *source = convolutions(1, 25); /* each array has 128 KiB */
    cr_expect_gt(shown(source, "no-optimize", "false", "temporary_bytes"), 24 << 17);
    cr_expect_leq(shown(source, "memory", "1280KiB", "temporary_bytes"), 10 << 17);
    cr_expect_leq(shown(source, "memory", "1280KiB", "flops"), 1.4 * shown(source, "no-optimize", "false", "flops"));
    cr_expect_eq(shown(source, "memory", "1280KiB", "notice"), 0);
    cr_expect_eq(shown(convolutions(1, 2), "memory", "1KiB", "notice"), 1);
}

static const char *shared_weight(const char *derivative)
{
    text t = {.arena = &support_arena};
    text_add(&t, "size n = 1024; size i, j = 128\n");
    for (int layer = 1; layer <= 25; layer++)
        support_add_layer(&t, "y#[n,i] = @[n,j] * W[j,i]; h#[n,i] = max(y#[n,i], 0)", layer, 0);
    text_add(&t, "loss = h25[n,i]^2; g = %s", derivative);
    return text_string(&t);
}

Test(memory, layers_that_share_a_weight_do_not_wait_for_each_other)
{
    const char *gradient = shared_weight("grad(loss, W)"), *product = shared_weight("hvp(loss, W, V)");
    const program *p = support_expand(&support_arena, gradient, DTYPE_F64); /* each array has 1 MiB */
    const program *recomputed = recompute_within(&support_arena, p, 16 << 20);
    cr_assert(recomputed);
    cr_expect_leq(peak_of(&support_arena, recomputed), 16 << 20);
    cr_expect_leq(flops_of_program(&support_arena, recomputed), 1.4 * flops_of_program(&support_arena, p));
    cr_expect_leq(shown(product, "memory", "8MiB", "temporary_bytes"), 8 << 20);
    cr_expect_leq(shown(product, "memory", "8MiB", "flops"), 1.4 * shown(product, "no-optimize", "false", "flops"));
}

Test(memory, slices_are_read_and_written_where_they_lie)
{
    arena *a = &support_arena;
    const machine m = support_machine(NULL);
    const char *source = "size n = 7; size i, j = 40; array X[n,i] pad 0; y[n,i] = X[n,i+j-20] * w[j]; "
                         "f = sin(y[n,i]); dX = grad(f, X); dw = grad(f, w)";
    const program *p = support_expand(a, source, DTYPE_F64);
    p = slicing_apply(a, p, (slicing_goal){.threads = 1, .most_bytes = 1400}).program;
    program_plan plan;
    cr_assert(program_plan_make(a, p, &m, &(plan_options){.compile = COMPILE_NEVER}, &plan, NULL));
    int views = 0;
    for (int s = 0; s < plan.step_count; s++) {
        views += plan.steps[s].kind == STEP_VIEW;
        cr_expect(plan.steps[s].kind != STEP_WINDOW && plan.steps[s].kind != STEP_COPY);
    }
    cr_expect_eq(views, 4, "X and dX, for the slices and for the rest, not %d", views);
    support_check_executor(p, &m, &(plan_options){.compile = COMPILE_ALWAYS}, source);
}
