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

/* What c_tiles_of asks of each kind of tiles. */
typedef struct {
    const item_order *order;
    const bool *has;
    bool always, has_lanes;
    bool reuses;   /* the statements use their elements often enough for tiles to save traffic */
    bool has_rows; /* they have row pointers, which kernels cannot follow */
    const c_statement *largest;
} c_tile_request;

// NOLINTBEGIN(bugprone-macro-parentheses): x is declared
#define FOR_EACH_OF_UNIT(x, s, unit)                                                                                   \
    for (const c_access *x = (s)->accesses + (s)->statements[(unit)->first].first_access;                              \
         (x) < (s)->accesses + (s)->access_count && (x)->statement < (unit)->end; (x)++)
// NOLINTEND(bugprone-macro-parentheses)

/* Finds the units alone. False if the statements cannot leave their loops. It is to be released either way. */
bool c_partial_order_of(const item_order *o, const bool *has, c_partial_order *order);
/* Sets the runs, and the fewest dependences. */
void c_find_direct_dependences(c_partial_order *order);
/* Every two runs that reach one element, and of which one writes it, from the earlier to the later. */
isl_union_map *c_conflicts(const c_partial_order *order, bool with_scalars);
/* From runs to vectors whose lexicographic order is that of the loops as written. */
isl_map *c_time_of_unit(const c_partial_order *order, const c_unit_of_work *unit);
isl_union_map *c_times_of_units(const c_partial_order *order);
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
/* Takes the last two. Loops for one thread, which are right wherever the parameters are in `context`. */
const c_code *c_code_in_order(const c_partial_order *order, isl_union_map *times, isl_set *context);
/* These take their last argument too, and give C that may stand among the loops. */
const char *c_loop_function(const scop *s, isl_set *context, isl_pw_aff *function);
const char *c_loop_condition(const scop *s, isl_set *context, isl_set *holds);
/* The values of the scop's symbols, if it has any, at which its analysis holds. */
isl_set *c_valid_sizes(const scop *s);
/* C for whether the statement has about so many points in each pass of its first `level` loops. */
const char *c_has_points(const scop *s, const c_statement *st, int level, double points);

#endif
