#include "report/adjoints.h"

#include "exec/snapshots.h"

#include <math.h>

static json_t *add_removal(json_t *parent, const char *key, const char *counted, const struct removal *removed)
{
    json_t *object = report_add(parent, key, json_object());
    report_add(object, counted, json_integer(removed->count));
    json_t *names = report_add(object, "names", json_array());
    for (int k = 0; k < removed->name_count; k++)
        report_add(names, NULL, json_string(removed->names[k]));
    return object;
}

static void add_pruning(json_t *list, const pruning *found)
{
    json_t *entry = report_add(list, NULL, json_object());
    report_add(entry, "line", json_integer(found->block_at.line));
    report_add(entry, "derivative_line", json_integer(found->derivative_at.line));
    report_add(entry, "mode", json_string(found->forward ? "tangent" : "adjoint"));
    report_add(entry, "statements", json_integer(found->statements));
    json_t *removed = report_add(entry, "removed", json_object());
    add_removal(removed, "varied", "statements", &found->not_varied);
    if (found->forward)
        return;
    add_removal(removed, "useful", "statements", &found->not_useful);
    add_removal(removed, "diff_live", "statements", &found->not_live);
    report_add(add_removal(removed, "to_be_recorded", "arrays", &found->not_recorded), "bytes",
               report_at_most(found->not_recorded.bytes));
    report_add(add_removal(entry, "snapshot", "arrays", &found->recorded), "bytes",
               report_at_most(found->recorded.bytes));
}

static void add_store(json_t *list, const plan_store *store)
{
    json_t *entry = report_add(list, NULL, json_object());
    const double passes = (double)store->block->passes, steps = round(passes * (1 + snapshots_replayed_share(store)));
    report_add(entry, "line", json_integer(store->block->at.line));
    report_add(entry, "passes", json_integer(store->block->passes));
    report_add(entry, "snapshots", json_integer(store->snapshots));
    report_add(entry, "snapshot_bytes", json_integer(store->slot_bytes));
    report_add(entry, "forward_steps", report_at_least(steps < 0x1p52 ? (int64_t)steps : INT64_MAX, steps));
}

void report_adjoints(const program *p, const program_plan *plan, json_t *root)
{
    json_t *analyses = p->pruning_count ? report_add(root, "analyses", json_array()) : NULL;
    for (int k = 0; k < p->pruning_count; k++)
        add_pruning(analyses, &p->prunings[k]);
    json_t *checkpoints = plan && plan->store_count ? report_add(root, "checkpoints", json_array()) : NULL;
    for (int k = 0; checkpoints && k < plan->store_count; k++)
        if (plan->stores[k].slot_bytes)
            add_store(checkpoints, &plan->stores[k]);
}
