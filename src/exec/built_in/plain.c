/* Plain loops, for the products that are too small or too scattered for a kernel, and for complex ones that use no
 * number twice. Sums are kept in double. */
#include "exec/built_in/product.h"

#include "exec/buffer.h"

#define INLINED static inline __attribute__((always_inline))

typedef enum { REAL, COMPLEX, EXPANSION } arithmetic;

typedef struct {
    double real, imaginary;
} number;

/* A point of some loops, and each array's offset there. */
typedef struct {
    int64_t offsets[BUILT_IN_ARRAYS], values[PRODUCT_MAX_LOOPS];
} cursor;

/* False after the last point, when it is at the first again. */
INLINED bool advance(cursor *c, const strided_loop *loops, int count)
{
    for (int l = count - 1; l >= 0; l--) {
        const bool wraps = ++c->values[l] == loops[l].extent;
        for (int array = 0; array < BUILT_IN_ARRAYS; array++)
            c->offsets[array] += loops[l].strides[array] * (wraps ? 1 - loops[l].extent : 1);
        if (!wraps)
            return true;
        c->values[l] = 0;
    }
    return false;
}

/* What the innermost loops read, in a copy that no store can change. */
typedef struct {
    char *result;
    const char *first, *second;
    int64_t imaginary[BUILT_IN_ARRAYS];
    double scale;
    bool adds, accumulates;
} operands;

INLINED number product_at(dtype type, arithmetic kind, const operands *o, int64_t first, int64_t second)
{
    const double a = buffer_get(type, o->first, first), c = buffer_get(type, o->second, second);
    if (kind == REAL)
        return (number){a * c, 0};
    const double b = buffer_get(type, o->first, first + o->imaginary[PRODUCT_FIRST]);
    const double d = buffer_get(type, o->second, second + o->imaginary[PRODUCT_SECOND]);
    return (number){a * c - b * d, a * d + b * c};
}

INLINED void store(dtype type, arithmetic kind, const operands *o, int64_t at, number n)
{
    if (kind == COMPLEX)
        buffer_set(type, o->result, at + o->imaginary[PRODUCT_RESULT], n.imaginary);
    if (kind == REAL && o->accumulates) {
        const volatile double rounded = type == DTYPE_F32 ? (float)n.real : n.real; /* so never fused with the sum */
        n.real = buffer_get(type, o->result, at) + rounded;
    }
    buffer_set(type, o->result, at, n.real);
}

/* Two chains of additions hide each other's latency. `terms` is at its loops' first point, before and after. */
INLINED number sum_at(dtype type, arithmetic kind, const operands *o, const strided_loop *loops, int count,
                      cursor *terms, const int64_t *at)
{
    const strided_loop run = loops[count - 1];
    number even = {0, 0}, odd = {0, 0};
    do {
        int64_t first = at[PRODUCT_FIRST] + terms->offsets[PRODUCT_FIRST];
        int64_t second = at[PRODUCT_SECOND] + terms->offsets[PRODUCT_SECOND];
        for (int64_t left = run.extent; left > 0; left -= 2) {
            const number one = product_at(type, kind, o, first, second);
            even = (number){even.real + one.real, kind == REAL ? 0 : even.imaginary + one.imaginary};
            if (left == 1)
                break;
            const number next =
                product_at(type, kind, o, first + run.strides[PRODUCT_FIRST], second + run.strides[PRODUCT_SECOND]);
            odd = (number){odd.real + next.real, kind == REAL ? 0 : odd.imaginary + next.imaginary};
            first += 2 * run.strides[PRODUCT_FIRST];
            second += 2 * run.strides[PRODUCT_SECOND];
        }
    } while (advance(terms, loops, count - 1));
    return (number){even.real + odd.real, even.imaginary + odd.imaginary};
}

INLINED void map_at(dtype type, arithmetic kind, const operands *o, const int64_t *at)
{
    const double x = buffer_get(type, o->first, at[PRODUCT_FIRST]);
    if (kind == EXPANSION) {
        const double y = buffer_get(type, o->first, at[PRODUCT_FIRST] + o->imaginary[PRODUCT_FIRST]);
        buffer_set(type, o->result, at[0], x);
        buffer_set(type, o->result, at[0] + o->imaginary[PRODUCT_RESULT], y);
        buffer_set(type, o->result, at[0] + o->imaginary[PRODUCT_SECOND], -y);
        buffer_set(type, o->result, at[0] + o->imaginary[PRODUCT_RESULT] + o->imaginary[PRODUCT_SECOND], x);
    } else if (kind == REAL && o->adds) {
        store(type, kind, o, at[0], (number){x + o->scale * buffer_get(type, o->second, at[PRODUCT_SECOND]), 0});
    } else {
        const number n = product_at(type, kind, o, at[PRODUCT_FIRST], at[PRODUCT_SECOND]);
        store(type, kind, o, at[0], (number){o->scale * n.real, o->scale * n.imaginary});
    }
}

INLINED void run(dtype type, arithmetic kind, const product_call *call, char *const *starts, int64_t begin, int64_t end)
{
    const strided_product *p = &call->product;
    const operands o = {starts[0],
                        starts[PRODUCT_FIRST],
                        starts[PRODUCT_SECOND],
                        {p->imaginary[0], p->imaginary[PRODUCT_FIRST], p->imaginary[PRODUCT_SECOND]},
                        type == DTYPE_F32 ? (float)p->scale : p->scale,
                        p->adds,
                        p->accumulates};
    const int rows = call->counts[BUNDLE_ROW], sums = call->counts[BUNDLE_SUM];
    const strided_loop line = rows ? p->loops[rows - 1] : (strided_loop){.extent = 1};
    cursor lines = {0}, terms = {0};
    int64_t rest = begin / line.extent;
    for (int l = rows - 2; l >= 0; rest /= p->loops[l--].extent) {
        lines.values[l] = rest % p->loops[l].extent;
        for (int array = 0; array < BUILT_IN_ARRAYS; array++)
            lines.offsets[array] += lines.values[l] * p->loops[l].strides[array];
    }

    for (int64_t from = begin % line.extent, left = end - begin; left > 0;
         from = 0, advance(&lines, p->loops, rows - 1)) {
        const int64_t to = min64(line.extent, from + left);
        const int64_t base[] = {lines.offsets[0], lines.offsets[1], lines.offsets[2]};
        left -= to - from;
        for (int64_t k = from; k < to && !sums; k++)
            map_at(type, kind, &o,
                   (const int64_t[]){base[0] + k * line.strides[0], base[1] + k * line.strides[1],
                                     base[2] + k * line.strides[2]});
        for (int64_t k = from; k < to && sums && kind != EXPANSION; k++) {
            const int64_t at[] = {base[0] + k * line.strides[0], base[1] + k * line.strides[1],
                                  base[2] + k * line.strides[2]};
            const number n = sum_at(type, kind, &o, p->loops + rows, sums, &terms, at);
            store(type, kind, &o, at[0], (number){o.scale * n.real, o.scale * n.imaginary});
        }
    }
}

INLINED void run_in(dtype type, const product_call *call, char *const *starts, int64_t begin, int64_t end)
{
    if (call->expands)
        run(type, EXPANSION, call, starts, begin, end);
    else if (call->product.imaginary[PRODUCT_RESULT])
        run(type, COMPLEX, call, starts, begin, end);
    else
        run(type, REAL, call, starts, begin, end);
}

void product_run_plain(const product_call *call, char *const *starts, int64_t begin, int64_t end)
{
    if (call->product.type == DTYPE_F32)
        run_in(DTYPE_F32, call, starts, begin, end);
    else
        run_in(DTYPE_F64, call, starts, begin, end);
}
