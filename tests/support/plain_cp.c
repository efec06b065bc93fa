#include "support/plain_cp.h"

#include "base/pages.h"
#include "base/random.h"

#include <math.h>

coo support_random_tensor(arena *a, uint64_t *state, int order, const int64_t *shape, int64_t count)
{
    coo t = coo_new(a, order, shape, count);
    for (int64_t entry = 0; entry < count; entry++) {
        t.values[entry] = 3 * random_unit(state) - 1;
        for (int mode = 0; mode < order; mode++)
            t.index[mode][entry] = (int32_t)(pow(random_unit(state), 1 + mode % 3) * (double)shape[mode]);
    }
    coo_canonicalize(&t, 1);
    return t;
}

plain_model support_random_model(arena *a, uint64_t *state, const coo *t, int rank, int64_t width)
{
    const plain_model m = {rank, width, ARENA_NEW(a, double *, t->order), ARENA_NEW(a, double, rank)};
    for (int mode = 0; mode < t->order; mode++) {
        m.factors[mode] = PAGES_NEW(a, double, t->shape[mode] * width);
        for (int64_t row = 0; row < t->shape[mode]; row++)
            for (int r = 0; r < rank; r++)
                m.factors[mode][row * width + r] = 2 * random_unit(state) - 0.5;
    }
    for (int r = 0; r < rank; r++)
        m.weights[r] = 1;
    return m;
}

double *support_dense_tensor(arena *a, const coo *t)
{
    int64_t elements = 1;
    for (int mode = 0; mode < t->order; mode++)
        elements *= t->shape[mode];
    double *dense = ARENA_NEW(a, double, elements);
    for (int64_t entry = 0; entry < t->count; entry++) {
        int64_t at = 0;
        for (int mode = 0; mode < t->order; mode++)
            at = at * t->shape[mode] + t->index[mode][entry];
        dense[at] = t->values[entry];
    }
    return dense;
}

double *support_plain_mttkrp(arena *a, const coo *t, const plain_model *m, int mode)
{
    double *result = ARENA_NEW(a, double, t->shape[mode] * m->width);
    for (int64_t entry = 0; entry < t->count; entry++)
        for (int r = 0; r < m->rank; r++) {
            double product = t->values[entry];
            for (int other = 0; other < t->order; other++)
                product *= other == mode ? 1 : m->factors[other][t->index[other][entry] * m->width + r];
            result[t->index[mode][entry] * m->width + r] += product;
        }
    return result;
}

static double inner_product(const coo *t, const plain_model *m, int mode, int i, int j)
{
    double sum = 0;
    for (int64_t row = 0; row < t->shape[mode]; row++)
        sum += m->factors[mode][row * m->width + i] * m->factors[mode][row * m->width + j];
    return sum;
}

static double gram(const coo *t, const plain_model *m, int left_out, int i, int j)
{
    double product = 1;
    for (int mode = 0; mode < t->order; mode++)
        product *= mode == left_out ? 1 : inner_product(t, m, mode, i, j);
    return product;
}

static void normalise(const coo *t, plain_model *m, int mode)
{
    for (int r = 0; r < m->rank; r++) {
        m->weights[r] = sqrt(inner_product(t, m, mode, r, r));
        for (int64_t row = 0; row < t->shape[mode]; row++)
            m->factors[mode][row * m->width + r] /= m->weights[r];
    }
}

static void subtract_column(double *rows, int64_t count, int64_t width, int to, int from, double times)
{
    for (int64_t row = 0; row < count; row++)
        rows[row * width + to] -= times * rows[row * width + from];
}

/* Gauss-Jordan on columns. The matrix is positive definite, so it needs no pivoting. */
static void divide_by(double *rows, int64_t count, const plain_model *m, double *matrix)
{
    for (int k = 0; k < m->rank; k++)
        for (int j = 0; j < m->rank; j++) {
            const double times = j == k ? 0 : matrix[k * m->width + j] / matrix[k * m->width + k];
            subtract_column(matrix, m->rank, m->width, j, k, times);
            subtract_column(rows, count, m->width, j, k, times);
        }
    for (int64_t row = 0; row < count; row++)
        for (int r = 0; r < m->rank; r++)
            rows[row * m->width + r] /= matrix[r * m->width + r];
}

void support_plain_sweep(arena *a, const coo *t, plain_model *m, double ridge)
{
    double *matrix = ARENA_NEW(a, double, m->rank * m->width);
    for (int mode = 0; mode < t->order; mode++)
        normalise(t, m, mode);
    for (int mode = 0; mode < t->order; mode++) {
        for (int i = 0; i < m->rank; i++)
            for (int j = 0; j < m->rank; j++)
                matrix[i * m->width + j] = gram(t, m, mode, i, j) + (i == j ? ridge : 0);
        m->factors[mode] = support_plain_mttkrp(a, t, m, mode);
        divide_by(m->factors[mode], t->shape[mode], m, matrix);
        normalise(t, m, mode);
    }
}

double support_plain_fit(arena *a, const coo *t, const plain_model *m)
{
    const double *mttkrp = support_plain_mttkrp(a, t, m, 0);
    double squares = 0, residual = 0;
    for (int64_t entry = 0; entry < t->count; entry++)
        squares += t->values[entry] * t->values[entry];
    for (int i = 0; i < m->rank; i++) {
        for (int64_t row = 0; row < t->shape[0]; row++)
            residual -= 2 * m->weights[i] * mttkrp[row * m->width + i] * m->factors[0][row * m->width + i];
        for (int j = 0; j < m->rank; j++)
            residual += m->weights[i] * m->weights[j] * gram(t, m, -1, i, j);
    }
    return 1 - sqrt(fabs(1 + residual / squares));
}
