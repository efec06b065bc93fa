#include "tiler/own_schedule.h"

#include "base/integer.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_SIZES = 8, MAX_ITEMS = 4096 };

/* "name" or "name=size:size:..." */
typedef struct {
    const char *name;
    int size_count;
    int64_t sizes[MAX_SIZES];
} item;

typedef struct {
    int count;
    item *items;
} item_list;

static const char *skip_blanks(const char *at)
{
    return at + strspn(at, " \t\r\n");
}

static bool parse_sizes(const char *option, const char **at, item *it, hbltile_diag *diag)
{
    for (char separator = '='; **at == separator; separator = ':') {
        const char *digits = skip_blanks(*at + 1);
        char *end;
        errno = 0;
        int64_t size = strtoll(digits, &end, 10);
        *at = skip_blanks(end);
        if (!isdigit((unsigned char)*digits) || size < 1 || errno || !strchr(":,", **at))
            return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "%s: '%s' needs a whole number from 1 up, not '%.*s'",
                             option, it->name, (int)strcspn(digits, ":,"), digits);
        if (it->size_count == MAX_SIZES)
            return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "%s: '%s' has more than %d sizes", option, it->name,
                             MAX_SIZES);
        it->sizes[it->size_count++] = size;
    }
    return true;
}

static bool parse_list(arena *a, const char *option, const char *text, item_list *list, hbltile_diag *diag)
{
    *list = (item_list){0};
    for (const char *at = text; at; at = *at ? at + 1 : NULL) {
        at = skip_blanks(at);
        int length = (int)strcspn(at, "=:, \t\r\n");
        if (length == 0)
            return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "%s: an index's name is missing in '%s'", option, text);
        if (list->count == MAX_ITEMS)
            return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "%s lists more than %d names", option, MAX_ITEMS);
        item *it = ARENA_PUSH(a, list->items, list->count);
        it->name = arena_format(a, "%.*s", length, at);
        at = skip_blanks(at + length);
        if (!parse_sizes(option, &at, it, diag))
            return false;
        if (*at && *at != ',')
            return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "%s: expected a comma before '%s'", option, at);
    }
    return true;
}

/* A list in which each name stands once, with from 1 to `most` sizes. */
static bool parse_sized_list(arena *a, const char *option, const char *text, int most, item_list *list,
                             hbltile_diag *diag)
{
    if (!parse_list(a, option, text, list, diag))
        return false;
    for (int k = 0; k < list->count; k++) {
        const item *it = &list->items[k];
        if (it->size_count == 0 || it->size_count > most)
            return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "%s: give '%s' %s size, as in %s=16", option, it->name,
                             it->size_count ? "one" : "a", it->name);
        for (int before = 0; before < k; before++)
            if (strcmp(list->items[before].name, it->name) == 0)
                return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "%s names '%s' twice", option, it->name);
        for (int level = 1; level < it->size_count; level++)
            if (it->sizes[level] > it->sizes[level - 1])
                return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE,
                                 "%s: the sizes of '%s' go from the outermost in, so %" PRId64
                                 " cannot follow %" PRId64,
                                 option, it->name, it->sizes[level], it->sizes[level - 1]);
    }
    return true;
}

static int loop_named(const nest *n, const char *name)
{
    for (int l = 0; l < n->loop_count; l++)
        if (strcmp(n->loops[l].name, name) == 0)
            return l;
    return -1;
}

bool own_names_check(const char *option, const char *list, int nest_count, const nest *const *nests, hbltile_diag *diag)
{
    arena scratch = {0};
    item_list names;
    bool valid = parse_list(&scratch, option, list, &names, diag);
    for (int k = 0; k < names.count && valid; k++) {
        int holder = 0;
        while (holder < nest_count && loop_named(nests[holder], names.items[k].name) < 0)
            holder++;
        if (holder == nest_count)
            valid = DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "%s: the program has no index '%s'", option,
                              names.items[k].name);
    }
    arena_free(&scratch);
    return valid;
}

bool own_multiples_parse(const nest *n, const char *list, tile_rules *rules, hbltile_diag *diag)
{
    arena scratch = {0};
    item_list multiples;
    bool valid = parse_sized_list(&scratch, "--multiple-of", list, 1, &multiples, diag);
    memset(rules->multiple_of, 0, sizeof rules->multiple_of);
    for (int k = 0; k < multiples.count && valid; k++) {
        int l = loop_named(n, multiples.items[k].name);
        if (l >= 0)
            rules->multiple_of[l] = multiples.items[k].sizes[0];
    }
    arena_free(&scratch);
    return valid;
}

static bool set_grid(const nest *n, const item_list *parts, grid_request *request, hbltile_diag *diag)
{
    int64_t ranks = 1;
    bool has_all = true;
    for (const item *it = parts->items; it < parts->items + parts->count; it++) {
        const int l = loop_named(n, it->name);
        ranks = saturating_mul(ranks, it->sizes[0]);
        has_all = has_all && (l >= 0 || it->sizes[0] == 1);
        if (l >= 0 && it->sizes[0] > max64(n->loops[l].extent, 1))
            return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE,
                             "--grid: '%s' has %" PRId64 " values, too few for %" PRId64 " parts", it->name,
                             n->loops[l].extent, it->sizes[0]);
        if (l >= 0)
            request->given[l] = it->sizes[0];
    }
    if (ranks > GRID_MAX_RANKS)
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "--grid has more than %d ranks", GRID_MAX_RANKS);
    if (request->ranks && request->ranks != ranks)
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE,
                         "--grid: the parts multiply to %" PRId64 ", but there are %" PRId64 " ranks", ranks,
                         request->ranks);
    request->ranks = ranks;
    for (int l = 0; l < n->loop_count && has_all; l++)
        request->given[l] = max64(request->given[l], 1);
    return true;
}

bool own_grid_parse(const nest *n, const char *list, grid_request *request, hbltile_diag *diag)
{
    arena scratch = {0};
    item_list parts;
    memset(request->given, 0, sizeof request->given);
    const bool valid =
        !list || (parse_sized_list(&scratch, "--grid", list, 1, &parts, diag) && set_grid(n, &parts, request, diag));
    arena_free(&scratch);
    return valid;
}

/* One index's steps, the outermost first and 1 last. */
typedef struct {
    int count, placed;
    int64_t steps[MAX_SIZES + 1];
} step_list;

static bool steps_of_tiles(arena *a, const nest *n, const char *tiles, const tile_rules *rules, step_list *steps,
                           hbltile_diag *diag)
{
    item_list list;
    if (!parse_sized_list(a, "--tile", tiles, MAX_SIZES, &list, diag))
        return false;
    for (int k = 0; k < list.count; k++) {
        const item *it = &list.items[k];
        int l = loop_named(n, it->name);
        for (int level = 0; l >= 0 && level < it->size_count; level++) {
            int64_t size = it->sizes[level], multiple = rules ? max64(rules->multiple_of[l], 1) : 1;
            if (size < n->loops[l].extent && size % multiple != 0)
                return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE,
                                 "--tile %s=%" PRId64 " breaks --multiple-of %s=%" PRId64, it->name, size, it->name,
                                 multiple);
            steps[l].steps[steps[l].count++] = min64(size, max64(n->loops[l].extent, 1));
        }
    }
    for (int l = 0; l < n->loop_count; l++)
        steps[l].steps[steps[l].count++] = 1;
    return true;
}

static void place_loop(arena *a, schedule *own, step_list *steps, int l)
{
    step_list *of = &steps[l];
    int64_t step = of->steps[of->placed++];
    if (of->placed == 1 || step < of->steps[of->placed - 2])
        *ARENA_PUSH(a, own->loops, own->loop_count) = (schedule_loop){.along = affine_of_loop(l), .step = step};
    if (of->placed < of->count)
        own->leaf_depth = own->loop_count;
}

/* Band after band: the outermost tile loops first and the point loops last, each band in the given order. */
static void place_bands(arena *a, schedule *own, step_list *steps, const int *order, int count)
{
    for (int left = MAX_SIZES + 1; left > 0; left--)
        for (int k = 0; k < count; k++)
            if (steps[order[k]].count - steps[order[k]].placed == left)
                place_loop(a, own, steps, order[k]);
}

bool own_schedule_parse(arena *a, const nest *n, const char *tiles, const char *order, const tile_rules *rules,
                        schedule *own, hbltile_diag *diag)
{
    step_list steps[NEST_MAX_LOOPS] = {0};
    item_list names;
    if (!steps_of_tiles(a, n, tiles, rules, steps, diag) || !parse_list(a, "--order", order, &names, diag))
        return false;
    int mentions[NEST_MAX_LOOPS] = {0}, band[NEST_MAX_LOOPS], band_count = 0;
    bool spelled_out = false;
    for (int k = 0; k < names.count; k++) {
        const item *it = &names.items[k];
        if (it->size_count)
            return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE,
                             "--order takes names alone; give the size of '%s' to --tile", it->name);
        int l = loop_named(n, it->name);
        if (l >= 0 && ++mentions[l] > steps[l].count)
            return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "--order names '%s' more often than it has loops (%d)",
                             it->name, steps[l].count);
        if (l >= 0 && mentions[l] == 1)
            band[band_count++] = l;
        for (int before = 0; before < k && !spelled_out; before++)
            spelled_out = strcmp(names.items[before].name, it->name) == 0;
    }
    const int ordered = band_count;
    for (int l = 0; l < n->loop_count; l++)
        if (!mentions[l])
            band[band_count++] = l;
    *own = (schedule){0};
    for (int k = 0; k < names.count && spelled_out; k++)
        if (loop_named(n, names.items[k].name) >= 0)
            place_loop(a, own, steps, loop_named(n, names.items[k].name));
    place_bands(a, own, steps, band, band_count);
    if (!own->leaf_depth && ordered)
        own->leaf_depth = (int)min64(ordered, own->loop_count - 1);
    return true;
}
