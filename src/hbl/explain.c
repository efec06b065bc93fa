/* The arguments behind an exponent and a bound, with the numbers that a reader needs to check them. */
#include "hbl/analysis.h"

#include "base/text.h"
#include "lang/print.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { MAX_LISTED_INEQUALITIES = 24 };

/* "span(i, j-k)": an index stands for the direction in which it alone grows. */
static const char *span_text(arena *a, const nest *n, matrix subgroup)
{
    text vectors = {.arena = a};
    for (int r = 0; r < subgroup.rows; r++) {
        affine direction = {0};
        memcpy(direction.coefficient, matrix_row(subgroup, r), (size_t)subgroup.columns * sizeof(int64_t));
        text_add(&vectors, "%s%s", r ? ", " : "", print_affine(a, &direction, n));
    }
    return arena_format(a, "span(%s)", text_string(&vectors));
}

static const char *inequality_text(arena *a, const nest *n, const inequality *h)
{
    text sum = {.arena = a};
    for (int r = 0; r < n->reference_count; r++) {
        if (!h->image_ranks[r])
            continue;
        text_add(&sum, "%s", sum.length ? " + " : "");
        if (h->image_ranks[r] > 1)
            text_add(&sum, "%d·", h->image_ranks[r]);
        text_add(&sum, "s(%s)", certificate_reference_name(a, n, r));
    }
    return arena_format(a, "%s: %d ≤ %s", span_text(a, n, h->subgroup), h->subgroup.rows,
                        sum.length ? text_string(&sum) : "0");
}

static void explain_unbounded(text *out, const nest *n, const hbl_system *s)
{
    text_line(out, "Some direction changes no subscript, so any number of iterations can share the same elements.");
    for (const inequality *h = s->inequalities; h < s->inequalities + s->inequality_count; h++) {
        int r = 0;
        while (r < s->map_count && !h->image_ranks[r])
            r++;
        if (r == s->map_count) {
            text_line(out, "One such subgroup is %s.", span_text(out->arena, n, h->subgroup));
            break;
        }
    }
    text_line(out, "There is no exponent; the bound rests on the extents.");
}

static void explain_feasibility(text *out, const nest *n, const certificate *c)
{
    const hbl_system *s = &c->system;
    bool closed = true;
    for (int k = 0; k < s->summand_count; k++)
        closed = closed && s->summands[k].closed;
    if (!closed) {
        text_line(out,
                  "They hold for every H. With q a multiple of %" PRId64
                  ", there are (q·s) × q matrices X, one a reference,",
                  c->weights.denominator);
        text_line(out,
                  "for which the stack of the X ⊗ φ has full column rank (drawn at random, checked modulo a prime).");
        text_line(
            out,
            "The stack embeds q copies of H in q·s copies of each φ(H); counting dimensions gives the inequality.");
        return;
    }
    text_line(out,
              "It is enough to check the sums and intersections of the kernels, in each independent group of loops:");
    for (int h = 0; h < s->inequality_count && h < MAX_LISTED_INEQUALITIES; h++)
        text_line(out, "  %s", inequality_text(out->arena, n, &s->inequalities[h]));
    if (s->inequality_count > MAX_LISTED_INEQUALITIES)
        text_line(out, "  and %d more.", s->inequality_count - MAX_LISTED_INEQUALITIES);
}

const char *hbl_explain_exponent(hbl_analysis *analysis)
{
    const hbl_exponent *e = hbl_analysis_exponent(analysis);
    const nest *n = analysis->nest;
    arena *a = analysis->arena;
    text out = {.arena = a};
    if (!e->bounded) {
        explain_unbounded(&out, n, &analysis->certificate->system);
        return text_string(&out);
    }
    text_line(&out,
              "Each reference is a map φ from iterations to elements. If weights s satisfy rank H ≤ Σ s·rank φ(H)");
    text_line(&out,
              "for every subgroup H, then any set S of iterations has |S| ≤ Π |φ(S)|^s (Christ et al., 2013). Take");
    for (int r = 0; r < n->reference_count; r++)
        text_line(&out, "  s(%s) = %s for %s", certificate_reference_name(a, n, r), fraction_text(a, e->weights[r]),
                  print_reference(a, &n->references[r], n));
    explain_feasibility(&out, n, analysis->certificate);
    text_line(&out,
              "No weights sum to less than %s. Add up these multiples of inequalities; no s is counted more than once:",
              fraction_text(a, e->at_least));
    for (int h = 0; h < e->subgroup_count; h++)
        text_line(&out, "  %s × %s", fraction_text(a, e->subgroups[h].weight),
                  inequality_text(a, n, &analysis->certificate->dual[h]));
    if (e->exact)
        text_line(&out, "So the exponent is %s.", fraction_text(a, e->exponent));
    else
        text_line(&out, "So the exponent is from %s to %s; to settle it would take too long.",
                  fraction_text(a, e->at_least), fraction_text(a, e->exponent));
    return text_string(&out);
}

const char *explain_number(arena *a, long double x)
{
    return x < 1e18L && x == floorl(x) ? arena_format(a, "%.0Lf", x) : arena_format(a, "%.7Lg", x);
}

static void explain_footprints(text *out, const hbl_analysis *analysis)
{
    const factor_set *f = &analysis->factors;
    text_line(out, "Every element that the nest reaches moves at least once: %s bytes.",
              explain_number(out->arena, analysis->footprint_bytes));
    for (const operand *o = f->operands; o < f->operands + f->operand_count; o++)
        text_line(out, "  |%s| %s %s elements of %d byte%s", o->array->name, o->footprint.exact ? "=" : "≥",
                  explain_number(out->arena, o->footprint.at_least), o->bytes, o->bytes > 1 ? "s" : "");
}

static void explain_inequality(text *out, const factor_set *f, const double *weights)
{
    arena *a = out->arena;
    text product = {.arena = a}, notes = {.arena = a};
    for (int k = 0; k < f->factor_count; k++) {
        const factor *x = &f->factors[k];
        if (weights[k] <= 0 || x->size == 1)
            continue;
        const char *base = x->size ? explain_number(a, (long double)x->size)
                                   : arena_format(a, "x(%s)", f->operands[x->of].array->name);
        if (!x->size && f->operands[x->of].serves > 1)
            base = arena_format(a, "(%s·%s)", explain_number(a, f->operands[x->of].serves), base);
        text_add(&product, "%s%s", product.length ? " · " : "", describe_power(a, base, weights[k]));
        if (x->kind == FACTOR_LOOP)
            text_line(&notes, "  %s counts the values of %s", base, f->nest->loops[x->of].name);
        else if (x->kind != FACTOR_REFERENCE)
            text_line(&notes, "  %s counts the %s of %s divided by %" PRId64, base,
                      x->kind == FACTOR_QUOTIENT ? "quotients" : "remainders", f->nest->loops[x->of].name,
                      f->splits[x->of].stride);
    }
    for (const operand *o = f->operands; o < f->operands + f->operand_count; o++)
        if (o->strided)
            text_line(out, "Through a stride, an element of %s also tells a loop's remainder, which may join its map.",
                      o->array->name);
    text_line(out,
              "A set S of iterations that touches x elements of each array has, by weights that are proved feasible,");
    text_line(out, "  |S| ≤ %s", product.length ? text_string(&product) : "1");
    text_add(out, "%s", text_string(&notes));
}

void explain_segments(text *out, const hbl_analysis *analysis, const hbl_bound *bound)
{
    arena *a = out->arena;
    const factor_set *f = &analysis->factors;
    const segment_argument *s = &bound->argument->segments;
    explain_inequality(out, f, s->weights);
    double heaviest;
    long double weighted = factors_weighted_points(f, s->weights, &heaviest), bytes = 0;
    text_line(out, "The nest has %s%s iterations with every reference in range.", f->points.exact ? "" : "at least ",
              explain_number(a, f->points.at_least));
    if (heaviest > 1)
        text_line(out, "Those whose remainder has a quotient fewer count as up to %.4g in |S|, which makes %s in all.",
                  heaviest, explain_number(a, weighted));
    text_line(out, "Cut any execution into n = %s segments with |S| ≥ %s. No array counts for less than 1/n of its",
              explain_number(a, s->segments), explain_number(a, s->points_each));
    text_line(out, "footprint, so the fewest bytes that a segment can touch on average are those of");
    for (int j = 0; j < f->operand_count; j++) {
        text_line(out, "  x(%s) = %.7g%s", f->operands[j].array->name, s->touched[j],
                  s->moves_once[j] ? ", its share of the footprint" : "");
        bytes += (long double)s->touched[j] * f->operands[j].bytes;
    }
    text_line(out,
              "That is K = %.7Lg bytes. The first segment starts empty, and each other with at most M = %" PRId64 ".",
              bytes, bound->capacity_bytes - (bound->capacity_bytes % analysis->unit));
    text_line(out, "So n·K − (n−1)·M = %.7Lg bytes come in.", analysis->footprint_bytes + s->gain);
}

const char *hbl_explain_bound(hbl_analysis *analysis, const hbl_bound *bound)
{
    arena *a = analysis->arena;
    text out = {.arena = a};
    bool by_segments = bound->argument->segments.gain > 0;
    if (analysis->packed)
        text_line(&out,
                  "Symmetric arrays are packed: their elements are unique ones, each serving a group of subscripts.\n"
                  "Iterations count if they run, or if one that runs has the same elements.");
    explain_footprints(&out, analysis);
    if (by_segments)
        explain_segments(&out, analysis, bound);
    if (by_segments && !analysis->nest->accumulates)
        text_line(&out, "An element of %s is not loaded for its first write, but its last store takes that place.",
                  analysis->factors.operands[0].array->name);
    if (analysis->twice > 0 && (analysis->nest->accumulates || !by_segments))
        text_line(&out, "%s elements of %s are both loaded and stored, which adds %s bytes.",
                  explain_number(a, analysis->twice), analysis->factors.operands[0].array->name,
                  explain_number(a, analysis->twice * analysis->factors.operands[0].bytes));
    if (!by_segments)
        text_line(&out, "Cutting the execution into segments gives no more at this capacity.");
    if (bound->weakened)
        text_line(&out, "A count or a proof was cut short, so a higher bound may exist.");
    text_line(&out, "The traffic is at least %s bytes.",
              explain_number(a, bound->bytes < INT64_MAX ? (long double)bound->bytes : bound->real_bytes));
    return text_string(&out);
}
