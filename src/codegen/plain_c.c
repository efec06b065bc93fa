/* In the C, `i2` is loop 2, `x3` the buffer of reference 3, and `t4` operation 4 of the tape. */
#include "codegen/plain_c.h"

#include "base/integer.h"
#include "codegen/arithmetic_c.h"
#include "codegen/plain_order.h"
#include "loopnest/draft.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

enum {
    POINTS_PER_THREAD = 1 << 14,
    SERIES_BYTES = 16, /* of the vector in whose first lane a series runs */
    ENOUGH_SLABS = 8
};

typedef struct {
    arena *arena;
    text *helpers, *out;
    const nest *nest;
    schedule order;
    dtype type; /* computed in */
    bool assigns;
    const char *begin[NEST_MAX_LOOPS], *end[NEST_MAX_LOOPS]; /* of each index */
} writer;

#define FORMAT(w, ...) arena_format((w)->arena, __VA_ARGS__)

/* The index that threads share out: the outermost that is long enough, else the longest. */
static int shared_index(const nest *n, const schedule *order)
{
    int best = schedule_loop_index(&order->loops[0]);
    for (int d = 1; d < order->loop_count && n->loops[best].extent < ENOUGH_SLABS; d++) {
        const int l = schedule_loop_index(&order->loops[d]);
        if (n->loops[l].extent > n->loops[best].extent)
            best = l;
    }
    return best;
}

thread_grid plain_c_grid(const nest *n, const schedule *order, int threads)
{
    const int64_t slabs = n->loops[shared_index(n, order)].extent;
    const int64_t parts = min64(min64(threads, slabs), max64(nest_box_points(n) / POINTS_PER_THREAD, 1));
    return (thread_grid){{(int)parts, 1, 1, 1}};
}

const char *plain_c_type(dtype type)
{
    return type == DTYPE_F32 ? "float" : "double";
}

const char *plain_c_number(arena *a, double number)
{
    if (isnan(number))
        return "NAN";
    if (isinf(number))
        return number > 0 ? "INFINITY" : "-INFINITY";
    /* As an integer times a power of two, because %a would write the locale's decimal point. */
    const char *sign = signbit(number) ? "-" : "";
    double size = fabs(number);
    if (size < 0x1p53 && size == floor(size))
        return arena_format(a, "%s%" PRIu64 ".0", sign, (uint64_t)size);
    int exponent;
    uint64_t digits = (uint64_t)ldexp(frexp(size, &exponent), DBL_MANT_DIG);
    int zeros = __builtin_ctzll(digits);
    return arena_format(a, "%s0x%" PRIx64 "p%d", sign, digits >> zeros, exponent - DBL_MANT_DIG + zeros);
}

static const char *affine_text(const writer *w, const affine *f)
{
    text sum = {.arena = w->arena};
    for (int l = 0; l < w->nest->loop_count; l++)
        if (f->coefficient[l] == 1)
            text_add(&sum, "%si%d", sum.length ? " + " : "", l);
        else if (f->coefficient[l])
            text_add(&sum, "%s%" PRId64 " * i%d", sum.length ? " + " : "", f->coefficient[l], l);
    if (f->constant || !sum.length)
        text_add(&sum, "%s%" PRId64, sum.length ? " + " : "", f->constant);
    return text_string(&sum);
}

/* Axis by axis, so that nothing overflows where the element exists. */
static const char *offset_text(const writer *w, const reference *r)
{
    const array *of = r->value->array;
    const char *offset = of->rank ? affine_text(w, &r->subscripts[0]) : "0";
    for (int axis = 1; axis < of->rank; axis++)
        offset = FORMAT(w, "(%s) * INT64_C(%" PRId64 ") + (%s)", offset, of->shape[axis],
                        affine_text(w, &r->subscripts[axis]));
    return offset;
}

/* The condition on which the element exists; empty if it always does. */
static text inside_text(const writer *w, const reference *r)
{
    text condition = {.arena = w->arena};
    const array *of = r->value->array;
    for (int axis = 0; axis < of->rank; axis++)
        if (plain_may_leave(w->nest, r, axis))
            text_add(&condition, "%s(uint64_t)(%s) < %" PRId64, condition.length ? " && " : "",
                     affine_text(w, &r->subscripts[axis]), of->shape[axis]);
    return condition;
}

static const char *extreme_text(const writer *w, bool greatest, const char *x, const char *y)
{
    return FORMAT(w, "%s %c %s || isnan(%s) ? %s : %s", x, greatest ? '>' : '<', y, x, x, y);
}

/* The operands of `pow` are volatile, or the compiler would turn some powers into other functions. */
static const char *power_text(const writer *w, const tape *t, const operation *op, const char *x, const char *y)
{
    const char *suffix = w->type == DTYPE_F32 ? "f" : "";
    if (!arithmetic_unrolls_power(t, op))
        return FORMAT(w, "pow%s((volatile %s){%s}, (volatile %s){%s})", suffix, plain_c_type(w->type), x,
                      plain_c_type(w->type), y);

    const double exponent = t->operations[op->operand[1]].number;
    const char *base = exponent == floor(exponent) ? x : FORMAT(w, "(%s == -INFINITY ? -%s : %s + 0)", x, x, x);
    return arithmetic_c_power(w->arena, w->helpers, w->type, base, exponent, FORMAT(w, "sqrt%s", suffix));
}

static const char *operation_text(const writer *w, const tape *t, int o)
{
    const operation *op = &t->operations[o];
    const char *x = FORMAT(w, "t%d", op->operand[0]), *y = FORMAT(w, "t%d", op->operand[1]);
    if (expr_has(op->kind, OP_SERIES)) {
        const int lanes = SERIES_BYTES / dtype_bytes(w->type);
        return FORMAT(w, "%s((hbl_%sx%d_vector){%s})[0]",
                      arithmetic_c_series(w->arena, w->helpers, w->type, lanes, op->kind), dtype_name(w->type), lanes,
                      x);
    }

    /* The term of a sum may be fused with its addition. */
    const bool is_term = o == t->count - 1 && w->nest->reduce == REDUCE_SUM && plain_most_terms(w->nest) > 1;
    if (is_term && (op->kind == EXPR_MULTIPLY || arithmetic_is_square(t, op)))
        return FORMAT(w, "%s * %s", x, op->kind == EXPR_MULTIPLY ? y : x);

    switch (op->kind) {
    case EXPR_NUMBER:
        return plain_c_number(w->arena, op->number);
    case EXPR_READ:
        return FORMAT(w, "x%d[%s]", op->reference, offset_text(w, &w->nest->references[op->reference]));
    case EXPR_INDEX:
        return affine_text(w, op->index);
    case EXPR_NEGATE:
        return FORMAT(w, "-%s", x);
    case EXPR_F32:
        return FORMAT(w, "(float)%s", x);
    case EXPR_F64:
        return x;
    case EXPR_MULTIPLY:
        return arithmetic_c_product(w->arena, w->helpers, w->type, x, y);
    case EXPR_POWER:
        return power_text(w, t, op, x, y);
    case EXPR_MAX:
    case EXPR_MIN:
        return extreme_text(w, op->kind == EXPR_MAX, x, y);
    case EXPR_WHEN:
        return FORMAT(w, "%s != 0 ? %s : 0", x, y);
    case EXPR_ABS:
    case EXPR_SQRT:
        return FORMAT(w, "%s%s(%s)", expr_info(op->kind)->libm_name, w->type == DTYPE_F32 ? "f" : "", x);
    default:
        return FORMAT(w, "%s %s %s", x, expr_spelling(op->kind), y);
    }
}

const char *plain_c_operation(text *helpers, const nest *n, const tape *t, int o)
{
    const writer w = {.arena = helpers->arena, .helpers = helpers, .nest = n, .type = nest_compute_type(n)};
    return operation_text(&w, t, o);
}

const char *plain_c_unmasked(arena *a, const nest *n, const tape *t, const padded_factors *padded)
{
    text all = {.arena = a};
    for (int f = 0; padded->masks && f < padded->count; f++) {
        const reference *read = &n->references[t->operations[padded->reads[f]].reference];
        text inside = inside_text(&(writer){.arena = a, .nest = n}, read);
        text_add(&all, "%s%s", f ? " && " : "", text_string(&inside));
    }
    return all.length ? text_string(&all) : NULL;
}

static void write_point(const writer *w, const char *element)
{
    text condition = inside_text(w, &w->nest->references[0]);
    for (int c = 0; c < w->nest->constraint_count; c++)
        text_add(&condition, "%s%s >= 0", condition.length ? " && " : "", affine_text(w, &w->nest->constraints[c]));
    if (condition.length)
        text_open(w->out, "if (%s)", text_string(&condition));
    tape t = tape_of_nest(w->arena, w->nest);
    const char *scalar = plain_c_type(w->type);
    for (int o = 0; o < t.count; o++)
        text_line(w->out, "const %s t%d%s = (%s)(%s);", scalar, o,
                  t.operations[o].kind == EXPR_NUMBER ? " __attribute__((unused))" : "", scalar,
                  operation_text(w, &t, o));
    text_line(w->out, "%s %s t%d;", element, w->assigns ? "=" : "+=", t.body);
    if (condition.length)
        text_close(w->out);
}

static void write_pragma(const writer *w, const char *directive)
{
    text_add(w->out, "#ifdef _OPENMP\n#pragma omp %s\n#endif\n", directive);
}

static void open_loop(writer *w, int depth)
{
    const int l = schedule_loop_index(&w->order.loops[depth]);
    text_open(w->out, "for (int64_t i%d = %s; i%d < %s; i%d++)", l, w->begin[l], l, w->end[l], l);
}

/* Stores that straddle two cache lines cost double. Vectors of 32 bytes let fewer loads straddle than wider ones. */
static void write_aligned_loop(writer *w, const char *element)
{
    /* Conversions cost the same for any width, so a loop that has them takes twice the lanes. */
    const dtype stored = w->nest->references[0].value->array->type;
    const int lanes = (stored == w->type ? 32 : 64) / dtype_bytes(stored);
    text_line(w->out, "int64_t middle = %s;", w->begin[0]);
    text_open(w->out, "for (int64_t i0 = middle; i0 < %s && (uintptr_t)&%s %% 32; middle = ++i0)", w->end[0], element);
    write_point(w, element);
    text_close(w->out);
    write_pragma(w, FORMAT(w, "simd simdlen(%d)", lanes));
    text_open(w->out, "for (int64_t i0 = middle; i0 < %s; i0++)", w->end[0]);
    write_point(w, element);
    text_close(w->out);
}

static void write_innermost_loop(writer *w)
{
    const reference *written = &w->nest->references[0];
    const char *element = FORMAT(w, "out[%s]", offset_text(w, written));
    if (w->order.loop_count == 0) {
        write_point(w, element);
        return;
    }
    if (w->order.loop_count == 1 && plain_is_short_stream(w->nest)) {
        write_aligned_loop(w, element);
        return;
    }
    int depth = w->order.loop_count - 1;
    if (reference_loops(written) & affine_loops(&w->order.loops[depth].along))
        write_pragma(w, "simd");
    open_loop(w, depth);
    write_point(w, element);
    text_close(w->out);
}

static void write_loops(writer *w)
{
    for (int depth = 0; depth + 1 < w->order.loop_count; depth++)
        open_loop(w, depth);
    write_innermost_loop(w);
    for (int depth = 0; depth + 1 < w->order.loop_count; depth++)
        text_close(w->out);
}

static writer start_writing(c_file *file, const nest *n, const schedule *order)
{
    static const char includes[] = "#include <math.h>\n#include <stdint.h>\n";
    if (!strstr(text_string(&file->helpers), includes))
        text_add(&file->helpers, "%s", includes);
    arena *a = file->functions.arena;
    writer w = {.arena = a,
                .helpers = &file->helpers,
                .out = &file->functions,
                .nest = n,
                .order = *order,
                .type = nest_compute_type(n)};
    for (int l = 0; l < n->loop_count; l++) {
        w.begin[l] = "0";
        w.end[l] = FORMAT(&w, "%" PRId64, n->loops[l].extent);
    }
    return w;
}

static const char *result_type(const nest *n)
{
    return plain_c_type(n->references[0].value->array->type);
}

static void write_part(writer *w, int shared, const char *name)
{
    text_open(w->out, "static void %s_part(%s *restrict out, void *const *arrays, int64_t begin, int64_t end)", name,
              result_type(w->nest));
    tape t = tape_of_nest(w->arena, w->nest);
    for (const operation *op = t.operations; op < t.operations + t.count; op++)
        if (op->kind == EXPR_READ)
            text_line(w->out, "const %s *restrict const x%d = arrays[%d];",
                      plain_c_type(w->nest->references[op->reference].value->array->type), op->reference,
                      op->reference);
    w->begin[shared] = "begin";
    w->end[shared] = "end";
    write_loops(w);
    text_close(w->out);
    text_add(w->out, "\n");
}

void plain_c_write(c_file *file, const nest *n, const schedule *order, const char *name)
{
    const int shared = shared_index(n, order);
    writer w = start_writing(file, n, order);
    w.assigns = !n->accumulates;
    write_part(&w, shared, name);

    text_open(w.out, "static void %s(void *const *arrays, void *workspace, const int *parts)", name);
    text_line(w.out, "const int64_t count = parts[0], slabs = %" PRId64 ";", n->loops[shared].extent);
    text_open(w.out, "if (count == 1)"); /* even an idle parallel region takes microseconds */
    text_line(w.out, "%s_part(arrays[0], arrays, 0, slabs);", name);
    text_line(w.out, "return;");
    text_close(w.out);
    write_pragma(&w, "parallel for schedule(static) num_threads(count)");
    text_open(w.out, "for (int64_t part = 0; part < count; part++)");
    text_line(w.out, "const int64_t first = slabs / count * part + (part < slabs %% count ? part : slabs %% count);");
    text_line(w.out, "%s_part(arrays[0], arrays, first, first + slabs / count + (part < slabs %% count));", name);
    text_close(w.out);
    text_close(w.out);
    text_add(w.out, "\n");
}

void plain_c_write_clearing(c_file *file, const nest *n, const char *name)
{
    const nest *clearing = plain_clearing_nest(file->functions.arena, n);
    schedule order = plain_order(file->functions.arena, clearing);
    writer w = start_writing(file, clearing, &order);
    w.assigns = true;
    text_open(w.out, "static void %s(%s *out)", name, result_type(n));
    write_loops(&w);
    text_close(w.out);
    text_add(w.out, "\n");
}
