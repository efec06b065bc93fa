/* The C that tells whether a function is compiled with the macros that it was read with. */
#ifndef CFRONT_MACRO_GUARD_H
#define CFRONT_MACRO_GUARD_H

#include "cfront/read/tree.h"

/* For the start of the file, and for its end. */
const char *c_macro_guard_start(arena *a, const c_function *f);
const char *c_macro_guard_end(arena *a, const c_function *f);
/* For an `if` in the function. */
const char *c_macro_guard_call(arena *a, const c_function *f);
/* For an `#if` in the function. Without it the replacement might name a variable that is not there. */
const char *c_macro_guard_condition(arena *a, const c_function *f);

#endif
