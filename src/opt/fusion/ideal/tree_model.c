/* A group's operands, and the places at which each could be held. */
#include "opt/fusion/ideal/tree_model.h"

#include "base/integer.h"
#include "loopnest/counting/count.h"
#include "loopnest/counting/region.h"
#include "loopnest/draft.h"

#include <math.h>
#include <string.h>

typedef struct {
    arena *arena;
    const lifetimes *lifetimes;
    tree_model *model;
} builder;

static bool differ_only_in_offsets(const reference *r, const reference *s)
{
    for (int axis = 0; r->value == s->value && axis < r->value->array->rank; axis++)
        if (memcmp(r->subscripts[axis].coefficient, s->subscripts[axis].coefficient,
                   sizeof r->subscripts->coefficient) != 0)
            return false;
    return r->value == s->value;
}

static const affine *triangle_of(const nest *n, const reach *x)
{
    for (const affine *c = n->constraints; !x->repeats_loop && c != n->constraints + n->constraint_count; c++) {
        const loop_set own = affine_loops(c) & x->determined, other = affine_loops(c) & ~x->used;
        if (__builtin_popcount(affine_loops(c)) == 2 && own && other && abs64(c->coefficient[__builtin_ctz(own)]) == 1)
            return c;
    }
    return NULL;
}

static double count_or_more(tally t)
{
    return t.high < INT64_MAX ? (double)t.high : INFINITY;
}

/* Of these references together. */
static reach reach_of(arena *a, const nest *n, int place, const int *references, int count)
{
    const reference *r = &n->references[references[0]];
    const array *of = r->value->array;
    reach x = {place, of->rank, ARENA_NEW(a, axis_reach, of->rank),
               .elements = count_or_more(count_joint_footprint(n, references, count))};
    for (int axis = 0; axis < of->rank; axis++) {
        interval offsets = {INT64_MAX, INT64_MIN};
        for (int k = 0; k < count; k++) {
            const int64_t offset = n->references[references[k]].subscripts[axis].constant;
            offsets = (interval){min64(offsets.low, offset), max64(offsets.high, offset)};
        }
        axis_reach *own = &x.axes[axis];
        *own = (axis_reach){.spread = (double)(offsets.high - offsets.low), .length = (double)of->shape[axis]};

        loop_set loops = 0;
        FOR_EACH_LOOP (l, affine_loops(&r->subscripts[axis]))
            if (n->loops[l].extent > 1) {
                loops |= LOOP_BIT(l);
                *ARENA_PUSH(a, own->terms, own->term_count) =
                    (struct axis_term){l, (double)abs64(r->subscripts[axis].coefficient[l])};
            }
        x.repeats_loop |= (x.used & loops) != 0;
        x.used |= loops;
        x.determined |= own->term_count == 1 && own->spread == 0 ? loops : 0;
    }
    x.triangle = triangle_of(n, &x);
    return x;
}

/* NULL if there is no room for one more. */
static operand *operand_of(const builder *b, const value *v)
{
    tree_model *m = b->model;
    for (operand *o = m->operands; o < m->operands + m->operand_count; o++)
        if (o->value == v)
            return o;
    if (m->operand_count == TREE_MAX_OPERANDS)
        return NULL;
    m->operands[m->operand_count] = (operand){v, .held_bytes = b->lifetimes->values[v->id].bytes};
    return &m->operands[m->operand_count++];
}

/* A kept value is in fast memory already. */
static bool add_reads(const builder *b, int place, const bool *is_kept)
{
    const nest *n = b->model->nests[place];
    bool is_listed[NEST_MAX_REFERENCES] = {false};
    for (int r = 1; r < n->reference_count; r++) {
        int alike[NEST_MAX_REFERENCES], count = 0;
        for (int other = r; other < n->reference_count && !is_listed[r] && !is_kept[r]; other++)
            if (differ_only_in_offsets(&n->references[r], &n->references[other]))
                alike[count++] = other;
        if (!count)
            continue;
        for (int k = 0; k < count; k++)
            is_listed[alike[k]] = true;

        operand *o = operand_of(b, n->references[r].value);
        if (!o)
            return false;
        *ARENA_PUSH(b->arena, o->reaches, o->reach_count) = reach_of(b->arena, n, place, alike, count);
    }
    return true;
}

static int users_in_group(const tree_model *m, const value *v)
{
    int users = 0;
    for (int place = 0; place < m->draft->count; place++)
        users += m->nests[place]->base == v || nest_reads(m->nests[place], v);
    return users;
}

/* A nest goes on in the buffer of its base, if the group has made that. False if the base cannot be given up. */
static bool add_result(const builder *b, int place, bool is_kept)
{
    const tree_model *m = b->model;
    const nest *n = m->nests[place];
    const ideal_nest *own = &b->lifetimes->nests[m->draft->members[place].of->time];
    const lifetime *result = &b->lifetimes->values[n->references[0].value->id];
    if (is_kept && own->sum_bytes == own->result_bytes)
        return true;

    const bool continues = n->base && !is_kept && draft_maker(m->draft, n->base) >= 0;
    operand *o = operand_of(b, continues ? n->base : result->value);
    if (!o || (continues && (b->lifetimes->values[n->base->id].users > 1 || nest_reads(n, n->base))))
        return false;
    const reach written = reach_of(b->arena, n, place, &(int){0}, 1);
    *ARENA_PUSH(b->arena, o->reaches, o->reach_count) = written;
    o->value = result->value;
    o->is_written = true;
    o->held_bytes = (int)max64(o->held_bytes, own->sum_bytes);

    const double whole = (double)array_elements(result->value->array);
    const int users = users_in_group(m, result->value);
    o->written = fmin(continues ? o->written + written.elements : written.elements, whole);
    if (n->base && !continues && !is_kept && (users || n->accumulates))
        o->boundary_bytes += (users ? whole : o->written) * b->lifetimes->values[n->base->id].bytes;
    if (users < result->users && !is_kept)
        o->boundary_bytes += o->written * result->bytes;
    return true;
}

static int axis_of_band(const tree_model *m, const reach *x, int depth)
{
    const int l = m->draft->members[x->place].windows[depth].loop;
    for (int axis = 0; axis < x->rank; axis++)
        if (x->axes[axis].term_count == 1 && x->axes[axis].terms->loop == l && (x->determined & LOOP_BIT(l)))
            return axis;
    return -1;
}

static bool band_is_used(const tree_model *m, const reach *x, int depth)
{
    return x->used & LOOP_BIT(m->draft->members[x->place].windows[depth].loop);
}

/* Whether the reference of this reach has the band's loop, and nothing else, as its subscript on the axis. */
static bool is_plain_along(const tree_model *m, const operand *o, const reach *x, int axis, int depth)
{
    const nest *n = m->nests[x->place];
    for (int r = 0; r < n->reference_count; r++)
        if (n->references[r].value->array == o->value->array &&
            affine_lone_loop(&n->references[r].subscripts[axis]) != m->draft->members[x->place].windows[depth].loop)
            return false;
    return true;
}

/* The tile that serves all the reaches, and in `depth` the most bands inside which one can. */
static reach shared_tile(const builder *b, const operand *o, int *depth)
{
    const tree_model *m = b->model;
    const reach *first = o->reaches;
    const member *members = m->draft->members;
    int common = GROUP_MAX_DEPTH;
    for (const reach *x = first; x != first + o->reach_count; x++)
        common = (int)min64(common, members_common_depth(&members[first->place], &members[x->place]));

    reach tile = {first->place, first->rank, ARENA_NEW(b->arena, axis_reach, first->rank), .elements = 0};
    for (int axis = 0; axis < tile.rank; axis++)
        tile.axes[axis] = (axis_reach){.spread = first->axes[axis].length - 1, .length = first->axes[axis].length};
    for (const reach *x = first; x != first + o->reach_count; x++)
        tile.elements = fmin(tile.elements + x->elements, (double)array_elements(o->value->array));

    for (*depth = 0; *depth < common; ++*depth) {
        const int axis = axis_of_band(m, first, *depth);
        bool agree = axis >= 0 || !o->is_written;
        for (const reach *x = first; x != first + o->reach_count; x++)
            agree &= axis >= 0 ? is_plain_along(m, o, x, axis, *depth) : !band_is_used(m, x, *depth);
        if (!agree)
            break;
        if (axis >= 0) {
            tile.axes[axis] = first->axes[axis];
            tile.used = tile.determined |= LOOP_BIT(first->axes[axis].terms->loop);
        }
    }
    return tile;
}

/* A buffer lives from its first user to its last, and through all the slabs of the bands that those have besides. */
static void add_choice(const tree_model *m, operand *o, int depth, reach tile)
{
    const int first = o->reaches[0].place, last = o->reaches[o->reach_count - 1].place;
    o->choices[o->choice_count++] = (holding_place){
        depth,
        tile,
        {draft_range_around(m->draft, first, depth + 1).first, draft_range_around(m->draft, last, depth + 1).end}};
}

/* Whether a reader is inside a band across which the value is still being summed. */
static bool is_running(const tree_model *m, const value *v)
{
    const member *members = m->draft->members;
    const int maker = draft_maker(m->draft, v);
    for (int reader = maker + 1; maker >= 0 && reader < m->draft->count; reader++)
        for (int depth = 0; depth < members_common_depth(&members[maker], &members[reader]); depth++)
            if (member_sums_across(&members[maker], depth) && nest_reads(m->nests[reader], v))
                return true;
    return false;
}

static void list_choices(const builder *b, operand *o)
{
    const tree_model *m = b->model;
    const bool is_shared = o->reach_count > 1;
    int depth = m->draft->members[o->reaches[0].place].depth;
    const reach tile = is_shared ? shared_tile(b, o, &depth) : o->reaches[0];
    if (!is_shared || !o->is_written)
        o->choices[o->choice_count++].depth = STREAMED;
    if (is_shared)
        add_choice(m, o, depth, tile);

    /* Only a band that does not cut the array into disjoint tiles makes it move again. */
    while (depth-- > 0)
        if (!(tile.determined & LOOP_BIT(m->draft->members[tile.place].windows[depth].loop)))
            add_choice(m, o, depth, tile);
}

/* An elementwise statement writes its tile over one that it is the last to read. */
static void share_buffer(const tree_model *m, operand *made)
{
    const int place = made->reaches[0].place, depth = m->draft->members[place].depth;
    const nest *n = m->nests[place];
    if (made->choices[0].depth != depth || n->base || !reference_covers_array(&n->references[0], n) ||
        reference_loops(&n->references[0]) != all_loops(n))
        return;

    for (const operand *o = m->operands; o < made; o++) {
        const reach *last = &o->reaches[o->reach_count - 1];
        if (o->is_written && o->choice_count == 1 && o->choices[0].depth == depth && last->place == place &&
            last[-1].place < place && last->determined == made->reaches[0].used && last->used == last->determined &&
            o->held_bytes >= made->held_bytes) {
            made->choices[0].live.first = place + 1;
            return;
        }
    }
}

const tree_model *tree_model_make(arena *a, const lifetimes *l, const kept_set *kept, int first, int last,
                                  const draft_group *d)
{
    tree_model *m = ARENA_NEW(a, tree_model, 1);
    const builder b = {a, l, m};
    m->draft = d;
    for (int place = 0; place < d->count; place++)
        m->nests[place] = l->nests[d->members[place].of->time].nest;

    for (int place = 0; place < d->count; place++) {
        bool is_kept[NEST_MAX_REFERENCES] = {false};
        for (int r = 0; r < m->nests[place]->reference_count; r++) {
            const value *v = m->nests[place]->references[r].value;
            is_kept[r] = kept_during(l, kept, v, first, last) && !is_running(m, v);
        }
        if (!add_reads(&b, place, is_kept) || !add_result(&b, place, is_kept[0]))
            return NULL;
    }

    for (int k = 0; k < m->operand_count; k++) {
        operand *o = &m->operands[k];
        list_choices(&b, o);
        o->is_running = is_running(m, o->value);
        if (o->is_written)
            share_buffer(m, o);
        for (const reach *x = o->reaches; x != o->reaches + o->reach_count; x++)
            *ARENA_PUSH(a, m->leaves[x->place].items, m->leaves[x->place].count) = (struct leaf_reach){k, x};
    }
    return m;
}

bool tree_step_matters(const tree_model *m, int band)
{
    for (const operand *o = m->operands; o < m->operands + m->operand_count; o++)
        for (const reach *x = o->reaches; o->choices[0].depth == STREAMED && x != o->reaches + o->reach_count; x++) {
            const member *own = &m->draft->members[x->place];
            for (int depth = 0; depth < own->depth; depth++)
                if (own->bands[depth] == band && !(x->determined & LOOP_BIT(own->windows[depth].loop)))
                    return true;
        }
    return false;
}
