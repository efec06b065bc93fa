/* A program that was read from a C file. With "of" and "wrt" it is an ordinary one instead: its adjoint. */
#ifndef API_C_PROGRAM_H
#define API_C_PROGRAM_H

#include "api/listing.h"
#include "api/program.h"
#include "api/report.h"

/* Sets p->written, and unless that is an adjoint p->c; p->written is then empty, but for its warnings. */
bool c_program_read(hbltile_program *p, const char *source, size_t length, const hbltile_options *o,
                    const bindings *given, hbltile_diag *diag);
/* Refuses a C file, for the functions that need one program with inputs and outputs. */
bool c_program_refuse(const hbltile_program *p, hbltile_diag *diag);

/* The routines' programs, as they run. */
const program *const *c_program_routines(arena *a, const hbltile_program *p, const hbltile_options *o,
                                         hbltile_diag *diag);
const char *c_program_emit(arena *a, const hbltile_program *p, const hbltile_options *o, hbltile_diag *diag);
bool c_program_show(arena *a, const hbltile_program *p, const hbltile_options *o, json_t *root, hbltile_diag *diag);
/* Adds "regions", and gives that list. */
json_t *c_program_add_regions(const hbltile_program *p, json_t *root);

/* Takes off what the code around the statement may spare it. Does nothing for NULL. */
void c_nest_settle_bound(const c_nest *statement, hbl_bound *bound);
const char *c_nest_explain(arena *a, const c_nest *statement, const char *proof_alone);
/* As search_schedule, but the loops that must stay in order do. The statement may be NULL. */
bool c_nest_schedule(arena *a, const nest *n, const c_nest *statement, const tile_rules *rules, int level_count,
                     const int64_t *capacity_bytes, schedule *best, traffic *levels, hbltile_diag *diag);
/* Gives each region of a finished `bound` or `tile` the best bound of its statements, or its compulsory bytes. */
void c_program_bound_regions(const hbltile_program *p, json_t *root);

#endif
