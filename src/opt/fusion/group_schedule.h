/* Turns a chosen draft into a schedule whose leaves have kernels. */
#ifndef OPT_FUSION_GROUP_SCHEDULE_H
#define OPT_FUSION_GROUP_SCHEDULE_H

#include "opt/fusion/group_search.h"
#include "opt/fusion/groups.h"

/* In the fusion's arena, with the times that the statements have now. False if some leaf has no kernel that completes
 * its elements in time for their readers. */
bool group_schedule(const chosen_group *chosen, group_target target, fused_group *made);

#endif
