#include "ad/zeros.h"

#include "ad/algebra.h"
#include "ad/conditions.h"
#include "ad/rules/chain_rule.h"
#include "base/integer.h"
#include "loopnest/draft.h"
#include "loopnest/operations.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static zeros_kind stronger(zeros_kind x, zeros_kind y)
{
    return x > y ? x : y;
}

static zeros_kind weaker(zeros_kind x, zeros_kind y)
{
    return x < y ? x : y;
}

/* For one who cannot use the diagonal. */
static zeros_kind all_zeros(const zeros *z)
{
    return stronger(z->kind, z->diagonal ? z->diagonal->kind : ZEROS_NONE);
}

static diagonal no_diagonal(void)
{
    diagonal d = {0};
    for (int k = 0; k < NEST_MAX_LOOPS; k++)
        d.first[k] = (uint8_t)k;
    return d;
}

static void join(diagonal *d, int x, int y, zeros_kind kind)
{
    const uint8_t low = (uint8_t)min64(d->first[x], d->first[y]), high = (uint8_t)max64(d->first[x], d->first[y]);
    for (int k = 0; k < NEST_MAX_LOOPS; k++)
        if (d->first[k] == high)
            d->first[k] = low;
    if (low != high)
        d->kind = stronger(d->kind, kind);
}

/* Says whether the diagonal now has it that the forms are equal. */
static bool join_forms(diagonal *d, const nest *n, const affine *f, const affine *g, zeros_kind kind)
{
    const int x = affine_lone_loop(f), y = affine_lone_loop(g);
    if (x < 0 || y < 0 || n->loops[x].extent != n->loops[y].extent)
        return affine_equal(f, g);
    join(d, x, y, kind);
    return true;
}

static bool is_identity(const expr *e)
{
    return e->kind == EXPR_EQUAL && e->operand[0]->kind == EXPR_INDEX && e->operand[1]->kind == EXPR_INDEX;
}

static bool join_factor(diagonal *d, const zeros *known, const nest *n, const expr *e)
{
    if (is_identity(e))
        return join_forms(d, n, e->operand[0]->index, e->operand[1]->index, ZEROS_IDENTITY);
    const reference *read = &n->references[e->reference];
    const diagonal *own = e->kind == EXPR_READ ? known[read->value->id].diagonal : NULL;
    bool all = own != NULL;
    for (int axis = 0; own && axis < read->value->array->rank; axis++)
        all &= join_forms(d, n, &read->subscripts[axis], &read->subscripts[own->first[axis]], own->kind);
    return all;
}

bool zeros_is_factor(expr_kind kind, int side)
{
    if (side)
        return kind == EXPR_MULTIPLY || kind == EXPR_WHEN;
    return kind == EXPR_MULTIPLY || kind == EXPR_NEGATE || kind == EXPR_DIVIDE || kind == EXPR_F64;
}

static void find_factors(body_zeros *b, const zeros *known, const nest *n)
{
    b->operations[b->tape.count - 1].is_factor = true;
    for (int k = b->tape.count - 1; k >= 0; k--) {
        const operation *op = &b->tape.operations[k];
        if (!b->operations[k].is_factor)
            continue;
        for (int side = 0; side < expr_operand_count(op->kind); side++)
            b->operations[op->operand[side]].is_factor |= zeros_is_factor(op->kind, side);
        b->operations[k].is_diagonal = join_factor(&b->diagonal, known, n, b->nodes[k]);
    }
}

static zeros_kind zeros_of_read(const zeros *z, const nest *n, const reference *read, bool is_diagonal)
{
    zeros_kind kind = is_diagonal ? z->kind : all_zeros(z);
    if (z->maker && !z->diagonal && conditions_hold_for(z->maker, n, read))
        kind = z->within;
    if (!z->is_derived || read->value->array->pad != 0)
        return kind;

    /* Beside a padded tap of a convolution there are others, which would show a NaN in the filter. */
    const int axis = read->value->array->padded ? reference_leaving_axis(read, n) : -1;
    if (axis < 0)
        return kind;
    return stronger(kind,
                    __builtin_popcount(affine_loops(&read->subscripts[axis])) > 1 ? ZEROS_SELECTED : ZEROS_MASKED);
}

/* Of an operation with operands, which are the same if it has one. */
static zeros_kind zeros_of_operation(const expr *e, zeros_kind first, zeros_kind second)
{
    switch (e->kind) {
    case EXPR_NEGATE:
    case EXPR_F64:
    case EXPR_DIVIDE:
        return first;
    case EXPR_MULTIPLY:
        return stronger(first, second);
    case EXPR_ADD:
    case EXPR_SUBTRACT:
        return weaker(first, second);
    case EXPR_WHEN:
        return stronger(second, algebra_is_selection(e->operand[0]) ? ZEROS_SELECTED : ZEROS_MASKED);
    default:
        return is_identity(e) ? ZEROS_IDENTITY : ZEROS_NONE;
    }
}

/* From finite operands, short of an overflow in a sum or a product. */
static bool can_leave_range(const operation *op, const expr *e, const range_facts *ranges)
{
    const range_facts x = ranges[op->operand[0]];
    const expr *y = e->operand[1];
    switch (e->kind) {
    case EXPR_DIVIDE:
        return y->kind == EXPR_NUMBER ? y->number == 0 : !ranges[op->operand[1]].is_positive;
    case EXPR_POWER:
        return y->kind != EXPR_NUMBER || (!x.is_positive && (y->number < 0 || y->number != floor(y->number)));
    case EXPR_SQRT:
        return !x.is_nonnegative;
    case EXPR_LOG:
        return !x.is_positive;
    case EXPR_EXP:
        return !x.is_nonpositive;
    default:
        return expr_has(e->kind, OP_CAN_BE_INFINITE) || !isfinite(e->number);
    }
}

static bool keeps_finite(const expr *e)
{
    return expr_has(e->kind, OP_EXACT) || e->kind == EXPR_ADD || e->kind == EXPR_SUBTRACT || e->kind == EXPR_MULTIPLY;
}

body_zeros zeros_of_body(arena *a, const zeros *known, const nest *n, bool on_diagonal, const value *trusted)
{
    body_zeros b = {.tape = tape_of_nest(a, n), .diagonal = no_diagonal()};
    b.nodes = chain_rule_expressions(a, &b.tape);
    b.operations = ARENA_NEW(a, operation_zeros, b.tape.count);
    find_factors(&b, known, n);
    range_facts *of_reads = ARENA_NEW(a, range_facts, n->reference_count);
    for (int r = 1; r < n->reference_count; r++)
        of_reads[r] = known[n->references[r].value->id].range;
    const range_facts *ranges = ranges_of_tape(a, &b.tape, b.nodes, of_reads);

    for (int k = 0; k < b.tape.count; k++) {
        const operation *op = &b.tape.operations[k];
        operation_zeros *own = &b.operations[k];
        const bool is_diagonal = on_diagonal && own->is_diagonal;
        const int count = expr_operand_count(op->kind);
        own->unbounded = can_leave_range(op, b.nodes[k], ranges);
        own->is_positive = ranges[k].is_positive;
        b.has_pole |= own->unbounded && count && op->kind != EXPR_EXP;
        if (op->kind == EXPR_READ && n->references[op->reference].value == trusted) {
            own->is_finite = true;
        } else if (op->kind == EXPR_READ) {
            const reference *read = &n->references[op->reference];
            own->kind = zeros_of_read(&known[read->value->id], n, read, is_diagonal);
            own->unbounded = known[read->value->id].unbounded || !isfinite(read->value->array->pad);
        } else if (!count) {
            own->is_finite = isfinite(op->number);
        } else {
            const operation_zeros *x = &b.operations[op->operand[0]], *y = &b.operations[op->operand[count - 1]];
            own->kind = is_diagonal ? ZEROS_NONE : zeros_of_operation(b.nodes[k], x->kind, y->kind);
            own->is_finite =
                expr_has(op->kind, OP_COMPARISON) || (keeps_finite(b.nodes[k]) && x->is_finite && y->is_finite);
            own->unbounded = !own->is_finite && (own->unbounded || x->unbounded || y->unbounded);
        }
    }
    return b;
}

/* Whether the form takes each value from 0 to before the extent. */
static bool reaches_all(const affine *f, const nest *n, int64_t extent)
{
    int64_t reach = 1; /* the loops with the smaller steps give a run of so many values */
    loop_set left = affine_loops(f);
    for (loop_set before = 0; left && left != before;) {
        before = left;
        for (int l = 0; l < n->loop_count; l++)
            if (left & LOOP_BIT(l) && (llabs(f->coefficient[l]) <= reach || n->loops[l].extent == 1)) {
                reach += llabs(f->coefficient[l]) * (n->loops[l].extent - 1);
                left &= ~LOOP_BIT(l);
            }
    }
    const interval range = affine_range(f, n);
    return !left && range.low <= 0 && range.high >= extent - 1;
}

/* What the nest's points add up to, leaving its base aside. */
static zeros zeros_of_points(const nest *n, const body_zeros *b, diagonal *of_axes)
{
    const reference *left = &n->references[0];
    const array *result = left->value->array;
    zeros z = {.kind = b->operations[b->tape.count - 1].kind};
    if (!nest_box_points(n) || (n->body->kind == EXPR_NUMBER && n->body->number == 0))
        return (zeros){.kind = ZEROS_MASKED};

    loop_set seen = 0;
    for (int axis = 0; axis < result->rank; axis++) {
        const int l = affine_lone_loop(&left->subscripts[axis]);
        bool repeats = false;
        for (int earlier = 0; l >= 0 && earlier < axis; earlier++) {
            const int other = affine_lone_loop(&left->subscripts[earlier]);
            repeats |= other == l;
            if (other >= 0 && b->diagonal.first[other] == b->diagonal.first[l])
                join(of_axes, earlier, axis, other == l ? ZEROS_MASKED : b->diagonal.kind);
        }
        const loop_set loops = affine_loops(&left->subscripts[axis]);
        if ((loops & seen && !repeats) || !reaches_all(&left->subscripts[axis], n, result->shape[axis]))
            z.kind = ZEROS_MASKED;
        seen |= loops;
    }

    /* A diagonal among loops that are not alone on the left is lost, and only its zeros remain. */
    for (int axis = 0; axis < result->rank; axis++)
        for (int l = 0; affine_lone_loop(&left->subscripts[axis]) < 0 && l < n->loop_count; l++)
            if (b->diagonal.first[l] != l &&
                affine_loops(&left->subscripts[axis]) & (LOOP_BIT(l) | LOOP_BIT(b->diagonal.first[l])))
                z.kind = stronger(z.kind, b->diagonal.kind);

    if (!conditions_spare_all(n)) {
        z.within = z.kind;
        z.kind = ZEROS_MASKED;
        if (reference_covers_array(left, n) && (seen == all_loops(n) || !b->diagonal.kind))
            z.maker = n;
    }
    return z;
}

/* A sum is 0 where both terms are. */
static zeros zeros_of_sum(const zeros *x, const zeros *y, int rank, diagonal *common)
{
    *common = no_diagonal();
    for (int axis = 0; x->diagonal && y->diagonal && axis < rank; axis++)
        for (int earlier = 0; earlier < axis; earlier++)
            if (x->diagonal->first[earlier] == x->diagonal->first[axis] &&
                y->diagonal->first[earlier] == y->diagonal->first[axis])
                join(common, earlier, axis, weaker(x->diagonal->kind, y->diagonal->kind));

    zeros_kind kinds[2];
    for (int k = 0; k < 2; k++) {
        const zeros *z = k ? y : x;
        kinds[k] = z->diagonal && memcmp(z->diagonal->first, common->first, sizeof common->first) == 0 ? z->kind
                                                                                                       : all_zeros(z);
    }
    zeros sum = {.kind = weaker(kinds[0], kinds[1])};
    if (x->maker && y->maker && conditions_hold_for(x->maker, y->maker, y->maker->references) &&
        conditions_hold_for(y->maker, x->maker, x->maker->references) && !x->diagonal && !y->diagonal) {
        sum.maker = x->maker;
        sum.within = weaker(x->within, y->within);
    }
    return sum;
}

typedef struct {
    const expansion *expansion;
    zeros *known;
    bool changed;
} analysis;

/* What derivatives are taken by is finite, or none of them would be. */
static void note(analysis *all, const value *v, zeros z)
{
    zeros *own = &all->known[v->id];
    const value_facts *facts = all->expansion->facts[v->id];
    z.unbounded &= !facts->is_variable;
    z.range = facts->range;
    all->changed |= z.kind != own->kind || z.unbounded != own->unbounded || z.is_derived != own->is_derived;
    *own = z;
}

static void note_nest(analysis *all, const nest *n)
{
    arena scratch = {0};
    const value *result = n->references[0].value;
    const zeros *base = n->base ? &all->known[n->base->id] : NULL;
    const body_zeros b = zeros_of_body(&scratch, all->known, n, true, NULL);
    diagonal own = no_diagonal(), of_axes = no_diagonal();
    zeros z = {0};
    if (n->derived && n->reduce == REDUCE_SUM) {
        z = zeros_of_points(n, &b, &own);
        z.diagonal = own.kind ? &own : NULL;
        if (!base)
            of_axes = own;
        else if (n->accumulates)
            z = zeros_of_sum(base, &z, result->array->rank, &of_axes);
        else
            z = (zeros){.kind = stronger(all_zeros(base), all_zeros(&z))};
    }
    z.diagonal = of_axes.kind ? ARENA_COPY(all->expansion->arena, &of_axes, 1) : NULL;
    z.is_diagonals = own.kind && (!base || base->is_diagonals);
    z.sum = n->reduce == REDUCE_SUM ? n : NULL;
    z.has_identity = base && base->has_identity;
    for (int k = 0; n->derived && k < b.tape.count; k++)
        z.has_identity |=
            is_identity(b.nodes[k]) ||
            (b.nodes[k]->kind == EXPR_READ && all->known[n->references[b.nodes[k]->reference].value->id].has_identity);
    z.is_derived = n->derived;
    z.unbounded = b.operations[b.tape.count - 1].unbounded || (base && base->unbounded);
    arena_free(&scratch);
    note(all, result, z);
}

/* A value that holds elements of the other, in some arrangement. */
static void absorb(const analysis *all, zeros *z, const value *from)
{
    const zeros *other = &all->known[from->id];
    z->kind = stronger(z->kind, all_zeros(other));
    z->is_derived |= other->is_derived;
    z->unbounded |= other->unbounded;
}

static void note_call(analysis *all, const call *c)
{
    zeros z = {0};
    for (int k = 0; k < c->argument_count; k++)
        z.unbounded |= all->known[c->arguments[k].value->id].unbounded;
    if (c->kind == CALL_SOLVE && all->expansion->facts[c->results[0].value->id]->is_sensitivity)
        absorb(all, &z, c->arguments[1].value);
    if (call_only_moves(c))
        absorb(all, &z, c->arguments[0].value);
    if (c->kind == CALL_WRITE_WINDOW || c->kind == CALL_SCATTER)
        absorb(all, &z, c->arguments[1].value);
    if (c->kind == CALL_SCATTER && z.is_derived) /* an element that is never picked has no influence */
        z.kind = ZEROS_MASKED;
    if (c->kind == CALL_READ_WINDOW && z.is_derived && c->arguments[0].value->array->padded)
        z.kind = ZEROS_MASKED;
    for (int k = 0; k < c->result_count; k++)
        note(all, c->results[k].value, z);
}

static void note_carried(analysis *all, const repetition *r, bool at_end)
{
    for (const carried_value *c = r->carried; c < r->carried + r->carried_count; c++) {
        zeros z = {0};
        absorb(all, &z, c->next);
        const bool has_start = !at_end || r->until || r->reverses || !r->passes;
        if (has_start && c->initial)
            absorb(all, &z, c->initial);
        else if (has_start && !at_end && all->expansion->facts[c->inside->id]->is_sensitivity)
            z.kind = ZEROS_MASKED;
        note(all, at_end ? c->final : c->inside, z);
    }
    for (int k = 0; !at_end && k < r->restored_count; k++) {
        zeros z = {0};
        absorb(all, &z, r->restored[k].was);
        note(all, r->restored[k].value, z);
    }
}

static void note_block(analysis *all, const block *b)
{
    for (const statement *s = b->statements; s < b->statements + b->count; s++) {
        if (s->kind == STATEMENT_NEST)
            note_nest(all, s->nest);
        if (s->kind == STATEMENT_CALL)
            note_call(all, s->call);
        if (s->kind == STATEMENT_REPETITION) {
            note_carried(all, s->repetition, false);
            note_block(all, &s->repetition->body);
            note_carried(all, s->repetition, true);
        }
    }
}

/* All that is noted only grows, so a block settles after a few rounds. */
zeros *zeros_of_values(const expansion *x)
{
    analysis all = {x, ARENA_NEW(x->arena, zeros, x->program->value_count), false};
    const block *body = &x->program->body;
    for (int k = 0; k < body->count; k++)
        do {
            all.changed = false;
            note_block(&all, &(block){1, &body->statements[k]});
        } while (all.changed && body->statements[k].kind == STATEMENT_REPETITION);
    return all.known;
}
