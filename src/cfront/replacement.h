/* The C that takes the place of a span's loops. */
#ifndef CFRONT_REPLACEMENT_H
#define CFRONT_REPLACEMENT_H

#include "cfront/file.h"
#include "cfront/guard.h"

/* Declares the variables that the items' own code declares inside. */
void c_declare_inner(const c_printer *p, int first_item, int end_item);
/* If one call of a generic routine is all the span's work, that call; else NULL. It is made in the test before the
 * span, so that the original loops run where it declines. */
const char *c_sole_call(const c_printer *p, const c_span *span);
/* Runs the pieces, but for that call. A program is called by the name that it has among the file's routines. */
void c_write_span(const c_printer *p, const c_span *span, const c_file_plan *plan);

#endif
