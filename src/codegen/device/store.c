/* From a thread's totals to the output. */
#include "codegen/device/block.h"

form_value block_is_valid(const block_lowering *w, block_place at)
{
    form_value valid = EQ(w->lane[BUNDLE_SUM], 0);
    for (bundle_kind kind = 0; kind < BUNDLE_SUM; kind++)
        valid = AND(valid, w->points[kind][at.along[kind]].valid);
    return valid;
}

form_value block_part_address(const block_lowering *w, form_value part, block_place at)
{
    form_value offset = part;
    for (bundle_kind kind = 0; kind < BUNDLE_SUM; kind++)
        offset = ADD(MUL(offset, block_range(w->kernel, &w->plan, kind)), w->points[kind][at.along[kind]].number);
    return ADD(w->workspace, offset);
}

int block_part_width(const block_lowering *w)
{
    const int run = w->plan.run[BUNDLE_COLUMN];
    return kernel_inner_is_multiple(w->kernel, BUNDLE_COLUMN, run) ? run : 1;
}

static form_value result_at(block_lowering *w, form_value total, block_place at)
{
    const kernel_shape *s = w->shape;
    form_value scales[2];
    if (s->negated)
        total = form_operation(EXPR_NEGATE, total, NULL);
    if (s->scales.count) {
        block_product(w, &s->scales, at, scales);
        total = MUL(total, scales[1] ? MUL(scales[0], scales[1]) : scales[0]);
    }
    if (s->clears)
        total = CHOOSE(block_holds(w, &s->stored, at), total,
                       form_constant(w->f, w->scalar, reduction_identity(s->nest->reduce)));
    return total;
}

/* The places from this number on, which lie side by side in the output. */
static void store_run(block_lowering *w, const form_value *totals, int number, int width)
{
    const kernel_shape *s = w->shape;
    const block_place first = block_place_at(w, number);
    form_value writes = AND(block_is_valid(w, first), block_holds(w, &s->operands[0].guards, first));
    writes = form_let(w->f, "writes", s->clears ? writes : AND(writes, block_holds(w, &s->stored, first)));

    form_value address = block_address(w, 0, first), old[GPU_VECTOR_BYTES] = {0}, results[GPU_VECTOR_BYTES];
    if (!form_is(w->overwrites, true))
        block_load(w, address, width, AND(writes, form_not(w->overwrites)), 0, old);
    for (int lane = 0; lane < width; lane++) {
        const block_place at = block_place_at(w, number + lane);
        form_value result = form_let(w->f, "result", result_at(w, totals[number + lane], at));
        if (old[lane])
            result = form_let(w->f, "result",
                              CHOOSE(w->overwrites, result, form_reduce(s->nest->reduce, old[lane], result)));
        w->finished[number + lane] = results[lane] = result;
        if (s->nest->epilogue)
            results[lane] = CHOOSE(w->completes, block_evaluate(w, s->body.epilogue, at), result);
    }

    if (!form_is(writes, true))
        form_if(writes);
    block_store(address, width, results);
    form_end_all(w->f, !form_is(writes, true));
}

void block_finish(block_lowering *w, const form_value *totals)
{
    const int count = block_accumulators(&w->plan);
    for (int number = 0; w->plan.splits > 1 && number < count; number += block_part_width(w)) {
        form_if(block_is_valid(w, block_place_at(w, number)));
        block_store(block_part_address(w, w->split, block_place_at(w, number)), block_part_width(w), totals + number);
        form_end(w->f);
    }

    const bool writes_runs = w->shape->clears || !w->shape->stored.count;
    const int width = writes_runs ? block_vector_width(w->kernel, 0, BUNDLE_COLUMN, w->plan.run[BUNDLE_COLUMN]) : 1;
    block_start_values(w);
    w->finished = ARENA_NEW(w->arena, form_value, count);
    for (int number = 0; w->plan.splits == 1 && number < count; number += width)
        store_run(w, totals, number, width);
}
