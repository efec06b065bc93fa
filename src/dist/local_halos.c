/* Deep halos. In a block of stencils, a rank holds each field on its own box and a halo around that, and computes all
 * of it. A statement spoils the outermost places, as far as it reads. With a halo that many passes take to spoil, the
 * ranks exchange only once in so many, and each can tile those passes through time.
 *
 * A field is any array in the shape of the largest that the block carries. Statements that write other arrays are
 * shared out as ever, and read only what a rank owns. */
#include "dist/localizer.h"

#include "base/integer.h"
#include "exec/buffer.h"
#include "loopnest/call.h"
#include "loopnest/counting/region.h"
#include "loopnest/draft.h"
#include "loopnest/support.h"

#include <math.h>
#include <string.h>

enum {
    MAX_PERIOD = 64,
    SHARES_PER_WHOLE_OPERAND =
        4 /* an operand that is no field goes whole to each rank, so it must be this much smaller */
};

struct halo_block {
    const array *grid;
    const division *layout;
    int64_t period, depth[ARRAY_MAX_RANK];
};

static bool has_shape(const array *of, const array *grid)
{
    return of->rank == grid->rank && !of->sparse_axes && !of->symmetry &&
           memcmp(of->shape, grid->shape, (size_t)grid->rank * sizeof *grid->shape) == 0;
}

bool local_is_field(const localizer *z, const value *whole)
{
    return z->halos && has_shape(whole->array, z->halos->grid);
}

static bool may_go_whole(const localizer *z, const halo_block *h, const array *of)
{
    const int64_t share = buffer_bytes(h->grid) / z->post->comm->size;
    return !of->sparse_axes && buffer_bytes(of) <= max64(SMALL_ARRAY_BYTES, share / SHARES_PER_WHOLE_OPERAND);
}

bool local_reads_everywhere(const localizer *z, const call *window)
{
    const value *source = window->arguments[0].value;
    return z->halos && window->kind == CALL_READ_WINDOW && z->values[source->id].depth < z->builder.depth &&
           may_go_whole(z, z->halos, source->array);
}

static bool is_cut(const halo_block *h, int axis)
{
    return division_parts(h->layout, axis) > 1;
}

/* The places that a nest touches in fields, less the one that it writes. */
static interval reach_of(const halo_block *h, const nest *n, int axis)
{
    interval reach = {0, 0};
    for (const reference *r = n->references + 1; r < n->references + n->reference_count; r++) {
        if (!has_shape(r->value->array, h->grid))
            continue;
        affine distance = r->subscripts[axis];
        affine_add_multiple(&distance, -1, &n->references[0].subscripts[axis]);
        const interval range = affine_range(&distance, n);
        reach = (interval){min64(reach.low, range.low), max64(reach.high, range.high)};
    }
    return reach;
}

typedef struct {
    const localizer *z;
    halo_block *block;
    int64_t *spoilt; /* by value id and axis: how deep, after a pass that starts from whole halos */
    int64_t growth[ARRAY_MAX_RANK];
    int fields;
} survey;

static bool survey_nest(survey *s, const nest *n)
{
    const halo_block *h = s->block;
    const int rank = h->grid->rank;
    if (nest_is_sparse(n) || !nest_box_points(n))
        return false;
    if (!has_shape(n->references[0].value->array, h->grid))
        return true;

    int64_t *spoilt = &s->spoilt[(int64_t)n->references[0].value->id * rank];
    for (int r = 1; r < n->reference_count; r++) {
        const value *read = n->references[r].value;
        if (!has_shape(read->array, h->grid) && !may_go_whole(s->z, h, read->array))
            return false;
        for (int axis = 0; axis < rank; axis++)
            spoilt[axis] = max64(spoilt[axis], s->spoilt[(int64_t)read->id * rank + axis]);
    }

    for (int axis = 0; axis < rank; axis++) {
        if (!is_cut(h, axis))
            continue;
        if (__builtin_popcount(affine_loops(&n->references[0].subscripts[axis])) > 1)
            return false;
        const interval reach = reach_of(h, n, axis);
        spoilt[axis] = saturating_add(spoilt[axis], max64(-reach.low, reach.high));
        if (n->base)
            spoilt[axis] = max64(spoilt[axis], s->spoilt[(int64_t)n->base->id * rank + axis]);
        s->growth[axis] = max64(s->growth[axis], spoilt[axis]);
    }
    return true;
}

static bool survey_event(survey *s, const event *e)
{
    if (e->statement.kind == STATEMENT_NEST)
        return survey_nest(s, e->statement.nest);
    const call *c = e->statement.kind == STATEMENT_CALL ? e->statement.call : NULL;
    for (int k = 0; c && k < c->result_count + c->argument_count; k++) {
        const call_operand *operand = k < c->result_count ? &c->results[k] : &c->arguments[k - c->result_count];
        if (has_shape(operand->value->array, s->block->grid))
            return false;
    }
    return e->statement.kind != STATEMENT_REPETITION;
}

/* Of one pass. A longer period computes more of the halo, but waits for fewer messages, and its time tiles leave out up
 * to half of the time. Infinite if the halo would be deeper than half of a rank's own box. */
static double pass_seconds(const survey *s, int64_t period)
{
    const halo_block *h = s->block;
    const network *costs = &s->z->mapping->request.cluster.network;
    double bytes = 2.0 * s->fields * dtype_bytes(h->grid->type), boxes = 1;
    for (int axis = 0; axis < h->grid->rank; axis++) {
        const double length = floor((double)h->grid->shape[axis] / (double)division_parts(h->layout, axis));
        const double depth = (double)period * (double)s->growth[axis];
        if (2 * depth > length)
            return INFINITY;
        bytes *= length + 2 * depth;
        boxes *= s->growth[axis] ? 3 : 1;
    }
    const double messages = (boxes - 1) * s->fields;
    return bytes * costs->memory_byte * (1 + 1 / (double)period) / 2 + messages * costs->message / (double)period;
}

/* The period is at least 2. So a rank runs every point that reads what it owns, and none of that is dead to it. */
static bool choose_period(const survey *s, int64_t passes)
{
    halo_block *h = s->block;
    double least = INFINITY;
    for (int64_t period = 2; period <= min64(passes, MAX_PERIOD); period++)
        if (pass_seconds(s, period) < least) {
            least = pass_seconds(s, period);
            h->period = period;
        }

    bool has_halo = false;
    for (int axis = 0; h->period && axis < h->grid->rank; axis++) {
        h->depth[axis] = h->period * s->growth[axis];
        has_halo |= h->depth[axis] > 0;
    }
    return has_halo;
}

const halo_block *local_plan_halos(const localizer *z)
{
    const mapping *m = z->mapping;
    const event *enter = &m->timeline.events[z->time];
    const repetition *r = enter->statement.repetition;
    if (!m->request.keeps_copies || m->request.grid || r->until || r->fixpoint || r->replay || !r->carried_count)
        return NULL;

    /* A record may be larger, but only a window writes it. */
    const carried_value *largest = NULL;
    for (const carried_value *c = r->carried; c < r->carried + r->carried_count; c++) {
        const int made_at = m->timeline.made_at[c->next->id];
        if (made_at >= 0 && m->timeline.events[made_at].statement.kind == STATEMENT_NEST &&
            (!largest || buffer_bytes(c->inside->array) > buffer_bytes(largest->inside->array)))
            largest = c;
    }
    if (!largest)
        return NULL;
    halo_block h = {.grid = largest->inside->array, .layout = &m->homes[largest->inside->id]};
    if (!h.grid->rank || !has_shape(h.grid, h.grid) || h.layout->cyclic || h.layout->ranks != z->post->comm->size)
        return NULL;

    arena scratch = {0};
    survey s = {z, &h, ARENA_NEW(&scratch, int64_t, (int64_t)m->program->value_count * h.grid->rank), {0}, 0};
    for (const carried_value *c = r->carried; c < r->carried + r->carried_count; c++)
        s.fields += has_shape(c->inside->array, h.grid);
    bool suits = true;
    for (int time = z->time + 2; suits && time < enter->leave; time++)
        suits = survey_event(&s, &m->timeline.events[time]);
    suits = suits && choose_period(&s, r->passes);
    arena_free(&scratch);
    return suits ? ARENA_COPY(z->arena, &h, 1) : NULL;
}

static spread with_halo(const localizer *z, const value *whole)
{
    return (spread){.array = whole->array, .layout = z->halos->layout, .halo = z->halos->depth};
}

held local_field(localizer *z, const value *whole)
{
    const spread where = with_halo(z, whole);
    return z->values[whole->id].owner == z->halos->layout ? z->values[whole->id].home
                                                          : local_fetch(z, whole, &where, true, true);
}

static const value *define_field(localizer *z, const value *whole, held field)
{
    local_define(z, whole, field);
    z->values[whole->id].owner = z->halos->layout;
    return field.value;
}

const value *local_new_field(localizer *z, const value *whole)
{
    const spread where = with_halo(z, whole);
    return define_field(z, whole, local_new(z, &where));
}

/* Those that touch fields only within the box, or beyond an edge that it shares with the grid. False if there are none.
 */
static bool loops_within(const halo_block *h, const nest *n, const span *box, span *loops)
{
    for (int l = 0; l < n->loop_count; l++)
        loops[l] = span_whole(n->loops[l].extent);
    for (int axis = 0; axis < h->grid->rank; axis++) {
        if (!is_cut(h, axis))
            continue;
        const affine *left = &n->references[0].subscripts[axis];
        const interval reach = reach_of(h, n, axis);
        interval written = affine_range(left, n);
        if (box[axis].first > 0)
            written.low = max64(written.low, box[axis].first - reach.low);
        if (span_last(box[axis]) < h->grid->shape[axis] - 1)
            written.high = min64(written.high, span_last(box[axis]) - reach.high);
        if (written.low > written.high)
            return false;

        const span places = {written.low, 1, interval_length(written)};
        for (int l = 0; l < n->loop_count; l++)
            if (left->coefficient[l])
                loops[l] = span_preimage(places, left->coefficient[l], left->constant, loops[l]);
    }
    return box_volume(n->loop_count, loops) > 0;
}

/* Every rank fetches the operands, even if it has no point to run. */
void local_add_field_nest(localizer *z, const nest *n)
{
    static const division everywhere;
    const value *result = n->references[0].value;
    held *boxes = ARENA_NEW(z->arena, held, n->reference_count);
    for (int r = 1; r < n->reference_count; r++) {
        const value *read = n->references[r].value;
        const spread whole = {.array = read->array, .layout = &everywhere};
        boxes[r] = local_is_field(z, read) ? local_field(z, read) : local_fetch(z, read, &whole, true, true);
    }
    const held base = n->base ? local_field(z, n->base) : (held){0};

    const spread where = with_halo(z, result);
    span box[ARRAY_MAX_RANK], loops[NEST_MAX_LOOPS];
    spread_box(&where, z->rank, box);
    const bool has_points = loops_within(z->halos, n, box, loops);
    if (!has_points && base.value) {
        define_field(z, result, base);
        return;
    }

    boxes[0] = local_new(z, &where);
    nest *local = has_points ? local_nest(z->arena, n, loops, boxes) : draft_over_array(z->arena, boxes[0].value);
    local->base = base.value;
    if (!has_points) {
        local->name = n->name;
        local->body = expr_number(z->arena, reduction_identity(n->reduce));
    }
    builder_add(&z->builder, statement_of_nest(local));
    define_field(z, result, boxes[0]);
}

/* The bytes count for the first statement that reads the field. */
static int first_reader(const localizer *z, const value *field, int enter)
{
    const event *events = z->mapping->timeline.events;
    for (int time = enter; time < events[enter].leave; time++)
        for (int r = 1; event_nest(&events[time]) && r < event_nest(&events[time])->reference_count; r++)
            if (event_nest(&events[time])->references[r].value == field)
                return time;
    return enter;
}

const halo_exchanges *local_exchange_halos(localizer *z, int enter)
{
    const repetition *whole = z->mapping->timeline.events[enter].statement.repetition;
    const exchange_step **steps = ARENA_NEW(z->arena, const exchange_step *, whole->carried_count);
    for (int c = 0; c < whole->carried_count; c++) {
        const value *field = whole->carried[c].inside;
        if (!local_is_field(z, field))
            continue;
        transfer *t = transfer_make(z->arena, &(transfer){.post = z->post,
                                                          .from = {.array = field->array, .layout = z->halos->layout},
                                                          .to = with_halo(z, field),
                                                          .stored_source = z->values[field->id].home.box,
                                                          .has_source = true,
                                                          .has_target = true});
        steps[c] = &t->step;
        *ARENA_PUSH(z->arena, z->made->transfers, z->made->transfer_count) =
            (listed_transfer){first_reader(z, field, enter), t, z->halos->period};
    }
    return ARENA_COPY(z->arena, (&(halo_exchanges){z->halos->period, steps}), 1);
}
