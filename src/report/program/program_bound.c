#include "report/program/program_bound.h"

#include "base/stop.h"
#include "report/accumulator.h"

#include <string.h>

static int sum_bytes_of(const void *options, const nest *n)
{
    const settings *o = options;
    return dtype_bytes(o->has_accumulator ? o->accumulator : accumulator_usual(n->references[0].value->array->type));
}

static void add_part(program_bounds *bounds, const access_program *accesses, const access_program *all_passes)
{
    const struct bounded_part part = {hbl_program_analyse(bounds->arena, accesses),
                                      all_passes ? hbl_program_analyse(bounds->arena, all_passes) : NULL, false};
    *ARENA_PUSH(bounds->arena, bounds->parts, bounds->count) = part;
}

bool program_bounds_of(arena *a, const program_forms *p, const settings *o, program_bounds *bounds, hbltile_diag *diag)
{
    *bounds = (program_bounds){.arena = a};
    if (p->c && !o->optimized) {
        for (int r = 0; r < p->c->region_count && stop_check(diag); r++) {
            add_part(bounds, &p->c->regions[r].accesses, p->c->regions[r].all_passes);
            bounds->parts[r].may_be_skipped = p->c->regions[r].may_be_skipped;
        }
        return bounds->count == p->c->region_count;
    }

    for (int r = 0; p->c && r < p->c->region_count; r++)
        if (p->c->regions[r].accesses.incomplete)
            return DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, p->c->regions[r].at,
                             "an array may have two names here, which kernels count apart; leave out --optimized");

    int count = 1;
    const program *written = NULL;
    const program *const *programs = &written;
    if (o->optimized)
        programs = forms_all_to_run(a, p, o, &count, diag);
    else if (!(written =
                   pipeline_run(a, p->bounded, 0, PASS_LAST, &(pipeline_options){.target = TARGET_ANALYSIS}, diag)))
        return false;

    for (int k = 0; programs && k < count; k++) {
        /* C says itself what a sum is held in. */
        access_options options = {.sum_bytes = p->c ? NULL : sum_bytes_of, .context = o};
        const access_program accesses = accesses_of_program(a, programs[k], &options);
        options.all_passes = accesses.stops_early && count == 1;
        const access_program longest = options.all_passes ? accesses_of_program(a, programs[k], &options) : accesses;
        add_part(bounds, &accesses, options.all_passes ? &longest : NULL);
        bounds->is_one_nest =
            count == 1 && programs[k]->body.count == 1 && programs[k]->body.statements->kind == STATEMENT_NEST;
    }
    return programs && stop_check(diag);
}

/* The highest bound among the parts. With `of_part`, it lists them all. */
static hbl_program_bound highest_at(const program_bounds *bounds, int64_t capacity_bytes, bool explain,
                                    hbl_program_bound *of_part)
{
    hbl_program_bound best = {.formula = "0"};
    for (int k = 0; k < bounds->count; k++) {
        const hbl_program_bound own = hbl_program_bound_at(bounds->parts[k].any_run, capacity_bytes, explain);
        best = !bounds->parts[k].may_be_skipped && (k == 0 || own.real_bytes > best.real_bytes) ? own : best;
        if (of_part)
            of_part[k] = own;
    }
    return best;
}

hbl_program_bound program_bounds_at(const program_bounds *bounds, int64_t capacity_bytes, bool explain)
{
    return highest_at(bounds, capacity_bytes, explain, NULL);
}

static json_t *bytes_of(const hbl_program_bound *bound)
{
    return report_at_least(bound->bytes, bound->real_bytes);
}

static json_t *add_level(json_t *list, int64_t capacity_bytes, const hbl_program_bound *bound)
{
    json_t *level = report_add(list, NULL, json_pack("{sI}", "capacity_bytes", (json_int_t)capacity_bytes));
    report_add(level, "lower_bound_bytes", bytes_of(bound));
    return level;
}

static void add_ranks(const program_bounds *bounds, const settings *o, json_t *whole)
{
    hbl_program_bound best = {0};
    for (int k = 0; k < bounds->count; k++) {
        const hbl_program_bound own = hbl_program_bound_on_ranks(bounds->parts[k].any_run, o->ranks, o->memory_bytes);
        best = !bounds->parts[k].may_be_skipped && (k == 0 || own.real_bytes > best.real_bytes) ? own : best;
    }
    json_t *parallel = report_add(whole, "parallel", json_pack("{si}", "ranks", o->ranks));
    report_add(parallel, "lower_bound_bytes", bytes_of(&best));
    if (best.weakened)
        report_add(parallel, "weakened", json_true());
}

static json_t *member_of(json_t *object, const char *key, json_t *(*make)(void))
{
    json_t *member = json_object_get(object, key);
    return member ? member : report_add(object, key, make());
}

/* The points of one nest could run core after core, so its bound for one core's memory holds for all of a GPU's
 * together. But what a statement hands to the next may wait in any core, so a program has all their memories. */
static int64_t pooled_bytes(const program_bounds *bounds, const settings *o, level_list levels, int l)
{
    const bool is_of_one_core = settings_gpu(o) && levels.parts[l] && l < levels.count - 1;
    return levels.bytes[l] * (is_of_one_core && !bounds->is_one_nest ? settings_gpu(o)->cores : 1);
}

bool program_bounds_add(const program_bounds *bounds, const settings *o, level_list levels, const char *key,
                        json_t *root, hbltile_diag *diag)
{
    const bool is_main = strcmp(key, "levels") == 0, worded = o->describe || o->explain;
    json_t *whole = member_of(root, "program", json_object), *list = report_add(whole, key, json_array());
    json_t *regions = is_main ? json_object_get(root, "regions") : NULL;
    hbl_program_bound *of_part = ARENA_NEW(bounds->arena, hbl_program_bound, bounds->count);
    for (int l = 0; l < levels.count; l++) {
        if (!stop_check(diag))
            return false;
        const int64_t held = pooled_bytes(bounds, o, levels, l);
        const hbl_program_bound bound = highest_at(bounds, held, is_main && o->explain, of_part);
        json_t *level = add_level(list, levels.bytes[l], &bound);
        if (held > levels.bytes[l])
            report_add(level, "pooled_bytes", json_integer(held));
        report_add(level, "formula", json_string(bound.formula));
        if (bound.weakened)
            report_add(level, "weakened", json_true());
        hbl_program_bound longest = bound;
        bool may_stop = false;
        for (int k = 0; k < bounds->count; k++) {
            hbl_program *all_passes = bounds->parts[k].all_passes;
            const hbl_program_bound own = all_passes ? hbl_program_bound_at(all_passes, held, false) : of_part[k];
            json_t *of_region = regions ? add_level(member_of(json_array_get(regions, (size_t)k), "levels", json_array),
                                                    levels.bytes[l], &of_part[k])
                                        : NULL;
            if (of_region && all_passes)
                report_add(of_region, "all_passes_lower_bound_bytes", bytes_of(&own));
            longest = own.real_bytes > longest.real_bytes ? own : longest;
            may_stop |= all_passes || bounds->parts[k].may_be_skipped;
        }
        if (may_stop)
            report_add(level, "all_passes_lower_bound_bytes", bytes_of(&longest));
        if (worded) {
            report_add_text(level, "name", levels.names[l]);
            report_add_text(level, "unit", bound.formula_in_bytes ? "bytes" : "elements");
        }
        if (bound.proof)
            report_add_text(level, "proof", bound.proof);
    }
    if (is_main && o->ranks)
        add_ranks(bounds, o, whole);
    return true;
}
