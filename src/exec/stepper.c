#include "exec/stepper.h"

#include "base/integer.h"
#include "base/stop.h"
#include "exec/buffer.h"
#include "exec/built_in/built_in.h"
#include "exec/device/steps.h"
#include "exec/fixpoint.h"
#include "exec/matrix_call.h"
#include "exec/picking.h"
#include "exec/plan/replay.h"
#include "exec/plan/time_tile_layout.h"
#include "exec/plan/window_layout.h"
#include "exec/reference/plain_order.h"
#include "exec/repack.h"
#include "exec/runtime_time_tile.h"
#include "exec/snapshots.h"
#include "exec/sparse/step.h"
#include "exec/team.h"
#include "loopnest/call.h"
#include "loopnest/counting/flops.h"
#include "loopnest/run_limit.h"

#include <omp.h>
#include <stdlib.h>

#define WORK_OF_A_START 500.0
#define WORK_BETWEEN_CLOCKS 1e7 /* about a millisecond, at the least */
#define SECONDS_BETWEEN_REPORTS 0.1

static runner prepare(arena *a, const plan_step *step, int threads, bool is_on_device)
{
    runner r = {.work = WORK_OF_A_START};
    if (step->kind == STEP_CLEAR && !is_on_device)
        r.reference = reference_prepare(a, plain_clearing_nest(a, step->nest), threads);
    if (step->kind == STEP_REFERENCE)
        r.reference = reference_prepare(a, step->nest, threads);
    if (!is_on_device)
        r.grid = plan_step_grid(step, threads);
    if (plan_step_computes(step))
        r.work += (double)nest_box_points(step->nest);
    if (step->kind == STEP_CALL) {
        r.matrices = matrix_call_layout(a, step->call);
        r.work += call_flops(step->call);
    }
    if ((step->kind == STEP_WINDOW && !step->call->results[0].value->array->sparse_axes) || step->kind == STEP_VIEW)
        r.window = window_layout(a, step->call);
    if (step->kind == STEP_PICK) {
        r.picking = picking_layout(a, step->call);
        r.work += (double)array_elements(picking_part(step->call)->value->array);
    }
    if (step->kind == STEP_REPACK)
        r.repack = repack_layout(a, step->call);
    if (step->kind == STEP_TIME_TILE) {
        r.tile = time_tile_layout(a, step->time_tile);
        r.noted = ARENA_NEW(a, void *, (step->time_tile->passes + 1) * step->buffer_count);
    }
    return r;
}

static double expected_passes(const stepper *s, const repetition *r)
{
    return repetition_is_replay(r) ? snapshots_replayed_share(&s->plan->stores[r->replay->store]) : (double)r->passes;
}

static double add_up_work(const stepper *s, int first, int end)
{
    double work = 0;
    for (int at = first; at < end; at++) {
        const plan_step *step = &s->plan->steps[at];
        runner *r = &s->runners[at];
        if (step->kind == STEP_LOOP) {
            r->work = add_up_work(s, at + 1, step->end);
            at = step->end - 1;
        }
        work += r->work * (step->kind == STEP_LOOP ? expected_passes(s, step->block) : 1);
    }
    return work;
}

typedef struct flop_count {
    double outside;    /* of all loops */
    double most, made; /* inside them */
} flop_count;

/* Passes that are replayed from snapshots do not count. */
static double add_up_flops(arena *a, const stepper *s, int first, int end)
{
    double most = 0;
    for (int at = first; at < end;) {
        const plan_step *step = &s->plan->steps[at];
        if (step->kind == STEP_LOOP && !repetition_is_replay(step->block)) {
            s->runners[at].flops = flops_outside_blocks(a, &step->block->body);
            most += (double)step->block->passes * (s->runners[at].flops + add_up_flops(a, s, at + 1, step->end));
        }
        at = step->kind == STEP_LOOP ? step->end : at + 1;
    }
    return most;
}

static flop_count *start_flop_count(arena *a, const stepper *s)
{
    bool ends_early = false;
    for (const plan_step *step = s->plan->steps; step < s->plan->steps + s->plan->step_count; step++)
        ends_early |= step->kind == STEP_LOOP && (step->block->until || step->block->fixpoint);
    if (!ends_early)
        return NULL;
    const double most = add_up_flops(a, s, 0, s->plan->step_count);
    return ARENA_COPY(a, (&(flop_count){flops_outside_blocks(a, &s->plan->program->body), most, most}), 1);
}

double stepper_share_of_flops(const stepper *s)
{
    const flop_count *count = s->flops;
    return count && count->made < count->most ? (count->outside + count->made) / (count->outside + count->most) : 1;
}

stepper stepper_make(arena *a, const program_plan *plan, device_steps *device)
{
    stepper s = {.plan = plan, .device = device, .runners = ARENA_NEW(a, runner, plan->step_count)};
    s.rounds = ARENA_NEW(a, int64_t, 2);
    s.forward_steps = ARENA_NEW(a, int64_t, 1);
    snapshots_prepare(a, &s);
    s.addresses = ARENA_NEW(a, void *, plan->buffer_count);
    for (int at = 0; at < plan->step_count; at++) {
        const plan_step *step = &plan->steps[at];
        const bool is_on_device = device && !routine_runs_on_host(step);
        s.runners[at] = prepare(a, step, plan->threads, is_on_device);
        if (step->kind == STEP_SPARSE) {
            s.runners[at].sparse = sparse_step_make(a, step->sparse, plan->threads, plan->machine_bytes);
            s.runners[at].work += nest_expected_points(a, step->nest);
        }
        if (step->kind == STEP_GROUP || step->kind == STEP_TIME_TILE)
            s.runners[at].leaves = ARENA_NEW(a, kernel_function *, step->end - at - 1);
        if (!is_on_device)
            s.workspace_bytes = max64(s.workspace_bytes, plan_step_workspace_bytes(step, s.runners[at].grid));
    }
    s.work = add_up_work(&s, 0, plan->step_count);
    s.flops = start_flop_count(a, &s);
    return s;
}

void stepper_release(const stepper *s)
{
    for (int at = 0; s->plan && at < s->plan->step_count; at++) {
        sparse_step_release(s->runners[at].sparse);
        sparse_window_release(&s->runners[at].entries);
    }
}

typedef struct {
    const stepper *stepper;
    hbltile_diag *diag;
    double done, next_clock, next_report;
} run;

typedef enum { WENT_ON, LEFT_LOOP, FAILED } outcome;

static void report_progress(run *now)
{
    const stepper *s = now->stepper;
    double time = omp_get_wtime();
    now->next_clock = now->done + WORK_BETWEEN_CLOCKS;
    if (time < now->next_report)
        return;
    now->next_report = time + SECONDS_BETWEEN_REPORTS;
    s->progress(s->progress_context, now->done < s->work ? now->done / s->work : 1);
}

static void run_chunks(const stepper *s, const plan_step *step, const runner *r, void **arrays)
{
    const run_limit *limit = step->limit;
    const dtype type = s->plan->buffers[step->buffers[limit->scalar]].array->type;
    const int64_t at = dtype_get_integer(type, arrays[limit->scalar], 0);
    union {
        int64_t i64;
        int32_t i32;
    } shifted;
    const interval span = run_limit_span(limit);
    void *moved[NEST_MAX_REFERENCES];
    for (int64_t chunk = 0, first = 0; first < limit->extent && first - span.high <= at;
         chunk++, first += limit->chunk) {
        if (span.low != -NEST_MAX_MAGNITUDE && first - span.low <= at)
            continue;
        for (int b = 0; b < step->buffer_count; b++)
            moved[b] = b == limit->scalar ? (void *)&shifted : (char *)arrays[b] + chunk * limit->advances[b];
        dtype_set_integer(type, &shifted, 0, at - first);
        r->function(moved, s->workspace, r->grid.parts);
    }
}

void stepper_copy(const stepper *s, const array *of, void *to, const void *from)
{
    if (to != from && s->device)
        device_copy(&s->device->queue, COPY_ON_DEVICE, to, from, buffer_bytes(of));
    else if (to != from)
        buffer_copy(of, to, from, s->plan->threads);
}

static double read_scalar(const stepper *s, int buffer)
{
    const array *of = s->plan->buffers[buffer].array;
    return s->device ? device_read(s->device, of, s->addresses[buffer]) : buffer_get(of->type, s->addresses[buffer], 0);
}

static outcome run_step(const run *now, const plan_step *step, runner *r, void **arrays)
{
    const stepper *s = now->stepper;
    const array *first = s->plan->buffers[step->buffers[0]].array;
    void *result = arrays[0];
    switch (step->kind) {
    case STEP_FILL:
    case STEP_COPY:
        if (step->kind == STEP_COPY && arrays[1])
            stepper_copy(s, first, result, arrays[1]);
        else if (s->device)
            device_fill(s->device, first, result, step->number);
        else
            buffer_fill(first, result, step->number, s->plan->threads);
        break;
    case STEP_CLEAR:
        reference_clear(r->reference, result);
        break;
    case STEP_REFERENCE:
        reference_combine(r->reference, arrays, s->workspace);
        break;
    case STEP_BUILT_IN:
        built_in_run(step->built_in, arrays, s->workspace, s->plan->threads);
        break;
    case STEP_TUNED:
        if (step->limit)
            run_chunks(s, step, r, arrays);
        else
            r->function(arrays, s->workspace, r->grid.parts);
        break;
    case STEP_GROUP:
        for (int leaf = 0; step + 1 + leaf < s->plan->steps + step->end; leaf++)
            r->leaves[leaf] = r[1 + leaf].function;
        arrays[step->buffer_count] = (void *)r->leaves;
        r->function(arrays, s->workspace, r->grid.parts);
        break;
    case STEP_SPARSE:
        if (sparse_step_run(r->sparse, r->function, arrays, result, now->diag))
            break;
        if (s->plan->team) /* the other ranks may be waiting for a message, so this one leaves the job alone */
            arena_exhausted();
        return FAILED;
    case STEP_CALL:
        return matrix_call_run(step->call, r->matrices, arrays, s->plan->threads, now->diag) ? WENT_ON : FAILED;
    case STEP_WINDOW:
        if (first->sparse_axes)
            sparse_window_read(&r->entries, step->call, arrays);
        else
            window_move(step->call, r->window, arrays);
        break;
    case STEP_PICK:
        return picking_run(step->call, r->picking, arrays, s->plan->threads, now->diag) ? WENT_ON : FAILED;
    case STEP_REPACK:
        repack_run(r->repack, arrays, s->plan->threads);
        break;
    case STEP_VIEW:
        s->addresses[step->buffers[0]] = window_start(step->call, r->window, arrays);
        break;
    case STEP_EXCHANGE:
        return step->call->exchange->run(step->call->exchange, arrays, now->diag) ? WENT_ON : FAILED;
    case STEP_UNTIL:
        return team_most(s->plan->team, read_scalar(s, step->buffers[0]) != 0) != 0 ? LEFT_LOOP : WENT_ON;
    case STEP_TIME_TILE:
    case STEP_LEAF:
    case STEP_LOOP:
        break;
    }
    return WENT_ON;
}

/* For a step of a device's plan that has no kernel. */
static outcome run_on_host(const run *now, const plan_step *step, runner *r, void *const *arrays)
{
    device_steps *device = now->stepper->device;
    const int results = step->call ? step->call->result_count : 1;
    void *copies[NEST_MAX_REFERENCES + 1];
    void *block = device_download(device, step, arrays, 0, step->call ? results : 0, copies);
    const outcome ended = device_queue_check(&device->queue, now->diag) ? run_step(now, step, r, copies) : FAILED;
    if (ended != FAILED) {
        device_upload(device, step, arrays, results, copies);
        device_finish(&device->queue);
    }
    free(block);
    return ended;
}

static outcome refuse_position(const run *now, const plan_step *step, void *const *arrays)
{
    device_steps *device = now->stepper->device;
    const int first = picking_first_position(step->call);
    void *copies[NEST_MAX_REFERENCES + 1], *block = device_download(device, step, arrays, first, first, copies);
    if (device_queue_check(&device->queue, now->diag))
        picking_refuse(step->call, copies + first, now->diag);
    free(block);
    return FAILED;
}

static outcome run_on_device(const run *now, const plan_step *step, runner *r, void **arrays)
{
    device_steps *device = now->stepper->device;
    if (routine_runs_on_host(step))
        return run_on_host(now, step, r, arrays);
    if (step->kind == STEP_VIEW)
        device_point_at_indices(device, step, arrays);
    if (!routine_runs_on_device(step))
        return run_step(now, step, r, arrays);
    return device_run_routine(device, step, arrays) ? WENT_ON : refuse_position(now, step, arrays);
}

static outcome take_step(const run *now, const plan_step *step, runner *r)
{
    const stepper *s = now->stepper;
    void *arrays[NEST_MAX_REFERENCES + 1];
    arrays[0] = arrays[1] = NULL;
    for (int b = 0; b < step->buffer_count; b++)
        arrays[b] = s->addresses[step->buffers[b]];
    if (!s->device)
        return run_step(now, step, r, arrays);
    const outcome ended = run_on_device(now, step, r, arrays);
    return device_queue_check(&s->device->queue, now->diag) ? ended : FAILED;
}

static void rotate(const stepper *s, const rotation *cycle)
{
    void *first = s->addresses[cycle->buffers[0]];
    for (int k = 1; k < cycle->count; k++)
        s->addresses[cycle->buffers[k - 1]] = s->addresses[cycle->buffers[k]];
    s->addresses[cycle->buffers[cycle->count - 1]] = first;
}

static void rotate_home(const stepper *s, const rotation *cycle, int64_t passes)
{
    const copy_list *homeward = &cycle->homeward[passes % cycle->count];
    for (; passes % cycle->count; passes++)
        rotate(s, cycle);
    for (int k = 0; k < homeward->count; k++) {
        const buffer_copy_pair copy = homeward->copies[k];
        stepper_copy(s, s->plan->buffers[copy.to].array, s->addresses[copy.to], s->addresses[copy.from]);
    }
}

/* Of a pass of a fixpoint, before its buffers trade places. */
static enum hbl_verdict judge_round(const run *now, const plan_step *loop, struct hbl_rounds *rounds, int64_t pass)
{
    const stepper *s = now->stepper;
    const int *pair = loop->buffers;
    if (s->device)
        device_compare(s->device, loop, s->addresses, rounds);
    for (int c = 0; !s->device && c < loop->block->carried_count; c++, pair += 2)
        if (loop->block->carried[c].settles)
            fixpoint_compare(rounds, s->plan->buffers[pair[0]].array, s->addresses[pair[0]], s->addresses[pair[1]],
                             s->plan->threads);
    if (s->plan->team) {
        double seen[] = {rounds->change, rounds->size, rounds->lost};
        s->plan->team->most(s->plan->team, seen, sizeof seen / sizeof *seen);
        rounds->change = seen[0];
        rounds->size = seen[1];
        rounds->lost = seen[2];
    }

    const convergence *goal = loop->block->fixpoint;
    const double allowed = goal->given ? read_scalar(s, loop->buffers[loop->buffer_count - 1]) : goal->tolerance;
    s->rounds[goal->of_derivative]++;
    return s->device && !device_queue_check(&s->device->queue, now->diag)
               ? HBL_LOST
               : fixpoint_judge(rounds, loop->block, pass, allowed, now->diag);
}

static void set_index(const stepper *s, int buffer, int64_t index)
{
    if (s->device)
        device_set_index(s->device, buffer, s->addresses[buffer], index);
    else
        buffer_set(s->plan->buffers[buffer].array->type, s->addresses[buffer], 0, (double)index);
}

static outcome run_steps(run *now, int first, int end);

static void point_at_copies(const stepper *s, const plan_step *tile, int64_t pass)
{
    for (int k = 0; k < tile->pass_copy_count; k++) {
        const pass_copies *c = &tile->pass_copies[k];
        s->addresses[c->buffer] = (char *)s->addresses[c->room] + pass * c->bytes;
    }
}

static void note_addresses(const stepper *s, int tile, int64_t pass)
{
    const plan_step *step = &s->plan->steps[tile];
    for (int b = 0; b < step->buffer_count; b++)
        s->runners[tile].noted[pass * step->buffer_count + b] = s->addresses[step->buffers[b]];
}

/* Completes the passes that have been noted: the tile, and then the loop's later steps. */
static outcome run_time_tile(run *now, int tile, int end, int64_t passes)
{
    const stepper *s = now->stepper;
    const plan_step *step = &s->plan->steps[tile];
    const runner *r = &s->runners[tile];
    for (int leaf = 0; leaf < r->tile->leaf_count; leaf++)
        r->leaves[leaf] = r[1 + leaf].function;
    hbl_run_time_tile(&(struct hbl_tile_run){r->tile, r->leaves, r->noted, passes, s->workspace, r->grid.parts});

    note_addresses(s, tile, passes);
    for (int64_t pass = 0; pass <= passes; pass++) {
        for (int b = 0; b < step->buffer_count; b++)
            s->addresses[step->buffers[b]] = r->noted[pass * step->buffer_count + b];
        if (pass < passes && run_steps(now, tile + 1, end) == FAILED)
            return FAILED;
    }
    return WENT_ON;
}

static bool ends_period(const repetition *r, int64_t pass)
{
    return r->halos && (pass + 1) % r->halos->period == 0 && pass + 1 < r->passes;
}

static bool exchange_halos(const run *now, const plan_step *loop)
{
    const int *pair = loop->buffers;
    for (int c = 0; c < loop->block->carried_count; c++, pair += 2) {
        const exchange_step *step = loop->block->halos->steps[c];
        void *field = now->stepper->addresses[pair[0]];
        if (step && !step->run(step, (void *const[]){field, field}, now->diag))
            return false;
    }
    return true;
}

static outcome run_loop(run *now, int at)
{
    const stepper *s = now->stepper;
    const plan_step *loop = &s->plan->steps[at];
    double done_after = now->done + s->runners[at].work * (double)loop->block->passes;
    const loop_run snapshots = snapshots_enter(s, loop);
    const plan_step *tile = loop->tile_offset ? loop + loop->tile_offset : NULL;
    const int end = tile ? at + loop->tile_offset : loop->end;
    int64_t pass = 0, noted = 0, number;
    struct hbl_rounds rounds = {0};
    for (enum hbl_verdict verdict = HBL_MOVING; verdict == HBL_MOVING && snapshots_next_pass(&snapshots, pass, &number);
         pass++) {
        if (tile)
            point_at_copies(s, tile, noted);
        if (loop->block->index)
            set_index(s, loop->buffers[loop->buffer_count - 1], number);
        outcome ended = stop_check(now->diag) ? run_steps(now, at + 1, end) : FAILED;
        if (ended == FAILED)
            return FAILED;
        if (ended == LEFT_LOOP)
            break;
        verdict = loop->block->fixpoint ? judge_round(now, loop, &rounds, pass) : HBL_MOVING;
        if (verdict == HBL_LOST)
            return FAILED;

        if (tile)
            note_addresses(s, end, noted++);
        for (int k = 0; k < loop->rotation_count; k++)
            rotate(s, &loop->rotations[k]);
        const bool exchanges = ends_period(loop->block, pass);
        if (tile && (noted == tile->time_tile->passes || exchanges || snapshots_end_tile(&snapshots, pass))) {
            if (run_time_tile(now, end, loop->end, noted) == FAILED)
                return FAILED;
            noted = 0;
        }
        if (exchanges && !exchange_halos(now, loop))
            return FAILED;
    }
    for (int k = 0; k < loop->rotation_count; k++)
        rotate_home(s, &loop->rotations[k], pass);
    snapshots_leave(&snapshots, pass);
    if (loop->block->replay && loop->block->replay->is_counted && loop->end > at + 1)
        *s->forward_steps += pass;
    if (s->flops)
        s->flops->made += (double)pass * s->runners[at].flops;
    now->done = repetition_is_replay(loop->block) ? now->done : done_after;
    return WENT_ON;
}

static outcome run_steps(run *now, int first, int end)
{
    const stepper *s = now->stepper;
    for (int at = first; at < end;) {
        const plan_step *step = &s->plan->steps[at];
        bool loops = step->kind == STEP_LOOP;
        outcome ended = loops ? run_loop(now, at) : take_step(now, step, &s->runners[at]);
        if (ended != WENT_ON)
            return ended;
        if (s->runners[at].work > WORK_BETWEEN_CLOCKS && !stop_check(now->diag))
            return FAILED;
        now->done += loops ? 0 : s->runners[at].work;
        if (s->progress && now->done >= now->next_clock)
            report_progress(now);
        at = loops ? step->end : at + 1;
    }
    return WENT_ON;
}

bool stepper_run(const stepper *s, hbltile_diag *diag)
{
    run now = {s, diag, 0, WORK_BETWEEN_CLOCKS, s->progress ? omp_get_wtime() + SECONDS_BETWEEN_REPORTS : 0};
    s->rounds[0] = s->rounds[1] = *s->forward_steps = 0;
    if (s->flops)
        s->flops->made = 0;
    return run_steps(&now, 0, s->plan->step_count) != FAILED;
}
