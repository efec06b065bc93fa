/* inverse, solve and the factorizations; and the claim that an array is orthonormal, as their factors are. */
#include "lang/lower/constant.h"
#include "lang/lower/lower.h"
#include "lang/lower/resolve.h"
#include "loopnest/call.h"

#include "base/integer.h"

#include <inttypes.h>

typedef struct {
    scope *scope;
    const clause *clause;
    call *call;
    node first_use[NEST_MAX_LOOPS]; /* in the subscripted form */
} lowering;

/* Arguments first, so that the order of rows and columns is the matrix's. */
static const node *operand_node(const lowering *w, int k)
{
    const clause *c = w->clause;
    return k < c->name_count ? c->names[k] : c->results[k - c->name_count];
}

static call_operand *operand_at(const lowering *w, int k)
{
    call *c = w->call;
    return k < c->argument_count ? &c->arguments[k] : &c->results[k - c->argument_count];
}

/* Until the operand is read or written, its value only says how many axes it has. */
static int *give_axes(const lowering *w, call_operand *operand, int rank)
{
    arena *a = w->scope->arena;
    int *loops = ARENA_NEW(a, int, rank);
    const array *sketch = ARENA_COPY(a, &(array){.rank = rank}, 1);
    *operand = (call_operand){ARENA_COPY(a, &(value){.array = sketch}, 1), loops};
    return loops;
}

static bool refuse_many_loops(const lowering *w)
{
    return DIAG_FAIL(w->scope->diag, HBLTILE_UNSUPPORTED, w->clause->at,
                     "the statement has more indices than the limit of %d", NEST_MAX_LOOPS);
}

static bool read_subscripts(lowering *w, const node *n, call_operand *operand)
{
    scope *s = w->scope;
    if (!scope_adopt_given_shape(s, n))
        return false;
    const array *known = scope_array(s, n->name)->array;
    if (known && known->rank != n->count)
        return SCOPE_FAIL(s, n->at, "'%s' has %d subscripts here, but its shape is %s", known->name, n->count,
                          scope_print_shape(s, known->rank, known->shape));
    int *loops = give_axes(w, operand, n->count);
    loop_set seen = 0;
    for (int axis = 0; axis < n->count; axis++) {
        const node *subscript = n->children[axis];
        index_meaning *index = subscript->kind == NODE_NAME ? scope_index(s, subscript->name) : NULL;
        if (!index || index->kind == DEFINED_CONST || index->fixed ||
            (index->loop >= 0 && seen & LOOP_BIT(index->loop)))
            return SCOPE_FAIL(s, subscript->at,
                              "%s takes whole arrays, with a different free index on each axis; copy a part of '%s' "
                              "in a statement of its own",
                              w->clause->function->name, n->name->text);
        if (index->loop < 0) {
            if (w->call->loop_count == NEST_MAX_LOOPS)
                return refuse_many_loops(w);
            index->loop = w->call->loop_count++;
            w->call->loops[index->loop].name = subscript->name->text;
            w->first_use[index->loop] = *subscript;
        }
        if (known && index->extent < 0)
            index->extent = known->shape[axis];
        loops[axis] = index->loop;
        seen |= LOOP_BIT(index->loop);
    }
    return true;
}

static bool read_subscripted(lowering *w)
{
    scope *s = w->scope;
    call *c = w->call;
    const statement_function *f = w->clause->function;
    for (int k = 0; k < c->argument_count + c->result_count; k++)
        if (!read_subscripts(w, operand_node(w, k), operand_at(w, k)))
            return false;
    int stray = call_assign_roles(c);
    if (stray >= 0)
        return SCOPE_FAIL(s, w->first_use[stray].at,
                          "'%s' is not a row, a column or a batch index of this %s, as in %s", c->loops[stray].name,
                          f->name, f->form);
    bool factors = c->kind != CALL_SOLVE;
    if (factors && __builtin_popcount(c->extra) != 1)
        return SCOPE_FAIL(s, c->at, "the results of %s share exactly one new index, as m in %s", f->name, f->form);
    for (int l = 0; l < c->loop_count; l++) { /* the new index comes last */
        index_meaning *index = scope_index(s, w->first_use[l].name);
        if (factors && c->extra == LOOP_BIT(l) && index->extent < 0)
            index->extent = min64(call_extent(c, c->rows), call_extent(c, c->columns));
        if (!constant_len(s, &w->first_use[l], &c->loops[l].extent))
            return false;
    }
    return true;
}

static loop_set add_loops(lowering *w, const int64_t *extents, int count)
{
    call *c = w->call;
    loop_set added = 0;
    for (int k = 0; k < count; k++) {
        added |= LOOP_BIT(c->loop_count);
        c->loops[c->loop_count] = (loop){arena_format(w->scope->arena, "i%d", c->loop_count + 1), extents[k]};
        c->loop_count++;
    }
    return added;
}

static void set_axes(const lowering *w, call_operand *operand, loop_set first, loop_set second)
{
    int *loops = give_axes(w, operand, __builtin_popcount(first | second));
    for (; first; first &= first - 1)
        *loops++ = __builtin_ctz(first);
    for (; second; second &= second - 1)
        *loops++ = __builtin_ctz(second);
}

static bool shape_whole_solve(lowering *w, int row_axes)
{
    call *c = w->call;
    if (!scope_adopt_given_shape(w->scope, w->clause->names[1]))
        return false;
    const array *right = scope_array(w->scope, w->clause->names[1]->name)->array;
    if (right && right->rank + row_axes > NEST_MAX_LOOPS)
        return refuse_many_loops(w);
    if (right && right->rank > row_axes)
        c->extra = add_loops(w, right->shape + row_axes, right->rank - row_axes);
    set_axes(w, &c->arguments[1], c->rows, c->extra);
    set_axes(w, &c->results[0], c->columns, c->extra);
    return true;
}

static bool read_whole(lowering *w)
{
    scope *s = w->scope;
    call *c = w->call;
    const value *matrix = scope_read_whole(s, w->clause->names[0]);
    if (!matrix)
        return false;
    const array *of = matrix->array;
    int half = of->rank / 2;
    if (of->rank % 2)
        return SCOPE_FAIL(s, w->clause->names[0]->at,
                          "'%s' has shape %s, but %s takes the first half of the axes as rows and the rest as columns",
                          of->name, scope_print_shape(s, of->rank, of->shape), w->clause->function->name);
    c->rows = add_loops(w, of->shape, half);
    c->columns = add_loops(w, of->shape + half, half);
    set_axes(w, &c->arguments[0], c->rows, c->columns);
    if (c->kind == CALL_SOLVE)
        return shape_whole_solve(w, half);
    if (c->kind == CALL_INVERSE) {
        set_axes(w, &c->results[0], c->columns, c->rows);
        return true;
    }
    if (of->rank == NEST_MAX_LOOPS)
        return refuse_many_loops(w);
    c->extra = add_loops(w, &(int64_t){min64(call_extent(c, c->rows), call_extent(c, c->columns))}, 1);
    set_axes(w, &c->results[c->kind == CALL_EIGH], c->rows, c->extra);
    if (c->kind != CALL_QR)
        set_axes(w, &c->results[c->kind == CALL_SVD], c->extra, 0);
    if (c->kind != CALL_EIGH)
        set_axes(w, &c->results[c->result_count - 1], c->extra, c->columns);
    return true;
}

static bool check_extents(const lowering *w)
{
    const call *c = w->call;
    const char *function = w->clause->function->name;
    int64_t rows = call_extent(c, c->rows), columns = call_extent(c, c->columns), kept = call_extent(c, c->extra);
    if (c->kind != CALL_SVD && c->kind != CALL_QR && rows != columns)
        return SCOPE_FAIL(w->scope, w->clause->names[0]->at,
                          "%s needs a square matrix, but '%s' has %" PRId64 " rows and %" PRId64 " columns", function,
                          w->clause->names[0]->name->text, rows, columns);
    if (c->is_complex && (rows | columns | kept) % 2)
        return SCOPE_FAIL(w->scope, c->at,
                          "%s takes blocks of 2 x 2, so it needs even numbers of rows, columns and vectors", function);
    if (c->kind >= CALL_EIGH && kept > min64(rows, columns))
        return SCOPE_FAIL(w->scope, c->at,
                          "'%s' has extent %" PRId64 ", but the %s of %" PRId64 " rows and %" PRId64
                          " columns has only %" PRId64 " vectors",
                          c->loops[__builtin_ctz(c->extra)].name, kept, function, rows, columns, min64(rows, columns));
    return true;
}

static bool bind_operand(const lowering *w, int k)
{
    scope *s = w->scope;
    const node *n = operand_node(w, k);
    call_operand *operand = operand_at(w, k);
    int rank = operand->value->array->rank;
    int64_t shape[ARRAY_MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        shape[axis] = w->call->loops[operand->loops[axis]].extent;
    bool is_result = k >= w->call->argument_count;
    const char *whose = arena_format(s->arena, "what %s %s", w->clause->function->name, is_result ? "gives" : "takes");
    if ((is_result && rank == 0 && !resolve_scalar_target(s, n)) || !scope_take_shape(s, n, rank, shape, whose))
        return false;
    for (int earlier = w->call->argument_count; earlier < k; earlier++)
        if (operand_node(w, earlier)->name == n->name)
            return SCOPE_FAIL(s, n->at, "'%s' cannot hold two results", n->name->text);
    operand->value = is_result ? scope_new_value(s, scope_array(s, n->name)->array) : scope_read(s, n->name);
    if (is_result)
        scope_write(s, n->name, operand->value);
    return true;
}

bool lower_call(scope *s, const clause *c)
{
    call made = {.kind = (call_kind)c->function->kind,
                 .name = (c->label ? c->label : c->left->name)->text,
                 .at = c->at,
                 .is_complex = c->function->is_complex,
                 .result_count = c->result_count,
                 .argument_count = c->name_count,
                 .results = ARENA_NEW(s->arena, call_operand, c->result_count),
                 .arguments = ARENA_NEW(s->arena, call_operand, c->name_count)};
    lowering w = {.scope = s, .clause = c, .call = ARENA_COPY(s->arena, &made, 1)};
    if (!(c->subscripted ? read_subscripted(&w) : read_whole(&w)) || !check_extents(&w))
        return false;
    for (int k = 0; k < c->name_count + c->result_count; k++)
        if (!bind_operand(&w, k))
            return false;
    scope_add_statement(s, (statement){.kind = STATEMENT_CALL, .call = w.call});
    return true;
}

static bool summed_axes(scope *s, const clause *c, const array *of, uint32_t *axes)
{
    const node *n = c->left;
    if (of->rank == 0 || (n->count && n->count != of->rank))
        return SCOPE_FAIL(s, n->at, "'%s' has shape %s; orthonormal needs %s", of->name,
                          scope_print_shape(s, of->rank, of->shape), of->rank ? "an index for each axis" : "an array");
    *axes = n->count ? 0 : (uint32_t)((UINT64_C(1) << max64(of->rank - 1, 1)) - 1);
    for (int k = 0; k < c->name_count; k++) {
        uint32_t found = 0;
        for (int axis = 0; axis < n->count; axis++)
            if (n->children[axis]->kind == NODE_NAME && n->children[axis]->name == c->names[k]->name)
                found |= UINT32_C(1) << axis;
        if (__builtin_popcount(found) != 1)
            return SCOPE_FAIL(s, c->names[k]->at, "'%s' must name exactly one axis of '%s'", c->names[k]->name->text,
                              of->name);
        *axes |= found;
    }
    return true;
}

static bool add_claim(scope *s, const clause *c, const value *v)
{
    const array *of = v->array;
    uint32_t axes;
    if (!summed_axes(s, c, of, &axes))
        return false;
    int64_t length = 1, vectors = 1;
    for (int axis = 0; axis < of->rank; axis++) {
        int64_t *product = axes >> axis & 1 ? &length : &vectors;
        *product = saturating_mul(*product, of->shape[axis]);
    }
    if (vectors > length)
        return SCOPE_FAIL(s, c->left->at,
                          "'%s' has %" PRId64 " vectors of length %" PRId64 ", which cannot be orthonormal", of->name,
                          vectors, length);
    *ARENA_PUSH(s->arena, s->program->orthonormal, s->program->orthonormal_count) = (orthonormal_value){v, axes};
    return true;
}

bool lower_orthonormal(scope *s, const clause *c)
{
    array_meaning *m = scope_array(s, c->left->name);
    if (m->current)
        return add_claim(s, c, m->current);
    if (!m->claim)
        m->claim = c;
    return true;
}

bool lower_early_claims(scope *s)
{
    for (int id = 0; id < s->syntax->symbol_count; id++) {
        const clause *c = s->arrays[id].claim;
        if (c && !s->arrays[id].is_input)
            return SCOPE_FAIL(s, c->left->at, "'%s' is not an input; say that it is orthonormal after it is assigned",
                              c->left->name->text);
    }
    for (int i = 0; i < s->program->input_count; i++) {
        const value *v = s->program->inputs[i].value;
        const clause *c = scope_array(s, syntax_find(s->syntax, v->array->name))->claim;
        if (c && !add_claim(s, c, v))
            return false;
    }
    return true;
}
