/* Copies the operands' tiles to shared memory, directly or by way of registers, so that later stages can be on their
 * way while the threads work on this one.
 *
 * In a sum of products of staged reads, a term that does not count gets a factor of 0, and the steps need no tests. An
 * infinity beside that factor gives a NaN, so a thread that ends with one starts again, with care. */
#ifndef CODEGEN_DEVICE_STAGING_H
#define CODEGEN_DEVICE_STAGING_H

#include "codegen/device/block.h"

typedef struct {
    bool fills;            /* with such zeros */
    bool may_give_nan;     /* other than past the end of the sum, where all the factors are 0 */
    condition_list masks;  /* what the terms must still be tested for */
    condition_list *zeros; /* by operand: the constraints that its copy takes care of */
    form_value **fetched;  /* by operand: the registers on the way, or NULL */
    bool has_direct;       /* some tile needs none */
} staging;

staging staging_start(const block_lowering *w);
/* The start and the end of the way to the tiles of this turn, for the stage that w->first has. */
void staging_fetch(const block_lowering *w, const staging *s, form_value turn);
void staging_put(const block_lowering *w, const staging *s, form_value turn);
/* Waits until the tiles of all but the last so many stages are there for the whole block. */
void staging_await(const block_lowering *w, const staging *s, int pending);

#endif
