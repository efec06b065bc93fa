/* Calls of the file's functions, replaced by what they do. */
#ifndef CFRONT_READ_INLINE_H
#define CFRONT_READ_INLINE_H

#include "cfront/read/tree.h"

/* NULL if the project has no such function, or it is not worth reading. */
typedef const c_function *c_callee_reader(void *context, const char *name);

/* A call that only computes a number becomes an expression. A statement with any other becomes a block. A function
 * of another file is read only for a loop, so all its calls count as in one. */
void c_inline_calls(arena *a, c_function *f, c_callee_reader *read, void *context);

#endif
