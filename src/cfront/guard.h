/* The test that stands before a span's replacement. */
#ifndef CFRONT_GUARD_H
#define CFRONT_GUARD_H

#include "cfront/print.h"
#include "cfront/translate/pieces.h"

/* The C that guards need, at the start of the file. */
extern const char c_guard_helper[];

/* Whether all is as the span was planned for: its assumptions, the sizes, the types, the macros, and
 * arrays that do not overlap. */
const char *c_guard(const c_printer *p, const c_span *span);

/* The address of the first element that the loops reach. */
const char *c_first_element(const c_printer *p, const c_variable *v);
/* Of row pointers, as three arguments: the table, its rows, and the bytes of each. */
const char *c_rows_of(const c_printer *p, const c_variable *v);

#endif
