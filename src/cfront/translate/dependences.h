/* What limits the order of one item's statements, and which of those limits more storage would lift. */
#ifndef CFRONT_TRANSLATE_DEPENDENCES_H
#define CFRONT_TRANSLATE_DEPENDENCES_H

#include "cfront/translate/flow.h"

/* Beside the loops that carry a dependence: it holds within one pass of all the loops around both accesses. */
#define SAME_PASS LOOP_BIT(C_MAX_DEPTH)

/* Two accesses to one element, of which at least one writes. */
typedef struct {
    const c_access *from, *to;
    loop_set levels;
} dependence;

/* A web whose values live for one pass of some loops, so that each pass could have storage of its own. */
typedef struct {
    int web, depth;
    const char *name;
    loop_set reused;              /* the loops that reuse its storage */
    loop_set expandable;          /* those of them for which a program may give it an axis */
    interval ranges[C_MAX_DEPTH]; /* of their counters */
    bool can_move;                /* a program may keep it in an array of its own */
    bool is_copied_back;          /* because something may read its last values */
    const c_statement *inlined;   /* its one assignment, if the value can stand in for each read */
} scratch;

typedef struct {
    const scop *scop;
    const c_item *item;
    access_flow *flow;
    int count, update_count;
    dependence *dependences;
    dependence *updates;        /* of reductions: they may come in any order, but not at once */
    const scratch **scratch_of; /* for each of the scop's accesses, or NULL */
} item_order;

/* One for each item. */
item_order *c_orders_of(const scop *s);
void c_orders_release(const scop *s, item_order *orders);

/* Some of an item's statements, in rising order. */
typedef struct {
    int count;
    int *members;
} statement_set;

typedef bool dependence_filter(const void *context, const dependence *d);

/* The strongly connected components, in an order that keeps the dependences which count, and otherwise the statements'
 * own. A scratch that is private to more than `bound_below` loops holds its statements together. Gives their number. */
int c_components(const item_order *o, statement_set set, dependence_filter *counts, const void *context,
                 int bound_below, statement_set **components);

#endif
