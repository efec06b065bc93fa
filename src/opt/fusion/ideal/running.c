#include "opt/fusion/ideal/running.h"

#include "loopnest/draft.h"
#include "loopnest/tape.h"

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

/* How an expression depends on one value. */
typedef struct {
    bool reads_it, reads_others;
    bool is_scaled; /* it is a function of the value alone, times something that does not read it */
    bool is_linear; /* that function is the value itself */
} dependence;

static dependence dependence_of_operation(const tape *body, const operation *op, const dependence *known,
                                          bool is_maximum)
{
    const dependence x = known[op->operand[0]];
    const dependence y = expr_operand_count(op->kind) > 1 ? known[op->operand[1]] : (dependence){.is_scaled = true};
    dependence d = {x.reads_it || y.reads_it, x.reads_others || y.reads_others, false, false};
    d.is_scaled = !d.reads_it || !d.reads_others;

    if (op->kind == EXPR_MULTIPLY || op->kind == EXPR_DIVIDE || op->kind == EXPR_NEGATE) {
        d.is_scaled = x.is_scaled && y.is_scaled;
        d.is_linear = (x.is_linear && !y.reads_it) || (y.is_linear && !x.reads_it && op->kind == EXPR_MULTIPLY);
    }

    /* exp(x - m) is exp(x) times exp(-m), and a running maximum keeps it finite. */
    const operation *inner = &body->operations[op->operand[0]];
    if (op->kind == EXPR_EXP && is_maximum && inner->kind == EXPR_SUBTRACT)
        d.is_scaled |= !known[inner->operand[0]].reads_it && !known[inner->operand[1]].reads_others;
    return d;
}

/* The nest's only reference to the value, or -1. */
static int only_read(const nest *n, const value *v)
{
    int found = -1;
    for (int r = 1; r < n->reference_count; r++) {
        if (n->references[r].value != v)
            continue;
        if (found >= 0 && !reference_equal(&n->references[found], &n->references[r]))
            return -1;
        found = r;
    }
    return found;
}

static dependence dependence_on(const nest *n, const value *v, bool is_maximum)
{
    if (only_read(n, v) < 0 || n->reduce != REDUCE_SUM || n->base)
        return (dependence){0};

    arena scratch = {0};
    const tape body = tape_of_nest(&scratch, n);
    dependence *known = ARENA_NEW(&scratch, dependence, body.count);
    for (int o = 0; o < body.count; o++) {
        const operation *op = &body.operations[o];
        const bool is_it = op->kind == EXPR_READ && n->references[op->reference].value == v;
        known[o] = expr_operand_count(op->kind) ? dependence_of_operation(&body, op, known, is_maximum)
                                                : (dependence){is_it, !is_it && op->kind != EXPR_NUMBER, true, is_it};
    }
    const dependence whole = known[body.body];
    arena_free(&scratch);
    return whole;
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
            passed |=
                axes >> axis & 1 ? affine_loops(&user->references[only_read(user, left->value)].subscripts[axis]) : 0;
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
