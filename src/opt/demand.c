#include "opt/demand.h"

#include "base/integer.h"
#include "loopnest/builder.h"
#include "loopnest/flow.h"
#include "loopnest/support.h"
#include "loopnest/tape.h"

typedef struct {
    bool is_whole;   /* something other than a plain nest's reference needs it */
    interval *box;   /* along each axis; NULL until it has a reader */
    int64_t *origin; /* NULL, or where the part that is kept starts */
    const value *part;
} demand;

static void need_whole(void *context, const value *v)
{
    ((demand *)context)[v->id].is_whole = true;
}

static bool is_plain(const nest *n)
{
    for (int r = 0; r < n->reference_count; r++)
        if (n->references[r].value->array->symmetry)
            return false;
    return !nest_is_sparse(n) && nest_box_points(n) > 0;
}

static void need_reads(arena *a, demand *demands, const nest *n)
{
    if (n->base)
        need_whole(demands, n->base);
    for (const reference *r = n->references + 1; r < n->references + n->reference_count; r++) {
        demand *own = &demands[r->value->id];
        const bool is_first = !own->box;
        if (is_first)
            own->box = ARENA_NEW(a, interval, r->value->array->rank);
        for (int axis = 0; axis < r->value->array->rank; axis++) {
            const interval read = affine_range(&r->subscripts[axis], n), had = is_first ? read : own->box[axis];
            own->box[axis] = (interval){min64(had.low, read.low), max64(had.high, read.high)};
        }
    }
}

/* Whether nothing but subscripts, and of the result's only this axis, depends on the loop that the axis has alone. */
static bool may_cut(const nest *n, const tape *body, int axis)
{
    const reference *result = n->references;
    const int l = affine_lone_loop(&result->subscripts[axis]);
    if (l < 0 || n->loops[l].extent != result->value->array->shape[axis])
        return false;
    for (int other = 0; other < result->value->array->rank; other++)
        if (other != axis && result->subscripts[other].coefficient[l])
            return false;
    for (const operation *op = body->operations; op < body->operations + body->count; op++)
        if (op->kind == EXPR_INDEX && op->index->coefficient[l])
            return false;
    return true;
}

/* The nest on the points that are needed. Its result is still the whole array, at the same elements. */
static nest *narrowed(builder *b, nest *n, demand *own)
{
    const array *of = n->references[0].value->array;
    if (own->is_whole || !own->box || n->base || n->constraint_count)
        return n;

    nest *cut = n;
    int64_t *shape = NULL;
    const tape body = tape_of_nest(b->arena, n);
    for (int axis = 0; axis < of->rank; axis++) {
        const int64_t first = max64(own->box[axis].low, 0), end = min64(own->box[axis].high + 1, of->shape[axis]);
        if (end <= first || 2 * (end - first) > of->shape[axis] || !may_cut(n, &body, axis))
            continue;
        if (cut == n) {
            cut = nest_copy(b->arena, n);
            shape = ARENA_COPY(b->arena, of->shape, of->rank);
            own->origin = ARENA_NEW(b->arena, int64_t, of->rank);
        }

        const int l = affine_lone_loop(&n->references[0].subscripts[axis]);
        own->origin[axis] = first;
        shape[axis] = cut->loops[l].extent = end - first;
        for (reference *r = cut->references; r < cut->references + cut->reference_count; r++)
            for (affine *f = r->subscripts; f != r->subscripts + r->value->array->rank; f++)
                f->constant += first * f->coefficient[l];
    }

    if (cut != n) {
        array *part = ARENA_COPY(b->arena, of, 1);
        part->shape = shape;
        own->part = builder_new_value(b, part);
    }
    return cut;
}

static nest *on_parts(arena *a, const demand *demands, nest *n)
{
    nest *moved = n;
    for (int r = 0; r < n->reference_count; r++) {
        const demand *own = &demands[n->references[r].value->id];
        if (!own->part)
            continue;
        moved = moved == n ? nest_copy(a, n) : moved;
        moved->references[r].value = own->part;
        for (int axis = 0; axis < own->part->array->rank; axis++)
            moved->references[r].subscripts[axis].constant -= own->origin[axis];
    }
    return moved;
}

const program *demand_apply(arena *a, const program *p)
{
    demand *demands = ARENA_NEW(a, demand, p->value_count);
    for (int o = 0; o < p->output_count; o++)
        need_whole(demands, p->outputs[o]);
    for (int k = 0; k < p->orthonormal_count; k++)
        need_whole(demands, p->orthonormal[k].value);

    builder b = builder_start(a, p);
    statement *statements = ARENA_COPY(a, p->body.statements, p->body.count);
    for (int place = p->body.count - 1; place >= 0; place--) {
        statement *s = &statements[place];
        if (s->kind == STATEMENT_NEST && is_plain(s->nest)) {
            s->nest = narrowed(&b, s->nest, &demands[s->nest->references[0].value->id]);
            need_reads(a, demands, s->nest);
        } else {
            statement_visit_reads(s, need_whole, demands);
        }
    }
    if (b.program->value_count == p->value_count)
        return p;

    for (const statement *s = statements; s < statements + p->body.count; s++)
        builder_add(&b, s->kind == STATEMENT_NEST ? statement_of_nest(on_parts(a, demands, s->nest)) : *s);
    return b.program;
}
