#include "cfront/loops/threads.h"

#include "base/integer.h"
#include "base/text.h"
#include "cfront/generic/plain_time.h"
#include "cfront/loops/order.h"
#include "cfront/scop/index.h"

#include <math.h>
#include <string.h>

/* On average, each time that the loop starts. Waking the threads takes as long as some thousands of points. */
enum { MIN_POINTS = 1 << 16, MIN_PASSES = 8 };
/* A shorter sum does not repay adding up the lanes. */
enum { MIN_TERMS = 64 };
/* A few lanes hide the wait of a recurrence, and keep few rows in the first cache. Lanes along the rows are as many as
 * leave a strip's elements in the second, and some strips for the threads. */
enum { FEW_LANES = 8, LANE_STEP = 16, MAX_LANES = 512, MIN_STRIPS = 8, STRIP_BYTES = 256 << 10 };
enum { MAX_WAITING_STATEMENTS = 12, MAX_BUFFER_BYTES = 1 << 20, MAX_STACK_BYTES = 1024, LINE_BYTES = 64 };

typedef struct {
    const item_order *order;
    const bool *has;
    const c_loop *loop;
} candidate;

static bool is_inside(const candidate *c, int statement)
{
    return c->has[statement] && scop_is_in_loop(&c->order->scop->statements[statement], c->loop);
}

/* OpenMP takes only an index that is compared with a limit. */
static bool is_canonical(const c_loop *l)
{
    const c_node *test = l->node->children[1];
    const bool rises = c_is(test, C_BINARY, "<") || c_is(test, C_BINARY, "<=");
    const bool falls = c_is(test, C_BINARY, ">") || c_is(test, C_BINARY, ">=");
    const c_symbol *index = l->iterator->symbol;
    return (l->step > 0 ? rises : falls) && test->children[0]->kind == C_NAME && test->children[0]->symbol == index &&
           !c_node_mentions(test->children[1], index) && !c_node_mentions(l->start, index);
}

/* Whether its passes are a range of integers, which can be cut into strips. */
static bool has_range(const c_loop *l)
{
    return is_canonical(l) && abs64(l->step) == 1 && l->node->children[1]->children[1]->type.kind == C_TYPE_INTEGER;
}

/* On average, each time that the loop starts. */
typedef struct {
    double points, passes;
    const c_statement *largest;
} work;

static work work_of(const candidate *c)
{
    const scop *s = c->order->scop;
    work found = {0};
    double most = 0;
    for (int k = c->order->item->first; k < c->order->item->end; k++) {
        const double own = is_inside(c, k) ? scop_points(s, &s->statements[k]) : 0;
        found.points += own;
        found.largest = own > most ? &s->statements[k] : found.largest;
        most = fmax(most, own);
    }
    if (found.largest) {
        const double starts = c->loop->outer ? set_size(s->arena, c->loop->outer->domain) : 1;
        found.points /= starts;
        found.passes = set_size(s->arena, c->loop->domain) / starts;
    }
    return found;
}

/* The inner loops' indices, and the scalars all of whose values are made and used up within one pass. */
static bool *private_variables(const candidate *c)
{
    const scop *s = c->order->scop;
    bool *is_private = ARENA_NEW(s->arena, bool, s->function->symbol_count);
    for (int round = 0; round < 2; round++)
        for (const c_access *x = s->accesses; x < s->accesses + s->access_count; x++) {
            const scratch *own = c->order->scratch_of[x - s->accesses];
            const c_symbol *symbol = x->variable->symbol;
            const bool may_be = own && own->depth > c->loop->depth && !own->is_copied_back && !symbol->type.rank &&
                                (!symbol->owner || x->variable->is_inner);
            if (is_inside(c, x->statement) && may_be == (round == 0))
                is_private[symbol->number] = may_be;
        }
    for (int k = 0; k < s->loop_count; k++)
        for (const c_loop *around = s->loops[k]->outer; around; around = around->outer)
            is_private[s->loops[k]->iterator->symbol->number] |= around == c->loop;
    return is_private;
}

static bool carries(const candidate *c, const bool *is_private, const dependence *list, int count)
{
    for (const dependence *d = list; d != list + count; d++)
        if ((d->levels & LOOP_BIT(c->loop->depth)) && is_inside(c, d->from->statement) &&
            is_inside(c, d->to->statement) && !is_private[d->from->variable->symbol->number])
            return true;
    return false;
}

static bool carries_any(const candidate *c, const bool *is_private)
{
    return carries(c, is_private, c->order->dependences, c->order->count) ||
           carries(c, is_private, c->order->updates, c->order->update_count);
}

/* Whether it leaves its row along the counter, or moves by more than so many elements. */
static bool is_strided(const c_access *x, int counter, int step)
{
    for (int axis = 0; axis < x->variable->rank; axis++)
        if (!x->subscripts ||
            abs64(x->subscripts[axis].coefficient[counter]) > (axis == x->variable->rank - 1 ? step : 0))
            return true;
    return false;
}

/* A compiler keeps the order of a sum, so each term waits for the last. */
static bool is_long_sum(const candidate *c, const c_statement *st)
{
    const scop *s = c->order->scop;
    const int l = c->loop->depth;
    const c_access *sum = scop_sum_of(s, st);
    if (!sum || c->loop->node->children[3] != st->node || !has_range(c->loop) ||
        c_node_mentions(st->target, c->loop->iterator->symbol) ||
        carries(c, ARENA_NEW(s->arena, bool, s->function->symbol_count), c->order->dependences, c->order->count))
        return false;

    for (const c_access *x = s->accesses + st->first_access; x < s->accesses + st->first_access + st->access_count; x++)
        if (is_strided(x, l, 1))
            return false;
    const double starts = c->loop->outer ? set_size(s->arena, c->loop->outer->domain) : 1;
    return set_size(s->arena, st->domain) >= fmax(MIN_TERMS * starts, MIN_POINTS);
}

static bool differs_by_pass(const candidate *c, const c_node *n)
{
    const scop *s = c->order->scop;
    if (n->kind == C_NAME)
        return n->symbol == c->loop->iterator->symbol || scop_variable(s, n)->role == C_DATA;
    for (int k = 0; k < n->count; k++)
        if (differs_by_pass(c, n->children[k]))
            return true;
    return false;
}

/* Whether all passes run the same inner loops. */
static bool has_same_loops(const candidate *c, const c_node *n)
{
    if (!c_node_has_loop(n))
        return true;
    const int first = n->kind == C_FOR ? 3 : n->kind == C_IF;
    for (int k = 0; k < n->count; k++)
        if (k < first ? differs_by_pass(c, n->children[k]) : !has_same_loops(c, n->children[k]))
            return false;
    return n->kind == C_FOR || n->kind == C_IF || n->kind == C_BLOCK;
}

/* Whether a pass of the innermost loop needs a real number that an earlier one has computed. */
static bool is_recurrence(const candidate *inner)
{
    const item_order *o = inner->order;
    const bool *is_private = private_variables(inner);
    for (const dependence *d = o->dependences; d != o->dependences + o->count; d++)
        if (d->from->writes && !d->to->writes && d->from->variable->symbol->type.kind == C_TYPE_REAL &&
            carries(inner, is_private, d, 1))
            return true;
    return false;
}

/* Whether the processor waits on the loop's recurrence. It overlaps short loops by itself, and the statements of long
 * bodies. */
static bool keeps_waiting(const candidate *inner)
{
    int statements = 0;
    for (int k = inner->order->item->first; k < inner->order->item->end; k++)
        statements += is_inside(inner, k);
    return statements <= MAX_WAITING_STATEMENTS && work_of(inner).passes >= FEW_LANES;
}

/* 0 unless the innermost loop of the largest statement does worse in vectors than this loop would. */
static int lanes_for(const candidate *c, work own)
{
    const scop *s = c->order->scop;
    const candidate inner = {c->order, c->has, own.largest->loops[own.largest->depth - 1]};
    if (inner.loop == c->loop || !has_range(c->loop) || own.passes < FEW_LANES ||
        !has_same_loops(c, c->loop->node->children[3]))
        return 0;

    bool strides_across = false, strides_along = false, has_other_loops = false;
    int bytes = 1;
    for (const c_access *x = s->accesses; x < s->accesses + s->access_count; x++) {
        if (!is_inside(&inner, x->statement)) {
            has_other_loops |= is_inside(c, x->statement) && s->statements[x->statement].depth > c->loop->depth + 1;
            continue;
        }
        strides_across |= is_strided(x, c->loop->depth, 1);
        strides_along |= is_strided(x, inner.loop->depth, 1);
        bytes = (int)max64(bytes, x->variable->symbol->type.bytes);
    }
    if (strides_across || !strides_along)
        return is_recurrence(&inner) && keeps_waiting(&inner) ? FEW_LANES : 0;

    double lanes = fmin(own.passes / MIN_STRIPS, MAX_LANES);
    if (has_other_loops)
        lanes = fmin(lanes, STRIP_BYTES / (bytes * own.points / own.passes / 2));
    return (int)max64((int64_t)lanes / LANE_STEP * LANE_STEP, own.passes < 2 * LANE_STEP ? FEW_LANES : LANE_STEP);
}

/* Whether a later pass of the innermost loop surely makes the access, so that its address may be taken ahead. */
static bool is_foreseeable(const scop *s, const c_access *x)
{
    const c_statement *st = &s->statements[x->statement];
    const c_loop *inner = st->loops[st->depth - 1];
    const c_type *index = &inner->iterator->symbol->type;
    const bool may_wrap = index->bytes < c_int_type.bytes || (index->is_unsigned && inner->step < 0);
    return x->is_certain && !may_wrap && isl_set_is_equal(st->domain, inner->domain) == isl_bool_true;
}

/* One for each array, among those that the loop meets first. */
static void find_walks(const candidate *c, shared_loop *made)
{
    const scop *s = c->order->scop;
    bool *is_taken = ARENA_NEW(s->arena, bool, s->function->symbol_count);
    for (int k = 0; k < made->buffers.count; k++)
        is_taken[made->buffers.items[k].variable->symbol->number] = true;
    for (const c_access *x = s->accesses; x < s->accesses + s->access_count; x++) {
        const c_statement *st = &s->statements[x->statement];
        const c_symbol *symbol = x->variable->symbol;
        if (!is_inside(c, x->statement) || st->depth == c->loop->depth + 1 || is_taken[symbol->number] ||
            symbol->type.has_row_pointers || !is_foreseeable(s, x) || is_strided(x, c->loop->depth, 1) ||
            !is_strided(x, c->loop->depth, 0) || !is_strided(x, st->depth - 1, C_STREAM_STEP))
            continue;
        is_taken[symbol->number] = true;
        *ARENA_PUSH(s->arena, made->walks, made->walk_count) = x;
    }
}

static bool is_cheap(const c_node *n)
{
    if (n->kind == C_CALL || n->kind == C_FOR || n->kind == C_IF || (n->kind == C_BINARY && strchr("/%", *n->text)))
        return false;
    for (int k = 0; k < n->count; k++)
        if (!is_cheap(n->children[k]))
            return false;
    return true;
}

/* The points that threads need, each time that the loop starts. That is more for a stream; see plain_time.h. */
static double points_for_threads(const candidate *c, work own)
{
    const scop *s = c->order->scop;
    const candidate inner = {c->order, c->has, own.largest->loops[own.largest->depth - 1]};
    const bool *is_private = private_variables(&inner);
    if (carries_any(&inner, is_private))
        return MIN_POINTS;
    int accesses = 0;
    for (const c_access *x = s->accesses; x < s->accesses + s->access_count; x++) {
        if (is_inside(&inner, x->statement) &&
            (is_strided(x, inner.loop->depth, C_STREAM_STEP) || !is_cheap(s->statements[x->statement].node)))
            return MIN_POINTS;
        accesses += &s->statements[x->statement] == own.largest && x->variable->rank;
    }
    return fmax(MIN_POINTS, (double)(c->loop->outer ? C_STREAMED_IN_A_PASS : C_STREAMED_ONCE) / fmax(accesses, 2));
}

static bool is_within(const shared_loops *found, const c_loop *l)
{
    for (int k = 0; l && k < found->count; k++)
        if (found->loops[k].loop == l)
            return true;
    return l && is_within(found, l->outer);
}

static bool is_in_lanes(const shared_loops *found, const c_statement *st)
{
    for (int k = 0; k < found->count; k++)
        if (found->loops[k].lanes && scop_is_in_loop(st, found->loops[k].loop))
            return true;
    return false;
}

static void require(const scop *s, shared_loops *found, const char *condition)
{
    found->suits = found->suits ? arena_format(s->arena, "(%s && %s)", found->suits, condition) : condition;
}

/* Gives each its place, and the bytes of all. */
static int64_t lay_out(c_buffers buffers, int lanes)
{
    int64_t bytes = 0;
    for (c_buffer *own = buffers.items; own != buffers.items + buffers.count; own++) {
        const int64_t used = saturating_mul(own->elements, max64(lanes, 1) * own->variable->symbol->type.bytes);
        own->place = used <= MAX_STACK_BYTES ? -1 : bytes;
        bytes += own->place < 0 ? 0 : LINE_BYTES * ceil_div(min64(used, MAX_BUFFER_BYTES + 1), LINE_BYTES);
    }
    return bytes;
}

/* Whether the passes are independent, if need be once some arrays have buffers. `needed` gets those. */
static bool can_be_shared(const candidate *c, const bool *is_private, c_buffers all, c_buffers *needed)
{
    const scop *s = c->order->scop;
    bool *is_own = ARENA_COPY(s->arena, is_private, s->function->symbol_count);
    for (const c_buffer *own = all.items; own != all.items + all.count; own++)
        is_own[own->variable->symbol->number] = !own->has_results;
    if (carries_any(c, is_own))
        return false;
    for (const c_buffer *own = all.items; own != all.items + all.count; own++) {
        is_own[own->variable->symbol->number] = false;
        if (carries_any(c, is_own))
            *ARENA_PUSH(s->arena, needed->items, needed->count) = *own;
        is_own[own->variable->symbol->number] = !own->has_results;
    }
    return lay_out(*needed, 0) <= MAX_BUFFER_BYTES;
}

static void try_loop(const candidate *c, bool always, shared_loops *found)
{
    const scop *s = c->order->scop;
    const work own = work_of(c);
    if (!own.largest || (!always && scop_points(s, own.largest) < (double)MIN_POINTS / MIN_PASSES))
        return;
    bool *is_private = private_variables(c);
    const c_buffers buffers = c_buffers_of(c->order, c->has, c->loop);
    shared_loop made = {c->loop, is_private, NULL, .lanes = 0};
    if (!can_be_shared(c, is_private, buffers, &made.buffers))
        return;

    made.lanes = lanes_for(c, own);
    if (made.lanes && lay_out(buffers, made.lanes) <= MAX_BUFFER_BYTES)
        made.buffers = buffers;
    made.lanes = lay_out(made.buffers, made.lanes) <= MAX_BUFFER_BYTES ? made.lanes : 0;
    const double needed = points_for_threads(c, own);
    made.has_threads = own.points >= needed && own.passes >= fmax(MIN_PASSES, 2 * made.lanes);
    if (!made.has_threads && !made.lanes)
        return;
    if (made.lanes)
        find_walks(c, &made);
    *ARENA_PUSH(s->arena, found->loops, found->count) = made;
    found->has_lanes |= made.lanes > 0;
    found->has_buffers |= made.buffers.count > 0;
    found->buffer_bytes = max64(found->buffer_bytes, lay_out(made.buffers, made.lanes));
    if (s->symbols) {
        const double share =
            set_size(s->arena, own.largest->domain) / set_size(s->arena, c->loop->domain) * own.passes / own.points;
        const double fewest = made.has_threads ? share * needed : FEW_LANES * MIN_TERMS;
        require(s, found, c_has_points(s, own.largest, c->loop->depth, always ? 0 : fewest));
    }
}

shared_loops c_shared_loops(const item_order *o, const bool *has, int level, bool always)
{
    const scop *s = o->scop;
    shared_loops found = {0};
    for (int k = 0; k < s->loop_count; k++)
        if (s->loops[k]->iterator->symbol->owner) /* a member cannot be private */
            return found;
    for (int k = 0; k < s->loop_count; k++) /* outer loops come first */
        if (s->loops[k]->depth >= level && !is_within(&found, s->loops[k]) && is_canonical(s->loops[k]))
            try_loop(&(candidate){o, has, s->loops[k]}, always, &found);

    for (int k = o->item->first; k < o->item->end; k++) {
        const c_statement *st = &s->statements[k];
        if (!has[k] || st->depth <= level || is_in_lanes(&found, st) ||
            !is_long_sum(&(candidate){o, has, st->loops[st->depth - 1]}, st))
            continue;
        *ARENA_PUSH(s->arena, found.loops, found.count) = (shared_loop){st->loops[st->depth - 1], .sum = st};
        if (s->symbols)
            require(s, &found, c_has_points(s, st, st->depth - 1, always ? 0 : MIN_TERMS));
    }
    return found;
}
