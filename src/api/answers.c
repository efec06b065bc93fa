/* The entry points that answer in JSON. */
#include "report/answers.h"
#include "api/call.h"
#include "api/options.h"
#include "api/program.h"

typedef struct {
    report_writer *write;
    const program_forms *forms;
    const settings *settings;
} question;

static bool write_answer(arena *scratch, void *context, json_t *root, hbltile_diag *diag)
{
    const question *q = context;
    return q->write(scratch, q->forms, q->settings, root, diag);
}

static hbltile_status answer(char **json, report_writer *write, const hbltile_program *program,
                             const hbltile_options *options, hbltile_diag *diag)
{
    question q = {write, program ? &program->forms : NULL, &options_or_defaults(options)->settings};
    return api_call_for_json(json, write_answer, &q, diag);
}

hbltile_status hbltile_bound(char **json, const hbltile_program *program, const hbltile_options *options,
                             hbltile_diag *diag)
{
    return answer(json, report_bound, program, options, diag);
}

hbltile_status hbltile_tile(char **json, const hbltile_program *program, const hbltile_options *options,
                            hbltile_diag *diag)
{
    return answer(json, report_tile, program, options, diag);
}

hbltile_status hbltile_sweep(char **json, const hbltile_program *program, const hbltile_options *options,
                             hbltile_diag *diag)
{
    return answer(json, report_sweep, program, options, diag);
}

hbltile_status hbltile_report(char **json, const hbltile_program *program, const hbltile_options *options,
                              hbltile_diag *diag)
{
    return answer(json, report_overview, program, options, diag);
}

hbltile_status hbltile_polytope(char **json, const hbltile_program *program, const hbltile_options *options,
                                hbltile_diag *diag)
{
    return answer(json, report_polytope, program, options, diag);
}

hbltile_status hbltile_show(char **json, const hbltile_program *program, const hbltile_options *options,
                            hbltile_diag *diag)
{
    return answer(json, report_show, program, options, diag);
}

hbltile_status hbltile_compare(char **json, const hbltile_program *program, const hbltile_options *options,
                               hbltile_diag *diag)
{
    return answer(json, report_comparison, program, options, diag);
}

hbltile_status hbltile_tune(char **json, const hbltile_program *program, const hbltile_options *options,
                            hbltile_diag *diag)
{
    return answer(json, report_tuning, program, options, diag);
}

hbltile_status hbltile_calibrate(char **json, const hbltile_options *options, hbltile_diag *diag)
{
    return answer(json, options_or_defaults(options)->mpi ? report_network : report_calibration, NULL, options, diag);
}
