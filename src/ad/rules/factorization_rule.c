/* Each factorization's differential is a program that is linear in D, the change of the matrix (Giles, An extended
 * collection of matrix derivative results, 2008; Townsend, Differentiating the singular value decomposition, 2016). A
 * sweep over that program gives the tangent or the adjoint; its own results are never needed. */
#include "ad/rules/factorization_rule.h"

#include "ad/algebra.h"
#include "ad/rules/factorization_check.h"
#include "ad/sweep.h"
#include "base/integer.h"
#include "loopnest/draft.h"

/* X0, X1 and X2 are the factors with all their vectors, and Y0, Y1 and Y2 the changes of the results. Nothing is
 * squared or inverted that has the matrix's scale, so the slopes stay in range if the entries are.
 *
 * First, which of the values E cannot be told from 0 or from each other; see factorization_check.c. */
#define SPACING                                                                                                        \
    "array turn[n,a,m] pad 0; largest[n] = 0; largest[n] max= abs(E[n,a]); small[n,a] = (abs(E[n,a]) <= noise * "      \
    "largest[n])\n"                                                                                                    \
    "near[n,a,m] = (abs(E[n,m] - E[n,a]) <= half * abs(E[n,m]) + noise * largest[n])\n"                                \
    "close[n,a,m] = near[n,a,m] * (abs(E[n,m] - E[n,a]) <= resolution * largest[n])\n"                                 \
    "apart[n,a,m] = (close[n,a,m] == 0); gap[n,a,m] = apart[n,a,m] * (E[n,m] - E[n,a]) + close[n,a,m]\n"

static const char EIGH[] = "array D[n,i,j]; array X0[n,a]; array X1[n,i,a]; E[n,a] = X0[n,a]\n" SPACING
                           "T[n,i,m] = 0.5 * (D[n,i,j] + D[n,j,i]) * X1[n,j,m]\n"
                           "Y0[n,m] = X1[n,i,m] * T[n,i,m]\n"
                           "P[n,a,m] = X1[n,i,a] * T[n,i,m]; turn[n,a,m] = apart[n,a,m] * P[n,a,m] / gap[n,a,m]\n"
                           "Y1[n,i,m] = X1[n,i,a] * turn[n,a,m]\n";

/* The two sides `turn` together, and `twist` against each other. */
static const char SVD[] =
    "array D[n,i,j]; array X0[n,i,a]; array X1[n,a]; array X2[n,a,j]; E[n,a] = X1[n,a]\n" SPACING
    "DV[n,i,m] = D[n,i,j] * X2[n,m,j]; UD[n,m,j] = X0[n,i,m] * D[n,i,j]\n"
    "Y1[n,m] = X0[n,i,m] * DV[n,i,m]\n"
    "P[n,a,m] = X0[n,i,a] * DV[n,i,m]; Q[n,a,m] = UD[n,m,j] * X2[n,a,j]\n"
    "mean[n,a,m] = 0.5 * E[n,m] + 0.5 * E[n,a] + small[n,m] * small[n,a]; divisor[n,m] = E[n,m] + small[n,m]\n"
    "turn[n,a,m] = 0.5 * apart[n,a,m] * (P[n,a,m] + Q[n,a,m]) / gap[n,a,m]\n"
    "twist[n,a,m] = 0.25 * (value(a) != value(m)) * (P[n,a,m] - Q[n,a,m]) / mean[n,a,m]\n"
    "left[n,a,m] = turn[n,a,m] + twist[n,a,m] - tall * P[n,a,m] / divisor[n,m]\n"
    "right[n,a,m] = turn[n,a,m] - twist[n,a,m] - wide * Q[n,a,m] / divisor[n,m]\n"
    "Y0[n,i,m] = X0[n,i,a] * left[n,a,m] + tall * DV[n,i,m] / divisor[n,m]\n"
    "Y2[n,m,j] = right[n,a,m] * X2[n,a,j] + wide * UD[n,m,j] / divisor[n,m]\n";

/* Q depends on the first columns alone, and R is Q' A. */
static const char QR[] = "array D[n,i,j]; array X0[n,i,m]; array X1[n,m,j]; array A[n,i,j]\n"
                         "square[n,m,k] = passed * X1[n,m,k]; first[n,i,k] = D[n,i,k]\n"
                         "C[n,i,m] = solve(square[n,m,k], first[n,i,k])\n"
                         "P[n,k,m] = X0[n,i,k] * C[n,i,m]\n"
                         "upper[n,k,m] = (value(k) <= value(m)) * P[n,k,m] + (value(k) < value(m)) * P[n,m,k]\n"
                         "Y0[n,i,m] = C[n,i,m] - X0[n,i,k] * upper[n,k,m]\n"
                         "whole[n,m,j] = X0[n,i,m] * D[n,i,j] + Y0[n,i,m] * A[n,i,j]\n"
                         "Y1[n,m,j] = (value(m) <= value(j)) * whole[n,m,j]\n";

bool call_factorizes(const call *c)
{
    return c->kind == CALL_EIGH || c->kind == CALL_SVD || c->kind == CALL_QR;
}

/* Copies between an operand and its form in the differential, which has one axis for each set of loops. The matrix is
 * operand -1. */
static bool add_reshape(expansion *x, const call *c, int k, const value *own, const value *flat, bool flattens)
{
    const loop_set sides[][3][2] = {[CALL_EIGH] = {{c->extra}, {c->rows, c->extra}},
                                    [CALL_SVD] = {{c->rows, c->extra}, {c->extra}, {c->extra, c->columns}},
                                    [CALL_QR] = {{c->rows, c->extra}, {c->extra, c->columns}}};
    const loop_set sets[] = {c->batch, k < 0 ? c->rows : sides[c->kind][k][0],
                             k < 0 ? c->columns : sides[c->kind][k][1]};
    const int *loops = (k < 0 ? c->arguments : &c->results[k])->loops;
    nest *draft = draft_over_array(x->arena, own);
    reference whole = draft->references[0], folded = {flat, ARENA_NEW(x->arena, affine, 3)};
    for (int axis = 0; axis < own->array->rank; axis++) {
        const loop_set bit = LOOP_BIT(loops[axis]);
        const int set = sets[0] & bit ? 0 : sets[1] & bit ? 1 : 2;
        folded.subscripts[set].coefficient[axis] = call_extent(c, sets[set] & ~(bit | (bit - 1)));
    }
    const reference from = flattens ? whole : folded;
    return expansion_emit(x, draft, flattens ? folded : whole, draft_read(x->arena, draft, from.value, from.subscripts),
                          0, NULL);
}

/* The kept vectors turn towards the others too, so a call that drops some is made again with all. */
static const call *with_all_vectors(expansion *x, const call *c)
{
    const int64_t all = min64(call_extent(c, c->rows), call_extent(c, c->columns));
    const int extra = __builtin_ctz(c->extra);
    if (c->kind == CALL_QR || c->loops[extra].extent == all)
        return c;
    call *full = ARENA_COPY(x->arena, c, 1);
    full->loops[extra].extent = all;
    full->results = ARENA_COPY(x->arena, c->results, c->result_count);
    for (call_operand *result = full->results; result < full->results + full->result_count; result++) {
        array model = *result->value->array;
        int64_t *shape = ARENA_NEW(x->arena, int64_t, model.rank);
        for (int axis = 0; axis < model.rank; axis++)
            shape[axis] = full->loops[result->loops[axis]].extent;
        model.shape = shape;
        result->value =
            expansion_new_value(x, expansion_new_array(x, &model, arena_format(x->arena, "%s_all", model.name)));
        x->facts[result->value->id]->is_factorized_again = true;
    }
    expansion_add_call(x, full);
    return full;
}

/* Binds the matrix, or its factors, to those of the differential's inputs whose names start with this letter. */
static bool bind_inputs(factorization_text *t, const program *differential, const call *c, char letter)
{
    for (const program_input *input = differential->inputs; input < differential->inputs + differential->input_count;
         input++) {
        const array *model = input->value->array;
        if (model->name[0] != letter)
            continue;
        const int k = letter == 'X' ? model->name[1] - '0' : -1;
        const value *own = (k < 0 ? c->arguments : &c->results[k])->value;
        if (!add_reshape(t->expansion, c, k, own, factorization_text_new(t, model), true))
            return false;
    }
    return true;
}

/* Makes the sensitivity of `v` wait for a test. */
static bool multiply_by(const sweep *inner, const value *passed, const value *v, sensitivity *d)
{
    expansion *x = inner->expansion;
    const value *product = sensitivity_new_value(inner, v->array, "tested");
    nest *draft = product ? sensitivity_draft_over(inner, v) : NULL;
    if (!draft)
        return false;
    const reference whole = draft->references[0];
    const expr *body = algebra_multiply(x->arena, draft_read(x->arena, draft, passed, whole.subscripts),
                                        sensitivity_read(inner, d, draft, whole));
    *d = (sensitivity){.stored = product};
    return expansion_emit(x, draft, sensitivity_reference(inner, draft, product, whole), body, 0, NULL);
}

static bool has_vectors(const call *c, int result)
{
    return c->kind != CALL_QR && result != factorization_values(c);
}

static bool sweep_forward(factorization_text *t, const sweep *s, const sweep *inner, const value *const *changes,
                          shares *found)
{
    const call *c = t->call;
    sweep_seed(inner, c->arguments[0].value, sweep_known(s, c->arguments[0].value));
    const value *passed = NULL;
    for (int k = 0; k < c->result_count; k++) {
        const sensitivity *made = sweep_find(inner, changes[k], NULL);
        if (!made)
            return false;
        sensitivity d = *made;
        if (has_vectors(c, k)) {
            passed = passed ? passed : factorization_check_vectors(t, s, inner);
            if (!passed || !multiply_by(inner, passed, c->results[k].value, &d))
                return false;
        }
        shares_add(s->expansion->arena, found, c->results[k].value, d);
    }
    return true;
}

static bool sweep_back(factorization_text *t, const sweep *s, const sweep *inner, const value *const *changes,
                       shares *found)
{
    const call *c = t->call;
    const value *matrix = c->arguments[0].value;
    bool uses_vectors = false;
    for (int k = 0; k < c->result_count; k++) {
        const sensitivity adjoint = sweep_known(s, c->results[k].value);
        uses_vectors |= has_vectors(c, k) && !sensitivity_is_zero(&adjoint);
        sweep_seed(inner, changes[k], adjoint);
    }

    const sensitivity *made = sweep_find(inner, matrix, NULL);
    if (!made)
        return false;
    sensitivity d = *made;
    if (uses_vectors) {
        const value *passed = factorization_check_vectors(t, s, inner);
        if (!passed || !multiply_by(inner, passed, matrix, &d))
            return false;
    }
    shares_add(s->expansion->arena, found, matrix, d);
    return true;
}

bool factorization_differentiate(const sweep *s, const call *c, shares *found)
{
    expansion *x = s->expansion;
    if (!call_extent(c, c->batch | c->rows | c->columns | c->extra))
        return true;
    static const char *const differentials[] = {[CALL_EIGH] = EIGH, [CALL_SVD] = SVD, [CALL_QR] = QR};
    factorization_text t = {x, c, {.arena = x->arena}};
    const char *source = arena_format(x->arena, "%s%s", factorization_resolution(s, c), differentials[c->kind]);
    const program *differential = factorization_text_parse(&t, source);
    if (!differential || !bind_inputs(&t, differential, with_all_vectors(x, c), 'X') ||
        !bind_inputs(&t, differential, c, 'A'))
        return false;
    if (c->kind == CALL_QR) {
        const value *passed = factorization_check_columns(&t);
        if (!passed)
            return false;
        factorization_text_bind(&t, "passed", passed);
    }

    const int first = x->made.count;
    if (!bind_inputs(&t, differential, c, 'D'))
        return false;
    factorization_text_add(&t, differential);
    const value **changes = ARENA_NEW(x->arena, const value *, c->result_count);
    for (int k = 0; k < c->result_count; k++) {
        const array *of = c->results[k].value->array;
        changes[k] = expansion_new_value(x, expansion_new_array(x, of, of->name));
        if (!add_reshape(x, c, k, changes[k], factorization_text_find(&t, arena_format(x->arena, "Y%d", k)), false))
            return false;
    }

    const sweep inner = sweep_of_pass(s, s->forward, first);
    return (s->forward ? sweep_forward : sweep_back)(&t, s, &inner, changes, found);
}
