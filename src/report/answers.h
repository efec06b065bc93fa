/* The analyses. Each fills in the JSON object that its verb prints; docs/commands.md has the keys. */
#ifndef REPORT_ANSWERS_H
#define REPORT_ANSWERS_H

#include "report/forms.h"
#include "report/json.h"

typedef bool report_writer(arena *a, const program_forms *p, const settings *o, json_t *root, hbltile_diag *diag);

report_writer report_bound, report_tile, report_sweep, report_overview, report_polytope, report_show;
/* These run the program, to tune it or to compare a C file with its original. */
report_writer report_tuning, report_comparison;
/* These measure the machine or the network, and take no program. */
report_writer report_calibration, report_network;

#endif
