/* The bound of a whole program, under the key "program". */
#ifndef REPORT_PROGRAM_BOUND_H
#define REPORT_PROGRAM_BOUND_H

#include "hbl/program_bound.h"
#include "report/forms.h"
#include "report/json.h"
#include "report/levels.h"

/* A program has one part, and a C file one for each region. Unknown code may run between those, so their bounds do not
 * add up. */
typedef struct {
    arena *arena;
    int count;
    struct bounded_part {
        hbl_program *any_run;
        hbl_program *all_passes; /* NULL, or the part if each block that can stop early runs to its end */
        bool may_be_skipped;     /* by some run, so that it does not bound the whole */
    } * parts;
    bool is_one_nest;
} program_bounds;

/* Of the program as it is written, or with "optimized" as it runs. */
bool program_bounds_of(arena *a, const program_forms *p, const settings *o, program_bounds *bounds, hbltile_diag *diag);
hbl_program_bound program_bounds_at(const program_bounds *bounds, int64_t capacity_bytes, bool explain);

/* Adds a list with an entry for each level to the root's "program", under this key. For "levels", it also gives the
 * ranks' bound if the settings have ranks, and the regions of a C file their own bounds if the root lists them. */
bool program_bounds_add(const program_bounds *bounds, const settings *o, level_list levels, const char *key,
                        json_t *root, hbltile_diag *diag);

#endif
