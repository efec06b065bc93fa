/* What every entry point does around its work. */
#ifndef API_CALL_H
#define API_CALL_H

#include "base/arena.h"
#include "base/diag.h"

#include <jansson.h>

/* The diagnostic is never NULL. The scratch arena is freed when the job ends. */
typedef bool api_job(arena *scratch, void *context, hbltile_diag *diag);

/* Runs the job on a large stack, and turns its failure, or an arena's exhaustion, into a status. Exhaustion leaves the
 * job by a jump, so whatever it holds outside arenas must be in its context, for the caller to release. */
hbltile_status api_call(api_job *job, void *context, hbltile_diag *diag);

typedef bool api_json_job(arena *scratch, void *context, json_t *root, hbltile_diag *diag);

/* As api_call, for a job that fills in a JSON object. `*json` gets its text, or NULL on failure. */
hbltile_status api_call_for_json(char **json, api_json_job *job, void *context, hbltile_diag *diag);

/* For the few entry points that have no job to run. The diagnostic may be NULL. */
hbltile_status api_no_memory(hbltile_diag *diag);

#endif
