#include "hbl/exponent/matrix.h"

#include <gmp.h>
#include <string.h>

_Static_assert(sizeof(long) == sizeof(int64_t), "entries pass to GMP as long");

typedef struct {
    arena arena;
    int rows, columns;
    mpz_ptr entries;
    int *pivots; /* after elimination: each row's first column that is not 0 */
} tableau;

matrix matrix_zero(arena *a, int rows, int columns)
{
    return (matrix){rows, columns, ARENA_NEW(a, int64_t, (size_t)rows * (size_t)columns)};
}

matrix matrix_identity(arena *a, int size)
{
    matrix m = matrix_zero(a, size, size);
    for (int r = 0; r < size; r++)
        matrix_row(m, r)[r] = 1;
    return m;
}

static size_t matrix_bytes(matrix m)
{
    return (size_t)m.rows * (size_t)m.columns * sizeof *m.entries;
}

matrix matrix_stack(arena *a, matrix top, matrix bottom)
{
    matrix both = matrix_zero(a, top.rows + bottom.rows, top.columns);
    memcpy(both.entries, top.entries, matrix_bytes(top));
    memcpy(matrix_row(both, top.rows), bottom.entries, matrix_bytes(bottom));
    return both;
}

bool matrix_equal(matrix m, matrix n)
{
    return m.rows == n.rows && m.columns == n.columns && memcmp(m.entries, n.entries, matrix_bytes(m)) == 0;
}

static mpz_ptr cell(const tableau *t, int r, int c)
{
    return t->entries + ((ptrdiff_t)r * t->columns) + c;
}

static tableau tableau_zero(int rows, int columns)
{
    tableau t = {.rows = rows, .columns = columns};
    t.entries = arena_alloc(&t.arena, (size_t)rows * (size_t)columns, sizeof(mpz_t));
    t.pivots = ARENA_NEW(&t.arena, int, rows);
    for (int k = 0; k < rows * columns; k++)
        mpz_init(t.entries + k);
    return t;
}

static tableau tableau_of(matrix m)
{
    tableau t = tableau_zero(m.rows, m.columns);
    for (int k = 0; k < m.rows * m.columns; k++)
        if (m.entries[k])
            mpz_set_si(t.entries + k, m.entries[k]);
    return t;
}

static void tableau_free(tableau *t)
{
    for (int k = 0; k < t->rows * t->columns; k++)
        mpz_clear(t->entries + k);
    arena_free(&t->arena);
}

static void remove_common_factor(const tableau *t, int r, bool negate, mpz_ptr factor)
{
    mpz_set_ui(factor, 0);
    for (int c = 0; c < t->columns && mpz_cmp_ui(factor, 1) != 0; c++)
        mpz_gcd(factor, factor, cell(t, r, c));
    if (negate)
        mpz_neg(factor, factor);
    for (int c = 0; c < t->columns && mpz_cmp_ui(factor, 1) != 0; c++)
        if (mpz_sgn(cell(t, r, c)))
            mpz_divexact(cell(t, r, c), cell(t, r, c), factor);
}

static void clear_with_pivot(const tableau *t, int r, int pivot_row, mpz_ptr factor)
{
    mpz_srcptr pivot = cell(t, pivot_row, t->pivots[pivot_row]);
    mpz_set(factor, cell(t, r, t->pivots[pivot_row]));
    for (int c = 0; c < t->columns; c++) {
        if (mpz_sgn(cell(t, r, c)))
            mpz_mul(cell(t, r, c), cell(t, r, c), pivot);
        mpz_submul(cell(t, r, c), factor, cell(t, pivot_row, c));
    }
    remove_common_factor(t, r, false, factor);
}

/* Gaussian elimination without fractions, which clears above the pivots too if asked. Returns the rank. */
static int eliminate(const tableau *t, bool above)
{
    mpz_t factor;
    mpz_init(factor);
    int rank = 0;
    for (int c = 0; c < t->columns && rank < t->rows; c++) {
        int found = rank;
        while (found < t->rows && !mpz_sgn(cell(t, found, c)))
            found++;
        if (found == t->rows)
            continue;
        for (int k = 0; k < t->columns; k++)
            mpz_swap(cell(t, found, k), cell(t, rank, k));
        t->pivots[rank] = c;
        remove_common_factor(t, rank, mpz_sgn(cell(t, rank, c)) < 0, factor);
        for (int r = above ? 0 : rank; r < t->rows; r++)
            if (r != rank && mpz_sgn(cell(t, r, c)))
                clear_with_pivot(t, r, rank, factor);
        rank++;
    }
    mpz_clear(factor);
    return rank;
}

static int take_rank(tableau t)
{
    int rank = eliminate(&t, false);
    tableau_free(&t);
    return rank;
}

int matrix_rank(matrix m)
{
    return take_rank(tableau_of(m));
}

int matrix_image_rank(matrix map, matrix subspace)
{
    if (!map.rows || !subspace.rows)
        return 0;
    tableau image = tableau_zero(subspace.rows, map.rows), f = tableau_of(map), h = tableau_of(subspace);
    for (int v = 0; v < subspace.rows; v++)
        for (int c = 0; c < map.columns; c++)
            for (int r = 0; r < map.rows && matrix_row(subspace, v)[c]; r++)
                mpz_addmul(cell(&image, v, r), cell(&h, v, c), cell(&f, r, c));
    tableau_free(&f);
    tableau_free(&h);
    return take_rank(image);
}

static bool take_basis(arena *a, tableau t, matrix *basis)
{
    *basis = matrix_zero(a, eliminate(&t, true), t.columns);
    bool fits = true;
    for (int k = 0; k < basis->rows * t.columns; k++) {
        fits = fits && mpz_sizeinbase(t.entries + k, 2) < 63;
        basis->entries[k] = mpz_get_si(t.entries + k);
    }
    tableau_free(&t);
    return fits;
}

bool matrix_row_space(arena *a, matrix m, matrix *basis)
{
    return take_basis(a, tableau_of(m), basis);
}

/* One vector for each column without a pivot. */
static tableau take_kernel(tableau t)
{
    int rank = eliminate(&t, true);
    tableau kernel = tableau_zero(t.columns - rank, t.columns);
    mpz_t scale;
    mpz_init_set_ui(scale, 1);
    for (int r = 0; r < rank; r++)
        mpz_lcm(scale, scale, cell(&t, r, t.pivots[r]));
    for (int c = 0, passed = 0; c < t.columns; c++) {
        if (passed < rank && t.pivots[passed] == c) {
            passed++;
            continue;
        }
        mpz_neg(cell(&kernel, c - passed, c), scale);
        for (int r = 0; r < passed; r++) {
            mpz_ptr entry = cell(&kernel, c - passed, t.pivots[r]);
            mpz_divexact(entry, scale, cell(&t, r, t.pivots[r]));
            mpz_mul(entry, entry, cell(&t, r, c));
        }
    }
    mpz_clear(scale);
    tableau_free(&t);
    return kernel;
}

bool matrix_kernel(arena *a, matrix m, matrix *basis)
{
    return take_basis(a, take_kernel(tableau_of(m)), basis);
}

/* The vectors that meet the equations of both. */
bool matrix_intersection(arena *a, matrix m, matrix n, matrix *basis)
{
    tableau first = take_kernel(tableau_of(m)), second = take_kernel(tableau_of(n));
    tableau both = tableau_zero(first.rows + second.rows, m.columns);
    for (int r = 0; r < both.rows; r++)
        for (int c = 0; c < both.columns; c++)
            mpz_swap(cell(&both, r, c), r < first.rows ? cell(&first, r, c) : cell(&second, r - first.rows, c));
    tableau_free(&first);
    tableau_free(&second);
    return take_basis(a, take_kernel(both), basis);
}
