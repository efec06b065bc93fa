/* Each kind of kernel says which loops can be its rows, columns, batch and sum. Of the kinds that fit a product's
 * strides, with its factors in either order, the one with the fewest cycles is taken. */
#include "exec/built_in/arrangement.h"

#include "loopnest/arithmetic.h"

#include <assert.h>
#include <math.h>
#include <string.h>

enum { MAX_PLAIN_POINTS = 128, STREAMED_COLUMNS = 256, SQUARE_SIDE = 32, MAX_SUM_ORDERS = 3, MANY_USES = 16 };
enum {
    LONG_LINE = 10,
    MAX_PLAIN_COLUMNS = 32,
    MAX_GATHERED_LINE = 4096,
};
enum { MAX_STRIP_STRIDE = 256, MIN_ABREAST = 192 }; /* bytes */

double product_points(const strided_product *p)
{
    double points = 1;
    for (int l = 0; l < p->loop_count; l++)
        points *= (double)p->loops[l].extent;
    return points;
}

static bool continues(const strided_loop *outer, const strided_loop *inner)
{
    for (int array = 0; array < BUILT_IN_ARRAYS; array++) {
        int64_t span;
        if (!checked_mul(inner->strides[array], inner->extent, &span) || span != outer->strides[array])
            return false;
    }
    return true;
}

strided_product product_simplified(arena *a, const strided_product *p)
{
    strided_loop *loops = ARENA_NEW(a, strided_loop, p->loop_count);
    int count = 0;
    for (int l = 0; l < p->loop_count; l++) {
        strided_loop own = p->loops[l];
        for (int k = 0; k < count && own.extent > 1; k++) {
            const bool is_outer = continues(&own, &loops[k]);
            if (!is_outer && !continues(&loops[k], &own))
                continue;
            const int64_t extent = own.extent * loops[k].extent;
            own = is_outer ? loops[k] : own;
            own.extent = extent;
            loops[k] = loops[--count];
            k = -1; /* the longer loop may now join one that was passed */
        }
        if (own.extent > 1)
            loops[count++] = own;
    }

    strided_product simple = *p;
    simple.loop_count = count;
    simple.loops = loops;
    return simple;
}

/* A loop that leaves the array where it is goes outermost. */
static uint64_t outwardness(const strided_loop *l, int array)
{
    return (uint64_t)abs64(l->strides[array]) - 1;
}

void product_sort_loops(const strided_loop *loops, int array, int count, uint8_t *numbers)
{
    for (int k = 1; k < count; k++) {
        const uint8_t own = numbers[k];
        int at = k;
        for (; at && outwardness(&loops[numbers[at - 1]], array) < outwardness(&loops[own], array); at--)
            numbers[at] = numbers[at - 1];
        numbers[at] = own;
    }
}

static problem problem_of(const strided_product *p, const vector_unit *unit)
{
    problem q = {p, unit, dtype_bytes(p->type), unit ? unit->bytes / dtype_bytes(p->type) : 1, {1, 1, 1}, {-1, -1, -1}};
    for (int l = 0; l < p->loop_count; l++)
        for (int array = 0; array < BUILT_IN_ARRAYS; array++) {
            if (!p->loops[l].strides[array])
                continue;
            q.elements[array] *= (double)p->loops[l].extent;
            if (q.densest[array] < 0 ||
                outwardness(&p->loops[l], array) < outwardness(&p->loops[q.densest[array]], array))
                q.densest[array] = l;
        }
    return q;
}

static void add_loop(arrangement *r, bundle_kind b, int l)
{
    r->numbers[b][r->counts[b]++] = (uint8_t)l;
}

static void sort_bundle(arrangement *r, bundle_kind b, int array)
{
    product_sort_loops(r->loops, array, r->counts[b], r->numbers[b]);
}

/* Makes a loop its bundle's innermost, if the bundle has it. */
static void move_inside(arrangement *r, bundle_kind b, int l)
{
    for (int k = 0; k < r->counts[b] - 1; k++)
        if (r->numbers[b][k] == l) {
            r->numbers[b][k] = r->numbers[b][k + 1];
            r->numbers[b][k + 1] = (uint8_t)l;
        }
}

static void move_outermost(arrangement *r, bundle_kind from, bundle_kind to)
{
    add_loop(r, to, r->numbers[from][0]);
    memmove(r->numbers[from], r->numbers[from] + 1, (size_t)--r->counts[from]);
}

static int larger_read(const problem *q)
{
    return q->elements[PRODUCT_FIRST] >= q->elements[PRODUCT_SECOND] ? PRODUCT_FIRST : PRODUCT_SECOND;
}

/* Otherwise a map reads so little that the order of its result alone counts. */
static bool is_read_from_memory(const problem *q)
{
    return 4 * q->elements[larger_read(q)] > q->elements[PRODUCT_RESULT];
}

static void arrange_reusing(const problem *q, arrangement *r)
{
    const int count = q->product->loop_count - q->product->folds;
    for (int l = 0; l < count; l++) {
        const int64_t *s = r->loops[l].strides;
        add_loop(r,
                 !s[0]                ? BUNDLE_SUM
                 : !s[PRODUCT_SECOND] ? BUNDLE_ROW
                 : !s[PRODUCT_FIRST]  ? BUNDLE_COLUMN
                                      : BUNDLE_BATCH,
                 l);
    }
    const bool stores_vectors = r->kind->along[0][BUNDLE_COLUMN] == ALONG_ONE;
    sort_bundle(r, BUNDLE_COLUMN, stores_vectors ? PRODUCT_RESULT : PRODUCT_SECOND);
    sort_bundle(r, BUNDLE_ROW, q->elements[PRODUCT_FIRST] > q->elements[0] ? PRODUCT_FIRST : PRODUCT_RESULT);
    if (q->product->folds)
        add_loop(r, BUNDLE_ROW, count);
}

/* The columns are the result's innermost loops, enough of them to repay a row's entry in its table. */
static void arrange_streaming(const problem *q, arrangement *r)
{
    const bool transposes = !r->kind->rows[0];
    const int across = transposes ? q->densest[PRODUCT_FIRST] : -1;
    for (int l = 0; l < q->product->loop_count; l++)
        if (l != across || !r->loops[l].strides[0])
            add_loop(r, r->loops[l].strides[0] ? BUNDLE_ROW : BUNDLE_SUM, l);
    sort_bundle(r, BUNDLE_ROW, PRODUCT_RESULT);

    int taken = 0;
    const double wanted = transposes ? SQUARE_SIDE : r->counts[BUNDLE_SUM] ? 2 : STREAMED_COLUMNS;
    for (double points = 1;
         points < wanted && taken < built_in_loop_count(r->kind, BUNDLE_COLUMN) && taken < r->counts[BUNDLE_ROW];)
        points *= (double)r->loops[r->numbers[BUNDLE_ROW][r->counts[BUNDLE_ROW] - ++taken]].extent;
    r->counts[BUNDLE_ROW] -= taken;
    r->counts[BUNDLE_COLUMN] = taken;
    memcpy(r->numbers[BUNDLE_COLUMN], r->numbers[BUNDLE_ROW] + r->counts[BUNDLE_ROW], (size_t)taken);

    if (across >= 0 && r->loops[across].strides[0])
        add_loop(r, BUNDLE_ROW, across);
    if (transposes || r->counts[BUNDLE_SUM])
        sort_bundle(r, BUNDLE_ROW, transposes ? PRODUCT_FIRST : larger_read(q));
}

static bool fits(const arrangement *r, bundle_kind b)
{
    const int64_t *strides = innermost(r, b)->strides;
    for (int array = 0; array < BUILT_IN_ARRAYS && r->counts[b]; array++) {
        const char along = r->kind->along[array][b];
        if ((along == ALONG_ONE && strides[array] != 1) || (along == ALONG_ZERO && strides[array] != 0))
            return false;
    }
    return true;
}

/* Tries the sum with each factor's densest loop innermost, and with its longest. */
static void offer_sum_orders(const problem *q, arrangement *r, arrangement *best)
{
    const uint8_t *sums = r->numbers[BUNDLE_SUM];
    int inner[MAX_SUM_ORDERS] = {-1, -1, -1};
    for (int k = 0; k < r->counts[BUNDLE_SUM]; k++) {
        const strided_loop *l = &r->loops[sums[k]];
        for (int array = PRODUCT_FIRST; array <= PRODUCT_SECOND; array++)
            if (!k || outwardness(l, array) < outwardness(&r->loops[inner[array]], array))
                inner[array] = sums[k];
        if (!k || l->extent > r->loops[inner[0]].extent)
            inner[0] = sums[k];
    }

    for (int order = 0; order < MAX_SUM_ORDERS; order++) {
        if ((order > 0 && inner[order] == inner[0]) || (order > 1 && inner[order] == inner[1]))
            continue;
        sort_bundle(r, BUNDLE_SUM, larger_read(q));
        move_inside(r, BUNDLE_SUM, inner[order]);
        r->slab_extent = r->slab_loop = 0;
        r->cycles = fits(r, BUNDLE_SUM) ? arrangement_rate(q, r) : INFINITY;
        if (r->cycles < best->cycles)
            *best = *r;
    }
}

/* A quick test, which most kinds fail: an array with a stride of 1 in the kind must have one along such a loop. */
static bool may_fit(const problem *q, const built_in_kind *kind)
{
    const strided_loop *loops = q->product->loops;
    for (int array = PRODUCT_FIRST; array <= PRODUCT_SECOND; array++) {
        const char *along = kind->along[array];
        const int dense = q->densest[array];
        if (along[BUNDLE_SUM] == ALONG_ONE &&
            (dense < 0 || loops[dense].strides[0] || loops[dense].strides[array] != 1))
            return false;
    }
    return true;
}

static void offer_kinds(const problem *q, bool sums, arrangement *best)
{
    /* A product that uses each number of a factor many times needs a kind that keeps them in registers, and one that
     * uses the first factor's only once gains nothing from that. */
    const double points = product_points(q->product);
    const bool may_reuse = q->elements[PRODUCT_FIRST] < points;
    const bool must_reuse = sums && MANY_USES * q->elements[larger_read(q)] <= points;
    for (const built_in_kind *kind = built_in_kinds; kind < built_in_kinds + BUILT_IN_KINDS; kind++) {
        if (kind->adds != q->product->adds || kind->folds != q->product->folds ||
            sums != (built_in_loop_count(kind, BUNDLE_SUM) > 0) || (reuses(kind) ? !may_reuse : must_reuse) ||
            !may_fit(q, kind))
            continue;
        arrangement r = {.kind = kind, .loops = q->product->loops};
        (reuses(kind) ? arrange_reusing : arrange_streaming)(q, &r);
        const bool scatters = kind->along[0][BUNDLE_COLUMN] == ALONG_ANY && !kind->along_sum;
        if (scatters && innermost(&r, BUNDLE_COLUMN)->strides[0] == 1)
            continue;
        if (!fits(&r, BUNDLE_ROW) || !fits(&r, BUNDLE_COLUMN))
            continue;

        for (bundle_kind side = BUNDLE_ROW; side <= BUNDLE_COLUMN; side++)
            while (r.counts[side] > built_in_loop_count(kind, side))
                move_outermost(&r, side, BUNDLE_BATCH);
        sort_bundle(&r, BUNDLE_BATCH, q->elements[larger_read(q)] > q->elements[0] ? larger_read(q) : PRODUCT_RESULT);
        offer_sum_orders(q, &r, best);
    }
}

/* Short loops inside a long one become columns, as do those that read a factor again or along its lines. A strip of the
 * long one then runs innermost, once for each of their points, while its lines stay in the first cache. */
static void take_columns(const problem *q, arrangement *r)
{
    const uint8_t *rows = r->numbers[BUNDLE_ROW];
    int line = r->counts[BUNDLE_ROW] - 1;
    int64_t points = 1;
    for (; line >= 0 && r->loops[rows[line]].extent < LONG_LINE && points <= MAX_PLAIN_COLUMNS; line--)
        points *= r->loops[rows[line]].extent;
    if (line < 0 || points > MAX_PLAIN_COLUMNS)
        return;

    for (; line > 0 && !r->loops[rows[0]].strides[larger_read(q)]; line--) {
        if (r->loops[rows[0]].extent > MAX_PLAIN_COLUMNS / points)
            break;
        points *= r->loops[rows[0]].extent;
        move_outermost(r, BUNDLE_ROW, BUNDLE_COLUMN);
    }
    const bool transposes =
        line > 0 && rows[line - 1] == q->densest[larger_read(q)] && r->loops[rows[line]].strides[larger_read(q)];
    if (transposes)
        add_loop(r, BUNDLE_COLUMN, rows[line - 1]);
    for (int k = line + 1; k < r->counts[BUNDLE_ROW]; k++)
        add_loop(r, BUNDLE_COLUMN, rows[k]);
    r->numbers[BUNDLE_ROW][line - transposes] = rows[line];
    r->counts[BUNDLE_ROW] = line + 1 - transposes;
}

/* Each result is summed whole, in a register. */
static void arrange_plain(const problem *q, arrangement *r)
{
    const strided_product *p = q->product;
    *r = (arrangement){.loops = p->loops};
    for (int l = 0; l < p->loop_count; l++)
        add_loop(r, p->loops[l].strides[0] ? BUNDLE_ROW : BUNDLE_SUM, l);
    const bool sums = r->counts[BUNDLE_SUM];
    sort_bundle(r, BUNDLE_SUM, larger_read(q));
    sort_bundle(r, BUNDLE_ROW, sums ? larger_read(q) : PRODUCT_RESULT);
    if (!sums && is_read_from_memory(q)) {
        move_inside(r, BUNDLE_ROW, q->densest[larger_read(q)]);
        move_inside(r, BUNDLE_ROW, q->densest[PRODUCT_RESULT]);
    }
    take_columns(q, r);
    r->cycles = arrangement_plain_cycles(q, r);
}

static product_call call_of(arena *a, const strided_product *p, const arrangement *r)
{
    strided_loop *loops = ARENA_NEW(a, strided_loop, p->loop_count);
    product_call call = {*p,
                         .kind = r->kind,
                         .blocks = r->blocks,
                         .cycles = r->cycles,
                         .slab_loop = r->slab_loop,
                         .slab_extent = r->slab_extent};
    call.product.loops = loops;
    for (bundle_kind b = 0; b < BUNDLE_COUNT; b++) {
        call.counts[b] = r->kind ? (int)min64(r->counts[b], built_in_loop_count(r->kind, b)) : r->counts[b];
        for (int k = 0; k < r->counts[b] - call.counts[b]; k++)
            loops[call.outer_count++] = r->loops[r->numbers[b][k]];
    }
    loops += call.outer_count;
    for (bundle_kind b = 0; b < BUNDLE_COUNT; b++)
        for (int k = r->counts[b] - call.counts[b]; k < r->counts[b]; k++)
            *loops++ = r->loops[r->numbers[b][k]];
    return call;
}

product_call product_in_plain_loops(arena *a, const strided_product *p)
{
    const problem q = problem_of(p, NULL);
    arrangement plain;
    arrange_plain(&q, &plain);
    return call_of(a, p, &plain);
}

static strided_product swapped(arena *a, const strided_product *p)
{
    strided_loop *loops = ARENA_COPY(a, p->loops, p->loop_count);
    for (int l = 0; l < p->loop_count; l++) {
        loops[l].strides[PRODUCT_FIRST] = p->loops[l].strides[PRODUCT_SECOND];
        loops[l].strides[PRODUCT_SECOND] = p->loops[l].strides[PRODUCT_FIRST];
    }
    strided_product other = *p;
    other.loops = loops;
    other.places[PRODUCT_FIRST] = p->places[PRODUCT_SECOND];
    other.places[PRODUCT_SECOND] = p->places[PRODUCT_FIRST];
    other.imaginary[PRODUCT_FIRST] = p->imaginary[PRODUCT_SECOND];
    other.imaginary[PRODUCT_SECOND] = p->imaginary[PRODUCT_FIRST];
    return other;
}

/* The widest vectors that the line fills, or NULL. */
static line_runner *runner_for(const problem *q, int64_t length, int *lanes)
{
    static line_runner *const runners[][2] = {{lines_8_f32, NULL},
                                              {lines_16_f32, lines_16_f64},
#ifdef __x86_64__
                                              {lines_32_f32, lines_32_f64},
                                              {lines_64_f32, lines_64_f64}
#endif
    };
    *lanes = q->lanes;
    while (*lanes > length)
        *lanes /= 2;
    return *lanes < 2 ? NULL : runners[__builtin_ctz((unsigned)(*lanes * q->bytes / 8))][q->bytes == sizeof(double)];
}

/* Whether the first factor's densest loop can be a line, and of what kind. */
static bool find_line(const problem *q, int sums, lines_kind *kind)
{
    const strided_product *p = q->product;
    const int64_t *imaginary = p->imaginary, *strides = p->loops[q->densest[PRODUCT_FIRST]].strides;
    if (p->adds || imaginary[PRODUCT_FIRST] >> 1 || imaginary[PRODUCT_SECOND] >> 1 ||
        strides[PRODUCT_FIRST] != 1 + imaginary[PRODUCT_FIRST])
        return false;
    const bool is_complex = imaginary[PRODUCT_SECOND], has_pairs = imaginary[PRODUCT_FIRST] && !is_complex;
    if (strides[PRODUCT_SECOND] && (has_pairs || strides[PRODUCT_SECOND] != strides[PRODUCT_FIRST]))
        return false;

    if (!strides[0]) {
        *kind = is_complex ? LINES_COMPLEX_DOT : has_pairs ? LINES_DOT_OF_PAIRS : LINES_DOT;
        return true;
    }
    *kind = is_complex ? LINES_COMPLEX : LINES_SHORT;
    if (is_complex)
        return sums <= 1 && strides[0] == 2 && imaginary[0] == 1;
    return !has_pairs && !p->accumulates && sums <= 1 && strides[0] == 1 && !strides[PRODUCT_SECOND];
}

/* Whether dots can run abreast along this loop. */
static bool shares_line(const strided_loop *row)
{
    return row->extent >= LINES_ABREAST && !row->strides[PRODUCT_SECOND];
}

/* The cycles are infinite if it has no lines. */
static product_call in_lines(arena *a, const strided_product *p, const vector_unit *unit)
{
    const product_call none = {.cycles = INFINITY};
    const problem q = problem_of(p, unit);
    const int line = q.densest[PRODUCT_FIRST];
    arrangement r = {.loops = p->loops};
    for (int l = 0; l < p->loop_count; l++)
        if (l != line)
            add_loop(&r, p->loops[l].strides[0] ? BUNDLE_ROW : BUNDLE_SUM, l);
    lines_kind kind;
    if (line < 0 || !find_line(&q, r.counts[BUNDLE_SUM], &kind))
        return none;
    const int64_t length = p->loops[line].extent * p->loops[line].strides[PRODUCT_FIRST];
    int lanes;
    line_runner *runner = runner_for(&q, length, &lanes);
    const double terms = points_of(&r, BUNDLE_SUM);
    if (!runner || (kind == LINES_SHORT && (length > 2 * (int64_t)lanes || terms > ARITHMETIC_CHAIN)) ||
        (kind == LINES_COMPLEX && p->type == DTYPE_F32 && terms > LINES_STREAMS * ARITHMETIC_CONTRACTION_CHAIN))
        return none;

    sort_bundle(&r, BUNDLE_SUM, larger_read(&q));
    const bool sums = r.counts[BUNDLE_SUM] || !p->loops[line].strides[0];
    sort_bundle(&r, BUNDLE_ROW, sums && q.elements[larger_read(&q)] > q.elements[0] ? larger_read(&q) : PRODUCT_RESULT);
    const bool are_dots_long =
        kind < LINES_COMPLEX && length * q.bytes >= MIN_ABREAST && p->loops[line].strides[PRODUCT_SECOND];
    for (int l = 0; l < p->loop_count && are_dots_long && !shares_line(innermost(&r, BUNDLE_ROW)); l++)
        if (shares_line(&p->loops[l]))
            move_inside(&r, BUNDLE_ROW, l);
    if (length * q.bytes * innermost(&r, BUNDLE_ROW)->extent <= MAX_STRIP_STRIDE)
        take_columns(&q, &r);
    add_loop(&r, kind >= LINES_COMPLEX ? BUNDLE_COLUMN : BUNDLE_SUM, line);
    const bool is_abreast = are_dots_long && shares_line(innermost(&r, BUNDLE_ROW));
    r.cycles = arrangement_line_cycles(&q, &r, kind, is_abreast, (double)ceil_div(length, lanes));

    product_call call = call_of(a, p, &r);
    call.lines = runner;
    call.lines_kind = kind;
    call.is_abreast = is_abreast;
    return call;
}

/* A complex map along the result's lines, wherever its factors' numbers lie. The rows go on where the first factor is
 * densest, and find its cache lines in the second cache if a line is short enough. */
static product_call in_gathered_lines(arena *a, const strided_product *p, const vector_unit *unit)
{
    const problem q = problem_of(p, unit);
    const int line = q.densest[PRODUCT_RESULT];
    const bool is_interleaved =
        p->imaginary[0] == 1 && p->imaginary[PRODUCT_FIRST] == 1 && p->imaginary[PRODUCT_SECOND] == 1;
    if (!is_interleaved || q.elements[PRODUCT_RESULT] < product_points(p) || p->loops[line].strides[0] != 2 ||
        !p->loops[line].strides[PRODUCT_FIRST] || p->loops[line].extent > MAX_GATHERED_LINE)
        return (product_call){.cycles = INFINITY};

    arrangement r = {.loops = p->loops};
    for (int l = 0; l < p->loop_count; l++)
        add_loop(&r, l == line ? BUNDLE_COLUMN : BUNDLE_ROW, l);
    sort_bundle(&r, BUNDLE_ROW, PRODUCT_RESULT);
    if (is_read_from_memory(&q))
        move_inside(&r, BUNDLE_ROW, q.densest[larger_read(&q)]);
    int lanes;
    line_runner *runner = runner_for(&q, 2 * p->loops[line].extent, &lanes);
    assert(runner); /* two complex numbers fill the narrowest */
    r.cycles =
        arrangement_line_cycles(&q, &r, LINES_GATHERED, false, (double)ceil_div(2 * p->loops[line].extent, lanes));

    product_call call = call_of(a, p, &r);
    call.lines = runner;
    call.lines_kind = LINES_GATHERED;
    return call;
}

static product_call in_any_lines(arena *a, const strided_product *p, const vector_unit *unit)
{
    const product_call call = in_lines(a, p, unit);
    return call.lines ? call : in_gathered_lines(a, p, unit);
}

static product_call or_in_lines(arena *a, product_call best, const strided_product *p, const vector_unit *unit)
{
    if (product_points(p) <= MAX_PLAIN_POINTS)
        return best;
    best = product_faster_of(best, in_any_lines(a, p, unit));
    if (p->places[PRODUCT_SECOND].array == PLACE_ONE || !p->imaginary[PRODUCT_FIRST] != !p->imaginary[PRODUCT_SECOND])
        return best;
    const strided_product other = swapped(a, p);
    return product_faster_of(best, in_any_lines(a, &other, unit));
}

product_call product_without_kernel(arena *a, const strided_product *p, const vector_unit *unit)
{
    return or_in_lines(a, product_in_plain_loops(a, p), p, unit);
}

/* A loop of 2 that only the result and the first factor have, such as that over the parts of complex numbers, can be
 * the lanes of plain loops. Without one, the cycles are infinite. */
static product_call in_pairs(arena *a, const strided_product *p, const vector_unit *unit)
{
    for (int l = 0; l < p->loop_count && !p->adds && !p->accumulates; l++) {
        const int64_t *strides = p->loops[l].strides;
        if (p->loops[l].extent != 2 || !strides[0] || strides[PRODUCT_FIRST] != 1 || strides[PRODUCT_SECOND])
            continue;
        strided_product paired = *p;
        strided_loop *loops = ARENA_COPY(a, p->loops, p->loop_count);
        memcpy(paired.imaginary, strides, sizeof paired.imaginary);
        loops[l] = loops[--paired.loop_count];
        paired.loops = loops;
        return product_without_kernel(a, &paired, unit);
    }
    return (product_call){.cycles = INFINITY};
}

static product_call in_any_kind(arena *a, const strided_product *p, const vector_unit *unit)
{
    const problem q = problem_of(p, unit);
    arrangement best;
    arrange_plain(&q, &best);
    if (product_points(p) <= MAX_PLAIN_POINTS)
        return call_of(a, p, &best);

    const bool sums = best.counts[BUNDLE_SUM];
    offer_kinds(&q, sums, &best);
    if (p->adds || p->places[PRODUCT_SECOND].array == PLACE_ONE)
        return call_of(a, p, &best);

    const strided_product other = swapped(a, p);
    const problem mirrored = problem_of(&other, unit);
    offer_kinds(&mirrored, sums, &best);
    return call_of(a, best.loops == other.loops ? &other : p, &best);
}

product_call product_choose(arena *a, const strided_product *p, const vector_unit *unit)
{
    if (p->folds) {
        const problem q = problem_of(p, unit);
        arrangement best = {.cycles = INFINITY};
        offer_kinds(&q, true, &best);
        return call_of(a, p, &best);
    }
    return or_in_lines(a, product_faster_of(in_any_kind(a, p, unit), in_pairs(a, p, unit)), p, unit);
}
