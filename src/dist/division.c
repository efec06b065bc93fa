#include "dist/division.h"

#include "base/integer.h"
#include "exec/buffer.h"
#include "loopnest/support.h"

#include <string.h>

static const double even_enough = 1.04, too_uneven = 2; /* the largest part, over the mean */

division division_start(int ranks)
{
    division d = {.ranks = ranks};
    for (int prime = 2, left = ranks; left > 1; prime = prime > left / prime ? left : prime + 1)
        for (; left % prime == 0 && left > 1; left /= prime)
            d.cuts[d.cut_count++] = (cut){CUT_IDLE, prime, left / prime};
    return d;
}

int64_t division_parts(const division *d, int along)
{
    int64_t parts = 1;
    for (const cut *c = d->cuts; c < d->cuts + d->cut_count; c++)
        parts *= c->along == along ? c->parts : 1;
    return parts;
}

bool division_includes(const division *d, int rank)
{
    for (const cut *c = d->cuts; c < d->cuts + d->cut_count; c++)
        if (c->along == CUT_IDLE && rank / c->stride % c->parts)
            return false;
    return d->ranks == 0 || rank < d->ranks;
}

span division_span(const division *d, int along, int64_t length, int rank)
{
    span s = span_whole(length);
    for (const cut *c = d->cuts; c < d->cuts + d->cut_count; c++)
        if (c->along == along)
            s = span_part(s, c->parts, rank / c->stride % c->parts, d->cyclic >> along & 1);
    return s;
}

bool division_equal(const division *d, const division *e)
{
    return d->ranks == e->ranks && d->cyclic == e->cyclic && d->cut_count == e->cut_count &&
           memcmp(d->cuts, e->cuts, (size_t)d->cut_count * sizeof *d->cuts) == 0;
}

bool layout_box(const division *layout, const array *of, int rank, span *box)
{
    bool has_part = division_includes(layout, rank);
    for (int axis = 0; has_part && axis < of->rank; axis++) {
        box[axis] = division_span(layout, axis, of->shape[axis], rank);
        has_part = box[axis].count > 0;
    }
    for (int axis = 0; !has_part && axis < of->rank; axis++)
        box[axis] = span_whole(0);
    return has_part;
}

stretch layout_locate(const division *layout, const array *of, int64_t element, int asker)
{
    int64_t at[ARRAY_MAX_RANK];
    span box[ARRAY_MAX_RANK];
    for (int64_t axis = of->rank - 1, left = element; axis >= 0; left /= of->shape[axis--]) {
        at[axis] = left % of->shape[axis];
        box[axis] = span_whole(of->shape[axis]);
    }
    int rank = layout->ranks ? 0 : asker;
    for (const cut *c = layout->cuts; c < layout->cuts + layout->cut_count; c++) {
        const int64_t part = span_block_of(box[c->along], c->parts, at[c->along]);
        box[c->along] = span_part(box[c->along], c->parts, part, false);
        rank += (int)part * c->stride;
    }
    int64_t in_box = 0, stride = 1, before = 0, length = 1;
    bool unbroken = true;
    for (int axis = of->rank - 1; axis >= 0; axis--) {
        in_box += (at[axis] - box[axis].first) * stride;
        stride *= box[axis].count;
        before = unbroken ? in_box : before;
        length = unbroken ? stride : length;
        unbroken &= box[axis].count == of->shape[axis];
    }
    return (stretch){rank, element - before, element - before + length, in_box - before};
}

int layout_owner(const division *layout, const array *of, const int64_t *at, int64_t *in_box)
{
    int rank = 0;
    *in_box = 0;
    for (int axis = 0; axis < of->rank; axis++) {
        const bool cyclic = layout->cyclic >> axis & 1;
        span s = span_whole(of->shape[axis]);
        for (const cut *c = layout->cuts; c < layout->cuts + layout->cut_count; c++) {
            if (c->along != axis)
                continue;
            const int64_t part =
                cyclic ? (at[axis] - s.first) / s.step % c->parts : span_block_of(s, c->parts, at[axis]);
            s = span_part(s, c->parts, part, cyclic);
            rank += (int)part * c->stride;
        }
        if (!of->sparse_axes) /* its box may have more places than can be counted */
            *in_box = *in_box * s.count + (at[axis] - s.first) / s.step;
    }
    return rank;
}

division layout_slabs(const array *of, int ranks)
{
    division slabs = of->rank ? division_start(ranks) : (division){0};
    for (int k = 0; k < slabs.cut_count; k++)
        slabs.cuts[k].along = 0;
    return slabs;
}

static int axis_to_cut(const division *layout, const array *of, int parts, uint32_t spared)
{
    int best = 0;
    double least = 0;
    for (int axis = 0; axis < of->rank; axis++) {
        const int64_t length = max64(ceil_div(of->shape[axis], division_parts(layout, axis)), 1);
        const double uneven = (double)round_up(length, parts) / (double)length;
        const double cost = (uneven < even_enough ? even_enough : uneven) * (spared >> axis & 1 ? even_enough : 1);
        if (axis == 0 || cost < least) {
            best = axis;
            least = cost;
        }
    }
    return best;
}

void layout_complete(division *layout, const array *of, uint32_t spared)
{
    if (of->rank == 0) {
        *layout = (division){0};
        return;
    }
    /* They go last, so that each splits a box that the other digits have settled. */
    const division given = *layout;
    layout->cut_count = 0;
    for (int idle = 0; idle < 2; idle++)
        for (const cut *c = given.cuts; c < given.cuts + given.cut_count; c++)
            if ((c->along == CUT_IDLE) == idle) {
                const int along = idle ? axis_to_cut(layout, of, c->parts, spared) : c->along;
                layout->cuts[layout->cut_count++] = (cut){along, c->parts, c->stride};
            }
}

division layout_plain(const array *of, int ranks)
{
    division layout = division_start(ranks);
    layout_complete(&layout, of, 0);
    return layout;
}

division layout_balanced(const array *of, int ranks)
{
    array numbers = *of;
    numbers.rank -= of->has_pairs;
    division layout = layout_plain(&numbers, ranks);
    for (const cut *c = layout.cuts; c < layout.cuts + layout.cut_count; c++)
        layout.cyclic |= of->sparse_axes & UINT32_C(1) << c->along;
    return layout;
}

bool layout_suits(const division *layout, const array *of, int ranks)
{
    if (of->rank == 0)
        return layout->ranks == 0;
    span box[ARRAY_MAX_RANK];
    layout_box(layout, of, 0, box); /* the first part is the largest */
    return array_expected_bytes(of) <= SMALL_ARRAY_BYTES ||
           (double)box_volume(of->rank, box) * ranks < too_uneven * (double)array_elements(of);
}
