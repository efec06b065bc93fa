#include "cfront/loops/threads.h"

#include "base/integer.h"
#include "cfront/scop/index.h"

#include <math.h>

/* On average, each time that the loop starts. Waking the threads takes as long as some thousands of points. */
enum { MIN_POINTS = 1 << 16, MIN_PASSES = 8 };
/* A shorter sum does not repay adding up the lanes. */
enum { MIN_TERMS = 64 };

typedef struct {
    const item_order *order;
    const bool *has;
    const c_loop *loop;
} candidate;

static bool is_inside(const candidate *c, int statement)
{
    const c_statement *st = &c->order->scop->statements[statement];
    return c->has[statement] && st->depth > c->loop->depth && st->loops[c->loop->depth] == c->loop;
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

static bool has_enough_work(const candidate *c)
{
    const scop *s = c->order->scop;
    const double starts = c->loop->outer ? set_size(s->arena, c->loop->outer->domain) : 1;
    double points = 0;
    for (int k = c->order->item->first; k < c->order->item->end; k++)
        points += is_inside(c, k) ? scop_points(s, &s->statements[k]) : 0;
    return points > 0 && points >= MIN_POINTS * starts && set_size(s->arena, c->loop->domain) >= MIN_PASSES * starts;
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
            const bool may_be =
                own && own->depth > c->loop->depth && !own->is_copied_back && !symbol->type.rank && !symbol->owner;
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

/* A compiler keeps the order of a sum, so each term waits for the last. */
static bool is_long_sum(const candidate *c, const c_statement *st)
{
    const scop *s = c->order->scop;
    const int l = c->loop->depth;
    const c_access *sum = scop_sum_of(s, st);
    if (!sum || c->loop->node->children[3] != st->node || !is_canonical(c->loop) ||
        c_node_mentions(st->target, c->loop->iterator->symbol) ||
        carries(c, ARENA_NEW(s->arena, bool, s->function->symbol_count), c->order->dependences, c->order->count))
        return false;

    for (const c_access *x = s->accesses + st->first_access; x < s->accesses + st->first_access + st->access_count; x++)
        for (int axis = 0; axis < x->variable->rank; axis++)
            if (!x->subscripts || abs64(x->subscripts[axis].coefficient[l]) > (axis == x->variable->rank - 1))
                return false;
    const double starts = c->loop->outer ? set_size(s->arena, c->loop->outer->domain) : 1;
    return set_size(s->arena, st->domain) >= fmax(MIN_TERMS * starts, MIN_POINTS);
}

static bool is_within(const shared_loops *found, const c_loop *l)
{
    for (int k = 0; l && k < found->count; k++)
        if (found->loops[k].loop == l)
            return true;
    return l && is_within(found, l->outer);
}

shared_loops c_shared_loops(const item_order *o, const bool *has, int level)
{
    const scop *s = o->scop;
    shared_loops found = {0};
    for (int k = 0; k < s->loop_count; k++)
        if (s->loops[k]->iterator->symbol->owner) /* a member cannot be private */
            return found;
    for (int k = 0; k < s->loop_count; k++) { /* outer loops come first */
        const candidate c = {o, has, s->loops[k]};
        if (c.loop->depth < level || is_within(&found, c.loop) || !is_canonical(c.loop) || !has_enough_work(&c))
            continue;
        bool *is_private = private_variables(&c);
        if (!carries(&c, is_private, o->dependences, o->count) && !carries(&c, is_private, o->updates, o->update_count))
            *ARENA_PUSH(s->arena, found.loops, found.count) = (shared_loop){c.loop, is_private, NULL};
    }
    for (int k = o->item->first; k < o->item->end; k++) {
        const c_statement *st = &s->statements[k];
        if (has[k] && st->depth > level && is_long_sum(&(candidate){o, has, st->loops[st->depth - 1]}, st))
            *ARENA_PUSH(s->arena, found.loops, found.count) = (shared_loop){st->loops[st->depth - 1], NULL, st};
    }
    return found;
}
