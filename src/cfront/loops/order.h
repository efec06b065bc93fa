/* What the search for tiles knows of some statements, as isl's relations. Unit k's runs are the tuples `Uk[…]`. */
#ifndef CFRONT_LOOPS_ORDER_H
#define CFRONT_LOOPS_ORDER_H

#include "cfront/loops/tiles.h"

#include <isl/schedule.h>
#include <isl/union_map.h>
#include <isl/union_set.h>

typedef struct {
    const scop *scop;
    int count;
    c_unit_of_work *units;
    isl_union_set *runs;
    isl_union_map *dependences; /* every other pair that must stay in order follows from these */
} c_partial_order;

/* False if the statements cannot leave their loops. It is to be released either way. */
bool c_partial_order_of(const item_order *o, const bool *has, c_partial_order *order);
void c_partial_order_release(c_partial_order *order);

/* Takes the map, which is from a statement's counters. */
isl_map *c_from_unit(const c_partial_order *order, const c_unit_of_work *unit, isl_map *map);
const c_unit_of_work *c_unit_named(const c_partial_order *order, const char *name);
/* The unit's write, if the unit only adds a real to it; else NULL. */
const c_access *c_summed_by(const c_partial_order *order, const c_unit_of_work *unit);
/* Whether two dependent runs differ in this dimension of the schedule, and in no other. Takes the schedule. */
bool c_carries(const c_partial_order *order, isl_union_map *schedule, int dimension);

/* Takes the schedule, whose marks stand before the loops within a tile. */
const c_code *c_code_of(const c_partial_order *order, isl_schedule *schedule);

#endif
