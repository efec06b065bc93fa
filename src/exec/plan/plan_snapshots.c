/* The memory that reversed blocks keep their snapshots in, and how many each gets. */
#include "exec/plan/planner.h"

#include "base/integer.h"
#include "exec/buffer.h"
#include "exec/executor.h"
#include "loopnest/call.h"

#include <inttypes.h>
#include <limits.h>
#include <math.h>

/* The rest is left to the process's other memory, and to other processes. */
static const double SHARE_OF_THE_MACHINE = 0.5;

enum {
    FRESH_BYTES_OF_NO_CONCERN = 256 << 20,
    POINTS_FOR_A_FRESH_BYTE = 8 /* that kernels run in the time that the system takes to provide it */
};

void planner_add_store(planner *p, const repetition *forward)
{
    plan_store *store = &p->plan->stores[forward->replay->store];
    *store = (plan_store){.block = forward, .offsets = ARENA_NEW(p->arena, int64_t, forward->replay->state_count)};
    store->most_snapshots = forward->replay->state_count ? max64(forward->passes - 1, 1) : 1;
    int64_t widest = sizeof(double);
    for (int k = 0; k < forward->replay->state_count; k++) {
        const int64_t bytes = buffer_bytes(forward->carried[k].inside->array);
        const int64_t alignment = bytes < BUFFER_ALIGNMENT ? (int64_t)sizeof(double) : BUFFER_ALIGNMENT;
        store->offsets[k] = round_up(store->slot_bytes, alignment);
        store->slot_bytes = min64(saturating_add(store->offsets[k], bytes), NEST_MAX_MAGNITUDE);
        widest = max64(widest, alignment);
    }
    store->slot_bytes = round_up(store->slot_bytes, widest);
    const array room = {.name = "snapshots", .rank = 1, .shape = &store->words, .type = DTYPE_F64};
    store->buffer = planner_add_buffer(p, BUFFER_TEMPORARY, ARENA_COPY(p->arena, &room, 1), -1);
}

bool plan_loop_updates_state(const plan_step *loop)
{
    for (int b = 0; b < 2 * repetition_state_count(loop->block); b += 2)
        if (loop->buffers[b] == loop->buffers[b + 1])
            return true;
    return false;
}

/* Gives each store so many snapshots, or as many as it can use. Returns the bytes of all temporaries. */
static int64_t lay_out_with(arena *a, program_plan *plan, int64_t snapshots)
{
    for (plan_store *store = plan->stores; store < plan->stores + plan->store_count; store++) {
        store->snapshots = min64(snapshots, store->most_snapshots);
        const bool needs_scratch = store->snapshots < store->block->passes - 1; /* for runs of several passes */
        const int64_t slots = store->snapshots + 1 + needs_scratch;
        store->stack_offset = min64(saturating_mul(slots, store->slot_bytes), NEST_MAX_MAGNITUDE);
        store->words = store->stack_offset / (int64_t)sizeof(double) + store->snapshots + 1;
    }
    plan->temporary_bytes = 0;
    plan_lay_out_temporaries(a, plan);
    return plan->temporary_bytes;
}

static int64_t most_that_fit(arena *a, program_plan *plan, int64_t bytes)
{
    int64_t fits = 1, most = 1;
    for (int k = 0; k < plan->store_count; k++)
        most = min64(max64(most, plan->stores[k].block->passes), INT_MAX);
    if (lay_out_with(a, plan, most) <= bytes)
        return most;
    while (most - fits > 1) {
        const int64_t middle = fits + (most - fits) / 2;
        *(lay_out_with(a, plan, middle) <= bytes ? &fits : &most) = middle;
    }
    return fits;
}

static bool is_cheap_to_run_again(const planner *p, const event *enter, const plan_store *store)
{
    double points = 0;
    for (const event *e = enter; e < p->timeline.events + enter->leave; e++)
        if (event_nest(e) && p->methods[e - p->timeline.events].needed)
            points += (double)nest_box_points(event_nest(e)) * (double)e->repeats;
        else if (e->statement.kind == STATEMENT_CALL)
            points += call_flops(e->statement.call) / 2 * (double)e->repeats;
    return points < POINTS_FOR_A_FRESH_BYTE * (double)store->slot_bytes * (double)enter[1].repeats;
}

/* With s snapshots, C(s + 2, 2) passes run at most twice each, and a further snapshot saves only one run. If that is
 * cheap, more are taken only if all states fit, in memory that is small or is used again. */
static void give_up_idle_snapshots(const planner *p, int64_t bytes)
{
    for (plan_store *store = p->plan->stores; store < p->plan->stores + p->plan->store_count; store++) {
        const event *enter =
            &p->timeline.events[p->timeline.events[p->timeline.made_at[store->block->record->id]].block];
        const int64_t room =
            p->options.runs_once && enter->repeats == 1 ? min64(FRESH_BYTES_OF_NO_CONCERN, bytes) : bytes;
        if (saturating_mul(store->block->passes, store->slot_bytes) > room && is_cheap_to_run_again(p, enter, store))
            store->most_snapshots = min64(store->most_snapshots, (int64_t)sqrt(2 * (double)store->block->passes));
    }
}

static int64_t choose_snapshots(const planner *p)
{
    if (p->options.snapshots)
        return p->options.snapshots;
    const int64_t others = saturating_add(executor_operand_bytes(p->program), program_plan_workspace_bytes(p->plan));
    const int64_t left = max64(p->machine->memory_bytes - others, 0);
    if (p->options.memory_bytes)
        return most_that_fit(p->arena, p->plan, min64(p->options.memory_bytes, left));
    const int64_t least = min64(lay_out_with(p->arena, p->plan, 1), left);
    const int64_t share = (int64_t)(SHARE_OF_THE_MACHINE * (double)(left - least));
    give_up_idle_snapshots(p, share);
    return most_that_fit(p->arena, p->plan, least + share);
}

bool planner_lay_out(planner *p, hbltile_diag *diag)
{
    const plan_store *store = p->plan->stores, *end = store + p->plan->store_count;
    while (store < end && !store->slot_bytes)
        store++;
    /* A given number holds even for empty states, since other ranks replay in step with this one. */
    const int64_t bytes =
        lay_out_with(p->arena, p->plan, store < end || p->options.snapshots ? choose_snapshots(p) : 1);
    if (store == end || p->options.snapshots || !p->options.memory_bytes || bytes <= p->options.memory_bytes)
        return true;
    return DIAG_FAIL(diag, HBLTILE_NO_MEMORY, store->block->at,
                     "--memory is too small to reverse this block: with one snapshot, the temporary arrays take "
                     "%" PRId64 " KiB",
                     ceil_div(bytes, 1024));
}
