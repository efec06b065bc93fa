/* Changes how a spread array is stored: its type, and whether it is dense, sparse or packed. The functions that give an
 * array are collective, and give NULL on failure. */
#ifndef API_SPREAD_STORAGE_H
#define API_SPREAD_STORAGE_H

#include "api/spread/session.h"

bool storage_check_type(const array *of, hbltile_diag *diag);
bool storage_is_number(const char *type);
/* Gives the array, which has its shape, the type and the storage that are named as in hbltile_spread_zeros. */
bool storage_read(spread_job *job, array *of, const char *type, const char *storage);
/* "array a[3,3] symmetric(1,2)" and a newline. */
const char *storage_declaration(arena *a, const char *name, const array *of);
/* "[i0,i1]", or nothing for a scalar. */
const char *storage_indices(arena *a, int rank);

/* In the type and storage of `wanted`. That may be the source itself. */
const hbltile_spread *storage_convert(spread_job *job, const hbltile_spread *source, const array *wanted);
/* Without a symmetry. That may be the source itself. */
const hbltile_spread *storage_unpacked(spread_job *job, const hbltile_spread *source);
hbltile_spread *storage_copy(spread_job *job, const hbltile_spread *source);
/* A program may leave a small array on every rank, or a sparse one with dense axes. */
hbltile_spread *storage_settle_output(spread_job *job, hbltile_spread *output);

#endif
