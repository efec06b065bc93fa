/* An order of statements that frees memory early. */
#ifndef OPT_MEMORY_RELEASE_H
#define OPT_MEMORY_RELEASE_H

#include "opt/memory/peak.h"

/* The same statements, but a nest that makes little of much runs as soon as it can. So a layer's weight gradient
 * follows its adjoint at once, in whichever order the gradients were asked for, and even if the layers share the
 * weight. The arguments are those of def_use_of_block. */
block release_early(arena *a, const program *p, const repetition *owner, block b);

#endif
