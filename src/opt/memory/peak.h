/* The temporary memory that a block holds. */
#ifndef OPT_MEMORY_PEAK_H
#define OPT_MEMORY_PEAK_H

#include "loopnest/def_use.h"

double peak_array_bytes(const array *of);
/* Those of the value's array, but 0 for an output and for what is from outside the block. */
double peak_temporary_bytes(const value_use *u);
/* Roughly the most that the block holds at once, with that of its inner blocks. See def_use_of_block for `owner`. */
double peak_of_block(arena *a, const program *p, const repetition *owner, block b);
/* The same for what the statement needs inside itself. */
double peak_inside(arena *a, const program *p, const statement *own);
/* Whether the passes of this folder may rewrite the statement's body. Reversed blocks have snapshots instead. */
bool peak_can_lower_inside(const statement *own);

#endif
