#include "loopnest/tape.h"

#include "loopnest/operations.h"
#include "loopnest/table.h"

#include <math.h>
#include <string.h>

typedef struct {
    arena *arena;
    const nest *nest;
    tape tape;
    table by_address; /* shared nodes are walked once */
    table by_content; /* equal operations are recorded once */
} recorder;

bool operation_equal(const operation *p, const operation *q)
{
    return p->kind == q->kind && p->is_narrow == q->is_narrow && p->operand[0] == q->operand[0] &&
           p->operand[1] == q->operand[1] && p->reference == q->reference && p->number == q->number &&
           !signbit(p->number) == !signbit(q->number) && (p->kind != EXPR_INDEX || affine_equal(p->index, q->index));
}

static void **content_slot(recorder *r, const operation *op)
{
    if (op->kind == EXPR_INDEX)
        return table_slot(&r->by_content, op->index, sizeof *op->index);
    int64_t key[] = {op->kind, op->operand[0], op->operand[1], op->reference, 0, op->is_narrow};
    memcpy(&key[4], &op->number, sizeof op->number);
    return table_slot(&r->by_content, key, sizeof key);
}

static bool is_function_of_floats(const expr *e)
{
    bool is = operation_has_narrow_twin(e->kind);
    for (int k = 0; is && k < expr_operand_count(e->kind); k++) {
        const expr *operand = e->operand[k];
        is = operand->kind == EXPR_F32 || (operand->kind == EXPR_NUMBER && (float)operand->number == operand->number);
    }
    return is;
}

static int record(recorder *r, const expr *node, bool is_narrow)
{
    const uintptr_t key = (uintptr_t)node + is_narrow;
    void **visited = table_slot(&r->by_address, &key, sizeof key);
    if (*visited)
        return *(int *)*visited;
    operation made = {.kind = node->kind, .number = node->number, .index = node->index, .is_narrow = is_narrow};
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
        made.operand[k] =
            record(r, node->operand[k], node->kind == EXPR_F32 && is_function_of_floats(node->operand[k]));
        made.loops |= r->tape.operations[made.operand[k]].loops;
    }
    void **place = content_slot(r, &made);
    if (!*place) {
        *place = ARENA_COPY(r->arena, &r->tape.count, 1);
        *ARENA_PUSH(r->arena, r->tape.operations, r->tape.count) = made;
    }
    *visited = *place;
    return *(int *)*place;
}

tape tape_of_nest(arena *a, const nest *n)
{
    /* The tables are several times the size of the tape, and the caller's arena may last as long as the program. */
    arena scratch = {0};
    recorder r = {.arena = &scratch, .nest = n, .by_address.arena = &scratch, .by_content.arena = &scratch};
    const int body = record(&r, n->body, false);
    const int epilogue = n->epilogue ? record(&r, n->epilogue, false) : -1;

    const tape kept = {r.tape.count, ARENA_COPY(a, r.tape.operations, r.tape.count), body, epilogue};
    arena_free(&scratch);
    return kept;
}

bool nest_has_operation(const nest *n, expr_kind kind)
{
    arena scratch = {0};
    const tape t = tape_of_nest(&scratch, n);
    bool found = false;
    for (int k = 0; k < t.count; k++)
        found |= t.operations[k].kind == kind;
    arena_free(&scratch);
    return found;
}
