/* The nests that an analysis is about, and what the options say about them. */
#ifndef REPORT_LISTING_H
#define REPORT_LISTING_H

#include "cfront/file.h"
#include "exec/plan/program_plan.h"
#include "report/forms.h"
#include "report/passes.h"
#include "report/statement_parts.h"
#include "tiler/traffic.h"

#include <jansson.h>

typedef struct {
    int count;
    const nest **nests;
    int64_t *repeats;               /* for each nest, the passes of the blocks around it */
    nest_passes *passes;            /* for each nest, more about those */
    const statement_part *parts;    /* NULL, or for each nest its place in its statement */
    const char *const *derivatives; /* NULL, or for each nest NULL or the name of the derivative that wrote it */
    const schedule *schedules;      /* NULL, or for each nest the one that runs */
    const kernel_plan **kernels;    /* with `schedules`: for each nest its tuned kernel, or NULL */
    int group_count;                /* with `schedules`: the groups and time tiles that run */
    const schedule **groups;
    int *group_of;          /* with `schedules`: for each nest its group's number, or -1 */
    const program *program; /* NULL, or the one whose nests these are, in order */
    const c_nest *in_c;     /* NULL, or for each nest the C statement that it is */
    bool is_c;              /* the nests come from a C file, as written or not */
    int call_count;         /* of solvers and factorizations, which are not nests and have no figures */
} listing;

/* The statements that are nests. */
listing listing_of_program(arena *a, const program *p);
/* With "optimized", the nests of the program that runs. Else every statement as written, a derivative as its adjoint
 * nests. */
bool listing_of_statements(arena *a, const program_forms *p, const settings *o, listing *list, hbltile_diag *diag);
/* The kernels that run on this machine, with their schedules. */
bool listing_of_kernels(arena *a, const program_forms *p, const settings *o, const machine *m, listing *list,
                        hbltile_diag *diag);

/* Refuses "tile", "order" and "multiple-of" if they name an index that no nest has. */
bool listing_check_names(const listing *list, const settings *o, hbltile_diag *diag);
bool listing_rules(const nest *n, const settings *o, tile_rules *rules, hbltile_diag *diag);

/* Adds an entry to a list of nests, with what every analysis says of one: its name, its passes, its statement. */
json_t *listing_add_entry(arena *a, const listing *list, int number, json_t *nests);
/* Adds "calls_left_out", if there are any. */
void listing_add_omissions(const listing *list, json_t *root);

/* Gives a failure that has no position the nest's. Returns false. */
bool listing_blame(const nest *n, hbltile_diag *diag);

#endif
