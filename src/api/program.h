/* The program handle, and the descriptions of arrays that the library hands out. */
#ifndef API_PROGRAM_H
#define API_PROGRAM_H

#include "report/forms.h"

/* Every hbltile_array is the start of one of these. */
typedef struct {
    hbltile_array public;
    const array *array;
    uint32_t orthonormal_axes; /* of an input; see claims_orthonormal_axes */
} described_array;

struct hbltile_program {
    arena arena;
    program_forms forms;
    described_array *inputs, *outputs;
};

described_array array_described(const array *a);
const array *array_behind(const hbltile_array *description);
/* Refuses all types but f32 and f64. */
bool array_check_runnable(const array *a, hbltile_diag *diag);
/* Refuses a NULL where an input or an output needs data. */
bool program_check_buffers(const hbltile_program *p, const void *const *inputs, void *const *outputs,
                           hbltile_diag *diag);

#endif
