#include "dist/rank_tests.h"

#include "dist/division.h"
#include "dist/npy_part.h"

#include <math.h>

void rank_test_collectives(comm *c)
{
    enum { LONG = 700 };
    double numbers[LONG];
    for (int count = 3; count <= LONG; count += LONG - 3) {
        for (int k = 0; k < count; k++)
            numbers[k] = k + c->rank;
        comm_all_reduce(c, numbers, count, REDUCE_SUM);
        for (int k = 0; k < count; k++)
            RANK_ASSERT(numbers[k] == c->size * (k + (c->size - 1) / 2.0), "sum %d of %d is %g", k, count, numbers[k]);
    }
    double extremes[] = {c->rank, c->rank == c->size / 2 ? NAN : 1};
    comm_all_reduce(c, extremes, 2, REDUCE_MAX);
    RANK_ASSERT(extremes[0] == c->size - 1 && isnan(extremes[1]), "the maxima are %g and %g", extremes[0], extremes[1]);

    int64_t starts[LONG], sent[LONG], received[LONG];
    for (int r = 0; r <= c->size; r++) {
        starts[r] = r;
        sent[r] = 100 * c->rank + r;
    }
    c->sent_bytes = c->received_bytes = 0;
    comm_all_to_all(c, sent, starts, received, starts, sizeof *sent);
    for (int r = 0; r < c->size; r++)
        RANK_ASSERT(received[r] == 100 * r + c->rank, "rank %d sent the wrong item", r);
    const int64_t bytes = (c->size - 1) * (int64_t)sizeof *sent;
    RANK_ASSERT(c->sent_bytes == bytes && c->received_bytes == bytes, "the bytes are miscounted");
}

static double element_of_box(const array *of, const span *box, int64_t k)
{
    int64_t at = 0, stride = 1;
    for (int axis = of->rank - 1; axis >= 0; k /= box[axis].count, stride *= of->shape[axis--])
        at += (box[axis].first + k % box[axis].count * box[axis].step) * stride;
    return (double)at;
}

/* Each element holds its position. One layout writes, and another reads. */
static void write_and_read(arena *a, comm *c, const array *of, int written_axis, int read_axis, bool cyclic)
{
    division layouts[] = {division_start(c->size), division_start(c->size)};
    span boxes[2][ARRAY_MAX_RANK];
    double *data[2];
    for (int side = 0; side < 2; side++) {
        for (int k = 0; k < layouts[side].cut_count; k++)
            layouts[side].cuts[k].along = side ? read_axis : written_axis;
        layouts[side].cyclic = side && cyclic ? 1U << read_axis : 0;
        layout_box(&layouts[side], of, c->rank, boxes[side]);
        data[side] = ARENA_NEW(a, double, box_volume(of->rank, boxes[side]));
    }
    for (int64_t k = 0; k < box_volume(of->rank, boxes[0]); k++)
        data[0][k] = element_of_box(of, boxes[0], k);
    hbltile_diag diag;
    npy_file file;
    RANK_ASSERT(npy_part_save(c, 1, &(saved_part){"parts.npy", of, boxes[0], .data = data[0]}, &diag) &&
                    npy_open(&file, "parts.npy", &diag) && npy_part_read(c, &file, boxes[1], DTYPE_F64, data[1], &diag),
                "%s", diag.message);
    npy_close(&file);
    for (int64_t k = 0; k < box_volume(of->rank, boxes[1]); k++)
        RANK_ASSERT(data[1][k] == element_of_box(of, boxes[1], k),
                    "a part written along axis %d and read along %d is wrong", written_axis, read_axis);
}

void rank_test_files(comm *c)
{
    const array of = {.name = "X", .rank = 3, .shape = (const int64_t[]){5, 7, 600}};
    arena a = {0};
    for (int axis = 0; axis < of.rank; axis++) {
        write_and_read(&a, c, &of, axis, (axis + 1) % of.rank, false);
        write_and_read(&a, c, &of, axis, axis, true);
    }
    arena_free(&a);
}
