#include "opt/fusion/draft_group.h"

#include "base/integer.h"
#include "loopnest/operations.h"

/* In a sum, the last product and the addition are one instruction. */
double operations_at_point(arena *a, const nest *n)
{
    const tape body = tape_of_nest(a, n);
    const bool sums = nest_box_points(n) > array_elements(n->references[0].value->array);
    double operations = sums && body.operations[body.body].kind == EXPR_MULTIPLY ? 0 : 1;
    for (const operation *op = body.operations; op < body.operations + body.count; op++) {
        double points = 1;
        for (int l = 0; l < n->loop_count; l++)
            points *= op->loops & LOOP_BIT(l) ? 1 : (double)n->loops[l].extent;
        operations += points < 8 ? operation_cost(&body, op) : 0; /* else a register tile shares it */
    }
    return operations < 1 ? 1 : operations;
}

bool member_uses(const member *m, const value *v)
{
    const nest *n = m->of->nest;
    for (int r = 1; r < n->reference_count; r++)
        if (n->references[r].value == v)
            return true;
    return n->base == v;
}

int members_common_depth(const member *one, const member *other)
{
    int depth = 0;
    while (depth < one->depth && depth < other->depth && one->bands[depth] == other->bands[depth])
        depth++;
    return depth;
}

member_range draft_range_around(const draft_group *d, int place, int depth)
{
    const member *m = &d->members[place];
    member_range range = {place, place + 1};
    while (range.first > 0 && members_common_depth(&d->members[range.first - 1], m) >= depth)
        range.first--;
    while (range.end < d->count && members_common_depth(&d->members[range.end], m) >= depth)
        range.end++;
    return range;
}

int reference_lone_axis(const reference *r, int l)
{
    for (int axis = 0; axis < r->value->array->rank; axis++)
        if (affine_lone_loop(&r->subscripts[axis]) == l)
            return axis;
    return -1;
}

int member_result_axis(const member *m, int depth)
{
    return reference_lone_axis(&m->of->nest->references[0], m->windows[depth].loop);
}

bool member_sums_across(const member *m, int depth)
{
    const reference *left = &m->of->nest->references[0];
    for (int axis = 0; axis < left->value->array->rank; axis++)
        if (left->subscripts[axis].coefficient[m->windows[depth].loop])
            return false;
    return true;
}

void member_extents(const draft_group *d, const member *m, int depth, int64_t *extents)
{
    const nest *n = m->of->nest;
    for (int l = 0; l < n->loop_count; l++)
        extents[l] = n->loops[l].extent;
    for (int b = 0; b < depth; b++) {
        const schedule_window *w = &m->windows[b];
        const interval values = schedule_window_of(w, (interval){0, d->bands[m->bands[b]].step - 1});
        extents[w->loop] = min64(extents[w->loop], values.high - values.low + 1);
    }
}

int64_t reference_span(const nest *n, const reference *r, int axis, const int64_t *extents)
{
    int64_t span = 1;
    for (int l = 0; l < n->loop_count; l++)
        span += abs64(r->subscripts[axis].coefficient[l]) * (extents[l] - 1);
    return min64(span, r->value->array->shape[axis]);
}

double member_tile_bytes(const draft_group *d, const member *m, int r, int depth)
{
    const nest *n = m->of->nest;
    const array *of = n->references[r].value->array;
    int64_t extents[NEST_MAX_LOOPS];
    member_extents(d, m, depth, extents);

    double bytes = dtype_bytes(of->type);
    for (int axis = 0; axis < of->rank; axis++)
        bytes *= (double)reference_span(n, &n->references[r], axis, extents);
    return bytes;
}

int draft_maker(const draft_group *d, const value *v)
{
    for (int place = 0; place < d->count; place++)
        if (member_result(&d->members[place]) == v)
            return place;
    return -1;
}

void draft_storage(const draft_group *d, storage *of_member)
{
    for (int place = 0; place < d->count; place++) {
        const member *m = &d->members[place];
        const value *result = member_result(m), *base = m->of->nest->base;
        const int before = base && m->of->start != START_ANYTHING ? draft_maker(d, base) : -1;
        storage s = {place, place, m->of->start == START_ANYTHING ? m->depth : 0};
        if (before >= 0)
            s = of_member[before];

        int users = 0;
        for (int later = place + 1; later < d->count; later++)
            if (member_uses(&d->members[later], result)) {
                users++;
                s.last = (int)max64(s.last, later);
                s.depth = (int)min64(s.depth, members_common_depth(m, &d->members[later]));
            }
        if (users < m->of->users)
            s.depth = 0;

        of_member[place] = s;
        for (int earlier = s.first; earlier < place; earlier++)
            if (of_member[earlier].first == s.first)
                of_member[earlier] = s;
    }
}
