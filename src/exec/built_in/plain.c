/* Plain loops, for the products that are too small or too scattered for a kernel, and for complex ones that use no
 * number twice. Sums are kept in double. */
#include "exec/built_in/product.h"

#include "exec/buffer.h"

#include <string.h>

#define INLINED static inline __attribute__((always_inline))

/* With PAIRS, the result and the first factor are complex, and the second is real. */
typedef enum { REAL, PAIRS, COMPLEX, EXPANSION, LINES } arithmetic;

/* A complex number. Every processor has vectors of this size. */
typedef double pair __attribute__((vector_size(2 * sizeof(double))));
typedef float float_pair __attribute__((vector_size(2 * sizeof(float))));

/* What the innermost loops read, in a copy that no store can change. The first three are constants in each variant. */
typedef struct {
    dtype type;
    arithmetic kind;
    bool is_interleaved; /* each imaginary part follows its real one */
    char *arrays[BUILT_IN_ARRAYS];
    int64_t imaginary[BUILT_IN_ARRAYS];
    double scale;
    bool adds, accumulates;
} operands;

/* A point of some loops, and each array's offset there. */
typedef struct {
    int64_t offsets[BUILT_IN_ARRAYS], values[PRODUCT_MAX_LOOPS];
} cursor;

/* False after the last point, when it is at the first again. */
INLINED bool advance(cursor *c, const strided_loop *loops, int count)
{
    for (int l = count - 1; l >= 0; l--) {
        const bool wraps = ++c->values[l] == loops[l].extent;
        const int64_t steps = wraps ? 1 - loops[l].extent : 1;
        c->offsets[PRODUCT_RESULT] += loops[l].strides[PRODUCT_RESULT] * steps;
        c->offsets[PRODUCT_FIRST] += loops[l].strides[PRODUCT_FIRST] * steps;
        c->offsets[PRODUCT_SECOND] += loops[l].strides[PRODUCT_SECOND] * steps;
        if (!wraps)
            return true;
        c->values[l] = 0;
    }
    return false;
}

/* A real factor of complex numbers fills both lanes. */
INLINED pair load(const operands *o, int array, int64_t at)
{
    const double real = buffer_get(o->type, o->arrays[array], at);
    if (o->kind == REAL)
        return (pair){real, 0};
    if (o->kind == PAIRS && array == PRODUCT_SECOND)
        return (pair){real, real};
    if (!o->is_interleaved)
        return (pair){real, buffer_get(o->type, o->arrays[array], at + o->imaginary[array])};
    if (o->type == DTYPE_F32) {
        float_pair narrow;
        memcpy(&narrow, (const float *)o->arrays[array] + at, sizeof narrow);
        return __builtin_convertvector(narrow, pair);
    }
    pair both;
    memcpy(&both, (const double *)o->arrays[array] + at, sizeof both);
    return both;
}

INLINED void store(const operands *o, int64_t at, pair number)
{
    char *const result = o->arrays[PRODUCT_RESULT];
    if (o->is_interleaved && o->type == DTYPE_F32) {
        const float_pair narrow = __builtin_convertvector(number, float_pair);
        memcpy((float *)result + at, &narrow, sizeof narrow);
        return;
    }
    if (o->is_interleaved) {
        memcpy((double *)result + at, &number, sizeof number);
        return;
    }
    if (o->kind != REAL)
        buffer_set(o->type, result, at + o->imaginary[PRODUCT_RESULT], number[1]);
    if (o->kind == REAL && o->accumulates) {
        const volatile double rounded = o->type == DTYPE_F32 ? (float)number[0] : number[0]; /* so never fused */
        number[0] = buffer_get(o->type, result, at) + rounded;
    }
    buffer_set(o->type, result, at, number[0]);
}

INLINED pair product_at(const operands *o, int64_t first, int64_t second)
{
    const pair x = load(o, PRODUCT_FIRST, first), y = load(o, PRODUCT_SECOND, second);
    if (o->kind != COMPLEX)
        return x * y;
    return x * y[0] + (pair){x[1], x[0]} * ((pair){-1, 1} * y[1]);
}

/* The last two of a complex product's operations are left for the end of its sum. */
typedef struct {
    pair straight, crossed;
} partial_sum;

INLINED void add_term(const operands *o, partial_sum *sum, int64_t first, int64_t second)
{
    const pair x = load(o, PRODUCT_FIRST, first), y = load(o, PRODUCT_SECOND, second);
    sum->straight += x * y;
    if (o->kind == COMPLEX)
        sum->crossed += x * (pair){y[1], y[0]};
}

INLINED pair total(const operands *o, partial_sum sum)
{
    return o->kind == COMPLEX ? (pair){sum.straight[0] - sum.straight[1], sum.crossed[0] + sum.crossed[1]}
                              : sum.straight;
}

/* Four chains of additions hide each other's latency. `terms` is at its loops' first point, before and after. */
INLINED pair sum_at(const operands *o, const strided_loop *loops, int count, cursor *terms, int64_t first,
                    int64_t second)
{
    const int64_t length = loops[count - 1].extent;
    const int64_t x = loops[count - 1].strides[PRODUCT_FIRST], y = loops[count - 1].strides[PRODUCT_SECOND];
    partial_sum a = {{0, 0}, {0, 0}}, b = a, c = a, d = a;
    do {
        int64_t i = first + terms->offsets[PRODUCT_FIRST], j = second + terms->offsets[PRODUCT_SECOND], left = length;
        for (; left >= 4; left -= 4, i += 4 * x, j += 4 * y) {
            add_term(o, &a, i, j);
            add_term(o, &b, i + x, j + y);
            add_term(o, &c, i + 2 * x, j + 2 * y);
            add_term(o, &d, i + 3 * x, j + 3 * y);
        }
        for (; left > 0; left--, i += x, j += y)
            add_term(o, &a, i, j);
    } while (count > 1 && advance(terms, loops, count - 1));
    return total(o, (partial_sum){(a.straight + b.straight) + (c.straight + d.straight),
                                  (a.crossed + b.crossed) + (c.crossed + d.crossed)});
}

INLINED void map_at(const operands *o, int64_t result, int64_t first, int64_t second)
{
    if (o->kind == EXPANSION) {
        const pair x = load(o, PRODUCT_FIRST, first);
        store(o, result, x);
        store(o, result + o->imaginary[PRODUCT_SECOND], (pair){-x[1], x[0]});
    } else if (o->kind == REAL && o->adds) {
        store(o, result, load(o, PRODUCT_FIRST, first) + o->scale * load(o, PRODUCT_SECOND, second));
    } else {
        store(o, result, o->scale * product_at(o, first, second));
    }
}

/* Some points in a row, and each array's offset at the first. */
typedef struct {
    strided_loop line;
    int64_t result, first, second;
} strip;

INLINED void step_on(strip *s)
{
    s->line.extent--;
    s->result += s->line.strides[PRODUCT_RESULT];
    s->first += s->line.strides[PRODUCT_FIRST];
    s->second += s->line.strides[PRODUCT_SECOND];
}

INLINED void run_short_sums(const operands *o, strip s, const strided_loop *terms, int length)
{
    const int64_t x = terms->strides[PRODUCT_FIRST], y = terms->strides[PRODUCT_SECOND];
    for (; s.line.extent; step_on(&s)) {
        partial_sum sum = {{0, 0}, {0, 0}};
#pragma GCC unroll 4
        for (int k = 0; k < length; k++)
            add_term(o, &sum, s.first + k * x, s.second + k * y);
        store(o, s.result, o->scale * total(o, sum));
    }
}

INLINED void run_strip(const operands *o, strip s, const strided_loop *sums, int count, cursor *terms)
{
    if (!count)
        for (; s.line.extent; step_on(&s))
            map_at(o, s.result, s.first, s.second);
    else if (count > 1 || sums->extent > PLAIN_SHORT_SUM)
        for (; s.line.extent; step_on(&s))
            store(o, s.result, o->scale * sum_at(o, sums, count, terms, s.first, s.second));
    else if (sums->extent == 2)
        run_short_sums(o, s, sums, 2);
    else if (sums->extent == 3)
        run_short_sums(o, s, sums, 3);
    else
        run_short_sums(o, s, sums, PLAIN_SHORT_SUM);
}

/* All that the call's blocks have in common. */
static line_block block_of(const product_call *call)
{
    const strided_product *p = &call->product;
    const int sums = call->counts[BUNDLE_SUM];
    const strided_loop *last = &p->loops[p->loop_count - 1],
                       *line = call->lines_kind >= LINES_COMPLEX ? last - sums : last;
    line_block b = {call->lines_kind,
                    .length = line->extent * (p->imaginary[PRODUCT_FIRST] ? 2 : 1),
                    .terms = sums ? last->extent : 1,
                    .is_abreast = call->is_abreast,
                    .spreads_second = !line->strides[PRODUCT_SECOND],
                    .scale = p->scale};
    memcpy(b.term_strides, last->strides, sizeof b.term_strides);
    memcpy(b.line_strides, line->strides, sizeof b.line_strides);
    return b;
}

INLINED void run_block(const product_call *call, char *const *starts, strip s, line_block *b)
{
    const int64_t bytes = call->product.type == DTYPE_F32 ? sizeof(float) : sizeof(double);
    b->rows = s.line.extent;
    b->arrays[PRODUCT_RESULT] = starts[PRODUCT_RESULT] + s.result * bytes;
    b->arrays[PRODUCT_FIRST] = starts[PRODUCT_FIRST] + s.first * bytes;
    b->arrays[PRODUCT_SECOND] = starts[PRODUCT_SECOND] + s.second * bytes;
    memcpy(b->row_strides, s.line.strides, sizeof b->row_strides);
    call->lines(b);
}

/* Of a sum that has more loops than its line. The block's rows are the results, or else the next loop of the sum if
 * the first factor is denser along that. */
static void add_up_lines(const product_call *call, char *const *starts, strip s, line_block *b, cursor *terms)
{
    const strided_product *p = &call->product;
    const strided_loop *sums = p->loops + p->loop_count - call->counts[BUNDLE_SUM];
    const int outer = call->counts[BUNDLE_SUM] - 1;
    const bool runs_along_sum = outer && !call->is_abreast &&
                                (!call->counts[BUNDLE_ROW] ||
                                 abs64(sums[outer - 1].strides[PRODUCT_FIRST]) < abs64(s.line.strides[PRODUCT_FIRST]));
    b->total_stride = runs_along_sum ? 0 : 2;
    for (; s.line.extent; step_on(&s), b->totals += 2) {
        do
            run_block(call, starts,
                      (strip){runs_along_sum ? sums[outer - 1] : s.line, s.result,
                              s.first + terms->offsets[PRODUCT_FIRST], s.second + terms->offsets[PRODUCT_SECOND]},
                      b);
        while (advance(terms, sums, outer - runs_along_sum));
        if (!runs_along_sum)
            return;
    }
}

static void run_dots_by_totals(const product_call *call, char *const *starts, strip s, line_block *b, cursor *terms)
{
    const strided_product *p = &call->product;
    while (s.line.extent) {
        enum { RESULTS_AT_ONCE = 256 };
        double totals[2 * RESULTS_AT_ONCE];
        strip part = s;
        part.line.extent = min64(s.line.extent, RESULTS_AT_ONCE);
        memset(totals, 0, 2 * (size_t)part.line.extent * sizeof *totals);
        b->totals = totals;
        add_up_lines(call, starts, part, b, terms);
        b->totals = NULL;
        for (const double *own = totals; own < totals + 2 * part.line.extent; own += 2, step_on(&s)) {
            const double before = p->accumulates ? buffer_get(p->type, starts[0], s.result) : 0;
            buffer_set(p->type, starts[0], s.result, before + p->scale * own[0]);
            if (p->imaginary[0])
                buffer_set(p->type, starts[0], s.result + p->imaginary[0], p->scale * own[1]);
        }
    }
}

INLINED void run_lines(const product_call *call, char *const *starts, strip s, line_block *b, cursor *terms)
{
    const strided_product *p = &call->product;
    if (b->kind < LINES_COMPLEX && (call->counts[BUNDLE_SUM] > 1 || p->accumulates || p->imaginary[0] >> 1))
        run_dots_by_totals(call, starts, s, b, terms);
    else
        run_block(call, starts, s, b);
}

/* The points from `begin` to before `end` of the rows' loops. */
typedef struct {
    const product_call *call;
    char *const *starts;
    int64_t begin, end;
} range;

INLINED void run(dtype type, arithmetic kind, bool is_interleaved, const range *r)
{
    const strided_product *p = &r->call->product;
    const operands o = {type,
                        kind,
                        is_interleaved,
                        {r->starts[0], r->starts[1], r->starts[2]},
                        {p->imaginary[0], p->imaginary[1], p->imaginary[2]},
                        type == DTYPE_F32 ? (float)p->scale : p->scale,
                        p->adds,
                        p->accumulates};
    const int rows = r->call->counts[BUNDLE_ROW],
              columns = r->call->counts[BUNDLE_COLUMN] - (kind == LINES && r->call->lines_kind >= LINES_COMPLEX);
    const int sums = kind == EXPANSION ? 0 : r->call->counts[BUNDLE_SUM];
    const strided_loop line = rows ? p->loops[rows - 1] : (strided_loop){.extent = 1};
    line_block block = kind == LINES ? block_of(r->call) : (line_block){0};
    cursor lines = {0}, across = {0}, terms = {0};
    int64_t rest = r->begin / line.extent;
    for (int l = rows - 2; l >= 0; rest /= p->loops[l--].extent) {
        lines.values[l] = rest % p->loops[l].extent;
        for (int array = 0; array < BUILT_IN_ARRAYS; array++)
            lines.offsets[array] += lines.values[l] * p->loops[l].strides[array];
    }

    for (int64_t from = r->begin % line.extent, left = r->end - r->begin; left > 0;) {
        strip s = {.line = line};
        s.line.extent = min64(line.extent - from, columns ? min64(left, PLAIN_STRIP) : left);
        do {
            s.result = lines.offsets[0] + across.offsets[0] + from * line.strides[0];
            s.first = lines.offsets[PRODUCT_FIRST] + across.offsets[PRODUCT_FIRST] + from * line.strides[PRODUCT_FIRST];
            s.second =
                lines.offsets[PRODUCT_SECOND] + across.offsets[PRODUCT_SECOND] + from * line.strides[PRODUCT_SECOND];
            if (kind == LINES)
                run_lines(r->call, r->starts, s, &block, &terms);
            else
                run_strip(&o, s, p->loops + rows + columns, sums, &terms);
        } while (advance(&across, p->loops + rows, columns));

        left -= s.line.extent;
        from += s.line.extent;
        if (from == line.extent) {
            from = 0;
            advance(&lines, p->loops, rows - 1);
        }
    }
}

INLINED void run_complex(arithmetic kind, const range *r)
{
    const strided_product *p = &r->call->product;
    const bool is_interleaved = p->imaginary[0] == 1 && p->imaginary[PRODUCT_FIRST] == 1 &&
                                (kind == PAIRS || kind == EXPANSION || p->imaginary[PRODUCT_SECOND] == 1);
    if (p->type == DTYPE_F32 && is_interleaved)
        run(DTYPE_F32, kind, true, r);
    else if (p->type == DTYPE_F32)
        run(DTYPE_F32, kind, false, r);
    else if (is_interleaved)
        run(DTYPE_F64, kind, true, r);
    else
        run(DTYPE_F64, kind, false, r);
}

static bool is_one_line(const product_call *call)
{
    return call->lines && call->lines_kind == LINES_COMPLEX && !call->counts[BUNDLE_ROW];
}

int64_t product_plain_units(const product_call *call)
{
    if (is_one_line(call))
        return max64(call->product.loops[0].extent / PLAIN_STRIP, 1);
    int64_t units = 1;
    for (int l = 0; l < call->counts[BUNDLE_ROW]; l++)
        units *= call->product.loops[l].extent;
    return units;
}

/* The last piece takes what is left over. */
static void run_pieces(const range *r)
{
    product_call call = *r->call;
    strided_loop loops[2] = {call.product.loops[0], call.product.loops[call.product.loop_count - 1]};
    const int64_t first = r->begin * PLAIN_STRIP, *strides = loops[0].strides;
    loops[0].extent = (r->end == product_plain_units(r->call) ? loops[0].extent : r->end * PLAIN_STRIP) - first;
    call.product.loops = loops;
    line_block block = block_of(&call);
    if (r->begin < r->end)
        run_block(&call, r->starts, (strip){{.extent = 1}, first * strides[0], first * strides[1], first * strides[2]},
                  &block);
}

void product_run_plain(const product_call *call, char *const *starts, int64_t begin, int64_t end)
{
    const range r = {call, starts, begin, end};
    if (is_one_line(call))
        run_pieces(&r);
    else if (call->lines)
        run(call->product.type, LINES, false, &r);
    else if (call->expands)
        run_complex(EXPANSION, &r);
    else if (call->product.imaginary[PRODUCT_SECOND])
        run_complex(COMPLEX, &r);
    else if (call->product.imaginary[PRODUCT_FIRST])
        run_complex(PAIRS, &r);
    else if (call->product.type == DTYPE_F32)
        run(DTYPE_F32, REAL, false, &r);
    else
        run(DTYPE_F64, REAL, false, &r);
}
