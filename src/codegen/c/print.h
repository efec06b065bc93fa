/* The printer of the kernel form as C, with the compiler's vector types, so that it is right on any target. */
#ifndef CODEGEN_C_PRINT_H
#define CODEGEN_C_PRINT_H

#include "base/text.h"
#include "codegen/form/form.h"
#include "loopnest/table.h"

/* A C file in the making: its includes and helpers, each written once, go before its functions.
 * Start from (c_file){.helpers.arena = a, .functions.arena = a}. */
typedef struct {
    text helpers, functions;
    table helper_names;
} c_file;

/* Adds the module's records and functions, all static. The names of their helpers start with `hbl_` or `HBL_`. */
void c_print(c_file *file, const form_module *m);
/* What that puts before a device's kernels; see device/prelude.h. */
void c_require_device_prelude(c_file *file);

const char *c_scalar_type(dtype type);
/* A C expression that is exactly this double. It may need <math.h>. */
const char *c_number(arena *a, double number);
/* A literal of c_scalar_type: what an element holds once the number is stored in it. */
const char *c_element(arena *a, dtype type, double number);

#endif
