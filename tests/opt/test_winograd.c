/* Toom-Cook's transforms give the sliding sum's own results. */
#include "base/random.h"
#include "base/text.h"
#include "lang/print_program.h"
#include "loopnest/counting/flops.h"
#include "opt/winograd/transforms.h"
#include "opt/winograd/winograd.h"
#include "support/evaluate.h"
#include "support/guarded.h"
#include "support/listing.h"
#include "support/passes.h"
#include "support/random_program.h"
#include "support/scratch.h"

#include <criterion/criterion.h>

TestSuite(winograd, .init = support_scratch_enter, .fini = support_scratch_leave, .timeout = 600);

/* Padded or not, flipped or not, on part of a larger array, in either layout, and with both gradients. */
static const char *random_convolution(arena *a, uint64_t *state)
{
    const int axes = (int)random_between(state, 1, 3);
    const bool padded = random_between(state, 0, 1), channels_last = random_between(state, 0, 1);
    text t = {.arena = a}, shape = t, read = t, pixels = t, taps = t;
    text_add(&t, "size n = %d; size c = %d; size k = 2\n", (int)random_between(state, 1, 2), axes < 3 ? 8 : 2);
    for (int axis = 0; axis < axes; axis++) {
        const int count = (int)random_between(state, 2, axes < 3 ? 5 : 3);
        const int length = count + (int)random_between(state, 1, axes < 3 ? 7 : 3);
        const int shift = (int)random_between(state, padded ? -2 : 0, 2);
        const bool flipped = random_between(state, 0, 2) == 0;
        text_add(&t, "size p%d = %d; size r%d = %d\n", axis, length, axis, count);
        text_add(&shape, "%d,", length + count - 1 + shift + (int)random_between(state, padded ? -1 : 0, 2) + padded);
        text_add(&read, "p%d%cr%d%+d,", axis, flipped ? '-' : '+', axis, shift + flipped * (count - 1));
        text_add(&pixels, "p%d,", axis);
        text_add(&taps, "r%d,", axis);
    }

    const char *form = channels_last ? "[n,%s%s]" : "[%2$s,%1$sn]";
    const char *y = arena_format(a, form, text_string(&pixels), "k");
    text_add(&t, "array X%s%s\n", arena_format(a, form, text_string(&shape), "c"), padded ? " pad 0" : "");
    if (random_between(state, 0, 1))
        text_add(&t, "Y%s = Z%s; Y%s +", y, y, y);
    else
        text_add(&t, "Y%s ", y);
    text_add(&t, "= X%s * W[%sc,k]\n", arena_format(a, form, text_string(&read), "c"), text_string(&taps));
    text_add(&t, "dX = vjp(Y, X, G); dW = vjp(Y, W, G); output Y, dX, dW");
    return text_string(&t);
}

/* Every sliding sum, with random tiles. */
static const program *rewritten(arena *a, const program *p, uint64_t *state, int *count)
{
    transform_writer w = {builder_start(a, p), {.arena = a}};
    for (const statement *s = p->body.statements; s < p->body.statements + p->body.count; s++) {
        sliding_sum sum;
        if (!sliding_sum_find(a, s->nest, 5, &sum)) {
            builder_add(&w.builder, *s);
            continue;
        }
        int tiles[SLIDING_MAX_AXES];
        for (int axis = 0; axis < sum.axis_count; axis++)
            tiles[axis] = (int)random_between(state, 2, 4);
        transforms_write(&w, s->nest, &sum, tiles);
        ++*count;
    }
    return support_verified(w.builder.program, "winograd");
}

Test(winograd, random_convolutions_and_their_gradients_keep_their_results)
{
    const seed_range seeds = support_seeds(80);
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        arena a = {0};
        uint64_t state = seed;
        int count = 0;
        const char *source = random_convolution(&a, &state);
        const program *model = support_expand(&a, source, DTYPE_F64), *p = rewritten(&a, model, &state, &count);
        cr_assert_eq(count, 3, "%s", print_program(&a, model));

        void **inputs = support_random_inputs(&a, model, seed), **wanted = support_evaluate(&a, model, inputs);
        void **got = support_evaluate(&a, p, inputs);
        for (int o = 0; o < model->output_count; o++)
            cr_assert_lt(support_first_difference(model->outputs[o]->array, got[o], wanted[o], 1e-10), 0, "%s\n%s",
                         source, print_program(&a, p));
        arena_free(&a);
    }
}

Test(winograd, it_is_used_only_where_it_pays)
{
    arena *a = &support_arena;
    const machine m = support_machine(NULL);
    const char *sizes = "size n = 4; size p, q = 28; size r, s = 3; size c, k = 128; array X[n,p,q,c] pad 0";
    const char *dense = arena_format(a, "%s; repeat 2 { Y[n,p,q,k] += X[n,p+r-1,q+s-1,c] * W[r,s,c,k] }", sizes);
    const program *p = support_expand(a, dense, DTYPE_F32);
    cr_expect_lt(flops_of_program(a, support_verified(winograd_apply(a, p, NULL, &m, 2), "winograd")),
                 0.4 * flops_of_program(a, p));

    p = support_expand(a, arena_format(a, "%s; Y[n,p,q,c] = X[n,p+r-1,q+s-1,c] * W[r,s,c]", sizes), DTYPE_F32);
    cr_expect_eq(winograd_apply(a, p, NULL, &m, 2), p);
}
