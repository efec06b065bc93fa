/* The fused groups of a plan. */
#ifndef REPORT_GROUPS_H
#define REPORT_GROUPS_H

#include "exec/plan/program_plan.h"

#include <jansson.h>

/* An object with the names of its statements, the bytes of one thread's buffers, and its loops as text. */
json_t *report_group(arena *a, const schedule *root);
/* A list of those, in the order that they run. */
json_t *report_groups(arena *a, const program_plan *plan);

#endif
