/* A packed program in the making. An old value stands for its whole array, and is made only if something needs that. */
#ifndef OPT_STORAGE_PACKER_H
#define OPT_STORAGE_PACKER_H

#include "loopnest/builder.h"
#include "loopnest/symmetry.h"

typedef struct {
    const packing *known;  /* its symmetry, declared or proved; or NULL */
    const packing *wanted; /* if it is only the base of a symmetric sum, so that only that one's unique part matters */
    const value *home;     /* that holds it, packed as `layout` says */
    packing layout;
    bool only_unique; /* the home is right only in the unique part of `wanted` */
    bool is_output;
    int depth;
    struct repacked *copies;
} holding;

typedef struct {
    arena *arena;
    builder builder;
    holding **holdings; /* by value id */
} packer;

/* A new value, like the model but packed so. */
const value *packer_new_value(packer *s, const array *model, const packing *layout);
/* The value repacked so, where `from` names the variable of each of its axes. Each copy is made once, outside the
 * blocks in which the value does not change. */
const value *packer_gather(packer *s, const value *v, const packing *to, const uint8_t *from, uint32_t weighted,
                           position at);
/* The same with the axes as the variables. */
const value *packer_packed(packer *s, const value *v, const packing *to, position at);

void pack_nest(packer *s, nest *n);

#endif
