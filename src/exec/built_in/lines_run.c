/* Runs a line_block. The build compiles this file for each width and type, and gives LINE_RUNNER, the function's name,
 * with the BITS of an element and the LANES of a vector. */
#include "exec/built_in/lines.h"

#include "exec/built_in/product.h"
#include "loopnest/arithmetic.h"

#include <string.h>

#if BITS == 32
typedef float scalar;
typedef int32_t integer;
#else
typedef double scalar;
typedef int64_t integer;
#endif
typedef scalar vector __attribute__((vector_size(LANES * sizeof(scalar))));
typedef integer mask __attribute__((vector_size(sizeof(vector))));
typedef scalar two __attribute__((vector_size(2 * sizeof(scalar))));
typedef double pair __attribute__((vector_size(2 * sizeof(double))));

#include "exec/built_in/unaligned.h"

enum { LONG_STREAM = 2048 }; /* bytes, from which the hardware follows each of several rows */
enum { CHAINS = LINES_ABREAST, STEP = CHAINS * LANES }; /* of additions, which hide each other's latency */

/* A list with `each(lane)` for every lane. */
#define LIST_2(each, from) each(from), each((from) + 1)
#define LIST_4(each, from) LIST_2(each, from), LIST_2(each, (from) + 2)
#define LIST_8(each, from) LIST_4(each, from), LIST_4(each, (from) + 4)
#define LIST_16(each, from) LIST_8(each, from), LIST_8(each, (from) + 8)
#define LIST_OF(lanes, each) LIST_##lanes(each, 0)
#define LIST_FOR(lanes, each) LIST_OF(lanes, each)
#define LIST(each) LIST_FOR(LANES, each)

#ifdef __clang__
#define SHUFFLED(v, each) __builtin_shufflevector(v, v, LIST(each))
#else
#define SHUFFLED(v, each) __builtin_shuffle(v, (mask){LIST(each)})
#endif
#define ITSELF(lane) (lane)
#define PARTNER(lane) ((lane) ^ 1)
#define REAL_PART(lane) ((lane) & ~1)
#define IMAGINARY_PART(lane) ((lane) | 1)
#define FIRST_NUMBER(lane) ((lane) % 2)
#define SIGN_OF_I(lane) ((lane) % 2 * 2 - 1)
#define TWO_FURTHER(lane) (((lane) + 2) % LANES)
#define FOUR_FURTHER(lane) (((lane) + 4) % LANES)
#define EIGHT_FURTHER(lane) (((lane) + 8) % LANES)

INLINED vector spread(const scalar *at, bool is_complex)
{
    if (!is_complex)
        return *at - (vector){0};
    const vector v = {at[0], at[1]};
    return SHUFFLED(v, FIRST_NUMBER);
}

/* A sum starts from 0, so that it is never -0. A lone product keeps its sign, which adding -0 does not change. */
INLINED vector start_of(int64_t terms)
{
    return terms > 1 ? (vector){0} : -(vector){0};
}

/* Of the even lanes, and of the odd ones. */
INLINED pair sums_of(vector v)
{
    if (LANES > 8)
        v += SHUFFLED(v, EIGHT_FURTHER);
    if (LANES > 4)
        v += SHUFFLED(v, FOUR_FURTHER);
    if (LANES > 2)
        v += SHUFFLED(v, TWO_FURTHER);
    return __builtin_convertvector(((two){v[0], v[1]}), pair);
}

/* The last two of a complex product's operations are left for the end of its sum. */
typedef struct {
    vector straight, crossed;
} partial_sum;

/* The first two are constants in each variant. */
typedef struct {
    lines_kind kind;
    bool spreads;
    const scalar *first, *second;
    vector spread;
} dot;

INLINED partial_sum terms_at(const dot *d, int64_t at)
{
    const vector x = load(d->first + at), y = d->spreads ? d->spread : load(d->second + at);
    return (partial_sum){x * y, d->kind == LINES_COMPLEX_DOT ? x * SHUFFLED(y, PARTNER) : (vector){0}};
}

INLINED partial_sum added(partial_sum x, partial_sum y)
{
    return (partial_sum){x.straight + y.straight, x.crossed + y.crossed};
}

INLINED pair total_of(lines_kind kind, partial_sum sum)
{
    const pair straight = sums_of(sum.straight), crossed = sums_of(sum.crossed);
    if (kind == LINES_COMPLEX_DOT)
        return (pair){straight[0] - straight[1], crossed[0] + crossed[1]};
    return kind == LINES_DOT ? (pair){straight[0] + straight[1], 0} : straight;
}

/* For a step of all the chains. The hardware alone keeps too few lines of one stream on their way. */
INLINED void fetch_ahead(const scalar *at)
{
    enum { BYTES_AHEAD = 1024 };
#pragma GCC unroll 4
    for (size_t byte = 0; byte < STEP * sizeof(scalar); byte += KERNEL_LINE)
        __builtin_prefetch((const char *)at + BYTES_AHEAD + byte);
}

/* Of so many steps of all the chains. */
INLINED partial_sum sum_in_chains(const dot *d, int64_t at, int64_t steps)
{
    partial_sum chains[CHAINS];
    fetch_ahead(d->first + at);
#pragma GCC unroll 4
    for (int k = 0; k < CHAINS; k++, at += LANES)
        chains[k] = terms_at(d, at);
    while (--steps) {
        fetch_ahead(d->first + at);
#pragma GCC unroll 4
        for (int k = 0; k < CHAINS; k++, at += LANES)
            chains[k] = added(chains[k], terms_at(d, at));
    }
    return added(added(chains[0], chains[1]), added(chains[2], chains[3]));
}

/* The last vector ends with the line, and `fresh` has those of its lanes that no other has. */
INLINED partial_sum last_terms(const dot *d, int64_t length, mask fresh)
{
    const partial_sum all = terms_at(d, length - LANES);
    return (partial_sum){(vector)((mask)all.straight & fresh), (vector)((mask)all.crossed & fresh)};
}

INLINED pair dot_of(const dot *d, int64_t length, mask fresh, bool has_chains)
{
    enum { BLOCK = ARITHMETIC_CHAIN * STEP };
    const int64_t last = length - LANES;
    pair total = {0, 0};
    int64_t at = 0;
    for (; has_chains && at + BLOCK <= last; at += BLOCK)
        total += total_of(d->kind, sum_in_chains(d, at, ARITHMETIC_CHAIN));

    partial_sum sum = last_terms(d, length, fresh);
    const int64_t steps = has_chains ? (length - 1 - at) / STEP : 0;
    if (steps) {
        sum = added(sum, sum_in_chains(d, at, steps));
        at += steps * STEP;
    }
    for (; at < last; at += LANES)
        sum = added(sum, terms_at(d, at));
    return has_chains ? total + total_of(d->kind, sum) : total_of(d->kind, sum);
}

INLINED dot dot_at(lines_kind kind, bool spreads, const line_block *b, int64_t row)
{
    dot d = {kind,
             spreads,
             (const scalar *)b->arrays[PRODUCT_FIRST] + row * b->row_strides[PRODUCT_FIRST],
             (const scalar *)b->arrays[PRODUCT_SECOND] + row * b->row_strides[PRODUCT_SECOND],
             {0}};
    if (spreads)
        d.spread = spread(d.second, kind == LINES_COMPLEX_DOT);
    return d;
}

INLINED void deliver(lines_kind kind, const line_block *b, int64_t row, pair total)
{
    scalar *const result = (scalar *)b->arrays[PRODUCT_RESULT] + row * b->row_strides[PRODUCT_RESULT];
    const int parts = kind == LINES_DOT ? 1 : 2;
#pragma GCC unroll 2
    for (int part = 0; part < parts; part++)
        if (b->totals)
            b->totals[row * b->total_stride + part] += total[part];
        else
            result[part] = (scalar)(b->scale * (0 + total[part])); /* see start_of */
}

/* Each chain is a row. The last row fills a group that is short, so that its bits do not depend on the threads. */
INLINED void run_abreast(lines_kind kind, const line_block *b, int64_t first_row, mask fresh)
{
    /* Adding up a vector's lanes is slow, so it waits for a block of several chains. */
    enum { CHAIN = (BITS == 32 ? ARITHMETIC_CHAIN : 1 << 20) * LANES, BLOCK = 4 * CHAIN };
    dot dots[CHAINS];
    pair totals[CHAINS];
#pragma GCC unroll 4
    for (int k = 0; k < CHAINS; k++) {
        dots[k] = dot_at(kind, false, b, min64(first_row + k, b->rows - 1));
        dots[k].second = dots[0].second;
        totals[k] = total_of(kind, last_terms(&dots[k], b->length, fresh));
    }

    /* Short rows mostly follow each other, and the next group is then fetched in the order of its addresses. */
    const bool is_short = b->length < LONG_STREAM / (int64_t)sizeof(scalar);
    const int64_t ahead = CHAINS * b->row_strides[PRODUCT_FIRST];
    for (int64_t at = 0, last = b->length - LANES; at < last;) {
        partial_sum sums[CHAINS] = {0};
        for (const int64_t block_end = min64(at + BLOCK, last); at < block_end;) {
            partial_sum chains[CHAINS] = {0};
            for (const int64_t end = min64(at + CHAIN, block_end); at < end; at += LANES) {
#pragma GCC unroll 4
                for (int k = 0; k < CHAINS; k++)
                    chains[k] = added(chains[k], terms_at(&dots[k], at));
                if (is_short)
                    fetch_ahead(dots[0].first + ahead + CHAINS * at);
            }
#pragma GCC unroll 4
            for (int k = 0; k < CHAINS; k++)
                sums[k] = added(sums[k], chains[k]);
        }
#pragma GCC unroll 4
        for (int k = 0; k < CHAINS; k++)
            totals[k] += total_of(kind, sums[k]);
    }
    for (int k = 0; k < CHAINS && first_row + k < b->rows; k++)
        deliver(kind, b, first_row + k, totals[k]);
}

INLINED void run_dots(lines_kind kind, bool spreads, const line_block *given)
{
    const line_block b = *given; /* which no store can change */
    const mask fresh = (mask){LIST(ITSELF)} >= (integer)(-b.length & (LANES - 1));
    if (b.is_abreast && !spreads) {
        for (int64_t row = 0; row < b.rows; row += CHAINS)
            run_abreast(kind, &b, row, fresh);
    } else if (b.length <= STEP) {
        for (int64_t row = 0; row < b.rows; row++) {
            const dot d = dot_at(kind, spreads, &b, row);
            deliver(kind, &b, row, dot_of(&d, b.length, fresh, false));
        }
    } else {
        for (int64_t row = 0; row < b.rows; row++) {
            const dot d = dot_at(kind, spreads, &b, row);
            deliver(kind, &b, row, dot_of(&d, b.length, fresh, true));
        }
    }
}

/* Some terms of a line of complex products. The first two are constants in each variant. */
typedef struct {
    bool spreads, gathers;
    const scalar *first, *second;
    int64_t terms, first_stride, second_stride, first_step, second_step;
    scalar scale;
} complex_line;

/* Complex numbers that lie `step` apart. Those of floats move as doubles, which compilers keep whole. */
INLINED vector gather(const scalar *at, int64_t step)
{
#if BITS == 32
    typedef double wholes __attribute__((vector_size(sizeof(vector))));
    wholes v;
#pragma GCC unroll 8
    for (int number = 0; number < LANES / 2; number++) {
        double whole;
        memcpy(&whole, at + number * step, sizeof whole);
        v[number] = whole;
    }
    return (vector)v;
#else
#define PART_AT(lane) at[(lane) / 2 * step + (lane) % 2]
    return (vector){LIST(PART_AT)};
#endif
}

INLINED vector complex_sum(const complex_line *c, int64_t at)
{
    const scalar *x = c->first + (c->gathers ? at / 2 * c->first_step : at);
    const scalar *y = c->second + (c->spreads ? 0 : c->gathers ? at / 2 * c->second_step : at);
    vector by_real = start_of(c->terms), by_imaginary = -(vector){0};
    for (int64_t k = 0; k < c->terms; k++, x += c->first_stride, y += c->second_stride) {
        const vector both = c->gathers ? gather(x, c->first_step) : load(x);
        const vector other = c->spreads ? both : c->gathers ? gather(y, c->second_step) : load(y);
        by_real += both * (c->spreads ? spread(y, false) : SHUFFLED(other, REAL_PART));
        by_imaginary += both * (c->spreads ? spread(y + 1, false) : SHUFFLED(other, IMAGINARY_PART));
    }
    return c->scale * (by_real + (vector){LIST(SIGN_OF_I)} * SHUFFLED(by_imaginary, PARTNER));
}

/* The last vector ends with the line, and may repeat some points of the one before. */
INLINED void run_complex_line(const complex_line *c, scalar *result, int64_t length, bool adds)
{
    const int64_t last = length - LANES;
    const vector end = adds ? load(result + last) + complex_sum(c, last) : complex_sum(c, last);
    for (int64_t at = 0; at < last; at += LANES)
        store(result + at, adds ? load(result + at) + complex_sum(c, at) : complex_sum(c, at));
    store(result + last, end);
}

/* A long sum goes a few lines at a time, which are as many streams as prefetchers follow. */
INLINED void run_complex_lines(bool spreads, bool gathers, int64_t terms, const line_block *given)
{
    const line_block b = *given;
    const int64_t first_stride = b.term_strides[PRODUCT_FIRST], second_stride = b.term_strides[PRODUCT_SECOND];
    for (int64_t row = 0; row < b.rows; row++) {
        const dot d = dot_at(LINES_DOT, false, &b, row);
        scalar *result = (scalar *)b.arrays[PRODUCT_RESULT] + row * b.row_strides[PRODUCT_RESULT];
        complex_line c = {spreads,
                          gathers,
                          d.first,
                          d.second,
                          min64(terms, LINES_STREAMS),
                          first_stride,
                          second_stride,
                          b.line_strides[PRODUCT_FIRST],
                          b.line_strides[PRODUCT_SECOND],
                          (scalar)b.scale};
        run_complex_line(&c, result, b.length, false);
        for (int64_t k = LINES_STREAMS; k < terms; k += LINES_STREAMS) {
            c.first = d.first + k * first_stride;
            c.second = d.second + k * second_stride;
            c.terms = min64(terms - k, LINES_STREAMS);
            run_complex_line(&c, result, b.length, true);
        }
    }
}

INLINED void run_complex_by_terms(bool spreads, const line_block *b)
{
    if (b->terms == 1)
        run_complex_lines(spreads, false, 1, b);
    else if (b->terms == 2)
        run_complex_lines(spreads, false, 2, b);
    else
        run_complex_lines(spreads, false, b->terms, b);
}

/* A second vector ends with the line. */
INLINED void run_short(int64_t terms, bool has_two, const line_block *given)
{
    const line_block b = *given;
    const int64_t last = b.length - LANES;
    const scalar scale = (scalar)b.scale;
    const vector start = start_of(terms);
    for (int64_t row = 0; row < b.rows; row++) {
        const scalar *x = (const scalar *)b.arrays[PRODUCT_FIRST] + row * b.row_strides[PRODUCT_FIRST];
        const scalar *y = (const scalar *)b.arrays[PRODUCT_SECOND] + row * b.row_strides[PRODUCT_SECOND];
        vector low = start + load(x) * *y, high = has_two ? start + load(x + last) * *y : low;
#pragma GCC unroll 4
        for (int64_t k = 1; k < terms; k++) {
            x += b.term_strides[PRODUCT_FIRST];
            y += b.term_strides[PRODUCT_SECOND];
            low += load(x) * *y;
            if (has_two)
                high += load(x + last) * *y;
        }

        scalar *result = (scalar *)b.arrays[PRODUCT_RESULT] + row * b.row_strides[PRODUCT_RESULT];
        store(result, scale * low);
        if (has_two)
            store(result + last, scale * high);
    }
}

INLINED void run_short_by_terms(bool has_two, const line_block *b)
{
    if (b->terms == 2)
        run_short(2, has_two, b);
    else if (b->terms == 3)
        run_short(3, has_two, b);
    else if (b->terms == 4)
        run_short(4, has_two, b);
    else
        run_short(b->terms, has_two, b);
}

/* Each variant has its choices as constants. */
#define EITHER(test, with, without) ((test) ? (with) : (without))

void LINE_RUNNER(const line_block *block)
{
    const bool spreads = block->spreads_second;
    switch (block->kind) {
    case LINES_DOT:
        EITHER(spreads, run_dots(LINES_DOT, true, block), run_dots(LINES_DOT, false, block));
        break;
    case LINES_DOT_OF_PAIRS:
        run_dots(LINES_DOT_OF_PAIRS, true, block);
        break;
    case LINES_COMPLEX_DOT:
        EITHER(spreads, run_dots(LINES_COMPLEX_DOT, true, block), run_dots(LINES_COMPLEX_DOT, false, block));
        break;
    case LINES_COMPLEX:
        EITHER(spreads, run_complex_by_terms(true, block), run_complex_by_terms(false, block));
        break;
    case LINES_GATHERED:
        EITHER(spreads, run_complex_lines(true, true, 1, block), run_complex_lines(false, true, 1, block));
        break;
    case LINES_SHORT:
        EITHER(block->length > LANES, run_short_by_terms(true, block), run_short_by_terms(false, block));
        break;
    }
}
