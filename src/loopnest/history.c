#include "loopnest/history.h"

#include "base/integer.h"
#include "loopnest/call.h"
#include "loopnest/table.h"

enum { MAX_PAIRS = 1 << 16 }; /* of a read and a write that are compared, for one array */

/* The blocks around a statement, from the one that is studied inwards. */
typedef struct {
    int depth;
    const repetition *blocks[PROGRAM_MAX_DEPTH];
} path;

typedef struct {
    const call *call;
    path path;
} access;

/* The windows of one carried array, in the order of the text. */
typedef struct {
    arena *arena;
    const value *current;
    int count, writes;
    access *accesses;
} trace;

static bool follow_block(trace *t, const repetition *r, path at);

static bool follow_inner_block(trace *t, const repetition *r, const path *at)
{
    const value *before = t->current;
    const carried_value *carried = NULL;
    for (const carried_value *c = r->carried; c < r->carried + r->carried_count; c++)
        carried = c->initial == before ? c : carried;
    t->current = carried ? carried->inside : before;
    if (!follow_block(t, r, *at) || t->current != (carried ? carried->next : before))
        return false;
    t->current = carried ? carried->final : before;
    return true;
}

/* Any other change to the array leaves `current` behind, and so it will not be the block's `next`. */
static bool follow_block(trace *t, const repetition *r, path at)
{
    if (at.depth == PROGRAM_MAX_DEPTH)
        return false;
    at.blocks[at.depth++] = r;
    for (const statement *s = r->body.statements; s < r->body.statements + r->body.count; s++) {
        if (s->kind == STATEMENT_REPETITION && !follow_inner_block(t, s->repetition, &at))
            return false;
        if (s->kind != STATEMENT_CALL || !call_moves_window(s->call) || s->call->arguments[0].value != t->current)
            continue;
        *ARENA_PUSH(t->arena, t->accesses, t->count) = (access){s->call, at};
        if (s->call->kind == CALL_WRITE_WINDOW) {
            t->current = s->call->results[0].value;
            t->writes++;
        }
    }
    return true;
}

static int first_index(const call *c)
{
    return c->kind == CALL_READ_WINDOW ? 1 : 2;
}

static const value *window_of(const call *c)
{
    return c->kind == CALL_READ_WINDOW ? c->results[0].value : c->arguments[1].value;
}

static int64_t coefficient_of(const call *c, int axis, const value *index)
{
    int64_t sum = 0;
    for (int k = first_index(c); k < c->argument_count; k++)
        sum += c->arguments[k].value == index ? c->corner[axis].coefficient[k - first_index(c)] : 0;
    return sum;
}

/* Adds factor * [from, to]. False if that overflows. */
static bool widen(interval *range, int64_t factor, int64_t from, int64_t to)
{
    int64_t one, other;
    return checked_mul(factor, from, &one) && checked_mul(factor, to, &other) &&
           checked_add(range->low, min64(one, other), &range->low) &&
           checked_add(range->high, max64(one, other), &range->high);
}

/* Whether the windows move alike with the indices of blocks outside the studied one, as far as `one` has those. */
static bool move_alike_outside(const access *one, const call *other, int axis)
{
    for (int k = first_index(one->call); k < one->call->argument_count; k++) {
        const value *index = one->call->arguments[k].value;
        bool is_inside = false;
        for (int level = 0; level < one->path.depth; level++)
            is_inside |= one->path.blocks[level]->index == index;
        if (!is_inside && coefficient_of(one->call, axis, index) != coefficient_of(other, axis, index))
            return false;
    }
    return true;
}

/* Whether the two miss each other on this axis, when they are in the same pass of the first `same` blocks and, with
 * `is_later`, the write is in a later pass of the next. It bounds the write's corner less the read's. */
static bool miss_on_axis(const access *read, const access *write, int axis, int same, bool is_later)
{
    const call *r = read->call, *w = write->call;
    const int64_t offset = w->corner[axis].constant - r->corner[axis].constant;
    interval apart = {offset, offset};
    bool is_known = move_alike_outside(read, w, axis) && move_alike_outside(write, r, axis);
    for (int level = 0; level < write->path.depth; level++) {
        const repetition *b = write->path.blocks[level];
        const int64_t own = coefficient_of(w, axis, b->index), last = max64(b->passes - 1, 0);
        is_known &= widen(&apart, own - (level < same + is_later ? coefficient_of(r, axis, b->index) : 0), 0, last);
        if (is_later && level == same)
            is_known &= widen(&apart, b->reverses ? -own : own, 1, last);
    }
    for (int level = same + is_later; level < read->path.depth; level++) {
        const repetition *b = read->path.blocks[level];
        is_known &= widen(&apart, -coefficient_of(r, axis, b->index), 0, max64(b->passes - 1, 0));
    }
    return is_known &&
           (apart.low >= window_of(r)->array->shape[axis] || apart.high <= -window_of(w)->array->shape[axis]);
}

static bool miss(const access *read, const access *write, int same, bool is_later)
{
    for (int axis = 0; axis < window_of(read->call)->array->rank; axis++)
        if (miss_on_axis(read, write, axis, same, is_later))
            return true;
    return false;
}

/* A write comes after a read if it is in a later pass of some block around both, or else further on in the text. */
static bool is_spared_by(const access *read, const access *write)
{
    int same = 0;
    for (; same < read->path.depth && same < write->path.depth && read->path.blocks[same] == write->path.blocks[same];
         same++)
        if (read->path.blocks[same]->passes > 1 && !miss(read, write, same, true))
            return false;
    return write <= read || miss(read, write, same, false);
}

static bool lasts(const trace *t, const access *own)
{
    for (const access *other = t->accesses; other < t->accesses + t->count; other++)
        if (other->call->kind == CALL_WRITE_WINDOW && !is_spared_by(own, other))
            return false;
    return true;
}

/* Empty unless only windows of the array change. */
static trace trace_of(arena *a, const repetition *r, const carried_value *c)
{
    const array *final = c->final->array;
    trace t = {.arena = a, .current = c->inside};
    bool is_whole = final->rank && !final->symmetry && follow_block(&t, r, (path){0}) && t.current == c->next &&
                    (int64_t)t.count * t.writes <= MAX_PAIRS;
    for (int k = 0; k < t.count; k++) {
        const array *of = t.accesses[k].call->arguments[0].value->array;
        is_whole &= of->padded == final->padded && of->pad == final->pad;
    }
    return is_whole ? t : (trace){0};
}

static bool reads_window(const block *b, const value *window)
{
    for (const statement *s = b->statements; s < b->statements + b->count; s++)
        if (s->kind == STATEMENT_CALL && s->call->kind == CALL_READ_WINDOW && window_of(s->call) == window)
            return true;
    return false;
}

/* Whether a write keeps all of a window just as the pass read it. */
static bool keeps_window(const repetition *r, const access *write)
{
    const array *to = write->call->results[0].value->array;
    return write->path.depth == 1 && !to->padded && to->type == window_of(write->call)->array->type &&
           reads_window(&r->body, window_of(write->call));
}

lasting_reads history_lasting_reads(arena *a, const repetition *r)
{
    lasting_reads in_place = {0}, kept = {0};
    for (const carried_value *c = r->carried; c < r->carried + r->carried_count; c++) {
        const trace t = trace_of(a, r, c);
        for (int k = 0; k < t.count; k++) {
            const call *own = t.accesses[k].call;
            const bool writes = own->kind == CALL_WRITE_WINDOW;
            lasting_reads *found = writes ? &kept : &in_place;
            if ((!writes || keeps_window(r, &t.accesses[k])) && lasts(&t, &t.accesses[k]))
                *ARENA_PUSH(a, found->reads, found->count) =
                    (lasting_read){window_of(own), c->final, writes ? own : NULL};
        }
    }
    for (int k = 0; k < kept.count; k++)
        *ARENA_PUSH(a, in_place.reads, in_place.count) = kept.reads[k];
    return in_place;
}

lasting_reads history_lost_reads(arena *a, const repetition *r, const carried_value *c)
{
    lasting_reads lost = {0};
    const trace t = trace_of(a, r, c);
    for (int k = 0; k < t.count; k++) {
        const access *own = &t.accesses[k];
        if (own->call->kind == CALL_READ_WINDOW && own->path.depth == 1 && !lasts(&t, own))
            *ARENA_PUSH(a, lost.reads, lost.count) = (lasting_read){.window = window_of(own->call), .final = c->final};
    }
    return lost;
}

void history_redirect(arena *a, call *read, const lasting_read *to)
{
    if (to->write) {
        read->corner = to->write->corner;
        read->argument_count = to->write->argument_count - 1;
    }
    read->arguments = ARENA_COPY(a, to->write ? to->write->arguments + 1 : read->arguments, read->argument_count);
    read->arguments[0].value = to->final;
}

static block redirected(arena *a, const block *b, const table *by_window)
{
    block copy = {0};
    for (int k = 0; k < b->count; k++) {
        statement s = b->statements[k];
        const value *window = s.kind == STATEMENT_CALL ? s.call->results[0].value : NULL;
        const lasting_read *lasting = table_find(by_window, &window, sizeof window);
        if (lasting) {
            s.call = ARENA_COPY(a, s.call, 1);
            history_redirect(a, s.call, lasting);
        } else if (s.kind == STATEMENT_REPETITION) {
            s.repetition = ARENA_COPY(a, s.repetition, 1);
            s.repetition->body = redirected(a, &s.repetition->body, by_window);
        }
        *ARENA_PUSH(a, copy.statements, copy.count) = s;
    }
    return copy;
}

block history_read_from_final(arena *a, const block *b, const lasting_reads *lasting)
{
    table by_window = {.arena = a};
    for (int k = lasting->count - 1; k >= 0; k--) /* the first counts */
        *table_slot(&by_window, &lasting->reads[k].window, sizeof lasting->reads[k].window) = &lasting->reads[k];
    return lasting->count ? redirected(a, b, &by_window) : *b;
}
