/* Packed storage for symmetric arrays: the last pass before planning. */
#ifndef OPT_STORAGE_PACK_H
#define OPT_STORAGE_PACK_H

#include "loopnest/program.h"

/* The program, which has no derivatives, with one loop for each group of loops that a nest keeps together, and with
 * CALL_REPACKs between nests that need an array packed differently. Inputs and outputs stay whole. It takes the values'
 * word for their symmetry. A program without any comes back as it is. */
const program *pack_symmetric(arena *a, const program *p);

/* The same, but symmetric inputs come packed by their whole symmetry, or such outputs leave so. */
typedef struct {
    bool inputs, outputs;
} packed_operands;
const program *pack_symmetric_with(arena *a, const program *p, packed_operands packed);

#endif
