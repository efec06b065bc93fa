#include "loopnest/tape.h"

#include <math.h>

typedef struct {
    const expr *node;
    int operation;
} visit;

typedef struct {
    arena *arena;
    const nest *nest;
    tape tape;
    int visit_count;
    visit *visits; /* shared nodes are walked once */
} recorder;

bool operation_equal(const operation *p, const operation *q)
{
    return p->kind == q->kind && p->operand[0] == q->operand[0] && p->operand[1] == q->operand[1] &&
           p->reference == q->reference && p->number == q->number && !signbit(p->number) == !signbit(q->number) &&
           (p->kind != EXPR_INDEX || affine_equal(p->index, q->index));
}

static int record(recorder *r, const expr *node)
{
    for (int v = 0; v < r->visit_count; v++)
        if (r->visits[v].node == node)
            return r->visits[v].operation;
    operation made = {.kind = node->kind, .number = node->number, .index = node->index};
    if (node->kind == EXPR_READ) {
        const reference *references = r->nest->references;
        made.reference = 1;
        while (!reference_equal(&references[made.reference], &references[node->reference]))
            made.reference++;
        made.loops = reference_loops(&references[made.reference]);
    } else if (node->kind == EXPR_INDEX) {
        made.loops = affine_loops(node->index);
    }
    for (int k = 0; k < expr_operand_count(node->kind); k++) {
        made.operand[k] = record(r, node->operand[k]);
        made.loops |= r->tape.operations[made.operand[k]].loops;
    }
    int place = 0;
    while (place < r->tape.count && !operation_equal(&r->tape.operations[place], &made))
        place++;
    if (place == r->tape.count)
        *ARENA_PUSH(r->arena, r->tape.operations, r->tape.count) = made;
    *ARENA_PUSH(r->arena, r->visits, r->visit_count) = (visit){node, place};
    return place;
}

tape tape_of_nest(arena *a, const nest *n)
{
    recorder r = {.arena = a, .nest = n};
    record(&r, n->body);
    return r.tape;
}
