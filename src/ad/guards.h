/* A structural zero annihilates whatever it multiplies, NaN and infinities too. The rules of differentiation write
 * plain products, and this guards those that need it once all derivatives are taken. So no derivative sees a guard,
 * which would look to it like a mask wherever a weight happens to be 0. */
#ifndef AD_GUARDS_H
#define AD_GUARDS_H

#include "ad/expansion.h"

/* Rewrites the nests that derivatives wrote, in the finished program. Returns false if that is past a limit. */
bool guards_add(expansion *x);

#endif
