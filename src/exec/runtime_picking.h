/* Gathers and scatters. The library compiles this text, and `emit` copies it into its files, after that of half.h.
 *
 * A cell is the elements of the trailing axes that the array and the part have alike, and a point is one cell of the
 * part. How the terms of a scatter are grouped depends only on the sizes, so results do not depend on the threads. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum hbl_move { HBL_GATHER, HBL_PLACE /* of distinct cells */, HBL_ADD, HBL_MOST, HBL_LEAST, HBL_MULTIPLY };
enum hbl_stored { HBL_F64, HBL_F32, HBL_F16, HBL_BF16, HBL_I32, HBL_I16, HBL_I8, HBL_I64, HBL_BOOL };
enum { HBL_PICKED = 0, HBL_NO_ROOM = 1, HBL_OUTSIDE = 5 }; /* the results of emitted C */
enum { HBL_BLOCK = 512, HBL_SHARED_BYTES = 1 << 16, HBL_MAX_TABLES = 16, HBL_WIDE_CELL = 16, HBL_DIGIT = 11 };

struct hbl_picking {
    enum hbl_move move;
    enum hbl_stored type;
    int element_bytes, rank, positions;
    int clears, skips; /* as in loopnest/picking.h */
    int64_t points, cell, cells;
    unsigned char pad[8];
    /* For each of the `rank` loops over the points its extent, and then for each its stride in the array. Then for
     * each position: its element's bytes, whether it is checked, its axis's length and stride, and its own strides. */
    const int64_t *numbers;
};

#ifdef _OPENMP
#define HBL_PRAGMA(text) _Pragma(#text)
#define HBL_SHARE(threads) HBL_PRAGMA(omp parallel for schedule(static) num_threads(threads) if ((threads) > 1))
#define HBL_SHARE_TESTS(threads)                                                                                       \
    HBL_PRAGMA(omp parallel for schedule(static) num_threads(threads) if ((threads) > 1) reduction(| : outside))
#define HBL_EACH(i, count)                                                                                             \
    HBL_PRAGMA(omp simd) for (int64_t i = 0; i < (count); i++) // NOLINT(*-macro-parentheses): a name
#else
#define HBL_SHARE(threads) (void)(threads);
#define HBL_SHARE_TESTS(threads) (void)(threads);
#define HBL_EACH(i, count) for (int64_t i = 0; i < (count); i++) // NOLINT(*-macro-parentheses): a name
#endif

static inline int64_t hbl_lesser(int64_t x, int64_t y)
{
    return x < y ? x : y;
}

static inline __attribute__((always_inline)) int64_t hbl_integer_at(const void *data, int64_t bytes, int64_t at)
{
    if (bytes >= 4)
        return bytes == 8 ? ((const int64_t *)data)[at] : ((const int32_t *)data)[at];
    return bytes == 2 ? ((const int16_t *)data)[at] : (int64_t)((const int8_t *)data)[at];
}

/* Adds one position to a run of cells, or makes them -1. Says whether that is an error. */
static inline __attribute__((always_inline)) int hbl_add_position(const int64_t *own, int skips, const void *data,
                                                                  int64_t bytes, int64_t step, int64_t count,
                                                                  int64_t *cells)
{
    const int64_t length = own[2], stride = own[3];
    int outside = 0;
    for (int64_t i = 0; i < count; i++) {
        const int64_t at = hbl_integer_at(data, bytes, i * step);
        if (__builtin_expect((uint64_t)at < (uint64_t)length && cells[i] >= 0, 1)) {
            cells[i] += at * stride;
        } else {
            outside |= (uint64_t)at >= (uint64_t)length && own[1] && !(skips && at == INT64_MIN);
            cells[i] = -1;
        }
    }
    return outside;
}

static inline int64_t hbl_offset_of(const struct hbl_picking *p, const int64_t *strides, int64_t point)
{
    int64_t offset = 0;
    for (int l = p->rank - 1; l > 0; point /= p->numbers[l--])
        offset += point % p->numbers[l] * strides[l];
    return offset + point * strides[0];
}

/* The array's cell for each of these points, or -1. Says whether a checked position is outside its axis. */
static inline int hbl_find_cells(const struct hbl_picking *p, void *const *positions, int64_t first, int64_t count,
                                 int64_t *cells)
{
    const int last = p->rank - 1;
    int outside = 0;
    for (int64_t run; count > 0; first += run, cells += run, count -= run) {
        run = hbl_lesser(count, p->numbers[last] - first % p->numbers[last]);
        const int64_t *own = p->numbers + p->rank, start = hbl_offset_of(p, own, first), step = own[last];
        for (int64_t i = 0; i < run; i++)
            cells[i] = start + i * step;

        own += p->rank;
        for (int k = 0; k < p->positions; k++, own += 4 + p->rank) {
            const char *data = (const char *)positions[k] + own[0] * hbl_offset_of(p, own + 4, first);
            outside |= own[0] == 8   ? hbl_add_position(own, p->skips, data, 8, own[4 + last], run, cells)
                       : own[0] == 4 ? hbl_add_position(own, p->skips, data, 4, own[4 + last], run, cells)
                                     : hbl_add_position(own, p->skips, data, own[0], own[4 + last], run, cells);
        }
    }
    return outside;
}

static inline __attribute__((always_inline)) void hbl_copy_cells(const struct hbl_picking *p, char *whole, char *part,
                                                                 int64_t bytes, int64_t count, const int64_t *cells)
{
    const int gathers = p->move == HBL_GATHER;
    for (int64_t i = 0; i < count; i++, part += bytes)
        if (cells[i] >= 0 && gathers)
            memcpy(part, whole + cells[i] * bytes, (size_t)bytes);
        else if (cells[i] >= 0)
            memcpy(whole + cells[i] * bytes, part, (size_t)bytes);
        else
            for (int64_t done = 0; gathers && done < bytes; done += p->element_bytes)
                memcpy(part + done, p->pad, (size_t)p->element_bytes);
}

/* Without a part it only tests the positions. */
static inline int hbl_copy_points(const struct hbl_picking *p, char *whole, char *part, void *const *positions,
                                  int threads)
{
    const int64_t bytes = p->cell * p->element_bytes, block = hbl_lesser(HBL_BLOCK, HBL_SHARED_BYTES / 4 / bytes + 1);
    int outside = 0;
    HBL_SHARE_TESTS(threads)
    for (int64_t first = 0; first < p->points; first += block) {
        int64_t cells[HBL_BLOCK];
        const int64_t count = hbl_lesser(block, p->points - first);
        outside |= hbl_find_cells(p, positions, first, count, cells);
        if (part && bytes == 8)
            hbl_copy_cells(p, whole, part + first * bytes, 8, count, cells);
        else if (part && bytes == 4)
            hbl_copy_cells(p, whole, part + first * bytes, 4, count, cells);
        else if (part)
            hbl_copy_cells(p, whole, part + first * bytes, bytes, count, cells);
    }
    return outside ? HBL_OUTSIDE : HBL_PICKED;
}

/* Reals are combined in double, so that a long f32 sum keeps its digits. */
typedef union {
    double real;
    int64_t integer;
} hbl_total;

static inline hbl_total hbl_identity(const struct hbl_picking *p)
{
    if (p->type >= HBL_I32)
        return (hbl_total){.integer = p->move == HBL_MOST    ? INT64_MIN
                                      : p->move == HBL_LEAST ? INT64_MAX
                                                             : p->move == HBL_MULTIPLY};
    const double extreme = p->move == HBL_MOST ? -__builtin_inf() : __builtin_inf();
    return (hbl_total){p->move == HBL_ADD ? -0.0 : p->move == HBL_MULTIPLY ? 1 : extreme};
}

static inline hbl_total hbl_term(const struct hbl_picking *p, const void *data, int64_t at)
{
    if (p->type >= HBL_I32)
        return (hbl_total){.integer = hbl_integer_at(data, p->element_bytes, at)};
    if (p->type <= HBL_F32)
        return (hbl_total){p->type == HBL_F64 ? ((const double *)data)[at] : ((const float *)data)[at]};
    return (hbl_total){(p->type == HBL_F16 ? hbl_from_f16 : hbl_from_bf16)(((const uint16_t *)data)[at])};
}

static inline hbl_total hbl_combined(const struct hbl_picking *p, hbl_total x, hbl_total y)
{
    const uint64_t one = (uint64_t)x.integer, other = (uint64_t)y.integer;
    if (p->move == HBL_ADD)
        return p->type >= HBL_I32 ? (hbl_total){.integer = (int64_t)(one + other)} : (hbl_total){x.real + y.real};
    if (p->move == HBL_MULTIPLY)
        return p->type >= HBL_I32 ? (hbl_total){.integer = (int64_t)(one * other)} : (hbl_total){x.real * y.real};
    if (p->type >= HBL_I32)
        return (x.integer > y.integer) == (p->move == HBL_MOST) ? x : y;
    return __builtin_isnan(x.real) || (p->move == HBL_MOST ? x.real > y.real : x.real < y.real) ? x : y;
}

static inline void hbl_combine_run(const struct hbl_picking *p, hbl_total *totals, const void *data, int64_t at,
                                   int64_t count)
{
    if (p->move == HBL_ADD && p->type == HBL_F32) { // NOLINT(bugprone-branch-clone): the casts differ
        HBL_EACH(i, count) totals[i].real += ((const float *)data)[at + i];
    } else if (p->move == HBL_ADD && p->type == HBL_F64) {
        HBL_EACH(i, count) totals[i].real += ((const double *)data)[at + i];
    } else {
        for (int64_t i = 0; i < count; i++)
            totals[i] = hbl_combined(p, totals[i], hbl_term(p, data, at + i));
    }
}

static inline void hbl_store_run(const struct hbl_picking *p, void *data, int64_t at, const hbl_total *totals,
                                 int64_t count)
{
    if (p->element_bytes == 8) {
        memcpy((char *)data + 8 * at, totals, (size_t)(8 * count));
    } else if (p->type == HBL_F32) {
        HBL_EACH(i, count)((float *)data)[at + i] = (float)totals[i].real;
    } else {
        for (int64_t i = 0; i < count; i++)
            if (p->type < HBL_I32)
                ((uint16_t *)data)[at + i] =
                    (p->type == HBL_F16 ? hbl_to_f16 : hbl_to_bf16)(hbl_float_for_half(totals[i].real));
            else if (p->type == HBL_I32)
                ((int32_t *)data)[at + i] = (int32_t)totals[i].integer;
            else if (p->type == HBL_I16)
                ((int16_t *)data)[at + i] = (int16_t)totals[i].integer;
            else
                ((int8_t *)data)[at + i] = (int8_t)(p->type == HBL_BOOL ? totals[i].integer != 0 : totals[i].integer);
    }
}

static inline int hbl_fill_table(const struct hbl_picking *p, hbl_total *table, const void *part,
                                 void *const *positions, int64_t first, int64_t end)
{
    const hbl_total identity = hbl_identity(p);
    for (int64_t e = 0; e < p->cells * p->cell; e++)
        table[e] = identity;

    const int adds_reals = p->cell == 1 && p->move == HBL_ADD && p->type <= HBL_F32, is_wide = p->type == HBL_F64;
    int outside = 0;
    int64_t cells[HBL_BLOCK] = {0};
    for (; first < end; first += HBL_BLOCK) {
        const int64_t count = hbl_lesser(HBL_BLOCK, end - first);
        outside |= hbl_find_cells(p, positions, first, count, cells);
        for (int64_t i = 0; adds_reals && i < count; i++)
            if (cells[i] >= 0) // NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): a cell is in the table
                table[cells[i]].real += is_wide ? ((const double *)part)[first + i] : ((const float *)part)[first + i];
        for (int64_t i = 0; !adds_reals && i < count; i++)
            if (cells[i] >= 0)
                hbl_combine_run(p, table + cells[i] * p->cell, part, (first + i) * p->cell, p->cell);
    }
    return outside;
}

/* For a small array: equal shares of the points go into tables of their own, which are then combined in order. */
static inline int hbl_scatter_by_tables(const struct hbl_picking *p, void *whole, const void *part,
                                        void *const *positions, int threads)
{
    const int64_t elements = p->cells * p->cell, spacing = elements + 16; /* no two tables share a cache line */
    int64_t tables = 1;
    while (tables < HBL_MAX_TABLES && p->points / tables >= 8 * p->cells + HBL_SHARED_BYTES / 4)
        tables *= 2;
    hbl_total *totals = malloc((size_t)(tables * spacing) * sizeof *totals);
    if (!totals)
        return HBL_NO_ROOM;

    const int64_t share = (p->points + tables - 1) / tables;
    int outside = 0;
    HBL_SHARE_TESTS(threads)
    for (int64_t t = 0; t < tables; t++)
        outside |=
            hbl_fill_table(p, totals + t * spacing, part, positions, t * share, hbl_lesser((t + 1) * share, p->points));

    for (int64_t t = 1; !outside && t < tables; t++)
        for (int64_t e = 0; e < elements; e++)
            totals[e] = hbl_combined(p, totals[e], totals[t * spacing + e]);
    if (!outside) {
        hbl_combine_run(p, totals, whole, 0, elements);
        hbl_store_run(p, whole, 0, totals, elements);
    }
    free(totals);
    return outside ? HBL_OUTSIDE : HBL_PICKED;
}

struct hbl_choice {
    int64_t cell, point;
};

/* A stable radix sort by cell. Gives whichever of the two lists ends up with the picks. */
static inline struct hbl_choice *hbl_sort_picks(struct hbl_choice *picks, struct hbl_choice *spare, int64_t count,
                                                int64_t cells)
{
    enum { HBL_RADIX = 1 << HBL_DIGIT };
    for (int shift = 0; count > 1 && shift < 63 && (cells - 1) >> shift; shift += HBL_DIGIT) {
        int64_t starts[HBL_RADIX + 1] = {0};
        for (int64_t k = 0; k < count; k++)
            starts[(picks[k].cell >> shift) % HBL_RADIX + 1]++;
        for (int digit = 0; digit < HBL_RADIX; digit++)
            starts[digit + 1] += starts[digit];
        for (int64_t k = 0; k < count; k++)
            spare[starts[(picks[k].cell >> shift) % HBL_RADIX]++] = picks[k];
        struct hbl_choice *sorted = spare;
        spare = picks;
        picks = sorted;
    }
    return picks;
}

/* Of the picks of one cell. */
static inline void hbl_combine_cell(const struct hbl_picking *p, void *whole, const void *part,
                                    const struct hbl_choice *picks, int64_t count)
{
    const hbl_total identity = hbl_identity(p);
    for (int64_t from = 0; from < p->cell; from += HBL_BLOCK) {
        hbl_total totals[HBL_BLOCK];
        const int64_t length = hbl_lesser(HBL_BLOCK, p->cell - from), at = picks->cell * p->cell + from;
        HBL_EACH(i, length) totals[i].integer = identity.integer;
        if (!p->clears)
            hbl_combine_run(p, totals, whole, at, length);
        for (int64_t k = 0; k < count; k++)
            hbl_combine_run(p, totals, part, picks[k].point * p->cell + from, length);
        hbl_store_run(p, whole, at, totals, length);
    }
}

/* For a large array: the points are sorted by cell, and each cell is one thread's. */
static inline int hbl_scatter_by_sorting(const struct hbl_picking *p, void *whole, const void *part,
                                         void *const *positions, int threads)
{
    struct hbl_choice *room = calloc(2 * (size_t)p->points, sizeof *room);
    if (!room)
        return HBL_NO_ROOM;
    int64_t count = 0;
    int outside = 0;
    int64_t cells[HBL_BLOCK] = {0};
    for (int64_t first = 0; first < p->points; first += HBL_BLOCK) {
        const int64_t length = hbl_lesser(HBL_BLOCK, p->points - first);
        outside |= hbl_find_cells(p, positions, first, length, cells);
        for (int64_t i = 0; i < length; i++)
            if (cells[i] >= 0)
                room[count++] = (struct hbl_choice){cells[i], first + i};
    }

    count = outside ? 0 : count;
    const struct hbl_choice *picks = hbl_sort_picks(room, room + p->points, count, p->cells);
    HBL_SHARE(threads)
    for (int64_t k = 0; k < count; k++) {
        if (k > 0 && picks[k - 1].cell == picks[k].cell)
            continue;
        int64_t end = k + 1;
        while (end < count && picks[end].cell == picks[k].cell)
            end++;
        hbl_combine_cell(p, whole, part, picks + k, end - k);
    }
    free(room);
    return outside ? HBL_OUTSIDE : HBL_PICKED;
}

/* The arrays are the call's result and its arguments. A scatter's result holds the earlier value, which stays as it is
 * if the scatter fails. */
static inline int hbl_pick(const struct hbl_picking *p, void *const *arrays, int threads)
{
    if (!p->points || !p->cell)
        return HBL_PICKED;
    threads = p->points * (p->cell * p->element_bytes + 8) < HBL_SHARED_BYTES ? 1 : threads;
    if (p->move == HBL_GATHER)
        return hbl_copy_points(p, arrays[1], arrays[0], arrays + 2, threads);
    if (p->move == HBL_PLACE)
        return hbl_copy_points(p, NULL, NULL, arrays + 3, 1)
                   ? HBL_OUTSIDE
                   : hbl_copy_points(p, arrays[0], arrays[2], arrays + 3, threads);
    const int is_small = p->cells && p->cell < HBL_WIDE_CELL && p->cells <= 4 * p->points && !p->clears;
    return (is_small ? hbl_scatter_by_tables : hbl_scatter_by_sorting)(p, arrays[0], arrays[2], arrays + 3, threads);
}
