/* Derivatives against central differences. */
#include "base/random.h"
#include "base/text.h"
#include "support/evaluate.h"
#include "support/listing.h"
#include "support/random_program.h"

#include <criterion/criterion.h>
#include <math.h>
#include <string.h>

TestSuite(differences, .timeout = 120);

/* The Jacobian of one output by one input, and what is needed to compare other arrays with it. */
typedef struct {
    arena *arena;
    const char *source;
    const program *program;
    void **inputs, **outputs;
    int64_t rows, columns;
    double *jacobian;
} trial;

static const double *input_named(const trial *t, const char *name)
{
    return t->inputs[support_input(t->program, name)];
}

/* The statements must not overwrite `by`. */
static trial trial_of(arena *a, const char *statements, const char *derivatives, const char *of, const char *by,
                      uint64_t seed)
{
    const double step = 1e-6;
    const char *start = arena_format(a, "size i, j, k = 3; %s; %s", statements, derivatives);
    const program *plain = support_expand(a, arena_format(a, "%s; output %s", start, of), DTYPE_F64);
    trial t = {.arena = a, .source = start};
    t.program = support_expand(a, arena_format(a, "%s; output J, D, G", start), DTYPE_F64);
    t.inputs = support_random_inputs(a, t.program, seed);
    t.outputs = support_evaluate(a, t.program, t.inputs);
    t.rows = array_elements(plain->outputs[0]->array);
    t.columns = array_elements(plain->inputs[support_input(plain, by)].value->array);
    t.jacobian = ARENA_NEW(a, double, t.rows *t.columns);
    double *input = t.inputs[support_input(plain, by)];
    for (int64_t column = 0; column < t.columns; column++) {
        const double kept = input[column];
        for (int sign = -1; sign <= 1; sign += 2) {
            input[column] = kept + sign * step;
            const double *moved = support_evaluate(a, plain, t.inputs)[0];
            for (int64_t row = 0; row < t.rows; row++)
                t.jacobian[row * t.columns + column] += sign * moved[row] / (2 * step);
        }
        input[column] = kept;
    }
    return t;
}

static void expect_output(const trial *t, int output, const double *wanted)
{
    const array *of = t->program->outputs[output]->array;
    int64_t at = support_first_difference(of, t->outputs[output], wanted, 1e-5);
    if (at >= 0)
        cr_assert_fail("%s[%d] is %g, not %g, in: %s", of->name, (int)at, ((double *)t->outputs[output])[at],
                       wanted[at], t->source);
}

/* The derivatives are J, the Jacobian; D, its product with v; and G, the product of `seed` with it. */
static void expect_jacobian(const char *statements, const char *derivatives, const char *of, const char *by,
                            uint64_t seed)
{
    arena a = {0};
    trial t = trial_of(&a, statements, derivatives, of, by, seed);
    double *pushed = ARENA_NEW(&a, double, t.rows), *pulled = ARENA_NEW(&a, double, t.columns);
    for (int64_t row = 0; row < t.rows; row++)
        for (int64_t column = 0; column < t.columns; column++) {
            pushed[row] += t.jacobian[row * t.columns + column] * input_named(&t, "v")[column];
            pulled[column] += t.jacobian[row * t.columns + column] * input_named(&t, "seed")[row];
        }
    expect_output(&t, 0, t.jacobian);
    expect_output(&t, 1, pushed);
    expect_output(&t, 2, pulled);
    arena_free(&a);
}

static void expect_first_order(const char *statements, const char *of, uint64_t seed)
{
    arena a = {0};
    for (const char *const *by = (const char *[]){"x", "w", NULL}; *by; by++)
        expect_jacobian(statements,
                        arena_format(&a, "J = jacobian(%s, %s); D = jvp(%s, %s, v); G = vjp(%s, %s, seed)", of, *by, of,
                                     *by, of, *by),
                        of, *by, seed);
    arena_free(&a);
}

/* Of the scalar f, against differences of its gradient. */
static void expect_second_order(const char *statements, uint64_t seed)
{
    expect_jacobian(statements, "J = hessian(f, x); D = hvp(f, x, v); G = hvp(f, x, seed); gx = grad(f, x)", "gx", "x",
                    seed);
    expect_jacobian(statements, "J = hessian(f, x, w); gx = grad(f, x); D = jvp(gx, w, v); G = vjp(gx, w, seed)", "gx",
                    "w", seed);
}

/* The statements make y from the inputs x and w. A Jacobian starts from its smaller end, so each is made the smaller.
 */
static void expect_true_derivatives(const char *statements, uint64_t seed)
{
    arena a = {0};
    const program *p = support_parse(&a, arena_format(&a, "size i, j, k = 3; %s; output y", statements), DTYPE_F64);
    const array *y = p->outputs[0]->array;
    const char *element = (const char *[]){"y", "y[y1]", "y[y1,y2]", "y[y1,y2,y3]"}[y->rank];
    expect_first_order(statements, "y", seed);
    expect_first_order(arena_format(&a, "%s; size two = 2; few[two] = sum(%s: sin(%s + value(two)))", statements,
                                    (const char *[]){"i", "y1", "y1, y2", "y1, y2, y3"}[y->rank], element),
                       "few", seed);
    expect_first_order(arena_format(&a, "%s; size nine = 9; many[nine] = sin(%s + value(nine))", statements, element),
                       "many", seed);
    expect_second_order(arena_format(&a, "%s; f = sin(%s)", statements, element), seed);
    arena_free(&a);
}

static void expect_all(const char *const *programs)
{
    for (uint64_t seed = 0; programs[seed]; seed++)
        expect_true_derivatives(programs[seed], seed);
}

Test(differences, of_every_operation)
{
    expect_all((const char *[]){"y[i] = exp(x[i]) * sin(w[i]) - cos(x[i] * w[i]) / (2 + w[i])",
                                "y[i] = log(2 + x[i]) * sqrt(2 - w[i]) + tanh(-x[i])",
                                "y[i] = (2 + x[i])^w[i] + 3^x[i] + w[i]^3 + (2 + w[i])^-0.5 + x[i]^0 + x[i]^1",
                                "y[i] = max(x[i], w[i]) * min(x[i], 0.1) + abs(w[i]) + max(x[i], x[i])",
                                "y[i] = (x[i] > w[i]) * x[i] + value(i) * w[i] / len(i)",
                                "a[i] = tanh(x[i]); b[i] = exp(a[i] * w[i]); y[i] = sqrt(b[i])", NULL});
}

Test(differences, within_conditions)
{
    expect_all((const char *[]){"y[i] = x[i,j] * w[j] where j <= i", "y[i,j] = x[i,k] * w[j,k] where j < i and k != j",
                                "y[i,j] = x[j,i] * w[i]; y[i,j] = x[i,k] * w[k] where j != i and k < j",
                                "y[i] = x[i] * w[i]; y[i] = x[j] * w[i-j-1] where j < i",
                                "y[i] = log(value(i - j) + x[i] / 2) * w[j] where j < i",
                                "y[i] = x[i]; y[i] max= x[j] * w[i,j] where j != i",
                                "y[i] = when(x[i] > 0, sqrt(x[i]) * w[i]) + when(x[i] < 0, log(-x[i]) * w[i])", NULL});
}

Test(differences, of_products_and_functions)
{
    expect_all((const char *[]){"y[i] = prod(j: x[i,j] + w[j])", "y[i] = w[i]; y[i] *= sin(x[i,j] * w[j]) where j < i",
                                "y[i] = prod(j: x[j] * w[i]) where j <= i", "y[i] = prod(j: x[i] - w[i])",
                                "function f(a, b) = a * exp(b); function g(a) = f(a, a) / 2; y[i] = g(f(x[i], w[j]))",
                                NULL});
}

Test(differences, of_sums_and_repeated_reads)
{
    expect_all((const char *[]){"y[i,j] = x[i,k] * x[k,j] * w[k,k]", "y[i] = w[i,j] * sin(x[i] - x[j]) * x[j]",
                                "y[i+j] = x[i] * w[j] + x[i]", "y = sum(i, j, k: x[i] + w)",
                                "y[i] = x[i] / sum(j: exp(x[j] * w[j]))", "y[i] = x[2*i+j] * w[2-j] + x[0]",
                                "y[j,i] = x[i,j] + w[j,i]", "t[i,j] = x[i,j] * w[i]; y[j,i] = t[i,j]",
                                "t[i] = x[i] * w[i]; y[i,j] = t[i]", "size e = 0; t[e] = x; y = t[e] * w + x", NULL});
}

Test(differences, of_overwrites_and_updates)
{
    expect_all((const char *[]){"y[i] = x[i]; y[i] = y[i] * w[i]; y[i] = y[i] * y[j]", "y[i] = x[i]^2; y[1] = w * y[0]",
                                "y[i] = x[i]; y[i] -= y[j] * w[i]; y[i] += x[i]",
                                "y[i,j] = x[i,j]; y[i,i] = w[i] * y[i,j]", "y[i] = x[i] * w[i]; y[i] = 1",
                                "y[i] = x[i] * w[i]; size e = 0; y[1] = y[e]", NULL});
}

Test(differences, of_padded_reads_and_dropped_writes)
{
    expect_all((const char *[]){"array x[4] pad 2; y[i] = x[2*i+j-1]^2 * w[j]",
                                "array y[3] pad 5; y[i+j-1] = x[i] * w[j]",
                                "array t[2] pad 5; t[i-1] = x[i] * w[i]; y = t[k]",
                                "array t[2] pad 5; t[j] = -0.1; t[i+j-1] max= x[i] * w[j]; y[i] = t[i]^2", NULL});
    expect_first_order("array y[3] pad 0; array seed[3] pad 7; y[i+1] = x[i] * w[i]", "y", 0);
    expect_first_order("array x[3] pad 0; array G[3] pad 3; array v[3] pad 7; y[i] = x[i-1] * w[i]", "y", 0);
}

Test(differences, of_extremes)
{
    expect_all((const char *[]){"y[i] max= x[i,j] + w[j]", "y min= exp(x[i]) * w[j] + x[j]",
                                "y[i] = w[i]; y[i] max= x[i,j]", "y[i] = w[i]; y[i] min= sin(x[i,j])",
                                "y[i+j] max= x[i] * w[j]",
                                "m[i] max= x[i,j]; y[i] = log(sum(j: exp(x[i,j] * w - m[i]))) + m[i]", NULL});
}

Test(differences, of_derivatives)
{
    expect_all((const char *[]){
        "f = sum(i: tanh(sum(j: w[i,j] * x[j]))); y = grad(f, x)",
        "f = x[i]^4 * sin(w[i]); g = grad(f, x); h = g[i]^2; y = grad(h, x)",
        "array x[4] pad 0; t[i] = x[i+j-1] * w[j]; f = t[i]^3; y = grad(f, x)",
        "m[i] max= x[i,j] * w[j]; f = m[i]^3; y = grad(f, w)", "t[i] = exp(x[i]); y = vjp(t, x, w)",
        "through t; t[i] = x[i]; f = t[i]^2 * w[i]; g = grad(f, t); t[i] -= 0.1 * g[i]; y = t[i]^3",
        "t[i] = sin(x[i] * w[j]); u[i] = x[i]^2; y = jvp(t, x, u)",
        "t[i] = tanh(x[i]) * x[j] * w[j]; y = jacobian(t, x)", "f = x[i]^3 * exp(w[i] * x[j]); y = hvp(f, x, w)",
        "f = x[i]^4 * w[i]^2; y = hessian(f, x, w)", "f = x[i]^5 * w[j]; H = hessian(f, x); y = jacobian(H, x)", NULL});
}

Test(differences, of_solves_and_inverses)
{
#define MATRIX "A[i,j] = x[i,j] * w[j] + 4 * (value(i) == value(j)); "
    expect_all((const char *[]){
        MATRIX "y = solve(A, w)", MATRIX "y = solve(A, x)", MATRIX "y = solve(A, A); y[i,j] += x[i,j] * y[j,i]",
        MATRIX "y = inverse(A)", MATRIX "y[k,i] = solve(A[i,j], x[j,k])", MATRIX "b[i] = 1; y = solve(A, b)",
        MATRIX "t = solve(A, w); f = t[i]^3; g = grad(f, t); y = grad(f, x); y[i,j] += g[i]",
        "A[i,k,j] = x[i,j] * w[k] + 4 * (value(i) == value(j)); y[j,k] = solve(A[i,k,j], x[k,i])",
        "size a, b = 2; K[a,i,j,b] = x[i+a,j] * w[b] + 9 * (value(3*a + i) == value(2*j + b)); V = inverse(K); "
        "y[j,b] = V[j,b,a,i] * V[k,b,a,i]",
        NULL});
#undef MATRIX
}

Test(differences, of_factorizations)
{
    expect_all((const char *[]){
        "A[i,j] = x[i,j] * w[j] + 3 * value(i) * (value(i) == value(j)); e[m], U[i,m] = eigh(A[i,j]); y[i,m] = U[i,m] "
        "* e[m]",
        "size m = 2; A[i,j] = x[i,j] * w[j] + 3 * value(i) * (value(i) == value(j)); e[m], y[i,m] = eigh(A[i,j])",
        "size a = 2; A[a,i,j] = x[i+a,j] * w[a] + 3 * value(j + 1) * (value(i) == value(j)); "
        "U[a,i,m], S[m], V[m,j] = svd(A[a,i,j]); y[i,j] = U[a,i,m] * S[m]^2 + V[i,j]",
        "size m, n = 2; size c = 4; A[i,n,c] = x[i,c] * w[n] + 3 * value(i + 1) * (value(i) == value(c)); "
        "U[n,i,m], S[m,n], V[n,m,c] = svd(A[i,n,c]); y[m,c] = U[n,i,m] * S[m,n] + V[n,m,c]",
        "size m = 2; A[i,j] = x[i,j] * w[j] + 3 * (value(i) == value(j)); Q[i,m], R[m,j] = qr(A[i,j]); y[i,m] = Q[i,m] "
        "+ R[m,i]",
        NULL});
}

Test(differences, of_fixed_points)
{
#define START "y[i] = x[i]^2; t[i] = 0; fixpoint y, t tol 1e-14 { "
    expect_all((const char *[]){START "t[i] = 0.1 * w[i,j] * y[j] + x[i]; y[i] = tanh(t[i]) }; y[i] += t[i]",
                                START "y[1] = 0.3 * sin(y[0] + y[1] * y[2]) + w; t[i] = 1 }",
                                START "y[i] = 0.3 * cos(t[i]) * x[i]; t[i] = 0.2 * t[i] + w[i] * y[2-i] }",
                                "size e = 2; " START "for e { y[e+1] = 0.2 * sin(y[e] + y[2]) + w[e] }; t[i] = 1 }",
                                START
                                "fixpoint t tol 1e-14 { t[i] = 0.1 * sin(t[i] + y[i]) + w[i] }; y[i] = x[i] * t[i] }",
                                "y[i] = w[i]; repeat 2 { t[i] = 0; fixpoint t tol 1e-14 { t[i] = 0.2 * sin(t[i] * "
                                "x[i]) + y[i] }; y[i] = t[i]^2 }",
                                NULL});
#undef START
}

static const char *pick(uint64_t *state, const char *const *choices, int count)
{
    return choices[random_between(state, 0, count - 1)];
}

/* Smooth and bounded, so that differences are accurate however the statements are chained. */
static const char *random_statements(arena *a, uint64_t state)
{
    static const char *const arrays[] = {"y", "p", "q", "x", "w"};
    static const char *const subscripts[] = {"i", "j", "2-i", "1", "0", "i+j-1", "2*j-1", "i+1"};
    static const char *const signs[] = {"=", "=", "+=", "-="};
    static const char *const bodies[] = {"%s * %s", "sin(%s) - %s", "tanh(%s + %s)", "%s / (2 + cos(%s))", "%s + %s"};
    text t = {.arena = a};
    text_add(&t, "array x[3] pad 0; array w[3] pad 1; array p[3] pad 0; array q[3] pad -1; array y[3] pad 0; "
                 "p[i] = x[i]; q[i] = w[i]; y[i] = p[i] * q[i]");
    for (int64_t count = random_between(&state, 1, 6); count > 0; count--) {
        const char *parts[3];
        for (int k = 0; k < 3; k++) {
            const char *name = pick(&state, arrays, k ? 5 : 3);
            parts[k] = arena_format(a, "%s[%s]", name, pick(&state, subscripts, 8));
        }
        const char *body = arena_format(a, pick(&state, bodies, 5), parts[1], parts[2]);
        text_add(&t, "; %s %s sum(k%s%s: 0.1 * (%s))", parts[0], pick(&state, signs, 4),
                 strchr(parts[0], 'i') ? "" : ", i", strchr(parts[0], 'j') ? "" : ", j", body);
    }
    text_add(&t, "; y[i] += p[i] * q[2-i]");
    return text_string(&t);
}

Test(differences, of_random_programs)
{
    seed_range seeds = support_seeds(40);
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        arena a = {0};
        const char *statements = random_statements(&a, seed);
        expect_true_derivatives(statements, seed);
        const char *inner = seed % 2 ? "f = sin(y[i]); y = grad(f, x)" : "y = jvp(y, x, q)";
        expect_true_derivatives(arena_format(&a, "%s; %s", statements, inner), seed);
        arena_free(&a);
    }
}
