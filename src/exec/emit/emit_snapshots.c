#include "exec/emit/emit_snapshots.h"

#include "exec/buffer.h"
#include "exec/plan/replay.h"

#include <inttypes.h>

static int store_of(const repetition *r)
{
    return r->replay ? r->replay->store : -1;
}

/* Of a state, in the slot that this field of the schedule names; without a field, in the first. */
static const char *slot(arena *a, const program_plan *plan, const repetition *r, const char *field, int state)
{
    const plan_store *store = &plan->stores[store_of(r)];
    const int64_t start = plan->buffers[store->buffer].offset + store->offsets[state];
    if (!field)
        return arena_format(a, "block + %" PRId64, start);
    return arena_format(a, "block + %" PRId64 " + %" PRId64 " * schedule%d.%s", start, store->slot_bytes, store_of(r),
                        field);
}

static int64_t state_bytes(const repetition *r, int state)
{
    return buffer_bytes(r->carried[state].inside->array);
}

void emit_snapshots_enter(text *out, const program_plan *plan, int s, bool is_on_device)
{
    const repetition *r = plan->steps[s].block;
    if (!r->record || store_of(r) < 0)
        return;
    const plan_store *store = &plan->stores[store_of(r)];
    const char *stack = is_on_device ? arena_format(out->arena, "stack%d", store_of(r))
                                     : arena_format(out->arena, "(void *)(block + %" PRId64 ")",
                                                    plan->buffers[store->buffer].offset + store->stack_offset);
    text_line(out, "struct hbl_revolve schedule%d = hbl_revolve_start(%" PRId64 ", %s);", store_of(r), store->snapshots,
              stack);
    const int *pair = plan->steps[s].buffers;
    for (int k = 0; k < repetition_state_count(r); k++, pair += 2) {
        text_line(out, "void *const home%d_%d[] = {at%d, at%d};", s, k, pair[0], pair[1]);
        if (state_bytes(r, k))
            text_line(out, "%s%s, at%d, %" PRId64 ");", emit_copy_call(is_on_device),
                      slot(out->arena, plan, r, NULL, k), pair[0], state_bytes(r, k));
    }
}

const char *emit_snapshots_goes_on(arena *a, const program_plan *plan, int s)
{
    const repetition *r = plan->steps[s].block;
    if (repetition_is_replay(r))
        return arena_format(a, "hbl_revolve_next(&schedule%d, schedule%d.wanted)", store_of(r), store_of(r));
    return r->reverses ? arena_format(a, "pass%d < schedule%d.passes", s, store_of(r))
                       : arena_format(a, "pass%d < %" PRId64, s, r->passes);
}

const char *emit_snapshots_index(arena *a, const program_plan *plan, int s)
{
    const repetition *r = plan->steps[s].block;
    if (r->reverses || repetition_is_replay(r))
        return arena_format(a, "schedule%d.%s", store_of(r), r->reverses ? "wanted" : "pass");
    return arena_format(a, "pass%d", s);
}

void emit_snapshots_start_pass(text *out, const program_plan *plan, int s, bool is_on_device)
{
    arena *a = out->arena;
    const repetition *r = plan->steps[s].block;
    const int n = store_of(r), *pair = plan->steps[s].buffers;
    if (r->reverses)
        text_line(out, "schedule%d.wanted = schedule%d.passes - 1 - pass%d;", n, n, s);
    if (r->record && repetition_state_count(r))
        text_line(out, "const int last%d = !hbl_revolve_next(&schedule%d, %" PRId64 ");", s, n, r->passes - 1);
    for (int k = 0; k < repetition_state_count(r); k++, pair += 2) {
        const bool in_place = pair[0] == pair[1];
        const char *from = slot(a, plan, r, "from", k);
        if (!in_place)
            text_line(out, "at%d = %s;", pair[0], from);
        text_line(out, "at%d = %s%s;", pair[1], r->record ? arena_format(a, "last%d ? home%d_%d[0] : ", s, s, k) : "",
                  slot(a, plan, r, in_place ? "top" : "to", k));
        if (!in_place || !state_bytes(r, k))
            continue;
        text_line(out, "if (%sschedule%d.from < schedule%d.top)", r->record ? arena_format(a, "last%d || ", s) : "", n,
                  n);
        text_line(out, "    %sat%d, %s, %" PRId64 ");", emit_copy_call(is_on_device), pair[0], from, state_bytes(r, k));
    }
}

const char *emit_snapshots_end_tile(arena *a, const program_plan *plan, int s)
{
    const repetition *r = plan->steps[s].block;
    const int n = store_of(r);
    if (r->reverses && repetition_state_count(plan->stores[n].block))
        return arena_format(a, "!hbl_revolve_holds(&schedule%d, schedule%d.wanted - 1)", n, n);
    if (r->reverses)
        return arena_format(a, "schedule%d.wanted == 0", n);

    const char *is_last = repetition_is_replay(r) ? arena_format(a, "schedule%d.pass + 1 == schedule%d.wanted", n, n)
                                                  : arena_format(a, "pass%d + 1 == %" PRId64, s, r->passes);
    if (!plan_loop_updates_state(&plan->steps[s]))
        return is_last;
    return arena_format(a, "%s || hbl_revolve_ends_run(&schedule%d)", is_last, n);
}

void emit_snapshots_leave(text *out, const program_plan *plan, int s, bool is_on_device)
{
    const repetition *r = plan->steps[s].block;
    const int *pair = plan->steps[s].buffers;
    if (r->record && store_of(r) >= 0)
        text_line(out, "schedule%d.passes = pass%d;", store_of(r), s);
    for (int k = 0; k < repetition_state_count(r); k++, pair += 2) {
        if (repetition_is_replay(r)) {
            text_line(out, "at%d = %s;", pair[0], slot(out->arena, plan, r, "top", k));
            continue;
        }
        if (r->until && state_bytes(r, k)) {
            text_line(out, "if (pass%d < %" PRId64 ")", s, r->passes);
            text_line(out, "    %shome%d_%d[0], at%d, %" PRId64 ");", emit_copy_call(is_on_device), s, k, pair[0],
                      state_bytes(r, k));
        }
        text_line(out, "at%d = home%d_%d[1];", pair[1], s, k);
        text_line(out, "at%d = home%d_%d[0];", pair[0], s, k);
    }
}
