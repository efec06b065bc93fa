/* With w a weight that has structural zeros, there are three guards. The first that applies is taken.
 *
 *   on a diagonal    J[i,p] = s[i] * (value(i) == value(p))    becomes   J[i,i] = s[i]
 *   by rows          dW[c,k] = w[n,k] * X[n,c]                 becomes   live[n] = (w[n,k] != 0)
 *                                                                        X2[n,c] = when(live[n], X[n,c])
 *                                                                        dW[c,k] = w[n,k] * X2[n,c]
 *   at each point    dx[i] = w[i] / x[i]                       becomes   dx[i] = when(w[i], w[i] / x[i])
 *
 * See reach.h for the test of the last. The second keeps a large contraction on multiply-adds. A NaN in a row of X that
 * has any weight is in the result. */
#include "ad/guards.h"

#include "ad/algebra.h"
#include "ad/chain_rule.h"
#include "ad/reach.h"
#include "ad/solve_rule.h"
#include "ad/zeros.h"
#include "base/integer.h"
#include "loopnest/draft.h"
#include "loopnest/support.h"

/* A contraction with fewer points than this, or fewer for each element of its largest array, is bound by other things
 * than its arithmetic, so a test at each point costs less than passes over its operands. */
enum { FEW_POINTS = 1 << 12, FEW_POINTS_AN_ELEMENT = 4 };

typedef struct {
    expansion *expansion;
    const zeros *known;  /* of the values from before this pass */
    const bool *is_data; /* it is no seed, and owes nothing to a variable */
    arena *scratch;
} guarder;

static const value *add_nest(const guarder *g, const nest *draft, const array *model, const char *role,
                             affine *subscripts, const expr *body)
{
    expansion *x = g->expansion;
    array *made = (array *)expansion_new_array(x, model, arena_format(x->arena, "%s_%s", model->name, role));
    made->pad = model->pad;
    const reference left = {expansion_new_value(x, made), subscripts};
    nest *n = expansion_finish(x, draft, left, body, 0);
    if (n)
        *ARENA_PUSH(x->arena, x->open->statements, x->open->count) = (statement){.kind = STATEMENT_NEST, .nest = n};
    return n ? left.value : NULL;
}

/* The nest with another body, in terms of the draft, and over these loops. */
static nest *rewritten(const guarder *g, const nest *draft, const expr *body, loop_set loops)
{
    nest *n = draft_finish(g->expansion->arena, draft, draft->references[0], body, loops, g->expansion->diag);
    if (n) {
        n->reduce = draft->reduce;
        n->base = draft->base;
        n->accumulates = draft->accumulates;
    }
    return n;
}

/* The operation with other operands. */
static const expr *with_operands(arena *a, const body_zeros *b, int k, const expr *const *nodes)
{
    const operation *op = &b->tape.operations[k];
    expr *copy = ARENA_COPY(a, b->nodes[k], 1);
    for (int side = 0; side < expr_operand_count(op->kind); side++)
        copy->operand[side] = nodes[op->operand[side]];
    return copy;
}

static nest *with_accurate_forms(const guarder *g, nest *n)
{
    arena *a = g->scratch;
    body_zeros b = {.tape = tape_of_nest(a, n)};
    b.nodes = chain_rule_expressions(a, &b.tape);
    const expr **nodes = ARENA_NEW(a, const expr *, b.tape.count);
    bool changed = false;
    for (int k = 0; k < b.tape.count; k++) {
        nodes[k] = with_operands(a, &b, k, nodes);
        const expr *better = chain_rule_accurate_form(a, nodes[k]);
        changed |= better != NULL;
        nodes[k] = better ? better : nodes[k];
    }
    return changed ? rewritten(g, n, nodes[b.tape.count - 1], all_loops(n)) : n;
}

/* An identity's zeros are guarded only from what a function or a quotient can make infinite, so that the Jacobian of a
 * sum of products stays one, for the optimizer. */
static bool endangers(const operation_zeros *factor, zeros_kind weight)
{
    return weight == ZEROS_IDENTITY ? factor->unbounded : weight && !factor->is_finite;
}

/* Whether the operation itself multiplies a structural zero by something that need not be finite. */
static bool is_endangered(const body_zeros *b, int k)
{
    const operation *op = &b->tape.operations[k];
    if (op->kind != EXPR_MULTIPLY && op->kind != EXPR_DIVIDE)
        return false;
    const operation_zeros *x = &b->operations[op->operand[0]], *y = &b->operations[op->operand[1]];
    if (op->kind == EXPR_MULTIPLY)
        return endangers(y, x->kind) || endangers(x, y->kind);
    const expr *divisor = b->nodes[op->operand[1]];
    return x->kind && !(divisor->kind == EXPR_NUMBER && divisor->number != 0);
}

static bool any_is_endangered(const body_zeros *b)
{
    for (int k = 0; k < b->tape.count; k++)
        if (b->operations[k].kind && is_endangered(b, k))
            return true;
    return false;
}

static void move_onto(const diagonal *d, affine *forms, int count)
{
    for (affine *f = forms; f < forms + count; f++)
        for (int l = 0; l < NEST_MAX_LOOPS; l++)
            if (d->first[l] != l) {
                f->coefficient[d->first[l]] += f->coefficient[l];
                f->coefficient[l] = 0;
            }
}

/* The draft's references are the nest's, so the two have the same tape but for the indices. */
static nest *on_diagonal(const guarder *g, const nest *n, const body_zeros *b)
{
    arena *a = g->scratch;
    const diagonal *d = &b->diagonal;
    nest *draft = nest_copy(a, n);
    for (int r = 0; r < n->reference_count; r++)
        move_onto(d, draft->references[r].subscripts, draft->references[r].value->array->rank);
    move_onto(d, draft->constraints, draft->constraint_count);
    move_onto(d, draft->exclusions, draft->exclusion_count);

    const expr **nodes = ARENA_NEW(a, const expr *, b->tape.count);
    for (int k = 0; k < b->tape.count; k++) {
        const operation *op = &b->tape.operations[k];
        nodes[k] = with_operands(a, b, k, nodes);
        if (op->kind == EXPR_INDEX) {
            affine index = *op->index;
            move_onto(d, &index, 1);
            nodes[k] = expr_index(a, ARENA_COPY(a, &index, 1));
        } else if (op->kind == EXPR_EQUAL && b->operations[k].is_diagonal) {
            nodes[k] = expr_number(a, 1);
        } else if (op->kind == EXPR_MULTIPLY && b->operations[k].is_factor) {
            nodes[k] = algebra_multiply(a, nodes[k]->operand[0], nodes[k]->operand[1]);
        }
    }

    loop_set loops = 0;
    for (int l = 0; l < n->loop_count; l++)
        loops |= LOOP_BIT(d->first[l]);
    return rewritten(g, draft, nodes[b->tape.count - 1], loops);
}

/* The test of a sum: either term's. */
static const expr *either(arena *a, const expr *x, const expr *y)
{
    return x == y ? x : expr_binary(a, EXPR_ADD, expr_unary(a, EXPR_ABS, x), expr_unary(a, EXPR_ABS, y));
}

/* An expression that is 0 at the structural zeros of an operation that has some, given those of the earlier ones. */
static const expr *test_of(const guarder *g, nest *draft, const body_zeros *b, int k, const expr *const *tests)
{
    arena *a = g->scratch;
    const operation *op = &b->tape.operations[k];
    const expr *own = b->nodes[k];
    if (op->kind == EXPR_READ)
        return b->has_pole && draft->reference_count < NEST_MAX_REFERENCES / 2
                   ? reach_of_element(a, g->known, draft, own)
                   : own;
    if (op->kind == EXPR_EQUAL)
        return own;

    const expr *x = op->kind == EXPR_WHEN ? own->operand[0] : tests[op->operand[0]];
    const expr *y = op->kind == EXPR_DIVIDE || expr_operand_count(op->kind) == 1 ? NULL : tests[op->operand[1]];
    if (!x || !y || x == y)
        return x ? x : y;
    return op->kind == EXPR_ADD || op->kind == EXPR_SUBTRACT ? either(a, x, y) : expr_binary(a, EXPR_WHEN, x, y);
}

/* Each endangered product gets a guard, unless it has the same test as the product that it is a factor of. */
static nest *at_each_point(const guarder *g, const nest *n, const body_zeros *b)
{
    arena *a = g->scratch;
    nest *draft = draft_of_nest(a, n);
    const int count = b->tape.count;
    const expr **tests = ARENA_NEW(a, const expr *, count), **bare = ARENA_NEW(a, const expr *, count);
    const expr **safe = ARENA_NEW(a, const expr *, count);
    for (int k = 0; k < count; k++) {
        const operation *op = &b->tape.operations[k];
        bare[k] = safe[k] = b->nodes[k];
        if (!b->operations[k].kind)
            continue;
        tests[k] = test_of(g, draft, b, k, tests);
        bare[k] = safe[k] = with_operands(a, b, k, safe);
        if (!is_endangered(b, k))
            continue;

        expr *product = ARENA_COPY(a, bare[k], 1);
        for (int side = 0; side < 2; side++)
            if (tests[op->operand[side]] == tests[k])
                product->operand[side] = bare[op->operand[side]];
        bare[k] = product;
        safe[k] = expr_binary(a, EXPR_WHEN, tests[k], product);
    }
    return rewritten(g, draft, safe[count - 1], all_loops(n));
}

/* Whether the body is a product of numbers and reads, and some loop reuses each weight. */
static bool is_contraction(const nest *n, const body_zeros *b)
{
    for (int k = 0; k < b->tape.count; k++) {
        const operation *op = &b->tape.operations[k];
        const bool is_scaling = op->kind == EXPR_DIVIDE && b->nodes[op->operand[1]]->kind == EXPR_NUMBER;
        if (op->kind != EXPR_READ && op->kind != EXPR_NUMBER && op->kind != EXPR_NEGATE && op->kind != EXPR_MULTIPLY &&
            !is_scaling)
            return false;
        if (op->kind == EXPR_READ && b->operations[k].kind && op->loops == all_loops(n))
            return false;
    }
    return true;
}

/* Behind `max` and `min` an operand can hide only an infinity. One that sums and products made from the variables has
 * none, unless the variables do or an earlier selection let one through. So a ReLU costs a network's inner layers
 * nothing. */
static bool operand_endangers(const guarder *g, const nest *n, const value *v, const operation_zeros *own,
                              zeros_kind weight)
{
    if (weight == ZEROS_SELECTED && nest_box_points(n) >= FEW_POINTS)
        return own->unbounded || g->is_data[v->id];
    return endangers(own, weight);
}

static bool is_bound_by_arithmetic(const nest *n)
{
    int64_t largest = 0;
    for (int r = 0; r < n->reference_count; r++) {
        const array *of = n->references[r].value->array;
        if (of->pad != 0)
            return false;
        largest = max64(largest, array_elements(of));
    }
    const int64_t points = nest_box_points(n);
    return points >= FEW_POINTS && points / FEW_POINTS_AN_ELEMENT > largest && !nest_is_sparse(n);
}

static loop_set condition_loops(const nest *n)
{
    loop_set loops = 0;
    for (int c = 0; c < n->constraint_count; c++)
        loops |= affine_loops(&n->constraints[c]);
    return loops;
}

/* The weight's loops that tell the rows of the operand apart. Under conditions, only those in the conditions do, if all
 * of them together would take as long as the contraction. */
static loop_set row_loops(const nest *n, const reference *weight, const reference *operand)
{
    const loop_set shared = reference_loops(operand) | condition_loops(n);
    const bool is_whole = ((reference_loops(weight) & shared) | condition_loops(n)) == all_loops(n);
    return reference_loops(weight) & (is_whole ? condition_loops(n) : shared);
}

/* A copy of the operand with 0 in the rows that meet only weights of 0. */
static const value *without_dead_rows(const guarder *g, const nest *n, reference weight, reference operand)
{
    arena *a = g->expansion->arena;
    const array *of = operand.value->array;
    const loop_set rows = row_loops(n, &weight, &operand);
    nest *draft = draft_of_nest(a, n);
    draft->constraint_count = draft->exclusion_count = 0;
    const expr *read = draft_read(a, draft, weight.value, weight.subscripts);
    affine *row = draft_lone_subscripts(a, rows);
    const value *weighted = add_nest(g, draft, draft_array_over(a, n, rows, weight.value->array->name, of->type),
                                     "rows", row, expr_unary(a, EXPR_ABS, read));
    if (!weighted)
        return NULL;

    /* From the weight's rows to the operand's, which differ in a convolution. */
    int64_t *shape = ARENA_NEW(a, int64_t, of->rank);
    array model = {.name = of->name, .shape = shape, .type = of->type, .padded = of->padded};
    affine *from_point = ARENA_NEW(a, affine, of->rank), *from_element = ARENA_NEW(a, affine, of->rank);
    for (int axis = 0; axis < of->rank; axis++)
        if (affine_loops(&operand.subscripts[axis]) & (rows | condition_loops(n))) {
            from_point[model.rank] = operand.subscripts[axis];
            from_element[model.rank] = affine_of_loop(axis);
            shape[model.rank++] = of->shape[axis];
        }
    draft = draft_of_nest(a, n);
    const value *live = add_nest(g, draft, &model, "live", from_point, draft_read(a, draft, weighted, row));
    if (!live)
        return NULL;

    draft = draft_over_array(a, operand.value);
    affine *element = draft->references[0].subscripts;
    const expr *test = draft_read(a, draft, live, from_element);
    return add_nest(g, draft, of, "used", element,
                    expr_binary(a, EXPR_WHEN, test, draft_read(a, draft, operand.value, element)));
}

static nest *guarded_contraction(const guarder *g, nest *n, const body_zeros *b)
{
    nest *copy = NULL;
    for (int w = 0; w < b->tape.count; w++)
        for (int k = 0; k < b->tape.count; k++) {
            const operation *weight = &b->tape.operations[w], *op = &b->tape.operations[k];
            const zeros_kind kind = b->operations[w].kind;
            if (k == w || weight->kind != EXPR_READ || op->kind != EXPR_READ ||
                !operand_endangers(g, n, n->references[op->reference].value, &b->operations[k], kind))
                continue;
            if (kind == ZEROS_IDENTITY || !is_bound_by_arithmetic(n))
                return at_each_point(g, n, b);

            copy = copy ? copy : nest_copy(g->expansion->arena, n);
            const value *used =
                without_dead_rows(g, n, n->references[weight->reference], copy->references[op->reference]);
            if (!used)
                return NULL;
            for (int r = 1; r < n->reference_count; r++)
                if (reference_equal(&n->references[r], &n->references[op->reference]))
                    copy->references[r].value = used;
        }
    return copy ? copy : n;
}

static nest *guarded(const guarder *g, nest *n)
{
    if (!n->derived || n->reduce != REDUCE_SUM || !nest_box_points(n))
        return n;
    body_zeros b = zeros_of_body(g->scratch, g->known, n, false);
    if (b.diagonal.kind && any_is_endangered(&b) && (n->accumulates || !n->base)) {
        n = on_diagonal(g, n, &b);
        if (!n)
            return NULL;
        b = zeros_of_body(g->scratch, g->known, n, true);
    }
    if (any_is_endangered(&b))
        n = is_contraction(n, &b) ? guarded_contraction(g, n, &b) : at_each_point(g, n, &b);
    return n ? with_accurate_forms(g, n) : NULL;
}

/* A matrix that is not finite gives NaN even for a right side of 0. So where a batch's right side is all 0, the
 * solution is made so: the call writes another value, and a nest the result. */
static bool add_guarded_call(const guarder *g, call *c)
{
    expansion *x = g->expansion;
    arena *a = x->arena;
    const value *result = c->results[0].value;
    const bool needs_guard = c->kind == CALL_SOLVE && c->batch && x->facts[result->id]->is_sensitivity &&
                             g->known[result->id].kind >= ZEROS_SELECTED;
    if (needs_guard) {
        c = ARENA_COPY(a, c, 1);
        c->results = ARENA_COPY(a, c->results, 1);
        c->results[0].value = expansion_new_value(x, expansion_new_array(x, result->array, result->array->name));
    }
    *ARENA_PUSH(a, x->open->statements, x->open->count) = (statement){.kind = STATEMENT_CALL, .call = c};
    if (!needs_guard)
        return true;

    x->at = c->at;
    const nest loops = solve_as_nest(a, c);
    nest *draft = draft_of_nest(a, &loops);
    const reference solved = draft->references[0], right = solve_reference(a, &c->arguments[1]);
    const loop_set systems = c->batch | c->extra;
    affine *system = draft_lone_subscripts(a, systems);
    const value *live =
        add_nest(g, draft, draft_array_over(a, draft, systems, result->array->name, result->array->type), "live",
                 system, expr_unary(a, EXPR_ABS, draft_read(a, draft, right.value, right.subscripts)));
    if (!live)
        return false;
    const expr *test = draft_read(a, draft, live, system);
    const expr *body = expr_binary(a, EXPR_WHEN, test, draft_read(a, draft, solved.value, solved.subscripts));
    nest *n = expansion_finish(x, draft, (reference){result, solved.subscripts}, body, 0);
    if (n)
        *ARENA_PUSH(a, x->open->statements, x->open->count) = (statement){.kind = STATEMENT_NEST, .nest = n};
    return n;
}

static bool guard_block(const guarder *g, block *b)
{
    expansion *x = g->expansion;
    const block old = *b;
    *b = (block){0};
    for (int k = 0; k < old.count; k++) {
        statement s = old.statements[k];
        if (s.kind == STATEMENT_REPETITION && !guard_block(g, &s.repetition->body))
            return false;
        x->open = b;
        if (s.kind == STATEMENT_CALL) {
            if (!add_guarded_call(g, s.call))
                return false;
            continue;
        }
        if (s.kind == STATEMENT_NEST) {
            x->at = s.nest->at;
            s.nest = guarded(g, s.nest);
            arena_free(g->scratch);
            if (!s.nest)
                return false;
        }
        *ARENA_PUSH(x->arena, b->statements, b->count) = s;
    }
    return true;
}

bool guards_add(expansion *x)
{
    if (!x->passage_count)
        return true;
    const zeros *known = zeros_of_values(x);
    bool *is_data = ARENA_NEW(x->arena, bool, x->program->value_count);
    for (int id = 0; id < x->program->value_count; id++)
        is_data[id] = !x->facts[id]->is_varied && !known[id].is_derived;
    for (int k = 0; k < x->passage_count; k++)
        if (x->passages[k].derivative->seed)
            is_data[x->passages[k].derivative->seed->id] = false;

    arena scratch = {0};
    const guarder g = {x, known, is_data, &scratch};
    return guard_block(&g, &x->program->body);
}
