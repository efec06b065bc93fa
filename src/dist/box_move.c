#include "dist/box_move.h"

#include "base/integer.h"
#include "dist/comm.h"
#include "exec/buffer.h"

#include <string.h>

box_view box_view_of(const box_move *m, const span *box, const void *data)
{
    box_view view = {.start = (char *)data, .unbroken = true};
    int64_t stride = dtype_bytes(m->type), packed = stride;
    for (int axis = m->rank - 1; axis >= 0; axis--) {
        const span *piece = &m->piece[axis];
        view.start += (piece->first - box[axis].first) / box[axis].step * stride;
        view.strides[axis] = piece->count > 1 ? piece->step / box[axis].step * stride : packed;
        view.unbroken &= view.strides[axis] == packed;
        stride *= box[axis].count;
        packed *= piece->count;
    }
    return view;
}

static void add_floats(float *restrict to, const float *restrict from, int64_t count)
{
#pragma omp simd
    for (int64_t k = 0; k < count; k++)
        to[k] += from[k];
}

static void add_doubles(double *restrict to, const double *restrict from, int64_t count)
{
#pragma omp simd
    for (int64_t k = 0; k < count; k++)
        to[k] += from[k];
}

static void move_row(const box_move *m, char *to, int64_t to_stride, const char *from, int64_t from_stride,
                     int64_t count)
{
    const dtype type = m->type;
    const int64_t item = dtype_bytes(type);
    const bool dense = to_stride == item && from_stride == item;
    if (dense && !m->combines) {
        memcpy(to, from, (size_t)(count * item));
    } else if (dense && m->reduce == REDUCE_SUM && type == DTYPE_F32) {
        add_floats((float *)to, (const float *)from, count);
    } else if (dense && m->reduce == REDUCE_SUM) {
        add_doubles((double *)to, (const double *)from, count);
    } else {
        for (int64_t k = 0; k < count; k++, to += to_stride, from += from_stride) {
            const double x = buffer_get(type, from, 0);
            buffer_set(type, to, 0, m->combines ? reduction_combine(m->reduce, buffer_get(type, to, 0), x) : x);
        }
    }
}

/* A side without a view is packed. */
typedef struct {
    const box_view *view;
    char *packed;
} side;

static bool runs_on(const side *s, int axis, int64_t inner_stride, int64_t inner_count)
{
    return !s->view || s->view->strides[axis] == inner_stride * inner_count;
}

static char *row_start(const side *s, int outer_axes, const int64_t *index, int64_t packed_bytes)
{
    char *start = s->view ? s->view->start : s->packed + packed_bytes;
    for (int axis = 0; s->view && axis < outer_axes; axis++)
        start += index[axis] * s->view->strides[axis];
    return start;
}

static void move(const box_move *m, side to, side from, int64_t first, int64_t count)
{
    /* A row is all the trailing axes that run on evenly on both sides. */
    const int64_t item = dtype_bytes(m->type);
    int outer = m->rank;
    while (outer > 1 && m->piece[outer - 1].count == 1)
        outer--;
    const int64_t to_stride = to.view && outer ? to.view->strides[outer - 1] : item;
    const int64_t from_stride = from.view && outer ? from.view->strides[outer - 1] : item;
    int64_t row = 1, index[ARRAY_MAX_RANK] = {0};
    while (outer > 0 && runs_on(&to, outer - 1, to_stride, row) && runs_on(&from, outer - 1, from_stride, row))
        row *= m->piece[--outer].count;
    for (int64_t axis = outer - 1, left = first / row; axis >= 0; left /= m->piece[axis--].count)
        index[axis] = left % m->piece[axis].count;
    for (int64_t done = 0, skipped = first % row; done < count; skipped = 0) {
        const int64_t length = min64(row - skipped, count - done);
        move_row(m, row_start(&to, outer, index, done * item) + (to.view ? skipped * to_stride : 0), to_stride,
                 row_start(&from, outer, index, done * item) + (from.view ? skipped * from_stride : 0), from_stride,
                 length);
        done += length;
        for (int axis = outer - 1; axis >= 0 && ++index[axis] == m->piece[axis].count; axis--)
            index[axis] = 0;
    }
}

void box_move_between(const box_move *m, const box_view *to, const box_view *from, int64_t first, int64_t count)
{
    move(m, (side){.view = to}, (side){.view = from}, first, count);
}

void box_pack(const box_move *m, void *packed, const box_view *from, int64_t first, int64_t count)
{
    box_move copying = *m;
    copying.combines = false;
    move(&copying, (side){.packed = packed}, (side){.view = from}, first, count);
}

void box_unpack(const box_move *m, const box_view *to, const void *packed, int64_t first, int64_t count)
{
    move(m, (side){.view = to}, (side){.packed = (char *)packed}, first, count);
}
