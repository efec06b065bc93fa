#include "decompose/dense_residual.h"

#include "base/integer.h"
#include "decompose/dense_tree.h"
#include "exec/buffer.h"

#include <string.h>

static const cp_factor *factor_at(const cp *d, int place)
{
    return &d->factors[dense_tree_mode_at(d, place)];
}

/* Of one contiguous fibre. `shared` is room for the product of the other modes' rows. */
static double squares_of_fibre(const cp *d, const double *scales, int64_t fibre, double *shared)
{
    const int rank = d->settings.rank;
    memcpy(shared, scales, (size_t)rank * sizeof *shared);
    int64_t rest = fibre;
    for (int place = d->order - 2; place >= 0; place--) {
        const cp_factor *f = factor_at(d, place);
        for (int r = 0; r < rank; r++)
            shared[r] *= f->rows[rest % f->count * d->width + r];
        rest /= f->count;
    }

    const cp_factor *inner = factor_at(d, d->order - 1);
    double squares = 0;
    for (int64_t i = 0; i < inner->count; i++) {
        double model = 0;
#pragma omp simd reduction(+ : model)
        for (int r = 0; r < rank; r++)
            model += shared[r] * inner->rows[i * d->width + r];
        const double difference = buffer_get(d->dense->type, d->dense->data, fibre * inner->count + i) - model;
        squares += difference * difference;
    }
    return squares;
}

double dense_residual_squares(cp *d, const double *scales)
{
    int64_t fibres = 1;
    for (int place = 0; place < d->order - 1; place++)
        fibres *= factor_at(d, place)->count;

    /* A part has its product and then its sum, padded so that no two parts write to one cache line. */
    enum { PADDING = BUFFER_ALIGNMENT / sizeof(double) };
    const int parts = d->settings.threads, rank = d->settings.rank;
    const int64_t share = ceil_div(fibres, parts), stride = rank + 1 + PADDING;
    double *room = ARENA_NEW(&d->scratch, double, parts *stride);
#pragma omp parallel for schedule(static, 1) num_threads(parts)
    for (int part = 0; part < parts; part++)
        for (int64_t fibre = part * share; fibre < min64(fibres, (part + 1) * share); fibre++)
            room[part * stride + rank] += squares_of_fibre(d, scales, fibre, room + part * stride);

    double squares = 0;
    for (int part = 0; part < parts; part++)
        squares += room[part * stride + rank];
    arena_free(&d->scratch);
    return squares;
}
