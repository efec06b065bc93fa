/* What `where` means, and what it refuses. */
#include "lang/parse.h"
#include "lang/print_program.h"
#include "support/evaluate.h"
#include "support/listing.h"

#include <criterion/criterion.h>
#include <string.h>

static arena memory;

static void release(void)
{
    arena_free(&memory);
}

TestSuite(where, .timeout = 120, .fini = release);

/* A = [[1,2,3],[4,5,6],[7,8,9]], x = [1,2,3] */
#define DATA "size i, j, t = 3; A[i,j] = 3*value(i) + value(j) + 1; x[j] = value(j) + 1\n"

/* The printed program must mean the same. */
static void expect_y(const char *statements, const char *elements)
{
    const char *source = arena_format(&memory, DATA "%s; output y", statements);
    const char *wanted = arena_format(&memory, "y = %s", elements);
    for (int pass = 0; pass < 2; pass++) {
        const char *got = support_results(&memory, source, DTYPE_F64);
        cr_expect_str_eq(got, wanted, "%s\ngives %s, not %s", source, got, wanted);
        source = print_program(&memory, support_parse(&memory, source, DTYPE_F64));
    }
}

static void expect_refusal(const char *source, const char *words)
{
    hbltile_diag diag = {0};
    source = arena_format(&memory, DATA "%s", source);
    cr_assert_null(loopnest_parse(&memory, source, strlen(source), NULL, &diag), "%s", source);
    cr_expect(strstr(diag.message, words), "%s\ngives: %s", source, diag.message);
}

Test(where, limits_sums)
{
    expect_y("y[i] = A[i,j] where j <= i", "1 9 24");
    expect_y("y[i] = A[i,j] where j < i", "0 4 15");
    expect_y("y[i] = A[i,j] where j == i", "1 5 9");
    expect_y("y[i] = A[i,j] where j != i", "5 10 15");
    expect_y("y[i] = sum(j: A[i,j]) where i - 1 <= j and\n 2*j < len(j) + i", "3 9 17");
    expect_y("y[i] = A[i,j] + x[j] where j > i", "10 9 0");
    expect_y("y[i] max= A[i,j] where j != 2 and j != i", "2 4 8");
    expect_y("y = A[i,j] where 1 > 2", "0");
    expect_y("y[i] = log(sum(j: A[i,j]) - 14) where i > 0", "0 0 2.30259");
}

Test(where, on_the_left_side_alone_limits_what_is_replaced)
{
    expect_y("y[i] = 7; y[i] = x[i] where i >= 1", "7 2 3");
    expect_y("y[i] = 7; y[i] = x[i] where i != 1", "1 7 3");
    expect_y("y[i] = 7; y[i] = A[i,j] where j < i", "0 4 15");
    expect_y("y[i] = 7; y[i] = A[i,j] where j < i and i != 2", "0 4 7");
    expect_y("y[i,j] = 7; y[i,j] = A[j,i] where j < i", "7 7 7 2 7 7 3 6 7");
    expect_y("y[i+j] = 7; y[i+j] = A[i,j] where i != j", "7 6 10 14 7");
}

Test(where, keeps_subscripts_inside)
{
    expect_y("y[i] = x[i-1] where i >= 1", "0 1 2");
    expect_y("y[i] = x[j] * x[i-j] where j <= i", "1 4 10");
    expect_y("y[i] = x[i] + x[i-1] where i != 0", "0 3 5");
    expect_y("size p, q, r = 100000; array v[p]; v[p] = 1; z[p] = v[p-r] * v[q] where r <= q and q <= p; y = 1", "1");
    expect_refusal("y[i] = x[i-2] where i >= 1", "goes down to");
}

Test(where, may_have_the_index_of_a_for)
{
    expect_y("for t { y[t] = x[t] - sum(j: A[t,j]) where t != 1 }", "-5 0 -21");
    expect_y("y[i] = x[i]; for t { y[t] -= A[t,j] * y[j] where j < t }", "1 -2 12");
    expect_y("y[i] = 7; for t { y[i] = value(t) where i > t }", "7 0 1");
    expect_y("y[i] = x[i]; for t { y[t] = y[t-1] * 2 where t > 0 }", "1 2 4");
    expect_y("for t { y[t] = sqrt(value(t) - value(j)) where j <= t }", "0 1 2.41421");
    expect_y("for t { y[t] min= A[t,j] where j > t }", "2 6 inf");
    expect_y("y[i+j] = 7; for t { y[i+j] = 1 where i + j < t }", "1 2 21 14 7");
}

Test(where, is_refused_where_it_is_unclear)
{
    expect_refusal("y[i] = A[i,j] + x[i] where j <= i", "every term");
    expect_refusal("y[i,j] = A[i,j] / sum(j: A[i,j]) where j <= i", "statement of its own");
    expect_refusal("y[i] = x[i] where i < n", "len(n)");
    expect_refusal("y[i] = x[i] where z[i] > 0", "when(");
    expect_refusal("y[i] = A[i,j] where 0 < j < i", "'and'");
    expect_refusal("y[i] = A[i,j] where i * j < 2", "not affine");
    expect_refusal("y[i] = x[i] where i", "comparison");
    expect_refusal("size a, b, c, d, e = 9; y = Z[a,b,c,d,e] where a != b and a != c and a != d and a != e and b != c "
                   "and b != d and b != e and c != d and c != e",
                   "limit of 64");
}

Test(where, limits_a_product_that_is_a_whole_term)
{
    expect_y("y[i] = prod(j: x[j]) where j <= i", "1 2 6");
    expect_y("y[i] = -prod(j: A[i,j]) + x[j] where j != i", "-1 -20 -53");
    expect_y("y[i] = 2; y[i] *= A[i,j] where j > i", "12 12 2");
    expect_y("y[i] = prod(j: 2) where j < i", "1 2 4");
    expect_y("for t { y[t] = prod(j: x[j]) where j > t }", "6 3 1");
    expect_refusal("y[i] = 2 * prod(j: x[j]) where j <= i", "statement of its own");
}
