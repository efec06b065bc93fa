#include "hbl/exponent/lift.h"

#include "base/integer.h"

#include <gmp.h>

/* The fraction of small terms with this residue, by Euclid's algorithm stopped half way. */
static int64_t numerator_of(int64_t residue, int64_t prime, int64_t *denominator)
{
    int64_t before = prime, factor_before = 0, factor = 1;
    while (residue >= INT64_C(1) << 30) {
        int64_t next = before % residue, next_factor = factor_before - (before / residue * factor);
        before = residue;
        residue = next;
        factor_before = factor;
        factor = next_factor;
    }
    *denominator = abs64(factor);
    return factor < 0 ? -residue : residue;
}

bool lift_by_fractions(arena *a, residue_basis v, matrix *basis)
{
    *basis = matrix_zero(a, v.basis.rows, v.basis.columns);
    int64_t *denominators = ARENA_NEW(a, int64_t, basis->columns);
    for (int r = 0; r < basis->rows; r++) {
        int64_t common = 1, *row = matrix_row(*basis, r);
        for (int c = 0; c < basis->columns; c++) {
            row[c] = numerator_of(matrix_row(v.basis, r)[c], v.prime, &denominators[c]);
            common = saturating_mul(common / gcd64(common, denominators[c]), denominators[c]);
            if (common >= INT64_C(1) << 30)
                return false;
        }
        for (int c = 0; c < basis->columns; c++)
            row[c] *= common / denominators[c];
    }
    return true;
}

/* A basis of a lattice with its Gram-Schmidt data kept as integers: volume(k) is the Gram determinant of the first k
 * vectors, and ratio(k, j) is volume(j + 1) times the coefficient of vector k on orthogonal vector j. */
typedef struct {
    int size;
    mpz_ptr numbers;
    mpz_t x, y;
} lattice;

static mpz_ptr entry(const lattice *l, int k, int c)
{
    return l->numbers + ((ptrdiff_t)k * l->size) + c;
}

static mpz_ptr ratio(const lattice *l, int k, int j)
{
    return entry(l, l->size + k, j);
}

static mpz_ptr volume(const lattice *l, int k)
{
    return entry(l, 2 * l->size, k);
}

static void orthogonalise(lattice *l)
{
    mpz_set_ui(volume(l, 0), 1);
    for (int k = 0; k < l->size; k++) {
        for (int j = 0; j <= k; j++) {
            mpz_ptr sum = j < k ? ratio(l, k, j) : volume(l, k + 1);
            for (int c = 0; c < l->size; c++)
                mpz_addmul(sum, entry(l, k, c), entry(l, j, c));
            for (int i = 0; i < j; i++) {
                mpz_mul(sum, sum, volume(l, i + 1));
                mpz_submul(sum, ratio(l, k, i), ratio(l, j, i));
                mpz_divexact(sum, sum, volume(l, i));
            }
        }
    }
}

/* Takes from vector k the nearest multiple of vector j. */
static void shorten(lattice *l, int k, int j)
{
    mpz_fdiv_q_2exp(l->x, volume(l, j + 1), 1);
    mpz_add(l->x, l->x, ratio(l, k, j));
    mpz_fdiv_q(l->x, l->x, volume(l, j + 1));
    for (int c = 0; c < l->size; c++)
        mpz_submul(entry(l, k, c), l->x, entry(l, j, c));
    for (int i = 0; i < j; i++)
        mpz_submul(ratio(l, k, i), l->x, ratio(l, j, i));
    mpz_submul(ratio(l, k, j), l->x, volume(l, j + 1));
}

/* Exchanges vectors k - 1 and k if that takes a quarter off volume(k). */
static bool exchange(lattice *l, int k)
{
    mpz_srcptr between = ratio(l, k, k - 1);
    mpz_mul(l->x, volume(l, k - 1), volume(l, k + 1));
    mpz_addmul(l->x, between, between);
    mpz_divexact(l->x, l->x, volume(l, k));
    mpz_mul_ui(l->y, l->x, 4);
    mpz_submul_ui(l->y, volume(l, k), 3);
    if (mpz_sgn(l->y) >= 0)
        return false;
    for (int c = 0; c < l->size; c++)
        mpz_swap(entry(l, k, c), entry(l, k - 1, c));
    for (int j = 0; j < k - 1; j++)
        mpz_swap(ratio(l, k, j), ratio(l, k - 1, j));
    for (int i = k + 1; i < l->size; i++) {
        mpz_ptr on_first = ratio(l, i, k - 1), on_second = ratio(l, i, k);
        mpz_mul(l->y, volume(l, k + 1), on_first);
        mpz_submul(l->y, between, on_second);
        mpz_divexact(l->y, l->y, volume(l, k));
        mpz_mul(on_first, l->x, on_second);
        mpz_addmul(on_first, between, l->y);
        mpz_divexact(on_first, on_first, volume(l, k + 1));
        mpz_swap(on_second, l->y);
    }
    mpz_swap(volume(l, k), l->x);
    return true;
}

/* Lenstra, Lenstra and Lovász's reduction, in integers (de Weger, 1987). */
static bool reduce(lattice *l, int64_t *work)
{
    orthogonalise(l);
    for (int k = 1; k<l->size && * work> 0;) {
        int64_t words = (int64_t)mpz_size(volume(l, k)) + 8;
        *work -= l->size * words * words;
        shorten(l, k, k - 1);
        if (exchange(l, k)) {
            k -= k > 1;
            continue;
        }
        for (int j = k - 2; j >= 0; j--)
            shorten(l, k, j);
        k++;
    }
    return *work > 0;
}

/* The echelon rows, joined by the Chinese remainder theorem, and the modulus in each column without a pivot. */
static void fill(lattice *l, residue_basis first, residue_basis second)
{
    mpz_set_si(l->x, first.prime);
    mpz_set_si(l->y, second.prime);
    mpz_invert(l->x, l->x, l->y);
    for (int k = 0, r = 0; k < l->size; k++) {
        if (r == first.basis.rows || !matrix_row(first.basis, r)[k]) {
            mpz_mul_si(entry(l, k, k), l->y, first.prime);
            continue;
        }
        for (int c = k; c < l->size; c++) {
            mpz_ptr joined = entry(l, k, c);
            mpz_mul_si(joined, l->x, matrix_row(second.basis, r)[c] - matrix_row(first.basis, r)[c]);
            mpz_mod(joined, joined, l->y);
            mpz_mul_si(joined, joined, first.prime);
            mpz_add_ui(joined, joined, (unsigned long)matrix_row(first.basis, r)[c]);
        }
        r++;
    }
}

bool lift_by_reduction(arena *a, residue_basis first, residue_basis second, int64_t *work, matrix *basis)
{
    if (first.basis.rows != second.basis.rows)
        return false;
    *basis = matrix_zero(a, first.basis.rows, first.basis.columns);
    lattice l = {.size = basis->columns};
    int count = (((2 * l.size) + 1) * l.size) + 1;
    l.numbers = arena_alloc(a, (size_t)count, sizeof(mpz_t));
    mpz_inits(l.x, l.y, NULL);
    for (int k = 0; k < count; k++)
        mpz_init(l.numbers + k);
    fill(&l, first, second);
    bool fits = reduce(&l, work);
    for (int k = 0; k < basis->rows * basis->columns; k++) {
        fits = fits && mpz_sizeinbase(l.numbers + k, 2) < 63;
        basis->entries[k] = mpz_get_si(l.numbers + k);
    }
    for (int k = 0; k < count; k++)
        mpz_clear(l.numbers + k);
    mpz_clears(l.x, l.y, NULL);
    return fits;
}
