/* Writes a sparse kernel as C. It does not depend on the patterns, nor on how many entries they have. */
#ifndef EXEC_SPARSE_CODE_H
#define EXEC_SPARSE_CODE_H

#include "codegen/kernel_c.h"
#include "exec/sparse/form.h"

/* Adds a kernel_function that runs on its caller's thread, and whose workspace is a sparse_walk. */
void sparse_code_write(c_file *file, const sparse_form *f, int vector_bytes, const char *name);

#endif
