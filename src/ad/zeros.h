/* Which tangents and adjoints have structural zeros: elements that are 0 because no way leads through them, whatever
 * the numbers are. ad/guards.h keeps those from meeting an infinity or a NaN. */
#ifndef AD_ZEROS_H
#define AD_ZEROS_H

#include "ad/expansion.h"

/* The later kinds can hide more. */
typedef enum {
    ZEROS_NONE,
    ZEROS_IDENTITY, /* of a Jacobian's start, off no diagonal that is known */
    ZEROS_SELECTED, /* from `max`, `min` or a saturation, which pass a NaN on, so that only an infinity hides there */
    ZEROS_MASKED    /* from `where`, `when`, and elements that are not read */
} zeros_kind;

/* A partition of axes or loops, as the least member of each one's class. All is 0 unless each class has one value. */
typedef struct {
    uint8_t first[NEST_MAX_LOOPS];
    zeros_kind kind; /* of those zeros; NONE if each class has one member */
} diagonal;

typedef struct {
    zeros_kind kind;          /* of the zeros that are on its diagonal */
    const diagonal *diagonal; /* or NULL */
    const nest *maker;        /* NULL, or the nest outside whose conditions it is 0 */
    zeros_kind within;        /* the kind for a reader that keeps to those conditions */
    const nest *sum;          /* its nest, if that is a sum */
    range_facts range;
    bool has_identity; /* it came of a Jacobian's identity */
    bool is_diagonals; /* it is a sum of terms that each lie on a diagonal, as the Jacobian of x[i] - x[j] is */
    bool is_derived;   /* a derivative made it */
    bool unbounded;    /* of any value: it can be infinite or NaN though the inputs and variables are finite */
} zeros;

/* By value id, for the finished program. */
zeros *zeros_of_values(const expansion *x);

/* What is known of each operation in the body of a derivative's nest. */
typedef struct {
    zeros_kind kind;
    bool is_factor;   /* of the whole body, or a product of such */
    bool is_diagonal; /* a factor that has told the body's diagonal all that its own says */
    bool is_finite;   /* whatever the arrays hold */
    bool unbounded;
    bool is_positive;
} operation_zeros;

typedef struct {
    tape tape;
    const expr **nodes; /* of the tape's operations */
    operation_zeros *operations;
    diagonal diagonal; /* of the loops */
    bool has_pole;     /* some operation can be infinite at a finite argument */
} body_zeros;

/* The kinds leave out the body's diagonal if the nest is to run `on_diagonal` alone. A `trusted` value, if there is
 * one, counts as finite and as having no zeros. */
body_zeros zeros_of_body(arena *a, const zeros *known, const nest *n, bool on_diagonal, const value *trusted);
/* Whether an operation is a multiple of its operand on that side. */
bool zeros_is_factor(expr_kind kind, int side);

#endif
