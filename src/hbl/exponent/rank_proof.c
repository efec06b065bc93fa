#include "hbl/exponent/rank_proof.h"

#include "base/integer.h"
#include "base/random.h"
#include "hbl/exponent/lift.h"

#include <string.h>

__extension__ typedef unsigned __int128 wide;
__extension__ typedef __int128 signed_wide;

enum { MAX_COLUMNS = 2048, MAX_MULTIPLE = 16 };

static const uint64_t primes[2] = {(UINT64_C(1) << 62) - 57, (UINT64_C(1) << 62) - 87};

/* The span of some vectors modulo a prime. rows[c], if there is one, is 0 before column c and 1 at it. */
typedef struct {
    int columns, rank;
    uint64_t **rows;
} span;

typedef struct {
    arena arena;
    const matrix *maps;
    int map_count, dimension;
    weighting weights;
    int64_t multiple; /* of the numerators and the denominator */
    uint64_t prime, seed;
    int64_t *work;
    bool fails_modulo_prime; /* so a larger multiple is no use, even if the subspace cannot be written down */
} attempt;

static uint64_t times(uint64_t x, uint64_t y, uint64_t prime)
{
    return (uint64_t)((wide)x * y % prime);
}

static uint64_t inverse(uint64_t x, uint64_t prime)
{
    uint64_t result = 1;
    for (uint64_t power = prime - 2; power; power >>= 1, x = times(x, x, prime))
        if (power & 1)
            result = times(result, x, prime);
    return result;
}

/* sum += factor * row. Shoup's method: one division for the row, none for an entry. */
static void add_multiple(uint64_t *sum, uint64_t factor, const uint64_t *row, int length, uint64_t prime)
{
    uint64_t ratio = (uint64_t)(((wide)factor << 64) / prime);
    for (int c = 0; c < length; c++) {
        uint64_t x = sum[c] + (factor * row[c]) - ((uint64_t)(((wide)ratio * row[c]) >> 64) * prime);
        x = x < x - prime ? x : x - prime;
        sum[c] = x < x - prime ? x : x - prime;
    }
}

static span span_empty(attempt *t, int columns)
{
    return (span){columns, 0, ARENA_NEW(&t->arena, uint64_t *, columns)};
}

/* Overwrites the vector. False if it was in the span already. */
static bool span_add(attempt *t, span *s, uint64_t *vector)
{
    for (int c = 0; c < s->columns; c++) {
        if (!vector[c])
            continue;
        *t->work -= s->columns - c + 8;
        if (s->rows[c]) {
            add_multiple(vector + c, t->prime - vector[c], s->rows[c] + c, s->columns - c, t->prime);
            continue;
        }
        s->rows[c] = ARENA_NEW(&t->arena, uint64_t, s->columns);
        add_multiple(s->rows[c], inverse(vector[c], t->prime), vector, s->columns, t->prime);
        *t->work -= 500;
        s->rank++;
        return true;
    }
    return false;
}

static uint64_t dot(const uint64_t *x, const uint64_t *y, int length, uint64_t prime)
{
    uint64_t sum = 0;
    for (int c = 0; c < length; c++)
        sum = (uint64_t)(((wide)x[c] * y[c] + sum) % prime);
    return sum;
}

static uint64_t random_residue(attempt *t)
{
    return random_bits(&t->seed) % t->prime;
}

/* The rows of map j modulo the image of v: its combinations of rows that vanish on v. Each is kept after its values on
 * v, so that elimination leaves those combinations in the last `dimension` columns of the last rows. */
static span quotient_map(attempt *t, int j, const span *v)
{
    int d = t->dimension;
    span rows = span_empty(t, 2 * d);
    uint64_t *row = ARENA_NEW(&t->arena, uint64_t, 2 * d);
    for (int r = 0; r < t->maps[j].rows; r++) {
        for (int c = 0; c < d; c++) {
            int64_t residue = matrix_row(t->maps[j], r)[c] % (int64_t)t->prime;
            row[d + c] = (uint64_t)residue + (residue < 0 ? t->prime : 0);
        }
        for (int c = 0; c < d; c++)
            row[c] = v->rows[c] ? dot(v->rows[c], row + d, d, t->prime) : 0;
        span_add(t, &rows, row);
    }
    return rows;
}

/* The row space of the stack, with each map taken modulo the image of v. The X_j depend on the seed alone. */
static span stack_rows(attempt *t, const span *v, uint64_t seed)
{
    int d = t->dimension, q = (int)(t->weights.denominator * t->multiple);
    span stack = span_empty(t, q * d);
    uint64_t *x = ARENA_NEW(&t->arena, uint64_t, q), *row = ARENA_NEW(&t->arena, uint64_t, stack.columns);
    for (int j = 0; j < t->map_count; j++) {
        int64_t copies = min64(t->weights.numerators[j], t->weights.denominator) * t->multiple;
        span map = copies ? quotient_map(t, j, v) : (span){0};
        for (int64_t copy = 0; copy < copies; copy++) {
            for (int k = 0; k < q; k++)
                x[k] = random_bits(&seed) % t->prime;
            for (int c = d; c < 2 * d; c++) {
                if (stack.rank == q * (d - v->rank) || *t->work < 0)
                    return stack;
                if (!map.rows[c])
                    continue;
                memset(row, 0, (size_t)stack.columns * sizeof *row);
                for (int k = 0; k < q; k++)
                    add_multiple(row + ((ptrdiff_t)k * d), x[k], map.rows[c] + d, d, t->prime);
                span_add(t, &stack, row);
            }
        }
    }
    return stack;
}

/* Adds to v the slices of a random vector in the stack's kernel. False if v held them, and so most likely all. */
static bool add_kernel_slices(attempt *t, const span *stack, span *v)
{
    uint64_t *x = ARENA_NEW(&t->arena, uint64_t, stack->columns);
    for (int c = stack->columns - 1; c >= 0; c--)
        x[c] = stack->rows[c] ? (t->prime - dot(stack->rows[c] + c, x + c, stack->columns - c, t->prime)) % t->prime
                              : random_residue(t);
    *t->work -= 2 * (int64_t)stack->columns * stack->columns;
    int before = v->rank;
    for (int c = 0; c < stack->columns; c += t->dimension)
        span_add(t, v, x + c);
    return v->rank > before;
}

/* The limit of the second Wong sequence: 0 if the stack is injective. Otherwise, for a large enough multiple, it is the
 * least subspace whose inequality fails by the most (Ivanyos, Qiao and Subrahmanyam, 2017). False if work runs out. */
static bool shrunk_subspace(attempt *t, span *v)
{
    *v = span_empty(t, t->dimension);
    for (uint64_t seed = random_bits(&t->seed);;) {
        span stack = stack_rows(t, v, seed);
        if (stack.rank == stack.columns / t->dimension * (t->dimension - v->rank))
            return true;
        if (*t->work < 0 || !add_kernel_slices(t, &stack, v))
            return false;
        while (add_kernel_slices(t, &stack, v)) {
        }
    }
}

static residue_basis reduced_basis(attempt *t, const span *v)
{
    for (int c = 0; c < v->columns; c++)
        for (int r = 0; r < c && v->rows[c]; r++)
            if (v->rows[r] && v->rows[r][c])
                add_multiple(v->rows[r], t->prime - v->rows[r][c], v->rows[c], v->columns, t->prime);
    matrix basis = matrix_zero(&t->arena, v->rank, v->columns);
    for (int c = 0, r = 0; c < v->columns; c++)
        if (v->rows[c])
            memcpy(matrix_row(basis, r++), v->rows[c], (size_t)v->columns * sizeof *basis.entries);
    return (residue_basis){basis, (int64_t)t->prime};
}

static bool violates(const attempt *t, matrix h)
{
    signed_wide slack = -(signed_wide)h.rows * t->weights.denominator;
    for (int j = 0; j < t->map_count; j++)
        if (t->weights.numerators[j])
            slack += (signed_wide)t->weights.numerators[j] * matrix_image_rank(t->maps[j], h);
    return slack < 0;
}

/* The stack takes no weight above 1 into account, and a subspace that violates the weights so capped may not violate
 * them as they are. Its part in the kernels of the capped maps does: it loses no more dimensions than their images had.
 */
static bool to_witness(arena *a, attempt *t, matrix h, matrix *witness)
{
    for (int j = 0; j < t->map_count; j++) {
        matrix kernel;
        if (t->weights.numerators[j] > t->weights.denominator &&
            !(matrix_kernel(&t->arena, t->maps[j], &kernel) && matrix_intersection(&t->arena, h, kernel, &h)))
            return false;
    }
    *witness = (matrix){h.rows, h.columns, ARENA_COPY(a, h.entries, h.rows * h.columns)};
    return violates(t, h);
}

static bool violates_modulo_prime(attempt *t, const span *v)
{
    int64_t slack = -t->weights.denominator * v->rank;
    for (int j = 0; j < t->map_count; j++) {
        span map = quotient_map(t, j, v);
        for (int c = 0; c < t->dimension; c++)
            slack += map.rows[c] ? min64(t->weights.numerators[j], t->weights.denominator) : 0;
    }
    return slack < 0;
}

/* A second prime serves only to recover a subspace whose entries are large. */
static verdict decide(arena *a, attempt *t, matrix *witness)
{
    residue_basis found[2];
    for (int k = 0; k < 2; k++) {
        span v;
        t->prime = primes[k];
        if (!shrunk_subspace(t, &v))
            break;
        if (!v.rank)
            return VERDICT_PROVED;
        t->fails_modulo_prime = violates_modulo_prime(t, &v);
        if (!t->fails_modulo_prime)
            break;
        found[k] = reduced_basis(t, &v);
        matrix basis;
        bool lifted = k ? lift_by_reduction(&t->arena, found[0], found[1], t->work, &basis)
                        : lift_by_fractions(&t->arena, found[0], &basis);
        if (lifted && to_witness(a, t, basis, witness))
            return VERDICT_VIOLATED;
    }
    return VERDICT_UNDECIDED;
}

verdict rank_proof(arena *a, const matrix *maps, int map_count, weighting w, int64_t *work, matrix *witness)
{
    verdict result = VERDICT_UNDECIDED;
    for (int64_t multiple = 1; multiple <= MAX_MULTIPLE && result == VERDICT_UNDECIDED; multiple += 1 + multiple / 4) {
        int64_t columns = saturating_mul(w.denominator, multiple * maps->columns);
        if (columns > MAX_COLUMNS || columns * columns * columns / 3 > *work)
            break;
        attempt t = {.maps = maps,
                     .map_count = map_count,
                     .dimension = maps->columns,
                     .weights = w,
                     .multiple = multiple,
                     .seed = (uint64_t)multiple};
        t.work = work;
        result = decide(a, &t, witness);
        arena_free(&t.arena);
        if (t.fails_modulo_prime)
            break;
    }
    return result;
}
