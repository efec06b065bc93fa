#include "io/coo_records.h"

#include "base/pages.h"

#include <string.h>

enum { BLOCK_WORDS = 2048, AHEAD = 16, PARALLEL_WORDS = 1 << 16 };
_Static_assert(COO_MAX_ORDER < (int)BLOCK_WORDS, "a block holds a record");

typedef struct coo_field {
    int word, shift, bits;
} coo_field;

static void pack_block(const coo_records *r, const coo *t, int64_t first, int64_t end)
{
    const int64_t stride = r->word_count;
    for (int mode = 0; mode < t->order; mode++) {
        const coo_field f = r->fields[mode];
        const int32_t *index = t->index[mode];
        uint64_t *words = r->words + f.word;
        for (int64_t entry = first; entry < end; entry++)
            words[entry * stride] |= (uint64_t)index[entry] << f.shift;
    }
    for (int64_t entry = first; t->values && entry < end; entry++)
        memcpy(&r->words[(entry + 1) * stride - 1], &t->values[entry], sizeof(double));
}

coo_records coo_records_pack(arena *a, const coo *t, int threads)
{
    coo_records r = {.order = t->order, .fields = ARENA_NEW(a, coo_field, t->order)};
    for (int mode = 0, used = 0; mode < t->order; used += r.fields[mode++].bits) {
        const int bits = (int)max64(1, coo_bits_below(t->shape[mode]));
        if (used + bits > 64) {
            r.word_count++;
            used = 0;
        }
        r.fields[mode] = (coo_field){r.word_count, used, bits};
    }
    r.word_count += t->values ? 2 : 1;
    r.words = PAGES_NEW(a, uint64_t, t->count * r.word_count);
    const int64_t block = BLOCK_WORDS / r.word_count;
#pragma omp parallel for schedule(static) num_threads(threads) if (t->count * r.word_count >= PARALLEL_WORDS)
    for (int64_t first = 0; first < t->count; first += block)
        pack_block(&r, t, first, min64(first + block, t->count));
    return r;
}

static void unpack_block(const coo_records *r, const int64_t *entries, int64_t count, int32_t *const *index,
                         double *values, int64_t first)
{
    const int64_t stride = r->word_count;
    uint64_t block[BLOCK_WORDS];
    for (int64_t at = 0; at < count; at++) {
        const uint64_t *soon = r->words + entries[min64(at + AHEAD, count - 1)] * stride;
        __builtin_prefetch(soon);
        __builtin_prefetch(soon + stride - 1);
        for (int64_t word = 0; word < stride; word++)
            block[at * stride + word] = r->words[entries[at] * stride + word];
    }
    for (int mode = 0; mode < r->order; mode++) {
        const coo_field f = r->fields[mode];
        const uint64_t mask = (UINT64_C(1) << f.bits) - 1;
        int32_t *to = index[mode];
        for (int64_t at = 0; to && at < count; at++)
            to[first + at] = (int32_t)(block[at * stride + f.word] >> f.shift & mask);
    }
    for (int64_t at = 0; values && at < count; at++)
        memcpy(&values[first + at], &block[(at + 1) * stride - 1], sizeof(double));
}

void coo_records_unpack(const coo_records *r, const int64_t *entries, const int64_t *places, int64_t count,
                        int32_t *const *index, double *values, int threads)
{
    const int64_t block = BLOCK_WORDS / r->word_count;
#pragma omp parallel for schedule(static) num_threads(threads) if (count * r->word_count >= PARALLEL_WORDS)
    for (int64_t first = 0; first < count; first += block) {
        int64_t chosen[BLOCK_WORDS], size = min64(block, count - first);
        for (int64_t at = 0; places && at < size; at++)
            chosen[at] = entries[places[first + at]];
        unpack_block(r, places ? chosen : entries + first, size, index, values, first);
    }
}
