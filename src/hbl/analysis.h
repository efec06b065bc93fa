/* What the bound, its formula and its explanation share. */
#ifndef HBL_ANALYSIS_H
#define HBL_ANALYSIS_H

#include "base/text.h"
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
/* The first term of that formula alone, and its bytes at the bound's capacity. NULL if it has none. */
const char *describe_leading_term(const hbl_analysis *analysis, const hbl_bound *bound, long double *bytes);
/* So many bytes, as a multiple of the loops' extents over a power of M. It and M are written in units of `unit` bytes.
 */
const char *describe_scaling(arena *a, long double bytes, const loop *loops, int loop_count, double memory_power,
                             double capacity_bytes, int unit);
/* "1/2", or "0.437" if no small fraction is that close. */
const char *describe_weight(arena *a, double weight);
/* "x", "x^2", "x^(2/3)" */
const char *describe_power(arena *a, const char *base, double exponent);

/* Whole if it is, else to seven digits. */
const char *explain_number(arena *a, long double x);
/* The lines from the inequality to the bytes that come in. */
void explain_segments(text *out, const hbl_analysis *analysis, const hbl_bound *bound);

#endif
