/* What the parser and the printer must agree on: where a sum may go unwritten. */
#ifndef LANG_NOTATION_H
#define LANG_NOTATION_H

#include "loopnest/nest.h"

/* How the indices occur in a part of a term. */
typedef struct {
    loop_set used;
    loop_set paired;    /* in two factors of some product, which is how a contraction looks */
    loop_set ambiguous; /* paired, and confined to a place where a sum differs from one around the whole part */
} occurrences;

/* Of an operation, from those of its operands. */
occurrences notation_occurrences(const expr *operation, occurrences left, occurrences right);

#endif
