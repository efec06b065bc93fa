/* Where the text of a device's kernels differs from C. With prelude.h it compiles as CUDA and as OpenCL C. */
#ifndef CODEGEN_DEVICE_DIALECT_H
#define CODEGEN_DEVICE_DIALECT_H

#include "codegen/c/printer.h"

/* These come before the helpers of C. The last has no key. */
extern const helper device_helpers[];

/* NULL where C's serves. */
const char *device_template(const printer *p, const template_use *use);
/* What goes before the name of the type; and that name, or NULL where C's serves. */
const char *device_space(form_type type);
const char *device_type(const form_module *m, form_type type);

#endif
