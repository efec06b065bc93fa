/* The optimized program, with its batches in slices and arrays recomputed as its memory calls for. */
#ifndef REPORT_FITTING_H
#define REPORT_FITTING_H

#include "report/forms.h"

/* Its temporaries together stay within the option "memory", or else within the machine's memory, if there is a way. */
const program *fitting_optimize(arena *a, const program_forms *p, const settings *o);
/* What the user should be told if temporaries of this size break the option's limit; else NULL. */
const char *fitting_notice(arena *a, int64_t temporary_bytes, const settings *o);

#endif
