/* Inverses: split over the structure of their matrix, and cancelled against it. */
#ifndef OPT_ALGEBRA_INVERSE_H
#define OPT_ALGEBRA_INVERSE_H

#include "opt/algebra/graph.h"

typedef struct {
    const tensor *owner; /* the statement's result */
    const char *name;    /* which an error gives */
    axis_set sides[2];   /* the matrix's rows and columns */
    level *floor;        /* outside which it must not be factorized */
    bool may_form;
    bool is_spectrum; /* the matrix is diagonal, and holds computed eigenvalues */
} inversion;

/* The matrix's inverse, as a term with the matrix's axes: a product of the inverses of its Kronecker factors, block by
 * block where it is block diagonal. Fails if the matrix is 0, which is left for the call to report. */
bool inverse_split(graph *g, tensor *matrix, const inversion *asked, term *inverse);
/* The same for a matrix that is expanded already, and has a term. */
bool inverse_of_polynomial(graph *g, polynomial matrix, const inversion *asked, term *inverse);
/* Replaces inverse(K) * K by the identity, also where K is spread over several terms, if a derivative wrote one side.
 */
polynomial inverse_cancel(graph *g, polynomial p);

#endif
