#include "dist/rank_tests.h"

#include "ad/expand.h"
#include "lang/parse.h"
#include "loopnest/timeline.h"
#include "support/evaluate.h"
#include "support/passes.h"
#include "support/random_algebra.h"
#include "support/random_blocks.h"
#include "support/random_program.h"
#include "support/random_symmetry.h"
#include "support/random_time_loop.h"

#include <string.h>

/* What the generators do not write. */
static const char *const by_hand[] = {
    "size i, j = 11; size k = 5; C[i,j] = A[i,k] * A[j,k] where j <= i",
    "size i, j = 9; size k = 4; C[i,j] = D[i,j]; C[i,j] = A[i,k] * B[k,j] where j < i and k <= j; output C",
    "size i, j = 10; y[i] = L[i,j] * x[j] where j != i; p[i] max= 1 + L[i,j] where i <= j + 2",
    "size i = 7; size j = 4; size n = 14; array z[n]; z[n] = w[n]; z[i+j+1] = x[i] * y[j]; output z",
    "size i = 9; array x[9] pad 2; array y[12] pad 0; y[2*i-3] = x[11-3*i] + value(i) * x[i+1] + x[i+40]",
    "size i, j = 8; array A[i,j]; d[i] = A[i,i]; B[i,j] = A[j,i]; B[i,i] = 0; B[3,j] = d[j]; B[2,5] = d[1]",
    "size i, j, k = 7; repeat 3 { D[i,j] min= D[i,k] + D[k,j] }; output D",
    "size n = 5; size r, s = 3; size m = 4; G[n,r,s] = A[n,r,s] + 5 * (value(r) == value(s))\n"
    "x[n,s,m] = solve(G[n,r,s], y[n,r,m]); loss = x[n,s,m]^2; g = grad(loss, A); output x, g",
    "size r, s = 7; size m = 9; G[r,s] = A[r,s] + 9 * (value(r) == value(s)); H = inverse(G)\n"
    "repeat 2 { x[s,m] = solve(G[r,s], y[r,m]); y[r,m] = x[r,m] + H[r,0] }; output y",
    "size b = 5; size i, j, m = 4; S[b,i,j] = A[b,i,j] + A[b,j,i]; w[b,m], U[b,i,m] = eigh(S[b,i,j])\n"
    "Q[i,m], R[m,j] = qr(B[i,j]); output w, U, Q, R",
    "size i = 13; size k = 4; array x[i]; array w[k]; repeat 40 until abs(x[3]) * w[2] * w[2] < 1e-3 { x[i] = x[i] / 2 "
    "}\n"
    "output x",
    "size i, j = 9; x[i] = b[i]; fixpoint x tol 1e-11 { x[i] = 0.05 * A[i,j] * tanh(x[j]) + b[i] }; output x",
    "size b = 2; size h, w = 7; size r, s = 3; size c, k = 3; array X[b,14,14,c] pad 0\n"
    "Y[b,h,w,k] = X[b,2*h+r-1,2*w+s-1,c] * W[r,s,c,k]; loss = tanh(Y[b,h,w,k]); dX = grad(loss, X); dW = grad(loss, W)",
    "size t = 4; size i = 10; array u[i] pad 0; array f[t,i]; array seen[t,i]\n"
    "for t { u[i] = 0.3 * (u[i-1] + u[i+1]) + f[t,i]; seen[t,i] = u[i] * u[t] }; output u, seen",
    "size i = 2; size j = 0; z = x[i] * x[i]; y[i] = x[i]; y[i] = E[i,j]; m max= x[i]; output z, y, m",
    "size a, b, e, f = 5; size i, j = 4; array V[a,b,e,f] symmetric(a,b) symmetric(e,f) symmetric((a,b),(e,f))\n"
    "array T[a,b,i,j] symmetric((a,i),(b,j)); array S[a,b] symmetric(a,b); array W[2,2,2] antisymmetric(1,2,3)\n"
    "repeat 2 { T[a,b,i,j] = V[a,e,b,f] * T[e,f,i,j]; S[a,b] = T[a,e,i,j] * T[b,e,i,j] }; W[k,l,m] = 2 * W[k,l,m]\n"
    "E = S[a,b] * V[a,b,e,f] * S[e,f]; output T, S, E, W",
    "size i = 17; array u[i] pad 0; u[i] = x[i]; repeat 12 until u[0] > 9 { u[i] = sin(u[i-1]) + u[i+1] * c[i] }\n"
    "loss = u[i]^2; g = grad(loss, x); h = grad(loss, c)",
};

static const char *const derivatives[] = {
    "d = vjp(y, x, U); output d, y",
    "f = y[i]^2 + y[i] * U[i]; d = hvp(f, x, V); e = grad(f, G); output d, e",
    "d = jacobian(y, x); output d",
    "f = y[i]^2; g = grad(f, x); n = g[i]^2; d = grad(n, x); output d",
    "t[i] = U[i]; repeat 2 { t = vjp(y, x, t) }; d = jvp(y, x, t); output d",
};

/* Where ranks outnumber cores, each message may wait for a turn of the scheduler. */
static bool is_brief(arena *a, const program *p)
{
    const timeline t = timeline_of(a, p);
    int64_t runs = 0;
    for (int time = 0; time < t.count; time++)
        runs += t.events[time].repeats;
    return runs <= 1500;
}

rank_case rank_case_of(arena *a, uint64_t seed)
{
    enum { NEST, DOMAIN, STATEMENTS, BLOCKS, ALGEBRA, SYMMETRY, ADJOINT, TIME_LOOP, BY_HAND, KINDS };
    const uint64_t kind = seed % KINDS, number = seed / KINDS;
    if (kind <= STATEMENTS) {
        const random_case c = kind == STATEMENTS
                                  ? support_random_statements(a, number)
                                  : (kind == NEST ? support_random_nest : support_random_domain)(a, number, 2000);
        return (rank_case){c.program, c.description, support_tolerance(c.program)};
    }
    if (kind == BLOCKS) {
        const random_blocks b = support_random_blocks(a, number);
        return (rank_case){number % 2 ? b.bypassed : b.looped, b.source, support_tolerance(b.unrolled)};
    }
    const size_t count = sizeof by_hand / sizeof *by_hand;
    const char *source = by_hand[number % count];
    if (kind == ALGEBRA || kind == SYMMETRY)
        source = (kind == ALGEBRA ? support_random_algebra : support_random_symmetry)(a, number);
    if (kind == TIME_LOOP)
        source = support_random_time_loop(a, number, TIME_LOOP_SMALL);
    if (kind == ADJOINT)
        source = arena_format(a, "%s%s", support_random_function(a, number).looped,
                              derivatives[number % (sizeof derivatives / sizeof *derivatives)]);
    hbltile_diag diag;
    const program *p = loopnest_parse(a, source, strlen(source), &(bindings){0}, &diag);
    p = p ? ad_expand(a, p, &diag) : NULL;
    RANK_ASSERT(p, "%s, in: %s", diag.message, source);
    if (kind == ADJOINT && !is_brief(a, p))
        return rank_case_of(a, seed + UINT64_C(1009) * KINDS);
    return (rank_case){number / count % 2 ? support_optimize(a, p, (optimize_options){0}) : p, source, 1e-7};
}
