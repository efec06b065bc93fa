/* A scop as the body of a function of its own, as it is written and as it is tuned, so that the two can be compared. */
#ifndef CFRONT_HARNESS_H
#define CFRONT_HARNESS_H

#include "cfront/replacement.h"

/* Sets the operands and the two bodies of the plan's last region. */
void c_add_harness(const scop *s, const c_layout *layout, const bindings *given, c_file_plan *plan);

#endif
