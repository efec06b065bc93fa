#include "hbl/vertices.h"

#include "base/integer.h"

#define GMPRATIONAL
#include <cddlib/setoper.h> /* cdd.h needs this first */

#include <cddlib/cdd.h>
#include <pthread.h>

enum { MAX_VERTICES = 5000 };

/* cddlib keeps state in static variables. No arena is used under the lock, since one that is exhausted jumps away. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* cddlib's row (b, c) says b + c . s >= 0. The box's rows come last. Takes the lock. */
static dd_MatrixPtr enter(matrix halfspaces)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, dd_set_global_constants);
    pthread_mutex_lock(&lock);
    int dimension = halfspaces.columns - 1;
    dd_MatrixPtr m = dd_CreateMatrix(halfspaces.rows + (2L * dimension), dimension + 1);
    m->representation = dd_Inequality;
    m->numbtype = dd_Rational;
    for (int r = 0; r < halfspaces.rows; r++) {
        mpq_set_si(m->matrix[r][0], -matrix_row(halfspaces, r)[dimension], 1);
        for (int j = 0; j < dimension; j++)
            mpq_set_si(m->matrix[r][j + 1], matrix_row(halfspaces, r)[j], 1);
    }
    for (int j = 0, r = halfspaces.rows; j < dimension; j++, r += 2) {
        mpq_set_si(m->matrix[r][j + 1], 1, 1);
        mpq_set_si(m->matrix[r + 1][0], 1, 1);
        mpq_set_si(m->matrix[r + 1][j + 1], -1, 1);
    }
    return m;
}

static void leave(dd_MatrixPtr m)
{
    dd_FreeMatrix(m);
    pthread_mutex_unlock(&lock);
}

/* A generator of a bounded polyhedron is a row (1, s). */
static bool read_vertex(mpq_srcptr s, int dimension, weighting *vertex)
{
    vertex->denominator = 1;
    for (int j = 0; j < dimension; j++) {
        if (mpz_sizeinbase(mpq_denref(s + j), 2) > 40)
            return false;
        int64_t own = mpz_get_si(mpq_denref(s + j));
        if (!checked_mul(vertex->denominator / gcd64(vertex->denominator, own), own, &vertex->denominator))
            return false;
    }
    for (int j = 0; j < dimension; j++)
        vertex->numerators[j] = mpz_get_si(mpq_numref(s + j)) * (vertex->denominator / mpz_get_si(mpq_denref(s + j)));
    return true;
}

bool vertices_of(arena *a, matrix halfspaces, weighting **vertices, int *count)
{
    int dimension = halfspaces.columns - 1;
    dd_ErrorType error = dd_NoError;
    dd_MatrixPtr m = enter(halfspaces);
    dd_PolyhedraPtr polyhedron = dd_DDMatrix2Poly2(m, dd_MaxIndex, &error); /* the box first */
    dd_MatrixPtr generators = error == dd_NoError ? dd_CopyGenerators(polyhedron) : NULL;
    dd_FreePolyhedra(polyhedron);
    leave(m);
    if (!generators)
        return false;
    bool fits = generators->rowsize <= MAX_VERTICES;
    *count = fits ? (int)generators->rowsize : 0;
    *vertices = ARENA_NEW(a, weighting, *count);
    for (int v = 0; fits && v < *count; v++) {
        (*vertices)[v].numerators = ARENA_NEW(a, int64_t, dimension);
        fits = read_vertex(generators->matrix[v][1], dimension, &(*vertices)[v]);
    }
    dd_FreeMatrix(generators);
    return fits;
}

bool vertices_needed_rows(matrix halfspaces, bool *needed)
{
    dd_ErrorType error = dd_NoError;
    dd_MatrixPtr m = enter(halfspaces);
    dd_Arow point;
    dd_InitializeArow(halfspaces.columns, &point);
    for (int r = halfspaces.rows - 1; r >= 0 && error == dd_NoError; r--) {
        needed[r] = !dd_Redundant(m, r + 1, point, &error);
        if (!needed[r])
            dd_MatrixRowRemove(&m, r + 1);
    }
    dd_FreeArow(halfspaces.columns, point);
    leave(m);
    return error == dd_NoError;
}
