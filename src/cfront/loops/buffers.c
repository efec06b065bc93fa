#include "cfront/loops/buffers.h"

#include "base/integer.h"
#include "cfront/scop/index.h"
#include "loopnest/counting/region.h"

/* Loops with fewer passes than this for each that needs the array itself get no buffer. */
enum { MIN_PASSES_FOR_A_LAST = 2 };

typedef struct {
    const item_order *order;
    const bool *has;
    const c_loop *loop;
} body;

static bool is_inside(const body *b, const c_access *x)
{
    const c_statement *st = &b->order->scop->statements[x->statement];
    return b->has[x->statement] && scop_is_in_loop(st, b->loop);
}

/* Whether the access, and each that shares values with it, keeps those within a pass. Its subscripts are written out
 * in the loops' own indices. */
static bool stays_in_pass(const body *b, const c_access *x)
{
    const scop *s = b->order->scop;
    const scratch *own = b->order->scratch_of[x - s->accesses];
    bool stays = own && own->depth > b->loop->depth && x->subscripts;
    for (int axis = 0; stays && axis < x->variable->rank; axis++)
        FOR_EACH_LOOP (l, affine_loops(&x->subscripts[axis]))
            stays &= abs64(s->statements[x->statement].loops[l]->step) == 1;
    for (int k = 0; stays && k < s->access_count; k++)
        stays = b->order->scratch_of[k] != own || is_inside(b, &s->accesses[k]);
    return stays;
}

static bool add_last_runs(const body *b, const c_access *write, c_buffer *made)
{
    const ptrdiff_t place = write - b->order->scop->accesses;
    isl_set *last = b->order->flow[place].last;
    if (!b->order->scratch_of[place]->is_copied_back || isl_set_is_empty(last) == isl_bool_true)
        return true;
    for (const c_loop *around = b->loop->outer; around; around = around->outer) {
        const affine counter = affine_of_loop(around->depth);
        interval range, *all = &made->last[around->depth];
        if (abs64(around->step) != 1 || !set_range(last, &counter, &range))
            return false;
        *all = made->has_results ? (interval){min64(all->low, range.low), max64(all->high, range.high)} : range;
    }
    return made->has_results = true;
}

static bool has_few_last_passes(const body *b, const c_buffer *made)
{
    double passes = 1;
    for (int l = 0; l < b->loop->depth; l++)
        passes *= (double)interval_length(made->last[l]);
    return b->loop->outer && MIN_PASSES_FOR_A_LAST * passes <= set_size(b->order->scop->arena, b->loop->outer->domain);
}

static bool find_buffer(const body *b, const c_access *first, c_buffer *made)
{
    const scop *s = b->order->scop;
    const c_variable *v = first->variable;
    const loop_set inner = LOOP_BIT(C_MAX_DEPTH) - LOOP_BIT(b->loop->depth + 1);
    bool varies[C_MAX_RANK] = {false};
    *made = (c_buffer){v, .elements = 1};
    for (const c_access *x = first; x != s->accesses + s->access_count; x++) {
        if (x->variable != v || !is_inside(b, x))
            continue;
        if (!stays_in_pass(b, x) || (x->writes && !add_last_runs(b, x, made)))
            return false;
        for (int axis = 0; axis < v->rank; axis++)
            varies[axis] |= (affine_loops(&x->subscripts[axis]) & inner) ||
                            !affine_equal(&x->subscripts[axis], &first->subscripts[axis]);
    }
    for (int axis = v->rank - 1; axis >= 0; axis--) {
        made->strides[axis] = varies[axis] ? made->elements : 0;
        made->elements = saturating_mul(made->elements, varies[axis] ? v->shape[axis] : 1);
    }
    return !made->has_results || has_few_last_passes(b, made);
}

c_buffers c_buffers_of(const item_order *o, const bool *has, const c_loop *loop)
{
    const scop *s = o->scop;
    const body b = {o, has, loop};
    c_buffers found = {0};
    if (s->symbols || scop_has_unbounded(s))
        return found;

    bool *is_tried = ARENA_NEW(s->arena, bool, s->function->symbol_count);
    for (const c_access *x = s->accesses; x != s->accesses + s->access_count; x++) {
        if (!x->variable->rank || is_tried[x->variable->symbol->number] || !is_inside(&b, x))
            continue;
        is_tried[x->variable->symbol->number] = true;
        c_buffer made;
        if (find_buffer(&b, x, &made))
            *ARENA_PUSH(s->arena, found.items, found.count) = made;
    }
    return found;
}
