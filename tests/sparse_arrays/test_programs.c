#include "base/random.h"
#include "base/text.h"
#include "cli/shell.h"
#include "sparse_arrays/twin.h"
#include "support/random_program.h"

#include <criterion/criterion.h>
#include <string.h>

SHELL_SUITE(sparse_programs);

#define COUNT(list) ((int)(sizeof(list) / sizeof *(list)))

/* The optimizer, sampling and storage go by the declared counts, so both few and many are tried, whatever the data. */
static const char *declarations(const char *statements, int n, int r, int entries)
{
    static const char *const arrays[] = {"S[i]", "X[i,j]", "Y[i,j]", "Z[i,j,k]"};
    text all = {.arena = &shell_arena};
    text_add(&all, "size i, j, k, l = %d; size r, s = %d", n, r);
    for (int k = 0; k < COUNT(arrays); k++)
        if (strstr(statements, (char[]){*arrays[k], '[', 0}) &&
            !strstr(statements, arena_format(all.arena, "array %c", *arrays[k])))
            text_add(&all, "; array %s sparse(%d)", arrays[k], entries);
    return text_string(&all);
}

static const char *const PROGRAMS[][2] = {
    {"y[i] = X[i,j] * v[j]; w[j] = X[i,j] * v[i]; t = X[i,i]; e = X[2,3]"},
    {"C[i,r] = X[i,j] * B[j,r]; D[r,j] = X[i,j] * E[r,i]"},
    {"M[k,r] = Z[i,j,k] * A[i,r] * B[j,r]; T[i,j,r] = Z[i,j,k] * A[k,r]"},
    {"G[r,s,k] = Z[i,j,k] * A[i,r] * B[j,s]"},
    {"C[i,j] = X[i,k] * Y[k,j]; D[i,j] = X[k,i] * Y[k,l] * X[l,j]; t = X[i,j] * X[j,k] * X[k,i]"},
    {"C[i,j,l] = Z[i,j,k] * X[l,k]; D[i,l] = Z[i,j,k] * Z[l,k,j]; E[i,j,k] = X[i,j] * S[k]"},
    {"array C[i,j]; C[i,j] = X[i,k] * Y[k,j]"},
    {"C[i,j] = X[i,j] + 2 * Y[j,i]; D[i,j] = X[i,j] * Y[i,j]; E[i,j] = X[i,j] - W[i,j]; F[i,j] = abs(X[i,j] - Y[i,j])"},
    {"M[i,j] = A[i,r] * B[j,r]; Q[i,j] = X[i,j] / M[i,j]; N[i,r] = Q[i,j] * B[j,r]; output Q, N"},
    {"C[i,j] = A[i,r] * B[j,r] where stored(X[i,j])"},
    {"C[i,j,k] = G[r,s] * A[i,r] * A[j,s] * B[k,s] where stored(Z[i,j,k])"},
    {"f = (Z[i,j,k] - sum(r: A[i,r] * B[j,r] * C[k,r]))^2 where stored(Z[i,j,k]); G = grad(f, B); H = hvp(f, A, V); "
     "output f, G, H"},
    {"M[i,j,k] = A[i,r] * B[j,r] * C[k,r]; f = (Z[i,j,k] - M[i,j,k])^2; G = grad(f, A); output f, G"},
    {"M[i,j] = A[i,r] * B[j,r]; f = M[i,j] - X[i,j] * log(M[i,j]); G = grad(f, A); output f, G"},
    {"y[i] = X[i,j] * v[j]; f = y[i]^2; G = grad(f, X); output G",
     "y[i] = X[i,j] * v[j]; f = y[i]^2; W = grad(f, X); G[i,j] = W[i,j] * PX[i,j]; output G"},
    {"y[i] = X[i,j] * v[j]; d = jvp(y, X, V); J = jacobian(y, X); output d, J",
     "d[i] = V[i,j] * PX[i,j] * v[j]; J[i,i,j] = PX[i,j] * v[j]; output d, J"},
    {"E[i,j] = exp(sum(r: A[i,r] * B[j,r])) where stored(X[i,j]); t[i] = E[i,j]; u[i] = t[i] + 1; "
     "O[i,r] = E[i,j] / u[i] * V[j,r]; G = vjp(O, A, U); output O, G"},
    {"m[i] max= X[i,j]; E[i,j] = exp(X[i,j]); f = log(Y[i,j] + 1)"},
    {"m[i] max= X[i,j] + v[j] where stored(X[i,j]); n[i] = max(m[i], 0); g = vjp(n, v, u); output n, g",
     "m[i] max= (X[i,j] + v[j]) * PX[i,j]; n[i] = max(m[i], 0); g = vjp(n, v, u); output n, g"},
    {"array X[i,j] sparse(3) pad 0; y[i] = X[i+1,j-2] * v[j]; z[i+j] = X[i,j]; C[i,j] = X[2*i,j] + X[i,i+j]"},
    {"y[i] = X[i,j] * v[j] where j < i; C[i,j] = X[i,k] * Y[k,j] where i != j; D[i,r] = X[i,j] * B[j,r] where r <= j"},
    {"C[i,j] = 2 * X[i,j]; C[i,i] += v[i]; C[1,j] = 0; C[i,2] = Y[i,3]; X[i,j] += Y[j,i]; output C, X"},
    {"C[i,j] = W[i,j]; C[i,j] = v[j] where stored(X[i,j])", "C[i,j] = W[i,j] * (1 - PX[i,j]) + v[j] * PX[i,j]"},
    {"array C[i,j] sparse(9); C[i,j] = W[i,j] * (W[i,j] > 1); n = v[j] * v[i] where stored(C[i,j]); output C, n",
     "C[i,j] = W[i,j] * (W[i,j] > 1); n = v[j] * v[i] * (W[i,j] > 1); output C, n"},
    {"C[i,j] = X[i,k] * Y[k,l] * X[l,j]; n = sum(i, j: 1) where stored(C[i,j]); output n",
     "C[i,j] = X[i,k] * Y[k,l] * X[l,j]; n = (C[i,j] > 0); output n"},
    {"u[i] = v[i]; repeat 3 { u[i] = tanh(sum(j: X[i,j] * u[j])) }; f = u[i]^2; g = grad(f, v); output u, g"},
    {"u[i] = v[i]; repeat 3 { u[i] = X[i,j] * u[j] }; f = u[i]^2; G = grad(f, X); output G",
     "u[i] = v[i]; repeat 3 { u[i] = X[i,j] * u[j] }; f = u[i]^2; W = grad(f, X); G[i,j] = W[i,j] * PX[i,j]; output G"},
    {"C[i,j] = X[i,j]; repeat 3 { C[i,j] = C[i,k] * Y[k,j] + X[i,j] }; output C"},
    {"C[i,j] = X[i,j]; repeat 2 { C[i,j] = C[i,k] * W[k,j] }; f = C[i,j]^2; G = grad(f, W); output C, G"},
    {"u[i] = v[i]; for k { u[i] = Z[i,j,k] * u[j] + X[k,i] }; output u"},
    {"u[i] = v[i]; fixpoint u tol 1e-14 { u[i] = 0.01 * X[i,j] * u[j] + v[i] }; output u"},
    {"C[i,j] = X[i,j]; C[i,i] += 100; u = solve(C, v); output u"},
    {"array C[i,j] symmetric(i,j); C[i,j] = X[i,k] * X[j,k]; D[i,j] = C[i,k] * Y[k,j]; output C, D"},
};

static void compare_listed(int k, twin_case c, int n, int r, int entries)
{
    c.declarations = declarations(PROGRAMS[k][0], n, r, entries);
    c.statements = PROGRAMS[k][0];
    c.twin = PROGRAMS[k][1];
    c.seed = (uint64_t)k;
    twin_compare(&c);
}

Test(sparse_programs, agree_with_their_dense_twins)
{
    for (int k = 0; k < COUNT(PROGRAMS); k++) {
        compare_listed(k, (twin_case){.density = 0.1}, 11, 3, 2);
        compare_listed(k, (twin_case){.density = 0.2}, 7, 2, 40);
        compare_listed(k, (twin_case){.density = 0}, 6, 1, 1);
    }
}

Test(sparse_programs, agree_when_compiled)
{
    static const int chosen[] = {0, 1, 2, 4, 7, 8, 11, 18, 20}, ranks[] = {1, 7, 16, 77};
    for (int k = 0; k < COUNT(chosen); k++)
        compare_listed(chosen[k], (twin_case){.density = 0.1, .compiled = true, .narrow = k % 3 == 1}, 9,
                       ranks[k % COUNT(ranks)], 2);
}

Test(sparse_programs, agree_when_threads_share_long_rows)
{
    static const char *const long_rows[] = {"y[r] = X[r,j] * v[j]; t = X[r,j]^2; C[r,s] = X[r,j] * B[j,s]",
                                            "m[r] max= X[r,j] where stored(X[r,j]); C[r,j] = 2 * X[r,j]"};
    for (int k = 0; k < 2 * COUNT(long_rows); k++)
        twin_compare(&(twin_case){.declarations = "size r = 2; size s = 5; size j = 120000; array X[r,j] sparse(9)",
                                  .statements = long_rows[k / 2],
                                  .density = 0.2,
                                  .compiled = k % 2,
                                  .threads = 3});
    twin_compare(&(twin_case){.declarations = declarations("X[ Y[", 150, 1, 2),
                              .statements = "C[i,j] = X[i,k] * Y[k,j]",
                              .density = 0.1,
                              .threads = 3});
}

typedef struct {
    uint64_t state;
    text out;
    int made;
    int ranks[8];
} composer;

static bool one_in(composer *c, int n)
{
    return random_between(&c->state, 1, n) == 1;
}

static void add_element(composer *c, const char *name, int rank)
{
    text_add(&c->out, "%s", name);
    for (int axis = 0; axis < rank; axis++)
        text_add(&c->out, "%c%c%s", axis ? ',' : '[', "ijkl"[random_between(&c->state, 0, 3)],
                 axis + 1 == rank ? "]" : "");
}

static void add_read(composer *c)
{
    static const char *const names[] = {"S", "X", "Y", "X", "Z", "v", "A", "B"};
    static const int ranks[] = {1, 2, 2, 2, 3, 1, 2, 2};
    const int k = (int)random_between(&c->state, 0, COUNT(names) - 1), earlier = k % (c->made ? c->made : 1);
    if (c->made && one_in(c, 2))
        add_element(c, arena_format(c->out.arena, "T%d", earlier), c->ranks[earlier]);
    else
        add_element(c, names[k], ranks[k]);
}

static void add_expression(composer *c, int depth)
{
    static const char *const forms[][3] = {
        {"", " * ", ""},   {"", " * ", ""},     {"", " * ", ""},    {"(", " + ", ")"},
        {"(", " - ", ")"}, {"sin(", NULL, ")"}, {"(", NULL, ")^2"}, {"(", " / exp(sin(", ")))"}};
    const char *const *form = forms[random_between(&c->state, 0, COUNT(forms) - 1)];
    if (!depth || one_in(c, 5)) {
        add_read(c);
        return;
    }
    text_add(&c->out, "%s", form[0]);
    add_expression(c, depth - 1);
    if (form[1]) {
        text_add(&c->out, "%s", form[1]);
        add_expression(c, depth - 1);
    }
    text_add(&c->out, "%s", form[2]);
}

static void add_statement(composer *c)
{
    const bool updates = c->made && one_in(c, 4), limited = one_in(c, 3);
    const int target = updates ? c->made - 1 : c->made;
    const int rank = c->ranks[target] = updates ? c->ranks[target] : (int)random_between(&c->state, 1, 3);
    const char *indices = "i,j,k,l";
    text right = {.arena = c->out.arena}, before = c->out;
    c->out = right;
    add_expression(c, 2);
    const char *body = text_string(&c->out);
    c->out = before;
    text_add(&c->out, "T%d[%.*s] %s ", target, 2 * rank - 1, indices, updates ? "+=" : "=");
    for (int l = rank; l < 4; l++)
        if (strchr(body, "ijkl"[l]) || (limited && l == 1))
            text_add(&c->out, "sum(%c: ", "ijkl"[l]), right.depth++;
    text_add(&c->out, "(%s)", body);
    /* In the twin the mask must be inside the sums, which it is only for the indices on the left. */
    text_add(&c->out, "%.*s%s\n", right.depth, "))))",
             !limited   ? ""
             : rank > 1 ? " where stored(X[j,i])"
                        : " where stored(S[i])");
    c->made += !updates;
}

Test(sparse_programs, agree_when_random)
{
    const seed_range seeds = support_seeds(60);
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        composer c = {.state = seed, .out.arena = &shell_arena};
        text_add(&c.out, "T0[i,j] = A[i,j] * v[j]\n");
        c.ranks[c.made++] = 2;
        for (int64_t k = random_between(&c.state, 1, 4); k > 0; k--)
            add_statement(&c);
        const int last = c.made - 1;
        text_add(&c.out, "f = T%d[%.*s]^2; G = grad(f, A); output T%d, G", last, 2 * c.ranks[last] - 1, "i,j,k", last);
        const char *statements = text_string(&c.out);
        twin_compare(&(twin_case){.declarations = declarations(statements, 6, 1, seed % 3 ? 1 : 12),
                                  .statements = statements,
                                  .seed = seed,
                                  .density = 0.15,
                                  .compiled = seed % 50 == 49});
    }
}
