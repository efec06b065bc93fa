/* Lowers a sparse statement to the kernel form. It does not depend on the patterns, nor on how many entries they have.
 */
#ifndef EXEC_SPARSE_CODE_H
#define EXEC_SPARSE_CODE_H

#include "codegen/lower/lower.h"
#include "exec/sparse/form.h"

/* A module with a kernel_function that runs on its caller's thread, and whose workspace is a sparse_walk. */
const form_module *sparse_code_lower(arena *a, const sparse_form *f, int vector_bytes, const char *name);

#endif
