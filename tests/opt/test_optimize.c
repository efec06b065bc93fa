/* What the optimizer makes of programs whose best form is known. Sizes are large, and nothing here is run. */
#include "base/text.h"
#include "lang/print_program.h"
#include "loopnest/counting/flops.h"
#include "support/listing.h"
#include "support/passes.h"

#include <criterion/criterion.h>
#include <string.h>

static arena memory;

static void release(void)
{
    arena_free(&memory);
}

TestSuite(optimize, .timeout = 300, .fini = release);

static const program *optimized(const char *source, int64_t memory_bytes)
{
    return support_optimize(&memory, support_expand(&memory, source, DTYPE_F64),
                            (optimize_options){.memory_bytes = memory_bytes});
}

static const program *under_fast_math(const char *source)
{
    return support_optimize(&memory, support_expand(&memory, source, DTYPE_F64), (optimize_options){.fast_math = true});
}

static const program *expect_cheap(const char *source, const program *p, double most)
{
    const double flops = flops_of_program(&memory, p);
    cr_expect_leq(flops, most, "%s\ntakes %g flops, not %g, as:\n%s", source, flops, most, print_program(&memory, p));
    return p;
}

static const program *expect_flops(const char *source, double most)
{
    return expect_cheap(source, optimized(source, 0), most);
}

static void expect_in_matrices(const char *statements, double most)
{
    expect_flops(arena_format(&memory, "size a, b, c, d, e, f = 100; %s", statements), most);
}

static void expect_unchanged(const char *source)
{
    const char *written = print_program(&memory, support_expand(&memory, source, DTYPE_F64));
    const char *got = print_program(&memory, optimized(source, 0));
    cr_expect_str_eq(got, written, "%s\nbecame:\n%s", written, got);
}

static void expect_only_under_fast_math(const char *statements, double most)
{
    const char *source = arena_format(&memory, "size a, b, c, d, e, f = 100; %s", statements);
    expect_cheap(source, under_fast_math(source), most);
    cr_expect_gt(flops_of_program(&memory, optimized(source, 0)), most, "%s", statements);
}

Test(optimize, orders_chains_in_semirings)
{
    expect_in_matrices("y[a] min= A[a,b] + B[b,c] - C[c,d] + x[d]", 7e4);
    expect_in_matrices("y[a] max= min(A[a,b], min(B[b,c], x[c]))", 5e4);
    expect_in_matrices("y[a] max= abs(A[a,b]) * exp(B[b,c]) * x[c]^2", 8e4);
    expect_in_matrices("T[a,c] min= A[a,b] + B[b,c]; U[a,d] min= T[a,c] + C[c,d]; y[a] min= U[a,d] + x[d]", 3e5);
    expect_in_matrices("T[a,c] = inf; T[a,c] min= A[a,b] + B[b,c]; y[a] min= T[a,c] + x[c]", 5e4);
}

Test(optimize, orders_long_chains_in_any_semiring)
{
    enum { COUNT = 24 };
    static const char *const forms[][3] = {{"min=", " + ", ""}, {"=", " * ", " where i1 <= i2"}};
    for (int form = 0; form < 2; form++) {
        text source = {.arena = &memory};
        for (int k = 0; k <= COUNT; k++)
            text_line(&source, "size i%d = 4", k);
        text_add(&source, "Z[i0,i%d] %s ", COUNT, forms[form][0]);
        for (int k = 0; k < COUNT; k++)
            text_add(&source, "%sM%d[i%d,i%d]", k ? forms[form][1] : "", k, k * 7 % COUNT, k * 7 % COUNT + 1);
        text_add(&source, "%s", forms[form][2]);
        expect_flops(text_string(&source), COUNT * 4 * 4 * 4 * 8);
    }
}

Test(optimize, orders_products_within_conditions)
{
    expect_in_matrices("y[a] = A[a,b] * L[b,c] * x[c] where c <= b", 3.1e4);
    expect_in_matrices("O[a,d] = Q[a,c] * K[b,c] * V[b,d] where b <= a", 2.03e6);
    expect_in_matrices("y[a] min= A[a,b] + B[b,c] + x[c] where b < a and c < b", 2e4);
    expect_unchanged("size a, b, c = 100; C[a,b] = s * A[a,c] * A[b,c] where b <= a");
}

Test(optimize, keeps_the_order_where_nothing_distributes)
{
    expect_unchanged("size a, b, c = 100; y[a] max= A[a,b] * B[b,c] * x[c]");
    expect_unchanged("size a, b, c = 100; y[a] max= A[a,b] * abs(B[b,c]) * abs(x[c])");
    expect_unchanged("size a, b, c = 100; y[a] *= A[a,b] + B[b,c] + x[c]");
    expect_unchanged("size a, b, c = 100; T[a,c] max= A[a,b] + B[b,c]; y[a] min= T[a,c] + x[c]");
    expect_unchanged("size a, b, c = 100; T[a,c] min= A[a,b] + B[b,c]; y[a] min= T[a,c] + x[c]; output T, y");
}

static int count_calls(const block *b, call_kind kind)
{
    int count = 0;
    for (const statement *s = b->statements; s < b->statements + b->count; s++)
        count += s->kind == STATEMENT_CALL && s->call->kind == kind;
    return count;
}

static int64_t largest_result(const program *p)
{
    int64_t largest = 0;
    for (const statement *s = p->body.statements; s < p->body.statements + p->body.count; s++)
        if (s->kind == STATEMENT_NEST && array_elements(s->nest->references[0].value->array) > largest)
            largest = array_elements(s->nest->references[0].value->array);
    return largest;
}

#define CP_LOSS "M[i,j,k] = A[i,r] * B[j,r] * C[k,r]; loss = 0.5 * (X[i,j,k] - M[i,j,k])^2\n"

Test(optimize, products_are_fused_distributed_factored_and_shared)
{
    expect_in_matrices("T[a,c] = A[a,b] * B[b,c]; y[a] = T[a,c] * x[c]", 4e4);
    expect_only_under_fast_math("T[a,c] = A[a,b] * B[b,c] + C[a,c]; y[a] = T[a,c] * x[c]", 6e4);
    expect_in_matrices("Y[a,c] = A[a,b] * B[b,c] - A[a,b] * C[c,b]", 2.01e6);
    expect_in_matrices("P[a,c] = A[a,b] * B[b,c]; Q[e,d] = B[f,e] * A[d,f]; Y[a,c] = P[a,c] * Q[a,c]", 2.01e6);
    expect_in_matrices("P[a,d] = A[a,b] * B[b,c] * C[c,d]; Q[a,d] = A[a,e] * B[e,f] * D[f,d]", 6e6);
    expect_only_under_fast_math("S[a,b] = A[a,b] + B[a,b]; Y[a,b] = S[a,b] - B[a,b]", 0);
    expect_only_under_fast_math("Y[a,c] = A[a,b] * (value(b) == value(c))", 0);
    expect_only_under_fast_math("p[a] = exp(x[a]); q[b] = exp(x[b]); y[a] = p[a] - q[a]", 0);
    expect_in_matrices("array Y[3,a]; Y[1,a] = A[a,b] * B[b,c] * x[c]", 4e4);
}

Test(optimize, a_chain_of_a_dozen_matrices_gets_its_best_order)
{
    static const int extents[] = {30, 35, 15, 5, 10, 20, 25, 7, 40, 12, 33, 9, 21};
    enum { COUNT = sizeof extents / sizeof *extents - 1 };
    double best[COUNT][COUNT] = {0};
    text source = {.arena = &memory};
    for (int first = COUNT - 1; first >= 0; first--)
        for (int last = first + 1; last < COUNT; last++)
            for (int cut = first; cut < last; cut++) {
                const double flops = best[first][cut] + best[cut + 1][last] +
                                     2.0 * extents[first] * extents[cut + 1] * extents[last + 1];
                best[first][last] = cut == first || flops < best[first][last] ? flops : best[first][last];
            }
    for (int k = 0; k <= COUNT; k++)
        text_line(&source, "size i%d = %d", k, extents[k]);
    text_add(&source, "Y[i0,i%d] = 1", COUNT);
    for (int k = 0; k < COUNT; k++)
        text_add(&source, " * A%d[i%d,i%d]", k * 5 % COUNT, k * 5 % COUNT, k * 5 % COUNT + 1);
    expect_flops(text_string(&source), best[0][COUNT - 1]);
}

Test(optimize, a_newton_step_is_one_contraction_and_one_small_solve)
{
    static const char *const ridges[] = {"0", "0.25", "weight"};
    for (int k = 0; k < 3; k++) {
        const char *source = arena_format(&memory,
                                          "size i, j, k = 200; size r = 50\n" CP_LOSS "total = loss + %s * A[i,r]^2\n"
                                          "G = grad(total, A); H = hessian(total, A); V = inverse(H)\n"
                                          "N[i,r] = A[i,r] - V[i,r,p,q] * G[p,q]; output N",
                                          ridges[k]);
        const program *p = expect_flops(source, 1.01 * 2 * 200 * 200 * 200 * 50);
        const statement *last = &p->body.statements[p->body.count - 1];
        cr_expect(last->kind == STATEMENT_CALL && last->call->kind == CALL_SOLVE, "A did not cancel:\n%s",
                  print_program(&memory, p));
    }
}

Test(optimize, inverses_split_and_cancel)
{
    const char *solved = "V = inverse(K); Z[a,b] = V[a,b,c,d] * Y[c,d]";
    expect_in_matrices(arena_format(&memory, "K[a,b,c,d] = 3 * A[a,c] * B[b,d]; %s", solved), 5.4e6);
    expect_in_matrices(arena_format(&memory, "K[a,b,c,d] = A[a,c] * B[b,d] + A[a,c] * C[d,b]; %s", solved), 5.4e6);
    expect_in_matrices(arena_format(&memory,
                                    "K[a,b,c,d] = A[e,a] * A[e,c] * B[f,b] * B[f,d] + "
                                    "0.1 * (value(a) == value(c)) * (value(b) == value(d)); %s",
                                    solved),
                       3.1e7);
    expect_only_under_fast_math("array A[a,b]; V = inverse(A); Y[a,d] = V[a,b] * A[b,c] * X[c,d]", 0);
    expect_only_under_fast_math("array A[a,b]; V = inverse(A); W = inverse(V)", 0);
}

Test(optimize, a_solve_never_becomes_an_inverse)
{
    const program *p = optimized("size i, j = 50; array A[i,j]; array b[i]; x[i] = b[i]\n"
                                 "repeat 100 { y = solve(A, x); x[i] = tanh(y[i]) }; output x",
                                 0);
    cr_expect_null(strstr(print_program(&memory, p), "inverse"));
    cr_expect_eq(count_calls(&p->body, CALL_SOLVE), 0);
}

Test(optimize, orthonormal_factors_cancel)
{
    expect_in_matrices("orthonormal Q[a,b] over a; Y[b,d] = Q[a,b] * Q[a,c] * X[c,d]", 0);
    const char *check = "size i = 300; size j, m, n = 20; U[i,m], S[m], V[m,j] = svd(A[i,j])\n"
                        "Y[m,n] = U[i,m] * U[i,n] + V[m,j] * V[n,j]; output Y";
    cr_expect_eq(count_calls(&under_fast_math(check)->body, CALL_SVD), 0);
    expect_unchanged(check);
    expect_unchanged("size i, j = 30; size m = 20; orthonormal Q[i,m] over i; Y[i,j] = Q[i,m] * Q[j,m]");
}

Test(optimize, a_sweep_becomes_a_dimension_tree)
{
    for (int order = 3; order <= 5; order++) {
        const char *indices = arena_format(&memory, "%.*s", 2 * order - 1, "i,j,k,l,m");
        const char *model = arena_format(&memory, "%.*s", 7 * order - 1, "A[i,r]*B[j,r]*C[k,r]*D[l,r]*E[m,r]");
        text source = {.arena = &memory};
        double contraction = 2 * 32;
        text_line(&source, "size %s = 80; size r = 32", indices);
        for (int mode = 0; mode < order; mode++) {
            const char name = "ABCDE"[mode], index = "ijklm"[mode];
            text_line(&source, "M[%s] = %s; loss = (X[%s] - M[%s])^2", indices, model, indices, indices);
            text_line(&source, "G = grad(loss, %c); H = hessian(loss, %c); S = solve(H, G)", name, name);
            text_line(&source, "%c[%c,r] -= S[%c,r]; detach %c", name, index, index, name);
            contraction *= 80;
        }
        text_line(&source, "output %c", "ABCDE"[order - 1]);
        expect_flops(text_string(&source), 2.1 * contraction);
    }
}

Test(optimize, every_step_of_a_sweep_in_a_block_is_derived)
{
    text source = {.arena = &memory};
    text_open(&source, "size i, j, k = 100; size r = 10; repeat 50");
    for (int mode = 0; mode < 3; mode++) {
        const char name = "ABC"[mode], index = "ijk"[mode];
        text_line(&source, CP_LOSS "G = grad(loss, %c); H = hessian(loss, %c); S = solve(H, G)", name, name);
        text_line(&source, "%c[%c,r] -= S[%c,r]; detach %c", name, index, index, name);
    }
    text_close(&source);
    text_line(&source, "output A, B, C");
    expect_flops(text_string(&source), 2.1 * 50 * 2e7);
}

Test(optimize, gauss_newton_products_use_gram_matrices_from_outside_the_loop)
{
    const double small = 2.0 * 400 * 32 * 32;
    expect_flops(
        "size i, j, k = 400; size r = 32; M[i,j,k] = A[i,r] * B[j,r] * C[k,r]\n"
        "U[i,r] = A[i,r]; V[j,r] = B[j,r]; W[k,r] = C[k,r]\n"
        "repeat 100 { DA = jvp(M, A, U); DB = jvp(M, B, V); DC = jvp(M, C, W)\n"
        "D[i,j,k] = DA[i,j,k] + DB[i,j,k] + DC[i,j,k]; U = vjp(M, A, D); V = vjp(M, B, D); W = vjp(M, C, D) }\n"
        "output U, V, W",
        1.02 * (3 + 100 * 9) * small);
}

/* The energy of a matrix product state, through the whole state and operator, which no memory could hold. */
Test(optimize, environments_appear_in_a_chain)
{
    enum { SITES = 9 };
    text sizes = {.arena = &memory}, state = sizes, operator= sizes, s = sizes, t = sizes;
    for (int k = 0; k < SITES; k++) {
        text_line(&sizes, "size a%d = %d; size w%d = %d; size s%d, t%d = 4", k, k ? 16 : 1, k, k ? 5 : 1, k, k);
        text_add(&state, "%sA%d[a%d,s%d,a%d]", k ? " * " : "", k, k, k, (k + 1) % SITES);
        text_add(&operator, "%sW%d[w%d,s%d,t%d,w%d]", k ? " * " : "", k, k, k, k, (k + 1) % SITES);
        text_add(&s, "%ss%d", k ? "," : "", k);
        text_add(&t, "%st%d", k ? "," : "", k);
    }
    const char *bra = text_string(&s), *ket = text_string(&t);
    const double site = 2 * 16 * 16 * 4 * 5 * (2 * 16 + 4 * 5);
    expect_flops(arena_format(&memory,
                              "%spsi[%s] = %s; H[%s,%s] = %s\nE = psi[%s] * H[%s,%s] * psi[%s]; P = hvp(E, A4, V)",
                              text_string(&sizes), bra, text_string(&state), bra, ket, text_string(&operator), bra, bra,
                              ket, ket),
                 2 * SITES * site);
}

Test(optimize, a_squared_difference_is_expanded_only_under_fast_math_and_for_a_large_gain)
{
    const char *residual = "size i, j = 2000; size r = 5; R[i,j] = A[i,r] * B[j,r] - C[i,r] * D[j,r]; loss = R[i,j]^2";
    cr_expect_leq(largest_result(under_fast_math(residual)), 25);
    cr_expect_eq(largest_result(optimized(residual, 0)), 4000000);
    cr_expect_eq(largest_result(under_fast_math("size i, j, k = 100; size r = 20\n" CP_LOSS)), 1000000);
}

Test(optimize, careful_steps_stay_as_written)
{
    static const char *const steps[] = {
        "E = (x[a] - x[b])^2",
        "y[a] = K[a,b] * (x[a] - x[b])",
        "h[a,b] = X[a,k] * W[k,b]; s[b] = h[a,b]^2",
        "s = (x[a] / m)^2",
        "s = x[a] * 1e-30 * z[a]",
        "r = 1 / m; u[a] = x[a] * r; v[a] = z[a] * r; s = u[a] * v[a]",
        "Z[a,b] = X[a,b] * c + M[a,b] * c - m[a]",
        "y[a] = 1 + 0 * x[a]",
        "e[a] = exp(-x[a]); f[a] = exp(x[a]); K[a,b] = e[a] * f[b]; y[a] = K[a,b] * z[b]; output e, f, y",
        "size c = 50; y[a] min= A[a,b] + B[b,c] + x[c]; n[a] = (A[a,b] + B[b,c] + x[c] == y[a])",
        "y[a] max= x[a] - x[b] + c[b]",
        "array A[a,b]; array c[a]; x = solve(A, c); r[a] = A[a,b] * x[b] - c[a]",
        "Q[a,k], R[k,l] = qr(A[a,l]); w[a] = Q[a,k] * c[k]; e[l] = Q[a,l] * w[a]; output e"};
    for (size_t k = 0; k < sizeof steps / sizeof *steps; k++)
        expect_unchanged(arena_format(&memory, "size a, b = 500; size k, l = 4; %s", steps[k]));
}

Test(optimize, a_least_squares_gradient_keeps_its_residual)
{
    const char *source = "size i = 500; size j = 4\n"
                         "repeat 100 { r[i] = b[i] - A[i,j] * x[j]; f = r[i]^2; g = grad(f, x)\n"
                         "x[j] -= 0.001 * g[j]; detach x }; output x";
    const double residuals = 100 * 2.0 * 500 * 4;
    cr_expect_gt(flops_of_program(&memory, optimized(source, 0)), residuals);
    cr_expect_lt(flops_of_program(&memory, under_fast_math(source)), residuals / 10);
}

Test(optimize, costly_parts_are_computed_once)
{
    expect_flops("size i, j = 1000; Y[i,j] = X[i,j] / sqrt(exp(v[j]) + 1e-5)", 1.01e6);
    expect_flops("size i = 1000; repeat 1000 { u[i] += tanh(sin(k[i]) * cos(k[i]) * u[i]) }; output u", 3.1e6);
}

Test(optimize, temporaries_keep_within_the_memory_limit)
{
    const char *source = "size i, j, k = 100; size r = 20; G[i,r] = X[i,j,k] * B[j,r] * C[k,r]";
    cr_expect_eq(largest_result(optimized(source, 0)), 200000);
    cr_expect_eq(largest_result(optimized(source, 1 << 20)), 2000);
}

Test(optimize, a_sum_that_would_explode_stays_factored)
{
    text source = {.arena = &memory};
    text_add(&source, "size i, j = 300; y[i] = x[j]");
    for (int k = 0; k < 30; k++)
        text_add(&source, " * (A%d[i,j] + B%d[i,j])", k, k);
    expect_flops(text_string(&source), 61 * 300 * 300);
}

Test(optimize, good_programs_and_infinities_are_left_alone)
{
    expect_unchanged("size i, j, k = 500; C[i,j] += A[i,k] * B[k,j]");
    expect_unchanged("size n = 8; size p, q = 28; size c, k = 64; size r, s = 3; size u, v = 2; size h, w = 14\n"
                     "array X[n,p,q,c] pad 0; Y[n,p,q,k] = X[n,p+r-1,q+s-1,c] * W[r,s,c,k] + b[k]\n"
                     "P[n,h,w,k] max= max(Y[n,2*h+u,2*w+v,k], 0); m[n,k] = P[n,h,w,k] / 196; loss = m[n,k]^2\n"
                     "dX = grad(loss, X); dW = grad(loss, W); db = grad(loss, b)");
    expect_unchanged("size i = 50; array x[i] pad inf; y[i] = x[i+1] - x[i+1]; z[i] = inf * w[i] - inf * w[i]");
}
