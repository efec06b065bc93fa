#include "opt/memory/batch.h"

#include "loopnest/tape.h"

int batch_axis(const reference *r, int l)
{
    for (int axis = 0; axis < r->value->array->rank; axis++)
        if (r->subscripts[axis].coefficient[l])
            return axis;
    return -1;
}

bool batch_makes(const batch *b, const value_use *u)
{
    return u->maker >= 0 && b->loops[u->maker] >= 0;
}

bool batch_exports(const batch *b, const value_use *u)
{
    for (int k = 0; k < u->reader_count; k++)
        if (b->loops[u->readers[k]] < 0)
            return true;
    return u->escapes;
}

/* The loop may subscript one axis, alone and whole. */
static bool can_slice_reference(const nest *n, const reference *r, int l)
{
    const array *of = r->value->array;
    const affine lone = affine_of_loop(l);
    const int axis = batch_axis(r, l);
    for (int later = axis + 1; axis >= 0 && later < of->rank; later++)
        if (r->subscripts[later].coefficient[l])
            return false;
    return !of->symmetry && array_elements(of) > 0 &&
           (axis < 0 || (affine_equal(&r->subscripts[axis], &lone) && of->shape[axis] == n->loops[l].extent));
}

static bool can_slice(const nest *n, const tape *body, int l)
{
    for (int r = 0; r < n->reference_count; r++)
        if (!can_slice_reference(n, &n->references[r], l))
            return false;
    for (int k = 0; k < n->constraint_count; k++)
        if (n->constraints[k].coefficient[l])
            return false;
    for (const operation *op = body->operations; op < body->operations + body->count; op++)
        if (op->kind == EXPR_INDEX && op->index->coefficient[l])
            return false;
    return nest_box_points(n) > 0 && (batch_axis(&n->references[0], l) >= 0 || !n->base || n->accumulates);
}

const loop_set *batch_candidates(const def_use *s)
{
    loop_set *candidates = ARENA_NEW(s->arena, loop_set, s->block.count);
    for (int place = 0; place < s->block.count; place++) {
        const nest *n = def_use_nest(s, place);
        if (!n)
            continue;
        arena scratch = {0};
        const tape body = tape_of_nest(&scratch, n);
        for (int l = 0; l < n->loop_count; l++)
            candidates[place] |= can_slice(n, &body, l) ? LOOP_BIT(l) : 0;
        arena_free(&scratch);
    }
    return candidates;
}

/* Reference -1 is the base. */
static reference operand(const nest *n, int r)
{
    return r < 0 ? (reference){n->base, n->references[0].subscripts} : n->references[r];
}

typedef struct {
    batch *batch;
    const loop_set *candidates;
    bool *seen; /* by place */
    int count, *pending;
} flood;

static void reach(flood *f, int place, const value *v, int axis)
{
    const nest *n = def_use_nest(f->batch->def_use, place);
    if (!n || f->seen[place])
        return;
    f->seen[place] = true;
    int r = -1;
    while (operand(n, r).value != v)
        r++;
    const loop_set loops = affine_loops(&operand(n, r).subscripts[axis]);
    if (!(loops & f->candidates[place]))
        return;
    f->batch->loops[place] = __builtin_ctz(loops);
    f->pending[f->count++] = place;
}

static void spread(flood *f, const value_use *u, int axis)
{
    if (axis < 0 || u->maker < 0)
        return;
    reach(f, u->maker, u->value, axis);
    for (int k = 0; k < u->reader_count; k++)
        reach(f, u->readers[k], u->value, axis);
}

/* Whether what the other members make is there in time, for each slice. */
static bool fits_makers(const batch *b, int place)
{
    const nest *n = def_use_nest(b->def_use, place);
    for (int r = n->base ? -1 : 1; r < n->reference_count; r += r < 0 ? 2 : 1) {
        const reference read = operand(n, r);
        const value_use *u = def_use_find(b->def_use, read.value);
        if (!batch_makes(b, u))
            continue;
        const nest *maker = u->nest;
        const int axis = batch_axis(&read, b->loops[place]);
        const bool goes_on = r < 0 && u->reader_count == 1 && !u->escapes && maker->reduce == n->reduce;
        if (axis != batch_axis(&maker->references[0], b->loops[u->maker]) || (axis < 0 && !goes_on))
            return false;
    }
    return true;
}

/* Members that wait for a total, or for what is computed from one, are none. */
static void settle_order(batch *b)
{
    const def_use *s = b->def_use;
    for (int place = 0; place < s->block.count; place++) {
        bool reads_member = false, reads_follower = false;
        for (int k = 0; k < s->reads[place].count; k++) {
            const value_use *u = s->reads[place].uses[k];
            reads_member |= batch_makes(b, u);
            reads_follower |= u->maker >= 0 && b->follows[u->maker];
        }
        if (b->loops[place] >= 0 && (reads_follower || !fits_makers(b, place)))
            b->loops[place] = -1;
        b->follows[place] = b->loops[place] < 0 && (reads_member || reads_follower);
    }
}

/* What stands after the first member stays after them all, unless one of them needs it. */
static void keep_late(batch *b)
{
    const def_use *s = b->def_use;
    int first = 0;
    while (first < s->block.count && b->loops[first] < 0)
        first++;
    for (int place = s->block.count - 1; place > first; place--) {
        bool needed = b->loops[place] >= 0;
        for (int k = 0; k < s->results[place].count; k++)
            for (int r = 0; r < s->results[place].uses[k]->reader_count; r++)
                needed |= !b->follows[s->results[place].uses[k]->readers[r]];
        b->follows[place] |= !needed;
    }
}

batch batch_find(const def_use *s, const loop_set *candidates, const value_use *seed, int axis)
{
    const int count = s->block.count;
    batch b = {s, seed->value->array->shape[axis], "slice", ARENA_NEW(s->arena, int, count),
               ARENA_NEW(s->arena, bool, count)};
    flood f = {&b, candidates, ARENA_NEW(s->arena, bool, count), 0, ARENA_NEW(s->arena, int, count)};
    for (int place = 0; place < count; place++)
        b.loops[place] = -1;
    spread(&f, seed, axis);
    while (f.count) {
        const int place = f.pending[--f.count];
        const nest *n = def_use_nest(s, place);
        b.name = n->loops[b.loops[place]].name;
        for (int r = n->base ? -1 : 0; r < n->reference_count; r++) {
            const reference each = operand(n, r);
            spread(&f, def_use_find(s, each.value), batch_axis(&each, b.loops[place]));
        }
    }
    settle_order(&b);
    keep_late(&b);
    return b;
}
