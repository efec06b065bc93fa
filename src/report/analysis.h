/* The work of `bound` and `tile`, for answers that add to theirs. */
#ifndef REPORT_ANALYSIS_H
#define REPORT_ANALYSIS_H

#include "report/levels.h"
#include "report/listing.h"

#include <jansson.h>

/* The nests and the fast memories that the options ask about. */
bool analysis_subject(arena *a, const program_forms *p, const settings *o, listing *list, level_list *levels,
                      hbltile_diag *diag);
/* Whether `tile` shows the kernels that run even without "optimized". It does not for a C file. */
bool analysis_tile_shows_kernels(const settings *o);
/* Adds "nests", with an entry for each of the list. */
bool analysis_write(arena *a, const program_forms *p, const settings *o, listing list, level_list levels, bool tiles,
                    json_t *root, hbltile_diag *diag);

#endif
