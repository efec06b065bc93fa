/* What the guards of guards.h share, and the simplest of them: dx[i] = when(w[i], w[i] / x[i]). */
#ifndef AD_GUARDER_H
#define AD_GUARDER_H

#include "ad/zeros.h"

/* A nest with fewer points takes too little time for its form to matter, so it is tested at each. */
enum { GUARD_FEW_POINTS = 1 << 12 };

typedef struct {
    expansion *expansion;
    const zeros *known; /* of the values from before the guards */
    int known_count;
    const bool *is_data; /* it is no seed, and owes nothing to a variable */
    arena *scratch;      /* for one nest */
} guarder;

/* Adds a nest that writes a new array like the model. Returns NULL if that is past a limit, as do all that follow. */
const value *guard_add_nest(const guarder *g, const nest *draft, const array *model, const char *role,
                            affine *subscripts, const expr *body);
/* A read of a new array over these loops, which holds the expression summed over its others. */
const expr *guard_stored(const guarder *g, nest *draft, const char *role, const expr *e, loop_set loops);
/* The nest with another body, in terms of the draft, and over these loops. */
nest *guard_rewritten(const guarder *g, const nest *draft, const expr *body, loop_set loops);
/* Operation k, with its operands taken from `nodes`. */
const expr *guard_with_operands(arena *a, const body_zeros *b, int k, const expr *const *nodes);

/* Whether zeros of that kind need a guard from the factor. */
bool guard_endangers(const operation_zeros *factor, zeros_kind weight);
/* Whether some product in the body does. */
bool guard_is_needed(const body_zeros *b);

nest *guard_each_point(const guarder *g, const nest *n, const body_zeros *b);

/* Makes a large sum that needs a guard a product of arrays, if it can. Their zeros must then be found anew. */
nest *guard_store_factors(const guarder *g, nest *n);
/* Whether the body is a product of numbers and reads, and some loop reuses each weight. */
bool guard_is_contraction(const nest *n, const body_zeros *b);
nest *guard_contraction(const guarder *g, nest *n, const body_zeros *b);

/* The nest at just the points of the body's diagonal. */
nest *guard_on_diagonal(const guarder *g, const nest *n, const body_zeros *b);
/* Of a large nest: the factor that has a Jacobian's axes, if it needs no guard and can stand outside all tests; or
 * NULL. */
const value *guard_free_weight(const guarder *g, const nest *n, const body_zeros *b);
/* Moves that factor outside the tests. */
nest *guard_move_outside(const guarder *g, nest *n, const value *weight);
/* Has a nest with tests read the diagonals of its other weights from arrays of their own. */
nest *guard_copy_diagonals(const guarder *g, nest *n, const value *free_weight);
/* Gives each factor with a test an array of its own, if that is smaller than the nest or its result. */
nest *guard_store_tests(const guarder *g, nest *n);

#endif
