/* The order of a temporary's axes. */
#ifndef OPT_ALGEBRA_LAYOUT_H
#define OPT_ALGEBRA_LAYOUT_H

#include "opt/algebra/term.h"

/* Lists the open indices of a step of the term, which reads the factors of `operands`, and gives their number. They
 * keep the order of the term's largest arrays, so that loops merge, and the axis that suits vectors comes last. */
int layout_of_product(const term *t, const term *operands, index_set open, uint8_t *axis);

#endif
