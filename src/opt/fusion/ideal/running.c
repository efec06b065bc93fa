#include "opt/fusion/ideal/running.h"

#include "hbl/program/scaling.h"
#include "loopnest/draft.h"

static bool copies_reduction(const timeline *t, const ideal_nest *nests, int time)
{
    const nest *n = nests[time].looped;
    if (!n || n->body->kind != EXPR_READ || n->base || n->constraint_count || n->exclusion_count ||
        nests[time].pass_loops)
        return false;

    const reference *left = &n->references[0], *read = &n->references[n->body->reference];
    const int made = t->made_at[read->value->id];
    return made >= 0 && nests[made].nest &&
           reference_loops(&nests[made].nest->references[0]) != all_loops(nests[made].nest) &&
           nests[made].result_bytes == nests[time].result_bytes &&
           left->value->array->rank == read->value->array->rank && reference_loops(left) == all_loops(n) &&
           reference_covers_array(left, n) && reference_covers_array(read, n) &&
           reference_equal(read, &(reference){read->value, left->subscripts});
}

static nest *reading_instead(arena *a, const nest *n, const value *copy, const value *source)
{
    nest *changed = nest_copy(a, n);
    for (reference *r = changed->references + 1; r != changed->references + n->reference_count; r++)
        r->value = r->value == copy ? source : r->value;
    return changed;
}

void running_bypass_copies(arena *a, const timeline *t, ideal_nest *nests)
{
    for (int time = 0; time < t->count; time++) {
        if (!copies_reduction(t, nests, time))
            continue;
        const nest *n = nests[time].looped;
        const value *copy = n->references[0].value, *source = n->references[n->body->reference].value;
        for (int later = time + 1; later < t->count && nests[later].nest; later++)
            if (nests[later].looped->base != copy && nest_reads(nests[later].looped, copy)) {
                nests[later].nest = reading_instead(a, nests[later].nest, copy, source);
                nests[later].looped = t->events[later].statement.nest =
                    reading_instead(a, nests[later].looped, copy, source);
            }
    }
}

static bool is_running_factor(const nest *n, const reference *r, const nest *const *earlier, int count)
{
    for (const nest *const *maker = earlier; maker != earlier + count; maker++)
        if ((*maker)->references[0].value == r->value)
            return reference_loops(&(*maker)->references[0]) != all_loops(*maker) &&
                   reference_loops(r) != all_loops(n) &&
                   dependence_on(n, r->value, (*maker)->reduce == REDUCE_MAX).is_scaled;
    return false;
}

const nest *running_nest_without_factors(arena *a, const nest *n, const nest *const *earlier, int count)
{
    nest *rest = nest_copy(a, n);
    rest->body = NULL;
    rest->reference_count = 1;
    for (int r = 1; r < n->reference_count; r++)
        if (!is_running_factor(n, &n->references[r], earlier, count))
            rest->references[rest->reference_count++] = n->references[r];
    return rest->reference_count < n->reference_count ? rest : NULL;
}

typedef struct {
    const draft_group *draft;
    const ideal_nest *nests;
    member_range band;
    int depth;
} band_view;

static const nest *whole_nest(const band_view *b, int place)
{
    return b->nests[b->draft->members[place].of->time].nest;
}

/* The member's body has a factor that is not final, and that changes with these loops. Whether that ends in sums over
 * the band's loop, each of whose elements has one such factor. */
static bool ends_in_sums(const band_view *b, int place, loop_set varying)
{
    const member *m = &b->draft->members[place];
    const reference *left = &whole_nest(b, place)->references[0];
    uint32_t axes = 0;
    for (int axis = 0; axis < left->value->array->rank; axis++) {
        const int l = affine_lone_loop(&left->subscripts[axis]);
        axes |= l >= 0 && (varying & LOOP_BIT(l)) ? 1U << axis : 0;
        varying &= l >= 0 ? ~LOOP_BIT(l) : ~(loop_set)0;
    }
    if (varying || member_sums_across(m, b->depth))
        return !varying;

    int users = 0;
    for (int later = place + 1; later < b->band.end; later++) {
        const nest *user = whole_nest(b, later);
        if (!dependence_on(user, left->value, false).is_linear)
            continue;
        loop_set passed = 0;
        for (int axis = 0; axis < left->value->array->rank; axis++)
            passed |= axes >> axis & 1
                          ? affine_loops(&user->references[nest_only_read(user, left->value)].subscripts[axis])
                          : 0;
        users += ends_in_sums(b, later, passed);
    }
    return users == m->of->users;
}

static bool read_is_legal(const band_view *b, int maker, int place, const reference *r)
{
    const member *from = &b->draft->members[maker], *to = &b->draft->members[place];
    const int own = to->windows[b->depth].loop, axis = member_result_axis(from, b->depth);
    if (axis >= 0)
        return affine_lone_loop(&r->subscripts[axis]) == own;
    return member_sums_across(from, b->depth) && !(reference_loops(r) & LOOP_BIT(own)) &&
           ends_in_sums(b, place, reference_loops(r));
}

bool running_reads_are_legal(const draft_group *d, const ideal_nest *nests, member_range band, int depth)
{
    const band_view b = {d, nests, band, depth};
    for (int place = 0; place < d->count; place++) {
        const nest *n = whole_nest(&b, place);
        for (int r = 1; n != d->members[place].of->nest && r < n->reference_count; r++) {
            if (member_uses(&d->members[place], n->references[r].value))
                continue;
            const int maker = draft_maker(d, n->references[r].value);
            if (maker > place ||
                (maker >= band.first && place < band.end && !read_is_legal(&b, maker, place, &n->references[r])))
                return false;
        }
    }
    return true;
}
