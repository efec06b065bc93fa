#include "api/cp_options.h"

#include "tiler/grid.h"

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

static bool set_loss(cp_options *o, const char *option, const char *text, hbltile_diag *diag)
{
    for (cp_loss loss = 0; loss < LOSS_KINDS; loss++)
        if (strcmp(text, cp_loss_names[loss]) == 0) {
            o->loss = loss;
            return true;
        }
    return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "%s is squares, poisson or bernoulli, not '%.60s'", option, text);
}

static bool set_mask(arena *a, cp_options *o, const char *option, const char *text, hbltile_diag *diag)
{
    if (!*text)
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "%s is stored, nan or the name of a file", option);
    o->mask_path = arena_format(a, "%s", text);
    o->mask = MASK_FILE;
    if (strcmp(text, "stored") == 0)
        o->mask = MASK_STORED;
    if (strcmp(text, "nan") == 0)
        o->mask = MASK_NAN;
    return true;
}

/* "8,8,4". Other verbs take one number, of MPI ranks, which sets the limit. */
static bool set_ranks(arena *a, cp_options *o, const char *option, const char *text, hbltile_diag *diag)
{
    int count = 0, *ranks = NULL;
    for (char *rest = arena_format(a, "%s", text); rest;)
        if (!quantity_integer(option, strsep(&rest, ","), 1, GRID_MAX_RANKS, ARENA_PUSH(a, ranks, count), diag))
            return false;
    o->rank_count = count;
    o->ranks = ranks;
    return true;
}

bool cp_options_set(arena *a, cp_options *o, const char *option, const char *text, hbltile_diag *diag)
{
    if (strcmp(option, "--init") == 0)
        return set_folder(a, option, text, &o->init, diag);
    if (strcmp(option, "--loss") == 0)
        return set_loss(o, option, text, diag);
    if (strcmp(option, "--mask") == 0)
        return set_mask(a, o, option, text, diag);
    if (strcmp(option, "--out") == 0)
        return set_folder(a, option, text, &o->out, diag);
    if (strcmp(option, "--rank") == 0)
        return quantity_integer(option, text, 1, CP_MAX_RANK, &o->rank, diag);
    if (strcmp(option, "--ranks") == 0)
        return set_ranks(a, o, option, text, diag);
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
