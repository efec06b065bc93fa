#include "hbl/segments.h"

#include <math.h>

/* Far above the rounding of any step here, and below what a bound would miss. */
static const double margin = 1e-9;

filling filling_of(arena *a, const factor_set *f)
{
    int count = f->operand_count;
    filling x = {.factors = f,
                 .log_points = (double)logl(f->points.at_least),
                 .log_footprints = ARENA_NEW(a, double, count),
                 .log_bytes = ARENA_NEW(a, double, count),
                 .log_touched = ARENA_NEW(a, double, count),
                 .raised = ARENA_NEW(a, bool, count)};
    for (int j = 0; j < count; j++) {
        x.log_footprints[j] = (double)logl(fmaxl(f->operands[j].footprint.at_least * f->operands[j].serves, 1));
        x.log_bytes[j] = log(f->operands[j].bytes / f->operands[j].serves);
    }
    return x;
}

/* Water-filling: at the minimum, the operands above their floors take bytes in proportion to their weights. All start
 * as raised; one that ends below its floor is set there, which only lowers the level for the rest. */
void filling_solve(filling *x, const double *totals)
{
    int count = x->factors->operand_count;
    double shares[NEST_MAX_REFERENCES];
    for (int j = 0; j < count; j++) {
        x->log_touched[j] = fmax(x->log_footprints[j] - x->log_segments, 0);
        x->raised[j] = totals[j] > 0;
        shares[j] = x->raised[j] ? log(totals[j]) - x->log_bytes[j] : 0;
    }
    double level = 0;
    for (bool settled = false; !settled;) {
        double missing = x->log_points - x->log_segments - totals[count], weight = 0;
        for (int j = 0; j < count; j++) {
            missing -= totals[j] * (x->raised[j] ? shares[j] : x->log_touched[j]);
            weight += x->raised[j] ? totals[j] : 0;
        }
        level = weight > 0 ? missing / weight : 0;
        settled = true;
        for (int j = 0; j < count; j++)
            if (x->raised[j] && level + shares[j] <= x->log_touched[j])
                settled = x->raised[j] = false;
    }
    for (int j = 0; j < count; j++)
        if (x->raised[j])
            x->log_touched[j] = level + shares[j];
}

double filling_excess(const filling *x)
{
    const double largest = 600; /* keeps the sum finite */
    double excess = 0;
    for (int j = 0; j < x->factors->operand_count; j++) {
        double log_share = x->log_footprints[j] - x->log_segments;
        if (x->log_touched[j] > log_share)
            excess -= exp(fmin(x->log_touched[j], largest) + x->log_bytes[j]) * expm1(log_share - x->log_touched[j]);
    }
    return excess;
}

typedef struct {
    filling filling;
    double *totals;
    long double points;
    double heaviest, capacity;
} argument_terms;

static long double gain_of(argument_terms *t, long double segments, long double each)
{
    if (segments < 1 || each < 1)
        return -INFINITY;
    filling *x = &t->filling;
    x->log_segments = (double)logl(segments);
    x->log_points = (double)logl(each * segments) - margin;
    filling_solve(x, t->totals);
    long double gain = -(segments - 1) * t->capacity;
    for (int j = 0; j < x->factors->operand_count; j++) {
        const operand *o = &x->factors->operands[j];
        long double brought = segments * expl(x->log_touched[j]) / o->serves * (1 - margin);
        gain += o->bytes * fmaxl(brought - o->footprint.at_least, 0);
    }
    return gain;
}

/* Golden-section search, with segments and points taken as real numbers. */
static long double best_segments(argument_terms *t, long double near)
{
    const long double ratio = (sqrtl(5) - 1) / 2;
    long double low = fmaxl(near / 4, 1), high = fmaxl(fminl(near * 4, t->points), low);
    long double inner = high - (ratio * (high - low)), at_inner = gain_of(t, inner, t->points / inner);
    for (int step = 0; step < 24; step++) {
        long double other = low + high - inner, at_other = gain_of(t, other, t->points / other);
        long double worse = at_other > at_inner ? inner : other;
        inner = at_other > at_inner ? other : inner;
        at_inner = fmaxl(at_inner, at_other);
        *(worse < inner ? &low : &high) = worse;
    }
    return inner;
}

/* Rounds the number of segments both ways, and then their points. Those left over join the last segment. Points that
 * count for more than 1 cannot be shared out evenly: a segment may fall short by the heaviest. */
static segment_argument best_whole_cut(argument_terms *t, long double segments)
{
    segment_argument best = {.segments = 1, .points_each = 1, .gain = -INFINITY};
    for (int k = 0; k < 4; k++) {
        long double count = floorl(segments) + (k & 1), each = floorl(t->points / (k < 2 ? count : segments));
        if (k >= 2) {
            each = fmaxl(each + (k & 1), 1);
            count = floorl(t->points / each);
        }
        each = t->heaviest > 1 ? (t->points / fmaxl(count, 1)) - t->heaviest : each;
        long double gain = gain_of(t, count, each);
        if (gain > best.gain)
            best = (segment_argument){.segments = count, .points_each = each, .gain = gain};
    }
    return best;
}

segment_argument segments_argue(arena *a, const factor_set *f, const double *weights, long double segments,
                                double capacity)
{
    argument_terms t = {filling_of(a, f), ARENA_NEW(a, double, f->operand_count + 1), .capacity = capacity};
    t.points = factors_weighted_points(f, weights, &t.heaviest);
    for (int k = 0; k < f->factor_count; k++) {
        const factor *x = &f->factors[k];
        if (x->kind == FACTOR_REFERENCE)
            t.totals[x->of] += weights[k];
        else
            t.totals[f->operand_count] += weights[k] * log((double)x->size);
    }
    segment_argument best = best_whole_cut(&t, best_segments(&t, segments));
    best.weights = weights;
    gain_of(&t, best.segments, best.points_each);
    double *touched = ARENA_NEW(a, double, f->operand_count);
    bool *moves_once = ARENA_NEW(a, bool, f->operand_count);
    for (int j = 0; j < f->operand_count; j++) {
        touched[j] = exp(t.filling.log_touched[j]) / f->operands[j].serves;
        moves_once[j] = !t.filling.raised[j] && t.filling.log_footprints[j] >= t.filling.log_segments;
    }
    best.touched = touched;
    best.moves_once = moves_once;
    return best;
}
