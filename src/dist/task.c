#include "dist/task.h"

#include "base/integer.h"
#include "exec/reference/plain_order.h"
#include "loopnest/call.h"
#include "loopnest/counting/region.h"
#include "loopnest/support.h"
#include "loopnest/tape.h"

#include <string.h>

enum { NEAR_OFFSET = 8, MAX_PANELS_IN_PLACE = 4, SPARSE_SLOWNESS = 16 /* of its flops, beside a dense kernel's */ };
static const double most_of_an_axis = 0.8;

/* A box for both must not be much larger than one for either. */
static bool joins(const nest *n, const task_access *x, const reference *r, int ranks)
{
    for (int axis = 0; x->value == r->value && axis < r->value->array->rank; axis++) {
        const affine *f = &x->first->subscripts[axis], *g = &r->subscripts[axis];
        const interval range = affine_range(f, n);
        if (memcmp(f->coefficient, g->coefficient, sizeof f->coefficient) != 0 ||
            abs64(f->constant - g->constant) > max64(NEAR_OFFSET, (range.high - range.low) / ranks))
            return false;
    }
    return x->value == r->value;
}

static void add_access(arena *a, task *t, int r, int ranks)
{
    const reference *added = &t->nest->references[r];
    const int rank = added->value->array->rank;
    int k = t->call || r == 0 || nest_box_points(t->nest) == 0 ? t->access_count : 1;
    while (k < t->access_count && !joins(t->nest, &t->accesses[k], added, ranks))
        k++;
    t->access_of[r] = k;
    task_access *x = &t->accesses[k];
    const bool is_new = k == t->access_count;
    if (is_new)
        t->accesses[t->access_count++] = (task_access){added, added->value, reference_loops(added),
                                                       ARENA_NEW(a, interval, rank), ARENA_NEW(a, int64_t, rank)};
    for (int axis = 0; axis < rank; axis++) {
        const int64_t constant = added->subscripts[axis].constant;
        const interval so_far = is_new ? (interval){constant, constant} : x->offsets[axis];
        x->offsets[axis] = (interval){min64(so_far.low, constant), max64(so_far.high, constant)};
        x->spacing[axis] = gcd64(x->spacing[axis], constant - x->first->subscripts[axis].constant);
    }
}

static void find_accesses(arena *a, task *t, int ranks)
{
    const nest *n = t->nest;
    t->accesses = ARENA_NEW(a, task_access, n->reference_count);
    t->access_of = ARENA_NEW(a, int, n->reference_count);
    for (int r = 0; r < n->reference_count; r++)
        add_access(a, t, r, ranks);
    for (int l = 0; l < n->loop_count; l++) {
        t->frames[l] = (frame){1, 0, n->loops[l].extent};
        t->cuttable &= n->loops[l].extent > 1 ? t->cuttable : ~LOOP_BIT(l);
    }
}

static void find_frames(task *t)
{
    const reference *written = &t->nest->references[0];
    for (int axis = written->value->array->rank - 1; axis >= 0; axis--) {
        const affine *f = &written->subscripts[axis];
        if (__builtin_popcount(affine_loops(f)) != 1)
            continue;
        const int l = __builtin_ctz(affine_loops(f));
        const int64_t length = written->value->array->shape[axis];
        if ((double)abs64(f->coefficient[l]) * (double)t->nest->loops[l].extent >= most_of_an_axis * (double)length)
            t->frames[l] = (frame){f->coefficient[l], f->constant, length};
    }
}

task *task_of_nest(arena *a, const nest *n, int ranks)
{
    /* An empty sum still replaces what the left side names, so some rank must have those points. */
    nest *own = nest_box_points(n) == 0 && !n->accumulates ? plain_clearing_nest(a, n) : ARENA_COPY(a, n, 1);
    if (!own->accumulates && plain_names_all(own))
        own->base = NULL;
    task *t = ARENA_NEW(a, task, 1);
    *t = (task){.nest = own, .result_count = 1, .cuttable = (loop_set)((UINT64_C(1) << own->loop_count) - 1)};
    find_accesses(a, t, ranks);
    find_frames(t);
    const tape body = tape_of_nest(a, own);
    t->flops = 1;
    for (const operation *op = body.operations; op < body.operations + body.count; op++)
        t->flops += expr_operand_count(op->kind) > 0;
    t->is_sparse = nest_is_sparse(own);
    const support *domain = t->is_sparse ? support_of_nest(a, own).domain : NULL;
    t->listed = domain ? domain->loops : 0;
    t->flops *= domain ? SPARSE_SLOWNESS * domain->share : 1;
    return t;
}

static reference reference_of_operand(arena *a, const call_operand *operand)
{
    const int rank = operand->value->array->rank;
    reference r = {operand->value, ARENA_NEW(a, affine, rank)};
    for (int axis = 0; axis < rank; axis++)
        r.subscripts[axis] = affine_of_loop(operand->loops[axis]);
    return r;
}

task *task_of_call(arena *a, const call *c)
{
    nest *n = ARENA_NEW(a, nest, 1);
    *n = (nest){.name = c->name, .at = c->at, .loop_count = c->loop_count};
    memcpy(n->loops, c->loops, sizeof n->loops);
    for (int k = 0; k < c->result_count + c->argument_count; k++) {
        const call_operand *operand = k < c->result_count ? &c->results[k] : &c->arguments[k - c->result_count];
        const reference r = reference_of_operand(a, operand);
        *ARENA_PUSH(a, n->references, n->reference_count) = r;
    }
    task *t = ARENA_NEW(a, task, 1);
    *t = (task){.nest = n, .call = c, .result_count = c->result_count};
    t->cuttable = c->batch | (c->kind == CALL_SOLVE ? c->extra : 0);
    find_accesses(a, t, 1);
    return t;
}

placement placement_of_grid(const division *grid)
{
    placement p = {.grid = *grid};
    for (int l = 0; l < NEST_MAX_LOOPS; l++)
        p.panels[l] = 1;
    return p;
}

int placement_panel_count(const placement *p)
{
    return placement_panels_kept(p, &(task_access){0});
}

int placement_panels_kept(const placement *p, const task_access *x)
{
    int kept = 1;
    for (int l = NEST_MAX_LOOPS - 1; l >= 0 && (p->panels[l] == 1 || !(x->loops & LOOP_BIT(l))); l--)
        kept *= p->panels[l];
    return kept;
}

bool placement_copies_panels(const placement *p, const task_access *x)
{
    const int count = placement_panel_count(p);
    return count > MAX_PANELS_IN_PLACE && placement_panels_kept(p, x) < count;
}

bool task_loops(const task *t, const placement *p, int rank, int panel, span *loops)
{
    if (!division_includes(&p->grid, rank))
        return false;
    for (int l = t->nest->loop_count - 1; l >= 0; l--) {
        const int64_t extent = t->nest->loops[l].extent;
        const frame own = {1, 0, extent};
        const frame *f = p->grid.cyclic & LOOP_BIT(l) && abs64(t->frames[l].factor) > 1 ? &own : &t->frames[l];
        loops[l] = span_preimage(division_span(&p->grid, l, f->length, rank), f->factor, f->offset, span_whole(extent));
        if (panel != ALL_PANELS && p->panels[l] > 1) {
            loops[l] = span_part(loops[l], p->panels[l], panel % p->panels[l], false);
            panel /= p->panels[l];
        }
        if (loops[l].count == 0)
            return false;
    }
    return true;
}

bool access_box(const task_access *x, const span *loops, span *box)
{
    const array *of = x->value->array;
    bool reaches = true;
    for (int axis = 0; axis < of->rank; axis++) {
        const affine *f = &x->first->subscripts[axis];
        interval range = x->offsets[axis];
        int64_t step = x->spacing[axis];
        FOR_EACH_LOOP (l, x->loops) {
            const int64_t factor = f->coefficient[l];
            range.low += factor * (factor > 0 ? loops[l].first : span_last(loops[l]));
            range.high += factor * (factor > 0 ? span_last(loops[l]) : loops[l].first);
            step = factor && loops[l].count > 1 ? gcd64(step, factor * loops[l].step) : step;
        }
        step = max64(step, 1);
        const int64_t first = range.low < 0 ? range.low + round_up(-range.low, step) : range.low;
        box[axis] = (span){first, step, max64(floor_div(min64(range.high, of->shape[axis] - 1) - first, step) + 1, 0)};
        reaches &= box[axis].count > 0;
    }
    return reaches;
}

int access_leading_loop(const task *t, const task_access *x, int axis)
{
    int leading = -1;
    int64_t furthest = 0;
    FOR_EACH_LOOP (l, x->loops) {
        const int64_t reach = abs64(x->first->subscripts[axis].coefficient[l]) * (t->nest->loops[l].extent - 1);
        leading = reach > furthest ? l : leading;
        furthest = max64(furthest, reach);
    }
    return leading;
}

division access_layout(const task *t, const placement *p, const task_access *x, int ranks)
{
    const array *of = x->value->array;
    division layout = p->grid;
    layout.cyclic = 0;
    for (int c = 0; c < layout.cut_count; c++)
        layout.cuts[c].along = CUT_IDLE;
    uint32_t in_panels = 0; /* were these cut further, a few ranks would send all of each panel */
    for (int axis = of->rank - 1; axis >= 0; axis--) {
        const int l = access_leading_loop(t, x, axis);
        if (l < 0)
            continue;
        const bool alone = affine_loops(&x->first->subscripts[axis]) == LOOP_BIT(l);
        in_panels |= p->panels[l] > 1 ? 1U << axis : 0;
        for (int c = 0; c < layout.cut_count; c++)
            if (p->grid.cuts[c].along == l) {
                layout.cuts[c].along = axis;
                layout.cyclic |= alone && p->grid.cyclic & LOOP_BIT(l) ? 1U << axis : 0;
            }
    }
    layout_complete(&layout, of, in_panels);
    return layout_suits(&layout, of, ranks) ? layout : layout_plain(of, ranks);
}

spread spread_of_access(const task *t, const placement *p, int access, int panel)
{
    const task_access *x = &t->accesses[access];
    return (spread){.array = x->value->array, .task = t, .placement = p, .access = x, .panel = panel};
}

bool spread_box(const spread *r, int rank, span *box)
{
    if (r->layout) {
        const bool has_part = layout_box(r->layout, r->array, rank, box);
        for (int axis = 0; r->halo && has_part && axis < r->array->rank; axis++) {
            const int64_t first = max64(box[axis].first - r->halo[axis], 0);
            box[axis] =
                (span){first, 1, min64(span_last(box[axis]) + 1 + r->halo[axis], r->array->shape[axis]) - first};
        }
        if (!r->slab_count)
            return has_part;
        box[r->slab_axis] = span_part(box[r->slab_axis], r->slab_count, r->panel, false);
        return box[r->slab_axis].count > 0;
    }
    span loops[NEST_MAX_LOOPS] = {0};
    if (task_loops(r->task, r->placement, rank, r->panel, loops))
        return access_box(r->access, loops, box);
    for (int axis = 0; axis < r->array->rank; axis++)
        box[axis] = span_whole(0);
    return false;
}
