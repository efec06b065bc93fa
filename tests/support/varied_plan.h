/* Any plan that the tuner can reach must be right, not only the model's favourite. */
#ifndef SUPPORT_VARIED_PLAN_H
#define SUPPORT_VARIED_PLAN_H

#include "tiler/kernel/nest_plan.h"

/* A chooser for plan_options that picks such plans at random, from this seed on. */
kernel_chooser *support_varied_plans(uint64_t seed);

#endif
