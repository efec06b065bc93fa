#include "loopnest/verify.h"

#include "loopnest/call.h"
#include "loopnest/draft.h"
#include "loopnest/flow.h"
#include "loopnest/picking.h"
#include "loopnest/table.h"

#include <inttypes.h>
#include <string.h>

typedef enum { UNMADE, VISIBLE, OUT_OF_SCOPE } value_state;

typedef struct {
    arena *arena;
    const program *program;
    hbltile_diag *diag;
    position at; /* of the statement that is being checked */
    int depth;   /* of the blocks around it */

    /* By value id. */
    value_state *states;
    bool *is_index;
    const repetition **recorded; /* the block of which the value is the record */
} verifier;

#define REQUIRE(v, condition, ...) ((condition) || DIAG_FAIL((v)->diag, HBLTILE_INVALID, (v)->at, __VA_ARGS__))

/* Values. */

static bool check_array(verifier *v, const array *of)
{
    if (!REQUIRE(v, of && of->name, "a value has no named array") ||
        !REQUIRE(v, of->rank >= 0 && of->rank <= ARRAY_MAX_RANK, "'%s' has %d axes", of->name, of->rank))
        return false;

    for (int axis = 0; axis < of->rank; axis++)
        if (!REQUIRE(v, of->shape[axis] >= 0, "'%s' has a negative extent", of->name))
            return false;
    return REQUIRE(v, (uint64_t)of->sparse_axes >> of->rank == 0, "'%s' is sparse along an axis that it lacks",
                   of->name);
}

static bool check_listed(verifier *v, const value *x)
{
    return REQUIRE(v, x, "a value is missing") &&
           REQUIRE(v, x->id >= 0 && x->id < v->program->value_count && v->program->values[x->id] == x,
                   "'%s' is not the program's value %d", x->array->name, x->id);
}

static bool check_read(verifier *v, const value *x)
{
    return check_listed(v, x) &&
           REQUIRE(v, v->states[x->id] != UNMADE, "'%s' (value %d) is read before it is made", x->array->name, x->id) &&
           REQUIRE(v, v->states[x->id] == VISIBLE, "'%s' (value %d) is read outside its block", x->array->name, x->id);
}

static bool define(verifier *v, const value *x)
{
    if (!check_listed(v, x) ||
        !REQUIRE(v, v->states[x->id] == UNMADE, "'%s' (value %d) is made twice", x->array->name, x->id))
        return false;
    v->states[x->id] = VISIBLE;
    return true;
}

static bool check_scalar(verifier *v, const value *x)
{
    return REQUIRE(v, x->array->rank == 0, "'%s' must be a scalar", x->array->name);
}

static bool check_same_shape(verifier *v, const value *x, const value *y)
{
    const array *a = x->array, *b = y->array;
    const bool same = a->rank == b->rank && (!a->rank || !memcmp(a->shape, b->shape, a->rank * sizeof *a->shape));
    return REQUIRE(v, same, "'%s' and '%s' differ in shape", a->name, b->name);
}

static bool check_same_type(verifier *v, const value *x, const value *y)
{
    return REQUIRE(v, x->array->type == y->array->type, "'%s' and '%s' differ in type", x->array->name, y->array->name);
}

static bool check_alike(verifier *v, const value *x, const value *y)
{
    return check_same_shape(v, x, y) && check_same_type(v, x, y);
}

/* Nests. */

static bool check_loops(verifier *v, const loop *loops, int count)
{
    if (!REQUIRE(v, count >= 0 && count <= NEST_MAX_LOOPS, "a statement has %d loops", count))
        return false;

    for (const loop *l = loops; l != loops + count; l++)
        if (!REQUIRE(v, l->name && l->extent >= 0 && l->extent <= NEST_MAX_MAGNITUDE,
                     "a loop has no name, or the extent %" PRId64, l->extent))
            return false;
    return true;
}

static bool check_affines(verifier *v, const affine *forms, int count, int loop_count)
{
    for (int k = 0; k < count; k++)
        if (!REQUIRE(v, (uint64_t)affine_loops(&forms[k]) >> loop_count == 0,
                     "an affine form uses a loop that its statement lacks"))
            return false;
    return true;
}

/* Nodes are shared, so `seen` keeps this linear. */
static bool check_expr(verifier *v, const nest *n, const expr *e, table *seen)
{
    if (!REQUIRE(v, e, "an expression is missing"))
        return false;
    void **visited = table_slot(seen, &e, sizeof e);
    if (*visited)
        return true;
    *visited = v;

    if (e->kind == EXPR_READ)
        return REQUIRE(v, e->reference >= 1 && e->reference < n->reference_count,
                       "the body reads reference %d, which the nest lacks", e->reference);
    if (e->kind == EXPR_INDEX)
        return check_affines(v, e->index, 1, n->loop_count);
    for (int k = 0; k < expr_operand_count(e->kind); k++)
        if (!check_expr(v, n, e->operand[k], seen))
            return false;
    return true;
}

/* The rule is of the box: the parser pads an array that it leaves, even if the domain stays inside. */
static bool check_in_range(verifier *v, const nest *n, const reference *r)
{
    const array *of = r->value->array;
    const int axis = of->padded || nest_box_points(n) == 0 ? -1 : reference_leaving_axis(r, n);
    return REQUIRE(v, axis < 0, "subscript %d of '%s' leaves the array, which has no padding", axis + 1, of->name);
}

static bool check_domain(verifier *v, const nest *n)
{
    for (int k = 0; k < n->stored_count; k++)
        if (!REQUIRE(v, n->stored[k] >= 1 && n->stored[k] < n->reference_count,
                     "a `stored` condition names reference %d, which the nest lacks", n->stored[k]))
            return false;
    return check_loops(v, n->loops, n->loop_count) &&
           check_affines(v, n->constraints, n->constraint_count, n->loop_count) &&
           check_affines(v, n->exclusions, n->exclusion_count, n->loop_count);
}

static bool check_nest(verifier *v, const nest *n)
{
    v->at = n->at;
    if (!REQUIRE(v, n->reference_count >= 1 && n->reference_count <= NEST_MAX_REFERENCES, "a nest has %d references",
                 n->reference_count) ||
        !check_domain(v, n) || !check_expr(v, n, n->body, &(table){.arena = v->arena}))
        return false;

    for (const reference *r = n->references; r != n->references + n->reference_count; r++)
        if (!(r == n->references ? check_listed(v, r->value) : check_read(v, r->value)) ||
            !check_affines(v, r->subscripts, r->value->array->rank, n->loop_count) || !check_in_range(v, n, r))
            return false;

    const value *result = n->references[0].value;
    return (!n->base || (check_read(v, n->base) && check_alike(v, n->base, result))) && define(v, result);
}

/* Calls. */

/* The sets of loops that an operand has, besides the batch. */
enum { ROWS = 1, COLUMNS = 2, EXTRA = 4, NO_LOOPS = 8, MATRIX = ROWS | COLUMNS, MAX_OPERANDS = 4 };

/* The signatures of call_kind, results first. */
static const struct {
    int results, arguments;
    bool is_square;
    int roles[MAX_OPERANDS];
} signatures[] = {
    [CALL_INVERSE] = {1, 1, true, {MATRIX, MATRIX, NO_LOOPS}},
    [CALL_SOLVE] = {1, 2, true, {COLUMNS | EXTRA, MATRIX, ROWS | EXTRA, NO_LOOPS}},
    [CALL_EIGH] = {2, 1, true, {EXTRA, ROWS | EXTRA, MATRIX}},
    [CALL_SVD] = {3, 1, false, {ROWS | EXTRA, EXTRA, EXTRA | COLUMNS, MATRIX}},
    [CALL_QR] = {2, 1, false, {ROWS | EXTRA, EXTRA | COLUMNS, MATRIX}},
    [CALL_FACTOR] = {1, 1, true, {NO_LOOPS, MATRIX}},
};

static bool check_axes(verifier *v, const call *c, const call_operand *operand)
{
    const array *of = operand->value->array;
    loop_set has = 0;
    for (int axis = 0; axis < of->rank; axis++) {
        const int l = operand->loops[axis];
        if (!REQUIRE(v, l >= 0 && l < c->loop_count && !(has & LOOP_BIT(l)), "axis %d of '%s' has no loop of its own",
                     axis + 1, of->name) ||
            !REQUIRE(v, of->shape[axis] == c->loops[l].extent, "axis %d of '%s' and its loop differ in extent",
                     axis + 1, of->name))
            return false;
        has |= LOOP_BIT(l);
    }
    return true;
}

static bool check_operand(verifier *v, const call *c, const call_operand *operand, int roles)
{
    if (roles == NO_LOOPS)
        return true;
    if (!check_axes(v, c, operand))
        return false;

    const array *of = operand->value->array;
    const loop_set has = call_operand_loops(operand);
    const loop_set wanted =
        c->batch | (roles & ROWS ? c->rows : 0) | (roles & COLUMNS ? c->columns : 0) | (roles & EXTRA ? c->extra : 0);
    return REQUIRE(v, has == wanted, "'%s' has the wrong loops for its place in %s", of->name,
                   call_function_name(c->kind));
}

static bool check_operand_counts(verifier *v, const call *c, bool right)
{
    return REQUIRE(v, right, "%s has %d results and %d arguments", call_function_name(c->kind), c->result_count,
                   c->argument_count);
}

static bool check_matrix_call(verifier *v, const call *c)
{
    const int results = signatures[c->kind].results, arguments = signatures[c->kind].arguments + call_has_factors(c);
    const uint64_t all = (UINT64_C(1) << c->loop_count) - 1;
    const bool each_has_one_role = (c->batch | c->rows | c->columns | c->extra) == all &&
                                   (uint64_t)c->batch + c->rows + c->columns + c->extra == all;
    if (!check_operand_counts(v, c, c->result_count == results && c->argument_count == arguments) ||
        !REQUIRE(v, each_has_one_role, "each loop of a call must have one role") ||
        !REQUIRE(v, !signatures[c->kind].is_square || call_extent(c, c->rows) == call_extent(c, c->columns),
                 "the matrix of %s is not square", call_function_name(c->kind)))
        return false;

    for (int k = 0; k < results + arguments; k++)
        if (!check_operand(v, c, k < results ? &c->results[k] : &c->arguments[k - results],
                           signatures[c->kind].roles[k]))
            return false;
    return true;
}

static bool check_window_call(verifier *v, const call *c)
{
    const bool writes = c->kind == CALL_WRITE_WINDOW;
    const int arrays = writes ? 2 : 1;
    if (!check_operand_counts(v, c, c->result_count == 1 && c->argument_count >= arrays))
        return false;

    for (const call_operand *index = c->arguments + arrays; index != c->arguments + c->argument_count; index++)
        if (!REQUIRE(v, v->is_index[index->value->id], "a window moves with '%s', which is no block's index",
                     index->value->array->name))
            return false;

    const value *result = c->results[0].value, *whole = c->arguments[0].value;
    const value *window = writes ? c->arguments[1].value : result;
    return REQUIRE(v, window->array->rank == whole->array->rank, "'%s' and its window differ in rank",
                   whole->array->name) &&
           check_same_type(v, window, whole) && (!writes || check_alike(v, result, whole)) &&
           check_affines(v, c->corner, whole->array->rank, c->argument_count - arrays);
}

static bool check_picking_call(verifier *v, const call *c)
{
    const call_operand *whole = &c->arguments[0], *end = c->arguments + c->argument_count;
    if (!check_operand_counts(
            v, c, c->result_count == 1 && c->rows && end - picking_positions(c) == picking_position_count(c)) ||
        !check_axes(v, c, whole) || !check_axes(v, c, picking_part(c)))
        return false;

    const loop_set part = call_operand_loops(picking_part(c));
    for (const call_operand *position = picking_positions(c); position != end; position++)
        if (!check_axes(v, c, position) ||
            !REQUIRE(v, dtype_is_integer(position->value->array->type) && !(call_operand_loops(position) & ~part),
                     "'%s' cannot be a position", position->value->array->name))
            return false;
    return REQUIRE(v, (call_operand_loops(whole) & ~part) == c->rows, "the wrong axes of '%s' are picked",
                   whole->value->array->name) &&
           check_same_type(v, whole->value, picking_part(c)->value) &&
           (c->kind == CALL_GATHER || check_alike(v, c->results[0].value, whole->value));
}

static bool check_call(verifier *v, const call *c)
{
    v->at = c->at;
    for (int k = 0; k < c->argument_count; k++)
        if (!check_read(v, c->arguments[k].value))
            return false;

    for (int k = 0; k < c->result_count; k++) {
        if (!define(v, c->results[k].value))
            return false;
        const array *of = c->results[k].value->array;
        for (int earlier = 0; earlier < k; earlier++)
            if (!REQUIRE(v, c->results[earlier].value->array != of, "a call has two results in '%s'", of->name))
                return false;
    }

    if (c->kind == CALL_EXCHANGE)
        return true;
    if (c->kind == CALL_REPACK)
        return check_operand_counts(v, c, c->result_count == 1 && c->argument_count == 1) &&
               check_same_type(v, c->results[0].value, c->arguments[0].value);
    if (call_moves_window(c))
        return check_window_call(v, c);
    return check_loops(v, c->loops, c->loop_count) && (call_picks(c) ? check_picking_call : check_matrix_call)(v, c);
}

/* Derivatives. */

static bool check_derivative(verifier *v, const derivative *d)
{
    v->at = d->at;
    if (!check_read(v, d->of) || !check_read(v, d->by) || (d->second_by && !check_read(v, d->second_by)) ||
        (d->seed && !check_read(v, d->seed)) || !define(v, d->result))
        return false;

    if (d->kind == DERIVATIVE_JACOBIAN || d->kind == DERIVATIVE_HESSIAN)
        return true;
    const value *like_result = d->kind == DERIVATIVE_JVP ? d->of : d->by;
    const value *like_seed = d->kind == DERIVATIVE_VJP ? d->of : d->by;
    return check_same_shape(v, d->result, like_result) && (!d->seed || check_same_shape(v, d->seed, like_seed));
}

/* Blocks. */

static bool check_statements(verifier *v, const block *b);

static bool check_block_kind(verifier *v, const repetition *r)
{
    const value *tolerance = r->fixpoint ? r->fixpoint->given : NULL;
    if (!REQUIRE(v, v->depth < PROGRAM_MAX_DEPTH, "blocks are nested too deeply") ||
        !REQUIRE(v, r->passes >= 0, "a block has a negative number of passes") ||
        !REQUIRE(v, !r->fixpoint || (!r->index && !r->until && r->passes >= 1),
                 "a fixpoint has an index, an `until` or no pass") ||
        (tolerance && !(check_read(v, tolerance) && check_scalar(v, tolerance))))
        return false;
    if (!r->reverses)
        return REQUIRE(v, r->restored_count == 0, "only a reverse block can restore values");

    if (!check_read(v, r->reverses))
        return false;
    const repetition *forward = v->recorded[r->reverses->id];
    return REQUIRE(v, forward && forward->passes == r->passes, "a reverse block needs the record of as many passes") &&
           REQUIRE(v, !r->until && !r->record, "a reverse block has an `until` or a record");
}

static bool define_restored(verifier *v, const repetition *r, const restored_value *restored)
{
    const repetition *forward = v->recorded[r->reverses->id];
    bool is_carried = false;
    for (int c = 0; c < forward->carried_count; c++)
        is_carried |= forward->carried[c].inside == restored->was;

    return define(v, restored->value) &&
           REQUIRE(v, is_carried, "'%s' is restored, but the reversed block does not carry it",
                   restored->value->array->name) &&
           check_alike(v, restored->value, restored->was);
}

static bool check_pass_start(verifier *v, const repetition *r)
{
    for (const carried_value *c = r->carried; c != r->carried + r->carried_count; c++)
        if (c->initial && !check_read(v, c->initial))
            return false;
    for (const carried_value *c = r->carried; c != r->carried + r->carried_count; c++)
        if (!define(v, c->inside) || (c->initial && !check_alike(v, c->initial, c->inside)))
            return false;
    for (int k = 0; k < r->restored_count; k++)
        if (!define_restored(v, r, &r->restored[k]))
            return false;

    if (r->index) {
        if (!define(v, r->index) || !check_scalar(v, r->index))
            return false;
        v->is_index[r->index->id] = true;
    }
    return !r->until || (check_nest(v, r->until) && REQUIRE(v, r->until->loop_count == 0, "an `until` has loops"));
}

static void hide(void *context, const value *x)
{
    verifier *v = context;
    v->states[x->id] = OUT_OF_SCOPE;
}

static bool check_repetition(verifier *v, const repetition *r)
{
    v->at = r->at;
    if (!check_block_kind(v, r) || !check_pass_start(v, r))
        return false;

    v->depth++;
    if (!check_statements(v, &r->body))
        return false;
    v->depth--;

    v->at = r->at;
    for (const carried_value *c = r->carried; c != r->carried + r->carried_count; c++)
        if (!check_read(v, c->next) || !check_alike(v, c->next, c->inside))
            return false;
    repetition_visit_made(r, hide, v);

    for (const carried_value *c = r->carried; c != r->carried + r->carried_count; c++)
        if (!define(v, c->final) || !check_alike(v, c->final, c->inside))
            return false;
    if (r->record) {
        if (!define(v, r->record) || !check_scalar(v, r->record))
            return false;
        v->recorded[r->record->id] = r;
    }
    return true;
}

static bool check_statement(verifier *v, const statement *s)
{
    switch (s->kind) {
    case STATEMENT_NEST:
        return check_nest(v, s->nest);
    case STATEMENT_DERIVATIVE:
        return check_derivative(v, s->derivative);
    case STATEMENT_DETACH:
        return check_read(v, s->detached);
    case STATEMENT_CALL:
        return check_call(v, s->call);
    case STATEMENT_REPETITION:
        return check_repetition(v, s->repetition);
    }
    return REQUIRE(v, false, "a statement is of no known kind");
}

static bool check_statements(verifier *v, const block *b)
{
    for (int k = 0; k < b->count; k++)
        if (!check_statement(v, &b->statements[k]))
            return false;
    return true;
}

bool program_verify(arena *scratch, const program *p, hbltile_diag *diag)
{
    verifier v = {.arena = scratch,
                  .program = p,
                  .diag = diag,
                  .states = ARENA_NEW(scratch, value_state, p->value_count),
                  .is_index = ARENA_NEW(scratch, bool, p->value_count),
                  .recorded = ARENA_NEW(scratch, const repetition *, p->value_count)};
    for (int id = 0; id < p->value_count; id++)
        if (!REQUIRE(&v, p->values[id] && p->values[id]->id == id, "the program's value %d has another id", id) ||
            !check_array(&v, p->values[id]->array))
            return false;

    for (int i = 0; i < p->input_count; i++)
        if (!define(&v, p->inputs[i].value))
            return false;
    if (!check_statements(&v, &p->body))
        return false;

    v.at = NOWHERE;
    for (int o = 0; o < p->output_count; o++)
        if (!check_read(&v, p->outputs[o]))
            return false;
    for (int k = 0; k < p->orthonormal_count; k++)
        if (!check_listed(&v, p->orthonormal[k].value))
            return false;
    return true;
}
