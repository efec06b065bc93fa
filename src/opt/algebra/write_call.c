#include "opt/algebra/writer.h"

#include "loopnest/draft.h"

#include <float.h>

/* The reciprocal condition number below which `solve` calls a matrix singular, whatever its type. */
static const double SINGULAR_BELOW = DBL_EPSILON / 2;

static call_operand operand_of(writer *w, const storage *s, const uint8_t *indices)
{
    int *loops = ARENA_NEW(w->kept, int, s->value->array->rank);
    for (int axis = 0; axis < s->value->array->rank; axis++)
        loops[s->place[axis]] = indices[axis];
    return (call_operand){s->value, loops};
}

/* A copy with 0 for the eigenvalues that are too small beside the largest, so that the solve reports them as singular.
 */
static const value *without_noise(writer *w, const tensor *inverse, const value *spectrum)
{
    arena *a = w->kept;
    const array *of = spectrum->array;
    nest *draft = draft_over_array(a, spectrum);
    affine *whole = draft->references[0].subscripts;
    draft->at = inverse->at;
    writer_name_loops(w, inverse->level, ARENA_COPY(a, draft->loops, of->rank), of->rank, draft->loops);
    const value *largest = writer_new_array(w, "largest", 0, NULL, of->type);
    const value *cleaned = writer_new_array(w, of->name, of->rank, draft->loops, of->type);
    const expr *own = draft_read(a, draft, spectrum, whole), *size = expr_unary(a, EXPR_ABS, own);
    nest *measure = draft_finish(a, draft, (reference){largest, whole}, size, 0, NULL);
    measure->reduce = REDUCE_MAX;
    const expr *noise =
        expr_binary(a, EXPR_MULTIPLY, expr_number(a, SINGULAR_BELOW), draft_read(a, draft, largest, whole));
    const expr *kept = expr_binary(a, EXPR_MULTIPLY, own, expr_binary(a, EXPR_GREATER_EQUAL, size, noise));
    nest *clean = draft_finish(a, draft, (reference){cleaned, whole}, kept, 0, NULL);
    writer_add(w, inverse->level, (statement){.kind = STATEMENT_NEST, .nest = measure});
    writer_add(w, inverse->level, (statement){.kind = STATEMENT_NEST, .nest = clean});
    return cleaned;
}

static call *start_call(writer *w, const tensor *product, const factor *inverse, const storage *result)
{
    const term *step = product->recipe->steps.terms;
    const tensor *t = inverse->tensor;
    call *c = ARENA_NEW(w->kept, call, 1);
    *c = (call){.kind = CALL_SOLVE, .name = t->name, .at = t->at, .result_count = 1, .argument_count = 2};
    c->loop_count = step->index_count;
    writer_name_loops(w, product->level, step->indices, step->index_count, c->loops);
    c->rows = (loop_set)factor_indices_on(inverse, t->inverse.sides[0]);
    c->columns = (loop_set)factor_indices_on(inverse, t->inverse.sides[1]);
    c->batch = (loop_set)factor_indices(inverse) & ~c->rows & ~c->columns;
    c->results = ARENA_NEW(w->kept, call_operand, 1);
    c->results[0] = operand_of(w, result, step->axis);
    c->arguments = ARENA_NEW(w->kept, call_operand, 2);
    c->arguments[0] = operand_of(w, writer_stored(w, t->inverse.matrix), inverse->index);
    if (t->inverse.is_spectrum)
        c->arguments[0].value = without_noise(w, t, c->arguments[0].value);
    return c;
}

/* Whether the operand has the first loops and then the second, each in their own order. */
static bool is_in_order(const call_operand *operand, loop_set first, loop_set second)
{
    int axis = 0;
    bool in_order = true;
    FOR_EACH_BIT (l, first)
        in_order &= operand->loops[axis++] == (int)l;
    FOR_EACH_BIT (l, second)
        in_order &= operand->loops[axis++] == (int)l;
    return in_order;
}

/* Makes the call solve for an identity, with a new loop in the place of each row loop of its result. */
static void solve_for_identity(writer *w, const tensor *product, call *c)
{
    loop loops[NEST_MAX_LOOPS], axes[ARRAY_MAX_RANK];
    int *right = ARENA_NEW(w->kept, int, ARRAY_MAX_RANK), copies[NEST_MAX_LOOPS] = {0}, rank = 0;
    for (int l = 0; l < c->loop_count; l++)
        loops[l] = c->loops[l];
    FOR_EACH_BIT (l, c->batch | c->rows)
        right[rank++] = (int)l;
    FOR_EACH_BIT (l, c->rows) {
        loops[c->loop_count] = loops[l];
        c->extra |= LOOP_BIT(c->loop_count);
        right[rank++] = copies[l] = c->loop_count++;
    }
    writer_name_loops(w, product->level, loops, c->loop_count, c->loops);
    for (int axis = 0; axis < rank; axis++)
        axes[axis] = c->loops[right[axis]];
    c->arguments[1] = (call_operand){writer_new_array(w, "identity", rank, axes, product->type), right};
    int *result = (int *)c->results[0].loops;
    for (int axis = 0; axis < product->rank; axis++)
        result[axis] = c->rows & LOOP_BIT(result[axis]) ? copies[result[axis]] : result[axis];

    nest draft = {.at = c->at, .loop_count = c->loop_count};
    reference left = {c->arguments[1].value, ARENA_NEW(w->kept, affine, rank)};
    for (int l = 0; l < c->loop_count; l++)
        draft.loops[l] = c->loops[l];
    for (int axis = 0; axis < rank; axis++)
        left.subscripts[axis] = affine_of_loop(right[axis]);
    FOR_EACH_BIT (l, c->rows)
        for (int axis = 0; axis < rank; axis++)
            if (right[axis] == copies[l])
                left.subscripts[axis] = affine_of_loop((int)l);
    nest *diagonal = draft_finish(w->kept, &draft, left, expr_number(w->kept, 1), 0, NULL);
    writer_add(w, product->level, (statement){.kind = STATEMENT_NEST, .nest = diagonal});
}

void write_call(writer *w, const tensor *product, const storage *result)
{
    const term *step = product->recipe->steps.terms;
    call *c = start_call(w, product, &step->factors[0], result);
    if (step->factor_count == 2) {
        c->arguments[1] = operand_of(w, writer_stored(w, step->factors[1].tensor), step->factors[1].index);
        c->extra = (loop_set)(first_bits(c->loop_count) & ~factor_indices(&step->factors[0]));
        if (c->rows & term_axis_indices(step)) { /* the transposed system */
            const loop_set rows = c->columns;
            c->columns = c->rows;
            c->rows = rows;
        }
    } else if (!c->batch && __builtin_popcount(c->rows) == __builtin_popcount(c->columns) &&
               is_in_order(&c->arguments[0], c->rows, c->columns) && is_in_order(&c->results[0], c->columns, c->rows)) {
        c->kind = CALL_INVERSE;
        c->argument_count = 1;
    } else {
        solve_for_identity(w, product, c);
    }
    writer_add(w, product->level, (statement){.kind = STATEMENT_CALL, .call = c});
}

static call_operand new_result(writer *w, const tensor *t, const uint8_t *loops)
{
    return operand_of(w, writer_place(w, t, writer_new_array(w, t->name, t->rank, t->axes, t->type)), loops);
}

void write_eigh(writer *w, const tensor *maker)
{
    const factor *matrix = &maker->eigh.matrix;
    const int half = matrix->tensor->rank / 2, extra = 2 * half;
    loop loops[NEST_MAX_LOOPS];
    uint8_t vector_loops[ARRAY_MAX_RANK];
    for (int axis = 0; axis < extra; axis++) {
        loops[matrix->index[axis]] = matrix->tensor->axes[axis];
        vector_loops[axis] = (uint8_t)axis;
    }
    loops[extra] = maker->eigh.values->axes[0];
    vector_loops[half] = (uint8_t)extra;
    call *c = ARENA_NEW(w->kept, call, 1);
    *c = (call){CALL_EIGH, maker->name, maker->at, .result_count = 2, .argument_count = 1, .loop_count = extra + 1};
    writer_name_loops(w, maker->level, loops, c->loop_count, c->loops);
    c->rows = (loop_set)first_bits(half);
    c->columns = c->rows << half;
    c->extra = LOOP_BIT(extra);
    c->arguments = ARENA_NEW(w->kept, call_operand, 1);
    c->arguments[0] = operand_of(w, writer_stored(w, matrix->tensor), matrix->index);
    c->results = ARENA_NEW(w->kept, call_operand, 2);
    c->results[0] = new_result(w, maker->eigh.values, &vector_loops[half]);
    c->results[1] = new_result(w, maker->eigh.vectors, vector_loops);
    writer_add(w, maker->level, (statement){.kind = STATEMENT_CALL, .call = c});
}
