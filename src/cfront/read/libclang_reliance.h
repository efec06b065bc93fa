/* The macros on which the reading of a function depends. */
#ifndef CFRONT_READ_LIBCLANG_RELIANCE_H
#define CFRONT_READ_LIBCLANG_RELIANCE_H

#include "cfront/read/libclang_tokens.h"

/* A function as it was read, with the functions that were inlined into it. */
typedef struct {
    CXCursor function;
    cursor_list callees;
    bool is_borrowed; /* by another file, which can only test the macros that both start with */
} c_reading;

/* Fills in the function's macro states. */
void libclang_reliance(const c_unit *u, const cursor_list *top, file_list files, c_reading read, c_function *f);

#endif
