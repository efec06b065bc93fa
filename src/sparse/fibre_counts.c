/* Entries sorted by the modes m, m + 1, ... (round to the first) need one stable counting sort by mode m - 1 to be
 * sorted from that mode on. Two that then become neighbours share that mode, and as many more as all neighbours between
 * them shared before (the positional Burrows-Wheeler transform; Durbin, 2014). */
#include "sparse/fibre_counts.h"

#include "base/pages.h"

#include <string.h>

enum { AHEAD = 16, PART_ENTRIES = 1 << 15 };

typedef struct {
    int64_t *entries;
    uint16_t *shared; /* leading modes in which each agrees with the one before */
} ordering;

/* One coordinate, in one part of the places. */
typedef struct {
    int64_t next;    /* where its next entry goes */
    int64_t last_at; /* where its last one was, or -1 */
} bucket;

typedef struct {
    const coo *tensor;
    int mode, parts;
    ordering from, to;
    int32_t *keys;
    bucket *buckets;
} rotation;

static int shared_modes(const coo *t, int lead, int64_t x, int64_t y)
{
    int length = 0;
    for (int mode = lead; length < t->order && t->index[mode][x] == t->index[mode][y]; length++)
        mode = mode + 1 < t->order ? mode + 1 : 0;
    return length;
}

static int64_t part_start(const rotation *r, int part)
{
    return r->tensor->count / r->parts * part + min64(part, r->tensor->count % r->parts);
}

static void count_keys(const rotation *r, int part)
{
    const int64_t extent = r->tensor->shape[r->mode], first = part_start(r, part), end = part_start(r, part + 1);
    const int32_t *index = r->tensor->index[r->mode];
    bucket *buckets = r->buckets + part * extent;
    for (int64_t key = 0; key < extent; key++)
        buckets[key] = (bucket){0, -1};
    for (int64_t at = first; at < end; at++)
        r->keys[at] = index[r->from.entries[at]];
    for (int64_t at = first; at < end; at++)
        buckets[r->keys[at]].next++;
}

static void place_buckets(const rotation *r)
{
    const int64_t extent = r->tensor->shape[r->mode];
    for (int64_t key = 0, start = 0; key < extent; key++)
        for (bucket *b = r->buckets + key; b < r->buckets + r->parts * extent; b += extent) {
            const int64_t size = b->next;
            b->next = start;
            start += size;
        }
}

/* The stack holds the places whose `shared` is less than at all later ones. UINT16_MAX marks a bucket's first entry. */
static void move_entries(const rotation *r, int part)
{
    struct {
        int64_t at;
        int shared;
    } stack[COO_MAX_ORDER + 2] = {{-1, -1}};
    bucket *buckets = r->buckets + part * r->tensor->shape[r->mode];
    const int64_t end = part_start(r, part + 1);
    int top = 0;
    for (int64_t at = part_start(r, part); at < end; at++) {
        __builtin_prefetch(&buckets[r->keys[min64(at + AHEAD + AHEAD, end - 1)]]);
        const int64_t soon = buckets[r->keys[min64(at + AHEAD, end - 1)]].next;
        __builtin_prefetch(&r->to.entries[soon]);
        __builtin_prefetch(&r->to.shared[soon]);
        while (top && stack[top].shared >= r->from.shared[at])
            top--;
        stack[++top].at = at;
        stack[top].shared = r->from.shared[at];
        bucket *b = &buckets[r->keys[at]];
        int least = 1;
        while (stack[least].at <= b->last_at)
            least++;
        r->to.shared[b->next] = (uint16_t)(b->last_at < 0 ? UINT16_MAX : stack[least].shared + 1);
        r->to.entries[b->next++] = r->from.entries[at];
        b->last_at = at;
    }
}

/* Settles the marked places, and counts the places that share each number of modes. */
static void tally(const rotation *r, int part, int64_t *histogram)
{
    int64_t own[COO_MAX_ORDER + 1] = {0};
    const int64_t *entries = r->to.entries;
    for (int64_t at = part_start(r, part), end = part_start(r, part + 1); at < end; at++) {
        if (r->to.shared[at] == UINT16_MAX)
            r->to.shared[at] = (uint16_t)(at ? shared_modes(r->tensor, r->mode, entries[at - 1], entries[at]) : 0);
        own[r->to.shared[at]]++;
    }
#pragma omp critical(fibre_tally)
    for (int shared = 0; shared < r->tensor->order; shared++)
        histogram[shared] += own[shared];
}

static void start_canonical(const rotation *r, int part)
{
    for (int64_t at = part_start(r, part), end = part_start(r, part + 1); at < end; at++) {
        r->to.entries[at] = at;
        r->to.shared[at] = UINT16_MAX;
    }
}

static void rotate(const rotation *r, int64_t *counts)
{
#pragma omp parallel num_threads(r->parts)
    {
#pragma omp for schedule(static)
        for (int part = 0; part < r->parts; part++)
            (r->mode ? count_keys : start_canonical)(r, part);
        if (r->mode) {
#pragma omp single
            place_buckets(r);
#pragma omp for schedule(static)
            for (int part = 0; part < r->parts; part++)
                move_entries(r, part);
        }
#pragma omp for schedule(static)
        for (int part = 0; part < r->parts; part++)
            tally(r, part, counts);
    }
    for (int length = 1; length < r->tensor->order; length++)
        counts[length] += counts[length - 1];
}

fibre_counts fibre_counts_of(arena *a, const coo *t, int threads)
{
    const fibre_counts f = {t->order, ARENA_NEW(a, int64_t, (int64_t)t->order * t->order)};
    int64_t longest = 1;
    for (int mode = 1; mode < t->order; mode++)
        longest = max64(longest, t->shape[mode]);
    rotation r = {.tensor = t};
    r.parts = (int)max64(1, min64(threads, min64(t->count / PART_ENTRIES, 2 * t->count / longest)));
    /* One allocation, so that a refusal of it leaves nothing behind. */
    const int64_t room = t->count + 1, entry_bytes = 2 * (sizeof(int64_t) + sizeof(uint16_t)) + sizeof(int32_t);
    arena scratch = {0};
    r.buckets = pages_alloc(&scratch, r.parts * longest * (int64_t)sizeof(bucket) + room * entry_bytes, 1);
    r.from.entries = (int64_t *)(r.buckets + r.parts * longest);
    r.to.entries = r.from.entries + room;
    r.keys = (int32_t *)(r.to.entries + room);
    r.from.shared = (uint16_t *)(r.keys + room);
    r.to.shared = r.from.shared + room;
    for (int step = 0; step < t->order; step++) {
        r.mode = (t->order - step) % t->order;
        rotate(&r, f.counts + (int64_t)r.mode * t->order);
        const ordering spare = r.from;
        r.from = r.to;
        r.to = spare;
    }
    arena_free(&scratch);
    return f;
}
