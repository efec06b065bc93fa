/* Copies of statements that make new values, so that a program can do the same work twice. */
#ifndef LOOPNEST_COPIER_H
#define LOOPNEST_COPIER_H

#include "loopnest/builder.h"

/* Start with copier_start, or with the first four fields. */
typedef struct {
    arena *arena;
    table images;
    const value *(*new_value)(void *context, const value *model); /* of the model's array */
    void *context;
    /* If set, windows that move with `mirrored` move with `last_pass - mirror` instead. */
    const value *mirrored, *mirror;
    int64_t last_pass;
} copier;

/* Its new values are new versions in the builder's program. */
copier copier_start(builder *b);

/* What copies read in place of the value: itself, unless it has been given an image. NULL stays NULL. */
const value *copier_image(const copier *c, const value *v);
void copier_bind(copier *c, const value *v, const value *image);
/* Gives the value a new one as its image. NULL stays NULL. */
const value *copier_renew(copier *c, const value *v);

nest *copier_nest(copier *c, const nest *n);
statement copier_statement(copier *c, const statement *s);
/* A block's copy in two steps, around that of its body. */
repetition *copier_enter(copier *c, const repetition *r);
void copier_leave(copier *c, const repetition *r, repetition *copy);

#endif
