/* What the bound, its formula and its explanation share. */
#ifndef HBL_ANALYSIS_H
#define HBL_ANALYSIS_H

#include "hbl/bound.h"
#include "hbl/exponent/certificate.h"
#include "hbl/segments.h"

struct hbl_analysis {
    arena *arena;
    const nest *nest;
    certificate *certificate; /* NULL until it is asked for */
    factor_set factors;
    long double footprint_bytes; /* of all operands */
    /* Elements of the written array that move twice: under `+=` all that are written, else those that are also read.
     * Only the former can be added to a segment argument, which may have counted the latter twice already. */
    long double twice;
    bool counts_exact, packed;
    int unit; /* the least element size, which divides the others */
};

struct hbl_argument {
    segment_argument segments; /* its gain is 0 in the compulsory regime */
};

/* Sets the regime, its text and the formula, from the argument. */
void describe_bound(const hbl_analysis *analysis, hbl_bound *bound);
/* "1/2", or "0.437" if no small fraction is that close. */
const char *describe_weight(arena *a, double weight);
/* "x", "x^2", "x^(2/3)" */
const char *describe_power(arena *a, const char *base, double exponent);

#endif
