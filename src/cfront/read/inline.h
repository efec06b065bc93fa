/* Calls of the file's small functions, replaced by what they return. */
#ifndef CFRONT_READ_INLINE_H
#define CFRONT_READ_INLINE_H

#include "cfront/read/tree.h"

/* NULL if the file has no such function, or it is not worth reading. */
typedef const c_function *c_callee_reader(void *context, const char *name);

/* Changes the calls in the function's loops. It takes those that only compute a number from their arguments. */
void c_inline_calls(arena *a, const c_function *f, c_callee_reader *read, void *context);

#endif
