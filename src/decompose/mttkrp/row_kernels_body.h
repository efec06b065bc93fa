/* The row kernels, for a file that has defined LANES, TILE_ROWS, TARGET, MULTIPLY_ADD, SUM_OF_LANES and KERNELS_NAME.
 */
#include "base/integer.h"
#include "decompose/mttkrp/row_kernels.h"

#include <math.h>
#include <string.h>

typedef double vector __attribute__((vector_size(LANES * sizeof(double)), may_alias));

/* Inlined with a constant count of vectors, so that arrays of them stay in registers. */
#define INLINE static inline __attribute__((always_inline)) TARGET
#define EACH(v, count) _Pragma("GCC unroll 8") for (int64_t v = 0; (v) < (count); (v)++) /* NOLINT: a declaration */

enum { LINE_DOUBLES = 8, LINES_AHEAD = 64, FIBRES_AHEAD = 6, TILE_VECTORS = 3, ANY = -1 };

#ifdef __x86_64__
INLINE unsigned flush_subnormals(void)
{
    const unsigned flush_to_zero = 0x8000, denormals_are_zero = 0x40, before = __builtin_ia32_stmxcsr();
    __builtin_ia32_ldmxcsr(before | flush_to_zero | denormals_are_zero);
    return before;
}
#define RESTORE_SUBNORMALS(before) __builtin_ia32_ldmxcsr(before)
#else
#define flush_subnormals() 0U
#define RESTORE_SUBNORMALS(before) (void)(before)
#endif

INLINE vector splat(double x)
{
    return x - (vector){0};
}

/* Where a walk is in the rows: the `vectors` from `column` on. */
typedef struct {
    int64_t width, column;
    int vectors;
} panel;

INLINE vector *row_at(const double *rows, int64_t row, panel p)
{
    return (vector *)(rows + row * p.width + p.column);
}

INLINE void prefetch_row(const double *rows, int64_t row, panel p)
{
    EACH (line, (p.vectors * LANES + LINE_DOUBLES - 1) / LINE_DOUBLES)
        __builtin_prefetch((const double *)row_at(rows, row, p) + line * LINE_DOUBLES, 0, 2);
}

/* `count` is the product's, as a constant, or ANY. */
INLINE void multiply(vector *x, const row_product *product, int count, int64_t at, int64_t ahead, panel p)
{
    if (count != ANY) {
        EACH (k, count) {
            const row_operand *o = &product->operands[k];
            if (k < product->far_count)
                prefetch_row(o->rows, o->index[ahead], p);
            EACH (v, p.vectors)
                x[v] *= row_at(o->rows, o->index[at], p)[v];
        }
        return;
    }
    const row_operand *o = product->operands;
    for (; o < product->operands + product->far_count; o++) {
        prefetch_row(o->rows, o->index[ahead], p);
        EACH (v, p.vectors)
            x[v] *= row_at(o->rows, o->index[at], p)[v];
    }
    for (; o < product->operands + product->count; o++)
        EACH (v, p.vectors)
            x[v] *= row_at(o->rows, o->index[at], p)[v];
}

INLINE int64_t entries_ahead(const tree_walk *w, panel p)
{
    const int64_t lines = (int64_t)(w->lower.far_count + w->far_targets) * ceil_div((int64_t)p.vectors * LANES, 8);
    return max64(LINES_AHEAD / max64(lines, 2), 4);
}

INLINE double value_at(const tree_walk *w, int64_t entry)
{
    return w->values ? w->values[entry] : 1;
}

INLINE void sum_fibres(const tree_walk *w, walk_stretch s, int count, panel p)
{
    const int64_t distance = entries_ahead(w, p);
    vector total[ROW_PANEL_VECTORS] = {0};
    for (int64_t fibre = s.fibre, entry = s.first; entry < s.end; fibre++) {
        vector sum[ROW_PANEL_VECTORS] = {0}, x[ROW_PANEL_VECTORS];
        for (const int64_t end = min64(w->starts[fibre + 1], s.end); entry < end; entry++) {
            EACH (v, p.vectors)
                x[v] = splat(value_at(w, entry));
            multiply(x, &w->lower, count, entry, min64(entry + distance, w->entry_count - 1), p);
            EACH (v, p.vectors)
                sum[v] += x[v];
        }
        const int64_t ahead = min64(fibre + FIBRES_AHEAD, w->fibre_count - 1);
        multiply(sum, &w->upper, ANY, fibre, ahead, p);
        const int64_t target = w->targets ? w->targets[fibre] : fibre;
        if (w->far_targets)
            prefetch_row(s.result, w->targets ? w->targets[ahead] : ahead, p);
        if (w->kind == WALK_ADD_FIBRES) {
            EACH (v, p.vectors)
                row_at(s.result, target, p)[v] += sum[v];
            continue;
        }
        EACH (v, p.vectors)
            total[v] += sum[v];
        if (w->targets && entry < s.end && w->targets[fibre + 1] == target)
            continue;
        vector *to = s.carry ? row_at(s.carry, 0, p) : row_at(s.result, target, p);
        s.carry = NULL;
        EACH (v, p.vectors) {
            to[v] = total[v];
            total[v] = splat(0);
        }
    }
}

INLINE void add_entries(const tree_walk *w, walk_stretch s, int count, panel p)
{
    const int64_t distance = entries_ahead(w, p);
    for (int64_t fibre = s.fibre, entry = s.first; entry < s.end; fibre++) {
        vector upper[ROW_PANEL_VECTORS], x[ROW_PANEL_VECTORS];
        EACH (v, p.vectors)
            upper[v] = splat(1);
        multiply(upper, &w->upper, ANY, fibre, min64(fibre + FIBRES_AHEAD, w->fibre_count - 1), p);
        for (const int64_t end = min64(w->starts[fibre + 1], s.end); entry < end; entry++) {
            const int64_t ahead = min64(entry + distance, w->entry_count - 1);
            const vector value = splat(value_at(w, entry));
            EACH (v, p.vectors)
                x[v] = upper[v];
            multiply(x, &w->lower, count, entry, ahead, p);
            if (w->far_targets)
                prefetch_row(s.result, w->targets[ahead], p);
            vector *to = row_at(s.result, w->targets[entry], p);
            EACH (v, p.vectors)
                to[v] = MULTIPLY_ADD(x[v], value, to[v]);
        }
    }
}

/* On copies, which the compiler knows that no store changes. */
INLINE void walk_counted(const tree_walk *walk, const walk_stretch *s, int count, panel p)
{
    tree_walk w = *walk;
    row_operand lower[2];
    if (count != ANY) {
        EACH (k, count)
            lower[k] = w.lower.operands[k];
        w.lower.operands = lower;
    }
    if (w.kind == WALK_ADD_ENTRIES)
        add_entries(&w, *s, count, p);
    else
        sum_fibres(&w, *s, count, p);
}

INLINE void walk_by_count(const tree_walk *w, const walk_stretch *s, panel p)
{
    if (w->lower.count == 1)
        walk_counted(w, s, 1, p);
    else if (w->lower.count == 2)
        walk_counted(w, s, 2, p);
    else
        walk_counted(w, s, ANY, p);
}

/* If the panel is the whole row, an address takes only a shift. */
INLINE void walk_panel(const tree_walk *w, const walk_stretch *s, int64_t column, int vectors)
{
    if (w->width == (int64_t)vectors * LANES)
        walk_by_count(w, s, (panel){(int64_t)vectors * LANES, 0, vectors});
    else
        walk_by_count(w, s, (panel){w->width, column, vectors});
}

#define DEFINE_WALK(vectors)                                                                                           \
    static TARGET void walk_##vectors(const tree_walk *w, const walk_stretch *s, int64_t column)                       \
    {                                                                                                                  \
        walk_panel(w, s, column, vectors);                                                                             \
    }
DEFINE_WALK(1)
DEFINE_WALK(2)
DEFINE_WALK(3)
DEFINE_WALK(4)

/* The vectors of the next panel, if so many are left for panels of about equal size. */
INLINE int next_panel(int64_t left, int most)
{
    return (int)(left <= most ? left : left == most + 1 ? left / 2 : most);
}

static TARGET void walk(const tree_walk *w, const walk_stretch *s)
{
    static void (*const walks[])(const tree_walk *, const walk_stretch *, int64_t) = {walk_1, walk_2, walk_3, walk_4};
    const unsigned before = flush_subnormals();
    for (int64_t column = 0; column < w->width;) {
        const int vectors = next_panel((w->width - column) / LANES, ROW_PANEL_VECTORS);
        walks[vectors - 1](w, s, column);
        column += (int64_t)vectors * LANES;
    }
    RESTORE_SUBNORMALS(before);
}

/* c[i] = or += the sum over k of a[i, k] * b[k], for TILE_ROWS rows i. */
typedef struct {
    double *c;
    const double *a, *b;
    int64_t steps, stride; /* of a's rows */
} tile;

/* With `transposed`, a[i, k] is element i of row k, and the result is added. */
INLINE void multiply_tile(tile t, bool transposed, panel p)
{
    vector sum[TILE_ROWS][TILE_VECTORS];
    EACH (i, TILE_ROWS)
        EACH (v, p.vectors)
            sum[i][v] = transposed ? row_at(t.c, i, p)[v] : splat(0);
    for (int64_t k = 0; k < t.steps; k++)
        EACH (i, TILE_ROWS) {
            const vector a = splat(transposed ? t.a[k * t.stride + i] : t.a[i * t.stride + k]);
            EACH (v, p.vectors)
                sum[i][v] = MULTIPLY_ADD(a, row_at(t.b, k, p)[v], sum[i][v]);
        }
    EACH (i, TILE_ROWS)
        EACH (v, p.vectors)
            row_at(t.c, i, p)[v] = sum[i][v];
}

INLINE void multiply_tiles(tile t, bool transposed, int64_t column, int64_t width)
{
    while (column < width) {
        const int vectors = next_panel((width - column) / LANES, TILE_VECTORS);
        if (vectors == 1)
            multiply_tile(t, transposed, (panel){width, column, 1});
        else if (vectors == 2)
            multiply_tile(t, transposed, (panel){width, column, 2});
        else
            multiply_tile(t, transposed, (panel){width, column, 3});
        column += (int64_t)vectors * LANES;
    }
}

static TARGET void multiply_rows(const row_matrix_product *shared)
{
    const row_matrix_product m = *shared;
    for (int64_t i = 0; i < m.count; i += TILE_ROWS)
        if (m.transposed)
            multiply_tiles((tile){m.c + i * m.width, m.a + i, m.b, m.steps, m.stride}, true,
                           m.upper ? i / LANES * LANES : 0, m.width);
        else
            multiply_tiles((tile){m.c + i * m.width, m.a + i * m.stride, m.b, m.steps, m.stride}, false, 0, m.width);
}

/* Rows take turns at each coordinate, since one row's steps each wait for the last. */
static TARGET void descend(row_list x, double *gradients, const double *matrix, int rank, int passes)
{
    for (int pass = 0; pass < passes; pass++)
        for (int64_t r = 0; r < rank; r++) {
            const double diagonal = matrix[r * x.width + r], reach = diagonal > 0 ? 1 / diagonal : 0;
            const vector *line = (const vector *)(matrix + r * x.width);
            for (int64_t at = 0; at < x.count * x.width; at += x.width) {
                const double before = x.data[at + r], unbounded = before - gradients[at + r] * reach;
                const double after = 0.5 * (unbounded + fabs(unbounded)); /* max(0, x), without a branch */
                const vector step = splat(after - before);
                vector *gradient = (vector *)(gradients + at);
                x.data[at + r] = after;
                for (int64_t v = 0; v < x.width / LANES; v++)
                    gradient[v] = MULTIPLY_ADD(step, line[v], gradient[v]);
            }
        }
}

/* `block` has the right sides, and room after them for the solutions and then their gradients. */
INLINE void descend_block(const row_update *u, int64_t first, int64_t rows, double *block)
{
    const row_descent *d = u->descent;
    double *x = block + ROW_BLOCK * u->width, *gradients = x + ROW_BLOCK * u->width;
    for (panel p = {u->width, 0, 1}; p.column < u->width; p.column += LANES)
        for (int64_t i = 0; i < round_up(rows, TILE_ROWS); i++)
            *row_at(x, i, p) = *row_at(d->previous, first + min64(i, rows - 1), p) * *row_at(d->previous_scales, 0, p);

    multiply_rows(&(row_matrix_product){gradients, x, u->matrices, rows, u->rank, u->width, u->width, false, false});
    for (panel p = {u->width, 0, 1}; p.column < u->width; p.column += LANES)
        for (int64_t i = 0; i < rows; i++)
            *row_at(gradients, i, p) -= *row_at(block, i, p) * *row_at(d->right_scales, 0, p);
    descend((row_list){x, rows, u->width}, gradients, u->matrices, u->rank, d->passes);
}

/* Copies the sum of some rows and their addends, and pads it with zeros to whole tiles. */
INLINE void load_block(const row_update *u, int64_t first, int64_t rows, double *block)
{
    const int64_t vectors = rows * u->width / LANES;
    memcpy(block, u->rows + first * u->width, (size_t)vectors * sizeof(vector));
    for (int a = 0; a < u->addend_count; a++) {
        const vector *addend = (const vector *)(u->addends + a * u->addend_stride + first * u->width);
        for (int64_t v = 0; v < vectors; v++)
            ((vector *)block)[v] += addend[v];
    }
    if (rows % TILE_ROWS)
        memset(block + rows * u->width, 0, (size_t)((TILE_ROWS - rows % TILE_ROWS) * u->width) * sizeof(double));
}

/* Multiplying touches only the block, so it has time to fetch the next. */
INLINE void prefetch_tile(const row_update *u, int64_t first, int64_t end)
{
    for (int64_t at = first * u->width; at < min64(first + TILE_ROWS, end) * u->width; at += LINE_DOUBLES) {
        __builtin_prefetch(u->rows + at, 0, 2);
        if (u->addend_count)
            __builtin_prefetch(u->addends + at, 0, 2);
    }
}

INLINE void store_block(const row_update *u, int64_t first, int64_t rows, const double *old, const double *solved,
                        double *products)
{
    for (panel p = {u->width, 0, 1}; p.column < u->width; p.column += LANES) {
        vector sum = splat(0);
        for (int64_t i = 0; i < rows; i++) {
            const vector x = *row_at(solved, i, p);
            sum = MULTIPLY_ADD(x, *row_at(old, i, p), sum);
            *row_at(u->rows, first + i, p) = x;
        }
        *row_at(products, 0, p) += sum;
    }
}

static TARGET void update(const row_update *shared, int64_t first, int64_t end, double *sums, double *scratch)
{
    const row_update u = *shared;
    const int64_t width = u.width;
    const unsigned before = flush_subnormals();
    for (; first < end; first += ROW_BLOCK) {
        const int64_t rows = min64(ROW_BLOCK, end - first);
        double *block = scratch;
        load_block(&u, first, rows, block);
        if (u.descent) {
            descend_block(&u, first, rows, block);
            block += ROW_BLOCK * width;
        }
        for (int m = 0; !u.descent && m < u.matrix_count; m++, block += ROW_BLOCK * width)
            for (int64_t i = 0; i < rows; i += TILE_ROWS) {
                prefetch_tile(&u, first + ROW_BLOCK + i, end);
                const tile t = {block + (ROW_BLOCK + i) * width, block + i * width, u.matrices + m * width * width,
                                u.rank, width};
                multiply_tiles(t, false, 0, width);
            }
        if (u.matrix_count || u.addend_count)
            store_block(&u, first, rows, scratch, block, sums + width * width);
        for (int64_t i = 0; i < u.rank; i += TILE_ROWS)
            multiply_tiles((tile){sums + i * width, block + i, block, rows, width}, true, i / LANES * LANES, width);
    }
    RESTORE_SUBNORMALS(before);
}

/* Over the whole vectors that hold the columns from `first` to before `end`. */
INLINE void combine_rows(double *to, double keep, const double *from, double take, int64_t first, int64_t end)
{
    for (int64_t v = first / LANES; v * LANES < end; v++)
        ((vector *)to)[v] = MULTIPLY_ADD(splat(take), ((const vector *)from)[v], ((vector *)to)[v] * keep);
}

/* The row operations that turn the matrix into the transpose of L turn the identity into the inverse of L. */
static TARGET bool invert_factor(double *matrix, double *inverse, int rank, int64_t width, double least)
{
    memset(inverse, 0, (size_t)(width * width) * sizeof *inverse);
    for (int64_t k = 0; k < rank; k++)
        inverse[k * width + k] = 1;
    for (int64_t k = 0; k < rank; k++) {
        double *pivot_row = matrix + k * width, *inverse_row = inverse + k * width;
        if (!(pivot_row[k] > least))
            return false;
        const double scale = 1 / sqrt(pivot_row[k]);
        combine_rows(pivot_row, scale, pivot_row, 0, k, rank);
        combine_rows(inverse_row, scale, inverse_row, 0, 0, k + 1);
        for (int64_t i = k + 1; i < rank; i++) {
            combine_rows(matrix + i * width, 1, pivot_row, -pivot_row[i], i, rank);
            combine_rows(inverse + i * width, 1, inverse_row, -pivot_row[i], 0, k + 1);
        }
    }
    return true;
}

/* These four go through the rows once for each panel of up to two vectors. */
#define BY_PANELS(function, rows, ...)                                                                                 \
    for (int64_t column = 0; column < (rows).width; column += INT64_C(2) * LANES)                                      \
        if (column + LANES < (rows).width)                                                                             \
            function(rows, (panel){(rows).width, column, 2}, __VA_ARGS__);                                             \
        else                                                                                                           \
            function(rows, (panel){(rows).width, column, 1}, __VA_ARGS__)

INLINE void gather_panel(row_list rows, panel p, const row_product *product, int count, int64_t first)
{
    for (int64_t i = 0; i < rows.count; i++) {
        vector x[2] = {splat(1), splat(1)};
        multiply(x, product, count, first + i, first + i, p);
        EACH (v, p.vectors)
            row_at(rows.data, i, p)[v] = x[v];
    }
}

static TARGET void gather(row_list rows, const row_product *product, int64_t first)
{
    if (product->count == 2) {
        const row_operand operands[] = {product->operands[0], product->operands[1]};
        const row_product pair = {2, 0, operands};
        BY_PANELS(gather_panel, rows, &pair, 2, first);
    } else {
        BY_PANELS(gather_panel, rows, product, ANY, first);
    }
}

INLINE void dots_panel(row_list rows, panel p, const double *x, double *products)
{
    for (int64_t i = 0; i < rows.count; i++) {
        vector sum = row_at(rows.data, i, p)[0] * row_at(x, 0, p)[0];
        if (p.vectors > 1)
            sum = MULTIPLY_ADD(row_at(rows.data, i, p)[1], row_at(x, 0, p)[1], sum);
        products[i] = p.column ? products[i] + SUM_OF_LANES(sum) : SUM_OF_LANES(sum);
    }
}

static TARGET void dots(row_list rows, const double *x, double *products)
{
    BY_PANELS(dots_panel, rows, x, products);
}

/* Even and odd rows have sums of their own, which halves the wait for each addition. */
INLINE void combine_panel(row_list rows, panel p, const double *weights, double *total)
{
    vector even[2] = {0}, odd[2] = {0};
    for (int64_t i = 0; i < rows.count; i += 2)
        EACH (v, p.vectors) {
            even[v] = MULTIPLY_ADD(splat(weights[i]), row_at(rows.data, i, p)[v], even[v]);
            if (i + 1 < rows.count)
                odd[v] = MULTIPLY_ADD(splat(weights[i + 1]), row_at(rows.data, i + 1, p)[v], odd[v]);
        }
    EACH (v, p.vectors)
        row_at(total, 0, p)[v] += even[v] + odd[v];
}

static TARGET void combine(row_list rows, const double *weights, double *sum)
{
    BY_PANELS(combine_panel, rows, weights, sum);
}

INLINE void scale_panel(row_list rows, panel p, const double *weights, double *scaled)
{
    for (int64_t i = 0; i < rows.count; i++)
        EACH (v, p.vectors)
            row_at(scaled, i, p)[v] = row_at(rows.data, i, p)[v] * weights[i];
}

static TARGET void scale_rows(row_list rows, const double *weights, double *scaled)
{
    BY_PANELS(scale_panel, rows, weights, scaled);
}

const row_kernels KERNELS_NAME = {LANES,   walk,   update, invert_factor, multiply_rows,
                                  descend, gather, dots,   combine,       scale_rows};
