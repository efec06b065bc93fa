/* A complex matrix stands in a call as the real one with a block [x -y; y x] for each element x + iy. Sums, products,
 * inverses and the factors of qr all have that form again, and a conjugate transpose is its transpose. So the rules of
 * real derivatives hold for it, and exec/runtime_matrix.h hands its even columns to LAPACK's complex routines. */
#include "loopnest/call.h"
#include "opt/complex/pair.h"

static call_operand operand_of(arena *a, reference r)
{
    int *loops = ARENA_NEW(a, int, r.value->array->rank);
    for (int axis = 0; axis < r.value->array->rank; axis++)
        loops[axis] = affine_lone_loop(&r.subscripts[axis]);
    return (call_operand){r.value, loops};
}

static loop_order axes_of(const call_operand *operand)
{
    loop_order axes = {0};
    for (int axis = 0; axis < operand->value->array->rank; axis++)
        loop_order_add(&axes, LOOP_BIT(operand->loops[axis]), NULL);
    return axes;
}

/* To the value that stands for the operand's. The last subscript of a complex one is `part`. */
static reference reference_of(splitter *s, const call_operand *operand, const value *v, affine part)
{
    affine *subscripts = ARENA_NEW(s->arena, affine, v->array->rank);
    for (int axis = 0; axis < v->array->rank; axis++)
        subscripts[axis] = axis < operand->value->array->rank ? affine_of_loop(operand->loops[axis]) : part;
    return (reference){v, subscripts};
}

/* The rows of a block are the loop `other`, and its columns `part`. It is made once, in the block that makes the
 * matrix, so that all solves can share one factorization. */
static call_operand embedded_matrix(splitter *s, const call *c, const value *matrix)
{
    const call_operand *given = &c->arguments[0];
    struct {
        int id, rows_end;
    } key = {matrix->id, 0};
    for (int axis = 0; axis < given->value->array->rank; axis++)
        key.rows_end = c->rows & LOOP_BIT(given->loops[axis]) ? axis + 1 : key.rows_end;

    loop_order axes = {0};
    for (int axis = 0; axis <= given->value->array->rank; axis++) {
        loop_order_add(&axes, axis == key.rows_end ? LOOP_BIT(s->other) : 0, NULL);
        loop_order_add(&axes, LOOP_BIT(axis < given->value->array->rank ? given->loops[axis] : s->part), NULL);
    }

    void **known = table_slot(&s->embeddings, &key, sizeof key);
    if (!*known) {
        const int depth = s->builder.depth;
        const pair row = pair_conjugate(s->arena, splitter_read(s, reference_of(s, given, matrix, (affine){0})));
        const char *name = s->name;
        const dtype type = s->type;
        s->builder.depth = timeline_depth(&s->timeline, given->value);
        s->name = matrix->array->name;
        s->type = matrix->array->type;
        *known = (void *)splitter_expanded(s, &axes, row, pair_times_i(s->arena, row), "blocks").value;
        s->builder.depth = depth;
        s->name = name;
        s->type = type;
    }
    return (call_operand){*known, ARENA_COPY(s->arena, axes.loops, axes.count)};
}

static call *copy_of(splitter *s, const call *c)
{
    call *made = ARENA_COPY(s->arena, c, 1);
    made->results = ARENA_COPY(s->arena, c->results, c->result_count);
    made->arguments = ARENA_COPY(s->arena, c->arguments, c->argument_count);
    for (int k = 0; k < c->argument_count; k++)
        made->arguments[k].value = splitter_value(s, c->arguments[k].value);
    for (int k = 0; k < c->result_count; k++)
        made->results[k].value = splitter_value(s, c->results[k].value);
    return made;
}

static void embed(splitter *s, const call *c, call *made)
{
    made->arguments[0] = embedded_matrix(s, c, made->arguments[0].value);
    made->loop_count += 2;
    made->loops[s->part] = s->draft->loops[s->part];
    made->loops[s->other] = s->draft->loops[s->other];
    made->rows |= LOOP_BIT(s->other);
    made->columns |= LOOP_BIT(s->part);
}

static void write_result(splitter *s, const call_operand *old, pair z)
{
    const value *result = splitter_value(s, old->value);
    affine *subscripts = reference_of(s, old, result, (affine){0}).subscripts;
    sink to = {.left = {NULL, subscripts}, .array = result->array};
    splitter_write(s, &to, z, 0);
    splitter_finish(s, result);
}

/* With a real matrix, the parts are just two more right sides. */
static void split_solve(splitter *s, const call *c, call *made)
{
    const bool is_complex = made->arguments[0].value->array->has_pairs;
    const value *right = splitter_widened(s, made->arguments[1].value, c->at);
    if (is_complex) {
        embed(s, c, made);
    } else {
        made->loops[made->loop_count++] = s->draft->loops[s->part];
        made->extra |= LOOP_BIT(s->part);
    }

    const affine row = affine_of_loop(is_complex ? s->other : s->part), column = affine_of_loop(s->part);
    made->arguments[1] = operand_of(s->arena, reference_of(s, &c->arguments[1], right, row));
    made->results[0] = operand_of(s->arena, reference_of(s, c->results, made->results[0].value, column));
    builder_add(&s->builder, statement_of_call(made));
}

static void split_inverse(splitter *s, const call *c, const value *matrix)
{
    const value *blocks = embedded_matrix(s, c, matrix).value;
    if (s->failed)
        return;
    loop_order axes = {0};
    loop_order_add(&axes, c->columns | LOOP_BIT(s->part), NULL);
    const int part_axis = axes.count - 1;
    loop_order_add(&axes, c->rows | LOOP_BIT(s->other), NULL);
    const sink room = splitter_temporary(s, &axes, false, "blocks");
    const value *inverse = builder_new_value(&s->builder, room.array);
    call *made = call_inverse(s->arena, inverse, blocks, c->at);
    made->name = c->name;
    builder_add(&s->builder, statement_of_call(made));

    /* The first column of each block. */
    affine *subscripts = room.left.subscripts;
    subscripts[axes.count - 1] = (affine){0};
    subscripts[part_axis] = affine_of_loop(s->part);
    const expr *both = draft_read(s->arena, s->draft, inverse, subscripts);
    write_result(s, c->results, (pair){.is_complex = true, .both = both});
}

/* The real call has each value twice, with the vectors v and i v. Both are read, so that their adjoints are alike. */
static pair mean_of_twins(splitter *s, const call *c, const call_operand *made)
{
    arena *a = s->arena;
    const array *of = made->value->array;
    pair twins[2];
    for (int k = 0; k < 2; k++) {
        affine *subscripts = ARENA_NEW(a, affine, of->rank);
        for (int axis = 0; axis < of->rank - of->has_pairs; axis++) {
            const bool is_extra = c->extra == LOOP_BIT(made->loops[axis]);
            subscripts[axis].coefficient[made->loops[axis]] = is_extra ? 2 : 1;
            subscripts[axis].constant = is_extra ? k : 0;
        }
        twins[k] =
            pair_multiply(a, pair_of_real(expr_number(a, 0.5)), splitter_read(s, (reference){made->value, subscripts}));
    }
    return of->has_pairs ? pair_subtract(a, twins[0], pair_times_i(a, twins[1])) : pair_add(a, twins[0], twins[1]);
}

static pair reduced(splitter *s, reduction reduce, pair z, loop_set open, loop_set loops, const char *tag)
{
    const loop_order axes = loop_order_of(open);
    sink to = splitter_temporary(s, &axes, z.is_complex, tag);
    to.reduce = reduce;
    splitter_write(s, &to, z, loops);
    return s->failed ? z : splitter_read(s, to.left);
}

/* Of each vector, the entry of largest magnitude; the first, of those that only rounding tells apart. LAPACK leaves a
 * vector's phase open. These statements fix it, so derivatives pass through that choice too. */
static pair leading_entries(splitter *s, const call *c, pair vectors)
{
    arena *a = s->arena;
    const loop_set open = c->batch | c->extra, loops = open | c->rows;
    const expr *size = pair_squared_size(a, vectors);
    const expr *largest = reduced(s, REDUCE_MAX, pair_of_real(size), open, loops, "largest").re;
    const double share = s->type == DTYPE_F32 ? 1 - 0x1p-20 : 1 - 2e-12;
    const expr *is_less =
        expr_binary(a, EXPR_LESS, size, expr_binary(a, EXPR_MULTIPLY, expr_number(a, share), largest));

    affine row = {0};
    for (loop_set rows = c->rows; rows; rows &= rows - 1)
        row.coefficient[__builtin_ctz(rows)] = call_extent(c, rows & (rows - 1));
    const expr *place = expr_index(a, &row), *count = expr_number(a, (double)call_extent(c, c->rows));
    const expr *candidate = expr_binary(a, EXPR_ADD, place, expr_binary(a, EXPR_WHEN, is_less, count));

    const dtype type = s->type;
    s->type = DTYPE_F64;
    const expr *first = reduced(s, REDUCE_MIN, pair_of_real(candidate), open, loops, "first").re;
    s->type = type;
    const pair entry = pair_each(a, EXPR_WHEN, vectors, expr_binary(a, EXPR_EQUAL, place, first), true);
    return reduced(s, REDUCE_SUM, entry, open, loops, "leading");
}

static void split_factorization(splitter *s, const call *c, call *made)
{
    arena *a = s->arena;
    const int extra = __builtin_ctz(c->extra);
    embed(s, c, made);
    made->is_complex = true;
    s->draft->loops[extra].extent = made->loops[extra].extent *= 2;
    for (int k = 0; k < c->result_count; k++) {
        const bool is_left = k == (c->kind == CALL_EIGH), is_values = c->kind != CALL_QR && k == (c->kind == CALL_SVD);
        const loop_order axes = axes_of(&c->results[k]);
        const value *twins = builder_new_value(&s->builder, splitter_temporary(s, &axes, !is_values, "twins").array);
        made->results[k] =
            operand_of(a, reference_of(s, &c->results[k], twins, affine_of_loop(is_left ? s->other : s->part)));
    }
    s->draft->loops[extra] = c->loops[extra];
    builder_add(&s->builder, statement_of_call(made));

    const int left = c->kind == CALL_EIGH, last = c->result_count - 1;
    const pair vectors = mean_of_twins(s, c, &made->results[left]);
    const pair right = pair_conjugate(a, mean_of_twins(s, c, &made->results[last]));
    if (c->kind == CALL_QR) {
        write_result(s, &c->results[left], vectors);
        write_result(s, &c->results[last], right);
        return;
    }

    const pair leading = leading_entries(s, c, vectors);
    const expr *size = expr_unary(a, EXPR_SQRT, pair_squared_size(a, leading));
    write_result(s, &c->results[!left], mean_of_twins(s, c, &made->results[!left]));
    write_result(s, &c->results[left],
                 pair_each(a, EXPR_DIVIDE, pair_multiply(a, vectors, pair_conjugate(a, leading)), size, false));
    if (c->kind == CALL_SVD)
        write_result(s, &c->results[last], pair_each(a, EXPR_DIVIDE, pair_multiply(a, right, leading), size, false));
}

static void split_real_call(splitter *s, const call *c, call *made)
{
    for (int k = 0; k < c->result_count; k++)
        made->results[k].value = splitter_real_twin(s, made->results[k].value);
    builder_add(&s->builder, statement_of_call(made));
    for (int k = 0; k < c->result_count; k++)
        splitter_deliver(s, splitter_value(s, c->results[k].value), made->results[k].value, c->at);
}

void split_call(splitter *s, const call *c)
{
    call *made = copy_of(s, c);
    if (!made->arguments[0].value->array->has_pairs &&
        !made->arguments[c->argument_count - 1].value->array->has_pairs) {
        split_real_call(s, c, made);
        return;
    }

    nest draft = {.at = c->at, .loop_count = c->loop_count, .reference_count = 1};
    draft.references = &(reference){0};
    for (int l = 0; l < c->loop_count; l++)
        draft.loops[l] = c->loops[l];
    if (!splitter_start(s, &draft, c->name))
        return;
    s->type = call_compute_type(made);

    if (c->kind == CALL_SOLVE)
        split_solve(s, c, made);
    else if (c->kind == CALL_INVERSE)
        split_inverse(s, c, made->arguments[0].value);
    else
        split_factorization(s, c, made);
}
