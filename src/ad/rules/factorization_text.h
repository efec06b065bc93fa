/* The rules of the factorizations are written in the language, on arrays with one axis for each set of a call's loops:
 * n is the batch; i and j are the rows and columns; a numbers all vectors, and m and k those that are kept. */
#ifndef AD_RULES_FACTORIZATION_TEXT_H
#define AD_RULES_FACTORIZATION_TEXT_H

#include "ad/expansion.h"

/* The texts for one call share their arrays, by name. Start from {x, c, {.arena = x->arena}}. */
typedef struct {
    expansion *expansion;
    const call *call;
    table values; /* the latest of each name */
} factorization_text;

/* With those sizes, and these consts:
 *   tall, wide   1 if the vectors on that side do not span the space, else 0
 *   half         about the square root of a rounding
 *   noise        the share of the largest value that another must reach to be told from 0 with several digits
 * Returns NULL on failure. */
const program *factorization_text_parse(const factorization_text *t, const char *statements);
/* Adds the statements, whose inputs must have values by now. */
void factorization_text_add(factorization_text *t, const program *p);
/* Both of those. */
bool factorization_text_run(factorization_text *t, const char *statements);

/* NULL if there is none. */
const value *factorization_text_find(const factorization_text *t, const char *name);
void factorization_text_bind(factorization_text *t, const char *name, const value *v);
/* Binds the model's name to a new value like it. */
const value *factorization_text_new(factorization_text *t, const array *model);

#endif
