/* Finds the functions that a function calls: in its file, in that file's headers, or in another file of the project. */
#ifndef CFRONT_READ_CALLEES_H
#define CFRONT_READ_CALLEES_H

#include "cfront/read/libclang_read.h"

/* The files that compile_commands.json lists beside the reader's. None is read until a loop calls for it. `given` has
 * only the user's own flags. */
struct c_project *c_project_start(const c_reader *first, const c_input *given);
void c_project_release(const struct c_project *p);

/* Inlines the function's calls, and finds the macros on which it then depends. Gives the definitions of those callees
 * that are in its own unit. */
cursor_list c_take_in_callees(const c_reader *r, CXCursor function, c_function *f);

#endif
