/* The optimized program, with its batches in slices and arrays recomputed as its memory calls for. */
#ifndef API_FITTING_H
#define API_FITTING_H

#include "api/program.h"

/* Its temporaries together stay within the option "memory", or else within the machine's memory, if there is a way. */
const program *fitting_optimize(arena *a, const hbltile_program *p, const hbltile_options *o);
/* What the user should be told if temporaries of this size break the option's limit; else NULL. */
const char *fitting_notice(arena *a, int64_t temporary_bytes, const hbltile_options *o);

#endif
