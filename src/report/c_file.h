/* What the analyses, `show` and `emit` do for the loops of a C file. */
#ifndef REPORT_C_FILE_H
#define REPORT_C_FILE_H

#include "report/json.h"
#include "report/listing.h"

/* Refuses a C file, for the functions that need one program with inputs and outputs. */
bool c_program_refuse(const program_forms *p, hbltile_diag *diag);

/* The routines' programs, as they run. */
const program *const *c_program_routines(arena *a, const program_forms *p, const settings *o, hbltile_diag *diag);
const char *c_program_emit(arena *a, const program_forms *p, const settings *o, hbltile_diag *diag);
bool c_program_show(arena *a, const program_forms *p, const settings *o, json_t *root, hbltile_diag *diag);
/* Adds "regions", and gives that list. */
json_t *c_program_add_regions(const program_forms *p, json_t *root);

/* Adds to the proof for the statement alone what the code around it may spare it. */
const char *c_nest_explain(arena *a, const c_nest *statement, const char *proof_alone);
/* As search_schedule, but the loops that must stay in order do. The statement may be NULL. */
bool c_nest_schedule(arena *a, const nest *n, const c_nest *statement, const tile_rules *rules, int level_count,
                     const int64_t *capacity_bytes, schedule *best, traffic *levels, hbltile_diag *diag);

#endif
