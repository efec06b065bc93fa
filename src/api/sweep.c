/* Each nest's bound and best traffic at many capacities, each judged alone. */
#include "api/c_program.h"
#include "api/levels.h"
#include "api/listing.h"
#include "api/program.h"
#include "api/report.h"
#include "api/sparse_bound.h"
#include "base/integer.h"
#include "base/stop.h"
#include "tiler/search.h"

typedef struct {
    int64_t bound, traffic;
    double real_bound;
} figures;

static bool sweep_nest(arena *a, const nest *n, const c_nest *in_c, const hbltile_options *o, const level_list *levels,
                       figures *found, hbltile_diag *diag)
{
    hbl_analysis *analysis = hbl_analyse(a, n);
    for (int l = 0; l < levels->count; l++) {
        hbl_bound bound;
        if (!hbl_bound_at(analysis, levels->bytes[l], &bound, diag))
            return false;
        c_nest_settle_bound(in_c, &bound);
        found[l] = (figures){.bound = bound.bytes, .real_bound = bound.real_bytes};
    }
    tile_rules rules;
    schedule *best = ARENA_NEW(a, schedule, levels->count);
    traffic *moved = ARENA_NEW(a, traffic, levels->count);
    const bool keeps_order = in_c && in_c->ordered;
    if (!listing_rules(n, o, &rules, diag) ||
        (!keeps_order && !search_sweep(a, n, &rules, levels->count, levels->bytes, best, moved, diag)))
        return false;
    for (int l = 0; l < levels->count; l++) {
        if (keeps_order && !c_nest_schedule(a, n, in_c, &rules, 1, &levels->bytes[l], &best[l], &moved[l], diag))
            return false;
        found[l].traffic = moved[l].total_bytes;
    }
    return true;
}

static void add_levels(json_t *object, const char *key, const level_list *levels, const figures *found)
{
    json_t *list = report_add(object, key, json_array());
    for (int l = 0; l < levels->count; l++) {
        json_t *level = report_add(list, NULL, json_object());
        report_add(level, "capacity_bytes", json_integer(levels->bytes[l]));
        report_add(level, "lower_bound_bytes", report_at_least(found[l].bound, found[l].real_bound));
        report_add(level, "traffic_bytes", report_at_most(found[l].traffic));
    }
}

static bool write_sweep(arena *a, const hbltile_program *p, const hbltile_options *o, json_t *root, hbltile_diag *diag)
{
    const capacity_list usual = {1, &(capacity_range){{.amount = 16 << 10}, {.amount = 4 << 20}}};
    listing list;
    level_list levels;
    if (!levels_given(a, o->cache.count ? &o->cache : &usual, p->default_type, &levels, diag) ||
        !listing_of_statements(a, p, o, &list, diag) || !listing_check_names(&list, o, diag))
        return false;
    json_t *nests = report_add(root, "nests", json_array());
    figures *found = ARENA_NEW(a, figures, levels.count), *totals = ARENA_NEW(a, figures, levels.count);
    for (int i = 0; i < list.count; i++) {
        if (!stop_check(diag) || !sparse_bound_refuse(list.nests[i], "sweep", diag))
            return false;
        if (!sweep_nest(a, list.nests[i], list.in_c ? &list.in_c[i] : NULL, o, &levels, found, diag))
            return listing_blame(list.nests[i], diag);
        add_levels(report_add_nest(nests, list.nests[i], list.repeats[i]), "levels", &levels, found);
        for (int l = 0; l < levels.count; l++)
            totals[l] = (figures){saturating_add(totals[l].bound, saturating_mul(list.repeats[i], found[l].bound)),
                                  saturating_add(totals[l].traffic, saturating_mul(list.repeats[i], found[l].traffic)),
                                  totals[l].real_bound + (double)list.repeats[i] * found[l].real_bound};
    }
    if (list.count > 1)
        add_levels(root, "unfused_totals", &levels, totals);
    return true;
}

hbltile_status hbltile_sweep(char **json, const hbltile_program *program, const hbltile_options *options,
                             hbltile_diag *diag)
{
    return report_make(json, write_sweep, program, options, diag);
}
