/* Seeded random programs, written in the language so that a failure can be rerun from its message. */
#ifndef SUPPORT_RANDOM_PROGRAM_H
#define SUPPORT_RANDOM_PROGRAM_H

#include "base/text.h"
#include "loopnest/program.h"

typedef struct {
    program *program; /* of nests only */
    const char *description;
} random_case;

/* One statement of about `points` iterations at most. Consecutive seeds go through contractions, convolutions (with a
 * gradient), scatters, extremes and maps, in f32 and f64. */
random_case support_random_nest(arena *a, uint64_t seed, int64_t points);
/* One statement with a `where`, or over a semiring with a few NaNs and infinities among its operands, or both. */
random_case support_random_domain(arena *a, uint64_t seed, int64_t points);
/* Small statements that read, update and partly overwrite a few arrays. */
random_case support_random_statements(arena *a, uint64_t seed);
/* A line of the form, with the layer's number for #, the last layer's result for @ and the earlier one's for $. */
void support_add_layer(text *t, const char *form, int layer, int earlier);
/* The text of a few layers of a small network, which fusion could join, perhaps with a gradient. */
const char *support_random_chain(arena *a, uint64_t *state);

typedef struct {
    uint64_t first, end;
} seed_range;

/* `usual` seeds from 0, or those that HBLTILE_TEST_SEEDS gives, as COUNT or FIRST:COUNT. */
seed_range support_seeds(int usual);

#endif
