#include "opt/order/contraction.h"

#include "opt/order/sequence.h"

#include <math.h>

enum { MIN_BOUNDED = 8 }; /* factors, from which a greedy order first bounds the exact search */
_Static_assert(CONTRACTION_CELLS >= CONTRACTION_MAX_FACTORS * CONTRACTION_MAX_FACTORS, "the intervals fit too");

double contraction_points(const contraction *c, index_set indices)
{
    double points = 1;
    FOR_EACH_BIT (i, indices)
        points *= (double)c->extents[i].extent;
    return points;
}

/* A subset is its own cell's number. Its first factor stays on the left. */
int contraction_search_exactly(const contraction *c)
{
    const int all = (int)first_bits(c->factor_count);
    for (int set = 1; set <= all; set++) {
        const int rest = c->start(c->context, set, (factor_set)set) ? set & (set - 1) : 0;
        for (int right = rest; right; right = (right - 1) & rest)
            c->offer(c->context, set, set ^ right, right);
    }
    return all;
}

static int interval_cell(int first, int last)
{
    return first * CONTRACTION_MAX_FACTORS + last;
}

static int best_of_intervals(const contraction *c, const uint8_t *sequence)
{
    for (int first = c->factor_count - 1; first >= 0; first--) {
        factor_set set = 0;
        for (int last = first; last < c->factor_count; last++) {
            set |= BIT(sequence[last]);
            const int cell = interval_cell(first, last);
            for (int cut = c->start(c->context, cell, set) ? first : last; cut < last; cut++)
                c->offer(c->context, cell, interval_cell(first, cut), interval_cell(cut + 1, last));
        }
    }
    return interval_cell(0, c->factor_count - 1);
}

static int best_of_sequences(const contraction *c)
{
    uint8_t sequences[SEQUENCE_COUNT][CONTRACTION_MAX_FACTORS];
    sequence_greedily(c, sequences);

    int whole = 0, best = 0;
    double least = HUGE_VAL;
    for (int k = 0; k < SEQUENCE_COUNT; k++) {
        whole = best_of_intervals(c, sequences[k]);
        const double cost = c->finish(c->context, whole);
        best = cost <= least ? k : best;
        least = fmin(least, cost);
    }
    return best == SEQUENCE_COUNT - 1 ? whole : best_of_intervals(c, sequences[best]);
}

int contraction_search(const contraction *c)
{
    if (c->factor_count < MIN_BOUNDED)
        return contraction_search_exactly(c);

    const int greedy = best_of_sequences(c);
    return c->factor_count <= c->max_exact ? contraction_search_exactly(c) : greedy;
}
