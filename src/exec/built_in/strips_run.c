/* Runs a strip_plan. The build compiles this file for each vector unit and type, and gives STRIP_RUNNER, the function's
 * name, with STRIP_BITS of an element, VECTOR_BYTES, and VECTOR_FUSES. */
#include "exec/built_in/strips.h"

#include "base/integer.h"
#include "exec/buffer.h"

#include <math.h>
#include <string.h>

#define HBL_PREFIX series
#define HBL_BITS STRIP_BITS
#define HBL_LANES (VECTOR_BYTES * 8 / STRIP_BITS)
#define HBL_FUSES VECTOR_FUSES
#include "codegen/runtime_math.h"

typedef series_scalar scalar;
typedef series_vector vector;
enum { LANES = VECTOR_BYTES * 8 / STRIP_BITS, WIDE_LANES = VECTOR_BYTES / 8, CHAINS = 4 };
static const dtype TYPE = STRIP_BITS == 32 ? DTYPE_F32 : DTYPE_F64;

#include "exec/built_in/unaligned.h"

/* Doubles, and as many scalars. */
typedef double wide __attribute__((vector_size(VECTOR_BYTES)));
typedef scalar narrow __attribute__((vector_size(WIDE_LANES * sizeof(scalar))));

typedef struct {
    const strip_plan *plan;
    void *const *arrays;
    double *totals;
    scalar *rows;
    int64_t offsets[STRIP_MAX_STREAMS], values[NEST_MAX_LOOPS]; /* where the inner loop is 0 */
    const scalar *results[STRIP_MAX_OPERATIONS];                /* in their rows, or in place in an array */
} worker;

/* Values of the inner loop. */
typedef struct {
    int64_t first, count;
} strip;

INLINED vector splat(double number)
{
    return (scalar)number - (vector){0};
}

INLINED vector apply_by_lanes(expr_kind kind, vector x, vector y)
{
#pragma GCC unroll 16
    for (int lane = 0; lane < LANES; lane++)
        if (kind == EXPR_SQRT)
            x[lane] = STRIP_BITS == 32 ? sqrtf((float)x[lane]) : (scalar)sqrt(x[lane]);
        else
            x[lane] = STRIP_BITS == 32 ? powf((float)x[lane], (float)y[lane]) : (scalar)pow(x[lane], y[lane]);
    return x;
}

/* GCC 12 drops such a pair of conversions if it sees both. */
INLINED vector rounded_to_floats(vector x)
{
    typedef float floats __attribute__((vector_size(LANES * sizeof(float))));
    const volatile floats rounded = __builtin_convertvector(x, floats);
    return __builtin_convertvector(rounded, vector);
}

#define TRUTH(test) series_choose(test, splat(1), splat(0))
// NOLINTBEGIN(misc-redundant-expression): x != x finds NaN
/* clang-format off */
#define OPERATIONS(EACH) \
    EACH(NEGATE, -x)                   EACH(ABS, series_size(x))          EACH(F64, x) \
    EACH(ADD, x + y)                   EACH(SUBTRACT, x - y)              EACH(MULTIPLY, x * y) \
    EACH(DIVIDE, x / y)                EACH(LESS, TRUTH(x < y))           EACH(LESS_EQUAL, TRUTH(x <= y)) \
    EACH(EQUAL, TRUTH(x == y))         EACH(NOT_EQUAL, TRUTH(x != y))     EACH(GREATER_EQUAL, TRUTH(x >= y)) \
    EACH(GREATER, TRUTH(x > y))        EACH(EXP, series_exp(x))           EACH(LOG, series_log(x)) \
    EACH(TANH, series_tanh(x))         EACH(SIN, series_sin(x))           EACH(COS, series_cos(x)) \
    EACH(EXPM1, series_expm1(x))       EACH(LOG1P, series_log1p(x))       EACH(SIGMOID, series_sigmoid(x)) \
    EACH(SOFTPLUS, series_softplus(x)) EACH(ERF, series_erf(x))           EACH(SINH, series_sinh(x)) \
    EACH(COSH, series_cosh(x))         EACH(TAN, series_tan(x))           EACH(ATAN, series_atan(x)) \
    EACH(FLOOR, series_floor(x))       EACH(ROUND, series_round(x))       EACH(ATAN2, series_atan2(x, y)) \
    EACH(F32, rounded_to_floats(x))                       EACH(SQRT, apply_by_lanes(EXPR_SQRT, x, y)) \
    EACH(POWER, apply_by_lanes(EXPR_POWER, x, y))         EACH(WHEN, series_choose(x != 0, y, splat(0))) \
    EACH(MAX, series_choose((x > y) | (x != x), x, y))    EACH(MIN, series_choose((x < y) | (x != x), x, y))
/* clang-format on */

/* Places in a uniform operand are masked to 0. */
typedef struct {
    const scalar *x, *y;
    int64_t x_mask, y_mask;
} operands;

/* The last vector ends at `last + LANES`, and may repeat some points of the one before. */
#define DEFINE(KIND, formula)                                                                                          \
    static void run_##KIND(operands o, int64_t last, scalar *row)                                                      \
    {                                                                                                                  \
        for (int64_t at = 0;; at = at + LANES < last ? at + LANES : last) {                                            \
            const vector x = load(o.x + (at & o.x_mask)), y __attribute__((unused)) = load(o.y + (at & o.y_mask));     \
            store(row + at, formula);                                                                                  \
            if (at == last)                                                                                            \
                return;                                                                                                \
        }                                                                                                              \
    }
#define LIST(KIND, formula) [EXPR_##KIND] = run_##KIND,
OPERATIONS(DEFINE)
// NOLINTEND(misc-redundant-expression)
static void (*const runners[])(operands o, int64_t last, scalar *row) = {OPERATIONS(LIST)};

/* It fills at least a vector. */
static const scalar *fetch(const worker *w, int number, strip s, scalar *row)
{
    const strip_stream *stream = &w->plan->streams[number];
    const int64_t step = w->plan->inner.strides[number], at = w->offsets[number] + s.first * step;
    const void *data = stream->reference == STRIP_INDEX ? NULL : w->arrays[stream->reference];
    const int64_t count = step ? s.count : 1;
    if (!data) {
        for (int64_t i = 0; i < count; i++)
            row[i] = (scalar)(at + i * step);
    } else if (stream->type != TYPE) {
        for (int64_t i = 0; i < count; i++)
            row[i] = (scalar)buffer_get(stream->type, data, at + i * step);
    } else if (step == 1 && count >= LANES) {
        return (const scalar *)data + at;
    } else if (!step) {
        store(row, splat(((const scalar *)data)[at]));
        return row;
    } else if (step == 2) { /* as the parts of complex numbers are */
#pragma omp simd
        for (int64_t i = 0; i < count; i++)
            row[i] = ((const scalar *)data)[at + 2 * i];
    } else {
        for (int64_t i = 0; i < count; i++)
            row[i] = ((const scalar *)data)[at + i * step];
    }
    for (int64_t i = count; i < LANES; i++)
        row[i] = row[0];
    return row;
}

/* The body's values. They go to `target` if that is not NULL, and the body is an operation that varies. */
static const scalar *evaluate(worker *w, strip s, scalar *target)
{
    const strip_plan *plan = w->plan;
    const strip_operation *const operations = plan->operations;
    const int final = plan->operation_count - 1;
    const int64_t last = max64(s.count - LANES, 0);
    scalar *row = w->rows;
    for (int o = 0; o <= final; o++, row += plan->length) {
        const strip_operation *op = &operations[o];
        if (op->kind == EXPR_READ || op->kind == EXPR_INDEX) {
            w->results[o] = fetch(w, op->x, s, row);
        } else if (op->kind != EXPR_NUMBER) {
            scalar *own = o == final && target && !op->is_uniform ? target : row;
            runners[op->kind]((operands){w->results[op->x], w->results[op->y], operations[op->x].is_uniform - 1,
                                         operations[op->y].is_uniform - 1},
                              op->is_uniform ? 0 : last, own);
            w->results[o] = own;
        }
    }

    row -= plan->length;
    for (int64_t at = LANES; operations[final].is_uniform && at < s.count; at += LANES)
        store(row + at, load(row));
    return w->results[final];
}

INLINED wide reduced_lanes(reduction reduce, wide x, wide y)
{
    if (reduce == REDUCE_SUM || reduce == REDUCE_PRODUCT)
        return reduce == REDUCE_SUM ? x + y : x * y;
    typedef __typeof__(x < y) mask;
    const mask keeps = (reduce == REDUCE_MAX ? x > y : x < y) | (x != x); // NOLINT(misc-redundant-expression)
    return (wide)((keeps & (mask)x) | (~keeps & (mask)y));
}

INLINED double reduced(reduction reduce, double x, double y)
{
    if (reduce == REDUCE_SUM || reduce == REDUCE_PRODUCT)
        return reduce == REDUCE_SUM ? x + y : x * y;
    return (reduce == REDUCE_MAX ? x > y : x < y) || isnan(x) ? x : y;
}

INLINED wide load_widened(const scalar *at)
{
    narrow v;
    memcpy(&v, at, sizeof v);
    return __builtin_convertvector(v, wide);
}

/* Each value into a total of its own. */
INLINED void reduce_across(reduction reduce, double *totals, const scalar *values, int64_t count)
{
    int64_t i = 0;
    for (; i + WIDE_LANES <= count; i += WIDE_LANES) {
        wide *own = (wide *)(totals + i);
        *own = reduced_lanes(reduce, *own, load_widened(values + i));
    }
    for (; i < count; i++)
        totals[i] = reduced(reduce, totals[i], values[i]);
}

/* All into one. Several chains hide each other's latency. */
INLINED void reduce_along(reduction reduce, double *total, const scalar *values, int64_t count)
{
    int64_t i = 0;
    if (count >= (int64_t)CHAINS * WIDE_LANES) {
        wide chains[CHAINS];
#pragma GCC unroll 4
        for (int k = 0; k < CHAINS; k++, i += WIDE_LANES)
            chains[k] = load_widened(values + i);
        while (i + (int64_t)CHAINS * WIDE_LANES <= count)
#pragma GCC unroll 4
            for (int k = 0; k < CHAINS; k++, i += WIDE_LANES)
                chains[k] = reduced_lanes(reduce, chains[k], load_widened(values + i));

        wide all = reduced_lanes(reduce, reduced_lanes(reduce, chains[0], chains[1]),
                                 reduced_lanes(reduce, chains[2], chains[3]));
        for (; i + WIDE_LANES <= count; i += WIDE_LANES)
            all = reduced_lanes(reduce, all, load_widened(values + i));
        for (int lane = 0; lane < WIDE_LANES; lane++)
            *total = reduced(reduce, *total, all[lane]);
    }
    for (; i < count; i++)
        *total = reduced(reduce, *total, values[i]);
}

/* False after the last point of these outer loops, when they are at the first again. */
static bool advance(worker *w, int first, int count)
{
    for (int l = first + count - 1; l >= first; l--) {
        const strip_loop *own = &w->plan->loops[l];
        const bool wraps = ++w->values[l] == own->extent;
        const int64_t steps = wraps ? 1 - own->extent : 1;
        for (int s = 0; s < w->plan->stream_count; s++)
            w->offsets[s] += own->strides[s] * steps;
        if (!wraps)
            return true;
        w->values[l] = 0;
    }
    return false;
}

/* If the inner loop is reduced, `kept` is its first point alone. */
INLINED void run_reduction(reduction reduce, worker *w, strip kept)
{
    const strip_plan *plan = w->plan;
    const dtype type = plan->streams[0].type;
    const int64_t step = plan->inner.strides[0], at = w->offsets[0] + kept.first * step;
    const double identity = reduction_identity(reduce);
    for (int64_t i = 0; i < kept.count; i++)
        w->totals[i] = plan->accumulates ? buffer_get(type, w->arrays[0], at + i * step) : identity;

    do {
        if (step)
            reduce_across(reduce, w->totals, evaluate(w, kept, NULL), kept.count);
        for (strip s = {0, 0}; !step && s.first < plan->inner.extent; s.first += s.count) {
            s.count = min64(plan->length, plan->inner.extent - s.first);
            double total = w->totals[0];
            reduce_along(reduce, &total, evaluate(w, s, NULL), s.count);
            w->totals[0] = total;
        }
    } while (advance(w, plan->kept_count, plan->reduced_count));

    for (int64_t i = 0; i < kept.count; i++)
        buffer_set(type, w->arrays[0], at + i * step, w->totals[i]);
}

static void run_map(worker *w, strip s)
{
    const dtype type = w->plan->streams[0].type;
    const int64_t step = w->plan->inner.strides[0], at = w->offsets[0] + s.first * step;
    scalar *target = type == TYPE ? (scalar *)w->arrays[0] + at : NULL;
    const scalar *values = evaluate(w, s, step == 1 && s.count >= LANES ? target : NULL);
    if (!target)
        for (int64_t i = 0; i < s.count; i++)
            buffer_set(type, w->arrays[0], at + i * step, values[i]);
    else if (step != 1)
        for (int64_t i = 0; i < s.count; i++)
            target[i * step] = values[i];
    else if (values != target)
        memcpy(target, values, (size_t)s.count * sizeof *values);
}

static void run_unit(worker *w, strip s)
{
    const strip_plan *plan = w->plan;
    if (!plan->accumulates && !plan->reduced_count && (plan->inner.strides[0] || plan->inner.extent == 1))
        run_map(w, s);
    else if (plan->reduce == REDUCE_SUM)
        run_reduction(REDUCE_SUM, w, s);
    else if (plan->reduce == REDUCE_MAX)
        run_reduction(REDUCE_MAX, w, s);
    else if (plan->reduce == REDUCE_MIN)
        run_reduction(REDUCE_MIN, w, s);
    else
        run_reduction(REDUCE_PRODUCT, w, s);
}

void STRIP_RUNNER(const strip_plan *plan, void *const *arrays, int64_t begin, int64_t end, void *workspace)
{
    worker w = {plan, arrays, .totals = workspace};
    w.rows = (void *)(w.totals + plan->length);
    for (int o = 0; o < plan->operation_count; o++)
        if (plan->operations[o].kind == EXPR_NUMBER) {
            store(w.rows + o * plan->length, splat(plan->operations[o].number));
            w.results[o] = w.rows + o * plan->length;
        }

    const int64_t extent = plan->inner.strides[0] ? plan->inner.extent : 1, strips = ceil_div(extent, plan->length);
    int64_t rest = begin / strips;
    for (int l = plan->kept_count - 1; l >= 0; rest /= plan->loops[l--].extent)
        w.values[l] = rest % plan->loops[l].extent;
    for (int s = 0; s < plan->stream_count; s++) {
        w.offsets[s] = plan->streams[s].start;
        for (int l = 0; l < plan->kept_count; l++)
            w.offsets[s] += w.values[l] * plan->loops[l].strides[s];
    }

    for (int64_t first = begin % strips * plan->length; begin < end; begin++) {
        run_unit(&w, (strip){first, min64(plan->length, extent - first)});
        first += plan->length;
        if (first >= extent) {
            first = 0;
            advance(&w, 0, plan->kept_count);
        }
    }
}
