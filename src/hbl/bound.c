/* The segment argument counts the first touch of a written element as a load. Under `=` there is no such load, but the
 * element's last store stands in for it; under `+=` there is, and the stores come on top. */
#include "hbl/analysis.h"

#include "base/integer.h"
#include "hbl/packed.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

static void count_moved_twice(hbl_analysis *analysis)
{
    const nest *n = analysis->nest;
    const operand *written = &analysis->factors.operands[0];
    int reads[NEST_MAX_REFERENCES], read_count = 0;
    for (int r = 1; r < n->reference_count; r++)
        if (n->references[r].value->array == written->array)
            reads[read_count++] = r;
    if (analysis->packed && read_count) /* the footprint is of both, in words */
        return;
    tally stored = read_count ? count_footprint(n, 0) : written->footprint;
    if (n->accumulates) {
        analysis->twice = stored.at_least;
    } else if (read_count) {
        /* Added to the same footprint again, this gives the elements read plus the elements written. */
        tally loaded = count_joint_footprint(n, reads, read_count);
        analysis->twice = fmaxl(loaded.at_least + stored.at_least - written->footprint.at_least, 0);
    }
}

/* A count that is merely too large for 64 bits is not in doubt. */
static bool is_settled(tally count)
{
    return count.low == count.high;
}

hbl_analysis *hbl_analyse(arena *a, const nest *n)
{
    hbl_analysis *analysis = ARENA_NEW(a, hbl_analysis, 1);
    *analysis = (hbl_analysis){.arena = a, .nest = n, .factors = factors_of(a, n)};
    const factor_set *f = &analysis->factors;
    analysis->counts_exact = is_settled(f->points);
    for (const operand *o = f->operands; o < f->operands + f->operand_count; o++) {
        analysis->counts_exact = analysis->counts_exact && is_settled(o->footprint);
        analysis->unit = (int)gcd64(analysis->unit, o->bytes);
    }
    const bool has_points = f->points.low > 0;
    analysis->packed = packed_lower_counts(a, &analysis->factors);
    analysis->counts_exact &= has_points == (f->points.low > 0);
    for (const operand *o = f->operands; o < f->operands + f->operand_count; o++)
        analysis->footprint_bytes += o->bytes * o->footprint.at_least;
    count_moved_twice(analysis);
    return analysis;
}

const hbl_exponent *hbl_analysis_exponent(hbl_analysis *analysis)
{
    if (!analysis->certificate) {
        certificate c = certificate_of(analysis->arena, analysis->nest);
        analysis->certificate = ARENA_COPY(analysis->arena, &c, 1);
    }
    return &analysis->certificate->exponent;
}

static bool same_element(const reference *r, const reference *s)
{
    return r->value->array == s->value->array && reference_equal(r, &(reference){r->value, s->subscripts});
}

int64_t hbl_least_capacity(const nest *n)
{
    int64_t bytes = 0;
    for (int r = 0; r < n->reference_count; r++) {
        int first = 0;
        while (!same_element(&n->references[first], &n->references[r]))
            first++;
        bytes += first == r ? dtype_bytes(n->references[r].value->array->type) : 0;
    }
    return bytes;
}

static int64_t saturated(long double bytes)
{
    return (int64_t)fminl(bytes, (long double)INT64_MAX);
}

/* Past 2^64 the counts were rounded, and so is a double past 2^53. */
static double rounded_down(long double bytes)
{
    return (double)fminl(bytes < 0x1p53L ? bytes : bytes * (1 - 0x1p-44L), DBL_MAX);
}

bool hbl_bound_at(hbl_analysis *analysis, int64_t capacity_bytes, hbl_bound *bound, hbltile_diag *diag)
{
    const nest *n = analysis->nest;
    int64_t least = hbl_least_capacity(n), usable = capacity_bytes - (capacity_bytes % analysis->unit);
    if (capacity_bytes < least)
        return DIAG_FAIL(diag, HBLTILE_INVALID, n->at,
                         "a capacity of %" PRId64 " bytes is too small: one iteration of '%s' needs %" PRId64,
                         capacity_bytes, n->name, least);
    struct hbl_argument *argument = ARENA_NEW(analysis->arena, struct hbl_argument, 1);
    bool cut_short = false;
    if (analysis->factors.points.low && analysis->footprint_bytes > (long double)usable)
        argument->segments = segments_search(analysis->arena, &analysis->factors, (double)usable, &cut_short);

    long double twice = analysis->twice * analysis->factors.operands[0].bytes;
    long double compulsory = analysis->footprint_bytes + twice;
    long double gain = ceill(argument->segments.gain / analysis->unit) * analysis->unit;
    long double bytes = (n->accumulates ? compulsory : analysis->footprint_bytes) + gain;
    if (bytes <= compulsory) {
        bytes = compulsory;
        argument->segments = (segment_argument){0};
    }
    *bound = (hbl_bound){.capacity_bytes = capacity_bytes,
                         .bytes = saturated(bytes),
                         .real_bytes = rounded_down(bytes),
                         .compulsory_bytes = saturated(compulsory),
                         .weakened = cut_short || !analysis->counts_exact,
                         .argument = argument};
    describe_bound(analysis, bound);
    return true;
}
