#include "opt/algebra/formula.h"

#include "loopnest/draft.h"
#include "loopnest/operations.h"
#include "loopnest/support.h"
#include "loopnest/tape.h"
#include "opt/algebra/cost.h"
#include "opt/storage/infinity.h"

#include <string.h>

static void add_word(arena *a, nest_key *key, int64_t word)
{
    *ARENA_PUSH(a, key->words, key->count) = word;
}

static void add_number(arena *a, nest_key *key, double number)
{
    memcpy(ARENA_PUSH(a, key->words, key->count), &number, sizeof number);
}

static void add_forms(arena *a, nest_key *key, const nest *n, const affine *forms, int count)
{
    for (int k = 0; k < count; k++) {
        add_word(a, key, forms[k].constant);
        for (int l = 0; l < n->loop_count; l++)
            add_word(a, key, forms[k].coefficient[l]);
    }
}

static void add_body(arena *a, nest_key *key, const nest *n)
{
    add_word(a, key, n->loop_count);
    for (int l = 0; l < n->loop_count; l++)
        add_word(a, key, n->loops[l].extent);
    const tape body = tape_of_nest(a, n);
    for (const operation *op = body.operations; op < body.operations + body.count; op++) {
        const reference *read = &n->references[op->reference];
        add_word(a, key, op->kind);
        for (int k = 0; k < expr_operand_count(op->kind); k++)
            add_word(a, key, op->operand[k]);
        if (op->kind == EXPR_NUMBER)
            add_number(a, key, op->number);
        if (op->kind == EXPR_INDEX)
            add_forms(a, key, n, op->index, 1);
        if (op->kind == EXPR_READ) {
            add_word(a, key, read->value->id);
            add_forms(a, key, n, read->subscripts, read->value->array->rank);
        }
    }
}

nest_key formula_key(arena *a, const nest *n)
{
    const array *result = n->references[0].value->array;
    const int64_t heading[] = {n->reduce,           n->accumulates, n->base ? n->base->id : -1,
                               n->constraint_count, result->type,   result->padded,
                               result->rank,        n->loop_count};
    nest_key key = {0};
    for (size_t k = 0; k < sizeof heading / sizeof *heading; k++)
        add_word(a, &key, heading[k]);
    add_number(a, &key, result->pad);
    for (int axis = 0; axis < result->rank; axis++)
        add_word(a, &key, result->shape[axis]);
    add_forms(a, &key, n, n->references[0].subscripts, result->rank);
    add_forms(a, &key, n, n->constraints, n->constraint_count);
    add_word(a, &key, result->sparse_axes);
    add_word(a, &key, n->stored_count);
    for (int k = 0; k < n->stored_count; k++) {
        const reference *listed = &n->references[n->stored[k]];
        add_word(a, &key, listed->value->id);
        add_forms(a, &key, n, listed->subscripts, listed->value->array->rank);
    }
    add_body(a, &key, n);
    return key;
}

static affine *moved(arena *a, const nest *from, const affine *forms, int count, const uint8_t *place)
{
    affine *copies = ARENA_NEW(a, affine, count);
    for (int k = 0; k < count; k++) {
        copies[k].constant = forms[k].constant;
        for (int l = 0; l < from->loop_count; l++)
            copies[k].coefficient[place[l]] += forms[k].coefficient[l];
    }
    return copies;
}

const expr *formula_copy(arena *a, nest *draft, const nest *from, const expr *e, const uint8_t *place)
{
    if (e->kind == EXPR_NUMBER)
        return expr_number(a, e->number);
    if (e->kind == EXPR_INDEX)
        return expr_index(a, moved(a, from, e->index, 1, place));
    if (e->kind == EXPR_READ) {
        const reference *read = &from->references[e->reference];
        return draft_read(a, draft, read->value, moved(a, from, read->subscripts, read->value->array->rank, place));
    }
    const expr *first = formula_copy(a, draft, from, e->operand[0], place);
    if (expr_operand_count(e->kind) == 1)
        return expr_unary(a, e->kind, first);
    return expr_binary(a, e->kind, first, formula_copy(a, draft, from, e->operand[1], place));
}

/* The loops of a part, in order of first appearance. */
typedef struct {
    int count;
    loop_set seen;
    uint8_t loops[NEST_MAX_LOOPS], place[NEST_MAX_LOOPS];
} appearance;

static void note_forms(appearance *found, const affine *forms, int count)
{
    for (int k = 0; k < count; k++)
        FOR_EACH_BIT (l, affine_loops(&forms[k]) & ~found->seen) {
            found->seen |= LOOP_BIT(l);
            found->place[l] = (uint8_t)found->count;
            found->loops[found->count++] = (uint8_t)l;
        }
}

static void note_loops(appearance *found, const nest *n, const expr *e)
{
    if (e->kind == EXPR_INDEX)
        note_forms(found, e->index, 1);
    if (e->kind == EXPR_READ)
        note_forms(found, n->references[e->reference].subscripts, n->references[e->reference].value->array->rank);
    for (int k = 0; k < expr_operand_count(e->kind); k++)
        note_loops(found, n, e->operand[k]);
}

static bool is_scale(const expr *e)
{
    const expr *second = e->operand[1];
    return e->kind == EXPR_EXP || (e->kind == EXPR_DIVIDE && e->operand[0]->kind == EXPR_NUMBER) ||
           (e->kind == EXPR_POWER && !(second->kind == EXPR_NUMBER && second->number > 0));
}

static bool has_mask(const nest *n, const expr *e)
{
    const expr *first = e->operand[0], *second = e->operand[1];
    if (e->kind == EXPR_SUBTRACT && first->kind == EXPR_READ && second->kind == EXPR_READ)
        return n->references[first->reference].value == n->references[second->reference].value;

    bool found = e->kind == EXPR_WHEN || expr_has(e->kind, OP_COMPARISON);
    for (int k = 0; k < expr_operand_count(e->kind); k++)
        found = found || has_mask(n, e->operand[k]);
    return found;
}

/* Each subscript of a read that can fall on a padding of 0. */
static void note_padding(arena *a, tensor *t, const nest *part)
{
    for (const reference *read = part->references + 1; read < part->references + part->reference_count; read++) {
        const array *of = read->value->array;
        for (int axis = 0; of->padded && of->pad == 0 && axis < of->rank; axis++) {
            const interval range = affine_range(&read->subscripts[axis], part);
            if (range.low < 0 || range.high >= of->shape[axis])
                *ARENA_PUSH(a, t->formula.padded, t->formula.padded_count) = affine_loops(&read->subscripts[axis]);
        }
    }
}

static tensor *new_formula(graph *g, tensor *const *tensors, const nest *part, dtype type, bool divides)
{
    tensor *t = graph_tensor(g, TENSOR_FORMULA, part->loop_count, part->loops, type, &g->top);
    recipe *r = graph_recipe(g, (polynomial){0}, 0);
    for (int k = 1; k < part->reference_count; k++) {
        tensor *read = tensors[part->references[k].value->id];
        *ARENA_PUSH(g->arena, r->needs, r->need_count) = read;
        t->level = level_deeper(t->level, read->level);
        read->is_in_formula = true;
        t->may_be_infinite |= read->may_be_infinite;
    }
    t->may_be_infinite |= divides || infinity_arises_in(g->arena, part);
    const support *domain = divides ? NULL : support_of_nest(g->arena, part).domain;
    t->sparse_axes = domain ? domain->loops : 0;
    t->density = domain ? domain->share : 1;
    t->recipe = r;
    t->numerics.is_scale = divides || is_scale(part->body);
    t->numerics.has_mask = has_mask(part, part->body);
    note_padding(g->arena, t, part);
    t->formula.nest = part;
    t->formula.divides = divides;
    t->formula.operations = cost_of_operations(g->arena, part);
    t->formula.traffic = work_of_reads(part).traffic;
    t->name = part->reference_count > 1 ? part->references[1].value->array->name : NULL;
    return t;
}

factor formula_factor(graph *g, tensor *const *tensors, const nest *n, const expr *e, bool divides)
{
    appearance found = {0};
    note_loops(&found, n, e);
    nest *part = ARENA_NEW(g->arena, nest, 1);
    *ARENA_PUSH(g->arena, part->references, part->reference_count) = (reference){n->references[0].value, NULL};
    for (; part->loop_count < found.count; part->loop_count++)
        part->loops[part->loop_count] = n->loops[found.loops[part->loop_count]];
    part->body = formula_copy(g->arena, part, n, e, found.place);
    nest_key key = {0};
    add_word(g->arena, &key, divides);
    add_word(g->arena, &key, nest_compute_type(n));
    add_body(g->arena, &key, part);
    tensor **known = (tensor **)table_slot(&g->formulas, key.words, (size_t)key.count * sizeof *key.words);
    if (!*known)
        *known = new_formula(g, tensors, part, nest_compute_type(n), divides);
    factor f = {.tensor = *known};
    memcpy(f.index, found.loops, sizeof f.index);
    return f;
}
