/* Sorting treats an entry's coordinates as one long string of bits. It is cut into words, each of which fits in 64 bits
 * beside the entry's number. A radix sort orders the first word, and later words are looked at only among ties. */
#include "io/coo.h"

#include "base/pages.h"
#include "io/coo_records.h"

#include <string.h>

enum { DIGIT_BITS = 11, FEW_KEYS = 32, PARALLEL_ENTRIES = 1 << 16, MAX_PARTS = 64 };

/* Some bits of one coordinate. */
typedef struct {
    const int32_t *index;
    int shift, bits;
} field;

typedef struct {
    field *fields;
    int field_count, bits;
    uint16_t level_at[64]; /* for each bit of the word, from the lowest: the place of its mode in the sorting order */
} word;

typedef struct {
    word *words;
    int word_count, entry_bits, mode_count;
    uint64_t *keys, *spare;
    uint16_t *shared;
} sorter;

coo coo_new(arena *a, int order, const int64_t *shape, int64_t count)
{
    coo t = {.order = order, .count = count};
    t.shape = shape ? ARENA_COPY(a, shape, order) : ARENA_NEW(a, int64_t, order);
    t.index = ARENA_NEW(a, int32_t *, order);
    for (int mode = 0; mode < order; mode++)
        t.index[mode] = PAGES_NEW(a, int32_t, count);
    t.values = PAGES_NEW(a, double, count);
    return t;
}

coo coo_with_parts(arena *a, const coo *t, const double *imaginary)
{
    coo parts = coo_new(a, t->order + 1, NULL, 2 * t->count);
    parts.shape[t->order] = 2;
    for (int mode = 0; mode < t->order; mode++) {
        parts.shape[mode] = t->shape[mode];
        for (int64_t e = 0; e < parts.count; e++)
            parts.index[mode][e] = t->index[mode][e / 2];
    }
    for (int64_t e = 0; e < t->count; e++) {
        parts.index[t->order][2 * e + 1] = 1;
        parts.values[2 * e] = t->values[e];
        parts.values[2 * e + 1] = imaginary ? imaginary[e] : 0;
    }
    return parts;
}

static void cut_into_words(arena *a, sorter *s, const coo *t, const int *modes)
{
    int room = 63 - s->entry_bits;
    word *w = ARENA_PUSH(a, s->words, s->word_count);
    for (int level = 0; level < s->mode_count; level++)
        for (int left = coo_bits_below(t->shape[modes[level]]); left > 0;) {
            if (w->bits == room)
                w = ARENA_PUSH(a, s->words, s->word_count);
            int bits = (int)min64(left, room - w->bits);
            left -= bits;
            *ARENA_PUSH(a, w->fields, w->field_count) = (field){t->index[modes[level]], left, bits};
            memmove(w->level_at + bits, w->level_at, (size_t)w->bits * sizeof *w->level_at);
            for (int bit = 0; bit < bits; bit++)
                w->level_at[bit] = (uint16_t)level;
            w->bits += bits;
        }
}

static uint64_t entry_of(const sorter *s, uint64_t key)
{
    return key & ((UINT64_C(1) << s->entry_bits) - 1);
}

static uint64_t key_of(const sorter *s, const word *w, uint64_t entry)
{
    uint64_t key = 0;
    for (const field *f = w->fields; f < w->fields + w->field_count; f++)
        key = key << f->bits | ((uint64_t)f->index[entry] >> f->shift & ((UINT64_C(1) << f->bits) - 1));
    return key << s->entry_bits | entry;
}

static void insertion_sort(uint64_t *keys, int64_t count)
{
    for (int64_t next = 1; next < count; next++) {
        uint64_t key = keys[next];
        int64_t at = next;
        for (; at > 0 && keys[at - 1] > key; at--)
            keys[at] = keys[at - 1];
        keys[at] = key;
    }
}

/* Orders the keys by one digit, and leaves in `ends` where each value of it ends. */
static void distribute(uint64_t *keys, uint64_t *spare, int64_t count, int shift, int bits, int64_t *ends)
{
    uint64_t mask = (UINT64_C(1) << bits) - 1;
    memset(ends, 0, (mask + 1) * sizeof *ends);
    for (int64_t at = 0; at < count; at++)
        ends[keys[at] >> shift & mask]++;
    int64_t start = 0;
    for (uint64_t digit = 0; digit <= mask; digit++) {
        int64_t size = ends[digit];
        ends[digit] = start;
        start += size;
    }
    for (int64_t at = 0; at < count; at++)
        spare[ends[keys[at] >> shift & mask]++] = keys[at];
    memcpy(keys, spare, (size_t)count * sizeof *keys);
}

/* The leading digit goes first, so that the later passes stay in the cache. Entries' numbers ascend at the start. */
static void radix_sort(uint64_t *keys, uint64_t *spare, int64_t count, int lowest_bit)
{
    if (count <= FEW_KEYS) {
        insertion_sort(keys, count);
        return;
    }
    uint64_t varying = 0;
    bool sorted = true;
    for (int64_t at = 1; at < count; at++) {
        varying |= keys[at] ^ keys[0];
        sorted &= keys[at - 1] < keys[at];
    }
    if (sorted)
        return;
    int top = 64 - __builtin_clzll(varying),
        bits = (int)min64(min64(DIGIT_BITS, coo_bits_below(count)), top - lowest_bit);
    int64_t ends[1 << DIGIT_BITS];
    distribute(keys, spare, count, top - bits, bits, ends);
    if (top - bits == lowest_bit)
        return;
    for (int64_t digit = 0, start = 0; digit < INT64_C(1) << bits; start = ends[digit++]) {
        int64_t size = ends[digit] - start;
        if (size >= PARALLEL_ENTRIES / 16) {
#pragma omp task
            radix_sort(keys + start, spare + start, size, lowest_bit);
        } else if (size > 1) {
            radix_sort(keys + start, spare + start, size, lowest_bit);
        }
    }
#pragma omp taskwait
}

static void sort_ties(const sorter *s, int number, int64_t first, int64_t end);

/* Goes through keys that are sorted by a word, notes where they differ, and sorts the ties by the next. */
static void refine(const sorter *s, int number, int64_t first, int64_t end)
{
    uint64_t before = s->keys[first] >> s->entry_bits;
    for (int64_t start = first, at = first + 1; at <= end; at++) {
        uint64_t here = at < end ? s->keys[at] >> s->entry_bits : ~before;
        if (here == before)
            continue;
        if (at < end && s->shared)
            s->shared[at] = s->words[number].level_at[63 - __builtin_clzll(here ^ before)];
        if (at - start > 1)
            sort_ties(s, number + 1, start, at);
        start = at;
        before = here;
    }
}

static void sort_ties(const sorter *s, int number, int64_t first, int64_t end)
{
    if (number == s->word_count) {
        for (int64_t at = first + 1; s->shared && at < end; at++)
            s->shared[at] = (uint16_t)s->mode_count;
        return;
    }
    for (int64_t at = first; at < end; at++)
        s->keys[at] = key_of(s, &s->words[number], entry_of(s, s->keys[at]));
    radix_sort(s->keys + first, s->spare + first, end - first, s->entry_bits);
    refine(s, number, first, end);
}

/* Cuts keys that are sorted by the first word into parts that share no tie. Returns how many. */
static int cut_between_ties(const sorter *s, int64_t count, int64_t starts[MAX_PARTS + 1])
{
    int parts = 0;
    for (int64_t at = 0; at < count;) {
        starts[parts++] = at;
        at = min64(count, at + ceil_div(count, MAX_PARTS));
        uint64_t difference = 0;
        while (at < count && !(difference = (s->keys[at] ^ s->keys[at - 1]) >> s->entry_bits))
            at++;
        if (difference && s->shared)
            s->shared[at] = s->words[0].level_at[63 - __builtin_clzll(difference)];
    }
    starts[parts] = count;
    return parts;
}

void coo_sort(const coo *t, const int *modes, int mode_count, int64_t *entries, uint16_t *shared, int threads)
{
    if (!t->count)
        return;
    arena scratch = {0};
    sorter s = {.entry_bits = coo_bits_below(t->count), .mode_count = mode_count};
    s.keys = (uint64_t *)entries;
    s.spare = PAGES_NEW(&scratch, uint64_t, t->count);
    cut_into_words(&scratch, &s, t, modes);
    s.shared = shared;
    if (shared)
        shared[0] = 0;
    int64_t starts[MAX_PARTS + 1];
    int parts = 0;
#pragma omp parallel num_threads(threads) if (t->count >= PARALLEL_ENTRIES)
    {
#pragma omp for schedule(static)
        for (int64_t entry = 0; entry < t->count; entry++)
            s.keys[entry] = key_of(&s, s.words, (uint64_t)entry);
#pragma omp single
        {
            radix_sort(s.keys, s.spare, t->count, s.entry_bits);
            parts = cut_between_ties(&s, t->count, starts);
        }
#pragma omp for schedule(dynamic)
        for (int part = 0; part < parts; part++) {
            refine(&s, 0, starts[part], starts[part + 1]);
            for (int64_t at = starts[part]; at < starts[part + 1]; at++)
                s.keys[at] = entry_of(&s, s.keys[at]);
        }
    }
    arena_free(&scratch);
}

static bool is_canonical(const coo *t)
{
    for (int64_t entry = 1; entry < t->count; entry++) {
        int mode = 0;
        while (mode < t->order && t->index[mode][entry - 1] == t->index[mode][entry])
            mode++;
        if (mode == t->order || t->index[mode][entry - 1] > t->index[mode][entry])
            return false;
    }
    return true;
}

static void add_duplicates(coo *t, const uint16_t *shared)
{
    int64_t kept = 1;
    while (kept < t->count && shared[kept] < t->order)
        kept++;
    for (int64_t at = kept; at < t->count; at++)
        if (shared[at] == t->order) {
            t->values[kept - 1] += t->values[at];
        } else {
            for (int mode = 0; mode < t->order; mode++)
                t->index[mode][kept] = t->index[mode][at];
            t->values[kept++] = t->values[at];
        }
    t->count = kept;
}

/* Gives `to` the entries sorted by the modes, where its index is by the modes of `from`. They may be one tensor. */
static const uint16_t *reorder(arena *scratch, const coo *from, const int *modes, const coo *to, int threads)
{
    int64_t *entries = PAGES_NEW(scratch, int64_t, from->count);
    uint16_t *shared = PAGES_NEW(scratch, uint16_t, from->count);
    coo_sort(from, modes, from->order, entries, shared, threads);
    const coo_records records = coo_records_pack(scratch, from, threads);
    coo_records_unpack(&records, entries, NULL, from->count, to->index, to->values, threads);
    return shared;
}

void coo_canonicalize(coo *t, int threads)
{
    if (is_canonical(t))
        return;
    arena scratch = {0};
    int *modes = ARENA_NEW(&scratch, int, t->order);
    for (int mode = 0; mode < t->order; mode++)
        modes[mode] = mode;
    add_duplicates(t, reorder(&scratch, t, modes, t, threads));
    arena_free(&scratch);
}

coo coo_transposed(arena *a, const coo *t, const int *modes, int threads)
{
    const coo result = coo_new(a, t->order, NULL, t->count);
    arena scratch = {0};
    coo by_old_modes = result;
    by_old_modes.index = ARENA_NEW(&scratch, int32_t *, t->order);
    for (int mode = 0; mode < t->order; mode++) {
        result.shape[mode] = t->shape[modes[mode]];
        by_old_modes.index[modes[mode]] = result.index[mode];
    }
    reorder(&scratch, t, modes, &by_old_modes, threads);
    arena_free(&scratch);
    return result;
}
