#include "sparse/csf_tree.h"

#include "base/pages.h"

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

/* `entries` is NULL for the tensor's own order. */
static int32_t *gather_level(arena *a, csf_tree *tree, const int32_t *index, const int64_t *entries, bool upper,
                             int threads)
{
    const int64_t count = upper ? tree->fibre_count : tree->entry_count, *starts = tree->starts;
    int32_t *level = take(a, tree, count, sizeof *level);
#pragma omp parallel for schedule(static) num_threads(threads) if (count >= PARALLEL_ENTRIES)
    for (int64_t at = 0; at < count; at++) {
        const int64_t place = upper ? starts[at] : at;
        level[at] = index[entries ? entries[place] : place];
    }
    return level;
}

static void gather_values(arena *a, csf_tree *tree, const coo *t, const int64_t *entries, int threads)
{
    if (!t->values) {
        tree->origins = take(a, tree, t->count, sizeof *tree->origins);
        for (int64_t at = 0; at < t->count; at++)
            tree->origins[at] = (int32_t)(entries ? entries[at] : at);
    } else if (entries) {
        tree->values = take(a, tree, t->count, sizeof *tree->values);
#pragma omp parallel for schedule(static) num_threads(threads) if (t->count >= PARALLEL_ENTRIES)
        for (int64_t at = 0; at < t->count; at++)
            tree->values[at] = t->values[entries[at]];
    } else {
        tree->values = t->values;
    }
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
    for (int level = 0; level < t->order; level++) {
        int32_t *index = t->index[modes[level]];
        tree.index[level] =
            level < cut || entries ? gather_level(a, &tree, index, entries, level < cut, threads) : index;
    }
    gather_values(a, &tree, t, entries, threads);
    arena_free(scratch);
    return tree;
}
