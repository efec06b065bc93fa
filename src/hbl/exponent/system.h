/* The inequalities rank H <= sum_j s_j rank phi_j(H) of some linear maps: those met so far, and a way to decide all. */
#ifndef HBL_EXPONENT_SYSTEM_H
#define HBL_EXPONENT_SYSTEM_H

#include "hbl/exponent.h"
#include "hbl/exponent/rank_proof.h"
#include "hbl/lp.h"

typedef struct {
    matrix subgroup;
    const int *image_ranks; /* one for each map */
} inequality;

/* Coordinates that no map mixes with others. Weights are feasible if they are for every summand. */
typedef struct {
    loop_set coordinates;
    matrix *maps; /* on those coordinates alone */
    bool closed;  /* the kernels' whole lattice is among the inequalities, which therefore suffice */
} summand;

typedef struct {
    arena *arena;
    int dimension, map_count;
    const matrix *maps;
    bool bounded; /* no direction is in every kernel */
    int summand_count;
    summand *summands;
    int inequality_count;
    inequality *inequalities;
    int64_t work; /* multiplications left; the owner may add more */
} hbl_system;

/* Starts with a prefix of the lattice that the kernels generate. */
hbl_system system_of(arena *a, int dimension, const matrix *maps, int map_count, int64_t work);
/* One map for each reference. */
hbl_system system_of_nest(arena *a, const nest *n, int64_t work);

/* If the weights fail, *violated is the place of an inequality that shows it, perhaps a new one. */
verdict system_check(hbl_system *s, weighting w, int *violated);

/* The dual of minimising costs . weights over the known inequalities: a column for each of those, and a row, whose
 * price is its weight, for each map. */
lp system_dual_program(arena *a, const hbl_system *s, const double *costs);

typedef enum { MINIMUM_PROVED, MINIMUM_TOO_EXPENSIVE, MINIMUM_UNSETTLED } minimum;

/* Looks for the weights of least cost, unless that is sure to be `ceiling` or more. The costs are not negative. The
 * weights, in the system's arena, are rounded up where their denominator is too large to prove. */
minimum system_minimise(hbl_system *s, const double *costs, double ceiling, weighting *w);

matrix map_of_reference(arena *a, const nest *n, int r);
hbl_subgroup subgroup_of(arena *a, matrix basis);

#endif
