/* The dual LP gives the shape of a tile of N/P points, and so real numbers of parts: a 1-D, 2-D or 3-D grid, as the
 * extents have it. The prime factors of P are dealt out toward those, and then traded between loops. */
#include "base/integer.h"
#include "hbl/dual_tile.h"
#include "loopnest/counting/region.h"
#include "tiler/grid_model.h"

#include <math.h>

enum { MAX_PRIMES = 32, MAX_FEWER_TRIED = 24, MAX_TRADES = 50000 };

/* Up to this share of the ranks may stay idle, if the traffic then falls to the second share or less. */
static const double idle_share = 0.03, idle_saving = 0.8;

typedef struct {
    rank_grid grid;
    double excess; /* the logarithm of the parts past the loops' extents, which no rank could use */
    double cost;
} candidate;

typedef struct {
    grid_model model;
    const grid_request *request;
    loop_set free;
    double wanted[NEST_MAX_LOOPS]; /* the LP's parts */
    int trades_left;
} search;

static void judge(const search *s, candidate *c)
{
    const nest *n = s->model.nest;
    int64_t tile[NEST_MAX_LOOPS];
    grid_model_tile(&s->model, c->grid.parts, tile);
    double points = 1, all_points = 1;
    c->excess = 0;
    for (int l = 0; l < n->loop_count; l++) {
        c->excess += fmax(log((double)c->grid.parts[l] / (double)n->loops[l].extent), 0);
        points *= (double)tile[l];
        all_points *= (double)n->loops[l].extent;
    }
    /* Of grids that move the same, the better balanced wins. */
    const double touched = grid_model_touched(&s->model, tile);
    c->cost =
        fmax(touched - s->model.share_bytes, 0) + (1e-9 * touched * log(points * (double)s->model.ranks / all_points));
    const double memory = (double)s->request->memory_bytes;
    if (memory > 0 && touched + s->model.share_bytes > memory) {
        const double room = fmax(memory - s->model.share_bytes, 1);
        const double needed = grid_model_one_pass_memory(&s->model, tile) - s->model.share_bytes;
        if (needed > room) /* it takes several passes over the operands, and its own part saves next to nothing */
            c->cost = 2 * touched * sqrt(needed / room);
    }
}

static bool is_better(const candidate *c, const candidate *than)
{
    return fabs(c->excess - than->excess) > 1e-12 ? c->excess < than->excess : c->cost < than->cost * (1 - 1e-13);
}

static void ask_dual(search *s)
{
    const nest *n = s->model.nest;
    int64_t tile[NEST_MAX_LOOPS];
    double low = 0, high = fmin(log2(s->model.share_bytes * (double)s->model.ranks + 1) + 1, 62);
    for (int step = 0; step < 16; step++) {
        const double middle = (low + high) / 2;
        hbl_dual_tile(n, (int64_t)exp2(middle), tile);
        double tiles = 1;
        for (int l = 0; l < n->loop_count; l++) {
            s->wanted[l] = (double)n->loops[l].extent / (double)tile[l];
            tiles *= s->wanted[l];
        }
        *(tiles > (double)s->model.ranks ? &low : &high) = middle;
    }
}

/* The smallest first, with repeats. */
static int prime_factors(int64_t number, int64_t *primes)
{
    int count = 0;
    for (int64_t p = 2; p * p <= number; p += 1 + (p & 1))
        for (; number % p == 0; number /= p)
            primes[count++] = p;
    if (number > 1)
        primes[count++] = number;
    return count;
}

static candidate deal_primes(const search *s, int64_t count)
{
    const nest *n = s->model.nest;
    candidate c = {0};
    for (int l = 0; l < n->loop_count; l++)
        c.grid.parts[l] = max64(s->request->given[l], 1);
    int64_t primes[MAX_PRIMES];
    for (int k = prime_factors(count, primes) - 1; k >= 0; k--) {
        int neediest = 0;
        double most = -INFINITY;
        FOR_EACH_LOOP (l, s->free) {
            const bool fits = c.grid.parts[l] * primes[k] <= n->loops[l].extent;
            const double need = log(s->wanted[l] / (double)c.grid.parts[l]) - (fits ? 0 : 100);
            neediest = need > most ? l : neediest;
            most = fmax(most, need);
        }
        c.grid.parts[neediest] *= primes[k];
    }
    judge(s, &c);
    return c;
}

static void try_splits(search *s, candidate *trial, loop_set loops, int64_t product, candidate *best);

/* Gives the first of the loops, in turn, `parts` times each divisor that the primes from the k-th on can make. */
static void try_divisors(search *s, candidate *trial, loop_set loops, int64_t product, int64_t parts,
                         const int64_t *primes, int prime_count, candidate *best)
{
    trial->grid.parts[__builtin_ctz(loops)] = parts;
    try_splits(s, trial, loops & (loops - 1), product / parts, best);
    for (int k = 0; k < prime_count && s->trades_left > 0; k++)
        if (k == 0 || primes[k] != primes[k - 1])
            try_divisors(s, trial, loops, product, parts * primes[k], primes + k + 1, prime_count - k - 1, best);
}

/* Every way to share the product among the loops. */
static void try_splits(search *s, candidate *trial, loop_set loops, int64_t product, candidate *best)
{
    int64_t primes[MAX_PRIMES];
    if (loops & (loops - 1)) {
        try_divisors(s, trial, loops, product, 1, primes, prime_factors(product, primes), best);
        return;
    }
    trial->grid.parts[__builtin_ctz(loops)] = product;
    s->trades_left--;
    judge(s, trial);
    if (is_better(trial, best))
        *best = *trial;
}

/* Shares anew among each set of `size` loops that adds some from `choice` to those `chosen`. */
static void trade(search *s, loop_set chosen, loop_set choice, int size, candidate *best)
{
    if (size == 0) {
        candidate trial = *best;
        int64_t product = 1;
        FOR_EACH_LOOP (l, chosen)
            product *= best->grid.parts[l];
        try_splits(s, &trial, chosen, product, best);
        return;
    }
    for (loop_set rest = choice; rest && s->trades_left > 0; rest &= rest - 1)
        trade(s, chosen | (rest & -rest), rest & (rest - 1), size - 1, best);
}

/* Trades between two loops until that gains nothing, then among three, and so on while the effort lasts. */
static candidate best_of_count(search *s, int64_t count, int effort)
{
    candidate best = deal_primes(s, count);
    s->trades_left = effort;
    for (int size = 2; size <= __builtin_popcount(s->free) && s->trades_left > 0;) {
        const candidate before = best;
        trade(s, 0, s->free, size, &best);
        size = is_better(&best, &before) ? 2 : size + 1;
    }
    return best;
}

/* The first counts below `count` whose prime factors are small enough to share out well. */
static int smooth_counts(const search *s, int64_t count, int64_t least, int64_t *counts)
{
    double largest = 2;
    FOR_EACH_LOOP (l, s->free)
        largest = fmax(largest, fmin(2 * s->wanted[l], (double)s->model.nest->loops[l].extent));
    int found = 0;
    for (int64_t fewer = count - 1; fewer >= max64(least, count - 20000) && found < MAX_FEWER_TRIED; fewer--) {
        int64_t rest = fewer;
        for (int64_t p = 2; p <= 2000 && (double)p <= largest && p < rest; p += 1 + (p & 1))
            while (rest % p == 0)
                rest /= p;
        if ((double)rest <= largest)
            counts[found++] = fewer;
    }
    return found;
}

/* For loops that cannot keep all the ranks busy: the one with the most values to a part is cut further, in turn. */
static candidate most_that_fit(const search *s, int64_t count)
{
    const nest *n = s->model.nest;
    candidate c = deal_primes(s, 1);
    int64_t used = 1;
    for (loop_set open = s->free; open;) {
        int longest = __builtin_ctz(open);
        FOR_EACH_LOOP (l, open)
            if ((double)n->loops[l].extent * (double)c.grid.parts[longest] >
                (double)n->loops[longest].extent * (double)c.grid.parts[l])
                longest = l;
        const int64_t now = max64(c.grid.parts[longest], 1);
        const int64_t more = min64(min64(now + ceil_div(now, 8), n->loops[longest].extent), count / (used / now));
        if (more <= now) {
            open &= ~LOOP_BIT(longest);
            continue;
        }
        used = used / now * more;
        c.grid.parts[longest] = more;
    }
    judge(s, &c);
    return c;
}

static candidate best_with_idle_ranks(search *s, int64_t count)
{
    const candidate all = best_of_count(s, count, MAX_TRADES);
    candidate fewer = all.excess > 0 ? most_that_fit(s, count) : all;
    const double idle = all.excess > 0 ? 0.25 : idle_share;
    int64_t counts[MAX_FEWER_TRIED];
    const int tried = smooth_counts(s, count, (int64_t)ceil((double)count * (1 - idle)), counts);
    for (int k = 0; k < tried; k++) {
        const candidate c = best_of_count(s, counts[k], MAX_TRADES / MAX_FEWER_TRIED);
        if (is_better(&c, &fewer))
            fewer = c;
    }
    return all.excess > 0 || fewer.cost < idle_saving * all.cost ? fewer : all;
}

int64_t grid_ranks(const nest *n, const rank_grid *g)
{
    int64_t ranks = 1;
    for (int l = 0; l < n->loop_count; l++)
        ranks *= g->parts[l];
    return ranks;
}

rank_grid grid_search(arena *a, const nest *n, const grid_request *request)
{
    search s = {.model = grid_model_of(a, n, request->ranks), .request = request};
    int64_t count = request->ranks;
    for (int l = 0; l < n->loop_count; l++) {
        count /= max64(request->given[l], 1);
        s.free |= !request->given[l] && n->loops[l].extent > 1 ? LOOP_BIT(l) : 0;
    }
    if (s.free && count > 1)
        ask_dual(&s);
    rank_grid best = (s.free && count > 1 ? best_with_idle_ranks(&s, count) : deal_primes(&s, 1)).grid;
    FOR_EACH_LOOP (l, s.model.cyclic)
        best.cyclic |= best.parts[l] > 1 ? LOOP_BIT(l) : 0;
    return best;
}
