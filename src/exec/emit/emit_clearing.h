/* The code of a STEP_CLEAR. */
#ifndef EXEC_EMIT_EMIT_CLEARING_H
#define EXEC_EMIT_EMIT_CLEARING_H

#include "codegen/c/print.h"

/* Adds a static void function of the result's buffer that sets the elements which the nest's left side names to the
 * identity. */
void emit_clearing(c_file *file, const nest *n, int vector_bytes, const char *name);

#endif
