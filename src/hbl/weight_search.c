/* Chooses the weights and the number of segments. Nothing here needs to be exact: every mixture of proved weights is
 * feasible, and segments_argue judges the choice.
 *
 * For one n the gain is quasi-concave in the weights, and the least x says where it rises: toward any weights whose
 * inequality that x violates. So weight is moved between proved points (pairwise Frank-Wolfe), and the linear program
 * supplies a new point when those at hand are used up. */
#include "hbl/segments.h"

#include <math.h>

enum { MAX_POINTS = 96, MAX_MOVES = 40, MAX_SCAN = 80, PROOF_WORK = 100000000 };

static const double close_enough = 1e-5; /* in the logarithm of a segment's points */

typedef struct {
    double *weights, *totals;
    double share; /* in the mixture */
} proved_point;

typedef struct {
    arena *arena;
    factor_set *factors;
    double capacity;
    filling filling;
    double *log_sizes, *costs; /* one for each factor */
    int count;
    proved_point points[MAX_POINTS];
    double *totals, *trial; /* of the mixture, and of one that is being tried */
    bool cut_short;
} search;

static void add_point(search *s, weighting w)
{
    const factor_set *f = s->factors;
    proved_point p = {ARENA_NEW(s->arena, double, f->factor_count), ARENA_NEW(s->arena, double, f->operand_count + 1),
                      0};
    for (int k = 0; k < f->factor_count; k++) {
        p.weights[k] = (double)w.numerators[k] / (double)w.denominator;
        if (f->factors[k].kind == FACTOR_REFERENCE)
            p.totals[f->factors[k].of] += p.weights[k];
        else
            p.totals[f->operand_count] += p.weights[k] * s->log_sizes[k];
    }
    s->points[s->count++] = p;
}

/* The logarithm of the most points that these weights allow a segment with the current x. */
static double allowance(const search *s, const double *totals)
{
    double sum = totals[s->factors->operand_count];
    for (int j = 0; j < s->factors->operand_count; j++)
        sum += totals[j] * s->filling.log_touched[j];
    return sum;
}

static void fill_with_move(search *s, int from, int to, double amount)
{
    for (int j = 0; j <= s->factors->operand_count; j++)
        s->trial[j] = s->totals[j] + (amount * (s->points[to].totals[j] - s->points[from].totals[j]));
    filling_solve(&s->filling, s->trial);
}

static void fill(search *s)
{
    for (int j = 0; j <= s->factors->operand_count; j++) {
        s->totals[j] = 0;
        for (int p = 0; p < s->count; p++)
            s->totals[j] += s->points[p].share * s->points[p].totals[j];
    }
    filling_solve(&s->filling, s->totals);
}

/* Moves weight for as long as the receiving point is the stricter one. */
static void move_share(search *s, int from, int to)
{
    double low = 0, high = s->points[from].share, amount = high;
    for (int step = 0; step < 16 && low < high; step++) {
        fill_with_move(s, from, to, amount);
        *(allowance(s, s->points[to].totals) <= allowance(s, s->points[from].totals) ? &low : &high) = amount;
        amount = (low + high) / 2;
    }
    s->points[from].share -= amount;
    s->points[to].share += amount;
    fill(s);
}

static void mix(search *s)
{
    fill(s);
    for (int move = 0; move < MAX_MOVES; move++) {
        int strictest = 0, loosest = 0;
        double least = INFINITY, most = -INFINITY;
        for (int p = 0; p < s->count; p++) {
            double own = allowance(s, s->points[p].totals);
            if (own < least) {
                least = own;
                strictest = p;
            }
            if (own > most && s->points[p].share > 0) {
                most = own;
                loosest = p;
            }
        }
        if (most - least < close_enough)
            return;
        move_share(s, loosest, strictest);
    }
}

/* False if no weights are stricter at the current x than the points at hand. */
static bool find_point(search *s)
{
    factor_set *f = s->factors;
    double ceiling = INFINITY;
    for (int p = 0; p < s->count; p++)
        ceiling = fmin(ceiling, allowance(s, s->points[p].totals) - (10 * close_enough));
    for (int k = 0; k < f->factor_count; k++) /* the small extra keeps a factor of size 1 from any needless weight */
        s->costs[k] = 1e-6 + (f->factors[k].kind == FACTOR_REFERENCE ? s->filling.log_touched[f->factors[k].of]
                                                                     : s->log_sizes[k]);
    weighting w;
    minimum found = s->count < MAX_POINTS ? system_minimise(&f->system, s->costs, ceiling, &w) : MINIMUM_UNSETTLED;
    s->cut_short = s->cut_short || found == MINIMUM_UNSETTLED;
    if (found != MINIMUM_PROVED)
        return false;
    add_point(s, w);
    if (allowance(s, s->points[s->count - 1].totals) < ceiling)
        return true;
    s->count--; /* rounded up, so that it could be proved, and no better for it */
    s->cut_short = true;
    return false;
}

static long double current_gain(const search *s)
{
    long double segments = expl(s->filling.log_segments);
    return (segments * filling_excess(&s->filling)) - ((segments - 1) * s->capacity);
}

static long double gain_at(search *s, double log_segments, bool with_new_points)
{
    s->filling.log_segments = log_segments;
    do
        mix(s);
    while (with_new_points && find_point(s));
    return current_gain(s);
}

/* Golden-section search. */
static double peak_between(search *s, double low, double high)
{
    double inner = high - (0.618034 * (high - low));
    long double at_inner = gain_at(s, inner, false);
    while (high - low > 0.02) {
        double other = low + high - inner;
        long double at_other = gain_at(s, other, false);
        double worse = at_other > at_inner ? inner : other;
        inner = at_other > at_inner ? other : inner;
        at_inner = fmaxl(at_inner, at_other);
        *(worse < inner ? &low : &high) = worse;
    }
    return inner;
}

/* Goes from segments of one point to ever longer ones, and returns the logarithm of the best n. The gain is negative
 * until a segment's excess passes the capacity, and falls again once it is far past. */
static double scan(search *s)
{
    double at[MAX_SCAN + 1] = {s->filling.log_points};
    long double gains[MAX_SCAN], most = 0;
    int count = 0;
    for (bool more = true; more && count < MAX_SCAN; count++) {
        gains[count] = gain_at(s, at[count], true);
        most = fmaxl(most, gains[count]);
        double excess = filling_excess(&s->filling), bytes = 0, sigma = 0;
        for (int j = 0; j < s->factors->operand_count; j++) {
            bytes += exp(s->filling.log_touched[j] + s->filling.log_bytes[j]);
            sigma += s->totals[j];
        }
        more = at[count] > 0 && excess < 64 * s->capacity && (bytes < s->capacity || expl(at[count]) * excess > most);
        /* A segment's points grow as its bytes to the power sigma. */
        at[count + 1] = fmax(at[count] - (fmax(sigma / 2, 1) * log(fmax(s->capacity / bytes, 2))), 0);
    }
    double best = 0;
    most = 0;
    for (int k = 0; k < count; k++) {
        if ((k > 0 && gains[k - 1] > gains[k]) || (k + 1 < count && gains[k + 1] > gains[k]))
            continue;
        double peak = peak_between(s, at[k + 1], at[k ? k - 1 : 0]);
        long double gain = gain_at(s, peak, true);
        if (fmaxl(gain, gains[k]) > most)
            best = gain > gains[k] ? peak : at[k];
        most = fmaxl(most, fmaxl(gain, gains[k]));
    }
    return best;
}

static double *mixed_weights(const search *s)
{
    double *weights = ARENA_NEW(s->arena, double, s->factors->factor_count), total = 0;
    for (int p = 0; p < s->count; p++)
        total += s->points[p].share;
    for (int p = 0; p < s->count; p++)
        for (int k = 0; k < s->factors->factor_count; k++)
            weights[k] += s->points[p].share / total * s->points[p].weights[k];
    return weights;
}

static int short_loops_used(const factor_set *f, const double *weights)
{
    int count = 0;
    for (int k = 0; k < f->factor_count; k++)
        count += f->factors[k].size > 1 && weights[k] > 0;
    return count;
}

/* A reader wants 2/3, not 0.66664. Takes a proved point, or else the mixture rounded, if next to nothing is lost. */
static segment_argument simplest_argument(search *s, segment_argument mixture)
{
    factor_set *f = s->factors;
    const long double enough = mixture.gain * (1 - 1e-4L);
    segment_argument best = mixture;
    for (int p = 0; p < s->count; p++) {
        segment_argument own = segments_argue(s->arena, f, s->points[p].weights, mixture.segments, s->capacity);
        bool simpler =
            best.weights == mixture.weights || short_loops_used(f, own.weights) < short_loops_used(f, best.weights);
        if (own.gain >= fmaxl(enough, best.gain * (1 - 1e-4L)) && (simpler || own.gain > best.gain * (1 + 1e-4L)))
            best = own;
    }
    weighting w = {ARENA_NEW(s->arena, int64_t, f->factor_count), 1};
    for (; best.weights == mixture.weights && w.denominator <= 12; w.denominator++) {
        double *weights = ARENA_NEW(s->arena, double, f->factor_count);
        for (int k = 0; k < f->factor_count; k++) {
            w.numerators[k] = llround(mixture.weights[k] * (double)w.denominator);
            weights[k] = (double)w.numerators[k] / (double)w.denominator;
        }
        int violated;
        segment_argument own = segments_argue(s->arena, f, weights, mixture.segments, s->capacity);
        if (own.gain >= enough && system_check(&f->system, w, &violated) == VERDICT_PROVED)
            best = own;
    }
    return best;
}

/* The first point gives each loop weight 1, and says only that a segment lies in the box. */
static search start(arena *a, factor_set *f, double capacity)
{
    search s = {.arena = a,
                .factors = f,
                .capacity = capacity,
                .filling = filling_of(a, f),
                .log_sizes = ARENA_NEW(a, double, f->factor_count),
                .costs = ARENA_NEW(a, double, f->factor_count),
                .totals = ARENA_NEW(a, double, f->operand_count + 1),
                .trial = ARENA_NEW(a, double, f->operand_count + 1)};
    weighting box = {ARENA_NEW(a, int64_t, f->factor_count), 1};
    for (int k = 0; k < f->factor_count; k++) {
        s.log_sizes[k] = f->factors[k].size ? log(factors_typical_size(f, &f->factors[k])) : 0;
        box.numerators[k] = f->factors[k].kind == FACTOR_LOOP;
    }
    add_point(&s, box);
    s.points[0].share = 1;
    /* The weights for a cube come before all others, while there is work left to prove them. */
    f->system.work = PROOF_WORK;
    for (int j = 0; j < f->operand_count; j++)
        s.filling.log_touched[j] = log(capacity) - s.filling.log_bytes[j];
    find_point(&s);
    return s;
}

segment_argument segments_search(arena *a, factor_set *f, double capacity, bool *cut_short)
{
    arena scratch = {0};
    search s = start(&scratch, f, capacity);
    double log_segments = scan(&s);
    gain_at(&s, log_segments, false);
    segment_argument best = segments_argue(&scratch, f, mixed_weights(&s), expl(log_segments), capacity);
    if (best.gain > 0) {
        best = simplest_argument(&s, best);
        best.weights = ARENA_COPY(a, best.weights, f->factor_count);
        best.touched = ARENA_COPY(a, best.touched, f->operand_count);
        best.moves_once = ARENA_COPY(a, best.moves_once, f->operand_count);
    } else {
        best = (segment_argument){0};
    }
    *cut_short = s.cut_short;
    arena_free(&scratch);
    return best;
}
