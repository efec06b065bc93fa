#include "opt/complex/splitter.h"

#include "base/integer.h"
#include "loopnest/support.h"
#include "opt/complex/pair.h"

/* Of an operand that a formula may repeat some dozens of times, and each derivative some times more. */
enum { MAX_REPEATED_SIZE = 64, MAX_DIFFERENTIATED_SIZE = 16 };

const value *splitter_value(const splitter *s, const value *old)
{
    return old ? s->builder.program->values[old->id] : NULL;
}

bool splitter_start(splitter *s, const nest *draft, const char *name)
{
    s->draft = draft_of_nest(s->arena, draft);
    s->name = name;
    s->is_sparse = s->is_condition = false;
    s->pairs = s->outlines = (table){.arena = s->arena};
    s->type = !draft->body || nest_compute_type(draft) != DTYPE_F32 ? DTYPE_F64 : DTYPE_F32;
    if (draft->loop_count > NEST_MAX_LOOPS - 2)
        return !SPLITTER_FAIL(s, "a statement with complex numbers has at most %d indices", NEST_MAX_LOOPS - 2);

    s->part = s->draft->loop_count++;
    s->other = s->draft->loop_count++;
    s->draft->loops[s->part] = (loop){"part", 2};
    s->draft->loops[s->other] = (loop){"other", 2};
    return true;
}

static affine *with_part(arena *a, const array *of, const affine *subscripts, affine part)
{
    affine *own = ARENA_COPY(a, subscripts, of->rank);
    if (of->has_pairs)
        own[of->rank - 1] = part;
    return own;
}

static const expr *read_part(splitter *s, reference r, affine part)
{
    return draft_read(s->arena, s->draft, r.value, with_part(s->arena, r.value->array, r.subscripts, part));
}

pair splitter_read(splitter *s, reference r)
{
    const expr *first = read_part(s, r, (affine){0});
    if (!r.value->array->has_pairs)
        return pair_of_real(first);
    return (pair){first, read_part(s, r, (affine){.constant = 1}), true, read_part(s, r, affine_of_loop(s->part))};
}

void splitter_write_part(splitter *s, sink *to, affine part, const expr *body, loop_set loops)
{
    if (s->failed)
        return;
    nest draft = *s->draft;
    const nest *conditions = to->draft ? to->draft : &(nest){0};
    draft.constraint_count = conditions->constraint_count;
    draft.constraints = conditions->constraints;
    draft.stored_count = conditions->stored_count;
    draft.name = to->draft ? s->name : NULL;

    const reference left = {builder_new_value(&s->builder, to->array),
                            with_part(s->arena, to->array, to->left.subscripts, part)};
    nest *n = draft_finish(s->arena, &draft, left, body ? body : expr_number(s->arena, 0), loops, s->diag);
    s->failed = !n;
    if (!n)
        return;

    n->base = to->left.value;
    n->accumulates = to->accumulates && n->base;
    n->reduce = to->reduce;
    builder_add(&s->builder, statement_of_nest(n));
    to->left.value = left.value;
    s->last = n;
}

/* The two parts in one expression. Negated, what `when` leaves out is -0, which changes no sum. */
static const expr *each_part_in_turn(splitter *s, pair z)
{
    arena *a = s->arena;
    const affine part = affine_of_loop(s->part);
    const expr *index = expr_index(a, &part), *is_first = expr_binary(a, EXPR_EQUAL, index, expr_number(a, 0));
    const pair minus = pair_negate(a, z);
    const pair first = pair_each(a, EXPR_WHEN, pair_of_real(minus.re), is_first, true);
    const pair second = pair_each(a, EXPR_WHEN, pair_of_real(minus.im), index, true);
    return pair_subtract(a, pair_negate(a, first), second).re;
}

void splitter_write(splitter *s, sink *to, pair z, loop_set loops)
{
    const reference left = {&(value){.array = to->array}, to->left.subscripts};
    if (!to->array->has_pairs) {
        splitter_write_part(s, to, (affine){0}, z.re, loops);
    } else if (z.both) {
        splitter_write_part(s, to, affine_of_loop(s->part), z.both, loops);
    } else if (!(loops & ~reference_loops(&left)) && (s->is_sparse || (z.re && z.im && !s->order))) {
        /* A second nest would pass over the arrays again, or have to find the entries. A dense derivative is simpler
         * with two. */
        splitter_write_part(s, to, affine_of_loop(s->part), each_part_in_turn(s, z), loops);
    } else {
        const bool replaces = to->left.value && !to->accumulates;
        if (z.re || !z.im || replaces)
            splitter_write_part(s, to, (affine){0}, z.re, loops);
        if (z.im || replaces)
            splitter_write_part(s, to, (affine){.constant = 1}, z.im, loops);
    }
    to->accumulates = true;
}

void splitter_finish(splitter *s, const value *result)
{
    if (!s->failed)
        s->last->references[0].value = result;
}

void loop_order_add(loop_order *order, loop_set loops, const reference *like)
{
    const int rank = like && like->value ? like->value->array->rank : 0;
    for (int axis = 0; axis <= rank; axis++) {
        loop_set fresh = loops & ~order->set & (axis < rank ? affine_loops(&like->subscripts[axis]) : loops);
        for (order->set |= fresh; fresh; fresh &= fresh - 1)
            order->loops[order->count++] = __builtin_ctz(fresh);
    }
}

loop_order loop_order_of(loop_set loops)
{
    loop_order order = {0};
    loop_order_add(&order, loops, NULL);
    return order;
}

sink splitter_temporary(splitter *s, const loop_order *axes, bool is_complex, const char *tag)
{
    const int rank = axes->count + is_complex;
    int64_t *shape = ARENA_NEW(s->arena, int64_t, rank);
    affine *subscripts = ARENA_NEW(s->arena, affine, rank);
    for (int axis = 0; axis < axes->count; axis++) {
        shape[axis] = s->draft->loops[axes->loops[axis]].extent;
        subscripts[axis] = affine_of_loop(axes->loops[axis]);
    }
    if (is_complex)
        shape[rank - 1] = 2;

    const array model = {.rank = rank, .shape = shape, .type = s->type, .has_pairs = is_complex};
    const array *made = builder_new_array(&s->builder, &model, arena_format(s->arena, "%s_%s", s->name, tag));
    /* The value is only there to be read if a nest has failed. */
    return (sink){.left = {s->failed ? builder_new_value(&s->builder, made) : NULL, subscripts}, .array = made};
}

reference splitter_expanded(splitter *s, const loop_order *axes, pair z, pair w, const char *tag)
{
    sink to = splitter_temporary(s, axes, false, tag);
    affine *whole = to.left.subscripts;
    to.accumulates = s->order > 0; /* the adjoint of a replacement would take a copy */
    for (int k = 0; k < 4; k++) {
        const pair own = k < 2 ? z : w;
        if (own.both && k % 2)
            continue;

        to.left.subscripts = ARENA_COPY(s->arena, whole, axes->count);
        for (int axis = 0; axis < axes->count; axis++)
            if (axes->loops[axis] == s->other || (axes->loops[axis] == s->part && !own.both))
                to.left.subscripts[axis] = (affine){.constant = axes->loops[axis] == s->other ? k / 2 : k % 2};
        splitter_write_part(s, &to, (affine){0}, own.both ? own.both : k % 2 ? own.im : own.re, 0);
    }
    return (reference){to.left.value, whole};
}

outline splitter_outline(splitter *s, const expr *e)
{
    if (!e)
        return (outline){0};
    void **slot = table_slot(&s->outlines, &e, sizeof e);
    if (*slot)
        return *(outline *)*slot;

    outline own = {.size = 1};
    if (e->kind == EXPR_READ)
        own.loops = reference_loops(&s->draft->references[e->reference]);
    if (e->kind == EXPR_INDEX)
        own.loops = affine_loops(e->index);
    for (int k = 0; k < expr_operand_count(e->kind); k++) {
        const outline operand = splitter_outline(s, e->operand[k]);
        own = (outline){own.loops | operand.loops, saturating_add(own.size, operand.size)};
    }
    *slot = ARENA_COPY(s->arena, &own, 1);
    return own;
}

outline splitter_outline_of_pair(splitter *s, pair z)
{
    const outline re = splitter_outline(s, z.re), im = splitter_outline(s, z.im);
    return (outline){re.loops | im.loops, max64(re.size, im.size)};
}

pair splitter_shortened(splitter *s, pair z)
{
    const outline own = splitter_outline_of_pair(s, z);
    if (own.size <= (s->order ? MAX_DIFFERENTIATED_SIZE : MAX_REPEATED_SIZE) || s->is_condition)
        return z;

    /* Under `stored`, the array is computed on those entries alone. */
    const loop_order axes = loop_order_of(s->draft->stored_count ? all_loops(s->draft) >> 2 : own.loops);
    sink to = splitter_temporary(s, &axes, z.is_complex, "operand");
    to.draft = s->draft->stored_count ? s->draft : NULL;
    splitter_write(s, &to, z, axes.set);
    return s->failed ? z : splitter_read(s, to.left);
}

const value *splitter_real_twin(splitter *s, const value *result)
{
    array model = *result->array;
    model.rank -= model.has_pairs;
    model.has_pairs = false;
    return result->array->has_pairs
               ? builder_new_temporary(&s->builder, &model, arena_format(s->arena, "%s_real", model.name))
               : result;
}

void splitter_deliver(splitter *s, const value *result, const value *twin, position at)
{
    if (twin == result)
        return;
    nest *draft = draft_over_array(s->arena, result);
    affine *subscripts = draft->references[0].subscripts;
    subscripts[--draft->loop_count] = (affine){0};
    draft->at = at;

    splitter inner = *s;
    if (splitter_start(&inner, draft, result->array->name)) {
        sink to = {.left = {NULL, subscripts}, .array = result->array};
        splitter_write(&inner, &to, splitter_read(&inner, (reference){twin, subscripts}), 0);
        splitter_finish(&inner, result);
    }
    s->builder = inner.builder;
    s->failed = inner.failed;
}

const value *splitter_widened(splitter *s, const value *v, position at)
{
    if (v->array->has_pairs)
        return v;
    array model = *v->array;
    int64_t *shape = ARENA_NEW(s->arena, int64_t, model.rank + 1);
    for (int axis = 0; axis <= model.rank; axis++)
        shape[axis] = axis < model.rank ? model.shape[axis] : 2;
    model = (array){.rank = model.rank + 1, .shape = shape, .has_pairs = true};
    model.type = v->array->type == DTYPE_F32 ? DTYPE_F32 : DTYPE_F64;

    const value *wide = builder_new_temporary(&s->builder, &model, arena_format(s->arena, "%s_wide", v->array->name));
    splitter_deliver(s, wide, v, at);
    return wide;
}
