/* Which results cannot be negative, as far as the operations alone tell. `signless` says that of values, by id. */
#ifndef LOOPNEST_SIGNS_H
#define LOOPNEST_SIGNS_H

#include "loopnest/nest.h"

/* Whether each factor of the body is at least 0, or NaN. */
bool signs_body_is_signless(const nest *n, const bool *signless);
bool signs_result_is_signless(const nest *n, const bool *signless);

#endif
