/* Finds the scops of a file's functions. */
#ifndef CFRONT_SCOP_REGIONS_H
#define CFRONT_SCOP_REGIONS_H

#include "cfront/scop/scop.h"

typedef struct {
    scop scop;
    const c_function *function; /* as it is written */
    int begin, end;             /* the bytes between the statements before and after it */
    bool may_be_skipped;        /* by a run of its function */
    /* Only of a loop that is read for its bound alone. */
    hbltile_diag obstacle; /* to replacing it */
    scop *first_pass;      /* NULL unless it may end early */
} found_scop;

typedef struct {
    isl_ctx *isl;
    int count, note_count;
    found_scop *scops;   /* in the order of the file */
    hbltile_diag *notes; /* on loops outside the subset, where no pragma asks for them */
} scop_list;

/* With `keeps_arrays`, none is split into its time levels. Fails if there is none. The list is to be released either
 * way. */
bool c_find_scops(arena *a, const c_tree *tree, const bindings *given, bool keeps_arrays, scop_list *list,
                  hbltile_diag *diag);
/* Fails if isl has given up since the list was made, for then nothing that it said can be trusted. */
bool c_scops_are_sound(const scop_list *list, hbltile_diag *diag);
void c_release_scops(scop_list *list);

#endif
