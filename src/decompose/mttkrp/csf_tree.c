#include "decompose/mttkrp/csf_tree.h"

#include "base/pages.h"
#include "io/coo_records.h"

enum { PARALLEL_ENTRIES = 1 << 15 };

int64_t csf_tree_bytes(int order, bool has_values, int lead, int cut, int64_t fibre_count, int64_t entry_count)
{
    const int64_t index = sizeof(int32_t), wide = sizeof(int64_t);
    const int64_t entry = (lead ? (order - cut) * index : 0) + (!has_values ? index : lead ? wide : 0);
    return fibre_count * (cut * index + wide) + entry_count * entry;
}

static void *take(arena *a, csf_tree *tree, int64_t count, int64_t size)
{
    tree->bytes += count * size;
    return pages_alloc(a, count, size);
}

/* Whether each entry, in the tensor's own order, starts a fibre. */
static void mark_fibres(const coo *t, int cut, uint16_t *shared, int threads)
{
#pragma omp parallel for schedule(static) num_threads(threads) if (t->count >= PARALLEL_ENTRIES)
    for (int64_t entry = 1; entry < t->count; entry++) {
        int level = 0;
        while (level < cut && t->index[level][entry] == t->index[level][entry - 1])
            level++;
        shared[entry] = (uint16_t)level;
    }
}

static void find_starts(arena *a, csf_tree *tree, const uint16_t *shared)
{
    for (int64_t at = 0; at < tree->entry_count; at++)
        tree->fibre_count += shared[at] < tree->cut;
    tree->starts = take(a, tree, tree->fibre_count + 1, sizeof *tree->starts);
    for (int64_t at = 0, fibre = 0; at < tree->entry_count; at++) {
        tree->starts[fibre] = at;
        fibre += shared[at] < tree->cut;
    }
    tree->starts[tree->fibre_count] = tree->entry_count;
}

static void share_levels(arena *a, csf_tree *tree, const coo *t)
{
    for (int level = 0; level < t->order; level++) {
        tree->index[level] = level < tree->cut ? take(a, tree, tree->fibre_count, sizeof(int32_t)) : t->index[level];
        for (int64_t fibre = 0; level < tree->cut && fibre < tree->fibre_count; fibre++)
            tree->index[level][fibre] = t->index[level][tree->starts[fibre]];
    }
    tree->values = t->values;
}

static void gather_levels(arena *a, arena *scratch, csf_tree *tree, const coo *t, const int64_t *entries, int threads)
{
    int32_t **upper = ARENA_NEW(scratch, int32_t *, t->order), **lower = ARENA_NEW(scratch, int32_t *, t->order);
    for (int level = 0; level < t->order; level++) {
        tree->index[level] = take(a, tree, level < tree->cut ? tree->fibre_count : t->count, sizeof(int32_t));
        (level < tree->cut ? upper : lower)[(tree->lead + level) % t->order] = tree->index[level];
    }
    tree->values = t->values ? take(a, tree, t->count, sizeof *tree->values) : NULL;
    const coo_records records = coo_records_pack(scratch, t, threads);
    coo_records_unpack(&records, entries, tree->starts, tree->fibre_count, upper, NULL, threads);
    coo_records_unpack(&records, entries, NULL, t->count, lower, tree->values, threads);
}

csf_tree csf_tree_build(arena *a, arena *scratch, const coo *t, int lead, int cut, int threads)
{
    csf_tree tree = {.order = t->order, .lead = lead, .cut = cut, .entry_count = t->count};
    int *modes = ARENA_NEW(scratch, int, t->order);
    for (int level = 0; level < t->order; level++)
        modes[level] = (lead + level) % t->order;
    uint16_t *shared = PAGES_NEW(scratch, uint16_t, t->count);
    int64_t *entries = lead ? PAGES_NEW(scratch, int64_t, t->count) : NULL;
    if (entries) /* ties are already in the order of the modes before the lead */
        coo_sort(t, modes, (int)max64(t->order - lead, cut), entries, shared, threads);
    else
        mark_fibres(t, cut, shared, threads);
    find_starts(a, &tree, shared);
    tree.index = ARENA_NEW(a, int32_t *, t->order);
    if (entries)
        gather_levels(a, scratch, &tree, t, entries, threads);
    else
        share_levels(a, &tree, t);
    if (!t->values) {
        tree.origins = take(a, &tree, t->count, sizeof *tree.origins);
        for (int64_t at = 0; at < t->count; at++)
            tree.origins[at] = (int32_t)(entries ? entries[at] : at);
    }
    arena_free(scratch);
    return tree;
}
