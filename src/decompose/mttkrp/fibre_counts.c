/* Entries sorted by the modes m, m + 1, ... (round to the first) need one stable counting sort by mode m - 1 to be
 * sorted from that mode on. Two that then become neighbours share that mode, and as many more as all neighbours between
 * them shared before (the positional Burrows-Wheeler transform; Durbin, 2014). */
#include "decompose/mttkrp/fibre_counts.h"

#include "base/pages.h"

#include <string.h>

enum { AHEAD = 16, PART_ENTRIES = 1 << 15, MAX_PARTS = 16 };

/* An entry's number, above the count of leading modes in which it agrees with the one before. One word moves faster. */
typedef int64_t place;

enum { SHARED_BITS = 11, UNKNOWN = (1 << SHARED_BITS) - 1 };
_Static_assert(COO_MAX_ORDER < (int)UNKNOWN, "every count has a code");

/* One coordinate, in one part of the places. */
typedef struct {
    int64_t next;    /* where its next entry goes */
    int64_t last_at; /* where its last one was, or -1 */
} bucket;

typedef struct {
    const coo *tensor;
    int mode, parts;
    place *from, *to;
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
        r->keys[at] = index[r->from[at] >> SHARED_BITS];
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

/* The stack holds the places whose `shared` is less than at all later ones. A bucket's first entry stays unknown. */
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
        __builtin_prefetch(&r->to[soon]);
        const int shared = (int)(r->from[at] & UNKNOWN);
        while (top && stack[top].shared >= shared)
            top--;
        stack[++top].at = at;
        stack[top].shared = shared;
        bucket *b = &buckets[r->keys[at]];
        int least = 1;
        while (stack[least].at <= b->last_at)
            least++;
        r->to[b->next++] = r->from[at] - shared + (b->last_at < 0 ? UNKNOWN : stack[least].shared + 1);
        b->last_at = at;
    }
}

/* Settles the unknown places, and counts the places that share each number of modes. */
static void tally(const rotation *r, int part, place before, int64_t *histogram)
{
    int64_t own[COO_MAX_ORDER + 1] = {0};
    for (int64_t at = part_start(r, part), end = part_start(r, part + 1); at < end; at++) {
        if (at && (r->to[at] & UNKNOWN) == UNKNOWN)
            r->to[at] += shared_modes(r->tensor, r->mode, before >> SHARED_BITS, r->to[at] >> SHARED_BITS) - UNKNOWN;
        before = r->to[at];
        own[at ? before & UNKNOWN : 0]++;
    }
#pragma omp critical(fibre_tally)
    for (int shared = 0; shared < r->tensor->order; shared++)
        histogram[shared] += own[shared];
}

static void start_canonical(const rotation *r, int part)
{
    for (int64_t at = part_start(r, part), end = part_start(r, part + 1); at < end; at++)
        r->to[at] = at << SHARED_BITS | UNKNOWN;
}

static void rotate(const rotation *r, int64_t *counts)
{
    place before[MAX_PARTS];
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
            before[part] = part ? r->to[part_start(r, part) - 1] : 0;
#pragma omp for schedule(static)
        for (int part = 0; part < r->parts; part++)
            tally(r, part, before[part], counts);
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
    r.parts = (int)max64(1, min64(min64(threads, MAX_PARTS), min64(t->count / PART_ENTRIES, 2 * t->count / longest)));
    /* One allocation, so that a refusal of it leaves nothing behind. */
    const int64_t room = t->count + 1, entry_bytes = 2 * sizeof(place) + sizeof(int32_t);
    arena scratch = {0};
    r.buckets = pages_alloc(&scratch, r.parts * longest * (int64_t)sizeof(bucket) + room * entry_bytes, 1);
    r.from = (place *)(r.buckets + r.parts * longest);
    r.to = r.from + room;
    r.keys = (int32_t *)(r.to + room);
    for (int step = 0; step < t->order; step++) {
        r.mode = (t->order - step) % t->order;
        rotate(&r, f.counts + (int64_t)r.mode * t->order);
        place *spare = r.from;
        r.from = r.to;
        r.to = spare;
    }
    arena_free(&scratch);
    return f;
}
