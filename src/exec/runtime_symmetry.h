/* Repacks symmetric arrays, and tests their symmetry. The library compiles this text, and `emit` copies it. */
#include <float.h>
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { HBL_VARIABLES = 32, HBL_RUN = 128, HBL_LONG_RUN = 8, HBL_SHARED_FROM = 1 << 15 };

/* A lone variable, or a group of items whose tuples descend; see loopnest/fold.h. */
struct hbl_fold {
    int items, parts, sign, variable;
    int children; /* the place of the first, counted from this fold */
    uint32_t variables;
    int64_t extent;
};

/* The last `inner` axes of the result share no variable with the others, in it or in the source, whose axes with their
 * variables are `inner_sources`. So one table of offsets serves each of the result's rows. */
struct hbl_repack {
    int rank, source_rank, inner, narrow;
    uint32_t inner_sources, weighted;
    const struct hbl_fold *folds; /* the result's axes, the source's, and their children */
};

/* A tuple, and the next few, in which only one variable moves. */
struct hbl_run {
    int64_t at[HBL_VARIABLES], length;
    int moving;
    double weight;
};

/* The descending tuples of so many items that start below `first`. */
static inline int64_t hbl_tuples_below(int64_t first, int items, int sign)
{
    const int64_t choices = sign > 0 ? first + items - 1 : first;
    int64_t ways = choices;
    if (items == 2)
        return choices * (choices - 1) / 2;
    for (int k = 1; k < items; k++)
        ways = ways * (choices - k) / (k + 1);
    return ways;
}

/* The first item of the tuple of this number, which is below `limit`. */
static inline int64_t hbl_first_item(int64_t number, int items, int sign, int64_t limit)
{
    int64_t low = items == 1 ? number : 0;
    while (items > 1 && limit - low > 1) {
        const int64_t middle = low + (limit - low) / 2;
        if (hbl_tuples_below(middle, items, sign) <= number)
            low = middle;
        else
            limit = middle;
    }
    return low;
}

/* Sets the fold's variables, makes its last the moving one, and returns how many tuples this one stands for. */
static inline double hbl_decode(const struct hbl_fold *f, int64_t number, struct hbl_run *run)
{
    if (!f->items) {
        run->at[run->moving = f->variable] = number;
        run->length = f->extent - number;
        return 1;
    }
    const struct hbl_fold *child = f + f->children;
    int64_t choices = 1, previous = -1, room = 1;
    double orders = 1;
    for (int part = 0; part < f->parts; part++)
        choices *= child[part].extent;
    for (int item = 0, tied = 1; item < f->items; item++) {
        const int64_t chosen = hbl_first_item(number, f->items - item, f->sign, item ? previous + 1 : choices);
        number -= hbl_tuples_below(chosen, f->items - item, f->sign);
        tied = chosen == previous ? tied + 1 : 1;
        orders = orders * (item + 1) / tied;
        room = previous - chosen;
        previous = chosen;
        int64_t rest = chosen, stride = choices;
        for (int part = 1; part < f->parts; part++, child++) {
            stride /= child->extent;
            orders *= hbl_decode(child, rest / stride, run);
            rest %= stride;
        }
        orders *= hbl_decode(child++, rest, run);
    }
    if (run->length > room) /* a tie is a run of its own, so that a run has one weight */
        run->length = room > 1 ? room : 1;
    return orders;
}

/* Along the run, appends the fold's number to `numbers` as a row-major digit, and multiplies `signs` by the sign of
 * sorting it, which is 0 if the tuple has no place. */
static inline void hbl_encode(const struct hbl_fold *f, const struct hbl_run *run, int length, int64_t *numbers,
                              int64_t *signs)
{
    if (f->items < 1) {
        const int64_t first = run->at[f->variable], step = f->variable == run->moving, extent = f->extent;
        for (int e = 0; e < length; e++)
            numbers[e] = numbers[e] * extent + first + step * e;
        return;
    }
    const int64_t extent = f->extent, sign = f->sign;
    if (length > 1 && !(f->variables >> run->moving & 1)) {
        int64_t number = 0, own_sign = 1;
        hbl_encode(f, run, 1, &number, &own_sign);
        for (int e = 0; e < length; e++) {
            numbers[e] = numbers[e] * extent + number;
            signs[e] *= own_sign;
        }
        return;
    }
    int64_t items[HBL_VARIABLES][HBL_RUN];
    for (int item = 0; item < f->items; item++) {
        memset(items[item], 0, (size_t)length * sizeof(int64_t));
        for (int part = 0; part < f->parts; part++)
            hbl_encode(&f[f->children + item * f->parts + part], run, length, items[item], signs);
        for (int place = item; place > 0; place--)
            for (int e = 0; e < length; e++) {
                const int64_t before = items[place - 1][e], after = items[place][e];
                items[place - 1][e] = before > after ? before : after;
                items[place][e] = before > after ? after : before;
                signs[e] *= sign > 0 ? 1 : (before > after) - (before < after);
            }
    }
    for (int e = 0; e < length; e++)
        numbers[e] = numbers[e] * extent + items[f->items - 1][e];
    for (int item = 0; item < f->items - 1; item++)
        for (int e = 0; e < length; e++)
            numbers[e] += hbl_tuples_below(items[item][e], f->items - item, (int)sign);
}

/* From element `at` of the result's axes [first, end), and of at most so many elements. */
static inline void hbl_start_run(const struct hbl_repack *r, int first, int end, int64_t at, int64_t most,
                                 struct hbl_run *run)
{
    int64_t digits[HBL_VARIABLES];
    for (int axis = end; axis-- > first; at /= r->folds[axis].extent)
        digits[axis] = at % r->folds[axis].extent;
    run->weight = 1;
    for (int axis = first; axis < end; axis++) {
        const double orders = hbl_decode(&r->folds[axis], digits[axis], run);
        run->weight *= r->weighted >> axis & 1 ? orders : 1;
    }
    run->length = run->length < most ? run->length : most;
}

/* For the run's first elements: the offset along the source's axes in `sources`, and the factor. Returns their count.
 */
static inline int hbl_sources(const struct hbl_repack *r, const struct hbl_run *run, uint32_t sources, int64_t *offsets,
                              double *factors)
{
    const int length = (int)(run->length < HBL_RUN ? run->length : HBL_RUN);
    int64_t signs[HBL_RUN];
    for (int e = 0; e < length; e++) {
        offsets[e] = 0;
        signs[e] = 1;
    }
    for (int axis = 0; axis < r->source_rank; axis++) {
        const struct hbl_fold *f = &r->folds[r->rank + axis];
        if (sources >> axis & 1)
            hbl_encode(f, run, length, offsets, signs);
        else
            for (int e = 0; e < length; e++)
                offsets[e] *= f->extent;
    }
    for (int e = 0; e < length; e++) {
        offsets[e] = signs[e] ? offsets[e] : 0;
        factors[e] = run->weight * (double)signs[e];
    }
    return length;
}

/* A number that grows by `step` from one element of a run to the next, while that grows by `curve`. */
struct hbl_course {
    int64_t first, step, curve, sign;
};

/* Appends these folds to the course as row-major digits, and ends the run before any items change places. Fails if the
 * course is not one of those. */
static inline int hbl_follow(const struct hbl_fold *folds, int count, struct hbl_run *run, struct hbl_course *course)
{
    for (const struct hbl_fold *f = folds; f < folds + count; f++) {
        const int moves = (f->variables >> run->moving & 1) != 0;
        hbl_encode(f, run, 1, &course->first, &course->sign);
        course->step = course->step * f->extent + (moves && !f->items);
        course->curve *= f->extent;
        if (!moves || !f->items)
            continue;
        int64_t still[HBL_VARIABLES];
        struct hbl_course moving = {0, 0, 0, 1};
        int others = 0, degree = 1;
        for (int item = 0; item < f->items; item++) {
            struct hbl_course own = {0, 0, 0, 1};
            if (!hbl_follow(&f[f->children + item * f->parts], f->parts, run, &own) || own.curve ||
                (own.step && moving.step))
                return 0;
            if (own.step)
                moving = own;
            else
                still[others++] = own.first;
        }
        for (int k = 0; k < others && moving.step; k++) {
            const int64_t ahead = still[k] - moving.first, room = ahead ? (ahead + moving.step - 1) / moving.step : 1;
            degree += ahead < 0;
            run->length = ahead >= 0 && room < run->length ? room : run->length;
        }
        if (degree > 2)
            return 0;
        course->step += hbl_tuples_below(moving.first + moving.step, degree, f->sign) -
                        hbl_tuples_below(moving.first, degree, f->sign);
        course->curve += degree == 2 ? moving.step * moving.step : 0;
    }
    return 1;
}

static inline void hbl_copy_along(int narrow, void *result, int64_t at, const void *source, struct hbl_course c,
                                  const struct hbl_run *run)
{
    const double factor = (double)c.sign * run->weight;
    const size_t bytes = narrow ? sizeof(float) : sizeof(double), all = (size_t)run->length * bytes;
    if (factor == 0)
        memset((char *)result + (size_t)at * bytes, 0, all);
    else if (factor == 1 && c.step == 1 && !c.curve)
        memcpy((char *)result + (size_t)at * bytes, (const char *)source + (size_t)c.first * bytes, all);
    else if (narrow)
        for (const int64_t end = at + run->length; at < end; at++, c.first += c.step, c.step += c.curve)
            ((float *)result)[at] = (float)factor * ((const float *)source)[c.first];
    else
        for (const int64_t end = at + run->length; at < end; at++, c.first += c.step, c.step += c.curve)
            ((double *)result)[at] = factor * ((const double *)source)[c.first];
}

static inline void hbl_gather(int narrow, void *result, int64_t at, const void *source, int64_t origin, double factor,
                              int64_t count, const int64_t *offsets, const double *factors)
{
    if (factor == 0) {
        const size_t bytes = narrow ? sizeof(float) : sizeof(double);
        memset((char *)result + (size_t)at * bytes, 0, (size_t)count * bytes);
    } else if (narrow) {
        float *to = (float *)result + at;
        const float *from = (const float *)source + origin;
        for (int64_t e = 0; e < count; e++)
            to[e] = factors[e] != 0 ? (float)(factor * factors[e]) * from[offsets[e]] : 0;
    } else {
        double *to = (double *)result + at;
        const double *from = (const double *)source + origin;
        for (int64_t e = 0; e < count; e++)
            to[e] = factors[e] != 0 ? factor * factors[e] * from[offsets[e]] : 0;
    }
}

static inline int64_t hbl_elements(const struct hbl_fold *axes, int count)
{
    int64_t elements = 1;
    for (int axis = 0; axis < count; axis++)
        elements *= axes[axis].extent;
    return elements;
}

static inline void hbl_fill_table(const struct hbl_repack *r, int64_t width, int64_t *offsets, double *factors)
{
    for (int64_t at = 0; at < width;) {
        struct hbl_run run = {{0}, 1, 0, 1};
        hbl_start_run(r, r->rank - r->inner, r->rank, at, width - at, &run);
        at += hbl_sources(r, &run, r->inner_sources, offsets + at, factors + at);
    }
}

/* The result is not empty. Without memory for the table, every element is worked out alone. */
static inline void hbl_repack(const struct hbl_repack *r, void *result, const void *source, int threads)
{
    const int64_t elements = hbl_elements(r->folds, r->rank);
    if (!hbl_elements(r->folds + r->rank, r->source_rank)) {
        memset(result, 0, (size_t)elements * (r->narrow ? sizeof(float) : sizeof(double)));
        return;
    }
    int64_t width = hbl_elements(r->folds + r->rank - r->inner, r->inner);
    int64_t *table = r->inner ? malloc((size_t)width * (sizeof(int64_t) + sizeof(double))) : NULL;
    double *table_factors = table ? (double *)(table + width) : NULL;
    const int outer = table ? r->rank - r->inner : r->rank;
    const uint32_t sources = table ? ~r->inner_sources : UINT32_MAX;
    width = table ? width : 1;
    if (table)
        hbl_fill_table(r, width, table, table_factors);
    const int64_t rows = elements / width, parts = elements < HBL_SHARED_FROM ? 1 : threads;
#ifdef _OPENMP
#pragma omp parallel for num_threads(threads) if (parts > 1)
#endif
    for (int64_t part = 0; part < parts; part++) {
        int64_t offsets[HBL_RUN], row = rows * part / parts;
        double factors[HBL_RUN];
        struct hbl_run run = {{0}, 1, 0, 1};
        for (const int64_t end = rows * (part + 1) / parts; row < end;) {
            struct hbl_course course = {0, 0, 0, 1};
            hbl_start_run(r, 0, outer, row, end - row, &run);
            if (!table && run.length >= HBL_LONG_RUN && hbl_follow(r->folds + r->rank, r->source_rank, &run, &course)) {
                hbl_copy_along(r->narrow, result, row, source, course, &run);
                row += run.length;
                continue;
            }
            const int count = hbl_sources(r, &run, sources, offsets, factors);
            if (!table)
                hbl_gather(r->narrow, result, row, source, 0, 1, count, offsets, factors);
            for (int e = 0; table && e < count; e++)
                hbl_gather(r->narrow, result, (row + e) * width, source, offsets[e], factors[e], width, table,
                           table_factors);
            row += count;
        }
    }
    free(table);
}

/* A whole array, and a signed permutation of its axes as the stride that each axis has in the mirror image. */
struct hbl_mirror {
    int rank, narrow, sign;
    const int64_t *shape, *strides;
};

static inline double hbl_element(int narrow, const void *data, int64_t at)
{
    return narrow ? ((const float *)data)[at] : ((const double *)data)[at];
}

/* Where the image of a row's first element is. */
static inline int64_t hbl_mirrored_row(const struct hbl_mirror *m, int64_t row)
{
    int64_t offset = 0;
    for (int axis = m->rank - 1; axis-- > 0; row /= m->shape[axis])
        offset += row % m->shape[axis] * m->strides[axis];
    return offset;
}

static inline int64_t hbl_mirror_rows(const struct hbl_mirror *m)
{
    int64_t rows = 1;
    for (int axis = 0; axis < m->rank - 1; axis++)
        rows *= m->shape[axis];
    return rows;
}

/* Infinite if only one of the two is finite, or they are not finite in different ways. */
static inline double hbl_gap(double x, double y)
{
    const double gap = fabs(x - y);
    return gap <= DBL_MAX ? gap : x == y || (isnan(x) && isnan(y)) ? 0 : INFINITY;
}

/* A share of the largest finite element. */
static inline double hbl_mirror_tolerance(int narrow)
{
    return 100 * (narrow ? FLT_EPSILON : DBL_EPSILON);
}

/* A huge element must not hide a gap elsewhere, so a gap must also be small beside the larger of its two rows. The
 * share is wide, since a small row may have the rounding of a large one. */
static inline int hbl_gap_shows(double gap, double own_row, double other_row)
{
    return 128 * gap > own_row && 128 * gap > other_row;
}

/* An element whose gap shows; or -1. The rows are the slices across the first axis that moves. */
static inline int64_t hbl_find_gap_in_rows(const struct hbl_mirror *m, const void *data, double widest)
{
    const int64_t width = m->shape[m->rank - 1], stride = m->strides[m->rank - 1];
    const int64_t elements = hbl_mirror_rows(m) * width;
    int axis = 0;
    int64_t step = elements / m->shape[0];
    while (axis < m->rank - 1 && m->strides[axis] == step)
        step /= m->shape[++axis];
    const int64_t count = m->shape[axis];
    double *rows = calloc((size_t)count, sizeof(double));
    if (!rows)
        return -1;

    /* Most rows soon have an element beside which even the widest gap is small. */
    int any_small = 0;
    for (int64_t row = 0; row < count; row++) {
        for (int64_t e = 0; e < elements / count && hbl_gap_shows(widest, rows[row], 0); e++) {
            const double size = fabs(hbl_element(m->narrow, data, (e / step * count + row) * step + e % step));
            if (size > rows[row] && isfinite(size))
                rows[row] = size;
        }
        any_small |= hbl_gap_shows(widest, rows[row], 0);
    }

    int64_t found = -1;
    for (int64_t at = 0; any_small && found < 0 && at < elements; at++) {
        if (!hbl_gap_shows(widest, rows[at / step % count], 0))
            continue;
        const int64_t image = hbl_mirrored_row(m, at / width) + at % width * stride;
        const double gap = hbl_gap(hbl_element(m->narrow, data, at), m->sign * hbl_element(m->narrow, data, image));
        if (hbl_gap_shows(gap, rows[at / step % count], rows[image / step % count]))
            found = at;
    }
    free(rows);
    return found;
}

/* An element that is too far from its image; or -1. */
static inline int64_t hbl_find_asymmetry(const struct hbl_mirror *m, const void *data, int threads)
{
    const int64_t rows = hbl_mirror_rows(m), width = m->shape[m->rank - 1], stride = m->strides[m->rank - 1];
    const int narrow = m->narrow;
    const double sign = m->sign;
    double largest = 0, widest = 0;
#ifdef _OPENMP
#pragma omp parallel for num_threads(threads) if (rows * width >= HBL_SHARED_FROM) reduction(max : largest, widest)
#endif
    for (int64_t row = 0; row < rows; row++) {
        const int64_t image = hbl_mirrored_row(m, row);
        for (int64_t e = 0; e < width; e++) {
            const double x = hbl_element(narrow, data, row * width + e);
            const double y = sign * hbl_element(narrow, data, image + e * stride);
            if (x != y && hbl_gap(x, y) > widest)
                widest = hbl_gap(x, y);
            if (fabs(x) > largest && isfinite(x))
                largest = fabs(x);
        }
    }
    (void)threads;
    for (int64_t at = 0; widest > hbl_mirror_tolerance(narrow) * largest && at < rows * width; at++) {
        const int64_t image = hbl_mirrored_row(m, at / width) + at % width * stride;
        if (hbl_gap(hbl_element(narrow, data, at), sign * hbl_element(narrow, data, image)) == widest)
            return at;
    }
    return widest > 0 ? hbl_find_gap_in_rows(m, data, widest) : -1;
}
