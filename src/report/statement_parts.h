/* One statement may become several nests: one for each inner sum, and one for each group of terms with the same loops.
 * What one of them hands to the next need never reach slow memory, so no bound may charge for it. */
#ifndef REPORT_STATEMENT_PARTS_H
#define REPORT_STATEMENT_PARTS_H

#include "loopnest/nest.h"

/* Zeroed, it is that of a nest that is a whole statement. */
typedef struct {
    int number, count;    /* from 1, among the statement's nests */
    bool hands_on;        /* a later part takes its result */
    bool is_continued;    /* a later part accumulates into its result */
    bool continues;       /* it accumulates into an earlier part's result */
    const bool *receives; /* for each reference: it reads an earlier part's result */
} statement_part;

/* One for each of the nests, which are in the program's order. */
statement_part *statement_parts_of(arena *a, const nest *const *nests, int count);

/* At least the bytes that the nest would save by not storing what it hands on, and not loading what it receives.
 * `n` has the references of the part's nest. */
int64_t statement_part_handed_bytes(const statement_part *part, const nest *n);
/* The names of those arrays, as "S, Y". */
const char *statement_part_handed_names(arena *a, const statement_part *part, const nest *n);

#endif
