/* Packed axes. A fold numbers the unique tuples of some variables, which are an array's axes or a nest's loops. */
#ifndef LOOPNEST_FOLD_H
#define LOOPNEST_FOLD_H

#include "loopnest/nest.h"

/* A lone variable, or a group of like items, each a row-major tuple of folds. A group's tuples are those whose items
 * descend, strictly if its sign is -1, in lexicographic order: (a,b) with a >= b is number a(a+1)/2 + b. */
typedef struct fold {
    int items, parts; /* no items in a lone variable */
    int sign;         /* that an exchange of two items gives */
    int variable;
    int64_t extent;              /* its tuples, or INT64_MAX if they are that many or more */
    const struct fold *children; /* the parts of each item in turn */
} fold;

/* A row-major array with a fold for each axis. */
typedef struct {
    int rank;
    fold *axes;
} packing;

/* Variable k goes to to[k]. As a symmetry of X, it says that X[s] is sign * X[s[to[0]], s[to[1]], ...]. */
typedef struct {
    uint8_t to[ARRAY_MAX_RANK];
    int sign;
} permutation;

/* The result of a CALL_REPACK, at the tuple of variables that each of its elements stands for, is the argument at that
 * tuple, with the sign that sorting it gives. `to` has each variable once; `from` may repeat or lack some. */
typedef struct repacking {
    packing to, from;
    uint32_t weighted; /* the axes of `to` along which an element is multiplied by the tuples that it stands for */
} repacking;

permutation permutation_identity(void);
permutation permutation_composed(const permutation *second, const permutation *first);

fold fold_lone(int variable, int64_t extent);
/* The children are copied. */
fold fold_group(arena *a, int items, int parts, int sign, const fold *children);
uint32_t fold_variables(const fold *f);
int fold_first_variable(const fold *f);
bool fold_equal(const fold *f, const fold *g);
/* With each variable k renamed as[k], and of extent extents[as[k]]. */
fold fold_renamed(arena *a, const fold *f, const uint8_t *as, const int64_t *extents);
/* The most tuples that one of its own stands for. */
double fold_order(const fold *f);
/* Whether some tuple, being 0, has no place in it. */
bool fold_is_strict(const fold *f);
/* The exchange of a group's items `item` and `item + 1`. */
permutation fold_exchange(const fold *f, int item);

/* Each axis alone. */
packing packing_whole(arena *a, const array *of);
/* The same, but with these groups of its axes, each in the place of the first that it has. */
packing packing_of_groups(arena *a, const array *of, const fold *groups, int count);
bool packing_equal(const packing *p, const packing *q);
bool packing_is_whole(const packing *p);

#endif
