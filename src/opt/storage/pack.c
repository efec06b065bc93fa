/* Walks the program. Nests are pack_nest.c's; here are blocks, windows, and the statements that need whole arrays. */
#include "opt/storage/pack.h"

#include "loopnest/call.h"
#include "loopnest/def_use.h"
#include "loopnest/invariance.h"
#include "loopnest/support.h"
#include "opt/storage/folding.h"
#include "opt/storage/packer.h"

typedef struct {
    packer packer;
    table cut; /* by array: the axes along which it is read or written piecemeal */
    position at;
} walk;

static uint32_t *cut_axes(walk *w, const array *of)
{
    void **slot = table_slot(&w->cut, &of, sizeof of);
    if (!*slot)
        *slot = ARENA_NEW(w->packer.arena, uint32_t, 1);
    return *slot;
}

/* Without the groups that have any of these axes. */
static const packing *packing_without(arena *a, const array *of, const packing *p, uint32_t axes)
{
    fold groups[ARRAY_MAX_RANK];
    int count = 0;
    for (int axis = 0; p && axis < p->rank; axis++)
        if (!(fold_variables(&p->axes[axis]) & axes))
            groups[count++] = p->axes[axis];
    const packing made = packing_of_groups(a, of, groups, count);
    return ARENA_COPY(a, &made, 1);
}

/* Padding other than 0 has no antisymmetry. */
static uint32_t axes_cut_by(const call *c)
{
    return c->arguments[0].value->array->pad != 0 ? UINT32_MAX : call_cut_axes(c);
}

static void make_whole(void *context, const value *v)
{
    walk *w = context;
    if (w->packer.holdings[v->id]->home != v)
        packer_packed(&w->packer, v, packing_without(w->packer.arena, v->array, NULL, 0), w->at);
}

/* Gives the value a home that is packed so, which the caller makes. */
static const value *settle(packer *s, const value *v, const packing *layout)
{
    holding *h = s->holdings[v->id];
    h->home = packing_is_whole(layout) ? v : packer_new_value(s, v->array, layout);
    h->layout = *layout;
    return h->home;
}

/* The window and its array are packed alike, on axes that the window has whole. */
static void pack_window(walk *w, const call *c)
{
    packer *s = &w->packer;
    arena *a = s->arena;
    const bool writes = c->kind == CALL_WRITE_WINDOW;
    const value *whole = c->arguments[0].value, *result = c->results[0].value;
    const array *part = (writes ? c->arguments[1].value : result)->array;
    const holding *source = s->holdings[whole->id];
    holding *made = s->holdings[result->id];
    const packing *groups = writes ? made->known : &source->layout;
    const uint32_t cut = axes_cut_by(c) | *cut_axes(w, whole->array);
    const packing *layout = packing_without(a, whole->array, groups, cut);
    const packing *of_part = packing_without(a, part, layout, cut);
    call *copy = ARENA_COPY(a, c, 1);
    copy->results = ARENA_COPY(a, c->results, 1);
    copy->arguments = ARENA_COPY(a, c->arguments, c->argument_count);
    copy->arguments[0].value = packer_packed(s, whole, layout, c->at);
    if (writes)
        copy->arguments[1].value = packer_packed(s, c->arguments[1].value, of_part, c->at);
    copy->results[0].value = settle(s, result, writes ? layout : of_part);
    const packing *kept = packing_without(a, part, source->known, axes_cut_by(c));
    if (!writes && !packing_is_whole(kept))
        made->known = kept;
    affine *corner = ARENA_NEW(a, affine, layout->rank);
    for (int axis = 0; axis < layout->rank; axis++)
        corner[axis] = c->corner[fold_first_variable(&layout->axes[axis])];
    copy->corner = corner;
    builder_add(&s->builder, statement_of_call(copy));
}

static void pack_block(walk *w, const block *b);

/* What a block records for its reversal stays whole, since other blocks know it by name. */
static void pack_repetition(walk *w, const repetition *r)
{
    packer *s = &w->packer;
    repetition *copy = ARENA_COPY(s->arena, r, 1);
    copy->carried = ARENA_COPY(s->arena, r->carried, r->carried_count);
    for (carried_value *c = copy->carried; c < copy->carried + r->carried_count; c++) {
        const array *of = c->inside->array;
        const packing *known = r->record ? NULL : s->holdings[c->inside->id]->known;
        const packing *layout = packing_without(s->arena, of, known, *cut_axes(w, of));
        c->initial = c->initial ? packer_packed(s, c->initial, layout, r->at) : NULL;
        c->inside = settle(s, c->inside, layout);
        c->final = settle(s, c->final, layout);
    }
    builder_enter(&s->builder, copy);
    if (r->until)
        statement_visit_reads(&(statement){.kind = STATEMENT_NEST, .nest = r->until}, make_whole, w);
    pack_block(w, &r->body);
    for (int k = 0; k < r->carried_count; k++)
        copy->carried[k].next =
            packer_packed(s, r->carried[k].next, &s->holdings[r->carried[k].inside->id]->layout, r->at);
    builder_leave(&s->builder);
    builder_add(&s->builder, statement_of_repetition(copy));
}

static void pack_block(walk *w, const block *b)
{
    for (const statement *own = b->statements; own < b->statements + b->count; own++) {
        w->at = statement_position(own);
        if (own->kind == STATEMENT_NEST && !nest_is_sparse(own->nest)) {
            pack_nest(&w->packer, own->nest);
        } else if (own->kind == STATEMENT_REPETITION) {
            pack_repetition(w, own->repetition);
        } else if (own->kind == STATEMENT_CALL && call_moves_window(own->call)) {
            pack_window(w, own->call);
        } else {
            statement_visit_reads(own, make_whole, w);
            builder_add(&w->packer.builder, *own);
        }
    }
}

/* Repacking a carried array for a row of it would cost more than the pass. A test needs it whole before the pass. */
static void note_cuts(walk *w, const event *e)
{
    const nest *n = event_nest(e);
    if (e->statement.kind == STATEMENT_CALL && call_moves_window(e->statement.call))
        *cut_axes(w, e->statement.call->arguments[0].value->array) |= axes_cut_by(e->statement.call);
    for (int r = 0; n && e->block >= 0 && r < (e->kind == EVENT_TEST ? n->reference_count : 1); r++)
        for (int axis = 0; axis < n->references[r].value->array->rank; axis++)
            if (invariance_loop_on(n, &n->references[r], axis) < 0)
                *cut_axes(w, n->references[r].value->array) |= UINT32_C(1) << axis;
}

/* So would repacking it around a map that can fold none of its loops, as S[i,j] += x[i] * x[j] cannot. */
static void note_unfolded_map(walk *w, const nest *n)
{
    const packing *known[NEST_MAX_REFERENCES] = {0}, *target = w->packer.holdings[n->references[0].value->id]->known;
    if (!target || folding_summed_points(n) > 1)
        return;
    invariance v = invariance_of(w->packer.arena, n, known);
    if (!folding_of(&v, target, true).count)
        *cut_axes(w, n->references[0].value->array) = UINT32_MAX;
}

static void study(walk *w, const program *p)
{
    packer *s = &w->packer;
    const timeline t = timeline_of(s->arena, p);
    for (int id = 0, count = 0; id < p->value_count; id++) {
        value *v = p->values[id];
        const holding h = {.known = symmetry_of_value(v) ? &v->array->symmetry->packing : NULL,
                           .home = v,
                           .layout = packing_whole(s->arena, v->array),
                           .depth = timeline_depth(&t, v)};
        *ARENA_PUSH(s->arena, s->holdings, count) = ARENA_COPY(s->arena, &h, 1);
    }
    for (int o = 0; o < p->output_count; o++)
        s->holdings[p->outputs[o]->id]->is_output = true;
    for (const event *e = t.events; e < t.events + t.count; e++) {
        note_cuts(w, e);
        if (e->block >= 0 && event_nest(e))
            note_unfolded_map(w, event_nest(e));
    }

    const def_use uses = def_use_of_program(s->arena, p, &t);
    for (int time = t.count - 1; time >= 0; time--) {
        const nest *n = event_nest(&t.events[time]);
        if (!n || !n->base || nest_is_sparse(n))
            continue;
        const holding *result = s->holdings[n->references[0].value->id];
        holding *base = s->holdings[n->base->id];
        if (value_use_is_single(def_use_find(&uses, n->base)) && !nest_reads(n, n->base) && !base->known &&
            base->depth == result->depth)
            base->wanted = result->known ? result->known : result->wanted;
    }
}

static void pack_inputs(packer *s, const program *p)
{
    program_input *inputs = s->builder.program->inputs = ARENA_COPY(s->arena, p->inputs, p->input_count);
    for (program_input *input = inputs; input != inputs + p->input_count; input++)
        if (symmetry_of_value(input->value))
            input->value = settle(s, input->value, &input->value->array->symmetry->packing);
}

static void pack_outputs(walk *w, const program *p, bool packed)
{
    packer *s = &w->packer;
    const value **outputs = s->builder.program->outputs = ARENA_COPY(s->arena, p->outputs, p->output_count);
    for (const value **v = outputs; v != outputs + p->output_count; v++)
        if (packed && symmetry_of_value(*v))
            *v = packer_packed(s, *v, &(*v)->array->symmetry->packing, w->at);
        else
            make_whole(w, *v);
}

const program *pack_symmetric(arena *a, const program *p)
{
    return pack_symmetric_with(a, p, (packed_operands){0});
}

const program *pack_symmetric_with(arena *a, const program *p, packed_operands packed)
{
    bool any = false;
    for (int id = 0; id < p->value_count; id++) {
        if (array_elements(p->values[id]->array) > NEST_MAX_MAGNITUDE) /* it cannot run, and counts could overflow */
            return p;
        any |= symmetry_of_value(p->values[id]) != NULL;
    }
    if (!any)
        return p;
    walk w = {.packer = {.arena = a, .builder = builder_start(a, p)}, .cut.arena = a};
    study(&w, p);
    if (packed.inputs)
        pack_inputs(&w.packer, p);
    pack_block(&w, &p->body);
    pack_outputs(&w, p, packed.outputs);
    return w.packer.builder.program;
}
