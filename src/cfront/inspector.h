/* Loops that read at indirect subscripts may reach any memory, so no fixed test shows that they read nothing that they
 * write. An inspector runs first: the same loops, with only what it takes to find the range of those addresses. */
#ifndef CFRONT_INSPECTOR_H
#define CFRONT_INSPECTOR_H

#include "cfront/print.h"

/* Whether the scop has one item, whose addresses follow from data that it leaves as they are, and whose loop `shared`
 * has all the scalars that those need to itself. */
bool c_can_inspect(const scop *s, const shared_loop *shared);
/* C for whether there are threads enough to repay it, and it finds the arrays apart. `ranges` has the address and the
 * bytes of each thing that the loops write. */
const char *c_inspection(const c_printer *p, const shared_loop *shared, const char *const *ranges, int count);

#endif
