/* The points are visited in strips of the innermost loop. Each operation of the tape fills a row with its values along
 * the strip, so that the cost of interpreting it is shared. */
#include "exec/reference/reference.h"

#include "base/integer.h"
#include "exec/buffer.h"
#include "exec/reference/plain_order.h"
#include "exec/reference/reference_math.h"
#include "exec/reference/reference_product.h"

#include <string.h>

enum { STRIP_POINTS = 256, POINTS_PER_THREAD = 1 << 16, CACHE_LINE_WORDS = 16 };

/* An affine function whose value is kept up to date as the loops advance. Values are computed modulo 2^64: the offset
 * of a padded reference can be huge, but only where it is not used. */
typedef struct {
    uint64_t coefficient[NEST_MAX_LOOPS], constant;
    int64_t limit; /* of a guard, which holds where 0 <= value < limit */
} form;

/* The form `first` is an element's offset or an index. The next `guard_count` say where the element exists. */
typedef struct {
    int first, guard_count;
} form_group;

/* What one thread owns. */
typedef struct {
    uint64_t *values; /* of the forms, where the innermost loop is 0 */
    double *rows;
} worker;

struct reference_kernel {
    const nest *nest;
    tape tape;
    int form_count;
    form *forms;
    form_group written;   /* its guards include the constraints */
    form_group *operands; /* for each operation that is a read or an index */
    int outer_count, outer[NEST_MAX_LOOPS], inner, threaded;
    int64_t extent[NEST_MAX_LOOPS], row_length;
    reference_format format;
    bool has_integers;            /* its rows and totals hold i64 in place of doubles */
    const padded_factors *padded; /* for each operation */
    bool assigns;                 /* no element gets more than one point, which replaces it */
    bool multiplies;              /* the nest sums products of two reads of one type, which are operations 0 and 1 */
    int middle;       /* if so, the loop around the innermost if no guard depends on it or on that, else -1 */
    int worker_count; /* 0 if there are no points */
    worker *workers;
};

/* Values of the innermost loop: from `from` up to, but not including, `to`. */
typedef struct {
    int64_t from, to;
} strip;

static void add_form(arena *a, reference_kernel *k, const affine *f, int64_t limit)
{
    form *added = ARENA_PUSH(a, k->forms, k->form_count);
    for (int l = 0; l < NEST_MAX_LOOPS; l++)
        added->coefficient[l] = (uint64_t)f->coefficient[l];
    added->constant = (uint64_t)f->constant;
    added->limit = limit;
}

static form_group add_reference(arena *a, reference_kernel *k, const reference *r)
{
    const array *of = r->value->array;
    form_group group = {.first = k->form_count};
    form *offset = ARENA_PUSH(a, k->forms, k->form_count);
    for (int axis = 0; axis < of->rank; axis++) {
        uint64_t length = (uint64_t)of->shape[axis];
        for (int l = 0; l < NEST_MAX_LOOPS; l++)
            offset->coefficient[l] = offset->coefficient[l] * length + (uint64_t)r->subscripts[axis].coefficient[l];
        offset->constant = offset->constant * length + (uint64_t)r->subscripts[axis].constant;
    }
    for (int axis = 0; axis < of->rank; axis++)
        if (plain_may_leave(k->nest, r, axis)) {
            add_form(a, k, &r->subscripts[axis], of->shape[axis]);
            group.guard_count++;
        }
    return group;
}

static void add_forms(arena *a, reference_kernel *k)
{
    const nest *n = k->nest;
    k->written = add_reference(a, k, &n->references[0]);
    for (int c = 0; c < n->constraint_count; c++)
        add_form(a, k, &n->constraints[c], 2 * NEST_MAX_MAGNITUDE);
    k->written.guard_count += n->constraint_count;
    k->operands = ARENA_NEW(a, form_group, k->tape.count);
    for (int o = 0; o < k->tape.count; o++) {
        const operation *op = &k->tape.operations[o];
        if (op->kind == EXPR_READ) {
            k->operands[o] = add_reference(a, k, &n->references[op->reference]);
        } else if (op->kind == EXPR_INDEX) {
            k->operands[o].first = k->form_count;
            add_form(a, k, op->index, 0);
        }
    }
}

/* A nest without loops gets loop 0, with one point. */
static void choose_loops(arena *a, reference_kernel *k, int threads)
{
    const nest *n = k->nest;
    schedule order = plain_order(a, n);
    for (int l = 0; l < NEST_MAX_LOOPS; l++)
        k->extent[l] = l < n->loop_count ? n->loops[l].extent : 1;
    for (int d = 0; d + 1 < order.loop_count; d++)
        k->outer[k->outer_count++] = schedule_loop_index(&order.loops[d]);
    k->inner = order.loop_count ? schedule_loop_index(&order.loops[order.loop_count - 1]) : 0;
    k->row_length = min64(k->extent[k->inner], STRIP_POINTS);

    loop_set separating = plain_separating_loops(n);
    int64_t most = min64(threads, ceil_div(nest_box_points(n), POINTS_PER_THREAD));
    k->worker_count = 1;
    for (int d = 0; d < order.loop_count; d++) {
        int l = schedule_loop_index(&order.loops[d]);
        if ((separating & LOOP_BIT(l)) && min64(k->extent[l], most) > k->worker_count) {
            k->threaded = l;
            k->worker_count = (int)min64(k->extent[l], most);
        }
    }
}

static void find_product(reference_kernel *k)
{
    const operation *op = k->tape.operations;
    k->multiplies = !k->has_integers && k->nest->reduce == REDUCE_SUM && !k->assigns && k->tape.count == 3 &&
                    op[0].kind == EXPR_READ && op[1].kind == EXPR_READ && op[2].kind == EXPR_MULTIPLY;
    for (int o = 0; k->multiplies && o < 2; o++)
        k->multiplies = k->nest->references[op[o].reference].value->array->type == nest_compute_type(k->nest);
    k->middle = k->multiplies && k->outer_count ? k->outer[k->outer_count - 1] : -1;
    for (int f = 0; f < k->form_count && k->middle >= 0; f++) {
        bool is_offset = f == k->written.first || f == k->operands[0].first || f == k->operands[1].first;
        if (!is_offset && (k->forms[f].coefficient[k->middle] || k->forms[f].coefficient[k->inner]))
            k->middle = -1;
    }
    k->outer_count -= k->middle >= 0;
}

reference_kernel *reference_prepare(arena *a, const nest *n, int threads)
{
    reference_kernel *k = ARENA_NEW(a, reference_kernel, 1);
    k->nest = n;
    k->has_integers = nest_compute_type(n) == DTYPE_I64;
    if (nest_box_points(n) == 0)
        return k;
    k->tape = tape_of_nest(a, n);
    k->format = reference_format_of(n);
    k->padded = arithmetic_padded_factors(a, n, &k->tape);
    k->assigns = plain_replaces(n);
    add_forms(a, k);
    choose_loops(a, k, threads);
    find_product(k);
    k->workers = ARENA_NEW(a, worker, k->worker_count);
    for (int w = 0; w < k->worker_count; w++) { /* with gaps, so that threads share no cache line */
        k->workers[w].values = ARENA_NEW(a, uint64_t, k->form_count + CACHE_LINE_WORDS);
        k->workers[w].rows = ARENA_NEW(a, double, k->row_length * k->tape.count + CACHE_LINE_WORDS);
    }
    return k;
}

static int64_t slope(const reference_kernel *k, int f)
{
    return (int64_t)k->forms[f].coefficient[k->inner];
}

static int64_t value_at(const reference_kernel *k, const worker *w, int f, int64_t inner)
{
    return (int64_t)(w->values[f] + k->forms[f].coefficient[k->inner] * (uint64_t)inner);
}

/* The part of the strip where all of the group's guards hold. An empty part is at the strip's end. */
static strip clip(const reference_kernel *k, const worker *w, form_group group, strip s)
{
    strip part = s;
    for (int f = group.first + 1; f <= group.first + group.guard_count; f++) {
        int64_t start = value_at(k, w, f, 0), step = slope(k, f), last = k->forms[f].limit - 1;
        if (step < 0) { /* reflect, since 0 <= v <= last just when 0 <= last - v <= last */
            start = last - start;
            step = -step;
        }
        if (step > 0) {
            part.from = max64(part.from, ceil_div(-start, step));
            part.to = min64(part.to, floor_div(last - start, step) + 1);
        } else if (start < 0 || start > last) {
            part.to = part.from;
        }
    }
    return part.from < part.to ? part : (strip){s.to, s.to};
}

#define FOR_ROW(i, count)                                                                                              \
    _Pragma("omp simd") for (int64_t i = 0; i < (count); i++) // NOLINT(*-macro-parentheses): a name

static void fill_row(double *row, int64_t count, double number)
{
    FOR_ROW(i, count) row[i] = number;
}

static void load_row(double *row, int64_t count, dtype type, const void *data, int64_t at, int64_t step)
{
    if (step == 0)
        fill_row(row, count, buffer_get(type, data, at));
    else if (step == 1 && type == DTYPE_F32)
        FOR_ROW(i, count) row[i] = ((const float *)data)[at + i];
    else if (step == 1 && type == DTYPE_F64)
        memcpy(row, (const double *)data + at, (size_t)count * sizeof *row);
    else
        for (int64_t i = 0; i < count; i++)
            row[i] = buffer_get(type, data, at + i * step);
}

static void read_row(const reference_kernel *k, const worker *w, int o, void *const *arrays, strip s, double *row)
{
    int r = k->tape.operations[o].reference, offset = k->operands[o].first;
    const array *of = k->nest->references[r].value->array;
    strip inside = clip(k, w, k->operands[o], s);
    if (inside.from > s.from || inside.to < s.to)
        fill_row(row, s.to - s.from, arithmetic_pad(of));
    if (inside.from < inside.to)
        load_row(row + (inside.from - s.from), inside.to - inside.from, of->type, arrays[r],
                 value_at(k, w, offset, inside.from), slope(k, offset));
    if (k->format.narrow && dtype_is_integer(of->type))
        FOR_ROW(i, s.to - s.from) row[i] = (float)row[i];
}

/* Sets a product to 0 where one of its factors is padding. */
static void mask_row(const reference_kernel *k, const worker *w, const padded_factors *padded, strip s, double *row)
{
    for (int f = 0; f < padded->count; f++) {
        const strip inside = clip(k, w, k->operands[padded->reads[f]], s);
        fill_row(row, inside.from - s.from, 0);
        fill_row(row + (inside.to - s.from), s.to - inside.to, 0);
    }
}

/* The body's values along the strip. */
static const double *evaluate(const reference_kernel *k, const worker *w, void *const *arrays, strip s)
{
    int64_t count = s.to - s.from;
    for (int o = 0; o < k->tape.count; o++) {
        const operation *op = &k->tape.operations[o];
        double *row = w->rows + o * k->row_length;
        if (op->kind == EXPR_READ)
            read_row(k, w, o, arrays, s, row);
        else if (op->kind == EXPR_NUMBER)
            fill_row(row, count, k->format.narrow ? (float)op->number : op->number);
        else if (op->kind == EXPR_INDEX) /* which the nest's type holds exactly */
            for (int64_t i = 0; i < count; i++)
                row[i] = (double)value_at(k, w, k->operands[o].first, s.from + i);
        else
            reference_operate(k->format, &k->tape, op, count, w->rows + op->operand[0] * k->row_length,
                              w->rows + op->operand[1] * k->row_length, row);
        if (k->padded[o].masks)
            mask_row(k, w, &k->padded[o], s, row);
    }
    return w->rows + (k->tape.count - 1) * k->row_length;
}

static void combine_row(const reference_kernel *k, double *totals, int64_t step, const double *row, int64_t count)
{
    const reduction reduce = k->nest->reduce;
    if (k->assigns) {
        for (int64_t i = 0; i < count; i++)
            totals[i * step] = row[i];
    } else if (reduce != REDUCE_SUM) {
        for (int64_t i = 0; i < count; i++)
            totals[i * step] = reference_reduce(reduce, totals[i * step], row[i]);
    } else if (step == 0) {
        double sum = 0;
#pragma omp simd reduction(+ : sum)
        for (int64_t i = 0; i < count; i++)
            sum += row[i];
        *totals += sum;
    } else if (step == 1) {
        FOR_ROW(i, count) totals[i] += row[i];
    } else {
        for (int64_t i = 0; i < count; i++)
            totals[i * step] += row[i];
    }
}

static void read_integers(const reference_kernel *k, const worker *w, int o, void *const *arrays, strip s, int64_t *row)
{
    const int r = k->tape.operations[o].reference;
    const array *of = k->nest->references[r].value->array;
    const strip inside = clip(k, w, k->operands[o], s);
    const int64_t pad = dtype_saturated(arithmetic_pad(of));
    for (int64_t i = s.from; i < s.to; i++) {
        const bool exists = i >= inside.from && i < inside.to;
        row[i - s.from] =
            exists ? dtype_get_integer(of->type, arrays[r], value_at(k, w, k->operands[o].first, i)) : pad;
    }
}

/* What `evaluate` and `combine_row` do, for integers. */
static void combine_integers(const reference_kernel *k, const worker *w, void *const *arrays, strip s, int64_t *totals)
{
    int64_t *const rows = (void *)w->rows, *row = rows;
    for (int o = 0; o < k->tape.count; o++) {
        const operation *op = &k->tape.operations[o];
        const int64_t *x = rows + op->operand[0] * k->row_length, *y = rows + op->operand[1] * k->row_length;
        row = rows + o * k->row_length;
        if (op->kind == EXPR_READ)
            read_integers(k, w, o, arrays, s, row);
        for (int64_t i = 0; op->kind != EXPR_READ && i < s.to - s.from; i++)
            row[i] = op->kind == EXPR_NUMBER  ? dtype_saturated(op->number)
                     : op->kind == EXPR_INDEX ? value_at(k, w, k->operands[o].first, s.from + i)
                                              : reference_apply_integer(op->kind, x[i], y[i]);
    }

    for (int64_t i = s.from; i < s.to; i++) {
        int64_t *total = totals + value_at(k, w, k->written.first, i);
        *total = k->assigns ? row[i - s.from]
                            : reference_apply_integer(reduction_operation(k->nest->reduce), *total, row[i - s.from]);
    }
}

static product_walk walk_of(const reference_kernel *k, const worker *w, int offset, int64_t from, int64_t first_line)
{
    uint64_t line_step = k->middle < 0 ? 0 : k->forms[offset].coefficient[k->middle];
    uint64_t start = (uint64_t)value_at(k, w, offset, from) + line_step * (uint64_t)first_line;
    return (product_walk){(int64_t)start, slope(k, offset), (int64_t)line_step};
}

/* Runs these lines of the middle loop in one go. False if a factor is padded along only a part of the line. */
static bool add_products(const reference_kernel *k, const worker *w, void *const *arrays, double *totals, strip line,
                         strip lines)
{
    product_block block = {.type = k->format.narrow ? DTYPE_F32 : DTYPE_F64,
                           .length = line.to - line.from,
                           .lines = lines.to - lines.from,
                           .total = walk_of(k, w, k->written.first, line.from, lines.from)};
    float narrow_pads[2];
    for (int o = 0; o < 2; o++) {
        int r = k->tape.operations[o].reference;
        const double *pad = &k->nest->references[r].value->array->pad;
        strip inside = clip(k, w, k->operands[o], line);
        if (inside.from == inside.to && *pad == 0)
            return true;
        if (inside.from == inside.to) {
            narrow_pads[o] = (float)*pad;
            block.data[o] = k->format.narrow ? (const void *)&narrow_pads[o] : pad;
        } else if (inside.from == line.from && inside.to == line.to) {
            block.data[o] = arrays[r];
            block.factors[o] = walk_of(k, w, k->operands[o].first, line.from, lines.from);
        } else {
            return false;
        }
    }
    reference_add_products(&block, totals);
    return true;
}

/* One run of the innermost loop, or of the middle one if there is one. Without arrays it clears `result`; with them,
 * `result` holds the totals. */
static void run_line(const reference_kernel *k, const worker *w, void *const *arrays, void *result, const strip *ranges)
{
    int offset = k->written.first;
    strip line = clip(k, w, k->written, ranges[k->inner]), lines = k->middle < 0 ? (strip){0, 1} : ranges[k->middle];
    if (line.from == line.to || (k->multiplies && add_products(k, w, arrays, result, line, lines)))
        return;
    if (!arrays) {
        for (int64_t i = line.from; i < line.to; i++)
            buffer_set(k->nest->references[0].value->array->type, result, value_at(k, w, offset, i),
                       reduction_identity(k->nest->reduce));
        return;
    }
    for (int64_t from = line.from; from < line.to; from += k->row_length) {
        strip s = {from, min64(from + k->row_length, line.to)};
        if (k->has_integers)
            combine_integers(k, w, arrays, s, result);
        else
            combine_row(k, (double *)result + value_at(k, w, offset, from), slope(k, offset), evaluate(k, w, arrays, s),
                        s.to - s.from);
    }
}

static void advance(const reference_kernel *k, const worker *w, int l, int64_t distance)
{
    for (int f = 0; f < k->form_count; f++)
        w->values[f] += k->forms[f].coefficient[l] * (uint64_t)distance;
}

static void run_share(const reference_kernel *k, int share, void *const *arrays, void *result)
{
    const worker *w = &k->workers[share];
    strip range[NEST_MAX_LOOPS];
    for (int l = 0; l < NEST_MAX_LOOPS; l++)
        range[l] = (strip){0, k->extent[l]};
    int64_t each = k->extent[k->threaded] / k->worker_count, extra = k->extent[k->threaded] % k->worker_count;
    range[k->threaded].from = share * each + min64(share, extra);
    range[k->threaded].to = range[k->threaded].from + each + (share < extra);

    int64_t at[NEST_MAX_LOOPS] = {0};
    for (int f = 0; f < k->form_count; f++)
        w->values[f] = k->forms[f].constant;
    for (int d = 0; d < k->outer_count; d++) {
        at[d] = range[k->outer[d]].from;
        advance(k, w, k->outer[d], at[d]);
    }
    for (;;) { /* the outer loops count like an odometer */
        run_line(k, w, arrays, result, range);
        int d = k->outer_count - 1;
        for (; d >= 0 && at[d] == range[k->outer[d]].to - 1; d--) {
            advance(k, w, k->outer[d], range[k->outer[d]].from - at[d]);
            at[d] = range[k->outer[d]].from;
        }
        if (d < 0)
            return;
        at[d]++;
        advance(k, w, k->outer[d], 1);
    }
}

static void run_points(const reference_kernel *k, void *const *arrays, void *result)
{
    if (k->worker_count == 1) {
        run_share(k, 0, arrays, result);
    } else if (k->worker_count > 1) {
#pragma omp parallel for num_threads(k->worker_count)
        for (int share = 0; share < k->worker_count; share++)
            run_share(k, share, arrays, result);
    }
}

static bool has_own_totals(const nest *n)
{
    const dtype type = n->references[0].value->array->type;
    return type != DTYPE_F64 && (type != DTYPE_I64 || nest_compute_type(n) != DTYPE_I64);
}

int64_t reference_workspace_bytes(const nest *n)
{
    const array *result = n->references[0].value->array;
    return has_own_totals(n) ? saturating_mul(array_elements(result), sizeof(double)) : 0;
}

/* A double may not hold an integer exactly, so the elements that keep their values are not stored again. */
static void combine_coded(const reference_kernel *k, void *const *arrays, void *totals)
{
    const array *result = k->nest->references[0].value->array;
    const int64_t elements = array_elements(result);
    int64_t *integers = totals;
    double *reals = totals;
    for (int64_t i = 0; i < elements; i++)
        if (k->has_integers)
            integers[i] = dtype_get_integer(result->type, arrays[0], i);
        else
            reals[i] = dtype_get(result->type, arrays[0], i);

    run_points(k, arrays, totals);
    for (int64_t i = 0; i < elements; i++)
        if (k->has_integers)
            dtype_set_integer(result->type, arrays[0], i, integers[i]);
        else if (!dtype_is_integer(result->type) || reals[i] != dtype_get(result->type, arrays[0], i))
            dtype_set(result->type, arrays[0], i, reals[i]);
}

void reference_combine(const reference_kernel *k, void *const *arrays, void *workspace)
{
    const array *result = k->nest->references[0].value->array;
    if (result->type == (k->has_integers ? DTYPE_I64 : DTYPE_F64)) {
        run_points(k, arrays, arrays[0]);
        return;
    }
    if (result->type != DTYPE_F32) {
        combine_coded(k, arrays, workspace);
        return;
    }
    int64_t elements = array_elements(result);
    float *stored = arrays[0];
    double *totals = workspace;
    FOR_ROW(i, elements) totals[i] = stored[i];
    run_points(k, arrays, totals);
    FOR_ROW(i, elements) stored[i] = (float)totals[i];
}

void reference_clear(const reference_kernel *k, void *result)
{
    run_points(k, NULL, result);
}
