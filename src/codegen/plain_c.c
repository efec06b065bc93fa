/* Threads share out the slabs of one index, and each runs the whole schedule on its share, so they never wait for each
 * other. In the C, `i2` is loop 2, `x3` the buffer of reference 3, and `t4` operation 4 of the tape. */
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
    POINTS_PER_COPIED_ELEMENT = 16,
    ENOUGH_SLABS = 8,
    COPY_ALIGNMENT = 32 /* in elements, so that copies share no cache line */
};

typedef struct {
    int loop;            /* that threads share out, or -1 */
    int64_t step, slabs; /* of that loop */
    bool splits_sum;     /* then each part has a private copy of the result */
    bool widens;         /* the result is f32, but sums go to copies in double */
    dtype total_type;
    int64_t copy_elements;
} sharing;

typedef struct {
    arena *arena;
    text *helpers, *out;
    const nest *nest;
    schedule order;
    dtype type;        /* computed in */
    const char *total; /* the C type summed in */
    bool assigns;
    const char *begin[NEST_MAX_LOOPS], *end[NEST_MAX_LOOPS]; /* of each index's current slab */
} writer;

#define FORMAT(w, ...) arena_format((w)->arena, __VA_ARGS__)

/* The outermost of the loops that has enough slabs, else the one with the most. */
static sharing share_among(const nest *n, const schedule *order, loop_set loops)
{
    sharing best = {.loop = -1, .slabs = 1};
    for (int d = 0; d < order->loop_count + n->loop_count && best.slabs < ENOUGH_SLABS; d++) {
        bool listed = d < order->loop_count;
        int l = listed ? plain_loop_index(&order->loops[d]) : d - order->loop_count;
        int64_t step = listed ? order->loops[d].step : 1;
        if (!(loops & LOOP_BIT(l)) || step >= n->loops[l].extent)
            continue;
        loops &= ~LOOP_BIT(l);
        if (ceil_div(n->loops[l].extent, step) > best.slabs)
            best = (sharing){.loop = l, .step = step, .slabs = ceil_div(n->loops[l].extent, step)};
    }
    return best;
}

/* A longer f32 sum is kept in double. */
static int64_t longest_chain(const nest *n)
{
    for (const reference *r = n->references + 1; r < n->references + n->reference_count; r++)
        if (reference_loops(r) == all_loops(n))
            return ARITHMETIC_CHAIN;
    return ARITHMETIC_CONTRACTION_CHAIN;
}

static sharing choose_sharing(const nest *n, const schedule *order)
{
    const array *result = n->references[0].value->array;
    loop_set separating = plain_separating_loops(n);
    sharing s = share_among(n, order, separating);
    if (s.loop < 0 && nest_box_points(n) / POINTS_PER_COPIED_ELEMENT >= array_elements(result)) {
        s = share_among(n, order, ~separating);
        s.splits_sum = s.loop >= 0;
    }
    s.widens = result->type == DTYPE_F32 && n->reduce == REDUCE_SUM && plain_most_terms(n) > longest_chain(n);
    s.total_type = s.widens ? DTYPE_F64 : result->type;
    s.copy_elements = round_up(array_elements(result), COPY_ALIGNMENT);
    return s;
}

thread_grid plain_c_grid(const nest *n, const schedule *order, int threads)
{
    sharing s = choose_sharing(n, order);
    int64_t least_points = max64(POINTS_PER_THREAD, s.splits_sum ? s.copy_elements : 0);
    int64_t parts = min64(min64(threads, s.slabs), max64(nest_box_points(n) / least_points, 1));
    return (thread_grid){{(int)parts, 1, 1, 1}};
}

int64_t plain_c_workspace_bytes(const nest *n, const schedule *order, thread_grid grid)
{
    sharing s = choose_sharing(n, order);
    return saturating_mul(s.splits_sum ? grid.parts[0] : s.widens, s.copy_elements * dtype_bytes(s.total_type));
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

static const char *read_text(const writer *w, int place)
{
    const reference *r = &w->nest->references[place];
    const char *element = FORMAT(w, "x%d[%s]", place, offset_text(w, r));
    text inside = inside_text(w, r);
    if (!inside.length)
        return element;
    return FORMAT(w, "%s ? %s : (%s)%s", text_string(&inside), element, plain_c_type(r->value->array->type),
                  plain_c_number(w->arena, r->value->array->pad));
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
        return read_text(w, op->reference);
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

static void write_combination(const writer *w, const char *total, const char *term)
{
    if (w->assigns)
        text_line(w->out, "%s = %s;", total, term);
    else if (w->nest->reduce == REDUCE_SUM || w->nest->reduce == REDUCE_PRODUCT)
        text_line(w->out, "%s %c= %s;", total, w->nest->reduce == REDUCE_SUM ? '+' : '*', term);
    else
        text_line(w->out, "%s = %s;", total, extreme_text(w, w->nest->reduce == REDUCE_MAX, total, term));
}

static void write_point(const writer *w, const char *total)
{
    text condition = inside_text(w, &w->nest->references[0]);
    for (int c = 0; c < w->nest->constraint_count; c++)
        text_add(&condition, "%s%s >= 0", condition.length ? " && " : "", affine_text(w, &w->nest->constraints[c]));
    if (condition.length)
        text_open(w->out, "if (%s)", text_string(&condition));
    tape t = tape_of_nest(w->arena, w->nest);
    const padded_factors *padded = arithmetic_padded_factors(w->arena, w->nest, &t);
    const char *scalar = plain_c_type(w->type);
    for (int o = 0; o < t.count; o++) {
        const char *computed = operation_text(w, &t, o);
        const char *unmasked = plain_c_unmasked(w->arena, w->nest, &t, &padded[o]);
        text_line(w->out, "const %s t%d%s = (%s)(%s);", scalar, o,
                  t.operations[o].kind == EXPR_NUMBER ? " __attribute__((unused))" : "", scalar,
                  unmasked ? FORMAT(w, "%s ? %s : 0", unmasked, computed) : computed);
    }
    write_combination(w, total, FORMAT(w, "t%d", t.count - 1));
    if (condition.length)
        text_close(w->out);
}

static void write_pragma(const writer *w, const char *directive)
{
    text_add(w->out, "#ifdef _OPENMP\n#pragma omp %s\n#endif\n", directive);
}

static void open_loop(writer *w, int depth)
{
    int l = plain_loop_index(&w->order.loops[depth]);
    int64_t step = w->order.loops[depth].step;
    if (step == 1) {
        text_open(w->out, "for (int64_t i%d = %s; i%d < %s; i%d++)", l, w->begin[l], l, w->end[l], l);
        return;
    }
    const char *from = FORMAT(w, "from%d", depth), *to = FORMAT(w, "to%d", depth);
    text_open(w->out, "for (int64_t %s = %s; %s < %s; %s += %" PRId64 ")", from, w->begin[l], from, w->end[l], from,
              step);
    text_line(w->out, "const int64_t %s = %s + %" PRId64 " < %s ? %s + %" PRId64 " : %s;", to, from, step, w->end[l],
              from, step, w->end[l]);
    w->begin[l] = from;
    w->end[l] = to;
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
    bool moves = reference_loops(written) & affine_loops(&w->order.loops[depth].along);
    bool in_register = !moves && !w->assigns && w->nest->reduce == REDUCE_SUM && !inside_text(w, written).length;
    if (in_register)
        text_line(w->out, "%s total = 0;", w->total);
    if (moves || in_register)
        write_pragma(w, moves ? "simd" : "simd reduction(+ : total)");
    open_loop(w, depth);
    write_point(w, in_register ? "total" : element);
    text_close(w->out);
    if (in_register)
        write_combination(w, element, "total");
}

static void write_loops(writer *w)
{
    for (int depth = 0; depth + 1 < w->order.loop_count; depth++)
        open_loop(w, depth);
    write_innermost_loop(w);
    for (int depth = 0; depth + 1 < w->order.loop_count; depth++)
        text_close(w->out);
}

/* The same order, with exactly one loop of step 1 for each index, and without the loops that cut nothing. */
static schedule completed(arena *a, const nest *n, const schedule *order)
{
    schedule full = {0};
    int64_t slab[NEST_MAX_LOOPS];
    for (int l = 0; l < NEST_MAX_LOOPS; l++)
        slab[l] = l < n->loop_count ? max64(n->loops[l].extent, 2) : 0;
    for (int d = 0; d < order->loop_count + n->loop_count; d++) {
        schedule_loop next = d < order->loop_count
                                 ? order->loops[d]
                                 : (schedule_loop){.along = affine_of_loop(d - order->loop_count), .step = 1};
        int l = plain_loop_index(&next);
        if (next.step < slab[l]) {
            slab[l] = next.step;
            *ARENA_PUSH(a, full.loops, full.loop_count) = next;
        }
    }
    return full;
}

static writer start_writing(c_file *file, const nest *n, const schedule *order, dtype total_type)
{
    static const char includes[] = "#include <math.h>\n#include <stdint.h>\n";
    if (!strstr(text_string(&file->helpers), includes))
        text_add(&file->helpers, "%s", includes);
    arena *a = file->functions.arena;
    writer w = {.arena = a,
                .helpers = &file->helpers,
                .out = &file->functions,
                .nest = n,
                .order = completed(a, n, order),
                .type = nest_compute_type(n),
                .total = plain_c_type(total_type)};
    for (int l = 0; l < n->loop_count; l++) {
        w.begin[l] = "0";
        w.end[l] = FORMAT(&w, "%" PRId64, n->loops[l].extent);
    }
    return w;
}

static void write_part(writer *w, const sharing *s, const char *name)
{
    text_open(w->out, "static void %s_part(%s *restrict out, void *const *arrays, int64_t begin, int64_t end)", name,
              w->total);
    tape t = tape_of_nest(w->arena, w->nest);
    for (const operation *op = t.operations; op < t.operations + t.count; op++)
        if (op->kind == EXPR_READ)
            text_line(w->out, "const %s *restrict const x%d = arrays[%d];",
                      plain_c_type(w->nest->references[op->reference].value->array->type), op->reference,
                      op->reference);
    if (s->loop >= 0) {
        w->begin[s->loop] = "begin";
        w->end[s->loop] = "end";
    }
    write_loops(w);
    text_close(w->out);
    text_add(w->out, "\n");
}

/* Adds the copies to the result in a fixed order, so that a rerun gives the same bits. */
static void write_gathering(const writer *w, const sharing *s)
{
    const array *result = w->nest->references[0].value->array;
    text_open(w->out, "for (int64_t e = 0; e < %" PRId64 "; e++)", array_elements(result));
    text_line(w->out, "%s total = out[e];", w->total);
    text_open(w->out, "for (int64_t copy = 0; copy < copies; copy++)");
    write_combination(w, "total", FORMAT(w, "partial[copy * %" PRId64 " + e]", s->copy_elements));
    text_close(w->out);
    text_line(w->out, "out[e] = total;");
    text_close(w->out);
}

void plain_c_write(c_file *file, const nest *n, const schedule *order, const char *name)
{
    sharing s = choose_sharing(n, order);
    writer w = start_writing(file, n, order, s.total_type);
    w.assigns = plain_replaces(n);
    bool copies = s.splits_sum || s.widens;
    int64_t end = s.loop >= 0 ? n->loops[s.loop].extent : 0;
    write_part(&w, &s, name);
    text_open(w.out, "static void %s(void *const *arrays, void *workspace, const int *parts)", name);
    text_line(w.out, "const int64_t count = parts[0], slabs = %" PRId64 ";", s.slabs);
    text_line(w.out, "%s *const out = arrays[0];", plain_c_type(n->references[0].value->array->type));
    if (copies) {
        text_line(w.out, "const int64_t copies = %s;", s.splits_sum ? "count" : "1");
        text_line(w.out, "%s *const partial = workspace;", w.total);
        text_line(w.out, "for (int64_t e = 0; e < copies * %" PRId64 "; e++)", s.copy_elements);
        text_line(w.out, "    partial[e] = %s;", plain_c_number(w.arena, reduction_identity(n->reduce)));
    }
    text_open(w.out, "if (count == 1)"); /* even an idle parallel region takes microseconds */
    text_line(w.out, "%s_part(%s, arrays, 0, %" PRId64 ");", name, copies ? "partial" : "out", end);
    text_close(w.out);
    text_open(w.out, "else");
    write_pragma(&w, "parallel for schedule(static) num_threads(count)");
    text_open(w.out, "for (int64_t part = 0; part < count; part++)");
    text_line(w.out, "const int64_t first = slabs / count * part + (part < slabs %% count ? part : slabs %% count);");
    text_line(w.out, "const int64_t next = first + slabs / count + (part < slabs %% count);");
    text_line(w.out, "%s_part(%s, arrays, first * %" PRId64 ", next < slabs ? next * %" PRId64 " : %" PRId64 ");", name,
              s.splits_sum ? FORMAT(&w, "partial + part * %" PRId64, s.copy_elements)
              : copies     ? "partial"
                           : "out",
              s.step, s.step, end);
    text_close(w.out);
    text_close(w.out);
    if (copies)
        write_gathering(&w, &s);
    text_close(w.out);
    text_add(w.out, "\n");
}

void plain_c_write_clearing(c_file *file, const nest *n, const char *name)
{
    const nest *clearing = plain_clearing_nest(file->functions.arena, n);
    schedule order = plain_order(file->functions.arena, clearing);
    writer w = start_writing(file, clearing, &order, n->references[0].value->array->type);
    w.assigns = true;
    text_open(w.out, "static void %s(%s *out)", name, w.total);
    write_loops(&w);
    text_close(w.out);
    text_add(w.out, "\n");
}
