/* The test that stands before a span's replacement. */
#ifndef CFRONT_GUARD_H
#define CFRONT_GUARD_H

#include "cfront/print.h"
#include "cfront/translate/pieces.h"

/* The C that guards need, at the start of the file. */
extern const char c_guard_helper[];

/* Whether all is as the span was planned for: its assumptions, the sizes, the types, the macros, and
 * arrays that do not overlap. What depends on symbols is left to c_fits_routine. */
const char *c_guard(const c_printer *p, const c_span *span);
/* Whether the test concerns this variable, and whether it requires that these two of those do not overlap. */
bool c_is_guarded(const scop *s, const c_span *span, const c_variable *v);
bool c_must_be_apart(const scop *s, const c_span *span, const c_variable *v, const c_variable *w);

/* The address of the first element that the loops reach. */
const char *c_first_element(const c_printer *p, const c_variable *v);
/* Of row pointers, as three arguments: the table, its rows, and the bytes of each. */
const char *c_rows_of(const c_printer *p, const c_variable *v);

#endif
