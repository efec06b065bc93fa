#include "report/nest_figures.h"

#include "base/integer.h"
#include "report/c_file.h"
#include "report/epilogue.h"
#include "report/json.h"
#include "tiler/search.h"
#include "tiler/stream.h"

#include <inttypes.h>
#include <math.h>

/* A formula has only leading terms, so it leaves out a correction below this share of the bound. */
static const double NEGLIGIBLE_SHARE = 0.01;

bool nest_model_make(arena *a, const listing *list, int number, const nest *n, const settings *o, nest_model *m,
                     hbltile_diag *diag)
{
    *m = (nest_model){.arena = a, .nest = n, .in_c = list->in_c ? &list->in_c[number] : NULL};
    const statement_part part = list->parts ? list->parts[number] : (statement_part){0};
    m->handed_bytes = statement_part_handed_bytes(&part, n);
    m->consumer = epilogue_of(a, list, number);

    /* C says itself what a sum is held in. */
    const dtype result = n->references[0].value->array->type;
    const dtype usual = list->is_c ? result : accumulator_usual(result);
    if (!accumulation_of(a, n, &part, o->has_accumulator ? o->accumulator : usual, &m->sums, diag))
        return false;

    m->analysis = hbl_analyse(a, n);
    if (m->sums.extra_bytes)
        m->wide_analysis = hbl_analyse(a, accumulation_to_bound(a, &m->sums, &m->wide_spared_bytes));
    return listing_rules(n, o, &m->rules, diag);
}

int64_t nest_model_least_capacity(const nest_model *m)
{
    return max64(hbl_least_capacity(m->sums.wide), streams_of(m->arena, m->sums.wide)->point_bytes);
}

static int formula_unit(const nest_model *m, const hbl_bound *bound)
{
    return bound->formula_in_bytes ? 1 : dtype_bytes(m->nest->references[0].value->array->type);
}

/* Lowers the bound, and its formula with it. */
static void take_off(const nest_model *m, hbl_bound *bound, int64_t bytes)
{
    if (bytes == 0)
        return;

    if (bound->bytes < INT64_MAX && bytes < INT64_MAX) {
        bound->bytes = max64(bound->bytes - bytes, 0);
        bound->real_bytes = (double)bound->bytes * (1 - 0x1p-50);
    } else {
        bound->real_bytes = bytes < INT64_MAX ? fmax(bound->real_bytes - (double)bytes, 0) * (1 - 0x1p-40) : 0;
        bound->bytes = bound->real_bytes < 0x1p63 ? (int64_t)bound->real_bytes : INT64_MAX;
    }

    if ((double)bytes > NEGLIGIBLE_SHARE * bound->real_bytes)
        bound->formula = arena_format(m->arena, "%s − %" PRId64, bound->formula, bytes / formula_unit(m, bound));
}

/* Wide partial sums take more room, so the wide nest's bound is usually the better one. */
static bool bound_alone(const nest_model *m, int64_t capacity_bytes, hbl_bound *bound, const char **proof,
                        hbltile_diag *diag)
{
    hbl_bound wide = {0};
    if ((m->wide_analysis && !hbl_bound_at(m->wide_analysis, capacity_bytes, &wide, diag)) ||
        !hbl_bound_at(m->analysis, capacity_bytes, bound, diag))
        return false;

    hbl_bound settled = wide;
    take_off(m, &settled, m->wide_spared_bytes);
    if (settled.real_bytes <= bound->real_bytes) {
        if (proof)
            *proof = hbl_explain_bound(m->analysis, bound);
        return true;
    }

    if (proof)
        *proof = arena_format(m->arena,
                              "%sThat counts all of %s as partial sums, in %s. Its finished elements are narrower,\n"
                              "which takes off %" PRId64 " bytes.\n",
                              hbl_explain_bound(m->wide_analysis, &wide), m->nest->references[0].value->array->name,
                              dtype_name(m->sums.wide->references[0].value->array->type), m->wide_spared_bytes);
    settled.compulsory_bytes = bound->compulsory_bytes;
    *bound = settled;
    return true;
}

static void become_compulsory(hbl_bound *bound, const char *regime_text)
{
    bound->regime = REGIME_COMPULSORY;
    bound->regime_text = regime_text;
    bound->formula = "inputs read + results left";
}

/* Only the inputs that the statement reads first-hand and the results that it leaves are compulsory. */
static void settle_in_c_file(const nest_model *m, hbl_bound *bound)
{
    const c_nest *statement = m->in_c;
    const int64_t gain = max64(bound->bytes - bound->compulsory_bytes - statement->fresh_bytes, 0);
    const int64_t bytes = saturating_add(statement->own_bytes, gain);
    take_off(m, bound, max64(bound->bytes - bytes, 0));
    bound->bytes = bytes;
    bound->real_bytes = (double)bytes * (1 - 0x1p-50);
    bound->compulsory_bytes = statement->own_bytes;
    if (gain == 0)
        become_compulsory(bound, "compulsory");
}

/* Take any execution of the whole statement, and keep only this nest's iterations. One more store for each element
 * that it hands on, and one more load for each that it receives, make that an execution of the nest alone. */
static void settle_in_statement(const nest_model *m, hbl_bound *bound)
{
    take_off(m, bound, m->handed_bytes);
    if (bound->regime == REGIME_COMPULSORY)
        become_compulsory(bound, bound->regime_text);
}

/* The sum's bound counts none of these arrays, so their loads come on top. */
static void add_consumer(const nest_model *m, hbl_bound *bound, const char **proof)
{
    const int64_t bytes = epilogue_own_bytes(m->consumer, m->nest);
    if (bytes == 0)
        return;

    bound->bytes = saturating_add(bound->bytes, bytes);
    bound->real_bytes = (bound->real_bytes + (double)bytes) * (1 - 0x1p-50);
    bound->formula = arena_format(m->arena, "%s + %" PRId64, bound->formula, bytes / formula_unit(m, bound));
    if (proof)
        *proof = arena_format(m->arena, "%sThe fused consumer loads %" PRId64 " bytes of other arrays besides.\n",
                              *proof, bytes);
}

bool nest_model_bound(const nest_model *m, int64_t capacity_bytes, hbl_bound *bound, const char **proof,
                      hbltile_diag *diag)
{
    if (!bound_alone(m, capacity_bytes, bound, proof, diag))
        return false;

    if (m->consumer)
        add_consumer(m, bound, proof);
    if (m->in_c) {
        settle_in_c_file(m, bound);
        if (proof)
            *proof = c_nest_explain(m->arena, m->in_c, *proof);
    } else if (m->handed_bytes) {
        settle_in_statement(m, bound);
        if (proof)
            *proof = arena_format(m->arena,
                                  "%sThat is for this nest alone. Up to %" PRId64
                                  " bytes pass between it and the rest of its\n"
                                  "statement. They may stay in fast memory, so they are taken off.\n",
                                  *proof, m->handed_bytes);
    }
    return true;
}

traffic nest_model_traffic(const nest_model *m, const traffic *wide)
{
    const traffic moved = accumulation_traffic(m->arena, &m->sums, wide);
    return m->consumer ? epilogue_traffic(m->arena, m->consumer, &moved) : moved;
}

static bool search_each_level(const nest_model *m, int count, const int64_t *capacity_bytes, traffic *moved,
                              hbltile_diag *diag)
{
    schedule *best = ARENA_NEW(m->arena, schedule, count);
    if (!m->in_c || !m->in_c->ordered)
        return search_sweep(m->arena, m->sums.wide, &m->rules, count, capacity_bytes, best, moved, diag);

    for (int l = 0; l < count; l++)
        if (!c_nest_schedule(m->arena, m->sums.wide, m->in_c, &m->rules, 1, &capacity_bytes[l], &best[l], &moved[l],
                             diag))
            return false;
    return true;
}

bool nest_model_figures(const nest_model *m, schedule_choice choice, int count, const int64_t *capacity_bytes,
                        figures *found, hbltile_diag *diag)
{
    for (int l = 0; l < count; l++) {
        hbl_bound bound;
        if (!nest_model_bound(m, capacity_bytes[l], &bound, NULL, diag))
            return false;
        found[l] = (figures){.bound = bound.bytes, .traffic = INT64_MAX, .real_bound = bound.real_bytes};
    }
    if (choice == SCHEDULE_NONE)
        return true;

    schedule best;
    traffic *moved = ARENA_NEW(m->arena, traffic, count);
    if (choice == SCHEDULE_FOR_EACH_LEVEL && !search_each_level(m, count, capacity_bytes, moved, diag))
        return false;
    if (choice == SCHEDULE_FOR_ALL_LEVELS &&
        !c_nest_schedule(m->arena, m->sums.wide, m->in_c, &m->rules, count, capacity_bytes, &best, moved, diag))
        return false;
    for (int l = 0; l < count; l++)
        found[l].traffic = nest_model_traffic(m, &moved[l]).total_bytes;
    return true;
}

/* Every element that some pass reaches moves at least once, unless it is handed on. */
static int64_t reached_bytes(const listing *list, int number)
{
    const nest *looped = list->passes[number].looped;
    const array *arrays[NEST_MAX_REFERENCES];
    int place[NEST_MAX_REFERENCES];
    int64_t bytes = 0;
    for (int k = nest_arrays(looped, arrays, place) - 1; k >= 0; k--)
        if (!arrays[k]->symmetry)
            bytes = saturating_add(
                bytes, saturating_mul(count_array_footprint(looped, arrays[k]).low, dtype_bytes(arrays[k]->type)));
    return max64(bytes - statement_part_handed_bytes(&list->parts[number], looped), 0);
}

/* Passes do not start from an empty memory. What one leaves there is at most M bytes, which it need not store and the
 * next need not load. So each boundary takes 2 M off the sum of their bounds. */
static void allow_for_warm_passes(figures *total, int64_t passes, int64_t capacity_bytes, int64_t floor_bytes)
{
    const int64_t spared = saturating_mul(max64(passes - 1, 0), saturating_mul(2, capacity_bytes));
    const double real_spared = 2 * (double)passes * (double)capacity_bytes;
    if (total->bound < INT64_MAX) {
        total->bound = max64(total->bound - spared, floor_bytes);
        total->real_bound = (double)total->bound * (1 - 0x1p-50);
    } else if (passes > 1) {
        total->real_bound = fmax(total->real_bound * (1 - 0x1p-40) - real_spared, (double)floor_bytes * (1 - 0x1p-50));
        total->bound = total->real_bound < 0x1p63 ? (int64_t)total->real_bound : INT64_MAX;
    }
}

bool figures_of_all_passes(arena *a, const listing *list, int number, const settings *o, schedule_choice choice,
                           int count, const int64_t *capacity_bytes, const figures *one, figures *totals,
                           hbltile_diag *diag)
{
    const nest_passes *passes = &list->passes[number];
    const pass_sum sum = passes_summed(a, passes, list->nests[number]);
    for (int l = 0; l < count; l++)
        totals[l] = passes->differ ? (figures){.traffic = INT64_MAX} : one[l];

    nest_model all;
    if (passes->differ && sum.nest &&
        !(nest_model_make(a, list, number, sum.nest, o, &all, diag) &&
          nest_model_figures(&all, choice, count, capacity_bytes, totals, diag)))
        return false;

    const int64_t reached = passes->looped && passes->least > 0 ? reached_bytes(list, number) : 0;
    for (int l = 0; l < count; l++) {
        figures *t = &totals[l];
        *t = (figures){saturating_mul(sum.least, t->bound), saturating_mul(sum.most, t->traffic),
                       (double)sum.least * t->real_bound};

        /* The first pass does start from an empty memory, and what it writes is stored sooner or later. */
        const int64_t first_pass = passes->least > 0 && !passes->differ ? one[l].bound : 0;
        allow_for_warm_passes(t, passes->least, capacity_bytes[l], max64(first_pass, reached));
    }
    return true;
}

void figures_add_totals(json_t *level, const figures *totals, schedule_choice choice)
{
    report_add(level, "total_lower_bound_bytes", report_at_least(totals->bound, totals->real_bound));
    if (choice != SCHEDULE_NONE)
        report_add(level, "total_traffic_bytes", report_at_most(totals->traffic));
}
