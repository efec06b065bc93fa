#include "tiler/device/staged_tile.h"

/* The same plan, with the two inner loops of a bundle in each other's places. */
static kernel_plan crossed(const kernel_plan *k, bundle_kind kind)
{
    kernel_plan other = *k;
    const int inner = k->bundles[kind].loop_count - 1;
    other.bundles[kind].loops[inner] = k->bundles[kind].loops[inner - 1];
    other.bundles[kind].loops[inner - 1] = k->bundles[kind].loops[inner];
    return other;
}

/* Fetches go along the loop in which the operand has its least stride. */
static void choose_direction(const kernel_plan *k, const block_plan *b, int operand, staged_tile *t)
{
    const affine *offset = &k->shape->forms[k->shape->operands[operand].offset.form];
    int64_t least = NO_LIMIT;
    t->along = t->minor;
    for (int axis = 0; axis < 2; axis++) {
        const bundle_kind kind = axis ? t->major : t->minor;
        const bundle *own = &k->bundles[kind];
        for (int back = 0; back < min64(own->loop_count, b->weave[kind] ? 2 : 1); back++) {
            const int64_t stride = abs64(offset->coefficient[own->loops[own->loop_count - 1 - back]]);
            if (stride && stride < least) {
                least = stride;
                t->along = kind;
                t->is_crosswise = back;
            }
        }
    }
    t->across = t->along == t->major ? t->minor : t->major;
}

static int widest_fetch(const kernel_plan *k, const block_plan *b, int operand, const staged_tile *t)
{
    const int points = block_points(b, t->major) * block_points(b, t->minor);
    int64_t most = min64(GPU_VECTOR_BYTES / dtype_bytes(k->shape->type), block_points(b, t->along));
    most = min64(most, max64(points / block_thread_count(b), 1));
    most = b->weave[t->along] ? min64(most, b->weave[t->along]) : most;
    if (!t->is_crosswise)
        return block_vector_width(k, operand, t->along, (int)most);
    const kernel_plan other = crossed(k, t->along);
    return block_vector_width(&other, operand, t->along, (int)most);
}

/* Such a copy changes nothing on the way, and gives zeros for what it does not read. */
static bool can_be_direct(const kernel_plan *k, int operand, const staged_tile *t)
{
    const kernel_shape *s = k->shape;
    const kernel_operand *o = &s->operands[operand];
    return k->machine->gpu->async_copies && o->type == s->type && !block_is_buffer(s, operand) &&
           !s->constraints.count && block_pads_with_zeros(o) &&
           (t->width == 1 || (t->along == t->minor && !t->is_crosswise));
}

/* Each point of the sum at which a thread fetches may cost it divisions. It then has few such points, and at each
 * fetches several times, a line apart. */
static int fetching_lanes(const kernel_plan *k, const block_plan *b, const staged_tile *t)
{
    const int threads = block_thread_count(b), runs = block_points(b, t->along) / t->width;
    int64_t lanes = min64(runs, threads);
    if (t->across == BUNDLE_SUM && !block_lies_in_one_run(k, b, BUNDLE_SUM))
        lanes = min64(
            lanes, max64(threads / block_points(b, BUNDLE_SUM), GPU_LINE / (t->width * dtype_bytes(k->shape->type))));
    return (int)lanes;
}

static staged_tile tile_at(const kernel_plan *k, const block_plan *b, int operand, int64_t offset)
{
    const kernel_shape *s = k->shape;
    staged_tile t = {BUNDLE_ROW, BUNDLE_COLUMN, .offset = offset};
    if (s->sum_loops) {
        t.major = BUNDLE_SUM;
        t.minor = kernel_operand_depends(k, BUNDLE_ROW, operand) ? BUNDLE_ROW : BUNDLE_COLUMN;
    }
    choose_direction(k, b, operand, &t);

    t.width = widest_fetch(k, b, operand, &t);
    t.is_direct = can_be_direct(k, operand, &t);
    t.lanes = fetching_lanes(k, b, &t);
    t.fetches = (int)ceil_div(block_points(b, t.major) * block_points(b, t.minor) / t.width, block_thread_count(b));

    /* Threads that fetch down a column would all meet in one bank. The padding keeps each row's runs aligned. */
    t.stride = block_points(b, t.minor) + (t.along == t.major ? b->run[t.minor] : 0);
    t.elements = (int)round_up((int64_t)t.stride * block_points(b, t.major), GPU_VECTOR_BYTES);
    return t;
}

static int64_t bytes_before(const kernel_plan *k, const block_plan *b, int end)
{
    int64_t elements = 0;
    for (int operand = 1; operand < end; operand++)
        elements += block_stages_operand(b, operand) ? tile_at(k, b, operand, 0).elements : 0;
    return elements * dtype_bytes(k->shape->type) * block_depth(k, b);
}

staged_tile block_staged_tile(const kernel_plan *k, const block_plan *b, int operand)
{
    return tile_at(k, b, operand, bytes_before(k, b, operand));
}

int64_t block_staged_bytes(const kernel_plan *k, const block_plan *b)
{
    return bytes_before(k, b, k->shape->operand_count);
}
