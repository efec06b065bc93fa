/* The statements that test a declaration. Each function appends them, and gives a scalar that is 1; see
 * loopnest/requirement.h. */
#ifndef OPT_CLAIM_TESTS_H
#define OPT_CLAIM_TESTS_H

#include "loopnest/builder.h"
#include "loopnest/symmetry.h"

typedef struct {
    builder builder;
    position at;
    const statement **makers; /* by value id; NULL for an input, and for what a pass starts with */
} claim_writer;

/* Appends the nest in which each point of the draft, as far as the body uses its loops, adds to the left side. */
nest *claim_add_nest(claim_writer *w, nest *draft, reference left, const expr *body);

/* Tests that `v`, which stands for the program's value `written`, has the symmetry of `declared`, an array of the same
 * rank. The terms, which may be none, are the nests that add up to it. */
const value *claim_test_symmetry(claim_writer *w, const value *v, const value *written, const array *declared,
                                 const nest *const *terms, int term_count);
/* `earlier` is NULL, or the result of another test, which this one then needs. */
const value *claim_test_orthonormal(claim_writer *w, const orthonormal_value *claim, const value *earlier);

#endif
