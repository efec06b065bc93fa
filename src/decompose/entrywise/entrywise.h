/* CP with a mask, or with another loss than squares. The rows of a factor then share no matrix, so each is fitted to
 * the entries of its slice. Over ranks, a row's owner holds all of those, and a rank has a list of entries for each
 * mode. */
#ifndef DECOMPOSE_ENTRYWISE_ENTRYWISE_H
#define DECOMPOSE_ENTRYWISE_ENTRYWISE_H

#include "decompose/decomposition.h"

/* Readies the decomposition. The arguments are those of observed_list. Collective. */
bool entrywise_make(cp *d, const cp_tensor *tensor, const cp_tensor *mask, hbltile_diag *diag);
/* After a sweep: twice the cost of all observed entries. */
double entrywise_deviance(const cp *d);

#endif
