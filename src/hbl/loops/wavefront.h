/* Loops whose passes cannot overlap much, since each needs a result of the whole pass before: solvers, recurrent
 * networks, sweeps in alternating directions.
 *
 * Take a moment of each pass t, and the work that must come after it and before the moment of pass t + lag. Whatever
 * that work needs from earlier is in fast memory at the first moment, or is loaded before the second. So all but M
 * bytes of it are loaded, once for every `lag` passes. It is of two kinds: arrays that the loop only reads, and one
 * word on each of many paths of dependences that share no word. Those have been stored as well. */
#ifndef HBL_LOOPS_WAVEFRONT_H
#define HBL_LOOPS_WAVEFRONT_H

#include "hbl/program/ledger.h"

typedef struct {
    const char *name, *pivot;
    bool is_stored; /* the words are on paths */
    int lag;
    long double moments;
    long double live_bytes;    /* over all the moments */
    long double counted_bytes; /* the first loads or last stores among them, which are counted already */
    claim_list claims;
} wavefront;

typedef struct {
    int count;
    wavefront *items;
} wavefront_list;

wavefront_list wavefronts_find(ledger *l);
void wavefronts_argue(const wavefront_list *all, argument_list *list);

#endif
