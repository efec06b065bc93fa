#include "hbl/program/scaling.h"

#include "loopnest/draft.h"
#include "loopnest/tape.h"

static dependence dependence_of_operation(const tape *body, const operation *op, const dependence *known,
                                          bool is_maximum)
{
    const dependence x = known[op->operand[0]];
    const dependence y = expr_operand_count(op->kind) > 1 ? known[op->operand[1]] : (dependence){.is_scaled = true};
    dependence d = {x.reads_it || y.reads_it, x.reads_others || y.reads_others, false, false};
    d.is_scaled = !d.reads_it || !d.reads_others;

    if (op->kind == EXPR_MULTIPLY || op->kind == EXPR_DIVIDE || op->kind == EXPR_NEGATE) {
        d.is_scaled = x.is_scaled && y.is_scaled;
        d.is_linear = (x.is_linear && !y.reads_it) || (y.is_linear && !x.reads_it && op->kind == EXPR_MULTIPLY);
    }

    /* exp(x - m) is exp(x) times exp(-m), and a running maximum keeps it finite. */
    const operation *inner = &body->operations[op->operand[0]];
    if (op->kind == EXPR_EXP && is_maximum && inner->kind == EXPR_SUBTRACT)
        d.is_scaled |= !known[inner->operand[0]].reads_it && !known[inner->operand[1]].reads_others;
    return d;
}

int nest_only_read(const nest *n, const value *v)
{
    int found = -1;
    for (int r = 1; r < n->reference_count; r++) {
        if (n->references[r].value != v)
            continue;
        if (found >= 0 && !reference_equal(&n->references[found], &n->references[r]))
            return -1;
        found = r;
    }
    return found;
}

dependence dependence_on(const nest *n, const value *v, bool is_maximum)
{
    if (nest_only_read(n, v) < 0 || n->reduce != REDUCE_SUM || n->base)
        return (dependence){0};

    arena scratch = {0};
    const tape body = tape_of_nest(&scratch, n);
    dependence *known = ARENA_NEW(&scratch, dependence, body.count);
    for (int o = 0; o < body.count; o++) {
        const operation *op = &body.operations[o];
        const bool is_it = op->kind == EXPR_READ && n->references[op->reference].value == v;
        known[o] = expr_operand_count(op->kind) ? dependence_of_operation(&body, op, known, is_maximum)
                                                : (dependence){is_it, !is_it && op->kind != EXPR_NUMBER, true, is_it};
    }
    const dependence whole = known[body.body];
    arena_free(&scratch);
    return whole;
}

static const nest *nest_at(const timeline *t, int time)
{
    return time < t->count && t->events[time].statement.kind == STATEMENT_NEST ? t->events[time].statement.nest : NULL;
}

bool *scaling_deferred(arena *a, const timeline *t)
{
    bool *deferred = ARENA_NEW(a, bool, t->count);
    for (int time = t->count - 1; time >= 0; time--) {
        if (!nest_at(t, time) || t->events[time].block < 0)
            continue;
        const value *result = nest_at(t, time)->references[0].value;
        for (int later = time + 1; nest_at(t, later); later++) {
            const nest *user = nest_at(t, later);
            if (user->base != result && !nest_reads(user, result))
                continue;
            deferred[time] = dependence_on(user, result, false).is_linear &&
                             (deferred[later] || reference_loops(&user->references[0]) != all_loops(user));
            if (!deferred[time])
                break;
        }
    }
    return deferred;
}
