#include "report/c_file.h"

#include "cfront/compare.h"
#include "cfront/rewrite.h"
#include "lang/print_program.h"
#include "loopnest/counting/flops.h"
#include "report/answers.h"
#include "tune/calibration.h"
#include "tune/record.h"

#include <math.h>

static const double MAX_WORK_LEFT = 0.7;

bool c_program_refuse(const program_forms *p, hbltile_diag *diag)
{
    return !p->c || DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, NOWHERE,
                              "a C file can be analysed, shown, emitted and compared with its original; for more, use "
                              "the program that `show` gives");
}

static double points_of(arena *a, const program *p)
{
    const listing list = listing_of_program(a, p);
    double points = 0;
    for (int k = 0; k < list.count; k++)
        points += (double)list.repeats[k] * (double)nest_box_points(list.nests[k]);
    return points;
}

/* C updates its arrays in place, and the optimizer would give them copies; so it must save work to be heard. */
static const program *routine_to_run(arena *a, const program *written, const pipeline_options *passes,
                                     hbltile_diag *diag)
{
    if (passes->no_optimize)
        return written;
    const program *expanded = pipeline_run(a, written, 0, PASS_LAST_ON_READING, passes, diag);
    if (!expanded)
        return NULL;
    const program *optimized = pipeline_run(a, expanded, PASS_LAST_ON_READING + 1, PASS_LAST, passes, diag);
    return points_of(a, optimized) < MAX_WORK_LEFT * points_of(a, expanded) ? optimized : written;
}

const program *const *c_program_routines(arena *a, const program_forms *p, const settings *o, hbltile_diag *diag)
{
    if (settings_give_schedule(o)) {
        diag_set(diag, HBLTILE_UNSUPPORTED, NOWHERE, "a C file's loops cannot run on your own --tile or --order");
        return NULL;
    }
    const pipeline_options passes = forms_pipeline(a, p, o, TARGET_C_FILE);
    const program **runs = ARENA_NEW(a, const program *, p->c->routine_count);
    for (int k = 0; k < p->c->routine_count; k++) {
        runs[k] = routine_to_run(a, p->c->routines[k].program, &passes, diag);
        if (!runs[k])
            return NULL;
    }
    return runs;
}

static const char *routines_text(arena *a, const program_forms *p, const c_file_plan *file, const settings *o,
                                 machine *m, hbltile_diag *diag)
{
    const program *const *runs = c_program_routines(a, p, o, diag);
    if (!runs || !calibration_machine(a, m, diag))
        return NULL;
    return c_rewrite_routines(a, file, runs, m, &(plan_options){.threads = o->threads, .choose = record_choose}, diag);
}

const char *c_program_emit(arena *a, const program_forms *p, const settings *o, hbltile_diag *diag)
{
    machine m;
    if (o->name) {
        diag_set(diag, HBLTILE_INVALID, NOWHERE, "a C file's functions keep their names; --name is for its adjoint");
        return NULL;
    }
    const c_file_plan *file = c_file_generalize(a, p->c);
    const char *routines = routines_text(a, p, file, o, &m, diag);
    return routines ? c_rewrite_file(a, file, routines) : NULL;
}

json_t *c_program_add_regions(const program_forms *p, json_t *root)
{
    json_t *regions = report_add(root, "regions", json_array());
    for (const c_region *r = p->c->regions; r < p->c->regions + p->c->region_count; r++) {
        json_t *region = report_add(regions, NULL,
                                    json_pack("{ss si si sb}", "function", r->function, "line", r->at.line, "last_line",
                                              r->last_line, "replaced", r->tuned != NULL));
        json_t *sizes = report_add(region, "sizes", json_object());
        for (const size_binding *size = r->sizes; size < r->sizes + r->size_count; size++)
            report_add(sizes, size->name, json_integer(size->integer));
    }
    return regions;
}

static double flops_of_region(arena *a, const c_region *r)
{
    return r->program ? flops_of_program(a, r->program) : 0;
}

/* The passes work on the routines, which are the parts of the regions that become kernels. */
static bool show_routines(arena *a, const program_forms *p, const settings *o, json_t *root, hbltile_diag *diag)
{
    const pipeline_options passes = forms_pipeline(a, p, o, TARGET_C_FILE);
    text all = {.arena = a};
    double flops = 0;
    for (const c_routine *r = p->c->routines; r != p->c->routines + p->c->routine_count; r++) {
        const program *shown = pipeline_run(a, r->program, 0, o->last_pass, &passes, diag);
        if (!shown)
            return false;
        text_add(&all, "%s# %s\n%s", all.length ? "\n" : "", r->name, print_program(a, shown));
        flops += flops_of_program(a, shown);
    }

    report_add(root, "program", json_string(text_string(&all)));
    report_add(root, "flops", report_flops(flops));
    return true;
}

bool c_program_show(arena *a, const program_forms *p, const settings *o, json_t *root, hbltile_diag *diag)
{
    if (o->dot)
        return c_program_refuse(p, diag);
    if (o->stops_early)
        return show_routines(a, p, o, root, diag);

    text all = {.arena = a};
    double flops = 0;
    json_t *regions = c_program_add_regions(p, root);
    for (const c_region *r = p->c->regions; r < p->c->regions + p->c->region_count; r++) {
        text_add(&all, "%s# %s, lines %d to %d\n%s", all.length ? "\n" : "", r->function, r->at.line, r->last_line,
                 r->echo);
        report_add(json_array_get(regions, (size_t)(r - p->c->regions)), "program", json_string(r->echo));
        flops += flops_of_region(a, r);
    }
    report_add(root, "program", json_string(text_string(&all)));
    report_add(root, "flops", report_flops(flops));
    return true;
}

static void add_times(json_t *object, double original, double tuned, double error)
{
    report_add(object, "seconds", json_real(tuned));
    report_add(object, "original_seconds", json_real(original));
    report_add(object, "error", json_real(error));
}

bool report_comparison(arena *a, const program_forms *p, const settings *o, json_t *root, hbltile_diag *diag)
{
    if (!p->c)
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "only a C file has an original to compare with");
    machine m;
    c_comparison *found = ARENA_NEW(a, c_comparison, p->c->region_count), all = {0};
    const char *routines = routines_text(a, p, p->c, o, &m, diag);
    if (!routines ||
        !c_compare(a, p->c, routines, &m, o->threads ? o->threads : plan_default_threads(&m), o->repeat, found, diag))
        return false;
    double flops = 0;
    json_t *regions = c_program_add_regions(p, root);
    for (int r = 0; r < p->c->region_count; r++) {
        if (found[r].differing && isinf(found[r].error))
            return DIAG_FAIL(
                diag, HBLTILE_MISMATCH, p->c->regions[r].at,
                "on seeded numbers %s, an element of '%s' is finite in only one of the tuned loops and the original, "
                "as the root of a difference of reordered sums can be; do not use what `emit` makes of them",
                found[r].inputs, found[r].differing->name);
        if (found[r].differing)
            return DIAG_FAIL(diag, HBLTILE_MISMATCH, p->c->regions[r].at,
                             "on seeded numbers %s, the tuned loops and the original differ in '%s' by %.2g of its "
                             "largest element, which rounding does not explain; do not use what `emit` makes of them",
                             found[r].inputs, found[r].differing->name, found[r].error);
        add_times(json_array_get(regions, (size_t)r), found[r].original_seconds, found[r].tuned_seconds,
                  found[r].error);
        report_add(json_array_get(regions, (size_t)r), "timed", json_boolean(!p->c->regions[r].follows_data));
        if (found[r].unsteady)
            report_add(json_array_get(regions, (size_t)r), "not_compared", json_string(found[r].unsteady->name));
        all.original_seconds += found[r].original_seconds;
        all.tuned_seconds += found[r].tuned_seconds;
        all.error = fmax(all.error, found[r].error);
        flops += flops_of_region(a, &p->c->regions[r]);
    }
    add_times(root, all.original_seconds, all.tuned_seconds, all.error);
    report_add(root, "gflops", json_real(all.tuned_seconds > 0 ? 1e-9 * flops / all.tuned_seconds : 0));
    return true;
}
