/* Keeps a printed statement within the parser's limits. A body shares subexpressions, but its text must repeat them. */
#ifndef LANG_SCRIPT_PARTS_H
#define LANG_SCRIPT_PARTS_H

#include "lang/script.h"

/* Writes parts of a body that is too long as statements of their own, and returns a nest that reads them instead. The
 * nest reads holders, and its loops are sized. */
const nest *script_write_parts(script *s, const nest *n);

#endif
