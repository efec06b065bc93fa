/* Which elements of its result a nest with conditions has points for. */
#ifndef AD_CONDITIONS_H
#define AD_CONDITIONS_H

#include "loopnest/nest.h"

/* Whether it is proved that the conditions leave a point for each element that the left side names. */
bool conditions_spare_all(const nest *n);
/* Whether it is proved that the form is at least 0 throughout the domain. */
bool conditions_imply(const nest *n, const affine *at_least_zero);
/* Whether it is proved that `maker` has a point for each element that `read` names in the domain of `reader`. The
 * maker's left side covers its array. Reads of padding may go either way. */
bool conditions_hold_for(const nest *maker, const nest *reader, const reference *read);

#endif
