/* Where in the file a span's replacement goes. */
#ifndef CFRONT_EDITS_H
#define CFRONT_EDITS_H

#include "cfront/replacement.h"
#include "cfront/scop/regions.h"

/* Adds an edit that wraps the span's own text, or a note that says why it cannot be wrapped. */
void c_add_edit(const found_scop *found, const c_span *span, c_file_plan *plan);

#endif
