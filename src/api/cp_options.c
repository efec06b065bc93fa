#include "api/cp_options.h"

#include "decompose/decomposition.h"

#include <assert.h>
#include <string.h>

enum { MAX_SWEEPS = 1000000000 };

#define MAX_REAL 1e12

static bool set_real(const char *option, const char *text, double *number, hbltile_diag *diag)
{
    size_binding read = {.name = option};
    if (!quantity_size(text, &read, NULL) || !(read.number >= 0 && read.number <= MAX_REAL))
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "%s takes a number from 0 to %g, such as 1e-4, not '%.60s'",
                         option, MAX_REAL, text);
    *number = read.number;
    return true;
}

static bool set_folder(arena *a, const char *option, const char *text, const char **folder, hbltile_diag *diag)
{
    if (!*text)
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "%s takes the name of a folder", option);
    *folder = arena_format(a, "%s", text);
    return true;
}

bool cp_options_set(arena *a, cp_options *o, const char *option, const char *text, hbltile_diag *diag)
{
    if (strcmp(option, "--init") == 0)
        return set_folder(a, option, text, &o->init, diag);
    if (strcmp(option, "--out") == 0)
        return set_folder(a, option, text, &o->out, diag);
    if (strcmp(option, "--rank") == 0)
        return quantity_integer(option, text, 1, CP_MAX_RANK, &o->rank, diag);
    if (strcmp(option, "--ridge") == 0)
        return set_real(option, text, &o->ridge, diag);
    if (strcmp(option, "--seed") == 0)
        return quantity_integer(option, text, 0, INT32_MAX, &o->seed, diag);
    if (strcmp(option, "--sweeps") == 0)
        return quantity_integer(option, text, 1, MAX_SWEEPS, &o->sweeps, diag);
    assert(strcmp(option, "--tol") == 0); /* the caller has refused unknown names */
    const bool read = set_real(option, text, &o->tolerance, diag);
    o->has_tolerance |= read;
    return read;
}
