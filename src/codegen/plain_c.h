/* Scalar C: the simple maps that the compiler vectorizes better than a register tile, and single operations. */
#ifndef CODEGEN_PLAIN_C_H
#define CODEGEN_PLAIN_C_H

#include "codegen/kernel_c.h"
#include "loopnest/arithmetic.h"

/* Adds a static kernel_function for a plain_is_short_stream or plain_is_mixed_map, in its plain_order. */
void plain_c_write(c_file *file, const nest *n, const schedule *order, const char *name);
thread_grid plain_c_grid(const nest *n, const schedule *order, int threads);

/* Adds a static void function of the result's buffer that sets the elements which the left side names to the identity.
 * There is at least one. */
void plain_c_write_clearing(c_file *file, const nest *n, const char *name);

/* Of any operation of the tape but a read, in which `t3` is operation 3 and `i2` is loop 2. */
const char *plain_c_operation(text *helpers, const nest *n, const tape *t, int o);
/* The condition on which no factor of the operation is padding, or NULL if its value does not depend on that. */
const char *plain_c_unmasked(arena *a, const nest *n, const tape *t, const padded_factors *padded);
/* A C expression that is exactly this double. */
const char *plain_c_number(arena *a, double number);
const char *plain_c_type(dtype type);

#endif
