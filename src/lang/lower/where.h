/* The affine conditions of a `where`, over the loops of its statement's draft. */
#ifndef LANG_LOWER_WHERE_H
#define LANG_LOWER_WHERE_H

#include "lang/lower/scope.h"
#include "loopnest/counting/shadow.h"

enum { WHERE_MAX_CONDITIONS = 32 };

typedef struct {
    const node *node;
    affine form; /* at least 0; or, if it excludes, not 0 */
    bool excludes;
    int stored; /* of a `stored` condition, its element's place in the draft; the form then only marks its loops */
    bool is_computed; /* it is not affine, and likewise */
    const expr *test; /* of such a one, once it is lowered */
} where_condition;

typedef struct {
    int count;
    where_condition *items;
} where_list;

/* The draft has the conditions' indices among its loops, with their extents. `==` becomes two conditions. */
bool where_read(scope *s, const clause *c, const nest *draft, where_list *result);
/* Those that have no loops but these. */
where_list where_within(arena *a, where_list all, loop_set loops);
/* Whether it is proved that 0 <= f < length wherever the conditions hold. */
bool where_keeps_inside(arena *a, where_list conditions, const nest *draft, const affine *f, int64_t length);

/* The domain as disjoint parts, at least one, cut at each `!=`. Returns their number, or 0 if that is past the limit.
 */
int where_parts(arena *a, where_list conditions, const nest *draft, region parts[SHADOW_MAX_PARTS]);

#endif
