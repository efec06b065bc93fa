/* Which values of a program are sparse. A sum is sparse along the axes that its operands' patterns reach: if those are
 * all of the patterns' indices, or at least two. A program without sparse arrays comes back as it is. */
#ifndef OPT_STORAGE_STORAGE_H
#define OPT_STORAGE_STORAGE_H

#include "loopnest/program.h"

bool program_is_sparse(const program *p);
/* Fails, naming an array, if it is. */
bool storage_refuse(const program *p, const char *feature, hbltile_diag *diag);

/* For a program without derivatives, before the optimizer. The choice depends on no count of entries, and holds for the
 * outputs from then on. NULL on failure. */
const program *storage_choose(arena *a, const program *p, hbltile_diag *diag);

typedef struct {
    bool keeps_patterns; /* of all that storage_choose made sparse: a dense 0 would turn an infinite input into NaN */
    bool only_adds;      /* no sparse nest replaces elements of its base, since several ranks may add to one */
} settle_options;

/* For the program that is to run. Temporaries that are expected to fill up are dense, and a sparse array that is read
 * at every point gets a dense copy. */
const program *storage_settle(arena *a, const program *p, settle_options options);
/* Whether a value that is sparse in the chosen program has become dense in one that was made from it. */
bool storage_has_filled(const program *chosen, const program *settled);

#endif
