/* A program as it was read, and the forms that are made of it to be analysed or run. The program handle holds one. */
#ifndef REPORT_FORMS_H
#define REPORT_FORMS_H

#include "cfront/file.h"
#include "report/settings.h"

typedef struct {
    const program *written;
    const program *expanded; /* without derivatives, and with the same inputs and outputs */
    const program *analysed; /* `written`, but with each `for` at its middle pass, and no nest cut at a `!=` */
    const c_file_plan *c;    /* NULL unless it is the loops of a C file */
    dtype default_type;
} program_forms;

/* The expanded program, optimized unless the options say not to or give a schedule for it as it is. */
const program *program_to_run(arena *a, const program_forms *p, const settings *o);
/* The same for so many ranks, each with the memory of the options. */
const program *program_to_spread(arena *a, const program_forms *p, const settings *o, int ranks);
/* That program with its symmetric arrays packed, unless the options give a schedule for its loops as they are. */
const program *program_packed(arena *a, const program *runs, const settings *o);
/* That packed program alone, or of a C file those of its routines. NULL on failure. */
const program *const *programs_that_run(arena *a, const program_forms *p, const settings *o, int *count,
                                        hbltile_diag *diag);

#endif
