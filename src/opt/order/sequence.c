#include "opt/order/sequence.h"

#include <math.h>
#include <string.h>

typedef struct {
    const contraction *of;
    factor_set holders[CONTRACTION_MAX_INDICES];
} network;

typedef struct {
    factor_set factors;
    index_set open;
    int count;
    uint8_t sequence[CONTRACTION_MAX_FACTORS];
} cluster;

/* Of the union of two disjoint sets of factors, from the open indices of each. */
static index_set open_after(const network *n, factor_set joined, index_set one, index_set other)
{
    index_set open = one | other;
    FOR_EACH_BIT (i, open & ~n->of->result)
        if (!(n->holders[i] & ~joined))
            open &= ~BIT(i);
    *n->of->effort += 3;
    return open;
}

/* Pairs whose product exists come first, then those that shrink most, and unconnected ones last. */
static double pair_score(const network *n, const cluster *one, const cluster *other)
{
    const factor_set joined = one->factors | other->factors;
    const index_set open = open_after(n, joined, one->open, other->open);
    const double size = contraction_points(n->of, open);
    if (!(one->open & other->open))
        return size * 1e100;
    if (n->of->is_free && n->of->is_free(n->of->context, joined, open))
        return -HUGE_VAL;
    return size - contraction_points(n->of, one->open) - contraction_points(n->of, other->open);
}

/* The leaves of the tree that joins the best pair again and again. It suits trees and irregular networks. */
static void by_pairs(const network *n, uint8_t *sequence)
{
    cluster clusters[CONTRACTION_MAX_FACTORS] = {0};
    double scores[CONTRACTION_MAX_FACTORS][CONTRACTION_MAX_FACTORS] = {0};
    factor_set left = first_bits(n->of->factor_count), stale = left;
    FOR_EACH_BIT (f, left)
        clusters[f] = (cluster){BIT(f), n->of->indices[f], 1, {(uint8_t)f}};
    while (left & (left - 1)) {
        uint64_t first = 0, second = 0;
        FOR_EACH_BIT (j, left)
            FOR_EACH_BIT (i, left & first_bits((int)j)) {
                if (stale & (BIT(i) | BIT(j)))
                    scores[i][j] = pair_score(n, &clusters[i], &clusters[j]);
                if (!second || scores[i][j] < scores[first][second]) {
                    first = i;
                    second = j;
                }
            }
        cluster *kept = &clusters[first];
        kept->factors |= clusters[second].factors;
        kept->open = open_after(n, kept->factors, kept->open, clusters[second].open);
        memcpy(kept->sequence + kept->count, clusters[second].sequence, (size_t)clusters[second].count);
        kept->count += clusters[second].count;
        left &= ~BIT(second);
        stale = BIT(first);
    }
    memcpy(sequence, clusters[0].sequence, (size_t)clusters[0].count);
}

/* Grows one cluster by the neighbour that keeps its boundary smallest. Gives the sum of the boundaries' sizes. */
static double grow(const network *n, int start, double bound, uint8_t *sequence)
{
    factor_set inside = BIT(start);
    index_set open = n->of->indices[start];
    double total = 0;
    sequence[0] = (uint8_t)start;
    for (int count = 1; count < n->of->factor_count && total < bound; count++) {
        factor_set candidates = 0;
        FOR_EACH_BIT (i, open)
            candidates |= n->holders[i] & ~inside;
        double least = HUGE_VAL;
        candidates = candidates ? candidates : first_bits(n->of->factor_count) & ~inside;
        sequence[count] = (uint8_t)__builtin_ctzll(candidates);
        FOR_EACH_BIT (f, candidates) {
            const double size = contraction_points(n->of, open_after(n, inside | BIT(f), open, n->of->indices[f]));
            if (size < least) {
                least = size;
                sequence[count] = (uint8_t)f;
            }
        }
        inside |= BIT(sequence[count]);
        open = open_after(n, inside, open, n->of->indices[sequence[count]]);
        total += least;
    }
    return total;
}

/* A sweep from the best start. It suits chains and ladders, whose intervals are then their environments. */
static void by_sweep(const network *n, uint8_t *sequence)
{
    uint8_t trial[CONTRACTION_MAX_FACTORS];
    double least = HUGE_VAL;
    for (int start = 0; start < n->of->factor_count; start++) {
        const double total = grow(n, start, least, trial);
        if (total < least) {
            least = total;
            memcpy(sequence, trial, (size_t)n->of->factor_count);
        }
    }
}

void sequence_greedily(const contraction *c, uint8_t sequences[SEQUENCE_COUNT][CONTRACTION_MAX_FACTORS])
{
    network n = {.of = c};
    for (int f = 0; f < c->factor_count; f++) {
        FOR_EACH_BIT (i, c->indices[f])
            n.holders[i] |= BIT(f);
        for (int k = 0; k < SEQUENCE_COUNT; k++)
            sequences[k][f] = (uint8_t)f; /* the last stays so: substitution keeps the user's own order in it */
    }
    by_sweep(&n, sequences[0]);
    by_pairs(&n, sequences[1]);
}
