/* The passes, with the verifier after each. */
#ifndef SUPPORT_PASSES_H
#define SUPPORT_PASSES_H

#include "opt/pipeline.h"

/* Hoisting and algebra, for a program without derivatives. */
const program *support_optimize(arena *a, const program *p, optimize_options options);

#endif
