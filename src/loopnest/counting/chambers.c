/* A slice changes its shape only where it passes a vertex of the region. Its own vertices move along lines whose
 * denominators are determinants of the constraints on the other loops. */
#include "loopnest/counting/chambers.h"

#include "base/integer.h"

enum { MAX_PLANES = 40, MAX_CHOICES = 100000, MAX_PERIOD = 360 };

__extension__ typedef __int128 wide;

/* Coefficients, the sliced loop's last, and then the constant. */
typedef struct {
    wide at[CHAMBERS_MAX_LOOPS + 1];
} plane;

typedef struct {
    int dimension, count;
    plane planes[MAX_PLANES];
    interval values;
    int start_count;
    int64_t starts[CHAMBERS_MAX], period;
} finder;

/* Gauss-Jordan without fractions (Bareiss), which leaves the determinant all along the diagonal. False on overflow. */
static bool eliminate(plane *rows, int count, int columns, wide *determinant)
{
    *determinant = 1;
    for (int k = 0; k < count; k++) {
        int pivot = k;
        while (pivot < count && !rows[pivot].at[k])
            pivot++;
        if (pivot == count) {
            *determinant = 0;
            return true;
        }
        const plane top = rows[pivot];
        rows[pivot] = rows[k];
        rows[k] = top;
        for (int r = 0; r < count; r++)
            for (int c = k + 1; c < columns && r != k; c++) {
                wide kept, removed;
                if (__builtin_mul_overflow(rows[r].at[c], top.at[k], &kept) ||
                    __builtin_mul_overflow(rows[r].at[k], top.at[c], &removed) ||
                    __builtin_sub_overflow(kept, removed, &kept))
                    return false;
                rows[r].at[c] = *determinant == 1 ? kept : kept / *determinant;
            }
        *determinant = top.at[k];
    }
    return true;
}

static bool add_start(finder *f, int64_t start)
{
    if (start <= f->values.low || start > f->values.high)
        return true;
    int place = 0;
    while (place < f->start_count && f->starts[place] < start)
        place++;
    if (place < f->start_count && f->starts[place] == start)
        return true;
    if (f->start_count == CHAMBERS_MAX)
        return false;
    for (int k = f->start_count++; k > place; k--)
        f->starts[k] = f->starts[k - 1];
    f->starts[place] = start;
    return true;
}

/* A value at which a vertex lies is a chamber of its own. */
static bool note_vertex(finder *f, plane *rows)
{
    const int d = f->dimension;
    wide determinant = 0;
    if (d < 1 || !eliminate(rows, d, d + 1, &determinant))
        return false;
    if (!determinant)
        return true;
    for (const plane *p = f->planes; p < f->planes + f->count; p++) {
        wide slack, term;
        if (__builtin_mul_overflow(p->at[d], determinant, &slack))
            return false;
        for (int k = 0; k < d; k++)
            if (__builtin_mul_overflow(p->at[k], rows[k].at[d], &term) || __builtin_sub_overflow(slack, term, &slack))
                return false;
        if (slack && (slack < 0) != (determinant < 0))
            return true;
    }
    const wide numerator = determinant < 0 ? rows[d - 1].at[d] : -rows[d - 1].at[d];
    const wide denominator = determinant < 0 ? -determinant : determinant;
    const int64_t below = (int64_t)(numerator / denominator - (numerator % denominator < 0));
    return add_start(f, below + 1) && (numerator % denominator || add_start(f, below));
}

static bool note_edge(finder *f, plane *rows)
{
    wide determinant;
    if (!eliminate(rows, f->dimension - 1, f->dimension - 1, &determinant) || determinant > MAX_PERIOD ||
        determinant < -MAX_PERIOD)
        return false;
    if (determinant)
        f->period *= abs64((int64_t)determinant) / gcd64(f->period, (int64_t)determinant);
    return f->period <= MAX_PERIOD;
}

static bool choose(finder *f, int *chosen, int count, int from)
{
    plane rows[CHAMBERS_MAX_LOOPS];
    for (int k = 0; count >= f->dimension - 1 && k < count; k++)
        rows[k] = f->planes[chosen[k]];
    if (count == f->dimension)
        return note_vertex(f, rows);
    if (count == f->dimension - 1 && !note_edge(f, rows))
        return false;
    for (chosen[count] = from; chosen[count] < f->count; chosen[count]++) {
        const int next = chosen[count] + 1, is_box_side = next <= 2 * f->dimension;
        if (!choose(f, chosen, count + 1, is_box_side ? (int)round_up(next, 2) : next))
            return false;
    }
    return true;
}

static bool add_planes(finder *f, const region *r, loop_set loops, int sliced)
{
    int order[CHAMBERS_MAX_LOOPS] = {0}, placed = 0;
    region origin = *r;
    FOR_EACH_LOOP (l, loops) {
        order[l == sliced ? f->dimension - 1 : placed++] = l;
        origin.box[l] = (interval){0, 0};
    }
    for (int k = 0; k < 2 * f->dimension; k++) {
        plane *side = &f->planes[f->count++];
        side->at[k / 2] = k % 2 ? -1 : 1;
        side->at[f->dimension] = k % 2 ? r->box[order[k / 2]].high : -r->box[order[k / 2]].low;
    }
    for (int c = 0; c < r->constraint_count; c++) {
        if (!(region_constraint_loops(r, c) & loops))
            continue;
        if (f->count == MAX_PLANES)
            return false;
        plane *cut = &f->planes[f->count++];
        for (int k = 0; k < f->dimension; k++)
            cut->at[k] = r->constraints[c].coefficient[order[k]];
        cut->at[f->dimension] = region_range(&origin, &r->constraints[c]).low;
    }
    double choices = 1;
    for (int k = 0; k < f->dimension; k++)
        choices *= (double)(f->count - k) / (k + 1);
    return choices <= MAX_CHOICES;
}

bool chambers_of(const region *r, loop_set loops, int sliced, chambers *result)
{
    finder f = {.dimension = __builtin_popcount(loops), .values = r->box[sliced], .start_count = 1, .period = 1};
    f.starts[0] = f.values.low;
    int chosen[CHAMBERS_MAX_LOOPS] = {0};
    if (f.dimension > CHAMBERS_MAX_LOOPS || !add_planes(&f, r, loops, sliced) || !choose(&f, chosen, 0, 0))
        return false;
    *result = (chambers){.count = f.start_count, .period = f.period};
    for (int k = 0; k < f.start_count; k++)
        result->values[k] = (interval){f.starts[k], k + 1 < f.start_count ? f.starts[k + 1] - 1 : f.values.high};
    return true;
}
