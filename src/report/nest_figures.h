/* The bound and the traffic of one listed nest. They allow for the statement or the C file around it, and for the width
 * of its partial sums. `bound`, `tile`, `sweep` and `report` all get their figures here. */
#ifndef REPORT_NEST_FIGURES_H
#define REPORT_NEST_FIGURES_H

#include "hbl/bound.h"
#include "report/accumulator.h"
#include "report/listing.h"

#include <jansson.h>

typedef struct {
    arena *arena;
    const nest *nest;
    const c_nest *in_c;   /* NULL unless it is a C statement as written */
    int64_t handed_bytes; /* see statement_parts.h */
    const nest *consumer; /* see epilogue.h */
    accumulation sums;    /* schedules are searched and scored on `sums.wide` */
    tile_rules rules;
    hbl_analysis *analysis;
    hbl_analysis *wide_analysis; /* NULL unless the partial sums are wide */
    int64_t wide_spared_bytes;
} nest_model;

/* `n` is the list's nest of that number, or the one that stands for all its passes. */
bool nest_model_make(arena *a, const listing *list, int number, const nest *n, const settings *o, nest_model *m,
                     hbltile_diag *diag);
/* The bytes that one iteration needs. */
int64_t nest_model_least_capacity(const nest_model *m);
/* `proof` may be NULL. */
bool nest_model_bound(const nest_model *m, int64_t capacity_bytes, hbl_bound *bound, const char **proof,
                      hbltile_diag *diag);
/* The traffic to report, given that of `sums.wide`. */
traffic nest_model_traffic(const nest_model *m, const traffic *wide);

typedef struct {
    int64_t bound, traffic; /* INT64_MAX stands for "that or more"; of traffic, also for "not known" */
    double real_bound;
} figures;

typedef enum { SCHEDULE_NONE, SCHEDULE_FOR_ALL_LEVELS, SCHEDULE_FOR_EACH_LEVEL } schedule_choice;

/* Fills one of `found` for each capacity. */
bool nest_model_figures(const nest_model *m, schedule_choice choice, int count, const int64_t *capacity_bytes,
                        figures *found, hbltile_diag *diag);
/* Fills `totals` for all the passes of the list's nest, run in order, given the figures of one. The bound is for the
 * fewest passes that the blocks may make, and lets each use what the last left in fast memory. The traffic is for the
 * most passes, each from an empty memory. */
bool figures_of_all_passes(arena *a, const listing *list, int number, const settings *o, schedule_choice choice,
                           int count, const int64_t *capacity_bytes, const figures *one, figures *totals,
                           hbltile_diag *diag);
/* Adds "total_lower_bound_bytes" and, if there is a schedule, "total_traffic_bytes". */
void figures_add_totals(json_t *level, const figures *totals, schedule_choice choice);

#endif
