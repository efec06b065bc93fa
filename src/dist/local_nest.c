/* A rank's share of a nest. Blocks and cyclic parts are both affine in the local loops, so it is a nest too. */
#include "dist/localizer.h"

#include "base/integer.h"
#include "exec/reference/plain_order.h"
#include "loopnest/counting/region.h"
#include "loopnest/support.h"
#include "loopnest/tape.h"

#include <math.h>

/* A loop of one value keeps a coefficient, since what a nest clears depends on which loops are in what. */
static affine on_local_loops(const affine *f, const span *loops, span axis)
{
    affine local = {.constant = f->constant - axis.first};
    FOR_EACH_LOOP (l, affine_loops(f)) {
        local.constant += f->coefficient[l] * loops[l].first;
        local.coefficient[l] = loops[l].count > 1 ? f->coefficient[l] * loops[l].step / axis.step : 1;
    }
    local.constant /= axis.step;
    return local;
}

static void add_constraint(nest *local, const affine *f, const span *loops)
{
    affine own = on_local_loops(f, loops, span_whole(0));
    int64_t divisor = 0;
    FOR_EACH_LOOP (l, affine_loops(&own))
        divisor = gcd64(divisor, own.coefficient[l]);
    divisor = max64(divisor, 1);
    FOR_EACH_LOOP (l, affine_loops(&own))
        own.coefficient[l] /= divisor;
    own.constant = floor_div(own.constant, divisor);
    if (affine_range(&own, local).low < 0)
        local->constraints[local->constraint_count++] = own;
}

static const expr *local_body(arena *a, const nest *n, const span *loops)
{
    const tape body = tape_of_nest(a, n);
    const expr **copies = ARENA_NEW(a, const expr *, body.count);
    bool has_index = false;
    for (const operation *op = body.operations; op < body.operations + body.count; op++)
        has_index |= op->kind == EXPR_INDEX;
    for (int o = 0; has_index && o < body.count; o++) {
        const operation *op = &body.operations[o];
        expr *copy = ARENA_NEW(a, expr, 1);
        *copy = (expr){.kind = op->kind, .number = op->number, .reference = op->reference};
        if (op->kind == EXPR_INDEX) {
            const affine index = on_local_loops(op->index, loops, span_whole(0));
            copy->index = ARENA_COPY(a, &index, 1);
        }
        for (int k = 0; k < expr_operand_count(op->kind); k++)
            copy->operand[k] = copies[op->operand[k]];
        copies[o] = copy;
    }
    return has_index ? copies[body.count - 1] : n->body;
}

nest *local_nest(arena *a, const nest *n, const span *loops, const held *boxes)
{
    nest *local = nest_copy(a, n);
    local->base = NULL;
    local->body = local_body(a, n, loops);
    for (int l = 0; l < n->loop_count; l++)
        local->loops[l].extent = loops[l].count;
    local->constraint_count = 0;
    for (int c = 0; c < n->constraint_count; c++)
        add_constraint(local, &n->constraints[c], loops);
    for (int r = 0; r < n->reference_count; r++) {
        local->references[r].value = boxes[r].value;
        for (int axis = 0; axis < boxes[r].value->array->rank; axis++)
            local->references[r].subscripts[axis] =
                on_local_loops(&n->references[r].subscripts[axis], loops, boxes[r].box[axis]);
    }
    return local;
}

typedef struct {
    localizer *z;
    const task *task;
    const placement *placement;
    spread home;              /* of the result */
    span own[ARRAY_MAX_RANK]; /* this rank's box of it */
    held result;              /* so far; without a value, it is the identity everywhere */
    held partial;             /* what this rank has added up for others, if it has a value */
    held *operands;           /* by access */
} nest_job;

/* Those of the operands' boxes that this panel changes. */
static void fetch_operands(nest_job *j, int panel)
{
    for (int k = 1; k < j->task->access_count; k++) {
        const task_access *x = &j->task->accesses[k];
        const int kept = placement_panels_kept(j->placement, x);
        const spread where = spread_of_access(j->task, j->placement, k, panel);
        if (panel % kept == 0)
            j->operands[k] = local_fetch(j->z, x->value, &where, placement_copies_panels(j->placement, x),
                                         placement_panel_count(j->placement) == 1);
    }
}

static void add_points(const nest_job *j, const span *loops, const spread *where, held *sum, bool accumulates)
{
    const nest *n = j->task->nest;
    held *boxes = ARENA_NEW(j->z->arena, held, n->reference_count);
    boxes[0] = local_new(j->z, where);
    for (int r = 1; r < n->reference_count; r++)
        boxes[r] = j->operands[j->task->access_of[r]];
    if (nest_drops_zeros(n)) /* the boxes need not be alike, so the local nest may be no whole copy */
        boxes[n->body->reference] = local_nonzeros(j->z, boxes[n->body->reference]);
    nest *local = local_nest(j->z->arena, n, loops, boxes);
    local->base = sum->value;
    local->accumulates = accumulates && sum->value;
    builder_add(&j->z->builder, statement_of_nest(local));
    *sum = boxes[0];
}

/* The loops' values that can name an element of the box. False if there are none. */
static bool loops_naming(const nest *n, const span *box, span *loops)
{
    for (int l = 0; l < n->loop_count; l++)
        loops[l] = span_whole(n->loops[l].extent);
    const reference *written = &n->references[0];
    for (int axis = 0; axis < written->value->array->rank; axis++) {
        const affine *f = &written->subscripts[axis];
        const loop_set in_axis = affine_loops(f);
        if (box[axis].count == 0 || (!in_axis && span_intersect(box[axis], (span){f->constant, 1, 1}).count == 0))
            return false;
        if (__builtin_popcount(in_axis) == 1) {
            const int l = __builtin_ctz(in_axis);
            loops[l] = span_preimage(box[axis], f->coefficient[l], f->constant, loops[l]);
        }
    }
    return box_volume(n->loop_count, loops) > 0;
}

/* Sets what the left side names in this rank's box to the identity, whichever rank's points name it. */
static void clear_named(nest_job *j)
{
    const nest *clearing = plain_clearing_nest(j->z->arena, j->task->nest);
    span loops[NEST_MAX_LOOPS];
    if (!loops_naming(clearing, j->own, loops))
        return;
    array *dropping = ARENA_COPY(j->z->arena, j->home.array, 1);
    dropping->padded = true;
    const held cleared = local_new(j->z, &(spread){.array = dropping, .layout = j->home.layout});
    nest *local = local_nest(j->z->arena, clearing, loops, &cleared);
    local->base = j->result.value;
    builder_add(&j->z->builder, statement_of_nest(local));
    j->result = cleared;
}

static transfer *transfer_of_results(const nest_job *j, int panel)
{
    return transfer_make(j->z->arena, &(transfer){.post = j->z->post,
                                                  .from = spread_of_access(j->task, j->placement, 0, panel),
                                                  .to = j->home,
                                                  .combines = true,
                                                  .reduce = j->task->nest->reduce});
}

/* Combines the ranks' partial results into the result, which this starts if nothing else has. */
static void add_up(nest_job *j, transfer *t)
{
    const held sum = local_new(j->z, &j->home);
    t->fills = !j->result.value;
    t->fill = reduction_identity(j->task->nest->reduce);
    local_add_transfer(j->z, t, sum.value, j->result.value, j->partial.value);
    j->result = sum;
    j->partial = (held){0};
}

static bool writes_own_box(const nest_job *j, const span *loops)
{
    span box[ARRAY_MAX_RANK];
    const int axes = j->home.array->rank;
    return access_box(&j->task->accesses[0], loops, box) && box_contains(axes, j->own, box) &&
           (axes > 0 || j->placement->grid.ranks <= (j->z->post->comm->size == 1));
}

static void add_panels(nest_job *j)
{
    const int count = placement_panel_count(j->placement);
    const int kept = placement_panels_kept(j->placement, &j->task->accesses[0]);
    transfer *t = transfer_of_results(j, 0);
    for (int panel = 0; panel < count; panel++) {
        span loops[NEST_MAX_LOOPS], box[ARRAY_MAX_RANK];
        const bool has_points = task_loops(j->task, j->placement, j->z->rank, panel, loops) &&
                                access_box(&j->task->accesses[0], loops, box);
        const bool in_place =
            has_points && writes_own_box(j, loops) && !placement_copies_panels(j->placement, &j->task->accesses[0]);
        t = panel > 0 && panel % kept == 0 ? transfer_of_results(j, panel) : t;
        /* If only this rank's points reach its box, the nest clears it as it would the whole array. */
        const bool alone = count == 1 && !t->receives && (in_place || !has_points);
        if (panel == 0 && !alone && j->result.value && !j->task->nest->accumulates)
            clear_named(j);
        fetch_operands(j, panel);
        if (has_points)
            add_points(j, loops, in_place ? &j->home : &t->from, in_place ? &j->result : &j->partial,
                       !alone || j->task->nest->accumulates);
        if ((panel + 1) % kept == 0 && (t->receives || j->partial.value))
            add_up(j, t);
    }
    if (!j->result.value)
        add_up(j, t);
}

void local_add_nest(localizer *z)
{
    const mapped_event *e = &z->mapping->events[z->time];
    const nest *n = e->task->nest;
    nest_job j = {.z = z, .task = e->task, .placement = &e->placement};
    j.home = local_home_of(z, n->references[0].value);
    j.operands = ARENA_NEW(z->arena, held, e->task->access_count);
    spread_box(&j.home, z->rank, j.own);
    if (n->base)
        j.result = local_fetch(z, n->base, &j.home, true, false);
    add_panels(&j);
    local_define(z, n->references[0].value, j.result);
}
