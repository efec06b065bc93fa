/* A sum or a maximum may be read before it is complete, if all that comes of it is a factor of other sums over the same
 * loop. Those are rescaled whenever it changes, as in online softmax (Milakov and Gimelshein, 2018). */
#ifndef OPT_FUSION_IDEAL_RUNNING_H
#define OPT_FUSION_IDEAL_RUNNING_H

#include "opt/fusion/draft_group.h"
#include "opt/fusion/ideal/ideal.h"

/* `m[i] = max(j: e)` is a maximum and a copy of it. Makes the later nests of its block read the maximum itself, in the
 * timeline too. */
void running_bypass_copies(arena *a, const timeline *t, ideal_nest *nests);

/* NULL, or the nest without its reads of those sums and maxima of the listed nests that only scale its body. Bands are
 * grown on such nests, and running_reads_are_legal then sees to the reads that are missing. */
const nest *running_nest_without_factors(arena *a, const nest *n, const nest *const *earlier, int count);

/* For the band that these members share at this depth. `nests` has the whole nests, by the members' times. */
bool running_reads_are_legal(const draft_group *d, const ideal_nest *nests, member_range band, int depth);

#endif
