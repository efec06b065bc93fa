/* A program in two stages, when some of its inputs are known before the others: weights before the data, or a forward
 * pass's inputs before the gradients of its outputs. */
#ifndef OPT_STAGES_H
#define OPT_STAGES_H

#include "loopnest/program.h"

/* For each value, by id, whether it depends on early inputs alone. `early_inputs` follows the program's inputs; with
 * NULL, no value does. */
bool *stages_early_values(arena *a, const program *p, const bool *early_inputs);

typedef enum {
    STAGES_BIND, /* the first stage runs once, so it does all that it can */
    STAGES_SAVE  /* the stages run equally often, so the second repeats what is cheaper to compute than to keep */
} stages_purpose;

typedef struct {
    /* `first` has the early inputs, and `second` all of them. The values that are handed over end the outputs of the
     * first and the inputs of the second. With STAGES_SAVE, the outputs that are early are those of the first alone. */
    program *first, *second;
    int handed_count;
    const value **handed;
} stages;

stages stages_split(arena *a, const program *p, const bool *early_inputs, stages_purpose purpose);

#endif
