/* The optimizer finds a Jacobian's structure in products, and cannot see into a `when`. So a guard must not take in an
 * array that is too large to store, and that the optimizer would never have made. */
#include "ad/algebra.h"
#include "ad/guarder.h"
#include "loopnest/draft.h"
#include "loopnest/parts.h"

static void move_onto(const diagonal *d, affine *forms, int count)
{
    for (affine *f = forms; f < forms + count; f++)
        for (int l = 0; l < NEST_MAX_LOOPS; l++)
            if (d->first[l] != l) {
                f->coefficient[d->first[l]] += f->coefficient[l];
                f->coefficient[l] = 0;
            }
}

nest *guard_on_diagonal(const guarder *g, const nest *n, const body_zeros *b)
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
        nodes[k] = guard_with_operands(a, b, k, nodes);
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
    return guard_rewritten(g, draft, nodes[b->tape.count - 1], loops);
}

const value *guard_free_weight(const guarder *g, const nest *n, const body_zeros *b)
{
    const operation_zeros *whole = &b->operations[b->tape.count - 1];
    if (nest_box_points(n) < GUARD_FEW_POINTS || whole->kind == ZEROS_MASKED)
        return NULL;
    for (int k = 0; k < b->tape.count; k++) {
        const operation_zeros *own = &b->operations[k];
        const value *v = n->references[b->tape.operations[k].reference].value;
        if (b->nodes[k]->kind != EXPR_READ || !own->is_factor || !g->known[v->id].has_identity || own->unbounded)
            continue;

        /* To test a sum of diagonals would make the Hessian of n pairs' forces cost n^3. */
        const bool is_too_sparse = own->kind == ZEROS_IDENTITY && g->known[v->id].is_diagonals;
        if (!own->kind || !whole->unbounded || is_too_sparse)
            return v;
    }
    return NULL;
}

/* Returns the operation without the first such factor that a test holds, and sets `taken` to that; or else NULL. */
static const expr *without_factor(arena *a, const nest *n, const expr *e, const value *weight, bool is_tested,
                                  const expr **taken)
{
    if (is_tested && e->kind == EXPR_READ && n->references[e->reference].value == weight) {
        *taken = e;
        return expr_number(a, 1);
    }
    for (int side = 0; side < expr_operand_count(e->kind); side++) {
        const expr *rest = zeros_is_factor(e->kind, side) ? without_factor(a, n, e->operand[side], weight,
                                                                           is_tested || e->kind == EXPR_WHEN, taken)
                                                          : NULL;
        if (!rest)
            continue;
        if (e->kind == EXPR_MULTIPLY && rest->kind == EXPR_NUMBER && rest->number == 1)
            return e->operand[1 - side];
        expr *copy = ARENA_COPY(a, e, 1);
        copy->operand[side] = rest;
        return copy;
    }
    return NULL;
}

nest *guard_move_outside(const guarder *g, nest *n, const value *weight)
{
    const expr *body = n->body, *taken = NULL;
    for (const expr *rest; (rest = without_factor(g->scratch, n, body, weight, false, &taken));)
        body = expr_binary(g->scratch, EXPR_MULTIPLY, rest, taken);
    return taken ? guard_rewritten(g, n, body, all_loops(n)) : n;
}

nest *guard_copy_diagonals(const guarder *g, nest *n, const value *free_weight)
{
    arena *a = g->expansion->arena;
    if (nest_box_points(n) < GUARD_FEW_POINTS || !nest_has_operation(n, EXPR_WHEN))
        return n;
    nest *copy = nest_copy(a, n), box = *n;
    box.constraint_count = box.exclusion_count = box.stored_count = 0;
    for (int r = 1; r < n->reference_count; r++) {
        const reference read = copy->references[r];
        const array *of = read.value->array;
        const loop_set loops = reference_loops(&read);
        if (read.value->id >= g->known_count || !g->known[read.value->id].diagonal || read.value == free_weight ||
            __builtin_popcount(loops) >= of->rank || reference_leaving_axis(&read, n) >= 0)
            continue;

        reference part = {NULL, draft_lone_subscripts(a, loops)};
        part.value = guard_add_nest(g, &box, draft_array_over(a, n, loops, of->name, of->type), "diagonal",
                                    part.subscripts, expr_read(a, r));
        if (!part.value)
            return NULL;
        for (int same = r; same < n->reference_count; same++)
            if (reference_equal(&copy->references[same], &read))
                copy->references[same] = part;
    }
    return copy;
}

static const expr *with_tests_stored(const guarder *g, nest *draft, const expr *e)
{
    if (e->kind == EXPR_WHEN) {
        const loop_set loops = expr_loops(draft, e), left = reference_loops(&draft->references[0]);
        const bool is_on_diagonal = __builtin_popcount(left) < draft->references[0].value->array->rank;
        return loops != all_loops(draft) || (is_on_diagonal && loops == left)
                   ? guard_stored(g, draft, "slope", e, loops)
                   : e;
    }

    expr *copy = ARENA_COPY(g->scratch, e, 1);
    for (int side = 0; side < expr_operand_count(e->kind); side++)
        if (zeros_is_factor(e->kind, side) && !(copy->operand[side] = with_tests_stored(g, draft, e->operand[side])))
            return NULL;
    return copy;
}

nest *guard_store_tests(const guarder *g, nest *n)
{
    if (nest_box_points(n) < GUARD_FEW_POINTS || !g->known[n->references[0].value->id].has_identity ||
        n->constraint_count || n->stored_count || !nest_has_operation(n, EXPR_WHEN))
        return n;
    nest *draft = draft_of_nest(g->scratch, n);
    const expr *body = with_tests_stored(g, draft, n->body);
    return body ? guard_rewritten(g, draft, body, all_loops(n)) : NULL;
}
