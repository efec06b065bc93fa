/* Which arrays are complex. Statements are read as if each array had the type of its parts. Once all are known, an
 * array without a declared type becomes complex if any statement gives it a complex value, even a later one. */
#ifndef LANG_LOWER_COMPLEX_TYPES_H
#define LANG_LOWER_COMPLEX_TYPES_H

#include "lang/lower/scope.h"

/* After the last statement. It refuses what has no meaning for complex numbers. `by_default` says that inputs without a
 * type of their own are complex. */
bool complex_types_settle(scope *s, bool by_default);

#endif
