/* The leading terms of a segment argument, in the nest's index names.
 *
 * With weights s_j that sum to sigma, the best n gives N (sigma-1)^(sigma-1) / (prod s_j^s_j * M^(sigma-1)). An array
 * that moves once has F_j / n elements in a segment, which divides N by F_j^s_j and takes s_j from the power of n; the
 * same formula then holds with all exponents divided by what is left of that power. */
#include "hbl/analysis.h"

#include "base/text.h"
#include "loopnest/counting/region.h"

#include <math.h>
#include <string.h>

typedef struct {
    const char *name;
    double exponent;
} power;

/* The powers are the loops', then the footprints', then M's. */
typedef struct {
    double log_coefficient;
    int count;
    power *powers;
} monomial;

static bool as_fraction(double x, int64_t max_denominator, double tolerance, fraction *f)
{
    for (int64_t q = 1; q <= max_denominator && fabs(x) < 1e9; q++) {
        *f = (fraction){llround(x * (double)q), q};
        if (fabs(fraction_value(*f) - x) <= tolerance * fabs(x))
            return true;
    }
    return false;
}

const char *describe_weight(arena *a, double weight)
{
    fraction f;
    return as_fraction(weight, 60, 1e-9, &f) ? fraction_text(a, f) : arena_format(a, "%.4g", weight);
}

const char *describe_power(arena *a, const char *base, double exponent)
{
    const char *number = describe_weight(a, exponent);
    if (strcmp(number, "1") == 0)
        return base;
    return strchr(number, '/') ? arena_format(a, "%s^(%s)", base, number) : arena_format(a, "%s^%s", base, number);
}

static monomial monomial_of_one(const hbl_analysis *analysis)
{
    const factor_set *f = &analysis->factors;
    int loops = f->nest->loop_count;
    monomial m = {.count = loops + f->operand_count + 1};
    m.powers = ARENA_NEW(analysis->arena, power, m.count);
    for (int l = 0; l < loops; l++)
        m.powers[l].name = f->nest->loops[l].name;
    for (int j = 0; j < f->operand_count; j++)
        m.powers[loops + j].name = arena_format(analysis->arena, "|%s|", f->operands[j].array->name);
    m.powers[m.count - 1].name = "M";
    return m;
}

static long double box_of(const nest *n, loop_set loops)
{
    long double points = 1;
    FOR_EACH_LOOP (l, loops)
        points *= (long double)n->loops[l].extent;
    return points;
}

/* Multiplies by a power of a count, written as a share of these loops' box. */
static void times_count(monomial *m, const nest *n, loop_set loops, long double count, double exponent)
{
    m->log_coefficient += exponent * (double)logl(count / box_of(n, loops));
    FOR_EACH_LOOP (l, loops)
        m->powers[l].exponent += exponent;
}

static void times_footprint(monomial *m, const factor_set *f, int j, double exponent)
{
    const operand *o = &f->operands[j];
    if (o->footprint.at_least == box_of(f->nest, o->loops))
        times_count(m, f->nest, o->loops, o->footprint.at_least, exponent);
    else
        m->powers[f->nest->loop_count + j].exponent += exponent;
}

typedef struct {
    text text;
    int count;
} product;

static void add_factor(product *p, const char *factor)
{
    text_add(&p->text, "%s%s", p->count++ ? "·" : "", factor);
}

static const char *enclosed(const product *p)
{
    return p->count > 1 ? arena_format(p->text.arena, "(%s)", text_string(&p->text)) : text_string(&p->text);
}

/* The powers of one sign; square roots go last, under one sign. */
static void add_powers(product *p, const monomial *m, double sign)
{
    arena *a = p->text.arena;
    product roots = {.text = {.arena = a}};
    for (const power *x = m->powers; x < m->powers + m->count; x++) {
        double exponent = sign * x->exponent;
        if (fabs(exponent - 0.5) < 1e-9)
            add_factor(&roots, x->name);
        else if (exponent > 1e-6)
            add_factor(p, describe_power(a, x->name, exponent));
    }
    if (roots.count)
        add_factor(p, arena_format(a, "√%s", enclosed(&roots)));
}

static void add_term(text *sum, const monomial *m)
{
    arena *a = sum->arena;
    product above = {.text = {.arena = a}}, below = above;
    fraction f;
    if (!as_fraction(exp(m->log_coefficient), 16, 1e-9, &f)) {
        add_factor(&above, arena_format(a, "%.4Lg", expl(m->log_coefficient)));
    } else {
        if (f.numerator != 1)
            add_factor(&above, fraction_text(a, (fraction){f.numerator, 1}));
        if (f.denominator != 1)
            add_factor(&below, fraction_text(a, (fraction){f.denominator, 1}));
    }
    add_powers(&above, m, 1);
    add_powers(&below, m, -1);
    text_add(sum, "%s%s", sum->length ? " + " : "", above.count ? text_string(&above.text) : "1");
    if (below.count)
        text_add(sum, "/%s", enclosed(&below));
}

/* False if the gain has no peak in n, as where a segment's single elements decide it. */
static bool leading_term(const hbl_analysis *analysis, const hbl_bound *bound, monomial *m)
{
    const factor_set *f = &analysis->factors;
    const segment_argument *s = &bound->argument->segments;
    double *totals = ARENA_NEW(analysis->arena, double, f->operand_count), left = 1, sigma = 0, heaviest;
    for (int k = 0; k < f->factor_count; k++) {
        if (f->factors[k].kind != FACTOR_REFERENCE)
            continue;
        totals[f->factors[k].of] += s->weights[k];
        left -= s->moves_once[f->factors[k].of] ? s->weights[k] : 0;
        sigma += s->moves_once[f->factors[k].of] ? 0 : s->weights[k];
    }
    if (left < 1e-6 || sigma < left + 1e-6)
        return false;
    sigma /= left;
    loop_set all = (loop_set)((UINT64_C(1) << f->nest->loop_count) - 1);
    times_count(m, f->nest, all, factors_weighted_points(f, s->weights, &heaviest), 1 / left);
    for (int k = 0; k < f->factor_count; k++) {
        const factor *x = &f->factors[k];
        if (x->kind != FACTOR_REFERENCE && x->size > 1)
            times_count(m, f->nest, x->kind == FACTOR_REMAINDER ? 0 : LOOP_BIT(x->of), (long double)x->size,
                        -s->weights[k] / left);
    }
    for (int j = 0; j < f->operand_count; j++) {
        double weight = totals[j] / left;
        m->log_coefficient -= weight * log(f->operands[j].serves);
        if (s->moves_once[j])
            times_footprint(m, f, j, -weight);
        else if (weight > 0)
            m->log_coefficient += weight * log((bound->formula_in_bytes ? f->operands[j].bytes : 1) / weight);
    }
    m->log_coefficient += (sigma - 1) * log(sigma - 1);
    m->powers[m->count - 1].exponent = 1 - sigma;
    return true;
}

static const char *term_text(arena *a, const monomial *m)
{
    text term = {.arena = a};
    add_term(&term, m);
    return text_string(&term);
}

const char *describe_leading_term(const hbl_analysis *analysis, const hbl_bound *bound, long double *bytes)
{
    const factor_set *f = &analysis->factors;
    monomial m = monomial_of_one(analysis);
    if (!leading_term(analysis, bound, &m))
        return NULL;

    const int loops = f->nest->loop_count, unit = bound->formula_in_bytes ? 1 : analysis->unit;
    long double log_value =
        m.log_coefficient + (m.powers[m.count - 1].exponent * logl((long double)bound->capacity_bytes / unit));
    for (int l = 0; l < loops; l++)
        log_value += m.powers[l].exponent * logl((long double)f->nest->loops[l].extent);
    for (int j = 0; j < f->operand_count; j++)
        log_value += m.powers[loops + j].exponent * logl(fmaxl(f->operands[j].footprint.at_least, 1));
    *bytes = expl(log_value) * unit;
    return term_text(analysis->arena, &m);
}

const char *describe_scaling(arena *a, long double bytes, const loop *loops, int loop_count, double memory_power,
                             double capacity_bytes, int unit)
{
    monomial m = {.log_coefficient = (double)logl(bytes / unit) + (memory_power * log(capacity_bytes / unit)),
                  .powers = ARENA_NEW(a, power, loop_count + 1)};
    for (const loop *l = loops; l != loops + loop_count; l++) {
        int k = 0;
        while (k < m.count && strcmp(m.powers[k].name, l->name) != 0)
            k++;
        m.count += k == m.count;
        m.powers[k] = (power){l->name, m.powers[k].exponent + 1};
        m.log_coefficient -= log((double)l->extent);
    }
    m.powers[m.count++] = (power){"M", -memory_power};
    return term_text(a, &m);
}

static const char *formula_of(const hbl_analysis *analysis, const hbl_bound *bound)
{
    const factor_set *f = &analysis->factors;
    const segment_argument *s = &bound->argument->segments;
    text sum = {.arena = analysis->arena};
    monomial m = monomial_of_one(analysis);
    bool led = s->gain > 0 && leading_term(analysis, bound, &m);
    if (led)
        add_term(&sum, &m);
    for (int j = 0; j < f->operand_count; j++) {
        const operand *o = &f->operands[j];
        long double moves = !led || s->moves_once[j] ? o->footprint.at_least : 0;
        moves += j == 0 && (f->nest->accumulates || s->gain <= 0) ? analysis->twice : 0;
        if (moves <= 0)
            continue;
        m = monomial_of_one(analysis);
        m.log_coefficient = (double)logl(moves / o->footprint.at_least * (bound->formula_in_bytes ? o->bytes : 1));
        times_footprint(&m, f, j, 1);
        add_term(&sum, &m);
    }
    if (s->gain > 0 && !led)
        text_add(&sum, " + %.4Lg", s->gain / (bound->formula_in_bytes ? 1 : analysis->unit));
    return sum.length ? text_string(&sum) : "0";
}

/* A loop is short if its extent has a weight, or if it limits the reuse of an array that has one and moves once. */
static void describe_regime(const hbl_analysis *analysis, hbl_bound *bound)
{
    const factor_set *f = &analysis->factors;
    const segment_argument *s = &bound->argument->segments;
    loop_set loops = 0, longer_than_one = 0;
    for (int k = 0; k < f->factor_count; k++) {
        const factor *x = &f->factors[k];
        longer_than_one |= x->kind == FACTOR_LOOP && x->size > 1 ? LOOP_BIT(x->of) : 0;
        if (s->weights[k] > 1e-6 && x->kind != FACTOR_REFERENCE)
            loops |= LOOP_BIT(x->of);
        else if (s->weights[k] > 1e-6 && s->moves_once[x->of])
            loops |= ~f->operands[x->of].loops;
    }
    loops &= longer_than_one;
    text words = {.arena = analysis->arena};
    const char *lead = loops & (loops - 1) ? "short loops " : "short loop ";
    FOR_EACH_LOOP (l, loops)
        text_add(&words, "%s%s", words.length ? ", " : lead, f->nest->loops[l].name);
    bound->regime = loops ? REGIME_SHORT_LOOPS : REGIME_CAPACITY;
    bound->regime_text = loops ? text_string(&words) : "limited by capacity";
}

void describe_bound(const hbl_analysis *analysis, hbl_bound *bound)
{
    for (int j = 0; j < analysis->factors.operand_count; j++)
        bound->formula_in_bytes = bound->formula_in_bytes || analysis->factors.operands[j].bytes != analysis->unit;
    bound->formula = formula_of(analysis, bound);
    bound->regime = REGIME_COMPULSORY;
    bound->regime_text = "each element moves once";
    if (bound->argument->segments.gain > 0)
        describe_regime(analysis, bound);
}
