#include "opt/complex/split.h"

#include "loopnest/call.h"
#include "loopnest/flow.h"
#include "loopnest/operations.h"
#include "loopnest/picking.h"
#include "loopnest/symmetry.h"
#include "opt/complex/pair.h"

static bool nest_is_complex(arena *a, const nest *n)
{
    for (int r = 0; r < n->reference_count; r++)
        if (dtype_is_complex(n->references[r].value->array->type))
            return true;
    const tape body = tape_of_nest(a, n);
    for (int k = 0; k < body.count; k++)
        if (expr_has(body.operations[k].kind, OP_COMPLEX))
            return true;
    return false;
}

static const array *split_array(arena *a, table *arrays, const array *of)
{
    void **slot = table_slot(arrays, &of, sizeof of);
    if (*slot || !dtype_is_complex(of->type))
        return *slot ? *slot : of;

    array *made = *slot = ARENA_COPY(a, of, 1);
    int64_t *shape = ARENA_NEW(a, int64_t, ++made->rank);
    for (int axis = 0; axis < made->rank; axis++)
        shape[axis] = axis < of->rank ? of->shape[axis] : 2;
    made->shape = shape;
    made->type = dtype_real(of->type);
    made->has_pairs = true;
    if (of->symmetry)
        made->symmetry = symmetry_make(a, made, of->symmetry->declared, of->symmetry->declared_count);
    return made;
}

static void split_values(splitter *s)
{
    program *p = s->builder.program;
    table arrays = {.arena = s->arena};
    for (int id = 0; id < p->value_count; id++) {
        const array *of = split_array(s->arena, &arrays, p->values[id]->array);
        s->may_be_sparse[id] = of->sparse_axes;
        if (of != p->values[id]->array) {
            p->values[id] = ARENA_COPY(s->arena, p->values[id], 1);
            p->values[id]->array = of;
        }
    }

    p->inputs = ARENA_COPY(s->arena, p->inputs, p->input_count);
    for (int i = 0; i < p->input_count; i++)
        p->inputs[i].value = splitter_value(s, p->inputs[i].value);
    p->outputs = ARENA_COPY(s->arena, p->outputs, p->output_count);
    for (int o = 0; o < p->output_count; o++)
        p->outputs[o] = splitter_value(s, p->outputs[o]);
    p->through = ARENA_COPY(s->arena, p->through, p->through_count);
    for (int k = 0; k < p->through_count; k++)
        p->through[k] = split_array(s->arena, &arrays, p->through[k]);
}

static affine *with_room_for_part(arena *a, const affine *subscripts, int count)
{
    affine *longer = ARENA_NEW(a, affine, count + 1);
    for (int axis = 0; axis < count; axis++)
        longer[axis] = subscripts[axis];
    return longer;
}

static bool reads_sparse(const splitter *s, const nest *n)
{
    bool found = n->stored_count || (n->base && s->may_be_sparse[n->base->id]);
    for (int r = 0; r < n->reference_count; r++)
        found |= s->may_be_sparse[n->references[r].value->id];
    return found;
}

static bool start_nest(splitter *s, const nest *n)
{
    nest *draft = draft_of_nest(s->arena, n);
    for (reference *r = draft->references; r < draft->references + draft->reference_count; r++)
        *r = (reference){splitter_value(s, r->value),
                         with_room_for_part(s->arena, r->subscripts, r->value->array->rank)};
    const bool started = splitter_start(s, draft, n->name);
    s->is_sparse = reads_sparse(s, n);
    return started;
}

/* Writes the terms that need steps of their own, and gives the sum of the others in `rest`. */
static void split_terms(splitter *s, sink *to, const expr *e, bool negated, loop_set loops, const expr **rest)
{
    if (e->kind == EXPR_ADD || e->kind == EXPR_SUBTRACT) {
        split_terms(s, to, e->operand[0], negated, loops, rest);
        split_terms(s, to, e->operand[1], negated != (e->kind == EXPR_SUBTRACT), loops, rest);
    } else if (split_product(s, to, e, negated, loops)) {
        return;
    } else if (*rest) {
        *rest = expr_binary(s->arena, negated ? EXPR_SUBTRACT : EXPR_ADD, *rest, e);
    } else {
        *rest = negated ? expr_unary(s->arena, EXPR_NEGATE, e) : e;
    }
}

static void split_nest(splitter *s, const nest *n)
{
    if (!start_nest(s, n))
        return;
    const reference left = s->draft->references[0];
    const loop_set loops = all_loops(n);
    sink to = {s->draft, {splitter_value(s, n->base), left.subscripts}, left.value->array, n->accumulates, n->reduce};
    const expr *rest = n->body;

    if (n->reduce == REDUCE_PRODUCT && to.array->has_pairs) {
        split_running_product(s, &to, n->body, loops);
        rest = NULL;
    } else if (n->reduce == REDUCE_SUM && loops & ~reference_loops(&left)) {
        rest = NULL;
        split_terms(s, &to, n->body, false, loops, &rest);
    } else if (n->reduce == REDUCE_SUM && split_product(s, &to, n->body, false, loops)) {
        rest = NULL;
    }
    if (rest)
        splitter_write(s, &to, split_expression(s, rest), loops);
    splitter_finish(s, left.value);
}

static nest *split_condition(splitter *s, nest *n)
{
    if (!n || !nest_is_complex(s->arena, n) || !start_nest(s, n))
        return n;
    s->is_condition = true;
    const expr *test = split_expression(s, n->body).re;
    nest *made = draft_finish(s->arena, s->draft, s->draft->references[0], test, 0, s->diag);
    s->failed |= !made;
    return made;
}

static void split_window(splitter *s, const call *c)
{
    call *made = ARENA_COPY(s->arena, c, 1);
    made->results = ARENA_COPY(s->arena, c->results, c->result_count);
    made->arguments = ARENA_COPY(s->arena, c->arguments, c->argument_count);
    made->results[0].value = splitter_value(s, c->results[0].value);
    for (int k = 0; k < c->argument_count; k++)
        made->arguments[k].value = splitter_value(s, c->arguments[k].value);
    made->corner = with_room_for_part(s->arena, c->corner, c->arguments[0].value->array->rank);
    s->may_be_sparse[c->results[0].value->id] |= s->may_be_sparse[c->arguments[0].value->id];
    builder_add(&s->builder, statement_of_call(made));
}

/* A complex array's derivatives by a real one have the parts between the axes of the two. They move to the end. */
static void add_with_parts_inside(splitter *s, derivative *d, int part_axis)
{
    const value *result = d->result;
    nest *draft = draft_over_array(s->arena, result);
    const reference whole = draft->references[0];
    array model = *result->array;
    int64_t *shape = ARENA_NEW(s->arena, int64_t, model.rank);
    affine *subscripts = ARENA_NEW(s->arena, affine, model.rank);
    for (int axis = 0; axis < model.rank; axis++) {
        const int own = axis < part_axis ? axis : axis == part_axis ? model.rank - 1 : axis - 1;
        shape[axis] = model.shape[own];
        subscripts[axis] = whole.subscripts[own];
    }
    model.shape = shape;
    model.has_pairs = false;

    d->result = builder_new_temporary(&s->builder, &model, arena_format(s->arena, "%s_parts", model.name));
    builder_add(&s->builder, (statement){.kind = STATEMENT_DERIVATIVE, .derivative = d});
    draft->at = d->at;
    const expr *read = draft_read(s->arena, draft, d->result, subscripts);
    builder_add(&s->builder, statement_of_nest(draft_finish(s->arena, draft, whole, read, 0, NULL)));
}

static void split_derivative(splitter *s, const derivative *old)
{
    derivative *d = ARENA_COPY(s->arena, old, 1);
    const value **values[] = {&d->result, &d->of, &d->by, &d->second_by, &d->seed};
    for (size_t k = 0; k < sizeof values / sizeof *values; k++)
        *values[k] = splitter_value(s, *values[k]);
    if (d->seed && (d->kind == DERIVATIVE_VJP ? d->of : d->by)->array->has_pairs)
        d->seed = splitter_widened(s, d->seed, d->at);

    const array *first = (d->kind == DERIVATIVE_JVP || d->kind == DERIVATIVE_JACOBIAN ? d->of : d->by)->array;
    const value *second = d->kind == DERIVATIVE_JACOBIAN ? d->by : d->second_by, *result = d->result;
    if (first->has_pairs && second) {
        add_with_parts_inside(s, d, first->rank - 1);
        return;
    }
    if (!first->has_pairs && !(second && second->array->has_pairs))
        d->result = splitter_real_twin(s, result);
    builder_add(&s->builder, (statement){.kind = STATEMENT_DERIVATIVE, .derivative = d});
    splitter_deliver(s, result, d->result, d->at);
}

/* The two parts of a number move together, as one more loop. */
static void split_picking(splitter *s, const call *c)
{
    call *made = ARENA_COPY(s->arena, c, 1);
    made->results = ARENA_COPY(s->arena, c->results, 1);
    made->arguments = ARENA_COPY(s->arena, c->arguments, c->argument_count);
    const bool is_complex = dtype_is_complex(c->results[0].value->array->type);
    if (is_complex && (c->picking->reduce != REDUCE_SUM || c->picking->pad != 0 || c->loop_count == NEST_MAX_LOOPS)) {
        diag_set(s->diag, HBLTILE_UNSUPPORTED, c->at,
                 "at subscripts that are known only at run time, complex numbers can only be read, set or added, with "
                 "no `pad` but 0");
        s->failed = true;
        return;
    }

    if (is_complex)
        made->loops[made->loop_count++] = (loop){"part", 2};
    for (int k = 0; k <= c->argument_count; k++) {
        call_operand *operand = k ? &made->arguments[k - 1] : made->results;
        const int rank = operand->value->array->rank;
        int *loops = ARENA_NEW(s->arena, int, rank + 1);
        for (int axis = 0; axis <= rank; axis++)
            loops[axis] = axis < rank ? operand->loops[axis] : c->loop_count;
        *operand = (call_operand){splitter_value(s, operand->value), loops};
    }
    builder_add(&s->builder, statement_of_call(made));
}

static void split_block(splitter *s, const block *b);

static void split_repetition(splitter *s, const repetition *old)
{
    repetition *r = ARENA_COPY(s->arena, old, 1);
    r->carried = ARENA_COPY(s->arena, old->carried, old->carried_count);
    for (carried_value *c = r->carried; c < r->carried + r->carried_count; c++) {
        s->may_be_sparse[c->final->id] = s->may_be_sparse[c->inside->id] |=
            c->initial && s->may_be_sparse[c->initial->id];
        *c = (carried_value){splitter_value(s, c->initial), splitter_value(s, c->inside), splitter_value(s, c->next),
                             splitter_value(s, c->final), c->settles};
    }
    r->restored = ARENA_COPY(s->arena, old->restored, old->restored_count);
    for (restored_value *each = r->restored; each < r->restored + r->restored_count; each++)
        *each = (restored_value){splitter_value(s, each->was), splitter_value(s, each->value)};
    r->until = split_condition(s, old->until);

    builder_enter(&s->builder, r);
    split_block(s, &old->body);
    builder_leave(&s->builder);
    builder_add(&s->builder, statement_of_repetition(r));
}

static void split_block(splitter *s, const block *b)
{
    for (const statement *own = b->statements; own < b->statements + b->count && !s->failed; own++) {
        if (own->kind == STATEMENT_NEST && nest_is_complex(s->arena, own->nest))
            split_nest(s, own->nest);
        else if (own->kind == STATEMENT_NEST)
            builder_add(&s->builder, *own);
        else if (own->kind == STATEMENT_CALL)
            (call_moves_window(own->call) ? split_window
             : call_picks(own->call)      ? split_picking
                                          : split_call)(s, own->call);
        else if (own->kind == STATEMENT_DERIVATIVE)
            split_derivative(s, own->derivative);
        else if (own->kind == STATEMENT_DETACH)
            builder_add(&s->builder, (statement){.kind = own->kind, .detached = splitter_value(s, own->detached)});
        else
            split_repetition(s, own->repetition);

        /* A sum over a pattern is dense unless it keeps two axes; see opt/storage/storage.h. */
        const nest *n = own->kind == STATEMENT_NEST ? own->nest : NULL;
        if (n && reads_sparse(s, n) &&
            (n->references[0].value->array->rank > 1 || reference_loops(&n->references[0]) == all_loops(n)))
            s->may_be_sparse[n->references[0].value->id] = true;
    }
}

const program *complex_split(arena *a, const program *p, hbltile_diag *diag)
{
    if (!p->is_complex)
        return p;

    splitter s = {.arena = a, .diag = diag, .builder = builder_start(a, p), .timeline = timeline_of(a, p)};
    s.may_be_sparse = ARENA_NEW(a, bool, p->value_count);
    s.embeddings.arena = a;
    s.builder.program->is_complex = false;
    for (const event *e = s.timeline.events; e < s.timeline.events + s.timeline.count; e++)
        if (e->statement.kind == STATEMENT_DERIVATIVE)
            s.order += e->statement.derivative->kind == DERIVATIVE_HVP || e->statement.derivative->second_by ? 2 : 1;
    split_values(&s);
    split_block(&s, &p->body);
    return s.failed ? NULL : s.builder.program;
}
