#include "dist/matrix/factorize.h"

#include "base/integer.h"
#include "exec/runtime_matrix_solve.h"

#include <dlfcn.h>

/* Fortran takes everything by address, and after that the lengths of the strings. A matrix is four arguments: its
 * elements, the row and the column at which to start, and its descriptor. */
#define MATRIX_PARAMETERS double *, const int *, const int *, const int *
#define MATRIX(m) (m)->data, &one, &one, (m)->descriptor

typedef void pdgetrf(const int *m, const int *n, MATRIX_PARAMETERS, int *pivots, int *info);
typedef void pdgecon(const char *norm, const int *n, MATRIX_PARAMETERS, const double *size, double *reciprocal,
                     double *work, const int *work_count, int *integers, const int *integer_count, int *info, size_t);
typedef void pdgetrs(const char *transposed, const int *n, const int *sides, MATRIX_PARAMETERS, const int *pivots,
                     MATRIX_PARAMETERS, int *info, size_t);
typedef void pdsyevd(const char *job, const char *triangle, const int *n, MATRIX_PARAMETERS, double *values,
                     MATRIX_PARAMETERS, double *work, const int *work_count, int *integers, const int *integer_count,
                     int *info, size_t, size_t);
typedef void pdgesvd(const char *left, const char *right, const int *m, const int *n, MATRIX_PARAMETERS, double *values,
                     MATRIX_PARAMETERS, MATRIX_PARAMETERS, double *work, const int *work_count, int *info, size_t,
                     size_t);
typedef void pdgeqrf(const int *m, const int *n, MATRIX_PARAMETERS, double *reflectors, double *work,
                     const int *work_count, int *info);
typedef void pdorgqr(const int *m, const int *n, const int *k, MATRIX_PARAMETERS, const double *reflectors,
                     double *work, const int *work_count, int *info);

typedef void any_routine(void);

static any_routine *find_routine(const comm *c, const char *symbol)
{
    any_routine *routine;
    *(void **)&routine = dlsym(c->transport->scalapack(), symbol);
    return routine;
}

#define ROUTINE(name, m) ((name *)find_routine((m)->lattice->comm, #name "_"))

static const int one = 1, query = -1;

int factorize_set_threads(const comm *c, int threads)
{
    int (*get)(void) = (int (*)(void))find_routine(c, "openblas_get_num_threads");
    void (*set)(int) = (void (*)(int))find_routine(c, "openblas_set_num_threads");
    const int before = get && set ? get() : omp_get_max_threads();
    if (get && set)
        set(threads);
    omp_set_num_threads(threads);
    return before;
}

/* NULL if some rank's is more than ScaLAPACK can count. Some of its queries leave out the panels of the routines that
 * they call, so there is room for a few more. */
static double *take_work(arena *a, const cyclic_matrix *m, double wanted, int *count)
{
    const double block = m->lattice->block;
    wanted =
        fmax(wanted, 0) + 4 * block * (block + m->length[DOWN] / (double)m->lattice->ranks[DOWN] + m->length[ACROSS]);
    *count = (int)fmin(wanted, INT32_MAX);
    return comm_least(m->lattice->comm, wanted < INT32_MAX) ? ARENA_NEW(a, double, *count) : NULL;
}

static bool all_succeeded(const cyclic_matrix *m, int info)
{
    return comm_least(m->lattice->comm, info == 0);
}

static int place_of(const cyclic_matrix *m, int side, int own)
{
    return lattice_place(m->lattice, side, own);
}

/* For each row or column of the whole: the largest magnitude in it, or the sum of them. */
static void measure(const cyclic_matrix *m, int side, reduction reduce, double *sizes)
{
    memset(sizes, 0, (size_t)m->length[side] * sizeof *sizes);
    arena scratch = {0};
    double *own = ARENA_NEW(&scratch, double, m->own[side]);
    for (int j = 0; j < m->own[ACROSS]; j++)
        for (int i = 0; i < m->own[DOWN]; i++) {
            double *size = &own[side == DOWN ? i : j];
            *size = reduction_combine(reduce, *size, fabs(*cyclic_at(m, i, j)));
        }
    for (int k = 0; k < m->own[side]; k++)
        sizes[place_of(m, side, k)] = own[k];
    arena_free(&scratch);
    comm_all_reduce(m->lattice->comm, sizes, m->length[side], reduce);
}

/* Multiplies each of the first so many rows or columns by its factor. */
static void scale(const cyclic_matrix *m, int side, int count, const double *factors)
{
    for (int k = 0; side == ACROSS && k < lattice_share(m->lattice, side, count); k++)
        for (int i = 0, place = place_of(m, side, k); i < m->own[DOWN]; i++)
            *cyclic_at(m, i, k) *= factors[place];

    const int block = m->lattice->block, rows = side == DOWN ? lattice_share(m->lattice, side, count) : 0;
    for (int j = 0; j < m->own[ACROSS]; j++)
        for (int first = 0; first < rows; first += block)
            for (int i = 0, place = place_of(m, side, first); i < min64(block, rows - first); i++)
                *cyclic_at(m, first + i, j) *= factors[place + i];
}

static double *diagonal_of(arena *a, const cyclic_matrix *m, int count)
{
    double *diagonal = ARENA_NEW(a, double, count);
    const rank_lattice *l = m->lattice;
    for (int j = 0; j < lattice_share(l, ACROSS, count); j++) {
        const int place = place_of(m, ACROSS, j);
        if (place / l->block % l->ranks[DOWN] == l->place[DOWN])
            diagonal[place] = *cyclic_at(m, lattice_share(l, DOWN, place), j);
    }
    comm_all_reduce(l->comm, diagonal, count, REDUCE_SUM);
    return diagonal;
}

/* As hbl_equilibrate. */
static double equilibrate(arena *scratch, const cyclic_matrix *a, double *scales)
{
    const int n = a->length[DOWN];
    for (int side = DOWN; side <= ACROSS; side++, scales += n) {
        measure(a, side, REDUCE_MAX, scales);
        for (int k = 0; k < n; k++)
            scales[k] = hbl_scale_of(scales[k]);
        scale(a, side, n, scales);
    }

    double norm = 0, *sums = ARENA_NEW(scratch, double, n);
    measure(a, ACROSS, REDUCE_SUM, sums);
    for (int k = 0; k < n; k++)
        norm = fmax(norm, sums[k]);
    return norm;
}

/* As hbl_factor. */
int factorize_lu(arena *scratch, const cyclic_matrix *a, double *scales, int *pivots)
{
    const int n = a->length[DOWN];
    const double norm = equilibrate(scratch, a, scales);
    int info = 0;
    ROUTINE(pdgetrf, a)(&n, &n, MATRIX(a), pivots, &info);
    if (!all_succeeded(a, info))
        return HBL_SINGULAR;

    bool doubtful = false;
    const double *diagonal = diagonal_of(scratch, a, n);
    for (int k = 0; k < n; k++)
        doubtful |= fabs(diagonal[k]) < HBL_DOUBTFUL_PIVOT;
    if (!doubtful)
        return HBL_DONE;

    double wanted = 0, reciprocal = 0;
    int work_count, integer_count = 0;
    ROUTINE(pdgecon, a)("1", &n, MATRIX(a), &norm, &reciprocal, &wanted, &query, &integer_count, &query, &info, 1);
    double *work = take_work(scratch, a, wanted, &work_count);
    if (!work)
        return HBL_NO_MEMORY;
    integer_count += n;
    int *integers = ARENA_NEW(scratch, int, integer_count);
    ROUTINE(pdgecon, a)("1", &n, MATRIX(a), &norm, &reciprocal, work, &work_count, integers, &integer_count, &info, 1);
    return all_succeeded(a, !(reciprocal >= DBL_EPSILON / 2)) ? HBL_DONE : HBL_SINGULAR;
}

void factorize_solve(const cyclic_matrix *lu, const double *scales, const int *pivots, bool transposed,
                     const cyclic_matrix *sides)
{
    const int n = lu->length[DOWN];
    int info;
    scale(sides, DOWN, n, scales + (transposed ? n : 0));
    ROUTINE(pdgetrs, lu)
    (transposed ? "T" : "N", &n, &sides->length[ACROSS], MATRIX(lu), pivots, MATRIX(sides), &info, 1);
    scale(sides, DOWN, n, scales + (transposed ? 0 : n));
}

/* As hbl_orient, for each column. Gives the sign that each was multiplied by. */
static const double *orient(arena *scratch, const cyclic_matrix *m)
{
    const int count = m->length[ACROSS];
    double *largest = ARENA_NEW(scratch, double, count), *signs = ARENA_NEW(scratch, double, count);
    measure(m, ACROSS, REDUCE_MAX, largest);

    /* Twice the first row that is about that large, plus 1 if it is negative there. */
    for (int k = 0; k < count; k++)
        signs[k] = 2.0 * m->length[DOWN];
    for (int j = 0; j < m->own[ACROSS]; j++) {
        const int column = place_of(m, ACROSS, j);
        int i = 0;
        while (i < m->own[DOWN] && fabs(*cyclic_at(m, i, j)) < largest[column] * (1 - 1e-12))
            i++;
        if (i < m->own[DOWN])
            signs[column] = 2.0 * place_of(m, DOWN, i) + (*cyclic_at(m, i, j) < 0);
    }
    comm_all_reduce(m->lattice->comm, signs, count, REDUCE_MIN);

    for (int k = 0; k < count; k++)
        signs[k] = 1 - 2 * fmod(signs[k], 2);
    scale(m, ACROSS, count, signs);
    return signs;
}

/* Scales by a power of two to about 1, where no square overflows or vanishes. Gives the factor. */
static double normalize(arena *scratch, const cyclic_matrix *m)
{
    double largest = 0, *factors = ARENA_NEW(scratch, double, m->length[ACROSS]);
    measure(m, ACROSS, REDUCE_MAX, factors);
    for (int k = 0; k < m->length[ACROSS]; k++)
        largest = fmax(largest, factors[k]);
    for (int k = 0; k < m->length[ACROSS]; k++)
        factors[k] = hbl_scale_of(largest);
    scale(m, ACROSS, m->length[ACROSS], factors);
    return hbl_scale_of(largest);
}

/* Ranks on different processors may differ in the last bits. */
static void settle_values(const cyclic_matrix *m, double *values, int count, double factor)
{
    for (int k = 0; k < count; k++)
        values[k] /= factor;
    comm_broadcast(m->lattice->comm, values, count * (int64_t)sizeof *values, 0);
}

int factorize_eigh(arena *scratch, const cyclic_matrix *a, double *values, const cyclic_matrix *vectors)
{
    const int n = a->length[DOWN];
    const double factor = normalize(scratch, a);
    double wanted = 0;
    int info = 0, work_count, integer_count = 0;
    pdsyevd *routine = ROUTINE(pdsyevd, a);
    routine("V", "L", &n, MATRIX(a), values, MATRIX(vectors), &wanted, &query, &integer_count, &one, &info, 1, 1);
    double *work = take_work(scratch, a, wanted, &work_count);
    if (!work)
        return HBL_NO_MEMORY;

    integer_count += n;
    int *integers = ARENA_NEW(scratch, int, integer_count);
    routine("V", "L", &n, MATRIX(a), values, MATRIX(vectors), work, &work_count, integers, &integer_count, &info, 1, 1);
    if (!all_succeeded(a, info))
        return HBL_NO_CONVERGENCE;
    settle_values(a, values, n, factor);
    orient(scratch, vectors);
    return HBL_DONE;
}

int factorize_svd(arena *scratch, const cyclic_matrix *a, const cyclic_matrix *u, double *values,
                  const cyclic_matrix *v)
{
    const int *m = &a->length[DOWN], *n = &a->length[ACROSS];
    const double factor = normalize(scratch, a);
    double wanted = 0;
    int info = 0, work_count;
    ROUTINE(pdgesvd, a)("V", "V", m, n, MATRIX(a), values, MATRIX(u), MATRIX(v), &wanted, &query, &info, 1, 1);
    double *work = take_work(scratch, a, wanted, &work_count);
    if (!work)
        return HBL_NO_MEMORY;

    ROUTINE(pdgesvd, a)("V", "V", m, n, MATRIX(a), values, MATRIX(u), MATRIX(v), work, &work_count, &info, 1, 1);
    if (!all_succeeded(a, info))
        return HBL_NO_CONVERGENCE;
    settle_values(a, values, v->length[DOWN], factor);
    scale(v, DOWN, v->length[DOWN], orient(scratch, u));
    return HBL_DONE;
}

int factorize_qr(arena *scratch, const cyclic_matrix *a, const cyclic_matrix *r)
{
    const int *m = &a->length[DOWN], *n = &a->length[ACROSS], kept = r->length[DOWN];
    double *reflectors = ARENA_NEW(scratch, double, *n), wanted = 0;
    int info = 0, work_count;
    ROUTINE(pdgeqrf, a)(m, n, MATRIX(a), reflectors, &wanted, &query, &info);
    double *work = take_work(scratch, a, wanted, &work_count);
    if (!work)
        return HBL_NO_MEMORY;

    ROUTINE(pdgeqrf, a)(m, n, MATRIX(a), reflectors, work, &work_count, &info);
    for (int j = 0; j < r->own[ACROSS]; j++)
        for (int i = 0; i < r->own[DOWN] && place_of(r, DOWN, i) <= place_of(r, ACROSS, j); i++)
            *cyclic_at(r, i, j) = *cyclic_at(a, i, j);
    ROUTINE(pdorgqr, a)(m, &kept, &kept, MATRIX(a), reflectors, work, &work_count, &info);

    double *signs = diagonal_of(scratch, r, kept);
    for (int k = 0; k < kept; k++)
        signs[k] = signs[k] < 0 ? -1 : 1;
    scale(a, ACROSS, kept, signs);
    scale(r, DOWN, kept, signs);
    return HBL_DONE;
}
