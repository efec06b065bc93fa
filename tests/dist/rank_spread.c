/* The library's spread arrays, once through each function. python/tests/test_spread.py compares them with NumPy. */
#include "dist/rank_tests.h"

#include <math.h>
#include <string.h>

enum { N = 9, ELEMENTS = N * N };

#define CHECK(call) RANK_ASSERT(!(call), "%s", diag.message)

static const int64_t square[] = {N, N};
static hbltile_diag diag;

static double element(int i, int j)
{
    return (i + j) % 3 ? 0 : 1 + i * j;
}

static double element_of_square(int i, int j)
{
    double sum = 0;
    for (int k = 0; k < N; k++)
        sum += element(i, k) * element(k, j);
    return sum;
}

static void test_storage(const hbltile_spread *dense, const char *storage)
{
    enum { STORED, PRODUCT, SUM, ROW, FLAT, TOTAL, COUNT };
    hbltile_spread *s[COUNT];
    const hbltile_subscript last_row_backwards[] = {{N - 1, 1, -1}, {N - 1, -1, 0}};
    CHECK(hbltile_spread_convert(&s[STORED], dense, NULL, storage, &diag));
    CHECK(hbltile_spread_einsum(&s[PRODUCT], "ik,kj", 2, (const hbltile_spread *[]){s[STORED], dense}, NULL, &diag));
    CHECK(hbltile_spread_apply(&s[SUM], "a + b", 2, (const hbltile_spread *[]){s[PRODUCT], s[STORED]}, &diag));
    CHECK(hbltile_spread_select(&s[ROW], s[STORED], 1, square, last_row_backwards, &diag));
    CHECK(hbltile_spread_assign(s[SUM], 1, square, (hbltile_subscript[]){{0, 1, -1}, {0, 1, 0}}, s[ROW], &diag));
    CHECK(hbltile_spread_reshape(&s[FLAT], s[SUM], 1, (int64_t[]){ELEMENTS}, &diag));
    CHECK(hbltile_spread_reduce(&s[TOTAL], "+", s[FLAT], 1, &diag));

    int64_t places[ELEMENTS];
    double got[ELEMENTS], total = 0;
    for (int k = 0; k < ELEMENTS; k++)
        places[k] = k;
    CHECK(hbltile_spread_read(s[FLAT], ELEMENTS, places, got, &diag));
    for (int k = 0; k < ELEMENTS; k++) {
        const double wanted =
            k < N ? element(N - 1, N - 1 - k) : element_of_square(k / N, k % N) + element(k / N, k % N);
        RANK_ASSERT(got[k] == wanted, "'%s': element %d is %g, not %g", storage, k, got[k], wanted);
        total += wanted;
    }
    CHECK(hbltile_spread_gather(s[TOTAL], got, &diag));
    RANK_ASSERT(got[0] == total, "'%s': the sum is %g, not %g", storage, got[0], total);
    for (int k = 0; k < COUNT; k++)
        hbltile_spread_free(s[k]);
}

static void test_decomposition(hbltile_comm *ranks)
{
    hbltile_spread *tensor;
    hbltile_options *options;
    hbltile_cp *cp;
    char *json;
    double rows[N], columns[N], weight;
    CHECK(hbltile_spread_zeros(&tensor, ranks, "f64", 2, square, "sparse", &diag));
    CHECK(hbltile_spread_write(tensor, 1, (int64_t[]){2, 7}, (double[]){3}, 1, &diag));
    CHECK(hbltile_options_new(&options, &diag) || hbltile_options_set(options, "rank", "1", &diag));
    CHECK(hbltile_cp_from_spread(&cp, tensor, NULL, options, &diag));
    hbltile_spread_free(tensor);
    CHECK(hbltile_cp_run(&json, cp, NULL, (double *[]){rows, columns, &weight}, NULL, NULL, &diag));
    RANK_ASSERT(fabs(weight * rows[2] * columns[7] - 3 * hbltile_comm_size(ranks)) < 1e-9, "the weight is %g", weight);
    hbltile_free(json);
    hbltile_cp_free(cp);
    hbltile_options_free(options);
}

void rank_test_spread_arrays(void)
{
    hbltile_comm *ranks;
    hbltile_spread *dense;
    double whole[ELEMENTS];
    for (int k = 0; k < ELEMENTS; k++)
        whole[k] = element(k / N, k % N);
    CHECK(hbltile_mpi_comm(&ranks, NULL, &diag));
    CHECK(hbltile_spread_from_dense(&dense, ranks, "f64", 2, square, whole, NULL, 0, &diag));

    if (hbltile_comm_rank(ranks) == hbltile_comm_size(ranks) - 1)
        hbltile_comm_fail(ranks, "a failure of its own");
    else
        RANK_ASSERT(hbltile_spread_gather(dense, whole, &diag) && strstr(diag.message, "of its own"), "none was told");

    test_storage(dense, "");
    test_storage(dense, "sparse");
    test_storage(dense, "symmetric(1,2)");
    test_decomposition(ranks);
    hbltile_spread_free(dense);
}
