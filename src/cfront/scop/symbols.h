/* The sizes of a scop as symbols, so that what isl finds holds at every size for which it is `valid`.
 *
 * Each size is a parameter of isl's sets, and so is each product of sizes that a limit needs. In an `affine` over the
 * counters, symbol k has the coefficient C_MAX_DEPTH + k. Choices that only affect speed are still made at the given
 * values. A size that cannot be a symbol, such as a divisor or a loop's step, is pinned to its given value. */
#ifndef CFRONT_SCOP_SYMBOLS_H
#define CFRONT_SCOP_SYMBOLS_H

#include "cfront/scop/scop.h"
#include "hbl/program/frame.h"

enum { C_MAX_SYMBOLS = NEST_MAX_LOOPS - C_MAX_DEPTH };
_Static_assert((int)C_MAX_DEPTH == (int)FRAME_FIRST_SYMBOL, "forms of the counters are forms of a frame's dimensions");

/* No symbol is negative, or above this. */
#define C_MAX_SYMBOL_VALUE (INT64_C(1) << 40)

/* A product of sizes: four bits for each symbol's power. */
typedef uint64_t c_monomial;

typedef struct {
    int64_t coefficient;
    c_monomial monomial;
} c_polynomial_term;

/* In rising order of monomials, none twice, and no coefficient 0. */
typedef struct c_polynomial {
    int count;
    c_polynomial_term *terms;
} c_polynomial;

typedef struct c_symbols {
    int count;
    set_symbol items[C_MAX_SYMBOLS];
    const c_variable *variables[C_MAX_SYMBOLS]; /* NULL for a product */
    c_monomial monomials[C_MAX_SYMBOLS];
    bool *is_pinned;  /* for each of the function's variables; it outlasts a reading */
    bool pinned_more; /* in this reading, which must then be made again */
    bool is_complete; /* the reading is over, so no symbol is added or pinned */
    isl_set *valid;   /* convex, and with the given values in it */
} c_symbols;

/* The symbol of a size, or -1 if it is pinned, or if the scop has no symbols. */
int c_symbol_of(const scop *s, const c_variable *size);
/* Pins the sizes in an expression. False if that changes nothing. */
bool c_pin_sizes(const scop *s, const c_node *n);
isl_id *c_symbol_id(const scop *s, int symbol);
/* In a nest of the scop, the first loops are its symbols, less their given values. */
loop_set c_symbol_loops(const scop *s);

/* False unless the expression is made of sizes and numbers by +, - and *. */
bool c_polynomial_of(const scop *s, const c_node *n, c_polynomial *found);
c_polynomial c_polynomial_constant(arena *a, int64_t number);
bool c_polynomial_times(arena *a, const c_polynomial *left, const c_polynomial *right, c_polynomial *product);
bool c_polynomial_equal(const c_polynomial *left, const c_polynomial *right);
/* At the given values. Its magnitude stops at about INT64_MAX. */
int64_t c_polynomial_value(const scop *s, const c_polynomial *p);
/* Makes a symbol of each monomial. False if there is no room. */
bool c_polynomial_as_affine(const scop *s, const c_polynomial *p, affine *form);
int c_monomial_power(c_monomial monomial, int symbol);

/* The values that symbols can have at all. */
isl_set *c_symbol_ranges(const scop *s);
/* Takes a set of values of the symbols, and narrows `*valid` to the convex piece of it that has the given values.
 * False, with no change, if it lacks those. */
bool c_narrow(isl_set **valid, isl_set *holds);

#endif
