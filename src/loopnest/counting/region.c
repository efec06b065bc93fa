#include "loopnest/counting/region.h"

#include "base/integer.h"
#include "loopnest/counting/chambers.h"

#include <float.h>

_Static_assert(LDBL_MANT_DIG >= 64, "counts need a long double that holds every int64_t");

__extension__ typedef __int128 wide;

enum { COUNT_BUDGET = 1 << 17 }; /* pieces that one count may visit, times the constraints */

static void constrain(arena *a, region *r, affine f)
{
    if (region_range(r, &f).low >= 0)
        return;
    for (int c = 0; c < r->constraint_count; c++) {
        affine parallel = f;
        parallel.constant = r->constraints[c].constant;
        if (affine_equal(&parallel, &r->constraints[c])) {
            r->constraints[c].constant = min64(f.constant, parallel.constant);
            return;
        }
    }
    *ARENA_PUSH(a, r->constraints, r->constraint_count) = f;
}

region region_of(arena *a, const nest *n, const int *references, int reference_count)
{
    region r = {.loop_count = n->loop_count};
    for (int l = 0; l < n->loop_count; l++)
        r.box[l] = (interval){0, n->loops[l].extent - 1};
    for (int c = 0; c < n->constraint_count; c++)
        constrain(a, &r, n->constraints[c]);
    for (int k = 0; k < reference_count; k++) {
        const reference *ref = &n->references[references[k]];
        const array *of = ref->value->array;
        for (int axis = 0; of->padded && axis < of->rank; axis++) {
            affine room = {.constant = of->shape[axis] - 1};
            affine_add_multiple(&room, -1, &ref->subscripts[axis]);
            constrain(a, &r, ref->subscripts[axis]);
            constrain(a, &r, room);
        }
    }
    return r;
}

interval region_range(const region *r, const affine *f)
{
    interval range = {f->constant, f->constant};
    for (int l = 0; l < r->loop_count; l++) {
        int64_t first = f->coefficient[l] * r->box[l].low, last = f->coefficient[l] * r->box[l].high;
        range.low += min64(first, last);
        range.high += max64(first, last);
    }
    return range;
}

loop_set region_free_loops(const region *r)
{
    loop_set loops = 0;
    for (int l = 0; l < r->loop_count; l++)
        if (r->box[l].low < r->box[l].high)
            loops |= LOOP_BIT(l);
    return loops;
}

loop_set region_constraint_loops(const region *r, int c)
{
    const affine *f = &r->constraints[c];
    return region_range(r, f).low >= 0 ? 0 : affine_loops(f) & region_free_loops(r);
}

loop_set region_linked(const region *r, loop_set loops)
{
    for (loop_set before = 0; before != loops;) {
        before = loops;
        for (int c = 0; c < r->constraint_count; c++) {
            loop_set tied = region_constraint_loops(r, c);
            if (tied & loops)
                loops |= tied;
        }
    }
    return loops;
}

int region_longest(const region *r, loop_set loops)
{
    int longest = __builtin_ctz(loops);
    FOR_EACH_LOOP (l, loops)
        if (interval_length(r->box[l]) > interval_length(r->box[longest]))
            longest = l;
    return longest;
}

/* A pass ends the work unless it fixes a loop. So afterwards every constraint without a free loop holds, and so does
 * every constraint with one, throughout the box. */
bool region_tighten(region *r)
{
    for (int l = 0; l < r->loop_count; l++)
        if (r->box[l].low > r->box[l].high)
            return false;
    loop_set before;
    do {
        before = region_free_loops(r);
        for (int c = 0; c < r->constraint_count; c++) {
            const affine *f = &r->constraints[c];
            interval range = region_range(r, f);
            if (range.high < 0)
                return false;
            for (int l = 0; range.low < 0 && l < r->loop_count; l++) {
                if (f->coefficient[l] > 0)
                    r->box[l].low = max64(r->box[l].low, r->box[l].high - range.high / f->coefficient[l]);
                else if (f->coefficient[l] < 0)
                    r->box[l].high = min64(r->box[l].high, r->box[l].low + range.high / -f->coefficient[l]);
            }
        }
    } while (before != region_free_loops(r));
    return true;
}

/* The function (slope * x + offset) / divisor, whose divisor is positive. */
typedef struct {
    int64_t slope, offset, divisor;
} line;

static wide scaled_value(line f, int64_t x, int64_t scale)
{
    return ((wide)f.slope * x + f.offset) * scale;
}

static bool is_below(line f, line g, int64_t x)
{
    return scaled_value(f, x, g.divisor) < scaled_value(g, x, f.divisor);
}

static wide wide_floor_div(wide a, wide b)
{
    return a / b - (a % b < 0);
}

/* The sum of floor((a x + b) / m) over 0 <= x < n, by Euclid's algorithm: once a and b are reduced modulo m, the
 * points under the line are counted by rows in place of columns. */
static wide floor_sum(wide n, wide a, wide b, wide m)
{
    wide whole_a = wide_floor_div(a, m), whole_b = wide_floor_div(b, m);
    wide sum = n * (n - 1) / 2 * whole_a + n * whole_b;
    a -= whole_a * m;
    wide top = a * n + b - whole_b * m;
    return top < m || a == 0 ? sum : sum + floor_sum(top / m, m, top % m, a);
}

static wide sum_of_floors(line f, interval xs)
{
    return floor_sum(interval_length(xs), f.slope, scaled_value(f, xs.low, 1), f.divisor);
}

/* Finds the one limit on sign * y that is tightest for all of xs; false if the tightest changes on the way. */
static bool tightest_limit(const region *r, int x, int y, int sign, interval xs, line *best)
{
    region origin = *r;
    origin.box[x] = origin.box[y] = (interval){0, 0};
    line first = {0, sign > 0 ? r->box[y].high : -r->box[y].low, 1}, last = first;
    for (int c = 0; c < r->constraint_count; c++) {
        const affine *f = &r->constraints[c];
        if (sign * f->coefficient[y] >= 0 || region_range(r, f).low >= 0)
            continue;
        line limit = {f->coefficient[x], region_range(&origin, f).low, abs64(f->coefficient[y])};
        if (is_below(limit, first, xs.low))
            first = limit;
        if (is_below(limit, last, xs.high))
            last = limit;
    }
    *best = is_below(last, first, xs.high) ? last : first;
    return !is_below(first, *best, xs.low);
}

/* Halves the range of x until it has one upper and one lower edge, which do not cross. */
static wide polygon_points(const region *r, int x, int y, interval xs)
{
    line upper, negated_lower;
    if (tightest_limit(r, x, y, 1, xs, &upper) && tightest_limit(r, x, y, -1, xs, &negated_lower)) {
        line lower = {-negated_lower.slope, -negated_lower.offset, negated_lower.divisor};
        bool starts_empty = is_below(upper, lower, xs.low);
        if (starts_empty == is_below(upper, lower, xs.high))
            return starts_empty ? 0 : sum_of_floors(upper, xs) + sum_of_floors(negated_lower, xs) + interval_length(xs);
    }
    int64_t middle = xs.low + (xs.high - xs.low) / 2;
    return polygon_points(r, x, y, (interval){xs.low, middle}) +
           polygon_points(r, x, y, (interval){middle + 1, xs.high});
}

static amount count_within(region r, loop_set loops, int64_t budget, bool may_interpolate);

/* Adds the slices at `count` values of a loop, `step` apart, on which their points are a polynomial. By Newton, that is
 * the sum over k of its k-th difference times binomial(count, k + 1). False if a slice or the sum is in doubt. */
static bool add_slices(region slice, loop_set loops, int cut, int64_t step, int64_t count, int64_t budget, wide *total)
{
    wide differences[CHAMBERS_MAX_LOOPS] = {0}, binomial = 1, term;
    const int samples = (int)min64(count, __builtin_popcount(loops));
    for (int k = 0; k < samples; k++, slice.box[cut].low += step) {
        slice.box[cut].high = slice.box[cut].low;
        amount points = count_within(slice, loops, budget, true);
        if (points.low != points.high || points.high > (long double)INT64_MAX)
            return false;
        differences[k] = (int64_t)points.low;
    }
    for (int k = 0; k < samples; k++) {
        if (__builtin_mul_overflow(binomial, count - k, &binomial))
            return false;
        binomial /= k + 1;
        if (__builtin_mul_overflow(binomial, differences[0], &term) || __builtin_add_overflow(*total, term, total))
            return false;
        for (int later = 0; later + 1 < samples - k; later++)
            differences[later] = differences[later + 1] - differences[later];
    }
    return true;
}

/* False if that is no quicker than counting each slice, or is past the budget. */
static bool count_by_chambers(const region *r, loop_set loops, int cut, int64_t budget, amount *result)
{
    enum { SHORT_LOOP = 12 };
    chambers all;
    if (interval_length(r->box[cut]) <= SHORT_LOOP || !chambers_of(r, loops, cut, &all))
        return false;
    int64_t samples = 0;
    for (int c = 0; c < all.count; c++)
        samples += min64(interval_length(all.values[c]), all.period * __builtin_popcount(loops));
    if (samples > min64(budget, interval_length(r->box[cut]) - 1))
        return false;
    wide total = 0;
    for (const interval *values = all.values; values < all.values + all.count; values++)
        for (int64_t first = values->low; first < values->low + all.period && first <= values->high; first++) {
            region slice = *r;
            slice.box[cut].low = first;
            if (!add_slices(slice, loops, cut, all.period, (values->high - first) / all.period + 1, budget / samples,
                            &total))
                return false;
        }
    result->low = result->high = (long double)total;
    return true;
}

/* Three or more loops that constraints tie together: slices the shortest if the budget allows, and
 * otherwise halves the longest. What is left undecided goes to the upper count alone. */
static amount count_by_pieces(const region *r, loop_set loops, int64_t budget, bool may_interpolate)
{
    int cut = __builtin_ctz(loops);
    amount total = {0, 1};
    FOR_EACH_LOOP (l, loops) {
        total.high *= (long double)interval_length(r->box[l]);
        if (interval_length(r->box[l]) < interval_length(r->box[cut]))
            cut = l;
    }
    if (budget < 2 || (may_interpolate && count_by_chambers(r, loops, cut, budget, &total)))
        return total;
    int64_t pieces = interval_length(r->box[cut]);
    if (pieces > budget) {
        cut = region_longest(r, loops);
        pieces = 2;
    }
    total.high = 0;
    int64_t step = ceil_div(interval_length(r->box[cut]), pieces);
    for (int64_t low = r->box[cut].low; low <= r->box[cut].high; low += step) {
        region piece = *r;
        piece.box[cut] = (interval){low, min64(low + step - 1, r->box[cut].high)};
        amount part = count_within(piece, loops, budget / pieces, may_interpolate && step == 1);
        total.low += part.low;
        total.high += part.high;
    }
    return total;
}

static amount count_within(region r, loop_set loops, int64_t budget, bool may_interpolate)
{
    if (!region_tighten(&r))
        return (amount){0, 0};
    amount product = {1, 1};
    for (loops &= region_free_loops(&r); loops;) {
        int x = __builtin_ctz(loops);
        loop_set tied = region_linked(&r, LOOP_BIT(x));
        amount part;
        if (tied == LOOP_BIT(x))
            part.low = part.high = (long double)interval_length(r.box[x]);
        else if (__builtin_popcount(tied) == 2)
            part.low = part.high = (long double)polygon_points(&r, x, __builtin_ctz(tied & ~LOOP_BIT(x)), r.box[x]);
        else
            part = count_by_pieces(&r, tied, budget, may_interpolate);
        product.low *= part.low;
        product.high *= part.high;
        loops &= ~tied;
    }
    return product;
}

amount region_count(const region *r, loop_set loops)
{
    return count_within(*r, loops, COUNT_BUDGET / max64(r->constraint_count, 2), true);
}

amount region_count_roughly(const region *r, int64_t pieces)
{
    return count_within(*r, ~(loop_set)0, pieces, false);
}
