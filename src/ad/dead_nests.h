/* Nests that no output needs. */
#ifndef AD_DEAD_NESTS_H
#define AD_DEAD_NESTS_H

#include "loopnest/program.h"

/* From a program of nests only. Their results stay among the values, so that ids keep their meaning. */
void dead_nests_remove(arena *a, program *p);

#endif
