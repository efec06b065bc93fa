/* Size-generic kernels in an emitted file. */
#ifndef EXEC_EMIT_EMIT_FAMILY_H
#define EXEC_EMIT_EMIT_FAMILY_H

#include "codegen/c/print.h"
#include "tiler/kernel/size_classes.h"

/* Adds the kernels, and a `struct hbl_family` of this name that describes them to runtime_generic.h. `written` has the
 * names of the kernels that the file has already, which are not written again. */
void emit_family(c_file *file, const kernel_family *f, const char *name, table *written);

#endif
