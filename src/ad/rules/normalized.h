/* The sensitivity of exponentials that are normalized later, as a softmax's are. */
#ifndef AD_RULES_NORMALIZED_H
#define AD_RULES_NORMALIZED_H

#include "ad/sensitivity.h"

/* If `v` is such a value, replaces `d`, its whole sensitivity, with one that serves as well and rounds better. False if
 * that is past a limit. */
bool normalized_refine(const sweep *s, const value *v, sensitivity *d);

#endif
