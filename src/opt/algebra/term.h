/* Sums of products of tensors, in which an identity is a repeated axis: the form that the optimizer rewrites. */
#ifndef OPT_ALGEBRA_TERM_H
#define OPT_ALGEBRA_TERM_H

#include "opt/order/contraction.h"

enum {
    TERM_MAX_FACTORS = CONTRACTION_MAX_FACTORS,
    TERM_MAX_INDICES = CONTRACTION_MAX_INDICES,
    POLYNOMIAL_MAX_TERMS = 64
};

typedef uint32_t axis_set;

typedef struct tensor tensor;

typedef struct {
    tensor *tensor;
    uint8_t index[ARRAY_MAX_RANK];
    bool derived; /* a derivative wrote this read, so it may cancel; under fast math, every read counts as such */
} factor;

/* The coefficient times the factors, summed over the indices that no axis carries. Where two axes carry one index, the
 * term is 0 off their diagonal. Along an axis whose index no factor has, it is constant. Immutable. */
typedef struct {
    double coefficient;
    int rank, index_count, factor_count;
    uint8_t axis[ARRAY_MAX_RANK];
    const loop *indices;
    const factor *factors;
} term;

/* Terms of one shape, added up. */
typedef struct {
    int count;
    term *terms;
} polynomial;

#define FOR_EACH_TERM(t, p) for (const term *(t) = (p)->terms; (t) < (p)->terms + (p)->count; (t)++)
#define FOR_EACH_FACTOR(f, t) for (const factor *(f) = (t)->factors; (f) < (t)->factors + (t)->factor_count; (f)++)

/* A term being changed, with room for two. */
typedef struct {
    double coefficient;
    int rank, index_count, factor_count;
    uint8_t axis[ARRAY_MAX_RANK];
    loop indices[2 * TERM_MAX_INDICES];
    uint8_t same_as[2 * TERM_MAX_INDICES];
    bool dropped[2 * TERM_MAX_INDICES]; /* an unused index that is not dropped multiplies the term by its extent */
    factor factors[2 * TERM_MAX_FACTORS];
} term_draft;

/* Well within the range of f32: numbers that were apart as written must not overflow or vanish together. */
bool term_coefficient_is_safe(double coefficient);

index_set factor_indices(const factor *f);
index_set term_axis_indices(const term *t);
index_set term_factor_indices(const term *t, factor_set factors);
/* The indices of these factors that an axis or another factor has too. */
index_set term_open_indices(const term *t, factor_set factors);
index_set term_indices_on(const term *t, axis_set axes);
index_set factor_indices_on(const factor *f, axis_set axes);
/* The factors that are linked to the reached indices, which it extends, by indices outside the barrier. */
factor_set term_linked_factors(const term *t, index_set barrier, index_set *reached);
/* The tensor, if the term is one with its axes permuted: axis a of the term is its axis place[a]. Else NULL. */
tensor *term_as_permutation(const term *t, uint8_t *place);
axis_set term_axes_of(const term *t, int index);
double term_points(const term *t, index_set indices);
bool term_sums(const term *t);
bool term_is_diagonal(const term *t);
/* Whether a derivative wrote one of these factors. */
bool term_is_derived(const term *t, factor_set factors);

/* With the term's coefficient, axes and indices, and the given ones of its factors. */
void term_draft_start(term_draft *d, const term *t, factor_set kept);
/* A term of ones in the shape of t, in which axis a has index a. */
void term_draft_start_like(term_draft *d, const term *t);
int term_draft_index(term_draft *d, loop index);
/* Multiplies by another term, whose axis a is given the draft's index at[a]. */
void term_draft_multiply(term_draft *d, const term *t, const uint8_t *at);
void term_draft_unify(term_draft *d, int i, int j);
void term_draft_drop(term_draft *d, index_set indices);
/* Cancels the orthonormal pairs that may be, and renumbers. Fails past a limit, or if the coefficient is not safe. */
bool term_draft_finish(arena *a, term_draft *d, term *made);

/* These factors alone, with coefficient 1 and with the given indices as axes. */
term term_part(arena *a, const term *t, factor_set factors, int rank, const uint8_t *axis);
/* The whole of a tensor, with its axes in order. */
term term_of_tensor(arena *a, tensor *of);
/* The term with another in place of one of its factors. */
bool term_substitute(arena *a, const term *t, int place, const term *inner, term *made);

polynomial polynomial_of_term(arena *a, term t);
/* Adds to a like term if there is one. Only for a polynomial that this function built, from {0}. Fails past a limit,
 * or if two terms that the user wrote would cancel. */
bool polynomial_add(arena *a, polynomial *p, const term *t);
bool polynomial_add_draft(arena *a, polynomial *p, term_draft *d);
/* The axes along which some term changes. */
axis_set polynomial_varying_axes(const polynomial *p);
/* The axes that some term links to these, other than through the barrier's. */
axis_set polynomial_linked_axes(const polynomial *p, axis_set axes, axis_set barrier);
/* Distributes `inner` over every use of the tensor. Fails past a limit. */
bool polynomial_substitute(arena *a, const polynomial *p, const tensor *of, const polynomial *inner, polynomial *made);
/* The most times that one term has the tensor as a factor. */
int polynomial_degree(const polynomial *p, const tensor *of);

#endif
