/* Whole symmetric arrays beside their mirror images: testing the symmetry, and giving it. */
#ifndef EXEC_MIRROR_H
#define EXEC_MIRROR_H

#include "base/text.h"
#include "loopnest/symmetry.h"

/* Fails if an input lacks its declared symmetry, to 100 roundings of its largest element. */
bool mirror_test_input(const array *of, const void *data, int threads, hbltile_diag *diag);
/* Fails if the statement at this place has broken the symmetry of its result, by more than rounding explains for terms
 * of this magnitude. */
bool mirror_test_result(const array *of, const void *data, double magnitude, position at, hbltile_diag *diag);
/* The failure of either, for an element that holds one number while its image holds another. */
bool mirror_refuse(const array *of, const permutation *p, int64_t element, double number, double image_number,
                   position at, hbltile_diag *diag);
/* The largest finite magnitude. */
double mirror_magnitude(const array *of, const void *data);
/* Replaces the contents by their mean over the group. False if there is no memory. */
bool mirror_average(const array *of, void *data);
/* A C condition that holds if the array at this address lacks its symmetry. */
const char *mirror_condition(arena *a, const array *of, const char *address);

#endif
