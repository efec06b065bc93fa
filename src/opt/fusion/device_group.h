/* Groups on a GPU, where one block runs each slab and holds its buffers in shared memory. */
#ifndef OPT_FUSION_DEVICE_GROUP_H
#define OPT_FUSION_DEVICE_GROUP_H

#include "opt/fusion/group_schedule.h"

/* As group_schedule, with the steps that the leaves' own plans favour. False too if no block can hold the group, or if
 * those plans find the statements faster apart. */
bool device_group_schedule(const chosen_group *chosen, group_target target, fused_group *made);

#endif
