/* Whole nests and programs on the reference. Every value has memory of its own, and nothing is shared with the
 * executor's plan, so that this can check it. */
#include "exec/reference/reference.h"

#include "base/integer.h"
#include "exec/buffer.h"
#include "exec/fixpoint.h"
#include "exec/matrix_call.h"
#include "exec/picking.h"
#include "exec/plan/window_layout.h"
#include "exec/reference/plain_order.h"
#include "exec/repack.h"
#include "exec/sparse/step.h"
#include "exec/sparse/window.h"
#include "loopnest/call.h"
#include "loopnest/timeline.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>

static bool run_nest(arena *a, const nest *n, void *const *arrays, const void *base, int threads)
{
    const array *result = n->references[0].value->array;
    if (!n->base) {
        buffer_fill(result, arrays[0], reduction_identity(n->reduce), threads);
    } else {
        assert(n->base->array->type == result->type);
        if (base != arrays[0])
            buffer_copy(result, arrays[0], base, threads);
        if (!n->accumulates)
            reference_clear(reference_prepare(a, plain_clearing_nest(a, n), threads), arrays[0]);
    }
    const reference_kernel *k = reference_prepare(a, n, threads);
    void *workspace = buffer_alloc(reference_workspace_bytes(n));
    if (!workspace)
        return false;
    reference_combine(k, arrays, workspace);
    free(workspace);
    return true;
}

static bool run_nest_guarded(arena *a, const nest *n, void *const *arrays, const void *base, int threads)
{
    jmp_buf place;
    jmp_buf *outer = arena_on_exhaustion(&place);
    volatile bool done = false;
    if (setjmp(place) == 0)
        done = run_nest(a, n, arrays, base, threads);
    arena_on_exhaustion(outer);
    return done;
}

bool reference_run_nest(const nest *n, void *const *arrays, const void *base, int threads)
{
    arena a = {0};
    bool done = run_nest_guarded(&a, n, arrays, base, threads > 1 ? threads : 1);
    arena_free(&a);
    return done;
}

typedef struct slot {
    void *data;
    bool owned, sparse;
    int64_t passes;         /* of a record, whose data is what each of them started with, as far as it is restored */
    struct slot *ends_with; /* the next of those whose last use is at one time */
} slot;

typedef struct {
    arena arena, scratch;
    const program *program;
    const void *const *inputs;
    void *const *outputs;
    int threads;
    hbltile_diag *diag;
    timeline timeline;
    slot *slots;             /* by value id */
    slot **ending;           /* by time */
    machine machine;         /* once a sparse nest has needed it */
    const bool *is_restored; /* by value id */
} interpreter;

static void release(slot *held)
{
    if (held->owned && held->sparse && held->data)
        sparse_clear(held->data);
    if (held->owned)
        free(held->data);
    held->owned = false;
}

static void allocate(void *context, const value *v)
{
    interpreter *r = context;
    slot *own = &r->slots[v->id];
    release(own);
    own->sparse = v->array->sparse_axes;
    own->data = own->sparse ? calloc(1, sizeof(sparse_data)) : buffer_alloc(buffer_bytes(v->array));
    own->owned = true;
    if (!own->data)
        arena_exhausted();
}

static void *data_of(const interpreter *r, const value *v)
{
    return r->slots[v->id].data;
}

/* Without an original, the copy holds the number. */
static void make_copy(interpreter *r, const value *v, const value *original, double number)
{
    allocate(r, v);
    if (original)
        buffer_copy(v->array, data_of(r, v), data_of(r, original), r->threads);
    else
        buffer_fill(v->array, data_of(r, v), number, r->threads);
}

static void hand_over(const interpreter *r, const value *to, const value *from)
{
    slot *giver = &r->slots[from->id], *taker = &r->slots[to->id];
    release(taker);
    taker->data = giver->data;
    taker->owned = giver->owned;
    taker->sparse = giver->sparse;
    giver->owned = false;
}

static bool interpret_sparse_nest(interpreter *r, const nest *n, void *const *arrays, const void *base)
{
    if (!r->machine.memory_bytes && !machine_detect(&r->machine, r->diag))
        return false;
    sparse_step *step =
        sparse_step_make(&r->scratch, sparse_form_of(&r->scratch, n), r->threads, r->machine.memory_bytes);
    const bool done = sparse_step_run(step, NULL, arrays, base, r->diag);
    sparse_step_release(step);
    return done;
}

static void interpret_nest(interpreter *r, const nest *n)
{
    allocate(r, n->references[0].value);
    void *arrays[NEST_MAX_REFERENCES] = {0};
    for (int k = 0; k < n->reference_count; k++)
        arrays[k] = data_of(r, n->references[k].value);
    const void *base = n->base ? data_of(r, n->base) : NULL;
    if (nest_is_sparse(n) ? !interpret_sparse_nest(r, n, arrays, base)
                          : !run_nest(&r->scratch, n, arrays, base, r->threads))
        arena_exhausted();
}

static bool interpret_call(interpreter *r, const call *c)
{
    void **arrays = ARENA_NEW(&r->scratch, void *, c->result_count + c->argument_count);
    for (int k = 0; k < c->result_count; k++) {
        make_copy(r, c->results[k].value,
                  c->kind == CALL_WRITE_WINDOW || c->kind == CALL_SCATTER ? c->arguments[0].value : NULL, 0);
        arrays[k] = data_of(r, c->results[k].value);
    }
    for (int k = 0; k < c->argument_count; k++)
        arrays[c->result_count + k] = data_of(r, c->arguments[k].value);
    if (call_picks(c))
        return picking_run(c, picking_layout(&r->scratch, c), arrays, r->threads, r->diag);
    if (!call_only_moves(c))
        return matrix_call_check(c, r->diag) && matrix_call_load(c, r->diag) &&
               matrix_call_run(c, matrix_call_layout(&r->scratch, c), arrays, r->threads, r->diag);
    if (c->results[0].value->array->sparse_axes) {
        sparse_window entries = {0};
        sparse_window_read(&entries, c, arrays);
        sparse_window_release(&entries);
    } else if (call_moves_window(c))
        window_move(c, window_layout(&r->scratch, c), arrays);
    else if (array_elements(c->results[0].value->array))
        repack_run(repack_layout(&r->scratch, c), arrays, r->threads);
    return true;
}

static enum hbl_verdict judge_round(const interpreter *r, const repetition *b, struct hbl_rounds *rounds, int64_t pass)
{
    for (const carried_value *c = b->carried; c < b->carried + b->carried_count; c++)
        if (c->settles)
            fixpoint_compare(rounds, c->inside->array, data_of(r, c->inside), data_of(r, c->next), r->threads);
    const value *given = b->fixpoint->given;
    return fixpoint_judge(rounds, b, pass,
                          given ? buffer_get(given->array->type, data_of(r, given), 0) : b->fixpoint->tolerance,
                          r->diag);
}

static bool *find_restored(arena *a, const program *p, const timeline *t)
{
    bool *is_restored = ARENA_NEW(a, bool, p->value_count);
    for (const event *e = t->events; e < t->events + t->count; e++)
        for (int k = 0; e->kind == EVENT_ENTER && k < e->statement.repetition->restored_count; k++)
            is_restored[e->statement.repetition->restored[k].was->id] = true;
    return is_restored;
}

/* Of the values that are kept for each pass: all of them, or those before `end`. */
static int64_t recorded_bytes(const bool *is_restored, const repetition *b, const value *end)
{
    int64_t bytes = 0;
    for (const carried_value *c = b->carried; c < b->carried + b->carried_count && c->inside != end; c++)
        if (is_restored[c->inside->id])
            bytes = saturating_add(bytes, buffer_bytes(c->inside->array));
    return bytes;
}

/* No checkpoints here: every pass is kept. */
static void record_pass(const interpreter *r, const repetition *b)
{
    slot *record = &r->slots[b->record->id];
    const int64_t bytes = recorded_bytes(r->is_restored, b, NULL), pass = record->passes++;
    if (bytes && !(pass & (pass - 1))) {
        void *longer = realloc(record->data, (size_t)saturating_mul(min64(2 * pass + 1, b->passes), bytes));
        if (!longer)
            arena_exhausted();
        record->data = longer;
        record->owned = true;
    }
    for (const carried_value *c = b->carried; bytes && c < b->carried + b->carried_count; c++)
        if (r->is_restored[c->inside->id])
            buffer_copy(c->inside->array,
                        (char *)record->data + pass * bytes + recorded_bytes(r->is_restored, b, c->inside),
                        data_of(r, c->inside), r->threads);
}

static void restore_pass(interpreter *r, const repetition *b, int64_t pass)
{
    const repetition *forward = r->timeline.events[r->timeline.made_at[b->reverses->id]].statement.repetition;
    const int64_t bytes = recorded_bytes(r->is_restored, forward, NULL);
    for (const restored_value *each = b->restored; each < b->restored + b->restored_count; each++) {
        allocate(r, each->value);
        if (bytes)
            buffer_copy(each->value->array, data_of(r, each->value),
                        (char *)data_of(r, b->reverses) + pass * bytes +
                            recorded_bytes(r->is_restored, forward, each->was),
                        r->threads);
    }
}

/* Returns the most passes. */
static int64_t enter_block(interpreter *r, const repetition *b)
{
    for (const carried_value *c = b->carried; c < b->carried + b->carried_count; c++)
        make_copy(r, c->final, c->initial, 0);
    if (b->record) {
        slot *record = &r->slots[b->record->id];
        release(record);
        *record = (slot){.ends_with = record->ends_with};
    }
    return b->reverses ? r->slots[b->reverses->id].passes : b->passes;
}

static bool interpret_events(interpreter *r, int first, int end);

/* Between passes, the `final` values hold what is carried. */
static bool interpret_block(interpreter *r, int enter)
{
    const event *e = &r->timeline.events[enter];
    const repetition *b = e->statement.repetition;
    const carried_value *end = b->carried + b->carried_count;
    const int64_t passes = enter_block(r, b);
    struct hbl_rounds rounds = {0};
    enum hbl_verdict verdict = HBL_MOVING;
    for (int64_t pass = 0; verdict == HBL_MOVING && pass < passes; pass++) {
        for (const carried_value *c = b->carried; c < end; c++)
            hand_over(r, c->inside, c->final);
        if (b->index)
            make_copy(r, b->index, NULL, (double)(b->reverses ? passes - 1 - pass : pass));
        if (b->reverses)
            restore_pass(r, b, passes - 1 - pass);
        if (b->until) {
            const value *stop = b->until->references[0].value;
            interpret_nest(r, b->until);
            if (buffer_get(stop->array->type, data_of(r, stop), 0) != 0) {
                for (const carried_value *c = b->carried; c < end; c++)
                    hand_over(r, c->final, c->inside);
                break;
            }
        }
        if (b->record)
            record_pass(r, b);
        if (!interpret_events(r, enter + 2, e->leave))
            return false;
        verdict = b->fixpoint ? judge_round(r, b, &rounds, pass) : HBL_MOVING;
        for (const carried_value *c = b->carried; c < end; c++)
            make_copy(r, c->final, c->next, 0);
    }
    return verdict != HBL_LOST;
}

static bool interpret_events(interpreter *r, int first, int end)
{
    for (int time = first; time < end;) {
        const event *e = &r->timeline.events[time];
        assert(e->statement.kind != STATEMENT_DERIVATIVE);
        if (e->statement.kind == STATEMENT_NEST)
            interpret_nest(r, e->statement.nest);
        else if (e->kind == EVENT_ENTER ? !interpret_block(r, time)
                                        : e->statement.kind == STATEMENT_CALL && !interpret_call(r, e->statement.call))
            return false;
        arena_free(&r->scratch);
        for (int last = e->kind == EVENT_ENTER ? e->leave : time; time <= last; time++)
            for (slot *held = r->ending[time]; held; held = held->ends_with)
                release(held);
    }
    return true;
}

static bool interpret(interpreter *r)
{
    const program *p = r->program;
    r->timeline = timeline_of(&r->arena, p);
    const int *last_uses = timeline_last_uses(&r->arena, &r->timeline, p);
    r->is_restored = find_restored(&r->arena, p, &r->timeline);
    r->ending = ARENA_NEW(&r->arena, slot *, r->timeline.count + 1);
    r->slots = ARENA_NEW(&r->arena, slot, p->value_count);
    for (int v = 0; v < p->value_count; v++) {
        int end = (int)max64(max64(last_uses[v], r->timeline.made_at[v]), 0);
        r->slots[v].ends_with = r->ending[end];
        r->ending[end] = &r->slots[v];
    }
    for (int i = 0; i < p->input_count; i++)
        if (r->inputs[i])
            r->slots[p->inputs[i].value->id].data = (void *)r->inputs[i]; /* it is only read */
        else
            make_copy(r, p->inputs[i].value, NULL, p->inputs[i].initial);
    if (!interpret_events(r, 0, r->timeline.count))
        return false;
    for (int o = 0; o < p->output_count; o++)
        buffer_copy(p->outputs[o]->array, r->outputs[o], data_of(r, p->outputs[o]), r->threads);
    return true;
}

static bool interpret_guarded(interpreter *r, jmp_buf *place)
{
    if (setjmp(*place))
        return DIAG_FAIL(r->diag, HBLTILE_NO_MEMORY, NOWHERE, "not enough memory to run the program in plain loops");
    return interpret(r);
}

bool reference_run_program(const program *p, const void *const *inputs, void *const *outputs, int threads,
                           hbltile_diag *diag)
{
    interpreter r = {
        .program = p, .inputs = inputs, .outputs = outputs, .threads = (int)max64(threads, 1), .diag = diag};
    jmp_buf place;
    jmp_buf *outer = arena_on_exhaustion(&place);
    bool done = interpret_guarded(&r, &place);
    arena_on_exhaustion(outer);
    for (int v = 0; r.slots && v < p->value_count; v++)
        release(&r.slots[v]);
    arena_free(&r.scratch);
    arena_free(&r.arena);
    return done;
}

int64_t reference_program_bytes(arena *a, const program *p)
{
    const timeline t = timeline_of(a, p);
    const int *last_uses = timeline_last_uses(a, &t, p);
    const bool *is_restored = find_restored(a, p, &t);
    double *change = ARENA_NEW(a, double, t.count + 2), held = 0, most = 0;
    for (int v = 0; v < p->value_count; v++) {
        int made = t.made_at[v];
        if (made < 0)
            continue;
        double bytes = (double)buffer_bytes(p->values[v]->array);
        const repetition *b = t.events[made].kind == EVENT_LEAVE ? t.events[made].statement.repetition : NULL;
        if (b && b->record == p->values[v]) /* how soon an `until` ends cannot be known */
            bytes = (double)recorded_bytes(is_restored, b, NULL) * (double)(b->until ? 1 : b->passes);
        change[t.events[made].kind == EVENT_LEAVE ? t.events[made].block : made] += bytes;
        change[max64(last_uses[v], made) + 1] -= bytes;
    }
    for (int time = 0; time < t.count; time++) {
        const event *e = &t.events[time];
        bool factors = e->statement.kind == STATEMENT_CALL && !call_only_moves(e->statement.call);
        int64_t workspace = event_nest(e) && !nest_is_sparse(event_nest(e)) ? reference_workspace_bytes(event_nest(e))
                            : factors ? matrix_call_workspace_bytes(e->statement.call, 1)
                                      : 0;
        held += change[time];
        most = fmax(most, held + (double)workspace);
    }
    return most < 0x1p63 ? (int64_t)most : INT64_MAX;
}
