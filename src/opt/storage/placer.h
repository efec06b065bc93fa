/* A program in the making, whose values have their storage. An old value's stand-in has its id. */
#ifndef OPT_STORAGE_PLACER_H
#define OPT_STORAGE_PLACER_H

#include "loopnest/builder.h"
#include "loopnest/support.h"
#include "opt/storage/storage.h"

typedef struct {
    int depth;         /* of the block that makes it */
    const nest *maker; /* or NULL */
    bool is_output;
    const value *ones; /* 1 at each of its entries, once that is made */
    struct conversion *conversions;
    struct sample *samples;
} placed_value;

typedef struct {
    arena *arena;
    builder builder;
    placed_value **values; /* by id */
    bool settles;          /* this is storage_settle */
    settle_options options;
    const bool *must_not_fill; /* by the id of an old value, if it settles */
    int old_count;
    int sampling_depth; /* of makers within makers */
    hbltile_diag *diag;
    bool failed;
} storage_placer;

/* The value that stands for an old one. A new one stands for itself, and NULL for NULL. */
const value *placer_value(const storage_placer *s, const value *v);
/* Gives a value its storage, where it is made. */
const value *placer_store(storage_placer *s, const value *v, uint32_t sparse_axes, double entries);
/* Of a dense array in this shape, which no declaration binds. A suffix to the name may be NULL. */
value *placer_new_value(storage_placer *s, const array *model, const char *suffix);
/* Adds a nest whose values all have their storage. */
void placer_add_nest(storage_placer *s, nest *n);
/* The value with these sparse axes. Each copy is made once, outside the blocks in which the value does not change. */
const value *placer_converted(storage_placer *s, const value *v, uint32_t sparse_axes, position at);
/* Adds the nest that copies one to the other. From dense to sparse, it leaves out the zeros. */
void placer_add_copy(storage_placer *s, const value *to, const value *from, position at);

/* Adds the nests that do this one's work, and gives the value that they make. It reads stand-ins, and may be changed.
 */
const value *storage_of_nest(storage_placer *s, nest *n);

/* Where the nest reads a computed dense array only on a pattern, has it read a sparse one that is computed only there.
 */
void sampling_apply(storage_placer *s, nest *n);
/* Whether a nest with only one term of this one's body could have a read sampled that the whole cannot. */
bool sampling_needs_term_apart(const storage_placer *s, const nest *whole, const nest *term);

#endif
