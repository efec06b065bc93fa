/* Walks the program. Nests are storage_nest.c's; here are calls, blocks and outputs. */
#include "opt/storage/storage.h"

#include "loopnest/draft.h"
#include "loopnest/timeline.h"
#include "opt/storage/diagonals.h"
#include "opt/storage/infinity.h"
#include "opt/storage/placer.h"

#include <math.h>

/* Some tens of entries to start from, each of which costs as much as some tens of dense elements. */
#define SPREADING_MARGIN 1000.0

typedef struct {
    storage_placer placer;
    /* By the id of an `inside` value: the axes that have been found to fill up from pass to pass. */
    uint32_t *dense_axes;
    bool guessed_wrong;
} walk;

static const array *first_sparse_array(const program *p)
{
    for (int id = 0; id < p->value_count; id++)
        if (p->values[id]->array->sparse_axes)
            return p->values[id]->array;
    return NULL;
}

bool program_is_sparse(const program *p)
{
    return first_sparse_array(p);
}

bool storage_refuse(const program *p, const char *feature, hbltile_diag *diag)
{
    return !program_is_sparse(p) ||
           DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, NOWHERE, "%s is for dense arrays, but '%s' is sparse", feature,
                     first_sparse_array(p)->name);
}

/* After the optimizer, such a condition only spared work. */
static nest *without_dense_conditions(storage_placer *s, nest *n)
{
    nest *draft = draft_of_nest(s->arena, n);
    draft->stored_count = 0;
    for (int k = 0; k < n->stored_count; k++) {
        const reference listed = n->references[n->stored[k]];
        if (listed.value->array->sparse_axes)
            draft_require_stored(s->arena, draft, listed);
        else if (!s->settles && !s->failed)
            s->failed = !DIAG_FAIL(s->diag, HBLTILE_INVALID, n->at,
                                   "stored needs a sparse array, but '%s' is dense here; copy it to an array that is "
                                   "declared `sparse` to take the elements that are not 0",
                                   listed.value->array->name);
    }
    if (draft->stored_count == n->stored_count)
        return n;
    nest *rest = draft_finish(s->arena, draft, n->references[0], n->body, all_loops(n), NULL);
    rest->base = n->base;
    rest->accumulates = n->accumulates;
    rest->reduce = n->reduce;
    return rest;
}

static nest *reading_stand_ins(storage_placer *s, const nest *old)
{
    nest *n = nest_copy(s->arena, old);
    for (int r = 1; r < n->reference_count; r++)
        n->references[r].value = placer_value(s, n->references[r].value);
    n->base = placer_value(s, n->base);
    return without_dense_conditions(s, n);
}

/* Only a window can be sparse. Other calls get dense copies. */
static void place_call(storage_placer *s, const call *old)
{
    call *c = ARENA_COPY(s->arena, old, 1);
    c->arguments = ARENA_COPY(s->arena, old->arguments, old->argument_count);
    c->results = ARENA_COPY(s->arena, old->results, old->result_count);
    const array *whole = placer_value(s, c->arguments[0].value)->array;
    const uint32_t axes = c->kind == CALL_READ_WINDOW && whole->sparse_axes ? array_all_axes(whole) : 0;
    for (int k = 0; k < c->argument_count; k++)
        c->arguments[k].value = placer_converted(s, placer_value(s, c->arguments[k].value), k ? 0 : axes, c->at);
    for (call_operand *result = c->results; result < c->results + c->result_count; result++)
        result->value =
            placer_store(s, result->value, axes, array_density(whole) * array_extent_of(result->value->array, axes));
    builder_add(&s->builder, statement_of_call(c));
}

static bool has_stored_condition(const block *b)
{
    bool found = false;
    for (const statement *s = b->statements; !found && s != b->statements + b->count; s++)
        found = s->kind == STATEMENT_REPETITION ? has_stored_condition(&s->repetition->body)
                                                : s->kind == STATEMENT_NEST && s->nest->stored_count;
    return found;
}

/* Whether the reference reaches the neighbours of the element that its loops name. */
static bool is_shifted(const reference *r)
{
    for (int axis = 0; axis < r->value->array->rank; axis++) {
        const loop_set loops = affine_loops(&r->subscripts[axis]);
        if (loops && (r->subscripts[axis].constant || (loops & (loops - 1))))
            return true;
    }
    return false;
}

static bool shifts_shape(const block *b, const array *of)
{
    for (const statement *s = b->statements; s != b->statements + b->count; s++) {
        if (s->kind == STATEMENT_REPETITION && shifts_shape(&s->repetition->body, of))
            return true;
        for (int r = 0; s->kind == STATEMENT_NEST && r < s->nest->reference_count; r++) {
            const array *read = s->nest->references[r].value->array;
            if (read->rank == of->rank && array_elements(read) == array_elements(of) &&
                is_shifted(&s->nest->references[r]))
                return true;
        }
    }
    return false;
}

/* A stencil spreads each entry to its neighbours in every pass, so a few sources or receivers soon fill the grid. An
 * adjoint is no larger than the field that was dense on the way forward. */
static bool fills_by_spreading(const repetition *r, const array *of)
{
    const double reached = SPREADING_MARGIN * pow(2 * (double)r->passes + 1, of->rank);
    return !array_binds_storage(of) && (r->reverses || reached >= (double)array_elements(of)) &&
           shifts_shape(&r->body, of) && !has_stored_condition(&r->body);
}

/* Zeros are sparse until a pass shows otherwise. Fixpoints compare, and snapshots hold, dense arrays alone. */
static uint32_t guess_axes(const walk *w, const repetition *r, const carried_value *c)
{
    const array *of = c->inside->array;
    if (c->settles || r->record || of->pad != 0 || fills_by_spreading(r, of))
        return 0;
    const uint32_t axes = array_binds_storage(of) ? of->sparse_axes
                          : c->initial            ? placer_value(&w->placer, c->initial)->array->sparse_axes
                          : of->rank > 1          ? array_all_axes(of)
                                                  : 0;
    return axes & ~w->dense_axes[c->inside->id];
}

static void place_block(walk *w, const block *b);

static void place_repetition(walk *w, const repetition *old)
{
    storage_placer *s = &w->placer;
    repetition *r = ARENA_COPY(s->arena, old, 1);
    r->carried = ARENA_COPY(s->arena, old->carried, old->carried_count);
    r->restored = ARENA_COPY(s->arena, old->restored, old->restored_count);
    builder_enter(&s->builder, r);
    for (carried_value *c = r->carried; c < r->carried + r->carried_count; c++) {
        const uint32_t axes = guess_axes(w, old, c);
        c->initial = placer_converted(s, placer_value(s, c->initial), axes, r->at);
        c->inside = placer_store(s, c->inside, axes, c->initial ? c->initial->array->entries : 0);
    }
    for (restored_value *each = r->restored; each < r->restored + r->restored_count; each++)
        *each = (restored_value){placer_value(s, each->was), placer_store(s, each->value, 0, 0)};
    if (r->index)
        placer_store(s, r->index, 0, 0);
    r->until = old->until ? reading_stand_ins(s, old->until) : NULL;
    place_block(w, &old->body);
    for (carried_value *c = r->carried; c < r->carried + r->carried_count; c++) {
        const uint32_t axes = c->inside->array->sparse_axes;
        c->next = placer_value(s, c->next);
        w->dense_axes[c->inside->id] |= axes & ~c->next->array->sparse_axes;
        w->guessed_wrong |= (axes & ~c->next->array->sparse_axes) != 0;
        c->next = placer_converted(s, c->next, axes, r->at);
    }
    builder_leave(&s->builder);
    for (carried_value *c = r->carried; c < r->carried + r->carried_count; c++)
        c->final = placer_store(s, c->final, c->inside->array->sparse_axes, c->next->array->entries);
    builder_add(&s->builder, statement_of_repetition(r));
}

static void place_block(walk *w, const block *b)
{
    storage_placer *s = &w->placer;
    for (const statement *own = b->statements; own < b->statements + b->count; own++)
        if (own->kind == STATEMENT_NEST)
            storage_of_nest(s, reading_stand_ins(s, own->nest));
        else if (own->kind == STATEMENT_CALL)
            place_call(s, own->call);
        else if (own->kind == STATEMENT_REPETITION)
            place_repetition(w, own->repetition);
}

static const value *placed_output(storage_placer *s, const value *old)
{
    const value *made = placer_value(s, old);
    if (made->array->sparse_axes == old->array->sparse_axes || !(s->settles || array_binds_storage(old->array)))
        return made;
    value *output = placer_new_value(s, old->array, NULL);
    output->array = old->array;
    placer_add_copy(s, output, made, NOWHERE);
    return output;
}

static program *place_program(walk *w, const program *old)
{
    storage_placer *s = &w->placer;
    const builder started = builder_start(s->arena, old);
    program *p = started.program;
    s->builder = started;
    s->values = NULL;
    for (int count = 0; count < old->value_count;)
        *ARENA_PUSH(s->arena, s->values, count) = ARENA_NEW(s->arena, placed_value, 1);
    for (int o = 0; o < old->output_count; o++)
        s->values[old->outputs[o]->id]->is_output = true;
    place_block(w, &old->body);
    p->outputs = ARENA_NEW(s->arena, const value *, old->output_count);
    for (int o = 0; o < old->output_count; o++)
        p->outputs[o] = placed_output(s, old->outputs[o]);
    p->body = program_live_body(s->arena, p);
    return p;
}

/* Each wrong guess makes an axis dense for good, so this ends. */
static program *place(storage_placer *s, const program *old)
{
    s->must_not_fill = s->settles ? infinity_meets_zeros(s->arena, old, s->options.keeps_patterns) : NULL;
    s->old_count = old->value_count;
    walk w = {*s, ARENA_NEW(s->arena, uint32_t, old->value_count), true};
    while (w.guessed_wrong) {
        w.guessed_wrong = w.placer.failed = false;
        place_program(&w, old);
    }
    return w.placer.failed ? NULL : w.placer.builder.program;
}

static void fix_pattern(void *context, const value *v)
{
    if (!v->array->sparse_axes || v->array->fixed_pattern)
        return;
    ((array *)v->array)->fixed_pattern = true;
    *(bool *)context = true;
}

/* A `stored` condition sees a pattern, so the optimizer must not rewrite the statements from which that comes. */
static void fix_seen_patterns(arena *a, const program *p)
{
    const timeline t = timeline_of(a, p);
    for (bool changed = true; changed;) {
        changed = false;
        for (const event *e = t.events + t.count; e-- != t.events;) {
            const nest *n = event_nest(e);
            const repetition *r = e->kind == EVENT_LEAVE ? e->statement.repetition : NULL;
            const call *c = e->statement.kind == STATEMENT_CALL ? e->statement.call : NULL;
            for (int k = 0; n && k < n->stored_count; k++)
                fix_pattern(&changed, n->references[n->stored[k]].value);
            if ((n && n->references[0].value->array->fixed_pattern) || (c && c->results[0].value->array->fixed_pattern))
                event_visit_reads(e, fix_pattern, &changed);
            for (int k = 0; r && k < r->carried_count; k++) {
                const carried_value *own = &r->carried[k];
                if (!own->final->array->fixed_pattern && !own->inside->array->fixed_pattern)
                    continue;
                fix_pattern(&changed, own->inside);
                fix_pattern(&changed, own->next);
                fix_pattern(&changed, own->initial ? own->initial : own->inside);
            }
        }
    }
}

static bool check_declarations(const program *p, hbltile_diag *diag)
{
    for (int id = 0; id < p->value_count; id++) {
        const array *of = p->values[id]->array;
        if (of->sparse_axes && of->symmetry)
            return DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, NOWHERE,
                             "'%s' is sparse and declared with a symmetry, which is not supported; leave that out",
                             of->name);
        if (of->sparse_axes && of->pad != 0)
            return DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, NOWHERE, "'%s' is sparse, so its pad can only be 0", of->name);
    }
    return true;
}

const program *storage_choose(arena *a, const program *p, hbltile_diag *diag)
{
    if (!program_is_sparse(p) && !has_stored_condition(&p->body))
        return p;
    const program *placed = check_declarations(p, diag) ? place(&(storage_placer){.arena = a, .diag = diag}, p) : NULL;
    if (placed && diagonals_are_hidden(&placed->body)) /* sampling may have put them there */
        placed = place(&(storage_placer){.arena = a, .diag = diag}, diagonals_compact(a, p));
    if (placed)
        fix_seen_patterns(a, placed);
    return placed;
}

const program *storage_settle(arena *a, const program *p, settle_options options)
{
    return program_is_sparse(p) ? place(&(storage_placer){.arena = a, .settles = true, .options = options}, p) : p;
}

bool storage_has_filled(const program *chosen, const program *settled)
{
    for (int id = 0; id < chosen->value_count; id++)
        if (chosen->values[id]->array->sparse_axes && !settled->values[id]->array->sparse_axes)
            return true;
    return false;
}
