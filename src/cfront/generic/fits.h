/* The test, when the loops run, of all that their translation with symbols takes for granted. */
#ifndef CFRONT_GENERIC_FITS_H
#define CFRONT_GENERIC_FITS_H

#include "cfront/file.h"
#include "cfront/guard.h"

/* A routine that returns 0 if the sizes are valid and if no element that the loops write has a second
 * name, in its own array or in another. `*call` gets the C that calls it. */
c_generic_routine c_fits_routine(const c_printer *p, const char *name, const char **call);
/* One that returns 0 if the condition on the symbols holds. It is small, so that short loops lose next to nothing. */
c_generic_routine c_test_routine(const c_printer *p, const char *name, const char *condition, const char **call);

#endif
