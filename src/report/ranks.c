#include "report/ranks.h"

#include "hbl/parallel.h"
#include "loopnest/counting/count.h"
#include "tiler/own_schedule.h"

bool ranks_check(const listing *list, const settings *o, hbltile_diag *diag)
{
    if (list->in_c && (o->ranks || o->grid))
        return DIAG_FAIL(
            diag, HBLTILE_UNSUPPORTED, NOWHERE,
            "for a C file, --ranks and --grid need --optimized, which makes each statement a nest of its own");
    return own_names_check("--grid", o->grid, list->count, list->nests, diag);
}

static void add_grid(const nest *n, const rank_grid *g, json_t *parallel)
{
    json_t *parts = report_add(parallel, "grid", json_object());
    json_t *cyclic = g->cyclic ? report_add(parallel, "cyclic", json_array()) : NULL;
    for (int l = 0; l < n->loop_count; l++) {
        report_add(parts, n->loops[l].name, json_integer(g->parts[l]));
        if (g->cyclic & LOOP_BIT(l))
            report_add(cyclic, NULL, json_string(n->loops[l].name));
    }
}

bool ranks_add(arena *a, const nest *n, hbl_analysis *analysis, const settings *o, json_t *object, hbltile_diag *diag)
{
    if (!o->ranks && !o->grid)
        return true;
    grid_request request = {.ranks = o->ranks, .memory_bytes = o->memory_bytes};
    if (!own_grid_parse(n, o->grid, &request, diag))
        return false;
    rank_grid g = {0};
    int64_t moved = 0;
    for (int l = 0; l < n->loop_count; l++)
        g.parts[l] = 1;
    if (count_iterations(n).high > 0) {
        g = grid_search(a, n, &request);
        if (!grid_traffic(a, n, &request, &g, &moved, diag))
            return false;
    }
    const hbl_parallel_bound bound = hbl_bound_on_ranks(analysis, request.ranks, request.memory_bytes);
    json_t *parallel = report_add(object, "parallel", json_pack("{sI}", "ranks", (json_int_t)request.ranks));
    report_add(parallel, "lower_bound_bytes", report_at_least(bound.bytes, bound.real_bytes));
    report_add(parallel, "regime", json_string(bound.memory_binds ? "memory" : "ample"));
    if (bound.weakened)
        report_add(parallel, "weakened", json_true());
    report_add(parallel, "traffic_bytes", report_at_most(moved));
    add_grid(n, &g, parallel);
    return true;
}
