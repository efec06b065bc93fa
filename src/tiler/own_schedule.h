/* Schedules and rules as a user spells them. Failures are HBLTILE_INVALID, with no position. */
#ifndef TILER_OWN_SCHEDULE_H
#define TILER_OWN_SCHEDULE_H

#include "tiler/grid.h"
#include "tiler/traffic.h"

/* An option serves all the nests of a program, and each nest ignores the names that it lacks. This checks that `list`
 * (the argument of `option`, such as "--tile"; NULL passes) names only indices that one of the nests has. */
bool own_names_check(const char *option, const char *list, int nest_count, const nest *const *nests,
                     hbltile_diag *diag);

/* Sets rules->multiple_of from a list such as "k=16,j=4"; NULL is an empty list. */
bool own_multiples_parse(const nest *n, const char *list, tile_rules *rules, hbltile_diag *diag);

/* Sets request->given from a list such as "i=4,j=2"; NULL is an empty list. Their product must be request->ranks, or
 * becomes that if it is 0. The nest's other loops are not cut, unless it lacks an index of the list. */
bool own_grid_parse(const nest *n, const char *list, grid_request *request, hbltile_diag *diag);

/* `tiles` is such as "i=64,j=256", or with several levels, the outermost first, "i=512:64,j=256". `order` is such as
 * "j,i,k", the outermost first; docs/schedules.md has the details. Either may be NULL, and so may the rules. Every
 * loop of the result runs along one index, and each index ends with a step of 1. The leaf is what the last tile loop
 * encloses; without one, it is the innermost loop and any others that the order leaves out. */
bool own_schedule_parse(arena *a, const nest *n, const char *tiles, const char *order, const tile_rules *rules,
                        schedule *own, hbltile_diag *diag);

#endif
