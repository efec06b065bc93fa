/* The C that takes the place of a span's loops. */
#ifndef LOOPNEST_C_REPLACEMENT_H
#define LOOPNEST_C_REPLACEMENT_H

#include "loopnest/c/file.h"
#include "loopnest/c/pieces.h"
#include "loopnest/c/print.h"

/* The C of the function that tells whether two ranges of bytes are apart, which c_guard calls. */
extern const char c_guard_helper[];

/* Whether all is as the span was planned for: the sizes, the types, the macros that are used from `begin` to `end`, and
 * arrays that do not overlap. */
const char *c_guard(const c_printer *p, const c_span *span, const c_tree *tree, int begin, int end);
/* Declares the variables that the items' own code declares inside. */
void c_declare_inner(const c_printer *p, int first_item, int end_item);
/* Runs the pieces. A program is called by the name that it has among the file's routines. */
void c_write_span(const c_printer *p, const c_span *span, const c_file_plan *plan);

#endif
