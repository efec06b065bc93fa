/* Ends a run, with a message, if a condition that it computes fails. That takes no statement of a new kind: it is a
 * solve of order 1 whose matrix is 0 on failure, and whose label says what failed. So it runs, prints and is emitted as
 * any. */
#ifndef LOOPNEST_REQUIREMENT_H
#define LOOPNEST_REQUIREMENT_H

#include "loopnest/builder.h"

typedef enum {
    REQUIRE_DISTINCT_EIGENVALUES,
    REQUIRE_DISTINCT_SINGULAR_VALUES,
    REQUIRE_INDEPENDENT_COLUMNS,
    REQUIRE_SYMMETRY,
    REQUIRE_ANTISYMMETRY,
    REQUIRE_ORTHONORMAL,
    REQUIRE_DIGITS,
    REQUIREMENT_KINDS
} requirement_kind;

typedef struct {
    requirement_kind kind;
    const char *subject; /* the name of the array that the message is about */
    position at;
    const value *failures; /* a scalar; the run goes on only if it is 0 */
} requirement;

/* Appends the statements. Returns a scalar that is 1, of the type of `failures`. The test runs only if that is needed,
 * and before whatever reads it, so multiply what it protects by it. */
const value *requirement_add(builder *b, block *to, const requirement *r);

/* Whether the call is the test of a declaration. Its program may have no other use for LAPACK, so it runs without: it
 * fails if its first argument, a double, is 0, and otherwise sets its result, a double, to 1. */
bool requirement_tests_declaration(const call *c);

/* Whether the call is such a test. If so, this sets the message for its failure. */
bool requirement_explain(const call *c, hbltile_diag *diag);

#endif
