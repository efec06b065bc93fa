/* The fused schedule of a whole program for an ideal memory, under the key "program". */
#ifndef REPORT_PROGRAM_FUSED_H
#define REPORT_PROGRAM_FUSED_H

#include "report/sweep.h"

typedef struct fused_program fused_program;

/* NULL if the list has the kernels that run, or sparse nests, or C that the language cannot say. The list's nests must
 * outlive it. */
fused_program *fused_program_of(arena *a, const program_forms *p, const settings *o, const listing *list);

/* Adds the traffic to each entry of the list under this key of the root's "program", and for "levels" the groups too.
 * `alone` is NULL, or has the figures of the listed nests at these levels. Does nothing if `f` is NULL. */
bool fused_add(fused_program *f, level_list levels, const nest_sweep *alone, const char *key, json_t *root,
               hbltile_diag *diag);

#endif
