/* The block is run in thought. When memory is full, the array goes for which the work to get it back, with that of the
 * dropped arrays next to it, is least for its size and for the time until it is read (Kirisame et al., Dynamic Tensor
 * Rematerialization, 2021; here the next reader is known). On a chain this keeps evenly spaced arrays, and recomputes
 * the segments between them, recursively if need be. */
#include "opt/memory/recompute.h"

#include "loopnest/builder.h"
#include "loopnest/flow.h"
#include "loopnest/tape.h"
#include "opt/algebra/cost.h"
#include "opt/memory/release.h"

#include <math.h>

enum { MAX_GROWTH = 8, MAX_DEPTH = 2048, MAX_EFFORT = 1 << 25 };

typedef struct {
    const value *current;  /* that last held it */
    const nest *made_by;   /* that made `current` */
    bool resident, pinned; /* a pinned value is never dropped */
    int locks, readers_done, visit;
    double cost;
} holding;

typedef struct {
    builder *builder;
    def_use def_use;
    holding *holdings; /* by use */
    double room;       /* that is left */
    int now, visits, depth;
    int64_t *effort;
    block written;
} simulation;

static bool simulate_block(builder *build, const repetition *owner, block *b, double bytes, int64_t *effort);

/* The place of the next statement that reads it, or -1. */
static int next_reader(const simulation *s, const value_use *u)
{
    const int done = s->holdings[u->number].readers_done;
    return done < u->reader_count ? u->readers[done] : u->escapes ? s->def_use.block.count : -1;
}

static bool can_recompute(const simulation *s, const value_use *u)
{
    return def_use_nest(&s->def_use, u->maker) && !s->holdings[u->number].pinned;
}

/* Of making the value again at that time, with what it is made from and will be gone by then. */
static double cost_of_ancestors(simulation *s, const value_use *u, int time, int depth)
{
    double cost = s->holdings[u->number].cost;
    const use_list *reads = &s->def_use.reads[u->maker];
    for (int k = 0; k < reads->count && depth < MAX_DEPTH; k++) {
        const value_use *source = reads->uses[k];
        holding *h = &s->holdings[source->number];
        ++*s->effort;
        if (h->visit == s->visits || !can_recompute(s, source) ||
            (h->resident && source->readers[source->reader_count - 1] >= time))
            continue;
        h->visit = s->visits;
        cost += cost_of_ancestors(s, source, time, depth + 1);
    }
    return cost;
}

/* Of the dropped values that would have to wait for it. */
static double cost_of_descendants(simulation *s, const value_use *u, int depth)
{
    double cost = 0;
    for (int k = 0; k < s->holdings[u->number].readers_done && depth < MAX_DEPTH; k++) {
        const value_use *made =
            def_use_nest(&s->def_use, u->readers[k]) ? s->def_use.results[u->readers[k]].uses[0] : NULL;
        holding *h = made ? &s->holdings[made->number] : NULL;
        ++*s->effort;
        if (!h || h->visit == s->visits || (h->resident && next_reader(s, made) >= 0))
            continue;
        h->visit = s->visits;
        const double further = cost_of_descendants(s, made, depth + 1);
        cost += further > 0 || next_reader(s, made) >= 0 ? h->cost + further : 0;
    }
    return cost;
}

static void drop(simulation *s, const value_use *u)
{
    s->room += s->holdings[u->number].resident ? peak_temporary_bytes(u) : 0;
    s->holdings[u->number].resident = false;
}

/* Negative for a value that must stay. */
static double price_of_dropping(simulation *s, const value_use *u)
{
    const holding *h = &s->holdings[u->number];
    const int next = next_reader(s, u);
    if (!h->resident || h->locks || peak_temporary_bytes(u) == 0 || !can_recompute(s, u))
        return -1;
    if (next < 0)
        return 0;
    s->visits++;
    return (cost_of_ancestors(s, u, next, 0) + cost_of_descendants(s, u, 0)) /
           (peak_temporary_bytes(u) * (next - s->now + 1));
}

/* Or as much as there can be. Dropping next to nothing would cost time, and not help. */
static void make_room(simulation *s, double bytes)
{
    while (s->room < bytes && *s->effort < MAX_EFFORT) {
        const value_use *cheapest = NULL;
        double least = HUGE_VAL;
        for (int k = 0; k < s->def_use.all.count && least > 0; k++) {
            const value_use *u = s->def_use.all.uses[k];
            const double price = price_of_dropping(s, u);
            if (price >= 0 && price < least && (price == 0 || 64 * peak_temporary_bytes(u) >= bytes - s->room)) {
                least = price;
                cheapest = u;
            }
        }
        *s->effort += s->def_use.all.count;
        if (!cheapest)
            return;
        drop(s, cheapest);
    }
}

static const value *current_of(const simulation *s, const value *v)
{
    const value_use *u = v ? def_use_find(&s->def_use, v) : NULL;
    return u && u->maker >= 0 ? s->holdings[u->number].current : v;
}

static bool compares_for_equality(arena *a, const nest *n)
{
    const tape body = tape_of_nest(a, n);
    for (int k = 0; k < body.count; k++)
        if (body.operations[k].kind == EXPR_EQUAL)
            return true;
    return false;
}

/* Ties are found by exact comparison, and an array that is computed again may differ in its last bits. So the extreme
 * that a nest compares with must be that of the very arrays that it reads. */
static bool is_stale_extreme(const simulation *s, const value_use *u, int reader)
{
    const nest *extreme = def_use_nest(&s->def_use, u->maker), *n = def_use_nest(&s->def_use, reader);
    if (!n || !extreme || extreme->reduce == REDUCE_SUM)
        return false;
    const nest *made_by = s->holdings[u->number].made_by;
    for (int r = 1; r < n->reference_count; r++)
        for (int k = 0; k < extreme->reference_count; k++) {
            const value *source = k ? extreme->references[k].value : extreme->base;
            if (source == n->references[r].value &&
                current_of(s, source) != (k ? made_by->references[k].value : made_by->base))
                return compares_for_equality(s->def_use.arena, n);
        }
    return false;
}

static bool run_statement(simulation *s, int place);

static bool lock_operands(simulation *s, int place)
{
    const use_list *reads = &s->def_use.reads[place];
    for (int k = 0; k < reads->count; k++)
        s->holdings[reads->uses[k]->number].locks++;
    for (int k = 0; k < reads->count; k++) {
        const value_use *u = reads->uses[k];
        if (!s->holdings[u->number].resident && def_use_nest(&s->def_use, u->maker) && !run_statement(s, u->maker))
            return false;
    }
    for (int k = 0; k < reads->count; k++)
        if (is_stale_extreme(s, reads->uses[k], place)) {
            drop(s, reads->uses[k]);
            if (!run_statement(s, reads->uses[k]->maker))
                return false;
        }
    return true;
}

static nest *write_nest(simulation *s, const nest *original)
{
    nest *n = nest_copy(s->def_use.arena, original);
    holding *h = &s->holdings[def_use_find(&s->def_use, n->references[0].value)->number];
    const value_use *base = n->base ? def_use_find(&s->def_use, n->base) : NULL;
    for (int r = 1; r < n->reference_count; r++)
        n->references[r].value = current_of(s, n->references[r].value);
    n->base = current_of(s, n->base);
    if (base && next_reader(s, base) < 0) /* it is updated in place */
        drop(s, base);
    if (h->current)
        n->references[0].value = builder_new_version(s->builder, h->current);
    h->made_by = n;
    return n;
}

static call *write_call(const simulation *s, const call *original)
{
    call *c = ARENA_COPY(s->def_use.arena, original, 1);
    c->arguments = ARENA_COPY(s->def_use.arena, c->arguments, c->argument_count);
    for (int k = 0; k < c->argument_count; k++)
        c->arguments[k].value = current_of(s, c->arguments[k].value);
    return c;
}

static bool run_statement(simulation *s, int place)
{
    arena *a = s->def_use.arena;
    const use_list *reads = &s->def_use.reads[place], *results = &s->def_use.results[place];
    if (++s->depth > MAX_DEPTH || s->written.count > MAX_GROWTH * s->def_use.block.count || *s->effort >= MAX_EFFORT ||
        !lock_operands(s, place))
        return false;
    for (int k = 0; s->depth == 1 && k < reads->count; k++)
        s->holdings[reads->uses[k]->number].readers_done++;
    statement own = s->def_use.block.statements[place];
    if (own.kind == STATEMENT_NEST)
        own.nest = write_nest(s, own.nest);
    else if (own.kind == STATEMENT_CALL)
        own.call = write_call(s, own.call);
    else if (own.kind == STATEMENT_REPETITION)
        own.repetition = ARENA_COPY(a, own.repetition, 1);
    double bytes = 0;
    for (int k = 0; k < results->count; k++)
        bytes += peak_temporary_bytes(results->uses[k]);
    make_room(s, bytes + peak_inside(a, s->builder->program, &own));
    s->room -= bytes;
    if (peak_can_lower_inside(&own) &&
        !simulate_block(s->builder, own.repetition, &own.repetition->body, s->room, s->effort))
        return false;
    block_append(a, &s->written, own);
    for (int k = 0; k < results->count; k++) {
        holding *h = &s->holdings[results->uses[k]->number];
        h->current = own.kind == STATEMENT_NEST ? own.nest->references[0].value : results->uses[k]->value;
        h->resident = true;
    }
    for (int k = 0; k < reads->count; k++) {
        const value_use *u = reads->uses[k];
        if (!--s->holdings[u->number].locks && next_reader(s, u) < 0 && (s->depth == 1 || !can_recompute(s, u)))
            drop(s, u);
    }
    s->depth--;
    return true;
}

static bool simulate_block(builder *build, const repetition *owner, block *b, double bytes, int64_t *effort)
{
    arena *a = build->arena;
    const block released = release_early(a, build->program, owner, *b);
    simulation s = {build, def_use_of_block(a, build->program, owner, released), .room = bytes};
    s.effort = effort;
    s.holdings = ARENA_NEW(a, holding, s.def_use.all.count);
    for (int place = 0; place < b->count; place++) {
        const nest *n = def_use_nest(&s.def_use, place);
        if (n) /* one more for the start of its kernel */
            s.holdings[s.def_use.results[place].uses[0]->number].cost =
                1 + (double)nest_box_points(n) * (1 + cost_of_operations(a, n));
    }
    for (int k = 0; k < s.def_use.all.count; k++) {
        const value_use *u = s.def_use.all.uses[k];
        s.holdings[k].pinned = u->escapes;
        for (int r = 0; r < u->reader_count; r++)
            s.holdings[k].pinned |= s.def_use.block.statements[u->readers[r]].kind == STATEMENT_REPETITION;
    }
    for (; s.now < b->count; s.now++)
        if (!run_statement(&s, s.now))
            return false;
    *b = s.written;
    return true;
}

const program *recompute_within(arena *a, const program *p, double bytes)
{
    builder b = builder_start(a, p);
    int64_t effort = 0;
    block body = p->body;
    if (!simulate_block(&b, NULL, &body, bytes, &effort))
        return NULL;
    b.program->body = body;
    b.program->body = program_live_body(a, b.program);
    return b.program;
}
