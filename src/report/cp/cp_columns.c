#include "report/cp/cp_columns.h"

#include "base/integer.h"
#include "report/json.h"

#include <math.h>

enum { MAX_COLUMNS = 16, MAX_MODES = 8, BINS = 48, LISTED_ROWS = 4 };

/* The rows of one column that this rank answers for. */
typedef struct {
    double *first;
    int64_t stride, first_id, count, extent;
} column;

/* The rows fall into equal bins, and each gets the range of its numbers and 0. */
static void add_bins(const cp *d, column c, json_t *entry)
{
    const int64_t bins = min64(BINS, c.extent);
    double reach[2][BINS] = {{0}}; /* above 0, and below */
    for (int64_t row = 0; row < c.count; row++) {
        const double x = c.first[row * c.stride];
        double *bin = &reach[x < 0][(c.first_id + row) * bins / c.extent];
        *bin = fmax(*bin, fabs(x));
    }
    cp_reduce(d, reach[0], bins, REDUCE_MAX);
    cp_reduce(d, reach[1], bins, REDUCE_MAX);

    json_t *ranges = report_add(entry, "bins", json_array());
    for (int64_t bin = 0; bin < bins; bin++)
        report_add(ranges, NULL, json_pack("[ff]", 0 - reach[1][bin], reach[0][bin]));
}

/* Each row that is listed is set to 0. */
static void add_largest(const cp *d, column c, json_t *entry)
{
    json_t *listed = report_add(entry, "largest", json_array());
    for (int k = 0; k < LISTED_ROWS; k++) {
        int64_t best = -1;
        double own = 0;
        for (int64_t row = 0; row < c.count; row++)
            if (fabs(c.first[row * c.stride]) > own) {
                own = fabs(c.first[row * c.stride]);
                best = row;
            }
        double largest = own;
        cp_reduce(d, &largest, 1, REDUCE_MAX);
        if (!(largest > 0))
            return;

        double id = own == largest ? (double)(c.first_id + best) : INFINITY, value = 0;
        cp_reduce(d, &id, 1, REDUCE_MIN);
        if (own == largest && id == (double)(c.first_id + best)) {
            value = c.first[best * c.stride];
            c.first[best * c.stride] = 0;
        }
        cp_reduce(d, &value, 1, REDUCE_SUM);
        report_add(listed, NULL, json_pack("{sIsf}", "row", (json_int_t)id, "value", value));
    }
}

/* The norm of the slice of the weights or the core that goes with each of a mode's columns. */
static double *weights_of(cp *d, int mode)
{
    const array *last = cp_array(&d->scratch, d, d->order);
    const int rank = cp_rank_of(d, mode);
    double *data = ARENA_NEW(&d->scratch, double, array_elements(last)),
           *weights = ARENA_NEW(&d->scratch, double, rank);
    d->method->copy_result(d, d->order, data);

    int64_t stride = 1;
    for (int axis = mode + 1; axis < last->rank; axis++)
        stride *= last->shape[axis];
    for (int64_t at = 0; at < array_elements(last); at++)
        weights[at / stride % rank] = hypot(weights[at / stride % rank], data[at]);
    return weights;
}

static void add_mode(cp *d, int mode, json_t *columns)
{
    const cp_factor *f = &d->factors[mode];
    const int rank = cp_rank_of(d, mode);
    const int64_t rows = f->block_end - f->block_first;
    double *weights = weights_of(d, mode), *block = ARENA_NEW(&d->scratch, double, (1 + d->is_complex) * rows * rank);
    d->method->copy_result(d, mode, block);
    for (int64_t at = 0; d->is_complex && at < rows * rank; at++) /* of complex numbers, the magnitudes are shown */
        block[at] = hypot(block[2 * at], block[2 * at + 1]);
    for (int shown = 0; shown < min64(rank, MAX_COLUMNS); shown++) {
        int heaviest = 0;
        for (int r = 1; r < rank; r++)
            heaviest = weights[r] > weights[heaviest] ? r : heaviest;
        json_t *entry = report_add(columns, NULL, json_pack("{sisf}", "column", heaviest, "weight", weights[heaviest]));
        weights[heaviest] = -1;

        const column c = {block + heaviest, rank, f->block_first, rows, d->shape[mode]};
        add_bins(d, c, entry);
        add_largest(d, c, entry);
    }
    arena_free(&d->scratch);
}

void cp_columns_write(cp *d, json_t *root)
{
    json_t *modes = report_add(root, "columns", json_array());
    for (int mode = 0; mode < min64(d->order, MAX_MODES); mode++)
        add_mode(d, mode, report_add(modes, NULL, json_array()));
}
