/* From one statement's syntax to the program's statements. */
#ifndef LOOPNEST_LOWER_H
#define LOOPNEST_LOWER_H

#include "loopnest/scope.h"

/* One nest for each set of summed indices, after those of the sums that need an array of their own. */
bool lower_assignment(scope *s, const clause *c);
bool lower_derivative(scope *s, const clause *c);

#endif
