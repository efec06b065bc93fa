#include "exec/sparse/programs.h"

#include "base/text.h"
#include "cli/shell.h"

#include <string.h>

const char *sparse_declarations(const char *statements, int n, int r, int entries)
{
    static const char *const arrays[] = {"S[i]", "X[i,j]", "Y[i,j]", "Z[i,j,k]"};
    text all = {.arena = &shell_arena};
    text_add(&all, "size i, j, k, l = %d; size r, s = %d", n, r);
    for (int k = 0; k < 4; k++)
        if (strstr(statements, (char[]){*arrays[k], '[', 0}) &&
            !strstr(statements, arena_format(all.arena, "array %c", *arrays[k])))
            text_add(&all, "; array %s sparse(%d)", arrays[k], entries);
    return text_string(&all);
}

const char *const sparse_examples[][2] = {
    {"y[i] = X[i,j] * v[j]; w[j] = X[i,j] * v[i]; t = X[i,i]; e = X[2,3]"},
    {"C[i,r] = X[i,j] * B[j,r]; D[r,j] = X[i,j] * E[r,i]"},
    {"M[k,r] = Z[i,j,k] * A[i,r] * B[j,r]; T[i,j,r] = Z[i,j,k] * A[k,r]"},
    {"G[r,s,k] = Z[i,j,k] * A[i,r] * B[j,s]"},
    {"C[i,j] = X[i,k] * Y[k,j]; D[i,j] = X[k,i] * Y[k,l] * X[l,j]; t = X[i,j] * X[j,k] * X[k,i]"},
    {"C[i,j,l] = Z[i,j,k] * X[l,k]; D[i,l] = Z[i,j,k] * Z[l,k,j]; E[i,j,k] = X[i,j] * S[k]"},
    {"array C[i,j]; C[i,j] = X[i,k] * Y[k,j]"},
    {"C[i,j] = X[i,j] + 2 * Y[j,i]; D[i,j] = X[i,j] * Y[i,j]; E[i,j] = X[i,j] - W[i,j]; F[i,j] = abs(X[i,j] - Y[i,j])"},
    {"M[i,j] = A[i,r] * B[j,r]; Q[i,j] = X[i,j] / M[i,j]; N[i,r] = Q[i,j] * B[j,r]; output Q, N"},
    {"M[i,j] = A[i,r] * B[j,r]; C[i,j] = X[i,j] / M[i,j] - Y[j,i] * M[i,j] + Y[i,j]; output C"},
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
    {"C[i,j] = X[i,j]; C[j,i] *= v[i]; C[i,j] max= Y[i,j]; f = C[i,j]^2; g = grad(f, v); output C, g"},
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
    {"d[i] = X[i,j]; N[i,j] = X[i,j] / d[i]; C[i,r] = N[i,j] * B[j,r] + N[i,j] * E[j,r]; w[i] = d[i]^-0.5; y[i] = w[i] "
     "* X[i,j] * v[j]; output C, y",
     "d[i] = X[i,j]; e[i] = d[i] + (d[i] == 0); C[i,r] = X[i,j] / e[i] * (B[j,r] + E[j,r]); y[i] = e[i]^-0.5 * X[i,j] "
     "* v[j]; output C, y"},
    {"C[i,j] = X[i,k] * Y[k,j]; D[i,j] = X[i,k]^2 * Y[k,j]; Q[i,j] = C[i,j] / D[i,j]; output Q",
     "C[i,j] = X[i,k] * Y[k,j]; D[i,j] = X[i,k]^2 * Y[k,j]; Q[i,j] = C[i,j] / (D[i,j] + (D[i,j] == 0)); output Q"},
    {"C[i,j] = X[i,j]; C[i,j] *= v[i]; C[i,i] *= 2; C[i,j] *= W[i,j] where j < i; C[i,j] min= 1; C[i,j] max= Y[i,j]"},
    {"C[i,r] = A[i,r]; repeat 3 { M[i,j] = C[i,r] * B[j,r]; E[i,j] = (X[i,j] - M[i,j]) where stored(X[i,j]); "
     "C[i,r] += 0.1 * E[i,j] * B[j,r] }; f = C[i,r]^2; G = grad(f, B); output G"},
    {"array C[i,j] symmetric(i,j); C[i,j] = X[i,k] * X[j,k]; D[i,j] = C[i,k] * Y[k,j]; output C, D"},
};
const int sparse_example_count = sizeof sparse_examples / sizeof *sparse_examples;
