#include "exec/snapshots.h"

#include "exec/plan/replay.h"
#include "exec/runtime_revolve.h"

typedef struct running_store {
    struct hbl_revolve schedule;
    int64_t *stack; /* NULL unless the store is on a device, where the host cannot read its stack */
    void **homes;   /* the addresses that the forward block's pairs of buffers had at its start */
} running_store;

void snapshots_prepare(arena *a, stepper *s)
{
    s->stores = ARENA_NEW(a, running_store, s->plan->store_count);
    for (int k = 0; k < s->plan->store_count; k++) {
        s->stores[k].homes = ARENA_NEW(a, void *, 2 * repetition_state_count(s->plan->stores[k].block));
        s->stores[k].stack = s->device ? ARENA_NEW(a, int64_t, s->plan->stores[k].snapshots + 1) : NULL;
    }
}

static void **homes_of(const loop_run *l)
{
    return l->stepper->stores[l->loop->block->replay->store].homes;
}

static char *slot(const loop_run *l, int64_t number, int state)
{
    return (char *)l->stepper->addresses[l->store->buffer] + number * l->store->slot_bytes + l->store->offsets[state];
}

static void copy_state(const loop_run *l, int state, void *to, const void *from)
{
    stepper_copy(l->stepper, l->loop->block->carried[state].inside->array, to, from);
}

loop_run snapshots_enter(const stepper *s, const plan_step *loop)
{
    const repetition *r = loop->block;
    loop_run l = {s, loop, .passes = r->passes};
    if (!r->replay || r->replay->store < 0)
        return l;
    l.store = &s->plan->stores[r->replay->store];
    l.schedule = &s->stores[r->replay->store].schedule;
    l.passes = r->reverses ? l.schedule->passes : l.passes;
    if (!r->record)
        return l;
    void *stack = (char *)s->addresses[l.store->buffer] + l.store->stack_offset;
    *l.schedule = hbl_revolve_start(l.store->snapshots, s->device ? s->stores[r->replay->store].stack : stack);
    for (int b = 0; b < 2 * r->replay->state_count; b++)
        homes_of(&l)[b] = s->addresses[loop->buffers[b]];
    for (int k = 0, b = 0; k < r->replay->state_count; k++, b += 2)
        copy_state(&l, k, slot(&l, 0, k), homes_of(&l)[b]);
    return l;
}

/* The forward block's last pass goes home instead of to a slot. */
static void point_at_slots(const loop_run *l, bool goes_home)
{
    const struct hbl_revolve *at = l->schedule;
    void **addresses = l->stepper->addresses;
    for (int k = 0, b = 0; k < l->loop->block->replay->state_count; k++, b += 2) {
        const int *pair = &l->loop->buffers[b];
        const bool in_place = pair[0] == pair[1];
        addresses[pair[0]] = slot(l, at->from, k);
        addresses[pair[1]] = goes_home ? homes_of(l)[b] : slot(l, in_place ? at->top : at->to, k);
        if (in_place && (goes_home || at->from < at->top))
            copy_state(l, k, addresses[pair[1]], slot(l, at->from, k));
    }
}

bool snapshots_next_pass(const loop_run *l, int64_t pass, int64_t *index)
{
    const repetition *r = l->loop->block;
    *index = pass;
    if (repetition_is_replay(r)) {
        if (!hbl_revolve_next(l->schedule, l->schedule->wanted))
            return false;
        *index = l->schedule->pass;
        point_at_slots(l, false);
        return true;
    }
    if (pass == l->passes)
        return false;
    if (r->reverses)
        *index = l->schedule->wanted = l->passes - 1 - pass;
    if (repetition_state_count(r))
        point_at_slots(l, !hbl_revolve_next(l->schedule, l->passes - 1));
    return true;
}

bool snapshots_end_tile(const loop_run *l, int64_t pass)
{
    const repetition *r = l->loop->block;
    const struct hbl_revolve *at = l->schedule;
    if (repetition_is_replay(r) ? at->pass + 1 == at->wanted : pass + 1 == l->passes)
        return true;
    if (r->reverses)
        return repetition_state_count(l->store->block) && !hbl_revolve_holds(at, at->wanted - 1);
    return plan_loop_updates_state(l->loop) && hbl_revolve_ends_run(at);
}

void snapshots_leave(const loop_run *l, int64_t passes)
{
    const repetition *r = l->loop->block;
    void **addresses = l->stepper->addresses;
    if (!l->store)
        return;
    if (r->record)
        l->schedule->passes = passes;
    for (int k = 0, b = 0; k < repetition_state_count(r); k++, b += 2) {
        const int *pair = &l->loop->buffers[b];
        if (repetition_is_replay(r)) {
            addresses[pair[0]] = slot(l, l->schedule->top, k);
            continue;
        }
        if (passes < l->passes)
            copy_state(l, k, homes_of(l)[b], addresses[pair[0]]);
        addresses[pair[1]] = homes_of(l)[b + 1];
        addresses[pair[0]] = homes_of(l)[b];
    }
}

/* With r repeats there are r n - C(s + r, s + 1) runs in all, of which the forward block makes n - 1. */
double snapshots_replayed_share(const plan_store *store)
{
    const double n = (double)store->block->passes, s = (double)store->snapshots;
    if (s == 1 || n < 2)
        return n < 2 ? 0 : (n - 1) * (n - 2) / 2 / n;
    double reach = 1, saved = 0;
    int64_t repeats = 0;
    for (; reach < n && repeats < 1 << 20; repeats++) {
        saved += reach;
        reach *= (s + (double)repeats + 1) / ((double)repeats + 1);
    }
    return (double)repeats - (saved + n - 1) / n;
}
