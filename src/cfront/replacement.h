/* The C that takes the place of a span's loops. */
#ifndef CFRONT_REPLACEMENT_H
#define CFRONT_REPLACEMENT_H

#include "cfront/file.h"
#include "cfront/guard.h"

/* Declares the variables that the items' own code declares inside. */
void c_declare_inner(const c_printer *p, int first_item, int end_item);
/* Runs the pieces. A program is called by the name that it has among the file's routines. */
void c_write_span(const c_printer *p, const c_span *span, const c_file_plan *plan);

#endif
