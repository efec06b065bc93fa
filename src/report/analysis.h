/* The work of `bound` and `tile`, for answers that add to theirs. */
#ifndef REPORT_ANALYSIS_H
#define REPORT_ANALYSIS_H

#include "report/levels.h"
#include "report/program/fused.h"
#include "report/program/program_bound.h"

#include <jansson.h>

/* The nests and the fast memories that the options ask about. */
bool analysis_subject(arena *a, const program_forms *p, const settings *o, listing *list, level_list *levels,
                      hbltile_diag *diag);
/* Whether `tile` shows the kernels that run even without "optimized". It does not for a C file. */
bool analysis_tile_shows_kernels(const settings *o);

/* What is known of the program as a whole, and serves further capacities too. */
typedef struct {
    program_bounds bounds;
    fused_program *fused; /* NULL if it has no fused schedule for an ideal memory */
} whole_program;

/* Adds "nests", with an entry for each of the list, and "program". */
bool analysis_write(arena *a, const program_forms *p, const settings *o, listing list, level_list levels, bool tiles,
                    whole_program *whole, json_t *root, hbltile_diag *diag);

#endif
