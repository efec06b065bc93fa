/* A proved lower bound on the bytes that a whole program moves, in any legal order, fused or not.
 * docs/whole-programs.md has the model and the theorems. */
#ifndef HBL_PROGRAM_BOUND_H
#define HBL_PROGRAM_BOUND_H

#include "hbl/program/accesses.h"

/* What does not depend on the capacity. It lives in its arena, where its results go too. It learns from each call, so
 * one thread uses it at a time. */
typedef struct hbl_program hbl_program;

typedef struct {
    int64_t bytes;            /* INT64_MAX if it is that or more */
    double real_bytes;        /* the same, without that ceiling */
    int64_t compulsory_bytes; /* of the inputs and results; it saturates too */
    bool weakened;            /* a part of the program was left out: proved, but a better bound may exist */
    /* The leading terms, such as "4·i·d·j·e/M". It and M count elements if all have one size, else bytes. */
    const char *formula;
    bool formula_in_bytes;
    const char *proof; /* NULL unless it was asked for; lines that each end in a newline */
} hbl_program_bound;

hbl_program *hbl_program_analyse(arena *a, const access_program *accesses);
hbl_program_bound hbl_program_bound_at(hbl_program *p, int64_t capacity_bytes, bool explain);
/* The bytes that the busiest rank moves, if each runs as many iterations of each statement. `memory_bytes` is each
 * rank's, or 0 for ample. It has no formula and no proof. */
hbl_program_bound hbl_program_bound_on_ranks(hbl_program *p, int64_t ranks, int64_t memory_bytes);

#endif
