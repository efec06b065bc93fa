/* What a kernel that looks ahead fetches, and how fast. */
#include "tiler/kernel/kernel_plan.h"

#include <math.h>

enum { MAX_OVERLAP = 4, MAX_IN_A_STEP = 8 };

static dense_loop least_stride(const kernel_plan *k, int operand, bundle_kind within)
{
    const kernel_operand *o = &k->shape->operands[operand];
    dense_loop dense = {.stride = NO_LIMIT};
    for (bundle_kind kind = 0; kind < BUNDLE_COUNT; kind++) {
        const bundle *b = &k->bundles[kind];
        for (int l = 0; l < b->loop_count && kind != within; l++) {
            int64_t stride = k->shape->forms[o->offset.form].coefficient[b->loops[l]];
            if (stride && abs64(stride) < dense.stride)
                dense = (dense_loop){
                    kind, abs64(stride),
                    l == b->loop_count - 1 && stride > 0 && stride * dtype_bytes(o->type) <= KERNEL_LINE, BUNDLE_COUNT};
        }
    }
    return dense;
}

dense_loop kernel_dense_loop(const kernel_plan *k, int operand)
{
    dense_loop dense = least_stride(k, operand, BUNDLE_COUNT);
    const bundle *b = &k->bundles[dense.bundle];
    if (!dense.innermost || dense.stride != 1 || b->outer > 1 || b->block < bundle_tile_count(b))
        return dense;
    dense_loop next = least_stride(k, operand, dense.bundle);
    if (next.stride != b->inner || kernel_stride(k, next.bundle, k->shape->operands[operand].offset.form) != b->inner)
        return dense;
    return (dense_loop){next.bundle, next.stride, true, dense.bundle};
}

bool kernel_fetches_panels(const kernel_plan *k)
{
    const kernel_shape *s = k->shape;
    if (!k->looks_ahead || !s->panels || kernel_packs(k, s->panels) != BUNDLE_COUNT)
        return false;

    const bundle *columns = &k->bundles[BUNDLE_COLUMN];
    const bool has_whole_sum = kernel_has_one_block(k, BUNDLE_SUM);
    return kernel_stride(k, BUNDLE_SUM, s->operands[s->panels].offset.form) == columns->chunk &&
           columns->entries == 1 &&
           (has_whole_sum ? !kernel_has_one_block(k, BUNDLE_COLUMN) || k->bundles[BUNDLE_BATCH].set
                          : columns->block == 1);
}

/* A sliding window would list each line many times over, and the hardware follows it well enough. */
bool kernel_fetches_ahead(const kernel_plan *k, int operand)
{
    const kernel_shape *s = k->shape;
    const kernel_operand *o = &s->operands[operand];
    if (kernel_fetches_panels(k))
        return operand == s->panels;

    const int64_t *slab_offsets = s->tiling->slab_offsets;
    const bool moves = slab_offsets ? slab_offsets[s->operand_reference[operand]] != 0
                                    : kernel_depends(k, k->order[BUNDLE_COUNT - 1], o->offset.form);
    if (!k->looks_ahead || !moves || (!operand && kernel_streams_result(k)))
        return false;
    for (int earlier = 1; earlier < operand; earlier++)
        if (s->operands[earlier].buffer == o->buffer && s->operands[earlier].offset.form == o->offset.form)
            return false;
    double points = 1;
    for (int l = 0; l < s->nest->loop_count; l++)
        points *= s->forms[o->offset.form].coefficient[l] ? (double)s->extent[l] : 1;
    return points <= MAX_OVERLAP * (double)array_elements(s->nest->references[o->buffer].value->array);
}

/* An operand that lies along the columns and is read in place gives each step of the sum a stream of its own, which is
 * more than the hardware follows. */
bool kernel_fetches_next_tile(const kernel_plan *k, int operand)
{
    const kernel_operand *o = &k->shape->operands[operand];
    const bundle *rows = &k->bundles[BUNDLE_ROW], *columns = &k->bundles[BUNDLE_COLUMN];
    if (!operand || k->vector != BUNDLE_COLUMN || k->rows_outside || bundle_tile_points(rows) < KERNEL_SPARE_LOADS ||
        columns->entries > 1 || columns->block < 2 || columns->chunk >= columns->inner || o->guards.count)
        return false;

    return kernel_stride(k, BUNDLE_COLUMN, o->offset.form) == 1 &&
           kernel_stride(k, BUNDLE_SUM, o->offset.form) > 2 * columns->chunk &&
           !kernel_depends(k, BUNDLE_ROW, o->offset.form) && kernel_packs(k, operand) == BUNDLE_COUNT &&
           !kernel_spreads(k->shape, operand) && !kernel_fetches_ahead(k, operand);
}

double kernel_listed_lines(const kernel_plan *k, int operand)
{
    const kernel_operand *o = &k->shape->operands[operand];
    dense_loop dense = kernel_dense_loop(k, operand);
    double lines =
        fmin((double)dense.stride * dtype_bytes(o->type) / KERNEL_LINE, dense.within == BUNDLE_COUNT ? 1 : INFINITY);
    for (bundle_kind kind = 0; kind < BUNDLE_COUNT; kind++) {
        const bundle *b = &k->bundles[kind];
        if (!kernel_depends(k, kind, o->offset.form) || kind == dense.within)
            continue;
        double points = (double)(b->block * b->entries * min64(b->chunk, b->inner));
        lines *= points;
        if (kind == dense.bundle && dense.innermost && b->inner * dense.stride * dtype_bytes(o->type) % KERNEL_LINE)
            lines *= 1 + fmin(KERNEL_LINE / (double)(b->chunk * dense.stride * dtype_bytes(o->type)), 1);
    }
    return lines;
}

int64_t kernel_queue_lines(const kernel_plan *k)
{
    return min64(k->machine->caches[k->machine->cache_count > 1].bytes / KERNEL_LINE / 2 + 1, 1 << 15);
}

int kernel_prefetches(const kernel_plan *k, int steps)
{
    double lines = 0, block_steps = (double)kernel_run_steps(k);
    for (int operand = 0; operand < k->shape->operand_count; operand++)
        lines += kernel_fetches_ahead(k, operand) ? kernel_listed_lines(k, operand) : 0;
    for (bundle_kind b = BUNDLE_ROW; b < BUNDLE_COUNT; b++)
        block_steps *= (double)k->bundles[b].block;
    double wanted = ceil(fmin(lines, (double)kernel_queue_lines(k)) / block_steps * steps);
    return (int)fmin(wanted, fmin(MAX_IN_A_STEP * steps, KERNEL_QUEUE_SLACK));
}
