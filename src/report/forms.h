/* A program as it was read, and the forms that are made of it to be analysed or run. The program handle holds one. */
#ifndef REPORT_FORMS_H
#define REPORT_FORMS_H

#include "cfront/file.h"
#include "opt/pipeline.h"
#include "report/settings.h"

typedef struct {
    const program *written;
    const program *expanded; /* without derivatives, and with the same inputs and outputs */
    const program *analysed; /* `written`, but with each `for` index as a loop of its nests, and none cut at a `!=` */
    const program *bounded;  /* `written`, but with the types of `analysed` */
    const c_file_plan *c;    /* NULL unless it is the loops of a C file */
    dtype default_type;
    bool is_ordered; /* it is a stage of a program, and has had the passes up to the algebra */
} program_forms;

/* The GPU that the settings describe, or else this machine. */
bool forms_machine(arena *a, const settings *o, machine *m, hbltile_diag *diag);
/* The passes that the settings call for. TARGET_RANKS takes their number from the settings. */
pipeline_options forms_pipeline(arena *a, const program_forms *p, const settings *o, pipeline_target target);
/* The first that `expanded` has not had. */
pass_id forms_first_pass(const program_forms *p);
/* The program as the pass `last` leaves it. Not for the loops of a C file. */
const program *forms_after(arena *a, const program_forms *p, const settings *o, pipeline_target target, pass_id last);
/* The program after all passes for one machine. */
const program *forms_to_run(arena *a, const program_forms *p, const settings *o);
/* That program alone, or of a C file those of its routines. NULL on failure. */
const program *const *forms_all_to_run(arena *a, const program_forms *p, const settings *o, int *count,
                                       hbltile_diag *diag);

/* What the user should be told if temporaries of this size break the limit of the settings; else NULL. */
const char *forms_memory_notice(arena *a, int64_t temporary_bytes, const settings *o);

#endif
