/* Whole symmetric arrays beside their mirror images: testing the symmetry, and giving it. */
#ifndef EXEC_MIRROR_H
#define EXEC_MIRROR_H

#include "base/text.h"
#include "loopnest/symmetry.h"

/* Fails if an input lacks its declared symmetry, by more than rounding. */
bool mirror_test_input(const array *of, const void *data, int threads, hbltile_diag *diag);
/* That failure, for an element that holds one number while its image holds another. */
bool mirror_refuse(const array *of, const permutation *p, int64_t element, double number, double image_number,
                   hbltile_diag *diag);
/* Replaces the contents by their mean over the group. False if there is no memory. */
bool mirror_average(const array *of, void *data);
/* A C condition that holds if the array at this address lacks its symmetry. */
const char *mirror_condition(arena *a, const array *of, const char *address);

#endif
