/* Repacking, at sizes where its long runs and its tables are used. */
#include "opt/storage/pack.h"
#include "support/evaluate.h"
#include "support/random_symmetry.h"

#include <criterion/criterion.h>

TestSuite(repack, .timeout = 300);

Test(repack, long_rows_are_packed_opened_and_turned)
{
    static const struct {
        int extent;
        const char *axes, *turned, *groups;
    } cases[] = {{300, "a,b", "b,a", "symmetric(a,b)"},
                 {40, "a,b", "b,a", "antisymmetric(a,b)"},
                 {20, "a,b,c", "c,a,b", "antisymmetric(a,b,c)"},
                 {20, "a,b,c", "a,c,b", "symmetric(a,b,c)"},
                 {20, "a,b,c", "b,c,a", "antisymmetric(a,c)"},
                 {11, "a,b,c,d", "a,c,b,d", "antisymmetric(a,b) symmetric(c,d)"},
                 {11, "a,b,c,d", "a,c,b,d", "antisymmetric((a,c),(b,d))"},
                 {11, "a,b,c,d", "a,d,d,b", "symmetric((a,b),(c,d))"},
                 {14, "a,b,c,d", "d,a,b,c", "antisymmetric(a,b) symmetric((a,b),(c,d))"},
                 {11, "a,b,c,d", "a,b,d,c", "symmetric(a,b) antisymmetric((a,b),(c,d))"}};
    for (size_t k = 0; k < 2 * sizeof cases / sizeof *cases; k++) {
        arena a = {0};
        const char *x = cases[k / 2].axes, *groups = cases[k / 2].groups;
        const char *source =
            arena_format(&a,
                         "size a, b, c, d = %d; array X[%s] %s; array Y[%s] %s\n"
                         "Y[%s] = 2 * X[%s]; z = X[%s] * Y[%s]; T[%s] = Y[%s] * X[%s]; output Y, z, T",
                         cases[k / 2].extent, x, groups, x, groups, x, x, x, x, x, cases[k / 2].turned, x);
        const dtype type = k % 2 ? DTYPE_F32 : DTYPE_F64;
        const program *p = support_parse(&a, source, type);
        void **inputs = support_symmetric_inputs(&a, p, k);
        void **wanted = support_evaluate(&a, support_parse(&a, support_without_symmetry(&a, source), type), inputs);
        support_assert_outputs(p, support_evaluate(&a, pack_symmetric(&a, p), inputs), wanted, source);
        arena_free(&a);
    }
}
