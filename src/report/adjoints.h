/* The part of `show`'s answer that is about derivatives through blocks. */
#ifndef REPORT_ADJOINTS_H
#define REPORT_ADJOINTS_H

#include "exec/plan/program_plan.h"
#include "report/json.h"

/* What the analyses removed and, if the program has a plan, the snapshots that it takes. */
void report_adjoints(const program *p, const program_plan *plan, json_t *root);

#endif
