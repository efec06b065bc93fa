/* Time loops over stencils. Any execution is cut into segments that complete equally many points. Of the words that
 * enter a segment all but M bytes are loaded in it, and of those that leave all but M are stored. */
#ifndef HBL_LOOPS_STENCIL_H
#define HBL_LOOPS_STENCIL_H

#include "hbl/loops/isoperimetry.h"
#include "hbl/program/ledger.h"

typedef struct {
    const char *name;
    stencil_shape shape;
    long double points;
    long double let_off;    /* points that lack a predecessor, and those that lack a successor: one word each */
    long double kept_bytes; /* its stores of results, which are counted already */
    int bytes;              /* of its narrowest word */
    int loop_count;
    loop loops[NEST_MAX_LOOPS];
    claim_list claims;
} stencil;

typedef struct {
    int count;
    stencil *items;
} stencil_list;

stencil_list stencils_find(ledger *l);
void stencils_argue(const stencil_list *all, argument_list *list);

#endif
