/* From a program's text to a program. */
#ifndef LANG_PARSE_H
#define LANG_PARSE_H

#include "loopnest/program.h"

typedef struct {
    const char *name; /* of a size, a const or an index */
    double number;
    bool integral; /* then `integer` holds it exactly */
    int64_t integer;
} size_binding;

typedef struct {
    const char *name; /* of an input */
    int rank;
    const int64_t *shape;
    bool sparse;
    int64_t entries; /* of a sparse one */
    bool typed;      /* `type` replaces the default */
    dtype type;
    bool weak; /* a scalar that is rounded only where it meets an f32 array; see weak_scalar.h */
    /* If this is not 0, it holds integers that are at most so large. They become reals of the default type, unless the
     * program needs them as they are; see lower/integers.h. They then have `type`, if that is an integer one. */
    double largest;
} shape_binding;

/* What the caller knows beyond the text. A name that the program has no use for is an error. */
typedef struct {
    int size_count;
    const size_binding *sizes;
    int shape_count;
    const shape_binding *shapes;
    int wanted_count;
    const char *const *wanted; /* arrays to add to the outputs */
    bool only_wanted;          /* they are the only outputs */
    dtype default_type;        /* of arrays that declare none */
    int64_t default_extent;    /* of an index that nothing sizes; 0 makes that an error */
    /* The program is never run. The index of a `for` is then a loop of each nest whose statement names it, so there are
     * no windows, and `!=` gives exclusions. A subscript that is known only at run time is 0. */
    bool for_analysis;
    bool narrow_temporaries; /* the part of that which makes them as wide as their statement's arrays */
} bindings;

/* The source is the language or an einsum string. `given` may be NULL. Returns NULL on failure. */
program *loopnest_parse(arena *a, const char *source, size_t length, const bindings *given, hbltile_diag *diag);
/* Only the first stage of that, which needs no sizes. */
bool loopnest_check_syntax(arena *a, const char *source, size_t length, hbltile_diag *diag);

#endif
