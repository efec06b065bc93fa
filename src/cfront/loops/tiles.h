/* Tiles for statements that keep their own code, such as recurrences. isl's scheduler skews and orders the loops, as
 * Pluto does (Bondhugula et al., 2008), and threads take the tiles of one wavefront. */
#ifndef CFRONT_LOOPS_TILES_H
#define CFRONT_LOOPS_TILES_H

#include "cfront/translate/dependences.h"

/* Statements of one loop's body that pass scalars to each other, and so stay together. */
typedef struct {
    int first, end;
    bool *is_private; /* for each variable, whether each run has one of its own */
} c_unit_of_work;

typedef enum { C_CODE_LIST, C_CODE_LOOP, C_CODE_IF, C_CODE_RUN } c_code_kind;
typedef enum { C_IN_ORDER, C_ON_THREADS, C_IN_VECTORS, C_SUMMED_IN_VECTORS } c_loop_mode;

/* The new loops, as plain data. An `if` has its branches as parts. */
typedef struct c_code {
    c_code_kind kind;
    c_loop_mode mode;
    bool has_tiles;                  /* among its parts */
    const char *start, *test, *step; /* the three parts of a loop's header, or a condition */
    const c_unit_of_work *unit;
    const char **counters; /* of the unit's own loops */
    int count;
    struct c_code *parts;
} c_code;

/* For the item's statements in `has`. NULL if no order of them has tiles that are likely to gain; with `always`, that
 * they are few is no reason. */
const c_code *c_tiles_of(const item_order *o, const bool *has, bool always);

#endif
