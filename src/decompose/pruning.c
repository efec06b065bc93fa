/* Let A be a mode's factor with the weights in it, and P the inverse of the product of the other modes' Gram matrices.
 * If component k goes and A alone is fitted again, column j gains -A[:,k] P[k,j] / P[k,k], and the squared residual
 * grows by |A[:,k]|^2 / P[k,k]. (This is the step of Hassibi and Stork's optimal brain surgeon, 1993.) The component
 * and mode with the least growth go first. So two components that share a block are merged, at no loss, before a small
 * component of its own is dropped. The other modes' P are not told of the change in A: this is only a start. */
#include "decompose/pruning.h"

#include "base/pages.h"
#include "decompose/factor.h"

#include <math.h>

static const double SHIFT = 1e-6;   /* for components that are the same in all modes but one */
static const double TIE = 1 + 1e-6; /* within which rounding must not decide */

/* Of one mode. The rows of `mixing` are the columns of A, in terms of the normalised columns. */
typedef struct {
    double *inverse, *gram, *mixing;
} pruned_mode;

static void add_multiple(double *to, const double *from, double times, int64_t count)
{
#pragma omp simd
    for (int64_t at = 0; at < count; at++)
        to[at] += times * from[at];
}

/* `earlier` is the product of the Gram matrices before the mode, and gets this one's too. */
static pruned_mode prepare_mode(arena *a, const cp *d, pruned_model model, int mode, double *earlier,
                                const double *later)
{
    const int64_t width = d->width, size = width * width;
    const double *own = model.grams + mode * size;
    normal_equations *e = &d->work->equations;
    for (int64_t at = 0; at < size; at++) {
        e->gram[at] = earlier[at] * later[at];
        earlier[at] *= own[at];
    }
    normal_equations_invert(e, SHIFT);

    double *weights = d->work->largest;
    long double largest = 0;
    for (int r = 0; r < d->settings.rank; r++)
        largest = fmaxl(largest, model.weights[r]);
    for (int r = 0; r < d->settings.rank; r++)
        weights[r] = largest > 0 ? (double)(model.weights[r] / largest) : 0;
    const pruned_mode m = {ARENA_NEW(a, double, size), ARENA_NEW(a, double, size), ARENA_NEW(a, double, size)};
    for (int64_t i = 0; i < d->settings.rank; i++) {
        for (int64_t j = 0; j < d->settings.rank; j++) {
            m.inverse[i * width + j] = e->inverse[i <= j ? i * width + j : j * width + i];
            m.gram[i * width + j] = weights[i] * own[i * width + j] * weights[j];
        }
        m.mixing[i * width + i] = weights[i];
    }
    return m;
}

/* A component is as large as in the mode that has taken the most into it. */
static void find_cheapest(const cp *d, const pruned_mode *modes, const bool *dropped, int *component, int *mode)
{
    double least = INFINITY;
    *component = -1;
    for (int k = 0; k < d->settings.rank; k++) {
        const int64_t diagonal = k * d->width + k;
        double squares = 0;
        for (int n = 0; !dropped[k] && n < d->order; n++)
            squares = modes[n].gram[diagonal] > squares ? modes[n].gram[diagonal] : squares;
        for (int n = 0; !dropped[k] && n < d->order; n++)
            if (*component < 0 || TIE * squares / modes[n].inverse[diagonal] < least) {
                least = squares / modes[n].inverse[diagonal];
                *component = k;
                *mode = n;
            }
    }
}

static void drop(const cp *d, const pruned_mode *modes, bool *dropped, int k, int mode)
{
    const int64_t width = d->width, rank = d->settings.rank;
    const pruned_mode *m = &modes[mode];
    double *shares = d->work->largest;
    dropped[k] = true;
    for (int64_t j = 0; j < rank; j++)
        shares[j] = dropped[j] ? 0 : -m->inverse[k * width + j] / m->inverse[k * width + k];
    for (int64_t j = 0; j < rank; j++)
        if (!dropped[j]) {
            add_multiple(m->mixing + j * width, m->mixing + k * width, shares[j], rank);
            add_multiple(m->gram + j * width, m->gram + k * width, shares[j], rank);
            add_multiple(m->gram + j * width, shares, m->gram[j * width + k], rank);
        }

    /* The inverse without a row and a column is the Schur complement in the inverse. */
    for (m = modes; m < modes + d->order; m++)
        for (int64_t j = 0; j < rank; j++)
            if (!dropped[j])
                add_multiple(m->inverse + j * width, m->inverse + k * width,
                             -m->inverse[j * width + k] / m->inverse[k * width + k], rank);
}

static void write_mixing(const cp *d, const double *norms, const pruned_mode *m, const bool *dropped, double *matrix)
{
    for (int64_t k = 0, column = 0; k < d->settings.rank; k++) {
        const double squares = m->gram[k * d->width + k];
        for (int64_t r = 0; !dropped[k] && squares > 0 && r < d->settings.rank; r++)
            if (norms[r] > 0)
                matrix[r * d->width + column] = m->mixing[k * d->width + r] / sqrt(squares) / norms[r];
        column += !dropped[k];
    }
}

double *pruning_choose(arena *a, const cp *d, pruned_model model, int kept)
{
    const int64_t size = d->width * d->width;
    double *earlier = ARENA_NEW(a, double, size), *later = ARENA_NEW(a, double, d->order *size);
    factor_later_products(d, model.grams, later);
    for (int64_t at = 0; at < size; at++)
        earlier[at] = 1;
    pruned_mode *modes = ARENA_NEW(a, pruned_mode, d->order);
    for (int mode = 0; mode < d->order; mode++)
        modes[mode] = prepare_mode(a, d, model, mode, earlier, later + mode * size);

    bool *dropped = ARENA_NEW(a, bool, d->settings.rank);
    for (int left = d->settings.rank; left > kept; left--) {
        int component = 0, mode = 0;
        find_cheapest(d, modes, dropped, &component, &mode);
        drop(d, modes, dropped, component, mode);
    }

    double *matrices = PAGES_NEW(a, double, d->order *size);
    for (int mode = 0; mode < d->order; mode++)
        write_mixing(d, model.norms + mode * d->width, &modes[mode], dropped, matrices + mode * size);
    return matrices;
}
