/* Proved lower bounds on the bytes that a nest moves between a fast memory and a slow one. */
#ifndef HBL_BOUND_H
#define HBL_BOUND_H

#include "hbl/exponent.h"

/* What does not depend on the capacity. It lives in its arena, where its results go too, and refers to the nest. It
 * learns from each call, so one thread uses it at a time. */
typedef struct hbl_analysis hbl_analysis;

typedef enum {
    REGIME_COMPULSORY,  /* each element moves once */
    REGIME_SHORT_LOOPS, /* the capacity limits reuse, and so do the extents of some loops */
    REGIME_CAPACITY     /* the capacity alone limits reuse */
} hbl_regime;

typedef struct {
    int64_t capacity_bytes;
    int64_t bytes;            /* the bound; INT64_MAX if it is that or more */
    double real_bytes;        /* the same, without that ceiling */
    int64_t compulsory_bytes; /* the bound for unlimited memory; saturates too */
    bool weakened;            /* a count or the search was cut short: proved, but a better bound may exist */
    hbl_regime regime;
    const char *regime_text; /* a few words, such as "short loops r, s" */
    /* The leading terms in the nest's index names, such as "2·i·j·k/√M". It and M count elements if all arrays have one
     * element size, else bytes. */
    const char *formula;
    bool formula_in_bytes;
    const struct hbl_argument *argument; /* for hbl_explain_bound */
} hbl_bound;

hbl_analysis *hbl_analyse(arena *a, const nest *n);
/* Computed on the first call. */
const hbl_exponent *hbl_analysis_exponent(hbl_analysis *analysis);

/* The bytes of one iteration's elements. */
int64_t hbl_least_capacity(const nest *n);
/* Fails only if the capacity is less than that. */
bool hbl_bound_at(hbl_analysis *analysis, int64_t capacity_bytes, hbl_bound *bound, hbltile_diag *diag);

/* The arguments for a reader, as lines that each end in a newline. */
const char *hbl_explain_exponent(hbl_analysis *analysis);
const char *hbl_explain_bound(hbl_analysis *analysis, const hbl_bound *bound);

#endif
