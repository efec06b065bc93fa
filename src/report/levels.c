#include "report/levels.h"

#include "base/integer.h"
#include "base/text.h"

#include <inttypes.h>

/* Exact: "32 KiB", "1000 B". */
static const char *size_text(arena *a, int64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    size_t unit = 0;
    for (; bytes % 1024 == 0 && unit + 1 < sizeof units / sizeof *units; unit++)
        bytes /= 1024;
    return arena_format(a, "%" PRId64 " %s", bytes, units[unit]);
}

static int64_t capacity_bytes(capacity c, dtype word)
{
    return c.words ? c.amount * dtype_bytes(word) : c.amount;
}

bool levels_given(arena *a, const capacity_list *given, dtype word, level_list *levels, hbltile_diag *diag)
{
    *levels = (level_list){0};
    int64_t previous = 0;
    for (int r = 0; r < given->count; r++) {
        const int64_t first = capacity_bytes(given->ranges[r].first, word);
        const int64_t last = capacity_bytes(given->ranges[r].last, word);
        if (first <= previous || last < first)
            return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE,
                             "capacities are listed from the smallest up, but %s follows %s",
                             size_text(a, last < first ? last : first), size_text(a, last < first ? first : previous));
        for (int64_t bytes = first; bytes <= last; bytes *= 2)
            previous = *ARENA_PUSH(a, levels->bytes, levels->count) = bytes;
    }
    levels->names = ARENA_NEW(a, const char *, levels->count);
    levels->parts = ARENA_NEW(a, const char *, levels->count);
    for (int l = 0; l < levels->count; l++)
        levels->names[l] = size_text(a, levels->bytes[l]);
    return true;
}

static void add_part(text *parts, int64_t *total, int64_t copies, int64_t bytes, const char *name)
{
    if (*total)
        text_add(parts, " + ");
    if (copies > 1)
        text_add(parts, "%" PRId64 " × ", copies);
    text_add(parts, "%s %s", size_text(parts->arena, bytes), name);
    *total += copies * bytes;
}

level_list levels_of_machine(arena *a, const machine *m)
{
    const int count = 1 + m->cache_count;
    const level_list levels = {count, ARENA_NEW(a, int64_t, count), ARENA_NEW(a, const char *, count),
                               ARENA_NEW(a, const char *, count)};
    for (int l = 0; l < count; l++) {
        levels.names[l] = l ? arena_format(a, "L%d", l) : "registers";
        const int cores = l ? m->caches[l - 1].cores : 1;
        text parts = {.arena = a};
        for (int c = l - 1; c >= 0; c--)
            add_part(&parts, &levels.bytes[l], ceil_div(cores, m->caches[c].cores), m->caches[c].bytes,
                     levels.names[c + 1]);
        add_part(&parts, &levels.bytes[l], cores, (int64_t)m->vector.registers * m->vector.bytes, "of registers");
        levels.parts[l] = text_string(&parts);
    }
    return levels;
}

level_list levels_from(level_list levels, int64_t least_bytes)
{
    while (levels.count > 1 && levels.bytes[0] < least_bytes)
        levels = (level_list){levels.count - 1, levels.bytes + 1, levels.names + 1, levels.parts + 1};
    return levels;
}
