/* An expression has one value wherever it is written, so no result changes. */
#include "opt/fusion/shared_parts.h"

#include "ad/substitute.h"
#include "loopnest/draft.h"
#include "loopnest/operations.h"
#include "loopnest/parts.h"

#include <string.h>

enum { MAX_OPERATIONS = 128 }; /* of a body written out in full */

typedef struct {
    arena *arena;
    const member *first; /* that has the part */
    const expr *part;
    reference stored; /* in the first's loops */
} sharing;

/* An epilogue is taken from the program as it stands, so it must not change. */
static bool can_share(const member *m)
{
    const nest *n = m->of->nest;
    if (m->of->finishes || n->constraint_count || !expr_is_small(n->body, MAX_OPERATIONS) ||
        nest_has_operation(n, EXPR_INDEX))
        return false;
    for (const reference *r = n->references; r < n->references + n->reference_count; r++)
        if (reference_leaving_axis(r, n) >= 0 || r->value->array->type != nest_compute_type(n))
            return false;
    return true;
}

/* Whether the images rename the first's loops to the other's, and the bands cut them alike. */
static bool has_same_boxes(const member *first, const member *other, const affine *images)
{
    const nest *n = first->of->nest;
    loop_set taken = 0;
    for (int l = 0; l < n->loop_count; l++) {
        const int image = affine_lone_loop(&images[l]);
        if (image < 0 || n->loops[l].extent != other->of->nest->loops[image].extent)
            return false;
        taken |= LOOP_BIT(image);
    }
    for (int depth = 0; depth < first->depth; depth++) {
        const schedule_window *w = &first->windows[depth], *v = &other->windows[depth];
        if (affine_lone_loop(&images[w->loop]) != v->loop || w->scale != v->scale || w->before != v->before ||
            w->after != v->after)
            return false;
    }
    return __builtin_popcount(taken) == n->loop_count;
}

/* The expression of the member's draft, with reads of the stored part. */
static const expr *with_part_read(const sharing *s, const member *m, nest *draft, const expr *e)
{
    unifier u = {.from = s->first->of->nest, .to = m->of->nest};
    if (unify_parts(s->arena, &u, s->part, e) && has_same_boxes(s->first, m, u.images)) {
        const int rank = s->stored.value->array->rank;
        return draft_read(s->arena, draft, s->stored.value,
                          substitute_forms(s->arena, s->stored.subscripts, rank, u.images));
    }

    expr copy = *e;
    for (int side = 0; side < expr_operand_count(e->kind); side++)
        copy.operand[side] = with_part_read(s, m, draft, e->operand[side]);
    return copy.operand[0] == e->operand[0] && copy.operand[1] == e->operand[1] ? e : ARENA_COPY(s->arena, &copy, 1);
}

/* The member with a nest whose loops are its own in another order. */
static member with_nest(arena *a, member m, group_statement changed)
{
    for (int depth = 0; depth < m.depth; depth++) {
        const char *name = m.of->nest->loops[m.windows[depth].loop].name;
        m.windows[depth].loop = 0;
        while (changed.nest->loops[m.windows[depth].loop].name != name)
            m.windows[depth].loop++;
    }
    changed.operations = operations_at_point(a, changed.nest);
    m.of = ARENA_COPY(a, &changed, 1);
    return m;
}

/* Says whether the member has the part, and then has it read that instead. */
static bool read_part(const sharing *s, member *m)
{
    if (m->depth != s->first->depth || members_common_depth(m, s->first) < m->depth || !can_share(m))
        return false;
    const nest *n = m->of->nest;
    nest *draft = draft_of_nest(s->arena, n);
    const expr *body = with_part_read(s, m, draft, n->body);
    if (body == n->body)
        return false;

    nest *rest = draft_finish(s->arena, draft, n->references[0], body, all_loops(n), NULL);
    rest->reduce = n->reduce;
    rest->accumulates = n->accumulates;
    rest->base = n->base;
    group_statement changed = *m->of;
    changed.nest = rest;
    *m = with_nest(s->arena, *m, changed);
    return true;
}

static int users_among(const member *members, int count, const value *v)
{
    int users = 0;
    for (const member *m = members; m < members + count; m++)
        users += member_uses(m, v);
    return users;
}

/* The buffer lies as the first array does that has all the loops. */
static bool name_buffer(sharing *s)
{
    const nest *n = s->first->of->nest;
    for (const reference *r = n->references; r < n->references + n->reference_count; r++)
        if (reference_loops(r) == all_loops(n) && reference_covers_array(r, n)) {
            const array *model = r->value->array;
            const char *name = arena_format(s->arena, "%s_shared", n->references[0].value->array->name);
            const array of = {.name = name, .rank = model->rank, .shape = model->shape, .type = model->type};
            const value stored = {ARENA_COPY(s->arena, &of, 1), .id = n->references[0].value->id};
            s->stored = (reference){ARENA_COPY(s->arena, &stored, 1), r->subscripts};
            return true;
        }
    return false;
}

static bool try_part(sharing *s, draft_group *d)
{
    member members[GROUP_MAX_STATEMENTS];
    const int place = (int)(s->first - d->members);
    memcpy(members, d->members, (size_t)place * sizeof *members);
    memcpy(&members[place + 1], s->first, (size_t)(d->count - place) * sizeof *members);
    int readers = 0;
    for (member *m = &members[place + 1]; m <= &members[d->count]; m++)
        readers += read_part(s, m);
    if (readers < 2)
        return false;

    const nest *n = s->first->of->nest;
    nest *part = draft_finish(s->arena, draft_of_nest(s->arena, n), s->stored, s->part, 0, NULL);
    part->name = s->stored.value->array->name;
    members[place] = with_nest(s->arena, *s->first, (group_statement){part, s->first->of->time, .users = readers});

    for (int maker = 0; maker < place; maker++) {
        group_statement *counted = ARENA_COPY(s->arena, members[maker].of, 1);
        const value *v = member_result(&members[maker]);
        counted->users += users_among(members, d->count + 1, v) - users_among(d->members, d->count, v);
        members[maker].of = counted;
    }
    memcpy(d->members, members, (size_t)++d->count * sizeof *members);
    return true;
}

/* A division alone is not worth it. It overlaps with its statement's loads and stores, of which a buffer has more. */
static bool has_series_at_each_point(const nest *n, const expr *e)
{
    bool found = expr_has(e->kind, OP_SERIES) && expr_loops(n, e) == all_loops(n);
    for (int side = 0; !found && side < expr_operand_count(e->kind); side++)
        found = has_series_at_each_point(n, e->operand[side]);
    return found;
}

/* Larger parts come first. */
static bool try_parts_of(sharing *s, draft_group *d, const expr *e)
{
    s->part = e;
    if (!has_series_at_each_point(s->first->of->nest, e))
        return false;
    if (try_part(s, d))
        return true;
    for (int side = 0; side < expr_operand_count(e->kind); side++)
        if (try_parts_of(s, d, e->operand[side]))
            return true;
    return false;
}

void shared_parts_store(arena *a, draft_group *d)
{
    for (int place = 0; place < d->count && d->count < GROUP_MAX_STATEMENTS; place++) {
        sharing s = {.arena = a, .first = &d->members[place]};
        if (can_share(s.first) && name_buffer(&s))
            try_parts_of(&s, d, s.first->of->nest->body);
    }
}
