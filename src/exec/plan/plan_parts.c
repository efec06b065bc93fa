/* An array that is written a part at a time, as in z[i,0] = ...; z[i,1] = ..., need not be filled with zeros first. */
#include "exec/plan/planner.h"

#include "loopnest/support.h"

enum { MAX_PARTS = 64 };

static bool replaces_elements(const nest *n)
{
    return !n->accumulates && !n->constraint_count && !n->epilogue && !nest_is_sparse(n) && nest_box_points(n) > 0;
}

/* The parts of the array that the nest replaces, as bits, or 0. A part is one value of each of the `fixed` axes. */
static uint64_t replaced_parts(const nest *n, uint32_t fixed)
{
    const reference *left = &n->references[0];
    const array *of = left->value->array;
    if (!replaces_elements(n))
        return 0;

    uint64_t parts = 1;
    int64_t stride = 1;
    loop_set seen = 0;
    for (int axis = 0; axis < of->rank; axis++) {
        const affine *subscript = &left->subscripts[axis];
        const int l = affine_lone_loop(subscript);
        const bool is_whole = l >= 0 && !(seen & LOOP_BIT(l)) && n->loops[l].extent == of->shape[axis];
        const bool is_one =
            !affine_loops(subscript) && subscript->constant >= 0 && subscript->constant < of->shape[axis];
        seen |= affine_loops(subscript);
        if (!is_whole && !(is_one && fixed >> axis & 1))
            return 0;
        if (!(fixed >> axis & 1))
            continue;

        const uint64_t inner = parts;
        for (int64_t k = 1; is_whole && k < of->shape[axis]; k++)
            parts |= inner << (k * stride);
        parts <<= subscript->constant * stride;
        stride *= of->shape[axis];
    }
    return parts;
}

/* The time of the nest that has the result of this one as its base, if that comes next and nothing else uses it. */
static int next_part(const planner *p, int time)
{
    const value *v = event_nest(&p->timeline.events[time])->references[0].value;
    const usage *use = &p->values[v->id];
    const nest *next = time + 1 < p->timeline.count ? event_nest(&p->timeline.events[time + 1]) : NULL;
    return next && next->base == v && use->last_use == time + 1 && use->last_read < 0 ? time + 1 : -1;
}

/* How far along the axis the nest replaces all of the array, from `first` on; or 0. */
static int64_t replaced_length(const nest *n, int along, int64_t first)
{
    const reference *left = &n->references[0];
    if (!replaces_elements(n))
        return 0;

    loop_set seen = 0;
    int64_t length = 0;
    for (int axis = 0; axis < left->value->array->rank; axis++) {
        affine shifted = left->subscripts[axis];
        shifted.constant -= axis == along ? first : 0;
        const int l = affine_lone_loop(&shifted);
        if (l < 0 || (seen & LOOP_BIT(l)) || (axis != along && n->loops[l].extent != left->value->array->shape[axis]))
            return 0;
        seen |= LOOP_BIT(l);
        length = axis == along ? n->loops[l].extent : length;
    }
    return length;
}

/* Whether the parts follow one another to the end of an axis, as those of a concatenation do. */
static bool is_concatenated(const planner *p, int time, const array *of)
{
    for (int axis = 0; axis < of->rank; axis++) {
        int64_t end = 0, length = 1;
        for (int t = time; t >= 0 && length > 0; t = next_part(p, t)) {
            length = replaced_length(event_nest(&p->timeline.events[t]), axis, end);
            end += length;
            if (end >= of->shape[axis])
                return true;
        }
    }
    return false;
}

bool planner_is_completed(const planner *p, int time)
{
    if (p->methods[time].plan.start != START_BASE)
        return false;

    uint32_t fixed = 0;
    const array *of = event_nest(&p->timeline.events[time])->references[0].value->array;
    if (is_concatenated(p, time, of))
        return true;
    for (int t = time; t >= 0 && t < time + MAX_PARTS; t = next_part(p, t))
        for (int axis = 0; axis < of->rank; axis++)
            fixed |= affine_loops(&event_nest(&p->timeline.events[t])->references[0].subscripts[axis]) ? 0 : 1U << axis;
    const double count = array_extent_of(of, fixed);
    if (count > MAX_PARTS)
        return false;

    uint64_t written = 0;
    for (int t = time; t >= 0 && t < time + MAX_PARTS; t = next_part(p, t)) {
        const uint64_t parts = replaced_parts(event_nest(&p->timeline.events[t]), fixed);
        written |= parts;
        if (!parts || __builtin_popcountll(written) == count)
            return parts != 0;
    }
    return false;
}
