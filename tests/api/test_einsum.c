/* A call to numpy.einsum, as the library reads and orders it. */
#include <hbltile.h>

#include <criterion/criterion.h>
#include <string.h>

TestSuite(einsum_call, .timeout = 60);

static const int ranks[] = {2, 2, 1};
static const int64_t extents[] = {30, 20, 20, 10, 10};

static void expect_path(const char *subscripts, const int *given, hbltile_status status, const char *words)
{
    char *json;
    hbltile_diag diag;
    cr_assert_eq(hbltile_einsum_path(&json, subscripts, 3, ranks, extents, 8, given, NULL, &diag), status);
    const char *answer = json ? json : diag.message;
    cr_expect_not_null(strstr(answer, words), "%s", answer);
    hbltile_free(json);
}

Test(einsum_call, a_path_is_found_or_followed)
{
    expect_path("αb, bγ, γ", NULL, HBLTILE_OK, "\"flops\": 1600, \"temporary_bytes\": 160,");
    expect_path("αb, bγ, γ", NULL, HBLTILE_OK, "\"output\": [\"α\"]");
    expect_path("ab,bc,c", (const int[]){2, 0, 1, 2, 0, 1, 0}, HBLTILE_OK, "\"flops\": 12600,");
}

Test(einsum_call, mistakes_are_named)
{
    expect_path("ab,bc,c", (const int[]){2, 0, 3, 0}, HBLTILE_INVALID, "names operand 3");
    expect_path("ab,bc,c", (const int[]){0}, HBLTILE_INVALID, "3 operands left");
    expect_path("ab,bc,c->ω", NULL, HBLTILE_INVALID, "'ω' is in no operand");
    expect_path("ab,bc,\xce", NULL, HBLTILE_INVALID, "not UTF-8");
}
