/* What the user's compiler knows before it reads a file. */
#ifndef CFRONT_PREDEFINED_H
#define CFRONT_PREDEFINED_H

#include "cfront/read/tree.h"
#include "machine/machine.h"

/* With the flags that an emitted file asks for. False if the compiler does not tell. */
bool c_predefined_find(arena *a, const machine *m, c_predefined *found);

#endif
