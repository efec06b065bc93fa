/* `report`: the answer of `tile`, with proofs, pictures, a sweep and the roofline. */
#include "base/integer.h"
#include "exec/buffer.h"
#include "loopnest/counting/flops.h"
#include "report/analysis.h"
#include "report/answers.h"
#include "report/epilogue.h"
#include "report/equal_nests.h"
#include "report/forms.h"
#include "report/json.h"
#include "report/sparse_bound.h"
#include "report/sweep.h"
#include "tiler/search.h"
#include "tune/roofline.h"

#include <float.h>
#include <math.h>

static int64_t largest_operands(const listing *list)
{
    int64_t most = 0;
    for (int i = 0; i < list->count; i++) {
        int64_t bytes = 0;
        for (int r = 0; r < list->nests[i]->reference_count; r++)
            bytes = saturating_add(bytes, buffer_bytes(list->nests[i]->references[r].value->array));
        most = max64(most, bytes);
    }
    return most;
}

/* Powers of two around the levels, from well below the size of the arrays up to it, where the curves are flat. */
static capacity_range usual_sweep(const listing *list, const level_list *levels)
{
    const int64_t operands = largest_operands(list);
    const int64_t low = min64(levels->bytes[0], min64(max64(operands / 64, 32), 1 << 10));
    const int64_t high = max64(levels->bytes[levels->count - 1], min64(operands, 1 << 30));
    int64_t first = 1, last = 1;
    while (2 * first <= low)
        first *= 2;
    while (last < high && last < NEST_MAX_MAGNITUDE)
        last *= 2;
    return (capacity_range){{.amount = first}, {.amount = last}};
}

/* Of the list's nest of that number, or of the one that stands for all its passes. */
static double nest_flops(arena *a, const listing *list, int number, const nest *n)
{
    const nest *consumer = epilogue_of(a, list, number);
    return fmin(flops_of_nest(a, n) + (consumer ? flops_of_nest(a, consumer) : 0), DBL_MAX);
}

static void add_to_entries(arena *a, const listing *list, const settings *o, json_t *root)
{
    const int *first_equal = equal_nests_of(a, list, o);
    for (int i = 0; i < list->count; i++) {
        json_t *entry = json_array_get(json_object_get(root, "nests"), (size_t)i);
        if (first_equal[i] < i)
            report_add(entry, "equal_to", json_integer(first_equal[i]));
        if (!list->nests[i]->body) /* a C statement has none, unless the language can say it */
            continue;

        report_add(entry, "flops", json_real(nest_flops(a, list, i, list->nests[i])));
        const pass_sum sum = passes_summed(a, &list->passes[i], list->nests[i]);
        if (sum.nest && !passes_are_one(&list->passes[i]))
            report_add(entry, "total_flops",
                       json_real(fmin((double)sum.most * nest_flops(a, list, i, sum.nest), DBL_MAX)));
    }
}

static void add_gpu_roofline(arena *a, const settings *o, const listing *list, json_t *root)
{
    static const char *const behind[] = {"L1", "L2", "main memory"};
    const gpu *g = settings_gpu(o);
    const double cycles = (double)g->cores * (double)g->hertz;
    const double rates[] = {GPU_SHARED_RATE * cycles, GPU_L2_RATE * cycles, (double)g->bytes_per_second};
    report_add_text(root, "roofline",
                    arena_format(a,
                                 "The roofs are the stated figures of the %s, without tensor cores. A core is taken to "
                                 "get %d bytes a cycle from L1, and %d from L2.",
                                 g->name, GPU_SHARED_RATE, GPU_L2_RATE));
    for (int i = 0; i < list->count; i++) {
        const int64_t lanes =
            nest_compute_type(list->nests[i]) == DTYPE_F64 && g->f64_lanes ? g->f64_lanes : g->f32_lanes;
        report_add(json_array_get(json_object_get(root, "nests"), (size_t)i), "peak",
                   json_real(2 * (double)lanes * cycles));
    }
    size_t l;
    json_t *level;
    json_array_foreach (json_object_get(root, "levels"), l, level) {
        const size_t roof = o->cache.count || l > 2 ? 2 : l;
        report_add(level, "bandwidth", json_real(rates[roof]));
        report_add_text(level, "behind", behind[roof]);
    }
}

/* A page without roofs is still of use, so a machine that cannot be measured gives only a reason. */
static bool add_roofline(arena *a, const settings *o, const listing *list, json_t *root, hbltile_diag *diag)
{
    const bool given = o->peak > 0;
    machine m = {0};
    roofline roofs = {.f64_flops_per_second = o->peak, .bytes_per_second = {o->bandwidth}};
    if (!given && !machine_detect(&m, diag))
        return false;
    const int threads = (int)min64(o->threads ? o->threads : plan_default_threads(&m), m.cores);
    if (!given && !roofline_measure(a, &m, threads, &roofs, diag)) {
        report_add_text(root, "roofline", arena_format(a, "This machine could not be measured: %s", diag->message));
        return diag->status != HBLTILE_STOPPED;
    }
    report_add_text(root, "roofline",
                    given ? "The peak and the bandwidth are as given."
                          : arena_format(a, "The roofs were measured on this machine, with %s vectors on %d thread%s.",
                                         m.vector.name, threads, threads == 1 ? "" : "s"));
    for (int i = 0; i < list->count; i++) {
        const int widths = !given && nest_compute_type(list->nests[i]) == DTYPE_F32 ? 2 : 1;
        report_add(json_array_get(json_object_get(root, "nests"), (size_t)i), "peak",
                   json_real(widths * roofs.f64_flops_per_second));
    }
    size_t l;
    json_t *level;
    json_array_foreach (json_object_get(root, "levels"), l, level) {
        const int behind = given || o->cache.count ? m.cache_count : (int)l; /* level 0 is the registers */
        report_add(level, "bandwidth", json_real(roofs.bytes_per_second[behind]));
        report_add_text(level, "behind", behind == m.cache_count ? "main memory" : arena_format(a, "L%d", behind + 1));
    }
    return true;
}

bool report_overview(arena *a, const program_forms *p, const settings *asked, json_t *root, hbltile_diag *diag)
{
    settings o = *asked;
    o.explain = o.pictures = true;
    if ((o.peak > 0) != (o.bandwidth > 0))
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "a roofline of your own needs both --peak and --bandwidth");
    listing list;
    level_list levels, swept;
    if (!analysis_subject(a, p, &o, &list, &levels, diag))
        return false;
    for (int i = 0; i < list.count; i++)
        if (!sparse_bound_refuse(list.nests[i], "report", diag))
            return false;
    if (levels.count > SEARCH_MAX_LEVELS)
        return DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, NOWHERE,
                         "--cache names at most %d levels, not %d; --sweep sets the range of the curves",
                         SEARCH_MAX_LEVELS, levels.count);
    whole_program whole;
    capacity_range usual = usual_sweep(&list, &levels);
    if (!levels_given(a, o.sweep.count ? &o.sweep : &(capacity_list){1, &usual}, p->default_type, &swept, diag) ||
        !analysis_write(a, p, &o, list, levels, true, &whole, root, diag))
        return false;
    const nest_sweep *sweeps = sweep_of_nests(a, &list, &o, swept, true, diag);
    if (!sweeps || !program_bounds_add(&whole.bounds, &o, swept, "sweep", root, diag) ||
        !fused_add(whole.fused, swept, sweeps, "sweep", root, diag))
        return false;
    sweep_add(a, &list, sweeps, swept, "sweep", root);
    add_to_entries(a, &list, &o, root);
    json_t *entries = report_add(root, "levels", json_array());
    for (int l = 0; l < levels.count; l++)
        report_add_text(report_add(entries, NULL, json_pack("{sI}", "capacity_bytes", (json_int_t)levels.bytes[l])),
                        "name", levels.names[l]);
    if (!settings_gpu(&o) || o.peak > 0)
        return add_roofline(a, &o, &list, root, diag);
    add_gpu_roofline(a, &o, &list, root);
    return true;
}
