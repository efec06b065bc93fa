/* Parts of one nest's body, in terms of another's loops. */
#ifndef AD_SUBSTITUTE_H
#define AD_SUBSTITUTE_H

#include "loopnest/nest.h"

/* Sets the images of the loops on the left side, which covers its array, to those of the point that writes the element.
 */
void substitute_images(const nest *n, const affine *element, affine *images);
/* The forms, with images[l] in the place of each loop l. */
affine *substitute_forms(arena *a, const affine *forms, int count, const affine *images);
/* A part of the nest's body as an expression of the draft, with images[l] in the place of each loop l. */
const expr *substitute(arena *a, nest *draft, const nest *n, const expr *e, const affine *images);

/* Looks for images of one nest's loops, in another's, that make their parts the same. */
typedef struct {
    const nest *from, *to;
    loop_set known; /* the loops that have an image */
    int steps;      /* it gives up on parts of many operations */
    affine images[NEST_MAX_LOOPS];
} unifier;

/* Say whether `own`, of the first nest, is `wanted` of the other. A lone loop without an image takes the wanted one. */
bool unify_references(arena *a, unifier *u, const reference *own, const reference *wanted);
bool unify_parts(arena *a, unifier *u, const expr *own, const expr *wanted);

#endif
