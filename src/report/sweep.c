#include "report/sweep.h"

#include "base/integer.h"
#include "base/stop.h"
#include "report/answers.h"
#include "report/equal_nests.h"
#include "report/forms.h"
#include "report/json.h"
#include "report/nest_figures.h"
#include "report/program/fused.h"
#include "report/program/program_bound.h"
#include "report/sparse_bound.h"

/* `totals` may be NULL. */
static void add_levels(json_t *object, const char *key, level_list levels, const figures *found, const figures *totals)
{
    json_t *list = report_add(object, key, json_array());
    for (int l = 0; l < levels.count; l++) {
        json_t *level = report_add(list, NULL, json_object());
        report_add(level, "capacity_bytes", json_integer(levels.bytes[l]));
        report_add(level, "lower_bound_bytes", report_at_least(found[l].bound, found[l].real_bound));
        report_add(level, "traffic_bytes", report_at_most(found[l].traffic));
        if (totals)
            figures_add_totals(level, &totals[l], SCHEDULE_FOR_EACH_LEVEL);
    }
}

static level_list levels_after(level_list levels, int skipped)
{
    return (level_list){levels.count - skipped, levels.bytes + skipped, levels.names + skipped, levels.parts + skipped};
}

/* `equal` is NULL, or the sweep of a nest with the same figures for one pass. */
static bool sweep_nest(arena *a, const listing *list, int number, const settings *o, level_list all, bool skips_small,
                       const nest_sweep *equal, nest_sweep *s, hbltile_diag *diag)
{
    nest_model m;
    *s = equal ? *equal : (nest_sweep){.one_pass = ARENA_NEW(a, figures, all.count)};
    s->all_passes = ARENA_NEW(a, figures, all.count);
    if (!equal && !nest_model_make(a, list, number, list->nests[number], o, &m, diag))
        return false;

    for (;;) {
        const level_list levels = levels_after(all, s->skipped);
        if ((equal || nest_model_figures(&m, SCHEDULE_FOR_EACH_LEVEL, levels.count, levels.bytes, s->one_pass, diag)) &&
            figures_of_all_passes(a, list, number, o, SCHEDULE_FOR_EACH_LEVEL, levels.count, levels.bytes, s->one_pass,
                                  s->all_passes, diag))
            return true;
        if (!skips_small || diag->status != HBLTILE_INVALID || ++s->skipped == all.count)
            return false;
    }
}

static void add_to_total(figures *total, const figures *more)
{
    total->bound = saturating_add(total->bound, more->bound);
    total->traffic = saturating_add(total->traffic, more->traffic);
    total->real_bound += more->real_bound;
}

const nest_sweep *sweep_of_nests(arena *a, const listing *list, const settings *o, level_list levels, bool skips_small,
                                 hbltile_diag *diag)
{
    const int *first_equal = equal_nests_of(a, list, o);
    nest_sweep *sweeps = ARENA_NEW(a, nest_sweep, list->count);
    for (int i = 0; i < list->count; i++) {
        const nest_sweep *equal = first_equal[i] < i ? &sweeps[first_equal[i]] : NULL;
        if (!stop_check(diag))
            return NULL;
        if (!sweep_nest(a, list, i, o, levels, skips_small, equal, &sweeps[i], diag)) {
            listing_blame(list->nests[i], diag);
            return NULL;
        }
    }
    return sweeps;
}

void sweep_add(arena *a, const listing *list, const nest_sweep *sweeps, level_list levels, const char *key,
               json_t *root)
{
    figures *totals = ARENA_NEW(a, figures, levels.count);
    int most_skipped = 0;
    for (int i = 0; i < list->count; i++) {
        const nest_sweep *s = &sweeps[i];
        add_levels(json_array_get(json_object_get(root, "nests"), (size_t)i), key, levels_after(levels, s->skipped),
                   s->one_pass, passes_are_one(&list->passes[i]) ? NULL : s->all_passes);
        most_skipped = (int)max64(most_skipped, s->skipped);
        for (int l = s->skipped; l < levels.count; l++)
            add_to_total(&totals[l], &s->all_passes[l - s->skipped]);
    }

    if (list->count > 1 || (list->count == 1 && list->passes[0].most > 1))
        add_levels(root, "unfused_totals", levels_after(levels, most_skipped), totals + most_skipped, NULL);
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
        listing_add_entry(a, &list, i, nests);
    }
    listing_add_omissions(&list, root);

    const nest_sweep *sweeps = sweep_of_nests(a, &list, o, levels, false, diag);
    if (!sweeps)
        return false;
    sweep_add(a, &list, sweeps, levels, "levels", root);

    program_bounds whole;
    return program_bounds_of(a, p, o, &whole, diag) && program_bounds_add(&whole, o, levels, "levels", root, diag) &&
           fused_add(fused_program_of(a, p, o, &list), levels, sweeps, "levels", root, diag);
}
