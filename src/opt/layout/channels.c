#include "opt/layout/channels.h"

#include "base/integer.h"
#include "loopnest/flow.h"
#include "loopnest/support.h"
#include "opt/layout/relay.h"
#include "opt/stages.h"

enum { MIN_POINTS = 1 << 14 }; /* a smaller nest is interpreted */

typedef struct {
    uint32_t channels; /* bit k stands for axis k; 0 until they are known */
    bool is_fixed;     /* something other than the nests outside blocks sees its layout */
    const array *moved;
} layout;

typedef struct {
    arena *arena;
    table layouts; /* by array */
    int value_count;
    const bool *constant; /* by value id */
    const value **images; /* likewise */
    bool has_grown;
    int moves; /* of references so far */
} chooser;

static layout *layout_of(chooser *c, const array *of)
{
    void **known = table_slot(&c->layouts, &of, sizeof of);
    if (!*known)
        *known = ARENA_COPY(c->arena, (&(layout){.is_fixed = of->symmetry || of->sparse_axes}), 1);
    return *known;
}

static void fix(void *context, const value *v)
{
    layout_of(context, v->array)->is_fixed = true;
}

static void fix_what_others_see(chooser *c, const program *p)
{
    for (int i = 0; i < p->input_count; i++)
        fix(c, p->inputs[i].value);
    for (int o = 0; o < p->output_count; o++)
        fix(c, p->outputs[o]);
    for (int k = 0; k < p->orthonormal_count; k++)
        fix(c, p->orthonormal[k].value);
    for (const statement *s = p->body.statements; s != p->body.statements + p->body.count; s++) {
        if (s->kind == STATEMENT_NEST && !nest_is_sparse(s->nest) &&
            (!s->nest->base || s->nest->base->array == s->nest->references[0].value->array))
            continue;
        statement_visit_reads(s, fix, c);
        statement_visit_results(s, fix, c);
        if (s->kind == STATEMENT_REPETITION)
            repetition_visit_made(s->repetition, fix, c);
    }
}

static bool is_product(const nest *n)
{
    return n->reference_count == 3 && n->reduce == REDUCE_SUM && n->body->kind == EXPR_MULTIPLY;
}

/* A short loop that steps over all of the long one, as a head does in `64*h + e`, only cuts the axis into parts. */
static bool slides(const nest *n, const affine *f, int tap, int place)
{
    const int64_t places = n->loops[place].extent;
    return n->loops[tap].extent < places && abs64(f->coefficient[tap]) / abs64(f->coefficient[place]) < places;
}

/* The loops that slide along another in a subscript, and that the filter has without that other. */
static loop_set taps_of(const nest *n, int filter)
{
    const loop_set own = reference_loops(&n->references[filter]);
    loop_set taps = 0;
    for (const reference *r = n->references; r < n->references + n->reference_count; r++)
        for (int axis = 0; axis < r->value->array->rank; axis++) {
            const loop_set loops = affine_loops(&r->subscripts[axis]), tap = loops & own, place = loops & ~own;
            if (__builtin_popcount(tap) == 1 && __builtin_popcount(place) == 1 &&
                slides(n, &r->subscripts[axis], __builtin_ctz(tap), __builtin_ctz(place)))
                taps |= tap;
        }
    return taps;
}

/* The reference that is a filter, or -1. */
static int filter_of(const nest *n)
{
    for (int r = 2; r >= 0 && is_product(n); r--)
        if (taps_of(n, r))
            return r;
    return -1;
}

static bool is_out_of_order(const array *of, uint32_t channels)
{
    bool has_channel = false;
    for (int axis = 0; axis < of->rank; axis++) {
        if (of->shape[axis] > 1 && has_channel && !(channels >> axis & 1))
            return true;
        has_channel |= of->shape[axis] > 1 && (channels >> axis & 1);
    }
    return false;
}

static void mark(chooser *c, const nest *n, loop_set channels, int filter)
{
    for (int r = 0; r < n->reference_count; r++) {
        const reference *each = &n->references[r];
        layout *own = layout_of(c, each->value->array);
        if (own->channels || r == filter)
            continue;
        for (int axis = 0; axis < each->value->array->rank; axis++) {
            const loop_set loops = affine_loops(&each->subscripts[axis]);
            own->channels |= (uint32_t)(loops && !(loops & ~channels)) << axis;
        }
        c->has_grown |= own->channels != 0;
    }
}

/* An array that is in order passes nothing on, so the change ends where a program turns images into tokens. */
static void follow(chooser *c, const nest *n, const reference *from)
{
    const array *of = from->value->array;
    const uint32_t axes = layout_of(c, of)->channels;
    if (!is_out_of_order(of, axes))
        return;
    loop_set channels = 0;
    for (int axis = 0; axis < of->rank; axis++)
        channels |= axes >> axis & 1 ? affine_loops(&from->subscripts[axis]) : 0;

    const loop_set pixels = reference_loops(from) & ~channels;
    int filter = -1; /* of one tap */
    for (int r = 0; r < n->reference_count && is_product(n); r++)
        if ((reference_loops(&n->references[r]) & channels) && !(reference_loops(&n->references[r]) & pixels))
            filter = r;
    mark(c, n, channels | (filter < 0 ? 0 : reference_loops(&n->references[filter])), filter);
}

static void find_channels(chooser *c, block body)
{
    for (const statement *s = body.statements; s != body.statements + body.count; s++) {
        const int filter = s->kind == STATEMENT_NEST ? filter_of(s->nest) : -1;
        if (filter >= 0)
            mark(c, s->nest, reference_loops(&s->nest->references[filter]) & ~taps_of(s->nest, filter), filter);
    }
    for (bool backwards = false; c->has_grown; backwards = !backwards) {
        c->has_grown = false;
        for (int k = 0; k < body.count; k++) {
            const statement *s = &body.statements[backwards ? body.count - 1 - k : k];
            for (int r = 0; s->kind == STATEMENT_NEST && r < s->nest->reference_count; r++)
                follow(c, s->nest, &s->nest->references[r]);
        }
    }
}

/* The old axis for each new one. */
static void order_axes(const array *of, uint32_t channels, int *order)
{
    int count = 0;
    for (uint32_t last = 0; last < 2; last++)
        for (int axis = 0; axis < of->rank; axis++)
            if ((channels >> axis & 1) == last)
                order[count++] = axis;
}

static const value *image_of(builder *b, chooser *c, const value *v)
{
    layout *own = layout_of(c, v->array);
    if (own->is_fixed || !is_out_of_order(v->array, own->channels))
        return v;
    if (!own->moved) {
        int order[ARRAY_MAX_RANK];
        order_axes(v->array, own->channels, order);
        int64_t *shape = ARENA_NEW(b->arena, int64_t, v->array->rank);
        for (int axis = 0; axis < v->array->rank; axis++)
            shape[axis] = v->array->shape[order[axis]];
        array *moved = ARENA_COPY(b->arena, v->array, 1);
        moved->shape = shape;
        own->moved = moved;
    }
    c->moves++;
    if (!c->images[v->id])
        c->images[v->id] = builder_new_value(b, own->moved);
    return c->images[v->id];
}

static nest *with_moved_arrays(builder *b, chooser *c, const nest *n)
{
    nest *moved = nest_copy(b->arena, n);
    moved->base = n->base ? image_of(b, c, n->base) : NULL;
    for (int r = 0; r < n->reference_count; r++) {
        const reference *old = &n->references[r];
        moved->references[r].value = image_of(b, c, old->value);
        if (moved->references[r].value == old->value)
            continue;
        int order[ARRAY_MAX_RANK];
        order_axes(old->value->array, layout_of(c, old->value->array)->channels, order);
        for (int axis = 0; axis < old->value->array->rank; axis++)
            moved->references[r].subscripts[axis] = old->subscripts[order[axis]];
    }
    return moved;
}

/* The filter follows the images: its taps and summed channels in their order, and then the result's channels. */
static nest *with_moved_filter(builder *b, const chooser *c, nest *n)
{
    const int filter = filter_of(n);
    if (filter < 1 || !relay_is_possible(n, filter))
        return n;
    const value *v = n->references[filter].value;
    const bool is_constant = v->id < c->value_count && c->constant[v->id];
    if (!is_constant && array_elements(v->array) > nest_box_points(n) / RELAY_MIN_USES)
        return n;

    const reference *result = &n->references[0];
    const loop_set channels = reference_loops(&n->references[filter]) & ~taps_of(n, filter);
    int inner[NEST_MAX_LOOPS], count = 0;
    loop_set listed = 0;
    for (int axis = 0; axis < result->value->array->rank; axis++) {
        const int l = affine_lone_loop(&result->subscripts[axis]);
        if (l >= 0 && (channels & ~listed & LOOP_BIT(l))) {
            inner[count++] = l;
            listed |= LOOP_BIT(l);
        }
    }
    return relay_operand(b, n, filter, 0, count, inner, "last");
}

double channels_seconds(arena *a, const program *p, const bool *constant_inputs, const machine *m, int threads)
{
    const bool *constant = stages_early_values(a, p, constant_inputs);
    double seconds = 0;
    for (const statement *s = p->body.statements; s != p->body.statements + p->body.count; s++)
        if (s->kind == STATEMENT_NEST && !constant[s->nest->references[0].value->id] && !nest_is_sparse(s->nest) &&
            (s->nest->lays_out || filter_of(s->nest) >= 0) && nest_box_points(s->nest) > MIN_POINTS)
            seconds += relay_modelled_seconds(s->nest, m, threads);
    return seconds;
}

const program *channels_apply(arena *a, const program *p, const bool *constant)
{
    chooser c = {.arena = a, .layouts.arena = a, .value_count = p->value_count};
    find_channels(&c, p->body);
    if (!c.layouts.count)
        return p;
    fix_what_others_see(&c, p);
    c.constant = stages_early_values(a, p, constant);
    c.images = ARENA_NEW(a, const value *, p->value_count);

    builder b = builder_start(a, p);
    for (const statement *s = p->body.statements; s != p->body.statements + p->body.count; s++) {
        if (s->kind != STATEMENT_NEST) {
            builder_add(&b, *s);
            continue;
        }
        const int moves = c.moves;
        nest *moved = with_moved_arrays(&b, &c, s->nest);
        builder_add(&b, statement_of_nest(c.moves > moves ? with_moved_filter(&b, &c, moved) : moved));
    }
    return c.moves ? b.program : p;
}
