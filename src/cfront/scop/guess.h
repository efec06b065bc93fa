/* The values that integers are likely to have. A guess is enough, since the code that replaces the loops tests it. */
#ifndef CFRONT_SCOP_GUESS_H
#define CFRONT_SCOP_GUESS_H

#include "cfront/scop/scop.h"

typedef struct {
    bool is_known, is_given, is_asked;
    int64_t value;
    const c_node *formula; /* of one that is not known: the arithmetic that last set it, if any */
} c_guess;

/* For each of the function's symbols, when the scop starts: as the user gives it, else as the code before sets it. */
c_guess *c_guesses_of(const scop *s, const bindings *given);
/* Adds to the scop's missing sizes those from which the symbol would follow. */
void c_ask_for(scop *s, c_guess *guesses, const c_symbol *symbol);
/* False unless the expression is made of numbers and of sizes that are declared outside the scop. */
bool c_value_of_sizes(const scop *s, const c_node *n, int64_t *value);

#endif
