/* Makes a time tile of the steps of a loop that work on its fields, the large arrays that it overwrites.
 *
 * The other steps run as ever, a whole pass at a time. Those that need nothing of the tile come before it, for all its
 * passes: a source's window, say. Those that it does not need come after it, as a record's does. A small array that
 * goes from one of these three groups to another has a copy for each pass of the tile. */
#include "exec/plan/planner.h"

#include "exec/buffer.h"
#include "exec/plan/step_effects.h"
#include "exec/team.h"
#include "loopnest/counting/region.h"
#include "loopnest/draft.h"
#include "loopnest/support.h"
#include "tiler/kernel/kernel_plan.h"
#include "tiler/time/time_tile.h"

#include <string.h>

enum {
    MAX_STEPS = 256,             /* in a pass; the analysis is quadratic */
    SMALLEST_FIELD_SHARE = 16,   /* a field is at least the largest over this */
    MAX_POINTS_PER_ELEMENT = 128 /* a nest with more has enough arithmetic to hide its memory traffic */
};

/* The largest dense array that a nest of the block writes, in bytes; 0 if the block has what no tile can hold. */
static int64_t largest_field(const block *body)
{
    int64_t bytes = 0;
    for (const statement *s = body->statements; s != body->statements + body->count; s++) {
        if (s->kind == STATEMENT_REPETITION && !repetition_is_replay(s->repetition))
            return 0;
        if (s->kind == STATEMENT_NEST)
            bytes = max64(bytes, buffer_bytes(s->nest->references[0].value->array));
    }
    for (const statement *s = body->statements; s != body->statements + body->count; s++)
        if (s->kind == STATEMENT_NEST && !nest_is_sparse(s->nest) &&
            nest_box_points(s->nest) / MAX_POINTS_PER_ELEMENT > bytes / (int64_t)sizeof(double))
            return 0;
    return bytes;
}

bool planner_may_tile_time(const planner *p, const repetition *r)
{
    if (p->options.compile == COMPILE_NEVER || p->options.schedules || table_find(&p->untiled, &r, sizeof r))
        return false;
    if (p->machine->gpu || r->passes < 2 || r->until || r->fixpoint || r->of_slices || r->body.count > MAX_STEPS)
        return false;

    /* A field and its next version fit the second caches together, and then need no tile. */
    const int64_t bytes = largest_field(&r->body), cached = p->machine->caches[p->machine->cache_count > 1].bytes;
    bool carries_field = false;
    for (const carried_value *c = r->carried; c < r->carried + r->carried_count; c++)
        carries_field |= buffer_bytes(c->inside->array) >= bytes / 2;
    return carries_field && bytes / p->plan->threads > cached / 2;
}

bool planner_may_be_time_leaf(const planner *p, const event *e, const nest *n)
{
    const repetition *block = e->block < 0 ? NULL : p->timeline.events[e->block].statement.repetition;
    if (!block || !planner_may_tile_time(p, block))
        return false;
    const int64_t least = largest_field(&block->body) / SMALLEST_FIELD_SHARE;
    for (int r = 0; r < n->reference_count; r++)
        if (buffer_bytes(n->references[r].value->array) >= least)
            return true;
    return false;
}

typedef enum { BEFORE_TILE, IN_TILE, AFTER_TILE, PLACE_COUNT } place;

typedef struct {
    planner *planner;
    program_plan *plan;
    arena *scratch;
    int loop, first; /* the first step after the loop's replay */
    int count;
    plan_step *steps; /* from there on; the plan's own stay as they are until the tile is certain */
    place *places;
    int64_t field_bytes; /* of the largest */

    /* For each buffer. */
    int *takes_from, *family; /* the least buffer of its rotation */
    bool *is_field, *is_carried;
} tiler;

/* A state's two buffers go on to other slots, but meet the same memory no sooner than if they traded it. */
static void follow_memory(const tiler *t, int room)
{
    const plan_step *loop = &t->plan->steps[t->loop];
    for (int b = 0; b < room; b++)
        t->takes_from[b] = t->family[b] = b;
    for (int b = 0; b < 2 * loop->block->carried_count; b++)
        t->is_carried[loop->buffers[b]] = true;
    for (int b = 0; b < 2 * repetition_state_count(loop->block); b++)
        t->takes_from[loop->buffers[b]] = loop->buffers[b ^ 1];
    for (const rotation *r = loop->rotations; r != loop->rotations + loop->rotation_count; r++)
        for (int k = 0; k < r->count; k++) {
            t->takes_from[r->buffers[k]] = r->buffers[(k + 1) % r->count];
            t->is_carried[r->buffers[k]] = true;
        }

    for (int b = 0; b < room; b++)
        for (int other = t->takes_from[b]; other != b; other = t->takes_from[other])
            t->family[b] = (int)min64(t->family[b], other);
}

static bool is_move(const plan_step *step)
{
    return step->kind == STEP_COPY || step->kind == STEP_FILL;
}

static void find_fields(const tiler *t)
{
    for (const plan_step *step = t->plan->steps + t->first; step < t->plan->steps + t->plan->step_count; step++) {
        const int target = step->buffers[0];
        if ((plan_step_computes(step) || is_move(step)) &&
            buffer_bytes(t->plan->buffers[target].array) >= t->field_bytes / SMALLEST_FIELD_SHARE)
            t->is_field[t->family[target]] = true;
    }
    for (int b = 0; b < t->plan->buffer_count; b++)
        t->is_field[b] = t->is_field[t->family[b]];
}

static bool touches_field(const tiler *t, const plan_step *step)
{
    for (int b = 0; b < step->buffer_count; b++)
        if (t->is_field[step->buffers[b]])
            return true;
    return false;
}

/* The nest that a leaf would run in the step's place, or NULL. */
static const nest *leaf_nest(const tiler *t, const plan_step *step)
{
    const program_plan *plan = t->plan;
    if (is_move(step)) {
        const bool may_be_absent = step->kind == STEP_COPY && plan->buffers[step->buffers[1]].kind == BUFFER_INPUT;
        return may_be_absent || plan->buffers[step->buffers[0]].array->sparse_axes
                   ? NULL
                   : step_move_as_nest(t->planner->arena, plan, step);
    }
    if (step->kind != STEP_TUNED || step->kernel->shape->tiling->cut || step->kernel->shape->tiling->box_count)
        return NULL;
    return step->kernel->shape->whole;
}

/* Whether the step adds up something of the fields that goes no further into them, such as a misfit. */
static bool only_observes(const tiler *t, const plan_step *step)
{
    const nest *n = step->kind == STEP_TUNED ? leaf_nest(t, step) : NULL;
    if (!n || n->epilogue || n->constraint_count || t->is_field[step->buffers[0]] || !touches_field(t, step) ||
        (!n->accumulates && !step->kernel->shape->whole_sum_loops))
        return false;
    for (const plan_step *user = t->plan->steps + t->first; user < t->plan->steps + t->plan->step_count; user++)
        for (int b = 1; b < user->buffer_count; b++)
            if (t->family[user->buffers[b]] == t->family[step->buffers[0]] && touches_field(t, user))
                return false;
    return true;
}

/* Such a step becomes two. The first sums only along the rows, which are seldom cut, and the second adds those partial
 * results after the tile. So threads share no sum, and its order does not depend on them. */
static void split_observer(tiler *t, const plan_step *step)
{
    planner *p = t->planner;
    const nest *n = leaf_nest(t, step);
    loop_set kept = reference_loops(&n->references[0]);
    for (int r = 1; r < n->reference_count; r++) {
        const int rank = t->is_field[step->buffers[r]] ? n->references[r].value->array->rank : 0;
        for (int axis = 0; axis < rank - (rank > 1); axis++)
            kept |= affine_loops(&n->references[r].subscripts[axis]);
    }
    const array *of =
        draft_array_over(p->arena, n, kept, arena_format(p->arena, "%s_part", step->nest->name), nest_compute_type(n));
    const reference part = {ARENA_COPY(p->arena, (&(value){.array = of, .id = -1}), 1),
                            draft_lone_subscripts(p->arena, kept)};
    const int buffer = planner_add_buffer(p, BUFFER_TEMPORARY, of, -1);

    nest *first = nest_copy(p->arena, n);
    first->references[0] = part;
    first->accumulates = false;
    first->base = NULL;
    t->steps[t->count] = planner_kernel_step(p, first, step);
    t->steps[t->count++].buffers[0] = buffer;

    nest *draft = draft_of_nest(p->arena, n);
    nest *second = draft_finish(p->arena, draft, n->references[0],
                                draft_read(p->arena, draft, part.value, part.subscripts), 0, NULL);
    second->reduce = n->reduce;
    second->accumulates = n->accumulates;
    second->base = n->base;
    plan_step like = *step;
    like.buffer_count = 2;
    like.buffers = (int[]){step->buffers[0], buffer};
    t->steps[t->count++] = planner_kernel_step(p, second, &like);
}

/* Whether a small buffer starts afresh in each pass, so that each pass can have its own. */
static bool is_private(const tiler *t, int buffer)
{
    return !t->is_field[buffer] && !t->is_carried[buffer] && !t->plan->buffers[buffer].array->sparse_axes;
}

/* Whether step `later` must wait for step `earlier`, of the same pass or of one before. */
static bool waits_for(const tiler *t, int later, int earlier)
{
    const plan_step *one = &t->steps[earlier], *other = &t->steps[later];
    for (int b = 0; b < one->buffer_count; b++)
        for (int c = 0; c < other->buffer_count; c++)
            if (t->family[one->buffers[b]] == t->family[other->buffers[c]] &&
                (step_writes_place(one, b) || step_writes_place(other, c)) &&
                (earlier < later || !is_private(t, one->buffers[b])))
                return true;
    return false;
}

static void mark_from(const tiler *t, int s, bool goes_forward, bool *marked)
{
    marked[s] = true;
    for (int next = 0; next < t->count; next++)
        if (!marked[next] && (goes_forward ? waits_for(t, next, s) : waits_for(t, s, next)))
            mark_from(t, next, goes_forward, marked);
}

/* Ranks may differ in their tiles. Their exchanges still come in one order if none runs ahead. */
static void place_steps(const tiler *t)
{
    bool *follows = ARENA_NEW(t->scratch, bool, t->count), *precedes = ARENA_NEW(t->scratch, bool, t->count);
    for (int s = 0; s < t->count; s++)
        if (touches_field(t, &t->steps[s])) {
            mark_from(t, s, true, follows);
            mark_from(t, s, false, precedes);
        } else if (t->steps[s].kind == STEP_EXCHANGE) {
            mark_from(t, s, true, follows);
        }
    for (int s = 0; s < t->count; s++)
        if (follows[s])
            t->places[s] = precedes[s] ? IN_TILE : AFTER_TILE;
}

/* The analysis does not see through a view. So if the loop changes its array, all uses must stay in their order. */
static bool is_safe_view(const tiler *t, int view)
{
    const int *buffers = t->steps[view].buffers;
    bool is_changed = false, is_together = true;
    for (int s = 0; s < t->count; s++)
        for (int b = 0; b < t->steps[s].buffer_count; b++) {
            const bool is_viewed = t->family[t->steps[s].buffers[b]] == t->family[buffers[1]];
            is_changed |= is_viewed && step_writes_place(&t->steps[s], b);
            if (is_viewed || t->steps[s].buffers[b] == buffers[0])
                is_together &= t->places[s] == t->places[view];
        }
    return !is_changed || is_together;
}

static bool may_run_early_or_late(const tiler *t, int s)
{
    const step_kind kind = t->steps[s].kind;
    if (kind == STEP_VIEW)
        return is_safe_view(t, s);
    return kind != STEP_GROUP && kind != STEP_LOOP;
}

static int number_buffer(const tiler *t, plan_step *tile, int buffer)
{
    for (int b = 0; b < tile->buffer_count; b++)
        if (tile->buffers[b] == buffer)
            return b;
    *ARENA_PUSH(t->planner->arena, tile->buffers, tile->buffer_count) = buffer;
    return tile->buffer_count - 1;
}

/* Gives the tile the buffers whose addresses are noted in each pass: its own, and those of the steps after it. */
static bool describe_loop(const tiler *t, plan_step *tile, time_loop *l)
{
    arena *a = t->planner->arena;
    *l = (time_loop){.statements = ARENA_NEW(a, const nest *, t->count), .arrays = ARENA_NEW(a, const int *, t->count)};
    for (int s = 0; s < t->count; s++) {
        const plan_step *step = &t->steps[s];
        const nest *n = t->places[s] == IN_TILE ? leaf_nest(t, step) : NULL;
        if (t->places[s] == IN_TILE ? !n : !may_run_early_or_late(t, s))
            return false;

        int *numbers = ARENA_NEW(a, int, step->buffer_count);
        for (int b = 0; t->places[s] != BEFORE_TILE && b < step->buffer_count; b++)
            numbers[b] = number_buffer(t, tile, step->buffers[b]);
        if (n) {
            l->statements[l->statement_count] = n;
            l->arrays[l->statement_count++] = numbers;
        }
    }

    int *takes_from = NULL;
    while (l->array_count < tile->buffer_count) {
        const int number = number_buffer(t, tile, t->takes_from[tile->buffers[l->array_count]]);
        *ARENA_PUSH(a, takes_from, l->array_count) = number;
    }
    l->takes_from = takes_from;
    return l->statement_count > 0;
}

/* Whether the loop sets a private buffer in one of the three groups, and another uses it. */
static bool needs_copies(const tiler *t, int buffer)
{
    const plan_step *loop = &t->plan->steps[t->loop];
    bool is_written = loop->block->index && buffer == loop->buffers[loop->buffer_count - 1];
    bool is_used[PLACE_COUNT] = {[BEFORE_TILE] = is_written};
    for (int s = 0; s < t->count; s++) {
        is_written |= step_writes(&t->steps[s], buffer);
        is_used[t->places[s]] |= step_mentions(&t->steps[s], buffer);
    }
    return is_written && is_private(t, buffer) && t->plan->buffers[buffer].kind == BUFFER_TEMPORARY &&
           is_used[BEFORE_TILE] + is_used[IN_TILE] + is_used[AFTER_TILE] > 1;
}

static int64_t list_copied_buffers(const tiler *t, plan_step *tile)
{
    int64_t bytes = 0;
    for (int b = 0; b < tile->buffer_count; b++)
        if (needs_copies(t, tile->buffers[b])) {
            const int64_t own = round_up(buffer_bytes(t->plan->buffers[tile->buffers[b]].array), BUFFER_ALIGNMENT);
            *ARENA_PUSH(t->planner->arena, tile->pass_copies, tile->pass_copy_count) =
                (pass_copies){.buffer = tile->buffers[b], .bytes = own};
            bytes += own;
        }
    return bytes;
}

static void give_room_to_copies(const tiler *t, plan_step *tile)
{
    planner *p = t->planner;
    for (pass_copies *c = tile->pass_copies; c != tile->pass_copies + tile->pass_copy_count; c++) {
        const int64_t words = tile->time_tile->passes * c->bytes / (int64_t)sizeof(double);
        const array room = {.name = t->plan->buffers[c->buffer].array->name,
                            .rank = 1,
                            .shape = ARENA_COPY(p->arena, &words, 1),
                            .type = DTYPE_F64};
        t->plan->buffers[c->buffer].kind = BUFFER_VIEW;
        c->room = planner_add_buffer(p, BUFFER_TEMPORARY, ARENA_COPY(p->arena, &room, 1), -1);
        planner_hold(p, &t->plan->steps[t->loop], c->room);
    }
}

static void append(const tiler *t, plan_step step)
{
    *ARENA_PUSH(t->planner->arena, t->plan->steps, t->plan->step_count) = step;
}

static void write_steps(const tiler *t, plan_step tile)
{
    program_plan *plan = t->plan;
    plan->step_count = t->first;
    for (int s = 0; s < t->count; s++)
        if (t->places[s] == BEFORE_TILE)
            append(t, t->steps[s]);

    plan->steps[t->loop].tile_offset = plan->step_count - t->loop;
    tile.end = plan->step_count + 1 + tile.time_tile->child_count;
    append(t, tile);
    const schedule *leaf = tile.time_tile->children;
    for (const plan_step *step = t->steps; step < t->steps + t->count; step++)
        if (t->places[step - t->steps] == IN_TILE) {
            append(t, (plan_step){.kind = STEP_LEAF,
                                  .buffers = step->buffers,
                                  .statement = step->statement,
                                  .repeats = step->repeats,
                                  .nest = step->nest ? step->nest : leaf->statement,
                                  .kernel = leaf->kernel});
            leaf++;
        }

    for (int s = 0; s < t->count; s++)
        if (t->places[s] == AFTER_TILE)
            append(t, t->steps[s]);
}

static void tile_steps(tiler *t)
{
    planner *p = t->planner;
    const plan_step *loop = &t->plan->steps[t->loop];
    for (const plan_step *step = t->plan->steps + t->first; step < t->plan->steps + t->plan->step_count; step++)
        if (only_observes(t, step))
            split_observer(t, step);
        else
            t->steps[t->count++] = *step;
    place_steps(t);

    plan_step tile = {.kind = STEP_TIME_TILE, .statement = loop->statement, .repeats = t->steps[0].repeats};
    time_loop statements;
    if (!describe_loop(t, &tile, &statements))
        return;
    const time_tile_request request = {.machine = p->machine,
                                       .threads = t->plan->threads,
                                       .passes = loop->block->halos ? loop->block->halos->period : loop->block->passes,
                                       .max_passes = t->field_bytes / max64(list_copied_buffers(t, &tile), 1),
                                       .choose = p->options.choose ? p->options.choose : kernel_choose};
    tile.time_tile = time_tile_choose(p->arena, &statements, &request);
    if (!tile.time_tile)
        return;
    give_room_to_copies(t, &tile);
    write_steps(t, tile);
}

static void tile_loop(planner *p, int loop)
{
    program_plan *plan = p->plan;
    const bool replays =
        loop + 1 < plan->step_count && plan->steps[loop + 1].kind == STEP_LOOP; /* no other is let in */
    const int first = replays ? plan->steps[loop + 1].end : loop + 1, count = plan->step_count - first;
    if (!count || count > MAX_STEPS)
        return;

    arena scratch = {0};
    const int room = plan->buffer_count + count; /* with a partial result for each step */
    tiler t = {.planner = p,
               .plan = plan,
               .scratch = &scratch,
               .loop = loop,
               .first = first,
               .steps = ARENA_NEW(&scratch, plan_step, 2 * count),
               .places = ARENA_NEW(&scratch, place, 2 * count),
               .field_bytes = largest_field(&plan->steps[loop].block->body),
               .takes_from = ARENA_NEW(&scratch, int, room),
               .family = ARENA_NEW(&scratch, int, room),
               .is_field = ARENA_NEW(&scratch, bool, room),
               .is_carried = ARENA_NEW(&scratch, bool, room)};
    follow_memory(&t, room);
    find_fields(&t);
    tile_steps(&t);
    arena_free(&scratch);
}

void planner_tile_time(planner *p, int loop)
{
    const repetition *r = p->plan->steps[loop].block;
    if (!planner_may_tile_time(p, r))
        return;
    tile_loop(p, loop);
    if (!p->plan->steps[loop].tile_offset)
        *table_slot(&p->untiled, &r, sizeof r) = p;
}
