/* Measuring this machine: calibration of the time model, and tuning of a program's kernels. */
#include "dist/network.h"
#include "exec/compiler/cache_folder.h"
#include "exec/executor.h"
#include "report/answers.h"
#include "report/forms.h"
#include "report/json.h"
#include "tune/calibration.h"
#include "tune/tuner.h"

#define TUNING_SECONDS 10.0
#define CALIBRATION_SECONDS 30.0
#define NETWORK_SECONDS 3.0

typedef struct {
    json_t *kernels;
    double untuned, tuned;
} tuning_report;

static bool tune_program(arena *a, const program *runs, const machine *m, int threads, double seconds,
                         tuning_report *all, hbltile_diag *diag)
{
    program_plan plan;
    int count;
    tuner_result *results;
    if (!program_plan_make(a, runs, m, &(plan_options){.threads = threads}, &plan, diag) ||
        !executor_check_memory(a, runs, m, plan.temporary_bytes, diag) ||
        !tuner_run(a, &plan, seconds, &count, &results, diag))
        return false;
    for (const tuner_result *r = results; r != results + count; r++) {
        json_t *entry = report_add(all->kernels, NULL,
                                   json_pack("{ss si sI si}", "name", r->nest->name, "line", r->nest->at.line, "count",
                                             (json_int_t)r->uses, "candidates", r->candidates));
        report_add(entry, "untuned_seconds", r->candidates ? json_real(r->untuned_seconds) : json_null());
        report_add(entry, "tuned_seconds", r->candidates ? json_real(r->tuned_seconds) : json_null());
        all->untuned += (double)r->uses * r->untuned_seconds;
        all->tuned += (double)r->uses * r->tuned_seconds;
    }
    return true;
}

bool report_tuning(arena *a, const program_forms *p, const settings *o, json_t *root, hbltile_diag *diag)
{
    machine m;
    if (!calibration_machine(a, &m, diag) || !cache_folder_probe(a, CACHE_TUNING, diag))
        return false;
    int count;
    const program *const *programs = forms_all_to_run(a, p, o, &count, diag);
    const double seconds = o->tune_seconds > 0 ? o->tune_seconds : TUNING_SECONDS;
    tuning_report all = {.kernels = report_add(root, "kernels", json_array())};
    for (int k = 0; programs && k < count; k++)
        if (!tune_program(a, programs[k], &m, o->threads, seconds / count, &all, diag))
            return false;
    report_add(root, "untuned_over_tuned", all.tuned > 0 ? json_real(all.untuned / all.tuned) : json_null());
    return programs;
}

bool report_calibration(arena *a, const program_forms *p, const settings *o, json_t *root, hbltile_diag *diag)
{
    (void)p;
    machine m;
    calibration made;
    if (!machine_detect(&m, diag) || !cache_folder_probe(a, CACHE_TUNING, diag) ||
        !calibration_run(a, &m, o->threads ? o->threads : plan_default_threads(&m),
                         o->tune_seconds > 0 ? o->tune_seconds : CALIBRATION_SECONDS, &made, diag))
        return false;
    report_add(root, "samples", json_integer(made.sample_count));
    report_add(root, "default_error", json_real(made.default_error));
    report_add(root, "error", json_real(made.error));
    json_t *seconds = report_add(root, "seconds", json_object());
    for (work_kind kind = 0; kind < WORK_KINDS; kind++)
        report_add(seconds, work_names[kind], json_real(made.model.seconds[kind]));
    return true;
}

bool report_network(arena *a, const program_forms *p, const settings *o, json_t *root, hbltile_diag *diag)
{
    (void)p;
    comm *c = comm_world(diag);
    if (!c || !comm_enter(c, diag))
        return false;
    machine m;
    network fitted = {0};
    const bool ready = calibration_machine(a, &m, diag) && (c->rank > 0 || cache_folder_open(a, CACHE_TUNING, diag));
    const bool saved =
        comm_agree(c, ready, diag) &&
        network_calibrate(a, c, &m, o->tune_seconds > 0 ? o->tune_seconds : NETWORK_SECONDS, &fitted, diag);
    report_add(root, "ranks", json_integer(c->size));
    report_add(root, "seconds", network_terms(&fitted));
    return comm_leave(c, saved, diag);
}
