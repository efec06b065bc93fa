/* An assignment on its way to nests, shared by the files that lower one. */
#ifndef LANG_LOWER_LOWERING_H
#define LANG_LOWER_LOWERING_H

#include "lang/lower/function.h"
#include "lang/lower/lower_where.h"

typedef lowered_part part;

/* The terms that run over the same loops. */
typedef struct {
    loop_set loops;
    const expr *body;
} group;

typedef struct {
    scope *scope;
    const clause *clause;
    resolved resolved;
    windows windows;
    bool in_subscript, rounds_down; /* a bare name may be an index; `/` gives the floor */
    loop_set left_loops;
    const node *pairing[NEST_MAX_LOOPS]; /* the last product found with the index in two factors */
    const node *whole_reduction;         /* that is all of the current term, so that conditions may limit its indices */
    const node *first_term;
    loop_set first_implied; /* what the first term sums without saying so */
    int group_count;
    group *groups;
    table wide_indices; /* by expression, the node of each affine index that f32 cannot hold */
} lowering;

/* lower_expression.c */

bool lower_part(lowering *w, const node *n, part *result);
/* The same, with these values of the lowering's two fields. */
bool lower_within(lowering *w, const node *n, bool in_subscript, bool rounds_down, part *result);
const expr *lower_negated(arena *a, const expr *e);
/* The loops that a reduction names. */
bool lower_bound_loops(lowering *w, const node *sum, loop_set *loops);
/* The first condition that has one of these loops, or NULL. `l` gets that loop. */
const node *lower_condition_on(const lowering *w, loop_set loops, int *l);
/* Fails if a condition has one of these loops of a reduction. */
bool lower_check_unconditioned(const lowering *w, const node *sum, loop_set bound);

/* lower_assignment.c */

/* The array in which terms are combined one after another, so that a narrow target is rounded only once. It is the
 * target itself if that loses nothing. The groups' bodies keep their meaning in a nest that writes it. */
const array *lower_widen(lowering *w, const array *target);
/* The value, in that array. NULL stays NULL. */
const value *lower_converted(lowering *w, const value *v, const array *to);
/* The nests of all groups. Returns the last one's result, or NULL. */
const value *lower_groups(lowering *w, const array *target, affine *subscripts, const value *base);

/* lower_picking.c: subscripts and conditions that are not affine. */

/* Gives the conditions their tests, before anything that they limit is lowered. */
bool lower_tests(lowering *w);
/* Changes the reference from the mention's array to the part that is gathered from it. */
bool lower_gather(lowering *w, const mention *m, reference *read);
/* If the statement only copies what has just been gathered, makes that its result and says so. */
bool lower_gathers_into(lowering *w, const array *target);
/* Writes the lowered groups at the left side's subscripts. `whole` is the array's earlier value. */
bool lower_scatter(lowering *w, const value *whole);
/* For a program that is only analysed: changes the subscripts of each array that is picked. */
void lower_merge_picked(const lowering *w);
/* For the same: reads what the subscripts read, so that it has the same inputs. */
bool lower_positions_unused(lowering *w, const mention *m);

#endif
