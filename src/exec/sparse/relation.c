#include "exec/sparse/relation.h"

#include "base/bits.h"
#include "base/integer.h"

#include <string.h>

enum { DIGIT_BITS = 16, ROWS_FOR_THREADS = 1 << 15, KEYS_FOR_A_ROW = 8 };

uint32_t *relation_list(relations *w, int64_t count)
{
    if (count > SPARSE_MAX_ENTRIES + 1 || (w->bytes_left -= count * (int64_t)sizeof(uint32_t)) < 0)
        arena_exhausted();
    return shared_pool_new(w->pool, count, sizeof(uint32_t));
}

static uint32_t *filled_list(relations *w, int64_t count, int byte)
{
    return memset(relation_list(w, count), byte, (size_t)count * sizeof(uint32_t));
}

const uint32_t *relation_gather(relations *w, const uint32_t *list, const uint32_t *rows, int64_t count)
{
    if (!rows || !list)
        return rows ? rows : list;
    uint32_t *gathered = relation_list(w, count);
#pragma omp parallel for num_threads(w->threads) if (count > ROWS_FOR_THREADS)
    for (int64_t k = 0; k < count; k++)
        gathered[k] = list[rows[k]];
    return gathered;
}

relation relation_rows(relations *w, const relation *r, const uint32_t *rows, int64_t count)
{
    relation chosen = {.count = count, .loops = r->loops};
    FOR_EACH_BIT (l, r->loops)
        chosen.column[l] = relation_gather(w, r->column[l], rows, count);
    return chosen;
}

int64_t relation_value(const relation *r, const affine *f, int64_t row)
{
    int64_t sum = f->constant;
    FOR_EACH_BIT (l, r->loops)
        sum += f->coefficient[l] * r->column[l][row];
    return sum;
}

relation relation_filter(relations *w, const relation *r, const affine *f, interval range)
{
    uint32_t *rows = relation_list(w, r->count);
    int64_t count = 0;
    for (int64_t k = 0; k < r->count; k++) {
        const int64_t at = relation_value(r, f, k);
        rows[count] = (uint32_t)k;
        count += at >= range.low && at <= range.high;
    }
    return count == r->count ? *r : relation_rows(w, r, rows, count);
}

/* Gives the row that each new one comes from. */
static const uint32_t *spread_loop(relations *w, relation *r, int l)
{
    const int64_t extent = w->loops[l].extent, count = saturating_mul(r->count, extent);
    uint32_t *rows = relation_list(w, count), *values = relation_list(w, count);
    for (int64_t k = 0; k < count; k++) {
        rows[k] = (uint32_t)(k / extent);
        values[k] = (uint32_t)(k % extent);
    }
    *r = relation_rows(w, r, rows, count);
    r->loops |= LOOP_BIT(l);
    r->column[l] = values;
    return rows;
}

relation relation_spread(relations *w, const relation *r, loop_set loops)
{
    relation wider = *r;
    FOR_EACH_BIT (l, loops & ~r->loops)
        spread_loop(w, &wider, (int)l);
    return wider;
}

/* Rows as numbers, in the same order. */
typedef struct {
    int count;
    const uint32_t *column[NEST_MAX_LOOPS];
    uint64_t radix[NEST_MAX_LOOPS];
} numbering;

/* False if they would not fit. */
static bool number_rows(const relations *w, const relation *r, loop_set loops, numbering *n)
{
    int64_t keys = 1;
    n->count = 0;
    FOR_EACH_BIT (l, loops) {
        n->column[n->count] = r->column[l];
        n->radix[n->count++] = (uint64_t)w->loops[l].extent;
        keys = saturating_mul(keys, w->loops[l].extent);
    }
    return loops && keys < INT64_MAX;
}

static inline uint64_t number_of(const numbering *n, int64_t row)
{
    uint64_t key = n->column[0][row];
    for (int c = 1; c < n->count; c++)
        key = key * n->radix[c] + n->column[c][row];
    return key;
}

/* If so, it has numbered the rows. Too wide a relation counts as unsorted. */
static bool is_sorted(const relations *w, const relation *r, loop_set loops, numbering *n)
{
    if (!number_rows(w, r, loops, n))
        return false;
    uint64_t last = 0;
    for (int64_t k = 0; k < r->count; k++) {
        const uint64_t own = number_of(n, k);
        if (own < last)
            return false;
        last = own;
    }
    return true;
}

/* One stable pass of a counting sort, by the digits (key >> shift & mask), which are below `digits`. */
static uint32_t *sort_by_digit(relations *w, const uint32_t *keys, const uint32_t *rows, int64_t count, int shift,
                               uint32_t mask, int64_t digits)
{
    uint32_t *next = filled_list(w, digits + 1, 0), *sorted = relation_list(w, count);
    for (int64_t k = 0; k < count; k++)
        next[(keys[k] >> shift & mask) + 1]++;
    for (int64_t d = 0; d < digits; d++)
        next[d + 1] += next[d];
    for (int64_t k = 0; k < count; k++)
        sorted[next[keys[row_at(rows, k)] >> shift & mask]++] = (uint32_t)row_at(rows, k);
    return sorted;
}

const uint32_t *relation_order(relations *w, const relation *r, loop_set loops)
{
    const uint32_t *rows = NULL;
    numbering numbers;
    if (is_sorted(w, r, loops, &numbers))
        return NULL;
    for (int l = NEST_MAX_LOOPS - 1; l >= 0; l--) {
        if (!(loops & LOOP_BIT(l)))
            continue;
        const int64_t extent = w->loops[l].extent, digits = 1 << DIGIT_BITS;
        if (extent <= max64(digits, r->count))
            rows = sort_by_digit(w, r->column[l], rows, r->count, 0, UINT32_MAX, extent);
        else
            for (int shift = 0; shift < 32; shift += DIGIT_BITS)
                rows = sort_by_digit(w, r->column[l], rows, r->count, shift, (uint32_t)digits - 1, digits);
    }
    return rows;
}

static bool rows_agree(const relation *r, int64_t j, const relation *s, int64_t k, loop_set loops)
{
    FOR_EACH_BIT (l, loops)
        if (r->column[l][j] != s->column[l][k])
            return false;
    return true;
}

/* From keys to rows: a table over all keys where they are few, else a hash table with linear probing. */
typedef struct {
    const relation *rows;
    const loop *extents;
    loop_set loops;
    int bits; /* of a hash; 0 for a table over all keys */
    uint32_t *slots;
} directory;

static uint32_t *slot_of(const directory *d, const relation *r, int64_t row)
{
    uint64_t key = 0;
    FOR_EACH_BIT (l, d->loops)
        key = d->bits ? (key ^ key >> 29 ^ r->column[l][row]) * UINT64_C(0x9e3779b97f4a7c15)
                      : key * (uint64_t)d->extents[l].extent + r->column[l][row];
    if (!d->bits)
        return &d->slots[key];
    for (key >>= 64 - d->bits;; key = (key + 1) & ((UINT64_C(1) << d->bits) - 1))
        if (d->slots[key] == RELATION_ABSENT || rows_agree(d->rows, d->slots[key], r, row, d->loops))
            return &d->slots[key];
}

static bool shares_columns(const relation *r, const relation *s, loop_set loops)
{
    bool same = r->count == s->count;
    FOR_EACH_BIT (l, r->count ? loops : 0)
        same = same && (r->column[l] == s->column[l] ||
                        memcmp(r->column[l], s->column[l], (size_t)r->count * sizeof(uint32_t)) == 0);
    return same;
}

/* NULL unless both are sorted. */
static const uint32_t *match_by_merging(relations *w, const relation *left, const relation *right, loop_set loops)
{
    numbering x, y;
    if (!is_sorted(w, left, loops, &x) || !is_sorted(w, right, loops, &y))
        return NULL;
    uint32_t *found = relation_list(w, left->count);
    int64_t j = 0;
    for (int64_t k = 0; j < left->count && k < right->count;) { /* no branch depends on the order */
        const uint64_t own = number_of(&x, j), other = number_of(&y, k);
        found[j] = (uint32_t)k | -(uint32_t)(own != other);
        j += own <= other;
        k += own > other;
    }
    memset(found + j, 0xff, (size_t)(left->count - j) * sizeof *found);
    return found;
}

const uint32_t *relation_match(relations *w, const relation *left, const relation *right, loop_set loops, bool distinct)
{
    if (distinct && shares_columns(left, right, loops))
        return NULL;
    const uint32_t *merged = match_by_merging(w, left, right, loops);
    if (merged)
        return merged;
    directory d = {.rows = right, .extents = w->loops, .loops = loops};
    int64_t keys = 1;
    FOR_EACH_BIT (l, loops)
        keys = saturating_mul(keys, w->loops[l].extent);
    if (keys > KEYS_FOR_A_ROW * (right->count + 1) + left->count || keys > SPARSE_MAX_ENTRIES)
        for (keys = 1; keys < 2 * right->count + 2; keys *= 2)
            d.bits++;
    d.slots = filled_list(w, keys, 0xff);
    for (int64_t k = right->count - 1; k >= 0; k--)
        *slot_of(&d, right, k) = (uint32_t)k;
    uint32_t *found = relation_list(w, left->count);
#pragma omp parallel for num_threads(w->threads) if (left->count > ROWS_FOR_THREADS)
    for (int64_t k = 0; k < left->count; k++)
        found[k] = *slot_of(&d, left, k);
    return found;
}

int64_t relation_runs(relations *w, const relation *r, loop_set loops, const uint32_t **starts)
{
    uint8_t *changes = memset(shared_pool_new(w->pool, r->count + 1, 1), 0, (size_t)r->count + 1);
    const int64_t count = r->count;
    FOR_EACH_BIT (l, loops) {
        const uint32_t *column = r->column[l];
#pragma omp simd
        for (int64_t k = 1; k < count; k++)
            changes[k] |= column[k] != column[k - 1];
    }
    changes[0] = 1;
    int64_t runs = 0;
    for (int64_t k = 0; k < count; k++)
        runs += changes[k];
    uint32_t *list = relation_list(w, runs + 1);
    for (int64_t k = 0, run = 0; k < count; run += changes[k++])
        list[run] = (uint32_t)k;
    list[runs] = (uint32_t)count;
    *starts = list;
    return runs;
}

void relation_partners(relations *w, const relation *left, const relation *sorted, const uint32_t **begin,
                       const uint32_t **end)
{
    const loop_set both = left->loops & sorted->loops;
    const uint32_t *starts;
    const int64_t runs = relation_runs(w, sorted, both, &starts);
    relation keys = *sorted;
    keys.loops = both;
    keys = relation_rows(w, &keys, starts, runs);
    const uint32_t *run = relation_match(w, left, &keys, both, true);
    uint32_t *first = relation_list(w, left->count), *last = relation_list(w, left->count);
#pragma omp parallel for num_threads(w->threads) if (left->count > ROWS_FOR_THREADS)
    for (int64_t k = 0; k < left->count; k++) {
        const int64_t own = row_at(run, k);
        first[k] = own == RELATION_ABSENT ? 0 : starts[own];
        last[k] = own == RELATION_ABSENT ? 0 : starts[own + 1];
    }
    *begin = first;
    *end = last;
}

static relation matched_rows(relations *w, const relation *left, const relation *right)
{
    const uint32_t *found = relation_match(w, left, right, right->loops, true);
    if (!found)
        return *left;
    uint32_t *rows = relation_list(w, left->count);
    int64_t count = 0;
    for (int64_t k = 0; k < left->count; k++) {
        rows[count] = (uint32_t)k;
        count += found[k] != RELATION_ABSENT;
    }
    return count == left->count ? *left : relation_rows(w, left, rows, count);
}

relation relation_join(relations *w, const relation *left, const relation *right)
{
    if (!(right->loops & ~left->loops))
        return matched_rows(w, left, right);
    if (!(left->loops & ~right->loops))
        return matched_rows(w, right, left);
    relation sorted = relation_rows(w, right, relation_order(w, right, left->loops & right->loops), right->count);
    const uint32_t *begin, *end;
    relation_partners(w, left, &sorted, &begin, &end);
    int64_t count = 0;
    for (int64_t k = 0; k < left->count; k++)
        count = saturating_add(count, end[k] - begin[k]);
    uint32_t *left_rows = relation_list(w, count), *right_rows = relation_list(w, count);
    for (int64_t k = 0, at = 0; k < left->count; k++)
        for (uint32_t partner = begin[k]; partner < end[k]; partner++, at++) {
            left_rows[at] = (uint32_t)k;
            right_rows[at] = partner;
        }
    relation joined = relation_rows(w, left, left_rows, count);
    FOR_EACH_BIT (l, right->loops & ~left->loops)
        joined.column[l] = relation_gather(w, sorted.column[l], right_rows, count);
    joined.loops |= right->loops;
    return joined;
}

relation relation_union(relations *w, const relation *left, const relation *right)
{
    const uint32_t *old = relation_match(w, right, left, left->loops, true);
    if (!old)
        return *left;
    const uint32_t *first = relation_match(w, right, right, left->loops, false);
    uint32_t *rows = relation_list(w, right->count);
    int64_t added = 0;
    for (int64_t k = 0; k < right->count; k++) {
        rows[added] = (uint32_t)k;
        added += old[k] == RELATION_ABSENT && first[k] == k;
    }
    if (!added)
        return *left;
    relation all = {.count = left->count + added, .loops = left->loops};
    FOR_EACH_BIT (l, all.loops) {
        uint32_t *column = relation_list(w, all.count);
        for (int64_t k = 0; k < left->count; k++)
            column[k] = left->column[l][k];
        for (int64_t k = 0; k < added; k++)
            column[left->count + k] = right->column[l][rows[k]];
        all.column[l] = column;
    }
    return all;
}

relation relation_merge(relations *w, const relation *left, const relation *right)
{
    numbering x = {0}, y = {0};
    if (shares_columns(left, right, left->loops))
        return *left;
    if (!is_sorted(w, left, left->loops, &x) || !is_sorted(w, right, left->loops, &y))
        return relation_union(w, left, right);
    uint32_t *columns[NEST_MAX_LOOPS] = {0};
    relation all = {.loops = left->loops};
    for (int c = 0; c < x.count; c++)
        columns[c] = relation_list(w, left->count + right->count);
    FOR_EACH_BIT (l, all.loops)
        all.column[l] = columns[__builtin_popcount(all.loops & (LOOP_BIT(l) - 1))];
    for (int64_t j = 0, k = 0; j < left->count || k < right->count; all.count++) {
        const uint64_t own = j < left->count ? number_of(&x, j) : UINT64_MAX;
        const uint64_t other = k < right->count ? number_of(&y, k) : UINT64_MAX;
        for (int c = 0; c < x.count; c++) {
            const uint32_t *const either[] = {x.column[c] + j, y.column[c] + k};
            columns[c][all.count] = *either[own > other];
        }
        j += own <= other;
        k += own >= other;
    }
    return all;
}

/* Keeps the rows at which the subscript can be the entry's coordinate. That gives its one unknown loop, if any. */
static void solve_subscript(relations *w, relation *r, const uint32_t **entries, const affine *f, const uint32_t *index)
{
    const loop_set unknown = affine_loops(f) & ~r->loops;
    const int l = unknown ? __builtin_ctz(unknown) : 0;
    uint32_t *rows = relation_list(w, r->count), *values = relation_list(w, r->count);
    int64_t count = 0;
    for (int64_t k = 0; k < r->count; k++) {
        const int64_t rest = index[row_at(*entries, k)] - relation_value(r, f, k);
        const int64_t at = unknown ? rest / f->coefficient[l] : 0;
        rows[count] = (uint32_t)k;
        values[count] = (uint32_t)at;
        count += at * f->coefficient[l] == rest && at >= 0 && (!unknown || at < w->loops[l].extent);
    }
    if (count < r->count) {
        *r = relation_rows(w, r, rows, count);
        *entries = relation_gather(w, *entries, rows, count);
    }
    if (unknown)
        r->column[l] = values;
    r->loops |= unknown;
}

static int shortest_loop(const relations *w, loop_set loops)
{
    int best = __builtin_ctz(loops);
    FOR_EACH_BIT (l, loops)
        best = w->loops[l].extent < w->loops[best].extent ? (int)l : best;
    return best;
}

relation relation_of_entries(relations *w, const reference *r, const sparse_data *s, const uint32_t **entries)
{
    const array *of = r->value->array;
    relation found = {.count = s->count};
    *entries = NULL;
    uint32_t others = 0;
    FOR_EACH_BIT (axis, of->sparse_axes) {
        const loop_set loops = affine_loops(&r->subscripts[axis]);
        const int l = loops ? __builtin_ctz(loops) : 0;
        const affine lone = affine_of_loop(l);
        if (!affine_equal(&r->subscripts[axis], &lone) || loops & found.loops || w->loops[l].extent < of->shape[axis]) {
            others |= LOOP_BIT(axis);
            continue;
        }
        found.column[l] = s->index[axis];
        found.loops |= loops;
    }
    FOR_EACH_BIT (axis, others) {
        const loop_set loops = affine_loops(&r->subscripts[axis]);
        while (__builtin_popcount(loops & ~found.loops) > 1) {
            const uint32_t *rows = spread_loop(w, &found, shortest_loop(w, loops & ~found.loops));
            *entries = relation_gather(w, *entries, rows, found.count);
        }
        solve_subscript(w, &found, entries, &r->subscripts[axis], s->index[axis]);
    }
    return found;
}
