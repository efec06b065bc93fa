#include "report/program/groups.h"

#include "report/json.h"
#include "tiler/kernel/kernel_plan.h"
#include "tiler/schedule_text.h"

json_t *report_group(arena *a, const schedule *root)
{
    json_t *names = json_array(), *group = json_object();
    const leaf_list leaves = schedule_leaves(a, root);
    for (int l = 0; l < leaves.count; l++)
        json_array_append_new(names, json_string(leaves.items[l]->statement->name));
    report_add(group, "statements", names);
    report_add(group, "buffer_bytes", json_integer(schedule_buffer_bytes(root)));
    if (leaves.items[0]->kernel && leaves.items[0]->kernel->machine->gpu)
        report_add(group, "blocks", json_integer(root->max_parts));
    if (root->passes)
        report_add(group, "passes", json_integer(root->passes));

    text loops = {.arena = a};
    schedule_group_text(&loops, root);
    report_add(group, "schedule", json_string(text_string(&loops)));
    return group;
}

json_t *report_groups(arena *a, const program_plan *plan)
{
    json_t *groups = json_array();
    for (const plan_step *step = plan->steps; step != plan->steps + plan->step_count; step++)
        if (step->group || step->time_tile)
            json_array_append_new(groups, report_group(a, step->group ? step->group : step->time_tile));
    return groups;
}
