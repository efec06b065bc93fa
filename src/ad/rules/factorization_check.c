/* Vectors whose values are `close` turn towards each other at a rate of 0 / 0, for which the differential gives 0. That
 * is right in two cases. One is that neither vector is used. The other is that the result depends on the vectors alone,
 * and does not change as the two turn: it is then a function of their span. If it depends on the values too, as
 * U f(w) U' does, the limit is a slope of f that the adjoints do not hold. */
#include "ad/rules/factorization_check.h"

#include "ad/sweep.h"
#include "base/integer.h"
#include "loopnest/draft.h"
#include "loopnest/requirement.h"

#include <inttypes.h>

static const char COLUMNS[] = "array X1[n,m,j]; length[n,m] = abs(X1[n,k,m])\n"
                              "failures = (abs(X1[n,m,m]) <= noise * length[n,m])\n";

/* The vectors from `low` to `high` are read. A singular vector turns at a rate of 1 / 0 if its value is 0, unless it is
 * the only way to complete a basis. A complex call has two `copies` of each value, whose vectors v and i v turn
 * into each other only by a change of phase, on which no result depends. */
static const char PAIRS[] = "array E[n,a]; array small[n,a]; array close[n,a,m]\n"
                            "is_read[m] = (value(m) >= low) * (value(m) <= high)\n"
                            "repeated[n,a,m] = close[n,a,m] * (floor(value(a) / copies) != floor(value(m) / copies))\n"
                            "nullity[n] = small[n,a]\n"
                            "vanishes[n,m] = is_svd * small[n,m] * (nullity[n] + tall + wide > 1)\n";

static const char TANGENT[] = "failures = is_read[m] * repeated[n,a,m] + is_read[m] * vanishes[n,m]\n";

static const char SPAN[] = "array weight[n,m] pad 0\n"
                           "failures = repeated[n,a,m] * (skew[n,a,m] > half * (weight[n,m] + weight[n,a])) + "
                           "vanishes[n,m] * (weight[n,m] > 0)\n";

/* A vector's weight is 0 if it is not used, but also if f(w) is, as log is at 1. So at an exact repeat only a mask,
 * with no weight on the value either, shows that it is not. */
static const char FUNCTION[] = "array E[n,a]; is_used[n,m] = (weight[n,m] > 0); may_be_used[n,m] = is_read[m] * "
                               "((of_values[n,m] > 0) + 1 - is_masked)\n"
                               "failures = repeated[n,a,m] * (is_used[n,m] + may_be_used[n,m] * (E[n,a] == E[n,m]))\n"
                               "failures += vanishes[n,m] * (is_used[n,m] + may_be_used[n,m] * (E[n,m] == 0))\n";

/* In f32 the spectrum of any large matrix has values that are near each other, so nearness alone cannot refuse. The
 * factors are those of double precision, rounded. So a pair's term is off by a rounding of the vectors' adjoints over
 * the gap, and by its own size times a rounding of the values over the gap. Up to 2^16 of that, in roundings of the
 * largest term, is accepted: about what `noise` lets through. */
static const char NEAR[] = "array E[n,a]; array peak[n,m] pad 0; array near[n,a,m]; array gap[n,a,m]\n"
                           "term[n,a,m] = apart[n,a,m] * skew[n,a,m] / abs(gap[n,a,m])\n"
                           "top[n] = 0; top[n] max= term[n,a,m]; top[n] max= of_values[n,m]\n"
                           "error[n,a,m] = (peak[n,m] + peak[n,a] + term[n,a,m] * abs(E[n,m])) / abs(gap[n,a,m])\n"
                           "inexact = near[n,a,m] * apart[n,a,m] * (error[n,a,m] / 65536 > top[n])\n";

int factorization_values(const call *c)
{
    return c->kind == CALL_SVD;
}

static const value *require(factorization_text *t, requirement_kind kind, const char *statements)
{
    if (!factorization_text_run(t, statements))
        return NULL;
    expansion *x = t->expansion;
    const requirement r = {kind, t->call->arguments[0].value->array->name, x->at,
                           factorization_text_find(t, "failures")};
    block test = {0};
    const value *passed = requirement_add(&x->builder, &test, &r);
    for (int k = 0; k < test.count; k++)
        expansion_add_statement(x, test.statements[k]);
    return passed;
}

const value *factorization_check_columns(factorization_text *t)
{
    return require(t, REQUIRE_INDEPENDENT_COLUMNS, COLUMNS);
}

/* How the statements in a sweep use a call's results. */
typedef struct {
    interval vectors; /* outside which none is read */
    bool is_masked;   /* some read is under a `where` or in a nest with a `when` */
} usage;

static void widen(interval *all, interval part)
{
    *all = (interval){min64(all->low, part.low), max64(all->high, part.high)};
}

static usage usage_of(const sweep *s, const call *c)
{
    expansion *x = s->expansion;
    const interval every = {0, call_extent(c, c->extra) - 1};
    usage found = {{every.high, 0}, false};
    for (int k = 0; k < c->result_count; k++) {
        const value *v = c->results[k].value;
        const value_facts *facts = x->facts[v->id];
        const bool has_vectors = k != factorization_values(c);
        int axis = 0;
        while (LOOP_BIT(c->results[k].loops[axis]) != c->extra)
            axis++;
        if (has_vectors && (s->pass || v == s->of)) /* it may be handed on whole */
            widen(&found.vectors, every);

        for (const int *place = facts->readers; place < facts->readers + facts->reader_count && *place <= s->last;
             place++) {
            const statement *reader = &x->made.statements[*place];
            const nest *n = reader->kind == STATEMENT_NEST ? reader->nest : NULL;
            found.is_masked |= n && !n->derived && (n->constraint_count || nest_has_operation(n, EXPR_WHEN));
            if (has_vectors && (!n || n->base == v))
                widen(&found.vectors, every);
            for (int r = 1; has_vectors && n && nest_box_points(n) && r < n->reference_count; r++)
                if (n->references[r].value == v)
                    widen(&found.vectors, affine_range(&n->references[r].subscripts[axis], n));
        }
    }
    x->is_sweep_partial |= s->forward && (found.vectors.low > every.low || found.vectors.high < every.high);
    return found;
}

/* Binds `name` to the magnitudes of an adjoint in the differential, summed over a Jacobian's rows. If `skew`, they are
 * those of its difference from its transpose. */
static bool bind_magnitudes(factorization_text *t, const sweep *inner, const char *name, const char *of, bool skew)
{
    expansion *x = t->expansion;
    const value *v = factorization_text_find(t, of);
    const sensitivity *found = sweep_find(inner, v, NULL);
    nest *draft = found ? sensitivity_draft_over(inner, v) : NULL;
    if (!draft)
        return false;
    sensitivity d = {.stored = found->stored, .uniform = found->uniform};
    const reference whole = draft->references[0];
    const expr *body = sensitivity_read(inner, &d, draft, whole);
    if (skew) {
        const affine swapped[] = {whole.subscripts[0], whole.subscripts[2], whole.subscripts[1]};
        const expr *mirror =
            sensitivity_read_padded(inner, &d, draft, (reference){v, ARENA_COPY(x->arena, swapped, 3)});
        if (!mirror)
            return false;
        body = expr_binary(x->arena, EXPR_SUBTRACT, body, mirror);
    }

    array model = *v->array;
    model.name = name;
    const reference left = {factorization_text_new(t, &model), whole.subscripts};
    return expansion_emit(x, draft, left, expr_unary(x->arena, EXPR_ABS, body), 0, NULL);
}

static bool bind_weights(factorization_text *t, const sweep *inner)
{
    if (t->call->kind == CALL_EIGH)
        return bind_magnitudes(t, inner, "of_left", "Y1", false) &&
               bind_magnitudes(t, inner, "of_values", "Y0", false) &&
               factorization_text_run(t, "array weight[n,m] pad 0; weight[n,m] = of_left[n,i,m]");
    return bind_magnitudes(t, inner, "of_left", "Y0", false) && bind_magnitudes(t, inner, "of_values", "Y1", false) &&
           bind_magnitudes(t, inner, "of_right", "Y2", false) &&
           factorization_text_run(t, "array weight[n,m] pad 0; weight[n,m] = of_left[n,i,m] + of_right[n,m,j]");
}

/* The values may also reach the result unseen: as given ones, or from the call that this one repeats. */
static bool values_count(const sweep *s, const call *c)
{
    const value *values = c->results[factorization_values(c)].value;
    const value_facts *facts = s->expansion->facts[values->id];
    const sensitivity adjoint = sweep_known(s, values);
    return !sensitivity_is_zero(&adjoint) || facts->detached || facts->is_factorized_again;
}

static bool estimates_errors(const sweep *s, const call *c)
{
    return c->kind != CALL_QR && !s->forward && call_compute_type(c) == DTYPE_F32 && values_count(s, c);
}

/* Rounding the matrix can part equal values by a few roundings of the largest. */
const char *factorization_resolution(const sweep *s, const call *c)
{
    return estimates_errors(s, c) ? "const resolution = 1 / 4194304\n" : "const resolution = 1\n";
}

static bool bind_inexact_pairs(factorization_text *t)
{
    const char *left = "array peak[n,m] pad 0; peak[n,m] = 0; peak[n,m] max= of_left[n,i,m]\n";
    const char *right = t->call->kind == CALL_SVD ? "peak[n,m] max= of_right[n,m,j]\n" : "";
    return factorization_text_run(t, arena_format(t->expansion->arena, "%s%s", left, right)) &&
           factorization_text_run(t, NEAR);
}

const value *factorization_check_vectors(factorization_text *t, const sweep *s, const sweep *inner)
{
    const call *c = t->call;
    const usage used = usage_of(s, c);
    const char *test = TANGENT;
    if (!s->forward) {
        if (!bind_weights(t, inner) || !bind_magnitudes(t, inner, "skew", "turn", true))
            return NULL;
        test = values_count(s, c) ? FUNCTION : SPAN;
    }
    if (estimates_errors(s, c)) {
        if (!bind_inexact_pairs(t))
            return NULL;
        test = arena_format(t->expansion->arena, "%sfailures += inexact\n", test);
    }

    const char *consts =
        arena_format(t->expansion->arena,
                     "const low = %" PRId64 "; const high = %" PRId64
                     "; const is_masked = %d; const is_svd = %d; const copies = %d\n",
                     used.vectors.low, used.vectors.high, used.is_masked, c->kind == CALL_SVD, 1 + c->is_complex);
    if (!factorization_text_run(t, arena_format(t->expansion->arena, "%s%s", consts, PAIRS)))
        return NULL;
    return require(t, c->kind == CALL_SVD ? REQUIRE_DISTINCT_SINGULAR_VALUES : REQUIRE_DISTINCT_EIGENVALUES,
                   arena_format(t->expansion->arena, "%s%s", consts, test));
}
