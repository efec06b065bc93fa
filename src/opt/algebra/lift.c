#include "opt/algebra/lift.h"

#include "base/integer.h"
#include "loopnest/call.h"
#include "loopnest/draft.h"
#include "loopnest/flow.h"
#include "loopnest/support.h"
#include "opt/algebra/accuracy.h"
#include "opt/algebra/cost.h"
#include "opt/algebra/formula.h"
#include "opt/algebra/inverse.h"
#include "opt/algebra/lift_nest.h"
#include "opt/algebra/match.h"
#include "opt/algebra/mirrors.h"
#include "opt/storage/infinity.h"
#include "opt/storage/storage.h"

#include <math.h>
#include <string.h>

enum { LIKELY_PASSES = 32 }; /* of a block that may stop early */

static const char UNNAMED[] = "i";

/* A value is `of` with its axis a at place[a]. */
typedef struct {
    const value *of;
    uint8_t place[ARRAY_MAX_RANK];
} original;

typedef struct {
    graph *graph;
    arena *kept;
    tensor **tensors; /* these four by value */
    bool *is_output;
    const bool *may_be_infinite; /* NULL without sparse arrays */
    original *originals;
    table definitions, nests;
    int placed_count;
    tensor **placed; /* the results of nests that are no polynomials */
    level *floor,
        *call_floor; /* nothing leaves a block of one pass, and no call, which may fail, one that may not run */
} lifter;

/* A recipe in the making. */
typedef struct {
    const lifter *lifter;
    recipe *recipe;
    level *level;
    double largest;
} needs;

static void lift_block(lifter *l, const block *b);

static tensor *add_value(lifter *l, const value *v, level *at)
{
    loop axes[ARRAY_MAX_RANK];
    for (int axis = 0; axis < v->array->rank; axis++)
        axes[axis] = (loop){UNNAMED, v->array->shape[axis]};
    tensor *t = graph_tensor(l->graph, TENSOR_ARRAY, v->array->rank, axes, v->array->type, at);
    t->value = v;
    t->sparse_axes = v->array->sparse_axes;
    t->may_be_infinite = l->may_be_infinite && l->may_be_infinite[v->id];
    t->density = array_density(v->array);
    t->name = v->array->name;
    t->is_output = l->is_output[v->id];
    mirrors_note(l->graph->arena, t);
    return l->tensors[v->id] = t;
}

static void name_axis(tensor *t, int axis, const char *name)
{
    ((loop *)t->axes)[axis].name = name;
}

static double size_of(const tensor *t, axis_set axes)
{
    double size = 1;
    FOR_EACH_BIT (axis, axes)
        size *= (double)t->axes[axis].extent;
    return size;
}

/* A square matrix with orthonormal columns has orthonormal rows. */
static void set_orthonormal(tensor *t, axis_set summed, axis_set batch)
{
    const axis_set others = (axis_set)first_bits(t->rank) & ~summed & ~batch;
    t->orthonormal[0] = summed;
    t->orthonormal[1] = size_of(t, summed) == size_of(t, others) ? others : 0;
    t->orthonormal_batch = batch;
}

static void apply_declarations(const lifter *l, tensor *t)
{
    const program *p = l->graph->program;
    for (int k = 0; k < p->orthonormal_count; k++)
        if (p->orthonormal[k].value == t->value) {
            set_orthonormal(t, p->orthonormal[k].summed_axes, 0);
            t->numerics.declared_orthonormal = true;
        }
}

static void add_need(void *context, const value *v)
{
    needs *n = context;
    tensor *t = n->lifter->tensors[v->id];
    *ARENA_PUSH(n->lifter->graph->arena, n->recipe->needs, n->recipe->need_count) = t;
    n->level = level_deeper(n->level, t->level);
    n->largest = fmax(n->largest, t->size * t->density);
}

static needs start_needs(const lifter *l, statement s, level *floor)
{
    needs n = {l, graph_recipe(l->graph, (polynomial){0}, 0), floor, 1};
    n.recipe->statement = ARENA_COPY(l->graph->arena, &s, 1);
    return n;
}

/* It is held until the whole program is lifted, so that planning a sum does not walk back through all of that. */
static void list(lifter *l, tensor *t, const polynomial *definition, recipe *r, double cost)
{
    graph *g = l->graph;
    r->cost = (cost + (t->is_output ? 0 : cost_of_keeping(g, t->size * t->density, t->type))) * t->level->passes;
    t->written = r;
    t->written_definition = definition;
    if (definition)
        accuracy_note(g, t, definition);
    graph_redefine(g, t, definition, r);
    graph_hold(g, t);
    *ARENA_PUSH(g->arena, g->listed, g->listed_count) = t;
}

static nest *reading_originals(const lifter *l, nest *n)
{
    nest *copy = n;
    for (int r = 1; r < n->reference_count; r++) {
        const original *o = &l->originals[n->references[r].value->id];
        if (!o->of)
            continue;
        copy = copy == n ? nest_copy(l->kept, n) : copy;
        copy->references[r].value = o->of;
        for (int axis = 0; axis < o->of->array->rank; axis++)
            copy->references[r].subscripts[o->place[axis]] = n->references[r].subscripts[axis];
    }
    return copy;
}

/* Makes the tensor a copy of an earlier one. */
static const polynomial *copy_of(lifter *l, const tensor *t, tensor *earlier, const uint8_t *place)
{
    const array *own = t->value->array, *other = earlier->value->array;
    if (own->padded == other->padded && own->pad == other->pad && own->sparse_axes == other->sparse_axes &&
        !t->orthonormal[0]) {
        l->originals[t->value->id].of = earlier->value;
        memcpy(l->originals[t->value->id].place, place, (size_t)t->rank);
    }
    term whole = term_of_tensor(l->graph->arena, earlier);
    memcpy(whole.axis, place, (size_t)t->rank);
    const polynomial p = polynomial_of_term(l->graph->arena, whole);
    return ARENA_COPY(l->graph->arena, &p, 1);
}

/* Value numbering, up to renaming and transposition. */
static const polynomial *unless_known(lifter *l, tensor *t, const polynomial *p)
{
    uint8_t place[ARRAY_MAX_RANK];
    tensor *copied = p->count == 1 && p->terms->coefficient == 1 ? term_as_permutation(p->terms, place) : NULL;
    if (copied && copied->value)
        return l->originals[copied->value->id].of ? p : copy_of(l, t, copied, place);
    const uint64_t key[] = {hash_polynomial(p), (uintptr_t)t->level, t->type};
    tensor **known = (tensor **)table_slot(&l->definitions, key, sizeof key);
    if (*known && match_polynomials(p, (*known)->written_definition, place))
        return copy_of(l, t, *known, place);
    *known = t;
    return p;
}

static const polynomial *unless_repeated(lifter *l, tensor *t, const nest *n)
{
    nest_key key = formula_key(l->graph->arena, n);
    *ARENA_PUSH(l->graph->arena, key.words, key.count) = (intptr_t)t->level;
    tensor **known = (tensor **)table_slot(&l->nests, key.words, (size_t)key.count * sizeof *key.words);
    if (*known && t->size > 0)
        return copy_of(l, t, *known, term_of_tensor(l->graph->arena, t).axis);
    *known = t;
    return NULL;
}

/* A little more expensive is allowed, since the search may yet gain by it. If not, the nest as written comes back. */
static void try_partial_write(lifter *l, tensor *t)
{
    graph *g = l->graph;
    const recipe *r = t->holds ? lift_partial_write(g, l->tensors, t->written->statement->nest, t) : NULL;
    if (!r)
        return;
    graph_start_trial(g);
    const checkpoint before = graph_checkpoint(g);
    graph_redefine(g, t, NULL, r);
    if (g->balance > t->written->cost / 8)
        graph_roll_back(g, before);
}

/* An elementwise statement that adds to a Jacobian or a Hessian, such as a damping term, counts as a part of it. */
static bool counts_as_derived(const lifter *l, const nest *n)
{
    if (n->derived || l->graph->fast_math)
        return true;
    if (reference_loops(&n->references[0]) != all_loops(n))
        return false;

    for (int r = 0; r < n->reference_count; r++) {
        const value *read = r ? n->references[r].value : n->base;
        const tensor_numerics *own = read ? &l->tensors[read->id]->numerics : NULL;
        if (own && own->derived && own->has_identity && own->generated)
            return true;
    }
    return false;
}

/* Whether it stays exactly as written, so that an expression has the same value here as anywhere else. */
static bool is_elementwise(const lifter *l, const nest *n, const polynomial *p)
{
    FOR_EACH_TERM (t, p)
        if (t->factor_count && accuracy_has_identity(t) && term_is_derived(t, UINT64_MAX))
            return false;

    const bool copies = p->count == 1 && p->terms->factor_count == 1 && p->terms->coefficient == 1;
    return !l->graph->fast_math && p->count && !copies && reference_loops(&n->references[0]) == all_loops(n);
}

/* A derivative's guard may be left out of the definition, so that statement is pinned too. */
static const polynomial *definition_of(lifter *l, tensor *t, const nest *n)
{
    const polynomial *p = lift_nest(l->graph, l->tensors, n, t);
    if (p && !is_elementwise(l, n, p) && !(n->derived && n->body->kind == EXPR_WHEN))
        return unless_known(l, t, p);

    const polynomial *copy = !p && nest_makes_pattern(l->graph->arena, n) ? NULL : unless_repeated(l, t, n);
    t->numerics.is_pinned = p && !copy;
    return copy ? copy : p;
}

static void lift_nest_statement(lifter *l, nest *written)
{
    nest *n = reading_originals(l, written);
    const statement s = {.kind = STATEMENT_NEST, .nest = n};
    const reference *left = &n->references[0];
    needs found = start_needs(l, s, l->floor);
    statement_visit_reads(&s, add_need, &found);
    tensor *t = add_value(l, left->value, found.level);
    /* A large array that is quick to make is not worth keeping from pass to pass. */
    if (!found.recipe->need_count ||
        (t->size * t->density > found.largest && !t->sparse_axes && reference_loops(left) == all_loops(n)))
        t->level = l->graph->current;
    t->at = n->at;
    for (int axis = 0; axis < t->rank; axis++)
        if (affine_loops(&left->subscripts[axis]))
            name_axis(t, axis, n->loops[__builtin_ctz(affine_loops(&left->subscripts[axis]))].name);
    apply_declarations(l, t);
    t->numerics.derived = counts_as_derived(l, n);
    list(l, t, definition_of(l, t, n), found.recipe, cost_of_nest(l->graph->arena, n));
    if (!t->definition)
        *ARENA_PUSH(l->graph->arena, l->placed, l->placed_count) = t;
}

static axis_set axes_among(const call_operand *operand, loop_set loops)
{
    axis_set axes = 0;
    for (int axis = 0; axis < operand->value->array->rank; axis++)
        axes |= (axis_set)(loops >> operand->loops[axis] & 1) << axis;
    return axes;
}

static tensor *add_result(lifter *l, const call *c, const call_operand *result, level *at)
{
    tensor *t = add_value(l, result->value, at);
    t->at = c->at;
    for (int axis = 0; axis < t->rank && result->loops; axis++)
        name_axis(t, axis, c->loops[result->loops[axis]].name);
    const bool is_vectors =
        ((c->kind == CALL_SVD || c->kind == CALL_QR) && result == c->results) ||
        ((c->kind == CALL_SVD || c->kind == CALL_EIGH) && result == c->results + c->result_count - 1);
    if (is_vectors && result->loops)
        set_orthonormal(t, axes_among(result, c->rows | c->columns), axes_among(result, c->batch));
    apply_declarations(l, t);
    return t;
}

static tensor *add_statement(lifter *l, const needs *found, double cost)
{
    tensor *t = graph_tensor(l->graph, TENSOR_STATEMENT, 0, NULL, DTYPE_F64, found->level);
    list(l, t, NULL, found->recipe, cost);
    return t;
}

static void list_result(lifter *l, tensor *result, tensor *maker)
{
    result->recipe = graph_recipe_needing(l->graph, maker, 0);
    graph_hold(l->graph, result);
    *ARENA_PUSH(l->graph->arena, l->graph->listed, l->graph->listed_count) = result;
}

static factor operand_factor(const lifter *l, const call_operand *operand)
{
    const original *o = &l->originals[operand->value->id];
    factor f = {.tensor = l->tensors[(o->of ? o->of : operand->value)->id], .derived = l->graph->fast_math};
    for (int axis = 0; axis < f.tensor->rank; axis++)
        f.index[o->of ? o->place[axis] : axis] = (uint8_t)operand->loops[axis];
    return f;
}

static const polynomial *lift_solve(lifter *l, const call *c, tensor *result)
{
    factor operands[2] = {operand_factor(l, &c->arguments[0]), operand_factor(l, &c->arguments[c->argument_count - 1])};
    loop *loops = ARENA_COPY(l->graph->arena, c->loops, c->loop_count);
    term t = {1, result->rank, c->loop_count, c->argument_count, .indices = loops, .factors = operands};
    for (int k = 0; k < c->argument_count; k++) {

        if (operands[k].tensor->type != result->type || operands[k].tensor->size == 0)
            return NULL;
        for (int axis = 0; axis < operands[k].tensor->rank; axis++) /* a call on whole arrays has made-up names */
            if (operands[k].tensor->axes[axis].name != UNNAMED)
                loops[operands[k].index[axis]].name = operands[k].tensor->axes[axis].name;
    }
    for (int axis = 0; axis < result->rank; axis++)
        t.axis[axis] = (uint8_t)c->results[0].loops[axis];
    inversion asked = {.owner = result, .name = c->name, .floor = l->call_floor, .may_form = c->kind == CALL_INVERSE};
    for (int axis = 0; axis < operands[0].tensor->rank; axis++) {
        asked.sides[0] |= (axis_set)(c->rows >> operands[0].index[axis] & 1) << axis;
        asked.sides[1] |= (axis_set)(c->columns >> operands[0].index[axis] & 1) << axis;
    }
    term inverse, whole;
    if (!inverse_split(l->graph, operands[0].tensor, &asked, &inverse) ||
        !term_substitute(l->graph->arena, &t, 0, &inverse, &whole))
        return NULL;
    if (c->kind == CALL_INVERSE)
        result->numerics.inverts = operands[0].tensor;
    else
        accuracy_note_solve(l->graph, operands[0].tensor, operands[1].tensor);
    const polynomial p = polynomial_of_term(l->graph->arena, whole);
    return ARENA_COPY(l->graph->arena, &p, 1);
}

static void lift_call(lifter *l, const statement *s)
{
    const call *c = s->call;
    needs found = start_needs(l, *s, l->call_floor);
    statement_visit_reads(s, add_need, &found);
    if (c->kind == CALL_INVERSE || c->kind == CALL_SOLVE) {
        tensor *t = add_result(l, c, c->results, found.level);
        const polynomial *p = lift_solve(l, c, t);
        list(l, t, p ? unless_known(l, t, p) : NULL, found.recipe, cost_of_call(c));
        return;
    }
    tensor *maker = add_statement(l, &found, cost_of_call(c));
    for (int k = 0; k < c->result_count; k++)
        list_result(l, add_result(l, c, &c->results[k], found.level), maker);
}

static void lift_repetition(lifter *l, const statement *s)
{
    const repetition *r = s->repetition;
    const lifter outside = *l;
    level *outer = l->graph->current;
    const int64_t passes = max64(r->until || r->fixpoint ? min64(r->passes, LIKELY_PASSES) : r->passes, 1);
    const level inner = {l->graph->current, l->graph->current->depth + 1, l->graph->current->passes * (double)passes,
                         .repetition = r};
    l->graph->current = ARENA_COPY(l->graph->arena, &inner, 1);
    l->floor = r->passes <= 1 ? l->graph->current : l->floor;
    l->call_floor = r->passes <= 1 || r->until ? l->graph->current : l->call_floor;
    if (r->index)
        add_value(l, r->index, l->graph->current);
    tensor **carried = l->graph->current->carried = ARENA_NEW(l->graph->arena, tensor *, r->carried_count);
    for (int k = 0; k < r->carried_count; k++) {
        carried[k] = add_value(l, r->carried[k].inside, l->graph->current);
        apply_declarations(l, carried[k]);
    }
    for (int k = 0; k < r->restored_count; k++)
        add_value(l, r->restored[k].value, l->graph->current);
    lift_block(l, &r->body);
    needs found = start_needs(l, *s, l->graph->current);
    if (r->reverses)
        add_need(&found, r->reverses);
    fixpoint_visit_reads(r, add_need, &found);
    if (r->until)
        statement_visit_reads(&(statement){.kind = STATEMENT_NEST, .nest = r->until}, add_need, &found);
    for (int k = 0; k < r->carried_count; k++) {
        add_need(&found, r->carried[k].next);
        if (r->carried[k].initial)
            add_need(&found, r->carried[k].initial);
    }
    found.level = outer;
    tensor *maker = add_statement(l, &found, 0);
    maker->inner = l->graph->current;
    l->graph->current = outer;
    l->floor = outside.floor;
    l->call_floor = outside.call_floor;
    if (r->record)
        list_result(l, add_value(l, r->record, l->graph->current), maker);
    for (int k = 0; k < r->carried_count; k++) {
        list_result(l, add_value(l, r->carried[k].final, l->graph->current), maker);
        apply_declarations(l, l->tensors[r->carried[k].final->id]);
    }
}

static void lift_block(lifter *l, const block *b)
{
    for (const statement *s = b->statements; s < b->statements + b->count; s++) {
        l->graph->statements++;
        if (s->kind == STATEMENT_NEST)
            lift_nest_statement(l, s->nest);
        else if (s->kind == STATEMENT_CALL)
            lift_call(l, s);
        else if (s->kind == STATEMENT_REPETITION)
            lift_repetition(l, s);
    }
}

double lift_program(graph *g, arena *kept)
{
    const program *p = g->program;
    lifter l = {.graph = g, .kept = kept, .floor = &g->top, .call_floor = &g->top};
    g->current = &g->top;
    l.tensors = ARENA_NEW(g->arena, tensor *, p->value_count);
    l.originals = ARENA_NEW(g->arena, original, p->value_count);
    g->is_sparse = program_is_sparse(p);
    l.may_be_infinite = g->is_sparse ? infinity_of_values(g->arena, p) : NULL;
    l.is_output = ARENA_NEW(g->arena, bool, p->value_count);
    for (int o = 0; o < p->output_count; o++)
        l.is_output[p->outputs[o]->id] = true;
    l.definitions = l.nests = (table){.arena = g->arena};
    for (int i = 0; i < p->input_count; i++)
        apply_declarations(&l, add_value(&l, p->inputs[i].value, &g->top));
    const block body = program_live_body(kept, p);
    lift_block(&l, &body);
    for (int o = 0; o < p->output_count; o++)
        graph_hold(g, l.tensors[p->outputs[o]->id]);
    for (int k = g->listed_count - 1; k >= 0; k--)
        if (g->listed[k]->value || g->listed[k]->kind == TENSOR_STATEMENT)
            graph_release(g, g->listed[k]);
    const double cost = graph_cost(g);
    for (int k = 0; k < l.placed_count; k++)
        try_partial_write(&l, l.placed[k]);
    return cost;
}
