/* `bound`, and `tile`, which adds schedules to it. */
#include "report/analysis.h"

#include "base/integer.h"
#include "base/stop.h"
#include "lang/print.h"
#include "loopnest/counting/count.h"
#include "loopnest/support.h"
#include "report/answers.h"
#include "report/c_file.h"
#include "report/equal_nests.h"
#include "report/forms.h"
#include "report/kernel_tiles.h"
#include "report/nest_figures.h"
#include "report/picture.h"
#include "report/program/groups.h"
#include "report/ranks.h"
#include "report/sparse_bound.h"
#include "tiler/own_schedule.h"
#include "tiler/schedule_text.h"
#include "tiler/search.h"
#include "tiler/simulate.h"
#include "tiler/stream.h"

#include <float.h>
#include <math.h>

enum { USUAL_LINE_BYTES = 64, USUAL_WAYS = 8 };

/* What nests that differ only in their names share. */
typedef struct {
    schedule best;
    traffic *moved; /* for each level; NULL until the search has run */
} searched_nest;

/* One nest's entry in the making. */
typedef struct {
    arena *arena;
    const settings *options;
    bool worded; /* it gets "text" */
    const nest *nest;
    const c_nest *in_c; /* NULL unless it is a C statement as written */
    level_list levels;
    nest_model model;
    figures *found, *totals; /* for each level: of one pass, and of all */
    searched_nest *searched;
} entry;

static void add_exponent(const entry *e, hbl_analysis *analysis, json_t *object)
{
    const hbl_exponent *x = hbl_analysis_exponent(analysis);
    if (e->worded)
        report_add_text(object, "inequality", x->inequality);
    if (e->options->explain)
        report_add_text(object, "proof", hbl_explain_exponent(analysis));
    if (!x->bounded) {
        report_add(object, "exponent", json_null());
        report_add(object, "weights", json_null());
        report_add(object, "subgroups", json_null());
        return;
    }
    report_add(object, "exponent", json_string(fraction_text(e->arena, x->exponent)));
    if (!x->exact)
        report_add(object, "exponent_at_least", json_string(fraction_text(e->arena, x->at_least)));
    report_add_fractions(e->arena, object, "weights", x->weights, e->nest->reference_count);
    json_t *subgroups = report_add(object, "subgroups", json_array());
    for (int h = 0; h < x->subgroup_count; h++) {
        json_t *subgroup = report_add(subgroups, NULL, json_object());
        report_add_basis(subgroup, "basis", &x->subgroups[h], e->nest);
        report_add(subgroup, "weight", json_string(fraction_text(e->arena, x->subgroups[h].weight)));
    }
}

static json_t *add_level(const entry *e, json_t *levels, int l)
{
    json_t *level = report_add(levels, NULL, json_pack("{sI}", "capacity_bytes", (json_int_t)e->levels.bytes[l]));
    if (e->worded)
        report_add_text(level, "name", e->levels.names[l]);
    return level;
}

static bool add_bounds(const entry *e, json_t *object, hbltile_diag *diag)
{
    static const char *const regimes[] = {
        [REGIME_COMPULSORY] = "compulsory", [REGIME_SHORT_LOOPS] = "short loops", [REGIME_CAPACITY] = "capacity"};
    json_t *levels = report_add(object, "levels", json_array());
    for (int l = 0; l < e->levels.count; l++) {
        hbl_bound bound;
        const char *proof = NULL;
        if (!nest_model_bound(&e->model, e->levels.bytes[l], &bound, e->options->explain ? &proof : NULL, diag))
            return false;
        e->found[l] = (figures){.bound = bound.bytes, .real_bound = bound.real_bytes};

        json_t *level = add_level(e, levels, l);
        report_add(level, "lower_bound_bytes", report_at_least(bound.bytes, bound.real_bytes));
        report_add(level, "regime", json_string(regimes[bound.regime]));
        report_add(level, "formula", json_string(bound.formula));
        if (bound.weakened)
            report_add(level, "weakened", json_true());
        if (e->worded) {
            report_add_text(level, "regime", bound.regime_text);
            report_add_text(level, "unit", bound.formula_in_bytes ? "bytes" : "elements");
        }
        if (proof)
            report_add_text(level, "proof", proof);
    }
    return true;
}

static void add_loops(const nest *n, const schedule *s, json_t *object)
{
    static const char *const roles[] = {
        [ROLE_THREADED] = "threaded", [ROLE_UNROLLED] = "unrolled", [ROLE_VECTOR] = "vector", [ROLE_BLOCKS] = "blocks"};
    json_t *loops = report_add(object, "loops", json_array());
    for (const schedule_loop *cut = s->loops; cut != s->loops + s->loop_count; cut++) {
        json_t *item = report_add(loops, NULL, json_object());
        json_t *along = report_add(item, "along", json_object());
        for (int l = 0; l < n->loop_count; l++)
            if (cut->along.coefficient[l])
                report_add(along, n->loops[l].name, json_integer(cut->along.coefficient[l]));
        if (cut->modulo)
            report_add(item, "modulo", json_integer(cut->modulo));
        report_add(item, "step", json_integer(cut->step));
        if (cut->role != ROLE_SERIAL)
            report_add(item, "role", json_string(roles[cut->role]));
    }
}

static void add_traffic(const traffic *moved, json_t *level)
{
    report_add(level, "traffic_bytes", report_at_most(moved->total_bytes));
    json_t *arrays = report_add(level, "arrays", json_object());
    for (int i = 0; i < moved->array_count; i++) {
        json_t *item = report_add(arrays, moved->arrays[i].array->name, json_object());
        report_add(item, "load_bytes", report_at_most(moved->arrays[i].load_bytes));
        report_add(item, "store_bytes", report_at_most(moved->arrays[i].store_bytes));
    }
}

static bool add_simulation(const entry *e, const schedule *s, json_t *levels, hbltile_diag *diag)
{
    const settings *o = e->options;
    const cache_shape shape = {o->line_bytes ? o->line_bytes : USUAL_LINE_BYTES, o->ways ? o->ways : USUAL_WAYS};
    traffic *ideal = ARENA_NEW(e->arena, traffic, e->levels.count);
    traffic *lru = ARENA_NEW(e->arena, traffic, e->levels.count);
    if (!simulate_schedule(e->arena, e->model.sums.wide, s, shape, e->levels.count, e->levels.bytes, ideal, lru, diag))
        return false;
    for (int l = 0; l < e->levels.count; l++)
        report_add(json_array_get(levels, (size_t)l), "simulated",
                   json_pack("{sI sI si si}", "ideal_bytes",
                             (json_int_t)nest_model_traffic(&e->model, &ideal[l]).total_bytes, "lru_bytes",
                             (json_int_t)lru[l].total_bytes, "line_bytes", shape.line_bytes, "ways", shape.ways));
    return true;
}

/* The object has its levels already. `moved` is the traffic of the nest with wide partial sums. */
static bool add_schedule(const entry *e, const schedule *s, const traffic *moved, json_t *object, hbltile_diag *diag)
{
    json_t *levels = json_object_get(object, "levels");
    for (int l = 0; l < e->levels.count; l++) {
        const traffic settled = nest_model_traffic(&e->model, &moved[l]);
        add_traffic(&settled, json_array_get(levels, (size_t)l));
    }
    add_loops(e->nest, s, object);
    if (e->worded) {
        text code = {.arena = e->arena};
        schedule_text(&code, e->nest, s, e->levels.count, moved, e->levels.names);
        report_add_text(object, "loops", text_string(&code));
    }
    if (e->options->pictures)
        picture_add(e->arena, e->model.sums.wide, s, moved, levels);
    return !e->options->simulate || add_simulation(e, s, levels, diag);
}

static bool add_scored_schedule(const entry *e, const schedule *s, json_t *object, hbltile_diag *diag)
{
    traffic *moved = ARENA_NEW(e->arena, traffic, e->levels.count);
    return traffic_of_schedule(e->arena, e->model.sums.wide, s, &e->model.rules, e->levels.count, e->levels.bytes,
                               moved, diag) &&
           add_schedule(e, s, moved, object, diag);
}

static bool add_best_schedule(const entry *e, json_t *object, hbltile_diag *diag)
{
    searched_nest *s = e->searched;
    if (!s->moved) {
        s->moved = ARENA_NEW(e->arena, traffic, e->levels.count);
        if (!c_nest_schedule(e->arena, e->model.sums.wide, e->in_c, &e->model.rules, e->levels.count, e->levels.bytes,
                             &s->best, s->moved, diag))
            return false;
    }

    const array *arrays[NEST_MAX_REFERENCES];
    int place[NEST_MAX_REFERENCES];
    nest_arrays(e->model.sums.wide, arrays, place);
    for (traffic *level = s->moved; level != s->moved + e->levels.count; level++)
        for (int k = 0; k < level->array_count; k++)
            level->arrays[k].array = arrays[k];
    return add_schedule(e, &s->best, s->moved, object, diag);
}

static bool add_given_schedule(const entry *e, json_t *object, hbltile_diag *diag)
{
    schedule own;
    if (!own_schedule_parse(e->arena, e->nest, e->options->tile, e->options->order, &e->model.rules, &own, diag))
        return false;
    json_t *given = report_add(object, "given", json_object());
    json_t *levels = report_add(given, "levels", json_array());
    for (int l = 0; l < e->levels.count; l++)
        add_level(e, levels, l);
    return add_scored_schedule(e, &own, given, diag);
}

static json_t *iterations_of(const nest *n, int64_t runs)
{
    const tally each = count_iterations(n);
    return report_at_least(saturating_mul(each.low, runs), (double)fminl(each.at_least * runs, DBL_MAX));
}

static bool add_bound_entry(const entry *e, json_t *object, hbltile_diag *diag)
{
    const nest *n = e->nest;
    report_add_indices(object, n);
    json_t *extents = report_add(object, "extents", json_array());
    for (int l = 0; l < n->loop_count; l++)
        report_add(extents, NULL, json_integer(n->loops[l].extent));
    report_add(object, "iterations", iterations_of(n, 1));
    if (e->model.sums.extra_bytes)
        report_add(object, "accumulator",
                   json_string(dtype_name(e->model.sums.wide->references[0].value->array->type)));
    if (e->worded)
        report_add_text(object, "statement", e->in_c ? e->in_c->statement : print_nest(e->arena, n));
    if (e->in_c) {
        report_add(object, "region", json_integer(e->in_c->region));
        report_add(object, "tiled", json_boolean(e->in_c->is_tiled));
    }
    add_exponent(e, e->model.analysis, object);
    return add_bounds(e, object, diag) &&
           ranks_add(e->arena, e->model.sums.wide, e->model.analysis, e->options, object, diag);
}

/* The schedule is the one that runs if the list has that, else the search's. */
static bool add_tile_entry(const entry *e, const listing *list, int number, json_t *object, hbltile_diag *diag)
{
    const schedule *runs = list->schedules ? &list->schedules[number] : NULL;
    if (runs)
        report_add(object, "runs", json_true());
    if (runs && list->kernels[number])
        kernel_tiles_add(list->kernels[number], object);

    return (runs ? add_scored_schedule(e, runs, object, diag) : add_best_schedule(e, object, diag)) &&
           (!settings_give_schedule(e->options) || add_given_schedule(e, object, diag));
}

/* The sums over the passes of a nest in a block. The entry has all its other figures already. */
static bool add_totals(const entry *e, const listing *list, int number, schedule_choice choice, json_t *object,
                       hbltile_diag *diag)
{
    json_t *levels = json_object_get(object, "levels");
    for (int l = 0; l < e->levels.count; l++) {
        const json_t *moved = json_object_get(json_array_get(levels, (size_t)l), "traffic_bytes");
        e->found[l].traffic = json_is_integer(moved) ? json_integer_value(moved) : INT64_MAX;
        e->totals[l] = e->found[l];
    }

    const nest_passes *passes = &list->passes[number];
    if (passes_are_one(passes))
        return true;

    const pass_sum sum = passes_summed(e->arena, passes, e->nest);
    report_add(object, "total_iterations", sum.nest ? iterations_of(sum.nest, sum.most) : json_null());
    if (!figures_of_all_passes(e->arena, list, number, e->options, choice, e->levels.count, e->levels.bytes, e->found,
                               e->totals, diag))
        return false;
    for (int l = 0; l < e->levels.count; l++)
        figures_add_totals(json_array_get(levels, (size_t)l), &e->totals[l], choice);
    return true;
}

static bool add_dense_entry(entry *e, const listing *list, int number, bool tiles, json_t *object, hbltile_diag *diag)
{
    if (!nest_model_make(e->arena, list, number, e->nest, e->options, &e->model, diag))
        return false;

    /* One iteration of a wide stencil may not fit in the registers. */
    if (e->options->cache.count == 0)
        e->levels = levels_from(e->levels, nest_model_least_capacity(&e->model));
    e->found = ARENA_NEW(e->arena, figures, e->levels.count);
    e->totals = ARENA_NEW(e->arena, figures, e->levels.count);

    /* A leaf runs on its group's tiles and buffers, so it has no traffic of its own. */
    if (tiles && list->schedules && list->group_of[number] >= 0) {
        report_add(object, "group", json_integer(list->group_of[number]));
        tiles = false;
    }

    return add_bound_entry(e, object, diag) && (!tiles || add_tile_entry(e, list, number, object, diag)) &&
           add_totals(e, list, number, tiles ? SCHEDULE_FOR_ALL_LEVELS : SCHEDULE_NONE, object, diag);
}

bool analysis_subject(arena *a, const program_forms *p, const settings *o, listing *list, level_list *levels,
                      hbltile_diag *diag)
{
    if (o->cache.count)
        return levels_given(a, &o->cache, p->default_type, levels, diag) && listing_of_statements(a, p, o, list, diag);
    machine m;
    if (!forms_machine(a, o, &m, diag))
        return false;
    *levels = levels_of_machine(a, &m);
    return o->optimized ? listing_of_kernels(a, p, o, &m, list, diag) : listing_of_statements(a, p, o, list, diag);
}

/* Whatever `tile` would refuse half-way through a long program. */
static bool check_tile_request(const listing *list, const level_list *levels, const settings *o, hbltile_diag *diag)
{
    if (levels->count > SEARCH_MAX_LEVELS)
        return DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, NOWHERE,
                         "tile plans for at most %d levels, not %d; sweep takes any number of capacities, each alone",
                         SEARCH_MAX_LEVELS, levels->count);
    if (list->schedules && (o->multiple_of || o->double_buffer || o->has_accumulator))
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE,
                         "without --cache, --optimized shows the schedules that run, which --multiple-of, "
                         "--double-buffer and --accumulator do not change; add --cache, or leave out --optimized");
    for (int i = 0; o->simulate && i < list->count; i++)
        if (!sparse_bound_refuse(list->nests[i], "--simulate", diag) || !simulate_check_size(list->nests[i], diag))
            return listing_blame(list->nests[i], diag);
    return listing_check_names(list, o, diag);
}

static void add_machine_text(const level_list *levels, json_t *root, arena *a)
{
    text lines = {.arena = a};
    for (int l = 0; l < levels->count; l++)
        text_line(&lines, "%-9s  M = %s", levels->names[l], levels->parts[l]);
    report_add_text(root, "machine", text_string(&lines));
}

static void add_running_groups(arena *a, const listing *list, json_t *root)
{
    json_t *groups = report_add(json_object_get(root, "program"), "groups", json_array());
    for (int g = 0; g < list->group_count; g++)
        report_add(report_add(groups, NULL, report_group(a, list->groups[g])), "runs", json_true());
}

bool analysis_write(arena *a, const program_forms *p, const settings *o, listing list, level_list levels, bool tiles,
                    whole_program *whole, json_t *root, hbltile_diag *diag)
{
    if (!ranks_check(&list, o, diag) || (tiles && !check_tile_request(&list, &levels, o, diag)))
        return false;
    const bool worded = o->describe || o->explain, own_machine = o->cache.count == 0;
    json_t *nests = report_add(root, "nests", json_array());
    nest_sweep *alone = ARENA_NEW(a, nest_sweep, list.count);
    searched_nest *searched = ARENA_NEW(a, searched_nest, list.count);
    const int *first_equal = equal_nests_of(a, &list, o);
    for (int i = 0; i < list.count; i++) {
        const nest *n = list.nests[i];
        if (!stop_check(diag))
            return false;
        entry e = {.arena = a,
                   .options = o,
                   .worded = worded,
                   .nest = n,
                   .in_c = list.in_c ? &list.in_c[i] : NULL,
                   .levels = levels,
                   .searched = &searched[first_equal[i]]};
        json_t *object = listing_add_entry(a, &list, i, nests);
        if (nest_is_sparse(n))
            sparse_bound_add(a, p, n, &e.levels, worded, object);
        else if (!add_dense_entry(&e, &list, i, tiles, object, diag))
            return listing_blame(n, diag);
        alone[i] = (nest_sweep){.one_pass = e.found, .all_passes = e.totals};
    }
    listing_add_omissions(&list, root);
    if (list.in_c)
        c_program_add_regions(p, root);
    if (worded && own_machine)
        add_machine_text(&levels, root, a);
    if (own_machine && settings_gpu(o))
        report_add_text(root, "gpu", settings_gpu(o)->name);

    whole->fused = tiles ? fused_program_of(a, p, o, &list) : NULL;
    if (!program_bounds_of(a, p, o, &whole->bounds, diag) ||
        !program_bounds_add(&whole->bounds, o, levels, "levels", root, diag))
        return false;
    if (tiles && list.schedules)
        add_running_groups(a, &list, root);
    return fused_add(whole->fused, levels, levels.count == 1 ? alone : NULL, "levels", root, diag);
}

bool report_bound(arena *a, const program_forms *p, const settings *o, json_t *root, hbltile_diag *diag)
{
    listing list;
    level_list levels;
    whole_program whole;
    return analysis_subject(a, p, o, &list, &levels, diag) &&
           analysis_write(a, p, o, list, levels, false, &whole, root, diag);
}

bool analysis_tile_shows_kernels(const settings *o)
{
    const bool for_ideal_memory =
        o->cache.count || o->multiple_of || o->double_buffer || o->has_accumulator || settings_give_schedule(o);
    return !for_ideal_memory && !o->ranks && !o->grid;
}

bool report_tile(arena *a, const program_forms *p, const settings *o, json_t *root, hbltile_diag *diag)
{
    listing list;
    level_list levels;
    whole_program whole;

    /* A program that has no kernels, or whose default type is an accelerator's, is analysed as it was written. */
    settings running = *o;
    running.optimized = true;
    hbltile_diag refusal;
    if (!o->optimized && !p->c && dtype_is_plain(p->default_type) && analysis_tile_shows_kernels(o) &&
        analysis_subject(a, p, &running, &list, &levels, &refusal))
        return analysis_write(a, p, &running, list, levels, true, &whole, root, diag);

    return analysis_subject(a, p, o, &list, &levels, diag) &&
           analysis_write(a, p, o, list, levels, true, &whole, root, diag);
}
