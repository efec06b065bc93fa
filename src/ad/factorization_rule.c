/* Each factorization's differential is a program that is linear in D, the change of the matrix (Giles, An extended
 * collection of matrix derivative results, 2008; Townsend, Differentiating the singular value decomposition, 2016). A
 * sweep over that program gives the tangent or the adjoint; its own results are never needed. */
#include "ad/factorization_rule.h"

#include "ad/pass.h"
#include "base/integer.h"
#include "loopnest/draft.h"
#include "loopnest/parse.h"

#include <inttypes.h>
#include <string.h>

/* n is the batch; i and j are the rows and columns; a numbers all vectors, and m and k those that are kept. X0, X1 and
 * X2 are the factors with all their vectors, and Y0, Y1 and Y2 the changes of the results. */
static const char EIGH[] = "array X0[n,a]; array X1[n,i,a]\n"
                           "T[n,i,m] = 0.5 * (D[n,i,j] + D[n,j,i]) * X1[n,j,m]\n"
                           "Y0[n,m] = X1[n,i,m] * T[n,i,m]\n"
                           "gap[n,a,m] = (value(a) != value(m)) / (X0[n,m] - X0[n,a] + (value(a) == value(m)))\n"
                           "P[n,a,m] = X1[n,i,a] * T[n,i,m]; turn[n,a,m] = gap[n,a,m] * P[n,a,m]\n"
                           "Y1[n,i,m] = X1[n,i,a] * turn[n,a,m]\n"
                           "output Y0, Y1\n";

/* `tall` and `wide` are 1 if the vectors on that side do not span the space. */
static const char SVD[] =
    "array X0[n,i,a]; array X1[n,a]; array X2[n,a,j]\n"
    "DV[n,i,m] = D[n,i,j] * X2[n,m,j]; UD[n,m,j] = X0[n,i,m] * D[n,i,j]\n"
    "Y1[n,m] = X0[n,i,m] * DV[n,i,m]\n"
    "P[n,a,m] = X0[n,i,a] * DV[n,i,m]; Q[n,a,m] = UD[n,m,j] * X2[n,a,j]\n"
    "gap[n,a,m] = (value(a) != value(m)) / ((X1[n,m] - X1[n,a]) * (X1[n,m] + X1[n,a]) + (value(a) == value(m)))\n"
    "over_tall[n,m] = tall / (X1[n,m] + (1 - tall)); over_wide[n,m] = wide / (X1[n,m] + (1 - wide))\n"
    "left[n,a,m] = gap[n,a,m] * (X1[n,m] * P[n,a,m] + X1[n,a] * Q[n,a,m]) - over_tall[n,m] * P[n,a,m]\n"
    "right[n,a,m] = gap[n,a,m] * (X1[n,a] * P[n,a,m] + X1[n,m] * Q[n,a,m]) - over_wide[n,m] * Q[n,a,m]\n"
    "Y0[n,i,m] = X0[n,i,a] * left[n,a,m] + over_tall[n,m] * DV[n,i,m]\n"
    "Y2[n,m,j] = right[n,a,m] * X2[n,a,j] + over_wide[n,m] * UD[n,m,j]\n"
    "output Y0, Y1, Y2\n";

/* Q depends on the first columns alone, and R is Q' A. */
static const char QR[] = "array X0[n,i,m]; array X1[n,m,j]; array A[n,i,j]\n"
                         "square[n,m,k] = X1[n,m,k]; first[n,i,k] = D[n,i,k]\n"
                         "C[n,i,m] = solve(square[n,m,k], first[n,i,k])\n"
                         "P[n,k,m] = X0[n,i,k] * C[n,i,m]\n"
                         "upper[n,k,m] = (value(k) <= value(m)) * P[n,k,m] + (value(k) < value(m)) * P[n,m,k]\n"
                         "Y0[n,i,m] = C[n,i,m] - X0[n,i,k] * upper[n,k,m]\n"
                         "whole[n,m,j] = X0[n,i,m] * D[n,i,j] + Y0[n,i,m] * A[n,i,j]\n"
                         "Y1[n,m,j] = (value(m) <= value(j)) * whole[n,m,j]\n"
                         "output Y0, Y1\n";

bool call_factorizes(const call *c)
{
    return c->kind == CALL_EIGH || c->kind == CALL_SVD || c->kind == CALL_QR;
}

typedef struct {
    expansion *expansion;
    const call *call;
    table arrays; /* by those of the differential */
} importer;

static const program *differential_of(expansion *x, const call *c)
{
    const int64_t rows = call_extent(c, c->rows), columns = call_extent(c, c->columns);
    const char *source =
        arena_format(x->arena,
                     "size n = %" PRId64 "; size i = %" PRId64 "; size j = %" PRId64 "; size a = %" PRId64
                     "; size m, k = %" PRId64 "; const tall = %d; const wide = %d; array D[n,i,j]\n%s",
                     call_extent(c, c->batch), rows, columns, min64(rows, columns), call_extent(c, c->extra),
                     rows > columns, columns > rows,
                     c->kind == CALL_EIGH  ? EIGH
                     : c->kind == CALL_SVD ? SVD
                                           : QR);
    const bindings given = {.default_type = call_compute_type(c)};
    const program *p = loopnest_parse(x->arena, source, strlen(source), &given, x->diag);
    if (!p)
        diag_set(x->diag, HBLTILE_UNSUPPORTED, x->at, "the %s on line %d is too large to differentiate",
                 call_function_name(c->kind), c->at.line);
    return p;
}

static const value *import_value(void *context, const value *model)
{
    importer *from = context;
    expansion *x = from->expansion;
    void **slot = table_slot(&from->arrays, &model->array, sizeof model->array);
    if (!*slot)
        *slot = (void *)expansion_new_array(
            x, model->array, arena_format(x->arena, "%s_%s", call_function_name(from->call->kind), model->array->name));
    return expansion_new_value(x, *slot);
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
    }
    expansion_add_call(x, full);
    return full;
}

/* Either D, or the inputs that are not. */
static bool bind_inputs(expansion *x, copier *names, const program *differential, const call *full, bool change)
{
    for (const program_input *input = differential->inputs; input < differential->inputs + differential->input_count;
         input++) {
        const char *name = input->value->array->name;
        const int k = name[0] == 'X' ? name[1] - '0' : -1;
        const value *own = (k < 0 ? full->arguments : &full->results[k])->value;
        if ((name[0] == 'D') == change && !add_reshape(x, full, k, own, copier_renew(names, input->value), true))
            return false;
    }
    return true;
}

static void import_statements(expansion *x, copier *names, const block *b)
{
    for (int k = 0; k < b->count; k++) {
        const statement s = copier_statement(names, &b->statements[k]);
        *(s.kind == STATEMENT_NEST ? &s.nest->at : &s.call->at) = x->at;
        if (s.kind == STATEMENT_NEST)
            s.nest->name = s.nest->references[0].value->array->name;
        else
            s.call->name = s.call->results[0].value->array->name;
        expansion_add_statement(x, s);
    }
}

static bool sweep_differential(const sweep *s, const call *c, int first, const value *const *changes, shares *found)
{
    const value *matrix = c->arguments[0].value;
    const sweep inner = sweep_of_pass(s, s->forward, first);
    if (s->forward)
        sweep_seed(&inner, matrix, sweep_known(s, matrix));
    for (int k = 0; !s->forward && k < c->result_count; k++)
        sweep_seed(&inner, changes[k], sweep_known(s, c->results[k].value));
    for (int k = 0; k < (s->forward ? c->result_count : 1); k++) {
        const sensitivity *d = sweep_find(&inner, s->forward ? changes[k] : matrix, NULL);
        if (!d)
            return false;
        shares_add(s->expansion->arena, found, s->forward ? c->results[k].value : matrix, *d);
    }
    return true;
}

bool factorization_differentiate(const sweep *s, const call *c, shares *found)
{
    expansion *x = s->expansion;
    if (!call_extent(c, c->batch | c->rows | c->columns | c->extra))
        return true;
    const program *differential = differential_of(x, c);
    importer from = {x, c, {.arena = x->arena}};
    copier names = {x->arena, {.arena = x->arena}, .new_value = import_value, .context = &from};
    if (!differential || !bind_inputs(x, &names, differential, with_all_vectors(x, c), false))
        return false;
    const int first = x->made.count;
    if (!bind_inputs(x, &names, differential, c, true))
        return false;
    import_statements(x, &names, &differential->body);
    const value **changes = ARENA_NEW(x->arena, const value *, c->result_count);
    for (int k = 0; k < c->result_count; k++) {
        const array *of = c->results[k].value->array;
        changes[k] = expansion_new_value(x, expansion_new_array(x, of, of->name));
        if (!add_reshape(x, c, k, changes[k], copier_image(&names, differential->outputs[k]), false))
            return false;
    }
    return sweep_differential(s, c, first, changes, found);
}
