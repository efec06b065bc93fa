/* A nest with symbols as the model of a size-generic kernel, and the box on which to call that. */
#ifndef CFRONT_GENERIC_STATEMENT_H
#define CFRONT_GENERIC_STATEMENT_H

#include "cfront/translate/translate.h"
#include "tiler/kernel/open_sizes.h"

/* The blocks around a nest. In isl's sets, the pass of the one at depth d is the parameter `hbl_passD`. */
typedef struct {
    int depth;
    const char *names[C_MAX_DEPTH];
    isl_set *passes; /* the values of the symbols and of those parameters with which the nest is reached */
} c_surroundings;

typedef struct {
    nest *model;
    open_sizes open;
    const storage **storages;                                      /* for each of the model's references */
    const char *origins[NEST_MAX_LOOPS], *extents[NEST_MAX_LOOPS]; /* as C; an origin that is always 0 is NULL */
    isl_set *box, *written;                                        /* in a pass; the caller frees them */
} c_generic_statement;

/* The nest's points in one pass of the blocks. */
isl_set *c_points_of(const scop *s, const nest *n, const c_surroundings *around);
/* Takes the points. */
isl_set *c_elements_at(const scop *s, const nest *n, int reference, isl_set *points);
/* Takes the set, and gives its points in all passes. */
isl_set *c_in_any_pass(isl_set *set);

/* Fills in all but the strides, and narrows `*valid` to the sizes at which the result is right. False if no kernel can
 * do the nest's work in place. */
bool c_generic_statement_of(const storage_table *table, const nest *n, const c_surroundings *around, isl_set **valid,
                            c_generic_statement *made);

#endif
