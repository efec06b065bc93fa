#include "report/sweep.h"

#include "base/integer.h"
#include "base/stop.h"
#include "report/answers.h"
#include "report/c_file.h"
#include "report/forms.h"
#include "report/json.h"
#include "report/sparse_bound.h"
#include "tiler/search.h"

typedef struct {
    int64_t bound, traffic;
    double real_bound;
} figures;

static bool sweep_nest(arena *a, const nest *n, const c_nest *in_c, const settings *o, level_list levels,
                       figures *found, hbltile_diag *diag)
{
    hbl_analysis *analysis = hbl_analyse(a, n);
    for (int l = 0; l < levels.count; l++) {
        hbl_bound bound;
        if (!hbl_bound_at(analysis, levels.bytes[l], &bound, diag))
            return false;
        c_nest_settle_bound(in_c, &bound);
        found[l] = (figures){.bound = bound.bytes, .real_bound = bound.real_bytes};
    }
    tile_rules rules;
    schedule *best = ARENA_NEW(a, schedule, levels.count);
    traffic *moved = ARENA_NEW(a, traffic, levels.count);
    const bool keeps_order = in_c && in_c->ordered;
    if (!listing_rules(n, o, &rules, diag) ||
        (!keeps_order && !search_sweep(a, n, &rules, levels.count, levels.bytes, best, moved, diag)))
        return false;
    for (int l = 0; l < levels.count; l++) {
        if (keeps_order && !c_nest_schedule(a, n, in_c, &rules, 1, &levels.bytes[l], &best[l], &moved[l], diag))
            return false;
        found[l].traffic = moved[l].total_bytes;
    }
    return true;
}

static void add_levels(json_t *object, const char *key, level_list levels, const figures *found)
{
    json_t *list = report_add(object, key, json_array());
    for (int l = 0; l < levels.count; l++) {
        json_t *level = report_add(list, NULL, json_object());
        report_add(level, "capacity_bytes", json_integer(levels.bytes[l]));
        report_add(level, "lower_bound_bytes", report_at_least(found[l].bound, found[l].real_bound));
        report_add(level, "traffic_bytes", report_at_most(found[l].traffic));
    }
}

static level_list levels_after(level_list levels, int skipped)
{
    return (level_list){levels.count - skipped, levels.bytes + skipped, levels.names + skipped, levels.parts + skipped};
}

bool sweep_add(arena *a, const listing *list, const settings *o, level_list levels, bool skips_small, const char *key,
               json_t *root, hbltile_diag *diag)
{
    figures *found = ARENA_NEW(a, figures, levels.count), *totals = ARENA_NEW(a, figures, levels.count);
    int most_skipped = 0;
    for (int i = 0; i < list->count; i++) {
        if (!stop_check(diag))
            return false;
        int skipped = 0;
        while (!sweep_nest(a, list->nests[i], list->in_c ? &list->in_c[i] : NULL, o, levels_after(levels, skipped),
                           found + skipped, diag))
            if (!skips_small || diag->status != HBLTILE_INVALID || ++skipped == levels.count)
                return listing_blame(list->nests[i], diag);
        add_levels(json_array_get(json_object_get(root, "nests"), (size_t)i), key, levels_after(levels, skipped),
                   found + skipped);
        most_skipped = (int)max64(most_skipped, skipped);
        for (int l = skipped; l < levels.count; l++)
            totals[l] = (figures){saturating_add(totals[l].bound, saturating_mul(list->repeats[i], found[l].bound)),
                                  saturating_add(totals[l].traffic, saturating_mul(list->repeats[i], found[l].traffic)),
                                  totals[l].real_bound + (double)list->repeats[i] * found[l].real_bound};
    }
    if (list->count > 1)
        add_levels(root, "unfused_totals", levels_after(levels, most_skipped), totals + most_skipped);
    return true;
}

bool report_sweep(arena *a, const program_forms *p, const settings *o, json_t *root, hbltile_diag *diag)
{
    const capacity_list usual = {1, &(capacity_range){{.amount = 16 << 10}, {.amount = 4 << 20}}};
    listing list;
    level_list levels;
    if (!levels_given(a, o->cache.count ? &o->cache : &usual, p->default_type, &levels, diag) ||
        !listing_of_statements(a, p, o, &list, diag) || !listing_check_names(&list, o, diag))
        return false;
    json_t *nests = report_add(root, "nests", json_array());
    for (int i = 0; i < list.count; i++) {
        if (!sparse_bound_refuse(list.nests[i], "sweep", diag))
            return false;
        report_add_nest(nests, list.nests[i], list.repeats[i]);
    }
    return sweep_add(a, &list, o, levels, false, "levels", root, diag);
}
