/* The program handle, and the descriptions of arrays that the library hands out. */
#ifndef API_PROGRAM_H
#define API_PROGRAM_H

#include "cfront/file.h"
#include "lang/parse.h"

/* Every hbltile_array is the start of one of these. */
typedef struct {
    hbltile_array public;
    const array *array;
    uint32_t orthonormal_axes; /* of an input; see claims_orthonormal_axes */
} described_array;

struct hbltile_program {
    arena arena;
    const program *written;
    const program *expanded; /* without derivatives, and with the same inputs and outputs */
    const program *analysed; /* `written`, but with each `for` at its middle pass, and no nest cut at a `!=` */
    const c_file_plan *c;    /* NULL unless it is the loops of a C file */
    dtype default_type;
    described_array *inputs, *outputs;
};

/* The expanded program, optimized unless the options say not to or give a schedule for it as it is. */
const program *program_to_run(arena *a, const hbltile_program *p, const hbltile_options *o);
/* The same for so many ranks, each with the memory of the options. */
const program *program_to_spread(arena *a, const hbltile_program *p, const hbltile_options *o, int ranks);
/* That program with its symmetric arrays packed, unless the options give a schedule for its loops as they are. */
const program *program_packed(arena *a, const program *runs, const hbltile_options *o);
/* That packed program alone, or of a C file those of its routines. NULL on failure. */
const program *const *programs_that_run(arena *a, const hbltile_program *p, const hbltile_options *o, int *count,
                                        hbltile_diag *diag);

described_array array_described(const array *a);
const array *array_behind(const hbltile_array *description);
/* Refuses the storage types that are for analysis only. */
bool array_check_runnable(const array *a, hbltile_diag *diag);
/* Refuses a NULL where an input or an output needs data. */
bool program_check_buffers(const hbltile_program *p, const void *const *inputs, void *const *outputs,
                           hbltile_diag *diag);

#endif
