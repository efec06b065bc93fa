/* What a sweep builds for each value that it passes: a tangent (the value's derivative by the array) or an adjoint (the
 * result's derivative by the value). For a Jacobian it has the array's or the result's axes too, and starts as an
 * identity that is never stored: a factor (value(i) == value(p)) in the nests that read it. */
#ifndef AD_SENSITIVITY_H
#define AD_SENSITIVITY_H

#include "ad/expansion.h"

typedef struct {
    const value *stored; /* or NULL, for an identity or if every element is `uniform` */
    bool is_identity;
    double uniform;         /* 0 means that there is no influence */
    const value *per_point; /* what the points of a nest read instead, if that had to be stored */
    const value *solved;    /* of the adjoint of a solve's result: the solution of the transposed system */
} sensitivity;

/* Sensitivities that are not 0, each with its value. */
typedef struct {
    int count;
    struct share {
        const value *value;
        sensitivity sensitivity;
    } * items;
} shares;

typedef struct sweep {
    expansion *expansion;
    bool forward;
    const value *of, *by, *seed;
    const array *extra;        /* whose axes follow a tangent's, or lead an adjoint's; or NULL */
    const value *result;       /* NULL, or where the last sensitivity is wanted */
    const char *name;          /* of the nests that make it */
    int first, last;           /* the places of the statements that it may pass through */
    int pass;                  /* 0, or a number of its own if it is over the copy of a block's pass */
    const struct sweep *outer; /* that reached that block */
} sweep;

typedef struct {
    const call *read;
    sensitivity adjoint; /* of the window */
} window_increment;

/* Nests that add up to the sensitivity of a value. Their left sides name a stand-in for now. */
typedef struct {
    const value *stand_in;
    int count;
    nest **nests;
    const value *start; /* NULL, or a sensitivity that they are added to in place */
    int part_count;
    window_increment *parts;
} increments;

bool sensitivity_is_zero(const sensitivity *d);
void shares_add(arena *a, shares *all, const value *v, sensitivity d);
/* An unnamed array for a sensitivity of this one. Returns NULL if it is past a limit, as do all that follow. */
const array *sensitivity_shape(const sweep *s, const array *of);
/* Of a new array, named after `of` and the role. */
const value *sensitivity_new_value(const sweep *s, const array *of, const char *role);
/* A new array for the sensitivities of `v`. */
const array *sensitivity_new_holder(const sweep *s, const value *v);
/* The array for a sensitivity of `v` that updates `earlier`: in a pass, that of `earlier` if it suits. */
const array *sensitivity_holder(const sweep *s, const value *earlier, const value *v);

/* Drafts whose last loops run over the extra axes. */
nest *sensitivity_draft(const sweep *s, const nest *n);
nest *sensitivity_draft_over(const sweep *s, const value *v);
/* The reference to `holder` that stands for `r`, in such a draft. */
reference sensitivity_reference(const sweep *s, const nest *draft, const value *holder, reference r);
const expr *sensitivity_read(const sweep *s, const sensitivity *d, nest *draft, reference r);

/* Copies the sensitivity of `v` into a new array, which reads 0 outside if that of `v` is padded. */
const value *sensitivity_store(const sweep *s, const sensitivity *d, const value *v, const char *role);
/* The same, unless it is in such an array already. */
const value *sensitivity_in_array(const sweep *s, const sensitivity *d, const value *v, const char *role);
/* Like sensitivity_read, where the reference may leave its array. */
const expr *sensitivity_read_padded(const sweep *s, sensitivity *d, nest *draft, reference r);
/* The sensitivity of the nest's base or result, with 0 at the elements that the nest replaces. */
const value *sensitivity_outside(const sweep *s, const sensitivity *d, const nest *n);

/* The nest's operations as expressions of the draft, for the chain rule. */
const expr **sensitivity_operations(const sweep *s, const nest *n, nest *draft);
/* weight * d(body) / d(operation `read`), or NULL if the body does not vary with it. */
const expr *sensitivity_chain(const sweep *s, const nest *n, const tape *t, const expr *const *computed, int read,
                              const expr *weight);

/* Adds `body` at each point of the draft to the sensitivity of the element that `r` names. */
bool increments_add(const sweep *s, increments *sum, const nest *draft, reference r, const expr *body);
/* Adds the whole of `d`, which is in the shape of a sensitivity of `v`. */
bool increments_add_whole(const sweep *s, increments *sum, const sensitivity *d, const value *v);
/* The same without a copy: the increments accumulate onto `d`. Says whether they can. */
bool increments_start_at(increments *sum, const sensitivity *d, const value *v);
/* Whether the sensitivity of `v` is the sweep's result, and may be made in its array. */
bool sensitivity_goes_to_result(const sweep *s, const value *v);
/* Emits the increments of `v`, unless their sum needs no array of its own. */
sensitivity increments_total(const sweep *s, const increments *sum, const value *v);

#endif
