#include "report/cp/cp_report.h"

#include "decompose/dense_tree.h"
#include "decompose/entrywise/entrywise.h"
#include "decompose/factor.h"
#include "report/json.h"

/* Modes count from 1, as in the files' names. */
static json_t *range_of(mode_range modes)
{
    return json_pack("[ii]", modes.first + 1, modes.end);
}

static void add_sparse_plan(const cp *d, int candidate, json_t *entry)
{
    const cp_sparse_part *s = &d->sparse;
    const mttkrp_plan *plan = &s->candidates.plans[candidate];
    report_add(entry, "name", json_string(plan->name));
    json_t *trees = report_add(entry, "trees", json_array()), *kept = report_add(entry, "kept", json_array());
    for (const tree_shape *tree = plan->trees; tree < plan->trees + plan->tree_count; tree++)
        if (tree->source.end - tree->source.first == d->order)
            report_add(trees, NULL, json_integer(tree->lead + 1));
    for (const dimension_node *node = plan->nodes + 1; node < plan->nodes + plan->node_count; node++)
        if (node->modes.end - node->modes.first > 1)
            report_add(kept, NULL, range_of(node->modes));
    report_add(entry, "flops", json_real(plan->cost.flops));
    report_add(entry, "traffic_bytes", json_integer((json_int_t)plan->cost.far_bytes));
    report_add(entry, "memory_bytes", json_integer(plan->optional_bytes));
    report_add(entry, "predicted_bytes", json_integer(plan->bytes));
    report_add(entry, "predicted_seconds", json_real(plan->seconds));
    if (s->measured_bytes[candidate])
        report_add(entry, "measured_bytes", json_integer(s->measured_bytes[candidate]));
    if (s->measured_seconds[candidate] > 0)
        report_add(entry, "measured_seconds", json_real(s->measured_seconds[candidate]));
}

static void add_sparse(const cp *d, json_t *root)
{
    const mttkrp_candidates *c = &d->sparse.candidates;
    if (!c->count)
        return;
    add_sparse_plan(d, c->chosen, report_add(root, "plan", json_object()));
    json_t *candidates = d->settings.explain ? report_add(root, "candidates", json_array()) : NULL;
    for (int candidate = 0; candidates && candidate < c->count; candidate++) {
        json_t *entry = report_add(candidates, NULL, json_object());
        add_sparse_plan(d, candidate, entry);
        report_add(entry, "fits", json_boolean(c->plans[candidate].optional_bytes <= d->settings.memory_bytes));
    }
}

static void add_dense(const cp *d, json_t *root)
{
    const dense_tree *tree = d->dense;
    json_t *plan = report_add(root, "plan", json_object());
    report_add(plan, "name", json_string(tree->memoized ? "dimension tree" : "a pass a mode"));
    report_add(plan, "measured_bytes", json_integer(tree->bytes));
    json_t *steps = d->settings.explain ? report_add(root, "steps", json_array()) : NULL;
    for (int s = 0; steps && s < tree->step_count; s++) {
        json_t *entry = report_add(steps, NULL, json_object());
        report_add(entry, "from", range_of(tree->steps[s].source));
        report_add(entry, "to", range_of(tree->steps[s].target));
        report_add(entry, "statement", json_string(tree->steps[s].statement));
        report_add(entry, "flops", json_real(tree->steps[s].flops));
        report_add(entry, "measured_seconds", json_real(tree->steps[s].seconds));
    }
}

static void add_ranks(const cp *d, const cp_outcome *outcome, json_t *root)
{
    json_t *grid = d->entrywise ? NULL : report_add(root, "grid", json_array());
    for (int mode = 0; grid && mode < d->order; mode++)
        report_add(grid, NULL, json_integer(d->grid[mode]));
    json_t *ranks = report_add(root, "ranks", json_array());
    for (int64_t r = 0; r < d->comm->size; r++) {
        json_t *entry = report_add(ranks, NULL, json_object());
        report_add(entry, "sent_bytes", json_integer((json_int_t)outcome->moved[2 * r]));
        report_add(entry, "received_bytes", json_integer((json_int_t)outcome->moved[2 * r + 1]));
    }
}

static void add_notices(const cp *d, const cp_outcome *outcome, json_t *root)
{
    json_t *notices = report_add(root, "notices", json_array());
    if (d->work->equations.was_singular)
        report_add(notices, NULL,
                   json_string("a Gram matrix was singular, so the factors are not unique; a lower rank or a ridge "
                               "may suit the data better"));
    if (outcome->stray_factor)
        report_add(
            notices, NULL,
            json_sprintf("the output folder also has mode%d.npy, which is no part of this result", d->order + 1));
    json_t *compiling = d->notice ? json_string(d->notice) : NULL;
    if (compiling) /* a path in it may not be UTF-8 */
        report_add(notices, NULL, compiling);
}

void cp_report_write(const cp *d, const cp_outcome *outcome, json_t *root)
{
    report_add(root, "fit", json_real(outcome->fit));
    report_add(root, "sweeps", json_integer(outcome->sweeps));
    report_add(root, "seconds_per_sweep", json_real(outcome->seconds / outcome->sweeps));
    report_add(root, "converged", json_boolean(outcome->converged));
    report_add(root, "setup_seconds", json_real(outcome->setup_seconds));
    json_t *shape = report_add(root, "shape", json_array());
    for (int mode = 0; mode < d->order; mode++)
        report_add(shape, NULL, json_integer(d->shape[mode]));
    report_add(root, "entries", json_integer(d->entries));
    if (outcome->index_base)
        report_add(root, "index_base", json_integer(!outcome->index_base->from_zero));
    if (d->entrywise) {
        report_add(root, "loss", json_string(cp_loss_names[d->settings.loss]));
        report_add(root, "deviance", json_real(entrywise_deviance(d)));
    }
    if (d->als)
        (d->dense ? add_dense : add_sparse)(d, root);
    if (d->comm)
        add_ranks(d, outcome, root);
    add_notices(d, outcome, root);
}
